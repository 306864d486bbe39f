// Each kernel has one kind of address. `kernels SIZE SWEEPS` prints a hash of every array.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KERNEL __attribute__((noinline)) void

KERNEL kernel_plain(long n, double *restrict to, const double *restrict from) {
#pragma omp parallel for
    for (long i = 1; i < n - 1; i++)
        for (long j = 1; j < n - 1; j++)
            to[i * n + j] = 0.2 * (from[i * n + j] + from[i * n + j - 1] + from[i * n + j + 1] +
                                   from[(i - 1) * n + j] + from[(i + 1) * n + j]);
}

KERNEL kernel_tiled(int n, double (*to)[n], double (*from)[n]) {
    for (int top = 1; top < n - 1; top += 8)
        for (int left = 1; left < n - 1; left += 12)
            for (int i = top; i < top + 8 && i < n - 1; i++)
                for (int j = left; j < left + 12 && j < n - 1; j++)
                    to[i][j] = 0.2 * (from[i][j] + from[i][j - 1] + from[i][j + 1] + from[i - 1][j] +
                                      from[i + 1][j]);
}

KERNEL kernel_columns(int n, double (*u)[n]) {
    for (int j = 0; j < n; j++)
        for (int i = n - 2; i >= 0; i--) u[i][j] = 0.75 * u[i][j] + 0.25 * u[i + 1][j];
}

KERNEL kernel_indirect(int count, double *restrict to, const double *restrict from,
                       const int *restrict order) {
#pragma clang loop vectorize(enable)
    for (int i = 0; i < count; i++) to[order[i]] = from[order[count - 1 - i]] + 0.125 * from[i];
}

KERNEL kernel_masked(int count, double *restrict to, const double *restrict from,
                     const int *restrict order) {
    for (int i = 0; i < count; i++)
        if (order[i] % 3) to[i] += 0.5 * from[i];
}

struct cell {
    struct cell *next;
    struct { float weight; double values[3]; } faces[2];
};

KERNEL kernel_list(struct cell *cell, double *even, double *odd) {
    for (int i = 0; cell->next; cell = cell->next, i++) {
        double *chosen = cell->faces[0].weight > 2 ? even : odd;
        chosen[i] += cell->faces[i % 2].values[i % 3];
        cell->faces[1] = cell->next->faces[0];
    }
}

static void show(const void *bytes, size_t size) {
    uint64_t hash = 0;
    for (size_t i = 0; i < size; i++) hash = (hash ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3;
    printf("%016llx\n", (unsigned long long)hash);
}

int main(int words, char **word) {
    if (words != 3) return 2;
    int n = atoi(word[1]), count = n * n, *order = malloc(count * sizeof *order);
    double *u = malloc(count * sizeof *u), *v = malloc(count * sizeof *v), *w = calloc(count, sizeof *w);
    struct cell *cells = calloc(n + 1, sizeof *cells);
    for (int i = 0; i < count; i++) u[i] = v[i] = i * 7919L % 1009, order[i] = i * 10007L % count;
    for (int i = 0; i < n; i++) {
        cells[i].next = &cells[i + 1], cells[i].faces[0].weight = i % 5;
        memcpy(cells[i].faces[0].values, u + 3 * i, sizeof cells->faces->values);
    }
    for (int sweeps = atoi(word[2]); sweeps--;) {
        kernel_plain(n, v, u);
        kernel_tiled(n, (void *)u, (void *)v);
        kernel_columns(n, (void *)u);
        kernel_indirect(count, w, u, order);
        kernel_masked(count, u, w, order);
        kernel_list(cells, u, v);
    }
    show(u, count * sizeof *u), show(v, count * sizeof *v), show(w, count * sizeof *w);
}
