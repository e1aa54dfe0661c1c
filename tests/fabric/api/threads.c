/* Blocking reads, and several threads on one endpoint. */
#include "support.h"

enum { THREADS = 4, MESSAGES = 2000 };

#define BLOCKING .threading = FI_THREAD_SAFE, .cq.wait_obj = FI_WAIT_UNSPEC

static void *send_soon(void *unused) {
    usleep(20000);
    OK(fi_inject(a.ep, NULL, 0, a.peer));
    return unused;
}

static void *signal_soon(void *unused) {
    usleep(20000);
    OK(fi_cq_signal(b.cq));
    return unused;
}

/* What a read with no time limit returns, while another thread does something. */
static ssize_t blocked_read(void *(*meanwhile)(void *), struct fi_cq_tagged_entry *entry) {
    pthread_t thread;
    OK(pthread_create(&thread, NULL, meanwhile, NULL));
    ssize_t result = fi_cq_sread(b.cq, entry, 1, NULL, -1);
    OK(pthread_join(thread, NULL));
    return result;
}

TEST(a_blocking_read_ends_with_a_message_a_signal_or_its_time_limit) {
    OPEN_PAIR(BLOCKING);
    struct fi_cq_tagged_entry entry;
    OK(recv_with(&b, NULL, 0, 1, 0));
    double start = now_ms();
    EQUAL(fi_cq_sread(b.cq, &entry, 1, NULL, 50), -FI_EAGAIN);
    CHECK(now_ms() - start >= 50);
    EQUAL(blocked_read(signal_soon, &entry), -FI_EAGAIN);
    EQUAL(blocked_read(send_soon, &entry), 1);
    CHECK(entry.op_context == CONTEXT(1));
}

TEST(a_target_that_makes_no_call_still_serves_reads) {
    OPEN_PAIR(BLOCKING);
    expose(&b, patterned(MIB, 1), MIB, 1);
    unsigned char *room = zeroed(MIB);
    OK(fi_read(a.ep, room, MIB, NULL, a.peer, 0, 1, NULL));
    EQUAL(fi_cq_sread(a.cq, &(struct fi_cq_tagged_entry){0}, 1, NULL, PATIENCE_MS), 1);
    CHECK(has_pattern(room, MIB, 1));
}

static int numbers[THREADS][MESSAGES];
static atomic_int completions[THREADS][MESSAGES];

/* Posts its own messages and their receives, then takes its share of anybody's entries. */
static void *stream(void *argument) {
    uintptr_t thread = (uintptr_t)argument;
    for (int i = 0; i < MESSAGES; i++) {
        OK(trecv_with(&b, &numbers[thread][i], sizeof i, thread, &completions[thread][i], 0));
        OK(fi_tinject(a.ep, &i, sizeof i, a.peer, thread));
    }
    for (int i = 0; i < MESSAGES; i++) {
        struct fi_cq_tagged_entry entry;
        EQUAL(fi_cq_sread(b.cq, &entry, 1, NULL, PATIENCE_MS), 1);
        ++*(atomic_int *)entry.op_context;
    }
    return NULL;
}

TEST(threads_that_share_endpoints_each_keep_their_order_and_no_entry_comes_twice) {
    OPEN_PAIR(BLOCKING);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) OK(pthread_create(&threads[i], NULL, stream, CONTEXT(i)));
    for (int i = 0; i < THREADS; i++) OK(pthread_join(threads[i], NULL));
    for (int thread = 0; thread < THREADS; thread++)
        for (int i = 0; i < MESSAGES; i++)
            CHECK(numbers[thread][i] == i && completions[thread][i] == 1);
}
