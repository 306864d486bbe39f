// A seismic shot around the C library, for the campaign in campaign.py.
//
// Usage: shot FORM, in a directory with velocity.bin and wavelet.bin. FORM is `run`, `two-calls` or
// `off`, and `+rows` after it adds a checksum to each row of the traces. It writes out.bin.
#define _DEFAULT_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <stencilguard.h>

// The build defines N, STEP_COUNT, SOURCE_ROW, SOURCE_COLUMN, RECEIVER_COLUMN and UPDATE.
static double levels[2][N][N], velocity[N][N], wavelet[STEP_COUNT], traces[STEP_COUNT][N];
static uint64_t row_checksums[STEP_COUNT];

static void read_values(const char *path, void *values, size_t byte_count) {
    FILE *file = fopen(path, "rb");
    if (!file || fread(values, 1, byte_count, file) != byte_count || fclose(file)) exit(2);
}

static uint64_t compute_row_checksum(const double *row) {
    uint64_t sum = 0, bits;
    for (int i = 0; i < N; i++) memcpy(&bits, &row[i], sizeof bits), sum += bits;
    return sum;
}

static void write_output(void) {
    FILE *file = fopen("out.bin", "wb");
    if (!file || setvbuf(file, NULL, _IONBF, 0) || !fwrite(levels[STEP_COUNT % 2], sizeof levels[0], 1, file) ||
        !fwrite(traces, sizeof traces, 1, file) || fclose(file))
        exit(1);
}

// The output is written before the last check, which then covers it.
static void advance(int64_t start, int64_t end) {
    for (int64_t step = start; step < end; step++) {
        double (*u)[N] = levels[step % 2], (*next)[N] = levels[(step + 1) % 2];
        for (int i = 1; i < N - 1; i++)
            for (int j = 1; j < N - 1; j++) {
                double laplacian = u[i - 1][j] + u[i + 1][j] + u[i][j - 1] + u[i][j + 1] - 4 * u[i][j];
                next[i][j] = 2 * u[i][j] - next[i][j] + velocity[i][j] * velocity[i][j] * laplacian;
            }
        next[SOURCE_ROW][SOURCE_COLUMN] += wavelet[step];
        for (int i = 0; i < N; i++) traces[step][i] = next[i][RECEIVER_COLUMN];
        row_checksums[step] = compute_row_checksum(traces[step]);
        if (step + 1 == STEP_COUNT) write_output();
    }
}

static const sg_array *get_state(int64_t step) {
    static sg_array state[3];
    state[0] = (sg_array){"u", levels[step % 2], SG_F64, {N, N}};
    state[1] = (sg_array){"prev.u", levels[(step + 1) % 2], SG_F64, {N, N}};
    state[2] = (sg_array){"traces", traces, SG_F64, {STEP_COUNT, N}};
    return state;
}

static void run_with_two_calls(sg_guard *guard) {
    sg_guarantee guarantee = {0};
    if (sg_arm(guard, 0, get_state(0), 3) || sg_plan(guard, get_state(0), 3, &guarantee)) return;
    for (int64_t step = 0, verified_step = 0; step < STEP_COUNT; verified_step = step) {
        step = step + guarantee.lookahead < STEP_COUNT ? step + guarantee.lookahead : STEP_COUNT;
        advance(verified_step, step);
        sg_verdict verdict;
        if (sg_check(guard, step, get_state(step), 3, &verdict)) return;
        if (strstr(sg_summary(guard), "repaired")) puts("repaired");
        if (verdict != SG_VERDICT_CLEAN && sg_restore(guard, get_state(verified_step), 3, &step)) return;
    }
}

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    bool is_guarded = strncmp(argv[1], "off", 3), has_two_calls = !strncmp(argv[1], "two-calls", 9);
    sg_guard *guard = sg_create(UPDATE, &(sg_options){.boundary = "fixed", .steps = STEP_COUNT, .threads = 1});
    read_values("velocity.bin", velocity, sizeof velocity);
    read_values("wavelet.bin", wavelet, sizeof wavelet);
    sg_data(guard, &(sg_array){"c", velocity, SG_F64, {N, N}});
    sg_point_source(guard, "u", (double[]){SOURCE_ROW, SOURCE_COLUMN}, 2, wavelet, STEP_COUNT);
    sg_roll_back(guard, "traces");
    puts("problem loaded"), fflush(stdout);

    if (!is_guarded) {
        advance(0, STEP_COUNT);
        return 0;
    } else if (has_two_calls) {
        run_with_two_calls(guard);
    } else {
        sg_start(guard, 0, STEP_COUNT);
        for (sg_window window = {0}; sg_next(guard, get_state(window.end), 3, &window);)
            advance(window.start, window.end);
    }
    sg_status status = sg_finish(guard);
    if (status) return fputs(sg_message(guard), stderr), status;
    for (int step = 0; step < STEP_COUNT && strstr(argv[1], "+rows"); step++)
        if (compute_row_checksum(traces[step]) != row_checksums[step]) return SG_CORRUPT;
    return puts(sg_summary(guard)) < 0;
}
