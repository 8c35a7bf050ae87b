    ! The functions of c/declarations.h.
    abstract interface
        integer(c_int) function c_action(handle, message) bind(C)
            import
            type(c_ptr), value :: handle
            character(kind=c_char) :: message(*)
        end function
        integer(c_int) function c_count_query(handle, count, message) bind(C)
            import
            type(c_ptr), value :: handle
            integer(c_int), intent(out) :: count
            character(kind=c_char) :: message(*)
        end function
        integer(c_int) function c_number_query(handle, index, number, message) bind(C)
            import
            type(c_ptr), value :: handle
            integer(c_int), value :: index
            integer(c_int), intent(out) :: number
            character(kind=c_char) :: message(*)
        end function
        integer(c_int) function c_size_query(handle, index, bytes, message) bind(C)
            import
            type(c_ptr), value :: handle
            integer(c_int), value :: index
            integer(c_size_t), intent(out) :: bytes
            character(kind=c_char) :: message(*)
        end function
        integer(c_int) function c_statistics_query(handle, index, pool, message) bind(C)
            import
            type(c_ptr), value :: handle
            integer(c_int), value :: index
            type(affinity_memory_statistics), intent(out) :: pool
            character(kind=c_char) :: message(*)
        end function
        integer(c_int) function c_text_query(handle, index, text, capacity, length, message) bind(C)
            import
            type(c_ptr), value :: handle
            integer(c_int), value :: index
            character(kind=c_char) :: text(*), message(*)
            integer(c_size_t), value :: capacity
            integer(c_size_t), intent(out) :: length
        end function
        integer(c_int) function c_pointer_query(handle, address, message) bind(C)
            import
            type(c_ptr), value :: handle
            type(c_ptr), intent(out) :: address
            character(kind=c_char) :: message(*)
        end function
        integer(c_int) function c_budget_change(handle, index, bytes, message) bind(C)
            import
            type(c_ptr), value :: handle
            integer(c_int), value :: index
            integer(c_size_t), value :: bytes
            character(kind=c_char) :: message(*)
        end function
        integer(c_int) function c_lane_source(handle, index, lane, message) bind(C)
            import
            type(c_ptr), value :: handle
            integer(c_int), value :: index
            type(c_ptr), intent(out) :: lane
            character(kind=c_char) :: message(*)
        end function
        integer(c_int) function c_pointer_action(handle, address, message) bind(C)
            import
            type(c_ptr), value :: handle, address
            character(kind=c_char) :: message(*)
        end function
        integer(c_int) function c_lane_allocator(handle, bytes, label, address, message) bind(C)
            import
            type(c_ptr), value :: handle
            integer(c_size_t), value :: bytes
            character(kind=c_char), intent(in) :: label(*)
            type(c_ptr), intent(out) :: address
            character(kind=c_char) :: message(*)
        end function
        integer(c_int) function c_sized_free(handle, address, bytes, message) bind(C)
            import
            type(c_ptr), value :: handle, address
            integer(c_size_t), value :: bytes
            character(kind=c_char) :: message(*)
        end function
        integer(c_int) function c_size_action(handle, bytes, message) bind(C)
            import
            type(c_ptr), value :: handle
            integer(c_size_t), value :: bytes
            character(kind=c_char) :: message(*)
        end function
        subroutine c_destructor(handle) bind(C)
            import
            type(c_ptr), value :: handle
        end subroutine
    end interface

    procedure(c_action), bind(C, name="affinity_exchange_budget") :: c_exchange_budget
    procedure(c_size_action), bind(C, name="affinity_exchange_budget_for") :: c_exchange_budget_for
    procedure(c_action), bind(C, name="affinity_close") :: c_close
    procedure(c_action), bind(C, name="affinity_synchronize") :: c_synchronize
    procedure(c_action), bind(C, name="affinity_trim") :: c_trim
    procedure(c_action), bind(C, name="affinity_lane_synchronize") :: c_lane_synchronize
    procedure(c_count_query), bind(C, name="affinity_local_rank") :: c_local_rank
    procedure(c_count_query), bind(C, name="affinity_local_size") :: c_local_size
    procedure(c_count_query), bind(C, name="affinity_device_count") :: c_device_count
    procedure(c_number_query), bind(C, name="affinity_ordinal") :: c_ordinal
    procedure(c_number_query), bind(C, name="affinity_device_of_thread") :: c_device_of_thread
    procedure(c_number_query), bind(C, name="affinity_sharing_count") :: c_sharing_count
    procedure(c_size_query), bind(C, name="affinity_budget") :: c_budget
    procedure(c_size_query), bind(C, name="affinity_available") :: c_available
    procedure(c_size_query), bind(C, name="affinity_largest_block") :: c_largest_block
    procedure(c_statistics_query), bind(C, name="affinity_statistics") :: c_statistics
    procedure(c_statistics_query), bind(C, name="affinity_pinned_statistics") :: c_pinned_statistics
    procedure(c_text_query), bind(C, name="affinity_uuid") :: c_uuid
    procedure(c_text_query), bind(C, name="affinity_memory_report") :: c_memory_report
    procedure(c_pointer_query), bind(C, name="affinity_lane_stream") :: c_lane_stream
    procedure(c_pointer_query), bind(C, name="affinity_lane_blas") :: c_lane_blas
    procedure(c_pointer_query), bind(C, name="affinity_lane_solver") :: c_lane_solver
    procedure(c_pointer_query), bind(C, name="affinity_lane_sparse") :: c_lane_sparse
    procedure(c_budget_change), bind(C, name="affinity_charge") :: c_charge
    procedure(c_budget_change), bind(C, name="affinity_refund") :: c_refund
    procedure(c_lane_source), bind(C, name="affinity_acquire") :: c_acquire
    procedure(c_lane_source), bind(C, name="affinity_make_lane") :: c_make_lane
    procedure(c_pointer_action), bind(C, name="affinity_deallocate") :: c_deallocate
    procedure(c_pointer_action), bind(C, name="affinity_lane_check") :: c_lane_check
    procedure(c_pointer_action), bind(C, name="affinity_lane_wait") :: c_lane_wait
    procedure(c_lane_allocator), bind(C, name="affinity_lane_allocate_labelled") :: c_lane_allocate
    procedure(c_lane_allocator), bind(C, name="affinity_lane_allocate_pinned") :: c_lane_allocate_pinned
    procedure(c_sized_free), bind(C, name="affinity_lane_deallocate") :: c_lane_deallocate
    procedure(c_sized_free), bind(C, name="affinity_lane_deallocate_pinned") :: c_lane_deallocate_pinned
    procedure(c_destructor), bind(C, name="affinity_destroy") :: c_destroy
    procedure(c_destructor), bind(C, name="affinity_release") :: c_release

    interface
        integer(c_int) function c_create(group, comm, options, handle, message) bind(C, name="affinity_create")
            import
            integer(c_int), value :: group, comm
            character(kind=c_char), intent(in) :: options(*)
            type(c_ptr), intent(out) :: handle
            character(kind=c_char) :: message(*)
        end function
        integer(c_int) function c_exchange_to_verify(handle, group, comm, was_right, message) &
            bind(C, name="affinity_exchange_to_verify")
            import
            type(c_ptr), value :: handle
            integer(c_int), value :: group, comm
            integer(c_int), intent(out) :: was_right
            character(kind=c_char) :: message(*)
        end function
        integer(c_int) function c_report(handle, text, capacity, length, message) bind(C, name="affinity_report")
            import
            type(c_ptr), value :: handle
            character(kind=c_char) :: text(*), message(*)
            integer(c_size_t), value :: capacity
            integer(c_size_t), intent(out) :: length
        end function
        integer(c_int) function c_bind(handle, index, message) bind(C, name="affinity_bind")
            import
            type(c_ptr), value :: handle
            integer(c_int), value :: index
            character(kind=c_char) :: message(*)
        end function
        integer(c_int) function c_adopt_stream(handle, index, stream, lane, message) &
            bind(C, name="affinity_adopt_stream")
            import
            type(c_ptr), value :: handle, stream
            integer(c_int), value :: index
            type(c_ptr), intent(out) :: lane
            character(kind=c_char) :: message(*)
        end function
        integer(c_int) function c_allocate_async(handle, bytes, stream, address, message) &
            bind(C, name="affinity_allocate_async")
            import
            type(c_ptr), value :: handle, stream
            integer(c_size_t), value :: bytes
            type(c_ptr), intent(out) :: address
            character(kind=c_char) :: message(*)
        end function
        integer(c_int) function c_deallocate_async(handle, address, stream, message) &
            bind(C, name="affinity_deallocate_async")
            import
            type(c_ptr), value :: handle, address, stream
            character(kind=c_char) :: message(*)
        end function
        integer(c_int) function c_allocate(handle, index, bytes, label, address, message) &
            bind(C, name="affinity_allocate_labelled")
            import
            type(c_ptr), value :: handle
            integer(c_int), value :: index
            integer(c_size_t), value :: bytes
            character(kind=c_char), intent(in) :: label(*)
            type(c_ptr), intent(out) :: address
            character(kind=c_char) :: message(*)
        end function
        integer(c_int) function c_lane_copy(handle, to, from, bytes, message) bind(C, name="affinity_lane_copy")
            import
            type(c_ptr), value :: handle, to, from
            integer(c_size_t), value :: bytes
            character(kind=c_char) :: message(*)
        end function
        integer(c_size_t) function c_write(descriptor, text, length) bind(C, name="write") ! POSIX
            import
            integer(c_int), value :: descriptor
            character(kind=c_char), intent(in) :: text(*)
            integer(c_size_t), value :: length
        end function
    end interface
