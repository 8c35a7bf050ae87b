# The targets and functions that a host project gets, the same from a source tree and from an installation.
#
# fmt and the adapters that some target links are looked for when the host's CMakeLists.txt has ended. So the host's own
# choices come first wherever it makes them, and no search of ours leaves it an answer in the cache.

include_guard(GLOBAL)
include(${CMAKE_CURRENT_LIST_DIR}/adapters.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/fortran.cmake)

# affinity_find_adapters(NAME...)
# Makes affinity::NAME now, where this machine has what it needs. Otherwise affinity_NAME_LACK says why not.
function(affinity_find_adapters)
    foreach(name IN LISTS ARGN)
        set(lack "")
        if(NOT COMMAND affinity_detail_make_${name})
            set(lack "there is no such adapter. Choose from cuda, cuda_mr, cufft, cusolver, cusparse, hip, hipsolver, \
hipsparse, mpi and thrust.")
        elseif(NOT TARGET affinity::${name})
            cmake_language(CALL affinity_detail_make_${name})
        endif()
        set(affinity_${name}_LACK "${lack}" PARENT_SCOPE)
    endforeach()
endfunction()

# affinity_c_library(NAME [SHARED] [LINK affinity::cuda ...])
# Compiles the C interface, with those adapters, as C++20. What links NAME gets the header and keeps its own standard.
function(affinity_c_library name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "SHARED" "" "LINK")
    if(arg_UNPARSED_ARGUMENTS)
        message(FATAL_ERROR "affinity_c_library takes NAME [SHARED] [LINK TARGET...], not ${arg_UNPARSED_ARGUMENTS}.")
    endif()
    set(kind STATIC)
    if(arg_SHARED)
        set(kind SHARED)
    endif()
    affinity_detail_library(${name} ${kind} AFFINITY_C_IMPLEMENTATION)
    get_target_property(headers affinity::affinity INTERFACE_INCLUDE_DIRECTORIES)
    target_include_directories(${name} INTERFACE $<BUILD_INTERFACE:${headers}>)
    target_link_libraries(${name} PRIVATE affinity::affinity ${arg_LINK})
endfunction()

# A library of one source file, which defines `macro` and includes the header.
function(affinity_detail_library name kind macro)
    set(source ${CMAKE_CURRENT_BINARY_DIR}/${name}.affinity.cpp)
    file(CONFIGURE OUTPUT ${source} CONTENT "#define ${macro}\n#include <affinity/all.hpp>\n")
    add_library(${name} ${kind} ${source})
    set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_STANDARD 20)
endfunction()

# The compiled core, as the target affinity_core. It is built only if something links it.
function(affinity_detail_core headers)
    affinity_detail_library(affinity_core STATIC AFFINITY_IMPLEMENTATION)
    set_target_properties(affinity_core PROPERTIES EXCLUDE_FROM_ALL ON)
    target_include_directories(affinity_core SYSTEM PRIVATE ${headers})
    target_compile_definitions(affinity_core PUBLIC AFFINITY_SEPARATE_COMPILATION)
endfunction()

# Imported, so that a host can export the libraries that link it.
function(affinity_detail_import headers)
    add_library(affinity::affinity INTERFACE IMPORTED GLOBAL)
    affinity_detail_describe(affinity::affinity ${headers})
    if(AFFINITY_SEPARATE_COMPILATION)
        affinity_detail_core(${headers})
        target_link_libraries(affinity::affinity INTERFACE affinity_core)
        # A static library takes the core with it, since its users may not compile one.
        target_sources(affinity::affinity INTERFACE
                       "$<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,STATIC_LIBRARY>:$<TARGET_OBJECTS:affinity_core>>")
    endif()
endfunction()

function(affinity_detail_describe target headers)
    target_include_directories(${target} INTERFACE ${headers})
    target_compile_features(${target} INTERFACE cxx_std_20)
    affinity_detail_raise_cuda_standard(${target})
    # As for CUDA below: the version is empty where the language HIP is not enabled.
    target_compile_features(${target} INTERFACE "$<$<BOOL:$<HIP_COMPILER_VERSION>>:hip_std_20>")
    cmake_language(EVAL CODE "cmake_language(DEFER DIRECTORY [[${CMAKE_SOURCE_DIR}]]
                                             CALL affinity_detail_complete ${target})")
endfunction()

# The condition is evaluated for each target that links us, in its own directory. The version is empty where CUDA is
# not enabled, and there a CUDA feature would be an error. nvcc 11 has no C++20.
function(affinity_detail_raise_cuda_standard target)
    set(has_cxx20 "$<VERSION_GREATER_EQUAL:$<CUDA_COMPILER_VERSION>,12>")
    set(raise "$<AND:${has_cxx20},$<NOT:$<BOOL:$<TARGET_PROPERTY:AFFINITY_KEEP_CUDA_STANDARD>>>>")
    if(CMAKE_VERSION VERSION_LESS 3.25.2) # it does not know that nvcc has C++20
        target_compile_options(${target} INTERFACE "$<$<AND:$<COMPILE_LANG_AND_ID:CUDA,NVIDIA>,${raise}>:-std=c++20>")
    else()
        target_compile_features(${target} INTERFACE "$<${raise}:cuda_std_20>")
    endif()
endfunction()

function(affinity_detail_complete target)
    if(NOT CMAKE_CXX_COMPILER_LOADED)
        message(FATAL_ERROR "affinity is C++, even behind its C interface. Add CXX to the top-level project().")
    endif()
    affinity_detail_targets_under(${CMAKE_SOURCE_DIR} host_targets)
    set(links "")
    foreach(host_target IN LISTS host_targets)
        affinity_detail_inherit(${host_target} AFFINITY_KEEP_CUDA_STANDARD)
        get_property(own TARGET ${host_target} PROPERTY LINK_LIBRARIES)
        get_property(passed_on TARGET ${host_target} PROPERTY INTERFACE_LINK_LIBRARIES)
        list(APPEND links ${own} ${passed_on})
    endforeach()

    affinity_detail_choose_fmt(fmt definitions)
    find_package(Threads REQUIRED)
    target_link_libraries(${target} INTERFACE ${fmt} Threads::Threads ${CMAKE_DL_LIBS})
    target_compile_definitions(${target} INTERFACE ${definitions})
    if(TARGET affinity_core)
        # Only fmt's headers, so that the core needs nothing that depends on the settings of whoever links it.
        get_property(fmt_headers TARGET ${fmt} PROPERTY INTERFACE_INCLUDE_DIRECTORIES)
        target_include_directories(affinity_core SYSTEM PRIVATE ${fmt_headers})
        target_link_libraries(affinity_core PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
    endif()

    string(REGEX MATCHALL "affinity::[A-Za-z_]+" wanted "${links}")
    list(REMOVE_DUPLICATES wanted)
    list(REMOVE_ITEM wanted affinity::affinity)
    list(TRANSFORM wanted REPLACE "affinity::" "")
    string(REGEX REPLACE "_EXISTS:affinity::" "" required "${links}")
    foreach(name IN LISTS wanted)
        affinity_find_adapters(${name})
        if(NOT TARGET affinity::${name} AND "${required};" MATCHES "affinity::${name}[^A-Za-z_]")
            # CMake's own error follows, unless the link is in a generator expression that turns out false.
            message(WARNING "affinity::${name} is missing: ${affinity_${name}_LACK}")
        endif()
    endforeach()
endfunction()

# The compiled fmt, unless AFFINITY_LINKS_FMT is off or there is none.
function(affinity_detail_choose_fmt library definitions)
    if(NOT TARGET fmt::fmt AND NOT TARGET fmt::fmt-header-only)
        find_package(fmt 9 QUIET)
    endif()
    if(TARGET fmt::fmt AND (AFFINITY_LINKS_FMT OR NOT DEFINED AFFINITY_LINKS_FMT OR NOT TARGET fmt::fmt-header-only))
        set(${library} fmt::fmt PARENT_SCOPE)
        set(${definitions} AFFINITY_LINKS_FMT PARENT_SCOPE)
    elseif(TARGET fmt::fmt-header-only)
        set(${library} fmt::fmt-header-only PARENT_SCOPE)
        set(${definitions} "" PARENT_SCOPE)
    else()
        message(FATAL_ERROR "affinity needs fmt 9 or later, and found none. Install it (libfmt-dev or fmt-devel), set "
                            "fmt_ROOT to it, or add it to the project with FetchContent.")
    endif()
endfunction()

# Gives a target that lacks the property the value of the variable of that name in its directory.
function(affinity_detail_inherit target name)
    get_property(is_set TARGET ${target} PROPERTY ${name} SET)
    get_property(directory TARGET ${target} PROPERTY SOURCE_DIR)
    get_directory_property(value DIRECTORY ${directory} DEFINITION ${name})
    if(value AND NOT is_set)
        set_property(TARGET ${target} PROPERTY ${name} ${value})
    endif()
endfunction()

function(affinity_detail_targets_under directory result)
    get_directory_property(built DIRECTORY ${directory} BUILDSYSTEM_TARGETS)
    get_directory_property(imported DIRECTORY ${directory} IMPORTED_TARGETS)
    get_directory_property(children DIRECTORY ${directory} SUBDIRECTORIES)
    set(targets "")
    foreach(target IN LISTS built imported)
        if(TARGET ${target}) # one imported in a subdirectory cannot be seen from here
            list(APPEND targets ${target})
        endif()
    endforeach()
    foreach(child IN LISTS children)
        affinity_detail_targets_under(${child} below)
        list(APPEND targets ${below})
    endforeach()
    set(${result} "${targets}" PARENT_SCOPE)
endfunction()
