# Writes the scripts of cache_schema/ into a source file, again whenever they change.
function(embed_migrations output)
  file(GLOB scripts CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/cache_schema/*.sql")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${scripts})
  set(literals "")
  foreach(script IN LISTS scripts)
    file(READ "${script}" text)
    string(APPEND literals "R\"sql(${text})sql\",\n")
  endforeach()
  file(CONFIGURE OUTPUT "${output}" @ONLY CONTENT [[
#include "store/store.hpp"
std::vector<std::string_view> fusion_cache::store::migrations() { return {@literals@}; }
]])
endfunction()
