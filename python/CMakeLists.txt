# The package `fusion_cache`. It holds the tool, which is also the tuner's worker, and the layer.
if(NOT TARGET fusion_cache_onnx_objects)
  message(FATAL_ERROR "The Python package needs libonnx-dev and libprotobuf-dev; scripts/install-packages installs them.")
endif()
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

# Our warnings are for our own code, and not for nanobind's library.
get_directory_property(warnings COMPILE_OPTIONS)
set_directory_properties(PROPERTIES COMPILE_OPTIONS "")
file(GLOB sources CONFIGURE_DEPENDS core/*.cpp)
nanobind_add_module(fusion_cache_python STABLE_ABI NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS ${sources})
target_compile_options(fusion_cache_python PRIVATE ${warnings})
target_compile_definitions(fusion_cache_python PRIVATE FUSION_CACHE_VERSION="${PROJECT_VERSION}")
target_link_libraries(fusion_cache_python PRIVATE fusion_cache_objects fusion_cache_onnx_objects)
target_link_options(fusion_cache_python PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/symbols.map")
share_compilation(fusion_cache_python)
add_dependencies(fusion_cache_python fusion-cache)

# In the build folder, the package is made of links, so `PYTHONPATH=build/python` imports it.
set(package "${CMAKE_CURRENT_BINARY_DIR}/fusion_cache")
set_target_properties(fusion_cache_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY "${package}")
file(MAKE_DIRECTORY "${package}")
file(GLOB linked CONFIGURE_DEPENDS fusion_cache/*.py fusion_cache/*.pyi)
foreach(file IN LISTS linked ITEMS "${PROJECT_BINARY_DIR}/fusion-cache" "${PROJECT_BINARY_DIR}/libfusion_cache_layer.so")
  cmake_path(GET file FILENAME name)
  file(CREATE_LINK "${file}" "${package}/${name}" SYMBOLIC)
endforeach()

install(TARGETS fusion_cache_python fusion-cache fusion_cache_layer DESTINATION fusion_cache COMPONENT python
        EXCLUDE_FROM_ALL)
