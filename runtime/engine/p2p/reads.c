/* The receiver's side of an offer: it answers, and copies from the sender's device memory. */
#include "engine/p2p/inbound.h"

enum { MOST_ANSWERED = 32 }; /* since each may bring a descriptor */

/* Its mapping stays pinned whatever collectives begin and end meanwhile. If the offer is withdrawn,
 * the message's own copies follow this one in the queue. */
typedef struct ipc_read {
    device_context_t *device;
    ipc_cache_t cache;
    tutti_ipc_statistics_t *counts; /* the team's */
    void *mark;
    bool reported;
} ipc_read_t;

static uint64_t key_of(int peer, uint64_t number)
{
    return number * TUTTI_MAX_TEAM_SIZE + (uint64_t)peer;
}

void read_expect(engine_t *engine, inbound_t *inbound)
{
    tutti_table_append(&engine->messages.offered, &inbound->by_number,
                       key_of(inbound->endpoint->rank, inbound->envelope.number));
}

void read_match(engine_t *engine, inbound_t *inbound)
{
    TAILQ_INSERT_TAIL(&engine->messages.reads, inbound, queue_link);
    endpoint_expect(engine, inbound->endpoint);
}

static inbound_t *find_offer(const engine_t *engine, int peer, uint64_t number)
{
    tutti_table_link_t *link = tutti_table_oldest(&engine->messages.offered, key_of(peer, number));

    return link ? TUTTI_TABLE_ITEM(link, inbound_t, by_number) : NULL;
}

inbound_t *read_take_offer(engine_t *engine, int peer, uint64_t number)
{
    inbound_t *inbound = find_offer(engine, peer, number);

    if (!inbound)
        return NULL;
    tutti_table_remove(&engine->messages.offered, &inbound->by_number);
    engine->messages.answered -= inbound->answered;
    if (inbound->request) {
        TAILQ_REMOVE(&engine->messages.reads, inbound, queue_link);
        inbound->endpoint->expected--;
    }
    return inbound;
}

void read_end(inbound_t *inbound)
{
    ipc_read_t *read = inbound->read;

    if (!read)
        return;
    device_unmark(read->device, &read->mark);
    if (read->device->stuck)
        ipc_cache_leave(&read->cache, &read->device->device, true);
    ipc_cache_unpin(&read->cache);
    read->counts->evictions += read->cache.counts.evictions;
    read->counts->invalidations += read->cache.counts.invalidations;
    free(read->cache.pins.items);
    free(read);
}

/* With the type of memory that this rank can map, or TUTTI_MEMORY_AUTO for none. */
static tutti_status_t send_answer(engine_t *engine, const inbound_t *inbound, tutti_memory_t memory)
{
    ipc_t *ipc = &engine->interpreter.memory->ipc;
    ipc_message_t note = ipc_message(ipc, IPC_ANSWER, inbound->endpoint->rank);

    note.number = inbound->envelope.number;
    note.key.memory = memory;
    return ipc_send(ipc, &note);
}

/* Leaves `*mapping` NULL if the memory is out of reach. */
static tutti_status_t map(ipc_read_t *read, const ipc_message_t *note, char **mapping)
{
    ipc_mapper_t mapper = device_mapper(read->device);
    tutti_status_t status = ipc_cache_find(&read->cache, &note->key, mapper, mapping);

    if (status != TUTTI_IN_PROGRESS) {
        read->counts->hits++;
        return status;
    }
    read->counts->misses++;
    TRY(ipc_cache_add(&read->cache, &note->key, (int)note->peer, mapper, &note->handle));
    return ipc_cache_find(&read->cache, &note->key, mapper, mapping);
}

static tutti_status_t start_copy(engine_t *engine, inbound_t *inbound, const ipc_message_t *note)
{
    ipc_cache_t *team = &engine->interpreter.memory->importer.cache;
    tutti_request_t *request = inbound->request;
    ipc_read_t *read = inbound->read = malloc(sizeof *read);
    char *mapping = NULL;

    if (!read)
        return out_of_memory();
    *read = (ipc_read_t){request->attributes.device,
                         {team->process, team->most_entries, .most_bytes = team->most_bytes},
                         .counts = &team->counts};
    TRY(map(read, note, &mapping));
    read->reported = !mapping;
    if (!mapping)
        return send_answer(engine, inbound, TUTTI_MEMORY_AUTO);
    return of_device(request, device_issue_copy(read->device, request->dst, mapping + note->offset,
                                                inbound->envelope.bytes)
                                  ?: device_mark(read->device, &read->mark));
}

/* A sender that has failed confirms nothing, so what was read of its buffer is never used. */
void read_take_note(engine_t *engine, const ipc_message_t *note)
{
    inbound_t *inbound = find_offer(engine, (int)note->peer, note->number);

    if (!inbound || !inbound->answered) /* it has been withdrawn */
        return;
    if (note->kind == IPC_CONFIRMED) {
        inbound_finish(engine, read_take_offer(engine, (int)note->peer, note->number));
        return;
    }

    tutti_status_t status = start_copy(engine, inbound, note);
    if (status != TUTTI_OK)
        engine_report_error(engine, inbound->request, status);
}

/* Only once the receive's stream is ready, so that the sender never waits for that. */
static tutti_status_t answer(engine_t *engine, inbound_t *inbound)
{
    buffer_attributes_t *attributes = &inbound->request->attributes;
    const device_context_t *device = attributes->device;
    bool maps = device && device->attached && device->mc->import_memory &&
                attributes_on_device(attributes, BUFFER_DST);

    if (maps && engine->messages.answered >= MOST_ANSWERED)
        return TUTTI_IN_PROGRESS;
    if (maps)
        TRY(of_device(inbound->request, attributes_await_stream(attributes)));
    inbound->answered = true;
    engine->messages.answered++;
    return send_answer(engine, inbound, maps ? attributes->memory : TUTTI_MEMORY_AUTO);
}

static tutti_status_t report(engine_t *engine, const inbound_t *inbound)
{
    ipc_t *ipc = &engine->interpreter.memory->ipc;
    ipc_read_t *read = inbound->read;

    if (!read || read->reported)
        return TUTTI_OK;
    TRY(of_device(inbound->request, device_passed(read->device, &read->mark)));

    ipc_message_t note = ipc_message(ipc, IPC_READ, inbound->endpoint->rank);
    note.number = inbound->envelope.number;
    read->reported = true;
    engine->activity.events++;
    return ipc_send(ipc, &note);
}

void reads_advance(engine_t *engine)
{
    for (inbound_t *inbound = TAILQ_FIRST(&engine->messages.reads);
         inbound && !engine->failure.halted_at; inbound = TAILQ_NEXT(inbound, queue_link)) {
        tutti_status_t status =
            inbound->answered ? report(engine, inbound) : answer(engine, inbound);

        if (status < TUTTI_OK)
            engine_report_error(engine, inbound->request, status);
    }
}
