/* Makes each kind of replicated call, on three ranks or more. Rank 0 prints a digest of all that
   each part has received, which must be that of a native run. What depends on timing is checked
   here, and then sent on, so that replicas which saw different things would be caught. */

#define _GNU_SOURCE
#include <mpi.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define MOST 16
#define CHECK(claim) ((claim) ? 0 : (printf("line %d: %s\n", __LINE__, #claim), MPI_Abort(WORLD, 9)))
/* Makes a collective in its blocking form, or else in its immediate one. */
#define EITHER(blocking, immediate, ...) \
    (blocks ? blocking(__VA_ARGS__) : (immediate(__VA_ARGS__, &request), MPI_Wait(&request, MPI_STATUS_IGNORE)))

static int rank, size, next, previous;
static unsigned long long seen, raced;

static void mix(unsigned long long *sum, const void *data, size_t bytes) {
    for (size_t i = 0; i < bytes; i++) *sum = (*sum ^ ((const unsigned char *)data)[i]) * 1099511628211ULL + 1;
}
#define SEE(value) mix(&seen, &(value), sizeof(value))
#define RACE(value) mix(&raced, &(value), sizeof(value))

static void see_status(const MPI_Status *status, MPI_Datatype type) {
    int facts[5] = {status->MPI_SOURCE, status->MPI_TAG};
    MPI_Get_count(status, type, &facts[2]);
    MPI_Get_elements(status, type, &facts[3]);
    MPI_Test_cancelled(status, &facts[4]);
    SEE(facts);
}

static void report(const char *part) {
    unsigned long long own[2] = {seen, raced}, all[2];
    MPI_Reduce(own, all, 2, MPI_UNSIGNED_LONG_LONG, MPI_SUM, 0, WORLD);
    if (rank == 0) printf("%s %016llx\n", part, all[0]);
}

/* Makes the replicas of a rank see messages in different orders. */
static void dawdle(void) {
    static unsigned state;
    state = state * 69069 + getpid();
    usleep(state >> 8 & 1023);
}

static void sends(void) {
    static char attached[1 << 16];
    static double large[300000], other[300000];
    int value = rank + 1, got[4] = {0}, length;
    void *address;
    MPI_Status status, statuses[4];
    MPI_Request requests[4];
    MPI_Buffer_attach(attached, sizeof attached);
    for (int tag = 0; tag < 4; tag++) MPI_Irecv(&got[tag], 1, MPI_INT, previous, 3 - tag, WORLD, &requests[tag]);
    MPI_Barrier(WORLD);
    MPI_Send(&value, 1, MPI_INT, next, 0, WORLD);
    MPI_Ssend(&rank, 1, MPI_INT, next, 1, WORLD);
    MPI_Bsend(&size, 1, MPI_INT, next, 2, WORLD);
    MPI_Rsend(&next, 0, MPI_INT, next, 3, WORLD);
    MPI_Waitall(4, requests, statuses);
    for (int tag = 0; tag < 4; tag++) see_status(&statuses[tag], MPI_INT);
    SEE(got);
    MPI_Buffer_detach(&address, &length);

    for (int i = 0; i < 300000; i++) large[i] = i * 0.5 + rank;
    MPI_Sendrecv(large, 300000, MPI_DOUBLE, next, 5, other, 300000, MPI_DOUBLE, previous, MPI_ANY_TAG, WORLD, &status);
    MPI_Sendrecv_replace(other, 1000, MPI_DOUBLE, rank, 6, rank, 6, WORLD, MPI_STATUS_IGNORE);
    SEE(other), see_status(&status, MPI_DOUBLE);
    MPI_Sendrecv(&value, 1, MPI_INT, MPI_PROC_NULL, 0, got, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &status);
    see_status(&status, MPI_INT);

    /* A synchronous send is not done before its receive is posted. */
    int is_done;
    MPI_Issend(&value, 1, MPI_INT, next, 7, WORLD, &requests[0]);
    MPI_Probe(previous, 7, WORLD, &status);
    MPI_Barrier(WORLD);
    MPI_Test(&requests[0], &is_done, MPI_STATUS_IGNORE);
    CHECK(!is_done);
    MPI_Barrier(WORLD);
    MPI_Recv(got, 4, MPI_INT, previous, 7, WORLD, &status);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    CHECK(requests[0] == MPI_REQUEST_NULL);

    MPI_Recv_init(got, 1, MPI_INT, previous, 8, WORLD, &requests[0]);
    MPI_Send_init(&value, 1, MPI_INT, next, 8, WORLD, &requests[1]);
    for (int round = 0; round < 3; round++, value *= 3) {
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        SEE(got);
    }
    MPI_Wait(&requests[0], &status);
    see_status(&status, MPI_INT);
    MPI_Request_free(&requests[0]), MPI_Request_free(&requests[1]);
    report("sends");
}

static void races(void) {
    for (int way = 0; way < 11; way++) {
        int got[MOST], places[MOST], sum = 0, left = size, flag, count;
        MPI_Request requests[MOST], sent[MOST];
        MPI_Status status;
        MPI_Message message;
        for (int i = 0; i < size && way < 7; i++) MPI_Irecv(&got[i], 1, MPI_INT, MPI_ANY_SOURCE, way, WORLD, &requests[i]);
        for (int to = 0; to < size; to++) dawdle(), MPI_Isend(&rank, 1, MPI_INT, to, way, WORLD, &sent[to]);
        while (left > 0) {
            flag = count = 1, places[0] = left - 1;
            if (way == 0) MPI_Waitany(size, requests, places, &status);
            if (way == 1) MPI_Testany(size, requests, places, &flag, &status);
            if (way == 2) MPI_Waitsome(size, requests, &count, places, MPI_STATUSES_IGNORE);
            if (way == 3) MPI_Testsome(size, requests, &count, places, MPI_STATUSES_IGNORE);
            if (way == 4) MPI_Test(&requests[left - 1], &flag, &status);
            if (way == 5) MPI_Testall(left, requests, &flag, MPI_STATUSES_IGNORE);
            if (way == 6) MPI_Request_get_status(requests[left - 1], &flag, &status);
            if (way == 6 && flag) MPI_Wait(&requests[left - 1], &status);
            if (way == 7) MPI_Probe(MPI_ANY_SOURCE, way, WORLD, &status);
            if (way == 8) MPI_Iprobe(MPI_ANY_SOURCE, way, WORLD, &flag, &status);
            if (way == 9) MPI_Mprobe(MPI_ANY_SOURCE, way, WORLD, &message, &status);
            if (way == 10) MPI_Improbe(MPI_ANY_SOURCE, way, WORLD, &flag, &message, &status);
            RACE(flag), RACE(count);
            if (!flag) continue;
            if (way == 7 || way == 8) MPI_Recv(&got[left - 1], 1, MPI_INT, status.MPI_SOURCE, way, WORLD, &status);
            if (way == 9) MPI_Mrecv(&got[left - 1], 1, MPI_INT, &message, &status);
            if (way == 10) MPI_Imrecv(&got[left - 1], 1, MPI_INT, &message, requests), MPI_Wait(requests, &status);
            if (way != 2 && way != 3 && way != 5) CHECK(status.MPI_SOURCE == got[places[0]]);
            for (int i = 0; i < count; i++, left--) RACE(places[i]), RACE(got[places[i]]), sum += 1 << got[places[i]];
        }
        SEE(sum);
        MPI_Waitall(size, sent, MPI_STATUSES_IGNORE);
        MPI_Waitany(size, sent, &count, &status);
        CHECK(count == MPI_UNDEFINED);
    }
    for (int round = 0; round < 20; round++) {
        int got = -1, was_cancelled;
        MPI_Request request;
        MPI_Status status;
        MPI_Irecv(&got, 1, MPI_INT, round % 2 ? previous : MPI_ANY_SOURCE, 20, WORLD, &request);
        dawdle(), MPI_Send(&round, 1, MPI_INT, next, 20, WORLD), dawdle();
        MPI_Iprobe(MPI_ANY_SOURCE, 21, WORLD, &was_cancelled, &status);
        MPI_Cancel(&request), MPI_Wait(&request, &status), MPI_Test_cancelled(&status, &was_cancelled);
        if (was_cancelled) MPI_Recv(&got, 1, MPI_INT, previous, 20, WORLD, &status);
        RACE(was_cancelled), SEE(got);
    }
    struct timespec now;
    struct timeval day;
    struct rusage usage;
    double first = MPI_Wtime(), clocks[] = {time(NULL), clock(), MPI_Wtime()};
    clock_gettime(CLOCK_MONOTONIC, &now), gettimeofday(&day, NULL), getrusage(RUSAGE_SELF, &usage);
    CHECK(clocks[2] >= first);
    RACE(clocks), RACE(now), RACE(day), RACE(usage.ru_utime);
    report("races");
}

struct particle {
    char kind;
    double mass;
    short charge;
};

static void datatypes(void) {
    int lengths[] = {1, 1, 1}, pid = getpid();
    MPI_Aint offsets[] = {offsetof(struct particle, kind), offsetof(struct particle, mass), offsetof(struct particle, charge)};
    MPI_Datatype members[] = {MPI_CHAR, MPI_DOUBLE, MPI_SHORT}, particle, column, absolute;
    MPI_Type_create_struct(3, lengths, offsets, members, &particle), MPI_Type_commit(&particle);
    MPI_Type_vector(4, 1, 5, MPI_INT, &column), MPI_Type_commit(&column);

    /* The gaps differ between replicas, and must not be compared. */
    struct particle sent[3], got[3];
    long double wide[2];
    memset(sent, pid, sizeof sent), memset(got, 0, sizeof got), memset(wide, pid, sizeof wide);
    for (int i = 0; i < 3; i++) sent[i].kind = 'a' + i, sent[i].mass = rank + i / 8.0, sent[i].charge = -rank;
    MPI_Status status;
    MPI_Sendrecv(sent, 3, particle, next, 0, got, 3, particle, previous, 0, WORLD, &status);
    SEE(got), see_status(&status, particle);
    wide[0] = wide[1] = rank + 0.25L;
    MPI_Allreduce(MPI_IN_PLACE, wide, 2, MPI_LONG_DOUBLE, MPI_SUM, WORLD);
    double narrow = wide[1];
    SEE(narrow);

    int values[6] = {1, 2, 3, 4, 5, rank}, matrix[40] = {0};
    MPI_Get_address(values, offsets), lengths[0] = 6, members[0] = MPI_INT;
    MPI_Type_create_struct(1, lengths, offsets, members, &absolute), MPI_Type_commit(&absolute);
    MPI_Request request;
    MPI_Irecv(matrix, 2, column, previous, 1, WORLD, &request);
    MPI_Type_free(&column);
    MPI_Send(MPI_BOTTOM, 1, absolute, next, 1, WORLD);
    MPI_Wait(&request, &status);
    SEE(matrix), see_status(&status, MPI_INT);
    MPI_Type_free(&absolute), MPI_Type_free(&particle);
    report("datatypes");
}

/* Composes maps x -> a x + b, which does not commute. */
static void compose(void *left, void *right, int *count, MPI_Datatype *type) {
    unsigned *f = left, *g = right;
    for (int i = 0; i < *count; i++, f += 2, g += 2) g[1] = g[0] * f[1] + g[1], g[0] *= f[0];
    (void)type;
}

static void collectives(MPI_Comm comm, int blocks) {
    int me, n, from[8 * MOST], into[8 * MOST], counts[MOST], each[MOST], at[MOST], bytes[MOST];
    MPI_Datatype types[MOST], map;
    MPI_Request request;
    MPI_Op op;
    MPI_Comm_rank(comm, &me), MPI_Comm_size(comm, &n);
    MPI_Op_create(compose, 0, &op), MPI_Type_contiguous(2, MPI_UNSIGNED, &map), MPI_Type_commit(&map);
    for (int i = 0; i < n; i++) counts[i] = i % 3, each[i] = me % 3, at[i] = 3 * (n - i), bytes[i] = 4 * at[i], types[i] = MPI_INT;
    for (int call = 0; call < 24; call++) {
        int root = call % n;
        for (int i = 0; i < 8 * MOST; i++) from[i] = 100 * rank + i + 3, into[i] = -i - rank;
        void *in_place = me == root ? MPI_IN_PLACE : from;
        struct { double value; int index; } pairs[2] = {{me % 2, me}, {-me, me}}, best[2];
        switch (call) {
        case 0: EITHER(MPI_Barrier, MPI_Ibarrier, comm); break;
        case 1: EITHER(MPI_Bcast, MPI_Ibcast, into, 3, map, root, comm); break;
        case 2: EITHER(MPI_Gather, MPI_Igather, from, 2, MPI_UNSIGNED, into, 1, map, root, comm); break;
        case 3: EITHER(MPI_Gather, MPI_Igather, in_place, 2, MPI_INT, into, 2, MPI_INT, root, comm); break;
        case 4: EITHER(MPI_Gatherv, MPI_Igatherv, from, me % 3, MPI_INT, into, counts, at, MPI_INT, root, comm); break;
        case 5: EITHER(MPI_Scatter, MPI_Iscatter, from, 2, MPI_INT, into, 2, MPI_INT, root, comm); break;
        case 6: EITHER(MPI_Scatter, MPI_Iscatter, from, 2, MPI_INT, me == root ? MPI_IN_PLACE : into, 2, MPI_INT, root, comm); break;
        case 7: EITHER(MPI_Scatterv, MPI_Iscatterv, from, counts, at, MPI_INT, into, me % 3, MPI_INT, root, comm); break;
        case 8: EITHER(MPI_Allgather, MPI_Iallgather, from, 3, MPI_INT, into, 3, MPI_INT, comm); break;
        case 9: EITHER(MPI_Allgatherv, MPI_Iallgatherv, MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, into, counts, at, MPI_INT, comm); break;
        case 10: EITHER(MPI_Alltoall, MPI_Ialltoall, from, 1, map, into, 2, MPI_UNSIGNED, comm); break;
        case 11: EITHER(MPI_Alltoall, MPI_Ialltoall, MPI_IN_PLACE, 0, MPI_INT, into, 2, MPI_INT, comm); break;
        case 12: EITHER(MPI_Alltoallv, MPI_Ialltoallv, from, counts, at, MPI_INT, into, each, at, MPI_INT, comm); break;
        case 13: EITHER(MPI_Alltoallw, MPI_Ialltoallw, from, counts, bytes, types, into, each, bytes, types, comm); break;
        case 14: EITHER(MPI_Reduce, MPI_Ireduce, from, into, 3, map, op, root, comm); break;
        case 15: EITHER(MPI_Reduce, MPI_Ireduce, in_place, into, 5, MPI_INT, MPI_MAX, root, comm); break;
        case 16: EITHER(MPI_Allreduce, MPI_Iallreduce, from, into, 4, map, op, comm); break;
        case 17: EITHER(MPI_Allreduce, MPI_Iallreduce, MPI_IN_PLACE, into, 4, MPI_INT, MPI_BXOR, comm); break;
        case 18: EITHER(MPI_Scan, MPI_Iscan, from, into, 2, map, op, comm); break;
        case 19: EITHER(MPI_Exscan, MPI_Iexscan, from, into, 2, map, op, comm); break;
        case 20: EITHER(MPI_Reduce_scatter, MPI_Ireduce_scatter, from, into, counts, map, op, comm); break;
        case 21: EITHER(MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, from, into, 2, MPI_INT, MPI_SUM, comm); break;
        case 22: EITHER(MPI_Scan, MPI_Iscan, MPI_IN_PLACE, into, 2, MPI_INT, MPI_SUM, comm); break;
        case 23:
            EITHER(MPI_Allreduce, MPI_Iallreduce, pairs, best, 2, MPI_DOUBLE_INT, MPI_MAXLOC, comm);
            into[0] = best[0].index, into[1] = best[1].index;
        }
        /* The standard leaves these undefined. */
        if (!(call == 19 && me == 0) && !((call == 14 || call == 15) && me != root)) SEE(into);
    }
    MPI_Op_free(&op), MPI_Type_free(&map);
}

static int count_copy(MPI_Comm comm, int key, void *copies, void *old, void *new, int *is_copied) {
    int ranks;
    MPI_Comm_size(comm, &ranks);
    *(int *)copies += ranks, *(void **)new = old, *is_copied = key != MPI_KEYVAL_INVALID;
    return MPI_SUCCESS;
}

static void communicators(void) {
    int facts[12] = {0}, reversed[] = {2, 0}, copies = 0, key, *attribute;
    MPI_Comm copy, half, pair, host;
    MPI_Group all, two;
    MPI_Comm_create_keyval(count_copy, MPI_COMM_NULL_DELETE_FN, &key, &copies);
    MPI_Comm_set_attr(WORLD, key, &size);
    MPI_Comm_dup(WORLD, &copy);
    MPI_Comm_get_attr(copy, key, &attribute, &facts[1]);
    CHECK(attribute == &size && copies == size);
    MPI_Comm_get_attr(WORLD, MPI_TAG_UB, &attribute, &facts[2]);
    MPI_Comm_split(copy, rank == 1 ? MPI_UNDEFINED : rank % 2, -rank, &half);
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, -rank, MPI_INFO_NULL, &host);
    MPI_Comm_compare(WORLD, copy, &facts[3]), MPI_Comm_compare(WORLD, host, &facts[4]);
    MPI_Comm_compare(WORLD, MPI_COMM_SELF, &facts[5]), MPI_Comm_compare(copy, copy, &facts[6]);
    MPI_Comm_group(host, &all), MPI_Group_incl(all, 2, reversed, &two), MPI_Group_rank(two, &facts[7]);
    if (half != MPI_COMM_NULL) collectives(half, 1), MPI_Comm_free(&half);
    MPI_Comm_create(WORLD, two, &pair);
    if (pair != MPI_COMM_NULL) collectives(pair, 0), MPI_Comm_free(&pair);
    if (facts[7] != MPI_UNDEFINED) MPI_Comm_create_group(copy, two, 0, &pair), collectives(pair, 1);
    collectives(MPI_COMM_SELF, 1);

    /* A message stays in its communicator, and an error goes to that one's handler. */
    MPI_Comm_set_errhandler(copy, MPI_ERRORS_RETURN);
    MPI_Send(reversed, 2, MPI_INT, next, 0, copy);
    MPI_Sendrecv(&rank, 1, MPI_INT, next, 0, &facts[8], 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
#ifdef MPICH /* Its own MPI_Wait turns to the world's handler. */
    MPI_Error_class(MPI_Recv(&key, 1, MPI_INT, previous, 0, copy, MPI_STATUS_IGNORE), &facts[9]);
#else
    MPI_Request request;
    MPI_Irecv(&key, 1, MPI_INT, previous, 0, copy, &request);
    MPI_Error_class(MPI_Wait(&request, MPI_STATUS_IGNORE), &facts[9]);
#endif
    MPI_Error_class(MPI_Send(&key, 1, MPI_INT, size, 0, copy), &facts[10]);
    SEE(facts);
    report("communicators");
}

static void grids(void) {
    int lengths[3] = {0, 0, 1}, periods[3] = {1, 0, 0}, remains[3] = {1, 0, 1}, facts[24] = {0};
    MPI_Comm grid, row;
    MPI_Dims_create(size / 2 * 2, 3, lengths);
    MPI_Cart_create(WORLD, 3, lengths, periods, 0, &grid);
    if (grid != MPI_COMM_NULL) {
        MPI_Cart_get(grid, 3, &facts[0], &facts[3], &facts[6]);
        MPI_Cart_shift(grid, 0, 1, &facts[9], &facts[10]), MPI_Cart_shift(grid, 1, -1, &facts[11], &facts[12]);
        MPI_Cart_coords(grid, 1, 3, &facts[13]);
        facts[13] -= 5, MPI_Cart_rank(grid, &facts[13], &facts[16]);
        MPI_Cart_sub(grid, remains, &row), MPI_Cartdim_get(row, &facts[17]), MPI_Topo_test(row, &facts[18]);
        collectives(row, 1);
    }
    MPI_Topo_test(WORLD, &facts[19]);
    SEE(facts);
    report("grids");
}

int main(int count, char **arguments) {
    const char *wish = count > 1 ? arguments[1] : "";
    int provided;
    MPI_Init_thread(&count, &arguments, strcmp(wish, "threads") ? MPI_THREAD_FUNNELED : MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(WORLD, &rank), MPI_Comm_size(WORLD, &size);
    next = (rank + 1) % size, previous = (rank + size - 1) % size;
    MPI_Win window;
    if (!strcmp(wish, "window")) MPI_Win_create(&seen, sizeof seen, 1, MPI_INFO_NULL, WORLD, &window);
    if (!strcmp(wish, "misuse")) MPI_Send(&rank, 1, MPI_INT, size, 0, WORLD);
    if (!strcmp(wish, "abort") && rank == 1) MPI_Abort(WORLD, 7);
    sends(), races(), datatypes();
    collectives(WORLD, 1), report("collectives");
    collectives(WORLD, 0), report("immediate collectives");
    communicators(), grids();
    return MPI_Finalize();
}
