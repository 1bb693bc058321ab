/* Ranks that are lost, and when that fails the team.
 *
 * A cut link does at once, and so does a process that is known to have been killed or to have
 * failed. Any other process that ends may have done its part. It fails the team once a call needs
 * something that it did not do: a call waits for it in vain, or one that it cannot have finished is
 * made. */
#include <sys/param.h>

#include "base/types.h"
#include "health/ward.h"

/* Deaths that come together are named together. */
#define MOURNING (50 * MILLISECOND)
/* Once every rank has been idle for so long, no message is on its way. */
#define DEADLOCKED_AFTER (700 * MILLISECOND)

void loss_mourn(health_t *health)
{
    if (health->mourn_at || !health->lost_at)
        return;
    health->mourn_at = health->lost_at + MOURNING;
    if (tutti_now() >= health->mourn_at)
        loss_tick(health, health->mourn_at);
    ward_wake(health);
}

/* Whether a rank that has ended needed `rank` to have started the call, to finish its own part. */
static bool was_needed(const health_t *health, const summary_t *call, int rank)
{
    const collective_info_t *info = &collective_info[call->collective];

    if (call->collective == TUTTI_RECV || info->uneven ||
        (call->collective == TUTTI_SEND && call->root == rank))
        return false;
    if (call->collective == TUTTI_SEND)
        return health->peers[call->root].fate >= FATE_ENDED;
    if (call->count == 0)
        return call->collective == TUTTI_BARRIER;
    if (!info->rooted)
        return true;
    return info->dst_at_root_only ? health->peers[call->root].fate >= FATE_ENDED
                                  : call->root == rank;
}

static void observe(health_t *health, const summary_t *call)
{
    control_lock();
    if (was_needed(health, call, health->params.rank))
        loss_mourn(health);
    control_unlock();
}

static void observe_call(record_ring_t *ring, const summary_t *call)
{
    observe((health_t *)((char *)ring - offsetof(health_t, recorder.calls)), call);
}

static void observe_message(record_ring_t *ring, const summary_t *call)
{
    observe((health_t *)((char *)ring - offsetof(health_t, recorder.messages)), call);
}

void loss_check_laggard(health_t *health, const report_t *report)
{
    const stall_t *stall = &health->stalled_call;

    if (health->ended_at && health->peers[report->rank].asked_at > health->ended_at &&
        report->started < stall->number && was_needed(health, &stall->summary, report->rank))
        loss_mourn(health);
}

static bool may_be_deadlocked(const health_t *health)
{
    int64_t settled_by = tutti_now() - DEADLOCKED_AFTER;
    bool has_unknown_status = false;

    for (int rank = 0; rank < health->params.size; rank++) {
        if (health->peers[rank].fate != FATE_PRESENT && health->peers[rank].fate_at > settled_by)
            return false;
        has_unknown_status |= health->peers[rank].fate == FATE_ENDED;
    }
    return has_unknown_status;
}

void loss_seek_deadlock(health_t *health, const stall_t *stall)
{
    int64_t since = MAX(MAX(stall->since, stall->quiet_since), health->deadlock_sought_at);

    if (health->ended_at && health->census.purposes == 0 &&
        stall->polled_at - since > DEADLOCKED_AFTER && may_be_deadlocked(health)) {
        health->deadlock_sought_at = stall->polled_at;
        census_request(health, FOR_DEADLOCK, stall);
    }
}

void loss_check_deadlock(health_t *health, const report_t *reports)
{
    for (int rank = 0; rank < health->params.size; rank++)
        if (health->peers[rank].fate == FATE_PRESENT && reports[rank].idled <= DEADLOCKED_AFTER)
            return;
    if (may_be_deadlocked(health))
        loss_mourn(health);
}

static void spread(health_t *health, int rank)
{
    peer_t *peer = &health->peers[rank];

    peer->was_lost = true;
    ward_spread(health, -1, MESSAGE_DEATH, &(death_t){rank, peer->fate, peer->witness},
                sizeof(death_t));
    health->lost_at = health->lost_at ? health->lost_at : tutti_now();
    if (peer->fate == FATE_UNREACHABLE || peer->fate == FATE_DEAD ||
        (health->suspicion_due && health->suspect == rank))
        loss_mourn(health);
}

static bool change_fate(health_t *health, int rank, fate_t fate)
{
    peer_t *peer = &health->peers[rank];

    if (rank == health->params.rank || fate <= peer->fate || peer->fate == FATE_LEFT)
        return false;
    if (peer->fate == FATE_PRESENT)
        peer->fate_at = tutti_now();
    peer->fate = fate;
    return true;
}

void loss_learn(health_t *health, int rank, fate_t fate)
{
    if (!change_fate(health, rank, fate) || fate < FATE_ENDED)
        return;
    health->ended_at = tutti_now();
    health->recorder.calls.observer = observe_call;
    health->recorder.messages.observer = observe_message;
    spread(health, rank);
}

/* To the rank itself, it is the witness that cannot be reached. */
void loss_hear(health_t *health, const death_t *death)
{
    bool is_own = death->rank == health->params.rank;
    int rank = is_own ? death->witness : death->rank;

    if (death->fate != FATE_UNREACHABLE) {
        loss_learn(health, death->rank, death->fate);
    } else if (change_fate(health, rank, FATE_UNREACHABLE)) {
        health->peers[rank].witness = is_own ? death->rank : death->witness;
        spread(health, rank);
    }
}

/* Behind a cut, a rank may have gone on in another team before it closed. So it still counts. */
void loss_notice(health_t *health, int rank, loss_t loss)
{
    peer_t *peer = &health->peers[rank];

    if (loss == LOSS_UNREACHABLE || peer->cut_off) {
        peer->cut_off = true;
        peer->surveyed.link = LINK_CUT;
        loss_hear(health, &(death_t){rank, FATE_UNREACHABLE, health->params.rank});
    } else {
        loss_learn(health, rank,
                   !peer->watched        ? FATE_GONE
                   : loss == LOSS_FAILED ? FATE_DEAD
                   : loss == LOSS_EXITED ? FATE_EXITED
                                         : FATE_ENDED);
    }
}

int64_t loss_tick(health_t *health, int64_t now)
{
    int64_t due = health->mourn_at ? health->mourn_at : health->suspicion_due;
    verdict_t verdict;

    if (health->verdict.status != TUTTI_OK || due == 0 ||
        (health->mourn_at == 0 && (health->census.purposes & (FOR_MISMATCH | FOR_LEAVER))))
        return TUTTI_FOREVER;
    if (now < due)
        return due;
    if (health->mourn_at)
        verdict = verdict_on_deaths(health);
    else if (health->peers[health->suspect].fate != FATE_PRESENT)
        verdict = verdict_on_leaver(health, &health->stall, health->suspect);
    else
        verdict = health->suspicion;
    ward_condemn(health, &verdict);
    return TUTTI_FOREVER;
}
