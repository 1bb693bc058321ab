/* A meter's arithmetic. */
#include "stats/meter.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "stats/stats.h"

#define LONG_SPAN_SECONDS 100e-6
#define RUN_DELAY_READ_AFTER_SECONDS 500e-6 /* since reading it takes some microseconds */

_Thread_local bool meter_ignores_thread;
static _Atomic uint64_t latest_event;
static _Atomic int64_t latest_run_delay;

/* Cores' counters may differ by a little. */
static uint64_t take_ticks(meter_t *meter, uint64_t until)
{
    uint64_t from = meter->tick;

    meter->tick = until;
    return until > from ? until - from : 0;
}

static void add_stall(meter_t *meter, uint64_t ticks)
{
    meter->waiting += meter->cause == STALLED_BY_PEER ? ticks : 0;
    meter->moving += meter->cause == STALLED_BY_COPY ? ticks : 0;
}

void meter_catch_up(meter_t *meter, uint64_t tick)
{
    uint64_t watched_from = meter->is_awaited ? 0 : meter->waiters > 0 ? meter->waited_from : tick;

    meter->unwatched = take_ticks(meter, MIN(MAX(meter->tick, watched_from), tick));
    add_stall(meter, take_ticks(meter, tick));
}

void meter_count_unwatched(meter_t *meter)
{
    add_stall(meter, meter->unwatched);
}

void meter_end_step(meter_t *meter, uint64_t tick, bool moved, bool waits)
{
    uint64_t ticks = take_ticks(meter, tick);

    if (moved)
        meter->moving += ticks;
    else if (waits || meter->is_awaited || meter->waiters > 0)
        add_stall(meter, ticks);
}

/* The time is stored first, since whoever sees a waiter reads it. */
void meter_enter_wait(meter_t *meter)
{
    if (meter->waiters == 0)
        atomic_store_explicit(&meter->waited_from, recorder_tick(), memory_order_relaxed);
    meter->waiters++;
}

void meter_leave_wait(meter_t *meter)
{
    meter->waiters--;
}

/* How long the main thread has been ready to run without a core, in nanoseconds; 0 if the kernel
 * does not say. */
static int64_t read_run_delay(void)
{
    int file = open("/proc/self/schedstat", O_RDONLY | O_CLOEXEC);
    char text[128] = "";
    const char *second =
        file >= 0 && read(file, text, sizeof text - 1) > 0 ? strchr(text, ' ') : NULL;

    if (file >= 0)
        close(file);
    return second ? strtoll(second, NULL, 10) : 0;
}

void meter_forget_pauses(void)
{
    latest_event = 0;
}

static void note_span(long_spans_t *spans, double seconds)
{
    if (seconds < LONG_SPAN_SECONDS)
        return;
    spans->count++;
    spans->total = spans->total + seconds;
    spans->squares = spans->squares + seconds * seconds;
    if (seconds > spans->longest)
        spans->longest = seconds;
}

/* The time since the last event is a pause, but for what was `in_call`, and for lack of a core. */
__attribute__((noinline)) static void note_gap(meter_t *meter, uint64_t ticks, uint64_t in_call)
{
    double unit = stats_tick_seconds(), gap = (double)ticks * unit;
    double pause = gap - (double)in_call * unit;

    if (gap >= RUN_DELAY_READ_AFTER_SECONDS) {
        int64_t run_delay = read_run_delay();
        double delay = (double)(run_delay - atomic_exchange(&latest_run_delay, run_delay)) / SECOND;

        delay = MAX(MIN(delay, pause), 0);
        meter->run_delay = meter->run_delay + delay;
        pause -= delay;
    }
    note_span(&meter->long_pauses, pause);
}

/* A call starts or ends. That is noted to within a moment, so that threads seldom write here. */
static inline void note_event(meter_t *meter, uint64_t tick, uint64_t in_call)
{
    uint64_t latest = atomic_load_explicit(&latest_event, memory_order_relaxed);

    if (tick < latest + MOMENT_TICKS)
        return;
    atomic_store_explicit(&latest_event, tick, memory_order_relaxed);
    if (latest == 0)
        latest_run_delay = read_run_delay();
    else
        note_gap(meter, tick - latest, in_call);
}

void meter_start_call(meter_t *meter, tutti_collective_t collective, uint64_t tick)
{
    note_event(meter, tick, 0);
    meter_add(&meter->totals[collective][FIGURE_CALLS], 1);
    if (atomic_load_explicit(&meter->first_tick, memory_order_relaxed) == 0)
        meter->first_tick = tick;
}

void meter_end_call(meter_t *meter, tutti_collective_t collective, size_t bytes)
{
    _Atomic uint64_t *totals = meter->totals[collective];

    if (meter->in_step)
        meter_end_step(meter, recorder_tick(), true, false);
    else
        meter_catch_up(meter, recorder_tick());
    meter_add(&totals[FIGURE_BYTES], bytes);
    meter_add(&totals[FIGURE_WAITING], meter->waiting);
    meter_add(&totals[FIGURE_MOVING], meter->moving);
    atomic_store_explicit(&meter->last_tick, meter->tick, memory_order_relaxed);
    note_event(meter, meter->tick, meter->waiting + meter->moving);
    if (meter->waiting > MOMENT_TICKS)
        note_span(&meter->long_waits, (double)meter->waiting * stats_tick_seconds());
    meter->waiting = meter->moving = 0;
}

void meter_skip_call(meter_t *meter)
{
    meter->tick = recorder_tick();
    meter->waiting = meter->moving = 0;
}
