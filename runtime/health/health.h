/* A team's health, as one rank sees it: who is still there, whether all make the same calls, and,
 * once something has gone wrong, the verdict that every rank reports. Any thread may call these. */
#pragma once

#include "base/report.h"
#include "health/control/control.h"
#include "health/recorder/recorder.h"
#include "health/shrink/shrink.h"

typedef struct health health_t;

/* The strings are copied. */
typedef struct {
    const char *name;
    int rank, size;
    uint64_t team;           /* random, and the same on all ranks */
    uint64_t job;            /* 0 for a team that descends from no other */
    candidates_t candidates; /* none if Unix sockets reach all ranks */
    port_range_t ports;
    const char *trace_dir;
    bool traces_exit; /* as in trace_file_t */
    size_t trace_length;
    int64_t link_timeout, stall_warning;
} health_params_t;

/* From here on the rank answers its peers. */
tutti_status_t health_open(const health_params_t *params, health_t **opened, contact_t *contact);

/* Once all have opened: returns when this rank's neighbours know that it watches them. */
tutti_status_t health_link(health_t *health, const contact_t *contacts, int64_t deadline);

/* Once all have linked: a bit for each of this rank's candidates at which a neighbour's link ends.
 */
unsigned health_reached_at(health_t *health);

/* The same contacts, perhaps with fewer candidates. */
void health_set_contacts(health_t *health, const contact_t *contacts);

/* As tutti_team_describe. */
tutti_status_t health_describe(health_t *health, const wording_t *wording, const int *global_ranks,
                               bool announces);

/* `on_failure` hears the verdict, once, on any thread, and must neither block nor call back.
 * NULL detaches it. */
typedef void (*failure_fn)(void *context, tutti_status_t status, const char *text);
void health_attach(health_t *health, failure_fn on_failure, void *context);

/* Tells the neighbours that this rank leaves of its own will. `health` may be NULL. It closes
 * whatever it returns: TUTTI_ERR_MISMATCH if ranks are known to end after unequal numbers of calls.
 * Otherwise, and for a team that was never attached, the thread's error stays as it is. */
tutti_status_t health_close(health_t *health);

/* The close will compare no numbers of calls, here or on any other rank. `after_error`: a team
 * that announces waits for the neighbours to have done so. */
void health_abandon(health_t *health, bool after_error);

recorder_t *health_recorder(health_t *health);
uint64_t health_job(const health_t *health);

/* For a transport that closes: the team has failed, or the rank is gone, or its process has not
 * answered any team for 3 s. It finds out meanwhile. */
bool health_is_futile(void *health, int rank);

/* ---- What the engine has seen ---- */

/* A request that does not get further. */
typedef struct {
    summary_t summary;
    const char *site;    /* or NULL */
    uint64_t number;     /* of a collective; 0 for a send or recv */
    uint64_t signature;  /* of a collective */
    int peer;            /* the one awaited, or -1 */
    bool shares_memory;  /* with that peer, so what it sends is here the moment that it is sent */
    int64_t since;       /* when it last got further */
    int64_t quiet_since; /* when anything on the team last did */
    int64_t polled_at;   /* when the latest fruitless look began */
} stall_t;

/* To be repeated while it lasts, from STALL_REPORTED_AFTER on. */
#define STALL_REPORTED_AFTER INT64_C(100000000)
void health_stalled(health_t *health, const stall_t *stall);

/* Asks the ranks who is stopped or absent, and harms nothing. It blocks for under a second, so the
 * caller holds no engine's lock, but keeps `health` open. If the team fails, the text is why. */
void health_diagnose(health_t *health, const stall_t *stall, char *text, size_t bytes);

/* After each of these four the verdict follows within a second. */
void health_timed_out(health_t *health, const stall_t *stall, int64_t timeout);
void health_met_other_call(health_t *health, const stall_t *stall);
/* `number` is the send's, in its rank's recorder. */
void health_met_bad_message(health_t *health, const stall_t *stall, uint64_t number,
                            const char *reason);
void health_transfer_failed(health_t *health, const stall_t *stall, tutti_status_t status,
                            const char *reason);

/* For a wait outside any call that needs every rank: one that has ended now fails the team. */
void health_needs_all(health_t *health);

/* A failure that needs no inquiry: the verdict, unless there is one already, is given at once. */
void health_fail(health_t *health, const stall_t *stall, tutti_status_t status, const char *format,
                 ...) __attribute__((format(printf, 4, 5)));

/* ---- Going on ---- */

/* While it is set, a shrink that has to wait gives TUTTI_ERR_ABORTED. */
void health_abort_shrink(health_t *health, bool aborted);

/* Collective over the ranks that are left. On success, the last team made is theirs to keep. Ranks
 * outside the majority that goes on get TUTTI_ERR_PEER_LOST, a second thread TUTTI_ERR_STATE. */
tutti_status_t health_shrink(health_t *health, const team_factory_t *factory, int64_t deadline);
