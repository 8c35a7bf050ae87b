# The installation names nothing of this machine: the adapters' targets are made on the user's.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_DATADIR}/cmake/affinity)
configure_package_config_file(${CMAKE_CURRENT_LIST_DIR}/affinity-config.cmake.in package/affinity-config.cmake
                              INSTALL_DESTINATION ${package_dir} PATH_VARS CMAKE_INSTALL_INCLUDEDIR
                              NO_SET_AND_CHECK_MACRO NO_CHECK_REQUIRED_COMPONENTS_MACRO)
write_basic_package_version_file(package/affinity-config-version.cmake COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)

install(DIRECTORY include/affinity TYPE INCLUDE)
install(FILES ${PROJECT_BINARY_DIR}/package/affinity-config.cmake
              ${PROJECT_BINARY_DIR}/package/affinity-config-version.cmake
              ${CMAKE_CURRENT_LIST_DIR}/targets.cmake ${CMAKE_CURRENT_LIST_DIR}/adapters.cmake
              ${CMAKE_CURRENT_LIST_DIR}/fortran.cmake
        DESTINATION ${package_dir})
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/affinity)

# These two find the prefix from their own place, so it may be moved.
set(module_dir ${CMAKE_INSTALL_FULL_DATADIR}/modulefiles/affinity)
file(RELATIVE_PATH prefix_from_pkgconfig ${CMAKE_INSTALL_FULL_DATADIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
file(RELATIVE_PATH prefix_from_module ${module_dir} ${CMAKE_INSTALL_PREFIX})
foreach(name bin man include data)
    string(TOUPPER ${name} upper)
    file(RELATIVE_PATH ${name}_from_prefix ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_${upper}DIR})
endforeach()
configure_file(${CMAKE_CURRENT_LIST_DIR}/affinity.pc.in package/affinity.pc @ONLY)
configure_file(${CMAKE_CURRENT_LIST_DIR}/modulefile.in package/modulefile @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/package/affinity.pc DESTINATION ${CMAKE_INSTALL_DATADIR}/pkgconfig)
install(FILES ${PROJECT_BINARY_DIR}/package/modulefile DESTINATION ${CMAKE_INSTALL_DATADIR}/modulefiles/affinity
        RENAME ${PROJECT_VERSION})

if(PROJECT_IS_TOP_LEVEL)
    set(CPACK_GENERATOR TGZ)
    set(CPACK_PACKAGE_VERSION ${PROJECT_VERSION})
    set(CPACK_PACKAGE_FILE_NAME affinity-${PROJECT_VERSION})
    set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "The right GPU for every rank and thread, and a fair share of its memory")
    set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
    include(CPack)
endif()
