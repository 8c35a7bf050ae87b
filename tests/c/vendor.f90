! The Fortran module on a vendor's runtime.
program test_vendor
    use, intrinsic :: iso_c_binding
    use affinity
    use checks
    implicit none

    type(affinity_context) :: gpu
    type(affinity_lane) :: lane
    type(c_ptr) :: block
    real(c_double), target :: sent(64), received(64)

    call gpu%create(AFFINITY_SINGLE_PROCESS, "cap=64MiB", stat, message)
    if (stat == AFFINITY_NO_DEVICE) then
        print "(a)", "skipped: there is no GPU"
        stop 77
    end if
    call check(stat == AFFINITY_SUCCESS, "the start")
    call gpu%exchange_budget(need=32 * mib)
    call gpu%acquire(lane)
    call random_number(sent)
    call gpu%allocate_async(block, mib, lane%stream())
    call check(gpu%available() == 63 * mib, "the block counts")
    call lane%copy(block, c_loc(sent), c_sizeof(sent))
    call lane%copy(c_loc(received), block, c_sizeof(sent))
    call gpu%deallocate_async(block, lane%stream())
    call lane%synchronize()
    call check(all(received == sent) .and. .not. c_associated(block), "the values come back")
    call lane%release()
    call gpu%close()
    call gpu%destroy()
end program
