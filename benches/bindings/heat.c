// usage: heat UPDATE AXES N STEPS LOOKAHEAD. Prints the bits, the lookahead, the steps taken, and
// the seconds of planning, of those steps and of the whole run.

#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#include <stencilguard.h>

static void plate(long n, const double *restrict u, double *restrict next) {
#pragma omp parallel for
    for (long i = 1; i < n - 1; i++)
        for (long c = i * n + 1; c < (i + 1) * n - 1; c++)
            next[c] = u[c] + 0.2 * (u[c - n] + u[c + n] + u[c - 1] + u[c + 1] - 4 * u[c]);
}

static void cube(long n, const double *restrict u, double *restrict next) {
#pragma omp parallel for
    for (long i = 1; i < n - 1; i++)
        for (long j = 1; j < n - 1; j++)
            for (long c = (i * n + j) * n + 1; c < (i * n + j + 1) * n - 1; c++)
                next[c] = u[c] + 0.1 * (u[c - n * n] + u[c + n * n] + u[c - n] + u[c + n] + u[c - 1] + u[c + 1] - 6 * u[c]);
}

int main(int argc, char **argv) {
    if (argc != 6) return 2;
    long is_cube = atol(argv[2]) == 3, n = atol(argv[3]), steps = atol(argv[4]), taken = 0;
    long cells = n * n * (is_cube ? n : 1);
    double *u = malloc(8 * cells), *next = malloc(8 * cells), stepping = 0;
    for (long c = 0; c < cells; c++) u[c] = next[c] = 1 + c % 17 / 17.0;

    sg_guard *guard = sg_create(argv[1], &(sg_options){.boundary = "fixed", .steps = steps, .lookahead = atol(argv[5])});
    sg_array state = {"u", u, SG_F64, {n, n, is_cube ? n : 0}};
    sg_guarantee guarantee;
    double began = omp_get_wtime();
    sg_plan(guard, &state, 1, &guarantee);
    double planned = omp_get_wtime();
    sg_start(guard, 0, steps);
    for (sg_window w; sg_next(guard, &state, 1, &w); state.data = u) {
        stepping -= omp_get_wtime();
        for (int64_t step = w.start; step < w.end; step++, taken++) {
            (is_cube ? cube : plate)(n, u, next);
            double *old = u;
            u = next, next = old;
        }
        stepping += omp_get_wtime();
    }
    if (sg_finish(guard) != SG_OK) return fputs(sg_message(guard), stderr), 1;
    printf("%d %ld %ld %g %g %g\n", guarantee.bits, (long)guarantee.lookahead, taken, planned - began, stepping,
           omp_get_wtime() - planned);
}
