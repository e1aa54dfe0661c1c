/* Uses each kind of MPI communication on two or more ranks, and checks every value that moves. */
#include <err.h>
#include <mpi.h>
#include <stdio.h>

#define CHECK(condition)                                                                           \
    do {                                                                                           \
        if (!(condition)) errx(1, "rank %d, line %d: %s", rank, __LINE__, #condition);             \
    } while (0)
#define WORLD MPI_COMM_WORLD

enum { MOST = 1 << 18, BURST = 200 };

static int rank, ranks, left, right;
static unsigned out[MOST], in[MOST];

/* The word at `index` of what `origin` sends in a `round`. */
static unsigned word(int origin, int round, int index) {
    return ((unsigned)index + 1) * 2654435761u + (unsigned)origin * 40503u + (unsigned)round;
}

static void fill(unsigned *words, int round, int count) {
    for (int i = 0; i < count; i++) words[i] = word(rank, round, i);
}

static void verify(const unsigned *words, int origin, int round, int count) {
    for (int i = 0; i < count; i++) CHECK(words[i] == word(origin, round, i));
}

static void pass_every_size_round_the_ring(void) {
    static const int counts[] = {0, 1, 9, 360, 1024, 1025, 16384, 65537, MOST};
    for (int round = 0; round < (int)(sizeof counts / sizeof *counts); round++) {
        MPI_Status status;
        int count;
        fill(out, round, counts[round]);
        MPI_Sendrecv(out, counts[round], MPI_UNSIGNED, right, round, in, MOST, MPI_UNSIGNED, left,
                     round, WORLD, &status);
        MPI_Get_count(&status, MPI_UNSIGNED, &count);
        CHECK(count == counts[round]);
        verify(in, left, round, count);
    }
}

static void receive_a_burst_in_order_by_wildcard(void) {
    MPI_Request sends[BURST];
    MPI_Status statuses[BURST];
    fill(out, 0, BURST);
    for (int i = 0; i < BURST; i++) MPI_Isend(&out[i], 1, MPI_UNSIGNED, right, i, WORLD, &sends[i]);
    for (int i = 0; i < BURST; i++) {
        MPI_Status status;
        MPI_Recv(&in[i], 1, MPI_UNSIGNED, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
        CHECK(status.MPI_SOURCE == left && status.MPI_TAG == i);
    }
    MPI_Waitall(BURST, sends, statuses);
    verify(in, left, 0, BURST);
}

static void hold_a_synchronous_send_until_it_is_received(void) {
    MPI_Request send;
    int done;
    MPI_Issend(NULL, 0, MPI_BYTE, right, 7, WORLD, &send);
    MPI_Probe(left, 7, WORLD, MPI_STATUS_IGNORE);
    MPI_Test(&send, &done, MPI_STATUS_IGNORE);
    CHECK(!done);
    MPI_Barrier(WORLD);
    MPI_Recv(NULL, 0, MPI_BYTE, left, 7, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
}

static void claim_a_message_of_unknown_length(void) {
    MPI_Request send;
    MPI_Message message;
    MPI_Status status;
    int count;
    fill(out, 1, MOST);
    MPI_Isend(out, MOST - rank, MPI_UNSIGNED, right, 8, WORLD, &send);
    MPI_Mprobe(left, 8, WORLD, &message, &status);
    MPI_Get_count(&status, MPI_UNSIGNED, &count);
    CHECK(count == MOST - left);
    MPI_Mrecv(in, count, MPI_UNSIGNED, &message, MPI_STATUS_IGNORE);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    verify(in, left, 1, count);
}

static void cancel_a_receive(void) {
    MPI_Request receive;
    MPI_Status status;
    int cancelled;
    MPI_Irecv(in, 1, MPI_UNSIGNED, left, 999, WORLD, &receive);
    MPI_Cancel(&receive);
    MPI_Wait(&receive, &status);
    MPI_Test_cancelled(&status, &cancelled);
    CHECK(cancelled);
}

static void reduce_broadcast_and_transpose(void) {
    enum { COUNT = 20000 };
    fill(out, 2, MOST);
    MPI_Allreduce(out, in, COUNT, MPI_UNSIGNED, MPI_SUM, WORLD);
    for (int i = 0; i < COUNT; i++) {
        for (int origin = 0; origin < ranks; origin++) in[i] -= word(origin, 2, i);
        CHECK(in[i] == 0);
    }
    int share = MOST / ranks;
    MPI_Alltoall(out, share, MPI_UNSIGNED, in, share, MPI_UNSIGNED, WORLD);
    for (int i = 0; i < share * ranks; i++)
        CHECK(in[i] == word(i / share, 2, rank * share + i % share));
    MPI_Bcast(out, COUNT, MPI_UNSIGNED, ranks - 1, WORLD);
    verify(out, ranks - 1, 2, COUNT);
}

static void put_get_and_accumulate(void) {
    unsigned *exposed;
    MPI_Win window;
    MPI_Win_allocate(sizeof out, sizeof *out, MPI_INFO_NULL, WORLD, &exposed, &window);
    fill(out, 3, MOST);
    MPI_Win_fence(0, window);
    MPI_Put(out, MOST, MPI_UNSIGNED, right, 0, MOST, MPI_UNSIGNED, window);
    MPI_Win_fence(0, window);
    verify(exposed, left, 3, MOST);
    MPI_Get(in, MOST, MPI_UNSIGNED, right, 0, MOST, MPI_UNSIGNED, window);
    MPI_Win_fence(0, window);
    verify(in, rank, 3, MOST);
    const unsigned one = 1;
    MPI_Accumulate(&one, 1, MPI_UNSIGNED, 0, 5, 1, MPI_UNSIGNED, MPI_SUM, window);
    MPI_Win_fence(0, window);
    CHECK(rank != 0 || exposed[5] == word(left, 3, 5) + (unsigned)ranks);
    MPI_Win_free(&window);
}

/* The senders go straight on to MPI_Finalize. */
static void report_to_rank_0(void) {
    if (rank != 0) {
        MPI_Send(&rank, 1, MPI_INT, 0, 0, WORLD);
        return;
    }
    for (int origin = 1, said; origin < ranks; origin++) {
        MPI_Recv(&said, 1, MPI_INT, origin, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK(said == origin);
    }
    printf("verified on %d ranks\n", ranks);
}

int main(void) {
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    left = (rank + ranks - 1) % ranks;
    right = (rank + 1) % ranks;
    pass_every_size_round_the_ring();
    receive_a_burst_in_order_by_wildcard();
    hold_a_synchronous_send_until_it_is_received();
    claim_a_message_of_unknown_length();
    cancel_a_receive();
    reduce_broadcast_and_transpose();
    put_get_and_accumulate();
    report_to_rank_0();
    return MPI_Finalize();
}
