! The Fortran module, in one process on the simulator.
program test_module
    use, intrinsic :: iso_c_binding
    use, intrinsic :: iso_fortran_env
    use affinity
    use checks
    implicit none

    type(affinity_context) :: gpu
    type(affinity_lane) :: lane
    character(200) :: padded_options = "simulated_gpus=4 gpu=3,3,1 cap='1 GiB' pinned_limit=128MiB"

    call errors_before_creation()
    call gpu%create(AFFINITY_SINGLE_PROCESS, padded_options)
    if (command_argument_count() > 0) write (error_unit, *) gpu%budget(7) ! ends the program, even from inside a WRITE
    call gpu%acquire(lane)
    call placement()
    call stat_and_errmsg()
    call the_budget()
    call arrays(gpu)
    call arrays(lane)
    call extents()
    call labels()
    call pinned_arrays()
    call bad_sizes()
    call a_section_is_not_freed()
    call lanes()
    call ending()

contains

    subroutine errors_before_creation()
        call gpu%acquire(lane, stat=stat, errmsg=message)
        call check_failure(AFFINITY_USAGE_ERROR, "Create it first")
        call check(len(gpu%report(stat, message)) == 0, "a failed report is empty")
        call check_failure(AFFINITY_USAGE_ERROR, "Create it first")
        call gpu%create(options="simulated_gpus=1 hedroom=1G", stat=stat, errmsg=message)
        call check_failure(AFFINITY_BAD_OPTION, "Did you mean headroom?")
        call gpu%create(AFFINITY_FROM_LAUNCHER, "simulated_gpus=1 gpu=2", stat, message)
        call check_failure(AFFINITY_NO_DEVICE, "GPU 2")
        call gpu%destroy()
    end subroutine

    subroutine placement()
        character(:), allocatable :: text

        call check(all([gpu%local_rank(), gpu%local_size(), gpu%device_count()] == [0, 1, 2]), "counts")
        call check(all([gpu%ordinal(), gpu%ordinal(1), gpu%sharing_count(1)] == [1, 3, 1]), "ordinals")
        call check(all([gpu%device_of_thread(1), gpu%device_of_thread(2)] == [1, 0]), "threads")
        text = gpu%uuid(1)
        call check(text == "GPU-51110003" .and. len(text) == 12, "a text has its exact length")
        text = gpu%report()
        call check(index(text, "simulated") > 0 .and. index(text, c_null_char) == 0, "the report")
    end subroutine

    subroutine stat_and_errmsg()
        character(4) :: short

        stat = -1
        message = "as it was"
        call gpu%synchronize(stat, message)
        call check(stat == AFFINITY_SUCCESS .and. message == "as it was", "success leaves errmsg alone")
        call gpu%create(stat=stat, errmsg=short)
        call check(stat == AFFINITY_USAGE_ERROR .and. short == "the ", "a second create fails, and errmsg is cut")
        call gpu%bind(2, stat)
        call check(stat == AFFINITY_USAGE_ERROR, "stat needs no errmsg")
        call check(gpu%budget(2, stat, message) == 0, "a failed query gives 0")
        call check_failure(AFFINITY_USAGE_ERROR, "index 2")
    end subroutine

    subroutine the_budget()
        type(affinity_memory_statistics) :: pool
        type(c_ptr) :: block

        call gpu%allocate(block, 512 * mib, index=1)
        call gpu%deallocate(block, 512 * mib)
        call gpu%trim()
        call gpu%allocate(block, mib, index=1)
        call gpu%charge(3 * mib, 1)
        pool = gpu%statistics(1)
        call check(all([pool%budget, pool%live, pool%charged] == [gib, mib, 3 * mib]), "statistics")
        call check(pool%held > mib .and. pool%held < 512 * mib .and. pool%peak_held >= 512 * mib, "held memory")
        call check(pool%chunks == 1 .and. pool%lanes == 0, "counted statistics")
        call check(all([gpu%budget(1), gpu%available(1), gpu%available()] == [gib, gib - 4 * mib, gib]), "sizes")
        call lane%check(block, stat, message)
        call check_failure(AFFINITY_WRONG_DEVICE, "GPU 3")
        call gpu%deallocate(block, mib)
        call check(.not. c_associated(block), "a freed address is null")
        call check(gpu%largest_block(1) <= gib - 3 * mib, "a charge limits the largest block")
        call gpu%refund(3 * mib, 1)
        call gpu%exchange_budget()
        call check(gpu%largest_block(1) == gib, "everything came back")
    end subroutine

    ! Each type and each rank once. Every array is 1 MiB.
    subroutine arrays(memory)
        class(affinity_allocator), intent(in) :: memory
        integer(int32), pointer :: a(:)
        integer(int64), pointer :: b(:, :)
        real, pointer :: c(:, :, :)
        double precision, pointer, contiguous :: d(:, :, :, :)
        complex, pointer :: e(:)
        complex(real64), pointer :: f(:, :)

        call memory%allocate(a, [2**18])
        call memory%allocate(b, [2**7, 2**10])
        call memory%allocate(c, [2, 2**7, 2**10])
        call memory%allocate(d, [2, 4, 16, 2**10])
        call memory%allocate(e, [2**17])
        call memory%allocate(f, [2**6, 2**10])
        call check(all(shape(d) == [2, 4, 16, 2**10]) .and. all(lbound(d) == 1), "the shape")
        call check(gpu%available() == gib - 6 * mib, "arrays take their size")
        call memory%deallocate(a)
        call memory%deallocate(b)
        call memory%deallocate(c)
        call memory%deallocate(d)
        call memory%deallocate(e)
        call memory%deallocate(f)
        call check(gpu%available() == gib .and. .not. associated(d), "arrays give it back")
        stat = -1
        call memory%deallocate(d, stat)
        call check(stat == AFFINITY_SUCCESS, "a disassociated pointer is ignored")
    end subroutine

    subroutine extents()
        real, pointer :: plane(:, :), with_halo(:, :)
        integer :: table(2, 2) = reshape([3, 4, 5, 6], [2, 2])

        call lane%allocate(plane, table(1, :))
        call check(all(shape(plane) == [3, 5]), "strided extents")
        with_halo(0:, -1:) => plane
        call lane%deallocate(with_halo)
        call lane%allocate(plane, [7_int64, -2_int64])
        call check(associated(plane), "an empty array is associated")
        call check(all(shape(plane) == [7, 0]), "a negative extent is 0")
        call lane%deallocate(plane)
        call check(gpu%available() == gib, "other bounds and empty arrays are freed")
    end subroutine

    subroutine labels()
        character(300) :: padded = "pressure"
        character(:), allocatable :: text
        real, pointer :: a(:), b(:)

        call lane%allocate(a, [2**20], padded)
        call gpu%allocate(b, [2**20], "density", 1)
        text = gpu%memory_report()
        call check(index(text, "pressure") > 0 .and. index(text, "density") == 0, "a lane's label")
        call check(index(text, "pressure" // repeat(" ", 20)) == 0, "a label loses its trailing blanks")
        call check(index(gpu%memory_report(1), "density") > 0, "a context's label")
        call lane%deallocate(a)
        call gpu%deallocate(b)
    end subroutine

    subroutine pinned_arrays()
        type(affinity_memory_statistics) :: pool
        type(affinity_lane) :: other
        real, pointer :: staging(:, :), refused(:)

        call gpu%make_lane(other, 1)
        call other%pinned%allocate(staging, [2**8, 2**10])
        pool = gpu%pinned_statistics(1)
        call check(pool%live == mib .and. pool%budget == 64 * mib, "pinned statistics")
        call other%pinned%allocate(refused, [2**24], stat=stat, errmsg=message)
        call check_failure(AFFINITY_OUT_OF_MEMORY, "pinned")
        call other%deallocate(staging, stat)
        call check(stat == AFFINITY_USAGE_ERROR, "pinned memory is not freed as device memory")
        call other%pinned%deallocate(staging)
        call other%release()
        call other%pinned%allocate(refused, [1], stat=stat, errmsg=message)
        call check_failure(AFFINITY_USAGE_ERROR, "once released")
    end subroutine

    subroutine bad_sizes()
        real, pointer :: plane(:, :)
        type(c_ptr) :: block

        call lane%allocate(plane, [2**20, 2**20], stat=stat, errmsg=message)
        call check_failure(AFFINITY_OUT_OF_MEMORY, "budget")
        call check(.not. associated(plane), "a failure disassociates the pointer")
        call lane%allocate(plane, [2_int64**32, 2_int64**32], stat=stat, errmsg=message)
        call check_failure(AFFINITY_USAGE_ERROR, "overflows")
        call lane%allocate(plane, [4], stat=stat, errmsg=message)
        call check_failure(AFFINITY_USAGE_ERROR, "do not match")
        call lane%allocate(plane, [4.0, 4.0], stat=stat, errmsg=message)
        call check_failure(AFFINITY_USAGE_ERROR, "integer")
        call lane%allocate(plane, [4, 4], index=1, stat=stat, errmsg=message)
        call check_failure(AFFINITY_USAGE_ERROR, "its own device")
        call lane%allocate(block, -mib, stat=stat, errmsg=message)
        call check_failure(AFFINITY_USAGE_ERROR, "negative")
        call lane%copy(block, block, -mib, stat, message)
        call check_failure(AFFINITY_USAGE_ERROR, "negative")
        call gpu%charge(-mib, stat=stat, errmsg=message)
        call check_failure(AFFINITY_USAGE_ERROR, "negative")
    end subroutine

    subroutine a_section_is_not_freed()
        real, pointer :: whole(:), part(:)

        call lane%allocate(whole, [1000])
        part => whole(:10)
        call lane%deallocate(part, stat)
        call check(stat == AFFINITY_USAGE_ERROR .and. associated(part), "a refused pointer stays associated")
        call lane%deallocate(whole)
    end subroutine

    subroutine lanes()
        type(affinity_lane) :: other, adopted
        type(affinity_memory_statistics) :: pool
        integer(int32), pointer :: on_device(:)
        integer(int32), target :: sent(3) = [1, 2, 3], received(3) = 0
        type(c_ptr) :: streams(3)

        call gpu%make_lane(other)
        call gpu%adopt_stream(adopted, other%stream())
        streams = [lane%stream(), other%stream(), adopted%stream()]
        call check(c_associated(streams(2), streams(3)) .and. .not. c_associated(streams(1), streams(2)), "streams")
        call adopted%release()
        call check(c_associated(lane%blas()), "a BLAS handle")
        call check(c_associated(lane%solver()), "a solver handle")
        pool = gpu%statistics()
        call check(pool%handles == 160 * mib, "both handles are charged")
        call check(c_associated(lane%sparse()), "a sparse handle")
        pool = gpu%statistics()
        call check(pool%handles == 162 * mib .and. pool%graphs == 0, "the sparse handle is charged")
        call check(c_associated(lane%c_handle()) .and. c_associated(gpu%c_handle()), "the C handles")

        call lane%allocate(on_device, shape(sent))
        call lane%check(c_loc(on_device))
        call lane%copy(c_loc(on_device), c_loc(sent), c_sizeof(sent))
        call other%wait(lane)
        call other%copy(c_loc(received), c_loc(on_device), c_sizeof(sent))
        call other%synchronize()
        call check(all(received == sent), "data passes from one lane to another")
        call other%deallocate(on_device)
        call other%release()
        call other%release()
        call other%synchronize(stat, message)
        call check_failure(AFFINITY_USAGE_ERROR, "once released")
    end subroutine

    subroutine ending()
        call gpu%close(stat)
        call check(stat == AFFINITY_USAGE_ERROR, "close refuses while a lane is in use")
        call lane%release()
        call gpu%close()
        call gpu%destroy()
        call gpu%create(options="simulated_gpus=1")
        call gpu%destroy()
    end subroutine
end program
