/* What the examples share: an endpoint with its queue and address vector, and waiting on it. */
#ifndef NODE_H
#define NODE_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rdma/fi_cm.h>
#include <rdma/fi_ext_muslin.h>

#define TRY(call) succeed((call), #call)
#define EXPECT(condition) succeed((condition) ? 0 : -FI_EOTHER, #condition)

static inline void succeed(ssize_t result, const char *what)
{
    if (result < 0) {
        fprintf(stderr, "%s: %s\n", what, fi_strerror((int)-result));
        exit(1);
    }
}

struct node {
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *av;
    struct fid_cq *cq;
    struct fid_ep *ep;
    char name[64];
};

static inline struct node node_open_at(const char *ip)
{
    struct node node = {0};
    struct fi_info *hints = fi_allocinfo(), *info;
    hints->caps = FI_MSG | FI_MULTI_RECV | FI_RMA | FI_ATOMIC;
    hints->fabric_attr->prov_name = strdup("muslin");
    TRY(fi_getinfo(FI_VERSION(1, 17), ip, NULL, FI_SOURCE, hints, &info));

    struct fi_av_attr av = {.type = FI_AV_TABLE};
    struct fi_cq_attr cq = {.format = FI_CQ_FORMAT_DATA, .wait_obj = FI_WAIT_UNSPEC};
    TRY(fi_fabric(info->fabric_attr, &node.fabric, NULL));
    TRY(fi_domain(node.fabric, info, &node.domain, NULL));
    TRY(fi_av_open(node.domain, &av, &node.av, NULL));
    TRY(fi_cq_open(node.domain, &cq, &node.cq, NULL));
    TRY(fi_endpoint(node.domain, info, &node.ep, NULL));
    TRY(fi_ep_bind(node.ep, &node.av->fid, 0));
    TRY(fi_ep_bind(node.ep, &node.cq->fid, FI_TRANSMIT | FI_RECV));
    TRY(fi_enable(node.ep));
    TRY(fi_getname(&node.ep->fid, node.name, &(size_t){sizeof node.name}));
    fi_freeinfo(hints);
    fi_freeinfo(info);
    return node;
}

static inline struct node node_open(void)
{
    return node_open_at("127.0.0.1");
}

static inline fi_addr_t node_add(struct node *node, const char *name)
{
    fi_addr_t peer;
    EXPECT(fi_av_insert(node->av, name, 1, &peer, 0, NULL) == 1);
    return peer;
}

static inline struct fi_cq_data_entry node_wait(struct node *node)
{
    struct fi_cq_data_entry entry;
    TRY(fi_cq_sread(node->cq, &entry, 1, NULL, 30000));
    return entry;
}

static inline void node_close(struct node *node)
{
    TRY(fi_close(&node->ep->fid));
    TRY(fi_close(&node->cq->fid));
    TRY(fi_close(&node->av->fid));
    TRY(fi_close(&node->domain->fid));
    TRY(fi_close(&node->fabric->fid));
}

#endif
