! In each of 30 steps, rank 1 takes 20 ms longer in a procedure of a module.
module radiation
  implicit none
contains
  subroutine absorb(milliseconds)
    integer, intent(in) :: milliseconds
    integer(8) :: start, now, rate
    call system_clock(start, rate)
    now = start
    do while (1000 * (now - start) < milliseconds * rate)
      call system_clock(now)
    end do
  end subroutine
end module

program slow_module
  use mpi_f08
  use radiation
  implicit none
  integer :: rank, step
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  do step = 1, 30
    call absorb(merge(25, 5, rank == 1))
    call MPI_Barrier(MPI_COMM_WORLD)
  end do
  call MPI_Finalize()
end program
