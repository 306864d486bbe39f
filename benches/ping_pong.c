/* Latency and bandwidth between two ranks, and the growth of time and memory over a million messages. */

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

static double one_way(char *buffer, int bytes, int trips, int rank) {
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (int turn = 0; turn < 2 * trips; turn++) {
        if (turn % 2 == rank) MPI_Send(buffer, bytes, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD);
        else MPI_Recv(buffer, bytes, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    return (MPI_Wtime() - start) / (2 * trips);
}

int main(void) {
    int rank;
    char *buffer = calloc(1, 4 << 20);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);

    /* One way, from any source, so that the log, the decisions and the queue could all pile up. */
    double began = MPI_Wtime();
    for (int messages = 1; messages <= 1000000; messages++) {
        if (rank == 1) MPI_Send(buffer, 1000, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
        else MPI_Recv(buffer, 1000, MPI_BYTE, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (messages != 100000 && messages != 1000000) continue;
        struct rusage usage;
        long peak;
        getrusage(RUSAGE_SELF, &usage);
        MPI_Reduce(&usage.ru_maxrss, &peak, 1, MPI_LONG, MPI_MAX, 0, MPI_COMM_WORLD);
        double time = MPI_Wtime() - began;
        if (rank == 0) printf("%d messages: %.3f s, %ld MiB at most\n", messages, time, peak >> 10);
    }

    int sizes[] = {8, 128, 2 << 10, 32 << 10, 512 << 10, 4 << 20};
    for (int i = 0; i < 6; i++) {
        int trips = 200 + 20000000 / (sizes[i] + 1000);
        one_way(buffer, sizes[i], trips / 10, rank);
        double time = one_way(buffer, sizes[i], trips, rank);
        if (rank == 0) printf("%7d bytes: %8.2f us, %6.2f GB/s\n", sizes[i], 1e6 * time, sizes[i] / time / 1e9);
    }
    return MPI_Finalize();
}
