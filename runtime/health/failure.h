/* Whether a team has failed, and the lost ranks that may yet fail it. Everything here needs the
 * control lock.
 *
 * A cut link fails it at once, and so does a process that is known to have been killed or to have
 * failed. Any other process that ends may have done its part. It fails the team once a call needs
 * something that it did not do: a call waits for it in vain, or one that it cannot have finished is
 * made. */
#pragma once

#include "health/status.h"
#include "health/verdict.h"

typedef struct {
    peers_t *peers;
    own_status_t *own;
    void (*on_verdict)(void *context); /* once the neighbours have been sent it */
    void *context;

    verdict_t verdict;         /* TUTTI_OK so far */
    int64_t lost_at, ended_at; /* when the first loss was heard of, and the latest end; or 0 */
    int64_t losses_due;        /* when they get their verdict; 0 while they do no harm */
    bool has_suspect;
    int suspect; /* a transport has failed with this rank, so its end is no harmless one */
} team_failure_t;

static inline bool has_failed(const team_failure_t *failure)
{
    return failure->verdict.status != TUTTI_OK;
}

/* The first verdict stands, and goes to all ranks. */
void failure_declare(team_failure_t *failure, verdict_t verdict);
void failure_send_verdict(const team_failure_t *failure, link_id_t link, int to);
void failure_hear_verdict(team_failure_t *failure, const void *body, size_t bytes);

/* From this rank's own link, and from another rank. */
void failure_see_loss(team_failure_t *failure, int rank, loss_t loss);
void failure_hear_loss(team_failure_t *failure, const loss_notice_t *notice);

/* The rank has called announce_own_failure. That does not fail the team. */
void failure_announce_error_of(const team_failure_t *failure, int rank, int status);

/* The losses so far, if any, fail the team. */
void failure_from_losses(team_failure_t *failure);
/* They do if a rank that has ended needed `rank` to have started the call, which it has not. */
void failure_if_needed(team_failure_t *failure, const summary_t *call, int rank);
void failure_suspect(team_failure_t *failure, int rank);

verdict_t failure_describe_losses(const team_failure_t *failure);
/* Returns when it is next due. */
int64_t failure_tick(team_failure_t *failure, int64_t now);
