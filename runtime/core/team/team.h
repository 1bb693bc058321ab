/* A team: an engine, and what was agreed when it was made. */
#pragma once

#include "bootstrap/exchange.h"
#include "core/call/cache.h"
#include "core/selection/selection.h"
#include "engine/engine.h"
#include "plan/lower.h"

/* Like its engine, it is never freed. The engine's lock guards the rest as well. */
struct tutti_team {
    engine_t engine;
    uint64_t driverless_at; /* a tick at which no device's driver was loaded */
    bool on_devices;        /* every rank has a home on one */
    cache_t cache;
    lowering_target_t target;
    selection_t *selection;
    tutti_request_t *spare_requests;
    int spare_count;

    setup_t *setup;
    unsigned long constraints;
    home_t home;
    int splits;          /* so far, for the names of the parts */
    unsigned background; /* the threads that it holds */
    tutti_team_t *next_retired;
};

typedef struct {
    setup_t *setup;
    exchange_t *exchange; /* closed by team_open, whatever comes of it */
    int64_t deadline;
    const char *name;
    unsigned long constraints;
    home_t home;
    uint64_t job; /* as in health_params_t */
} team_recipe_t;

/* For a team that descends from this one. It lacks the exchange. */
team_recipe_t team_recipe_like(const tutti_team_t *team, const char *name);

/* Collective over the exchange: it succeeds on every rank, or on none. */
tutti_status_t team_open(tutti_team_t *team, const team_recipe_t *recipe);
tutti_status_t team_close(tutti_team_t *team);

/* The same two, with memory for a team other than the world. */
tutti_status_t team_create(const team_recipe_t *recipe, tutti_team_t **team);
tutti_status_t team_destroy(tutti_team_t *team);

/* The error for a call on NULL, which is what tutti_world() gives outside init and finalize. */
tutti_status_t team_missing(const char *call);

/* Takes the lock, unless the team is not this process's to use. A team that has failed is. */
tutti_status_t team_lock_open(tutti_team_t *team, const char *function);
