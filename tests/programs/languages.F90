! languages.c in Fortran, built once for each of its three MPI interfaces.
#ifdef INTERFACE_f08
#define HANDLE(kind) type(kind)
#define FIELD(name) status%name
#define LAST
#else
#define HANDLE(kind) integer
#define FIELD(name) status(name)
#define LAST , error
#endif

program languages
#if defined(INTERFACE_f08)
  use mpi_f08
  implicit none
  type(MPI_Status) :: status
#elif defined(INTERFACE_module)
  use mpi
  implicit none
  integer :: status(MPI_STATUS_SIZE)
#else
  implicit none
  include 'mpif.h'
  integer :: status(MPI_STATUS_SIZE)
#endif
  integer :: rank, next, previous, provided, error = 0
  integer, asynchronous :: out(16) = 0, in(16)
  HANDLE(MPI_Comm) :: world

  call MPI_Init_thread(MPI_THREAD_MULTIPLE, provided LAST)
  world = MPI_COMM_WORLD
  call MPI_Comm_rank(world, rank LAST)
  next = mod(rank + 1, 4)
  previous = mod(rank + 3, 4)
  call MPI_Pcontrol(2)
  call point_to_point()
  call collectives()
  call window_and_file()
  call MPI_Finalize(error)

contains

  subroutine point_to_point()
    HANDLE(MPI_Request) :: requests(2)
    HANDLE(MPI_Message) :: message
    integer :: index, count, indexes(2), i
    logical :: flag

    call MPI_Irecv(in, 16, MPI_INTEGER, MPI_ANY_SOURCE, 7, world, requests(1) LAST)
    call MPI_Issend(out, 3, MPI_INTEGER, next, 7, world, requests(2) LAST)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE LAST)
    call MPI_Sendrecv(out, 2, MPI_INTEGER, previous, 1, in, 16, MPI_INTEGER, next, 1, world, &
                      status LAST)
    print '(i0, a, i0, a, i0)', rank, ' got tag ', FIELD(MPI_TAG), ' from ', FIELD(MPI_SOURCE)

    call MPI_Irecv(in, 16, MPI_INTEGER, previous, 2, world, requests(2) LAST)
    call MPI_Testany(2, requests, index, flag, MPI_STATUS_IGNORE LAST)
    call MPI_Barrier(world LAST)
    call MPI_Send(out, 4, MPI_INTEGER, next, 2, world LAST)
    call MPI_Waitany(2, requests, index, MPI_STATUS_IGNORE LAST)

    call MPI_Recv_init(in, 16, MPI_INTEGER, previous, MPI_ANY_TAG, world, requests(2) LAST)
    do i = 1, 2
      call MPI_Start(requests(2) LAST)
      call MPI_Ssend(out, 5, MPI_INTEGER, next, 3, world LAST)
      call MPI_Waitsome(2, requests, count, indexes, MPI_STATUSES_IGNORE LAST)
    end do
    call MPI_Request_free(requests(2) LAST)

    call MPI_Issend(out, 6, MPI_INTEGER, next, 4, world, requests(1) LAST)
    call MPI_Mprobe(MPI_ANY_SOURCE, 4, world, message, MPI_STATUS_IGNORE LAST)
    call MPI_Mrecv(in, 16, MPI_INTEGER, message, MPI_STATUS_IGNORE LAST)
    call MPI_Wait(requests(1), MPI_STATUS_IGNORE LAST)

    call MPI_Irecv(in, 1, MPI_INTEGER, next, 99, world, requests(1) LAST)
    call MPI_Cancel(requests(1) LAST)
    call MPI_Wait(requests(1), MPI_STATUS_IGNORE LAST)
  end subroutine

  subroutine collectives()
    HANDLE(MPI_Datatype) :: types(4)
    HANDLE(MPI_Comm) :: half, bridge
    HANDLE(MPI_Request) :: request
    integer :: ones(4) = 1, places(4) = [0, 4, 8, 12], total

    types = MPI_INTEGER
    total = rank
    call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, world LAST)
    print '(i0, a, i0)', rank, ' has sum ', total
    call MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, 2, MPI_INTEGER, world LAST)
    call MPI_Alltoallw(out, ones, places, types, in, ones, places, types, world LAST)
    call MPI_Comm_split(world, mod(rank, 2), -rank, half LAST)
    call MPI_Ibcast(in, 3, MPI_INTEGER, 0, half, request LAST)
    call MPI_Wait(request, MPI_STATUS_IGNORE LAST)
    call MPI_Intercomm_create(half, 0, world, 3 - mod(rank, 2), 5, bridge LAST)
    call MPI_Sendrecv_replace(in, 1, MPI_INTEGER, 1 - rank / 2, 6, 1 - rank / 2, 6, bridge, &
                              MPI_STATUS_IGNORE LAST)
    call MPI_Comm_free(bridge LAST)
    call MPI_Comm_free(half LAST)
  end subroutine

  subroutine window_and_file()
    HANDLE(MPI_Win) :: window
    HANDLE(MPI_File) :: file
    integer(MPI_OFFSET_KIND) :: offset

    call MPI_Win_create(in, 64_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, world, window LAST)
    call MPI_Win_fence(0, window LAST)
    call MPI_Put(out, 2, MPI_INTEGER, next, 0_MPI_ADDRESS_KIND, 2, MPI_INTEGER, window LAST)
    call MPI_Win_fence(0, window LAST)
    call MPI_Win_free(window LAST)
    if (command_argument_count() > 0) return
    call MPI_File_open(world, 'data', MPI_MODE_CREATE + MPI_MODE_WRONLY, MPI_INFO_NULL, file LAST)
    offset = 4 * rank
    call MPI_File_write_at_all(file, offset, rank, 1, MPI_INTEGER, MPI_STATUS_IGNORE LAST)
    call MPI_File_close(file LAST)
  end subroutine

end program
