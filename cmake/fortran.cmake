# affinity_fortran_library(NAME [SHARED] [LINK affinity::cuda ...])
# As affinity_c_library, with the Fortran module compiled in. What links NAME can `use affinity`.
function(affinity_fortran_library name)
    if(NOT CMAKE_Fortran_COMPILER_LOADED)
        message(FATAL_ERROR "affinity_fortran_library needs a Fortran compiler. Add Fortran to project(), or call "
                            "enable_language(Fortran) first.")
    endif()
    affinity_c_library(${name} ${ARGN})
    get_target_property(headers affinity::affinity INTERFACE_INCLUDE_DIRECTORIES)
    find_file(affinity_module_source affinity/fortran/affinity.f90 PATHS ${headers}
              NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH NO_CACHE REQUIRED)
    target_sources(${name} PRIVATE ${affinity_module_source})
    # A folder for each library, since a project may make one for each vendor.
    set(modules ${CMAKE_CURRENT_BINARY_DIR}/${name}.modules)
    set_target_properties(${name} PROPERTIES Fortran_MODULE_DIRECTORY ${modules} Fortran_FORMAT FREE)
    target_include_directories(${name} INTERFACE $<BUILD_INTERFACE:${modules}>)
endfunction()
