/* Rank 0 writes files in the way that the first argument names. Then the ranks wait for SIGUSR1.
 * The working directory holds the files `old` and `stale` beforehand. */
#include <fcntl.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? 0 : (perror(#condition), MPI_Abort(MPI_COMM_WORLD, 9)))

static volatile sig_atomic_t is_signalled;
static int process;

static void set_flag(int signal_number) { is_signalled = signal_number; }

static FILE *write_text(FILE *file, const char *text) {
    CHECK(file && fputs(text, file) >= 0 && fflush(file) == 0);
    return file;
}

static int create_file(const char *path, const char *text) { return fileno(write_text(fopen(path, "w"), text)); }

/* No text ends a line, so only the call under test can write it to the real file. */
static void sync_files(void) {
    CHECK(fsync(fileno(write_text(fopen("old", "a"), "appended"))) == 0);
    CHECK(fdatasync(create_file("fdatasync", "data")) == 0);
    create_file("next", "renamed");
    CHECK(rename("next", "stale") == 0);
    CHECK(mkdir("staging", 0700) == 0);
    create_file("staging/part", "data");
    CHECK(rename("staging", "directory") == 0);
    create_file("target", "data");
    CHECK(link("target", "link") == 0);
    CHECK(write(open("o_sync", O_WRONLY | O_CREAT | O_SYNC, 0600), "data", 4) == 4);

    int mapped = open("msync", O_RDWR | O_CREAT, 0600);
    CHECK(ftruncate(mapped, 4) == 0);
    char *mapping = mmap(NULL, 4, PROT_WRITE, MAP_SHARED, mapped, 0);
    CHECK(mapping != MAP_FAILED && msync(memcpy(mapping, "data", 4), 4, MS_SYNC) == 0);

    int rewritten = create_file("rewritten", "first version");
    CHECK(fsync(rewritten) == 0 && pwrite(rewritten, "\0", 1, 0) == 1);
    CHECK(ftruncate(rewritten, 5) == 0 && fsync(rewritten) == 0);
}

int main(int argc, char **argv) {
    int rank, must_stop = 0;
    FILE *logs[2] = {NULL, NULL};
    const char *task = argv[1];
    process = atoi(getenv(getenv("PMI_RANK") ? "PMI_RANK" : "OMPI_COMM_WORLD_RANK"));
    signal(SIGUSR1, set_flag);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0 && !strcmp(task, "sync")) sync_files();
    if (rank == 0 && !strcmp(task, "syncfs")) create_file("stale", "data"), sync();
    if (rank == 0 && !strcmp(task, "corrupt")) CHECK(fsync(create_file("stale", process ? "right" : "wrong")) == 0);
    if (rank == 0 && !strcmp(task, "log")) {
        const char *text = process ? "step 1\ntime 1\nstep 2\n" : "step 1\ntime 1000\nstep 2\n";
        logs[0] = write_text(fopen("old", "a"), text);
        logs[1] = write_text(fopen("log", "w"), text);
    }
    if (rank == 0) puts("ready"), fflush(stdout);
    while (!must_stop) {
        int flag = is_signalled;
        MPI_Allreduce(&flag, &must_stop, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
        usleep(10000);
    }
    for (int index = 0; index < 2; index++)
        if (logs[index]) CHECK(fclose(write_text(logs[index], "end\n")) == 0);
    return MPI_Finalize();
}
