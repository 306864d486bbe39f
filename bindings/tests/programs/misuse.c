// Bad input, and other ways for a call to fail.

#define _DEFAULT_SOURCE
#include <math.h>
#include <sys/resource.h>

#include "cases.h"

static const char *HEAT = "u + 0.2*(u[-1,0] + u[1,0] + u[0,-1] + u[0,1] - 4*u)";
static double u[12][16];
static const sg_array GOOD = {"u", u, SG_F64, {12, 16}};

static sg_guard *started(sg_options options) {
    sg_guard *guard = sg_create(HEAT, &options);
    sg_start(guard, 0, 8);
    return guard;
}

static sg_guard *fresh(void) { return started((sg_options){0}); }

static void failed(sg_guard *guard, sg_status status, const char *words) {
    if (sg_finish(guard) != status || !strstr(sg_message(guard), words)) {
        printf("expected %d and \"%s\", not \"%s\"\n", status, words, sg_message(guard));
        exit(1);
    }
    sg_destroy(guard);
}

// Makes `call` on a guard that it knows as `g`.
#define REFUSED(guard, call, words)                                                                \
    do {                                                                                           \
        sg_guard *g = guard;                                                                       \
        int outcome = call;                                                                        \
        (void)outcome;                                                                             \
        failed(g, SG_BAD_INPUT, words);                                                            \
    } while (0)

static bool next(sg_guard *guard, sg_array array) { return sg_next(guard, &array, 1, &(sg_window){0}); }

static sg_guard *in_a_window(void) {
    sg_guard *guard = fresh();
    CHECK(next(guard, GOOD));
    return guard;
}

static int break_down(int64_t *values, int count, sg_reduction how, void *context) { return 1; }

static long peak_kilobytes(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

int main(int argc, char **argv) {
    sg_verdict verdict;
    int64_t step;
    size_t whole[] = {12, 16}, origin[] = {0, 0};
    bool found = false;
    CASE(null_pointers_are_named) {
        REFUSED(NULL, next(g, GOOD), "`guard` is a null pointer");
        REFUSED(sg_create(NULL, NULL), 0, "`update` is a null pointer");
        REFUSED(fresh(), next(g, (sg_array){"u", NULL, SG_F64, {12, 16}}), "`u` is a null pointer");
        REFUSED(fresh(), sg_next(g, NULL, 1, &(sg_window){0}), "`state`");
        REFUSED(fresh(), sg_next(g, &GOOD, 1, NULL), "`window`");
        REFUSED(fresh(), sg_plan(g, &GOOD, 1, NULL), "`guarantee`");
        REFUSED(fresh(), sg_check(g, 1, &GOOD, 1, NULL), "`verdict`");
        REFUSED(fresh(), sg_restore(g, &GOOD, 1, NULL), "`step`");
        REFUSED(fresh(), sg_constant(g, NULL, 1), "`name`");
        REFUSED(fresh(), sg_roll_back(g, NULL), "`name`");
        REFUSED(fresh(), sg_data(g, NULL), "`array`");
        REFUSED(fresh(), sg_point_source(g, "u", u[0], 2, NULL, 8), "`series`");
        REFUSED(fresh(), sg_part(g, whole, NULL, 2, break_down, NULL), "`offset`");
        REFUSED(fresh(), sg_part(g, whole, origin, 2, NULL, NULL), "`all_reduce`");
        CHECK(sg_get_report(NULL).steps == 0 && !*sg_summary(NULL));
    }
    CASE(wrong_shapes_are_named) {
        REFUSED(fresh(), next(g, (sg_array){"u", u, SG_F64}), "the `shape` of `u`");
        REFUSED(fresh(), next(g, (sg_array){"u", u, SG_F64, {0, 16}}), "`u` has shape [0, 16]");
        REFUSED(fresh(), next(g, (sg_array){"u", u, SG_F64, {-1, -1}}), "`u` has shape");
        REFUSED(fresh(), next(g, (sg_array){"u", u, SG_F64, {192}}), "`u` lies on a grid of shape [192]");
        REFUSED(in_a_window(), next(g, (sg_array){"u", u, SG_F64, {16, 12}}), "`u` has shape [16, 12]");
        REFUSED(started((sg_options){.ghosts = {{6, 6}}}), next(g, GOOD), "`ghosts`");
    }
    CASE(wrong_types_are_named) {
        REFUSED(fresh(), next(g, (sg_array){"u", u, 8, {12, 16}}), "the `type` of `u` is 8");
        REFUSED(in_a_window(), next(g, (sg_array){"u", u, SG_F32, {12, 16}}), "`u` holds f32");
        REFUSED(fresh(), next(g, (sg_array){"u", (char *)u + 1, SG_F64, {11, 16}}), "`u` is not aligned");
    }
    CASE(wrong_strides_are_named) {
        REFUSED(fresh(), next(g, (sg_array){"u", u, SG_F64, {12, 16}, {15, 1}}), "`u` has strides [15, 1]");
        REFUSED(fresh(), next(g, (sg_array){"u", u, SG_F64, {12, 16}, {16, 0}}), "`u` has strides");
        REFUSED(fresh(), next(g, (sg_array){"u", u, SG_F64, {12, 16}, {PTRDIFF_MIN, 1}}), "`u` has strides");
    }
    CASE(wrong_names_and_values_are_named) {
        REFUSED(fresh(), next(g, (sg_array){"v", u, SG_F64, {12, 16}}), "`u` is missing");
        REFUSED(fresh(), sg_next(g, (sg_array[]){GOOD, GOOD}, 2, &(sg_window){0}), "one address");
        REFUSED(sg_create("u*u[1,0]", NULL), sg_arm(g, 0, &GOOD, 1), "`update`");
        REFUSED(sg_create("c*u[1,0]", NULL), sg_arm(g, 0, &GOOD, 1), "`c`");
        REFUSED(sg_create("\xff", NULL), 0, "`update` is not UTF-8");
        REFUSED(started((sg_options){.boundary = "open"}), next(g, GOOD), "`boundary`");
        REFUSED(started((sg_options){.boundary = "zero,zero,zero"}), next(g, GOOD), "`boundary`");
        REFUSED(started((sg_options){.lookahead = -1}), 0, "`lookahead` is -1");
        REFUSED(started((sg_options){.probes = 7}), 0, "`probes` is 7");
        REFUSED(started((sg_options){.bits = 99}), next(g, GOOD), "99 bits");
        REFUSED(sg_create(HEAT, NULL), sg_start(g, 5, 2), "`start` is 5");
        REFUSED(fresh(), (sg_point_source(g, "u", u[0], 2, u[0], 7), next(g, GOOD)), "`series` has 7");
        u[3][3] = NAN;
        REFUSED(sg_create(HEAT, NULL), sg_arm(g, 0, &GOOD, 1), "`u` holds an infinity or a NaN");
    }
    CASE(calls_out_of_order_are_named) {
        REFUSED(sg_create(HEAT, NULL), next(g, GOOD), "call `start` before `next`");
        REFUSED(sg_create(HEAT, NULL), sg_check(g, 1, &GOOD, 1, &verdict), "`arm`");
        REFUSED(sg_create(HEAT, NULL), sg_restore(g, &GOOD, 1, &step), "`arm`");
        REFUSED(in_a_window(), sg_start(g, 0, 8), "`start` came during a run");
        REFUSED(in_a_window(), sg_arm(g, 0, &GOOD, 1), "`arm` came during a run");
        REFUSED(in_a_window(), sg_constant(g, "r", 1), "`constant` comes too late");
        REFUSED(in_a_window(), 0, "`finish` came within a window");
    }
    CASE(loop_that_is_not_the_update_is_no_soft_error) {
        sg_guard *guard = fresh();
        u[5][7] = 1;
        while (next(guard, GOOD)) {}
        failed(guard, SG_WRONG_KERNEL, "the loop is not this stencil");
    }
    CASE(guard_may_be_destroyed_within_a_window_after_its_arrays) {
        sg_guard *guard = fresh();
        double *gone = calloc(1 << 20, 1);
        CHECK(next(guard, (sg_array){"u", gone, SG_F64, {12, 16}}));
        // So large a block goes back to the system, and to touch it would crash.
        free(gone);
        sg_destroy(guard);
    }
    CASE(failed_all_reduce_is_an_error) {
        sg_guard *guard = fresh();
        sg_part(guard, whole, origin, 2, break_down, NULL);
        CHECK(!next(guard, GOOD));
        failed(guard, SG_FAILED, "`all_reduce`");
    }
    CASE(panic_for_lack_of_memory_is_an_error) {
        CHECK(!setrlimit(RLIMIT_AS, &(struct rlimit){1 << 30, 1 << 30}));
        sg_guard *guard = started((sg_options){.threads = 1, .lookahead = 1});
        sg_plan(guard, &(sg_array){"u", u, SG_F64, {1 << 14, 1 << 14}}, 1, &(sg_guarantee){0});
        failed(guard, SG_FAILED, "memory");
    }
    CASE(guard_keeps_one_copy_of_the_state_and_none_of_the_data) {
        enum { N = 2048, BYTES = 8 * N * N };
        void *large = memset(malloc(BYTES), 1, BYTES), *source = memset(malloc(BYTES), 1, BYTES);
        long before = peak_kilobytes();
        sg_guard *guard = sg_create("0.5*u[0,1] + f", &(sg_options){.lookahead = 1, .threads = 1});
        sg_data(guard, &(sg_array){"f", source, SG_F64, {N, N}});
        CHECK(sg_arm(guard, 0, &(sg_array){"u", large, SG_F64, {N, N}}, 1) == SG_OK);
        CHECK(peak_kilobytes() - before < 1.6 * BYTES / 1024);
    }
    return !found;
}
