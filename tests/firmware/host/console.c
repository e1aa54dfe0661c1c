/*
 * A host's program for the appliance, through libfabric: it sets one channel, and prints them all.
 *
 *     console OWN_IP APPLIANCE_IP CHANNEL MILLIVOLTS
 */
#include <endian.h>
#include <inttypes.h>

#include "../../../hosted-shim/ofi/examples/node.h"

/* These two are little-endian. */
struct command {
    uint64_t id;
    uint32_t channel, setpoint;
};

struct reply {
    uint64_t id, done, telemetry;
};

/* The appliance's record, with this machine's `long` and in an order of its own. */
struct record {
    long setpoint;
    unsigned long changes;
    uint64_t changed_at;
    float volts;
    int channel;
};

static const struct fi_muslin_field fields[] = {
    {FI_INT32, offsetof(struct record, channel), 1},
    {sizeof(long) == 8 ? FI_INT64 : FI_INT32, offsetof(struct record, setpoint), 1},
    {sizeof(long) == 8 ? FI_UINT64 : FI_UINT32, offsetof(struct record, changes), 1},
    {FI_FLOAT, offsetof(struct record, volts), 1},
    {FI_UINT64, offsetof(struct record, changed_at), 1},
};
static const struct fi_muslin_layout layout = {
    fields, sizeof fields / sizeof *fields, sizeof(struct record), FI_MUSLIN_NATIVE};

int main(int argc, char **argv)
{
    uint32_t channel;
    int32_t millivolts;
    if (argc != 5 || sscanf(argv[3], "%" SCNu32, &channel) != 1 ||
        sscanf(argv[4], "%" SCNd32, &millivolts) != 1) {
        fputs("usage: console OWN_IP APPLIANCE_IP CHANNEL MILLIVOLTS\n", stderr);
        return 2;
    }
    struct node host = node_open_at(argv[1]);
    fi_addr_t appliance;
    EXPECT(fi_av_insertsvc(host.av, argv[2], "7515", &appliance, 0, NULL) == 1);

    struct command command = {htole64(1), htole32(channel), htole32((uint32_t)millivolts)};
    struct reply reply;
    TRY(fi_recv(host.ep, &reply, sizeof reply, NULL, FI_ADDR_UNSPEC, NULL));
    TRY(fi_send(host.ep, &command, sizeof command, NULL, appliance, NULL));
    node_wait(&host);
    node_wait(&host);
    EXPECT(reply.id == command.id);

    struct fi_muslin_ops_typed *typed;
    struct fid_muslin_view *view;
    TRY(fi_open_ops(&host.domain->fid, FI_MUSLIN_TYPED_OPS, 0, (void **)&typed, NULL));
    TRY(typed->view_open(host.ep, appliance, le64toh(reply.telemetry), &layout, FI_MUSLIN_REFUSE,
                         &view, NULL));
    size_t count = view->size / view->unit;
    struct record *records = calloc(count, sizeof *records);
    EXPECT(records);
    TRY(typed->get(view, records, count, 0, NULL));
    node_wait(&host);
    for (const struct record *it = records; it < records + count; it++)
        printf("channel %d: %ld mV (%.3f V), changes: %lu, the last at %" PRIu64 " ns\n",
               it->channel, it->setpoint, it->volts, it->changes, it->changed_at);

    free(records);
    TRY(fi_close(&view->fid));
    node_close(&host);
    if (!reply.done)
        fprintf(stderr, "the appliance has no channel %" PRIu32 "\n", channel);
    return !reply.done;
}
