/* Receives that do not simply succeed: truncation, peek, claim, discard and cancel. */
#include "support.h"

enum { SENT = 1, RECEIVED, TAG };

static void truncate_to_four_bytes(size_t size, bool early) {
    DETAIL("%zu bytes, early %d", size, early);
    unsigned char *room = zeroed(8);
    if (!early) OK(trecv_with(&b, room, 4, TAG, CONTEXT(RECEIVED), 0));
    OK(fi_tsenddata(a.ep, patterned(size, 1), size, NULL, 77, a.peer, TAG, CONTEXT(SENT)));
    if (early) {
        settle();
        OK(trecv_with(&b, room, 4, TAG, CONTEXT(RECEIVED), 0));
    }
    struct fi_cq_err_entry entry = FAILS(&b, RECEIVED, FI_ETRUNC);
    EQUAL(entry.len, 4);
    EQUAL(entry.olen, size - 4);
    CHECK(entry.tag == TAG && entry.data == 77 && entry.flags & FI_RECV);
    CHECK(has_pattern(room, 4, 1) && is_zero(room + 4, 4));
    COMPLETES(&a, SENT);
    settle();
}

TEST(truncation_says_what_was_lost_and_later_messages_still_arrive) {
    OPEN_PAIR();
    for (int early = 0; early <= 1; early++) {
        truncate_to_four_bytes(8, early);
        truncate_to_four_bytes(MIB, early);
    }
}

static struct fi_cq_err_entry peek(uint64_t tag, struct fi_context *context, uint64_t flags) {
    OK(trecv_with(&b, NULL, 0, tag, context, FI_PEEK | flags));
    struct fi_cq_err_entry entry = next_entry(&b);
    CHECK(entry.op_context == context);
    return entry;
}

TEST(a_claimed_message_goes_only_to_its_claimant_and_a_discarded_one_to_nobody) {
    OPEN_PAIR();
    struct fi_context claim, other;
    for (unsigned tag = 1; tag <= 2; tag++)
        OK(fi_tsenddata(a.ep, patterned(MIB, tag), MIB, NULL, 77, a.peer, tag, CONTEXT(SENT)));
    settle();

    EQUAL(peek(1, &other, 0).len, MIB);
    struct fi_cq_err_entry entry = peek(1, &claim, FI_CLAIM);
    CHECK(!entry.err && entry.len == MIB && entry.tag == 1 && entry.data == 77);
    OK(peek(2, &other, FI_DISCARD).err);
    EQUAL(peek(1, &other, 0).err, FI_ENOMSG);
    EQUAL(peek(2, &other, 0).err, FI_ENOMSG);

    unsigned char *room = zeroed(MIB);
    OK(fi_trecv(b.ep, zeroed(MIB), MIB, NULL, FI_ADDR_UNSPEC, 0, ~0ull, &other));
    OK(trecv_with(&b, room, MIB, 1, &claim, FI_CLAIM));
    EQUAL(COMPLETES(&b, &claim).len, MIB);
    CHECK(has_pattern(room, MIB, 1));
    COMPLETES(&a, SENT);
    COMPLETES(&a, SENT);
    CHECK(stays_quiet(&b));
}

TEST(a_claimed_message_can_be_discarded) {
    OPEN_PAIR();
    struct fi_context claim;
    OK(fi_tsend(a.ep, zeroed(MIB), MIB, NULL, a.peer, TAG, CONTEXT(SENT)));
    settle();
    OK(peek(TAG, &claim, FI_CLAIM).err);
    OK(trecv_with(&b, NULL, 0, TAG, &claim, FI_CLAIM | FI_DISCARD));
    COMPLETES(&b, &claim);
    COMPLETES(&a, SENT);
    EQUAL(peek(TAG, &claim, 0).err, FI_ENOMSG);
}

TEST(a_cancelled_receive_ends_once_and_takes_no_message) {
    OPEN_PAIR();
    char cancelled = 0, kept = 0;
    OK(recv_with(&b, &cancelled, 1, 1, 0));
    OK(recv_with(&b, &kept, 1, 2, 0));
    OK(fi_cancel(&b.ep->fid, CONTEXT(1)));
    CHECK(FAILS(&b, 1, FI_ECANCELED).flags & FI_RECV);
    OK(fi_inject(a.ep, "x", 1, a.peer));
    COMPLETES(&b, 2);
    CHECK(!cancelled && kept == 'x' && stays_quiet(&b));
}

/* The manual leaves open whether a cancel that finds nothing succeeds. */
static void cancel_in_vain(int context) {
    ssize_t result = fi_cancel(&b.ep->fid, CONTEXT(context));
    CHECK(result == 0 || result == -FI_ENOENT);
}

TEST(cancelling_a_finished_or_unknown_receive_adds_no_entry) {
    OPEN_PAIR();
    OK(fi_inject(a.ep, "x", 1, a.peer));
    settle();
    OK(recv_with(&b, zeroed(1), 1, RECEIVED, 0));
    cancel_in_vain(RECEIVED);
    cancel_in_vain(999);
    EQUAL(COMPLETES(&b, RECEIVED).len, 1);
    CHECK(stays_quiet(&b));
}

TEST(cancelling_a_half_filled_receive_lets_the_whole_message_arrive) {
    struct wire *wire = open_wired_pair(OPTIONS());
    unsigned char *room = zeroed(MIB);
    OK(recv_with(&b, room, MIB, RECEIVED, 0));
    wire->forth.budget = MIB / 2;
    OK(send_with(&a, patterned(MIB, 1), MIB, SENT, 0));
    while (!wire->forth.lost || !room[0]) CHECK(stays_quiet(&b));
    cancel_in_vain(RECEIVED);
    wire->forth.budget = UNLIMITED;
    EQUAL(COMPLETES(&b, RECEIVED).len, MIB);
    CHECK(has_pattern(room, MIB, 1) && stays_quiet(&b));
    COMPLETES(&a, SENT);
}
