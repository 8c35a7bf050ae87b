        class(affinity_allocator), intent(in) :: self
        include "status_arguments.inc"
        type(c_ptr) :: address

        if (present(stat)) stat = AFFINITY_SUCCESS
        if (.not. associated(array)) return
        address = c_loc(array)
        call deallocate_bytes(self, address, array_bytes(size(array, kind=c_size_t), storage_size(array)), stat, errmsg)
        if (.not. c_associated(address)) nullify(array)
