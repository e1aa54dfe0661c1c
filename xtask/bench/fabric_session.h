/* One end of `fabric_perf`: its options, its endpoint and memory, and meeting the other end. */
#pragma once
#include "perf.h"
#include <getopt.h>
#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <stdbool.h>
#include <unistd.h>

enum { CONTEXTS = 2 * BATCH, PAGE = 4096, MIB = 1 << 20, PATIENCE_S = 30, PIECES = 4 };

enum test {
    LATENCY,    /* Ping-pong. */
    BLOCKING,   /* Ping-pong, waiting in fi_cq_sread. */
    MIXED,      /* Ping-pong while 1 MiB messages flow to the server. */
    ATOMIC,     /* Fetch-adds, one at a time. */
    STREAM,     /* One-way messages. */
    COLD,       /* The same, from and into memory that is not in cache. */
    DUPLEX,     /* The same, both ways at once; the figures are of one way. */
    MULTI,      /* The same, into multi-receive buffers. */
    VECTOR,     /* The same, gathered from and scattered to PIECES pieces. */
    TAGGED,     /* The same, each with a tag of its own. */
    WILDCARD,   /* Tagged messages into receives that ignore the tag. */
    UNEXPECTED, /* Tagged messages that arrive before their receives are posted. */
    WRITE,
    READ,
    TESTS
};

static const struct {
    const char *name;
    size_t round_length;
    uint64_t capabilities;
} TRAITS[TESTS] = {
    [LATENCY] = {"latency", 1, 0},
    [BLOCKING] = {"blocking", 1, 0},
    [MIXED] = {"mixed", 1, FI_TAGGED},
    [ATOMIC] = {"atomic", 1, FI_ATOMIC},
    [STREAM] = {"stream", BATCH, 0},
    [COLD] = {"cold", BATCH, 0},
    [DUPLEX] = {"duplex", BATCH, 0},
    [MULTI] = {"multi", BATCH, FI_MULTI_RECV},
    [VECTOR] = {"vector", BATCH, 0},
    [TAGGED] = {"tagged", BATCH, FI_TAGGED},
    [WILDCARD] = {"wildcard", BATCH, FI_TAGGED},
    [UNEXPECTED] = {"unexpected", BATCH, FI_TAGGED},
    [WRITE] = {"write", BATCH, FI_RMA},
    [READ] = {"read", BATCH, FI_RMA},
};

static const char USAGE[] =
    "usage: fabric_perf server|client --exchange DIR --provider NAME [--addr IP]\n"
    "           --test TEST --size BYTES --iters N [--verify]\n"
    "tests: latency blocking mixed atomic stream cold duplex multi vector tagged wildcard\n"
    "       unexpected write read";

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

static struct fi_info *info;
static struct fid_fabric *fabric;
static struct fid_domain *domain;
static struct fid_av *av;
static struct fid_cq *cq;
static struct fid_ep *endpoint;
static struct fid_mr *region;
static void *descriptor;
static fi_addr_t peer;
static struct card peer_card;
/* One registered region: slots to send from, slots to receive into, a page for signals and
 * operands, and room for multi-receive buffers or background traffic. */
static unsigned char *outgoing, *incoming, *words, *spare;
/* One less than the number of slots, which is a power of two. */
static size_t slot_mask;

static void progress(void);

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
            while (options.test < TESTS && strcmp(optarg, TRAITS[options.test].name))
                options.test++;
            break;
        default: errx(2, "%s", USAGE);
        }
    }
    const char *role = optind + 1 == argc ? argv[optind] : "";
    options.server = !strcmp(role, "server");
    if ((!options.server && strcmp(role, "client")) || !options.exchange || !options.provider ||
        options.test == TESTS || !options.iterations)
        errx(2, "%s", USAGE);
    if (options.test == ATOMIC && options.size != sizeof(uint64_t)) errx(2, "atomic takes 8 bytes");
    if (options.test == MULTI && !options.size) errx(2, "multi takes at least 1 byte");
}

/* ---- Set-up ---- */

/* Returns the seconds that it took once libfabric had loaded and listed its providers. */
static double open_endpoint(void) {
    struct fi_info *hints = fi_allocinfo();
    if (!hints) err(1, "fi_allocinfo");
    hints->caps = FI_MSG | TRAITS[options.test].capabilities;
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->ep_attr->type = FI_EP_RDM;
    hints->tx_attr->msg_order = FI_ORDER_SAS | (options.test == WRITE ? FI_ORDER_SAW : 0);
    hints->rx_attr->msg_order = hints->tx_attr->msg_order;
    if (options.test == VECTOR) hints->tx_attr->iov_limit = hints->rx_attr->iov_limit = PIECES;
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

    double start = seconds();
    CHECK(fi_fabric(info->fabric_attr, &fabric, NULL));
    CHECK(fi_domain(fabric, info, &domain, NULL));
    CHECK(fi_av_open(domain, &(struct fi_av_attr){.type = FI_AV_TABLE, .count = 1}, &av, NULL));
    struct fi_cq_attr cq_attr = {.format = FI_CQ_FORMAT_DATA, .size = 2 * CONTEXTS};
    if (options.test == BLOCKING) cq_attr.wait_obj = FI_WAIT_UNSPEC;
    CHECK(fi_cq_open(domain, &cq_attr, &cq, NULL));
    CHECK(fi_endpoint(domain, info, &endpoint, NULL));
    CHECK(fi_ep_bind(endpoint, &av->fid, 0));
    CHECK(fi_ep_bind(endpoint, &cq->fid, FI_TRANSMIT | FI_RECV));
    if (options.test == MULTI)
        CHECK(fi_setopt(&endpoint->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &options.size,
                        sizeof options.size));
    CHECK(fi_enable(endpoint));
    return seconds() - start;
}

static size_t round_length(void) { return TRAITS[options.test].round_length; }

static size_t whole_pages(size_t bytes) { return (bytes + PAGE - 1) / PAGE * PAGE; }

/* Holds two rounds, so that two such buffers never both run out within one. */
static size_t multi_bytes(void) { return 2 * BATCH * options.size + 64 * PAGE; }

static size_t slots_wanted(void) {
    if (options.test == COLD && !options.verify) {
        long cache = sysconf(_SC_LEVEL3_CACHE_SIZE);
        return (cache > 64 * MIB ? (size_t)cache : 64 * MIB) / (options.size ? options.size : 1) + 1;
    }
    if (!options.verify) return 1;
    return options.iterations < round_length() ? options.iterations : round_length();
}

static void register_memory(void) {
    while (slot_mask + 1 < slots_wanted()) slot_mask = 2 * slot_mask + 1;
    size_t slots = whole_pages((slot_mask + 1) * options.size);
    /* Data that goes one way needs one set of slots. */
    size_t sets = options.test == COLD || options.test == STREAM ? 1 : 2;
    size_t more = options.test == MULTI ? 2 * multi_bytes() : options.test == MIXED ? MIB : 0;
    size_t total = sets * slots + PAGE + whole_pages(more);
    if (!(outgoing = aligned_alloc(PAGE, total))) err(1, "%zu bytes of buffers", total);
    memset(outgoing, 1, total);
    incoming = outgoing + (sets - 1) * slots;
    words = incoming + slots;
    spare = words + PAGE;

    uint64_t access = FI_SEND | FI_RECV;
    if (info->caps & (FI_RMA | FI_ATOMIC))
        access |= FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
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

/* Returns the seconds that it took. */
static double close_endpoint(void) {
    double start = seconds();
    struct fid *in_order[] = {&endpoint->fid, &region->fid, &cq->fid,
                              &av->fid,       &domain->fid, &fabric->fid};
    for (size_t i = 0; i < sizeof in_order / sizeof *in_order; i++) CHECK(fi_close(in_order[i]));
    fi_freeinfo(info);
    return seconds() - start;
}
