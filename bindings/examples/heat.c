// A plain heat loop under guard. A bit flips in it once, and the guard repairs that.
//
//     cc -O2 heat.c $(pkg-config --cflags --libs stencilguard)

#include <stdio.h>
#include <string.h>

#include <stencilguard.h>

enum { N = 128, STEPS = 500 };

static void diffuse(double u[N][N], double next[N][N]) {
    for (int i = 1; i < N - 1; i++)
        for (int j = 1; j < N - 1; j++)
            next[i][j] = u[i][j] + 0.2 * (u[i - 1][j] + u[i + 1][j] + u[i][j - 1] + u[i][j + 1] - 4 * u[i][j]);
}

static void flip_once(double *cell) {
    static bool has_flipped;
    uint64_t bits;
    memcpy(&bits, cell, sizeof bits);
    bits ^= has_flipped ? 0 : UINT64_C(1) << 40;
    memcpy(cell, &bits, sizeof bits);
    has_flipped = true;
}

int main(void) {
    static double a[N][N], b[N][N];
    double(*u)[N] = a, (*next)[N] = b;
    for (int i = 0; i < N; i++)
        for (int j = 0; j < N; j++) u[i][j] = next[i][j] = 1 + i * j % 17 / 17.0;

    sg_guard *guard = sg_create("u + 0.2*(u[-1,0] + u[1,0] + u[0,-1] + u[0,1] - 4*u)",
                                &(sg_options){.boundary = "fixed", .bits = 24});
    sg_start(guard, 0, STEPS);
    for (sg_window w; sg_next(guard, &(sg_array){"u", u, SG_F64, {N, N}}, 1, &w);)
        for (int64_t step = w.start; step < w.end; step++) {
            if (step == 300) flip_once(&u[12][7]);
            diffuse(u, next);
            double(*old)[N] = u;
            u = next, next = old;
        }
    sg_status status = sg_finish(guard);

    puts(status == SG_OK ? sg_summary(guard) : sg_message(guard));
    sg_destroy(guard);
    return status;
}
