/* What the ranks of a shrink know of each other. Each asks every other for its status, on a link of
 * its own, and then hears of each change on that link. A flooded query would not do: an answer must
 * show that the pair's own link works. Everything here needs the control lock. */
#pragma once

#include "health/control/peers.h"
#include "health/shrink/quorum.h"
#include "health/shrink/shrink.h"

typedef enum {
    STAGE_AWAY,    /* it has not called, or has timed out or been aborted */
    STAGE_REFUSED, /* it has found no majority */
    STAGE_FAILED,
    STAGE_PROBING,
    STAGE_PROPOSING, /* from here on its SET_REACHED is complete */
    STAGE_MAKING,
    STAGE_READY
} shrink_stage_t;

/* What has become of a team's shrinks. It outlives the team, for ranks that ask late. */
typedef struct {
    uint32_t shrinks;   /* that gave this rank a team */
    uint32_t commits;   /* that are known to have given anybody one */
    uint64_t committed; /* the attempt of the latest of those */
} shrink_history_t;

typedef enum { SET_REACHED, SET_GONE, SET_MEMBERS, SETS } set_name_t;

typedef struct {
    shrink_history_t history;
    uint64_t echo; /* the serial of the reader's latest question */
    uint64_t version;
    uint64_t attempt;  /* that it is in, or would join */
    uint64_t in_doubt; /* one that it was ready for, and that may have been committed */
    uint64_t orphaned; /* one whose leader it has seen gone, and no longer listens to */
    uint64_t dropped;  /* one that it knows will never be committed */
    /* Since the last success. They tell a peer's error from that of an earlier call. */
    uint32_t refusals, failures;
    int32_t stage, awaited; /* the latter: an absent rank that it waits for, or -1 */
    int32_t result;         /* of its last call */
    char error[508];
    uint64_t sets[]; /* that of a rank which leaves has none */
} shrink_status_t;

typedef struct {
    uint64_t attempt, step, length;
    unsigned char bytes[];
} shrink_message_t;

typedef struct {
    enum { REACH_UNKNOWN, REACH_WORKS, REACH_CUT } reach; /* within one call; a cut stays */
    shrink_status_t *status;                              /* NULL until it has answered */
    shrink_message_t *message;                            /* its latest */
    uint64_t serial, its_serial;                          /* of the latest question, either way */
    link_id_t link, its_link;                             /* that those took */
    link_id_t pinned; /* while this rank shrinks, lest it close with a message on its way */
    int64_t asked_at;
    bool is_ignored; /* it led an orphaned attempt */
} view_entry_t;

struct shrink_view {
    peers_t *peers;
    shrink_status_t *own;
    view_entry_t *ranks;
    bool is_running, is_aborted;
    const tutti_status_t *verdict; /* NULL, or the team's, where any rank's abort ends the call */
    int64_t began_at;
    uint64_t serial, fresh_from; /* of questions */
    uint64_t published;          /* a hash of `own` */
};

bool view_init(shrink_view_t *view, peers_t *peers);
void view_free(shrink_view_t *view);

static inline uint64_t *view_set(const shrink_view_t *view, shrink_status_t *status,
                                 set_name_t name)
{
    return status->sets + name * set_words(view->peers->size);
}

void view_begin(shrink_view_t *view);
void view_end(shrink_view_t *view);
/* Between two rounds of what all tell all, whose cost grows with the square of the size. */
int64_t view_interval(const shrink_view_t *view);
/* Asks where it is time to, and updates this rank's sets. Returns whether every link is known. */
bool view_update(shrink_view_t *view);
/* Tells those who have asked, if this rank's status has changed. */
void view_publish(shrink_view_t *view);
void view_hear(shrink_view_t *view, link_id_t link, const frame_t *frame, const void *body);

/* From now on view_is_fresh needs new answers. */
void view_renew(shrink_view_t *view);
bool view_is_fresh(const shrink_view_t *view, int rank);
bool view_is_silent(const shrink_view_t *view, int rank);
/* It is not gone, and has answered. */
bool view_reaches(const shrink_view_t *view, int rank);
/* NULL unless the rank has told where it stands in this shrink. */
shrink_status_t *view_status(const shrink_view_t *view, int rank);

/* A rank that was cut off must not take those that have shrunk and closed for having left, and make
 * a second team. So these tell the neighbours before a disconnect, and later whoever asks. */
void view_announce_history(shrink_view_t *view);
void view_keep_history(const shrink_view_t *view);
void view_answer_for_closed(link_id_t link, frame_t reply);
