/* Opens and closes a proxy. */
#include "proxy/state.h"

#include "base/fork.h"
#include "base/thread.h"

/* Freed streams have only copies left to run, unless the program's own work is in their way. */
#define DRAIN_TIMEOUT (300 * MILLISECOND)

/* Proxies whose memory a graph or a stream may still use. Each open or close looks at them again.
 */
static _Atomic(proxy_t *) closed;

static void forget_in_child(void)
{
    closed = NULL;
}

FORK_HOOK(proxies, FORK_LEAF, .in_child = forget_in_child)

static bool is_unused(proxy_t *proxy)
{
    return proxy->unreleased_count == 0 && !proxy->is_broken &&
           (!proxy->chain || proxy->device->mc->device.passed(proxy->device->mc_context,
                                                              proxy->chain) != TUTTI_IN_PROGRESS);
}

void proxy_free_batches(proxy_t *proxy, batch_list_t *list)
{
    for (batch_t *batch = TAILQ_FIRST(list), *next; batch; batch = next) {
        next = TAILQ_NEXT(batch, list_link);
        device_unmark(proxy->device, &batch->mark);
        batch_free(batch);
    }
}

/* The MC's close takes the pinned memory back. */
static void destroy(proxy_t *proxy)
{
    proxy_free_batches(proxy, &proxy->enqueued);
    proxy_free_batches(proxy, &proxy->captured);
    tutti_table_clear(&proxy->batches);
    if (proxy->device)
        device_unmark(proxy->device, &proxy->chain);
    if (proxy->device && proxy->flags)
        proxy->device->mc->release(proxy->device->mc_context, proxy->flags);
    contexts_close(&proxy->contexts);
    setup_release(proxy->setup);
    sem_destroy(&proxy->wakeup);
    pthread_mutex_destroy(&proxy->driver_lock);
    free(proxy);
}

static void keep(proxy_t *proxy)
{
    proxy->next_closed = closed;
    while (!atomic_compare_exchange_weak(&closed, &proxy->next_closed, proxy))
        continue;
}

static void destroy_unused(void)
{
    for (proxy_t *proxy = atomic_exchange(&closed, NULL), *next; proxy; proxy = next) {
        next = proxy->next_closed;
        (is_unused(proxy) ? destroy : keep)(proxy);
    }
}

static tutti_status_t take_device(proxy_t *proxy, memory_params_t params)
{
    enum { FLAG_BYTES = 4096 };
    char *memory;

    params.only_copies = true;
    TRY(contexts_open(&proxy->contexts, &params));
    TRY(contexts_attach(&proxy->contexts, params.device.memory, params.device.ordinal,
                        &proxy->device));

    const device_context_t *device = proxy->device;
    const tutti_mc_stream_t *mc = &device->mc->stream;

    if (!mc->examine)
        return tutti_fail(TUTTI_ERR_UNSUPPORTED, "mc/%s cannot serve TUTTI_STREAM_ORDERED",
                          device->mc->component.name);
    TRY(mc->examine(device->mc_context, device->device.queue, &(uint64_t){0}));
    TRY(device_allocate_staging(device, FLAG_BYTES + params.scratch_bytes, &memory));
    proxy->flags = memset(memory, 0, FLAG_BYTES);
    proxy->pinned = memory + FLAG_BYTES;
    proxy->pinned_bytes = params.scratch_bytes;
    return mc->move_mark(device->mc_context, device->device.queue, &proxy->chain, false);
}

tutti_status_t proxy_open(setup_t *setup, const memory_params_t *params, engine_t *engine,
                          proxy_t **opened)
{
    proxy_t *proxy = *opened = calloc(1, sizeof *proxy);

    destroy_unused();
    if (!proxy)
        return out_of_memory();
    proxy->engine = engine;
    proxy->setup = setup_retain(setup);
    pthread_mutex_init(&proxy->driver_lock, NULL);
    sem_init(&proxy->wakeup, 0, 0);
    TAILQ_INIT(&proxy->enqueued);
    TAILQ_INIT(&proxy->captured);
    TRY(take_device(proxy, *params));
    TRY(thread_start(&proxy->thread, "tutti-proxy", proxy_serve, proxy));
    proxy->has_thread = true;
    return TUTTI_OK;
}

proxy_debt_t proxy_debt(const proxy_t *proxy)
{
    if (!engine_is_usable(proxy->engine) || proxy->is_abandoned)
        return OWES_NOTHING;
    if (proxy->returned_count > 0)
        return OWES_RETURNED_CALLS;
    return proxy->unreleased_count > 0 && !proxy->engine->pending.first ? OWES_GRAPHS
                                                                        : OWES_NOTHING;
}

void proxy_abandon(proxy_t *proxy)
{
    proxy->is_abandoned = true;
}

bool proxy_has_lost_calls(const proxy_t *proxy)
{
    const failure_t *failure = &proxy->engine->failure;

    return failure->status != TUTTI_OK && !failure->reported && !failure->seen &&
           !failure->aborted && (proxy->returned_count > 0 || proxy->captured_count > 0);
}

static void drop_calls(proxy_t *proxy)
{
    batch_t *batch;

    engine_lock(proxy->engine);
    TAILQ_FOREACH(batch, &proxy->enqueued, list_link)
    batch_drop_calls(batch);
    TAILQ_FOREACH(batch, &proxy->captured, list_link)
    batch_drop_calls(batch);
    engine_unlock(proxy->engine);
}

void proxy_close(proxy_t *proxy)
{
    if (!proxy)
        return;
    proxy->stop = true;
    proxy_wake(proxy);
    if (proxy->has_thread)
        pthread_join(proxy->thread, NULL);
    while (proxy->callers > 0)
        nanosleep(&(struct timespec){.tv_nsec = 100 * MICROSECOND}, NULL);
    drop_calls(proxy);
    free(proxy->image);

    int64_t deadline = deadline_after(DRAIN_TIMEOUT);
    while (!is_unused(proxy) && tutti_now() < deadline)
        nanosleep(&(struct timespec){.tv_nsec = 100 * MICROSECOND}, NULL);
    if (!is_unused(proxy))
        tutti_log(TUTTI_LOG_INFO, "rank %d keeps its pinned memory for a graph or a busy stream",
                  proxy->contexts.params.rank);
    keep(proxy);
    destroy_unused();
}
