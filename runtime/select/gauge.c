/* A link counts as slow only if messages keep both ends waiting for longer than an empty one does,
 * so neither a busy machine nor a long way makes it so. A shaper lets a burst pass at full speed,
 * and therefore it counts as fast only once it is well ahead of a slow one. */
#include "select/gauge.h"

#include <sys/param.h>

#include "base/array.h"
#include "base/clock.h"

#define JITTER (160 * MICROSECOND) /* as from a card's coalescing of interrupts */
#define STALL (1500 * MICROSECOND) /* more than the ends need for any message */
#define MOST_WAY (2 * MILLISECOND) /* the time that latency alone may take */

enum {
    EMPTY_TRIPS = 5, /* the first also connects */
    MOST_TRIPS = 128,
    MOST_STALLS = 16,
    GIGABIT_BYTE_NS = 8,
    LEAST_BYTES = 2 << 10,
    BURST_BYTES = 320 << 10,
    /* The message that ends a burst crosses at the link's rate, which may be low. */
    MOST_BYTES_IN_BURST = 32 << 10,
    ENOUGH_LEAD = 448 << 10,
    MOST_PASSED = 2 << 20, /* for cores that gain no lead */
};

/* No usual link is near a limit. Beyond the last, a core's work hides the link. */
static const struct {
    double limit;
    int64_t rate;
} classes[] = {{35e6, 10000000}, {350e6, 100000000}, {1.4e9, 1000000000}};

gauge_t gauge_begin(void)
{
    return (gauge_t){.bytes = 1, .rate = TUTTI_FOREVER, .latency = TUTTI_FOREVER};
}

/* By the median, since the first message was partly in the burst, and one may have met a stall. */
static int64_t rate_class(const double byte_ns[GAUGE_EVIDENCE])
{
    double median = MAX(MIN(byte_ns[0], byte_ns[1]), MIN(MAX(byte_ns[0], byte_ns[1]), byte_ns[2]));

    for (size_t i = 0; i < COUNT_OF(classes); i++)
        if (8e9 / median < classes[i].limit)
            return classes[i].rate;
    return TUTTI_FOREVER;
}

/* The next message is as long as shows the same clearly, and no longer. */
static void take_held(gauge_t *gauge, int64_t elapsed, int64_t delay, int64_t margin)
{
    double next = 3 * (double)gauge->bytes * (double)margin / (double)delay;

    gauge->byte_ns[gauge->evidence++] = (double)(elapsed - gauge->latency) / (double)gauge->bytes;
    gauge->bytes = (size_t)MIN(MAX(next, LEAST_BYTES), GAUGE_MOST_BYTES);
    if (gauge->evidence == GAUGE_EVIDENCE) {
        gauge->rate = rate_class(gauge->byte_ns);
        gauge->bytes = 0;
    }
}

/* Where every trip has met a stall, the latency is the stalls' and not the way's. */
static bool is_far(const gauge_t *gauge)
{
    return (gauge->trips - EMPTY_TRIPS) * MIN(gauge->latency, gauge->longest_way) >= MOST_WAY;
}

/* During a stall a shaper saves up for another burst. */
static void take_passed(gauge_t *gauge, int64_t elapsed, int64_t margin, bool stalled)
{
    size_t most_in_burst = (size_t)(MOST_BYTES_IN_BURST * margin / JITTER);

    gauge->lead = MAX(gauge->lead + (int64_t)gauge->bytes - elapsed / GIGABIT_BYTE_NS, 0);
    gauge->stalls += stalled;
    gauge->passed = stalled ? 0 : gauge->passed + gauge->bytes;
    gauge->evidence -= gauge->evidence > 0 && !stalled;
    gauge->bytes = MIN(2 * gauge->bytes, GAUGE_MOST_BYTES);
    if (gauge->passed < BURST_BYTES)
        gauge->bytes = MIN(gauge->bytes, most_in_burst);
    if (gauge->evidence == 0 && (gauge->lead >= ENOUGH_LEAD || gauge->passed >= MOST_PASSED ||
                                 gauge->stalls >= MOST_STALLS || is_far(gauge)))
        gauge->bytes = 0;
}

/* A message travels on while an end is busy or without a core. Were all of that time taken off, one
 * stall would hide the latency, and every later message would seem to be held back. */
void gauge_take(gauge_t *gauge, int64_t elapsed, int64_t at_ends)
{
    gauge->latency = MIN(gauge->latency, MAX(elapsed - MIN(at_ends, JITTER / 2), 0));

    int64_t delay = elapsed - at_ends - gauge->latency, margin = JITTER + gauge->latency;
    bool stalled = at_ends > STALL;

    if (gauge->trips > 0 && gauge->trips < EMPTY_TRIPS)
        gauge->longest_way = MAX(gauge->longest_way, elapsed - at_ends);
    if (++gauge->trips <= EMPTY_TRIPS)
        gauge->bytes = gauge->trips < EMPTY_TRIPS ? 1 : 4 * LEAST_BYTES;
    else if (gauge->trips == MOST_TRIPS)
        gauge->bytes = 0;
    else if (delay > margin && (!stalled || delay > at_ends))
        take_held(gauge, elapsed, delay, margin);
    else
        take_passed(gauge, elapsed, margin, stalled);
}
