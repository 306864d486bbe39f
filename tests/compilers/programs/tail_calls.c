// A recursion that is too deep for the stack unless its calls are jumps. With ESCAPE, they may print.
#include <stdio.h>
#include <stdlib.h>

#ifndef ESCAPE
#define ESCAPE
#endif

long kernel_subtract(const short *next, const short *end, long sum);

__attribute__((noinline)) long kernel_add(const short *next, const short *end, long sum) {
    if (next == end) return sum + end[-1];
    ESCAPE;
    return kernel_subtract(next + 1, end, sum + 3 * *next);
}

__attribute__((noinline)) long kernel_subtract(const short *next, const short *end, long sum) {
    return next == end ? sum : kernel_add(next + 1, end, sum - *next);
}

int main(int argc, char **argv) {
    long count = atol(argv[1]);
    short *values = malloc((count + 2000) * sizeof *values);
    for (long i = 0; i < count + 2000; i++) values[i] = i * 7919 % 1009;
    printf("%ld\n", kernel_add(values + 1000, values + 1000 + count, 0));
}
