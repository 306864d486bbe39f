/* stencilguard: catches silent data corruption in a stencil loop, and repairs it.
 *
 *     sg_guard *guard = sg_create("u + 0.25*(u[-1] + u[1] - 2*u)", &(sg_options){.boundary = "fixed"});
 *     sg_start(guard, 0, steps);
 *     for (sg_window w; sg_next(guard, &(sg_array){"u", u, SG_F64, {n}}, 1, &w);)
 *         for (int64_t step = w.start; step < w.end; step++) { ... }
 *     if (sg_finish(guard) != SG_OK) fputs(sg_message(guard), stderr);
 *     sg_destroy(guard);
 *
 * A guard keeps its first error. After that no call does anything, and each returns that error, so
 * it is enough to test `sg_finish`.
 *
 * A null pointer is refused. Any other must be valid for what is said of it, and the arrays of a
 * state must be writable and share no cell. */

#ifndef STENCILGUARD_H
#define STENCILGUARD_H

/* Generated from the library's source by `cargo run -p stencilguard-header`. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __GNUC__
#define SG_MUST_USE __attribute__((warn_unused_result))
#else
#define SG_MUST_USE
#endif

// How a call went. The first four are also the exit codes of the command line.
typedef enum {
  // All is well, repaired faults included.
  SG_OK = 0,
  // Another failure, such as an unstable scheme.
  SG_FAILED = 1,
  // An argument is wrong, or a call came out of order.
  SG_BAD_INPUT = 2,
  // A fault was detected and not repaired.
  SG_CORRUPT = 3,
  // The loop does not compute the update.
  SG_WRONG_KERNEL = 4,
} sg_status;

// What an all-reduce makes of the ranks' values.
typedef enum {
  // `MPI_SUM`.
  SG_SUM,
  // `MPI_MAX`.
  SG_MAX,
} sg_reduction;

// The result of a check.
typedef enum {
  // It has passed, and the next window is armed.
  SG_VERDICT_CLEAN,
  // Only a replay can tell whether there is a fault: call `sg_restore`, and repeat the steps.
  // Otherwise `sg_finish` fails, unless the guard's own recomputation agrees with the state.
  SG_VERDICT_SUSPECT,
  // Call `sg_restore` and repeat the steps, or stop.
  SG_VERDICT_CORRUPT,
} sg_verdict;

// The type of an array's values.
typedef enum {
  // `float`.
  SG_F32 = 32,
  // `double`.
  SG_F64 = 64,
} sg_type;

// The shape of the probes.
typedef enum {
  // Sums, which leave no cell and no step out.
  SG_SUMMED,
  // Single cells.
  SG_POINT,
  // Both at once.
  SG_BOTH,
} sg_probes;

// A guard. One thread at a time may use it.
typedef struct sg_guard sg_guard;

// What is asked of a guard. Zero or null is the default of each member.
typedef struct {
  // "zero", "fixed", "mirror", "odd" or "periodic"; or one for each axis, as in "periodic,
  // odd/zero". A loop over the interior only is "fixed".
  const char *boundary;
  // The least number of guaranteed bits.
  int bits;
  // The least share of cells and steps on which they hold.
  double coverage;
  // The steps that a probe looks ahead.
  int64_t lookahead;
  // The relative error of the loop's constants, if it rounds them. It costs bits.
  double tolerance;
  // A window ends at each multiple of this many steps, for output.
  int64_t window_ends_every;
  // The length of the run. `sg_start` tells it too.
  int64_t steps;
  // The ghost cells before and after each axis. They are rolled back, and not checked.
  size_t ghosts[3][2];
  // An `sg_probes`.
  int probes;
  // Never replay a window just because its rounding is unusual.
  bool no_tripwire;
  // The guard's own threads. By default there is one for each processor that the caller may use.
  int threads;
  // A file to which each detection is appended, as a line of JSON.
  const char *log;
} sg_options;

// An array of the caller's. For a dense one, write `{"u", u, SG_F64, {ni, nj}}`.
typedef struct {
  // Its name in the update, such as "u" or "prev.u". Null stands for the first field.
  const char *name;
  // Its first cell, which is a ghost cell if it has any.
  void *data;
  // An `sg_type`. All arrays of a guard have the same.
  int type;
  // The lengths of its axes with their ghost cells, and zero for the axes that it lacks.
  size_t shape[3];
  // From one cell to the next along each axis, in values. All zero means dense and row-major.
  ptrdiff_t strides[3];
} sg_array;

// Combines `count` values of all ranks in place, and returns 0 if it could. It runs on the thread
// that calls the guard, and must not call that itself.
typedef int (*sg_all_reduce)(int64_t *values, int count, sg_reduction reduction, void *context);

// The steps that the loop is to take next: from `start` up to, but without, `end`.
//
// They may be none. Then `end` is the step of the state that the arrays hold, or are about to get
// back, so a loop that picks its buffers by the step can pass `u[window.end % 2]`.
typedef struct {
  // The first step, counted from 0.
  int64_t start;
  // The one after the last.
  int64_t end;
  // Whether the state after `end` steps has just passed. That is said once for each window, and
  // with no steps to take. It is the place for output, and to leave the loop early.
  bool verified;
} sg_window;

// What a guard promises: one value that changes by more than 2^-bits of its field's scale, at a
// covered cell and step, is caught or fades below that size.
typedef struct {
  // The guaranteed bits. Below 10 they do not vouch for a result by themselves.
  int bits;
  // The share of cells and steps that is covered.
  double coverage;
  // The most steps between two checks.
  int64_t lookahead;
} sg_guarantee;

// What the last run has found.
typedef struct {
  // The step of the last state that passed.
  int64_t steps;
  // The windows that passed.
  int64_t windows;
  // The faults.
  int64_t detections;
  // How often a window was run again because of one.
  int64_t rollbacks;
  // How often a window was run again only to settle a suspicion.
  int64_t replays;
} sg_report;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Makes a guard for a loop that sets `u` to `update` in each step, or for coupled fields as in
// "v = ...; p = ...". `options` may be null. The result is never null, but may hold an error.
sg_guard *sg_create(const char *update, const sg_options *options);

// Gives a number that the update names.
sg_status sg_constant(sg_guard *guard, const char *name, double value);

// Gives a coefficient or a source that the update names. It is not copied, so it must last as long
// as the guard and not change. One value that does change is repaired in place if the memory is
// writable. Between runs or checks, a source can be replaced by another array.
sg_status sg_data(sg_guard *guard, const sg_array *array);

// Says that the loop adds `series[n]` to `field` after the update of step `n`, at the point whose
// `axes` coordinates, in cells from 0, are `at`. The `count` values are copied.
sg_status sg_point_source(sg_guard *guard,
                          const char *field,
                          const double *at,
                          size_t axes,
                          const double *series,
                          size_t count);

// Names another array of the state, such as an image that the loop adds to. It is rolled back with
// the fields, and checked between windows.
sg_status sg_roll_back(sg_guard *guard, const char *name);

// Says that the arrays are one rank's part of a grid of shape `whole`, whose cell `offset` is their
// first that is no ghost. Both have `axes` numbers. Walls and points are then those of the whole
// grid, and all ranks must make the same calls.
sg_status sg_part(sg_guard *guard,
                  const size_t *whole,
                  const size_t *offset,
                  size_t axes,
                  sg_all_reduce all_reduce,
                  void *context);

// Begins a run through the steps from `start` up to, but without, `end`.
sg_status sg_start(sg_guard *guard, int64_t start, int64_t end);

// Checks the `count` arrays of `state` as the last window has left them, rolls them back if need
// be, and sets `window`. Returns false at the end of the run, or on an error.
//
// The same steps may come again, so the loop must have no effect outside the state. The arrays are
// used only during this call, and may be other buffers each time.
bool sg_next(sg_guard *guard, const sg_array *state, size_t count, sg_window *window);

// Ends the run, and returns `SG_OK` only if the state can be trusted as far as the guarantee goes.
// After `SG_CORRUPT` it is the last one that passed, unless the message says that that is
// corrupt too, or that a corrupt or suspect state was not rolled back: by an observer, or after
// `sg_check`.
SG_MUST_USE sg_status sg_finish(sg_guard *guard);

// Trusts `state` as it is after `step` steps, and saves it.
sg_status sg_arm(sg_guard *guard, int64_t step, const sg_array *state, size_t count);

// Judges `state` as it is after `step` steps, at most a lookahead after the last check. On an
// error the verdict is `SG_VERDICT_CORRUPT`.
SG_MUST_USE
sg_status sg_check(sg_guard *guard,
                   int64_t step,
                   const sg_array *state,
                   size_t count,
                   sg_verdict *verdict);

// Puts the last trusted state back into `state`, and sets `step` to the one to resume from.
SG_MUST_USE
sg_status sg_restore(sg_guard *guard,
                     const sg_array *state,
                     size_t count,
                     int64_t *step);

// Plans for a state of this shape, type and order, unless the guard has, and sets `guarantee`.
// `sg_next` and `sg_arm` plan by themselves.
sg_status sg_plan(sg_guard *guard, const sg_array *state, size_t count, sg_guarantee *guarantee);

// The counts of the last run, also after an error. They are zero for a null guard.
sg_report sg_get_report(const sg_guard *guard);

// The guarantee in words, a line for each detection of the last run or check, and one with the
// sensitivity of a tripwire that has widened. The text lasts until the next call of this function.
const char *sg_summary(sg_guard *guard);

// The message of the guard's error, or "" if it has none. It lives as long as the guard.
const char *sg_message(const sg_guard *guard);

// Frees the guard, which may be null. It touches none of the caller's arrays.
void sg_destroy(sg_guard *guard);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* STENCILGUARD_H */
