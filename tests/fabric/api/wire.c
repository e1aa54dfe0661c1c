/* A relay that loses datagrams on demand. Each node takes it for the other. */
#include "support.h"

static bool passes(struct wire *wire, struct direction *direction, ssize_t size, unsigned *seed) {
    if (direction->to_lose > 0) {
        direction->to_lose--;
        return false;
    }
    if (direction->budget <= 0 || rand_r(seed) % 100 < wire->loss_percent) return false;
    direction->budget -= size;
    return true;
}

static void *relay(void *argument) {
    struct wire *wire = argument;
    char datagram[1 << 16];
    for (unsigned seed = 1;;) {
        struct sockaddr_in from;
        ssize_t size = recvfrom(wire->socket, datagram, sizeof datagram, 0,
                                (struct sockaddr *)&from, &(socklen_t){sizeof from});
        CHECK(size >= 0);
        bool forth = from.sin_port == wire->forth.origin.sin_port;
        struct direction *direction = forth ? &wire->forth : &wire->back;
        struct sockaddr_in *to = forth ? &wire->back.origin : &wire->forth.origin;
        if (passes(wire, direction, size, &seed))
            EQUAL(sendto(wire->socket, datagram, size, 0, (struct sockaddr *)to, sizeof *to), size);
        else direction->lost++;
    }
    return NULL;
}

struct wire *wire_between(struct node *first, struct node *second) {
    struct wire *wire = (struct wire *)zeroed(sizeof *wire);
    wire->forth.origin = first->name;
    wire->back.origin = second->name;
    wire->forth.budget = wire->back.budget = UNLIMITED;

    struct sockaddr_in name = {.sin_family = AF_INET, .sin_addr = first->name.sin_addr};
    wire->socket = socket(AF_INET, SOCK_DGRAM, 0);
    OK(setsockopt(wire->socket, SOL_SOCKET, SO_RCVBUF, &(int){4 * MIB}, sizeof(int)));
    OK(bind(wire->socket, (struct sockaddr *)&name, sizeof name));
    OK(getsockname(wire->socket, (struct sockaddr *)&name, &(socklen_t){sizeof name}));
    OK(pthread_create(&(pthread_t){0}, NULL, relay, wire));
    introduce(first, &name);
    introduce(second, &name);
    return wire;
}

struct wire *open_wired_pair(struct options options) {
    open_node(&a, options);
    open_node(&b, options);
    struct wire *wire = wire_between(&a, &b);
    settle();
    return wire;
}
