! A minimal test harness for Fortran. A failed check ends the program.
module checks
    use, intrinsic :: iso_c_binding
    implicit none

    integer(c_size_t), parameter :: mib = 2_c_size_t**20, gib = 2_c_size_t**30
    ! For the call before check_failure.
    integer :: stat = 0
    character(1024) :: message = ""

contains

    subroutine check(holds, what)
        logical, intent(in) :: holds
        character(*), intent(in) :: what

        if (holds) return
        print "(2a)", "failed: ", what
        error stop 2
    end subroutine

    subroutine check_failure(expected, words)
        integer, intent(in) :: expected
        character(*), intent(in) :: words

        call check(stat == expected .and. index(message, words) > 0 .and. index(message, c_null_char) == 0, &
                   "expected """ // words // """, with its status, in """ // trim(message) // """")
        stat = 0
        message = ""
    end subroutine
end module
