/* Goes through all that a death can upset, and names its process for what it is doing. */
#include <mpi.h>
#include <stdio.h>
#include <sys/prctl.h>

#ifndef STEPS
#define STEPS 60
#endif

enum { LONG = 1 << 13, MOST_RANKS = 8 };

static unsigned long state[LONG], taken[LONG];

static void doing(const char *what) { prctl(PR_SET_NAME, what); }

static void mix(int count) {
    for (int i = 0; i < LONG; i++) state[i] = state[i] * 6364136223846793005 + taken[i % count] + i;
}

int main(void) {
    int rank, size;
    doing("@start");
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    state[0] = rank;
    for (int step = 0; step < STEPS; step++) {
        doing("@ring");
        MPI_Sendrecv(state, LONG, MPI_UNSIGNED_LONG, (rank + 1) % size, 0, taken, LONG,
                     MPI_UNSIGNED_LONG, (rank + size - 1) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        mix(LONG);

        doing("@collective");
        MPI_Alltoall(state, 4, MPI_UNSIGNED_LONG, taken, 4, MPI_UNSIGNED_LONG, MPI_COMM_WORLD);
        mix(4 * size);
        MPI_Allreduce(state, taken, 16, MPI_UNSIGNED_LONG, MPI_SUM, MPI_COMM_WORLD);
        mix(16);

        /* The order of arrival and the time go into a message, where replicas must agree on them. */
        doing("@decision");
        double choices[MOST_RANKS] = {MPI_Wtime()};
        if (rank > 0) MPI_Send(state, 1, MPI_UNSIGNED_LONG, 0, 1, MPI_COMM_WORLD);
        for (int i = 1; rank == 0 && i < size; i++) {
            MPI_Status status;
            MPI_Recv(taken, 1, MPI_UNSIGNED_LONG, MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, &status);
            state[0] += taken[0], choices[i] = status.MPI_SOURCE;
        }
        MPI_Bcast(choices, size, MPI_DOUBLE, 0, MPI_COMM_WORLD);

        doing("@output");
        if (rank == 0) printf("step %d: %lx\n", step, state[0]);
        if (step % 2 == 0 && rank == step % size) {
            FILE *log = fopen("log", "a");
            fprintf(log, "rank %d: %lx\n", rank, state[1]), fclose(log);
        }
    }
    doing("@end");
    MPI_Finalize();
}
