/* Levels inside hosts, without a job: from hwloc's synthetic topologies and the ranks' masks, to
 * what the plans that selection picks ask of each socket and each rank. */
#include <sys/param.h>
#include <unistd.h>

#include "select/scores.h"
#include "topology/places.h"
#include "unit/selecting.h"

/* Every host is alike, and has a rank on each of its first `ranks` CPUs. */
typedef struct {
    int sockets, caches, cores; /* each within the one before */
    int ranks, hosts;           /* 0: all CPUs, and one host */
    int step;                   /* 0, or rank r takes the team's CPU r * step, around the end */
} machine_t;

typedef struct {
    machine_t machine;
    int size;
    int *cpu_of; /* by rank, counted through all hosts */
    selection_t *selection;
} model_t;

static cpu_set_t cpus_from(int first, int count)
{
    cpu_set_t cpus;

    CPU_ZERO(&cpus);
    for (int cpu = first; cpu < first + count; cpu++)
        CPU_SET(cpu, &cpus);
    return cpus;
}

static place_t place_on(int first, int count)
{
    cpu_set_t cpus = cpus_from(first, count);

    return places_find(&cpus);
}

/* A process reads its topology once, so each gets a process. */
static void run_on(const char *topology, rank_fn body, const void *argument)
{
    if (access(MODULE_DIR "/hwloc.so.0", F_OK) != 0)
        test_skip("this build has no hwloc");
    run_ranks(1, body, .argument = (void *)argument, .environment = STRINGS(topology));
}

static void run_on_machine(const machine_t *machine, rank_fn body)
{
    run_on(scratch_text("HWLOC_SYNTHETIC=package:%d l3:%d l2:%d core:1 pu:1", machine->sockets,
                        machine->caches, machine->cores),
           body, machine);
}

static model_t model_of(machine_t machine, const char *setting)
{
    int cpus = machine.sockets * machine.caches * machine.cores, each = machine.ranks ?: cpus;
    int hosts = machine.hosts ?: 1, size = each * hosts, numbered = 0;
    int *host_of = scratch_memory(size * sizeof(int)),
        *numbers = scratch_memory(hosts * sizeof(int));
    place_t *places = scratch_memory(size * sizeof *places);
    model_t model = {machine, size, scratch_memory(size * sizeof(int)), NULL};

    for (int rank = 0; rank < size; rank++) {
        int slot = rank * (machine.step ?: 1) % size, host = slot / each;

        numbers[host] = numbers[host] ?: ++numbered;
        host_of[rank] = numbers[host] - 1;
        places[rank] = place_on(slot % each, 1);
        model.cpu_of[rank] = host * cpus + slot % each;
    }

    setup_t *setup = setup_for(&(scenario_t){.setting = setting});
    topology_t topology = topology_for(&(scenario_t){.ranks = size, .hosts = hosts});

    topology.host_of = host_of;
    topology.places = places;
    EXPECT_OK(selection_create(setup, &topology, false, &model.selection));
    setup_release(setup);
    return model;
}

static const choice_t *choice_of(const model_t *model, tutti_collective_t collective, size_t count)
{
    const choice_t *choice = NULL;

    EXPECT_OK(selection_choose(
        model->selection,
        &(selected_call_t){collective, count, TUTTI_INT8, .memory = TUTTI_MEMORY_HOST}, &choice));
    return choice;
}

#define WITH_HIER "cls=basic,hier"

static const tutti_collective_t served[] = {TUTTI_ALLREDUCE, TUTTI_ALLGATHER, TUTTI_REDUCE_SCATTER,
                                            TUTTI_BCAST, TUTTI_BARRIER};

/* ---- Places ---- */

static void expect_place(place_t place, int socket, int cache)
{
    EXPECT_EQUAL(place.ids[TUTTI_LEVEL_SOCKET], socket);
    EXPECT_EQUAL(place.ids[TUTTI_LEVEL_CACHE], cache);
}

static void find_places(int rank, int size, void *argument)
{
    (void)rank, (void)size, (void)argument;
    expect_place(place_on(13, 1), 8, 12);
    expect_place(place_on(4, 4), 0, 4);
    expect_place(place_on(11, 2), 8, PLACE_NONE);
    expect_place(place_on(7, 2), PLACE_NONE, PLACE_NONE);
    expect_place(place_on(15, 2), PLACE_NONE, PLACE_NONE);
    expect_place(place_on(16, 1), PLACE_NONE, PLACE_NONE);
}

TEST(place, is_the_socket_and_the_last_cache_that_hold_the_whole_mask)
{
    run_on("HWLOC_SYNTHETIC=package:2 l3:2 l2:2 core:1 pu:2", find_places, NULL);
}

static void find_places_by_turns(int rank, int size, void *argument)
{
    (void)rank, (void)size, (void)argument;
    expect_place(place_on(2, 1), 0, PLACE_NONE);
    expect_place(place_on(3, 1), 1, PLACE_NONE);
    expect_place(place_on(0, 2), PLACE_NONE, PLACE_NONE);
}

TEST(place, follows_the_kernels_numbers_and_needs_no_cache)
{
    run_on("HWLOC_SYNTHETIC=package:2 core:2 pu:1(indexes=0,2,1,3)", find_places_by_turns, NULL);
}

static unsigned other_hwloc;

/* The module finds this before its own library's, as it would that of a program's hwloc. */
__attribute__((visibility("default"))) unsigned hwloc_get_api_version(void);

unsigned hwloc_get_api_version(void)
{
    return other_hwloc ?: 0x20000;
}

static void find_no_place(int rank, int size, void *argument)
{
    (void)rank, (void)size, (void)argument;
    other_hwloc = 0x10b00;
    expect_place(place_on(0, 1), PLACE_NONE, PLACE_NONE);
}

TEST(place, is_unknown_in_a_program_with_another_major_release_of_hwloc)
{
    run_on("HWLOC_SYNTHETIC=package:2 pu:2", find_no_place, NULL);
}

/* ---- Levels ---- */

/* A character for each rank, where ? is no place. Gives each level's groups, or - for none. */
static const char *levels_of(const char *hosts, const char *sockets, const char *caches)
{
    int host_of[16], ranks = (int)strlen(hosts);
    place_t places[16];
    tutti_shape_t shape = {.ranks = ranks, .host_of = host_of};
    char *text = scratch_memory(64), *at = text;

    for (int rank = 0; rank < ranks; rank++) {
        host_of[rank] = hosts[rank] - '0';
        shape.hosts = MAX(shape.hosts, host_of[rank] + 1);
        places[rank] = (place_t){{sockets[rank] == '?' ? PLACE_NONE : (int16_t)sockets[rank],
                                  caches[rank] == '?' ? PLACE_NONE : (int16_t)caches[rank]}};
    }
    EXPECT_OK(levels_find(&shape, places));
    for (int level = 0; level < TUTTI_LEVELS; level++) {
        const int *group_of = shape.levels[level].group_of;

        for (int rank = 0; group_of && rank < ranks; rank++)
            *at++ = (char)('0' + group_of[rank]);
        at = stpcpy(at, group_of ? " " : "- ");
    }
    levels_free(&shape);
    return text;
}

TEST(levels, are_numbered_through_the_team_by_their_first_ranks)
{
    EXPECT_TEXT(levels_of("000000", "bababa", "zxyxzx"), "010101 012101 ");
    EXPECT_TEXT(levels_of("010101", "aabbaa", "aabbaa"), "012301 - ");
}

TEST(levels, leave_out_one_that_divides_nothing_or_joins_no_ranks)
{
    EXPECT_TEXT(levels_of("0000", "aaaa", "aabb"), "- 0011 ");
    EXPECT_TEXT(levels_of("0000", "aabb", "abcd"), "0011 - ");
    EXPECT_TEXT(levels_of("0011", "abab", "abab"), "- - ");
}

TEST(levels, do_not_divide_the_group_of_a_rank_that_spans_them)
{
    EXPECT_TEXT(levels_of("0000", "aab?", "aab?"), "- - ");
    EXPECT_TEXT(levels_of("000000", "aaabbb", "aabcd?"), "000111 001222 ");
    EXPECT_TEXT(levels_of("000111", "aab???", "aab???"), "001222 - ");
}

/* ---- Crossings ---- */

/* How often each block passes between two groups of so many CPUs on one host. */
static void count_crossings(const model_t *model, const tutti_plan_t *plan, int cpus,
                            int *crossings)
{
    const machine_t *machine = &model->machine;
    int here = model->cpu_of[plan->rank],
        host = machine->sockets * machine->caches * machine->cores;

    for (size_t i = 0; i < plan->steps.count; i++) {
        const tutti_step_t *step = &plan->steps.items[i].step;
        bool own = plan_buffer_blocks(plan, step->to.buffer) < plan->blocks;

        for (int peer = 0; step->kind != TUTTI_STEP_SEND && peer < step->peers.count; peer++) {
            int there = model->cpu_of[plan_peer(plan, step->peers, peer)];
            int shares = step->kind == TUTTI_STEP_RECV ? step->peers.count : 1;
            int count = step->to.count / shares;

            for (int k = 0; there / host == here / host && there / cpus != here / cpus && k < count;
                 k++)
                crossings[own ? plan->rank
                              : plan_block(plan, step->to, peer % shares * count + k)]++;
        }
    }
}

/* Once into, or out of, every group but one: no plan can do with less. */
static void expect_one_crossing(const model_t *model, tutti_collective_t collective, int cpus)
{
    const machine_t *machine = &model->machine;
    const tutti_candidate_t *candidate = &choice_of(model, collective, 64 * MIB)->candidate;
    int hosts = machine->hosts ?: 1, ways = collective == TUTTI_ALLREDUCE ? 2 : 1;
    int least = ways * hosts * (howmany(model->size / hosts, cpus) - 1);
    int *crossings = NULL;
    tutti_plan_t plan = {0};

    for (int rank = 0; rank < model->size; rank++) {
        EXPECT_OK(plan_build(&plan, candidate, rank, model->size, model->size - 3));
        crossings = crossings ?: scratch_memory(plan.blocks * sizeof(int));
        count_crossings(model, &plan, cpus, crossings);
    }
    for (int block = 0; crossings && block < plan.blocks; block++)
        EXPECT_THAT(crossings[block] == least, "%s by %s: block %d leaves %d CPUs %d times, not %d",
                    tutti_collective_name(collective), candidate->name, block, cpus,
                    crossings[block], least);
    plan_free(&plan);
}

static void cross_once(int rank, int size, void *argument)
{
    const machine_t *machine = argument;
    model_t model = model_of(*machine, WITH_HIER);

    (void)rank, (void)size;
    for (size_t c = 0; served[c] != TUTTI_BARRIER; c++) {
        expect_one_crossing(&model, served[c], machine->caches * machine->cores);
        if (machine->ranks == 0) /* else a rank may send its block to a leader in another cache */
            expect_one_crossing(&model, served[c], machine->cores);
    }
    selection_destroy(model.selection);
}

static void each_block_of_a_large_call_crosses_once(const void *machine)
{
    run_on_machine(machine, cross_once);
}

/* ---- Small calls ---- */

static int most_messages(const model_t *model, const tutti_candidate_t *candidate)
{
    tutti_plan_t plan = {0};
    int most = 0;

    for (int rank = 0; rank < model->size; rank++) {
        int messages = 0;

        EXPECT_OK(plan_build(&plan, candidate, rank, model->size, model->size / 3));
        for (size_t i = 0; i < plan.steps.count; i++)
            messages += plan.steps.items[i].step.peers.count;
        most = MAX(most, messages);
    }
    plan_free(&plan);
    return most;
}

/* Sent and received. At radix 8 a rank has 14 for every three doublings. */
static void stay_logarithmic(int rank, int size, void *argument)
{
    model_t model = model_of(*(const machine_t *)argument, WITH_HIER);
    int doublings = 32 - __builtin_clz((unsigned)model.size - 1);

    (void)rank, (void)size;
    for (size_t c = 0; c < COUNT_OF(served); c++) {
        const tutti_candidate_t *candidate = &choice_of(&model, served[c], 8)->candidate;
        int messages = most_messages(&model, candidate);

        EXPECT_THAT(messages <= 5 * doublings, "%s by %s gives one of %d ranks %d messages",
                    tutti_collective_name(served[c]), candidate->name, model.size, messages);
    }
    selection_destroy(model.selection);
}

static void a_ranks_messages_in_a_small_call_grow_with_the_logarithm(const void *machine)
{
    run_on_machine(machine, stay_logarithmic);
}

/* ---- Tiles ---- */

static void stay_within_outlines(int rank, int size, void *argument)
{
    model_t model = model_of(*(const machine_t *)argument, "cls=hier");
    const offers_t *offers = selection_offers(model.selection);
    tutti_plan_t plan = {0};

    (void)rank, (void)size;
    EXPECT_OK(selection_price(model.selection, ~0U));
    for (size_t c = 0; c < COUNT_OF(served); c++) {
        for (size_t i = 0; i < offers->of[served[c]].count; i++) {
            const choice_t *choice = &offers->of[served[c]].items[i].choice;
            plan_outline_t all = choice->outline;

            EXPECT(!offers->of[served[c]].items[i].failure);
            for (int each = 0; each < model.size && !choice->candidate.refusal; each++) {
                EXPECT_OK(plan_build(&plan, &choice->candidate, each, model.size, model.size - 1));
                plan_outline_cover(&all, &plan);
            }
            EXPECT_THAT(memcmp(&all, &choice->outline, sizeof all) == 0,
                        "%s by %s outgrows its outline", tutti_collective_name(served[c]),
                        choice->candidate.name);
        }
    }
    plan_free(&plan);
    selection_destroy(model.selection);
}

static void every_ranks_plan_fits_the_tiles(const void *machine)
{
    run_on_machine(machine, stay_within_outlines);
}

static void add(void (*test)(const void *), const char *name, const machine_t *machine)
{
    test_add(test, machine, "model.%s/%dx%dx%d,ranks=%d,hosts=%d,step=%d", name, machine->sockets,
             machine->caches, machine->cores, machine->ranks, machine->hosts, machine->step);
}

#define ADD(test, machine) add(test, #test, machine)

TEST_GENERATOR(for_each_machine)
{
    /* The first are also not filled evenly, and the last only grow. */
    enum { UNEVEN = 3, LARGE = 3 };
    static const machine_t machines[] = {
        {2, 4, 8, .ranks = 60, .step = 7},
        {3, 2, 6, .ranks = 34, .hosts = 3, .step = 5},
        {2, 1, 32, .ranks = 51},
        {2, 1, .cores = 8},
        {2, 2, .cores = 8},
        {2, 4, .cores = 8},
        {2, 4, 8, .step = 37},
        {1, 8, .cores = 8},
        {2, 1, .cores = 32},
        {4, 3, 4, .step = 7},
        {2, 4, 8, .hosts = 2},
        {2, 2, 4, .hosts = 4, .step = 5},
        {2, 8, .cores = 16},
        {2, 1, 128, .hosts = 2},
        {8, 16, .cores = 8},
    };

    for (size_t i = 0; i < COUNT_OF(machines); i++) {
        ADD(a_ranks_messages_in_a_small_call_grow_with_the_logarithm, &machines[i]);
        if (i < COUNT_OF(machines) - LARGE)
            ADD(each_block_of_a_large_call_crosses_once, &machines[i]);
        if (i < UNEVEN)
            ADD(every_ranks_plan_fits_the_tiles, &machines[i]);
    }
}

/* ---- Settings ---- */

static void fold_once(int rank, int size, void *argument)
{
    model_t model = model_of(*(const machine_t *)argument, WITH_HIER);

    (void)rank, (void)size;
    EXPECT_TEXT(choice_of(&model, TUTTI_ALLREDUCE, 64 * MIB)->cl, "hier");
    selection_destroy(model.selection);

    setenv("TUTTI_REPRODUCIBLE", "y", 1);
    model = model_of(model.machine, WITH_HIER);
    EXPECT_TEXT(choice_of(&model, TUTTI_ALLREDUCE, 64 * MIB)->candidate.name, "two_shot");
    EXPECT_TEXT(choice_of(&model, TUTTI_REDUCE_SCATTER, 8)->candidate.name, "direct");
    EXPECT_TEXT(choice_of(&model, TUTTI_ALLGATHER, 64 * MIB)->cl, "hier");
    selection_destroy(model.selection);
}

TEST(settings, reproducible_reductions_pass_over_the_levels)
{
    run_on_machine(&(machine_t){2, 2, .cores = 8}, fold_once);
}

static void take_tuned_choices(int rank, int size, void *argument)
{
    setenv("TUTTI_TUNED_LAYOUT", "32 ranks on 1 host", 1);
    setenv("TUTTI_TUNED_CHOICES", "allreduce:1m-inf:host:@ring", 1);

    model_t model = model_of(*(const machine_t *)argument, WITH_HIER);

    (void)rank, (void)size;
    EXPECT_TEXT(choice_of(&model, TUTTI_ALLREDUCE, 64 * MIB)->candidate.name, "ring");
    selection_destroy(model.selection);
}

TEST(settings, choices_that_were_tuned_without_levels_still_apply)
{
    run_on_machine(&(machine_t){2, 2, .cores = 8}, take_tuned_choices);
}
