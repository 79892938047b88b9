# Writes a source file in which `function`, of `header`, gives the texts of the files that match the pattern, in the
# order of their names. It is written again whenever they change.
function(embed_texts output pattern header function)
  file(GLOB files CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/${pattern}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  set(literals "")
  foreach(file IN LISTS files)
    file(READ "${file}" text)
    string(APPEND literals "R\"text(${text})text\",\n")
  endforeach()
  file(CONFIGURE OUTPUT "${output}" @ONLY CONTENT [[
#include "@header@"
std::vector<std::string_view> fusion_cache::@function@() { return {@literals@}; }
]])
endfunction()
