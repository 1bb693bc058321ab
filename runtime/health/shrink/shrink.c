/* The survivors agree on one new team, though more may die and links may be cut meanwhile.
 *
 * Each rank surveys its links and proposes members, who must be a majority. The lowest of them
 * leads: once all have echoed its attempt, they make their team over an exchange that runs through
 * it, check their links again, and say that they are ready. The leader then keeps the team, and the
 * others follow. After any loss they propose anew.
 *
 * Two majorities share a rank. So there is never a second team as long as a rank that was ready
 * joins no other attempt before it knows that the first was not kept. If a cut hides that from it,
 * it is refused. */
#include <stdio.h>
#include <sys/param.h>

#include "base/hash.h"
#include "health/shrink/attempt.h"

/* Before a rank is refused on its own findings, the others' may yet reach it. */
#define NEWS_GRACE (2 * SECOND)
/* A rank that is ready waits so long for the outcome, whatever else ends its call. */
#define OUTCOME_GRACE (300 * MILLISECOND)

/* Attempts that fail with nobody lost in between. */
enum { MOST_REPEATS = 5 };

/* ---- Its outcome ---- */

typedef enum { OUTCOME_PENDING, OUTCOME_HIDDEN, OUTCOME_DROPPED } outcome_t;

/* With the leader gone, an attempt is dropped once all other members have stopped listening to it.
 * One that has heard it by then has kept the team, and the rest follow that one. */
static outcome_t find_outcome(shrink_t *shrink)
{
    health_t *health = shrink->health;
    peer_t *leader = &health->peers[shrink->leader];
    uint64_t doubt = shrink->own->doubt;
    bool orphaned = leader->fate >= FATE_GONE, pending = false, hidden = false;

    if (orphaned) {
        leader->surveyed.disregarded = true;
        shrink->own->orphaned = doubt;
    }
    FOR_EACH_OTHER_MEMBER (shrink, rank) {
        const position_t *position = survey_position(health, rank);

        if (position &&
            (position->dropped == doubt || (rank == shrink->leader && position->attempt != doubt)))
            return OUTCOME_DROPPED;
        if (orphaned
                ? health->peers[rank].fate < FATE_GONE && !(position && position->orphaned == doubt)
                : rank == shrink->leader) {
            pending = true;
            hidden |= health->peers[rank].surveyed.link == LINK_CUT;
        }
    }
    return hidden ? OUTCOME_HIDDEN : pending ? OUTCOME_PENDING : OUTCOME_DROPPED;
}

/* Succeeds once the attempt that this rank was ready for is known to be kept, or dropped. */
static tutti_status_t await_outcome(shrink_t *shrink)
{
    int64_t began_at = tutti_now(), hidden_at = TUTTI_FOREVER;

    shrink->leader = set_lowest(shrink->members, shrink->health->params.size);
    for (; shrink->own->doubt && !is_overtaken(shrink); shrink_rest(shrink)) {
        survey_update(shrink->health);

        outcome_t outcome = find_outcome(shrink);
        int64_t now = tutti_now();
        if (outcome == OUTCOME_DROPPED) {
            shrink->own->dropped = shrink->own->doubt;
            shrink->own->doubt = 0;
            break;
        }
        hidden_at = outcome == OUTCOME_HIDDEN ? MIN(hidden_at, now) : TUTTI_FOREVER;
        if (now > deadline_from(hidden_at, NEWS_GRACE))
            return choice_refuse(shrink->health, "a link was cut as the new team was agreed on, "
                                                 "and other ranks may have gone on in it");

        tutti_status_t status = now - began_at > OUTCOME_GRACE ? shrink_check(shrink) : TUTTI_OK;
        if (status != TUTTI_OK)
            return status;
    }
    return TUTTI_OK;
}

/* Ranks that are left out do not count in a later shrink. */
static void keep(shrink_t *shrink)
{
    position_t *own = shrink->own;

    own->lineage.shrinks++;
    own->doubt = own->refusals = own->failures = 0;
    for (int rank = 0; rank < shrink->health->params.size; rank++)
        if (!set_has(shrink->members, rank))
            loss_learn(shrink->health, rank, FATE_LEFT);
}

/* ---- Proposing ---- */

static bool proposes_alike(const shrink_t *shrink, int rank)
{
    int size = shrink->health->params.size;
    position_t *position = survey_position(shrink->health, rank);

    return position && position->stage >= STAGE_PROPOSING &&
           memcmp(position_set(position, SET_MEMBERS, size), shrink->members,
                  set_words(size) * sizeof(uint64_t)) == 0;
}

/* Names or echoes an attempt for the members, and returns whether it begins. A leader's attempt
 * changes with its members, and with each `round`. */
static bool propose(shrink_t *shrink, uint64_t round)
{
    health_t *health = shrink->health;
    int size = health->params.size;

    shrink->leader = set_lowest(shrink->members, size);
    if (!leads(shrink)) {
        const position_t *leader = survey_position(health, shrink->leader);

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
static tutti_status_t convene(shrink_t *shrink)
{
    health_t *health = shrink->health;
    position_t *own = shrink->own;
    int size = health->params.size;
    uint64_t inputs = 0, round = ++health->shrink.serial;
    int64_t surveyed_at = TUTTI_FOREVER;

    for (; !is_overtaken(shrink); shrink_rest(shrink)) {
        bool surveyed = survey_update(health);
        choice_t choice = surveyed ? choice_make(health, &inputs) : CHOICE_PENDING;

        own->stage = surveyed ? STAGE_PROPOSING : STAGE_SURVEYING;
        own->attempt = 0;
        surveyed_at = surveyed ? MIN(surveyed_at, tutti_now()) : TUTTI_FOREVER;
        if (choice == CHOICE_MADE && propose(shrink, round))
            return TUTTI_OK;
        if (choice == CHOICE_NO_MEMORY)
            return shrink_lacks_memory(shrink);
        if (choice == CHOICE_NO_MAJORITY ||
            (tutti_now() > deadline_from(surveyed_at, NEWS_GRACE) &&
             !quorum_is_met(position_set(own, SET_REACHED, size), position_set(own, SET_GONE, size),
                            size)))
            return choice_refuse(health, "this rank is not among a majority that can all reach "
                                         "each other, of the ranks not known to be dead");

        tutti_status_t status = shrink_check(shrink);
        if (status != TUTTI_OK)
            return status;
    }
    return choice_refuse(health, "a majority has gone on without this rank");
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

    for (int repeats = 0; status == TUTTI_OK && (status = convene(shrink)) == TUTTI_OK;) {
        int last_size = shrink->exchange.size;

        status = attempt_make(shrink, factory);
        repeats = shrink->exchange.size == last_size ? repeats + 1 : 0;
        if (status == TUTTI_OK) {
            status = await_outcome(shrink);
            if (is_overtaken(shrink) && shrink->own->lineage.kept == shrink->own->attempt) {
                keep(shrink);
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
    position_t *own = shrink->own;

    if (status == TUTTI_OK || status == TUTTI_ERR_TIMEOUT || status == TUTTI_ERR_ABORTED) {
        own->stage = STAGE_AWAY;
    } else if (own->stage != STAGE_REFUSED) {
        own->stage = STAGE_FAILED;
        own->failures = MAX(own->failures, shrink->failures_before + 1);
        snprintf(own->error, sizeof own->error, "%s", tutti_last_error());
    }
    own->status = status;
    own->attempt = 0;
    survey_publish(shrink->health);
}

void health_abort_shrink(health_t *health, bool aborted)
{
    control_lock();
    health->shrink.aborted = aborted;
    control_wake();
    control_unlock();
}

tutti_status_t health_shrink(health_t *health, const team_factory_t *factory, int64_t deadline)
{
    shrink_t shrink = {.health = health,
                       .own = health->position,
                       .members = position_set(health->position, SET_MEMBERS, health->params.size),
                       .deadline = deadline};

    control_lock();
    if (health->shrink.running) {
        control_unlock();
        return tutti_fail(TUTTI_ERR_STATE, "another thread is shrinking team \"%s\"", health->name);
    }
    health->shrink.running = true;
    health->shortage.status = TUTTI_OK;
    shrink_in_thread = &shrink;
    shrink.failures_before = shrink.own->failures;
    loss_mourn(health);
    survey_begin(health);
    shrink.own->stage = STAGE_SURVEYING;
    shrink.own->awaited = -1;

    tutti_status_t status = try_until_agreed(&shrink, factory);
    leave(&shrink, status);
    survey_end(health);
    shrink_in_thread = NULL;
    health->shrink.running = false;
    control_unlock();
    return status;
}
