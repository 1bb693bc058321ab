/* A rank's port is the nearest to its GPU or its cores, and among equals that of its place. */
#include "team/nearest.h"

#include <stdatomic.h>
#include <sys/param.h>

#include "base/hash.h"
#include "base/host.h"

typedef struct {
    uint64_t nearest; /* a hash of the machine, and of the ports that are nearest */
    uint64_t ports;
} choice_t;

/* Among the ranks that have the same choice. */
typedef struct {
    uint32_t nearest;
    uint16_t index, count;
} place_t;

/* A device that cannot be found is reported when the team attaches to it. */
static void locate_gpu(setup_t *setup, const team_device_t *device,
                       char address[TUTTI_PCI_ADDRESS_BYTES])
{
    const component_t *list;
    int count = 0;

    if (device->memory > TUTTI_MEMORY_HOST)
        setup_components(setup, TUTTI_KIND_MC, true, &list, &count);
    for (int i = 0; i < count && !*address; i++) {
        const tutti_mc_t *mc = (const tutti_mc_t *)list[i].descriptor;
        void *context;

        if (mc->memory != device->memory || !mc->device.locate ||
            mc->open(list[i].settings, &context) != TUTTI_OK)
            continue;
        if (mc->device.locate(context, device->ordinal, address) != TUTTI_OK)
            *address = '\0';
        mc->close(context);
    }
}

/* A process keeps its place in the team where it had most company. Else the teams that a split
 * makes of one rank from each host would all take the first port. */
static size_t keep_place(place_t place)
{
    static _Atomic place_t kept;
    place_t earlier = kept;

    if (earlier.nearest == place.nearest && earlier.count >= place.count)
        return earlier.index;
    kept = place;
    return place.index;
}

static void rotate(rdma_port_t *ports, size_t count, size_t first)
{
    for (; first > 0; first--) {
        rdma_port_t port = ports[0];

        memmove(ports, ports + 1, (count - 1) * sizeof *ports);
        ports[count - 1] = port;
    }
}

tutti_status_t nearest_ports_agree(const bootstrap_group_t *group, transport_order_t *order,
                                   const team_device_t *device, size_t *rails)
{
    rdma_ports_t *ports = &order->ports;
    choice_t mine = {machine_key(), ports->usable.count}, *all;
    char gpu[TUTTI_PCI_ADDRESS_BYTES] = "";

    if (mine.ports > 1)
        locate_gpu(order->setup, device, gpu);

    size_t equals = rdma_ports_sort_by_distance(ports, gpu);
    for (const rdma_port_t *port = ports->usable.items; port != ports->usable.items + equals;
         port++)
        mine.nearest = hash_bytes(mine.nearest, port->names.name, strlen(port->names.name));
    TRY(group_gather_after(
        group,
        equals ? TUTTI_OK
               : tutti_fail(TUTTI_ERR_UNSUPPORTED, "%s",
                            *ports->absence ? ports->absence : "it has no RDMA port to use"),
        &mine, sizeof mine, &all));

    place_t place = {.nearest = (uint32_t)mine.nearest};
    size_t least = mine.ports, most = 0;
    for (int rank = 0; rank < group->size; rank++) {
        least = MIN(least, all[rank].ports);
        most = MAX(most, all[rank].ports);
        place.count += all[rank].nearest == mine.nearest;
        place.index += all[rank].nearest == mine.nearest && rank < group->rank;
    }
    free(all);
    *rails = most > 1 ? least : 0;
    if (equals > 1)
        rotate(ports->usable.items, equals, keep_place(place) % equals);
    return TUTTI_OK;
}

void nearest_ports_take_rail(rdma_ports_t *ports, size_t rail)
{
    rdma_ports_sort_by_name(ports);
    rotate(ports->usable.items, ports->usable.count, rail);
}
