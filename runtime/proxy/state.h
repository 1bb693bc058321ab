/* What the files of the proxy share.
 *
 * For each step of a batch, the stream copies to the pinned memory, writes the batch's key as
 * `ready`, waits for `done`, copies from the pinned memory, and clears `done`. The thread clears
 * `ready`, does its part, and sets `done`. So each flag has one writer at a time, and no value
 * depends on how many calls came before, which a graph could not know.
 *
 * A mark chains the team's batches, across streams and graphs. The driver does not see the order
 * that flags make, so everything that `done` needs is enqueued before the wait for it. */
#pragma once

#include <pthread.h>
#include <semaphore.h>

#include "proxy/batch.h"
#include "proxy/proxy.h"

/* The stream waits for either half of the first word. It never clears `failed`, so one store frees
 * every stream, and every later launch of a graph, with no thread to answer them. */
typedef struct {
    _Alignas(int64_t) _Atomic uint32_t done;
    _Atomic uint32_t failed;
    _Atomic uint32_t ready;
} flags_t;

typedef TAILQ_HEAD(batch_list, batch) batch_list_t;

struct proxy {
    engine_t *engine;
    setup_t *setup; /* it has the MC's settings */
    flags_t *flags;
    char *pinned;
    size_t pinned_bytes;

    /* Held around all use of the driver, and taken before the engine's lock. */
    pthread_mutex_t driver_lock;
    _Atomic int callers; /* threads that hold it, or are about to */
    device_contexts_t contexts;
    device_context_t *device;
    void *chain;    /* the mark behind the latest batch */
    bool is_broken; /* a stream has a part of a batch, and the chain does not show that */

    /* Under the engine's lock. Changes to `captured` need the other too. */
    tutti_table_t batches;
    uint32_t last_key;
    batch_list_t enqueued; /* in their order, until their last step is over */
    batch_list_t captured; /* the newest first */
    size_t captured_count;
    size_t returned_count; /* of the enqueued, those that have no requests */
    batch_t *current;
    int64_t held_until, watched_at;
    bool is_abandoned;

    _Atomic size_t enqueued_count, unreleased_count; /* the latter, of the captured */

    pthread_t thread;
    bool has_thread;
    _Atomic bool stop;
    sem_t wakeup;
    char *image; /* the thread's */
    size_t image_bytes;

    proxy_t *next_closed;
};

static inline bool proxy_is_idle(const proxy_t *proxy)
{
    return proxy->enqueued_count == 0 && proxy->unreleased_count == 0;
}

/* ---- thread.c ---- */

void *proxy_serve(void *argument);
void proxy_wake(proxy_t *proxy);

/* Under the engine's lock: takes a batch out of the table and its list. */
void proxy_forget(proxy_t *proxy, batch_t *batch);

/* It calls the driver, so not under the engine's lock. */
void proxy_free_batches(proxy_t *proxy, batch_list_t *list);
