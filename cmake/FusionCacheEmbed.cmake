# fusion_cache_embed(TARGET NAME name [FILES file...] [CACHES cache...] [OPTIONS word...])
#
# Warms FILES on this machine's device at build time, with OPTIONS for `fusion-cache warm`, merges the exported CACHES of
# other devices, and compiles the result into TARGET. "name.h" declares the bytes as `name` and `name_size`.
function(fusion_cache_embed target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "NAME" "FILES;CACHES;OPTIONS")
  if(NOT arg_NAME MATCHES "^[A-Za-z_][A-Za-z0-9_]*$" OR arg_UNPARSED_ARGUMENTS OR NOT (arg_FILES OR arg_CACHES))
    message(FATAL_ERROR "fusion_cache_embed needs a target, a NAME that is a C identifier, and FILES or CACHES")
  endif()
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${target}-embedded")
  set(tool fusion_cache::fusion-cache)
  # It outlives a build, so that only what has changed is tuned again.
  set(cache --cache "${folder}/${arg_NAME}.db")

  set(commands)
  set(inputs)
  if(arg_CACHES)
    list(APPEND commands COMMAND ${tool} import ${arg_CACHES} ${cache})
  endif()
  if(arg_FILES)
    list(APPEND commands COMMAND ${tool} warm ${arg_FILES} ${arg_OPTIONS} ${cache})
  endif()
  foreach(file IN LISTS arg_FILES arg_CACHES)
    cmake_path(ABSOLUTE_PATH file)
    list(APPEND inputs "${file}")
  endforeach()
  add_custom_command(OUTPUT "${folder}/${arg_NAME}.cpp" ${commands}
                     COMMAND ${tool} export "${folder}/${arg_NAME}.cpp" ${cache}
                     DEPENDS ${inputs} ${tool} WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
                     COMMENT "Warming ${arg_NAME}" USES_TERMINAL VERBATIM)

  file(CONFIGURE OUTPUT "${folder}/${arg_NAME}.h" CONTENT [[
#pragma once
#include <stddef.h>
#ifdef __cplusplus
extern "C" {
#endif
extern const unsigned char @arg_NAME@[];
extern const size_t @arg_NAME@_size;
#ifdef __cplusplus
}
#endif
]] @ONLY)
  target_sources(${target} PRIVATE "${folder}/${arg_NAME}.cpp")
  target_include_directories(${target} PRIVATE "${folder}")
endfunction()
