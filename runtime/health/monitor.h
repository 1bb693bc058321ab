/* Follows up what the engine has seen, by asking the peer that it waits for, and starts a query
 * where all ranks must be heard. Silence is never held against a rank. Everything here needs the
 * control lock. */
#pragma once

#include "health/query.h"

typedef struct {
    peers_t *peers;
    own_status_t *own;
    team_failure_t *failure;
    leaving_t *leaving;
    status_query_t *query;
    int64_t stall_warning;

    struct monitored {
        int64_t asked_at;
        link_id_t owes_answer; /* on this link */
        int64_t ran_ahead_at; /* when it was seen to have forgotten the call that this rank is in */
        int64_t ran_ahead_grace; /* how much longer than usual that call's bytes may yet take */
        bool was_queried;        /* for its disconnect */
    } * ranks;
    verdict_t transport_error; /* it stands if nothing has explained it when it is due */
    int64_t transport_error_due;

    struct { /* a message that does not fit its receive, while its sender is asked for its site */
        int64_t due; /* or 0 */
        uint64_t number;
        int sender;
        verdict_t verdict;
    } bad_message;
} monitor_t;

bool monitor_init(monitor_t *monitor, status_query_t *query, int64_t stall_warning);
void monitor_free(monitor_t *monitor);

/* As their namesakes in health.h. */
void monitor_stalled(monitor_t *monitor, const stall_t *stall);
void monitor_met_other_call(monitor_t *monitor, const stall_t *stall);
void monitor_met_bad_message(monitor_t *monitor, const stall_t *stall, uint64_t number,
                             const char *reason);
void monitor_transfer_failed(monitor_t *monitor, const stall_t *stall, tutti_status_t status,
                             const char *reason);

/* Whether the rank's process has not answered any team for 3 s. It finds out meanwhile. */
bool monitor_is_stopped(monitor_t *monitor, int rank);

void monitor_hear_answer(monitor_t *monitor, const rank_status_t *status);
void monitor_hear_disconnect(monitor_t *monitor, const rank_status_t *last);
/* With the answers to a query FOR_DEADLOCK. */
void monitor_check_deadlock(monitor_t *monitor);
/* Returns when it is next due. */
int64_t monitor_tick(monitor_t *monitor, int64_t now);
