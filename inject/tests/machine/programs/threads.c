// Four threads add 1 a given number of times each.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static long steps;

static inline __attribute__((always_inline)) double increment(double sum) { return sum + 1; }

static void *work(void *sum) {
    for (long step = 0; step < steps; step++) *(volatile double *)sum = increment(*(double *)sum);
    return 0;
}

int main(int count, char **arguments) {
    pthread_t threads[4];
    static double sums[4][16];
    steps = atol(arguments[1]);
    for (int i = 0; i < 4; i++) pthread_create(&threads[i], 0, work, sums[i]);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], 0), printf("%a\n", sums[i][0]);
}
