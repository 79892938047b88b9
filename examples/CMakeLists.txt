foreach(example application blur/blur train)
  cmake_path(GET example FILENAME name)
  add_executable(example-${name} ${example}.cpp)
  target_link_libraries(example-${name} PRIVATE fusion_cache::fusion_cache)
endforeach()

find_package(ZLIB REQUIRED)
target_link_libraries(example-train PRIVATE ZLIB::ZLIB)

enable_language(C)
add_executable(example-embedded embedded.c)
target_link_libraries(example-embedded PRIVATE fusion_cache::fusion_cache)
fusion_cache_embed(example-embedded NAME model_kernels FILES model.fuse OPTIONS --no-tune)
