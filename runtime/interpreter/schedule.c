/* Puts a schedule together, starts its entries, and lets the vote choose between a call's two
 * programs. */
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
    schedule->src_bytes = parts->src_bytes;
    schedule->dst_bytes = parts->dst_bytes;
}

/* Tiles must be alike on all ranks, so one rank that cannot run the zero-copy program stops all. */
static bool votes_for(const cursor_t *cursor, memory_manager_t *memory)
{
    const buffer_range_t buffers[] = {{cursor->operands.src, cursor->schedule->src_bytes, NULL},
                                      {cursor->operands.dst, cursor->schedule->dst_bytes, NULL}};

    return cursor->entry[2].kind == SCHEDULE_ZERO_COPY &&
           attributes_find_shared(&memory->shared, &memory->contexts.host, buffers);
}

/* No entry takes the messages of another. */
tutti_status_t cursor_start_entry(cursor_t *cursor, interpreter_t *interpreter)
{
    schedule_entry_t *entry = cursor->entry;
    buffer_attributes_t *attributes = cursor->attributes;
    operands_t operands = cursor->operands;
    tutti_kernel_fn kernel = entry->kernel;

    if (entry->kind == SCHEDULE_VOTE) {
        cursor->vote = votes_for(cursor, interpreter->memory);
        operands =
            (operands_t){&cursor->vote, &cursor->vote, hash_mix(operands.signature, SCHEDULE_VOTE)};
    } else if (entry->kind == SCHEDULE_BARRIER) {
        operands = (operands_t){NULL, NULL, ~operands.signature};
    } else if (entry->kind == SCHEDULE_ZERO_COPY) {
        attributes = &interpreter->memory->shared;
    } else if (attributes->device) {
        TRY(attributes_await_stream(attributes));
        kernel = attributes->kernel;
    }
    TRY(interpreter_start(interpreter, entry->program, kernel, &operands, attributes));
    entry->restarts = entry->kind == SCHEDULE_CALL && program_is_plain(entry->program);
    return TUTTI_OK;
}

bool cursor_next_entry(cursor_t *cursor)
{
    schedule_entry_t *next = cursor->entry + 1;

    if (cursor->entry->kind == SCHEDULE_VOTE ? cursor->vote : next->kind == SCHEDULE_ZERO_COPY)
        next++;
    if (next->program)
        cursor->entry = next;
    return next->program != NULL;
}
