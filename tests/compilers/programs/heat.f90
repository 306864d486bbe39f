! Diffuses heat in a box, with loops, array sections and a vector subscript, and prints a checksum.
module box
  implicit none
contains
  subroutine kernel(to, from, order)
    real(8), intent(inout) :: to(:, :, :)
    real(8), intent(in) :: from(:, :, :)
    integer, intent(in) :: order(:)
    integer :: i, j, k
    do k = 2, size(to, 3) - 1
      do j = 2, size(to, 2) - 1
        do i = 2, size(to, 1) - 1
          to(i, j, k) = 0.25d0 * from(i, j, k) + 0.125d0 * (from(i - 1, j, k) + from(i + 1, j, k) &
            + from(i, j - 1, k) + from(i, j + 1, k) + from(i, j, k - 1) + from(i, j, k + 1))
        end do
      end do
    end do
    to(1, :, :) = from(2, order, :)
  end subroutine
end module

program heat
  use box
  implicit none
  integer, parameter :: n = 14
  real(8), allocatable :: u(:, :, :), v(:, :, :)
  integer :: i, order(n)
  u = reshape([(real(mod(i * 7919, 1009), 8), i = 1, n**3)], [n, n, n])
  v = u
  order = [(mod(5 * i, n) + 1, i = 1, n)]
  do i = 1, 2
    call kernel(v, u, order)
    call kernel(u(:, :, n:1:-1), v, order)
  end do
  print '(z16)', iparity(transfer(u, [0_8]) * [(2_8 * i + 1, i = 1, n**3)])
end program
