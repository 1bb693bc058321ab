/* Puts a schedule together, and lets the vote choose between a call's two programs. */
#include "interpreter/schedule.h"

void schedule_init(schedule_t *schedule, const schedule_parts_t *parts)
{
    const schedule_entry_t all[] = {
        {parts->vote, parts->vote_kernel, .kind = SCHEDULE_VOTE},
        {parts->call, parts->call_kernel, .kind = SCHEDULE_CALL},
        {parts->vote ? parts->zero_copy : NULL, parts->call_kernel, .kind = SCHEDULE_ZERO_COPY},
        {parts->barrier, NULL, .kind = SCHEDULE_BARRIER}};
    schedule_entry_t *entry = schedule->entries;

    for (size_t i = 0; i < COUNT_OF(all); i++)
        if (all[i].program)
            *entry++ = all[i];
    *entry = (schedule_entry_t){0};
}

/* Tiles must be alike on all ranks, so one rank that cannot run the zero-copy program stops all. */
void cursor_cast_vote(cursor_t *cursor, bool shared)
{
    cursor->vote = shared && cursor->entry[2].kind == SCHEDULE_ZERO_COPY;
}

bool cursor_choose_next(cursor_t *cursor)
{
    schedule_entry_t *next = cursor->entry + 1;

    if (cursor->entry->kind == SCHEDULE_VOTE ? cursor->vote : next->kind == SCHEDULE_ZERO_COPY)
        next++;
    if (next->program)
        cursor->entry = next;
    return next->program != NULL;
}
