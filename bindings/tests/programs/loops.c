// Loops as C programs have them.

#define _DEFAULT_SOURCE
#include <float.h>
#include <math.h>
#include <sys/mman.h>

#include "cases.h"

#ifdef SINGLE
typedef float real;
#define TYPE SG_F32
#define SMALLEST FLT_MIN
#define FAULT 1e4f
#else
typedef double real;
#define TYPE SG_F64
#define SMALLEST DBL_MIN
#define FAULT 1e-4
#endif

enum { NI = 20, NJ = 27, PITCH = 40, STEPS = 60, PADDING = -777 };

// Ghost columns on both sides, each value beside one of another field, and padding after each row.
typedef real Plate[NI][PITCH][2];
static const char *FLOW = "0.5*u + 0.25*u[0,-1] + 0.125*u[0,1] + 0.1*u[1,0] + 0.025*u[-1,0]";
static const sg_options FLOW_OPTIONS = {.boundary = "fixed, periodic", .ghosts = {{0}, {1, 1}}, .lookahead = 10};

static sg_array plate(Plate u) { return (sg_array){"u", u, TYPE, {NI, NJ + 2}, {2 * PITCH, 2}}; }

static void fill(Plate u, real scale) {
    for (int i = 0; i < NI; i++)
        for (int j = 0; j < PITCH; j++) {
            u[i][j][0] = j < NJ + 2 ? scale * (1 + (i * i + 3 * ((j + NJ - 1) % NJ)) % 7) : PADDING;
            u[i][j][1] = PADDING;
        }
}

// It refreshes the ghost cells last, so a replay needs them back.
static __attribute__((noinline)) void flow(Plate u) {
    Plate old;
    memcpy(old, u, sizeof old);
    for (int i = 1; i < NI - 1; i++) {
        for (int j = 1; j <= NJ; j++)
            u[i][j][0] = (real)0.5 * old[i][j][0] + (real)0.25 * old[i][j - 1][0] + (real)0.125 * old[i][j + 1][0] +
                         (real)0.1 * old[i + 1][j][0] + (real)0.025 * old[i - 1][j][0];
        u[i][0][0] = u[i][NJ][0], u[i][NJ + 1][0] = u[i][1][0];
    }
}

static bool is_after(Plate u, real scale, int steps) {
    Plate expected;
    fill(expected, scale);
    while (steps--) flow(expected);
    return !memcmp(u, expected, sizeof expected);
}

// Adds `fault` before step 35, `times` times.
static sg_guard *run_flow(Plate u, real scale, real fault, int times) {
    sg_guard *guard = sg_create(FLOW, &FLOW_OPTIONS);
    sg_array state = plate(u);
    fill(u, scale);
    sg_start(guard, 0, STEPS);
    for (sg_window w; sg_next(guard, &state, 1, &w);)
        for (int64_t step = w.start; step < w.end; step++) {
            if (step == 35 && times-- > 0) u[9][5][0] += fault;
            flow(u);
        }
    return guard;
}

enum { N = 90 };
typedef struct {
    real u[3][N], image[N];
    int outputs;
} Shot;

// Three levels in a ring, a coefficient, a source at a point, and an image that is rolled back.
static sg_report shoot(Shot *shot, real fault) {
    static real c[N];
    double series[STEPS];
    for (int i = 0; i < N; i++) c[i] = i < 50 ? 0.5 : 0.75;
    for (int n = 0; n < STEPS; n++) series[n] = (real)sin(0.3 * n);
    sg_guard *guard = sg_create("2*u - prev.u + r*c^2*(u[-1] + u[1] - 2*u)",
                                &(sg_options){.boundary = "fixed", .window_ends_every = 20});
    sg_constant(guard, "r", 0.5);
    sg_data(guard, &(sg_array){"c", c, TYPE, {N}});
    sg_point_source(guard, "u", (double[]){40}, 1, series, STEPS);
    sg_roll_back(guard, "image");
    sg_start(guard, 0, STEPS);
    for (sg_window w = {0};;) {
        sg_array state[] = {{"u", shot->u[w.end % 3], TYPE, {N}},
                            {"prev.u", shot->u[(w.end + 2) % 3], TYPE, {N}},
                            {"image", shot->image, TYPE, {N}}};
        if (!sg_next(guard, state, 3, &w)) break;
        shot->outputs += w.verified && w.end % 20 == 0;
        for (int64_t n = w.start; n < w.end; n++) {
            real *u = shot->u[n % 3], *old = shot->u[(n + 2) % 3], *next = shot->u[(n + 1) % 3];
            if (n == 35) u[45] += fault, fault = 0;
            for (int i = 1; i < N - 1; i++)
                next[i] = 2 * u[i] - old[i] + (real)0.5 * c[i] * c[i] * (u[i - 1] + u[i + 1] - 2 * u[i]);
            next[40] += (real)series[n];
            for (int i = 0; i < N; i++) shot->image[i] += next[i] * next[i];
        }
    }
    FINISH(guard);
    sg_report report = sg_get_report(guard);
    sg_destroy(guard);
    return report;
}

int main(int argc, char **argv) {
    static Plate u;
    sg_array state = plate(u);
    sg_guard *guard = NULL;
    bool found = false;
    CASE(clean_loop_on_a_strided_array_raises_no_alarm) {
        guard = run_flow(u, 1, 0, 0);
        FINISH(guard);
        CHECK(sg_get_report(guard).detections == 0 && is_after(u, 1, STEPS));
    }
    CASE(values_that_underflow_raise_no_alarm) {
#ifdef __FAST_MATH__
        volatile real tiny = SMALLEST;
        CHECK(tiny / 4 == 0);
#endif
        guard = run_flow(u, SMALLEST, 0, 0);
        FINISH(guard);
        CHECK(sg_get_report(guard).detections == 0);
    }
    CASE(fault_is_repaired) {
        guard = run_flow(u, 1, FAULT, 1);
        FINISH(guard);
        CHECK(sg_get_report(guard).rollbacks == 1 && is_after(u, 1, STEPS));
        CHECK(strstr(sg_summary(guard), "\nrepaired: steps 30..40, u["));
    }
    CASE(fault_that_comes_back_leaves_the_last_state_that_passed) {
        guard = run_flow(u, 1, FAULT, 99);
        CHECK(sg_finish(guard) == SG_CORRUPT);
        CHECK(sg_get_report(guard).steps == 30 && is_after(u, 1, 30));
    }
    CASE(replay_repeats_neither_an_image_nor_output) {
        static Shot clean, faulty;
        CHECK(shoot(&clean, 0).detections == 0 && shoot(&faulty, 100 * FAULT).rollbacks == 1);
        CHECK(clean.outputs == 3 && clean.image[45] > 0 && !memcmp(&clean, &faulty, sizeof clean));
    }
    CASE(loop_may_be_left_where_a_window_is_verified) {
        guard = sg_create(FLOW, &FLOW_OPTIONS);
        fill(u, 1);
        sg_start(guard, 0, STEPS);
        for (sg_window w; sg_next(guard, &state, 1, &w) && !(w.verified && w.end == 20);)
            for (int64_t step = w.start; step < w.end; step++) flow(u);
        FINISH(guard);
        CHECK(sg_get_report(guard).steps == 20 && is_after(u, 1, 20));
    }
    CASE(two_calls_catch_a_fault_and_restore) {
        guard = sg_create(FLOW, &FLOW_OPTIONS);
        sg_guarantee guarantee;
        sg_verdict verdict;
        int64_t step;
        fill(u, 1);
        CHECK(sg_plan(guard, &state, 1, &guarantee) == SG_OK && guarantee.lookahead == 10);
        sg_arm(guard, 0, &state, 1);
        flow(u);
        CHECK(sg_check(guard, 1, &state, 1, &verdict) == SG_OK && verdict == SG_VERDICT_CLEAN);
        flow(u), u[9][5][0] += FAULT;
        CHECK(sg_check(guard, 2, &state, 1, &verdict) == SG_OK && verdict == SG_VERDICT_CORRUPT);
        CHECK(sg_restore(guard, &state, 1, &step) == SG_OK && step == 1 && is_after(u, 1, 1));
        FINISH(guard);
        flow(u), u[9][5][0] += FAULT;
        CHECK(sg_check(guard, 2, &state, 1, &verdict) == SG_OK && verdict == SG_VERDICT_CORRUPT);
        CHECK(sg_finish(guard) == SG_CORRUPT && strstr(sg_message(guard), "not rolled back"));
    }
    CASE(changed_data_is_repaired_in_place_unless_its_page_is_read_only) {
        real *c = mmap(NULL, N * sizeof *c, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        for (int is_read_only = 0; is_read_only < 2; is_read_only++) {
            real v[N];
            for (int i = 0; i < N; i++) c[i] = 0.5, v[i] = 1 + i;
            sg_destroy(guard);
            guard = sg_create("c^2*u", &(sg_options){.lookahead = 4});
            sg_data(guard, &(sg_array){"c", c, TYPE, {N}});
            sg_start(guard, 0, 8);
            bool is_pending = true;
            for (sg_window w; sg_next(guard, &(sg_array){"u", v, TYPE, {N}}, 1, &w);)
                for (int64_t step = w.start; step < w.end; step++) {
                    if (step == 6 && is_pending) {
                        c[17] = 0.75, is_pending = false;
                        if (is_read_only) CHECK(mprotect(c, N * sizeof *c, PROT_READ) == 0);
                    }
                    for (int i = 0; i < N; i++) v[i] *= c[i] * c[i];
                }
            if (is_read_only)
                CHECK(sg_finish(guard) == SG_CORRUPT && strstr(sg_message(guard), "`c` changed at index [17]"));
            else
                CHECK(sg_finish(guard) == SG_OK && c[17] == (real)0.5 && v[17] == (real)18 / 65536);
        }
    }
    CASE(observer_goes_on_from_a_fault_and_does_not_vouch_for_the_result) {
        setenv("STENCILGUARD", "observe", 1);
        guard = run_flow(u, 1, FAULT, 1);
        CHECK(sg_finish(guard) == SG_CORRUPT && strstr(sg_message(guard), "not rolled back"));
        CHECK(sg_get_report(guard).steps == STEPS && !is_after(u, 1, STEPS));
    }
    sg_destroy(guard);
    return !found;
}
