/* Ranks that leave a team of their own will, this one too. Each sends its neighbours a disconnect
 * with its last status, by which they compare their numbers of calls. Everything here needs the
 * control lock. */
#pragma once

#include "base/clock.h"
#include "health/failure.h"

/* For the neighbours' numbers of calls. It is long enough for a peer to report a stall. */
#define DISCONNECT_PATIENCE (250 * MILLISECOND)

typedef struct {
    team_failure_t *failure;
    struct disconnect {
        rank_status_t *last; /* its own, or NULL */
        rank_status_t *ack;  /* its answer to this rank's, or NULL */
    } * ranks;
    const rank_status_t *earliest; /* of the disconnects, that after the fewest calls; or NULL */
} leaving_t;

bool leaving_init(leaving_t *leaving, team_failure_t *failure);
void leaving_free(leaving_t *leaving);

void leaving_hear_disconnect(leaving_t *leaving, const rank_status_t *last);
void leaving_hear_ack(leaving_t *leaving, const rank_status_t *status);

/* NULL unless the rank's disconnect has come here. */
static inline const rank_status_t *leaving_last_status(const leaving_t *leaving, int rank)
{
    return leaving->ranks[rank].last;
}

/* A rank that has left without finishing the stalled collective, or -1. */
int leaving_find_early(const leaving_t *leaving, const stall_t *stall);
/* For a call that needs a rank which is no longer present. */
verdict_t leaving_describe(const leaving_t *leaving, const stall_t *stall, int rank);

/* Sends this rank's disconnect. If it is to `compare` the numbers, it gives up the lock while it
 * waits for the acks, and returns what health_close does. */
tutti_status_t leaving_disconnect(leaving_t *leaving, bool compare);
