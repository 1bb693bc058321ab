/* The caller's side: checks a call's buffers, and puts its batch on the stream. */
#include "proxy/state.h"

#include "engine/wait.h"

#define WATCH_EVERY (100 * MILLISECOND)

tutti_status_t proxy_refuse_callback(void)
{
    return tutti_fail(TUTTI_ERR_STATE,
                      "a callback cannot make calls on a stream-ordered %s, or destroy one",
                      process_term("team"));
}

/* Trades the engine's lock for the driver's. */
static tutti_status_t enter(proxy_t *proxy)
{
    if (engine_is_calling_back()) {
        engine_unlock(proxy->engine);
        return proxy_refuse_callback();
    }
    proxy->callers++;
    engine_unlock(proxy->engine);
    pthread_mutex_lock(&proxy->driver_lock);
    return TUTTI_OK;
}

/* And back, with no gap in which another call could get ahead. The proxy may then be gone. */
static void leave(proxy_t *proxy)
{
    engine_lock(proxy->engine);
    pthread_mutex_unlock(&proxy->driver_lock);
    proxy->callers--;
}

static tutti_status_t outcome(engine_t *engine, const summary_t *summary, tutti_status_t status)
{
    return engine_is_usable(engine) ? engine_sort_error(engine, summary, status)
                                    : engine_refusal(engine);
}

/* ---- Where a batch goes ---- */

static tutti_status_t classify(proxy_t *proxy, const tutti_request_t *request, bool on_device[2],
                               bool *on_stream)
{
    const summary_t *summary = request_summary(request);
    buffer_range_t buffers[] = {
        {request->src, request_src_bytes(request), request_buffer_name(summary, "src")},
        {request->dst, request_dst_bytes(request), request_buffer_name(summary, "dst")}};
    buffer_attributes_t attributes = {.stream = request->attributes.stream};

    TRY(attributes_classify(&attributes, &proxy->contexts, request->declared, loaded_drivers(),
                            buffers));
    for (int i = BUFFER_SRC; i <= BUFFER_DST; i++)
        on_device[i] = attributes_on_device(&attributes, i);
    *on_stream = attributes.device || attributes.stream || request->declared > TUTTI_MEMORY_HOST;
    return TUTTI_OK;
}

tutti_status_t proxy_check(proxy_t *proxy, const tutti_request_t *request)
{
    bool on_device[2], on_stream;

    TRY(enter(proxy));

    tutti_status_t status = classify(proxy, request, on_device, &on_stream);

    leave(proxy);
    status = outcome(request->engine, request_summary(request), status);
    engine_unlock(request->engine);
    return status;
}

/* `summary` becomes that of the call which an error is about. */
static tutti_status_t find_stream(proxy_t *proxy, batch_t *batch, void **stream, summary_t *summary)
{
    const device_context_t *device = proxy->device;

    *stream = device->device.queue;
    for (size_t i = 0; i < batch->count && batch->calls[i].request.kind != REQUEST_FLUSH; i++) {
        batch_call_t *call = &batch->calls[i];
        bool on_stream;

        *summary = *request_summary(&call->request);
        TRY(classify(proxy, &call->request, call->on_device, &on_stream));
        if (on_stream && batch->on_stream && *stream != call->request.attributes.stream)
            return tutti_fail(TUTTI_ERR_INVALID, "the calls of a group must have one stream");
        if (on_stream)
            *stream = call->request.attributes.stream;
        batch->on_stream |= on_stream;
    }
    if (batch->on_stream)
        TRY(device->mc->stream.examine(device->mc_context, *stream, &batch->capture));
    return batch_lay_out(batch, proxy->engine->team, proxy->pinned_bytes);
}

/* ---- Graphs ---- */

/* On a thread of the driver's. The batch may be freed from the first store on, and the proxy from
 * the second. */
static void release(void *argument)
{
    batch_t *batch = argument;
    proxy_t *proxy = batch->proxy;

    batch->released = true;
    proxy->unreleased_count--;
}

static void free_released(proxy_t *proxy)
{
    batch_list_t gone = TAILQ_HEAD_INITIALIZER(gone);

    if (proxy->captured_count == proxy->unreleased_count)
        return;
    engine_lock(proxy->engine);
    for (batch_t *batch = TAILQ_FIRST(&proxy->captured), *next; batch; batch = next) {
        next = TAILQ_NEXT(batch, list_link);
        if (batch->released && batch != proxy->current) {
            proxy_forget(proxy, batch);
            TAILQ_INSERT_TAIL(&gone, batch, list_link);
        }
    }
    engine_unlock(proxy->engine);
    proxy_free_batches(proxy, &gone);
}

/* The end of the batch before it in its capture, if there is one. */
static void *mark_before(const batch_t *batch)
{
    const batch_t *earlier = TAILQ_NEXT(batch, list_link);

    while (earlier && earlier->capture != batch->capture)
        earlier = TAILQ_NEXT(earlier, list_link);
    return earlier ? earlier->mark : NULL;
}

/* ---- The stream's part ---- */

static tutti_status_t enqueue_steps(const proxy_t *proxy, const batch_t *batch, void *stream)
{
    const tutti_mc_stream_t *mc = &proxy->device->mc->stream;
    void *context = proxy->device->mc_context;
    flags_t *flags = proxy->flags;

    /* Once the stream has the last flag, the thread may free the batch. */
    for (size_t step = 0, steps = batch->steps, in = 0, out = 0; step < steps; step++) {
        for (const batch_copy_t *copy;
             in < batch->in.count && (copy = &batch->in.items[in])->step == step; in++)
            TRY(mc->copy(context, stream, proxy->pinned + copy->pinned, copy->device, copy->bytes));
        TRY(mc->write_flag(context, stream, (uint32_t *)&flags->ready, (uint32_t)batch->link.key));
        TRY(mc->await_flag(context, stream, (const int64_t *)flags));
        for (const batch_copy_t *copy;
             out < batch->out.count && (copy = &batch->out.items[out])->step == step; out++)
            TRY(mc->copy(context, stream, copy->device, proxy->pinned + copy->pinned, copy->bytes));
        TRY(mc->write_flag(context, stream, (uint32_t *)&flags->done, 0));
    }
    return TUTTI_OK;
}

static tutti_status_t enqueue_captured(proxy_t *proxy, batch_t *batch, void *stream)
{
    const tutti_mc_stream_t *mc = &proxy->device->mc->stream;
    void *context = proxy->device->mc_context, *before = mark_before(batch);

    TRY(mc->retain(context, stream, release, batch));
    TRY(mc->await_mark(context, stream, before ?: proxy->chain, !before));
    TRY(enqueue_steps(proxy, batch, stream));
    TRY(mc->move_mark(context, stream, &proxy->chain, true));
    return mc->move_mark(context, stream, &batch->mark, false);
}

static tutti_status_t enqueue(proxy_t *proxy, batch_t *batch, void *stream)
{
    const tutti_mc_stream_t *mc = &proxy->device->mc->stream;
    void *context = proxy->device->mc_context;

    if (batch->capture)
        return enqueue_captured(proxy, batch, stream);
    TRY(mc->await_mark(context, stream, proxy->chain, false));

    tutti_status_t status = enqueue_steps(proxy, batch, stream);
    tutti_status_t chained = mc->move_mark(context, stream, &proxy->chain, false);

    proxy->is_broken |= chained != TUTTI_OK;
    return status ?: chained;
}

/* ---- Starting ---- */

/* Under the lock, and before the stream can get to it. */
static void admit(proxy_t *proxy, batch_t *batch, tutti_request_t *const *requests)
{
    while (++proxy->last_key == 0 || tutti_table_oldest(&proxy->batches, proxy->last_key))
        continue;
    tutti_table_append(&proxy->batches, &batch->link, proxy->last_key);
    batch->proxy = proxy;
    batch->is_ignored = meter_ignores_thread;
    batch->enqueued_at = tutti_now();
    batch_hold_calls(batch);
    for (size_t i = 0; batch->has_requests && i < batch->count; i++)
        engine_add_pending(proxy->engine, requests[i]);
    if (batch->capture) {
        TAILQ_INSERT_HEAD(&proxy->captured, batch, list_link);
        proxy->captured_count++;
        proxy->unreleased_count++;
    } else {
        TAILQ_INSERT_TAIL(&proxy->enqueued, batch, list_link);
        proxy->returned_count += !batch->has_requests;
        proxy->enqueued_count++;
    }
    proxy_wake(proxy);
}

/* Of requests that nothing is ahead of, or that only stand for a call which has been enqueued. */
static void start_at_once(engine_t *engine, tutti_request_t *const *requests, size_t count,
                          bool submits)
{
    for (size_t i = 0; i < count; i++) {
        tutti_request_t *request = requests[i];

        if (submits && request->kind != REQUEST_FLUSH) {
            request->tick = recorder_tick();
            engine_submit_again(engine, request);
            continue;
        }
        request->status = TUTTI_IN_PROGRESS;
        request->result = TUTTI_OK;
        engine_list_count_nonblocking(engine, 1);
        engine_finish(engine, request, TUTTI_OK);
    }
}

/* What is left to do with the requests. */
typedef enum { REFUSE, SUBMIT, END, LEAVE_PENDING } sequel_t;

/* It takes over the batch. */
static tutti_status_t start_batch(proxy_t *proxy, batch_t *batch, tutti_request_t *const *requests,
                                  bool may_return, summary_t *summary, sequel_t *sequel)
{
    engine_t *engine = proxy->engine;
    void *stream;
    tutti_status_t status = batch ? find_stream(proxy, batch, &stream, summary) : out_of_memory();

    if (status == TUTTI_OK && batch->on_stream && may_return && requests[0]->callback)
        status = tutti_fail(TUTTI_ERR_INVALID, "the call returns before it has run, and so takes "
                                               "no callback; use tutti_post");
    if (status != TUTTI_OK || (!batch->on_stream && proxy_is_idle(proxy))) {
        *sequel = status == TUTTI_OK ? SUBMIT : REFUSE;
        batch_free(batch);
        return status;
    }
    batch->has_requests = !batch->capture && !(batch->on_stream && may_return);
    engine_lock(engine);
    status = engine->failure.status;
    if (status == TUTTI_OK)
        admit(proxy, batch, requests);
    engine_unlock(engine);
    if (status != TUTTI_OK) {
        batch_free(batch);
        return status;
    }
    *sequel = batch->has_requests ? LEAVE_PENDING : END;
    status = enqueue(proxy, batch, stream);
    /* Whatever went wrong, it is too late to refuse the call. */
    return status == TUTTI_ERR_INVALID || status == TUTTI_ERR_UNSUPPORTED ? TUTTI_ERR_SYSTEM
                                                                          : status;
}

tutti_status_t proxy_start(proxy_t *proxy, tutti_request_t *const *requests, size_t count,
                           bool may_return)
{
    engine_t *engine = proxy->engine;
    summary_t summary = {0};
    sequel_t sequel = REFUSE;

    TRY(enter(proxy));
    free_released(proxy);

    tutti_status_t status =
        start_batch(proxy, batch_create(requests, count), requests, may_return, &summary, &sequel);

    leave(proxy);
    if (status != TUTTI_OK || sequel == SUBMIT)
        status = outcome(engine, &summary, status);
    if (status == TUTTI_OK && sequel != LEAVE_PENDING)
        start_at_once(engine, requests, count, sequel == SUBMIT);
    engine_unlock(engine);
    progress_thread_notify();
    return sequel == LEAVE_PENDING ? TUTTI_OK : status; /* they end with any error */
}

tutti_status_t proxy_flush(proxy_t *proxy)
{
    engine_t *engine = proxy->engine;
    tutti_request_t flush = {engine, engine->team->handle, REQUEST_FLUSH, .nonblocking = true,
                             .timeout = engine->team->timeout};
    tutti_status_t status = proxy_start(proxy, &(tutti_request_t *){&flush}, 1, false);

    waiter_enter();
    wait_for(&flush);
    waiter_leave();
    return status ?: request_result(&flush);
}

/* A device that has faulted writes no more flags, and only the driver can tell. */
void proxy_watch_device(void *context)
{
    proxy_t *proxy = context;
    engine_t *engine = proxy->engine;
    int64_t now = tutti_now();

    if (now - proxy->watched_at < WATCH_EVERY || proxy_is_idle(proxy) || engine_is_calling_back() ||
        pthread_mutex_trylock(&proxy->driver_lock) != 0) {
        engine_unlock(engine);
        return;
    }
    proxy->watched_at = now;
    proxy->callers++;
    engine_unlock(engine);

    tutti_status_t status =
        proxy->device->mc->device.passed(proxy->device->mc_context, proxy->chain);

    leave(proxy);
    if (status < TUTTI_OK && engine_is_usable(engine))
        health_fail(engine->health, NULL, status, "the device of rank %d has failed: %s",
                    engine->team->rank, tutti_last_error());
    engine_unlock(engine);
}
