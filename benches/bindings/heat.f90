! As heat.c. A plate is a cube of one plane, which the guard sees as a section.

program heat
   use omp_lib
   use stencilguard
   implicit none
   double precision, allocatable, target :: u(:, :, :), next(:, :, :), old(:, :, :)
   double precision :: began, planned, stepping = 0
   type(sg_guard) :: guard
   type(sg_guarantee) :: guarantee
   character(200) :: update, words(4)
   integer :: axes, n, steps, lookahead, step, first, last, i, taken = 0

   call get_command_argument(1, update)
   do i = 1, 4
      call get_command_argument(i + 1, words(i))
   end do
   read (words, *) axes, n, steps, lookahead
   allocate (u(n, n, merge(n, 1, axes == 3)))
   do i = 1, n
      u(i, :, :) = 1 + mod(i, 17)/17d0
   end do
   next = u

   guard = sg_guard(update, boundary="fixed", steps=steps, lookahead=lookahead)
   began = omp_get_wtime()
   guarantee = guard%plan([state()])
   planned = omp_get_wtime()
   call guard%start(1, steps)
   do while (guard%next([state()], first, last))
      stepping = stepping - omp_get_wtime()
      do step = first, last
         if (axes == 3) call cube(u, next)
         if (axes == 2) call plate(u, next)
         call move_alloc(u, old)
         call move_alloc(next, u)
         call move_alloc(old, next)
         taken = taken + 1
      end do
      stepping = stepping + omp_get_wtime()
   end do
   call guard%finish()
   print *, guarantee%bits, guarantee%lookahead, taken, planned - began, stepping, omp_get_wtime() - planned

contains

   type(sg_array) function state()
      state = sg_array("u", u)
      if (axes == 2) state = sg_array("u", u(:, :, 1))
   end function

   subroutine plate(u, next)
      double precision :: u(n, n), next(n, n)
      integer :: i, j
      !$omp parallel do
      do j = 2, n - 1
         do i = 2, n - 1
            next(i, j) = u(i, j) + 0.2d0*(u(i - 1, j) + u(i + 1, j) + u(i, j - 1) + u(i, j + 1) - 4*u(i, j))
         end do
      end do
   end subroutine

   subroutine cube(u, next)
      double precision :: u(n, n, n), next(n, n, n)
      integer :: i, j, k
      !$omp parallel do
      do k = 2, n - 1
         do j = 2, n - 1
            do i = 2, n - 1
               next(i, j, k) = u(i, j, k) + 0.1d0*(u(i - 1, j, k) + u(i + 1, j, k) + u(i, j - 1, k) &
                               + u(i, j + 1, k) + u(i, j, k - 1) + u(i, j, k + 1) - 6*u(i, j, k))
            end do
         end do
      end do
   end subroutine

end program
