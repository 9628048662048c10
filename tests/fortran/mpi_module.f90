! The mpi module, on three ranks.
module mpi_cases
    use, intrinsic :: iso_c_binding
    use mpi
    implicit none
    integer :: rank, ierror, deleted = 0, handled(2) = 0

    interface
        subroutine check_attributes_in_c(comm, wide_key, narrow_key, c_key) bind(C)
            import
            integer(c_int), value :: comm, wide_key, narrow_key, c_key
        end subroutine

        subroutine check_status_in_c(status, ignored, source) bind(C)
            import
            integer(c_int) :: status(*), ignored(*)
            integer(c_int), value :: source
        end subroutine

        integer(c_int) function barriers_seen_in_c() bind(C)
            import
        end function
    end interface

contains

    subroutine buffers_of_any_type
        type :: pair
            sequence
            integer :: key
            real :: weight
        end type
        type(pair) :: both
        character(len=5) :: word
        real(8) :: grid(2, 2)
        integer(MPI_ADDRESS_KIND) :: address(1)
        integer :: absolute, value
        both = pair(rank, 2.5)
        word = merge('first', 'other', rank == 0)
        grid = rank
        call MPI_Bcast(both, 8, MPI_BYTE, 1, MPI_COMM_WORLD, ierror)
        call MPI_Bcast(word, 5, MPI_CHARACTER, 0, MPI_COMM_WORLD, ierror)
        call MPI_Bcast(root=2, buffer=grid, datatype=MPI_REAL8, count=4, comm=MPI_COMM_WORLD, ierror=ierror)
        call check(both%key == 1 .and. word == 'first' .and. all(grid == 2), 'buffers')

        value = rank
        call MPI_Get_address(value, address(1), ierror)
        call MPI_Type_create_struct(1, [1], address, [MPI_INTEGER], absolute, ierror)
        call MPI_Type_commit(absolute, ierror)
        call MPI_Bcast(MPI_BOTTOM, 1, absolute, 2, MPI_COMM_WORLD, ierror)
        call MPI_F_sync_reg(value)
        call check(value == 2, 'MPI_BOTTOM')
        call MPI_Type_free(absolute, ierror)
    end subroutine

    subroutine indices
        integer :: requests(3), found(3), statuses(MPI_STATUS_SIZE, 3), index, count, value
        logical :: done
        requests = MPI_REQUEST_NULL
        call MPI_Waitany(3, requests, index, MPI_STATUS_IGNORE, ierror)
        call check(index == MPI_UNDEFINED, 'no index')
        call MPI_Waitsome(3, requests, count, found, MPI_STATUSES_IGNORE, ierror)
        call check(count == MPI_UNDEFINED, 'no indices')
        value = 0
        call MPI_Irecv(value, 1, MPI_INTEGER, 0, 4, MPI_COMM_SELF, requests(3), ierror)
        call MPI_Testany(3, requests, index, done, MPI_STATUS_IGNORE, ierror)
        call check(.not. done .and. index == MPI_UNDEFINED, 'no index yet')
        call MPI_Send(9, 1, MPI_INTEGER, 0, 4, MPI_COMM_SELF, ierror)
        call MPI_Waitsome(3, requests, count, found, statuses, ierror)
        call check(count == 1 .and. found(1) == 3 .and. statuses(MPI_TAG, 1) == 4, 'indices count from 1')
        call check(value == 9 .and. all(requests == MPI_REQUEST_NULL), 'completed')
        call check_status_in_c(statuses, MPI_STATUS_IGNORE, 0)
        call MPI_Ibarrier(MPI_COMM_WORLD, requests(1), ierror)
        call MPI_Waitany(3, requests, index, MPI_STATUS_IGNORE, ierror)
        call check(index == 1, 'an index counts from 1')
    end subroutine

    subroutine strings
        character(len=MPI_MAX_OBJECT_NAME) :: name
        character(len=8) :: value
        integer :: info, length
        logical :: found
        call MPI_Comm_set_name(MPI_COMM_SELF, ' my own  ', ierror)
        name = repeat('x', len(name))
        call MPI_Comm_get_name(MPI_COMM_SELF, name, length, ierror)
        call check(name == ' my own' .and. length == 7, 'a name keeps its leading blanks')
        call MPI_Info_create(info, ierror)
        call MPI_Info_set(info, '  key ', ' a value that is long ', ierror)
        call MPI_Info_get_nthkey(info, 0, value, ierror)
        call check(value == 'key', 'a key loses its blanks')
        length = 0
        call MPI_Info_get_string(info, 'key', length, value, found, ierror)
        call check(found .and. length == 20 .and. value == 'key', 'only the length')
        length = 4
        call MPI_Info_get_string(info, 'key', length, value, found, ierror)
        call check(length == 20 .and. value == 'a va', 'cut at the stated length')
        call MPI_Info_get(info, 'key', 100, value, found, ierror)
        call check(value == 'a value', 'cut at the length of the variable')
        length = 8
        call MPI_Info_get_string(info, 'other', length, value, found, ierror)
        call check(.not. found .and. length == 8 .and. value == 'a value', 'a missing key changes nothing')
        call MPI_Info_free(info, ierror)
    end subroutine

    subroutine arrays_of_handles
        integer :: types(3), sent(3), got(3), request, ring, sources, targets, struct, numbers(3), i
        integer(MPI_ADDRESS_KIND) :: offsets(2) = [0, 4]
        logical :: weighted, periods(1)
        types = MPI_INTEGER
        sent = [(10*rank + i, i=0, 2)]
        call MPI_Ialltoallw(sent, [1, 1, 1], [0, 4, 8], types, got, [1, 1, 1], [0, 4, 8], types, &
                            MPI_COMM_WORLD, request, ierror)
        call MPI_Wait(request, MPI_STATUS_IGNORE, ierror)
        call check(all(got == [0, 10, 20] + rank), 'alltoallw')

        call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, [mod(rank + 2, 3)], MPI_UNWEIGHTED, 1, &
                                            [mod(rank + 1, 3)], MPI_UNWEIGHTED, MPI_INFO_NULL, .false., ring, ierror)
        call MPI_Dist_graph_neighbors_count(ring, sources, targets, weighted, ierror)
        call check(.not. weighted, 'MPI_UNWEIGHTED')
        call MPI_Neighbor_alltoallw(rank, [1], offsets, types, got, [1], offsets, types, ring, ierror)
        call check(got(1) == mod(rank + 2, 3), 'neighbor_alltoallw')
        call MPI_Comm_free(ring, ierror)

        call MPI_Cart_create(MPI_COMM_WORLD, 1, [3], [.true.], .false., ring, ierror)
        call MPI_Cart_get(ring, 1, sent, periods, got, ierror)
        call check(periods(1) .eqv. .true., 'logicals')
        call MPI_Comm_free(ring, ierror)

        call MPI_Type_create_struct(2, [1, 1], offsets, [MPI_REAL, MPI_LOGICAL], struct, ierror)
        call MPI_Type_get_contents(struct, 3, 2, 3, numbers, offsets, types, ierror)
        call check(all(types == [MPI_REAL, MPI_LOGICAL, MPI_INTEGER]), 'contents')
        call MPI_Type_free(struct, ierror)
    end subroutine

    subroutine count_deletion(comm, key, value, state, ierror)
        integer :: comm, key, ierror
        integer(MPI_ADDRESS_KIND) :: value, state
        call check(comm == MPI_COMM_WORLD .and. state == 2_8**35, 'the arguments of a delete callback')
        deleted = deleted + 1
        ierror = MPI_SUCCESS
    end subroutine

    subroutine attributes_across_languages
        integer :: keys(3), narrow, i
        integer(MPI_ADDRESS_KIND) :: wide
        logical :: found
        do i = 1, 3
            call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, count_deletion, keys(i), 2_8**35, ierror)
        end do
        call MPI_Comm_set_attr(MPI_COMM_WORLD, keys(1), 2_8**40, ierror)
        call MPI_Attr_put(MPI_COMM_WORLD, keys(2), -5, ierror)
        call check_attributes_in_c(MPI_COMM_WORLD, keys(1), keys(2), keys(3))
        call MPI_Comm_get_attr(MPI_COMM_WORLD, keys(3), wide, found, ierror)
        call check(found .and. wide == 5*2_8**32 + 7, 'a pointer as an integer')
        call MPI_Attr_get(MPI_COMM_WORLD, keys(3), narrow, found, ierror)
        call check(found .and. narrow == 7, 'a pointer, cut')
        call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, wide, found, ierror)
        call check(found .and. wide >= 32767 .and. wide <= huge(0), 'a predefined attribute is a value')
        do i = 1, 3
            call MPI_Comm_delete_attr(MPI_COMM_WORLD, keys(i), ierror)
            call MPI_Comm_free_keyval(keys(i), ierror)
        end do
        call check(deleted == 3, 'delete callbacks')
    end subroutine

    subroutine note_error(comm, code)
        integer :: comm, code
        handled = [comm, code]
    end subroutine

    subroutine errors
        character(len=MPI_MAX_ERROR_STRING) :: text
        integer :: handler, comm, code, class, length
        call MPI_Comm_dup(MPI_COMM_SELF, comm, ierror)
        call MPI_Comm_create_errhandler(note_error, handler, ierror)
        call MPI_Comm_set_errhandler(comm, handler, ierror)
        call MPI_Errhandler_free(handler, ierror)
        call MPI_Send(0, 1, MPI_INTEGER, 5, 0, comm, code)
        call MPI_Error_class(code, class, ierror)
        call MPI_Error_string(code, text, length, ierror)
        call check(all(handled == [comm, code]) .and. class == MPI_ERR_RANK, 'a handler')
        call check(length == len_trim(text) .and. length > 0, 'the text of an error')
        call MPI_Comm_free(comm, ierror)
    end subroutine

    subroutine memory
        integer(MPI_ADDRESS_KIND) :: base
        integer, pointer :: cells(:)
        type(c_ptr) :: pointer
        integer :: win, size, space(200), value
        logical :: found
        call MPI_Win_allocate(12_8, 4, MPI_INFO_NULL, MPI_COMM_WORLD, pointer, win, ierror)
        call c_f_pointer(pointer, cells, [3])
        call MPI_Win_get_attr(win, MPI_WIN_BASE, base, found, ierror)
        call check(found .and. base == transfer(pointer, base), 'the base of a window')
        call MPI_Win_fence(0, win, ierror)
        call MPI_Put(rank, 1, MPI_INTEGER, 0, int(rank, 8), 1, MPI_INTEGER, win, ierror)
        call MPI_Win_fence(0, win, ierror)
        if (rank == 0) call check(all(cells == [0, 1, 2]), 'puts')
        call MPI_Win_free(win, ierror)
        call MPI_Alloc_mem(12_8, MPI_INFO_NULL, base, ierror)
        call c_f_pointer(transfer(base, pointer), cells, [3])
        call MPI_Free_mem(cells, ierror)

        value = 7
        call MPI_Buffer_attach(space, 800, ierror)
        call MPI_Buffer_detach(value, size, ierror)
        call check(size == 800 .and. value == 7, 'the address of a detached buffer is not stored')
    end subroutine

    subroutine profiling
        call MPI_Barrier(MPI_COMM_WORLD, ierror)
        call PMPI_Barrier(MPI_COMM_WORLD, ierror)
        call MPI_Pcontrol(1)
        call check(barriers_seen_in_c() == 1, 'a tool in C sees MPI_ calls, and not PMPI_ calls')
    end subroutine
end module

program mpi_module
    use mpi_cases
    call MPI_Init(ierror)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
    call buffers_of_any_type
    call indices
    call strings
    call arrays_of_handles
    call attributes_across_languages
    call errors
    call memory
    call profiling
    call MPI_Finalize(ierror)
end program
