/* A schedule is the programs that one call runs, in order: an optional vote, then the call's own
 * program or its zero-copy one, then an optional barrier. A plain call has one entry. The engine
 * and the checker both walk it with a cursor. */
#pragma once

#include <tutti/ec.h>

#include "base/hash.h"
#include "lower/program.h"

typedef enum {
    SCHEDULE_CALL,
    SCHEDULE_VOTE,
    SCHEDULE_ZERO_COPY,
    SCHEDULE_BARRIER,
    SCHEDULE_KINDS
} schedule_kind_t;

typedef struct {
    const program_t *program; /* NULL ends the schedule */
    tutti_kernel_fn kernel;
    schedule_kind_t kind;
    bool fitted; /* the interpreter has made room for the program */
} schedule_entry_t;

typedef struct {
    schedule_entry_t entries[SCHEDULE_KINDS + 1];
} schedule_t;

/* What a schedule is made of; it only points to them. All but `call` may be NULL. */
typedef struct {
    /* An in-place allreduce of one byte by TUTTI_BAND. All ranks have it, or none. It may be an
     * empty program until the team starts to vote, and calls that start before then skip it. */
    const program_t *vote;
    const program_t *call;
    const program_t *zero_copy; /* runs if all vote for it; a rank that lacks it votes against */
    const program_t *barrier;   /* all ranks have it, or none */
    tutti_kernel_fn vote_kernel, call_kernel;
} schedule_parts_t;

void schedule_init(schedule_t *schedule, const schedule_parts_t *parts);

/* One run of a schedule. It must not move, since the vote is reduced in it. */
typedef struct {
    schedule_entry_t *entry;
    uint8_t vote; /* this rank's, and after SCHEDULE_VOTE the team's */
} cursor_t;

static inline void cursor_start(cursor_t *cursor, schedule_t *schedule)
{
    cursor->entry = schedule->entries;
    if (__builtin_expect(cursor->entry->kind == SCHEDULE_VOTE, 0) &&
        cursor->entry->program->tiles == 0)
        cursor->entry++;
}

/* At SCHEDULE_VOTE, before it runs. `shared`: the peers can map both of this rank's buffers. */
void cursor_cast_vote(cursor_t *cursor, bool shared);

/* What a program is run on. */
typedef struct {
    const void *src;
    void *dst;
    uint64_t signature;
} operands_t;

/* The current entry's, given the call's. No entry takes the messages of another. */
static inline operands_t cursor_operands(cursor_t *cursor, operands_t call)
{
    if (cursor->entry->kind == SCHEDULE_VOTE)
        return (operands_t){&cursor->vote, &cursor->vote, hash_mix(call.signature, SCHEDULE_VOTE)};
    if (cursor->entry->kind == SCHEDULE_BARRIER)
        return (operands_t){NULL, NULL, ~call.signature};
    return call;
}

bool cursor_choose_next(cursor_t *cursor);

/* Once the current entry has ended. False: the call is over. */
static inline bool cursor_next(cursor_t *cursor)
{
    return __builtin_expect(cursor->entry[1].program != NULL, 0) && cursor_choose_next(cursor);
}
