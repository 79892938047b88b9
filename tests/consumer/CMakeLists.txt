# Someone else's project. It uses an installation, or fetches the git URL in FROM.
cmake_minimum_required(VERSION 3.22)
project(consumer CXX)

if(FROM)
  include(FetchContent)
  FetchContent_Declare(fusion_cache GIT_REPOSITORY "${FROM}" GIT_TAG HEAD)
  FetchContent_MakeAvailable(fusion_cache)
else()
  find_package(fusion_cache REQUIRED)
endif()

add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE fusion_cache::fusion_cache)
file(GENERATE OUTPUT tool CONTENT $<TARGET_FILE:fusion_cache::fusion-cache>)
