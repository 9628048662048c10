! Lists of strings and of handles, as spawning takes them, on two ranks. A child reports its arguments.
program spawning
    use mpi_f08
    implicit none
    character(len=4096) :: commands(2)
    character(len=20) :: arguments(2, 3), unended(1)
    type(MPI_Comm) :: parent, children
    integer :: rank, codes(2)

    call MPI_Init()
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    call MPI_Comm_get_parent(parent)
    call get_command_argument(0, commands(1))
    commands(2) = commands(1)
    if (parent /= MPI_COMM_NULL) then
        call report
    else
        arguments(1, :) = [character(len=20) :: ' one ', 'two words', '']
        arguments(2, :) = [character(len=20) :: 'other', '', 'unread']
        codes = -1
        call MPI_Comm_spawn_multiple(2, commands, arguments, [1, 1], [MPI_INFO_NULL, MPI_INFO_NULL], 0, &
                                     MPI_COMM_WORLD, children, codes)
        call check(all(codes == MPI_SUCCESS), 'the codes of spawning')
        call expect([character(len=40) :: '|one|two words', '|other'])

        unended = 'only at the root'
        if (rank == 0) then
            call MPI_Comm_spawn(commands(1), MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, children, &
                                MPI_ERRCODES_IGNORE)
        else
            call MPI_Comm_spawn('', unended, 0, MPI_INFO_NULL, 0, MPI_COMM_WORLD, children, MPI_ERRCODES_IGNORE)
        end if
        call expect([character(len=40) :: ''])
    end if
    call MPI_Finalize()

contains

    subroutine report
        character(len=40) :: line, word
        integer :: i
        line = ''
        do i = 1, command_argument_count()
            call get_command_argument(i, word)
            line = trim(line)//'|'//word
        end do
        call MPI_Send(line, len(line), MPI_CHARACTER, 0, 0, parent)
        call MPI_Comm_disconnect(parent)
    end subroutine

    subroutine expect(lines)
        character(len=40), intent(in) :: lines(:)
        character(len=40) :: line
        integer :: child
        do child = 1, merge(size(lines), 0, rank == 0)
            call MPI_Recv(line, len(line), MPI_CHARACTER, child - 1, 0, children, MPI_STATUS_IGNORE)
            call check(line == lines(child), 'the arguments of a child: '//line)
        end do
        call MPI_Comm_disconnect(children)
    end subroutine
end program
