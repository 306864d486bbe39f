! A module procedure whose name is not in lower case.
module Smoothing
contains
  subroutine Kernel_Smooth(count, old, new)
    integer :: count, i
    real(8) :: old(count), new(count)
    do i = 2, count - 1
      new(i) = 0.5d0 * (old(i - 1) + old(i + 1))
    end do
  end subroutine
end module

program main
  use Smoothing
  real(8) :: old(900), new(900)
  old = [(mod(i * 7919, 1009), i = 1, 900)]
  new = 0
  call Kernel_Smooth(300 + command_argument_count(), old(300:), new(300:))
  print *, sum(old * new)
end program
