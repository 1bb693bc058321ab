/* Tells the team's health what the engine sees: stalls, timeouts and errors. The engine then stands
 * still until the verdict comes, since the rank that notices a fault is seldom the one at fault. */
#include <sys/param.h>

#include "base/clock.h"
#include "engine/engine.h"

/* The verdict takes under a second, unless the control thread gets no time at all. */
#define VERDICT_OVERDUE (10 * SECOND)

static stall_t stall_of(const engine_t *engine, const tutti_request_t *request, int64_t now)
{
    const engine_params_t *params = &engine->params;
    stall_t stall = {.since = request->waiting_since ? request->waiting_since : now,
                     .quiet_since = engine->active_at,
                     .polled_at = now};

    if (request->prepared) {
        stall.summary = engine->collectives.first->prepared->summary;
        stall.number = engine->collectives.first->number;
        stall.signature = engine->collectives.first->signature;
        stall.peer = engine->bridged   ? bridge_awaited(engine->bridge)
                     : engine->running ? interpreter_awaited(&engine->interpreter)
                                       : -1;
        stall.since = MAX(stall.since, engine->moved_at);
    } else {
        stall.summary = request->message;
        stall.peer = request->posted ? request->transfer.peer : request->message.root;
        if (request->on_device)
            stall.peer = params->rank;
    }
    stall.lent = stall.peer >= 0 &&
                 engine->interpreter.routes[params->route_of[stall.peer]].tl->lending.reserve;
    return stall;
}

void supervise_failure(engine_t *engine, const tutti_request_t *request, tutti_status_t status)
{
    const tutti_transfer_t *transfer = &request->transfer;
    stall_t stall = stall_of(engine, request, engine->halted_at = tutti_now());
    int rank = engine->params.rank;

    if (status == TUTTI_ERR_MISMATCH && request->prepared)
        health_met_other_call(engine->health, &stall);
    else if (status == TUTTI_ERR_MISMATCH && transfer->received < MESSAGE_PIECE_BYTES)
        health_fail(engine->health, &stall, status,
                    "rank %d has room for %zu bytes, and rank %d sent %zu; post a longer receive",
                    rank, request->done + transfer->bytes, transfer->peer,
                    request->done + transfer->received);
    else if (status == TUTTI_ERR_MISMATCH)
        health_fail(engine->health, &stall, status,
                    "rank %d has room for %zu bytes, and rank %d sent more; post a longer receive",
                    rank, request->done + transfer->bytes, transfer->peer);
    else if (stall.peer >= 0 && stall.peer != rank)
        health_transfer_failed(engine->health, &stall, status, tutti_last_error());
    else
        health_fail(engine->health, &stall, status, "it failed on rank %d: %s", rank,
                    tutti_last_error());
}

static void time_out(const engine_t *engine, const tutti_request_t *request, const stall_t *stall)
{
    if (request->prepared ? stall->peer < 0 && engine->collectives.first->passage.station
                          : request->on_device)
        health_fail(engine->health, stall, TUTTI_ERR_TIMEOUT,
                    "it timed out after %.4g s on rank %d, whose device has not run the work that "
                    "the call waits for; does a kernel there wait for this call?",
                    (double)request->timeout / SECOND, engine->params.rank);
    else
        health_timed_out(engine->health, stall, request->timeout);
}

/* Collectives share a clock, which starts again whenever the first of them gets further. */
static void supervise_queue(engine_t *engine, const request_queue_t *queue, int64_t now)
{
    int reported = -2;

    for (tutti_request_t *request = queue->first; request && !engine->halted_at;
         request = request->next) {
        if (request->waiting_since == 0)
            request->waiting_since = now;

        stall_t stall = stall_of(engine, request, now);
        if (now - stall.since > request->timeout) {
            engine->halted_at = now;
            time_out(engine, request, &stall);
        } else if (now - stall.since >= STALL_REPORTED_AFTER && stall.peer != reported) {
            reported = stall.peer;
            health_stalled(engine->health, &stall);
        }
    }
}

void supervise(engine_t *engine, int64_t now)
{
    supervise_queue(engine, &engine->messages, now);
    supervise_queue(engine, &engine->collectives, now);
    if (engine->halted_at && now - engine->halted_at > VERDICT_OVERDUE)
        health_fail(engine->health, NULL, TUTTI_ERR_TIMEOUT,
                    "a call has failed on rank %d, which could not find out why",
                    engine->params.rank);
}
