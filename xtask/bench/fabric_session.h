/* One end of `fabric_perf`: its options, its endpoint and memory, and meeting the other end. */
#pragma once
#include "perf.h"
#include <getopt.h>
#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_ext_muslin.h>

enum { CONTEXTS = 2 * BATCH, MULTI_BYTES = 256 << 10, PATIENCE_S = 30 };

enum test {
    LATENCY,     /* Ping-pong. */
    BLOCKING,    /* Ping-pong, waiting in fi_cq_sread. */
    MIXED,       /* An 8-byte round trip that is posted behind AHEAD messages. */
    STREAM,      /* One-way messages. */
    DUPLEX,      /* The same, both ways at once; the figures are of one way. */
    MULTI,       /* The same, into multi-receive buffers. */
    VECTOR,      /* The same, gathered from and scattered to PIECES pieces. */
    TAGGED,      /* The same, each with a tag of its own. */
    WILDCARD,    /* Tagged messages into receives that ignore the tag. */
    UNEXPECTED,  /* Tagged messages that arrive before their receives are posted. */
    WRITE,
    READ,
    TYPED_WRITE, /* To 64-bit integers of the other byte order, by muslin's extension. */
    TYPED_READ,
    FETCH,       /* 64-bit fetch-adds, one operation at a time. */
    ACCUMULATE,  /* 64-bit adds. */
    TESTS
};

static const struct {
    const char *name;
    size_t round_length;
    uint64_t capabilities;
} TRAITS[TESTS] = {
    [LATENCY] = {"latency", 1, 0},
    [BLOCKING] = {"blocking", 1, 0},
    [MIXED] = {"mixed", AHEAD, FI_TAGGED},
    [STREAM] = {"stream", BATCH, 0},
    [DUPLEX] = {"duplex", BATCH, 0},
    [MULTI] = {"multi", BATCH, FI_MULTI_RECV},
    [VECTOR] = {"vector", BATCH, 0},
    [TAGGED] = {"tagged", BATCH, FI_TAGGED},
    [WILDCARD] = {"wildcard", BATCH, FI_TAGGED},
    [UNEXPECTED] = {"unexpected", BATCH, FI_TAGGED},
    [WRITE] = {"write", BATCH, FI_RMA},
    [READ] = {"read", BATCH, FI_RMA},
    [TYPED_WRITE] = {"typed-write", BATCH, FI_RMA},
    [TYPED_READ] = {"typed-read", BATCH, FI_RMA},
    [FETCH] = {"fetch", 1, FI_ATOMIC},
    [ACCUMULATE] = {"accumulate", BATCH, FI_ATOMIC},
};

static const char USAGE[] =
    "usage: fabric_perf server|client --exchange DIR --provider NAME [--addr IP]\n"
    "           --test TEST [--verify] SIZE,ITERATIONS[,COLD_BYTES]...\n"
    "tests: latency blocking mixed stream duplex multi vector tagged wildcard unexpected\n"
    "       write read typed-write typed-read fetch accumulate";

static struct {
    bool server;
    const char *exchange, *provider, *address;
    enum test test;
} options = {.test = TESTS};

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
/* It holds both rings, and then a page of `words` for signals. */
static struct fid_mr *region;
static unsigned char *words;
static void *descriptor;
static fi_addr_t peer;
static struct card peer_card;
/* For the typed tests: our incoming ring as a window, and the peer's. */
static struct fi_muslin_ops_typed *typed;
static struct fid_mr *typed_region;
static struct fid_muslin_view *view;

static void progress(void);

#define CHECK(call) check((call), #call)

static void check(ssize_t result, const char *call) {
    if (result < 0) errx(1, "%s: %s", call, fi_strerror((int)-result));
}

static bool is_typed(void) { return options.test == TYPED_WRITE || options.test == TYPED_READ; }

/* Whether the server learns of a round's end from a signal that follows it. */
static bool is_signalled(void) {
    return options.test == WRITE || options.test == TYPED_WRITE || options.test == ACCUMULATE ||
           options.test == UNEXPECTED;
}

/* ---- Options ---- */

static void parse_options(int argc, char **argv) {
    static const struct option known[] = {
        {"exchange", required_argument, NULL, 'x'}, {"provider", required_argument, NULL, 'p'},
        {"addr", required_argument, NULL, 'a'},     {"test", required_argument, NULL, 't'},
        {"verify", no_argument, NULL, 'v'},         {0},
    };
    for (int option; (option = getopt_long(argc, argv, "", known, NULL)) != -1;) {
        switch (option) {
        case 'x': options.exchange = optarg; break;
        case 'p': options.provider = optarg; break;
        case 'a': options.address = optarg; break;
        case 'v': verifying = true; break;
        case 't':
            options.test = 0;
            while (options.test < TESTS && strcmp(optarg, TRAITS[options.test].name))
                options.test++;
            break;
        default: errx(2, "%s", USAGE);
        }
    }
    const char *role = optind + 1 < argc ? argv[optind] : "";
    options.server = !strcmp(role, "server");
    if ((!options.server && strcmp(role, "client")) || !options.exchange || !options.provider ||
        options.test == TESTS)
        errx(2, "%s", USAGE);
    parse_points(argv + optind + 1);
    round_length = TRAITS[options.test].round_length;
    if (options.test == MULTI) least_ring_bytes = MULTI_BYTES;

    bool in_words = is_typed() || TRAITS[options.test].capabilities & FI_ATOMIC;
    size_t unit = in_words ? 8 : options.test == MULTI ? 1 : 0;
    for (size_t i = 0; unit && i < point_count; i++)
        if (!points[i].size || points[i].size % unit)
            errx(2, "this test's sizes are positive multiples of %zu", unit);
}

/* ---- Set-up ---- */

/* Returns the seconds that it took once libfabric had loaded and listed its providers. */
static double open_endpoint(void) {
    struct fi_info *hints = fi_allocinfo();
    if (!hints) err(1, "fi_allocinfo");
    hints->caps = FI_MSG | TRAITS[options.test].capabilities;
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->ep_attr->type = FI_EP_RDM;
    bool writes = options.test == WRITE || options.test == TYPED_WRITE;
    hints->tx_attr->msg_order = FI_ORDER_SAS | (writes ? FI_ORDER_SAW : 0);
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
    /* Each multi-receive buffer is filled to its last byte. */
    if (options.test == MULTI)
        CHECK(fi_setopt(&endpoint->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &(size_t){1},
                        sizeof(size_t)));
    CHECK(fi_enable(endpoint));
    return seconds() - start;
}

static struct fi_muslin_layout words_in(enum fi_muslin_order order) {
    static const struct fi_muslin_field word = {FI_UINT64, 0, 1};
    return (struct fi_muslin_layout){&word, 1, 8, order};
}

static void register_memory(void) {
    size_t ring = ring_bytes(), total = 2 * ring + PAGE;
    outgoing = allocate(total);
    incoming = outgoing + ring;
    words = incoming + ring;

    uint64_t access = FI_SEND | FI_RECV;
    if (info->caps & (FI_RMA | FI_ATOMIC))
        access |= FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
    CHECK(fi_mr_reg(domain, outgoing, total, access, 0, 1, 0, &region, NULL));
    if (info->domain_attr->mr_mode & FI_MR_ENDPOINT) {
        CHECK(fi_mr_bind(region, &endpoint->fid, 0));
        CHECK(fi_mr_enable(region));
    }
    descriptor = fi_mr_desc(region);
    if (!is_typed()) return;
    CHECK(fi_open_ops(&domain->fid, FI_MUSLIN_TYPED_OPS, 0, (void **)&typed, NULL));
    bool is_big = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__;
    struct fi_muslin_layout foreign =
        words_in(is_big ? FI_MUSLIN_LITTLE_ENDIAN : FI_MUSLIN_BIG_ENDIAN);
    CHECK(typed->mr_reg(domain, incoming, ring, access, 2, &foreign, 1, &typed_region, NULL));
}

static char *exchange_path(int meeting, bool of_server) {
    char *path;
    if (asprintf(&path, "%s/%s.%d", options.exchange, of_server ? "server" : "client", meeting) < 0)
        err(1, "asprintf");
    return path;
}

/* Publishes our card, and drives the provider until the peer has done so as often. */
static void meet(void) {
    static int meetings;
    struct card ours = {.key = fi_mr_key(is_typed() ? typed_region : region)};
    bool virtual = info->domain_attr->mr_mode & FI_MR_VIRT_ADDR;
    ours.incoming = (uintptr_t)incoming - (virtual ? 0 : (uintptr_t)outgoing);
    CHECK(fi_getname(&endpoint->fid, ours.name, &(size_t){sizeof ours.name}));

    char *path = exchange_path(++meetings, options.server);
    FILE *file = fopen(path, "wx");
    if (!file || fwrite(&ours, sizeof ours, 1, file) != 1 || fclose(file)) err(1, "%s", path);
    free(path);

    path = exchange_path(meetings, !options.server);
    double give_up = seconds() + PATIENCE_S;
    for (bool whole = false; !whole; progress()) {
        if (seconds() > give_up) errx(1, "the peer has not written %s", path);
        if (!(file = fopen(path, "r"))) continue;
        whole = fread(&peer_card, sizeof peer_card, 1, file) == 1;
        fclose(file);
    }
    free(path);
}

static void find_peer(void) {
    meet();
    if (fi_av_insert(av, peer_card.name, 1, &peer, 0, NULL) != 1) errx(1, "bad peer address");
    /* Some providers drop what comes from an address that is not yet inserted. */
    meet();
    struct fi_muslin_layout native = words_in(FI_MUSLIN_NATIVE);
    if (!is_typed()) return;
    CHECK(typed->view_open(endpoint, peer, peer_card.key, &native, FI_MUSLIN_REFUSE, &view, NULL));
}

/* Returns the seconds that it took. */
static double close_endpoint(void) {
    if (is_typed()) CHECK(fi_close(&view->fid) | fi_close(&typed_region->fid));
    double start = seconds();
    struct fid *in_order[] = {&endpoint->fid, &region->fid, &cq->fid,
                              &av->fid,       &domain->fid, &fabric->fid};
    for (size_t i = 0; i < sizeof in_order / sizeof *in_order; i++) CHECK(fi_close(in_order[i]));
    fi_freeinfo(info);
    return seconds() - start;
}
