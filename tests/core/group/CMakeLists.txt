unit_tests(group claims.cpp contexts.cpp meeting.cpp meeting_directory.cpp)

affinity_program(print_rank CORE SOURCES print_rank.cpp)
set(here ${CMAKE_CURRENT_SOURCE_DIR})
affinity_test(group.containers COMMAND ${here}/container_test.sh $<TARGET_FILE:print_rank>)

# The program links no MPI, so both launchers can start it, whichever MPI the build uses.
find_program(AFFINITY_OPEN_MPI_LAUNCHER NAMES mpiexec.openmpi orterun)
find_program(AFFINITY_HYDRA_LAUNCHER NAMES mpiexec.mpich mpiexec.hydra)
affinity_test(group.open_mpi_launcher COMMAND ${here}/mpi_launcher_test.sh ${AFFINITY_OPEN_MPI_LAUNCHER}
              OMPI_COMM_WORLD_LOCAL_RANK $<TARGET_FILE:print_rank>)
affinity_test(group.hydra_launcher COMMAND ${here}/mpi_launcher_test.sh ${AFFINITY_HYDRA_LAUNCHER}
              MPI_LOCALRANKID $<TARGET_FILE:print_rank>)

if(TARGET affinity::cuda)
    affinity_program(print_rank_cuda CORE SOURCES print_rank.cpp LINK affinity::cuda)
    find_program(AFFINITY_TORCHRUN torchrun)
    if(NOT AFFINITY_TORCHRUN) # the test will be skipped
        set_target_properties(print_rank_cuda PROPERTIES EXCLUDE_FROM_ALL ON)
    endif()
    affinity_test(group.torchrun LABELS gpu COMMAND ${here}/torchrun_test.sh $<TARGET_FILE:print_rank_cuda>)
endif()

# Outside the default run, since it needs root and a Slurm installation: cmake --build BUILD --target slurm_test
add_custom_target(slurm_test USES_TERMINAL
                  COMMAND ${here}/slurm_cluster.sh ${here}/slurm_test.sh $<TARGET_FILE:print_rank>
                          $<$<TARGET_EXISTS:affinity_cli>:$<TARGET_FILE:affinity_cli>>)
