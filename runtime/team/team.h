/* A team: an engine, and what was agreed when it was made. Programs hold its handle, a
 * tutti_team_t pointer that points at nothing. */
#pragma once

#include "bootstrap/exchange.h"
#include "bootstrap/newcomers/queue.h"
#include "engine/engine.h"
#include "interpreter/trials.h"
#include "lower/lower.h"
#include "proxy/proxy.h"
#include "select/selection.h"
#include "team/addresses.h"
#include "team/cache.h"

enum { MOST_TEAMS = 1 << 18 };

/* Like its engine, it is never freed. The engine's lock guards the rest as well. */
typedef struct team {
    team_info_t info;
    engine_t engine;
    proxy_t *proxy;         /* only while a stream-ordered team is open */
    uint64_t driverless_at; /* a tick at which no device's driver was loaded */
    bool on_devices;        /* every rank has named one as the team's */
    bool crowded_anywhere;
    cache_t cache;
    lowering_target_t target;
    selection_t *selection;
    program_t vote;    /* empty until the team has shared memory */
    program_t barrier; /* under TUTTI_CHECK=strict it ends every call; else it is empty */
    program_t timings; /* empty until the first trial */
    trials_t trials;
    tutti_request_t *spare_requests;
    int spare_count;

    setup_t *setup;
    unsigned long constraints;
    team_device_t device;
    team_addresses_t addresses;
    int64_t link_rate;           /* as in topology_t */
    int splits;                  /* so far, for the names of the parts */
    unsigned background;         /* the threads that it holds */
    newcomer_queue_t *newcomers; /* that it holds, or NULL */

    /* For those without the lock. */
    _Atomic(const tutti_team_t *) open_handle;
    _Atomic int rank, size;

    uintptr_t last_handle; /* that team_reserve has given it */
    struct team *next_retired;
} team_t;

/* ---- team.c ---- */

extern _Atomic(team_t *) team_table[MOST_TEAMS];
extern _Atomic(tutti_team_t *) team_world; /* what tutti_world gives */

/* Where the handle's team is, or was: team_is tells which. NULL if it never was a handle. */
static inline team_t *team_of(const tutti_team_t *handle)
{
    return handle ? atomic_load_explicit(&team_table[(uintptr_t)handle % MOST_TEAMS],
                                         memory_order_acquire)
                  : NULL;
}

static inline bool team_is(const team_t *team, const tutti_team_t *handle)
{
    return atomic_load_explicit(&team->info.handle, memory_order_relaxed) == handle;
}

static inline bool team_is_usable(const team_t *team, const tutti_team_t *handle)
{
    return __builtin_expect(team_is(team, handle) && engine_is_usable(&team->engine), 1);
}

/* Memory for a team, with a new handle, and the way back for memory that is out of use. */
tutti_status_t team_reserve(team_t **team);
void team_retire(team_t *team);

/* The error where team_of gives NULL, as for what tutti_world() is outside init and finalize. */
tutti_status_t team_missing(const tutti_team_t *handle, const char *call);

/* Under the lock: why the handle's team cannot be used. */
tutti_status_t team_refusal(team_t *team, const tutti_team_t *handle);

/* Takes the lock, unless the team is not this process's to use. A team that has failed is. */
tutti_status_t team_lock_open(const tutti_team_t *handle, const char *function, team_t **locked);

/* This rank cannot do its part in a collective step, so its peers hear this thread's last error. */
void team_fail(const tutti_team_t *handle, tutti_status_t status);

/* A team may end with an error. `ended` may be NULL. */
tutti_status_t team_destroy(tutti_team_t *handle, bool *ended);

/* ---- create.c ---- */

typedef struct {
    setup_t *setup;
    exchange_t *exchange; /* closed by team_create, whatever comes of it */
    int64_t deadline;
    const char *name;
    unsigned long constraints;
    team_device_t device;
    uint64_t job;                /* as in health_params_t */
    team_addresses_t addresses;  /* of the team that it descends from, if any */
    int64_t link_rate;           /* likewise */
    newcomer_queue_t *newcomers; /* for the team to hold, or NULL */
} team_spec_t;

/* Under the lock: for a team that descends from this one. It lacks the exchange, and holds the
 * setup, which the caller releases. */
team_spec_t team_spec_like(const team_t *team, const char *name);

/* What all ranks must have alike, to be freed. NULL without memory. */
char *team_wide_listing(const team_spec_t *spec);

/* Collective over the exchange: it succeeds on every rank, or on none. */
tutti_status_t team_create(const team_spec_t *spec, tutti_team_t **handle);
