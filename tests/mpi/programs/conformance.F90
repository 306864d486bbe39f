! Makes the same calls through mpif.h, the module mpi, or mpi_f08, as BINDING is 77, 90 or 8.
! A call that slipped past the interposer would see all replicas as ranks, and print something else.

#if BINDING == 8
#define HANDLE(kind) type(kind)
#define STATUS(name) type(MPI_Status) :: name
#define SOURCE(name) name%MPI_SOURCE
#else
#define HANDLE(kind) integer
#define STATUS(name) integer :: name(MPI_STATUS_SIZE)
#define SOURCE(name) name(MPI_SOURCE)
#endif

program conformance
#if BINDING == 8
  use mpi_f08
#elif BINDING == 90
  use mpi
#endif
  implicit none
#if BINDING == 77
  include 'mpif.h'
#endif
  integer :: e, rank, ranks, next, previous, i, place, total, count, own(1), got(1)
  integer :: matrix(3, 3), everyone(16), seen(8), sums(8)
  double precision :: times(2), latest(2)
  logical :: flag
  HANDLE(MPI_Comm) :: half, ring
  HANDLE(MPI_Request) :: requests(2)
  HANDLE(MPI_Datatype) :: row
  HANDLE(MPI_Message) :: message
  STATUS(status)

  call MPI_Init(e)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, e)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, e)
  call MPI_Cart_create(MPI_COMM_WORLD, 1, [ranks], [.true.], .false., ring, e)
  call MPI_Cart_shift(ring, 0, 1, previous, next, e)
  own = rank + 1

  matrix = reshape([(10 * rank + i, i = 1, 9)], [3, 3])
  call MPI_Type_vector(3, 1, 3, MPI_INTEGER, row, e)
  call MPI_Type_commit(row, e)
  call MPI_Irecv(seen, 3, MPI_INTEGER, MPI_ANY_SOURCE, 1, ring, requests(1), e)
  call MPI_Isend(matrix, 1, row, next, 1, ring, requests(2), e)
  call MPI_Waitany(2, requests, place, status, e)
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, e)
  call MPI_Type_free(row, e)

  call MPI_Send_init(own, 1, MPI_INTEGER, next, 2, ring, requests(1), e)
  call MPI_Start(requests(1), e)
  flag = .false.
  do while (.not. flag)
    call MPI_Improbe(MPI_ANY_SOURCE, 2, ring, flag, message, status, e)
  end do
  call MPI_Get_count(status, MPI_INTEGER, count, e)
  call MPI_Mrecv(got, 1, MPI_INTEGER, message, status, e)
  seen(4) = 100 * SOURCE(status) + 10 * got(1) + count
  call MPI_Wait(requests(1), MPI_STATUS_IGNORE, e)
  call MPI_Request_free(requests(1), e)

  call MPI_Comm_split(MPI_COMM_WORLD, mod(rank, 2), -rank, half, e)
  call MPI_Allreduce(MPI_IN_PLACE, own, 1, MPI_INTEGER, MPI_PROD, half, e)
  call MPI_Iallgather(own, 1, MPI_INTEGER, everyone, 1, MPI_INTEGER, MPI_COMM_WORLD, requests(1), e)
  call MPI_Wait(requests(1), status, e)
  call MPI_Comm_size(half, total, e)
  call MPI_Comm_free(half, e)
  call MPI_Bcast(own, 1, MPI_INTEGER, ranks - 1, MPI_COMM_WORLD, e)
  seen(5:8) = [sum(everyone(:ranks)), total, own(1), ranks]

  ! These differ from run to run, but not between replicas.
  call cpu_time(times(1))
  times(2) = MPI_Wtime() + place
  call MPI_Allreduce(times, latest, 2, MPI_DOUBLE_PRECISION, MPI_MAX, MPI_COMM_WORLD, e)

  call MPI_Reduce(seen * (rank + 1), sums, 8, MPI_INTEGER, MPI_SUM, 0, MPI_COMM_WORLD, e)
  if (rank == 0) print *, sums
  call MPI_Finalize(e)
end program
