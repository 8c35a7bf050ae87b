# The real adapters, run over stand-ins for the vendors' libraries. Each part needs that vendor's headers.

set(vendors "")
if(TARGET affinity::cuda AND TARGET CUDA::cublas)
    list(APPEND vendors cuda)
    add_library(cuda_headers INTERFACE)
    target_compile_definitions(cuda_headers INTERFACE AFFINITY_WITH_CUDA)
    if(TARGET affinity::cusolver AND TARGET affinity::cusparse)
        target_compile_definitions(cuda_headers INTERFACE AFFINITY_WITH_CUSOLVER AFFINITY_WITH_CUSPARSE)
    endif()
    target_include_directories(cuda_headers SYSTEM INTERFACE ${CUDAToolkit_INCLUDE_DIRS})
    affinity_program(cuda_library_stand_ins LIBRARY OBJECT SOURCES stand_in/cuda_libraries.cpp LINK cuda_headers)
endif()
if(TARGET hip_suite AND TARGET affinity::hipsolver AND TARGET affinity::hipsparse)
    list(APPEND vendors hip)
    add_library(hip_headers INTERFACE)
    target_compile_definitions(hip_headers INTERFACE AFFINITY_WITH_HIP AFFINITY_WITH_HIPSOLVER AFFINITY_WITH_HIPSPARSE
                               __HIP_PLATFORM_AMD__)
    foreach(name hip hipsolver hipsparse)
        target_include_directories(hip_headers SYSTEM INTERFACE
                                   $<TARGET_PROPERTY:affinity::${name},INTERFACE_INCLUDE_DIRECTORIES>)
    endforeach()
    affinity_program(hip_library_stand_ins LIBRARY OBJECT SOURCES stand_in/hip_libraries.cpp LINK hip_headers)
endif()
if(NOT vendors)
    return()
endif()

set(scenarios "")
foreach(vendor IN LISTS vendors)
    affinity_program(${vendor}_stand_in LIBRARY OBJECT CORE SOURCES stand_in/${vendor}_runtime.cpp
                     LINK ${vendor}_headers)
    affinity_program(${vendor}_scenarios LIBRARY OBJECT CORE SOURCES ${vendor}_scenarios.cpp
                     LINK ${vendor}_headers doctest::doctest)
    list(APPEND scenarios
         $<TARGET_OBJECTS:${vendor}_scenarios> $<TARGET_OBJECTS:${vendor}_stand_in>
         $<TARGET_OBJECTS:${vendor}_library_stand_ins>)
    if(TARGET hardware_main)
        hardware_program(${vendor}_simulated ${vendor}_suite LINK ${vendor}_stand_in ${vendor}_library_stand_ins)
        hardware_tests(adapters.${vendor} ${vendor}_simulated ENVIRONMENT STRESS_STEPS=100)
    endif()
endforeach()
affinity_program(adapter_scenarios CORE SEPARATE SOURCES ${scenarios} LINK test_main)
affinity_test(adapters.scenarios COMMAND adapter_scenarios)

if(hip IN_LIST vendors)
    affinity_program(matrix_product_hip CORE SOURCES ${PROJECT_SOURCE_DIR}/examples/matrix_product.cpp
                     LINK hip_headers hip_stand_in hip_library_stand_ins affinity::mpi OpenMP::OpenMP_CXX)
    affinity_test(adapters.hip.matrix_product RANKS 4 ENVIRONMENT OMP_NUM_THREADS=4 COMMAND matrix_product_hip)
    set_tests_properties(adapters.hip.matrix_product PROPERTIES PASS_REGULAR_EXPRESSION "on HIP, [^\n]*all correct")
endif()

if(cuda IN_LIST vendors AND hip IN_LIST vendors)
    target_compile_definitions(hip_scenarios PRIVATE LINKED_WITH_CUDA_SCENARIOS)
endif()

# The shim is for the NVIDIA platform of HIP 5.2, which includes a header that a partial toolkit lacks.
if(NOT AFFINITY_HIP_INCLUDE_DIR)
    return()
endif()
find_file(AFFINITY_CUDA_PROFILER_HEADER cuda_profiler_api.h PATHS ${CUDAToolkit_INCLUDE_DIRS} NO_DEFAULT_PATH)
file(STRINGS ${AFFINITY_HIP_INCLUDE_DIR}/hip/hip_version.h hip_version REGEX "define HIP_VERSION_M[AI]")
if(cuda IN_LIST vendors AND AFFINITY_CUDA_PROFILER_HEADER AND hip_version MATCHES "MAJOR 5;.*MINOR 2$")
    affinity_program(hip_on_nvidia LIBRARY OBJECT CORE SOURCES hip_on_nvidia.cpp)
    target_compile_definitions(hip_on_nvidia PRIVATE __HIP_PLATFORM_NVIDIA__)
    target_include_directories(hip_on_nvidia SYSTEM PRIVATE ${AFFINITY_HIP_INCLUDE_DIR} ${CUDAToolkit_INCLUDE_DIRS})
endif()
