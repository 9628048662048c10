! mpif.h in free form, and both modules, in one program that keeps to Fortran 2008.
subroutine greet(comm)
    use mpi_f08, only: MPI_Comm, MPI_Comm_size, MPI_STATUS_SIZE
    implicit none
    integer, intent(in) :: comm
    integer :: size
    call MPI_Comm_size(MPI_Comm(comm), size)
    print '(a, i0, a, i0)', 'one of ', size, ', with statuses of ', MPI_STATUS_SIZE
end subroutine

subroutine finish
    use mpi, only: MPI_Finalize
    implicit none
    integer :: ierror
    call MPI_Finalize(ierror)
end subroutine

program hello
    implicit none
    include 'mpif.h'
    integer :: ierror
    call MPI_Init(ierror)
    call greet(MPI_COMM_WORLD)
    call finish
end program
