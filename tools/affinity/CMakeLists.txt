include(GNUInstallDirs)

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
affinity_program(affinity_cli_live LIBRARY STATIC SOURCES show.cpp exec.cpp LINK $<TARGET_NAME_IF_EXISTS:affinity::mpi>)
affinity_program(affinity_cli SOURCES main.cpp output.cpp LINK affinity_cli_live OPTIMIZE 2)
set_target_properties(affinity_cli PROPERTIES OUTPUT_NAME affinity INSTALL_RPATH_USE_LINK_PATH ON)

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
