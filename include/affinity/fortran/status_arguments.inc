        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
