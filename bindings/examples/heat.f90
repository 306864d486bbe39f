! A plain heat loop under guard. A bit flips in it once, and the guard repairs that.
!
!     gfortran -O2 heat.f90 $(pkg-config --cflags --libs stencilguard-fortran)

program heat
   use, intrinsic :: iso_fortran_env, only: int64, real64
   use stencilguard
   implicit none
   integer, parameter :: n = 128, steps = 500
   real(real64) :: u(n, n)
   type(sg_guard) :: guard
   integer :: i, j, step, first, last
   logical :: has_flipped = .false.

   u = reshape([((1 + mod(i*j, 17)/17d0, i=1, n), j=1, n)], [n, n])

   guard = sg_guard("u + 0.2*(u[-1,0] + u[1,0] + u[0,-1] + u[0,1] - 4*u)", boundary="fixed", bits=24)
   call guard%start(1, steps)
   do while (guard%next(u, first, last))
      do step = first, last
         if (step == 300 .and. .not. has_flipped) call flip(u(12, 7))
         u(2:n - 1, 2:n - 1) = u(2:n - 1, 2:n - 1) + 0.2d0*(u(:n - 2, 2:n - 1) + u(3:, 2:n - 1) &
                               + u(2:n - 1, :n - 2) + u(2:n - 1, 3:) - 4*u(2:n - 1, 2:n - 1))
      end do
   end do
   call guard%finish()

   print "(a)", guard%summary()
   call guard%destroy()

contains

   subroutine flip(cell)
      real(real64), intent(inout) :: cell
      cell = transfer(ieor(transfer(cell, 0_int64), 2_int64**40), cell)
      has_flipped = .true.
   end subroutine

end program
