/* Two processes share windows: by loads and stores where they can, and by RMA either way. */
#include <inttypes.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "node.h"

static struct fi_muslin_ops_window *ops;

/* Each member adds to the other's counter, and reads the other's greeting. */
static void use(struct fid_muslin_window *window, size_t rank, int is_shareable)
{
    size_t other = 1 - rank, size;
    uint32_t unit;
    void *base;
    uint64_t *own = window->base, greeting = 100 + rank, one = 1, old = 1, seen;
    own[0] = greeting;
    own[1] = 0;
    TRY(ops->barrier(window));

    TRY(ops->shared_query(window, other, &size, &unit, &base));
    EXPECT((size > 0) == is_shareable && unit == sizeof *own);
    if (size > 0)
        seen = *(uint64_t *)base;
    else
        TRY(ops->get(window, &seen, sizeof seen, other, 0));
    TRY(ops->accumulate(window, &one, 1, other, 1, FI_UINT64, FI_SUM));
    TRY(ops->fetch(window, &old, 1, other, 1, FI_UINT64, FI_SUM));
    TRY(ops->flush(window, other));
    EXPECT(seen == 100 + other && old == 1);

    TRY(ops->put(window, &greeting, sizeof greeting, other, 2));
    TRY(ops->barrier(window));
    EXPECT(own[1] == 2 && own[2] == 100 + other);
    printf("member %zu read %" PRIu64 " %s\n", rank, seen, size > 0 ? "with a load" : "by RMA");
    TRY(ops->destroy(window));
}

int main(void)
{
    /* This stands in for a launcher: it starts the members and passes their names round. */
    int launcher[2];
    EXPECT(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, launcher) == 0);
    pid_t child = fork();
    EXPECT(child >= 0);
    size_t rank = child == 0;
    close(launcher[1 - rank]);

    struct node node = node_open();
    char name[sizeof node.name];
    EXPECT(write(launcher[rank], node.name, sizeof name) == sizeof name);
    EXPECT(read(launcher[rank], name, sizeof name) == sizeof name);
    fi_addr_t members[2] = {FI_ADDR_UNSPEC, FI_ADDR_UNSPEC};
    members[1 - rank] = node_add(&node, name);

    TRY(fi_open_ops(&node.ep->fid, FI_MUSLIN_WINDOW_OPS, 0, (void **)&ops, NULL));
    struct fi_muslin_window_attr attr = {
        .members = members, .member_count = 2, .rank = rank, .unit = sizeof(uint64_t)};
    struct fid_muslin_window *window;
    uint64_t private[3];

    TRY(ops->allocate(node.ep, &attr, sizeof private, &window, NULL));
    use(window, rank, 1);

    /* A window over shareable memory is as good as one that allocated its own. */
    struct fid_muslin_memory *memory;
    TRY(ops->memory_alloc(sizeof private, &memory, NULL));
    TRY(ops->create(node.ep, &attr, memory->base, memory->size, &window, NULL));
    use(window, rank, 1);
    TRY(fi_close(&memory->fid));

    TRY(ops->create(node.ep, &attr, private, sizeof private, &window, NULL));
    use(window, rank, 0);

    node_close(&node);
    int status = 0;
    EXPECT(child == 0 || (waitpid(child, &status, 0) == child && status == 0));
}
