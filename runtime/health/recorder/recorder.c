/* The recorder's memory, and the reading of it. */
#include "health/recorder/recorder.h"

#include <stdlib.h>
#include <sys/param.h>
#include <time.h>

#include "base/clock.h"
#include "base/types.h"

/* A peer cannot get more than one alltoallv ahead, so a few are enough to tell who differs. */
enum { FEWEST_COUNTS_KEPT = 4, COUNTS_BUDGET = 4096 };

static bool ring_init(record_ring_t *ring, size_t length)
{
    size_t slots = 1;

    while (slots < length)
        slots *= 2;
    ring->mask = slots - 1;
    ring->slots = aligned_alloc(_Alignof(record_slot_t), slots * sizeof *ring->slots);
    return ring->slots != NULL;
}

static void ring_free(record_ring_t *ring)
{
    for (size_t i = 0; ring->shapes && i <= ring->mask; i++)
        free(ring->shapes[i].shapes.items);
    free(ring->shapes);
    free(ring->sites);
    free(ring->slots);
}

bool recorder_init(recorder_t *recorder, int size, size_t length)
{
    *recorder = (recorder_t){
        .size = size,
        .traffic = calloc((size_t)size, sizeof(message_counts_t)),
        .counts_lock = PTHREAD_MUTEX_INITIALIZER,
        .counts_kept = MIN(length, MAX(COUNTS_BUDGET / (size_t)size, FEWEST_COUNTS_KEPT)),
        .first_tick = recorder_tick(),
        .first_time = tutti_now(),
    };
    return ring_init(&recorder->calls, length) && ring_init(&recorder->messages, length) &&
           recorder->traffic;
}

void recorder_free(recorder_t *recorder)
{
    ring_free(&recorder->calls);
    ring_free(&recorder->messages);
    free(recorder->traffic);
    free(recorder->counts);
}

/* Only slots up to `started` are ever read, so the ring needs no clearing. */
bool record_read(const record_ring_t *ring, uint64_t number, record_t *record)
{
    const record_slot_t *slot = &ring->slots[number & ring->mask];
    uint64_t words[RECORD_WORDS];

    if (number == 0 || number > atomic_load_explicit(&ring->started, memory_order_acquire))
        return false;
    /* The end is read before what was stored with it, and the number after everything. */
    words[RECORD_WORD(ended)] = atomic_load(&slot->words[RECORD_WORD(ended)]);
    for (size_t i = RECORD_WORDS; i-- > 0;)
        if (i != RECORD_WORD(ended))
            words[i] = atomic_load(&slot->words[i]);
    memcpy(record, words, sizeof *record);
    if (record->ended == 0)
        record->status = TUTTI_IN_PROGRESS;
    return record->number == number;
}

static uint64_t *counts_row(const recorder_t *recorder, size_t index)
{
    return recorder->counts + index * (1 + 2 * (size_t)recorder->size);
}

/* Without memory for them, the counts go unrecorded. */
void recorder_keep_counts(recorder_t *recorder, uint64_t number, const size_t *counts)
{
    size_t length = 2 * (size_t)recorder->size;

    pthread_mutex_lock(&recorder->counts_lock);
    if (!recorder->counts)
        recorder->counts = calloc(recorder->counts_kept * (1 + length), sizeof(uint64_t));
    if (recorder->counts) {
        uint64_t *row = counts_row(recorder, recorder->counts_written++ % recorder->counts_kept);

        row[0] = number;
        for (size_t i = 0; i < length; i++)
            row[1 + i] = counts[i];
    }
    pthread_mutex_unlock(&recorder->counts_lock);
}

bool recorder_read_counts(recorder_t *recorder, uint64_t number, int first, int peers,
                          uint64_t *src_counts, uint64_t *dst_counts)
{
    bool found = false;

    pthread_mutex_lock(&recorder->counts_lock);
    for (size_t i = 0; !found && i < MIN(recorder->counts_written, recorder->counts_kept); i++) {
        const uint64_t *row = counts_row(recorder, i);

        found = row[0] == number;
        if (found) {
            memcpy(src_counts, row + 1 + first, (size_t)peers * sizeof *row);
            memcpy(dst_counts, row + 1 + recorder->size + first, (size_t)peers * sizeof *row);
        }
    }
    pthread_mutex_unlock(&recorder->counts_lock);
    return found;
}

/* Without memory for them, the shapes go unrecorded. */
void recorder_keep_shapes(recorder_t *recorder, bool message, const shapes_t *shapes)
{
    record_ring_t *ring = message ? &recorder->messages : &recorder->calls;
    uint64_t number = ring->started + 1;

    pthread_mutex_lock(&recorder->counts_lock);
    if (!ring->shapes)
        ring->shapes = calloc(ring->mask + 1, sizeof *ring->shapes);
    if (ring->shapes && shapes_copy(&ring->shapes[number & ring->mask].shapes, shapes))
        ring->shapes[number & ring->mask].number = number;
    pthread_mutex_unlock(&recorder->counts_lock);
}

bool recorder_read_shapes(recorder_t *recorder, const record_t *record, shapes_t *shapes)
{
    const record_ring_t *ring = collective_info[record->summary.collective].point_to_point
                                    ? &recorder->messages
                                    : &recorder->calls;

    pthread_mutex_lock(&recorder->counts_lock);
    const shapes_slot_t *slot = ring->shapes ? &ring->shapes[record->number & ring->mask] : NULL;
    bool found = slot && slot->number == record->number && shapes_copy(shapes, &slot->shapes);
    pthread_mutex_unlock(&recorder->counts_lock);
    return found;
}

/* Without memory for them, the sites go unrecorded. */
void record_keep_site(record_ring_t *ring, const char *site)
{
    uint64_t number = ring->started + 1, mask = ring->mask;
    site_slot_t *sites = ring->sites;

    if (!sites)
        ring->sites = sites = calloc(mask + 1, sizeof *sites);
    if (!sites)
        return;
    atomic_store_explicit(&sites[number & mask].number, 0, memory_order_relaxed);
    atomic_store_explicit(&sites[number & mask].site, site, memory_order_release);
    atomic_store_explicit(&sites[number & mask].number, number, memory_order_release);
}

const char *record_read_site(const record_ring_t *ring, uint64_t number)
{
    const site_slot_t *sites = ring->sites;
    const site_slot_t *slot = sites && number > 0 ? &sites[number & ring->mask] : NULL;
    const char *site = slot && slot->number == number ? slot->site : NULL;

    return site && slot->number == number ? site : NO_SITE;
}

timescale_t recorder_timescale(const recorder_t *recorder)
{
    struct timespec wall;
    uint64_t tick = recorder_tick();
    int64_t elapsed = tutti_now() - recorder->first_time;

    clock_gettime(CLOCK_REALTIME, &wall);
    return (timescale_t){tick, wall.tv_sec * SECOND + wall.tv_nsec,
                         (double)elapsed / (double)MAX(tick - recorder->first_tick, 1)};
}
