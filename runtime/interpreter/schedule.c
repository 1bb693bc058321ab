/* Puts a schedule together, starts its entries, and lets the vote or the trial choose between a
 * call's two programs. */
#include "interpreter/schedule.h"

void schedule_init(schedule_t *schedule, const schedule_parts_t *parts)
{
    const program_t *by_reference = parts->vote || parts->trial ? parts->by_reference : NULL;
    const schedule_entry_t all[] = {
        {parts->vote, parts->vote_kernel, .kind = SCHEDULE_VOTE},
        {parts->call, parts->call_kernel, .kind = SCHEDULE_CALL},
        {by_reference, parts->call_kernel, .kind = SCHEDULE_BY_REFERENCE},
        {parts->trial ? parts->timings : NULL, trial_fold, .kind = SCHEDULE_TIMINGS},
        {parts->barrier, NULL, .kind = SCHEDULE_BARRIER}};
    schedule_entry_t *entry = schedule->entries;

    for (size_t i = 0; i < COUNT_OF(all); i++)
        if (all[i].program)
            *entry++ = all[i];
    entry[-1].ends_call = entry[-1].kind != SCHEDULE_TIMINGS;
    *entry = (schedule_entry_t){0};
    schedule->src_bytes = parts->src_bytes;
    schedule->dst_bytes = parts->dst_bytes;
    schedule->trial = parts->trial;
}

static bool find_shared(const cursor_t *cursor, memory_manager_t *memory)
{
    const buffer_range_t buffers[] = {{cursor->operands.src, cursor->schedule->src_bytes, NULL},
                                      {cursor->operands.dst, cursor->schedule->dst_bytes, NULL}};

    return attributes_find_shared(&memory->shared, &memory->contexts.host, buffers);
}

/* Tiles must be alike on all ranks, so one rank that cannot lend shared buffers stops all. */
static tutti_status_t start_vote(cursor_t *cursor, interpreter_t *interpreter)
{
    const schedule_entry_t *entry = cursor->entry;
    operands_t operands = {&cursor->vote, &cursor->vote,
                           .signature = hash_mix(cursor->operands.signature, SCHEDULE_VOTE)};

    cursor->vote =
        entry[2].kind == SCHEDULE_BY_REFERENCE && find_shared(cursor, interpreter->memory);
    return interpreter_start(interpreter, entry->program, entry->kernel, &operands, NULL);
}

static tutti_status_t take_way(cursor_t *cursor, interpreter_t *interpreter, trial_t *trial)
{
    /* So that only the first of a program's equal calls allocates. */
    TRY(interpreter_reserve(interpreter, cursor->entry[1].program, cursor->attributes));
    TRY(interpreter_reserve(interpreter, cursor->entry[2].program, cursor->attributes));
    cursor->entry += trial_way(trial) == TRIAL_REFERENCES;
    if (trial_is_running(trial)) {
        interpreter->memory->importer.refused = false;
        trial_start_call(trial, trial_now(trial));
    }
    return TUTTI_OK;
}

/* True: the timings follow. */
static bool ends_trial(trial_t *trial, const interpreter_t *interpreter)
{
    if (trial_is_running(trial))
        return trial_end_call(trial, trial_now(trial), interpreter->memory->importer.refused);
    trial_skip_call(trial);
    return false;
}

static tutti_status_t start_call(cursor_t *cursor, interpreter_t *interpreter)
{
    trial_t *trial = cursor->schedule->trial;
    buffer_attributes_t *attributes = cursor->attributes;
    operands_t operands = cursor->operands;

    if (attributes->device)
        TRY(attributes_await_stream(attributes));
    if (trial)
        TRY(take_way(cursor, interpreter, trial));

    schedule_entry_t *entry = cursor->entry;
    tutti_kernel_fn kernel = attributes->device ? attributes->kernel : entry->kernel;

    if (entry->kind == SCHEDULE_BY_REFERENCE)
        operands.signature = hash_mix(operands.signature, SCHEDULE_BY_REFERENCE);
    if (!attributes->device && entry->program->memory.mappable) {
        if (cursor->schedule->entries->kind != SCHEDULE_VOTE)
            find_shared(cursor, interpreter->memory);
        attributes = &interpreter->memory->shared;
    }
    TRY(interpreter_start(interpreter, entry->program, kernel, &operands, attributes));
    interpreter->keeps_in_cache =
        trial && trial->rules.tries_streaming && trial_way(trial) == TRIAL_SLOTS;
    entry->restarts = !trial && entry->kind == SCHEDULE_CALL && program_is_plain(entry->program);
    return TUTTI_OK;
}

/* No entry takes the messages of another. */
tutti_status_t cursor_start_entry(cursor_t *cursor, interpreter_t *interpreter)
{
    const schedule_entry_t *entry = cursor->entry;
    operands_t operands = {.signature = hash_mix(cursor->operands.signature, entry->kind)};

    if (entry->kind == SCHEDULE_VOTE)
        return start_vote(cursor, interpreter);
    if (entry->kind == SCHEDULE_CALL || entry->kind == SCHEDULE_BY_REFERENCE)
        return start_call(cursor, interpreter);
    if (entry->kind == SCHEDULE_TIMINGS)
        operands.src = operands.dst = &cursor->schedule->trial->timings;
    return interpreter_start(interpreter, entry->program, entry->kernel, &operands, NULL);
}

bool cursor_next_entry(cursor_t *cursor, const interpreter_t *interpreter)
{
    schedule_kind_t kind = cursor->entry->kind;
    schedule_entry_t *next = cursor->entry + 1;
    trial_t *trial = cursor->schedule->trial;

    if (kind == SCHEDULE_VOTE ? cursor->vote : next->kind == SCHEDULE_BY_REFERENCE)
        next++;
    if (kind == SCHEDULE_TIMINGS)
        trial_decide(trial);
    else if (trial && !ends_trial(trial, interpreter))
        next++;
    if (next->program)
        cursor->entry = next;
    return next->program != NULL;
}
