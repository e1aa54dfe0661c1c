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

static struct fid_cntr *counter;

static void *read_until_signalled(void *id) {
    *(atomic_int *)id = gettid();
    EQUAL(fi_cq_sread(b.cq, &(struct fi_cq_tagged_entry){0}, 1, NULL, -1), -FI_EAGAIN);
    return NULL;
}

static void *wait_until_an_error(void *id) {
    *(atomic_int *)id = gettid();
    EQUAL(fi_cntr_wait(counter, 1, PATIENCE_MS), -FI_EAVAIL);
    return NULL;
}

static bool is_asleep(int thread) {
    char path[64], state = 0;
    snprintf(path, sizeof path, "/proc/self/task/%d/stat", thread);
    FILE *file = fopen(path, "r");
    CHECK(file && fscanf(file, "%*d %*s %c", &state) == 1);
    fclose(file);
    return state == 'S';
}

/* Starts threads that run `body`, and returns once all have stayed asleep for a while. */
static void block_threads(pthread_t threads[THREADS], void *(*body)(void *)) {
    static atomic_int ids[THREADS];
    for (int i = 0; i < THREADS; i++) {
        ids[i] = 0;
        OK(pthread_create(&threads[i], NULL, body, &ids[i]));
        for (int looks = 0; looks < 10; usleep(2000))
            looks = ids[i] && is_asleep(ids[i]) ? looks + 1 : 0;
    }
}

TEST(one_signal_ends_every_blocked_read) {
    OPEN_PAIR(BLOCKING);
    pthread_t threads[THREADS];
    block_threads(threads, read_until_signalled);
    OK(fi_cq_signal(b.cq));
    for (int i = 0; i < THREADS; i++) OK(pthread_join(threads[i], NULL));
}

TEST(one_error_ends_every_wait_on_a_counter_whoever_else_sees_it) {
    prepare_node(&a, OPTIONS(BLOCKING));
    OK(fi_cntr_open(a.domain, &(struct fi_cntr_attr){.wait_obj = FI_WAIT_FD}, &counter, NULL));
    OK(fi_ep_bind(a.ep, &counter->fid, FI_WRITE));
    enable_node(&a);
    pthread_t threads[THREADS];
    block_threads(threads, wait_until_an_error);
    OK(fi_inject_write(a.ep, "x", 1, introduce(&a, &a.name), 0, 99));
    while (!fi_cntr_readerr(counter)) {}
    OK(fi_cntr_seterr(counter, 0));
    for (int i = 0; i < THREADS; i++) OK(pthread_join(threads[i], NULL));

    OK(fi_cntr_adderr(counter, 1));
    EQUAL(fi_trywait(a.fabric, (struct fid *[]){&counter->fid}, 1), -FI_EAGAIN);
    EQUAL(fi_cntr_wait(counter, 1, 0), -FI_EAVAIL);
    EQUAL(fi_cntr_wait(counter, 1, 0), -FI_ETIMEDOUT);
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
