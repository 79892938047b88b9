# Every test build compiles the harnesses. Only scripts/fuzz links them, with libFuzzer.
add_compile_definitions(PROJECT_FOLDER="${PROJECT_SOURCE_DIR}")
link_libraries(fusion_cache_archive)

add_executable(fuzz-seeds seeds.cpp)
add_library(fuzz_harness OBJECT harness.cpp)
foreach(parser fuse npy t1 descriptor onnx)
  add_library(fuzz_${parser} OBJECT ${parser}.cpp)
  add_executable(fuzz-${parser} EXCLUDE_FROM_ALL)
  target_link_libraries(fuzz-${parser} PRIVATE fuzz_${parser} fuzz_harness)
  target_link_options(fuzz-${parser} PRIVATE -fsanitize=fuzzer)
endforeach()
target_link_libraries(fuzz-onnx PRIVATE fusion_cache_onnx_objects)
