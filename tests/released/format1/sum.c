/* The subject of records/program.jsonl. */
#include <stdio.h>

__attribute__((noinline)) double sum_reciprocals(int count) {
    double sum = 0;
    for (int i = 1; i <= count; i++) sum += 1.0 / i;
    return sum;
}

int main(int argc, char **argv) {
    printf("%.17g\n", sum_reciprocals(20 * argc));
    return 0;
}
