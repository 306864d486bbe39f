! The body of `view_f32` and `view_f64`. Compilers differ in their descriptors, so the strides are
! read from the addresses of neighbouring cells.
type(c_ptr) :: cells(0:3)
integer :: low(rank(u)), next(rank(u)), axis

view%name = terminated(name(:min(len(name), len(view%name) - 1)))
view%cells%type = storage_size(u)
! Without a shape, the guard refuses the array by its name.
if (size(u, kind=c_size_t) == 0) return
select rank (u)
rank (1)
   low = lbound(u); next = min(low + 1, ubound(u))
   cells(0:1) = [c_loc(u(low(1))), c_loc(u(next(1)))]
rank (2)
   low = lbound(u); next = min(low + 1, ubound(u))
   cells(0:2) = [c_loc(u(low(1), low(2))), c_loc(u(next(1), low(2))), c_loc(u(low(1), next(2)))]
rank (3)
   low = lbound(u); next = min(low + 1, ubound(u))
   cells = [c_loc(u(low(1), low(2), low(3))), c_loc(u(next(1), low(2), low(3))), &
            c_loc(u(low(1), next(2), low(3))), c_loc(u(low(1), low(2), next(3)))]
rank default
   return
end select
view%cells%data = cells(0)
do axis = 1, rank(u)
   view%cells%shape(axis) = size(u, axis, c_size_t)
   view%cells%strides(axis) = (transfer(cells(axis), 0_c_intptr_t) - transfer(cells(0), 0_c_intptr_t)) &
                              /(storage_size(u)/8)
end do
