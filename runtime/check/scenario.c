/* Draws the scenarios. */
#include "check/scenario.h"

#include <sys/param.h>
#include <tutti/tl.h>

#include "check/mock_memory.h"
#include "lower/tiling.h"

enum { RANKS_PER_HOST = 3, COMPRESSED_ONE_IN = 3 };

_Static_assert(CHECK_PLAIN_SCENARIOS == TRANSPORTS * RANK_CHOICES * 2,
               "each with one tile and with several");

/* Those that follow the plain ones. */
static const struct {
    memory_mix_t memory;
    transport_mix_t transport;
    bool tiled, large_tiles, barrier;
} others[CHECK_SCENARIOS - CHECK_PLAIN_SCENARIOS] = {
    {MEMORY_DEVICE, TRANSPORT_LENDING, .tiled = true, .large_tiles = true},
    {MEMORY_DEVICE, TRANSPORT_TAGGED, .tiled = true},
    {MEMORY_DEVICE, TRANSPORT_MIXED, .barrier = true},
    {MEMORY_REFUSING, TRANSPORT_LENDING, .tiled = true},
    {MEMORY_MIXED, TRANSPORT_LENDING, .large_tiles = true},
    {MEMORY_MIXED, TRANSPORT_TAGGED, .tiled = true, .large_tiles = true},
    {MEMORY_MIXED, TRANSPORT_MIXED, .tiled = true},
    {MEMORY_MIXED, TRANSPORT_MIXED, .tiled = true, .large_tiles = true},
    {MEMORY_HOST, TRANSPORT_LENDING, .tiled = true, .large_tiles = true, .barrier = true},
    {MEMORY_SHARED, TRANSPORT_LENDING, .tiled = true},
    {MEMORY_SHARED, TRANSPORT_LENDING, .barrier = true},
    {MEMORY_SPLIT, TRANSPORT_LENDING, .barrier = true}};

static size_t draw(uint64_t *seed, size_t choices)
{
    *seed = hash_mix(*seed, choices);
    return *seed % choices;
}

/* Returns whether the call has several tiles. Only a team on one host has a choice: by vote in a
 * reduction for all, and by trial where data only moves. */
static bool choose_kind(check_scenario_t *scenario, int number)
{
    const sim_team_t *team = scenario->team;
    int other = number - CHECK_PLAIN_SCENARIOS;

    if (other < 0) {
        scenario->transport = number / 2 % TRANSPORTS;
        scenario->in_place = number / 2 / TRANSPORTS;
        return number % 2;
    }
    scenario->transport = others[other].transport;
    scenario->in_place = draw(&scenario->seed, RANK_CHOICES);
    scenario->memory = others[other].memory;
    scenario->large_tiles = others[other].large_tiles;
    scenario->barrier = others[other].barrier;
    if (scenario_chooses(scenario) &&
        ((team->info->reduces && team->info->rooted) || team->info->prefix ||
         team->info->pairwise_counts || team->host_of || team->size == 1))
        scenario->memory = MEMORY_MIXED;
    return others[other].tiled;
}

/* Large tiles are bounded by the scratch alone, and a slot then holds a single element of each. */
static void choose_target(check_scenario_t *scenario, const plan_outline_t *outline)
{
    lowering_target_t *target = &scenario->target;
    size_t piece_bytes = scenario->piece * sizeof(element_t);
    bool large = scenario->large_tiles || scenario_chooses(scenario);

    target->lending_routes = scenario->transport == TRANSPORT_TAGGED ? 0 : 1U << ROUTE_LENDING;
    target->copier = (copier_t)draw(&scenario->seed, COPY_BY_LOOPBACK + 1);
    target->depth = draw(&scenario->seed, 2) || scenario->memory == MEMORY_SHARED
                        ? 1
                        : 2 + (int)draw(&scenario->seed, TUTTI_TL_MAX_DEPTH - 1);
    target->streaming_bytes = draw(&scenario->seed, 2) ? 0 : SIZE_MAX;
    target->slot_bytes = (large ? sizeof(element_t) : piece_bytes) * MAX(outline->sent, 1);
    target->scratch_bytes =
        large ? piece_bytes * tiling_scratch_pieces(scenario->team->plans, outline, target,
                                                    &scenario->compression)
              : SIZE_MAX;
}

static void choose_compression(check_scenario_t *scenario)
{
    if (!may_compress(scenario->team->info) || scenario->team->size == 1 ||
        scenario->transport == TRANSPORT_LENDING || hash_mix(scenario->seed, 0) % COMPRESSED_ONE_IN)
        return;
    scenario->compression =
        (compression_t){TUTTI_COMPRESS_INT8, TUTTI_UINT64, MOCK_GROUP_ELEMENTS * sizeof(element_t),
                        sizeof(element_t), .averages = true};
    scenario->piece = roundup(scenario->piece, MOCK_GROUP_ELEMENTS);
}

check_scenario_t scenario_make(const sim_team_t *team, const plan_outline_t *outline, int number)
{
    static const size_t pieces[] = {1, 2, 3, 8};
    check_scenario_t scenario = {team,
                                 .seed = hash_mix(hash_mix(team->size, team->root),
                                                  hash_mix(team->candidate->parameter, number))};
    bool tiled = choose_kind(&scenario, number), small = team->size <= CHECK_EVERY_SIZE;
    size_t least = scenario.large_tiles || scenario_chooses(&scenario);

    if (team->host_of)
        scenario.transport = TRANSPORT_MIXED;
    scenario.piece = pieces[least + (small ? draw(&scenario.seed, COUNT_OF(pieces) - least) : 0)];
    choose_compression(&scenario);

    /* More tiles than slots make a sender wait for its readers. */
    size_t tile = scenario.piece * (team->info->dst == TUTTI_LAYOUT_VECTOR ? team->blocks : 1);
    size_t tiles = small ? 2 + draw(&scenario.seed, TUTTI_LEND_SLOTS + 2) : 2;

    scenario.count = tiled ? tiles * tile - draw(&scenario.seed, tile)
                           : tile - draw(&scenario.seed, tile + small);
    choose_target(&scenario, outline);
    return scenario;
}

rank_memory_t scenario_memory(const check_scenario_t *scenario, int rank)
{
    uint64_t seed = hash_mix(scenario->seed, (uint64_t)rank);
    memory_mix_t mix = scenario->memory;
    bool on_device = mix == MEMORY_DEVICE || mix == MEMORY_REFUSING;
    bool against =
        mix == MEMORY_SPLIT &&
        (scenario->seed % (uint64_t)scenario->team->size == (uint64_t)rank || draw(&seed, 4) == 0);
    rank_memory_t memory = {on_device, on_device, .exportable = mix != MEMORY_HOST && !against};

    if (mix == MEMORY_MIXED || against) {
        memory.dst_on_device = draw(&seed, 3) > 0;
        memory.src_on_device = draw(&seed, 4) > 0 ? memory.dst_on_device : !memory.dst_on_device;
        memory.exportable &= draw(&seed, 4) > 0;
        memory.no_device_work = draw(&seed, 4) == 0;
        memory.network_reaches_device = draw(&seed, 3) == 0;
        memory.loopback_reaches_device = memory.no_device_work || memory.network_reaches_device;
    }
    if (mix == MEMORY_REFUSING || mix == MEMORY_MIXED || mix == MEMORY_SHARED) {
        size_t one_in = mix == MEMORY_REFUSING ? 2 : 8;

        memory.refuses_imports = draw(&seed, one_in) == 0;
        memory.refuses_exports = draw(&seed, 2 * one_in) == 0;
    }
    if (mix == MEMORY_SPLIT && !scenario_votes(scenario))
        memory.exportable &= draw(&seed, 2);
    memory.refuses_reads = draw(&seed, 4) == 0;
    return memory;
}

static int host_of(const check_scenario_t *scenario, int rank)
{
    return scenario->team->host_of ? scenario->team->host_of[rank] : rank / RANKS_PER_HOST;
}

int scenario_route(const check_scenario_t *scenario, int rank, int peer)
{
    bool near = scenario->transport == TRANSPORT_MIXED
                    ? host_of(scenario, peer) == host_of(scenario, rank)
                    : scenario->transport == TRANSPORT_LENDING;

    return peer == rank ? ROUTE_LOOPBACK : near ? ROUTE_LENDING : ROUTE_TAGGED;
}

/* In alltoallv a pair sends equal amounts both ways if either may be in place. */
size_t scenario_count(const check_scenario_t *scenario, int rank, int block)
{
    const tutti_collective_info_t *info = scenario->team->info;
    int low = tutti_is_all_to_all(info) ? rank : 0, high = block;

    if (!info->uneven)
        return scenario->count;
    if (scenario->in_place != NO_RANK && low > high) {
        low = block;
        high = rank;
    }

    uint64_t hash = hash_mix(hash_mix(scenario->seed, (uint64_t)low), (uint64_t)high);

    return hash % 4 == 0 ? 0 : hash / 4 % (scenario->count + 1);
}

tutti_status_t scenario_fail(const check_scenario_t *scenario, int rank, int round,
                             const char *what)
{
    static const char *const transports[] = {"tagged", "lending", "mixed"};
    static const char *const in_place[] = {"not in place", "in place", "odd ranks in place"};
    static const char *const copiers[] = {"mc", "ec", "loopback"};
    static const char *const memories[] = {"",
                                           ", on devices",
                                           ", on devices that refuse to map",
                                           ", on mixed memory",
                                           ", with a unanimous vote",
                                           ", with a split vote"};

    return check_fail(scenario->team, rank, round,
                      "%s (lowered for %zu elements in pieces of %zu, depth %d, %s transport, %s, "
                      "copies by %s%s%s%s%s)",
                      what, scenario->count, scenario->piece, scenario->target.depth,
                      transports[scenario->transport], in_place[scenario->in_place],
                      copiers[scenario->target.copier],
                      scenario_chooses(scenario) && !scenario_votes(scenario)
                          ? ", in a trial"
                          : memories[scenario->memory],
                      scenario->large_tiles ? ", in large tiles" : "",
                      scenario->barrier ? ", with a barrier" : "",
                      scenario->compression.format ? ", compressed" : "");
}
