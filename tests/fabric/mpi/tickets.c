/*
 * Every rank draws tickets from one word on rank 0 by MPI_Fetch_and_op, as many as the argument
 * says. No ticket may be drawn twice, whether by the word's owner or from afar.
 */
#include <err.h>
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static MPI_Win open_window(int64_t **word) {
    MPI_Info hints;
    MPI_Win window;
    MPI_Info_create(&hints);
    /* Without this promise MPICH sends atomics as messages, and applies them itself. */
    MPI_Info_set(hints, "accumulate_ops", "same_op");
    MPI_Win_allocate(sizeof **word, sizeof **word, hints, MPI_COMM_WORLD, word, &window);
    MPI_Info_free(&hints);
    **word = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    return window;
}

static int ascending(const void *left, const void *right) {
    return (int)(*(const int64_t *)left - *(const int64_t *)right);
}

int main(int argc, char **argv) {
    int rank, ranks, each = argc == 2 ? atoi(argv[1]) : 0;
    if (each <= 0) errx(2, "usage: tickets COUNT");
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    int total = ranks * each;
    int64_t *word, *tickets = calloc(total, sizeof *tickets);
    if (!tickets) err(1, "%d tickets", total);
    MPI_Win window = open_window(&word);

    const int64_t one = 1;
    MPI_Win_lock_all(0, window);
    for (int i = 0; i < each; i++) {
        MPI_Fetch_and_op(&one, &tickets[rank * each + i], MPI_INT64_T, 0, 0, MPI_SUM, window);
        /* Some are in flight together, yet the ranks take many turns. */
        if (i % 50 == 0) MPI_Win_flush(0, window);
    }
    MPI_Win_unlock_all(window);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, tickets, each, MPI_INT64_T, MPI_COMM_WORLD);

    if (rank == 0) {
        qsort(tickets, total, sizeof *tickets, ascending);
        for (int i = 0; i < total; i++)
            if (tickets[i] != i) errx(1, "ticket %d was not drawn just once", i);
        if (*word != total) errx(1, "the word is %lld, not %d", (long long)*word, total);
        printf("%d tickets, each drawn once\n", total);
    }
    free(tickets);
    MPI_Win_free(&window);
    return MPI_Finalize();
}
