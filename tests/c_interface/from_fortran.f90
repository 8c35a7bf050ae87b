! Gives 0 if any call fails.
function budget_from_fortran() result(bytes) bind(C)
    use, intrinsic :: iso_c_binding
    implicit none
    integer(c_size_t) :: bytes

    type, bind(C) :: affinity_error
        character(kind=c_char) :: message(1024)
    end type
    interface
        integer(c_int) function affinity_create(group, communicator, options, context, error) bind(C)
            import
            integer(c_int), value :: group, communicator
            character(kind=c_char), intent(in) :: options(*)
            type(c_ptr), intent(out) :: context
            type(affinity_error) :: error
        end function
        integer(c_int) function affinity_budget(context, index, bytes, error) bind(C)
            import
            type(c_ptr), value :: context
            integer(c_int), value :: index
            integer(c_size_t), intent(out) :: bytes
            type(affinity_error) :: error
        end function
        subroutine affinity_destroy(context) bind(C)
            import
            type(c_ptr), value :: context
        end subroutine
    end interface

    integer(c_int), parameter :: affinity_single_process = 1
    type(c_ptr) :: gpu
    type(affinity_error) :: error

    bytes = 0
    if (affinity_create(affinity_single_process, 0, "simulated_gpus=1 cap=3GiB"//c_null_char, gpu, error) /= 0) return
    if (affinity_budget(gpu, 0, bytes, error) /= 0) bytes = 0
    call affinity_destroy(gpu)
end function
