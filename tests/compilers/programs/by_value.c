// Passes array elements by value. CELL_LENGTH sets their size.
#include <stdio.h>

struct cell { double values[CELL_LENGTH]; };
static struct cell cells[400];

__attribute__((noinline)) double compute_norm(struct cell cell) {
    double sum = 0;
    for (int i = 0; i < CELL_LENGTH; i++) sum += (i + 1) * cell.values[i] * cell.values[i];
    return sum;
}

// Its only accesses are the loads of the arguments.
__attribute__((noinline)) double kernel(const struct cell *first, int count) {
    double sum = 0;
    for (int i = 0; i < count; i++) sum += compute_norm(first[i]);
    return sum;
}

int main(int argc, char **argv) {
    for (int i = 0; i < 400 * CELL_LENGTH; i++) cells[i / CELL_LENGTH].values[i % CELL_LENGTH] = i * 7919 % 1009;
    printf("%.17g\n", kernel(cells + 100 * argc, 60 * argc));
}
