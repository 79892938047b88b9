# Installation, find_package(fusion_cache), pkg-config and the Debian package. An installation can be moved.
include(CMakePackageConfigHelpers)

set(libraries fusion_cache)
if(TARGET fusion_cache_onnx)
  list(APPEND libraries fusion_cache_onnx)
  set(absent_header none)
else()
  set(absent_header onnx.hpp)
endif()
set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/fusion_cache")

install(TARGETS ${libraries} fusion-cache EXPORT fusion_cache)
install(TARGETS fusion_cache_layer LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}")
install(DIRECTORY include/fusion_cache TYPE INCLUDE PATTERN ${absent_header} EXCLUDE)
install(FILES README.md LICENSE DESTINATION "${CMAKE_INSTALL_DATAROOTDIR}/doc/fusion-cache")
install(DIRECTORY docs examples USE_SOURCE_PERMISSIONS DESTINATION "${CMAKE_INSTALL_DATAROOTDIR}/doc/fusion-cache")

install(EXPORT fusion_cache NAMESPACE fusion_cache:: FILE fusion_cache-targets.cmake DESTINATION "${package_folder}")
# Every release serves the programs that were written for an earlier one.
write_basic_package_version_file(fusion_cache-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/fusion_cache-config.cmake cmake/FusionCacheEmbed.cmake
              "${PROJECT_BINARY_DIR}/fusion_cache-config-version.cmake" DESTINATION "${package_folder}")

file(RELATIVE_PATH lib_to_include "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
foreach(library IN LISTS libraries)
  set(requires fusion_cache)
  if(library STREQUAL fusion_cache)
    set(requires OpenCL)
  endif()
  configure_file(cmake/library.pc.in ${library}.pc @ONLY)
  install(FILES "${PROJECT_BINARY_DIR}/${library}.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
endforeach()

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME fusion-cache)
set(CPACK_PACKAGE_CONTACT "The fusion-cache authors")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "ocl-icd-opencl-dev, pkg-config")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "pocl-opencl-icd | opencl-icd, libcurl4")
include(CPack)
