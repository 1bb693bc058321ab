/* A scenario is one way to make a call: its size, its transports, and each rank's memory. Its
 * number settles what interacts most, and the rest is drawn. */
#pragma once

#include "check/check.h"
#include "lower/lower.h"

typedef enum { TRANSPORT_TAGGED, TRANSPORT_LENDING, TRANSPORT_MIXED, TRANSPORTS } transport_mix_t;
typedef enum { NO_RANK, EVERY_RANK, ODD_RANKS, RANK_CHOICES } rank_choice_t;

typedef enum {
    MEMORY_HOST,
    MEMORY_DEVICE,
    MEMORY_REFUSING, /* on devices, some of which import or export nothing */
    MEMORY_MIXED,    /* each rank as it likes */
    MEMORY_SHARED,   /* peers can map every rank's buffers, */
    MEMORY_SPLIT     /* or all but some ranks' */
} memory_mix_t;

/* A rank's routes. */
enum { ROUTE_TAGGED, ROUTE_LENDING, ROUTE_LOOPBACK, ROUTES };

typedef struct {
    const sim_team_t *team;
    uint64_t seed;
    transport_mix_t transport;
    memory_mix_t memory;
    rank_choice_t in_place;
    bool large_tiles, barrier;
    compression_t compression;
    size_t piece, count;      /* elements: of a block in a full tile, and of the call */
    lowering_target_t target; /* all but `route_of` */
} check_scenario_t;

check_scenario_t scenario_make(const sim_team_t *team, const plan_outline_t *outline, int number);

/* Whether a rank has a second program, by reference. A vote or a trial then chooses. */
static inline bool scenario_chooses(const check_scenario_t *scenario)
{
    return scenario->memory >= MEMORY_SHARED;
}

static inline bool scenario_votes(const check_scenario_t *scenario)
{
    return scenario_chooses(scenario) && scenario->team->info->reduces;
}

typedef struct {
    bool src_on_device, dst_on_device; /* in place, both lie where DST does */
    bool exportable;
    bool refuses_imports, refuses_exports, refuses_reads;
    bool no_device_work;
    bool loopback_reaches_device, network_reaches_device;
} rank_memory_t;

rank_memory_t scenario_memory(const check_scenario_t *scenario, int rank);
int scenario_route(const check_scenario_t *scenario, int rank, int peer);

/* Of a rank's block. */
size_t scenario_count(const check_scenario_t *scenario, int rank, int block);

/* As check_fail, and says what the scenario was. */
tutti_status_t scenario_fail(const check_scenario_t *scenario, int rank, int round,
                             const char *what);
