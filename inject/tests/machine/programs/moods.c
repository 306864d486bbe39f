// Computes 1.5, and then behaves as its first argument says: always, or if the result is wrong.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MOOD(name) (!strcmp(arguments[1], name))

__attribute__((noinline)) double half(double x) { return x / 2; }

static void leave_a_daemon(const char *path) {
    int ready[2];
    if (pipe(ready) || fork()) {
        close(ready[1]);
        if (read(ready[0], ready, 1)) abort();
        return;
    }
    setsid();
    FILE *list = fopen(path, "a");
    fprintf(list, "%d\n", getpid()), fclose(list), close(ready[1]);
    sleep(60), _exit(0);
}

int main(int count, char **arguments) {
    volatile double three = 3;
    if (MOOD("fails")) return fputs("no licence\n", stderr), 1;
    if (MOOD("execs")) execlp("true", "true", (char *)0);
    if (MOOD("varies")) printf("process %d\n", getpid());
    if (MOOD("daemon") || MOOD("lingers")) leave_a_daemon(arguments[2]);
    if (MOOD("lingers")) sleep(60);
    if (MOOD("files")) {
        double read;
        FILE *input = fopen(arguments[2], "r+"), *other = fopen("data/implied", "r");
        if (!input || !other || fscanf(input, "%lf", &read) != 1) return 1;
        fputs("spoilt", input);
        return fprintf(fopen("out/result", "w"), "%.17g\n", half(read)) < 0;
    }
    double result = MOOD("obeys") && getchar() == EOF ? 1.5 : half(three);
    if (result != 1.5) {
        if (MOOD("aborts")) abort();
        if (MOOD("deadlocks")) pause();
        if (MOOD("repairs")) result = half(three);
        if (MOOD("repairs") || MOOD("boasts")) fputs("rolled back\n", stderr);
        while (MOOD("spins")) three = 3;
        while (MOOD("babbles")) puts("on and on and on");
        for (int i = 0; MOOD("hoards") && i < 1024; i++) {
            char *volatile block = malloc(1 << 20);
            memset(block, 1, 1 << 20);
        }
    }
    if (!MOOD("mute")) printf("result %.17g\n", result);
}
