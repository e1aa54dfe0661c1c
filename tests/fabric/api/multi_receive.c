/* Many messages in one buffer: where each lands, and when the buffer comes back. */
#include "support.h"

enum { BUFFER = 1, SENT = 7 };

static int set_option(int name, size_t value) {
    return fi_setopt(&b.ep->fid, FI_OPT_ENDPOINT, name, &value, sizeof value);
}

static size_t option(int name) {
    size_t value, size = sizeof value;
    OK(fi_getopt(&b.ep->fid, FI_OPT_ENDPOINT, name, &value, &size));
    EQUAL(size, sizeof value);
    return value;
}

static void post_buffer(void *buffer, size_t size, size_t min_free) {
    OK(set_option(FI_OPT_MIN_MULTI_RECV, min_free));
    OK(recv_with(&b, buffer, size, BUFFER, FI_MULTI_RECV));
}

/* Injects `size` bytes of the pattern `seed`. */
static void inject(struct node *node, size_t size, unsigned seed) {
    unsigned char *message = patterned(size, seed);
    OK(fi_inject(node->ep, message, size, node->peer));
    free(message);
}

/* Takes a message's entry, and the buffer's release, which may be on it or follow it, if `last`. */
static unsigned char *take(size_t size, unsigned seed, bool last) {
    struct fi_cq_err_entry entry = COMPLETES(&b, BUFFER);
    CHECK(entry.flags & FI_RECV);
    EQUAL(entry.len, size);
    CHECK(has_pattern(entry.buf, size, seed));
    if (!last) CHECK(!(entry.flags & FI_MULTI_RECV));
    else if (!(entry.flags & FI_MULTI_RECV)) CHECK(COMPLETES(&b, BUFFER).flags & FI_MULTI_RECV);
    return entry.buf;
}

TEST(the_alignment_starts_at_one_and_takes_only_powers_of_two_up_to_a_page) {
    OPEN_PAIR();
    EQUAL(FI_OPT_MIN_MSG_ALIGNMENT, -(0x515 << 16));
    EQUAL(option(FI_OPT_MIN_MSG_ALIGNMENT), 1);
    OK(set_option(FI_OPT_MIN_MSG_ALIGNMENT, 4096));
    EQUAL(set_option(FI_OPT_MIN_MSG_ALIGNMENT, 0), -FI_EINVAL);
    EQUAL(set_option(FI_OPT_MIN_MSG_ALIGNMENT, 24), -FI_EINVAL);
    EQUAL(set_option(FI_OPT_MIN_MSG_ALIGNMENT, 8192), -FI_EINVAL);
    EQUAL(fi_setopt(&b.ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MSG_ALIGNMENT, "\10", 1), -FI_EINVAL);
    EQUAL(option(FI_OPT_MIN_MSG_ALIGNMENT), 4096);
    OK(set_option(FI_OPT_MIN_MULTI_RECV, 77));
    EQUAL(option(FI_OPT_MIN_MULTI_RECV), 77);
}

static void land_aligned(size_t alignment, bool early) {
    DETAIL("alignment %zu, early %d", alignment, early);
    static const size_t sizes[] = {1, 13, 64};
    unsigned char *page = zeroed(513);
    size_t starts[COUNT(sizes)], end = 1;
    for (size_t i = 0; i < COUNT(sizes); end = starts[i] + sizes[i], i++)
        starts[i] = (end + alignment - 1) / alignment * alignment;
    /* Only if padding counts as used does the last message leave too little. */
    size_t min_free = 513 - end + 1;

    OK(set_option(FI_OPT_MIN_MSG_ALIGNMENT, alignment));
    if (!early) post_buffer(page + 1, 512, min_free);
    for (size_t i = 0; i < COUNT(sizes); i++) inject(&a, sizes[i], i);
    if (early) {
        settle();
        post_buffer(page + 1, 512, min_free);
    }
    for (size_t i = 0; i < COUNT(sizes); i++) EQUAL(take(sizes[i], i, i == 2) - page, starts[i]);
}

TEST(messages_start_at_aligned_addresses_in_an_odd_buffer_whether_early_or_late) {
    OPEN_PAIR();
    for (size_t alignment = 1; alignment <= 64; alignment *= 8) {
        land_aligned(alignment, false);
        land_aligned(alignment, true);
    }
}

TEST(a_buffer_that_is_filled_exactly_is_released_once) {
    OPEN_PAIR();
    unsigned char *buffer = zeroed(256);
    for (size_t min_free = 0; min_free <= 64; min_free += 64) {
        post_buffer(buffer, 256, min_free);
        for (unsigned i = 0; i < 4; i++) inject(&a, 64, i);
        for (unsigned i = 0; i < 4; i++) EQUAL(take(64, i, i == 3) - buffer, 64 * i);
        CHECK(stays_quiet(&b));
    }
}

TEST(selective_completion_hides_the_messages_but_not_the_release) {
    OPEN_PAIR(.more_binding = FI_SELECTIVE_COMPLETION);
    unsigned char *buffer = zeroed(256);
    post_buffer(buffer, 256, 64);
    for (unsigned i = 0; i < 4; i++) inject(&a, 64, i);
    CHECK(COMPLETES(&b, BUFFER).flags & FI_MULTI_RECV);
    for (unsigned i = 0; i < 4; i++) CHECK(has_pattern(buffer + 64 * i, 64, i));
    CHECK(stays_quiet(&b));
}

TEST(a_backlog_drains_in_order_into_buffers_posted_one_by_one) {
    OPEN_PAIR();
    for (unsigned i = 0; i < 1000; i++) inject(&a, 100, i);
    settle();
    unsigned char *buffer = zeroed(KIB);
    for (unsigned i = 0; i < 1000; i++) {
        if (i % 10 == 0) post_buffer(buffer, KIB, 100);
        EQUAL(take(100, i, i % 10 == 9) - buffer, i % 10 * 100);
    }
    CHECK(stays_quiet(&b));
}

TEST(a_buffer_is_not_released_while_a_slow_message_is_still_landing) {
    struct wire *wire = open_wired_pair(OPTIONS());
    struct node quick;
    open_node(&quick, OPTIONS());
    introduce(&quick, &b.name);
    unsigned char *buffer = zeroed(MIB + 64);
    post_buffer(buffer, MIB + 64, 1);

    wire->forth.budget = MIB / 2;
    OK(send_with(&a, patterned(MIB, 1), MIB, SENT, 0));
    while (!wire->forth.lost || !buffer[0]) CHECK(stays_quiet(&b));
    inject(&quick, 64, 2);
    EQUAL(take(64, 2, false) - buffer, MIB);
    CHECK(stays_quiet(&b));

    wire->forth.budget = UNLIMITED;
    EQUAL(take(MIB, 1, true) - buffer, 0);
    memset(buffer, 0, MIB + 64);
    COMPLETES(&a, SENT);
    inject(&quick, 1, 3);
    CHECK(stays_quiet(&b) && is_zero(buffer, MIB + 64));
}

TEST(a_cancelled_buffer_comes_back_whether_unused_or_half_used) {
    OPEN_PAIR();
    for (unsigned messages = 0; messages <= 2; messages += 2) {
        post_buffer(zeroed(256), 256, 1);
        for (unsigned i = 0; i < messages; i++) inject(&a, 64, i);
        for (unsigned i = 0; i < messages; i++) take(64, i, false);
        OK(fi_cancel(&b.ep->fid, CONTEXT(BUFFER)));
        CHECK(FAILS(&b, BUFFER, FI_ECANCELED).flags & FI_MULTI_RECV);
    }
    CHECK(stays_quiet(&b));
}

TEST(only_a_message_too_long_for_an_empty_buffer_is_truncated) {
    OPEN_PAIR();
    unsigned char *first = zeroed(256), *second = zeroed(257);
    post_buffer(first, 256, 1);
    post_buffer(second, 256, 1);
    inject(&a, 64, 1);
    take(64, 1, false);
    inject(&a, 300, 2);
    CHECK(COMPLETES(&b, BUFFER).flags & FI_MULTI_RECV);
    struct fi_cq_err_entry entry = FAILS(&b, BUFFER, FI_ETRUNC);
    CHECK(entry.len == 256 && entry.olen == 44);
    if (!(entry.flags & FI_MULTI_RECV)) CHECK(COMPLETES(&b, BUFFER).flags & FI_MULTI_RECV);
    CHECK(is_zero(first + 64, 192) && has_pattern(second, 256, 2) && !second[256]);
    CHECK(stays_quiet(&b));
}
