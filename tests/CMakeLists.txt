find_package(doctest REQUIRED)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(fusion-cache-tests ${sources} ../bench/search_replay.cpp)
target_include_directories(fusion-cache-tests PRIVATE . ../bench)
target_compile_definitions(fusion-cache-tests PRIVATE DOCTEST_CONFIG_SUPER_FAST_ASSERTS PROJECT_FOLDER="${PROJECT_SOURCE_DIR}")
# Optimising the tests costs minutes, and gains nothing.
target_compile_options(fusion-cache-tests PRIVATE -O0)
target_link_libraries(fusion-cache-tests PRIVATE fusion_cache_objects doctest::doctest)
