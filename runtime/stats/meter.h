/* A meter counts calls, and divides their time into waiting for peers and moving data. Its owner's
 * lock guards it, but the process's exit reads the totals without. A meter is never freed or reset,
 * so it sums all the teams that have had it. Times are in the recorder's ticks. */
#pragma once

#include <tutti/collectives.h>

#include "health/recorder/recorder.h"

typedef enum { FIGURE_CALLS, FIGURE_BYTES, FIGURE_WAITING, FIGURE_MOVING, FIGURES } figure_t;

/* What a team that gets no further is waiting for. */
typedef enum { STALLED_BY_PEER, STALLED_BY_COPY, STALLED_BY_PROGRAM } stall_cause_t;

/* Waits, or pauses, that are too long to be the mere latency of a call. In seconds. */
typedef struct {
    _Atomic uint64_t count;
    _Atomic double total, squares, longest;
} long_spans_t;

typedef struct meter {
    _Atomic uint64_t totals[TUTTI_MAX_COLLECTIVES][FIGURES];
    long_spans_t long_waits, long_pauses;
    _Atomic double run_delay; /* the seconds between calls in which the main thread lacked a core */
    _Atomic uint64_t first_tick, last_tick; /* its first call's start, or 0; its last one's end */

    uint64_t tick;            /* time up to here is accounted for */
    uint64_t waiting, moving; /* since a call last ended; the next to end takes them */
    uint64_t unwatched;       /* the time before this step, if it has not been counted */
    bool in_step;             /* the owner is moving data, or trying to */
    bool is_awaited;          /* time counts as if there were a waiter */
    stall_cause_t cause;

    /* Time between steps counts only while a thread waits. These need no lock. */
    _Atomic int waiters;
    _Atomic uint64_t waited_from;

    struct meter *next;
} meter_t;

/* Whether the calls that this thread starts are the program's own. */
extern _Thread_local bool meter_ignores_thread;

/* It has one writer, and so needs no atomic addition. */
static inline void meter_add(_Atomic uint64_t *total, uint64_t amount)
{
    atomic_store_explicit(total, atomic_load_explicit(total, memory_order_relaxed) + amount,
                          memory_order_relaxed);
}

/* A pause is the program's own time between two starts or ends of calls, of whichever meters. */
void meter_forget_pauses(void);

void meter_start_call(meter_t *meter, tutti_collective_t collective, uint64_t tick);
void meter_end_call(meter_t *meter, tutti_collective_t collective, size_t bytes);
/* Of a call that was not counted, whose time is dropped. */
void meter_skip_call(meter_t *meter);

/* Accounts for the time since the last step. */
void meter_catch_up(meter_t *meter, uint64_t tick);
/* The step has found that nothing came meanwhile, so that time counts even without a waiter. */
void meter_count_unwatched(meter_t *meter);
/* Accounts for a step since then. `waits`: the thread that took it has nothing else to do. */
void meter_end_step(meter_t *meter, uint64_t tick, bool moved, bool waits);

void meter_enter_wait(meter_t *meter);
void meter_leave_wait(meter_t *meter);
