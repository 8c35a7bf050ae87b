unit_tests(system environment.cpp find_launch.cpp granted_gpus.cpp job_key.cpp launcher_priority.cpp launcher_rows.cpp node.cpp)

if(TARGET affinity::mpi)
    affinity_program(mpi_singleton SOURCES mpi_singleton.cpp LINK affinity::mpi)
    affinity_test(system.mpi_singleton LABELS mpi COMMAND mpi_singleton)
endif()
