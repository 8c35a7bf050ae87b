! The Fortran 2008 module over the C interface. It needs no preprocessor, and no MPI or vendor module.
!
! Each procedure has the contract of the C function of the same name, and ends in the optional arguments `stat` and
! `errmsg`. As in an ALLOCATE statement, a failure sets them if `stat` is present, and otherwise ends the program.
! An `index` counts the rank's own devices from 0, and is 0 by default.
module affinity
    use, intrinsic :: iso_c_binding
    implicit none
    private

    ! The values of `stat`.
    integer, parameter, public :: AFFINITY_SUCCESS = 0, AFFINITY_BAD_OPTION = 1, AFFINITY_NO_DEVICE = 2, &
                                  AFFINITY_BACKEND_ERROR = 3, AFFINITY_GROUP_ERROR = 4, AFFINITY_USAGE_ERROR = 5, &
                                  AFFINITY_WRONG_DEVICE = 6, AFFINITY_OUT_OF_MEMORY = 7, AFFINITY_OTHER_ERROR = 8

    ! A group without MPI. It is a type of its own so that it cannot be taken for an integer communicator.
    type, public :: affinity_group
        integer(c_int), private :: code = 0
    end type
    type(affinity_group), parameter, public :: AFFINITY_LOCAL_GROUP = affinity_group(0), &
                                               AFFINITY_SINGLE_PROCESS = affinity_group(1), &
                                               AFFINITY_FROM_LAUNCHER = affinity_group(2)
    integer(c_int), parameter :: mpi_group_code = 3

    ! BIND(C) types with the same name and components are one type, so this is the communicator of any mpi_f08.
    type, bind(C) :: MPI_Comm
        integer(c_int) :: MPI_VAL
    end type

    ! In bytes, but for the counts `chunks` and `lanes`.
    type, bind(C), public :: affinity_memory_statistics
        integer(c_size_t) :: budget, live, charged, held, peak_held, chunks, lanes, peak_in_use, handles, graphs
    end type

    ! Gives memory as a C pointer, or as an array pointer of rank 1 to 4.
    type, abstract, public :: affinity_allocator
        type(c_ptr), private :: handle = c_null_ptr
    contains
        procedure, private :: allocate_bytes, deallocate_bytes
        generic :: allocate => allocate_bytes
        generic :: deallocate => deallocate_bytes
        include "array_bindings.inc"
    end type

    type, extends(affinity_allocator) :: pinned_allocator
    end type

    ! A copy of a lane or a context refers to the same object, so release or destroy only one of them.
    type, extends(affinity_allocator), public :: affinity_lane
        type(pinned_allocator) :: pinned ! gives pinned host memory
    contains
        procedure :: stream => lane_stream, blas => lane_blas, solver => lane_solver, sparse => lane_sparse
        procedure :: copy => lane_copy, check => lane_check
        procedure :: wait => lane_wait, synchronize => lane_synchronize, release => lane_release
        procedure :: c_handle => lane_c_handle
    end type

    type, extends(affinity_allocator), public :: affinity_context
    contains
        generic :: create => create_in_group, create_in_mpi, create_in_mpi_f08
        generic :: exchange_to_verify => verify_in_group, verify_in_mpi, verify_in_mpi_f08
        procedure, private :: create_in_group, create_in_mpi, create_in_mpi_f08
        procedure, private :: verify_in_group, verify_in_mpi, verify_in_mpi_f08
        procedure :: exchange_budget, close => context_close, destroy
        procedure :: local_rank, local_size, device_count, ordinal, uuid, device_of_thread, sharing_count, report
        procedure :: budget, available, largest_block, charge, refund, trim => context_trim
        procedure :: statistics, pinned_statistics, memory_report
        procedure :: bind => context_bind, synchronize => context_synchronize
        procedure :: acquire, make_lane, adopt_stream, allocate_async, deallocate_async
        procedure :: c_handle => context_c_handle
    end type

    ! The result of one C call. `message` is its affinity_error.
    type :: outcome
        integer(c_int) :: status
        character(kind=c_char, len=1024) :: message
    end type

    include "c_functions.inc"

contains

    ! Starting and ending.

    subroutine create_in_group(self, group, options, stat, errmsg)
        class(affinity_context), intent(inout) :: self
        type(affinity_group), intent(in), optional :: group
        character(*), intent(in), optional :: options
        include "status_arguments.inc"
        type(affinity_group) :: chosen

        chosen = AFFINITY_LOCAL_GROUP
        if (present(group)) chosen = group
        call create_context(self, chosen%code, 0_c_int, options, stat, errmsg)
    end subroutine

    subroutine create_in_mpi(self, comm, options, stat, errmsg)
        class(affinity_context), intent(inout) :: self
        integer, intent(in) :: comm
        character(*), intent(in), optional :: options
        include "status_arguments.inc"
        call create_context(self, mpi_group_code, int(comm, c_int), options, stat, errmsg)
    end subroutine

    subroutine create_in_mpi_f08(self, comm, options, stat, errmsg)
        class(affinity_context), intent(inout) :: self
        type(MPI_Comm), intent(in) :: comm
        character(*), intent(in), optional :: options
        include "status_arguments.inc"
        call create_context(self, mpi_group_code, comm%MPI_VAL, options, stat, errmsg)
    end subroutine

    subroutine create_context(self, group, comm, options, stat, errmsg)
        class(affinity_context), intent(inout) :: self
        integer(c_int), intent(in) :: group, comm
        character(*), intent(in), optional :: options
        include "status_arguments.inc"
        type(outcome) :: last

        if (c_associated(self%handle)) then
            last = misuse("the context has already been created. Destroy it first, or use another variable.")
        else if (present(options)) then
            last%status = c_create(group, comm, options // c_null_char, self%handle, last%message)
        else
            last%status = c_create(group, comm, c_null_char, self%handle, last%message)
        end if
        call deliver(last, stat, errmsg)
    end subroutine

    subroutine verify_in_group(self, group, was_right, stat, errmsg)
        class(affinity_context), intent(in) :: self
        type(affinity_group), intent(in) :: group
        logical, intent(out), optional :: was_right
        include "status_arguments.inc"
        call verify_context(self, group%code, 0_c_int, was_right, stat, errmsg)
    end subroutine

    subroutine verify_in_mpi(self, comm, was_right, stat, errmsg)
        class(affinity_context), intent(in) :: self
        integer, intent(in) :: comm
        logical, intent(out), optional :: was_right
        include "status_arguments.inc"
        call verify_context(self, mpi_group_code, int(comm, c_int), was_right, stat, errmsg)
    end subroutine

    subroutine verify_in_mpi_f08(self, comm, was_right, stat, errmsg)
        class(affinity_context), intent(in) :: self
        type(MPI_Comm), intent(in) :: comm
        logical, intent(out), optional :: was_right
        include "status_arguments.inc"
        call verify_context(self, mpi_group_code, comm%MPI_VAL, was_right, stat, errmsg)
    end subroutine

    subroutine verify_context(self, group, comm, was_right, stat, errmsg)
        class(affinity_context), intent(in) :: self
        integer(c_int), intent(in) :: group, comm
        logical, intent(out), optional :: was_right
        include "status_arguments.inc"
        type(outcome) :: last
        integer(c_int) :: answer

        last%status = c_exchange_to_verify(self%handle, group, comm, answer, last%message)
        if (present(was_right)) was_right = answer /= 0
        call deliver(last, stat, errmsg)
    end subroutine

    ! A negative need is none: refusing it here would leave the other ranks waiting.
    subroutine exchange_budget(self, stat, errmsg, need)
        class(affinity_context), intent(in) :: self
        include "status_arguments.inc"
        integer(c_size_t), intent(in), optional :: need
        type(outcome) :: last

        if (present(need)) then
            if (need >= 0) then
                last%status = c_exchange_budget_for(self%handle, need, last%message)
                call deliver(last, stat, errmsg)
                return
            end if
        end if
        call perform(c_exchange_budget, self%handle, stat, errmsg)
    end subroutine

    subroutine context_close(self, stat, errmsg)
        class(affinity_context), intent(in) :: self
        include "status_arguments.inc"
        call perform(c_close, self%handle, stat, errmsg)
    end subroutine

    subroutine destroy(self)
        class(affinity_context), intent(inout) :: self
        call c_destroy(self%handle)
        self%handle = c_null_ptr
    end subroutine

    ! The affinity_context*, for the parts of the program that are written in C or C++.
    type(c_ptr) function context_c_handle(self)
        class(affinity_context), intent(in) :: self
        context_c_handle = self%handle
    end function

    ! Placement.

    integer function local_rank(self, stat, errmsg)
        class(affinity_context), intent(in) :: self
        include "status_arguments.inc"
        local_rank = count_of(c_local_rank, self%handle, stat, errmsg)
    end function

    integer function local_size(self, stat, errmsg)
        class(affinity_context), intent(in) :: self
        include "status_arguments.inc"
        local_size = count_of(c_local_size, self%handle, stat, errmsg)
    end function

    integer function device_count(self, stat, errmsg)
        class(affinity_context), intent(in) :: self
        include "status_arguments.inc"
        device_count = count_of(c_device_count, self%handle, stat, errmsg)
    end function

    integer function ordinal(self, index, stat, errmsg)
        class(affinity_context), intent(in) :: self
        integer, intent(in), optional :: index
        include "status_arguments.inc"
        ordinal = number_of(c_ordinal, self%handle, index, stat, errmsg)
    end function

    integer function sharing_count(self, index, stat, errmsg)
        class(affinity_context), intent(in) :: self
        integer, intent(in), optional :: index
        include "status_arguments.inc"
        sharing_count = number_of(c_sharing_count, self%handle, index, stat, errmsg)
    end function

    integer function device_of_thread(self, thread, stat, errmsg)
        class(affinity_context), intent(in) :: self
        integer, intent(in) :: thread
        include "status_arguments.inc"
        device_of_thread = number_of(c_device_of_thread, self%handle, thread, stat, errmsg)
    end function

    function uuid(self, index, stat, errmsg) result(text)
        class(affinity_context), intent(in) :: self
        integer, intent(in), optional :: index
        include "status_arguments.inc"
        character(:), allocatable :: text
        call read_text(c_uuid, self%handle, index, text, stat, errmsg)
    end function

    function report(self, stat, errmsg) result(text)
        class(affinity_context), intent(in) :: self
        include "status_arguments.inc"
        character(:), allocatable :: text
        type(outcome) :: last
        integer(c_size_t) :: length

        length = 0
        do while (needs_room(text, length))
            last%status = c_report(self%handle, text, len(text, c_size_t), length, last%message)
        end do
        call deliver(last, stat, errmsg)
    end function

    subroutine context_bind(self, index, stat, errmsg)
        class(affinity_context), intent(in) :: self
        integer, intent(in), optional :: index
        include "status_arguments.inc"
        type(outcome) :: last

        last%status = c_bind(self%handle, or_zero(index), last%message)
        call deliver(last, stat, errmsg)
    end subroutine

    subroutine context_synchronize(self, stat, errmsg)
        class(affinity_context), intent(in) :: self
        include "status_arguments.inc"
        call perform(c_synchronize, self%handle, stat, errmsg)
    end subroutine

    ! The budget.

    integer(c_size_t) function budget(self, index, stat, errmsg)
        class(affinity_context), intent(in) :: self
        integer, intent(in), optional :: index
        include "status_arguments.inc"
        budget = size_of(c_budget, self%handle, index, stat, errmsg)
    end function

    integer(c_size_t) function available(self, index, stat, errmsg)
        class(affinity_context), intent(in) :: self
        integer, intent(in), optional :: index
        include "status_arguments.inc"
        available = size_of(c_available, self%handle, index, stat, errmsg)
    end function

    integer(c_size_t) function largest_block(self, index, stat, errmsg)
        class(affinity_context), intent(in) :: self
        integer, intent(in), optional :: index
        include "status_arguments.inc"
        largest_block = size_of(c_largest_block, self%handle, index, stat, errmsg)
    end function

    type(affinity_memory_statistics) function statistics(self, index, stat, errmsg)
        class(affinity_context), intent(in) :: self
        integer, intent(in), optional :: index
        include "status_arguments.inc"
        statistics = statistics_of(c_statistics, self%handle, index, stat, errmsg)
    end function

    type(affinity_memory_statistics) function pinned_statistics(self, index, stat, errmsg)
        class(affinity_context), intent(in) :: self
        integer, intent(in), optional :: index
        include "status_arguments.inc"
        pinned_statistics = statistics_of(c_pinned_statistics, self%handle, index, stat, errmsg)
    end function

    function memory_report(self, index, stat, errmsg) result(text)
        class(affinity_context), intent(in) :: self
        integer, intent(in), optional :: index
        include "status_arguments.inc"
        character(:), allocatable :: text
        call read_text(c_memory_report, self%handle, index, text, stat, errmsg)
    end function

    subroutine allocate_async(self, address, bytes, stream, stat, errmsg)
        class(affinity_context), intent(in) :: self
        type(c_ptr), intent(out) :: address
        integer(c_size_t), intent(in) :: bytes
        type(c_ptr), intent(in) :: stream
        include "status_arguments.inc"
        type(outcome) :: last

        address = c_null_ptr
        last = negative_size()
        if (bytes >= 0) last%status = c_allocate_async(self%handle, bytes, stream, address, last%message)
        call deliver(last, stat, errmsg)
    end subroutine

    subroutine deallocate_async(self, address, stream, stat, errmsg)
        class(affinity_context), intent(in) :: self
        type(c_ptr), intent(inout) :: address
        type(c_ptr), intent(in) :: stream
        include "status_arguments.inc"
        type(outcome) :: last

        last%status = c_deallocate_async(self%handle, address, stream, last%message)
        if (last%status == AFFINITY_SUCCESS) address = c_null_ptr
        call deliver(last, stat, errmsg)
    end subroutine

    subroutine charge(self, bytes, index, stat, errmsg)
        class(affinity_context), intent(in) :: self
        integer(c_size_t), intent(in) :: bytes
        integer, intent(in), optional :: index
        include "status_arguments.inc"
        type(outcome) :: last

        last = negative_size()
        if (bytes >= 0) last%status = c_charge(self%handle, or_zero(index), bytes, last%message)
        call deliver(last, stat, errmsg)
    end subroutine

    subroutine refund(self, bytes, index, stat, errmsg)
        class(affinity_context), intent(in) :: self
        integer(c_size_t), intent(in) :: bytes
        integer, intent(in), optional :: index
        include "status_arguments.inc"
        type(outcome) :: last

        last = negative_size()
        if (bytes >= 0) last%status = c_refund(self%handle, or_zero(index), bytes, last%message)
        call deliver(last, stat, errmsg)
    end subroutine

    subroutine context_trim(self, stat, errmsg)
        class(affinity_context), intent(in) :: self
        include "status_arguments.inc"
        call perform(c_trim, self%handle, stat, errmsg)
    end subroutine

    ! Lanes.

    subroutine acquire(self, lane, index, stat, errmsg)
        class(affinity_context), intent(in) :: self
        type(affinity_lane), intent(out) :: lane
        integer, intent(in), optional :: index
        include "status_arguments.inc"
        type(outcome) :: last

        last%status = c_acquire(self%handle, or_zero(index), lane%handle, last%message)
        lane%pinned%handle = lane%handle
        call deliver(last, stat, errmsg)
    end subroutine

    subroutine make_lane(self, lane, index, stat, errmsg)
        class(affinity_context), intent(in) :: self
        type(affinity_lane), intent(out) :: lane
        integer, intent(in), optional :: index
        include "status_arguments.inc"
        type(outcome) :: last

        last%status = c_make_lane(self%handle, or_zero(index), lane%handle, last%message)
        lane%pinned%handle = lane%handle
        call deliver(last, stat, errmsg)
    end subroutine

    subroutine adopt_stream(self, lane, stream, index, stat, errmsg)
        class(affinity_context), intent(in) :: self
        type(affinity_lane), intent(out) :: lane
        type(c_ptr), intent(in) :: stream
        integer, intent(in), optional :: index
        include "status_arguments.inc"
        type(outcome) :: last

        last%status = c_adopt_stream(self%handle, or_zero(index), stream, lane%handle, last%message)
        lane%pinned%handle = lane%handle
        call deliver(last, stat, errmsg)
    end subroutine

    subroutine lane_release(self)
        class(affinity_lane), intent(inout) :: self
        call c_release(self%handle)
        self%handle = c_null_ptr
        self%pinned%handle = c_null_ptr
    end subroutine

    ! The affinity_lane*, for the parts of the program that are written in C or C++.
    type(c_ptr) function lane_c_handle(self)
        class(affinity_lane), intent(in) :: self
        lane_c_handle = self%handle
    end function

    type(c_ptr) function lane_stream(self, stat, errmsg)
        class(affinity_lane), intent(in) :: self
        include "status_arguments.inc"
        lane_stream = pointer_of(c_lane_stream, self%handle, stat, errmsg)
    end function

    type(c_ptr) function lane_blas(self, stat, errmsg)
        class(affinity_lane), intent(in) :: self
        include "status_arguments.inc"
        lane_blas = pointer_of(c_lane_blas, self%handle, stat, errmsg)
    end function

    type(c_ptr) function lane_solver(self, stat, errmsg)
        class(affinity_lane), intent(in) :: self
        include "status_arguments.inc"
        lane_solver = pointer_of(c_lane_solver, self%handle, stat, errmsg)
    end function

    type(c_ptr) function lane_sparse(self, stat, errmsg)
        class(affinity_lane), intent(in) :: self
        include "status_arguments.inc"
        lane_sparse = pointer_of(c_lane_sparse, self%handle, stat, errmsg)
    end function

    subroutine lane_copy(self, to, from, bytes, stat, errmsg)
        class(affinity_lane), intent(in) :: self
        type(c_ptr), intent(in) :: to, from
        integer(c_size_t), intent(in) :: bytes
        include "status_arguments.inc"
        type(outcome) :: last

        last = negative_size()
        if (bytes >= 0) last%status = c_lane_copy(self%handle, to, from, bytes, last%message)
        call deliver(last, stat, errmsg)
    end subroutine

    subroutine lane_check(self, address, stat, errmsg)
        class(affinity_lane), intent(in) :: self
        type(c_ptr), intent(in) :: address
        include "status_arguments.inc"
        type(outcome) :: last

        last%status = c_lane_check(self%handle, address, last%message)
        call deliver(last, stat, errmsg)
    end subroutine

    subroutine lane_wait(self, other, stat, errmsg)
        class(affinity_lane), intent(in) :: self, other
        include "status_arguments.inc"
        type(outcome) :: last

        last%status = c_lane_wait(self%handle, other%handle, last%message)
        call deliver(last, stat, errmsg)
    end subroutine

    subroutine lane_synchronize(self, stat, errmsg)
        class(affinity_lane), intent(in) :: self
        include "status_arguments.inc"
        call perform(c_lane_synchronize, self%handle, stat, errmsg)
    end subroutine

    ! Memory.

    ! `index` is for a context, since a lane has only one device.
    subroutine allocate_bytes(self, address, bytes, label, index, stat, errmsg)
        class(affinity_allocator), intent(in) :: self
        type(c_ptr), intent(out) :: address
        integer(c_size_t), intent(in) :: bytes
        character(*), intent(in), optional :: label
        integer, intent(in), optional :: index
        include "status_arguments.inc"
        type(outcome) :: last

        address = c_null_ptr
        if (bytes < 0) then
            last = negative_size()
        else if (present(label)) then
            call allocate_as(trim(label) // c_null_char)
        else
            call allocate_as(c_null_char)
        end if
        call deliver(last, stat, errmsg)
    contains
        subroutine allocate_as(name)
            character(*), intent(in) :: name

            select type (self)
            class is (affinity_context)
                last%status = c_allocate(self%handle, or_zero(index), bytes, name, address, last%message)
            class default
                if (present(index)) then
                    last = misuse("a lane allocates on its own device. Leave out the argument index.")
                else if (same_type_as(self, pinned_allocator())) then
                    last%status = c_lane_allocate_pinned(self%handle, bytes, name, address, last%message)
                else
                    last%status = c_lane_allocate(self%handle, bytes, name, address, last%message)
                end if
            end select
        end subroutine
    end subroutine

    ! Sets `address` to null if it was freed. A null address is ignored.
    subroutine deallocate_bytes(self, address, bytes, stat, errmsg)
        class(affinity_allocator), intent(in) :: self
        type(c_ptr), intent(inout) :: address
        integer(c_size_t), intent(in) :: bytes
        include "status_arguments.inc"
        type(outcome) :: last

        select type (self)
        class is (affinity_context)
            last%status = c_deallocate(self%handle, address, last%message)
        class is (pinned_allocator)
            last%status = c_lane_deallocate_pinned(self%handle, address, bytes, last%message)
        class default
            last%status = c_lane_deallocate(self%handle, address, bytes, last%message)
        end select
        if (last%status == AFFINITY_SUCCESS) address = c_null_ptr
        call deliver(last, stat, errmsg)
    end subroutine

    ! The part of allocating an array that is the same for every type and rank. `sizes` has one element for each
    ! dimension, and receives the shape. As in an ALLOCATE statement, a negative extent gives an empty array.
    subroutine allocate_elements(self, element_bits, extents, sizes, address, label, index, stat, errmsg)
        class(affinity_allocator), intent(in) :: self
        integer, intent(in) :: element_bits
        class(*), intent(in) :: extents(:)
        integer(c_size_t), intent(out) :: sizes(:)
        type(c_ptr), intent(out) :: address
        character(*), intent(in), optional :: label
        integer, intent(in), optional :: index
        include "status_arguments.inc"

        address = c_null_ptr
        sizes = -1
        if (size(extents) == size(sizes)) then
            select type (extents)
            type is (integer(c_int32_t))
                sizes = max(extents, 0_c_int32_t)
            type is (integer(c_int64_t))
                sizes = max(extents, 0_c_int64_t)
            end select
        end if
        if (sizes(1) < 0) then
            call deliver(misuse("the extents do not match the array. Give one 32-bit or 64-bit integer for each of &
                                &its dimensions."), stat, errmsg)
        else if (product(real(sizes, c_double)) * element_bits > real(huge(sizes), c_double)) then
            call deliver(misuse("the size of the array overflows. Look for an extent that was never set."), &
                         stat, errmsg)
        else
            call allocate_bytes(self, address, array_bytes(product(sizes), element_bits), label, index, stat, errmsg)
        end if
    end subroutine

    ! An empty array takes a byte, so that its pointer is associated.
    pure integer(c_size_t) function array_bytes(elements, element_bits)
        integer(c_size_t), intent(in) :: elements
        integer, intent(in) :: element_bits
        array_bytes = max(elements * (element_bits / 8), 1_c_size_t)
    end function

    include "arrays.inc"

    ! Calls to the C functions that share a signature.

    subroutine perform(c_function, handle, stat, errmsg)
        procedure(c_action) :: c_function
        type(c_ptr), intent(in) :: handle
        include "status_arguments.inc"
        type(outcome) :: last

        last%status = c_function(handle, last%message)
        call deliver(last, stat, errmsg)
    end subroutine

    integer function count_of(c_function, handle, stat, errmsg)
        procedure(c_count_query) :: c_function
        type(c_ptr), intent(in) :: handle
        include "status_arguments.inc"
        type(outcome) :: last
        integer(c_int) :: answer

        last%status = c_function(handle, answer, last%message)
        count_of = answer
        call deliver(last, stat, errmsg)
    end function

    integer function number_of(c_function, handle, index, stat, errmsg)
        procedure(c_number_query) :: c_function
        type(c_ptr), intent(in) :: handle
        integer, intent(in), optional :: index
        include "status_arguments.inc"
        type(outcome) :: last
        integer(c_int) :: answer

        last%status = c_function(handle, or_zero(index), answer, last%message)
        number_of = answer
        call deliver(last, stat, errmsg)
    end function

    integer(c_size_t) function size_of(c_function, handle, index, stat, errmsg) result(bytes)
        procedure(c_size_query) :: c_function
        type(c_ptr), intent(in) :: handle
        integer, intent(in), optional :: index
        include "status_arguments.inc"
        type(outcome) :: last

        last%status = c_function(handle, or_zero(index), bytes, last%message)
        call deliver(last, stat, errmsg)
    end function

    type(affinity_memory_statistics) function statistics_of(c_function, handle, index, stat, errmsg) result(pool)
        procedure(c_statistics_query) :: c_function
        type(c_ptr), intent(in) :: handle
        integer, intent(in), optional :: index
        include "status_arguments.inc"
        type(outcome) :: last

        last%status = c_function(handle, or_zero(index), pool, last%message)
        call deliver(last, stat, errmsg)
    end function

    type(c_ptr) function pointer_of(c_function, handle, stat, errmsg) result(address)
        procedure(c_pointer_query) :: c_function
        type(c_ptr), intent(in) :: handle
        include "status_arguments.inc"
        type(outcome) :: last

        last%status = c_function(handle, address, last%message)
        call deliver(last, stat, errmsg)
    end function

    subroutine read_text(c_function, handle, index, text, stat, errmsg)
        procedure(c_text_query) :: c_function
        type(c_ptr), intent(in) :: handle
        integer, intent(in), optional :: index
        character(:), allocatable, intent(out) :: text
        include "status_arguments.inc"
        type(outcome) :: last
        integer(c_size_t) :: length

        length = 0
        do while (needs_room(text, length))
            last%status = c_function(handle, or_zero(index), text, len(text, c_size_t), length, last%message)
        end do
        call deliver(last, stat, errmsg)
    end subroutine

    ! Makes room in `text` for `length` characters and a null. If it had that room already, it is cut to `length`.
    ! Callers loop, because other threads can make a report longer between two calls.
    logical function needs_room(text, length)
        character(:), allocatable, intent(inout) :: text
        integer(c_size_t), intent(in) :: length

        needs_room = .true.
        if (allocated(text)) needs_room = len(text, c_size_t) <= length
        if (needs_room) then
            text = repeat(" ", length + 1)
        else
            text = text(:length)
        end if
    end function

    pure integer(c_int) function or_zero(index)
        integer, intent(in), optional :: index

        or_zero = 0
        if (present(index)) or_zero = int(index, c_int)
    end function

    ! Errors.

    pure type(outcome) function misuse(message)
        character(*), intent(in) :: message
        misuse = outcome(AFFINITY_USAGE_ERROR, message // c_null_char)
    end function

    pure type(outcome) function negative_size()
        negative_size = misuse("the size is negative. Compute it in integer(c_size_t), so that it cannot overflow.")
    end function

    subroutine deliver(last, stat, errmsg)
        type(outcome), intent(in) :: last
        include "status_arguments.inc"
        integer(c_int), parameter :: standard_error = 2
        integer(c_size_t) :: length, written

        if (present(stat)) stat = last%status
        if (last%status == AFFINITY_SUCCESS) return
        length = index(last%message, c_null_char) - 1
        if (present(errmsg)) errmsg = last%message(:length)
        if (present(stat)) return
        ! Not a WRITE statement, which would deadlock if the failed function was called from one.
        written = c_write(standard_error, "affinity: " // last%message(:length) // c_new_line, length + 11)
        error stop 1
    end subroutine
end module
