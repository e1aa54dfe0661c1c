/* Peers that die, closing, forking, and what the provider costs its process. */
#include "support.h"
#include <dirent.h>
#include <errno.h>
#include <malloc.h>
#include <net/if.h>
#include <sys/wait.h>

enum { KEY = 1, SENT, RECEIVED };

/* ---- What the process holds ---- */

static atomic_long allocations;

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t),
    *__libc_memalign(size_t, size_t);

static void *counted(void *memory) {
    allocations++;
    return memory;
}

/* These stand in for the C library's, in the provider too. */
void *malloc(size_t size) { return counted(__libc_malloc(size)); }

void *calloc(size_t count, size_t size) { return counted(__libc_calloc(count, size)); }

void *realloc(void *old, size_t size) { return counted(__libc_realloc(old, size)); }

int posix_memalign(void **memory, size_t alignment, size_t size) {
    return (*memory = counted(__libc_memalign(alignment, size))) ? 0 : ENOMEM;
}

static int entries_in(const char *path) {
    DIR *directory = opendir(path);
    CHECK(directory);
    int count = 0;
    for (struct dirent *entry; (entry = readdir(directory));) count += entry->d_name[0] != '.';
    closedir(directory);
    return count;
}

static int descriptors(void) { return entries_in("/proc/self/fd"); }

static int threads(void) { return entries_in("/proc/self/task"); }

/* The bytes in mappings whose line has `text`. */
static size_t mapped(const char *text) {
    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(maps);
    size_t total = 0, start, end;
    for (char line[4096]; fgets(line, sizeof line, maps);)
        if (strstr(line, text) && sscanf(line, "%zx-%zx", &start, &end) == 2) total += end - start;
    fclose(maps);
    return total;
}

CASE(getinfo_leaves_no_trace) {
    int before = descriptors();
    struct fi_info *info;
    OK(fi_getinfo(API, NULL, NULL, 0, NULL, &info));
    CHECK(mapped("libmuslin-fi.so") && !mapped("librte_"));
    EQUAL(threads(), 1);
    EQUAL(descriptors(), before);
    EQUAL(if_nametoindex("mus0"), 0);
}

/* One of each kind of operation, the messages both early and late, short and long. */
static void one_of_everything(unsigned char *data, size_t size) {
    OK(fi_inject(a.ep, data, 100, a.peer));
    OK(fi_tsend(a.ep, data, size, NULL, a.peer, 1, NULL));
    settle();
    OK(recv_with(&b, data + size, 100, 0, FI_MULTI_RECV));
    while (!(COMPLETES(&b, NULL).flags & FI_MULTI_RECV)) continue;
    OK(trecv_with(&b, data + size, size, 1, NULL, 0));
    COMPLETES(&b, NULL);
    OK(fi_writedata(a.ep, data, size, NULL, 7, a.peer, 0, KEY, NULL));
    COMPLETES(&b, NULL);
    OK(fi_read(a.ep, data, size, NULL, a.peer, 0, KEY, NULL));
    OK(fi_fetch_atomic(a.ep, data, 1, NULL, data + size, NULL, a.peer, 0, KEY, FI_INT8, FI_SUM, 0));
    for (int i = 0; i < 4; i++) COMPLETES(&a, NULL);
}

TEST(operations_allocate_nothing) {
    long at_start = allocations;
    OPEN_PAIR();
    expose(&b, zeroed(MIB), MIB, KEY);
    unsigned char *data = zeroed(2 * MIB);
    CHECK(allocations > at_start);
    /* Queues may grow to their working size. */
    for (int i = 0; i < 10; i++) one_of_everything(data, i % 2 ? 8 : MIB);
    long warm = allocations;
    for (int i = 0; i < 500; i++) one_of_everything(data, i % 50 ? 8 : MIB);
    EQUAL(allocations - warm, 0);
}

/* ---- Death and closing ---- */

TEST(operations_to_a_dead_peer_each_fail_once_while_others_go_on) {
    struct node doomed;
    open_node(&doomed, OPTIONS());
    open_node(&a, OPTIONS());
    open_node(&b, OPTIONS());
    struct wire *wire = wire_between(&a, &doomed);
    OK(send_with(&a, NULL, 0, SENT, FI_TRANSMIT_COMPLETE));
    COMPLETES(&a, SENT);
    wire->forth.budget = wire->back.budget = 0;

    uint64_t words[3] = {0};
    OK(send_with(&a, words, 8, 0, FI_TRANSMIT_COMPLETE));
    OK(fi_read(a.ep, &words[1], 8, NULL, a.peer, 0, KEY, CONTEXT(1)));
    OK(fi_fetch_atomic(a.ep, words, 1, NULL, &words[2], NULL, a.peer, 0, KEY, FI_UINT64, FI_SUM,
                       CONTEXT(2)));
    CHECK(fi_cancel(&a.ep->fid, CONTEXT(0)) != -FI_EAGAIN);
    introduce(&a, &b.name);
    settle();
    unsigned failed = 0;
    for (int i = 0; i < 3; i++) {
        struct fi_cq_err_entry entry = next_entry(&a);
        CHECK(entry.err);
        failed |= 1u << (uintptr_t)entry.op_context;
    }
    EQUAL(failed, 7);
    settle();
    CHECK(stays_quiet(&a));
}

/* Sends, and closes at once, while the message or else its acknowledgement is lost. */
static void send_and_close(bool lose_message) {
    struct wire *wire = open_wired_pair(OPTIONS());
    CHECK(stays_quiet(&a));
    struct direction *lossy = lose_message ? &wire->forth : &wire->back;
    char word[8] = "";
    OK(recv_with(&b, word, sizeof word, RECEIVED, 0));
    lossy->to_lose = 1;
    OK(fi_inject(a.ep, "goodbye", 8, a.peer));
    close_node(&a);
    COMPLETES(&b, RECEIVED);
    close_node(&b);
    CHECK(!strcmp(word, "goodbye") && lossy->lost == 1);
}

TEST(a_last_message_arrives_though_it_is_lost_once) { send_and_close(true); }

TEST(both_ends_close_though_the_last_acknowledgement_is_lost) { send_and_close(false); }

static void *close_too_early_and_then_in_order(void *dead) {
    struct node node;
    open_node(&node, OPTIONS());
    introduce(&node, dead);
    OK(send_with(&node, "x", 1, SENT, FI_TRANSMIT_COMPLETE));
    EQUAL(fi_close(&node.cq->fid), -FI_EBUSY);
    EQUAL(fi_close(&node.av->fid), -FI_EBUSY);
    EQUAL(fi_close(&node.domain->fid), -FI_EBUSY);
    EQUAL(fi_close(&node.fabric->fid), -FI_EBUSY);
    OK(recv_with(&node, NULL, 0, RECEIVED, 0));
    OK(fi_inject(node.ep, NULL, 0, introduce(&node, &node.name)));
    COMPLETES(&node, RECEIVED);
    close_node(&node);
    return NULL;
}

/* Each close lingers for the dead peer, so fifty go at once. */
static void close_fifty(void) {
    /* No endpoint is ever given a port so low. */
    struct sockaddr_in dead = {AF_INET, htons(9), {htonl(INADDR_LOOPBACK)}, {0}};
    pthread_t closers[50];
    for (size_t i = 0; i < COUNT(closers); i++)
        OK(pthread_create(&closers[i], NULL, close_too_early_and_then_in_order, &dead));
    for (size_t i = 0; i < COUNT(closers); i++) OK(pthread_join(closers[i], NULL));
}

TEST(closing_too_early_does_no_harm_and_closing_in_order_leaks_nothing) {
    /* With one arena and no large blocks in it, what is freed shows as freed. */
    CHECK(mallopt(M_ARENA_MAX, 1) && mallopt(M_MMAP_THRESHOLD, 128 * KIB));
    close_fifty();
    int open = descriptors();
    size_t heap = mallinfo2().uordblks, space = mapped("");
    close_fifty();
    EQUAL(descriptors(), open);
    /* The C library keeps some freed blocks and stacks. */
    CHECK(mallinfo2().uordblks < heap + 8 * KIB);
    CHECK(mapped("") < space + 64 * MIB);
    /* A thread that has been joined can stay listed for a moment. */
    for (double start = now_ms(); threads() > 1; usleep(1000))
        CHECK(now_ms() - start < PATIENCE_MS);
}

/* ---- Forking ---- */

static void fork_a_child_that_exits(void) {
    pid_t child = fork();
    if (child == 0) exit(0);
    int status;
    EQUAL(waitpid(child, &status, 0), child);
    OK(status);
}

TEST(a_child_exits_cleanly_and_its_parent_goes_on) {
    struct fi_info *info;
    OK(fi_getinfo(API, NULL, NULL, 0, NULL, &info));
    fork_a_child_that_exits();
    struct wire *wire = open_wired_pair(OPTIONS());
    unsigned char *room = zeroed(MIB);
    OK(recv_with(&b, room, MIB, RECEIVED, 0));
    wire->forth.budget = MIB / 2;
    OK(send_with(&a, patterned(MIB, 1), MIB, SENT, 0));
    while (!wire->forth.lost) CHECK(stays_quiet(&b));
    fork_a_child_that_exits();
    wire->forth.budget = UNLIMITED;
    COMPLETES(&b, RECEIVED);
    COMPLETES(&a, SENT);
    CHECK(has_pattern(room, MIB, 1));
}
