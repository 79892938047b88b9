find_package(doctest REQUIRED)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/(programs|consumer)/[^/]*$")
add_executable(fusion-cache-tests ${sources} "${PROJECT_SOURCE_DIR}/bench/search_replay.cpp")
target_include_directories(fusion-cache-tests PRIVATE . ../bench "${CMAKE_CURRENT_BINARY_DIR}")
target_compile_definitions(fusion-cache-tests PRIVATE DOCTEST_CONFIG_SUPER_FAST_ASSERTS PROJECT_FOLDER="${PROJECT_SOURCE_DIR}"
                                                      ONNX_CASES="${PROJECT_BINARY_DIR}/onnx-cases")
# Optimising the tests costs minutes, and gains nothing.
target_compile_options(fusion-cache-tests PRIVATE -O0)
target_link_libraries(fusion-cache-tests PRIVATE fusion_cache_objects fusion_cache_onnx_objects doctest::doctest)
share_compilation(fusion-cache-tests ../cmake/precompiled.hpp <nlohmann/json.hpp>)
# It must be the first to include doctest's header.
set_source_files_properties(support/main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# Each page's block of C++, for docs/examples_test.cpp to include.
file(GLOB pages CONFIGURE_DEPENDS ../README.md ../docs/*.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages})
foreach(page IN LISTS pages)
  file(READ "${page}" text)
  if(text MATCHES "```cpp\n([^`]*)```")
    set(example "${CMAKE_MATCH_1}")
    cmake_path(GET page STEM name)
    file(CONFIGURE OUTPUT ${name}.inc CONTENT "@example@" @ONLY)
  endif()
endforeach()

add_executable(foreign-program programs/foreign.cpp)
add_executable(foreign-builds programs/foreign_builds.cpp)
add_executable(foreign-launches programs/foreign_launches.cpp)
foreach(program foreign-program foreign-builds foreign-launches)
  target_compile_definitions(${program} PRIVATE CL_TARGET_OPENCL_VERSION=120)
  target_link_libraries(${program} PRIVATE PkgConfig::FusionCacheOpenCL)
endforeach()

add_library(other-driver MODULE programs/other_driver.cpp)
set_target_properties(other-driver PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
target_include_directories(other-driver PRIVATE ${FusionCacheOpenCL_INCLUDE_DIRS})

# scripts/fresh-root runs it. Here it is only kept compiling.
add_library(consumer OBJECT consumer/main.cpp)
target_link_libraries(consumer PRIVATE fusion_cache::fusion_cache)
# A build without the remote cache uses it.
add_library(absent-remote OBJECT ../src/remote/absent.cpp)
target_link_libraries(absent-remote PRIVATE fusion_cache_objects)

include("${doctest_DIR}/doctest.cmake")
# A test counts as skipped only if it says so, asserts nothing and succeeds, so that a skip hides no failure.
doctest_discover_tests(fusion-cache-tests PROPERTIES TIMEOUT 900 FAIL_REGULAR_EXPRESSION "test cases: +0 "
                       SKIP_REGULAR_EXPRESSION "MESSAGE: skipped: .*assertions: +0 .*Status: SUCCESS"
                       ENVIRONMENT "POCL_CACHE_DIR=${PROJECT_BINARY_DIR}/pocl")

if(FUSION_CACHE_PYTHON)
  file(GLOB python_tests CONFIGURE_DEPENDS python/test_*.py)
  foreach(file IN LISTS python_tests)
    cmake_path(GET file STEM name)
    add_test(NAME "python ${name}" COMMAND "${Python_EXECUTABLE}" -B -m pytest -q -rs -p no:cacheprovider "${file}")
    set_tests_properties("python ${name}" PROPERTIES TIMEOUT 900 COST 50 ENVIRONMENT
                         "PYTHONPATH=${PROJECT_BINARY_DIR}/python;POCL_CACHE_DIR=${PROJECT_BINARY_DIR}/pocl")
  endforeach()
endif()

# The simulator reports a fault on standard error, and goes on. Where it optimises, it turns a vector comparison's
# `& 1` into 255.
find_program(OCLGRIND oclgrind REQUIRED)
foreach(family map reduce product attention)
  add_test(NAME "${family} kernels are free of races and stray accesses"
           COMMAND "${OCLGRIND}" --data-races --build-options -cl-opt-disable
                   $<TARGET_FILE:fusion-cache-tests> "--test-suite=${family} families")
  set_tests_properties("${family} kernels are free of races and stray accesses" PROPERTIES
                       COST 100 FAIL_REGULAR_EXPRESSION "Kernel: |Oclgrind|OCLGRIND|test cases: +0 ")
endforeach()
