if(NOT TARGET affinity::mpi)
    return()
endif()

affinity_program(transfers_tests LINK affinity::mpi doctest::doctest
                 SOURCES main.cpp spy.cpp support.cpp pairing.cpp layout.cpp moving.cpp choosing.cpp errors.cpp report.cpp)
target_include_directories(transfers_tests PRIVATE ${PROJECT_SOURCE_DIR}/tools)
affinity_test(transfers.two_ranks RANKS 2 LABELS sanitize
              COMMAND transfers_tests --test-suite-exclude=three_ranks,ucx)
affinity_test(transfers.three_ranks RANKS 3 LABELS sanitize COMMAND transfers_tests --test-suite=three_ranks)

find_program(AFFINITY_OMPI_INFO ompi_info)
if(AFFINITY_OMPI_INFO AND MPI_CXX_INCLUDE_DIRS MATCHES "openmpi")
    execute_process(COMMAND ${AFFINITY_OMPI_INFO} OUTPUT_VARIABLE components ERROR_QUIET)
    if(components MATCHES "MCA pml: ucx")
        affinity_test(transfers.ucx RANKS 2 COMMAND transfers_tests --test-suite=ucx
                      ENVIRONMENT OMPI_MCA_pml=ucx OMPI_MCA_pml_ucx_tls=any OMPI_MCA_pml_ucx_devices=any
                                  UCX_TLS=posix,self)
    endif()
endif()
