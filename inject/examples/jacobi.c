// A subject for campaigns on programs: `jacobi SIZE SWEEPS` relaxes a square grid and prints a checksum.
#include <stdio.h>
#include <stdlib.h>

__attribute__((noinline)) void sweep(int n, double *restrict to, const double *restrict from) {
    for (int i = 1; i < n - 1; i++)
        for (int j = i * n + 1; j < i * n + n - 1; j++)
            to[j] = 0.2 * (from[j] + from[j - 1] + from[j + 1] + from[j - n] + from[j + n]);
}

int main(int count, char **arguments) {
    if (count != 3) return fputs("usage: jacobi SIZE SWEEPS\n", stderr), 2;
    int n = atoi(arguments[1]), sweeps = atoi(arguments[2]);
    double *u[2] = {calloc(n * n, sizeof(double)), calloc(n * n, sizeof(double))}, sum = 0;
    for (int i = 0; i < n * n; i++) u[0][i] = u[1][i] = i % 17;
    for (int s = 0; s < sweeps; s++) sweep(n, u[1 - s % 2], u[s % 2]);
    for (int i = 0; i < n * n; i++) sum += u[sweeps % 2][i] * (i % 5 + 1);
    printf("%.17g\n", sum);
}
