// Sums 1 to 400, and reacts to a wrong sum as its argument says.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef WITH_MPI
#include <mpi.h>
#endif

#define IS_MODE(name) (argc > 1 && !strcmp(argv[1], name))

static volatile int signal_count;
static void count_signal(int number) { signal_count++; }

__attribute__((noinline)) double add_terms(void) {
    double sum = 0;
    for (volatile int i = 1; i <= 400; i++) sum += i;
    return sum;
}

int main(int argc, char **argv) {
    sigset_t signals;
    sigfillset(&signals);
    signal(SIGTRAP, count_signal);
    signal(SIGILL, count_signal);
    if (IS_MODE("block")) sigprocmask(SIG_BLOCK, &signals, NULL);
    double sum = add_terms();
    sigprocmask(SIG_UNBLOCK, &signals, NULL);
    raise(SIGTRAP);
    raise(SIGILL);

    if (sum != 80200 && IS_MODE("repair")) puts("computed again"), sum = add_terms();
    if (sum != 80200 && (IS_MODE("exit") || IS_MODE("abort"))) {
        fputs("wrong sum\n", stderr);
        if (IS_MODE("abort")) abort();
        return 7;
    }
#ifdef WITH_MPI
    int rank;
    double sums[2];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Gather(&sum, 1, MPI_DOUBLE, sums, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    if (rank == 0) printf("rank 0: %.17g\nrank 1: %.17g\n", sums[0], sums[1]);
    return MPI_Finalize();
#endif
    printf("%.17g after %d signals\n", sum, signal_count);
}
