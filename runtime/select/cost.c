/* Prices plans. The first tile takes the sum of its rounds, each as long as its slowest sender, the
 * wire and its slowest receiver. Later tiles follow at the pace of the busiest rank or link. */
#include "select/cost.h"

#include <sys/param.h>
#include <tutti/tl.h>

#include "base/report.h"
#include "lower/tiling.h"

#define CALL_NS 50.0        /* what every call costs, so that no time is 0 */
#define PASS_NS 0.01        /* for a byte that a copy or a fold reads from its own core's memory */
#define COMPRESSING_NS 0.1  /* for an uncompressed byte that a compressed fold reads or writes */
#define TASK_SWITCH_NS 3000 /* for a wait, where ranks are crowded */
#define CROWDED_SLOWDOWN 2  /* of all work, a network's too, where ranks are crowded */
#define LINK_SHARE 0.25     /* of a message's cost, for which a host's ranks queue at its link */
#define HEADER_BYTES 128    /* on the link for each message, from Ethernet's to the transport's */

/* A line from another socket, or another last-level cache, takes this many times as long. */
static const double crossing_factors[TUTTI_LEVELS] = {4, 2};
/* A sender writes a cell for each peer. Its core has so many such stores in flight at once. */
#define CELLS_IN_FLIGHT 16

/* A step's peers on the rank's host. */
typedef struct {
    int count;
    double weight;   /* the count, with each peer taken at its factor */
    double farthest; /* the largest factor */
} local_peers_t;

/* Blocks over a host's network link, which carries both directions at once. */
typedef struct {
    double out, in;
    double messages; /* outward */
} link_traffic_t;

/* One rank's part in a round, or the most that any rank has. */
typedef struct {
    double latency_ns;
    linear_t sending, receiving; /* a core's time; copies and folds count as receiving */
    link_traffic_t traffic;
    double blocks_sent;
} load_t;

typedef struct {
    load_t most;
    link_traffic_t largest_host;
    bool folds_on_network;
} round_t;

typedef struct {
    const survey_t *survey;
    const topology_t *topology;
    const compression_t *compression;
    ARRAY(round_t) rounds;
    linear_t busiest;                /* the most work of any rank, over all rounds */
    link_traffic_t most_traffic;     /* likewise */
    double host_blocks, lane_blocks; /* over the largest host's link: all, and one rank's most */
    double blocks_sent;
    int blocks;
} cost_totals_t;

static bool same_blocks(tutti_blocks_t a, tutti_blocks_t b)
{
    return a.buffer == b.buffer && a.start == b.start && a.count == b.count &&
           a.window.first == b.window.first &&
           (a.count == 1 || (a.stride == b.stride && a.group == b.group));
}

/* A link that does not lend has both ends copy, at half of its cost each. */
static double end_byte_ns(const link_cost_t *link)
{
    return link->lends ? link->byte_ns : link->byte_ns / 2;
}

static local_peers_t local_peers(const survey_t *survey, const tutti_plan_t *plan,
                                 tutti_peers_t peers)
{
    int count = survey_local_peers(survey, plan, peers);
    local_peers_t local = {count, count, 1};
    double crossings[TUTTI_LEVELS] = {0};

    if (count > 0)
        survey_crossings(survey, plan, peers, count, crossings);
    for (int level = 0; level < TUTTI_LEVELS; level++) {
        local.weight += crossings[level] * (crossing_factors[level] - 1);
        if (crossings[level] > 0)
            local.farthest = MAX(local.farthest, crossing_factors[level]);
    }
    return local;
}

/* `folded`: the round before made these blocks, so its fold can write them to the slot too. */
static void add_send(load_t *load, const topology_t *topology, const tutti_step_t *step,
                     local_peers_t local, bool folded)
{
    const link_cost_t *link = &topology->local;
    bool spread = step->flags & TUTTI_STEP_SPREAD;
    int remote = step->peers.count - local.count;
    int copies = link->lends && !spread ? MIN(local.count, 1) : local.count;
    double blocks = (double)step->from.count / (spread ? step->peers.count : 1);
    double saved = link->lends && folded && !spread ? MIN(PASS_NS, link->byte_ns) : 0;

    load->sending.fixed += copies * link->message_ns + remote * topology->remote.message_ns;
    /* Crowded ranks gain more from fewer rounds than they lose here. */
    if (!spread && !topology->crowded)
        load->sending.fixed += MAX(local.weight - CELLS_IN_FLIGHT, 0) * link->message_ns / 2;
    load->sending.per_byte += copies * blocks * (end_byte_ns(link) - saved);
    load->traffic.out += remote * blocks;
    load->traffic.messages += remote;
    load->blocks_sent += step->peers.count * blocks;
}

static void add_receive(load_t *load, const topology_t *topology, const tutti_step_t *step,
                        local_peers_t local)
{
    const link_cost_t *link = &topology->local;
    bool folds = step->kind == TUTTI_STEP_REDUCE;
    int remote = step->peers.count - local.count;
    int copied = link->lends ? remote : step->peers.count; /* what is lent is read by the fold */
    double blocks = (double)step->to.count / (folds ? 1 : step->peers.count);
    /* Looks at several peers' slots overlap in the memory system. */
    double message_ns = link->lends ? link->message_ns / 2 : link->message_ns;

    load->receiving.fixed += local.weight * message_ns + remote * topology->remote.message_ns;
    load->receiving.per_byte += local.weight * blocks * end_byte_ns(link);
    if (folds)
        load->receiving.per_byte += (copied * blocks + step->from.count) * PASS_NS;
    load->traffic.in += remote * blocks;
    if (local.count > 0)
        load->latency_ns = MAX(load->latency_ns, local.farthest * link->latency_ns);
    if (remote > 0)
        load->latency_ns = MAX(load->latency_ns, topology->remote.latency_ns);
}

/* Each block that comes in is decompressed, by its fold or at the end, and about as many are
 * compressed. */
static void compress_load(load_t *load, const compression_t *compression, double blocks_received)
{
    double share = (double)compression->compressed_group_bytes / (double)compression->group_bytes;

    load->sending.per_byte *= share;
    load->receiving.per_byte =
        load->receiving.per_byte * share + 2 * blocks_received * COMPRESSING_NS;
    load->traffic.out *= share;
    load->traffic.in *= share;
    load->blocks_sent *= share;
}

/* Takes the steps of one round from *next on. `fold` is the plan's latest REDUCE, or NULL. */
static load_t round_load(const cost_totals_t *totals, const tutti_plan_t *plan, size_t *next,
                         const plan_step_t **fold)
{
    const plan_step_t *steps = plan->steps.items, *earlier = *fold;
    int round = steps[*next].round;
    load_t load = {0};
    double received = 0;

    for (; *next < plan->steps.count && steps[*next].round == round; ++*next) {
        const tutti_step_t *step = &steps[*next].step;
        local_peers_t local = local_peers(totals->survey, plan, step->peers);

        if (step->kind == TUTTI_STEP_SEND)
            add_send(&load, totals->topology, step, local,
                     earlier && earlier->round == round - 1 &&
                         same_blocks(earlier->step.to, step->from));
        else if (step->kind == TUTTI_STEP_COPY)
            load.receiving.per_byte += step->to.count * PASS_NS;
        else
            add_receive(&load, totals->topology, step, local);
        if (step->kind == TUTTI_STEP_REDUCE)
            *fold = &steps[*next];
        received +=
            step->to.count * (step->kind == TUTTI_STEP_REDUCE ? (double)step->peers.count : 1);
    }
    if (totals->compression->format && plan_round_is_on_network(plan, round))
        compress_load(&load, totals->compression, received);
    return load;
}

static linear_t linear_max(linear_t a, linear_t b)
{
    return (linear_t){MAX(a.fixed, b.fixed), MAX(a.per_byte, b.per_byte)};
}

static linear_t linear_sum(linear_t a, linear_t b)
{
    return (linear_t){a.fixed + b.fixed, a.per_byte + b.per_byte};
}

static link_traffic_t traffic_max(link_traffic_t a, link_traffic_t b)
{
    return (link_traffic_t){MAX(a.out, b.out), MAX(a.in, b.in), MAX(a.messages, b.messages)};
}

static void traffic_add(link_traffic_t *total, link_traffic_t traffic, double times)
{
    total->out += times * traffic.out;
    total->in += times * traffic.in;
    total->messages += times * traffic.messages;
}

static tutti_status_t add_plan(void *context, const tutti_plan_t *plan, double share)
{
    cost_totals_t *totals = context;
    const plan_step_t *fold = NULL;
    linear_t work = {0};
    link_traffic_t traffic = {0};
    double blocks_sent = 0;

    while (totals->rounds.count < (size_t)plan->rounds)
        if (!array_push(&totals->rounds, (round_t){0}))
            return out_of_memory();
    for (size_t next = 0; next < plan->steps.count;) {
        int number = plan->steps.items[next].round;
        round_t *round = &totals->rounds.items[number];
        load_t load = round_load(totals, plan, &next, &fold);

        round->folds_on_network |=
            fold && fold->round == number && plan_round_is_on_network(plan, number);
        round->most.latency_ns = MAX(round->most.latency_ns, load.latency_ns);
        round->most.sending = linear_max(round->most.sending, load.sending);
        round->most.receiving = linear_max(round->most.receiving, load.receiving);
        round->most.traffic = traffic_max(round->most.traffic, load.traffic);
        traffic_add(&round->largest_host, load.traffic, share);
        work = linear_sum(work, linear_sum(load.sending, load.receiving));
        traffic_add(&traffic, load.traffic, 1);
        blocks_sent += load.blocks_sent;
    }
    totals->busiest = linear_max(totals->busiest, work);
    totals->most_traffic = traffic_max(totals->most_traffic, traffic);
    totals->blocks_sent = MAX(totals->blocks_sent, blocks_sent);
    totals->blocks = plan->blocks;
    totals->host_blocks += share * (traffic.out + traffic.in);
    if (share > 0)
        totals->lane_blocks = MAX(totals->lane_blocks, traffic.out + traffic.in);
    return TUTTI_OK;
}

/* The busiest link is the largest host's, unless an algorithm is embedded between the hosts. Then
 * it is that of the host with the heaviest part, which has about as many lanes as the largest. */
static link_traffic_t busiest_link(const cost_totals_t *totals, link_traffic_t one_rank,
                                   link_traffic_t largest_host)
{
    bool has_lanes = totals->survey->plan.embeds && totals->lane_blocks > 0;
    link_traffic_t lanes = {0};

    traffic_add(&lanes, one_rank, has_lanes ? totals->host_blocks / totals->lane_blocks : 1);
    return traffic_max(lanes, largest_host);
}

static double slowdown_of(const topology_t *topology)
{
    return topology->crowded ? CROWDED_SLOWDOWN : 1;
}

static double link_byte_ns(const topology_t *topology)
{
    return topology->link_rate > 0 ? 8e9 / (double)topology->link_rate : 0;
}

static double busier_way(link_traffic_t traffic)
{
    return MAX(traffic.out, traffic.in);
}

/* The slowest of a rank's core, its host's transport, and the link, which needs no core. Crowded
 * ranks slow each other only as far as they all work, so a leader may have a core to itself. */
static double wire_ns(const cost_totals_t *totals, link_traffic_t link, link_traffic_t one_rank)
{
    const topology_t *topology = totals->topology;
    double blocks = busier_way(link), slowdown = slowdown_of(topology);
    double on_a_core = busier_way(one_rank);

    if (topology->crowded)
        on_a_core = MAX(on_a_core, slowdown * blocks / totals->survey->largest_size);
    return MAX(on_a_core * topology->remote.core_byte_ns,
               blocks * MAX(slowdown * topology->remote.byte_ns, link_byte_ns(topology)));
}

/* A rank's own messages are in its sending time already. Crowded ranks also queue for their cores,
 * with all the work at both ends of each other's messages. */
static double queueing_ns(const topology_t *topology, link_traffic_t link, link_traffic_t one_rank)
{
    double share = topology->crowded ? 2 * CROWDED_SLOWDOWN : LINK_SHARE;

    return (link.messages - one_rank.messages) * share * topology->remote.message_ns;
}

static cost_t price(const cost_totals_t *totals, double tile, int tiles_in_flight)
{
    const topology_t *topology = totals->topology;
    double slowdown = slowdown_of(topology);
    linear_t path = {0};
    link_traffic_t host_traffic = {0};
    int folds_on_network = 0;

    for (size_t i = 0; i < totals->rounds.count; i++) {
        const round_t *round = &totals->rounds.items[i];
        linear_t work = linear_sum(round->most.sending, round->most.receiving);
        link_traffic_t link = busiest_link(totals, round->most.traffic, round->largest_host);
        bool switches = topology->crowded && round->most.latency_ns > 0;

        path.fixed +=
            round->most.latency_ns + (switches ? TASK_SWITCH_NS : 0) + slowdown * work.fixed;
        path.fixed += queueing_ns(topology, link, round->most.traffic);
        path.fixed += link.messages * HEADER_BYTES * link_byte_ns(topology);
        path.per_byte += slowdown * work.per_byte + wire_ns(totals, link, round->most.traffic);
        traffic_add(&host_traffic, round->largest_host, 1);
        folds_on_network += round->folds_on_network;
    }

    double wire = wire_ns(totals, busiest_link(totals, totals->most_traffic, host_traffic),
                          totals->most_traffic);
    double busy =
        slowdown * totals->busiest.fixed / tile + MAX(slowdown * totals->busiest.per_byte, wire);
    double waiting = (path.fixed / tile + path.per_byte) / tiles_in_flight;

    return (cost_t){.rounds = (int)totals->rounds.count,
                    .blocks = totals->blocks,
                    .folds_on_network = folds_on_network,
                    .blocks_sent = totals->blocks_sent,
                    .first_tile = {CALL_NS + path.fixed, path.per_byte},
                    .tile_bytes = tile,
                    .next_byte_ns = MAX(busy, waiting)};
}

tutti_status_t cost_survey(survey_t *survey, const topology_t *topology, size_t scratch_bytes,
                           const tutti_candidate_t *candidate, const compression_t *compression,
                           plan_outline_t *outline, cost_t *cost)
{
    const link_cost_t *link = topology->hosts > 1 ? &topology->remote : &topology->local;
    cost_totals_t totals = {.survey = survey, .topology = topology, .compression = compression};
    const lowering_call_t call = {.compression = *compression};
    tutti_status_t status = survey_candidate(survey, candidate, add_plan, &totals, outline);
    lowering_target_t target = {.slot_bytes = MIN(link->slot_bytes, topology->local.slot_bytes),
                                .scratch_bytes = scratch_bytes,
                                .depth = MAX(link->depth, 1)};
    /* Where data flows one way, a sender runs ahead into its other slots. */
    const tutti_collective_info_t *info = &collective_info[candidate->collective];
    bool runs_ahead = link->lends && (info->rooted || info->prefix);

    if (status == TUTTI_OK)
        *cost = price(&totals, (double)tiling_largest_piece(&survey->plan, outline, &target, &call),
                      runs_ahead ? TUTTI_LEND_SLOTS : tiling_depth(&survey->plan, &target));
    free(totals.rounds.items);
    return status;
}
