include(GNUInstallDirs)

# Both parsers are only headers, so a folder in CMAKE_PREFIX_PATH with include/CLI or include/rapidjson is enough.
find_path(AFFINITY_CLI11_INCLUDE_DIR CLI/App.hpp)
find_path(AFFINITY_RAPIDJSON_INCLUDE_DIR rapidjson/document.h)
set(missing)
if(NOT AFFINITY_CLI11_INCLUDE_DIR OR CMAKE_DISABLE_FIND_PACKAGE_CLI11)
    list(APPEND missing "CLI11 2.1 or later (Debian: libcli11-dev)")
endif()
if(NOT AFFINITY_RAPIDJSON_INCLUDE_DIR OR CMAKE_DISABLE_FIND_PACKAGE_RapidJSON)
    list(APPEND missing "RapidJSON 1.1 or later (Debian: rapidjson-dev)")
else()
    # The snapshot reader, which the fuzzer and the placement benchmark use too.
    add_library(affinity_cli_reader INTERFACE)
    target_include_directories(affinity_cli_reader INTERFACE ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/tools)
    target_include_directories(affinity_cli_reader SYSTEM INTERFACE ${AFFINITY_RAPIDJSON_INCLUDE_DIR})
    # RapidJSON inlines its inner loops only under NDEBUG.
    target_compile_definitions(affinity_cli_reader INTERFACE "RAPIDJSON_FORCEINLINE=__attribute__((always_inline))")
endif()
if(missing)
    list(JOIN missing " and " missing)
    message(NOTICE "affinity: the command is not built, because it needs ${missing}. "
                   "Install what is missing, or add its prefix to CMAKE_PREFIX_PATH.")
    return()
endif()

set(AFFINITY_CLI_BACKEND auto CACHE STRING "The GPU vendor of the affinity command: auto, cuda, hip or none")
set_property(CACHE AFFINITY_CLI_BACKEND PROPERTY STRINGS auto cuda hip none)

string(TOLOWER "${AFFINITY_CLI_BACKEND}" vendor)
if(vendor STREQUAL "auto")
    if(TARGET affinity::cuda)
        set(vendor cuda)
    elseif(TARGET affinity::hip)
        set(vendor hip)
    else()
        set(vendor none)
    endif()
endif()
if(NOT vendor MATCHES "^(cuda|hip|none)$")
    message(FATAL_ERROR "AFFINITY_CLI_BACKEND is '${AFFINITY_CLI_BACKEND}'. Use auto, cuda, hip or none.")
elseif(NOT vendor STREQUAL "none" AND NOT TARGET affinity::${vendor})
    message(FATAL_ERROR "AFFINITY_CLI_BACKEND is ${vendor}, but that toolkit was not found. "
                        "Set CUDAToolkit_ROOT or ROCM_PATH, or use none.")
endif()
message(STATUS "GPU backend of the affinity command: ${vendor}")

# `show` and `exec` wait on drivers and launchers, so only reading, planning and printing are worth optimising.
affinity_program(affinity_cli_flags LIBRARY STATIC SOURCES arguments.cpp)
target_include_directories(affinity_cli_flags SYSTEM PRIVATE ${AFFINITY_CLI11_INCLUDE_DIR})
affinity_program(affinity_cli_live LIBRARY STATIC SOURCES show.cpp exec.cpp hwloc_topology.cpp
                 LINK affinity_cli_flags affinity_cli_reader affinity_enforce_preload)
if(TARGET affinity::mpi)
    target_link_libraries(affinity_cli_live PRIVATE affinity::mpi)
endif()
affinity_program(affinity_cli SOURCES main.cpp output.cpp LINK affinity_cli_live affinity_cli_reader OPTIMIZE 2)
set_target_properties(affinity_cli PROPERTIES OUTPUT_NAME affinity INSTALL_RPATH_USE_LINK_PATH ON)

find_path(AFFINITY_HWLOC_INCLUDE_DIR hwloc.h)
find_library(AFFINITY_HWLOC_LIBRARY hwloc)
if(AFFINITY_HWLOC_INCLUDE_DIR AND AFFINITY_HWLOC_LIBRARY AND NOT CMAKE_DISABLE_FIND_PACKAGE_hwloc)
    file(STRINGS ${AFFINITY_HWLOC_INCLUDE_DIR}/hwloc.h hwloc_version REGEX "^#define HWLOC_API_VERSION ")
    string(REGEX MATCH "0x[0-9a-f]+" hwloc_version "${hwloc_version}")
endif()
if(hwloc_version STRGREATER_EQUAL "0x00020100" AND DEFINED hwloc_version)
    target_compile_definitions(affinity_cli_live PRIVATE AFFINITY_HAS_HWLOC)
    target_include_directories(affinity_cli_live SYSTEM PRIVATE ${AFFINITY_HWLOC_INCLUDE_DIR})
    target_link_libraries(affinity_cli_live PRIVATE ${AFFINITY_HWLOC_LIBRARY})
else()
    message(NOTICE "affinity: the command will refuse --bind, --nic and --topology, because they need hwloc 2.1 or "
                   "later (Debian: libhwloc-dev).")
endif()

# No BLAS library and a static CUDA runtime, so that it starts on a login node with neither toolkit nor driver.
target_compile_definitions(affinity_cli_live PRIVATE AFFINITY_WITHOUT_BLAS)
target_link_options(affinity_cli PRIVATE LINKER:--as-needed)
if(vendor STREQUAL "cuda")
    target_compile_definitions(affinity_cli_live PRIVATE AFFINITY_WITH_CUDA)
    target_link_libraries(affinity_cli_live PRIVATE CUDA::cudart_static)
elseif(vendor STREQUAL "hip")
    target_link_libraries(affinity_cli_live PRIVATE affinity::hip)
endif()

install(TARGETS affinity_cli RUNTIME DESTINATION ${CMAKE_INSTALL_BINDIR})
