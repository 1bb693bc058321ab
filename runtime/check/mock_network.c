/* Lending grants no more room than tutti/tl.h promises. A tagged receive poisons its buffer at
 * once, and a send reads its buffer only when no rank can go on. */
#include "check/mock_network.h"

#include "check/mock_memory.h"
#include "memory/ipc.h"

enum { IPC_BACKLOG = 4 };

/* A reference takes nothing of a slot, whose size here is a few elements. */
_Static_assert(sizeof(reference_t) % sizeof(element_t) != 0, "no other message has its length");

typedef struct mock_slot {
    struct mock_slot *newer;
    uint64_t tag;
    size_t bytes;
    size_t slot_bytes; /* that it takes */
    int readers;       /* that have yet to release it */
    element_t elements[];
} mock_slot_t;

/* From one rank to another. */
typedef struct {
    mock_slot_t *slots[TUTTI_LEND_MESSAGES];
    unsigned published, released;
    tutti_transfer_t *sends, *receives; /* that have not met, oldest first */
} mock_pair_t;

typedef struct {
    mock_network_t *network;
    int rank, creditor;
    mock_slot_t *oldest, *newest;
    size_t lent_bytes;
    int transfers;      /* that are not over */
    const int *readers; /* of the newest slot */
    bool device_to_self, device_to_peers, reads, listens;
    size_t ipc_count;
    ipc_message_t ipc[IPC_BACKLOG];
    int ipc_senders[IPC_BACKLOG];
} mock_end_t;

struct mock_network {
    int size;
    size_t slot_bytes;
    long events, in_flight;
    const char *fault;
    tutti_transfer_t *met; /* sends */
    mock_pair_t *pairs;
    mock_end_t ends[];
};

/* What a transfer's `state` holds. */
enum { NEXT, PARTNER };

static mock_pair_t *pair_of(const mock_end_t *end, int from, int to)
{
    return &end->network->pairs[(size_t)from * end->network->size + to];
}

/* ---- Lending ---- */

/* As in a ring of slots, room comes back in order. */
static void reclaim(mock_end_t *end)
{
    while (end->oldest && end->oldest->readers == 0) {
        mock_slot_t *slot = end->oldest;

        end->oldest = slot->newer;
        end->lent_bytes -= slot->slot_bytes;
        free(slot);
    }
}

static bool has_room(mock_end_t *end, const int *readers, int count, size_t bytes)
{
    for (int i = 0; i < count; i++) {
        const mock_pair_t *pair = pair_of(end, end->rank, readers[i]);

        end->creditor = readers[i];
        if (pair->published - pair->released == TUTTI_LEND_MESSAGES)
            return false;
    }
    return end->lent_bytes + bytes <= TUTTI_LEND_SLOTS * end->network->slot_bytes;
}

const char mock_network_out_of_memory[] = "the checker ran out of memory";

static void *reserve(void *context, const int *readers, int count, size_t bytes)
{
    mock_end_t *end = context;
    size_t slot_bytes = bytes == sizeof(reference_t) ? 0 : bytes;

    if (slot_bytes > end->network->slot_bytes)
        end->network->fault = "a message is larger than a slot";
    reclaim(end);
    if (!has_room(end, readers, count, slot_bytes))
        return NULL;

    mock_slot_t *slot = malloc(sizeof *slot + bytes);

    if (!slot) {
        end->network->fault = mock_network_out_of_memory;
        return NULL;
    }
    *slot = (mock_slot_t){.bytes = bytes, .slot_bytes = slot_bytes, .readers = count};
    poison(slot->elements, bytes);
    *(end->oldest ? &end->newest->newer : &end->oldest) = slot;
    end->newest = slot;
    end->lent_bytes += slot_bytes;
    end->readers = readers;
    return slot->elements;
}

static void publish(void *context, uint64_t tag)
{
    mock_end_t *end = context;

    end->newest->tag = tag;
    for (int i = 0; i < end->newest->readers; i++) {
        mock_pair_t *pair = pair_of(end, end->rank, end->readers[i]);

        pair->slots[pair->published++ % TUTTI_LEND_MESSAGES] = end->newest;
        end->network->in_flight++;
    }
    end->network->events++;
}

static const void *peek(void *context, int peer, size_t bytes, uint64_t *tag)
{
    const mock_end_t *end = context;
    const mock_pair_t *pair = pair_of(end, peer, end->rank);

    (void)bytes;
    if (pair->released == pair->published)
        return NULL;

    const mock_slot_t *slot = pair->slots[pair->released % TUTTI_LEND_MESSAGES];

    *tag = slot->tag;
    return slot->elements;
}

static void release(void *context, int peer)
{
    const mock_end_t *end = context;
    mock_pair_t *pair = pair_of(end, peer, end->rank);
    mock_slot_t *slot = pair->slots[pair->released++ % TUTTI_LEND_MESSAGES];

    if (--slot->readers == 0)
        poison(slot->elements, slot->bytes);
    end->network->in_flight--;
    end->network->events++;
}

static int creditor(void *context)
{
    return ((const mock_end_t *)context)->creditor;
}

static bool returned(void *context, int peer)
{
    const mock_end_t *end = context;
    const mock_pair_t *pair = pair_of(end, end->rank, peer);

    return pair->released == pair->published;
}

static bool withdrawn(void *context, int peer)
{
    (void)context;
    (void)peer;
    return false;
}

/* One that is refused may have written anything. */
static bool read_directly(void *context, int peer, void *to, uint64_t address, size_t bytes)
{
    const mock_end_t *end = context;
    const void *from = (const void *)(uintptr_t)address;

    (void)peer;
    if (is_device_address(to) || is_device_address(from))
        end->network->fault = "a single copy is given device memory";
    else if (end->reads)
        memcpy(to, from, bytes);
    else
        poison(to, bytes);
    return end->reads;
}

/* ---- IPC messages. An end has room for few, and drops those that come before it listens. ---- */

static tutti_status_t tell(void *context, int peer, const void *message, size_t bytes,
                           int descriptor)
{
    const mock_end_t *end = context;
    mock_end_t *receiver = &end->network->ends[peer];

    (void)descriptor;
    if (receiver->ipc_count == COUNT_OF(receiver->ipc))
        return TUTTI_IN_PROGRESS;
    if (receiver->listens) {
        receiver->ipc_senders[receiver->ipc_count] = end->rank;
        memcpy(&receiver->ipc[receiver->ipc_count++], message, bytes);
    }
    end->network->events++;
    return TUTTI_OK;
}

static tutti_status_t hear(void *context, int *peer, void *message, size_t bytes, int *descriptor)
{
    mock_end_t *end = context;

    end->listens = true;
    if (end->ipc_count == 0)
        return TUTTI_IN_PROGRESS;
    *peer = end->ipc_senders[--end->ipc_count];
    *descriptor = -1;
    memcpy(message, &end->ipc[end->ipc_count], bytes);
    end->network->events++;
    return TUTTI_OK;
}

/* ---- Tagged transfers ---- */

static tutti_transfer_t **link_after(tutti_transfer_t *transfer)
{
    return (tutti_transfer_t **)&transfer->state[NEXT];
}

/* Takes the oldest of `partners` with the transfer's tag, or else adds the transfer to `alike`. */
static tutti_transfer_t *meet(mock_network_t *network, tutti_transfer_t *transfer,
                              tutti_transfer_t **partners, tutti_transfer_t **alike)
{
    transfer->status = TUTTI_IN_PROGRESS;
    *link_after(transfer) = NULL;
    network->in_flight++;
    network->events++;
    for (; *partners; partners = link_after(*partners)) {
        tutti_transfer_t *partner = *partners;

        if (partner->tag == transfer->tag) {
            *partners = *link_after(partner);
            return partner;
        }
    }
    while (*alike)
        alike = link_after(*alike);
    *alike = transfer;
    return NULL;
}

static void pair_up(mock_network_t *network, tutti_transfer_t *send, tutti_transfer_t *receive)
{
    if (send && receive) {
        send->state[PARTNER] = receive;
        *link_after(send) = network->met;
        network->met = send;
    }
}

static void check_memory(const mock_end_t *end, const tutti_transfer_t *transfer)
{
    bool on_device = transfer->memory != TUTTI_MEMORY_HOST;

    if (transfer->bytes > 0 && on_device != is_device_address(transfer->buffer))
        end->network->fault = "a transfer names the wrong type of memory";
    if (on_device && !(transfer->peer == end->rank ? end->device_to_self : end->device_to_peers))
        end->network->fault = "a transport is given memory that it does not reach";
}

static void post_send(void *context, tutti_transfer_t *send)
{
    mock_end_t *end = context;
    mock_pair_t *pair = pair_of(end, end->rank, send->peer);

    end->transfers++;
    check_memory(end, send);
    pair_up(end->network, send, meet(end->network, send, &pair->receives, &pair->sends));
}

static void post_receive(void *context, tutti_transfer_t *receive)
{
    mock_end_t *end = context;
    mock_pair_t *pair = pair_of(end, receive->peer, end->rank);

    end->transfers++;
    check_memory(end, receive);
    poison(host_address(receive->buffer), receive->bytes);
    pair_up(end->network, meet(end->network, receive, &pair->sends, &pair->receives), receive);
}

static bool progress(void *context, bool idle)
{
    (void)context;
    (void)idle;
    return false;
}

const tutti_tl_t mock_tl = {.component.name = "mock",
                            .send = post_send,
                            .recv = post_receive,
                            .progress = progress,
                            .lending = {reserve, publish, peek, release, creditor, returned,
                                        withdrawn, .tell = tell, .hear = hear,
                                        .read = read_directly}};

/* ---- The network ---- */

mock_network_t *mock_network_create(int size, size_t slot_bytes)
{
    mock_network_t *network = malloc(sizeof *network + (size_t)size * sizeof(mock_end_t));
    mock_pair_t *pairs = calloc((size_t)size * size, sizeof *pairs);

    if (!network || !pairs) {
        free(network);
        free(pairs);
        return NULL;
    }
    *network = (mock_network_t){.size = size, .slot_bytes = slot_bytes, .pairs = pairs};
    for (int rank = 0; rank < size; rank++)
        network->ends[rank] = (mock_end_t){.network = network, .rank = rank};
    return network;
}

void mock_network_destroy(mock_network_t *network)
{
    if (!network)
        return;
    for (int rank = 0; rank < network->size; rank++) {
        for (mock_slot_t *slot = network->ends[rank].oldest; slot; slot = slot->newer)
            slot->readers = 0;
        reclaim(&network->ends[rank]);
    }
    free(network->pairs);
    free(network);
}

void *mock_network_end(mock_network_t *network, int rank, bool device_to_self, bool device_to_peers,
                       bool reads)
{
    network->ends[rank].reads = reads;
    network->ends[rank].device_to_self = device_to_self;
    network->ends[rank].device_to_peers = device_to_peers;
    return &network->ends[rank];
}

long mock_network_events(const mock_network_t *network)
{
    return network->events;
}

void mock_network_deliver(mock_network_t *network)
{
    for (; network->met; network->met = *link_after(network->met)) {
        tutti_transfer_t *send = network->met, *receive = send->state[PARTNER];
        void *from = host_address(send->buffer), *to = host_address(receive->buffer);

        if (send->bytes != receive->bytes)
            network->fault = "the two ends of a message differ in its length";
        else if (overlap(from, to, send->bytes))
            network->fault = "a message is received over its own source";
        else if (send->bytes > 0)
            memcpy(to, from, send->bytes);
        receive->received = send->bytes;
        send->status = receive->status = TUTTI_OK;
        network->ends[send->peer].transfers--;
        network->ends[receive->peer].transfers--;
        network->in_flight -= 2;
        network->events++;
    }
}

int mock_network_transfers(const mock_network_t *network, int rank)
{
    return network->ends[rank].transfers;
}

const char *mock_network_fault(const mock_network_t *network, bool at_end)
{
    if (!network->fault && at_end && network->in_flight > 0)
        return "a message is left over";
    return network->fault;
}
