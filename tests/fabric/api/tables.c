/* The operation tables of every object, and calls with bad arguments. */
#include "support.h"

/* A table is its size, and then nothing but functions. */
static void walk(const void *table, size_t size, const char *name) {
    DETAIL("%s", name);
    CHECK(table);
    CHECK(*(const size_t *)table >= size);
    for (size_t slot = 1; slot < *(const size_t *)table / sizeof(void *); slot++) {
        DETAIL("slot %zu of %s", slot, name);
        CHECK(((void *const *)table)[slot]);
    }
}

#define WALK(table) walk(table, sizeof *(table), #table)
#define WALK_OBJECT(object) (WALK((object)->fid.ops), WALK((object)->ops))

TEST(no_table_has_a_null_entry) {
    struct fid_eq *eq;
    struct fid_cntr *counter;
    open_node(&a, OPTIONS());
    OK(fi_eq_open(a.fabric, &(struct fi_eq_attr){0}, &eq, NULL));
    OK(fi_cntr_open(a.domain, &(struct fi_cntr_attr){0}, &counter, NULL));
    WALK_OBJECT(a.fabric);
    WALK_OBJECT(a.domain);
    WALK_OBJECT(a.av);
    WALK_OBJECT(a.cq);
    WALK_OBJECT(a.ep);
    WALK_OBJECT(eq);
    WALK_OBJECT(counter);
    WALK(a.domain->mr);
    WALK(a.ep->cm);
    WALK(a.ep->msg);
    WALK(a.ep->tagged);
    WALK(a.ep->rma);
    WALK(a.ep->atomic);
    WALK(a.ep->collective);
    WALK(expose(&a, zeroed(8), 8, 1)->fid.ops);
}

#define ABSENT(call) EQUAL(call, -FI_ENOSYS)

TEST(what_is_not_offered_says_so) {
    open_node(&a, OPTIONS());
    struct fid_ep *ep;
    struct fid_mc *group;
    ABSENT(fi_passive_ep(a.fabric, a.info, &(struct fid_pep *){0}, NULL));
    ABSENT(fi_wait_open(a.fabric, &(struct fi_wait_attr){0}, &(struct fid_wait *){0}));
    ABSENT(fi_scalable_ep(a.domain, a.info, &ep, NULL));
    ABSENT(fi_poll_open(a.domain, &(struct fi_poll_attr){0}, &(struct fid_poll *){0}));
    ABSENT(fi_stx_context(a.domain, a.info->tx_attr, &(struct fid_stx *){0}, NULL));
    ABSENT(fi_srx_context(a.domain, a.info->rx_attr, &ep, NULL));
    ABSENT(fi_query_collective(a.domain, FI_BARRIER, &(struct fi_collective_attr){0}, 0));
    ABSENT(fi_av_set(a.av, &(struct fi_av_set_attr){0}, &(struct fid_av_set *){0}, NULL));
    ABSENT(fi_tx_context(a.ep, 0, a.info->tx_attr, &ep, NULL));
    ABSENT(fi_rx_context(a.ep, 0, a.info->rx_attr, &ep, NULL));
    ABSENT(fi_getpeer(a.ep, &a.name, &(size_t){sizeof a.name}));
    ABSENT(fi_connect(a.ep, &a.name, NULL, 0));
    ABSENT(fi_accept(a.ep, NULL, 0));
    ABSENT(fi_shutdown(a.ep, 0));
    ABSENT(fi_join(a.ep, &a.name, 0, &group, NULL));
    ABSENT(fi_barrier(a.ep, 0, NULL));
    ABSENT(fi_broadcast(a.ep, NULL, 0, NULL, 0, 0, FI_INT8, 0, NULL));
    ABSENT(fi_allreduce(a.ep, NULL, 0, NULL, NULL, NULL, 0, FI_INT8, FI_SUM, 0, NULL));
    ABSENT(fi_open_ops(&a.domain->fid, "no such extension", 0, &(void *){0}, NULL));
    ABSENT(fi_control(&a.ep->fid, 12345, NULL));
}

TEST(an_endpoint_does_nothing_until_it_is_bound_and_enabled) {
    prepare_node(&a, OPTIONS());
    EQUAL(fi_send(a.ep, "x", 1, NULL, 0, NULL), -FI_EOPBADSTATE);
    struct fid_ep *bare;
    OK(fi_endpoint(a.domain, a.info, &bare, NULL));
    OK(fi_ep_bind(bare, &a.cq->fid, FI_TRANSMIT | FI_RECV));
    EQUAL(fi_enable(bare), -FI_ENOAV);
    OK(fi_endpoint(a.domain, a.info, &bare, NULL));
    OK(fi_ep_bind(bare, &a.av->fid, 0));
    EQUAL(fi_enable(bare), -FI_ENOCQ);
    EQUAL(fi_ep_bind(bare, &a.fabric->fid, 0), -FI_EINVAL);
}

TEST(bad_arguments_are_refused_and_leave_no_entry) {
    OPEN_PAIR();
    size_t too_many = a.info->tx_attr->iov_limit + 1, too_long = a.info->tx_attr->inject_size + 1;
    unsigned char *data = zeroed(too_long);
    struct iovec parts[too_many];
    for (size_t i = 0; i < too_many; i++) parts[i] = (struct iovec){data + i, 1};
    EQUAL(fi_sendv(a.ep, parts, NULL, too_many, a.peer, NULL), -FI_EINVAL);
    EQUAL(fi_recvv(a.ep, parts, NULL, too_many, a.peer, NULL), -FI_EINVAL);
    EQUAL(fi_writev(a.ep, parts, NULL, too_many, a.peer, 0, 1, NULL), -FI_EINVAL);
    EQUAL(fi_inject(a.ep, data, too_long, a.peer), -FI_EMSGSIZE);
    EQUAL(fi_inject_write(a.ep, data, too_long, a.peer, 0, 1), -FI_EMSGSIZE);
    EQUAL(fi_send(a.ep, data, 1, NULL, 77, NULL), -FI_EINVAL);
    EQUAL(fi_send(a.ep, data, 1, NULL, FI_ADDR_UNSPEC, NULL), -FI_EINVAL);
    EQUAL(fi_atomic(a.ep, data, 1, NULL, a.peer, 0, 1, FI_FLOAT, FI_BOR, NULL), -FI_EOPNOTSUPP);
    EQUAL(fi_atomic(a.ep, data, 1, NULL, a.peer, 0, 1, 99, FI_SUM, NULL), -FI_EOPNOTSUPP);
    EQUAL(fi_setopt(&a.ep->fid, FI_OPT_ENDPOINT, 12345, &too_many, sizeof too_many),
          -FI_ENOPROTOOPT);
    EQUAL(fi_cq_readerr(a.cq, &(struct fi_cq_err_entry){0}, 0), -FI_EAGAIN);
    CHECK(fi_cq_open(a.domain, &(struct fi_cq_attr){.format = 99}, &(struct fid_cq *){0}, NULL));
    settle();
    CHECK(stays_quiet(&a));
}

TEST(a_key_in_use_and_the_whole_address_space_cannot_be_registered) {
    open_node(&a, OPTIONS());
    struct fid_mr *first = expose(&a, zeroed(8), 8, 5), *second;
    EQUAL(fi_mr_reg(a.domain, zeroed(8), 8, FI_REMOTE_READ, 0, 5, 0, &second, NULL), -FI_ENOKEY);
    CHECK(fi_mr_reg(a.domain, NULL, SIZE_MAX, FI_REMOTE_WRITE, 0, 6, 0, &second, NULL) < 0);
    OK(fi_close(&first->fid));
    expose(&a, zeroed(8), 8, 5);
}

#define REFUSED(call) EQUAL(call, -FI_EINVAL)

/* Gives each extension `domain`, `ep` or `other` as its handle, and otherwise good arguments. */
static void extensions_refuse(void *domain, void *ep, void *other) {
    struct fi_muslin_ops_typed *typed;
    struct fi_muslin_ops_window *shared;
    OK(fi_open_ops(&a.domain->fid, FI_MUSLIN_TYPED_OPS, 0, (void **)&typed, NULL));
    OK(fi_open_ops(&a.domain->fid, FI_MUSLIN_WINDOW_OPS, 0, (void **)&shared, NULL));
    uint64_t word[2] = {0};
    struct fi_muslin_field field = {.datatype = FI_UINT64, .count = 1};
    struct fi_muslin_layout layout = {.fields = &field, .field_count = 1, .stride = 8};
    struct fi_muslin_window_attr alone = {.members = &(fi_addr_t){0}, .member_count = 1};
    void *out = &(void *){0};
    REFUSED(typed->mr_reg(domain, word, 8, FI_REMOTE_READ, 1, &layout, 0, out, NULL));
    REFUSED(typed->view_open(ep, 0, 1, &layout, FI_MUSLIN_REFUSE, out, NULL));
    REFUSED(typed->put(other, word, 1, 0, NULL));
    REFUSED(typed->get(other, word, 1, 0, NULL));
    REFUSED(typed->accumulate(other, word, 1, 0, FI_SUM, NULL));
    REFUSED(typed->fetch(other, word, 1, 0, FI_SUM, NULL));
    REFUSED(shared->allocate(ep, &alone, 8, out, NULL));
    REFUSED(shared->create(ep, &alone, word, 8, out, NULL));
    REFUSED(shared->shared_query(other, 0, out, out, out));
    REFUSED(shared->put(other, word, 8, 0, 0));
    REFUSED(shared->get(other, word, 8, 0, 0));
    REFUSED(shared->accumulate(other, word, 1, 0, 0, FI_UINT64, FI_SUM));
    REFUSED(shared->fetch(other, word, 1, 0, 0, FI_UINT64, FI_SUM));
    REFUSED(shared->flush(other, 0));
    REFUSED(shared->barrier(other));
    REFUSED(shared->destroy(other));
}

TEST(extensions_refuse_null_and_handles_of_another_kind) {
    open_node(&a, OPTIONS());
    extensions_refuse(NULL, NULL, NULL);
    extensions_refuse(a.ep, a.domain, a.cq);
}

TEST(extensions_refuse_a_hooks_handles) {
    OK(setenv("FI_HOOK", "noop", 1));
    open_node(&a, OPTIONS());
    extensions_refuse(a.domain, a.ep, a.cq);
}
