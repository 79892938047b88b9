cmake_minimum_required(VERSION 3.22)
project(fusion_cache VERSION 0.2.0 DESCRIPTION "Tuned OpenCL kernels with no cold start" LANGUAGES CXX)

option(FUSION_CACHE_TESTS "Build the tests and the examples" OFF)
option(FUSION_CACHE_BENCH "Build fusion-cache-bench" ${PROJECT_IS_TOP_LEVEL})
option(FUSION_CACHE_INSTALL "Add the rules to install and package" ${PROJECT_IS_TOP_LEVEL})
option(FUSION_CACHE_ONNX "Build the ONNX importer, where its libraries are installed" ON)
option(FUSION_CACHE_REMOTE "Build the remote cache, where its libraries are installed" ON)
option(FUSION_CACHE_PYTHON "Build the Python package, which needs nanobind and the ONNX importer" OFF)
option(FUSION_CACHE_PRECOMPILE "Compile each folder as one unit, which builds sooner and hides missing includes" OFF)
option(FUSION_CACHE_WERROR "Treat warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")

include(GNUInstallDirs)
include(cmake/EmbedTexts.cmake)
include(cmake/FusionCacheEmbed.cmake)
include(cmake/Precompile.cmake)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(cereal REQUIRED)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
# Debian's loader, by name: the one in the CUDA toolkit has no layers.
pkg_check_modules(FusionCacheOpenCL REQUIRED IMPORTED_TARGET GLOBAL OpenCL)
pkg_check_modules(Storage REQUIRED IMPORTED_TARGET sqlite3 libzstd libxxhash)
find_path(CLBLAST_INCLUDE_DIR clblast_c.h REQUIRED)

add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wsign-conversion
                    $<$<COMPILE_LANGUAGE:CXX>:-Wold-style-cast>
                    $<$<BOOL:${FUSION_CACHE_WERROR}>:-Werror>)
# GCC 12 sees overlapping copies in std::string's concatenation that are not there (its bug 105329).
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)

# The library's objects. The programs and the tests link them directly, since they use more than the public interface.
file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER library_sources EXCLUDE REGEX "/src/(layer|onnx)/[^/]*$")
if(FUSION_CACHE_REMOTE)
  pkg_check_modules(Sodium IMPORTED_TARGET libsodium)
  pkg_check_modules(Curl libcurl>=7.75)
endif()
if(FUSION_CACHE_REMOTE AND Sodium_FOUND AND Curl_FOUND)
  set(sodium PkgConfig::Sodium)
  list(FILTER library_sources EXCLUDE REGEX "/src/remote/absent.cpp$")
else()
  message(STATUS "fusion-cache: leaving out the remote cache, which needs libcurl4-openssl-dev and libsodium-dev")
  list(FILTER library_sources EXCLUDE REGEX "/src/remote/(crypto|http).cpp$")
endif()
set(migrations "${PROJECT_BINARY_DIR}/migrations.cpp")
set(function_table "${PROJECT_BINARY_DIR}/function_table.cpp")
embed_texts("${migrations}" cache_schema/*.sql store/store.hpp store::migrations)
embed_texts("${function_table}" src/frontend/library/*.fuse frontend/fuse/library.hpp frontend::library_texts)
add_library(fusion_cache_objects OBJECT ${library_sources} "${migrations}" "${function_table}")
set_target_properties(fusion_cache_objects PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(fusion_cache_objects PUBLIC include src ${CLBLAST_INCLUDE_DIR} ${Curl_INCLUDE_DIRS})
target_compile_definitions(fusion_cache_objects PUBLIC CL_TARGET_OPENCL_VERSION=120)
target_link_libraries(fusion_cache_objects PUBLIC PkgConfig::FusionCacheOpenCL PkgConfig::Storage fmt::fmt cereal::cereal
                                                  nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS}
                                                  ${sodium})
share_compilation(fusion_cache_objects cmake/precompiled.hpp)

# The parts find each other by these, wherever the installation is moved.
file(RELATIVE_PATH bin_to_lib "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
file(RELATIVE_PATH lib_to_bin "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_BINDIR}")
set_source_files_properties(src/base/installation.cpp PROPERTIES COMPILE_DEFINITIONS
                            "FUSION_CACHE_BIN_TO_LIB=\"${bin_to_lib}\";FUSION_CACHE_LIB_TO_BIN=\"${lib_to_bin}\"")

# Raise this only where compiled programs cannot be kept working, as src/api/first_options.cpp keeps them.
set(binary_interface 0)
add_library(fusion_cache SHARED)
add_library(fusion_cache::fusion_cache ALIAS fusion_cache)
set_target_properties(fusion_cache PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${binary_interface})
target_include_directories(fusion_cache INTERFACE "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>"
                                                  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(fusion_cache INTERFACE cxx_std_20)
target_link_libraries(fusion_cache PRIVATE fusion_cache_objects PUBLIC PkgConfig::FusionCacheOpenCL)
set(exported_symbols "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/symbols.map")
target_link_options(fusion_cache PRIVATE ${exported_symbols})
# A program that tunes needs its worker.
add_dependencies(fusion_cache fusion-cache)

# The loader layer takes from an archive only the objects that it needs, and exports only its entry points.
add_library(fusion_cache_archive STATIC)
target_link_libraries(fusion_cache_archive PUBLIC fusion_cache_objects)
file(GLOB layer_sources CONFIGURE_DEPENDS src/layer/*.cpp)
add_library(fusion_cache_layer MODULE ${layer_sources})
# It passes on the calls of every version.
target_compile_options(fusion_cache_layer PRIVATE -UCL_TARGET_OPENCL_VERSION -DCL_TARGET_OPENCL_VERSION=300)
share_compilation(fusion_cache_layer)
target_link_libraries(fusion_cache_layer PRIVATE fusion_cache_archive)
target_link_options(fusion_cache_layer PRIVATE LINKER:--exclude-libs,ALL LINKER:-z,nodelete ${exported_symbols})

if(FUSION_CACHE_ONNX)
  pkg_check_modules(Protobuf IMPORTED_TARGET protobuf)
  find_library(ONNX_PROTO_LIBRARY onnx_proto)
endif()
if(FUSION_CACHE_ONNX AND Protobuf_FOUND AND ONNX_PROTO_LIBRARY)
  file(GLOB onnx_sources CONFIGURE_DEPENDS src/onnx/*.cpp)
  add_library(fusion_cache_onnx_objects OBJECT ${onnx_sources})
  set_target_properties(fusion_cache_onnx_objects PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_definitions(fusion_cache_onnx_objects PUBLIC ONNX_ML=1 ONNX_NAMESPACE=onnx)
  target_link_libraries(fusion_cache_onnx_objects PUBLIC fusion_cache_objects PkgConfig::Protobuf ${ONNX_PROTO_LIBRARY})
  share_compilation(fusion_cache_onnx_objects)

  add_library(fusion_cache_onnx SHARED)
  add_library(fusion_cache::onnx ALIAS fusion_cache_onnx)
  set_target_properties(fusion_cache_onnx PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${binary_interface}
                                                     EXPORT_NAME onnx INSTALL_RPATH $ORIGIN)
  target_link_libraries(fusion_cache_onnx PUBLIC fusion_cache PRIVATE fusion_cache_onnx_objects fusion_cache_archive)
  target_link_options(fusion_cache_onnx PRIVATE LINKER:--exclude-libs,ALL ${exported_symbols})
else()
  message(STATUS "fusion-cache: leaving out the ONNX importer, which needs libonnx-dev and libprotobuf-dev")
endif()
set(importer $<TARGET_NAME_IF_EXISTS:fusion_cache_onnx_objects>)

# The command-line tool, which is also the tuner's worker.
file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(fusion-cache ${cli_sources})
set_source_files_properties(cli/main.cpp PROPERTIES COMPILE_DEFINITIONS FUSION_CACHE_VERSION="${PROJECT_VERSION}")
set_source_files_properties(cli/models.cpp PROPERTIES COMPILE_DEFINITIONS FUSION_CACHE_HAS_ONNX=$<BOOL:${importer}>)
target_link_libraries(fusion-cache PRIVATE fusion_cache_objects ${importer} CLI11::CLI11)
share_compilation(fusion-cache)

add_executable(fusion_cache::fusion-cache ALIAS fusion-cache)
add_dependencies(fusion-cache fusion_cache_layer)

if(FUSION_CACHE_PYTHON)
  add_subdirectory(python)
endif()
if(FUSION_CACHE_INSTALL)
  include(cmake/Install.cmake)
endif()
if(FUSION_CACHE_BENCH OR FUSION_CACHE_TESTS)
  add_subdirectory(bench)
endif()
if(FUSION_CACHE_TESTS)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(fuzz)
  add_subdirectory(tests)
endif()
