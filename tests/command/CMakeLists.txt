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
if(TARGET affinity::mpi)
    command_test(launch LABELS mpi)
    command_test(hardware LABELS gpu)
endif()
