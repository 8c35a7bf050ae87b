unit_tests(backend.simulator simulator/charges.cpp simulator/conformance.cpp simulator/modelling.cpp simulator/usage.cpp)

# The hardware suite is compiled once for each vendor. Here it is linked to the real runtime, and in vendors/ to
# stand-ins over the simulator.
if(NOT TARGET affinity::mpi)
    return()
endif()
affinity_program(hardware_main LIBRARY OBJECT SOURCES hardware/main.cpp LINK affinity::mpi doctest::doctest)
add_custom_target(hardware_suite)

# hardware_objects(NAME LINK ...): the suite, compiled against the headers that those targets bring.
function(hardware_objects name)
    set(sources discovery.cpp charges.cpp conformance.cpp handles.cpp lifetime.cpp ranks.cpp stress.cpp)
    list(TRANSFORM sources PREPEND ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/hardware/)
    affinity_program(${name} LIBRARY OBJECT CORE SOURCES ${sources} ${ARGN} doctest::doctest OpenMP::OpenMP_CXX)
endfunction()

# hardware_program(NAME OBJECTS LINK ...)
function(hardware_program name objects)
    affinity_program(${name} CORE SEPARATE SOURCES $<TARGET_OBJECTS:hardware_main> $<TARGET_OBJECTS:${objects}>
                     ${ARGN} affinity::mpi OpenMP::OpenMP_CXX)
endfunction()

# hardware_tests(PREFIX PROGRAM [LABELS ...] [ENVIRONMENT ...])
function(hardware_tests prefix program)
    foreach(suite conformance lifetime charges contexts two_gpus green_context exit ranks stress)
        set(launch "")
        if(suite MATCHES "ranks|stress")
            set(launch RANKS 4)
        endif()
        affinity_test(${prefix}.${suite} ${launch} ${ARGN} COMMAND ${program} ${suite})
        set_tests_properties(${prefix}.${suite} PROPERTIES RESOURCE_LOCK ${prefix}) # they measure free memory
    endforeach()
endfunction()

# `prefix` starts the names of the vendor's libraries.
function(on_hardware vendor prefix)
    set(libraries affinity::${vendor})
    if(TARGET affinity::${prefix}solver AND TARGET affinity::${prefix}sparse)
        list(APPEND libraries affinity::${prefix}solver affinity::${prefix}sparse)
    endif()
    hardware_objects(${vendor}_suite LINK ${libraries})
    hardware_program(${vendor}_hardware ${vendor}_suite LINK ${libraries})
    hardware_tests(gpu.${vendor} ${vendor}_hardware LABELS gpu)
    affinity_test(backend.${vendor}.no_device COMMAND ${vendor}_hardware no_device)
    add_dependencies(hardware_suite ${vendor}_hardware)
endfunction()

if(TARGET affinity::cuda AND TARGET CUDA::cublas)
    on_hardware(cuda cu)
    affinity_test(gpu.cuda.charges.small_workspace LABELS gpu ENVIRONMENT CUBLAS_WORKSPACE_CONFIG=:4096:2
                  COMMAND cuda_hardware charges)
endif()
find_program(AFFINITY_COMPUTE_SANITIZER compute-sanitizer HINTS ${CUDAToolkit_BIN_DIR})
if(AFFINITY_HAS_NVCC AND TARGET cuda_hardware)
    affinity_nvcc_program(planted_faults SOURCES hardware/planted_faults.cu LINK affinity_core affinity::cuda)
    target_compile_options(planted_faults PRIVATE -lineinfo)
endif()
if(TARGET planted_faults AND AFFINITY_COMPUTE_SANITIZER)
    set(found "Invalid __global__ write of size 8[^\n]*\n[^\n]*planted_faults.cu:")
    foreach(fault none overrun freed)
        affinity_test(gpu.cuda.sanitizer.${fault} LABELS gpu
                      COMMAND ${AFFINITY_COMPUTE_SANITIZER} --nvtx yes $<TARGET_FILE:planted_faults> ${fault})
        set_tests_properties(gpu.cuda.sanitizer.${fault} PROPERTIES SKIP_REGULAR_EXPRESSION "skipped: "
                             PASS_REGULAR_EXPRESSION "$<IF:$<STREQUAL:${fault},none>,ERROR SUMMARY: 0 errors,${found}>")
    endforeach()
endif()
if(TARGET affinity::hip AND AFFINITY_HIPBLAS_LIBRARY AND AFFINITY_HIPBLAS_INCLUDE_DIR)
    on_hardware(hip hip)
endif()
