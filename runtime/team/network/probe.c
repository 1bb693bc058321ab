/* Trades empty messages over the route, and remembers the ports that did not answer. */
#include "team/network/probe.h"

#include <stdatomic.h>
#include <sys/param.h>

#include "base/array.h"
#include "base/hash.h"
#include "base/host.h"
#include "base/report.h"
#include "team/network/spells.h"

#define PAUSE (50 * MICROSECOND)
#define PATIENCE_PER_RANK (5 * MILLISECOND) /* one subnet manager answers them all */

typedef struct {
    uint64_t key; /* of the host, the port and the transport */
    char link_layer[sizeof((rdma_port_t *)0)->link_layer];
} probed_port_t;

typedef struct {
    const bootstrap_group_t *group;
    const route_t *route;
    probed_port_t *ports; /* by rank */
    ARRAY(tutti_transfer_t) transfers;
    char byte; /* it is never read or written, but some transports want an address */
    /* Time in which a slow rank holds up the others does not count against the fabric. */
    int64_t spells_left, deadline;
} probe_t;

/* Pairs of ports that have not answered, so that only a process's first team waits for them. */
static _Atomic uint64_t unanswered[256];

static uint64_t pair_with(const probe_t *probe, int peer)
{
    return hash_mix(probe->ports[probe->group->rank].key, probe->ports[peer].key);
}

static tutti_status_t rule_out_in_advance(const probe_t *probe)
{
    const char *own = probe->ports[probe->group->rank].link_layer;

    for (int peer = 0; peer < probe->group->size; peer++) {
        uint64_t pair = pair_with(probe, peer);

        if (strcmp(probe->ports[peer].link_layer, own) != 0)
            return tutti_fail(TUTTI_ERR_MISMATCH, "its link layer is \"%s\", and rank %d's \"%s\"",
                              own, peer, probe->ports[peer].link_layer);
        if (unanswered[pair % COUNT_OF(unanswered)] == pair)
            return tutti_fail(TUTTI_ERR_MISMATCH, "no answer came from rank %d's port before",
                              peer);
    }
    return TUTTI_OK;
}

static bool add_peer(probe_t *probe, int peer)
{
    tutti_transfer_t empty = {&probe->byte, .peer = peer, .memory = TUTTI_MEMORY_HOST};

    return array_push(&probe->transfers, empty) && array_push(&probe->transfers, empty);
}

/* The next rank on another host, and those for which this rank is that: the run of ranks before it,
 * if it is the first of its own run. */
static bool add_peers(probe_t *probe, const int *host_of, int self, int size)
{
    int next = (self + 1) % size, before = (self + size - 1) % size;

    while (next != self && host_of[next] == host_of[self])
        next = (next + 1) % size;

    bool added = next == self || add_peer(probe, next);
    for (int peer = before; host_of[peer] == host_of[before] && host_of[peer] != host_of[self];
         peer = (peer + size - 1) % size)
        added &= peer == next || add_peer(probe, peer);
    return added;
}

/* A failed transfer, or else one that is in progress, or else NULL. */
static const tutti_transfer_t *find_unfinished(const probe_t *probe)
{
    const tutti_transfer_t *found = NULL;

    for (size_t i = 0; i < probe->transfers.count; i++) {
        const tutti_transfer_t *transfer = &probe->transfers.items[i];

        if (transfer->status < TUTTI_OK)
            return transfer;
        found = transfer->status == TUTTI_OK ? found : transfer;
    }
    return found;
}

static tutti_status_t poll_once(void *context, int64_t *done)
{
    const probe_t *probe = context;
    const route_t *route = probe->route;
    bool moved = route->tl->progress(route->context, true);
    const tutti_transfer_t *left = find_unfinished(probe);

    if (left && transfer_status(route, left) < TUTTI_OK)
        return tutti_fail(left->status == TUTTI_ERR_NO_MEMORY ? left->status : TUTTI_ERR_MISMATCH,
                          "it does not reach rank %d: %s", left->peer, tutti_last_error());
    *done = !left;
    if (!moved)
        sleep_until(deadline_after(PAUSE));
    return TUTTI_OK;
}

static tutti_status_t go_on(void *context)
{
    probe_t *probe = context;
    const tutti_transfer_t *left = find_unfinished(probe);

    if (!left || (--probe->spells_left > 0 && tutti_now() < probe->deadline))
        return TUTTI_OK;

    uint64_t pair = pair_with(probe, left->peer);
    if (probe->spells_left == 0)
        unanswered[pair % COUNT_OF(unanswered)] = pair;
    return tutti_fail(TUTTI_ERR_MISMATCH, "it does not reach rank %d: no answer came", left->peer);
}

static tutti_status_t run(probe_t *probe)
{
    const route_t *route = probe->route;

    for (size_t i = 0; i < probe->transfers.count; i++)
        (i % 2 ? route->tl->send : route->tl->recv)(route->context, &probe->transfers.items[i]);
    return spells_run(probe->group, (poller_t){poll_once, go_on, probe}, &(int64_t){0});
}

/* Time is left for other ports and transports. */
tutti_status_t probe_route(const bootstrap_group_t *group, const core_settings_t *core,
                           route_t *route, const rdma_port_t *port, const int *host_of)
{
    const char *transport = route->tl->component.name, *name = port->names.name;
    int64_t patience = core->link_timeout / 3 + group->size * PATIENCE_PER_RANK;
    probe_t probe = {group, route, .spells_left = MIN(patience, core->link_timeout) / SPELL,
                     .deadline = deadline_after((group->deadline - tutti_now()) / 4)};
    probed_port_t own = {.key = hash_bytes(host_key(core->host_id), name, strlen(name))};

    own.key = hash_bytes(own.key, transport, strlen(transport));
    memcpy(own.link_layer, port->link_layer, sizeof own.link_layer);

    bool added = add_peers(&probe, host_of, group->rank, group->size);
    tutti_status_t status = group_gather_after(group, added ? TUTTI_OK : out_of_memory(), &own,
                                               sizeof own, &probe.ports);

    status = status ?: group_share_status(group, rule_out_in_advance(&probe));
    status = status ?: run(&probe);
    if (status != TUTTI_OK)
        route_close(route, 0);
    free(probe.ports);
    free(probe.transfers.items);
    return status;
}
