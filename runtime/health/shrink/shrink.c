/* The survivors agree on one new team, though more may die and links may be cut meanwhile.
 *
 * Each rank probes its links and proposes members, who must be a majority. The lowest of them
 * leads: once all have echoed its attempt, they make their team over an exchange that runs through
 * it, check their links again, and say that they are ready. The leader then commits the team, and
 * the others follow. After any loss they propose anew.
 *
 * Two majorities share a rank. So there is never a second team as long as a rank that was ready
 * joins no other attempt before it knows that the first was not committed. If a cut hides that from
 * it, it is refused. */
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/hash.h"
#include "health/shrink/attempt.h"

/* Before a rank is refused on its own findings, the others' may yet reach it. */
#define NEWS_GRACE (2 * SECOND)
/* A rank that is ready waits so long for the outcome, whatever else ends its call. */
#define OUTCOME_GRACE (300 * MILLISECOND)

/* Attempts that fail with nobody lost in between. */
enum { MOST_REPEATS = 5 };

/* ---- Its outcome ---- */

typedef enum { OUTCOME_PENDING, OUTCOME_HIDDEN, OUTCOME_DROPPED } attempt_outcome_t;

/* With the leader gone, an attempt is dropped once all other members have stopped listening to it.
 * One that has heard it by then has committed the team, and the rest follow that one. */
static attempt_outcome_t find_outcome(shrink_t *shrink)
{
    shrink_view_t *view = shrink->view;
    uint64_t doubt = shrink->own->in_doubt;
    bool orphaned = peer_is_gone(shrink->peers, shrink->leader), pending = false, hidden = false;

    if (orphaned) {
        view->ranks[shrink->leader].is_ignored = true;
        shrink->own->orphaned = doubt;
    }
    FOR_EACH_OTHER_MEMBER (shrink, rank) {
        const shrink_status_t *its = view_status(view, rank);

        if (its && (its->dropped == doubt || (rank == shrink->leader && its->attempt != doubt)))
            return OUTCOME_DROPPED;
        if (orphaned ? !peer_is_gone(shrink->peers, rank) && !(its && its->orphaned == doubt)
                     : rank == shrink->leader) {
            pending = true;
            hidden |= view->ranks[rank].reach == REACH_CUT;
        }
    }
    return hidden ? OUTCOME_HIDDEN : pending ? OUTCOME_PENDING : OUTCOME_DROPPED;
}

/* Succeeds once the attempt that this rank was ready for is known to be committed, or dropped. */
static tutti_status_t await_outcome(shrink_t *shrink)
{
    int64_t began_at = tutti_now(), hidden_at = TUTTI_FOREVER;

    shrink->leader = set_lowest(shrink->members, shrink->peers->size);
    for (; shrink->own->in_doubt && !is_committed(shrink); shrink_await_news(shrink)) {
        view_update(shrink->view);

        attempt_outcome_t outcome = find_outcome(shrink);
        int64_t now = tutti_now();
        if (outcome == OUTCOME_DROPPED) {
            shrink->own->dropped = shrink->own->in_doubt;
            shrink->own->in_doubt = 0;
            break;
        }
        hidden_at = outcome == OUTCOME_HIDDEN ? MIN(hidden_at, now) : TUTTI_FOREVER;
        if (now > deadline_from(hidden_at, NEWS_GRACE))
            return members_refuse(shrink->view, "a link was cut as the new team was agreed on, "
                                                "and other ranks may have gone on in it");
        if (now - began_at > OUTCOME_GRACE)
            TRY(shrink_check(shrink));
    }
    return TUTTI_OK;
}

/* Ranks that are left out do not count in a later shrink. */
static void adopt(shrink_t *shrink)
{
    shrink_status_t *own = shrink->own;

    own->history.shrinks++;
    own->in_doubt = own->refusals = own->failures = 0;
    FOR_EACH_RANK (shrink->peers, rank)
        if (!set_has(shrink->members, rank))
            peer_set_state(shrink->peers, rank, PEER_LEFT);
}

/* ---- Proposing ---- */

static bool proposes_alike(const shrink_t *shrink, int rank)
{
    int size = shrink->peers->size;
    shrink_status_t *its = view_status(shrink->view, rank);

    return its && its->stage >= STAGE_PROPOSING &&
           memcmp(view_set(shrink->view, its, SET_MEMBERS), shrink->members,
                  set_words(size) * sizeof(uint64_t)) == 0;
}

/* Names or echoes an attempt for the members, and returns whether it begins. A leader's attempt
 * changes with its members, and with each `round`. */
static bool propose(shrink_t *shrink, uint64_t round)
{
    shrink_view_t *view = shrink->view;
    int size = shrink->peers->size;

    shrink->leader = set_lowest(shrink->members, size);
    if (!leads(shrink)) {
        const shrink_status_t *leader = view_status(view, shrink->leader);

        if (proposes_alike(shrink, shrink->leader) && leader->attempt != shrink->own->dropped)
            shrink->own->attempt = leader->attempt;
        return shrink->own->attempt && attempt_is_at(shrink, shrink->leader, STAGE_MAKING);
    }
    shrink->own->attempt =
        hash_bytes(round, shrink->members, set_words(size) * sizeof(uint64_t)) | 1;
    FOR_EACH_OTHER_MEMBER (shrink, rank)
        if (!attempt_is_at(shrink, rank, STAGE_PROPOSING))
            return false;
    return true;
}

/* Succeeds when an attempt begins. */
static tutti_status_t await_attempt(shrink_t *shrink)
{
    shrink_view_t *view = shrink->view;
    shrink_status_t *own = shrink->own;
    int size = shrink->peers->size;
    uint64_t inputs = 0, round = ++view->serial;
    int64_t probed_at = TUTTI_FOREVER;

    for (; !is_committed(shrink); shrink_await_news(shrink)) {
        bool probed = view_update(view);
        members_result_t choice = probed ? members_choose(view, &inputs) : MEMBERS_PENDING;

        own->stage = probed ? STAGE_PROPOSING : STAGE_PROBING;
        own->attempt = 0;
        probed_at = probed ? MIN(probed_at, tutti_now()) : TUTTI_FOREVER;
        if (choice == MEMBERS_CHOSEN && propose(shrink, round))
            return TUTTI_OK;
        if (choice == MEMBERS_NO_MEMORY)
            return shrink_lacks_memory(shrink);
        if (choice == MEMBERS_NO_MAJORITY ||
            (tutti_now() > deadline_from(probed_at, NEWS_GRACE) &&
             !quorum_is_met(view_set(view, own, SET_REACHED), view_set(view, own, SET_GONE), size)))
            return members_refuse(view, "this rank is not among a majority that can all reach "
                                        "each other, of the ranks not known to be dead");
        TRY(shrink_check(shrink));
    }
    return members_refuse(view, "a majority has gone on without this rank");
}

/* ---- The call ---- */

/* Destroying a team sets the thread's error, or may. */
static void discard(shrink_t *shrink, const team_factory_t *factory)
{
    if (!shrink->has_team)
        return;
    snprintf(shrink->reason, sizeof shrink->reason, "%s", tutti_last_error());
    control_unlock();
    factory->discard(factory->context);
    control_lock();
    shrink->has_team = false;
    tutti_set_error("%s", shrink->reason);
}

static tutti_status_t try_until_agreed(shrink_t *shrink, const team_factory_t *factory)
{
    tutti_status_t status = await_outcome(shrink);

    for (int repeats = 0; status == TUTTI_OK && (status = await_attempt(shrink)) == TUTTI_OK;) {
        int last_size = shrink->exchange.size;

        status = attempt_make(shrink, factory);
        repeats = shrink->exchange.size == last_size ? repeats + 1 : 0;
        if (status == TUTTI_OK) {
            status = await_outcome(shrink);
            if (is_committed(shrink) && shrink->own->history.committed == shrink->own->attempt) {
                adopt(shrink);
                return TUTTI_OK;
            }
        } else if (status == TUTTI_ERR_PEER_LOST && repeats < MOST_REPEATS &&
                   shrink->own->stage != STAGE_FAILED) {
            status = TUTTI_OK;
        }
        discard(shrink, factory);
    }
    return status;
}

/* An error that would keep the others waiting ends their calls too. */
static void leave(shrink_t *shrink, tutti_status_t status)
{
    shrink_status_t *own = shrink->own;

    if (status == TUTTI_OK || status == TUTTI_ERR_TIMEOUT || status == TUTTI_ERR_ABORTED) {
        own->stage = STAGE_AWAY;
    } else if (own->stage != STAGE_REFUSED) {
        own->stage = STAGE_FAILED;
        own->failures = MAX(own->failures, shrink->failures_before + 1);
        snprintf(own->error, sizeof own->error, "%s", tutti_last_error());
    }
    own->result = status;
    own->attempt = 0;
    view_publish(shrink->view);
}

tutti_status_t shrink_run(shrink_view_t *view, const team_factory_t *factory, int64_t deadline)
{
    shrink_t shrink = {.view = view,
                       .peers = view->peers,
                       .own = view->own,
                       .members = view_set(view, view->own, SET_MEMBERS),
                       .deadline = deadline,
                       .failures_before = view->own->failures};

    if (view->is_running)
        return tutti_fail(TUTTI_ERR_STATE, "another thread is shrinking %s",
                          view->peers->wording.title);
    view->peers->shortage.status = TUTTI_OK;
    shrink_in_thread = &shrink;
    view_begin(view);
    shrink.own->stage = STAGE_PROBING;
    shrink.own->awaited = -1;

    tutti_status_t status = try_until_agreed(&shrink, factory);
    leave(&shrink, status);
    view_end(view);
    shrink_in_thread = NULL;
    return status;
}
