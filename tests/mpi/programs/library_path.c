/* Prints the path of the MPI library that is loaded. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    Dl_info info;
    MPI_Init(&argc, &argv);
    if (dladdr(dlsym(RTLD_DEFAULT, "PMPI_Get_version"), &info)) fputs(info.dli_fname, stdout);
    return MPI_Finalize();
}
