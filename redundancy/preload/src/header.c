/* What only a C compiler can read from the MPI's headers. */

#include <mpi.h>
#if __has_include(<mpi-ext.h>)
#include <mpi-ext.h>
#endif

const void *const stencilguard_in_place = MPI_IN_PLACE;
const MPI_Op stencilguard_op_null = MPI_OP_NULL;
const int stencilguard_combiner_named = MPI_COMBINER_NAMED;
