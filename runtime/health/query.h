/* The status query asks every rank where it stands. The question is flooded between neighbours, and
 * each answer goes back the way that it came, so it passes around a rank that is stopped.
 * Everything here needs the control lock.
 *
 * Many ranks may want a verdict at the same moment. Low ranks start first, a rank that hears
 * another's query holds its own back, and where two have started, the lower one's goes on. */
#pragma once

#include "health/leaving.h"

/* What a query is for. It may serve several. */
enum {
    FOR_MISMATCH = 0x1,
    FOR_TIMEOUT = 0x2,
    FOR_WARNING = 0x4,
    FOR_TRACE_CLIENT = 0x8,
    FOR_DIAGNOSIS = 0x10,
    FOR_DISCONNECT = 0x20, /* that of a rank which is no neighbour */
    FOR_DEADLOCK = 0x40,   /* whether all wait, after an end that may have been a death */
    FOR_VERDICT = FOR_MISMATCH | FOR_TIMEOUT
};

typedef struct {
    peers_t *peers;
    team_failure_t *failure;
    leaving_t *leaving;

    unsigned purposes; /* of this rank's; 0: none is wanted */
    stall_t stall;
    int64_t begins_at, round_ends_at;
    uint32_t first_serial, serial;
    rank_status_t *answers; /* by rank, while it runs */
    int new_answers;

    struct reverse_path { /* of each origin's latest query */
        uint32_t serial;
        int from;
        link_id_t link;
    } * paths;
    int decider;                            /* another rank whose query will give the verdict, */
    int64_t decider_until;                  /* unless it has not by then */
    int64_t warned_at, deadlock_checked_at; /* by any rank's query */
} status_query_t;

bool query_init(status_query_t *query, leaving_t *leaving);
void query_free(status_query_t *query);

/* `stall` may be NULL. */
void query_request(status_query_t *query, unsigned purpose, const stall_t *stall);

/* Drives this rank's query, and returns when it is next due, or QUERY_READY. Then one of the next
 * two follows, after a look at the answers so far. They are NULL if memory has run out. */
enum { QUERY_READY = 0 };
int64_t query_tick(status_query_t *query, int64_t now);
int64_t query_continue(status_query_t *query, int64_t now);
void query_finish(status_query_t *query);

/* Whether a rank that is present has yet to answer. */
static inline bool query_awaits(const status_query_t *query, int rank)
{
    return peer_is_present(query->peers, rank) && !status_has_come(&query->answers[rank]);
}

/* A question comes from several neighbours, and only the first is for query_hear. */
bool query_is_new(const status_query_t *query, const question_t *question);
void query_hear(status_query_t *query, link_id_t link, int from, const question_t *question);
void query_hear_answer(status_query_t *query, const rank_status_t *answer);
