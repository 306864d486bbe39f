// Heat on a ring of ranks, each with a band of rows and a ghost row on either side. A value changes
// once beside a cut, and all ranks repeat that window together.
//
//     mpicc -O2 heat_mpi.c $(pkg-config --cflags --libs stencilguard) && mpirun -n 3 ./a.out

#include <mpi.h>
#include <stdio.h>

#include <stencilguard.h>

enum { ROWS = 24, N = 64, STEPS = 200 };
typedef double Band[ROWS + 2][N];

static int all_reduce(int64_t *values, int count, sg_reduction how, void *world) {
    MPI_Op op = how == SG_SUM ? MPI_SUM : MPI_MAX;
    return MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_INT64_T, op, *(MPI_Comm *)world);
}

static void diffuse(Band u, Band next, int above, int below, MPI_Comm world) {
    MPI_Sendrecv(u[1], N, MPI_DOUBLE, above, 0, u[ROWS + 1], N, MPI_DOUBLE, below, 0, world, MPI_STATUS_IGNORE);
    MPI_Sendrecv(u[ROWS], N, MPI_DOUBLE, below, 1, u[0], N, MPI_DOUBLE, above, 1, world, MPI_STATUS_IGNORE);
    for (int i = 1; i <= ROWS; i++)
        for (int j = 1; j < N - 1; j++)
            next[i][j] = u[i][j] + 0.2 * (u[i - 1][j] + u[i + 1][j] + u[i][j - 1] + u[i][j + 1] - 4 * u[i][j]);
}

int main(int argc, char **argv) {
    MPI_Comm world = MPI_COMM_WORLD;
    int rank, size, level;
    // The guard has threads of its own, which never call MPI.
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level);
    MPI_Comm_rank(world, &rank);
    MPI_Comm_size(world, &size);
    static Band u[2];
    for (int i = 1; i <= ROWS; i++)
        for (int j = 0; j < N; j++) u[0][i][j] = u[1][i][j] = 1 + (rank * ROWS + i) * j % 17 / 17.0;
    double fault = rank == size - 1 ? 1e-6 : 0;

    sg_guard *guard = sg_create("u + 0.2*(u[-1,0] + u[1,0] + u[0,-1] + u[0,1] - 4*u)",
                                &(sg_options){.boundary = "periodic, fixed", .ghosts = {{1, 1}}, .threads = 1});
    sg_part(guard, (size_t[]){size * ROWS, N}, (size_t[]){rank * ROWS, 0}, 2, all_reduce, &world);
    sg_start(guard, 0, STEPS);
    for (sg_window w = {0}; sg_next(guard, &(sg_array){"u", u[w.end % 2], SG_F64, {ROWS + 2, N}}, 1, &w);)
        for (int64_t step = w.start; step < w.end; step++) {
            if (step == 150) u[step % 2][1][30] += fault, fault = 0;
            diffuse(u[step % 2], u[1 - step % 2], (rank + size - 1) % size, (rank + 1) % size, world);
        }
    sg_status status = sg_finish(guard);

    if (status != SG_OK) {
        fprintf(stderr, "rank %d: %s\n", rank, sg_message(guard));
        MPI_Abort(world, status);
    }
    if (rank == 0) puts(sg_summary(guard));
    sg_destroy(guard);
    return MPI_Finalize();
}
