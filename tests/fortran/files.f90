! Files from mpi_f08, on two ranks: their handles, sections, and callbacks.
module file_cases
    use, intrinsic :: iso_c_binding
    use mpi_f08
    implicit none
    integer :: rank, handled = 0
    type(MPI_File) :: file

contains

    subroutine note_error(culprit, code)
        type(MPI_File) :: culprit
        integer :: code
        call check(culprit == file, 'the file of an error')
        handled = code
    end subroutine

    subroutine sections_and_errors
        integer, asynchronous :: values(6)
        type(MPI_Errhandler) :: handler
        integer :: code
        values = [1, 2, 3, 4, 5, 6] + 10*rank
        call MPI_File_write_at_all_begin(file, 12_8*rank, values(::2), 3, MPI_INTEGER)
        call MPI_File_write_at_all_end(file, values(::2), MPI_STATUS_IGNORE)
        call MPI_File_sync(file)
        call MPI_Barrier(MPI_COMM_WORLD)
        call MPI_File_sync(file)
        call MPI_File_read_at_all(file, 0_8, values(6:1:-1), 6, MPI_INTEGER, MPI_STATUS_IGNORE)
        call check(all(values == [15, 13, 11, 5, 3, 1]), 'sections in a file')

        call MPI_File_create_errhandler(note_error, handler)
        call MPI_File_set_errhandler(file, handler)
        call MPI_Errhandler_free(handler)
        call MPI_File_read_at(file, 0_8, values(::2), 4, MPI_INTEGER, MPI_STATUS_IGNORE, code)
        call check(code /= MPI_SUCCESS .and. handled == code, 'the handler of a file')
        call MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL)
    end subroutine

    subroutine four_bytes(datatype, extent, state, ierror)
        type(MPI_Datatype) :: datatype
        integer(MPI_ADDRESS_KIND) :: extent, state
        integer :: ierror
        extent = 4
        ierror = merge(MPI_SUCCESS, MPI_ERR_TYPE, datatype == MPI_INTEGER)
    end subroutine

    subroutine add_on_reading(memory, datatype, count, bytes, position, state, ierror)
        type(c_ptr), value :: memory, bytes
        type(MPI_Datatype) :: datatype
        integer :: count, ierror
        integer(MPI_OFFSET_KIND) :: position
        integer(MPI_ADDRESS_KIND) :: state
        integer, pointer :: to(:), from(:)
        call c_f_pointer(memory, to, [position + count])
        call c_f_pointer(bytes, from, [count])
        to(position + 1:) = from + int(state)
        ierror = MPI_SUCCESS
    end subroutine

    subroutine add_on_reading_large(memory, datatype, count, bytes, position, state, ierror)
        type(c_ptr), value :: memory, bytes
        type(MPI_Datatype) :: datatype
        integer(MPI_COUNT_KIND) :: count
        integer(MPI_OFFSET_KIND) :: position
        integer(MPI_ADDRESS_KIND) :: state
        integer :: small, ierror
        small = int(count)
        call add_on_reading(memory, datatype, small, bytes, position, state, ierror)
    end subroutine

    subroutine representations
        character(len=MPI_MAX_DATAREP_STRING) :: names(2) = ['small', 'large'], name
        integer(MPI_OFFSET_KIND) :: start
        type(MPI_Datatype) :: etype, filetype
        integer :: got(2), i
        call MPI_Register_datarep(names(1), add_on_reading, MPI_CONVERSION_FN_NULL, four_bytes, 100_8)
        call MPI_Register_datarep_c(names(2), add_on_reading_large, MPI_CONVERSION_FN_NULL_C, four_bytes, 200_8)
        do i = 1, 2
            call MPI_File_set_view(file, 24_8 + 8*rank, MPI_INTEGER, MPI_INTEGER, names(i), MPI_INFO_NULL)
            call MPI_File_get_view(file, start, etype, filetype, name)
            call check(name == names(i) .and. etype == MPI_INTEGER, 'a view')
            call MPI_File_write_at(file, 0_8, [7, 8], 2, MPI_INTEGER, MPI_STATUS_IGNORE)
            call MPI_File_read_at(file, 0_8, got, 2, MPI_INTEGER, MPI_STATUS_IGNORE)
            call check(all(got == [7, 8] + 100*i), 'a representation that converts only on reading')
        end do
    end subroutine
end module

program files
    use file_cases
    character(len=4096) :: program
    call MPI_Init()
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    call get_command_argument(0, program)
    call MPI_File_open(MPI_COMM_WORLD, trim(program)//'.data  ', MPI_MODE_CREATE + MPI_MODE_RDWR + &
                       MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, file)
    call sections_and_errors
    call representations
    call MPI_File_close(file)
    call check(file == MPI_FILE_NULL, 'closed')
    call MPI_Finalize()
end program
