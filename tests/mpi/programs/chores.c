/* Does the chore that its first argument names. Each further one, such as 3@5, has that process of
 * the real job kill itself at that step, or with a ! after it stop itself. */
#include <errno.h>
#include <fcntl.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define CHECK(claim) ((claim) ? 0 : (perror(#claim), MPI_Abort(MPI_COMM_WORLD, 9)))

static int process, rank, size;
static char **fates;
static volatile sig_atomic_t is_told_to_end;

static void step(void) {
    static int steps;
    for (char **fate = fates; *fate; fate++) {
        int who, when;
        if (sscanf(*fate, "%d@%d", &who, &when) == 2 && who == process && when == steps)
            raise(strchr(*fate, '!') ? SIGSTOP : SIGKILL);
    }
    steps++;
}

static void meet(void) {
    step();
    MPI_Barrier(MPI_COMM_WORLD);
}

static void put(const char *path, const char *mode, const char *text) {
    FILE *file = fopen(path, mode);
    CHECK(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static void show(const char *path) {
    char text[200] = "";
    FILE *file = fopen(path, "r");
    CHECK(file && fread(text, 1, sizeof text - 1, file) && fclose(file) == 0);
    printf("%s holds %s\n", path, text);
}

/* Rank 0 reads numbers, and all sum them. */
static void sum(void) {
    for (;;) {
        long number = 0, total;
        if (rank == 0 && scanf("%ld", &number) != 1) number = -1;
        MPI_Bcast(&number, 1, MPI_LONG, 0, MPI_COMM_WORLD);
        if (number < 0) return;
        MPI_Allreduce(&number, &total, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
        if (rank == 0) printf("%ld gives ", number), fflush(stdout);
        step();
        if (rank == 0) printf("%ld\n", total), fprintf(stderr, "done with %ld\n", number);
    }
}

/* The folder holds the files `old` and `stale` beforehand. */
static void files(void) {
    char text[40], name[40] = "new-XXXXXX";
    if (rank == 0) CHECK(mkdir("out", 0750) == 0 && remove("stale") == 0), put("out/parts", "w", "");
    meet();

    int parts = open("out/parts", O_WRONLY);
    sprintf(text, "[part %d]", rank);
    for (int i = 0; i < 3; i++) CHECK(pwrite(parts, text, 8, 8 * (i * size + rank)) == 8);
    step();
    CHECK(close(parts) == 0);
    for (int turn = 0; turn < size; turn++, meet())
        if (turn == rank) put("old", "a", text);
    if (rank != size - 1) return;

    show("out/parts");
    FILE *old = fopen("old", "r+");
    fseek(old, 2, SEEK_SET), fputs("REWRITTEN", old), fflush(old);
    show("old");
    step();
    CHECK(rename("old", "out/renamed") == 0 && fputs("!", old) >= 0 && fclose(old) == 0);
    CHECK(truncate("out/renamed", 20) == 0 && symlink("renamed", "out/link") == 0);

    int fresh = mkstemp(name);
    CHECK(write(fresh, "saved", 5) == 5 && close(fresh) == 0 && rename(name, "saved") == 0);
    sprintf(name, "scratch-%d", getpid());
    put(name, "w", "scratch");
    CHECK(unlink(name) == 0);
    CHECK(!fopen("saved", "wx") && errno == EEXIST && !fopen("no/file", "w") && errno == ENOENT);
    CHECK(close(open("sealed", O_WRONLY | O_CREAT, 0444)) == 0);
    CHECK(system("cat saved > copy; echo more >> copy; cp copy second") == 0);
    fputs("never closed", fopen("log", "w"));
    step();
}

static void append_line(int number) {
    int log = open("log", O_WRONLY | O_CREAT | O_APPEND, 0644);
    CHECK(write(log, "signal\n", 7) == 7 && close(log) == 0);
}

/* Rarer ways with files, each a chore of its own. */
static void habit(const char *chore) {
    char name[40];
    sprintf(name, "own-%d", getpid());
    if (!strcmp(chore, "cut") && rank == 0) {
        FILE *old = fopen("old", "a");
        CHECK(ftell(old) == 22 && ftruncate(fileno(old), 4) == 0);
        CHECK(fputs(" is there now, and is longer", old) >= 0 && fclose(old) == 0);
    }
    if (!strcmp(chore, "child")) {
        if (rank == 0) CHECK(system("exec sh -c 'echo mesh' > mesh") == 0);
        meet();
        if (rank == 1) show("mesh");
    }
    if (!strcmp(chore, "unwaited") && rank == 0) fputs("late\n", popen("sleep 1; tee log", "w"));
    if (!strcmp(chore, "background") && rank == 0)
        CHECK(system("(sleep 1; echo late > log) > /dev/null 2>&1 &") == 0);
    if (!strcmp(chore, "endless") && rank == 0) CHECK(system("sleep 60 > /dev/null 2>&1 &") == 0);
    if (!strcmp(chore, "publish") && rank == 0) {
        FILE *file = fopen(name, "w");
        CHECK(fputs("result", file) >= 0 && rename(name, "out") == 0);
        step();
        CHECK(fclose(file) == 0);
    }
    if (!strcmp(chore, "scratch") && rank == 0) {
        FILE *file = fopen(name, "w+");
        CHECK(unlink(name) == 0 && fputs("scratch", file) >= 0 && fclose(file) == 0);
    }
    if (!strcmp(chore, "handler")) {
        signal(SIGALRM, append_line);
        rank == 0 ? alarm(1) : sleep(3);
    }
    if (!strcmp(chore, "any-order") && rank == 0) {
        FILE *logs[] = {fopen("a", "a"), fopen("b", "a"), fopen("c", "a")};
        for (int i = 0; i < 3; i++) {
            FILE *log = logs[process == 0 ? i : 2 - i];
            CHECK(fputs("once", log) >= 0 && fclose(log) == 0);
        }
    }
}

/* Process 0 alone gets a digit wrong. */
static void stray(int to_file) {
    const char *text = process == 0 ? "same\nenergy 1.5\n" : "same\nenergy 1.7\n";
    if (rank == 0) to_file ? put("result", "w", text) : (void)fputs(text, stdout);
}

static void note_signal(int number) { is_told_to_end = number; }

static void await_signal(void) {
    signal(SIGTERM, note_signal);
    FILE *log = fopen("log", "a");
    if (rank == 0) fputs("begun", log), fflush(log);
    meet();
    if (rank == 0) puts("ready"), fflush(stdout);
    while (!is_told_to_end) usleep(10000);
    if (rank == 0) put("checkpoint", "w", "saved");
}

int main(int count, char **words) {
    const char *chore = words[1], *number = getenv("OMPI_COMM_WORLD_RANK");
    process = atoi(number ? number : getenv("PMI_RANK"));
    fates = words + 2;
    if (!strcmp(chore, "die-once")) {
        fputs("before ", stdout), fflush(stdout);
        if (process == 1 && rmdir(words[2]) == 0) usleep(300000), raise(SIGKILL);
        puts("MPI");
    }
    step();
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    meet();
    if (!strcmp(chore, "sum") || !strcmp(chore, "die-once")) sum();
    if (!strcmp(chore, "files")) files();
    habit(chore);
    if (!strcmp(chore, "stray-line")) stray(0);
    if (!strcmp(chore, "stray-file")) stray(1);
    if (!strcmp(chore, "await-signal")) await_signal();
    if (!strcmp(chore, "abort") && rank == 1) {
        puts("no mesh"), fputs("no mesh", fopen("log", "w")), fflush(NULL);
        MPI_Abort(MPI_COMM_WORLD, 7);
    }
    meet();
    if (!strcmp(chore, "die-at-end") && process == 1) ualarm(atoi(words[2]), 0);
    MPI_Finalize();
    if (!strcmp(chore, "die-at-end")) process == 1 ? pause() : puts("after MPI");
    step();
    return !strcmp(chore, "exit-5") && rank == 1 ? 5 : 0;
}
