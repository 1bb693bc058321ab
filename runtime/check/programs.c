/* The checker's second pass: lowers all ranks' plans for one scenario, runs their schedules in the
 * real interpreter and memory manager on mock components, and compares every rank's memory with
 * what the first pass predicted. */
#include <stdio.h>
#include <tutti/algorithm.h>

#include "check/buffers.h"
#include "check/mock_network.h"
#include "interpreter/schedule.h"

typedef struct {
    sim_buffers_t buffers;
    mock_memory_t memory;
    route_table_t routes;
    interpreter_t interpreter;
    buffer_attributes_t attributes;
    program_t programs[SCHEDULE_KINDS];
    trial_t trial;
    schedule_t schedule;
    cursor_t cursor;
    bool done;
} sim_rank_t;

typedef struct {
    check_scenario_t scenario;
    const plan_outline_t *outline;
    int size;
    sim_rank_t *ranks;
    uint8_t *route_of; /* [rank * size + peer] */
    mock_network_t *network;
    uint64_t seed; /* of the order in which things happen */
} simulation_t;

/* ---- A rank's start ---- */

static tutti_status_t open_rank(const simulation_t *simulation, int rank, rank_memory_t memory)
{
    sim_rank_t *own = &simulation->ranks[rank];
    void *end = mock_network_end(simulation->network, rank, memory.loopback_reaches_device,
                                 memory.network_reaches_device, !memory.refuses_reads);
    unsigned device = 1U << MOCK_DEVICE_MEMORY;

    own->routes = (route_table_t){
        {[ROUTE_TAGGED] = {&mock_tl, end, .memories = memory.network_reaches_device ? device : 0},
         [ROUTE_LENDING] = {&mock_tl, end, .memories = 0},
         [ROUTE_LOOPBACK] = {&mock_tl, end,
                             .memories = memory.loopback_reaches_device ? device : 0}},
        ROUTES,
        .route_of = simulation->route_of + (size_t)rank * simulation->size};
    for (int peer = 0; peer < simulation->size; peer++)
        own->routes.route_of[peer] = (uint8_t)scenario_route(&simulation->scenario, rank, peer);
    own->memory = (mock_memory_t){{.base = own->buffers.memory,
                                   .bytes = own->buffers.length * sizeof(element_t),
                                   .exportable = memory.exportable},
                                  memory.refuses_imports,
                                  .refuses_exports = memory.refuses_exports};
    return interpreter_open(&own->interpreter,
                            &(memory_params_t){&own->routes, rank, memory.no_device_work,
                                               .cache_entries = simulation->size,
                                               .cache_bytes = SIZE_MAX, .find = mock_memory_find,
                                               .owner = &own->memory, .single_copy = true,
                                               .is_simulated = true},
                            0);
}

static buffer_range_t range_of(const sim_buffers_t *buffers, const sim_buffer_t *buffer,
                               bool on_device)
{
    const element_t *start = buffers->memory + buffer->start;

    if (buffer->blocks == 0)
        return (buffer_range_t){0};
    return (buffer_range_t){on_device ? device_address(start) : start,
                            buffer->length * sizeof(element_t), "a buffer"};
}

/* The other entries are whichever algorithms a team selects, and those are proved like any. */
static void build_allreduce(tutti_plan_t *plan, int rank, int size, const void *state)
{
    (void)state;
    plan_send(plan, others(rank, size), src(0));
    plan_reduce(plan, others(rank, size), dst(0), src(0), true);
}

static void build_barrier(tutti_plan_t *plan, int rank, int size, const void *state)
{
    (void)state;
    plan_send(plan, others(rank, size), nothing());
    plan_recv(plan, others(rank, size), nothing());
}

static tutti_status_t lower_entry(const simulation_t *simulation, int rank,
                                  const lowering_target_t *target, schedule_kind_t kind)
{
    bool folds = kind != SCHEDULE_BARRIER;
    size_t element_bytes = kind == SCHEDULE_TIMINGS ? sizeof(int64_t) : 1;
    lowering_call_t call = {element_bytes,
                            kind == SCHEDULE_TIMINGS ? sizeof(timings_t) / element_bytes : folds,
                            .in_place = folds};
    tutti_candidate_t candidate = {.name = "direct",
                                   .collective = folds ? TUTTI_ALLREDUCE : TUTTI_BARRIER,
                                   .build = folds ? build_allreduce : build_barrier};
    tutti_plan_t plan = {0};
    plan_outline_t outline = {0};
    tutti_status_t status = plan_build(&plan, &candidate, rank, simulation->size, 0);

    plan_outline_cover(&outline, &plan);
    if (status == TUTTI_OK)
        status = lower(&plan, &outline, target, &call, &simulation->ranks[rank].programs[kind]);
    plan_free(&plan);
    return status;
}

static tutti_status_t lower_programs(const simulation_t *simulation, int rank)
{
    const check_scenario_t *scenario = &simulation->scenario;
    const tutti_plan_t *plan = &scenario->team->plans[rank];
    sim_rank_t *own = &simulation->ranks[rank];
    lowering_target_t target = scenario->target;
    lowering_call_t call = sim_buffers_call(&own->buffers, scenario);

    target.route_of = own->routes.route_of;
    call.memory = interpreter_memory_of(&own->interpreter, &own->attributes);
    call.large_tiles = scenario->large_tiles;
    TRY(lower(plan, simulation->outline, &target, &call, &own->programs[SCHEDULE_CALL]));
    if (scenario_chooses(scenario) && !(scenario_votes(scenario) && own->attributes.device)) {
        call = scenario_votes(scenario) ? lowering_zero_copy(call, true)
                                        : lowering_by_reference(call, true);
        TRY(lower(plan, simulation->outline, &target, &call,
                  &own->programs[SCHEDULE_BY_REFERENCE]));
    }
    if (scenario_chooses(scenario))
        TRY(lower_entry(simulation, rank, &target,
                        scenario_votes(scenario) ? SCHEDULE_VOTE : SCHEDULE_TIMINGS));
    return scenario->barrier ? lower_entry(simulation, rank, &target, SCHEDULE_BARRIER) : TUTTI_OK;
}

static const program_t *program_of(const sim_rank_t *own, schedule_kind_t kind)
{
    return own->programs[kind].tiles > 0 ? &own->programs[kind] : NULL;
}

static tutti_status_t start_rank(const simulation_t *simulation, int rank)
{
    sim_rank_t *own = &simulation->ranks[rank];
    sim_buffers_t *buffers = &own->buffers;
    rank_memory_t memory = scenario_memory(&simulation->scenario, rank);

    if (!sim_buffers_make(buffers, &simulation->scenario, rank))
        return out_of_memory();
    TRY(open_rank(simulation, rank, memory));

    device_contexts_t *contexts = &own->interpreter.memory->contexts;
    const buffer_range_t ranges[] = {
        range_of(buffers, &buffers->src,
                 buffers->in_place ? memory.dst_on_device : memory.src_on_device),
        range_of(buffers, &buffers->dst, memory.dst_on_device)};
    bool has_driver = memory.src_on_device || memory.dst_on_device;

    TRY(attributes_classify(&own->attributes, contexts, TUTTI_MEMORY_AUTO,
                            (unsigned)has_driver << MOCK_DEVICE_MEMORY, ranges));
    if (own->attributes.device)
        TRY(device_find_kernel(own->attributes.device, TUTTI_UINT64, TUTTI_SUM,
                               &own->attributes.kernel));
    TRY(lower_programs(simulation, rank));

    schedule_parts_t parts = {program_of(own, SCHEDULE_VOTE),
                              program_of(own, SCHEDULE_CALL),
                              program_of(own, SCHEDULE_BY_REFERENCE),
                              program_of(own, SCHEDULE_BARRIER),
                              .src_bytes = ranges[BUFFER_SRC].bytes,
                              .dst_bytes = ranges[BUFFER_DST].bytes,
                              .timings = program_of(own, SCHEDULE_TIMINGS)};

    /* It is a trial's last call. The ranks would choose unlike, if each went by its own timings. */
    if (parts.timings) {
        int64_t by_slot = rank % 2 ? 3 : 1;

        own->trial = (trial_t){.calls = 2 * CALLS_OF_A_WAY - 1,
                               .timings.ends = {by_slot, by_slot, by_slot, 2, 2}};
        parts.trial = &own->trial;
    }
    TRY(device_find_kernel(&contexts->host, TUTTI_UINT8, TUTTI_BAND, &parts.vote_kernel));
    TRY(device_find_kernel(&contexts->host, TUTTI_UINT64, TUTTI_SUM, &parts.call_kernel));
    schedule_init(&own->schedule, &parts);
    cursor_start(&own->cursor, &own->schedule,
                 (operands_t){ranges[BUFFER_SRC].start, (void *)ranges[BUFFER_DST].start,
                              .signature = simulation->scenario.seed},
                 &own->attributes);
    return TUTTI_OK;
}

/* ---- Running ---- */

static int round_of(const sim_rank_t *own)
{
    return own->cursor.running ? own->interpreter.next->round : NOWHERE;
}

/* Empty buffers are as good as shared ones. */
static bool is_unanimous(const simulation_t *simulation)
{
    for (const sim_rank_t *own = simulation->ranks; own != simulation->ranks + simulation->size;
         own++)
        if (own->attributes.device ||
            (!own->memory.buffers.exportable && own->schedule.src_bytes + own->schedule.dst_bytes))
            return false;
    return true;
}

/* References are the faster, but one rank that was refused a read rules them out. */
static trial_way_t way_called_for(const simulation_t *simulation)
{
    for (int rank = 0; rank < simulation->size; rank++)
        if (simulation->ranks[rank].interpreter.memory->importer.refused)
            return TRIAL_SLOTS;
    return TRIAL_REFERENCES;
}

/* NULL, or what is wrong with the entry at which a rank has stopped. */
static const char *schedule_fault(const simulation_t *simulation, const sim_rank_t *own)
{
    schedule_kind_t kind = own->cursor.entry->kind;

    if (scenario_votes(&simulation->scenario) && kind == SCHEDULE_BY_REFERENCE &&
        !is_unanimous(simulation))
        return "runs the zero-copy program, though a rank has voted against";
    if (scenario_votes(&simulation->scenario) && kind == SCHEDULE_CALL && is_unanimous(simulation))
        return "does not run the zero-copy program, though all have voted for it";
    if (own->schedule.trial && own->done &&
        (trial_is_running(&own->trial) || own->trial.choice != way_called_for(simulation)))
        return "ends a trial without the choice that the team's timings call for";
    for (int rank = 0; simulation->scenario.barrier && own->done && rank < simulation->size; rank++)
        if (simulation->ranks[rank].cursor.entry->kind != SCHEDULE_BARRIER)
            return "ends its call before all ranks have come to the barrier";
    return NULL;
}

/* NULL, or what a rank that has just ended its call would leave to its caller or its next call. */
static const char *leftover(const simulation_t *simulation, int rank)
{
    const sim_rank_t *own = &simulation->ranks[rank];
    const memory_manager_t *memory = own->interpreter.memory;
    bool writes_back = memory->write_back.start != NULL;

    for (int peer = 0; peer < simulation->size; peer++)
        writes_back |= write_back_has_targets(&memory->write_back, &peer, 1);
    if (own->memory.ran < own->memory.queue.count)
        return "ends with work on the device's queue";
    if (mock_network_transfers(simulation->network, rank) > 0)
        return "ends with a transfer under way";
    if (memory->exporter.lent.count > 0)
        return "ends with a buffer that is still lent";
    if (memory->importer.held.count > 0)
        return "ends without releasing a peer's message";
    return writes_back ? "ends with a write-back still open" : NULL;
}

/* Runs each rank until it waits, and finds one that does. */
static tutti_status_t sweep(const simulation_t *simulation, int *waiting)
{
    *waiting = NOWHERE;
    for (int rank = 0; rank < simulation->size; rank++) {
        sim_rank_t *own = &simulation->ranks[rank];

        if (own->done)
            continue;

        tutti_status_t status = cursor_advance(&own->cursor, &own->interpreter);
        if (status == TUTTI_ERR_NO_MEMORY)
            return status;
        own->done = status == TUTTI_OK;
        *waiting = own->done ? *waiting : rank;

        const char *fault = status == TUTTI_ERR_MISMATCH
                                ? "meets a message that is not the one it awaits"
                            : status < TUTTI_OK ? tutti_last_error()
                                                : schedule_fault(simulation, own);
        if (!fault && own->done)
            fault = leftover(simulation, rank);
        if (fault)
            return scenario_fail(&simulation->scenario, rank, round_of(own), fault);
    }
    return TUTTI_OK;
}

static bool toss(simulation_t *simulation)
{
    simulation->seed = hash_mix(simulation->seed, 0);
    return simulation->seed >> 63;
}

/* Once no rank can go on, some of the devices and the network do, or else all. False: none can. */
static bool run_hardware(simulation_t *simulation)
{
    long events = mock_network_events(simulation->network);
    bool moved = false;

    for (int all = 0; all < 2 && !moved; all++) {
        if (all || toss(simulation))
            mock_network_deliver(simulation->network);
        moved = mock_network_events(simulation->network) != events;
        for (int rank = simulation->size - 1; rank >= 0; rank--) {
            mock_memory_t *memory = &simulation->ranks[rank].memory;

            if (memory->awaited > 0 && (all || toss(simulation))) {
                mock_memory_run_queue(memory);
                moved = true;
            }
        }
    }
    return moved;
}

static tutti_status_t run_to_end(simulation_t *simulation)
{
    for (int waiting = 0; waiting != NOWHERE;) {
        long events = mock_network_events(simulation->network);

        TRY(sweep(simulation, &waiting));

        bool moved = waiting == NOWHERE || mock_network_events(simulation->network) != events ||
                     run_hardware(simulation);
        const char *fault = mock_network_fault(simulation->network, waiting == NOWHERE);

        if (fault == mock_network_out_of_memory)
            return out_of_memory();
        if (fault)
            return scenario_fail(&simulation->scenario, NOWHERE, NOWHERE, fault);
        if (!moved) {
            const sim_rank_t *stuck = &simulation->ranks[waiting];
            char what[64];

            snprintf(what, sizeof what, "deadlock, waiting for rank %d",
                     interpreter_awaited(&stuck->interpreter));
            return scenario_fail(&simulation->scenario, waiting, round_of(stuck), what);
        }
    }
    return TUTTI_OK;
}

static tutti_status_t simulate(simulation_t *simulation)
{
    const check_scenario_t *scenario = &simulation->scenario;
    sim_rank_t *ranks = simulation->ranks;

    for (int rank = 0; rank < simulation->size; rank++)
        TRY(start_rank(simulation, rank));
    TRY(run_to_end(simulation));
    for (int rank = 0; rank < simulation->size; rank++)
        TRY(sim_buffers_verify(&ranks[rank].buffers, &ranks[scenario->team->root].buffers, scenario,
                               rank));
    return TUTTI_OK;
}

tutti_status_t check_programs(const sim_team_t *team, const plan_outline_t *outline, int scenario)
{
    size_t size = (size_t)team->size;
    simulation_t simulation = {scenario_make(team, outline, scenario), outline, team->size,
                               .ranks = calloc(size, sizeof(sim_rank_t)),
                               .route_of = malloc(size * size)};

    simulation.seed = simulation.scenario.seed;
    simulation.network = mock_network_create(team->size, simulation.scenario.target.slot_bytes);

    tutti_status_t status = simulation.ranks && simulation.route_of && simulation.network
                                ? simulate(&simulation)
                                : out_of_memory();

    for (size_t rank = 0; simulation.ranks && rank < size; rank++) {
        sim_rank_t *own = &simulation.ranks[rank];

        interpreter_close(&own->interpreter);
        for (int kind = 0; kind < SCHEDULE_KINDS; kind++)
            program_free(&own->programs[kind]);
        mock_memory_free(&own->memory);
        sim_buffers_free(&own->buffers);
    }
    mock_network_destroy(simulation.network);
    free(simulation.ranks);
    free(simulation.route_of);
    return status;
}
