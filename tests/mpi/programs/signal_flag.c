/* A handler counts signals, and the ranks agree on the count in each step until it is 2. The first
 * argument names the function that installs the handler. */
#define _GNU_SOURCE
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? 0 : (perror(#condition), MPI_Abort(MPI_COMM_WORLD, 9)))

static volatile sig_atomic_t signal_count;

static void count_signal(int signal_number) { signal_count++; }

static void count_with_info(int signal_number, siginfo_t *info, void *context) {
    signal_count += info->si_signo == signal_number;
}

/* System V resets the disposition before it calls the handler. */
static void count_and_reinstall(int signal_number) {
    signal_count += sysv_signal(signal_number, count_and_reinstall) == SIG_DFL;
}

static void install_handler(const char *function, int signal_number) {
    struct sigaction action = {.sa_sigaction = count_with_info, .sa_flags = SA_SIGINFO}, previous;
    if (!strcmp(function, "sysv_signal")) {
        sysv_signal(signal_number, count_and_reinstall);
    } else if (!strcmp(function, "signal")) {
        signal(signal_number, count_signal);
        CHECK(signal(signal_number, count_signal) == count_signal);
    } else {
        CHECK(sigaction(signal_number, &action, NULL) == 0 && sigaction(signal_number, NULL, &previous) == 0);
        CHECK(previous.sa_sigaction == count_with_info && previous.sa_flags & SA_SIGINFO);
    }
}

int main(int argc, char **argv) {
    int rank, agreed_count = 0;
    install_handler(argv[1], SIGTERM);
    MPI_Init(&argc, &argv);
    /* MPICH's MPI_Init installs a handler for SIGUSR1, which calls an earlier one without siginfo_t. */
    install_handler(argv[1], SIGUSR1);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);

    /* A signal that the process sends itself is handled before `raise` returns. */
    CHECK(raise(SIGUSR1) == 0 && signal_count == 1);
    signal_count = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) puts("ready"), fflush(stdout);
    while (agreed_count < 2) {
        usleep(1000);
        int count = signal_count, previous_count = agreed_count;
        MPI_Allreduce(&count, &agreed_count, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
        if (rank == 0 && agreed_count > previous_count) {
            FILE *file = fopen("count", "w");
            CHECK(file && fprintf(file, "%d", agreed_count) > 0 && fclose(file) == 0);
        }
    }
    CHECK(signal_count == 2);
    return MPI_Finalize();
}
