/* Address vectors, directed receives and the sources of messages. */
#include "support.h"

enum { SENT = 1, RECEIVED };

static void insert_look_up_send_and_remove(enum fi_av_type type) {
    OPEN_PAIR(.av.type = type);
    settle();
    struct sockaddr_in name;
    size_t size = sizeof name;
    OK(fi_av_lookup(a.av, a.peer, &name, &size));
    CHECK(size == sizeof name && !memcmp(&name, &b.name, size));

    char text[64], port[8];
    snprintf(port, sizeof port, "%d", ntohs(name.sin_port));
    fi_av_straddr(a.av, &name, text, &(size_t){sizeof text});
    CHECK(strstr(text, "127.0.0.1") && strstr(text, port));

    OK(fi_av_remove(a.av, &a.peer, 1, 0));
    EQUAL(send_with(&a, NULL, 0, SENT, 0), -FI_EINVAL);
    EQUAL(fi_av_insertsvc(a.av, "127.0.0.1", port, &a.peer, 0, NULL), 1);
    settle();
}

TEST(a_table_inserts_looks_up_and_removes) { insert_look_up_send_and_remove(FI_AV_TABLE); }

TEST(a_map_inserts_looks_up_and_removes) { insert_look_up_send_and_remove(FI_AV_MAP); }

TEST(a_bad_address_fails_alone_among_good_ones) {
    open_node(&a, OPTIONS());
    open_node(&b, OPTIONS());
    struct sockaddr_in names[] = {a.name, {.sin_family = AF_UNIX}, b.name};
    fi_addr_t indices[COUNT(names)];
    EQUAL(fi_av_insert(a.av, names, COUNT(names), indices, 0, NULL), 2);
    CHECK(indices[0] == 0 && indices[1] == FI_ADDR_NOTAVAIL);
    a.peer = indices[2];
    settle();
}

TEST(a_removed_index_is_used_again_and_leads_to_its_new_peer) {
    struct node peers[2];
    open_node(&a, OPTIONS(.av.count = 4));
    EQUAL(introduce(&a, &a.name), 0);
    for (int i = 0; i < 2; i++) open_node(&peers[i], OPTIONS());
    for (int round = 0, found; round < 1000; round++) {
        DETAIL("round %d", round);
        struct node *peer = &peers[round % 2];
        OK(recv_with(peer, &found, sizeof found, RECEIVED, 0));
        EQUAL(introduce(&a, &peer->name), 1);
        OK(send_with(&a, &round, sizeof round, SENT, 0));
        COMPLETES(peer, RECEIVED);
        COMPLETES(&a, SENT);
        OK(fi_av_remove(a.av, &a.peer, 1, 0));
        EQUAL(found, round);
    }
}

TEST(a_directed_receive_matches_a_message_that_came_before_its_sender_was_inserted) {
    struct node other;
    open_node(&a, OPTIONS());
    open_node(&b, OPTIONS(.more_caps = FI_DIRECTED_RECV));
    open_node(&other, OPTIONS());
    OK(fi_inject(a.ep, "x", 1, introduce(&a, &b.name)));
    settle();
    OK(fi_recv(b.ep, zeroed(1), 1, NULL, introduce(&b, &other.name), &other));
    OK(fi_recv(b.ep, zeroed(1), 1, NULL, introduce(&b, &a.name), &a));
    COMPLETES(&b, &a);
    CHECK(stays_quiet(&b));
}

TEST(without_directed_receive_the_source_is_ignored) {
    OPEN_PAIR();
    OK(fi_recv(b.ep, NULL, 0, NULL, introduce(&b, &b.name), CONTEXT(RECEIVED)));
    OK(fi_inject(a.ep, NULL, 0, a.peer));
    COMPLETES(&b, RECEIVED);
}

static fi_addr_t source_of_a_message(void) {
    fi_addr_t source;
    OK(recv_with(&b, NULL, 0, RECEIVED, 0));
    OK(fi_inject(a.ep, NULL, 0, a.peer));
    EQUAL(fi_cq_sreadfrom(b.cq, &(struct fi_cq_tagged_entry){0}, 1, &source, NULL, PATIENCE_MS), 1);
    return source;
}

TEST(a_source_is_reported_once_it_has_been_inserted) {
    open_node(&a, OPTIONS());
    open_node(&b, OPTIONS(.more_caps = FI_SOURCE, .cq.wait_obj = FI_WAIT_UNSPEC));
    introduce(&a, &b.name);
    introduce(&b, &b.name);
    EQUAL(source_of_a_message(), FI_ADDR_NOTAVAIL);
    EQUAL(introduce(&b, &a.name), 1);
    EQUAL(source_of_a_message(), 1);
}
