/*
 * Times MPI between two ranks, and prints the JSON of `muslin perf`.
 *
 * A test is a series of rounds: a round trip for `latency`, one reduction for `allreduce`, and
 * otherwise a batch of 64 operations that rank 1 confirms. A batch's operations share one buffer
 * unless their data is verified.
 */
#include "perf.h"
#include <getopt.h>
#include <limits.h>
#include <mpi.h>
#include <stdbool.h>

#define WORLD MPI_COMM_WORLD

static const char USAGE[] = "usage: mpiexec -n 2 mpi_perf --test latency|stream|allreduce|put\n"
                            "           --size BYTES --iters N [--verify]";

static int rank, size = 8;
static bool verifying;
static unsigned char *outgoing, *incoming;
/* From one operation's buffer to the next. */
static size_t stride;
static MPI_Win window;

static void fill(size_t first, int count) {
    for (int i = 0; verifying && i < count; i++)
        for (int byte = 0; byte < size; byte++)
            outgoing[i * stride + byte] = pattern(first + i, byte);
}

/* Checks that each incoming byte is `times` what was sent. */
static void verify(size_t first, int count, int times) {
    for (int i = 0; verifying && i < count; i++)
        for (int byte = 0; byte < size; byte++)
            if (incoming[i * stride + byte] != (unsigned char)(times * pattern(first + i, byte)))
                errx(1, "byte %d of operation %zu is wrong", byte, first + i);
}

/* ---- Rounds, which start with the operation `first` ---- */

static void ping_pong(size_t first) {
    if (rank == 0) MPI_Send(outgoing, size, MPI_BYTE, 1, 0, WORLD);
    MPI_Recv(incoming, size, MPI_BYTE, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
    if (rank == 1) MPI_Send(outgoing, size, MPI_BYTE, 0, 0, WORLD);
    verify(first, 1, 1);
}

static void stream(size_t first) {
    MPI_Request requests[BATCH];
    MPI_Status statuses[BATCH];
    for (int i = 0; i < BATCH; i++) {
        if (rank == 0) MPI_Isend(outgoing + i * stride, size, MPI_BYTE, 1, 0, WORLD, &requests[i]);
        else MPI_Irecv(incoming + i * stride, size, MPI_BYTE, 0, 0, WORLD, &requests[i]);
    }
    MPI_Waitall(BATCH, requests, statuses);
    if (rank == 0) {
        MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, WORLD, MPI_STATUS_IGNORE);
        return;
    }
    verify(first, BATCH, 1);
    MPI_Send(NULL, 0, MPI_BYTE, 0, 0, WORLD);
}

static void allreduce(size_t first) {
    MPI_Allreduce(outgoing, incoming, size, MPI_UINT8_T, MPI_SUM, WORLD);
    verify(first, 1, 2);
}

/* Rank 1 is passive: it waits in the barrier that follows the last round. */
static void put(size_t first) {
    for (int i = 0; rank == 0 && i < BATCH; i++)
        MPI_Put(outgoing + i * stride, size, MPI_BYTE, 1, i * stride, size, MPI_BYTE, window);
    if (rank == 0) MPI_Win_flush(1, window);
    if (!verifying) return;
    MPI_Barrier(WORLD);
    MPI_Win_sync(window);
    if (rank == 1) verify(first, BATCH, 1);
    MPI_Barrier(WORLD);
}

static const struct test {
    const char *name;
    void (*round)(size_t first);
    int operations;
} TESTS[] = {
    {"latency", ping_pong, 1}, {"stream", stream, BATCH}, {"allreduce", allreduce, 1},
    {"put", put, BATCH},       {0},
};

/* ---- The run ---- */

static void measure(const struct test *test, size_t iterations) {
    size_t rounds = (iterations + test->operations - 1) / test->operations;
    /* These go untimed, to connect and to open congestion windows. */
    size_t warm_up = rounds / 10 + 1;
    double *times = malloc((warm_up + rounds) * sizeof *times), last = seconds();
    if (!times) err(1, "%zu samples", rounds);
    for (size_t round = 0; round < warm_up + rounds; round++) {
        fill(round * test->operations, test->operations);
        test->round(round * test->operations);
        double now = seconds();
        times[round] = now - last;
        last = now;
    }
    MPI_Barrier(WORLD);
    if (rank == 0) {
        putchar('{');
        print_figures(test->name, size, rounds * test->operations, times + warm_up, rounds);
    }
    free(times);
}

int main(int argc, char **argv) {
    static const struct option known[] = {
        {"test", required_argument, NULL, 't'},  {"size", required_argument, NULL, 's'},
        {"iters", required_argument, NULL, 'n'}, {"verify", no_argument, NULL, 'v'},
        {0},
    };
    const struct test *test = NULL;
    size_t iterations = 0;
    for (int option; (option = getopt_long(argc, argv, "", known, NULL)) != -1;) {
        if (option == 't')
            for (test = TESTS; test->name && strcmp(optarg, test->name);) test++;
        else if (option == 's' && number(optarg) <= INT_MAX) size = (int)number(optarg);
        else if (option == 'n') iterations = number(optarg);
        else if (option == 'v') verifying = true;
        else errx(2, "%s", USAGE);
    }
    int ranks;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    if (!test || !test->name || !iterations || optind != argc || ranks != 2) errx(2, "%s", USAGE);

    stride = verifying ? size : 0;
    size_t bytes = (test->operations - 1) * stride + size;
    MPI_Alloc_mem(bytes, MPI_INFO_NULL, &outgoing);
    memset(outgoing, 1, bytes);
    MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, WORLD, &incoming, &window);
    MPI_Win_lock_all(0, window);
    measure(test, iterations);
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    MPI_Free_mem(outgoing);
    return MPI_Finalize();
}
