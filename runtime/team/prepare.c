/* Prepares a call that the cache does not have: its programs, and their schedule. */
#include "team/prepare.h"

#include "base/hash.h"

enum {
    SMALL_BYTES = 16384,
    SINGLE_COPY_BYTES = 32 << 10,
    WRITE_BACK_BYTES = 256 << 10,
    LENDING_BYTES = 1 << 20,
    STREAMING_TRIAL_BYTES = 4 << 20 /* a power of two, as are the sizes that share a trial */
};

/* Tiles of a slot's size would leave a device mostly waiting. Only what all ranks know alike may
 * decide this, so it cannot be where the buffers are. */
static bool takes_large_tiles(const team_t *team, const summary_t *summary)
{
    if (summary->memory != TUTTI_MEMORY_AUTO || !team->on_devices)
        return summary->memory > TUTTI_MEMORY_HOST;
    return collective_info[summary->collective].uneven ||
           summary_bytes(summary) > team->target.slot_bytes;
}

/* Between hosts the network sets the pace, and a vote would cost its latency. */
static bool can_vote(const team_t *team)
{
    return team->info.size > 1 && !team->info.networked;
}

/* Whether lending shared buffers could save more than the vote on it costs. All ranks find
 * alike. */
static bool takes_vote(const team_t *team, const summary_t *summary)
{
    const tutti_collective_info_t *info = &collective_info[summary->collective];
    size_t least = info->dst == TUTTI_LAYOUT_VECTOR ? WRITE_BACK_BYTES : LENDING_BYTES;

    return can_vote(team) && info->reduces && !info->rooted && !info->prefix &&
           summary->memory <= TUTTI_MEMORY_HOST && !takes_large_tiles(team, summary) &&
           summary_bytes(summary) >= least;
}

/* Whether a call that only moves data may lend its buffers, however they are to be read. That takes
 * no vote, but keeps a root from running ahead of its peers. A fold is left out: it would save no
 * pass over the data, and larger tiles could change its order. All ranks find alike. */
static bool may_go_by_reference(const team_t *team, const summary_t *summary)
{
    const tutti_collective_info_t *info = &collective_info[summary->collective];
    size_t least = info->rooted ? TUTTI_LEND_SLOTS * team->target.slot_bytes : SINGLE_COPY_BYTES;

    return can_vote(team) && !info->reduces && !info->pairwise_counts &&
           setup_core(team->setup)->single_copy != SINGLE_COPY_NEVER &&
           summary->memory <= TUTTI_MEMORY_HOST && !takes_large_tiles(team, summary) &&
           summary_bytes(summary) >= least;
}

/* How much of the last cache a rank really has, no system can say: other tenants share it. */
static bool tries_streaming(const team_t *team, const summary_t *summary)
{
    return may_go_by_reference(team, summary) && summary_bytes(summary) >= STREAMING_TRIAL_BYTES &&
           setup_core(team->setup)->single_copy == SINGLE_COPY_AUTO;
}

/* Lines that a peer has only read must be won back before the caller can write them again, which
 * costs more than lending saves, until they are too many to stay in a cache. */
static tutti_status_t lower_zero_copy(const team_t *team, const tutti_plan_t *plan,
                                      const choice_t *choice, lowering_call_t call,
                                      prepared_t *prepared)
{
    program_t *program = &prepared->by_reference;

    /* A proof at first use may have no work to spare for the scenarios of write-back. */
    call = lowering_zero_copy(call, !choice->fingerprint);

    tutti_status_t status = lower(plan, &choice->outline, &team->target, &call, program);
    if (!program->writable && prepared->footprint.src_bytes < 2 * team->target.streaming_bytes)
        program_free(program);
    return status;
}

static lowering_call_t call_to_lower(const team_t *team, const arguments_t *arguments,
                                     program_memory_t memory, const plan_outline_t *outline,
                                     compression_t compression)
{
    const summary_t *summary = &arguments->summary;
    const tutti_collective_info_t *info = &collective_info[summary->collective];
    size_t fold_bytes = arguments->user_op ? arguments_fold_bytes(arguments) : 0;
    bool outgrows_slot =
        (compression.group_bytes ?: fold_bytes) * (size_t)outline->sent > team->target.slot_bytes;

    return (lowering_call_t){.element_bytes = dtype_info[summary->dtype].bytes,
                             .count = info->uneven && !info->rooted ? 0 : summary->count,
                             .src_counts = arguments->src_counts,
                             .src_offsets = arguments->src_offsets,
                             .dst_counts = arguments->dst_counts,
                             .dst_offsets = arguments->dst_offsets,
                             .in_place = arguments->in_place,
                             .memory = memory,
                             .large_tiles = takes_large_tiles(team, summary) || outgrows_slot,
                             .streams = tries_streaming(team, summary),
                             .fold_bytes = fold_bytes,
                             .compression = compression};
}

static tutti_status_t make_programs(const team_t *team, const arguments_t *arguments,
                                    program_memory_t memory, prepared_t *prepared)
{
    program_t *program = &prepared->program;
    const summary_t *summary = &arguments->summary;
    selected_call_t selected = {summary->collective,
                                summary->count,
                                summary->dtype,
                                summary->memory,
                                arguments->user_op && !arguments->user_op->given.commutes,
                                .is_no_sum = summary->op != TUTTI_SUM && summary->op != TUTTI_AVG};
    compression_t compression = selection_compression(team->selection, &selected);
    const choice_t *choice;
    tutti_plan_t plan = {0};

    TRY(selection_choose(team->selection, &selected, &choice));
    /* Ranks whose plans from outside the tree differ must not take each other's messages. */
    if (choice->fingerprint)
        prepared->hash = hash_mix(prepared->hash, choice->fingerprint);

    compression.averages = summary->op == TUTTI_AVG;

    lowering_call_t call = call_to_lower(team, arguments, memory, &choice->outline, compression);
    tutti_status_t status =
        plan_build(&plan, &choice->candidate, team->info.rank, team->info.size, summary->root);
    if (status == TUTTI_OK)
        status = lower(&plan, &choice->outline, &team->target, &call, program);
    if (status == TUTTI_OK)
        tutti_log(TUTTI_LOG_DEBUG, "rank %d: %s of %zu %s runs as %s, in %zu tiles%s",
                  team->info.rank, tutti_collective_name(summary->collective),
                  (size_t)summary->count, tutti_dtype_name(summary->dtype), choice->candidate.name,
                  program->tiles, compression.format ? ", compressed" : "");
    if (status == TUTTI_OK && team->vote.tiles > 0 && takes_vote(team, summary) && memory.type == 0)
        status = lower_zero_copy(team, &plan, choice, call, prepared);
    if (status == TUTTI_OK && may_go_by_reference(team, summary)) {
        call.streams = false;
        call = lowering_by_reference(call, team->vote.tiles > 0);
        status = lower(&plan, &choice->outline, &team->target, &call, &prepared->by_reference);
    }
    plan_free(&plan);
    return status;
}

static tutti_status_t make_shared_program(const team_t *team, const arguments_t *arguments,
                                          program_t *program)
{
    prepared_t prepared = {0};
    tutti_status_t status = make_programs(team, arguments, (program_memory_t){0}, &prepared);

    if (status == TUTTI_OK)
        *program = prepared.program;
    else
        program_free(&prepared.program);
    return status;
}

static const arguments_t vote = {
    {TUTTI_ALLREDUCE, TUTTI_UINT8, TUTTI_BAND, .count = 1}, {1, 1, 0}, .in_place = true};

static const device_context_t *host_of(const team_t *team)
{
    return &team->engine.interpreter.memory->contexts.host;
}

tutti_status_t prepare_vote(team_t *team)
{
    if (team->vote.tiles > 0 || !can_vote(team))
        return TUTTI_OK;
    TRY(device_find_kernel(host_of(team), vote.summary.dtype, vote.summary.op,
                           &(tutti_kernel_fn){NULL}));
    cache_clear(&team->cache); /* its calls have no zero-copy programs */
    return make_shared_program(team, &vote, &team->vote);
}

tutti_status_t prepare_barrier(team_t *team)
{
    return make_shared_program(team, &(arguments_t){.summary.collective = TUTTI_BARRIER},
                               &team->barrier);
}

tutti_status_t prepare_timings(team_t *team)
{
    static const arguments_t timings = {
        {TUTTI_ALLREDUCE, TUTTI_INT64, TUTTI_MAX, .count = sizeof(timings_t) / sizeof(int64_t)},
        {sizeof(timings_t), sizeof(timings_t), 0},
        .in_place = true};

    if (team->timings.tiles == 0 && can_vote(team) &&
        make_shared_program(team, &timings, &team->timings) == TUTTI_ERR_NO_MEMORY)
        return TUTTI_ERR_NO_MEMORY;
    return TUTTI_OK;
}

/* A team that has no allreduce holds no trials. */
static tutti_status_t find_trial(team_t *team, const summary_t *summary, trial_t **trial)
{
    trial_rules_t rules = {tries_streaming(team, summary), team->crowded_anywhere};

    TRY(prepare_timings(team));
    if (team->timings.tiles == 0)
        return TUTTI_OK;
    *trial = trials_get(&team->trials, summary->collective, summary_bytes(summary), rules);
    return *trial ? TUTTI_OK : out_of_memory();
}

static const program_t *unless_empty(const program_t *program)
{
    return program->tiles > 0 ? program : NULL;
}

/* A persistent request that is older than the team's shared memory must vote too. An EC that has
 * no kernel for the vote serves until then. */
static tutti_status_t make_schedule(team_t *team, tutti_kernel_fn kernel, prepared_t *prepared)
{
    const device_context_t *host = host_of(team);
    schedule_parts_t parts = {.call = &prepared->program,
                              .by_reference = unless_empty(&prepared->by_reference),
                              .barrier = unless_empty(&team->barrier),
                              .timings = &team->timings,
                              .call_kernel = kernel,
                              .src_bytes = prepared->footprint.src_bytes,
                              .dst_bytes = prepared->footprint.dst_bytes};

    if (takes_vote(team, &prepared->summary)) {
        parts.vote = &team->vote;
        parts.vote_kernel = host->ec->kernel(host->ec_context, vote.summary.dtype, vote.summary.op);
    } else if (parts.by_reference && setup_core(team->setup)->single_copy == SINGLE_COPY_ALWAYS) {
        parts.call = parts.by_reference;
    } else if (parts.by_reference) {
        TRY(find_trial(team, &prepared->summary, &parts.trial));
    }
    schedule_init(&prepared->schedule, &parts);
    return TUTTI_OK;
}

static tutti_status_t keep_arrays(size_t ranks, const arguments_t *arguments, prepared_t *prepared)
{
    for (int i = 0; i < ARGUMENT_ARRAYS; i++) {
        if (!arguments_array(arguments, i))
            continue;
        if (!prepared->arrays &&
            !(prepared->arrays = calloc(ranks, ARGUMENT_ARRAYS * sizeof(size_t))))
            return out_of_memory();
        memcpy(prepared->arrays + i * ranks, arguments_array(arguments, i), ranks * sizeof(size_t));
        prepared->given_arrays |= 1U << i;
    }
    if (collective_info[arguments->summary.collective].uneven)
        prepared->counts = prepared->arrays;
    return TUTTI_OK;
}

static tutti_status_t keep_user_op(interpreter_t *interpreter, const arguments_t *arguments,
                                   prepared_t *prepared)
{
    if (!interpreter->user_scratch &&
        !(interpreter->user_scratch = malloc(USER_FOLD_SCRATCH_BYTES)))
        return out_of_memory();
    arguments->user_op->holders++;
    prepared->user_fold = (user_fold_t){arguments->user_op, arguments_fold_bytes(arguments),
                                        interpreter->user_scratch};
    prepared->kernel_context = &prepared->user_fold;
    prepared->hash = hash_mix(prepared->hash, arguments->user_op->name_hash);
    return TUTTI_OK;
}

/* Of what all ranks must have alike. */
static uint64_t hash_of(summary_t summary)
{
    if (collective_info[summary.collective].pairwise_counts)
        summary.count = 0;
    return hash_bytes(0, &summary, sizeof summary);
}

static tutti_status_t make_prepared(team_t *team, const arguments_t *arguments,
                                    program_memory_t memory, tutti_kernel_fn kernel,
                                    prepared_t **made)
{
    const summary_t *summary = &arguments->summary;
    prepared_t *prepared = malloc(sizeof *prepared);

    if (!prepared)
        return out_of_memory();
    *prepared = (prepared_t){
        .footprint = arguments->footprint,
        .in_place = arguments->in_place,
        .summary = *summary,
        .hash = hash_of(*summary),
        .small = arguments->footprint.src_bytes + arguments->footprint.dst_bytes <= SMALL_BYTES,
        .holders = 1};

    tutti_status_t status = keep_arrays((size_t)team->info.size, arguments, prepared);
    if (status == TUTTI_OK && arguments->user_op)
        status = keep_user_op(&team->engine.interpreter, arguments, prepared);
    if (status == TUTTI_OK)
        status = make_programs(team, arguments, memory, prepared);
    if (status == TUTTI_OK)
        status = make_schedule(team, kernel, prepared);
    if (status != TUTTI_OK) {
        prepared_release(prepared);
        return status;
    }
    *made = prepared;
    return TUTTI_OK;
}

tutti_status_t prepare(team_t *team, const arguments_t *arguments,
                       const buffer_attributes_t *attributes, prepared_t **prepared)
{
    program_memory_t memory = interpreter_memory_of(&team->engine.interpreter, attributes);
    cache_entry_t *entry = cache_entry_for(&team->cache, arguments, memory, team->info.size);

    *prepared = entry->prepared[arguments->in_place];
    if (!*prepared) {
        TRY(make_prepared(team, arguments, memory, attributes->kernel, prepared));
        cache_fill(&team->cache, entry, arguments->in_place, *prepared);
    }
    return TUTTI_OK;
}

tutti_status_t prepare_again(team_t *team, const buffer_attributes_t *attributes,
                             prepared_t **prepared)
{
    program_memory_t memory = interpreter_memory_of(&team->engine.interpreter, attributes);
    prepared_t *old = *prepared, *other;

    if (memcmp(&memory, &old->program.memory, sizeof memory) == 0)
        return TUTTI_OK;

    arguments_t arguments = {old->summary,
                             old->footprint,
                             old->in_place,
                             .src_counts = prepared_array(old, 0, team->info.size),
                             .dst_counts = prepared_array(old, 1, team->info.size),
                             .src_offsets = prepared_array(old, 2, team->info.size),
                             .dst_offsets = prepared_array(old, 3, team->info.size),
                             .user_op = old->user_fold.op};
    TRY(prepare(team, &arguments, attributes, &other));
    other->holders++;
    prepared_release(old);
    *prepared = other;
    return TUTTI_OK;
}
