! Three barriers.
program barriers
  use mpi
  implicit none
  integer :: i, error
  call MPI_Init(error)
  do i = 1, 3
    call MPI_Barrier(MPI_COMM_WORLD, error)
  end do
  call MPI_Finalize(error)
end program
