/* Completion queues, completion levels, counters and event queues. */
#include "support.h"

enum { KEY = 1, SENT, RECEIVED };

TEST(each_format_fills_its_own_fields_and_no_more) {
    static const size_t sizes[] = {
        [FI_CQ_FORMAT_CONTEXT] = sizeof(struct fi_cq_entry),
        [FI_CQ_FORMAT_MSG] = sizeof(struct fi_cq_msg_entry),
        [FI_CQ_FORMAT_DATA] = sizeof(struct fi_cq_data_entry),
        [FI_CQ_FORMAT_TAGGED] = sizeof(struct fi_cq_tagged_entry),
    };
    for (enum fi_cq_format format = FI_CQ_FORMAT_CONTEXT; format < COUNT(sizes); format++) {
        DETAIL("format %d", format);
        OPEN_PAIR(.cq.format = format);
        for (int i = 0; i < 2; i++) OK(fi_tinjectdata(a.ep, "abc", 3, 77, a.peer, 5));
        settle();
        for (int i = 0; i < 2; i++) OK(trecv_with(&b, zeroed(3), 3, 5, CONTEXT(10 + i), 0));
        size_t size = sizes[format];
        unsigned char *entries = zeroed(3 * size);
        EQUAL(fi_cq_read(b.cq, entries, 3), 2);
        CHECK(is_zero(entries + 2 * size, size));
        for (int i = 0; i < 2; i++) {
            struct fi_cq_tagged_entry *entry = (void *)(entries + i * size);
            CHECK(entry->op_context == CONTEXT(10 + i));
            if (format >= FI_CQ_FORMAT_MSG) CHECK(entry->len == 3 && entry->flags & FI_TAGGED);
            if (format >= FI_CQ_FORMAT_DATA) EQUAL(entry->data, 77);
            if (format >= FI_CQ_FORMAT_TAGGED) EQUAL(entry->tag, 5);
        }
    }
}

TEST(transmits_and_receives_can_go_to_different_queues) {
    open_node(&a, OPTIONS());
    struct node sending = a, receiving;
    OK(fi_endpoint(a.domain, a.info, &sending.ep, NULL));
    OK(fi_ep_bind(sending.ep, &a.av->fid, 0));
    OK(fi_cq_open(a.domain, &(struct fi_cq_attr){0}, &receiving.cq, NULL));
    OK(fi_ep_bind(sending.ep, &sending.cq->fid, FI_TRANSMIT));
    OK(fi_ep_bind(sending.ep, &receiving.cq->fid, FI_RECV));
    enable_node(&sending);
    introduce(&sending, &sending.name);
    OK(recv_with(&sending, NULL, 0, RECEIVED, 0));
    OK(send_with(&sending, NULL, 0, SENT, 0));
    COMPLETES(&sending, SENT);
    COMPLETES(&receiving, RECEIVED);
}

TEST(a_small_queue_loses_nothing) {
    enum { OPERATIONS = 1000 };
    OPEN_PAIR(.cq.size = 8);
    expose(&b, zeroed(1), 1, KEY);
    for (int i = 0; i < OPERATIONS; i++)
        OK(i % 2 ? send_with(&a, "x", 1, i, 0) : write_with(&a, "x", 1, KEY, i, 0));
    for (int i = 0; i < OPERATIONS / 2; i++) OK(recv_with(&b, zeroed(1), 1, i, 0));
    bool seen[OPERATIONS] = {0};
    for (int i = 0; i < OPERATIONS; i++) {
        struct fi_cq_err_entry entry = next_entry(&a);
        uintptr_t number = (uintptr_t)entry.op_context;
        CHECK(!entry.err && number < OPERATIONS && !seen[number]);
        seen[number] = true;
    }
    for (int i = 0; i < OPERATIONS / 2; i++) COMPLETES(&b, i);
    CHECK(stays_quiet(&a) && stays_quiet(&b));
}

TEST(selective_completion_reports_only_what_is_asked_for_and_what_fails) {
    OPEN_PAIR(.more_binding = FI_SELECTIVE_COMPLETION);
    char found[2] = {0};
    OK(recv_with(&b, &found[0], 1, 1, 0));
    OK(recv_with(&b, &found[1], 1, 2, FI_COMPLETION));
    OK(fi_send(a.ep, "x", 1, NULL, a.peer, CONTEXT(3)));
    OK(send_with(&a, "y", 1, 4, FI_COMPLETION));
    COMPLETES(&a, 4);
    COMPLETES(&b, 2);
    OK(memcmp(found, "xy", 2));
    OK(write_with(&a, "x", 1, KEY, 5, 0));
    struct fi_cq_err_entry failure = next_entry(&a);
    CHECK(failure.err && failure.op_context == CONTEXT(5));
    CHECK(stays_quiet(&a) && stays_quiet(&b));
}

TEST(the_inject_flag_frees_the_buffer_at_once_and_still_gives_an_entry) {
    struct wire *wire = open_wired_pair(OPTIONS());
    unsigned char *message = patterned(100, 1), *room = zeroed(100);
    OK(recv_with(&b, room, 100, RECEIVED, 0));
    wire->forth.to_lose = 1;
    OK(send_with(&a, message, 100, SENT, FI_INJECT));
    memset(message, 0, 100);
    COMPLETES(&a, SENT);
    COMPLETES(&b, RECEIVED);
    CHECK(has_pattern(room, 100, 1));
}

TEST(transmit_and_delivery_completion_wait_for_the_peer_but_not_for_a_match) {
    struct wire *wire = open_wired_pair(OPTIONS());
    uint64_t levels[] = {FI_TRANSMIT_COMPLETE, FI_DELIVERY_COMPLETE};
    for (size_t i = 0; i < COUNT(levels); i++) {
        wire->forth.budget = 0;
        OK(send_with(&a, "x", 1, SENT, levels[i]));
        CHECK(stays_quiet(&a));
        wire->forth.budget = UNLIMITED;
        COMPLETES(&a, SENT);
    }
}

TEST(match_completion_waits_for_a_receive) {
    OPEN_PAIR();
    OK(send_with(&a, "x", 1, SENT, FI_MATCH_COMPLETE));
    settle();
    CHECK(stays_quiet(&a));
    OK(recv_with(&b, zeroed(1), 1, RECEIVED, 0));
    COMPLETES(&a, SENT);
}

static struct fid_cntr *bind_counter(struct node *node, uint64_t events) {
    struct fid_cntr *counter;
    OK(fi_cntr_open(node->domain, &(struct fi_cntr_attr){.wait_obj = FI_WAIT_UNSPEC}, &counter, 0));
    OK(fi_ep_bind(node->ep, &counter->fid, events));
    return counter;
}

static void reaches(struct fid_cntr *counter, uint64_t count) {
    OK(fi_cntr_wait(counter, count, PATIENCE_MS));
    EQUAL(fi_cntr_read(counter), count);
}

static atomic_bool woken;

/* Only a failure during the wait ends it, and there is no telling when the wait has begun. */
static void *fail_writes_until_woken(void *count) {
    for (; !woken; usleep(20000)) {
        OK(write_with(&a, "x", 1, KEY + 1, SENT, 0));
        CHECK(next_entry(&a).err);
        ++*(uint64_t *)count;
    }
    return NULL;
}

TEST(counters_count_each_kind_once_and_a_failure_wakes_a_waiter) {
    prepare_node(&a, OPTIONS(.threading = FI_THREAD_SAFE));
    prepare_node(&b, OPTIONS(.more_caps = FI_RMA_EVENT));
    struct fid_cntr *sends = bind_counter(&a, FI_SEND), *writes = bind_counter(&a, FI_WRITE),
                    *reads = bind_counter(&a, FI_READ), *receives = bind_counter(&b, FI_RECV),
                    *remote = bind_counter(&b, FI_REMOTE_READ | FI_REMOTE_WRITE);
    enable_node(&a);
    enable_node(&b);
    introduce(&a, &b.name);
    introduce(&b, &a.name);
    uint64_t word = 0, one = 1, old;
    expose(&b, &word, sizeof word, KEY);

    for (int i = 0; i < 3; i++) OK(recv_with(&b, NULL, 0, RECEIVED, 0));
    for (int i = 0; i < 3; i++) OK(fi_inject(a.ep, NULL, 0, a.peer));
    for (int i = 0; i < 2; i++) OK(fi_inject_write(a.ep, &one, sizeof one, a.peer, 0, KEY));
    OK(fi_fetch_atomic(a.ep, &one, 1, NULL, &old, NULL, a.peer, 0, KEY, FI_UINT64, FI_SUM, &old));
    reaches(sends, 3);
    reaches(writes, 2);
    reaches(reads, 1);
    reaches(receives, 3);
    reaches(remote, 3);
    COMPLETES(&a, &old);
    CHECK(old == 1 && word == 2 && stays_quiet(&a));

    pthread_t failing;
    uint64_t failures = 0;
    OK(pthread_create(&failing, NULL, fail_writes_until_woken, &failures));
    EQUAL(fi_cntr_wait(writes, 3, PATIENCE_MS), -FI_EAVAIL);
    woken = true;
    OK(pthread_join(failing, NULL));
    CHECK(fi_cntr_readerr(writes) == failures && fi_cntr_read(writes) == 2);
    EQUAL(fi_cntr_readerr(sends) + fi_cntr_readerr(reads), 0);
}

TEST(a_counter_can_be_set_and_added_to_and_a_wait_on_it_times_out) {
    prepare_node(&a, OPTIONS());
    struct fid_cntr *counter = bind_counter(&a, FI_SEND);
    enable_node(&a);
    OK(fi_cntr_set(counter, 40));
    OK(fi_cntr_add(counter, 2));
    reaches(counter, 42);
    EQUAL(fi_cntr_wait(counter, 43, 0), -FI_ETIMEDOUT);
    EQUAL(fi_cntr_wait(counter, 43, 10), -FI_ETIMEDOUT);
    OK(fi_inject(a.ep, NULL, 0, introduce(&a, &a.name)));
    reaches(counter, 43);
    OK(fi_cntr_seterr(counter, 5));
    OK(fi_cntr_adderr(counter, 1));
    EQUAL(fi_cntr_readerr(counter), 6);
}

TEST(an_event_queue_gives_back_what_is_written_to_it) {
    prepare_node(&a, OPTIONS());
    struct fid_eq *eq;
    struct fi_eq_attr attributes = {.flags = FI_WRITE, .wait_obj = FI_WAIT_UNSPEC};
    OK(fi_eq_open(a.fabric, &attributes, &eq, NULL));
    OK(fi_ep_bind(a.ep, &eq->fid, 0));
    enable_node(&a);
    uint32_t event;
    struct fi_eq_entry written = {.data = 77}, entry;
    EQUAL(fi_eq_read(eq, &event, &entry, sizeof entry, 0), -FI_EAGAIN);
    EQUAL(fi_eq_sread(eq, &event, &entry, sizeof entry, 10, 0), -FI_EAGAIN);
    EQUAL(fi_eq_readerr(eq, &(struct fi_eq_err_entry){0}, 0), -FI_EAGAIN);
    EQUAL(fi_eq_write(eq, FI_NOTIFY, &written, sizeof written, 0), sizeof written);
    EQUAL(fi_eq_read(eq, &event, &entry, sizeof entry, FI_PEEK), sizeof entry);
    EQUAL(fi_eq_sread(eq, &event, &entry, sizeof entry, PATIENCE_MS, 0), sizeof entry);
    CHECK(event == FI_NOTIFY && entry.data == 77);
    EQUAL(fi_eq_read(eq, &event, &entry, sizeof entry, 0), -FI_EAGAIN);
}

TEST(an_error_entry_that_is_reused_keeps_getting_the_senders_address) {
    open_node(&a, OPTIONS());
    open_node(&b, OPTIONS(.more_caps = FI_SOURCE | FI_SOURCE_ERR));
    introduce(&a, &b.name);
    struct fi_cq_err_entry entry = {0};
    for (int i = 0; i < 4; i++) {
        OK(recv_with(&b, NULL, 0, RECEIVED, 0));
        OK(fi_inject(a.ep, NULL, 0, a.peer));
        EQUAL(fi_cq_sread(b.cq, &(struct fi_cq_tagged_entry){0}, 1, NULL, PATIENCE_MS), -FI_EAVAIL);
        EQUAL(fi_cq_readerr(b.cq, &entry, 0), 1);
        /* This would be given the lent bytes, had they been freed. */
        CHECK(zeroed(sizeof a.name) != entry.err_data && malloc(sizeof a.name) != entry.err_data);
        EQUAL(entry.err_data_size, sizeof a.name);
        OK(memcmp(entry.err_data, &a.name, sizeof a.name));
    }
}

TEST(a_busy_endpoint_does_not_hide_the_error_of_another_on_its_queue) {
    enum { ENTRIES = 10 };
    OPEN_PAIR();
    struct node other = b;
    OK(fi_endpoint(b.domain, b.info, &other.ep, NULL));
    OK(fi_ep_bind(other.ep, &b.av->fid, 0));
    OK(fi_ep_bind(other.ep, &b.cq->fid, FI_TRANSMIT | FI_RECV));
    enable_node(&other);
    for (int i = 0; i < ENTRIES; i++) OK(fi_tinject(a.ep, NULL, 0, a.peer, 5));
    settle();
    for (int i = 0; i < ENTRIES; i++) OK(trecv_with(&b, NULL, 0, 5, CONTEXT(RECEIVED), 0));
    OK(trecv_with(&other, NULL, 0, 5, CONTEXT(SENT), FI_PEEK));
    struct fi_cq_tagged_entry entry;
    int before = 0;
    while (fi_cq_read(b.cq, &entry, 1) == 1) before++;
    CHECK(before <= 1);
    FAILS(&b, SENT, FI_ENOMSG);
    for (int i = before; i < ENTRIES; i++) COMPLETES(&b, RECEIVED);
}
