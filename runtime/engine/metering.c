/* What an engine tells its meter. */
#include "engine/metering.h"

#include <sys/param.h>

#include "engine/background.h"

step_t metering_begin_step(engine_t *engine, uint64_t tick)
{
    meter_t *meter = engine_meter(engine);

    meter_catch_up(meter, tick);
    meter->in_step = true;
    return (step_t){engine_place(engine), engine->activity.events};
}

/* A call on a device first waits for the program's own work there, and later for its copies. */
static stall_cause_t find_cause(const engine_t *engine)
{
    if (!engine->collectives.first)
        return TAILQ_FIRST(&engine->messages.requests)->message.on_device ? STALLED_BY_COPY
                                                                          : STALLED_BY_PEER;
    if (!engine_is_running(engine))
        return STALLED_BY_PROGRAM;
    return engine->interpreter.uses_memory && engine->collectives.first->attributes.device &&
                   interpreter_awaited(&engine->interpreter) < 0
               ? STALLED_BY_COPY
               : STALLED_BY_PEER;
}

void metering_end_step(engine_t *engine, step_t step, bool moved, bool waits)
{
    meter_t *meter = engine_meter(engine);

    /* A program that leaves a collective to the progress thread waits in ways of its own, as DDP
     * does on a future. A receive, though, may be posted long before anybody wants it. */
    meter->is_awaited = engine->collectives.first && engine->collectives.first->nonblocking &&
                        background_has_progress_thread();
    meter->in_step = false;
    if (!engine_is_busy(engine)) {
        meter->cause = STALLED_BY_PROGRAM;
        return;
    }

    /* The interpreter polls a network itself, and hears nothing of a part of a message. Only the
     * time that the poll took shows that. */
    uint64_t tick = recorder_tick();
    moved |= step.place != engine_place(engine) || step.events != engine->activity.events ||
             (engine->team->networked && tick - meter->tick > MOMENT_TICKS);
    if (!moved && engine->collectives.first)
        meter_count_unwatched(meter);
    meter->cause = find_cause(engine);
    meter_end_step(meter, tick, moved, waits);
}

void metering_start_request(engine_t *engine, tutti_request_t *request)
{
    request->is_counted = !meter_ignores_thread;
    if (request->is_counted)
        meter_start_call(engine_meter(engine), request_summary(request)->collective, request->tick);
}

static size_t sum_of(const size_t *counts, int ranks)
{
    size_t sum = 0;

    for (int rank = 0; rank < ranks; rank++)
        sum += counts[rank];
    return sum;
}

/* Of the larger of this rank's buffers. A footprint would include the gaps between its blocks. */
static size_t bytes_of(const team_info_t *team, const tutti_request_t *request)
{
    const summary_t *call = request_summary(request);
    const tutti_collective_info_t *info = &collective_info[call->collective];
    bool is_root_only = info->src_at_root_only || info->dst_at_root_only;

    if (request->kind == REQUEST_RECV)
        return request->message.done;
    if (info->pairwise_counts && request->collective.prepared->counts) {
        const size_t *counts = request->collective.prepared->counts;
        size_t sent = sum_of(counts, team->size),
               received = sum_of(counts + team->size, team->size);

        return MAX(sent, received) * dtype_info[call->dtype].bytes;
    }
    if (info->uneven || !tutti_has_rank_blocks(info) || (is_root_only && call->root != team->rank))
        return summary_bytes(call);
    return summary_bytes(call) * (size_t)team->size;
}

void metering_end_request(engine_t *engine, const tutti_request_t *request, tutti_status_t status)
{
    if (request->is_counted)
        meter_end_call(engine_meter(engine), request_summary(request)->collective,
                       status == TUTTI_OK ? bytes_of(engine->team, request) : 0);
    else
        meter_skip_call(engine_meter(engine));
}

/* A wait that gives up has slept since the last step. Whoever else has the lock takes a step. */
void metering_leave_wait(engine_t *engine)
{
    if (engine_try_lock(engine)) {
        meter_catch_up(engine_meter(engine), recorder_tick());
        engine_unlock(engine);
    }
    meter_leave_wait(engine_meter(engine));
}
