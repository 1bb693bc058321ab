/* Where a rank stands in its calls: what it keeps of itself, and what it tells another that asks.
 * Everything here needs the control lock. */
#pragma once

#include "health/health.h"

enum { CALL_WINDOW = 16, SITES_BYTES = 1536 };

typedef struct {
    uint64_t number; /* the collective in question */
    int32_t origin;
    uint32_t serial, purposes, unused; /* of a query */
    uint64_t message; /* the send in question, by its record's number; 0 for the latest message */
} question_t;

typedef struct {
    uint64_t signature;
    summary_t summary;
} call_record_t;

typedef struct {
    question_t question;
    int32_t rank;
    int32_t error, error_peer;  /* one that it has met and that has no verdict yet; a rank */
    uint32_t is_orderly;        /* it left a sound team, with nothing running */
    uint64_t started, finished; /* collectives */
    summary_t latest;
    int32_t waits_in, waits_for; /* a tutti_collective_t, or -1 if it is not stalled; a rank */
    int64_t waited, idled;       /* the latter: with nothing moving on the team */
    /* The collectives up to the one in question, as far as it has started and still knows them. */
    uint64_t window_end, window_length;
    call_record_t window[CALL_WINDOW];
    /* If that is an alltoallv: the elements for the origin, and from it. */
    uint64_t sends, receives;
    uint32_t knows_counts, has_left;
    uint64_t message; /* whose site it has */
    /* Offsets into `sites`, which has as many as fit, and begins with NO_SITE. */
    uint16_t window_sites[CALL_WINDOW], latest_site, stall_site, message_site;
    uint16_t sites_used;
    char sites[SITES_BYTES];
} rank_status_t;

/* No more of it travels. */
static inline size_t status_bytes(const rank_status_t *status)
{
    return offsetof(rank_status_t, sites) + status->sites_used;
}

/* False if another rank's bytes are no status. */
bool status_unpack(const void *body, size_t bytes, rank_status_t *status);

/* NULL unless that collective is in the window. */
static inline const call_record_t *status_call(const rank_status_t *status, uint64_t number)
{
    uint64_t age = status->window_end - number;

    return age < status->window_length ? &status->window[age] : NULL;
}

static inline const char *status_site(const rank_status_t *status, uint64_t number)
{
    return status_call(status, number)
               ? status->sites + status->window_sites[status->window_end - number]
               : NO_SITE;
}

static inline const char *status_latest_site(const rank_status_t *status)
{
    return status->sites + status->latest_site;
}

/* Among the answers to a query, which are zero until they come. */
static inline bool status_has_come(const rank_status_t *status)
{
    return status->question.serial > 0;
}

typedef struct {
    recorder_t recorder;
    int rank;
    stall_t stall, stalled_call; /* the latest reported; the latest on a collective */
    int error, error_peer;
    bool has_left, is_orderly;
} own_status_t;

void status_note_stall(own_status_t *own, const stall_t *stall);
/* The first TUTTI_ERR_MISMATCH stays, since it explains more than a loss does. */
void status_note_error(own_status_t *own, tutti_status_t error, int peer);

/* Whether the latest stall may still last. */
bool status_is_stalled(const own_status_t *own);
/* False if this rank has not made that collective, or has forgotten it. */
bool status_recall(const own_status_t *own, uint64_t number, call_record_t *call);
const char *status_recall_site(const own_status_t *own, uint64_t number);
rank_status_t status_answer(own_status_t *own, const question_t *question);
