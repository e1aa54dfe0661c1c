/* The table of tests, nodes, waiting for completions, and test data. */
#include "support.h"
#include <time.h>

char detail[128];
struct node a, b;

static struct {
    const char *name;
    void (*body)(void);
} tests[256];
static size_t test_count;

void enrol(const char *name, void (*body)(void)) {
    CHECK(test_count < COUNT(tests));
    tests[test_count].name = name;
    tests[test_count++].body = body;
}

int main(int argc, char **argv) {
    setlinebuf(stdout);
    for (size_t i = 0; argc == 2 && i < test_count; i++) {
        if (strcmp(argv[1], tests[i].name)) continue;
        tests[i].body();
        return 0;
    }
    errx(2, "give the name of a test");
}

/* ---- Nodes ---- */

struct fi_info *hints_for(struct options options) {
    struct fi_info *hints = fi_allocinfo();
    CHECK(hints);
    hints->caps = FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_MULTI_RECV | options.more_caps;
    hints->ep_attr->type = FI_EP_RDM;
    hints->tx_attr->op_flags = options.tx_flags;
    hints->domain_attr->threading = options.threading;
    hints->domain_attr->av_type = options.av.type ? options.av.type : FI_AV_TABLE;
    hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
    return hints;
}

void prepare_node(struct node *node, struct options options) {
    struct fi_info *hints = hints_for(options);
    OK(fi_getinfo(API, NULL, NULL, 0, hints, &node->info));
    options.av.type = hints->domain_attr->av_type;
    if (!options.cq.format) options.cq.format = FI_CQ_FORMAT_TAGGED;
    fi_freeinfo(hints);

    OK(fi_fabric(node->info->fabric_attr, &node->fabric, NULL));
    OK(fi_domain(node->fabric, node->info, &node->domain, NULL));
    OK(fi_av_open(node->domain, &options.av, &node->av, NULL));
    OK(fi_cq_open(node->domain, &options.cq, &node->cq, NULL));
    OK(fi_endpoint(node->domain, node->info, &node->ep, NULL));
    OK(fi_ep_bind(node->ep, &node->av->fid, 0));
    OK(fi_ep_bind(node->ep, &node->cq->fid, FI_TRANSMIT | FI_RECV | options.more_binding));
}

void enable_node(struct node *node) {
    OK(fi_enable(node->ep));
    OK(fi_getname(&node->ep->fid, &node->name, &(size_t){sizeof node->name}));
}

void open_node(struct node *node, struct options options) {
    prepare_node(node, options);
    enable_node(node);
}

void close_node(struct node *node) {
    if (node->ep) OK(fi_close(&node->ep->fid));
    OK(fi_close(&node->cq->fid));
    OK(fi_close(&node->av->fid));
    OK(fi_close(&node->domain->fid));
    OK(fi_close(&node->fabric->fid));
    fi_freeinfo(node->info);
    *node = (struct node){0};
}

fi_addr_t introduce(struct node *node, const struct sockaddr_in *name) {
    EQUAL(fi_av_insert(node->av, name, 1, &node->peer, 0, NULL), 1);
    return node->peer;
}

void open_pair(struct options options) {
    open_node(&a, options);
    open_node(&b, options);
    introduce(&a, &b.name);
    introduce(&b, &a.name);
}

struct fid_mr *expose(struct node *node, void *memory, size_t size, uint64_t key) {
    struct fid_mr *region;
    uint64_t access = FI_REMOTE_READ | FI_REMOTE_WRITE;
    OK(fi_mr_reg(node->domain, memory, size, access, 0, key, 0, &region, NULL));
    EQUAL(fi_mr_key(region), key);
    return region;
}

/* ---- Completions ---- */

double now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

bool poll_entry(struct node *node, struct fi_cq_err_entry *entry) {
    if (a.cq) fi_cq_read(a.cq, NULL, 0);
    if (b.cq) fi_cq_read(b.cq, NULL, 0);
    /* An error entry begins as every other format does. */
    *entry = (struct fi_cq_err_entry){0};
    ssize_t count = fi_cq_read(node->cq, entry, 1);
    if (count == -FI_EAGAIN) return false;
    if (count != -FI_EAVAIL) {
        EQUAL(count, 1);
        return true;
    }
    EQUAL(fi_cq_readerr(node->cq, entry, 0), 1);
    CHECK(entry->err > 0);
    return true;
}

static bool entry_within(struct node *node, struct fi_cq_err_entry *entry, double limit_ms) {
    for (double start = now_ms(), waited = 0; waited < limit_ms; waited = now_ms() - start) {
        if (poll_entry(node, entry)) return true;
        /* Other tests need the core. */
        if (waited > 0.1) usleep(100);
    }
    return poll_entry(node, entry);
}

struct fi_cq_err_entry next_entry(struct node *node) {
    struct fi_cq_err_entry entry;
    CHECK(entry_within(node, &entry, PATIENCE_MS));
    return entry;
}

struct fi_cq_err_entry expect_entry(struct node *node, void *context, int error, const char *file,
                                    int line) {
    struct fi_cq_err_entry entry;
    if (!entry_within(node, &entry, PATIENCE_MS)) errx(1, "%s:%d: no entry%s", file, line, detail);
    if (entry.op_context != context || entry.err != error)
        errx(1, "%s:%d: context %p with \"%s\", not %p with \"%s\"%s", file, line, entry.op_context,
             fi_strerror(entry.err), context, fi_strerror(error), detail);
    return entry;
}

bool stays_quiet(struct node *node) {
    return !entry_within(node, &(struct fi_cq_err_entry){0}, 30);
}

void settle(void) {
    enum { MARKER = 0x5e771e };
    OK(trecv_with(&b, NULL, 0, MARKER, CONTEXT(MARKER), FI_COMPLETION));
    OK(fi_tinject(a.ep, NULL, 0, a.peer, MARKER));
    COMPLETES(&b, MARKER);
}

/* ---- Data ---- */

static unsigned char pattern(size_t index, unsigned seed) {
    return (unsigned char)((((uint64_t)seed << 32) + index + 1) * 0x9e3779b97f4a7c15u >> 56) | 1;
}

unsigned char *patterned(size_t size, unsigned seed) {
    unsigned char *bytes = zeroed(size);
    for (size_t i = 0; i < size; i++) bytes[i] = pattern(i, seed);
    return bytes;
}

bool has_pattern(const void *memory, size_t size, unsigned seed) {
    for (size_t i = 0; i < size; i++)
        if (((const unsigned char *)memory)[i] != pattern(i, seed)) return false;
    return true;
}

unsigned char *zeroed(size_t size) {
    void *memory;
    OK(posix_memalign(&memory, 4096, size + 1));
    return memset(memory, 0, size);
}

bool is_zero(const void *memory, size_t size) {
    for (size_t i = 0; i < size; i++)
        if (((const unsigned char *)memory)[i]) return false;
    return true;
}

ssize_t send_with(struct node *node, const void *data, size_t size, int context, uint64_t flags) {
    struct iovec part = {(void *)data, size};
    struct fi_msg message = {&part, NULL, 1, node->peer, CONTEXT(context), 0};
    return fi_sendmsg(node->ep, &message, flags);
}

ssize_t recv_with(struct node *node, void *room, size_t size, int context, uint64_t flags) {
    struct iovec part = {room, size};
    struct fi_msg message = {&part, NULL, 1, FI_ADDR_UNSPEC, CONTEXT(context), 0};
    return fi_recvmsg(node->ep, &message, flags);
}

ssize_t trecv_with(struct node *node, void *room, size_t size, uint64_t tag, void *context,
                   uint64_t flags) {
    struct iovec part = {room, size};
    struct fi_msg_tagged message = {&part, NULL, room ? 1 : 0, FI_ADDR_UNSPEC, tag, 0, context, 0};
    return fi_trecvmsg(node->ep, &message, flags);
}

ssize_t write_with(struct node *node, const void *data, size_t size, uint64_t key, int context,
                   uint64_t flags) {
    struct iovec part = {(void *)data, size};
    struct fi_rma_iov target = {0, size, key};
    struct fi_msg_rma message = {&part, NULL, 1, node->peer, &target, 1, CONTEXT(context), 0};
    return fi_writemsg(node->ep, &message, flags);
}
