        class(affinity_allocator), intent(in) :: self
        class(*), intent(in) :: extents(:)
        character(*), intent(in), optional :: label
        integer, intent(in), optional :: index
        include "status_arguments.inc"
        type(c_ptr) :: address

        nullify(array)
        call allocate_elements(self, storage_size(array), extents, sizes, address, label, index, stat, errmsg)
        if (c_associated(address)) call c_f_pointer(address, array, sizes)
