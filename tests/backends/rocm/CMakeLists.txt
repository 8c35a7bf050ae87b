# The suites of the other folders, and some cases of its own, on AMD's real runtime with no GPU. .ci/check_rocm.sh sets
# this build up.

find_path(AFFINITY_HSA_INCLUDE_DIR hsa/hsa.h REQUIRED)
find_library(AFFINITY_HSA_LIBRARY hsa-runtime64 REQUIRED)
execute_process(COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/topologies.py ${CMAKE_CURRENT_BINARY_DIR}
                COMMAND_ERROR_IS_FATAL ANY)

affinity_program(rocm_model LIBRARY MODULE SOURCES model/library.cpp OPTIMIZE 2)
affinity_program(rocm_cases CORE SOURCES cases.cpp LINK affinity::hip test_main)
affinity_program(rocm_program SOURCES program.cpp LINK affinity::hip ${AFFINITY_HSA_LIBRARY})
foreach(target rocm_model rocm_program)
    target_include_directories(${target} SYSTEM PRIVATE ${AFFINITY_HSA_INCLUDE_DIR})
endforeach()
add_custom_target(rocm_tests DEPENDS rocm_model rocm_cases rocm_program hip_hardware hip_simulated adapter_scenarios
                  matrix_product_hip test_c_interface test_fortran_gpu affinity_cli)

# The model raises no interrupts: the runtime could see a signal change, and destroy its event first.
set(model HSA_MODEL_LIB=$<TARGET_FILE:rocm_model> HSA_ENABLE_SDMA=0 HSA_ENABLE_INTERRUPT=0
    LD_LIBRARY_PATH=${AFFINITY_ROCM_LIBRARIES})
set(one_gpu ${model} HSA_MODEL_TOPOLOGY=${CMAKE_CURRENT_BINARY_DIR}/one)

# Each process has the model's memory to itself, so none may count another's claim.
hardware_tests(rocm hip_hardware ENVIRONMENT ${one_gpu} STRESS_STEPS=30 AFFINITY_CLAIMS=0)
set_property(TEST rocm.two_gpus APPEND PROPERTY ENVIRONMENT HSA_MODEL_TOPOLOGY=${CMAKE_CURRENT_BINARY_DIR}/four)
affinity_test(rocm.cases COMMAND rocm_cases ENVIRONMENT ${one_gpu} AFFINITY_CLAIMS=0)
affinity_test(rocm.c_interface COMMAND test_c_interface gpu ENVIRONMENT ${one_gpu} AFFINITY_CLAIMS=0)
affinity_test(rocm.fortran COMMAND test_fortran_gpu ENVIRONMENT ${one_gpu} AFFINITY_CLAIMS=0)
affinity_test(rocm.command COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/command_test.py
              ENVIRONMENT ${model} NODES=${CMAKE_CURRENT_BINARY_DIR} PROGRAM=$<TARGET_FILE:rocm_program>
                          COMMAND=$<TARGET_FILE:affinity_cli> MPIEXEC=${MPIEXEC_EXECUTABLE}
                          PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/command)
