/* Requests of any length land in one buffer, each aligned, and are read in place as structs. */
#include <inttypes.h>
#include <stdalign.h>

#include "node.h"

struct request {
    uint64_t inode;
    uint32_t name_len;
    char name[];
};

int main(void)
{
    struct node server = node_open(), client = node_open();
    fi_addr_t to_server = node_add(&client, server.name);

    size_t alignment = alignof(struct request);
    TRY(fi_setopt(&server.ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MSG_ALIGNMENT, &alignment,
                  sizeof alignment));

    /* The buffer itself need not be aligned. */
    char *memory = malloc(4097);
    struct iovec buffer = {.iov_base = memory + 1, .iov_len = 4096};
    struct fi_msg receive = {.msg_iov = &buffer, .iov_count = 1, .addr = FI_ADDR_UNSPEC};
    TRY(fi_recvmsg(server.ep, &receive, FI_MULTI_RECV));

    const char *names[] = {"a", "muslin.conf", "notes"};
    struct request *draft = malloc(64);
    for (uint64_t i = 0; i < 3; i++) {
        *draft = (struct request){.inode = 100 + i, .name_len = (uint32_t)strlen(names[i])};
        memcpy(draft->name, names[i], draft->name_len);
        TRY(fi_inject(client.ep, draft, sizeof *draft + draft->name_len, to_server));
    }

    for (uint64_t i = 0; i < 3; i++) {
        const struct request *request = node_wait(&server).buf;
        EXPECT((uintptr_t)request % alignment == 0 && request->inode == 100 + i);
        printf("inode %" PRIu64 " is %.*s, at offset %td\n", request->inode, (int)request->name_len,
               request->name, (const char *)request - memory);
    }

    node_close(&client);
    node_close(&server);
    free(draft);
    free(memory);
}
