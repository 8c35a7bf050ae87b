find_package(doctest REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)

# affinity_test(NAME [RANKS N] [LABELS ...] [ENVIRONMENT ...] COMMAND ...)
# With RANKS it runs under the MPI launcher, as root and on few cores too, and gets the label "mpi".
# Exit status 77 means skipped.
function(affinity_test name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "RANKS" "LABELS;ENVIRONMENT;COMMAND")
    if(arg_RANKS)
        list(POP_FRONT arg_COMMAND program)
        if(TARGET ${program})
            set(program $<TARGET_FILE:${program}>)
        endif()
        list(PREPEND arg_COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} ${arg_RANKS} ${program})
        list(APPEND arg_LABELS mpi)
    endif()
    add_test(NAME ${name} COMMAND ${arg_COMMAND})
    file(STRINGS ${PROJECT_SOURCE_DIR}/tools/small_machine.env small_machine REGEX "^[A-Z]")
    set_tests_properties(${name} PROPERTIES LABELS "${arg_LABELS}" SKIP_RETURN_CODE 77 TIMEOUT 300
                         ENVIRONMENT "${small_machine};${arg_ENVIRONMENT}")
endfunction()
