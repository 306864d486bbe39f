! Loops as Fortran programs have them. The argument picks a case.

program loops
   use, intrinsic :: iso_fortran_env, only: int64, real32, real64
   use stencilguard
   implicit none
   integer, parameter :: ni = 23, nj = 14, steps = 60
   ! No two axes or directions are alike, so any mix-up of the order is a wrong kernel.
   character(*), parameter :: update = "0.5*u + 0.25*u[-1,0] + 0.125*u[1,0] + 0.1*u[0,1] + 0.025*u[0,-1]"
   real(real64), target :: padded(0:2*ni + 9, nj), u(0:ni + 1, nj)
   real(real64) :: expected(0:ni + 1, nj)
   type(sg_guard) :: guard
   type(sg_report) :: report
   character(80) :: name
   integer :: stat, first, last

   call get_command_argument(1, name)
   call fill(u)
   call fill(expected)
   call flow(expected, 1, steps)
   select case (name)
   case ("clean_loop_raises_no_alarm")
      call run(u, 0)
      call check(stat == SG_OK .and. report%detections == 0 .and. report%steps == steps)
      call check(all(u == expected))
   case ("fault_in_a_section_is_repaired")
      padded = -777
      call fill(padded(2*ni + 2:0:-2, :))
      call run(padded(2*ni + 2:0:-2, :), 1)
      call check(stat == SG_OK .and. report%rollbacks == 1)
      call check(maxval(abs(padded(2*ni + 2:0:-2, :) - expected)) < 1d-12 .and. all(padded(1::2, :) == -777))
   case ("fault_that_comes_back_is_told")
      call run(u, 99)
      call check(stat == SG_CORRUPT .and. report%steps == 30 .and. index(guard%message(), "30..40") > 0)
   case ("wave_in_three_dimensions_and_single_precision_is_repaired")
      call wave()
   case ("two_calls_catch_a_fault_and_restore")
      call two_calls()
   case ("bad_input_is_named")
      call misuse()
   case default
      call check(name == "unheeded")
      guard = sg_guard(update, boundary="open")
      call guard%arm(0, [sg_array("u", u)])
      call guard%finish()
   end select
   call guard%destroy()

contains

   subroutine check(claim)
      logical, intent(in) :: claim
      if (claim) return
      print *, guard%message(), guard%summary()
      error stop 2
   end subroutine

   subroutine fill(u)
      real(real64), intent(out) :: u(0:, :)
      integer :: i, j
      u = reshape([((1 + mod(j*j + 3*modulo(i, ni), 7), i=0, ni + 1), j=1, nj)], shape(u))
   end subroutine

   subroutine flow(u, first, last)
      real(real64), intent(inout) :: u(0:, :)
      integer, intent(in) :: first, last
      integer :: step
      do step = first, last
         u(1:ni, 2:nj - 1) = 0.5d0*u(1:ni, 2:nj - 1) + 0.25d0*u(:ni - 1, 2:nj - 1) &
                             + 0.125d0*u(2:, 2:nj - 1) + 0.1d0*u(1:ni, 3:) + 0.025d0*u(1:ni, :nj - 2)
         u([0, ni + 1], :) = u([ni, 1], :)
      end do
   end subroutine

   type(sg_guard) function flow_guard()
      flow_guard = sg_guard(update, boundary="periodic, fixed", ghosts=[1, 1, 0, 0], lookahead=10)
   end function

   subroutine run(u, faults)
      real(real64), intent(inout) :: u(0:, :)
      integer, value :: faults
      guard = flow_guard()
      call guard%start(1, steps)
      do while (guard%next(u, first, last))
         if (first == 31 .and. last == 40 .and. faults > 0) then
            u(5, 9) = u(5, 9) + 1d-4
            faults = faults - 1
         end if
         call flow(u, first, last)
      end do
      call guard%finish(stat)
      report = guard%report()
   end subroutine

   subroutine wave()
      real(real32), target :: p(9, 8, 7), old(9, 8, 7), c(9, 8, 7)
      real(real32) :: new(9, 8, 7), clean(9, 8, 7)
      real(real64) :: series(12)
      integer :: step, faults, fault, outputs
      series = [(real(sin(0.5*step)), step=1, 12)]
      c = 0.25
      c(5:, :, :3) = 0.5
      do faults = 0, 1
         call guard%destroy()
         guard = sg_guard("p = 2*p - prev.p + r*c^2*(p[1,0,0] + p[-1,0,0] + 0.5*(p[0,0,1] + p[0,0,-1]) - 3*p)", &
                          window_ends_every=4)
         call guard%constant("r", 0.5d0)
         call guard%data(sg_array("c", c))
         call guard%point_source("p", [5d0, 3d0, 1d0], series)
         p = 0; old = 0; fault = faults; outputs = 0
         call guard%start(1, 12)
         do while (guard%next([sg_array("p", p), sg_array("prev.p", old)], first, last))
            if (guard%verified .and. mod(last, 4) == 0) outputs = outputs + 1
            do step = first, last
               if (step == 7 .and. fault > 0) then
                  p(3, 4, 5) = 1e6
                  fault = 0
               end if
               new = 2*p - old + 0.5*c**2*(eoshift(p, 1) + eoshift(p, -1) &
                                           + 0.5*(eoshift(p, 1, dim=3) + eoshift(p, -1, dim=3)) - 3*p)
               new(6, 4, 2) = new(6, 4, 2) + real(series(step))
               old = p
               p = new
            end do
         end do
         call guard%finish()
         report = guard%report()
         if (faults == 0) clean = p
         call check(report%detections == faults .and. outputs == 3 .and. all(p == clean))
      end do
   end subroutine

   subroutine two_calls()
      type(sg_guarantee) :: guarantee
      guard = flow_guard()
      guarantee = guard%plan([sg_array("u", u)])
      call check(guarantee%lookahead == 10 .and. guarantee%bits > 20 .and. guarantee%coverage == 1)
      call guard%arm(0, [sg_array("u", u)])
      call flow(u, 1, 10)
      call check(guard%check(10, [sg_array("u", u)]) == SG_VERDICT_CLEAN)
      expected = u
      call flow(u, 11, 15)
      u(5, 9) = u(5, 9) + 1d-4
      call check(guard%check(15, [sg_array("u", u)]) == SG_VERDICT_CORRUPT)
      call guard%restore([sg_array("u", u)], last)
      call check(last == 10 .and. all(u == expected))
   end subroutine

   subroutine refused(words)
      character(*), intent(in) :: words
      call guard%finish(stat)
      call check(stat == SG_BAD_INPUT .and. index(guard%message(), words) > 0)
      call guard%destroy()
      guard = flow_guard()
   end subroutine

   subroutine misuse()
      real(real32), target :: single(0:ni + 1, nj), four_axes(2, 2, 2, 2)
      call refused("`guard`")
      call check(.not. guard%next(u, first, last))
      call refused("call `start`")
      call guard%start(0, 5)
      call refused("`start` is -1")
      call guard%arm(0, [sg_array("u", four_axes)])
      call refused("the `shape` of `u`")
      call guard%arm(0, [sg_array("u", u(:, 2:1))])
      call refused("the `shape` of `u`")
      call guard%arm(0, [sg_array("u", u)])
      call guard%arm(0, [sg_array("u", u(:, 2:))])
      call refused("`u` has shape [25, 13]")
      call guard%arm(0, [sg_array("u", u)])
      call guard%arm(0, [sg_array("u", single)])
      call refused("`u` holds f32")
      call guard%destroy()
      guard = sg_guard(update, ghosts=[1])
      call guard%arm(0, [sg_array("u", u)])
      call refused("`ghosts`")
      call guard%part([ni, nj], [0], alone)
      call refused("`offset` has 1 axes, but `whole` has 2")
      call guard%part([ni, nj], [0, 0, 0], alone)
      call refused("`offset` has 3 axes")
      call guard%arm(0, [sg_array("u", u)])
      call flow(u, 1, 1)
      u(5, 9) = u(5, 9) + 1d-4
      call check(guard%check(1, [sg_array("u", u)]) == SG_VERDICT_CORRUPT)
      call guard%finish(stat)
      call check(stat == SG_CORRUPT)
   end subroutine

   subroutine alone(values, how, error)
      integer(int64), contiguous, intent(inout) :: values(:)
      integer, intent(in) :: how
      integer, intent(out) :: error
      error = 0
   end subroutine

end program
