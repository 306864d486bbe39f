! Jacobi sweeps with a source, cut along the contiguous axis between two ranks. Each rank's outer
! layer holds the wall, so it is no ghost.

module reduction
   use, intrinsic :: iso_fortran_env, only: int64
   use mpi_f08
   use stencilguard
   implicit none
contains
   subroutine all_reduce(values, how, error)
      integer(int64), contiguous, intent(inout) :: values(:)
      integer, intent(in) :: how
      integer, intent(out) :: error
      call MPI_Allreduce(MPI_IN_PLACE, values, size(values), MPI_INTEGER8, &
                         merge(MPI_SUM, MPI_MAX, how == SG_SUM), MPI_COMM_WORLD, error)
   end subroutine
end module

program ranks
   use reduction
   implicit none
   integer, parameter :: half = 12, nj = 17, steps = 40
   double precision, target :: whole(2*half, nj), source(2*half, nj), u(half + 1, nj), f(half + 1, nj)
   double precision :: edge(nj), ghost(nj)
   type(sg_guard) :: guard
   type(sg_report) :: report
   integer :: rank, level, i, j, step, first, last, low
   logical :: has_struck = .false.

   call MPI_Init_thread(MPI_THREAD_FUNNELED, level)
   call MPI_Comm_rank(MPI_COMM_WORLD, rank)
   whole = reshape([((mod(i*j, 7), i=1, 2*half), j=1, nj)], shape(whole))
   source = cos(whole)
   low = 1 + rank*(half - 1)
   u = whole(low:low + half, :)
   f = source(low:low + half, :)

   guard = sg_guard("0.3*u[-1,0] + 0.2*u[1,0] + 0.25*(u[0,-1] + u[0,1] + f)", boundary="fixed", &
                    ghosts=[rank, 1 - rank, 0, 0], lookahead=10)
   call guard%data(sg_array("f", f))
   call guard%part(shape(whole), [rank*half, 0], all_reduce)
   call guard%start(1, steps)
   do while (guard%next(u, first, last))
      do step = first, last
         if (step == 25 .and. rank == 1 .and. .not. has_struck) u(2, 9) = u(2, 9) + 1d-5
         has_struck = has_struck .or. step == 25
         edge = u(merge(half, 2, rank == 0), :)
         call MPI_Sendrecv(edge, nj, MPI_DOUBLE_PRECISION, 1 - rank, 0, ghost, nj, &
                           MPI_DOUBLE_PRECISION, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
         u(merge(half + 1, 1, rank == 0), :) = ghost
         call sweep(u, f)
      end do
   end do
   call guard%finish()
   report = guard%report()

   do step = 1, steps
      call sweep(whole, source)
   end do
   if (report%rollbacks /= 1) error stop "not one rollback"
   if (maxval(abs(u(2:half, :) - whole(low + 1:low + half - 1, :))) > 1d-12) error stop "another result"
   call guard%destroy()
   call MPI_Finalize()

contains

   subroutine sweep(u, f)
      double precision, intent(inout) :: u(:, :)
      double precision, intent(in) :: f(:, :)
      associate (n => size(u, 1))
         u(2:n - 1, 2:nj - 1) = 0.3d0*u(:n - 2, 2:nj - 1) + 0.2d0*u(3:, 2:nj - 1) &
                                + 0.25d0*(u(2:n - 1, :nj - 2) + u(2:n - 1, 3:) + f(2:n - 1, 2:nj - 1))
      end associate
   end subroutine

end program
