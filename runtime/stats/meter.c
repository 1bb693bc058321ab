/* A meter's arithmetic. */
#include "stats/meter.h"

#include <sched.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "stats/stats.h"

#define LONG_WAIT_SECONDS 100e-6

_Thread_local bool meter_ignores_thread;
_Atomic uint64_t meter_longest_pause;
static _Atomic uint64_t latest_event;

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

/* A yield that is over in a moment has found no taker. */
void meter_yield(meter_t *meter)
{
    uint64_t before = recorder_tick();

    sched_yield();

    int64_t ticks = (int64_t)(recorder_tick() - before);
    if (ticks > MOMENT_TICKS && syscall(SYS_gettid) == getpid())
        meter_add(&meter->yielded, (uint64_t)ticks);
}

void meter_forget_pauses(void)
{
    meter_longest_pause = latest_event = 0;
}

/* Returns the time since the last one, to within a moment, so that threads seldom write here. */
static uint64_t note_event(uint64_t tick)
{
    uint64_t latest = atomic_load_explicit(&latest_event, memory_order_relaxed);

    if (tick < latest + MOMENT_TICKS)
        return 0;
    atomic_store_explicit(&latest_event, tick, memory_order_relaxed);
    return latest > 0 ? tick - latest : 0;
}

void meter_start_call(meter_t *meter, tutti_collective_t collective, uint64_t tick)
{
    uint64_t pause = note_event(tick);

    if (pause > meter_longest_pause)
        meter_longest_pause = pause;
    meter_add(&meter->totals[collective][FIGURE_CALLS], 1);
    if (atomic_load_explicit(&meter->first_tick, memory_order_relaxed) == 0)
        meter->first_tick = tick;
}

static void note_wait(long_waits_t *waits, double seconds)
{
    if (seconds < LONG_WAIT_SECONDS)
        return;
    waits->count++;
    waits->total = waits->total + seconds;
    waits->squares = waits->squares + seconds * seconds;
    if (seconds > waits->longest)
        waits->longest = seconds;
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
    note_event(meter->tick);
    if (meter->waiting > MOMENT_TICKS)
        note_wait(&meter->long_waits, (double)meter->waiting * stats_tick_seconds());
    meter->waiting = meter->moving = 0;
}

void meter_skip_call(meter_t *meter)
{
    meter->tick = recorder_tick();
    meter->waiting = meter->moving = 0;
}
