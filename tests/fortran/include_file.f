! mpif.h in fixed form, with the calls that old programs use.
      program include_file
      implicit none
      include 'mpif.h'
      integer ierror
      call MPI_INIT(ierror)
      call messages
      call old_attributes
      call sizes
      call MPI_FINALIZE(ierror)
      call check(ierror .eq. MPI_SUCCESS, 'ierror')
      end

      subroutine messages
      implicit none
      include 'mpif.h'
      integer rank, value(1), got(1), count, ierror
      integer status(MPI_STATUS_SIZE)
      double precision start
      start = MPI_WTIME()
      call MPI_COMM_RANK(MPI_COMM_WORLD, rank, ierror)
      value(1) = rank + 10
      call MPI_SENDRECV(value, 1, MPI_INTEGER, 1 - rank, 7 + rank,
     &     got, 1, MPI_INTEGER, MPI_ANY_SOURCE, MPI_ANY_TAG,
     &     MPI_COMM_WORLD, status, ierror)
      call MPI_GET_COUNT(status, MPI_INTEGER, count, ierror)
      call check(got(1) .eq. 11 - rank .and. count .eq. 1, 'message')
      call check(status(MPI_SOURCE) .eq. 1 - rank, 'source')
      call check(status(MPI_TAG) .eq. 8 - rank, 'tag')
      MPI_STATUS_IGNORE(MPI_TAG) = 0
      call MPI_SENDRECV_REPLACE(value, 1, MPI_INTEGER, 1 - rank, 5,
     &     1 - rank, 5, MPI_COMM_WORLD, MPI_STATUS_IGNORE, ierror)
      call check(MPI_STATUS_IGNORE(MPI_TAG) .eq. 0, 'ignored status')
      call MPI_ALLREDUCE(MPI_IN_PLACE, value, 1, MPI_INTEGER, MPI_SUM,
     &     MPI_COMM_WORLD, ierror)
      call check(value(1) .eq. 21, 'in place')
      call check(MPI_WTIME() .gt. start, 'time')
      call check(.not. MPI_SUBARRAYS_SUPPORTED, 'no sections')
      end

      subroutine add_state(comm, key, state, in, out, keep, ierror)
      implicit none
      integer comm, key, state, in, out, ierror
      logical keep
      out = in + state
      keep = .true.
      ierror = 0
      end

      subroutine old_attributes
      implicit none
      include 'mpif.h'
      external add_state
      integer adding, same, lost, copy, value, ierror
      integer(kind=MPI_ADDRESS_KIND) wide
      logical found
      call MPI_KEYVAL_CREATE(add_state, MPI_NULL_DELETE_FN, adding, -3,
     &     ierror)
      call MPI_KEYVAL_CREATE(MPI_DUP_FN, MPI_NULL_DELETE_FN, same, 0,
     &     ierror)
      call MPI_KEYVAL_CREATE(MPI_NULL_COPY_FN, MPI_NULL_DELETE_FN, lost,
     &     0, ierror)
      call MPI_ATTR_PUT(MPI_COMM_SELF, adding, -4, ierror)
      call MPI_ATTR_PUT(MPI_COMM_SELF, same, 5, ierror)
      call MPI_ATTR_PUT(MPI_COMM_SELF, lost, 6, ierror)
      call MPI_COMM_DUP(MPI_COMM_SELF, copy, ierror)
      call MPI_COMM_GET_ATTR(copy, adding, wide, found, ierror)
      call check(found .and. wide .eq. -7, 'the sign is extended')
      call MPI_ATTR_GET(copy, same, value, found, ierror)
      call check(found .and. value .eq. 5, 'MPI_DUP_FN')
      call MPI_ATTR_GET(copy, lost, value, found, ierror)
      call check(.not. found, 'MPI_NULL_COPY_FN')
      call MPI_ATTR_GET(MPI_COMM_WORLD, MPI_IO, value, found, ierror)
      call check(found .and. value .eq. MPI_ANY_SOURCE, 'predefined')
      call MPI_COMM_FREE(copy, ierror)
      call check(copy .eq. MPI_COMM_NULL, 'freed')
      call MPI_KEYVAL_FREE(adding, ierror)
      call MPI_KEYVAL_FREE(same, ierror)
      call MPI_KEYVAL_FREE(lost, ierror)
      end

      subroutine sizes
      implicit none
      include 'mpif.h'
      integer size, ierror
      integer(kind=MPI_ADDRESS_KIND) first, last
      complex(kind=8) numbers(3)
      call MPI_SIZEOF(numbers, size, ierror)
      call check(size .eq. 16, 'size of an array')
      call MPI_SIZEOF(1.0, size, ierror)
      call check(size .eq. 4, 'size of a scalar')
      call MPI_GET_ADDRESS(numbers(1), first, ierror)
      call MPI_GET_ADDRESS(numbers(3), last, ierror)
      call check(MPI_AINT_DIFF(last, first) .eq. 32, 'addresses')
      end
