/*
 * Times one libfabric reliable-datagram provider.
 *
 * Start both ends with the same options. They find each other through files in an empty
 * directory, so the kernel needs no route between them and a lossy wire cannot disturb set-up.
 * As in the usual benchmarks, small operations are injected.
 */
#define _GNU_SOURCE
#include "fabric_session.h"
#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

enum { SIGNAL_BYTES = 8 };

/* Operations of one kind. Each round drains them, so the contexts are free to go round. */
struct queue {
    size_t posted, completed;
    struct fi_context2 contexts[CONTEXTS];
};

static struct queue transmits, receives, signals, multi_buffers;

static bool is_ping_pong(void) { return options.test == LATENCY || options.test == BLOCKING; }

/* Whether the server has only to drive the provider. */
static bool is_one_sided(void) {
    return options.test == READ || options.test == TYPED_READ || options.test == FETCH;
}

/* ---- Completions ---- */

static bool is_in(const struct queue *queue, const void *context) {
    return (uintptr_t)context - (uintptr_t)queue < sizeof *queue;
}

static void complete(const struct fi_cq_data_entry *entries, ssize_t count) {
    if (count == -FI_EAVAIL) {
        struct fi_cq_err_entry failure = {0};
        CHECK(fi_cq_readerr(cq, &failure, 0));
        errx(1, "an operation failed: %s", fi_strerror(failure.err));
    }
    check(count, "reading completions");
    for (const struct fi_cq_data_entry *entry = entries; entry < entries + count; entry++) {
        if (is_in(&transmits, entry->op_context)) transmits.completed++;
        else if (is_in(&signals, entry->op_context)) signals.completed++;
        /* A multi-receive buffer's release can have an entry of its own. */
        else if (is_in(&receives, entry->op_context) || entry->len) receives.completed++;
    }
}

/* Takes completions, and gives up when there has been none for long. */
static void progress(void) {
    static size_t idle_polls;
    static double idle_since;
    struct fi_cq_data_entry entries[BATCH];
    ssize_t count = fi_cq_read(cq, entries, BATCH);
    if (count == -FI_EAGAIN) {
        /* The clock is read rarely, to keep it out of the latency. */
        enum { POLLS_A_READING = 1 << 16 };
        if (++idle_polls % POLLS_A_READING) return;
        if (idle_polls == POLLS_A_READING) idle_since = seconds();
        bool passive = options.server && is_one_sided();
        if (!passive && seconds() - idle_since > PATIENCE_S) errx(1, "the peer has gone silent");
        return;
    }
    idle_polls = 0;
    complete(entries, count);
}

/* Waits until no more than `left` operations are outstanding. */
static void await(const struct queue *queue, size_t left) {
    struct fi_cq_data_entry entries[BATCH];
    while (queue->completed + left < queue->posted) {
        if (options.test != BLOCKING) progress();
        else complete(entries, fi_cq_sread(cq, entries, BATCH, NULL, PATIENCE_S * 1000));
    }
}

static void drain(const struct queue *queue) { await(queue, 0); }

/* ---- Operations ---- */

#define POST(call)                                                                                 \
    do {                                                                                           \
        ssize_t result;                                                                            \
        while ((result = (call)) == -FI_EAGAIN) progress();                                        \
        check(result, #call);                                                                      \
    } while (0)

static void *next_context(struct queue *queue) {
    return &queue->contexts[queue->posted++ % CONTEXTS];
}

static void post_receive(struct queue *queue, void *buffer, size_t size) {
    void *context = next_context(queue);
    POST(fi_recv(endpoint, buffer, size, descriptor, FI_ADDR_UNSPEC, context));
}

static void expect_signal(void) { post_receive(&signals, words, SIGNAL_BYTES); }

static void send_signal(void) { POST(fi_inject(endpoint, words + CACHE_LINE, SIGNAL_BYTES, peer)); }

static void post_vector(unsigned char *buffer, bool sending) {
    struct iovec pieces[PIECES];
    void *descriptors[PIECES];
    for (size_t i = 0; i < PIECES; i++) {
        pieces[i] = (struct iovec){buffer + piece_start(i), piece_length(i)};
        descriptors[i] = descriptor;
    }
    void *context = next_context(sending ? &transmits : &receives);
    if (sending) POST(fi_sendv(endpoint, pieces, descriptors, PIECES, peer, context));
    else POST(fi_recvv(endpoint, pieces, descriptors, PIECES, FI_ADDR_UNSPEC, context));
}

static bool is_tagged(void) { return TRAITS[options.test].capabilities & FI_TAGGED; }

/* Injects an operation, if it is small and of a kind that can be. */
static bool inject(size_t operation, const void *from, uint64_t target) {
    size_t size = point->size;
    if (size > info->tx_attr->inject_size || options.test == VECTOR || options.test > WRITE)
        return false;
    if (options.test == WRITE)
        POST(fi_inject_write(endpoint, from, size, peer, target, peer_card.key));
    else if (is_tagged()) POST(fi_tinject(endpoint, from, size, peer, operation));
    else POST(fi_inject(endpoint, from, size, peer));
    return true;
}

/* Posts whatever the test does with data from this end. */
static void transmit(size_t operation) {
    size_t size = point->size, at = slot(operation);
    unsigned char *from = outgoing + at, *into = incoming + at;
    uint64_t target = peer_card.incoming + at, key = peer_card.key;
    if (inject(operation, from, target)) return;
    if (options.test == VECTOR) return post_vector(from, true);
    void *context = next_context(&transmits);
    switch (options.test) {
    case WRITE: POST(fi_write(endpoint, from, size, descriptor, peer, target, key, context)); break;
    case READ: POST(fi_read(endpoint, into, size, descriptor, peer, target, key, context)); break;
    case TYPED_WRITE: POST(typed->put(view, from, size / 8, at, context)); break;
    case TYPED_READ: POST(typed->get(view, into, size / 8, at, context)); break;
    case FETCH:
        POST(fi_fetch_atomic(endpoint, from, size / 8, descriptor, into, descriptor, peer, target,
                             key, FI_UINT64, FI_SUM, context));
        break;
    case ACCUMULATE:
        POST(fi_atomic(endpoint, from, size / 8, descriptor, peer, target, key, FI_UINT64, FI_SUM,
                       context));
        break;
    default:
        if (is_tagged()) POST(fi_tsend(endpoint, from, size, descriptor, peer, operation, context));
        else POST(fi_send(endpoint, from, size, descriptor, peer, context));
    }
}

static void transmit_all(size_t first, size_t count) {
    if (!is_one_sided() && options.test != ACCUMULATE) fill(outgoing, first, count);
    for (size_t operation = first; operation < first + count; operation++) transmit(operation);
}

/* Posts the receives for the operations `first` to `first + count`. */
static void expect(size_t first, size_t count) {
    for (size_t operation = first; operation < first + count; operation++) {
        unsigned char *into = incoming + slot(operation);
        if (options.test == VECTOR) {
            post_vector(into, false);
        } else if (is_tagged()) {
            void *context = next_context(&receives);
            uint64_t ignored = options.test == WILDCARD ? UINT32_MAX : 0;
            POST(fi_trecv(endpoint, into, point->size, descriptor, FI_ADDR_UNSPEC,
                          operation & ~ignored, ignored, context));
        } else {
            post_receive(&receives, into, point->size);
        }
    }
}

/* The same, with one buffer for each run of adjacent slots. */
static void expect_in_multi_buffers(size_t first, size_t count) {
    receives.posted += count;
    for (size_t end = first + count; first < end; first += count) {
        count = least(end - first, slots - first % slots);
        struct iovec buffer = {incoming + slot(first), count * point->size};
        void *context = next_context(&multi_buffers);
        struct fi_msg message = {&buffer, &descriptor, 1, FI_ADDR_UNSPEC, context, 0};
        POST(fi_recvmsg(endpoint, &message, FI_MULTI_RECV | FI_COMPLETION));
    }
}

/* ---- Rounds ---- */

static void client_round(size_t first, size_t count) {
    bool echoed = is_ping_pong() || options.test == DUPLEX;
    if (echoed) expect(first, count);
    if (!is_ping_pong() && !is_one_sided()) expect_signal();
    if (options.test == MIXED) expect_signal();
    transmit_all(first, count);
    /* The endpoint orders a send after writes and sends. Not every provider can after atomics. */
    if (options.test == ACCUMULATE) drain(&transmits);
    if (is_signalled() || options.test == MIXED) send_signal();
    if (options.test == MIXED) {
        await(&signals, 1);
        answered_at = seconds();
    }
    drain(&transmits);
    drain(&receives);
    drain(&signals);
    if (echoed) verify(first, count, AS_SENT);
    else if (options.test == FETCH) verify_sums(first, count, false);
    else if (is_one_sided()) verify(first, count, ONCE | (is_typed() ? SWAPPED : 0));
}

/* Posts a round's receives. This precedes the answer to the round before, so none comes early. */
static void server_expect(size_t first) {
    size_t count = count_from(first);
    if (!count) return;
    if (options.test == MULTI) expect_in_multi_buffers(first, count);
    else if (!is_signalled() && !is_one_sided()) expect(first, count);
    if (is_signalled() || is_one_sided() || options.test == MIXED) expect_signal();
}

static void server_round(size_t first, size_t count) {
    drain(&signals);
    if (options.test == MIXED) send_signal();
    if (options.test == UNEXPECTED) expect(first, count);
    if (options.test == DUPLEX) {
        /* The client's first message shows that its receives are posted. */
        await(&receives, count - 1);
        transmit_all(first, count);
    }
    drain(&receives);
    if (options.test == ACCUMULATE) verify_sums(first, count, true);
    else verify(first, count, is_typed() ? SWAPPED : AS_SENT);
    server_expect(first + count);
    if (is_ping_pong()) transmit_all(first, count);
    else send_signal();
    drain(&transmits);
}

static void serve(void) {
    if (is_one_sided() && options.test != FETCH) fill(incoming, 0, slots);
    server_expect(0);
    meet();
    if (is_one_sided()) return drain(&signals);
    for (size_t first = 0, count; (count = count_from(first)); first += count)
        server_round(first, count);
}

int main(int argc, char **argv) {
    parse_options(argc, argv);
    double opening = open_endpoint();
    register_memory();
    find_peer();
    for (size_t i = 0; i < point_count; i++) {
        begin(&points[i]);
        if (options.server) {
            serve();
        } else {
            meet();
            measure(client_round);
            if (is_one_sided()) send_signal();
        }
        /* Neither end may stop retransmitting while the other still waits. */
        meet();
    }
    double closing = close_endpoint();
    if (!options.server) report(is_ping_pong(), opening, closing);
    return 0;
}
