! The functions of stencilguard.h, and `strlen`.
interface
   type(c_ptr) function c_create(update, options) bind(c, name="sg_create")
      import
      character(kind=c_char), intent(in) :: update(*)
      type(c_options), intent(in) :: options
   end function

   integer(c_int) function c_constant(guard, name, value) bind(c, name="sg_constant")
      import
      type(c_ptr), value :: guard
      character(kind=c_char), intent(in) :: name(*)
      real(c_double), value :: value
   end function

   integer(c_int) function c_data(guard, array) bind(c, name="sg_data")
      import
      type(c_ptr), value :: guard
      type(c_array), intent(in) :: array
   end function

   integer(c_int) function c_point_source(guard, field, at, axes, series, count) &
      bind(c, name="sg_point_source")
      import
      type(c_ptr), value :: guard
      character(kind=c_char), intent(in) :: field(*)
      real(c_double), intent(in) :: at(*), series(*)
      integer(c_size_t), value :: axes, count
   end function

   integer(c_int) function c_roll_back(guard, name) bind(c, name="sg_roll_back")
      import
      type(c_ptr), value :: guard
      character(kind=c_char), intent(in) :: name(*)
   end function

   integer(c_int) function c_part(guard, whole, offset, axes, all_reduce, context) &
      bind(c, name="sg_part")
      import
      type(c_ptr), value :: guard, context
      integer(c_size_t), intent(in) :: whole(*), offset(*)
      integer(c_size_t), value :: axes
      type(c_funptr), value :: all_reduce
   end function

   integer(c_int) function c_plan(guard, state, count, guarantee) bind(c, name="sg_plan")
      import
      type(c_ptr), value :: guard
      type(c_array), intent(in) :: state(*)
      integer(c_size_t), value :: count
      type(sg_guarantee), intent(inout) :: guarantee
   end function

   integer(c_int) function c_start(guard, start, end) bind(c, name="sg_start")
      import
      type(c_ptr), value :: guard
      integer(c_int64_t), value :: start, end
   end function

   logical(c_bool) function c_next(guard, state, count, window) bind(c, name="sg_next")
      import
      type(c_ptr), value :: guard
      type(c_array), intent(in) :: state(*)
      integer(c_size_t), value :: count
      type(c_window), intent(inout) :: window
   end function

   integer(c_int) function c_finish(guard) bind(c, name="sg_finish")
      import
      type(c_ptr), value :: guard
   end function

   integer(c_int) function c_arm(guard, step, state, count) bind(c, name="sg_arm")
      import
      type(c_ptr), value :: guard
      integer(c_int64_t), value :: step
      type(c_array), intent(in) :: state(*)
      integer(c_size_t), value :: count
   end function

   integer(c_int) function c_check(guard, step, state, count, verdict) bind(c, name="sg_check")
      import
      type(c_ptr), value :: guard
      integer(c_int64_t), value :: step
      type(c_array), intent(in) :: state(*)
      integer(c_size_t), value :: count
      integer(c_int), intent(out) :: verdict
   end function

   integer(c_int) function c_restore(guard, state, count, step) bind(c, name="sg_restore")
      import
      type(c_ptr), value :: guard
      type(c_array), intent(in) :: state(*)
      integer(c_size_t), value :: count
      integer(c_int64_t), intent(inout) :: step
   end function

   type(sg_report) function c_get_report(guard) bind(c, name="sg_get_report")
      import
      type(c_ptr), value :: guard
   end function

   type(c_ptr) function c_summary(guard) bind(c, name="sg_summary")
      import
      type(c_ptr), value :: guard
   end function

   type(c_ptr) function c_message(guard) bind(c, name="sg_message")
      import
      type(c_ptr), value :: guard
   end function

   subroutine c_destroy(guard) bind(c, name="sg_destroy")
      import
      type(c_ptr), value :: guard
   end subroutine

   integer(c_size_t) function c_strlen(text) bind(c, name="strlen")
      import
      type(c_ptr), value :: text
   end function
end interface
