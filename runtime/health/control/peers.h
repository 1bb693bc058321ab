/* The ranks of a team, as one of them knows them: where they are, whether they are still there, and
 * how to send them a control message. Everything here needs the control lock.
 *
 * A rank holds a link to each neighbour, the ranks a power of two away on either side. One that
 * ends without a disconnect is the end of a process. News is flooded from neighbour to neighbour; a
 * question to any other rank takes a link of its own, for a moment. */
#pragma once

#include <sys/queue.h>

#include "base/report.h"
#include "health/control/control.h"

enum { MOST_NEIGHBOURS = 36 };

/* With each one's body. */
typedef enum {
    HEALTH_WATCH,          /* none: the sender has a link to this neighbour */
    HEALTH_WATCH_ACK,      /* none */
    HEALTH_DISCONNECT,     /* rank_status_t */
    HEALTH_DISCONNECT_ACK, /* rank_status_t */
    HEALTH_UNKNOWN_TEAM,   /* none: the rank that was addressed has left */
    HEALTH_LOSS,           /* loss_notice_t */
    HEALTH_VERDICT,        /* verdict_t, up to the end of its text */
    HEALTH_QUESTION,       /* question_t, to one rank */
    HEALTH_ANSWER,         /* rank_status_t */
    HEALTH_QUERY,          /* question_t, to all */
    HEALTH_QUERY_ANSWER,   /* rank_status_t, on its way back to the query's origin */
    SHRINK_QUESTION,       /* a uint64_t, its serial */
    SHRINK_STATUS,         /* shrink_status_t */
    SHRINK_MESSAGE         /* shrink_message_t, to the leader of an attempt or from it */
} health_frame_type_t;

/* A later one replaces an earlier one, but a rank that has left cannot die. */
typedef enum {
    PEER_PRESENT,
    PEER_UNREACHABLE, /* from some rank */
    PEER_GONE,        /* its process has closed, in a way that only its neighbours know */
    PEER_LEFT,
    PEER_ENDED,  /* without a disconnect, but perhaps with its work done */
    PEER_EXITED, /* the same, and its status is known to be 0 */
    PEER_DEAD    /* it was killed, or exited with a status other than 0 */
} peer_state_t;

typedef struct {
    contact_t contact;
    peer_state_t state;
    int64_t absent_since;
    bool was_lost;        /* it has ended, or could not be reached */
    int unreachable_from; /* a rank */
    bool cut_off;         /* from this very rank, and not heard since */

    /* Of a neighbour: this rank's link to it, and its own to this rank. */
    link_id_t link, its_link;
    bool watched;
} rank_info_t;

typedef struct peers {
    uint64_t team;
    int rank, size;
    char name[64];
    wording_t wording;
    int *global_ranks;                 /* or NULL */
    const struct recorder *announcing; /* the team's, if it announces; else NULL */
    uint64_t quiet_until;              /* so many of its collectives have finished */
    rank_info_t *ranks;
    int neighbours[MOST_NEIGHBOURS], neighbour_count;
    bool *marks; /* scratch for rank_list, so that naming ranks takes no memory */

    shortage_t shortage; /* the first that has kept the team's messages back; TUTTI_OK so far */
    int shortage_rank;
    bool lacks_memory;

    LIST_ENTRY(peers) in_registry, in_bucket, in_active; /* the registry's */
    bool is_active;
} peers_t;

#define FOR_EACH_RANK(peers, rank) for (int rank = 0; (rank) < (peers)->size; (rank)++)
#define FOR_EACH_NEIGHBOUR(peers, rank)                                                            \
    for (int i_ = 0, rank; i_ < (peers)->neighbour_count && ((rank) = (peers)->neighbours[i_], 1); \
         i_++)

/* As with all parts of a team's health: false is out of memory, and freeing follows anyhow. */
bool peers_init(peers_t *peers, uint64_t team, const char *name, int rank, int size);
void peers_free(peers_t *peers);

static inline bool peer_is_present(const peers_t *peers, int rank)
{
    return peers->ranks[rank].state == PEER_PRESENT;
}

/* Whether it has left or ended. One that cannot be reached may still be there. */
static inline bool peer_is_gone(const peers_t *peers, int rank)
{
    return peers->ranks[rank].state >= PEER_GONE;
}

/* False if that is no news. */
bool peer_set_state(peers_t *peers, int rank, peer_state_t state);

typedef struct {
    char text[160];
} peer_name_t;

/* "rank 2 (pid 4711 on host node7)", and just "rank 2". Each adds any global rank. */
peer_name_t peer_name(const peers_t *peers, int rank);
peer_name_t rank_name(const peers_t *peers, int rank);

link_id_t peer_dial(peers_t *peers, int rank);
void peer_send(peers_t *peers, link_id_t link, int to, health_frame_type_t type, const void *body,
               size_t bytes);
/* To every neighbour but `except`. */
void peers_flood(peers_t *peers, int except, health_frame_type_t type, const void *body,
                 size_t bytes);

/* A message has been lost for want of descriptors or memory, so the team is to fail. The second is
 * for this rank, and keeps the thread's error. */
void peers_note_shortage(peers_t *peers, int rank, const shortage_t *shortage);
void peers_lack_memory(peers_t *peers);
/* Fails after either of those. */
tutti_status_t peers_check_shortage(peers_t *peers);
