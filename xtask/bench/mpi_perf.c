/*
 * Times MPI between two ranks. The tests are those of `fabric_perf` that MPI can express, and
 * `allreduce`. Rank 0 is the client.
 */
#include "perf.h"
#include <getopt.h>
#include <mpi.h>

#define WORLD MPI_COMM_WORLD

enum { DATA, SIGNAL };

static const char USAGE[] =
    "usage: mpiexec -n 2 mpi_perf --test TEST [--verify] SIZE,ITERATIONS[,COLD_BYTES]...\n"
    "tests: latency mixed stream duplex vector wildcard unexpected allreduce write read\n"
    "       typed-write typed-read fetch accumulate";

static const struct test {
    const char *name;
    void (*round)(size_t first, size_t count);
    size_t round_length;
    enum { PLAIN = 0, WINDOW = 1, IN_PIECES = 2, WILDCARD = 4 } traits;
} *test;

static int rank;
static MPI_Win window;
/* One operation is `items` of `type`. */
static MPI_Datatype type;
static int items;
static MPI_Request requests[2 * BATCH];
static int outstanding;

static void post_sends(size_t first, size_t count) {
    fill(outgoing, first, count);
    for (size_t op = first; op < first + count; op++)
        MPI_Isend(outgoing + slot(op), items, type, 1 - rank, DATA, WORLD,
                  &requests[outstanding++]);
}

static void post_receives(size_t first, size_t count) {
    int source = test->traits & WILDCARD ? MPI_ANY_SOURCE : 1 - rank;
    int tag = test->traits & WILDCARD ? MPI_ANY_TAG : DATA;
    for (size_t op = first; op < first + count; op++)
        MPI_Irecv(incoming + slot(op), items, type, source, tag, WORLD, &requests[outstanding++]);
}

static void drain(void) {
    static MPI_Status statuses[2 * BATCH];
    MPI_Waitall(outstanding, requests, statuses);
    outstanding = 0;
}

/* Both ranks call this, and 8 bytes go from `sender` to the other. */
static void signal_from(int sender) {
    uint64_t word = 0;
    if (rank == sender) MPI_Send(&word, 1, MPI_UINT64_T, 1 - rank, SIGNAL, WORLD);
    else MPI_Recv(&word, 1, MPI_UINT64_T, sender, SIGNAL, WORLD, MPI_STATUS_IGNORE);
}

/* ---- Messages ---- */

static void ping_pong(size_t first, size_t count) {
    fill(outgoing, first, count);
    if (rank == 0) MPI_Send(outgoing + slot(first), items, type, 1, DATA, WORLD);
    MPI_Recv(incoming + slot(first), items, type, 1 - rank, DATA, WORLD, MPI_STATUS_IGNORE);
    if (rank == 1) MPI_Send(outgoing + slot(first), items, type, 0, DATA, WORLD);
    verify(first, count, AS_SENT);
}

static void confirm(size_t first, size_t count) {
    drain();
    if (rank == 1) verify(first, count, AS_SENT);
    signal_from(1);
}

static void stream(size_t first, size_t count) {
    (rank == 0 ? post_sends : post_receives)(first, count);
    confirm(first, count);
}

static void mixed(size_t first, size_t count) {
    (rank == 0 ? post_sends : post_receives)(first, count);
    signal_from(0);
    signal_from(1);
    answered_at = seconds();
    confirm(first, count);
}

static void unexpected(size_t first, size_t count) {
    if (rank == 0) post_sends(first, count);
    signal_from(0);
    if (rank == 1) post_receives(first, count);
    confirm(first, count);
}

static void duplex(size_t first, size_t count) {
    post_receives(first, count);
    post_sends(first, count);
    confirm(first, count);
    if (rank == 0) verify(first, count, AS_SENT);
}

static void allreduce(size_t first, size_t count) {
    fill(outgoing, first, count);
    size_t at = slot(first);
    MPI_Allreduce(outgoing + at, incoming + at, items, MPI_UINT8_T, MPI_SUM, WORLD);
    verify(first, count, DOUBLED);
}

/* ---- Windows. Rank 1 is passive: it waits in the barrier that follows the last round. ---- */

/* Lets rank 1 see what the round did, if it is to check that. */
static bool is_inspecting(void) {
    if (!verifying) return false;
    MPI_Barrier(WORLD);
    MPI_Win_sync(window);
    return rank == 1;
}

static void put(size_t first, size_t count) {
    if (rank == 0) {
        fill(outgoing, first, count);
        for (size_t op = first; op < first + count; op++)
            MPI_Put(outgoing + slot(op), items, type, 1, slot(op), items, type, window);
        MPI_Win_flush(1, window);
    }
    if (is_inspecting()) verify(first, count, AS_SENT);
    is_inspecting();
}

static void get(size_t first, size_t count) {
    if (rank == 1) return;
    for (size_t op = first; op < first + count; op++)
        MPI_Get(incoming + slot(op), items, type, 1, slot(op), items, type, window);
    MPI_Win_flush(1, window);
    verify(first, count, ONCE);
}

static void fetch(size_t first, size_t count) {
    if (rank == 1) return;
    int words = items / 8;
    MPI_Get_accumulate(outgoing + slot(first), words, MPI_UINT64_T, incoming + slot(first), words,
                       MPI_UINT64_T, 1, slot(first), words, MPI_UINT64_T, MPI_SUM, window);
    MPI_Win_flush(1, window);
    verify_sums(first, count, false);
}

static void accumulate(size_t first, size_t count) {
    if (rank == 0) {
        for (size_t op = first; op < first + count; op++)
            MPI_Accumulate(outgoing + slot(op), items / 8, MPI_UINT64_T, 1, slot(op), items / 8,
                           MPI_UINT64_T, MPI_SUM, window);
        MPI_Win_flush(1, window);
    }
    if (is_inspecting()) verify_sums(first, count, true);
    is_inspecting();
}

/* MPI converts nothing between machines, so its typed RMA is that with a derived datatype. */
static const struct test TESTS[] = {
    {"latency", ping_pong, 1, PLAIN},
    {"mixed", mixed, AHEAD, PLAIN},
    {"stream", stream, BATCH, PLAIN},
    {"duplex", duplex, BATCH, PLAIN},
    {"vector", stream, BATCH, IN_PIECES},
    {"wildcard", stream, BATCH, WILDCARD},
    {"unexpected", unexpected, BATCH, PLAIN},
    {"allreduce", allreduce, 1, PLAIN},
    {"write", put, BATCH, WINDOW},
    {"read", get, BATCH, WINDOW},
    {"typed-write", put, BATCH, WINDOW | IN_PIECES},
    {"typed-read", get, BATCH, WINDOW | IN_PIECES},
    {"fetch", fetch, 1, WINDOW},
    {"accumulate", accumulate, BATCH, WINDOW},
    {0},
};

/* ---- The run ---- */

static void run(struct point *next) {
    begin(next);
    type = MPI_BYTE, items = (int)point->size;
    if (test->traits & IN_PIECES) {
        int starts[PIECES], lengths[PIECES];
        for (size_t piece = 0; piece < PIECES; piece++)
            starts[piece] = (int)piece_start(piece), lengths[piece] = (int)piece_length(piece);
        MPI_Type_indexed(PIECES, lengths, starts, MPI_BYTE, &type);
        MPI_Type_commit(&type);
        items = 1;
    }
    if (test->round == get && rank == 1) fill(incoming, 0, slots);
    if (test->traits & WINDOW) MPI_Win_sync(window);
    /* The first round is to be the program's first traffic. */
    if (test->round != ping_pong || point != points) MPI_Barrier(WORLD);
    measure(test->round);
    MPI_Barrier(WORLD);
    if (test->traits & IN_PIECES) MPI_Type_free(&type);
}

static void parse_options(int argc, char **argv) {
    static const struct option known[] = {
        {"test", required_argument, NULL, 't'}, {"verify", no_argument, NULL, 'v'}, {0}};
    for (int option; (option = getopt_long(argc, argv, "", known, NULL)) != -1;) {
        if (option == 't')
            for (test = TESTS; test->name && strcmp(optarg, test->name);) test++;
        else if (option == 'v') verifying = true;
        else errx(2, "%s", USAGE);
    }
    parse_points(argv + optind);
    if (!test || !test->name || !point_count) errx(2, "%s", USAGE);
    round_length = test->round_length;
}

int main(int argc, char **argv) {
    parse_options(argc, argv);
    outgoing = allocate(ring_bytes());
    if (!(test->traits & WINDOW)) incoming = allocate(ring_bytes());

    double opening = -seconds();
    MPI_Init(NULL, NULL);
    opening += seconds();
    int ranks;
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    if (ranks != 2) errx(2, "%s", USAGE);
    if (test->traits & WINDOW) {
        MPI_Win_allocate(ring_bytes(), 1, MPI_INFO_NULL, WORLD, &incoming, &window);
        memset(incoming, 1, ring_bytes());
        MPI_Win_lock_all(0, window);
    }
    for (size_t i = 0; i < point_count; i++) run(&points[i]);
    if (test->traits & WINDOW) {
        MPI_Win_unlock_all(window);
        MPI_Win_free(&window);
    }
    double closing = -seconds();
    MPI_Finalize();
    if (rank == 0) report(test->round == ping_pong, opening, closing + seconds());
    return 0;
}
