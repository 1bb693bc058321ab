/* A schedule is the programs that one call runs, in order: an optional vote; the call's own program
 * or one that lends its buffers; at the end of a trial, the timings; and an optional barrier. A
 * plain call has one entry. The engine and the checker both walk it with a cursor. */
#pragma once

#include "base/report.h"
#include "interpreter/interpreter.h"
#include "interpreter/trial.h"

typedef enum {
    SCHEDULE_CALL,
    SCHEDULE_VOTE,
    SCHEDULE_BY_REFERENCE,
    SCHEDULE_TIMINGS,
    SCHEDULE_BARRIER,
    SCHEDULE_KINDS
} schedule_kind_t;

typedef struct {
    const program_t *program; /* NULL ends the schedule */
    tutti_kernel_fn kernel;
    schedule_kind_t kind;
    bool ends_call; /* nothing is left to do after it */
    bool restarts;  /* it is the call's own, is plain, and has been started before */
} schedule_entry_t;

typedef struct {
    schedule_entry_t entries[SCHEDULE_KINDS + 1];
    size_t src_bytes, dst_bytes;
    trial_t *trial;
} schedule_t;

/* What a schedule is made of; it only points to them. All but `call` may be NULL. */
typedef struct {
    /* An in-place allreduce of one byte by TUTTI_BAND. All ranks have it, or none. It may be an
     * empty program until the team starts to vote, and calls that start before then skip it. */
    const program_t *vote;
    const program_t *call;
    /* It runs if all vote for it, and a rank that lacks it votes against; or as the trial says. */
    const program_t *by_reference;
    const program_t *barrier;                 /* all ranks have it, or none */
    tutti_kernel_fn vote_kernel, call_kernel; /* the host's */
    size_t src_bytes, dst_bytes;              /* of the call's buffers */

    /* In place of a vote. All ranks have these two and `by_reference`, or none. */
    trial_t *trial;
    const program_t *timings; /* an in-place allreduce of a timings_t, by trial_fold */
} schedule_parts_t;

void schedule_init(schedule_t *schedule, const schedule_parts_t *parts);

/* One run of a schedule. It must not move, since the vote is reduced in it. */
typedef struct {
    schedule_t *schedule;
    schedule_entry_t *entry;
    operands_t operands;
    buffer_attributes_t *attributes;
    bool running; /* the interpreter is on that entry */
    uint8_t vote; /* this rank's, and after SCHEDULE_VOTE the team's */
} cursor_t;

/* The call's program has been lowered for `attributes`, which stay in place. */
static inline void cursor_start(cursor_t *cursor, schedule_t *schedule, operands_t operands,
                                buffer_attributes_t *attributes)
{
    *cursor = (cursor_t){schedule, schedule->entries, operands, attributes, false, 0};
    if (__builtin_expect(cursor->entry->kind == SCHEDULE_VOTE, 0) &&
        cursor->entry->program->tiles == 0)
        cursor->entry++;
}

/* The slow parts of cursor_advance. The second gives false at the end of the schedule. */
tutti_status_t cursor_start_entry(cursor_t *cursor, interpreter_t *interpreter);
bool cursor_next_entry(cursor_t *cursor, const interpreter_t *interpreter);

/* As interpreter_advance, for the whole schedule. Where it stops and is not `running`, the caller's
 * stream has work that comes first. */
__attribute__((always_inline)) static inline tutti_status_t
cursor_advance(cursor_t *cursor, interpreter_t *interpreter)
{
    do {
        const schedule_entry_t *entry = cursor->entry;

        if (!cursor->running && __builtin_expect(entry->restarts, 1))
            interpreter_restart(interpreter, entry->program, entry->kernel, &cursor->operands);
        else if (!cursor->running)
            TRY(cursor_start_entry(cursor, interpreter));
        cursor->running = true;
        TRY(interpreter_advance(interpreter));
        cursor->running = false;
    } while (__builtin_expect(!cursor->entry->ends_call, 0) &&
             cursor_next_entry(cursor, interpreter));
    return TUTTI_OK;
}
