# The library that `affinity exec --enforce` preloads. It needs only the C library.

include(GNUInstallDirs)
include(CheckCXXSymbolExists)

set(destination ${CMAKE_INSTALL_LIBDIR}/affinity)
file(RELATIVE_PATH from_command ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/affinity)

# For the command: preload.hpp, and where an installation has the library.
add_library(affinity_enforce_preload INTERFACE)
target_include_directories(affinity_enforce_preload INTERFACE ${PROJECT_SOURCE_DIR}/tools)
target_compile_definitions(affinity_enforce_preload INTERFACE AFFINITY_ENFORCE_DIRECTORY="${from_command}")

check_cxx_symbol_exists(__GLIBC__ features.h AFFINITY_HAS_GLIBC)
if(NOT AFFINITY_HAS_GLIBC)
    message(STATUS "affinity: --enforce needs the GNU C library, so its library is not built")
    return()
endif()

add_library(affinity_enforce MODULE account.cpp cuda.cpp hip.cpp lookup.cpp nvml.cpp)
target_include_directories(affinity_enforce PRIVATE ${PROJECT_SOURCE_DIR}/include)
add_dependencies(affinity_enforce_preload affinity_enforce)
set_target_properties(affinity_enforce PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} INTERPROCEDURAL_OPTIMIZATION OFF)
target_compile_features(affinity_enforce PRIVATE cxx_std_20)
target_link_libraries(affinity_enforce PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

# In every kind of build: dlsym needs its tail call, and the program must get no runtime that it did not ask for.
target_compile_options(affinity_enforce PRIVATE -O2 -foptimize-sibling-calls -fno-sanitize=all -fno-exceptions
                       -U_GLIBCXX_ASSERTIONS -Wall -Wextra -Wpedantic -Wshadow -Wconversion
                       $<$<BOOL:${AFFINITY_WERROR}>:-Werror>)
target_link_options(affinity_enforce PRIVATE -fno-sanitize=all LINKER:--as-needed LINKER:--no-undefined
                    LINKER:--version-script,${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

install(TARGETS affinity_enforce LIBRARY DESTINATION ${destination})
