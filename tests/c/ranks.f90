! The Fortran module with both kinds of communicator, on 3 ranks of one node.
program test_ranks
    use affinity
    use checks
    implicit none

    type(affinity_context) :: gpu
    logical :: was_right

    call with_mpi_f08()
    call with_integer_handles()

contains

    subroutine with_mpi_f08()
        use mpi_f08
        type(MPI_Comm) :: part
        integer :: rank

        call MPI_Init()
        call MPI_Comm_rank(MPI_COMM_WORLD, rank)
        call MPI_Comm_split(MPI_COMM_WORLD, rank / 2, rank, part)
        call gpu%create(part, "simulated_gpus=1")
        call check(gpu%local_size() == merge(2, 1, rank < 2), "the group is the communicator")
        call gpu%exchange_to_verify(MPI_COMM_WORLD, was_right)
        call check(gpu%sharing_count() == 3 .and. .not. was_right, "verifying finds the other ranks")
        call check(gpu%local_rank() == rank, "the local rank")
        call gpu%destroy()
        call MPI_Comm_free(part)

        call gpu%create(MPI_COMM_WORLD, merge("simulted_gpus=1 ", "simulated_gpus=1", rank == 1), stat, message)
        call check_failure(AFFINITY_BAD_OPTION, "rank 1 on")
        call gpu%create(MPI_COMM_NULL, "simulated_gpus=1", stat, message)
        call check_failure(AFFINITY_USAGE_ERROR, "MPI_COMM_NULL")
    end subroutine

    subroutine with_integer_handles()
        use mpi
        integer :: ierror

        call gpu%create(MPI_COMM_SELF, "simulated_gpus=1")
        call check(gpu%local_size() == 1, "an integer communicator")
        call gpu%exchange_to_verify(MPI_COMM_WORLD)
        call check(gpu%sharing_count() == 3, "verifying with an integer communicator")
        call gpu%exchange_to_verify(AFFINITY_LOCAL_GROUP, was_right)
        call check(was_right, "the launcher's group agrees")
        call gpu%destroy()
        call MPI_Finalize(ierror)
    end subroutine
end program
