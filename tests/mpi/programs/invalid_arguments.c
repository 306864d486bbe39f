/* Makes calls that the MPI rejects, and prints the error class of each on rank 0. Every rank must get
 * the same class. With an argument, it makes only that call, under the default error handler. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD

static int rank;

static void print_error_class(const char *description, int code) {
    int error_class, maximum, minimum;
    MPI_Error_class(code, &error_class);
    MPI_Allreduce(&error_class, &maximum, 1, MPI_INT, MPI_MAX, WORLD);
    MPI_Allreduce(&error_class, &minimum, 1, MPI_INT, MPI_MIN, WORLD);
    if (rank == 0) printf("%s: %d %d\n", description, minimum, maximum);
}

int main(int argc, char **argv) {
    double input[4] = {1, 2, 3, 4}, output[4];
    MPI_Datatype pair, uncommitted, predefined_type = MPI_DOUBLE;
    MPI_Op predefined_op = MPI_SUM;
    MPI_Request request;
    MPI_Comm comm;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Type_contiguous(2, MPI_DOUBLE, &pair);
    MPI_Type_commit(&pair);
    MPI_Type_contiguous(2, MPI_DOUBLE, &uncommitted);
    if (argc > 1) {
        if (!strcmp(argv[1], "reduce")) MPI_Allreduce(input, output, 1, pair, MPI_SUM, WORLD);
        if (!strcmp(argv[1], "truncate-freed-receive")) {
            MPI_Irecv(output, 1, MPI_DOUBLE, rank, 0, WORLD, &request);
            MPI_Request_free(&request);
            MPI_Send(input, 2, MPI_DOUBLE, rank, 0, WORLD);
            MPI_Barrier(WORLD);
        }
        return MPI_Finalize();
    }

    /* The error goes to the handler of the call's communicator, while the world's is still fatal. */
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    print_error_class("sum of a derived type", MPI_Allreduce(input, output, 1, pair, MPI_SUM, comm));
    print_error_class("xor of doubles", MPI_Reduce(input, output, 1, MPI_DOUBLE, MPI_BXOR, 0, comm));
    print_error_class("null operation", MPI_Iscan(input, output, 1, MPI_DOUBLE, MPI_OP_NULL, comm, &request));
    print_error_class("uncommitted broadcast", MPI_Bcast(input, 1, uncommitted, 0, comm));
    print_error_class("uncommitted send", MPI_Send(input, 1, uncommitted, rank, 0, comm));

    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    int group_rank;
    MPI_Comm created;
    print_error_class("rank in the null group", MPI_Group_rank(MPI_GROUP_NULL, &group_rank));
    print_error_class("communicator of the null group", MPI_Comm_create(comm, MPI_GROUP_NULL, &created));
    print_error_class("free a predefined type", MPI_Type_free(&predefined_type));
    print_error_class("free a predefined operation", MPI_Op_free(&predefined_op));

    MPI_Type_commit(&uncommitted);
    print_error_class("broadcast after the commit", MPI_Bcast(input, 1, uncommitted, 0, comm));
    return MPI_Finalize();
}
