/*
 * What the tests of the C API share. Each test runs in a process of its own, on a host that has
 * only a loopback, and fails by exiting. `api NAME` runs one.
 */
#pragma once
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <err.h>
#include <pthread.h>
#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_collective.h>
#include <rdma/fi_ext_muslin.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* ---- Tests and checks ---- */

/* A case runs only when a Rust test, which prepares its host or its variables, asks for it. */
#define CASE(name)                                                                                 \
    static void name(void);                                                                        \
    __attribute__((constructor)) static void enrol_##name(void) { enrol(#name, name); }            \
    static void name(void)
/* The build script makes a Rust test of each line that starts with this. */
#define TEST(name) CASE(name)

#define FAIL(format, ...) errx(1, "%s:%d: " format "%s", __FILE__, __LINE__, __VA_ARGS__, detail)
#define CHECK(condition)                                                                           \
    do {                                                                                           \
        if (!(condition)) FAIL("not %s", #condition);                                              \
    } while (0)
#define EQUAL(found, wanted)                                                                       \
    do {                                                                                           \
        long long found_ = (long long)(found), wanted_ = (long long)(wanted);                      \
        if (found_ != wanted_)                                                                     \
            FAIL("%s is %lld, not %s (%lld)", #found, found_, #wanted, wanted_);                   \
    } while (0)
#define OK(call) EQUAL(call, 0)
/* Says, in any later failure, which turn of a loop it was. */
#define DETAIL(...) snprintf(detail, sizeof detail, "; at " __VA_ARGS__)
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define CONTEXT(number) ((void *)(uintptr_t)(number))

extern char detail[128];
void enrol(const char *name, void (*body)(void));

enum { API = FI_VERSION(1, 17), KIB = 1 << 10, MIB = 1 << 20, PATIENCE_MS = 60000 };

/* ---- Nodes ---- */

/* Zero gives tagged entries, an address table, and every capability but the costly ones. */
struct options {
    uint64_t more_caps, more_binding, tx_flags;
    enum fi_threading threading;
    struct fi_cq_attr cq;
    struct fi_av_attr av;
};

/* An endpoint with a fabric, a domain, an address vector and a queue of its own. */
struct node {
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *av;
    struct fid_cq *cq;
    struct fid_ep *ep;
    struct sockaddr_in name;
    /* The last node that it was introduced to. */
    fi_addr_t peer;
};

/* The two nodes that most tests need. `a` is the one that transmits. */
extern struct node a, b;

#define OPTIONS(...) ((struct options){__VA_ARGS__})
#define OPEN_PAIR(...) open_pair(OPTIONS(__VA_ARGS__))

struct fi_info *hints_for(struct options options);
/* Opens all of a node, and leaves its endpoint to be bound further and then enabled. */
void prepare_node(struct node *node, struct options options);
void enable_node(struct node *node);
void open_node(struct node *node, struct options options);
void close_node(struct node *node);
fi_addr_t introduce(struct node *node, const struct sockaddr_in *name);
void open_pair(struct options options);
/* Registers memory under `key` for peers to read and write. */
struct fid_mr *expose(struct node *node, void *memory, size_t size, uint64_t key);

/* ---- Completions ---- */

double now_ms(void);
/* Drives `a`, `b` and `node`, then takes the next entry of `node`, good or bad, if there is one. */
bool poll_entry(struct node *node, struct fi_cq_err_entry *entry);
struct fi_cq_err_entry next_entry(struct node *node);
/* The next entry, which must be for `context` and have this error, or none. */
#define FAILS(node, context, error) expect_entry(node, CONTEXT(context), error, __FILE__, __LINE__)
#define COMPLETES(node, context) FAILS(node, context, 0)
struct fi_cq_err_entry expect_entry(struct node *, void *context, int error, const char *, int);
/* Whether `node` has no entry, and gets none in a while. */
bool stays_quiet(struct node *node);
/* Returns once `b`, which must have no entry due, has seen all that `a` has sent. */
void settle(void);

/* ---- Data ---- */

/* New memory with bytes that depend on `seed` and do not repeat at any power of two. */
unsigned char *patterned(size_t size, unsigned seed);
bool has_pattern(const void *memory, size_t size, unsigned seed);
unsigned char *zeroed(size_t size);
bool is_zero(const void *memory, size_t size);

/* The general operations, for one buffer and the node's peer. */
ssize_t send_with(struct node *, const void *, size_t, int context, uint64_t flags);
ssize_t recv_with(struct node *, void *, size_t, int context, uint64_t flags);
ssize_t trecv_with(struct node *, void *, size_t, uint64_t tag, void *context, uint64_t flags);
ssize_t write_with(struct node *, const void *, size_t, uint64_t key, int context, uint64_t flags);

/* ---- A faulty wire ---- */

/* A relay between two nodes, whose faults can be changed while it runs. */
struct wire {
    /* The first node's datagrams, then the second's. */
    struct direction {
        /* Once so many bytes have passed, the rest are lost. */
        atomic_long budget;
        /* So many of the next datagrams are lost. */
        atomic_int to_lose;
        atomic_int lost;
        struct sockaddr_in origin;
    } forth, back;
    atomic_int loss_percent;
    int socket;
};

enum { UNLIMITED = 0x7fffffff };

/* Makes each node the other's peer, by way of a new relay. */
struct wire *wire_between(struct node *first, struct node *second);
/* Opens `a` and `b` with a relay between them, and connects them. */
struct wire *open_wired_pair(struct options options);
