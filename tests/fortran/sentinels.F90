! Uses every sentinel on two ranks, through the binding that BINDING names. It is built as a program, or as a plug-in
! for host.c. A sentinel that is taken for a variable gives a wrong result, or is written to.
subroutine use_sentinels() bind(C)
#if BINDING == 2
    use mpi_f08
    use, intrinsic :: iso_c_binding, only: c_ptr
    implicit none
    type(MPI_Datatype) :: absolute
    type(MPI_Request) :: requests(1)
    type(MPI_Comm) :: comm
    type(c_ptr) :: detached
#else
#if BINDING == 1
    use mpi
    implicit none
#else
    implicit none
    include 'mpif.h'
#endif
    integer(4) :: absolute, requests(1), comm
    integer(MPI_ADDRESS_KIND) :: detached
#endif
    integer(4) :: rank, total, bytes, sources, targets, none(1), one(1), weight(1), ierror
    integer(4), volatile :: received
    integer(MPI_ADDRESS_KIND) :: address(1)
    logical(4) :: is_weighted
    character(len=4096) :: child(1)

    call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
    total = 21
    call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, ierror)
    if (total /= 42) error stop 'MPI_IN_PLACE'

    call MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0, ierror)
    call MPI_Bsend(total, 1, MPI_INTEGER, 1_4 - rank, 5, MPI_COMM_WORLD, ierror)
    call MPI_Bsend(total, 1, MPI_INTEGER, 1_4 - rank, 5, MPI_COMM_WORLD, ierror)
    one = 1
    call MPI_Get_address(received, address(1), ierror)
    call MPI_Type_create_hindexed(1, one, address, MPI_INTEGER, absolute, ierror)
    call MPI_Type_commit(absolute, ierror)
    received = 0
    call MPI_Recv(MPI_BOTTOM, 1, absolute, 1_4 - rank, 5, MPI_COMM_WORLD, MPI_STATUS_IGNORE, ierror)
    if (received /= 42) error stop 'MPI_BOTTOM'
    if (any(transfer(MPI_STATUS_IGNORE, one) /= 0)) error stop 'MPI_STATUS_IGNORE'
    call MPI_Irecv(total, 1, MPI_INTEGER, 1_4 - rank, 5, MPI_COMM_WORLD, requests(1), ierror)
    call MPI_Waitall(1, requests, MPI_STATUSES_IGNORE, ierror)
    if (any(transfer(MPI_STATUSES_IGNORE, one) /= 0)) error stop 'MPI_STATUSES_IGNORE'
    call MPI_Buffer_detach(detached, bytes, ierror)
    call MPI_Type_free(absolute, ierror)

    call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 0, none, MPI_UNWEIGHTED, 0, none, MPI_UNWEIGHTED, &
                                        MPI_INFO_NULL, .false., comm, ierror)
    call MPI_Dist_graph_neighbors_count(comm, sources, targets, is_weighted, ierror)
    if (is_weighted) error stop 'MPI_UNWEIGHTED'
    call MPI_Comm_free(comm, ierror)

    ! Edges get the weight 1 from it.
    MPI_WEIGHTS_EMPTY = 7
    none = 0
    call MPI_Dist_graph_create_adjacent(MPI_COMM_SELF, 1, none, MPI_WEIGHTS_EMPTY, 1, none, MPI_WEIGHTS_EMPTY, &
                                        MPI_INFO_NULL, .false., comm, ierror)
    call MPI_Dist_graph_neighbors(comm, 1, none, weight, 1, none, weight, ierror)
    if (weight(1) /= 1) error stop 'MPI_WEIGHTS_EMPTY'
    call MPI_Comm_free(comm, ierror)

    ! The child fails if it gets an argument.
    call get_environment_variable('TEST_CHILD', child(1))
    MPI_ARGV_NULL = 'a'
    MPI_ARGVS_NULL = 'b'
    MPI_ERRCODES_IGNORE = 7
    call MPI_Comm_spawn(child(1), MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, comm, MPI_ERRCODES_IGNORE, ierror)
    call MPI_Comm_disconnect(comm, ierror)
    call MPI_Comm_spawn_multiple(1, child, MPI_ARGVS_NULL, one, [MPI_INFO_NULL], 0, MPI_COMM_WORLD, comm, &
                                 MPI_ERRCODES_IGNORE, ierror)
    call MPI_Comm_disconnect(comm, ierror)
    if (MPI_ERRCODES_IGNORE(1) /= 7) error stop 'MPI_ERRCODES_IGNORE'
end subroutine

#ifdef PROGRAM
program sentinels
    interface
        subroutine use_sentinels() bind(C)
        end subroutine
    end interface
    integer(4) :: ierror
    call MPI_Init(ierror)
    call use_sentinels
    call MPI_Finalize(ierror)
end program
#endif
