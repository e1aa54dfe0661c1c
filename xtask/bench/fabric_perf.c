/*
 * Times one libfabric reliable-datagram provider, and prints the JSON of `muslin perf`.
 *
 * Start both ends with the same options. They find each other through files in an empty
 * directory, so the kernel needs no route between them and a lossy wire cannot disturb set-up.
 *
 * A test is a series of rounds, each of which ends when the server has confirmed it: one round
 * trip, or a batch of 64 operations. The percentiles are of a whole round, but of half of one for
 * `latency`. As in the usual benchmarks, small operations are injected, and a batch's operations
 * share one buffer unless their data is verified or meant to be out of cache.
 */
#define _GNU_SOURCE
#include "fabric_session.h"
#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

enum { SIGNAL_BYTES = 8, BACKGROUND_SENDS = 2, BACKGROUND_RECEIVES = 4 };

/* Operations in one direction. Each round drains them, so the contexts are free to go round. */
struct queue {
    size_t posted, completed;
    struct fi_context2 contexts[CONTEXTS];
};

static struct queue transmits, receives, background;
static struct fi_context2 multi_contexts[2];
static bool multi_posted[2];

static size_t slot(size_t operation) { return (operation & slot_mask) * options.size; }

static bool is_ping_pong(void) { return round_length() == 1 && options.test != ATOMIC; }

/* Whether the server has only to drive the provider. */
static bool is_one_sided(void) { return options.test == READ || options.test == ATOMIC; }

/* ---- Completions ---- */

static void complete_multi(const struct fi_cq_data_entry *entry) {
    if (entry->flags & FI_MULTI_RECV) multi_posted[entry->op_context == &multi_contexts[1]] = false;
    if (!entry->len) return;
    if (options.verify) memcpy(incoming + slot(receives.completed), entry->buf, options.size);
    receives.completed++;
}

static void complete(const struct fi_cq_data_entry *entries, ssize_t count) {
    if (count == -FI_EAVAIL) {
        struct fi_cq_err_entry failure = {0};
        CHECK(fi_cq_readerr(cq, &failure, 0));
        errx(1, "an operation failed: %s", fi_strerror(failure.err));
    }
    check(count, "reading completions");
    for (const struct fi_cq_data_entry *entry = entries; entry < entries + count; entry++) {
        if (options.test == MULTI && options.server && !(entry->flags & FI_SEND))
            complete_multi(entry);
        else if (options.test == MIXED && entry->flags & FI_TAGGED) background.completed++;
        else (entry->flags & FI_RECV ? &receives : &transmits)->completed++;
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

static void await(const struct queue *queue, size_t completed) {
    struct fi_cq_data_entry entries[BATCH];
    while (queue->completed < completed) {
        if (options.test != BLOCKING) progress();
        else complete(entries, fi_cq_sread(cq, entries, BATCH, NULL, PATIENCE_S * 1000));
    }
}

static void drain(const struct queue *queue) { await(queue, queue->posted); }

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

static void post_receive(void *buffer, size_t size) {
    void *context = next_context(&receives);
    POST(fi_recv(endpoint, buffer, size, descriptor, FI_ADDR_UNSPEC, context));
}

static void post_send(const void *buffer, size_t size) {
    if (size <= info->tx_attr->inject_size) {
        POST(fi_inject(endpoint, buffer, size, peer));
        return;
    }
    void *context = next_context(&transmits);
    POST(fi_send(endpoint, buffer, size, descriptor, peer, context));
}

static void expect_signal(void) { post_receive(words, SIGNAL_BYTES); }

static void send_signal(void) { post_send(words + SIGNAL_BYTES, SIGNAL_BYTES); }

static void post_vector(unsigned char *buffer, bool sending) {
    struct iovec pieces[PIECES];
    void *descriptors[PIECES];
    for (size_t i = 0; i < PIECES; i++) {
        size_t start = options.size * i / PIECES, end = options.size * (i + 1) / PIECES;
        pieces[i] = (struct iovec){buffer + start, end - start};
        descriptors[i] = descriptor;
    }
    void *context = next_context(sending ? &transmits : &receives);
    if (sending) POST(fi_sendv(endpoint, pieces, descriptors, PIECES, peer, context));
    else POST(fi_recvv(endpoint, pieces, descriptors, PIECES, FI_ADDR_UNSPEC, context));
}

/* Posts whatever the test does with data from this end. */
static void transmit(size_t operation) {
    size_t size = options.size;
    unsigned char *from = outgoing + slot(operation), *into = incoming + slot(operation);
    uint64_t target = peer_card.incoming + slot(operation), key = peer_card.key;
    bool small = size <= info->tx_attr->inject_size;
    void *context;
    switch (options.test) {
    case WRITE:
        context = small ? NULL : next_context(&transmits);
        if (small) POST(fi_inject_write(endpoint, from, size, peer, target, key));
        else POST(fi_write(endpoint, from, size, descriptor, peer, target, key, context));
        break;
    case READ:
        context = next_context(&transmits);
        POST(fi_read(endpoint, into, size, descriptor, peer, target, key, context));
        break;
    case ATOMIC:
        context = next_context(&transmits);
        POST(fi_fetch_atomic(endpoint, from, 1, descriptor, into, descriptor, peer, target, key,
                             FI_UINT64, FI_SUM, context));
        break;
    case TAGGED:
    case WILDCARD:
    case UNEXPECTED:
        context = small ? NULL : next_context(&transmits);
        if (small) POST(fi_tinject(endpoint, from, size, peer, operation));
        else POST(fi_tsend(endpoint, from, size, descriptor, peer, operation, context));
        break;
    case VECTOR: post_vector(from, true); break;
    default: post_send(from, size);
    }
}

/* Posts the receives for the operations `first` to `first + count`. */
static void expect(size_t first, size_t count) {
    for (size_t operation = first; operation < first + count; operation++) {
        unsigned char *into = incoming + slot(operation);
        if (options.test == VECTOR) {
            post_vector(into, false);
        } else if (TRAITS[options.test].capabilities & FI_TAGGED && options.test != MIXED) {
            void *context = next_context(&receives);
            uint64_t ignored = options.test == WILDCARD ? UINT32_MAX : 0;
            POST(fi_trecv(endpoint, into, options.size, descriptor, FI_ADDR_UNSPEC,
                          operation & ~ignored, ignored, context));
        } else {
            post_receive(into, options.size);
        }
    }
}

static void expect_in_multi_buffers(size_t count) {
    receives.posted += count;
    for (size_t i = 0; i < 2; i++) {
        if (multi_posted[i]) continue;
        multi_posted[i] = true;
        struct iovec buffer = {spare + i * multi_bytes(), multi_bytes()};
        struct fi_msg message = {&buffer, &descriptor, 1, FI_ADDR_UNSPEC, &multi_contexts[i], 0};
        POST(fi_recvmsg(endpoint, &message, FI_MULTI_RECV | FI_COMPLETION));
    }
}

/* Keeps large messages flowing to the server. Nobody reads them. */
static void feed_background(void) {
    size_t depth = options.server ? BACKGROUND_RECEIVES : BACKGROUND_SENDS;
    while (background.posted - background.completed < depth) {
        void *context = next_context(&background);
        if (options.server)
            POST(fi_trecv(endpoint, spare, MIB, descriptor, FI_ADDR_UNSPEC, 0, 0, context));
        else POST(fi_tsend(endpoint, spare, MIB, descriptor, peer, 0, context));
    }
}

/* ---- Verification ---- */

static void fill(unsigned char *slots, size_t first, size_t count) {
    for (size_t operation = first; options.verify && operation < first + count; operation++)
        for (size_t byte = 0; byte < options.size; byte++)
            slots[slot(operation) + byte] = pattern(operation, byte);
}

/* Checks the incoming slots, and spoils them so that stale data cannot pass again. */
static void verify(size_t first, size_t count) {
    for (size_t operation = first; options.verify && operation < first + count; operation++) {
        /* The server fills its slots once for all reads. */
        size_t filled_as = options.test == READ ? operation & slot_mask : operation;
        for (size_t byte = 0; byte < options.size; byte++) {
            unsigned char *found = &incoming[slot(operation) + byte];
            if (*found != pattern(filled_as, byte))
                errx(1, "byte %zu of operation %zu is wrong", byte, operation);
            *found ^= 0xff;
        }
    }
}

/* The counter starts as the operand does, since all memory is filled alike. */
static void verify_fetched(size_t operation) {
    uint64_t operand, fetched;
    memcpy(&operand, outgoing, sizeof operand);
    memcpy(&fetched, incoming, sizeof fetched);
    if (fetched != operand * (operation + 1)) errx(1, "fetch-add %zu is wrong", operation);
}

/* ---- Rounds: the operations `first` to `first + count` ---- */

static void transmit_all(size_t first, size_t count) {
    if (!is_one_sided()) fill(outgoing, first, count);
    for (size_t operation = first; operation < first + count; operation++) transmit(operation);
}

static void client_round(size_t first, size_t count) {
    bool echoed = is_ping_pong() || options.test == DUPLEX;
    if (options.test == MIXED) feed_background();
    if (echoed) expect(first, count);
    if (!is_ping_pong() && !is_one_sided()) expect_signal();
    transmit_all(first, count);
    /* The endpoint orders a send after writes and sends, so this arrives behind them. */
    if (options.test == WRITE || options.test == UNEXPECTED) send_signal();
    drain(&transmits);
    drain(&receives);
    if (options.test == ATOMIC) verify_fetched(first);
    else if (echoed || options.test == READ) verify(first, count);
}

/* Posts a round's receives. This precedes the answer to the round before, so none comes early. */
static void server_expect(size_t first, size_t count) {
    if (options.test == MIXED) feed_background();
    if (options.test == WRITE || options.test == UNEXPECTED) expect_signal();
    else if (options.test == MULTI) expect_in_multi_buffers(count);
    else expect(first, count);
}

static void server_round(size_t first, size_t count, size_t next_count) {
    if (options.test == DUPLEX) {
        /* The client's first message shows that its receives are posted. */
        await(&receives, first + 1);
        transmit_all(first, count);
    } else if (options.test == UNEXPECTED) {
        drain(&receives);
        expect(first, count);
    }
    drain(&receives);
    verify(first, count);
    if (next_count) server_expect(first + count, next_count);
    if (is_ping_pong()) transmit_all(first, count);
    else send_signal();
    drain(&transmits);
}

/* ---- The run ---- */

/* Operations that go untimed, to connect and to open congestion windows. */
static size_t warm_up(void) { return options.iterations / 10 + 1; }

/* The length of the round that starts with operation `first`; 0 past the end. */
static size_t count_from(size_t first) {
    size_t left = warm_up() + (first < warm_up() ? 0 : options.iterations) - first;
    return left < round_length() ? left : round_length();
}

static void serve(void) {
    if (is_one_sided()) {
        expect_signal();
        drain(&receives);
        return;
    }
    server_expect(0, count_from(0));
    for (size_t first = 0, count; (count = count_from(first)); first += count)
        server_round(first, count, count_from(first + count));
}

/* Fills `times` with the seconds of each timed round. Returns those of the very first round. */
static double measure(double *times, size_t rounds) {
    double last = seconds();
    client_round(0, count_from(0));
    double first_contact = seconds() - last;
    size_t first = count_from(0);
    for (; first < warm_up(); first += count_from(first)) client_round(first, count_from(first));

    last = seconds();
    for (size_t round = 0; round < rounds; round++, first += round_length()) {
        client_round(first, count_from(first));
        double now = seconds();
        times[round] = now - last;
        last = now;
    }
    if (is_one_sided()) send_signal();
    drain(&transmits);
    drain(&background);
    return first_contact;
}

int main(int argc, char **argv) {
    parse_options(argc, argv);
    size_t rounds = (options.iterations + round_length() - 1) / round_length();
    double *times = malloc(rounds * sizeof *times);
    if (!times) err(1, "%zu samples", rounds);

    double opening = open_endpoint(), first_contact = 0;
    register_memory();
    if (options.server && options.test == READ) fill(incoming, 0, slot_mask + 1);
    meet("open");
    if (fi_av_insert(av, peer_card.name, 1, &peer, 0, NULL) != 1) errx(1, "bad peer address");
    /* Some providers drop what comes from an address that is not yet inserted. */
    meet("ready");
    if (options.server) serve();
    else first_contact = measure(times, rounds);
    /* Neither end may stop retransmitting while the other still waits. */
    meet("done");
    double closing = close_endpoint();

    if (!options.server) {
        printf("{\"libfabric\":\"%u.%u\",\"open_us\":%.1f,\"first_us\":%.1f,\"close_us\":%.1f,",
               FI_MAJOR(fi_version()), FI_MINOR(fi_version()), opening * 1e6, first_contact * 1e6,
               closing * 1e6);
        print_figures(TRAITS[options.test].name, options.size, options.iterations, times, rounds);
    }
    free(times);
    free(outgoing);
    return 0;
}
