!> Catches silent data corruption in a stencil loop, and repairs it.
!>
!>     guard = sg_guard("u + 0.25*(u[-1] + u[1] - 2*u)", boundary="fixed")
!>     call guard%start(1, steps)
!>     do while (guard%next(u, first, last))
!>        do step = first, last
!>           ...
!>        end do
!>     end do
!>     call guard%finish()
!>
!> Offsets, walls and shapes are in the order of Fortran's subscripts: `u[1,0]` is `u(i+1,j)`. Steps
!> count from 1, so step 1 has `n = 0`. Cells count from 0 in points and messages.
!>
!> A guard keeps its first error, and `finish`, `check` and `restore` tell it: in `stat` if that is
!> present, and else by an error stop. stencilguard.h says what each call does.
module stencilguard
   use, intrinsic :: iso_c_binding
   implicit none
   private
   public :: sg_guard, sg_array, sg_guarantee, sg_report, sg_all_reduce

   integer, parameter, public :: SG_OK = 0, SG_FAILED = 1, SG_BAD_INPUT = 2, SG_CORRUPT = 3, &
                                 SG_WRONG_KERNEL = 4
   integer, parameter, public :: SG_VERDICT_CLEAN = 0, SG_VERDICT_SUSPECT = 1, SG_VERDICT_CORRUPT = 2
   integer, parameter, public :: SG_SUMMED = 0, SG_POINT = 1, SG_BOTH = 2
   integer, parameter, public :: SG_SUM = 0, SG_MAX = 1

   type, bind(c) :: c_array
      type(c_ptr) :: name = c_null_ptr, data = c_null_ptr
      integer(c_int) :: type = 0
      integer(c_size_t) :: shape(3) = 0
      integer(c_intptr_t) :: strides(3) = 0
   end type

   type, bind(c) :: c_options
      type(c_ptr) :: boundary = c_null_ptr
      integer(c_int) :: bits = 0
      real(c_double) :: coverage = 0
      integer(c_int64_t) :: lookahead = 0
      real(c_double) :: tolerance = 0
      integer(c_int64_t) :: window_ends_every = 0, steps = 0
      integer(c_size_t) :: ghosts(2, 3) = 0
      integer(c_int) :: probes = SG_SUMMED
      logical(c_bool) :: no_tripwire = .false.
      integer(c_int) :: threads = 0
      type(c_ptr) :: log = c_null_ptr
   end type

   type, bind(c) :: c_window
      integer(c_int64_t) :: start = 0, end = 0
      logical(c_bool) :: verified = .false.
   end type

   type, bind(c) :: sg_guarantee
      integer(c_int) :: bits = 0
      real(c_double) :: coverage = 0
      integer(c_int64_t) :: lookahead = 0
   end type

   type, bind(c) :: sg_report
      integer(c_int64_t) :: steps, windows, detections, rollbacks, replays
   end type

   !> An array under its name in the update: `sg_array("prev.u", old)`. It must be a target.
   type :: sg_array
      private
      character(256) :: name
      type(c_array) :: cells
   end type

   abstract interface
      !> Combines the values of all ranks in place, by `SG_SUM` or `SG_MAX`, and sets `error` to 0.
      subroutine sg_all_reduce(values, reduction, error)
         import :: c_int64_t
         integer(c_int64_t), contiguous, intent(inout) :: values(:)
         integer, intent(in) :: reduction
         integer, intent(out) :: error
      end subroutine
   end interface

   type :: reducer
      procedure(sg_all_reduce), pointer, nopass :: all_reduce
   end type

   type :: sg_guard
      !> Whether the state after step `last` has just passed. Then there are no steps to take, and
      !> it is the place for output, or to leave the loop.
      logical :: verified = .false.
      type(c_ptr), private :: handle = c_null_ptr
      type(reducer), pointer, private :: ranks => null()
      !> The message of a first error that the C library cannot see.
      character(100), private :: refusal = ""
   contains
      procedure :: constant, data, point_source, roll_back, part, plan
      procedure :: start, finish, arm, check, restore, report, summary, message, destroy
      procedure, private :: next_f32, next_f64, next_arrays
      generic :: next => next_f32, next_f64, next_arrays
   end type

   interface sg_guard
      module procedure create
   end interface

   interface sg_array
      module procedure array_f32, array_f64
   end interface

   include "c_functions.inc"

contains

   !> `ghosts` has the cells before and after each axis in turn: `[1, 1, 0, 0]`.
   function create(update, boundary, bits, coverage, lookahead, tolerance, window_ends_every, &
                   steps, ghosts, probes, tripwire, threads, log) result(guard)
      character(*), intent(in) :: update
      character(*), optional, intent(in) :: boundary, log
      integer, optional, intent(in) :: bits, lookahead, window_ends_every, steps, probes, threads
      integer, optional, intent(in) :: ghosts(:)
      real(c_double), optional, intent(in) :: coverage, tolerance
      logical, optional, intent(in) :: tripwire
      type(sg_guard) :: guard
      type(c_options) :: options
      character(:), allocatable, target :: boundary_text, log_text

      if (present(boundary)) then
         boundary_text = terminated(boundary)
         options%boundary = c_loc(boundary_text)
      end if
      if (present(log)) then
         log_text = terminated(log)
         options%log = c_loc(log_text)
      end if
      if (present(ghosts)) then
         options%ghosts = reshape(ghosts, [2, 3], pad=[0])
         ! No array fits these, so the guard refuses them by name.
         if (all(size(ghosts) /= [2, 4, 6])) options%ghosts = huge(0)
      end if
      if (present(bits)) options%bits = bits
      if (present(coverage)) options%coverage = coverage
      if (present(lookahead)) options%lookahead = lookahead
      if (present(tolerance)) options%tolerance = tolerance
      if (present(window_ends_every)) options%window_ends_every = window_ends_every
      if (present(steps)) options%steps = steps
      if (present(probes)) options%probes = probes
      if (present(tripwire)) options%no_tripwire = .not. tripwire
      if (present(threads)) options%threads = threads
      guard%handle = c_create(terminated(update), options)
   end function

   subroutine constant(guard, name, value)
      class(sg_guard), intent(inout) :: guard
      character(*), intent(in) :: name
      real(c_double), intent(in) :: value
      call keep(c_constant(guard%handle, terminated(name), value))
   end subroutine

   subroutine data(guard, array)
      class(sg_guard), intent(inout) :: guard
      type(sg_array), target, intent(in) :: array
      call keep(c_data(guard%handle, for_c(array)))
   end subroutine

   !> `series(step)` is added after the update of that step.
   subroutine point_source(guard, field, at, series)
      class(sg_guard), intent(inout) :: guard
      character(*), intent(in) :: field
      real(c_double), intent(in) :: at(:), series(:)
      call keep(c_point_source(guard%handle, terminated(field), at, size(at, kind=c_size_t), &
                               series, size(series, kind=c_size_t)))
   end subroutine

   subroutine roll_back(guard, name)
      class(sg_guard), intent(inout) :: guard
      character(*), intent(in) :: name
      call keep(c_roll_back(guard%handle, terminated(name)))
   end subroutine

   !> `offset` counts the cells of the whole grid before this rank's own, along each axis.
   subroutine part(guard, whole, offset, all_reduce)
      class(sg_guard), intent(inout) :: guard
      integer, intent(in) :: whole(:), offset(:)
      procedure(sg_all_reduce) :: all_reduce
      if (size(offset) /= size(whole)) then
         if (guard%message() == "") write (guard%refusal, "(a, i0, a, i0, a)") "`offset` has ", &
            size(offset), " axes, but `whole` has ", size(whole), "; give both one number for each"
         ! Without an all-reduce, the guard fails with SG_BAD_INPUT.
         call keep(c_part(guard%handle, [0_c_size_t], [0_c_size_t], 1_c_size_t, c_null_funptr, c_null_ptr))
         return
      end if
      if (.not. associated(guard%ranks)) allocate (guard%ranks)
      guard%ranks%all_reduce => all_reduce
      call keep(c_part(guard%handle, int(whole, c_size_t), int(offset, c_size_t), &
                       size(whole, kind=c_size_t), c_funloc(reduce), c_loc(guard%ranks)))
   end subroutine

   integer(c_int) function reduce(values, count, reduction, context) bind(c, name="")
      integer(c_int), value :: count, reduction
      integer(c_int64_t), intent(inout) :: values(count)
      type(c_ptr), value :: context
      type(reducer), pointer :: ranks
      integer :: error
      call c_f_pointer(context, ranks)
      call ranks%all_reduce(values, int(reduction), error)
      reduce = error
   end function

   type(sg_guarantee) function plan(guard, state)
      class(sg_guard), intent(inout) :: guard
      type(sg_array), target, intent(in) :: state(:)
      call keep(c_plan(guard%handle, for_c(state), size(state, kind=c_size_t), plan))
   end function

   !> Begins a run through the steps `first` to `last`.
   subroutine start(guard, first, last)
      class(sg_guard), intent(inout) :: guard
      integer, intent(in) :: first, last
      call keep(c_start(guard%handle, first - 1_c_int64_t, int(last, c_int64_t)))
   end subroutine

   !> Checks `state`, rolls it back if need be, and gives the steps to take next. They may be none.
   logical function next_arrays(guard, state, first, last) result(goes_on)
      class(sg_guard), intent(inout) :: guard
      type(sg_array), target, intent(in) :: state(:)
      integer, intent(out) :: first, last
      type(c_window) :: window
      goes_on = c_next(guard%handle, for_c(state), size(state, kind=c_size_t), window)
      first = int(window%start) + 1
      last = int(window%end)
      guard%verified = window%verified
   end function

   logical function next_f32(guard, u, first, last)
      class(sg_guard), intent(inout) :: guard
      real(c_float), target, intent(inout) :: u(..)
      integer, intent(out) :: first, last
      next_f32 = guard%next_arrays([view_f32("", u)], first, last)
   end function

   logical function next_f64(guard, u, first, last)
      class(sg_guard), intent(inout) :: guard
      real(c_double), target, intent(inout) :: u(..)
      integer, intent(out) :: first, last
      next_f64 = guard%next_arrays([view_f64("", u)], first, last)
   end function

   subroutine finish(guard, stat)
      class(sg_guard), intent(inout) :: guard
      integer, optional, intent(out) :: stat
      call tell(guard, c_finish(guard%handle), stat)
   end subroutine

   subroutine arm(guard, step, state)
      class(sg_guard), intent(inout) :: guard
      integer, intent(in) :: step
      type(sg_array), target, intent(in) :: state(:)
      call keep(c_arm(guard%handle, int(step, c_int64_t), for_c(state), size(state, kind=c_size_t)))
   end subroutine

   integer function check(guard, step, state, stat)
      class(sg_guard), intent(inout) :: guard
      integer, intent(in) :: step
      type(sg_array), target, intent(in) :: state(:)
      integer, optional, intent(out) :: stat
      integer(c_int) :: verdict
      call tell(guard, c_check(guard%handle, int(step, c_int64_t), for_c(state), &
                               size(state, kind=c_size_t), verdict), stat)
      check = verdict
   end function

   !> Sets `step` to the last one that `state` has taken.
   subroutine restore(guard, state, step, stat)
      class(sg_guard), intent(inout) :: guard
      type(sg_array), target, intent(in) :: state(:)
      integer, intent(inout) :: step
      integer, optional, intent(out) :: stat
      integer(c_int64_t) :: saved
      saved = step
      call tell(guard, c_restore(guard%handle, for_c(state), size(state, kind=c_size_t), saved), stat)
      step = int(saved)
   end subroutine

   type(sg_report) function report(guard)
      class(sg_guard), intent(in) :: guard
      report = c_get_report(guard%handle)
   end function

   function summary(guard)
      class(sg_guard), intent(in) :: guard
      character(:), allocatable :: summary
      call copy_text(c_summary(guard%handle), summary)
   end function

   function message(guard)
      class(sg_guard), intent(in) :: guard
      character(:), allocatable :: message
      call copy_text(c_message(guard%handle), message)
      if (guard%refusal /= "") message = trim(guard%refusal)
   end function

   subroutine destroy(guard)
      class(sg_guard), intent(inout) :: guard
      call c_destroy(guard%handle)
      guard%handle = c_null_ptr
      guard%refusal = ""
      if (associated(guard%ranks)) deallocate (guard%ranks)
   end subroutine

   ! A pointer as the dummy makes the compiler refuse an array that is no target, whose address
   ! would mean nothing after the call.
   type(sg_array) function array_f32(name, u)
      character(*), intent(in) :: name
      real(c_float), pointer, intent(in) :: u(..)
      array_f32 = view_f32(name, u)
   end function

   type(sg_array) function array_f64(name, u)
      character(*), intent(in) :: name
      real(c_double), pointer, intent(in) :: u(..)
      array_f64 = view_f64(name, u)
   end function

   type(sg_array) function view_f32(name, u) result(view)
      character(*), intent(in) :: name
      real(c_float), target :: u(..)
      include "view.inc"
   end function

   type(sg_array) function view_f64(name, u) result(view)
      character(*), intent(in) :: name
      real(c_double), target :: u(..)
      include "view.inc"
   end function

   impure elemental type(c_array) function for_c(array)
      type(sg_array), target, intent(in) :: array
      for_c = array%cells
      for_c%name = c_loc(array%name)
   end function

   pure function terminated(text)
      character(*), intent(in) :: text
      character(len_trim(text) + 1) :: terminated
      terminated = trim(text)//c_null_char
   end function

   subroutine copy_text(from, to)
      type(c_ptr), intent(in) :: from
      character(:), allocatable, intent(out) :: to
      character(kind=c_char), pointer :: letters(:)
      call c_f_pointer(from, letters, [c_strlen(from)])
      allocate (character(size(letters)) :: to)
      to = transfer(letters, to)
   end subroutine

   !> The guard keeps the status for a later `tell`.
   subroutine keep(status)
      integer(c_int), intent(in) :: status
      if (status /= SG_OK) return
   end subroutine

   subroutine tell(guard, status, stat)
      class(sg_guard), intent(in) :: guard
      integer(c_int), intent(in) :: status
      integer, optional, intent(out) :: stat
      character(:), allocatable :: text
      if (present(stat)) then
         stat = status
      else if (status /= SG_OK) then
         text = "stencilguard: "//guard%message()
         error stop text
      end if
   end subroutine

end module
