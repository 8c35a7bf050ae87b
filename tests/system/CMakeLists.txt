affinity_program(system_tests LINK test_main
                 SOURCES environment.cpp job_key.cpp launcher_priority.cpp launcher_rows.cpp node.cpp)
affinity_test(system LABELS sanitize COMMAND system_tests)

if(TARGET affinity::mpi)
    affinity_program(mpi_singleton SOURCES mpi_singleton.cpp LINK affinity::mpi)
    add_dependencies(mpi_programs mpi_singleton)
    affinity_test(system.mpi_singleton LABELS mpi COMMAND mpi_singleton)
endif()
