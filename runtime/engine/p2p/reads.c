/* The receiver's side of an offer: it answers, and copies from the sender's device memory. */
#include "engine/p2p/inbound.h"

/* Its mapping stays pinned whatever collectives begin and end meanwhile. */
typedef struct ipc_read {
    device_context_t *device;
    ipc_cache_t cache;
    void *mark;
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

inbound_t *read_take_offer(engine_t *engine, int peer, uint64_t number)
{
    tutti_table_link_t *link = tutti_table_oldest(&engine->messages.offered, key_of(peer, number));
    inbound_t *inbound = link ? TUTTI_TABLE_ITEM(link, inbound_t, by_number) : NULL;

    if (!inbound)
        return NULL;
    tutti_table_remove(&engine->messages.offered, link);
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
    free(read->cache.pins.items);
    free(read);
    inbound->read = NULL;
}

static void end_and_count(engine_t *engine, inbound_t *inbound)
{
    tutti_ipc_statistics_t *team = &engine->interpreter.memory->importer.cache.counts;
    ipc_cache_t *own = &inbound->read->cache;

    ipc_cache_unpin(own);
    team->hits += own->counts.hits;
    team->misses += own->counts.misses;
    team->evictions += own->counts.evictions;
    team->invalidations += own->counts.invalidations;
    read_end(inbound);
}

/* Leaves `*mapping` NULL if the memory is out of reach. */
static tutti_status_t map(ipc_read_t *read, const ipc_message_t *note, char **mapping)
{
    ipc_mapper_t mapper = device_mapper(read->device);
    tutti_status_t status = ipc_cache_find(&read->cache, &note->key, mapper, mapping);

    if (status != TUTTI_IN_PROGRESS) {
        read->cache.counts.hits++;
        return status;
    }
    read->cache.counts.misses++;
    TRY(ipc_cache_add(&read->cache, &note->key, (int)note->peer, mapper, &note->handle));
    return ipc_cache_find(&read->cache, &note->key, mapper, mapping);
}

static tutti_status_t start_copy(engine_t *engine, inbound_t *inbound, const ipc_message_t *note)
{
    const ipc_cache_t *team = &engine->interpreter.memory->importer.cache;
    tutti_request_t *request = inbound->request;
    ipc_read_t *read = inbound->read = malloc(sizeof *read);
    char *mapping = NULL;

    if (!read)
        return out_of_memory();
    *read = (ipc_read_t){request->attributes.device, .cache = {team->process, team->most_entries,
                                                               .most_bytes = team->most_bytes}};
    inbound->envelope.kind = ENVELOPE_RTS;
    TRY(map(read, note, &mapping));
    if (!mapping) {
        end_and_count(engine, inbound);
        body_start(engine, inbound);
        return TUTTI_OK;
    }
    TAILQ_INSERT_TAIL(&engine->messages.reads, inbound, queue_link);
    return of_device(request, device_issue_copy(read->device, request->dst, mapping + note->offset,
                                                inbound->envelope.bytes)
                                  ?: device_mark(read->device, &read->mark));
}

void read_begin(engine_t *engine, const ipc_message_t *note)
{
    inbound_t *inbound = read_take_offer(engine, (int)note->peer, note->number);
    tutti_request_t *request = inbound ? inbound->request : NULL;
    tutti_status_t status =
        request ? start_copy(engine, inbound, note)
                : tutti_fail(TUTTI_ERR_SYSTEM, "rank %d lent a message unasked", (int)note->peer);

    if (status != TUTTI_OK)
        engine_report_error(engine, request, status);
}

/* Only once the receive's stream is ready, so that the sender never waits for that. */
static tutti_status_t answer(engine_t *engine, inbound_t *inbound)
{
    ipc_t *ipc = &engine->interpreter.memory->ipc;
    buffer_attributes_t *attributes = &inbound->request->attributes;
    const device_context_t *device = attributes->device;
    ipc_message_t note = ipc_message(ipc, IPC_ANSWER, inbound->endpoint->rank);

    if (device && device->attached && device->mc->import_memory &&
        attributes_on_device(attributes, BUFFER_DST)) {
        TRY(of_device(inbound->request, attributes_await_stream(attributes)));
        note.key.memory = attributes->memory;
    }
    note.number = inbound->envelope.number;
    inbound->answered = true;
    return ipc_send(ipc, &note);
}

/* A sender that has failed has given its buffer back, perhaps while it was being read. The receive
 * then waits for the verdict. */
static tutti_status_t finish(engine_t *engine, inbound_t *inbound)
{
    const ipc_t *ipc = &engine->interpreter.memory->ipc;
    const endpoint_t *sender = inbound->endpoint;
    ipc_message_t note = ipc_message(ipc, IPC_READ, sender->rank);

    TRY(of_device(inbound->request, device_passed(inbound->read->device, &inbound->read->mark)));
    if (sender->route->tl->lending.withdrawn(sender->route->context, sender->rank))
        return TUTTI_IN_PROGRESS;
    note.number = inbound->envelope.number;
    TRY(ipc_try_send(ipc, &note));
    TAILQ_REMOVE(&engine->messages.reads, inbound, queue_link);
    end_and_count(engine, inbound);
    inbound_finish(engine, inbound);
    return TUTTI_OK;
}

void reads_advance(engine_t *engine)
{
    for (inbound_t *inbound = TAILQ_FIRST(&engine->messages.reads), *next;
         inbound && !engine->failure.halted_at; inbound = next) {
        tutti_request_t *request = inbound->request;

        next = TAILQ_NEXT(inbound, queue_link);

        tutti_status_t status = inbound->read       ? finish(engine, inbound)
                                : inbound->answered ? TUTTI_OK
                                                    : answer(engine, inbound);
        if (status < TUTTI_OK)
            engine_report_error(engine, request, status);
    }
}
