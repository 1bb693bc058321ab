/* Rank 0's queue of the newcomers that wait at an id. The service thread accepts them, and all else
 * happens in the members' calls. The id stays open while a team holds its queue. */
#pragma once

#include "bootstrap/newcomers/protocol.h"

typedef struct newcomer_queue newcomer_queue_t;

/* Holds the id's queue, which the first call opens. TUTTI_ERR_INVALID: the id is not one that this
 * process has open. */
tutti_status_t newcomers_open(const join_options_t *options, const tutti_id_t *id,
                              newcomer_queue_t **opened);
newcomer_queue_t *newcomers_hold(newcomer_queue_t *queue); /* both take NULL */
void newcomers_release(newcomer_queue_t *queue);           /* under no lock */

/* Closes the id's queue, if it has one. */
void newcomers_close_id(const tutti_id_t *id);

/* Those that wait now. Any that have died are forgotten. */
int newcomers_count(newcomer_queue_t *queue);

/* Where those that are taken have come from. */
typedef struct {
    bool any_is_far; /* in another network namespace */
    address_t met;   /* the address at which such a one reached rank 0 */
} newcomer_origin_t;

/* Takes the `count` that have waited longest, for `taker`. TUTTI_IN_PROGRESS: there are too few.
 * That is an error instead where one has just died or been refused, or at the deadline. One with
 * other `settings` is refused here. */
tutti_status_t newcomers_take(newcomer_queue_t *queue, const void *taker, int count,
                              const char *settings, int64_t deadline, newcomer_origin_t *origin);

/* Gives them their ranks, from the ticket's on. */
void newcomers_send_tickets(newcomer_queue_t *queue, const void *taker, ticket_t ticket);

/* Fails if one of them has died or given up. */
tutti_status_t newcomers_check(newcomer_queue_t *queue, const void *taker);

/* Tells those with a ticket that they are in the team, or else this thread's error, and lets go of
 * them. Those without one wait on. */
void newcomers_finish(newcomer_queue_t *queue, const void *taker, tutti_status_t status);
