/* The flight recorder: a team's latest collectives, and its latest sends and receives, in two
 * rings. One thread at a time writes, and any may read meanwhile, without a lock. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <tutti/component.h>

#include "health/recorder/shapes.h"
#include "health/recorder/sites.h"

/* A call as ranks compare it, and as messages describe it. What does not apply is 0. */
typedef struct {
    uint8_t collective, dtype, op, memory;
    int32_t root; /* or the peer of a send or recv */
    /* Of a v form: the sum of the counts, but 0 for alltoallv. Of gatherv and scatterv: the rank's
     * own, which alone is not compared. */
    uint64_t count;
    /* A hash of allgatherv's or reduce_scatterv's counts, or the tag of a message. With a user's op
     * the upper half is that op's identity. */
    uint64_t detail;
} summary_t;

typedef struct {
    uint64_t number;    /* from 1, in each ring */
    uint64_t signature; /* a collective's; for a recv that has ended, the rank that sent */
    summary_t summary;
    uint64_t started, ended; /* in ticks; `ended` is 0 while it runs */
    int64_t status;
} record_t;

enum { RECORD_WORDS = sizeof(record_t) / sizeof(uint64_t) };

#define RECORD_WORD(field) (offsetof(record_t, field) / sizeof(uint64_t))

/* A slot's number is 0 while it is being rewritten. */
typedef struct {
    _Alignas(64) _Atomic uint64_t words[RECORD_WORDS];
} record_slot_t;

typedef struct {
    uint64_t number;
    shapes_t shapes;
} shapes_slot_t;

/* The number is 0 while it is being rewritten. */
typedef struct {
    _Atomic uint64_t number;
    _Atomic(const char *) site;
} site_slot_t;

/* Hears of each record that starts, before its call sends anything. */
typedef void (*observer_fn)(void *context, const summary_t *summary);

typedef struct {
    record_slot_t *slots;
    shapes_slot_t *shapes; /* one for each slot, once a call has had any; under `counts_lock` */
    site_slot_t *_Atomic sites; /* likewise, but without a lock */
    uint64_t mask;
    _Atomic uint64_t started;      /* the newest number */
    _Atomic uint64_t ended;        /* how many */
    _Atomic(observer_fn) observer; /* or NULL */
    _Atomic bool has_failures;     /* a call or message has ended with an error */
    void *_Atomic context;         /* the observer's */
} record_ring_t;

typedef struct {
    _Atomic uint64_t sent, received; /* messages that were started, and that have arrived */
} message_counts_t;

typedef struct recorder {
    record_ring_t calls, messages;
    _Atomic uint64_t finished; /* collectives that have succeeded */
    int size;
    message_counts_t *traffic; /* by peer */

    /* The counts of the latest v forms: for each a number, and two arrays. */
    pthread_mutex_t counts_lock;
    uint64_t *counts;
    size_t counts_kept, counts_written;

    uint64_t first_tick;
    int64_t first_time;
} recorder_t;

/* `length` is rounded up to a power of two. False: out of memory; recorder_free follows anyhow. */
bool recorder_init(recorder_t *recorder, int size, size_t length);
void recorder_free(recorder_t *recorder);

/* From now on, for calls and messages alike. Any thread may set it. */
static inline void recorder_observe(recorder_t *recorder, observer_fn observer, void *context)
{
    recorder->calls.context = recorder->messages.context = context;
    recorder->calls.observer = recorder->messages.observer = observer;
}

/* So many ticks last some microseconds at most. */
#if defined(__aarch64__)
enum { MOMENT_TICKS = 256 };
#else
enum { MOMENT_TICKS = 16384 };
#endif

/* The cycle counter, which is several times cheaper to read than the clock. */
static inline uint64_t recorder_tick(void)
{
#if defined(__x86_64__)
    return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
    uint64_t tick;

    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(tick));
    return tick;
#else
    return (uint64_t)tutti_now();
#endif
}

/* ---- Writing ---- */

static inline void record_store(record_slot_t *slot, size_t word, uint64_t value)
{
    atomic_store_explicit(&slot->words[word], value, memory_order_release);
}

/* Returns the record's number. */
static inline uint64_t record_start(record_ring_t *ring, const summary_t *summary,
                                    uint64_t signature, uint64_t tick)
{
    uint64_t number = atomic_load_explicit(&ring->started, memory_order_relaxed) + 1, words[3];
    record_slot_t *slot = &ring->slots[number & ring->mask];

    _Static_assert(sizeof words == sizeof *summary, "a summary is stored word by word");
    memcpy(words, summary, sizeof words);
    record_store(slot, RECORD_WORD(number), 0);
    record_store(slot, RECORD_WORD(signature), signature);
    for (size_t i = 0; i < 3; i++)
        record_store(slot, RECORD_WORD(summary) + i, words[i]);
    record_store(slot, RECORD_WORD(started), tick);
    record_store(slot, RECORD_WORD(ended), 0);
    record_store(slot, RECORD_WORD(number), number);
    atomic_store_explicit(&ring->started, number, memory_order_release);

    if (__builtin_expect(atomic_load_explicit(&ring->observer, memory_order_relaxed) != NULL, 0)) {
        observer_fn observer = ring->observer; /* this load comes before that of the context */

        observer(ring->context, summary);
    }
    return number;
}

/* A `brief` call took no time worth a second look at the counter. Returns the slot, or NULL if a
 * newer record has taken it. */
static inline record_slot_t *record_end(record_ring_t *ring, uint64_t number, tutti_status_t status,
                                        bool brief)
{
    record_slot_t *slot = &ring->slots[number & ring->mask];

    atomic_store_explicit(&ring->ended,
                          atomic_load_explicit(&ring->ended, memory_order_relaxed) + 1,
                          memory_order_relaxed);
    if (status != TUTTI_OK)
        atomic_store_explicit(&ring->has_failures, true, memory_order_relaxed);
    if (atomic_load_explicit(&slot->words[RECORD_WORD(number)], memory_order_relaxed) != number)
        return NULL;
    record_store(slot, RECORD_WORD(status), (uint64_t)(int64_t)status);
    record_store(
        slot, RECORD_WORD(ended),
        brief ? atomic_load_explicit(&slot->words[RECORD_WORD(started)], memory_order_relaxed)
              : recorder_tick());
    return slot;
}

/* `counts` has `size` counts of src, and then as many of dst; those of a lone block are 0. */
void recorder_keep_counts(recorder_t *recorder, uint64_t number, const size_t *counts);

/* For the call, or the message, that starts next. */
void recorder_keep_shapes(recorder_t *recorder, bool message, const shapes_t *shapes);
void record_keep_site(record_ring_t *ring, const char *site);

/* ---- Reading ---- */

/* Whether every call and message that has started has ended. */
static inline bool recorder_is_idle(const recorder_t *recorder)
{
    return recorder->calls.started == recorder->calls.ended &&
           recorder->messages.started == recorder->messages.ended;
}

/* False if the ring does not have that record, yet or any more. */
bool record_read(const record_ring_t *ring, uint64_t number, record_t *record);

/* A v form's counts for `peers` ranks from `first` on. False if they are no longer kept. */
bool recorder_read_counts(recorder_t *recorder, uint64_t number, int first, int peers,
                          uint64_t *src_counts, uint64_t *dst_counts);

/* False if that call or message had none, or they are no longer kept. */
bool recorder_read_shapes(recorder_t *recorder, const record_t *record, shapes_t *shapes);

/* NO_SITE if that record had none, or it is no longer kept. */
const char *record_read_site(const record_ring_t *ring, uint64_t number);

/* Turns ticks into nanoseconds since 1970. */
typedef struct {
    uint64_t tick;
    int64_t time;
    double tick_ns;
} timescale_t;

timescale_t recorder_timescale(const recorder_t *recorder);

static inline int64_t timescale_time(const timescale_t *scale, uint64_t tick)
{
    return scale->time + (int64_t)((double)(int64_t)(tick - scale->tick) * scale->tick_ns);
}
