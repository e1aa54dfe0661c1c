/* Every variant of send, receive, write and read, at the edges of the limits that are offered. */
#include "support.h"

enum variant { PLAIN, VECTOR, GENERAL, WITH_DATA, INJECT, INJECT_WITH_DATA, VARIANTS };
enum { SENT = 1, RECEIVED, KEY = 9, OFFSET = 3 };
static const uint64_t TAG = 0xfedcba9876543210, DATA = 0x8123456789abcdef;

/* Memory, whole and cut into as many parts as are allowed. */
struct buffer {
    unsigned char *bytes;
    size_t size, count;
    struct iovec parts[64];
};

static struct buffer buffer(unsigned char *bytes, size_t size) {
    struct buffer cut = {bytes, size, a.info->tx_attr->iov_limit, {{0}}};
    CHECK(cut.count > 1 && cut.count <= COUNT(cut.parts));
    for (size_t i = 0; i < cut.count; i++) {
        size_t start = size * i / cut.count, end = size * (i + 1) / cut.count;
        cut.parts[i] = (struct iovec){bytes + start, end - start};
    }
    return cut;
}

static bool injects(enum variant variant) { return variant >= INJECT; }

static bool has_data(enum variant variant) {
    return variant == GENERAL || variant == WITH_DATA || variant == INJECT_WITH_DATA;
}

static ssize_t send_message(enum variant variant, struct buffer *m) {
    struct fi_msg general = {m->parts, NULL, m->count, a.peer, CONTEXT(SENT), DATA};
    switch (variant) {
    case PLAIN: return fi_send(a.ep, m->bytes, m->size, NULL, a.peer, CONTEXT(SENT));
    case VECTOR: return fi_sendv(a.ep, m->parts, NULL, m->count, a.peer, CONTEXT(SENT));
    case GENERAL: return fi_sendmsg(a.ep, &general, FI_REMOTE_CQ_DATA);
    case WITH_DATA: return fi_senddata(a.ep, m->bytes, m->size, NULL, DATA, a.peer, CONTEXT(SENT));
    case INJECT: return fi_inject(a.ep, m->bytes, m->size, a.peer);
    default: return fi_injectdata(a.ep, m->bytes, m->size, DATA, a.peer);
    }
}

static ssize_t receive_message(enum variant variant, struct buffer *m) {
    struct fi_msg general = {m->parts, NULL, m->count, b.peer, CONTEXT(RECEIVED), 0};
    switch (variant) {
    case PLAIN: return fi_recv(b.ep, m->bytes, m->size, NULL, b.peer, general.context);
    case VECTOR: return fi_recvv(b.ep, m->parts, NULL, m->count, b.peer, general.context);
    default: return fi_recvmsg(b.ep, &general, 0);
    }
}

static ssize_t send_tagged(enum variant variant, struct buffer *m) {
    void *context = CONTEXT(SENT);
    struct fi_msg_tagged general = {m->parts, NULL, m->count, a.peer, TAG, 0, context, DATA};
    switch (variant) {
    case PLAIN: return fi_tsend(a.ep, m->bytes, m->size, NULL, a.peer, TAG, context);
    case VECTOR: return fi_tsendv(a.ep, m->parts, NULL, m->count, a.peer, TAG, context);
    case GENERAL: return fi_tsendmsg(a.ep, &general, FI_REMOTE_CQ_DATA);
    case WITH_DATA: return fi_tsenddata(a.ep, m->bytes, m->size, NULL, DATA, a.peer, TAG, context);
    case INJECT: return fi_tinject(a.ep, m->bytes, m->size, a.peer, TAG);
    default: return fi_tinjectdata(a.ep, m->bytes, m->size, DATA, a.peer, TAG);
    }
}

static ssize_t receive_tagged(enum variant variant, struct buffer *m) {
    void *context = CONTEXT(RECEIVED);
    struct fi_msg_tagged general = {m->parts, NULL, m->count, b.peer, TAG ^ 1, 1, context, 0};
    switch (variant) {
    case PLAIN: return fi_trecv(b.ep, m->bytes, m->size, NULL, b.peer, TAG, 0, context);
    case VECTOR: return fi_trecvv(b.ep, m->parts, NULL, m->count, b.peer, 0, ~0ull, context);
    default: return fi_trecvmsg(b.ep, &general, 0);
    }
}

/* The target of a general RMA operation, in as many pieces as are allowed. */
static struct fi_msg_rma general_rma(struct buffer *m) {
    static struct fi_rma_iov pieces[64];
    size_t count = a.info->tx_attr->rma_iov_limit;
    CHECK(count >= 1 && count <= COUNT(pieces));
    for (size_t i = 0; i < count; i++) {
        size_t start = m->size * i / count, end = m->size * (i + 1) / count;
        pieces[i] = (struct fi_rma_iov){OFFSET + start, end - start, KEY};
    }
    void *context = CONTEXT(SENT);
    return (struct fi_msg_rma){m->parts, NULL, m->count, a.peer, pieces, count, context, DATA};
}

static ssize_t write_window(enum variant variant, struct buffer *m) {
    struct fi_msg_rma general = general_rma(m);
    void *context = general.context;
    switch (variant) {
    case PLAIN: return fi_write(a.ep, m->bytes, m->size, NULL, a.peer, OFFSET, KEY, context);
    case VECTOR: return fi_writev(a.ep, m->parts, NULL, m->count, a.peer, OFFSET, KEY, context);
    case GENERAL: return fi_writemsg(a.ep, &general, FI_REMOTE_CQ_DATA);
    case WITH_DATA:
        return fi_writedata(a.ep, m->bytes, m->size, NULL, DATA, a.peer, OFFSET, KEY, context);
    case INJECT: return fi_inject_write(a.ep, m->bytes, m->size, a.peer, OFFSET, KEY);
    default: return fi_inject_writedata(a.ep, m->bytes, m->size, DATA, a.peer, OFFSET, KEY);
    }
}

static ssize_t read_window(enum variant variant, struct buffer *m) {
    struct fi_msg_rma general = general_rma(m);
    void *context = general.context;
    switch (variant) {
    case PLAIN: return fi_read(a.ep, m->bytes, m->size, NULL, a.peer, OFFSET, KEY, context);
    case VECTOR: return fi_readv(a.ep, m->parts, NULL, m->count, a.peer, OFFSET, KEY, context);
    default: return fi_readmsg(a.ep, &general, 0);
    }
}

/* Calls `move` with each of the first `variants`, at each size that it can carry. */
static void each_variant_and_size(enum variant variants, void (*move)(enum variant, size_t)) {
    OPEN_PAIR();
    size_t inject_size = a.info->tx_attr->inject_size;
    size_t sizes[] = {0, 1, 33, inject_size, inject_size + 1, 100003, MIB + 1};
    for (enum variant variant = 0; variant < variants; variant++) {
        for (size_t i = 0; i < COUNT(sizes); i++) {
            DETAIL("variant %d, %zu bytes", variant, sizes[i]);
            if (!injects(variant) || sizes[i] <= inject_size) move(variant, sizes[i]);
        }
    }
    CHECK(stays_quiet(&a) && stays_quiet(&b));
}

/* Transmits a pattern, and spoils it as soon as the variant allows. */
static void transmit(ssize_t (*post)(enum variant, struct buffer *), enum variant variant,
                     size_t size, uint64_t flags) {
    struct buffer source = buffer(patterned(size, variant), size);
    OK(post(variant, &source));
    if (!injects(variant)) EQUAL(COMPLETES(&a, SENT).flags & ~FI_REMOTE_CQ_DATA, flags);
    free(memset(source.bytes, 0, size));
}

static void exchange(uint64_t kind, enum variant variant, size_t size) {
    for (enum variant receiving = 0; receiving <= GENERAL; receiving++) {
        struct buffer room = buffer(zeroed(size + 5), size + 5);
        OK((kind == FI_TAGGED ? receive_tagged : receive_message)(receiving, &room));
        transmit(kind == FI_TAGGED ? send_tagged : send_message, variant, size, kind | FI_SEND);
        struct fi_cq_err_entry entry = COMPLETES(&b, RECEIVED);
        EQUAL(entry.flags, kind | FI_RECV | (has_data(variant) ? FI_REMOTE_CQ_DATA : 0));
        EQUAL(entry.len, size);
        if (has_data(variant)) EQUAL(entry.data, DATA);
        if (kind == FI_TAGGED) EQUAL(entry.tag, TAG);
        CHECK(has_pattern(room.bytes, size, variant) && is_zero(room.bytes + size, 5));
        free(room.bytes);
    }
}

static void move_message(enum variant variant, size_t size) { exchange(FI_MSG, variant, size); }

static void move_tagged(enum variant variant, size_t size) { exchange(FI_TAGGED, variant, size); }

static void move_by_write(enum variant variant, size_t size) {
    unsigned char *window = zeroed(size + 2 * OFFSET);
    struct fid_mr *region = expose(&b, window, size + 2 * OFFSET, KEY);
    transmit(write_window, variant, size, FI_RMA | FI_WRITE);
    if (has_data(variant)) {
        struct fi_cq_err_entry entry = COMPLETES(&b, NULL);
        EQUAL(entry.flags, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
        EQUAL(entry.data, DATA);
    } else {
        settle();
    }
    CHECK(has_pattern(window + OFFSET, size, variant));
    CHECK(is_zero(window, OFFSET) && is_zero(window + OFFSET + size, OFFSET));
    OK(fi_close(&region->fid));
}

static void move_by_read(enum variant variant, size_t size) {
    unsigned char *window = patterned(OFFSET + size, variant);
    struct fid_mr *region = expose(&b, window, OFFSET + size, KEY);
    struct buffer room = buffer(zeroed(size + 1), size);
    OK(read_window(variant, &room));
    EQUAL(COMPLETES(&a, SENT).flags, FI_RMA | FI_READ);
    CHECK(!memcmp(room.bytes, window + OFFSET, size) && !room.bytes[size]);
    OK(fi_close(&region->fid));
}

TEST(every_send_reaches_every_receive) { each_variant_and_size(VARIANTS, move_message); }

TEST(every_tagged_send_reaches_every_tagged_receive) {
    each_variant_and_size(VARIANTS, move_tagged);
}

TEST(every_write_lands_just_where_it_should) { each_variant_and_size(VARIANTS, move_by_write); }

TEST(every_read_brings_just_what_it_should) { each_variant_and_size(GENERAL + 1, move_by_read); }

TEST(every_way_to_register_memory_exposes_it) {
    OPEN_PAIR();
    char words[2][4] = {"one", "two"}, found[4];
    struct iovec parts[] = {{words[0], 4}, {words[1], 4}};
    struct fi_mr_attr attributes = {
        .mr_iov = &parts[1], .iov_count = 1, .access = FI_REMOTE_READ, .requested_key = 1};
    OK(fi_mr_regv(b.domain, parts, 1, FI_REMOTE_READ, 0, 0, 0, &(struct fid_mr *){0}, NULL));
    OK(fi_mr_regattr(b.domain, &attributes, 0, &(struct fid_mr *){0}));
    for (uint64_t key = 0; key < COUNT(words); key++) {
        OK(fi_read(a.ep, found, sizeof found, NULL, a.peer, 0, key, CONTEXT(SENT)));
        COMPLETES(&a, SENT);
        OK(strcmp(found, words[key]));
    }
}
