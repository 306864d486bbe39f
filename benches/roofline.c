/* The ceilings of one core: multiply-adds in registers, and `a += s * b` from each level of memory.
   Build it with -O3 -march=native -mprefer-vector-width=512 -fopenmp. */

#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { LANES = 96, HUGE_PAGE = 2 << 20, LARGEST = 512 << 20 };
static volatile double factor = 1e-9;

static double gigaflops(void) {
    double sums[LANES], s = factor, began = omp_get_wtime();
    long rounds = 30000000;
    for (int lane = 0; lane < LANES; lane++) sums[lane] = lane;
    for (long round = 0; round < rounds; round++)
        for (int lane = 0; lane < LANES; lane++) sums[lane] = sums[lane] * s + s;
    for (int lane = 0; lane < LANES; lane++) factor += 0 * sums[lane];
    return 2e-9 * LANES * rounds / (omp_get_wtime() - began);
}

/* Each value counts for 24 bytes: two are read and one is written. */
static double gigabytes(double *restrict a, const double *restrict b, long count) {
    long rounds = 4L * LARGEST / 8 / count;
    double began = omp_get_wtime();
    for (long round = 0; round < rounds; round++) {
        double s = factor;
        for (long i = 0; i < count; i++) a[i] += s * b[i];
    }
    return 24e-9 * count * rounds / (omp_get_wtime() - began);
}

int main(void) {
    double *values = aligned_alloc(HUGE_PAGE, LARGEST);
    madvise(values, LARGEST, MADV_HUGEPAGE);
    for (long i = 0; i < LARGEST / 8; i++) values[i] = 1;
    printf("%.0f GFLOP/s\n", gigaflops());
    long sizes[] = {16 << 10, 512 << 10, 4 << 20, 16 << 20, LARGEST};
    for (int i = 0; i < 5; i++) {
        long count = sizes[i] / 16;
        printf("%6ld KiB: %.0f GB/s\n", sizes[i] >> 10, gigabytes(values, values + count, count));
    }
}
