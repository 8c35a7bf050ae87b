if(NOT TARGET affinity_cli)
    return()
endif()

# command_test(NAME [LABELS ...]) runs NAME_test.py.
function(command_test name)
    affinity_test(command.${name} ${ARGN} COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.py
                  ENVIRONMENT COMMAND=$<TARGET_FILE:affinity_cli> MPIEXEC=${MPIEXEC_EXECUTABLE})
endfunction()

command_test(plan)
command_test(input)
command_test(exec)
command_test(choice)
command_test(site)
command_test(topology)
affinity_test(command.bind_under_slurm LABELS slurm ENVIRONMENT COMMAND=$<TARGET_FILE:affinity_cli> USE_SRUN=1
              COMMAND ${PROJECT_SOURCE_DIR}/tests/core/group/slurm_cluster.sh $<TARGET_FILE:Python3::Interpreter> -B
                      ${CMAKE_CURRENT_SOURCE_DIR}/bind_test.py)
list(JOIN CMAKE_PREFIX_PATH "$<SEMICOLON>" prefixes)
affinity_test(command.without_parsers
              COMMAND ${CMAKE_COMMAND} -S ${PROJECT_SOURCE_DIR} -B ${CMAKE_CURRENT_BINARY_DIR}/without_parsers
                      -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER} "-DCMAKE_PREFIX_PATH=${prefixes}"
                      -DCMAKE_Fortran_COMPILER= -DCMAKE_CUDA_COMPILER=
                      -DCMAKE_DISABLE_FIND_PACKAGE_CLI11=ON -DCMAKE_DISABLE_FIND_PACKAGE_RapidJSON=ON)
set_tests_properties(command.without_parsers PROPERTIES
                     PASS_REGULAR_EXPRESSION "is not built, because it needs CLI11[^\n]*RapidJSON.*files have been written")
if(TARGET affinity::mpi)
    command_test(launch LABELS mpi)
    command_test(bind LABELS mpi)
    command_test(hardware LABELS gpu)
endif()
affinity_test(command.full_folder COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/full_folder_test.sh $<TARGET_FILE:affinity_cli>)
