/* The proxy's thread: answers the streams' flags, and runs their calls. */
#include "proxy/state.h"

#include <sched.h>
#include <sys/param.h>

#include "engine/wait.h"

/* A flag wakes nobody. A nap is a small part of the wait so far, and so adds little to it. */
#define YIELD_TIME MILLISECOND
#define LONGEST_NAP MILLISECOND
enum { NAP_DIVISOR = 64 };

#define TIMEOUT_CHECKED_EVERY (10 * MILLISECOND)

void proxy_wake(proxy_t *proxy)
{
    int wakeups;

    sem_getvalue(&proxy->wakeup, &wakeups);
    if (wakeups <= 0)
        sem_post(&proxy->wakeup);
}

void proxy_forget(proxy_t *proxy, batch_t *batch)
{
    tutti_table_remove(&proxy->batches, &batch->link);
    batch_drop_calls(batch);
    if (batch->capture) {
        TAILQ_REMOVE(&proxy->captured, batch, list_link);
        proxy->captured_count--;
    } else {
        TAILQ_REMOVE(&proxy->enqueued, batch, list_link);
        proxy->returned_count -= !batch->has_requests;
        proxy->enqueued_count--;
    }
}

/* ---- Stalls ---- */

const tutti_request_t *proxy_running(const proxy_t *proxy)
{
    for (size_t i = 0; proxy->current && i < proxy->current->count; i++)
        if (request_is_queued(&proxy->current->calls[i].request))
            return &proxy->current->calls[i].request;
    return NULL;
}

void proxy_explain_stall(const proxy_t *proxy)
{
    const batch_t *batch = proxy->current ?: TAILQ_FIRST(&proxy->enqueued);
    const team_info_t *team = proxy->engine->team;
    const tutti_request_t *request = &batch->calls[0].request;

    tutti_set_error("the stream of rank %d has not run the work that %s%s waits for; does "
                    "something earlier on it wait for this call?",
                    team->rank, batch->on_stream ? "its " : "",
                    batch->on_stream
                        ? collective_term(&team->wording, request_summary(request)->collective)
                        : "a call on the host");
}

static void extend_running(proxy_t *proxy)
{
    for (size_t i = 0; proxy->current && i < proxy->current->count; i++)
        if (request_is_queued(&proxy->current->calls[i].request))
            timeouts_extend(proxy->engine, &proxy->current->calls[i].request, proxy->held_until);
}

void proxy_extend(proxy_t *proxy, tutti_request_t *request, int64_t until)
{
    request->held_until = MAX(request->held_until, until);
    proxy->held_until = MAX(proxy->held_until, until);
    extend_running(proxy);
}

static void check_timeout(proxy_t *proxy, int64_t since, int64_t now)
{
    engine_t *engine = proxy->engine;

    engine_lock(engine);

    const batch_t *batch = proxy->current ?: TAILQ_FIRST(&proxy->enqueued);
    if (batch && engine_is_usable(engine) && now > proxy->held_until &&
        now > deadline_from(MAX(since, batch->enqueued_at), batch->timeout)) {
        proxy_explain_stall(proxy);
        health_fail(engine->health, NULL, TUTTI_ERR_TIMEOUT, "it timed out after %.4g s: %s",
                    (double)batch->timeout / SECOND, tutti_last_error());
    }
    engine_unlock(engine);
}

/* Until the flag is set, or clear. False: the team has failed, or is closed. An idle proxy does not
 * look at its engine, which may not be open yet. */
static bool await_stream(proxy_t *proxy, const _Atomic uint32_t *flag, bool set)
{
    int64_t since = tutti_now(), checked_at = since;

    for (int64_t now = since; (*flag != 0) != set; now = tutti_now()) {
        if (proxy->stop)
            return false;
        if (proxy_is_idle(proxy) && !proxy->current) {
            sem_wait(&proxy->wakeup);
            since = tutti_now();
            continue;
        }
        if (!engine_is_usable(proxy->engine))
            return false;
        if (now - checked_at > TIMEOUT_CHECKED_EVERY) {
            check_timeout(proxy, since, now);
            checked_at = now;
        }
        if (now - since < YIELD_TIME)
            sched_yield();
        else
            nanosleep(&(struct timespec){0, MIN((now - since) / NAP_DIVISOR, LONGEST_NAP)}, NULL);
    }
    return true;
}

/* ---- Running a batch ---- */

/* Takes the lock, unless the team has failed. */
static bool lock_usable(engine_t *engine)
{
    engine_lock(engine);
    if (engine_is_usable(engine))
        return true;
    engine_unlock(engine);
    return false;
}

static bool fail_team(proxy_t *proxy, tutti_status_t status)
{
    if (lock_usable(proxy->engine)) {
        health_fail(proxy->engine->health, NULL, status, "a call failed on rank %d: %s",
                    proxy->engine->team->rank, tutti_last_error());
        engine_unlock(proxy->engine);
    }
    return false;
}

static bool make_room(proxy_t *proxy, const batch_t *batch)
{
    if (batch->is_pinned || batch->image_bytes <= proxy->image_bytes)
        return true;
    free(proxy->image);
    proxy->image = malloc(batch->image_bytes);
    proxy->image_bytes = proxy->image ? batch->image_bytes : 0;
    return proxy->image || fail_team(proxy, out_of_memory());
}

static void submit_copies(proxy_t *proxy, batch_t *batch)
{
    char *image = batch->is_pinned ? proxy->pinned : proxy->image;
    const tutti_request_t *pending = batch->has_requests ? proxy->engine->pending.first : NULL;

    for (size_t i = 0; i < batch->count; i++) {
        batch_call_t *call = &batch->calls[i];
        tutti_request_t *request = &call->request;

        if (call->on_device[BUFFER_SRC])
            request->src = image + call->image[BUFFER_SRC];
        if (call->on_device[BUFFER_DST])
            request->dst = image + call->image[BUFFER_DST];
        request->shapes = pending ? pending->shapes : (shapes_t){0};
        pending = pending ? pending->next : NULL;
        request->tick = recorder_tick();
        engine_submit_again(proxy->engine, request);
        if (!engine_is_usable(proxy->engine))
            pending = NULL; /* it may have ended them */
    }
    if (proxy->held_until > 0)
        extend_running(proxy);
}

/* The threads that wait for them drive them. */
static void submit_pending(engine_t *engine, size_t count)
{
    for (size_t i = 0; i < count && engine->pending.first; i++) {
        if (engine->pending.first->kind == REQUEST_FLUSH) {
            engine_end_pending(engine, TUTTI_OK);
            continue;
        }

        tutti_request_t *request = engine_take_pending(engine);
        int64_t held_until = request->held_until;

        request->tick = recorder_tick();
        engine_submit_again(engine, request);
        if (held_until > 0 && request_is_queued(request))
            timeouts_extend(engine, request, held_until);
    }
}

static bool run_calls(proxy_t *proxy, batch_t *batch)
{
    bool succeeded = true;

    if (!lock_usable(proxy->engine))
        return false;
    meter_ignores_thread = batch->is_ignored;
    if (batch->on_stream)
        submit_copies(proxy, batch);
    else
        submit_pending(proxy->engine, batch->count);
    engine_unlock(proxy->engine);
    progress_thread_notify();
    for (size_t i = 0; batch->on_stream && i < batch->count; i++) {
        wait_alone(&batch->calls[i].request);
        succeeded &= batch->calls[i].request.status == TUTTI_OK;
    }
    return succeeded;
}

/* Between the pinned memory and the image. Gives the first copy of the next step. */
static size_t copy_step(const proxy_t *proxy, const batch_t *batch, bool inwards, size_t next,
                        size_t step)
{
    const batch_copies_t *copies = inwards ? &batch->in : &batch->out;

    for (; !batch->is_pinned && next < copies->count && copies->items[next].step == step; next++) {
        const batch_copy_t *copy = &copies->items[next];
        char *image = proxy->image + copy->image, *pinned = proxy->pinned + copy->pinned;

        tutti_copy_host(NULL, inwards ? image : pinned, inwards ? pinned : image, copy->bytes, 0);
    }
    return next;
}

static bool run_steps(proxy_t *proxy, batch_t *batch)
{
    flags_t *flags = proxy->flags;

    for (size_t step = 0, in = 0, out = 0; step < batch->steps; step++) {
        if (!await_stream(proxy, &flags->ready, true))
            return false;
        flags->ready = 0;
        in = copy_step(proxy, batch, true, in, step);
        if (step == batch->run_step && !run_calls(proxy, batch))
            return false;
        out = copy_step(proxy, batch, false, out, step);
        flags->done = 1;
        if (!await_stream(proxy, &flags->done, false))
            return false;
    }
    return true;
}

static bool begin_batch(proxy_t *proxy)
{
    if (!await_stream(proxy, &proxy->flags->ready, true) || !lock_usable(proxy->engine))
        return false;

    tutti_table_link_t *link = tutti_table_oldest(&proxy->batches, proxy->flags->ready);
    batch_t *batch = link ? TUTTI_TABLE_ITEM(link, batch_t, link) : NULL;

    if (batch && !batch->capture && batch != TAILQ_FIRST(&proxy->enqueued))
        batch = NULL;
    proxy->current = batch;
    engine_unlock(proxy->engine);
    if (batch)
        return make_room(proxy, batch);
    return fail_team(proxy, tutti_fail(TUTTI_ERR_SYSTEM, "the device ran its calls out of order"));
}

/* A graph keeps its batch. */
static void end_batch(proxy_t *proxy, batch_t *batch)
{
    engine_t *engine = proxy->engine;
    bool is_kept = batch->capture;

    engine_lock(engine);
    for (size_t i = 0;
         batch->on_stream && batch->has_requests && i < batch->count && engine->pending.first;
         i++) {
        const tutti_request_t *copy = &batch->calls[i].request;

        if (copy->kind == REQUEST_RECV) {
            engine->pending.first->message.peer = copy->message.peer;
            engine->pending.first->message.done = copy->message.done;
            engine->pending.first->message.matched = true;
        }
        engine_end_pending(engine, TUTTI_OK);
    }
    proxy->held_until = engine->pending.first ? proxy->held_until : 0;
    proxy->current = NULL;
    if (!is_kept)
        proxy_forget(proxy, batch);
    engine_unlock(engine);
    if (!is_kept)
        batch_free(batch);
}

/* The requests end first, so that a program whose stream has run on finds their error. */
static void free_streams(proxy_t *proxy)
{
    engine_t *engine = proxy->engine;

    engine_lock(engine);
    if (engine->open && !engine->failure.aborted && !proxy_is_idle(proxy))
        tutti_log(TUTTI_LOG_ERROR, "the streams of rank %d run on with undefined results: %s",
                  engine->team->rank, engine->failure.text);
    engine_drive(engine, tutti_now());
    engine_unlock(engine);
    proxy->flags->failed = 1;
}

void *proxy_serve(void *argument)
{
    proxy_t *proxy = argument;

    while (begin_batch(proxy) && run_steps(proxy, proxy->current))
        end_batch(proxy, proxy->current);
    free_streams(proxy);
    return NULL;
}
