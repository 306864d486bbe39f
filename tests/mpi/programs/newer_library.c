/* Preloaded behind the interposer, it stands for an MPI library that is newer than the header with
 * which the interposer was built. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define NEXT(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

/* As PMIx's progress thread does, it writes a file of the runtime outside any MPI call. */
static void *write_runtime_file(void *path) {
    FILE *file = fopen(path, "a");
    if (!file || fprintf(file, "%d\n", getpid()) < 0 || fclose(file)) abort();
    pthread_exit(NULL);
}

int PMPI_Init_thread(int *argc, char ***argv, int required, int *provided) {
    pthread_t thread;
    char *path = getenv("RUNTIME_FILE");
    if (path && (pthread_create(&thread, NULL, write_runtime_file, path) || pthread_join(thread, NULL))) abort();
    return NEXT(PMPI_Init_thread)(argc, argv, required, provided);
}

/* Each of these starts a request in the real library, without replication. */
#define DEFINE_CALL(name)                                                              \
    int P##name(MPI_Request *request) {                                                \
        return NEXT(PMPI_Ibarrier)(MPI_COMM_SELF, request);                            \
    }                                                                                  \
    int name(MPI_Request *request) __attribute__((weak, alias("P" #name)));

DEFINE_CALL(MPI_Comm_iflush_buffer) /* of MPI 4.1 */
DEFINE_CALL(MPI_Ifuture)            /* of no MPI so far */
DEFINE_CALL(MPI_Type_ifuture)       /* likewise, with the name of a local call */
