/* Accesses that the target refuses, and when an access counts as done. */
#include "support.h"

enum { OPEN = 1, CLOSED, UNKNOWN, READ_ONLY, WRITE_ONLY, TYPED };
enum access { WRITE, READ, ADD, ACCESSES };
enum { SIZE = 64, POSTED = 5 };

static int outcome(enum access access, uint64_t offset, uint64_t key) {
    DETAIL("access %d, offset %llu, key %d", access, (unsigned long long)offset, (int)key);
    uint8_t bytes[8] = {1, 1, 1, 1, 1, 1, 1, 1};
    void *context = CONTEXT(POSTED);
    if (access == WRITE) OK(fi_write(a.ep, bytes, 8, NULL, a.peer, offset, key, context));
    if (access == READ) OK(fi_read(a.ep, bytes, 8, NULL, a.peer, offset, key, context));
    if (access == ADD)
        OK(fi_atomic(a.ep, bytes, 8, NULL, a.peer, offset, key, FI_UINT8, FI_SUM, context));
    struct fi_cq_err_entry entry = next_entry(&a);
    CHECK(entry.op_context == context);
    if (entry.err) CHECK(*fi_cq_strerror(a.cq, entry.prov_errno, entry.err_data, NULL, 0));
    return entry.err;
}

TEST(a_bad_target_gives_an_error_entry_and_is_left_untouched) {
    OPEN_PAIR();
    unsigned char *memory = zeroed(3 * SIZE), *window = memory + SIZE;
    struct fid_mr *region;
    expose(&b, window, SIZE, OPEN);
    OK(fi_close(&expose(&b, window, SIZE, CLOSED)->fid));
    OK(fi_mr_reg(b.domain, window, SIZE, FI_REMOTE_READ, 0, READ_ONLY, 0, &region, NULL));
    OK(fi_mr_reg(b.domain, window, SIZE, FI_REMOTE_WRITE, 0, WRITE_ONLY, 0, &region, NULL));
    for (enum access access = 0; access < ACCESSES; access++) {
        CHECK(outcome(access, 0, UNKNOWN));
        CHECK(outcome(access, 0, CLOSED));
        CHECK(outcome(access, SIZE - 7, OPEN));
        CHECK(outcome(access, UINT64_MAX - 3, OPEN));
        CHECK(outcome(access, 0, access == READ ? WRITE_ONLY : READ_ONLY));
    }
    CHECK(is_zero(memory, 3 * SIZE) && stays_quiet(&b));
    for (enum access access = 0; access < ACCESSES; access++) OK(outcome(access, SIZE - 8, OPEN));
    EQUAL(window[SIZE - 1], 2);
}

TEST(a_view_that_cannot_be_opened_says_why_and_leaves_no_entry) {
    OPEN_PAIR();
    struct fi_muslin_ops_typed *typed;
    OK(fi_open_ops(&a.domain->fid, FI_MUSLIN_TYPED_OPS, 0, (void **)&typed, NULL));
    struct fi_muslin_field word = {FI_UINT64, 0, 1}, real = {FI_DOUBLE, 0, 1};
    struct fi_muslin_layout words = {&word, 1, 8, FI_MUSLIN_NATIVE};
    struct fi_muslin_layout floats = {&real, 1, 8, FI_MUSLIN_NATIVE};
    struct fid_mr *region;
    struct fid_muslin_view *view;
    unsigned char *memory = zeroed(SIZE);
    expose(&b, memory, SIZE, OPEN);
    OK(typed->mr_reg(b.domain, memory, SIZE, FI_REMOTE_READ, TYPED, &words, 0, &region, NULL));
#define VIEW(at, key, local) typed->view_open(a.ep, at, key, local, FI_MUSLIN_REFUSE, &view, NULL)
    EQUAL(VIEW(a.peer + 1, TYPED, &words), -FI_EINVAL);
    EQUAL(VIEW(a.peer, UNKNOWN, &words), -FI_EKEYREJECTED);
    EQUAL(VIEW(a.peer, OPEN, &words), -FI_EINVAL);
    EQUAL(VIEW(a.peer, TYPED, &floats), -FI_EINVAL);
    OK(VIEW(a.peer, TYPED, &words));
    CHECK(view->size == SIZE && view->unit == 8 && stays_quiet(&a));
}

TEST(a_delivery_complete_write_is_all_there_despite_loss) {
    struct wire *wire = open_wired_pair(OPTIONS());
    unsigned char *window = zeroed(MIB);
    expose(&b, window, MIB, OPEN);
    wire->loss_percent = 10;
    for (unsigned round = 0; round < 5; round++) {
        OK(write_with(&a, patterned(MIB, round), MIB, OPEN, POSTED, FI_DELIVERY_COMPLETE));
        COMPLETES(&a, POSTED);
        CHECK(has_pattern(window, MIB, round));
    }
    CHECK(wire->forth.lost > 0);
}

TEST(empty_operations_complete_and_a_write_with_data_uses_no_receive) {
    OPEN_PAIR();
    expose(&b, zeroed(SIZE), SIZE, OPEN);
    OK(recv_with(&b, NULL, 0, 9, 0));
    OK(fi_read(a.ep, NULL, 0, NULL, a.peer, 0, OPEN, CONTEXT(1)));
    COMPLETES(&a, 1);
    OK(fi_write(a.ep, NULL, 0, NULL, a.peer, 0, OPEN, CONTEXT(2)));
    COMPLETES(&a, 2);
    OK(fi_writedata(a.ep, NULL, 0, NULL, 7, a.peer, 0, OPEN, CONTEXT(3)));
    COMPLETES(&a, 3);
    struct fi_cq_err_entry entry = COMPLETES(&b, NULL);
    CHECK(entry.flags & FI_REMOTE_CQ_DATA && entry.data == 7);
    OK(fi_send(a.ep, NULL, 0, NULL, a.peer, CONTEXT(4)));
    COMPLETES(&a, 4);
    EQUAL(COMPLETES(&b, 9).len, 0);
}

TEST(a_fenced_operation_waits_until_earlier_ones_complete) {
    struct wire *wire = open_wired_pair(OPTIONS(.more_caps = FI_FENCE));
    expose(&b, zeroed(SIZE), SIZE, OPEN);
    OK(recv_with(&b, NULL, 0, 8, 0));
    OK(recv_with(&b, NULL, 0, 9, 0));
    /* Everything can arrive, but with no answer the write cannot complete. */
    wire->back.budget = 0;
    OK(write_with(&a, "x", 1, OPEN, 1, FI_DELIVERY_COMPLETE));
    OK(send_with(&a, NULL, 0, 2, 0));
    OK(send_with(&a, NULL, 0, 3, FI_FENCE));
    COMPLETES(&b, 8);
    CHECK(stays_quiet(&b));
    wire->back.budget = UNLIMITED;
    COMPLETES(&b, 9);
}

TEST(endpoints_of_one_domain_share_its_addresses_and_regions) {
    OPEN_PAIR();
    char word[4] = "one", found[4];
    expose(&b, word, sizeof word, OPEN);
    struct node second = b;
    OK(fi_endpoint(b.domain, b.info, &second.ep, NULL));
    OK(fi_ep_bind(second.ep, &b.av->fid, 0));
    OK(fi_ep_bind(second.ep, &b.cq->fid, FI_TRANSMIT | FI_RECV));
    enable_node(&second);
    introduce(&a, &second.name);
    OK(fi_read(a.ep, found, sizeof found, NULL, a.peer, 0, OPEN, CONTEXT(1)));
    COMPLETES(&a, 1);
    OK(strcmp(found, word));
    OK(recv_with(&a, NULL, 0, 2, 0));
    OK(send_with(&second, NULL, 0, 3, 0));
    COMPLETES(&a, 2);
    COMPLETES(&b, 3);
}

TEST(a_peer_that_was_never_inserted_cannot_touch_a_region) {
    open_node(&a, OPTIONS());
    open_node(&b, OPTIONS());
    introduce(&a, &b.name);
    unsigned char *window = zeroed(SIZE);
    expose(&b, window, SIZE, OPEN);
    CHECK(outcome(WRITE, 0, OPEN) && is_zero(window, SIZE));
    introduce(&b, &a.name);
    OK(outcome(WRITE, 0, OPEN));
}
