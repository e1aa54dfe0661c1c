/* fi_getinfo, and opening endpoints as the FI_MUSLIN_* variables say. */
#include "support.h"
#include <signal.h>

/* Asks with the usual hints, which `change` alters first. */
#define ASK(change, info)                                                                          \
    ({                                                                                             \
        struct fi_info *hints = hints_for(OPTIONS());                                              \
        change;                                                                                    \
        int result = fi_getinfo(API, NULL, NULL, 0, hints, info);                                  \
        fi_freeinfo(hints);                                                                        \
        result;                                                                                    \
    })

/* The first failure on the way from `info` to an enabled endpoint. */
static int try_endpoint(struct fi_info *info) {
    int error = fi_fabric(info->fabric_attr, &a.fabric, NULL);
    if (!error) error = fi_domain(a.fabric, info, &a.domain, NULL);
    if (!error) error = fi_av_open(a.domain, &(struct fi_av_attr){0}, &a.av, NULL);
    if (!error) error = fi_cq_open(a.domain, &(struct fi_cq_attr){0}, &a.cq, NULL);
    if (!error) error = fi_endpoint(a.domain, info, &a.ep, NULL);
    if (!error) error = fi_ep_bind(a.ep, &a.av->fid, 0);
    if (!error) error = fi_ep_bind(a.ep, &a.cq->fid, FI_TRANSMIT | FI_RECV);
    return error ? error : fi_enable(a.ep);
}

TEST(no_hints_give_a_usable_entry_that_asks_nothing_of_the_caller) {
    struct fi_info *info;
    OK(fi_getinfo(API, NULL, NULL, 0, NULL, &info));
    OK(strcmp(info->fabric_attr->prov_name, "muslin"));
    uint64_t caps = FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_MULTI_RECV | FI_DIRECTED_RECV;
    EQUAL(info->caps & caps, caps);
    EQUAL(info->ep_attr->type, FI_EP_RDM);
    EQUAL(info->mode | info->tx_attr->mode | info->rx_attr->mode, 0);
    EQUAL(info->domain_attr->mr_mode, 0);
    EQUAL((info->tx_attr->caps | info->rx_attr->caps) & ~info->caps, 0);
    CHECK(info->src_addr);

    OK(try_endpoint(info));
    OK(fi_getname(&a.ep->fid, &a.name, &(size_t){sizeof a.name}));
    introduce(&a, &a.name);
    char word[4] = "";
    OK(fi_recv(a.ep, word, sizeof word, NULL, FI_ADDR_UNSPEC, CONTEXT(1)));
    OK(fi_inject(a.ep, "hey", 4, a.peer));
    COMPLETES(&a, 1);
    OK(strcmp(word, "hey"));
}

TEST(a_destination_comes_back_with_a_source_that_reaches_it) {
    struct sockaddr_in there = {AF_INET, htons(4321), {htonl(INADDR_LOOPBACK)}, {0}};
    struct fi_info *hints = fi_allocinfo(), *found[2];
    hints->addr_format = FI_SOCKADDR_IN;
    hints->dest_addr = &there;
    hints->dest_addrlen = sizeof there;
    OK(fi_getinfo(API, NULL, NULL, 0, hints, &found[0]));
    OK(fi_getinfo(API, "127.0.0.1", "4321", 0, NULL, &found[1]));
    for (size_t i = 0; i < COUNT(found); i++) {
        EQUAL(found[i]->dest_addrlen, sizeof there);
        OK(memcmp(found[i]->dest_addr, &there, sizeof there));
        EQUAL(((struct sockaddr_in *)found[i]->src_addr)->sin_addr.s_addr, there.sin_addr.s_addr);
    }
}

TEST(an_endpoint_takes_the_source_that_was_asked_for) {
    struct fi_info *info;
    OK(fi_getinfo(API, "127.0.0.1", "4321", FI_SOURCE, NULL, &info));
    OK(try_endpoint(info));
    size_t size = 1;
    EQUAL(fi_getname(&a.ep->fid, &a.name, &size), -FI_ETOOSMALL);
    EQUAL(size, sizeof a.name);
    OK(fi_getname(&a.ep->fid, &a.name, &size));
    EQUAL(ntohs(a.name.sin_port), 4321);
    EQUAL(try_endpoint(info), -FI_EADDRINUSE);
}

TEST(hints_that_cannot_be_met_give_no_data) {
    struct fi_info *offer, *none;
    OK(ASK(, &offer));
#define REFUSED(change) EQUAL(ASK(hints->change, &none), -FI_ENODATA)
    REFUSED(caps |= FI_MULTICAST);
    REFUSED(caps |= FI_COLLECTIVE);
    REFUSED(caps |= FI_HMEM);
    REFUSED(caps |= FI_TRIGGER);
    REFUSED(addr_format = FI_SOCKADDR_IB);
    REFUSED(ep_attr->type = FI_EP_MSG);
    REFUSED(ep_attr->type = FI_EP_DGRAM);
    REFUSED(ep_attr->max_msg_size = offer->ep_attr->max_msg_size + 1);
    REFUSED(ep_attr->tx_ctx_cnt = 2);
    REFUSED(tx_attr->inject_size = offer->tx_attr->inject_size + 1);
    REFUSED(tx_attr->iov_limit = offer->tx_attr->iov_limit + 1);
    REFUSED(tx_attr->rma_iov_limit = offer->tx_attr->rma_iov_limit + 1);
    REFUSED(tx_attr->size = SIZE_MAX);
    REFUSED(rx_attr->iov_limit = offer->rx_attr->iov_limit + 1);
    REFUSED(rx_attr->size = SIZE_MAX);
    REFUSED(domain_attr->cq_data_size = 9);
    REFUSED(domain_attr->name = strdup("no such domain"));
    REFUSED(fabric_attr->name = strdup("no such fabric"));
}

TEST(hinted_choices_are_echoed_and_unasked_capabilities_stay_off) {
    struct fi_info *info;
    enum fi_threading levels[] = {FI_THREAD_SAFE, FI_THREAD_DOMAIN, FI_THREAD_COMPLETION};
    for (size_t i = 0; i < COUNT(levels); i++) {
        OK(ASK(hints->domain_attr->threading = levels[i], &info));
        EQUAL(info->domain_attr->threading, levels[i]);
    }
    OK(ASK(hints->domain_attr->av_type = FI_AV_MAP, &info));
    EQUAL(info->domain_attr->av_type, FI_AV_MAP);
    OK(ASK(hints->domain_attr->av_type = FI_AV_UNSPEC, &info));
    EQUAL(info->domain_attr->av_type, FI_AV_UNSPEC);
    OK(ASK(hints->tx_attr->op_flags = FI_COMPLETION | FI_DELIVERY_COMPLETE, &info));
    EQUAL(info->tx_attr->op_flags, FI_COMPLETION | FI_DELIVERY_COMPLETE);
    OK(ASK(hints->caps = FI_TAGGED, &info));
    EQUAL(info->caps & (FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_DIRECTED_RECV), FI_TAGGED);
}

CASE(no_endpoint_opens) {
    struct fi_info *info;
    CHECK(fi_getinfo(API, NULL, NULL, 0, NULL, &info) < 0 || try_endpoint(info) < 0);
}

CASE(two_endpoints_talk) {
    OPEN_PAIR();
    settle();
    printf("%s ", inet_ntoa(a.name.sin_addr));
    printf("%s\n", inet_ntoa(b.name.sin_addr));
}

CASE(sleeps_are_not_interrupted) {
    open_node(&a, OPTIONS());
    puts("open");
    for (;;) OK(usleep(10000));
}

CASE(a_blocked_signal_waits_for_the_program) {
    open_node(&a, OPTIONS());
    sigset_t term;
    sigemptyset(&term);
    sigaddset(&term, SIGTERM);
    OK(pthread_sigmask(SIG_BLOCK, &term, NULL));
    /* If any thread could take it, this ends the process. */
    OK(kill(getpid(), SIGTERM));
    OK(sigwait(&term, &(int){0}));
}

CASE(an_endpoint_stays_open) {
    open_node(&a, OPTIONS());
    printf("at %s\n", inet_ntoa(a.name.sin_addr));
    pause();
}
