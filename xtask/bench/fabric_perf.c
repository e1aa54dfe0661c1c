/*
 * Times one libfabric reliable-datagram provider, and prints the JSON of `muslin perf`.
 *
 * Start both ends with the same options. They find each other through files in an empty
 * directory, so the kernel needs no route between them and a lossy wire cannot disturb set-up.
 *
 * A test is a series of rounds, each of which ends when the server has confirmed it: a round
 * trip for `latency`, a batch of 64 operations otherwise. The percentiles are of half a round
 * trip, or of a whole batch. As in the usual benchmarks, small operations are injected, and a
 * batch's operations share one buffer unless their data is verified.
 */
#define _GNU_SOURCE
#include "perf.h"
#include <getopt.h>
#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>
#include <stdbool.h>

enum { CONTEXTS = 2 * BATCH, PAGE = 4096, SIGNAL_BYTES = 8, PATIENCE_S = 30 };
enum test { LATENCY, STREAM, WRITE, READ, TESTS };

static const char *const TEST_NAMES[TESTS] = {"latency", "stream", "write", "read"};
static const char USAGE[] =
    "usage: fabric_perf server|client --exchange DIR --provider NAME [--addr IP]\n"
    "           --test latency|stream|write|read --size BYTES --iters N [--verify]";

static struct {
    bool server, verify;
    const char *exchange, *provider, *address;
    enum test test;
    size_t size, iterations;
} options = {.test = TESTS, .size = 8};

/* What an end tells the other about itself. Both ends must have the same byte order. */
struct card {
    char name[256];
    uint64_t key, incoming;
};

/* Operations in one direction. Each round drains them, so the contexts are free to go round. */
struct queue {
    size_t posted, completed;
    struct fi_context2 contexts[CONTEXTS];
};

static struct fi_info *info;
static struct fid_fabric *fabric;
static struct fid_domain *domain;
static struct fid_av *av;
static struct fid_cq *cq;
static struct fid_ep *endpoint;
static struct fid_mr *region;
static void *descriptor;
static struct queue transmits, receives;
static fi_addr_t peer;
static struct card peer_card;
/* One registered region: slots to send from, slots to receive into, and a word for signals. */
static unsigned char *outgoing, *incoming, *signal_word;
static size_t slot_stride;

#define CHECK(call) check((call), #call)

static void check(ssize_t result, const char *call) {
    if (result < 0) errx(1, "%s: %s", call, fi_strerror((int)-result));
}

/* ---- Options ---- */

static void parse_options(int argc, char **argv) {
    static const struct option known[] = {
        {"exchange", required_argument, NULL, 'x'}, {"provider", required_argument, NULL, 'p'},
        {"addr", required_argument, NULL, 'a'},     {"test", required_argument, NULL, 't'},
        {"size", required_argument, NULL, 's'},     {"iters", required_argument, NULL, 'n'},
        {"verify", no_argument, NULL, 'v'},         {0},
    };
    for (int option; (option = getopt_long(argc, argv, "", known, NULL)) != -1;) {
        switch (option) {
        case 'x': options.exchange = optarg; break;
        case 'p': options.provider = optarg; break;
        case 'a': options.address = optarg; break;
        case 's': options.size = number(optarg); break;
        case 'n': options.iterations = number(optarg); break;
        case 'v': options.verify = true; break;
        case 't':
            options.test = 0;
            while (options.test < TESTS && strcmp(optarg, TEST_NAMES[options.test])) options.test++;
            break;
        default: errx(2, "%s", USAGE);
        }
    }
    const char *role = optind + 1 == argc ? argv[optind] : "";
    options.server = !strcmp(role, "server");
    if ((!options.server && strcmp(role, "client")) || !options.exchange || !options.provider ||
        options.test == TESTS || !options.iterations)
        errx(2, "%s", USAGE);
}

/* ---- Operations ---- */

/* Takes completions, and gives up when there has been none for long. */
static void progress(void) {
    static size_t idle_polls;
    static double idle_since;
    struct fi_cq_msg_entry entries[BATCH];
    ssize_t count = fi_cq_read(cq, entries, BATCH);
    if (count == -FI_EAGAIN) {
        /* The clock is read rarely, to keep it out of the latency. */
        enum { POLLS_A_READING = 1 << 16 };
        if (++idle_polls % POLLS_A_READING) return;
        if (idle_polls == POLLS_A_READING) idle_since = seconds();
        bool passive = options.server && options.test == READ;
        if (!passive && seconds() - idle_since > PATIENCE_S) errx(1, "the peer has gone silent");
        return;
    }
    if (count == -FI_EAVAIL) {
        struct fi_cq_err_entry failure = {0};
        CHECK(fi_cq_readerr(cq, &failure, 0));
        errx(1, "an operation failed: %s", fi_strerror(failure.err));
    }
    check(count, "fi_cq_read");
    idle_polls = 0;
    for (ssize_t i = 0; i < count; i++)
        (entries[i].flags & FI_RECV ? &receives : &transmits)->completed++;
}

#define POST(call)                                                                                 \
    do {                                                                                           \
        ssize_t result;                                                                            \
        while ((result = (call)) == -FI_EAGAIN) progress();                                        \
        check(result, #call);                                                                      \
    } while (0)

static void *next_context(struct queue *queue) {
    return &queue->contexts[queue->posted++ % CONTEXTS];
}

static void drain(const struct queue *queue) {
    while (queue->completed < queue->posted) progress();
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

/* Writes an outgoing slot to the peer's incoming one. */
static void post_write(size_t offset) {
    uint64_t target = peer_card.incoming + offset;
    if (options.size <= info->tx_attr->inject_size) {
        POST(fi_inject_write(endpoint, outgoing + offset, options.size, peer, target,
                             peer_card.key));
        return;
    }
    void *context = next_context(&transmits);
    POST(fi_write(endpoint, outgoing + offset, options.size, descriptor, peer, target,
                  peer_card.key, context));
}

/* Reads the peer's incoming slot into ours. */
static void post_read(size_t offset) {
    void *context = next_context(&transmits);
    POST(fi_read(endpoint, incoming + offset, options.size, descriptor, peer,
                 peer_card.incoming + offset, peer_card.key, context));
}

static void expect_signal(void) { post_receive(signal_word, SIGNAL_BYTES); }

static void send_signal(void) { post_send(signal_word + SIGNAL_BYTES, SIGNAL_BYTES); }

static void drain_both(void) {
    drain(&transmits);
    drain(&receives);
}

/* ---- Verification ---- */

static void fill(unsigned char *slots, size_t first, size_t count) {
    for (size_t i = 0; options.verify && i < count; i++)
        for (size_t byte = 0; byte < options.size; byte++)
            slots[i * slot_stride + byte] = pattern(first + i, byte);
}

/* Checks the incoming slots, and spoils them so that stale data cannot pass again. */
static void verify(size_t first, size_t count) {
    for (size_t i = 0; options.verify && i < count; i++) {
        for (size_t byte = 0; byte < options.size; byte++) {
            unsigned char *found = &incoming[i * slot_stride + byte];
            if (*found != pattern(first + i, byte))
                errx(1, "byte %zu of operation %zu is wrong", byte, first + i);
            *found ^= 0xff;
        }
    }
}

/* ---- Rounds: the operations `first` to `first + count` ---- */

static void client_round(size_t first, size_t count) {
    if (options.test == READ) {
        for (size_t i = 0; i < count; i++) post_read(i * slot_stride);
        drain(&transmits);
        verify(0, count);
        return;
    }
    fill(outgoing, first, count);
    if (options.test == LATENCY) post_receive(incoming, options.size);
    else expect_signal();
    for (size_t i = 0; i < count; i++) {
        if (options.test == WRITE) post_write(i * slot_stride);
        else post_send(outgoing + i * slot_stride, options.size);
    }
    /* The endpoint orders a send after writes, so the answer to this confirms them. */
    if (options.test == WRITE) send_signal();
    drain_both();
    if (options.test == LATENCY) verify(first, count);
}

/* Posts a round's receives. This precedes the answer to the round before, so none comes early. */
static void server_expect(size_t count) {
    if (options.test == WRITE) expect_signal();
    else
        for (size_t i = 0; i < count; i++) post_receive(incoming + i * slot_stride, options.size);
}

static void server_round(size_t first, size_t count, size_t next_count) {
    drain(&receives);
    verify(first, count);
    if (next_count) server_expect(next_count);
    if (options.test == LATENCY) {
        fill(outgoing, first, count);
        post_send(outgoing, options.size);
    } else {
        send_signal();
    }
    drain(&transmits);
}

/* ---- Set-up ---- */

static void open_endpoint(void) {
    struct fi_info *hints = fi_allocinfo();
    if (!hints) err(1, "fi_allocinfo");
    hints->caps = FI_MSG | (options.test == WRITE || options.test == READ ? FI_RMA : 0);
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->ep_attr->type = FI_EP_RDM;
    hints->tx_attr->msg_order = FI_ORDER_SAS | (options.test == WRITE ? FI_ORDER_SAW : 0);
    hints->rx_attr->msg_order = hints->tx_attr->msg_order;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
    hints->domain_attr->mr_mode =
        FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
    hints->fabric_attr->prov_name = strdup(options.provider);
    uint64_t flags = options.address ? FI_SOURCE : 0;
    int found = fi_getinfo(FI_VERSION(1, 9), options.address, NULL, flags, hints, &info);
    if (found < 0)
        errx(1, "provider %s cannot run this: %s", options.provider, fi_strerror(-found));
    fi_freeinfo(hints);

    CHECK(fi_fabric(info->fabric_attr, &fabric, NULL));
    CHECK(fi_domain(fabric, info, &domain, NULL));
    CHECK(fi_av_open(domain, &(struct fi_av_attr){.type = FI_AV_TABLE, .count = 1}, &av, NULL));
    struct fi_cq_attr cq_attr = {.format = FI_CQ_FORMAT_MSG, .size = 2 * CONTEXTS};
    CHECK(fi_cq_open(domain, &cq_attr, &cq, NULL));
    CHECK(fi_endpoint(domain, info, &endpoint, NULL));
    CHECK(fi_ep_bind(endpoint, &av->fid, 0));
    CHECK(fi_ep_bind(endpoint, &cq->fid, FI_TRANSMIT | FI_RECV));
    CHECK(fi_enable(endpoint));
}

static size_t round_length(void) { return options.test == LATENCY ? 1 : BATCH; }

static void register_memory(void) {
    slot_stride = options.verify ? options.size : 0;
    size_t slots = (round_length() - 1) * slot_stride + options.size;
    slots = (slots + PAGE - 1) / PAGE * PAGE;
    size_t total = 2 * slots + PAGE;
    if (!(outgoing = aligned_alloc(PAGE, total))) err(1, "%zu bytes of buffers", total);
    memset(outgoing, 1, total);
    incoming = outgoing + slots;
    signal_word = incoming + slots;
    if (options.server && options.test == READ) fill(incoming, 0, BATCH);

    uint64_t access = FI_SEND | FI_RECV;
    if (info->caps & FI_RMA) access |= FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
    CHECK(fi_mr_reg(domain, outgoing, total, access, 0, 1, 0, &region, NULL));
    if (info->domain_attr->mr_mode & FI_MR_ENDPOINT) {
        CHECK(fi_mr_bind(region, &endpoint->fid, 0));
        CHECK(fi_mr_enable(region));
    }
    descriptor = fi_mr_desc(region);
}

static char *exchange_path(const char *stage, bool of_server) {
    char *path;
    if (asprintf(&path, "%s/%s.%s", options.exchange, of_server ? "server" : "client", stage) < 0)
        err(1, "asprintf");
    return path;
}

/* Publishes our card under the name of `stage`, and drives the provider until the peer has too. */
static void meet(const char *stage) {
    struct card ours = {.key = fi_mr_key(region), .incoming = (uint64_t)(incoming - outgoing)};
    if (info->domain_attr->mr_mode & FI_MR_VIRT_ADDR) ours.incoming = (uintptr_t)incoming;
    CHECK(fi_getname(&endpoint->fid, ours.name, &(size_t){sizeof ours.name}));

    char *path = exchange_path(stage, options.server);
    FILE *file = fopen(path, "wx");
    if (!file || fwrite(&ours, sizeof ours, 1, file) != 1 || fclose(file)) err(1, "%s", path);
    free(path);

    path = exchange_path(stage, !options.server);
    double give_up = seconds() + PATIENCE_S;
    for (bool whole = false; !whole; progress()) {
        if (seconds() > give_up) errx(1, "the peer has not written %s", path);
        if (!(file = fopen(path, "r"))) continue;
        whole = fread(&peer_card, sizeof peer_card, 1, file) == 1;
        fclose(file);
    }
    free(path);
}

static void close_endpoint(void) {
    struct fid *in_order[] = {&endpoint->fid, &region->fid, &cq->fid,
                              &av->fid,       &domain->fid, &fabric->fid};
    for (size_t i = 0; i < sizeof in_order / sizeof *in_order; i++) CHECK(fi_close(in_order[i]));
    fi_freeinfo(info);
    free(outgoing);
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
    if (options.test == READ) {
        /* Reads ask only that we drive the provider, until the client says that it is done. */
        expect_signal();
        drain(&receives);
        return;
    }
    server_expect(count_from(0));
    for (size_t first = 0, count; (count = count_from(first)); first += count)
        server_round(first, count, count_from(first + count));
}

static void measure(void) {
    size_t rounds = (options.iterations + round_length() - 1) / round_length(), first = 0;
    double *times = malloc(rounds * sizeof *times);
    if (!times) err(1, "%zu samples", rounds);

    for (; first < warm_up(); first += count_from(first)) client_round(first, count_from(first));
    double last = seconds();
    for (size_t round = 0; round < rounds; round++, first += round_length()) {
        client_round(first, count_from(first));
        double now = seconds();
        times[round] = now - last;
        last = now;
    }
    if (options.test == READ) send_signal();
    drain(&transmits);

    printf("{\"libfabric\":\"%u.%u\",", FI_MAJOR(fi_version()), FI_MINOR(fi_version()));
    print_figures(TEST_NAMES[options.test], options.size, options.iterations, times, rounds);
    free(times);
}

int main(int argc, char **argv) {
    parse_options(argc, argv);
    open_endpoint();
    register_memory();
    meet("open");
    if (fi_av_insert(av, peer_card.name, 1, &peer, 0, NULL) != 1) errx(1, "bad peer address");
    /* Some providers drop what comes from an address that is not yet inserted. */
    meet("ready");
    if (options.server) serve();
    else measure();
    /* Neither end may stop retransmitting while the other still waits. */
    meet("done");
    close_endpoint();
    return 0;
}
