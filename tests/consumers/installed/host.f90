program host
    use iso_c_binding
    implicit none
    interface
        integer(c_int) function affinity_create(group, communicator, options, context, error) bind(C)
            import
            integer(c_int), value :: group, communicator
            character(kind=c_char) :: options(*)
            type(c_ptr) :: context
            type(c_ptr), value :: error
        end function
        integer(c_int) function affinity_budget(context, index, bytes, error) bind(C)
            import
            type(c_ptr), value :: context, error
            integer(c_int), value :: index
            integer(c_size_t) :: bytes
        end function
        subroutine affinity_destroy(context) bind(C)
            import
            type(c_ptr), value :: context
        end subroutine
    end interface
    integer(c_int), parameter :: single_process = 1
    type(c_ptr) :: gpu
    integer(c_size_t) :: budget

    if (affinity_create(single_process, 0, "simulated_gpus=1 cap=64MiB" // c_null_char, gpu, c_null_ptr) /= 0) stop 1
    if (affinity_budget(gpu, 0, budget, c_null_ptr) /= 0) stop 1
    print "(a, i0)", "budget ", budget
    call affinity_destroy(gpu)
end program
