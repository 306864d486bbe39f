/* Makes the call of newer_library.c that the macro CALL names, and waits for its request. */
#include <mpi.h>
#include <stdio.h>

int CALL(MPI_Request *request) __attribute__((weak));

int main(int argc, char **argv) {
    MPI_Request request;
    MPI_Init(&argc, &argv);
    if (argc > 1) {
        CALL(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    return MPI_Finalize();
}
