! Writes files through Fortran units.
program units
  use mpi
  implicit none
  integer :: rank, error, number
  logical :: is_open

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  open (10, file='records', access='direct', recl=4)
  write (10, rec=rank + 1) 256*(rank + 1)
  close (10)
  call MPI_Barrier(MPI_COMM_WORLD, error)
  if (rank == 0) then
    open (10, file='records', access='direct', recl=4)
    read (10, rec=2) number
    inquire (file='records', opened=is_open)
    open (11, status='scratch')
    write (11, *) number
    rewind (11)
    read (11, *) number
    print *, number, is_open
    open (12, file='old', position='append')
    write (12, *) 'appended'
    open (13, file='stale')
    close (13, status='delete')
    open (14, file='fresh', status='new')
    write (14, *) 'a long first version'
    rewind (14)
    write (14, *) 'short'
    write (15, *) 'never opened'
  end if
  call MPI_Finalize(error)
end program
