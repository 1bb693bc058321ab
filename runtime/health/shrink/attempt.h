/* One call of tutti_team_shrink, and its attempts. Everything here needs the control lock. */
#pragma once

#include "base/report.h"
#include "health/shrink/members.h"

typedef struct {
    exchange_t exchange;
    shrink_view_t *view;
    peers_t *peers;
    shrink_status_t *own;
    uint64_t *members;
    int64_t deadline, awaited_at; /* the latter: when its status's `awaited` was last set */
    int leader;
    uint64_t step;
    bool has_team;
    uint32_t failures_before;
    tutti_status_t ended; /* why the attempt was broken off, in `reason` */
    char reason[ERROR_TEXT_MAX];
} shrink_t;

extern _Thread_local shrink_t *shrink_in_thread;

#define FOR_EACH_OTHER_MEMBER(shrink, peer)                                                        \
    for (int peer = 0; (peer) < (shrink)->peers->size; (peer)++)                                   \
        if (set_has((shrink)->members, peer) && (peer) != (shrink)->peers->rank)

static inline bool leads(const shrink_t *shrink)
{
    return shrink->leader == shrink->peers->rank;
}

static inline bool is_committed(const shrink_t *shrink)
{
    return shrink->own->history.commits > shrink->own->history.shrinks;
}

static inline tutti_status_t shrink_lacks_memory(const shrink_t *shrink)
{
    return tutti_fail_errno(ENOMEM, "rank %d cannot shrink %s", shrink->peers->rank,
                            shrink->peers->wording.title);
}

/* Whatever ends the call while it waits: an error here or on a peer, an abort, or the deadline. */
tutti_status_t shrink_check(shrink_t *shrink);
/* Publishes this rank's status, and waits for news. */
void shrink_await_news(shrink_t *shrink);

/* Whether a rank has come at least so far in this rank's attempt. */
bool attempt_is_at(const shrink_t *shrink, int rank, shrink_stage_t stage);
/* On success the leader has committed the team, and any other member is ready to follow. */
tutti_status_t attempt_make(shrink_t *shrink, const team_factory_t *factory);
