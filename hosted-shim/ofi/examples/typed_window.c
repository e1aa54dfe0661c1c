/* A host reads and writes an appliance's big-endian 32-bit records as its own structs. */
#include <arpa/inet.h>
#include <inttypes.h>

#include "node.h"

struct appliance_sample {
    uint16_t channel;
    int32_t value;
};

struct host_sample {
    int64_t value;
    uint32_t channel;
};

static const struct fi_muslin_field appliance_fields[] = {
    {FI_UINT16, offsetof(struct appliance_sample, channel), 1},
    {FI_INT32, offsetof(struct appliance_sample, value), 1},
};
static const struct fi_muslin_layout appliance_layout = {
    appliance_fields, 2, sizeof(struct appliance_sample), FI_MUSLIN_BIG_ENDIAN};

static const struct fi_muslin_field host_fields[] = {
    {FI_UINT32, offsetof(struct host_sample, channel), 1},
    {FI_INT64, offsetof(struct host_sample, value), 1},
};
static const struct fi_muslin_layout host_layout = {
    host_fields, 2, sizeof(struct host_sample), FI_MUSLIN_NATIVE};

enum { KEY = 7 };

int main(void)
{
    struct node appliance = node_open(), host = node_open();
    fi_addr_t to_appliance = node_add(&host, appliance.name);
    node_add(&appliance, host.name); /* Only peers in its address vector may touch its memory. */

    struct fi_muslin_ops_typed *typed;
    TRY(fi_open_ops(&host.domain->fid, FI_MUSLIN_TYPED_OPS, 0, (void **)&typed, NULL));

    struct appliance_sample samples[4] = {0};
    struct fid_mr *mr;
    TRY(typed->mr_reg(appliance.domain, samples, sizeof samples, FI_REMOTE_READ | FI_REMOTE_WRITE,
                      KEY, &appliance_layout, 0, &mr, NULL));

    struct fid_muslin_view *view;
    TRY(typed->view_open(host.ep, to_appliance, KEY, &host_layout, FI_MUSLIN_REFUSE, &view, NULL));
    EXPECT(view->size / view->unit == 4);

    /* The displacement counts the appliance's elements, whatever their size. */
    struct host_sample sample = {.channel = 3, .value = -2};
    TRY(typed->put(view, &sample, 1, 2, NULL));
    node_wait(&host);
    EXPECT(samples[2].channel == htons(3) && (int32_t)ntohl((uint32_t)samples[2].value) == -2);

    struct host_sample add = {.value = 40}, add_and_old = {.value = 4};
    TRY(typed->accumulate(view, &add, 1, 2, FI_SUM, NULL));
    TRY(typed->fetch(view, &add_and_old, 1, 2, FI_SUM, NULL));
    TRY(typed->get(view, &sample, 1, 2, NULL));
    for (int i = 0; i < 3; i++)
        node_wait(&host);
    EXPECT(add_and_old.value == 38 && sample.value == 42);
    printf("channel %" PRIu32 " reads %" PRId64 "\n", sample.channel, sample.value);

    /* A value that does not fit is refused, never wrapped. */
    sample.value = INT64_MAX;
    EXPECT(typed->put(view, &sample, 1, 2, NULL) == -FI_EOVERFLOW);

    TRY(fi_close(&view->fid));
    TRY(fi_close(&mr->fid));
    node_close(&host);
    node_close(&appliance);
}
