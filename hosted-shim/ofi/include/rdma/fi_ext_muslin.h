/*
 * The muslin provider's extensions to libfabric: aligned multi-receive, typed windows, and windows
 * that a group shares.
 *
 * fi_open_ops() on a domain or an endpoint gives the two tables. Every function returns 0 or a
 * negative FI_E* number, whose cause FI_LOG_LEVEL=warn prints. fi_close() closes every object.
 * A handle that is not muslin's own gives -FI_EINVAL. That includes the wrappers of FI_HOOK.
 */
#ifndef FI_EXT_MUSLIN_H
#define FI_EXT_MUSLIN_H

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * A size_t option at level FI_OPT_ENDPOINT: a power of two up to 4096, and 1 by default. Each
 * message in a multi-receive buffer posted afterwards starts at a multiple of that address.
 */
#define FI_OPT_MIN_MSG_ALIGNMENT (-(0x515 << 16))

/* Typed windows: RMA that converts byte order, width and padding between unlike machines. */

#define FI_MUSLIN_TYPED_OPS "muslin typed 1"

enum fi_muslin_order { FI_MUSLIN_NATIVE, FI_MUSLIN_LITTLE_ENDIAN, FI_MUSLIN_BIG_ENDIAN };

/* What to do about a field that is a double on one side and a float on the other. */
enum fi_muslin_narrowing {
    FI_MUSLIN_REFUSE, /* Refuse the pair of layouts. */
    FI_MUSLIN_EXACT,  /* A value that would be rounded does not fit. */
    FI_MUSLIN_LOSSY,  /* Round. */
};

/* `count` adjacent scalars, of a type from FI_INT8 to FI_DOUBLE. */
struct fi_muslin_field {
    enum fi_datatype datatype;
    size_t offset;
    size_t count;
};

/* The elements of an array. Two layouts' fields correspond by their places in `fields`. */
struct fi_muslin_layout {
    const struct fi_muslin_field *fields;
    size_t field_count;
    size_t stride;
    enum fi_muslin_order order;
};

/* A peer's typed window, seen in a local layout. */
struct fid_muslin_view {
    struct fid fid;
    uint64_t size; /* The window's bytes. */
    uint32_t unit; /* The bytes in one step of displacement. */
};

struct fi_muslin_ops_typed {
    size_t size;

    /* fi_mr_reg() with a layout. Displacements count `unit` bytes, or elements if it is 0. */
    int (*mr_reg)(struct fid_domain *domain, void *buf, size_t len, uint64_t access, uint64_t key,
                  const struct fi_muslin_layout *layout, uint32_t unit, struct fid_mr **mr,
                  void *context);

    /*
     * Asks `peer` for the layout of its window, and waits for the answer. Gives -FI_EINVAL if it
     * has none, or one that `local` cannot be converted to.
     */
    int (*view_open)(struct fid_ep *ep, fi_addr_t peer, uint64_t key,
                     const struct fi_muslin_layout *local, enum fi_muslin_narrowing narrowing,
                     struct fid_muslin_view **view, void *context);

    /*
     * These take `count` local elements, and complete as fi_write(), fi_read(), fi_atomic() and
     * fi_fetch_atomic() do. A value that does not fit its new type is FI_EOVERFLOW: from the call,
     * with nothing sent, or in the completion of a get or fetch.
     */
    ssize_t (*put)(struct fid_muslin_view *view, const void *buf, size_t count,
                   uint64_t displacement, void *context);
    ssize_t (*get)(struct fid_muslin_view *view, void *buf, size_t count, uint64_t displacement,
                   void *context);
    ssize_t (*accumulate)(struct fid_muslin_view *view, const void *buf, size_t count,
                          uint64_t displacement, enum fi_op op, void *context);
    /*
     * The old values replace the operands. For FI_CSWAP and its kin, `count` values to compare, or
     * masks, follow the operands in `buf`.
     */
    ssize_t (*fetch)(struct fid_muslin_view *view, void *buf, size_t count, uint64_t displacement,
                     enum fi_op op, void *context);
};

/* Shared windows: one window over a group, mapped where a member is on this host. */

#define FI_MUSLIN_WINDOW_OPS "muslin window 1"

/* For `flags`: allocate each member's part on pages of its own, not straight after the last. */
#define FI_MUSLIN_PAGE_ALIGNED (1ULL << 0)

/* For shared_query: the first member that has any bytes mapped here. For flush: every member. */
#define FI_MUSLIN_ANY_MEMBER SIZE_MAX

/* Zeroed memory that the other members on this host can map. */
struct fid_muslin_memory {
    struct fid fid;
    void *base;
    size_t size;
};

struct fi_muslin_window_attr {
    const fi_addr_t *members; /* In the same order everywhere. The caller's own is not looked at. */
    size_t member_count;
    size_t rank;    /* The caller's place among them. */
    uint64_t name;  /* Tells apart overlapping groups that make windows at the same time. */
    uint32_t unit;  /* The bytes in one step of displacement into the caller's part; 0 is 1. */
    int timeout;    /* Milliseconds to wait for a live member; 0 is a minute, negative for ever. */
    uint64_t flags;
};

struct fid_muslin_window {
    struct fid fid;
    void *base; /* The caller's part. */
    size_t size;
};

/*
 * Every member makes the collective calls, in the same order. Nothing here reaches the endpoint's
 * receives or completion queues.
 */
struct fi_muslin_ops_window {
    size_t size;

    int (*memory_alloc)(size_t len, struct fid_muslin_memory **memory, void *context);

    /* Collective: a window over `len` new zero bytes. */
    int (*allocate)(struct fid_ep *ep, const struct fi_muslin_window_attr *attr, size_t len,
                    struct fid_muslin_window **window, void *context);
    /* Collective: a window over any memory. Members map it if it lies in memory_alloc's. */
    int (*create)(struct fid_ep *ep, const struct fi_muslin_window_attr *attr, void *buf,
                  size_t len, struct fid_muslin_window **window, void *context);

    /*
     * A member's part for loads and stores, until the window is closed. Works on every window: a
     * part that cannot be mapped here has size 0 and a null base.
     */
    int (*shared_query)(struct fid_muslin_window *window, size_t member, size_t *size,
                        uint32_t *unit, void **base);

    /*
     * To a mapped member these are copies and CPU atomics. Their buffers are in use until the next
     * flush or barrier, which reports any failure.
     */
    int (*put)(struct fid_muslin_window *window, const void *buf, size_t len, size_t member,
               uint64_t displacement);
    int (*get)(struct fid_muslin_window *window, void *buf, size_t len, size_t member,
               uint64_t displacement);
    int (*accumulate)(struct fid_muslin_window *window, const void *buf, size_t count,
                      size_t member, uint64_t displacement, enum fi_datatype datatype,
                      enum fi_op op);
    /* `buf` is as for a typed fetch. */
    int (*fetch)(struct fid_muslin_window *window, void *buf, size_t count, size_t member,
                 uint64_t displacement, enum fi_datatype datatype, enum fi_op op);

    /* Waits until the caller's accesses to `member` have taken effect. */
    int (*flush)(struct fid_muslin_window *window, size_t member);
    /* Collective: afterwards each member sees every access and store that any made before. */
    int (*barrier)(struct fid_muslin_window *window);
    /* Collective: a last barrier, then fi_close() whatever its outcome. */
    int (*destroy)(struct fid_muslin_window *window);
};

#ifdef __cplusplus
}
#endif

#endif
