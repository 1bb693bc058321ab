/* A team's verdict, and the losses of ranks. */
#include "health/failure.h"

#include "base/clock.h"
#include "base/types.h"
#include "health/announcement.h"
#include "health/control/registry.h"

/* Losses that come together are named together. */
#define GATHER_LOSSES (50 * MILLISECOND)

enum { MOST_NAMED = 8 };

/* ---- The verdict ---- */

static size_t verdict_bytes(const verdict_t *verdict)
{
    return offsetof(verdict_t, text) + strlen(verdict->text);
}

/* The program learns last, since it may exit at once. An abort is its own wish, and unequal numbers
 * of calls are often just what an exit with an error looks like at first. */
void failure_declare(team_failure_t *failure, verdict_t verdict)
{
    if (has_failed(failure))
        return;
    failure->verdict = verdict;
    if (verdict.status != TUTTI_ERR_ABORTED && verdict.subject != ON_LEAVING)
        announce(failure->peers, &verdict);
    peers_flood(failure->peers, -1, HEALTH_VERDICT, &verdict, verdict_bytes(&verdict));
    tutti_log(TUTTI_LOG_INFO, "%s", verdict.text);
    failure->on_verdict(failure->context);
    control_wake();
}

void failure_send_verdict(const team_failure_t *failure, link_id_t link, int to)
{
    if (has_failed(failure))
        peer_send(failure->peers, link, to, HEALTH_VERDICT, &failure->verdict,
                  verdict_bytes(&failure->verdict));
}

void failure_hear_verdict(team_failure_t *failure, const void *body, size_t bytes)
{
    verdict_t verdict = {0};

    memcpy(&verdict, body, bytes);
    if (verdict.advice_at > 0)
        verdict_advise_shrink(&verdict, failure->peers);
    if (verdict.subject == ON_CUT && !has_failed(failure)) {
        loss_notice_t cut = verdict.cut;

        failure_hear_loss(failure, &cut);
        verdict = failure->lost_at ? failure_describe_losses(failure)
                                   : verdict_of(failure->peers, NULL, TUTTI_ERR_PEER_LOST,
                                                "the link between rank %d and rank %d is cut",
                                                cut.unreachable_from, cut.rank);
    }
    failure_declare(failure, verdict);
}

/* ---- When losses fail the team ---- */

verdict_t failure_describe_losses(const team_failure_t *failure)
{
    const peers_t *peers = failure->peers;
    verdict_t verdict = verdict_begin(peers, NULL, TUTTI_ERR_PEER_LOST);
    int named = 0;

    FOR_EACH_RANK (peers, rank) {
        const rank_info_t *peer = &peers->ranks[rank];
        bool is_cut = peer->was_lost && peer->state < PEER_ENDED;

        if (is_cut) {
            verdict.subject = ON_CUT;
            verdict.cut = (loss_notice_t){rank, PEER_UNREACHABLE, peer->unreachable_from};
        }
        peers->marks[rank] = peer->was_lost && named == MOST_NAMED;
        if (!peer->was_lost || peers->marks[rank])
            continue;
        verdict_add(&verdict, "%s %s ", named++ ? "," : ":", peer_name(peers, rank).text);
        if (is_cut)
            verdict_add(&verdict, "cannot be reached over the network");
        else
            verdict_add(&verdict, "has died or exited without %s",
                        team_term(&peers->wording, "finalizing"));
        if (is_cut && peer->unreachable_from != peers->rank)
            verdict_add(&verdict, " from %s", rank_name(peers, peer->unreachable_from).text);
    }
    verdict_add_marked(&verdict, peers, ", and also lost: ");
    verdict_advise_shrink(&verdict, peers);
    return verdict;
}

int64_t failure_tick(team_failure_t *failure, int64_t now)
{
    if (peers_check_shortage(failure->peers) != TUTTI_OK)
        failure_declare(failure, verdict_of(failure->peers, NULL, failure->peers->shortage.status,
                                            "%s", tutti_last_error()));
    if (has_failed(failure) || failure->losses_due == 0)
        return TUTTI_FOREVER;
    if (now < failure->losses_due)
        return failure->losses_due;
    failure_declare(failure, failure_describe_losses(failure));
    return TUTTI_FOREVER;
}

void failure_from_losses(team_failure_t *failure)
{
    if (failure->losses_due || !failure->lost_at)
        return;
    failure->losses_due = failure->lost_at + GATHER_LOSSES;
    status_note_error(failure->own, TUTTI_ERR_PEER_LOST, -1);
    if (tutti_now() >= failure->losses_due)
        failure_declare(failure, failure_describe_losses(failure));
    registry_wake(failure->peers);
}

static bool was_needed(const peers_t *peers, const summary_t *call, int rank)
{
    const tutti_collective_info_t *info = &collective_info[call->collective];

    if (info->uneven || info->prefix)
        return false;
    if (info->point_to_point)
        return tutti_is_send(info) && call->root != rank &&
               peers->ranks[call->root].state >= PEER_ENDED;
    if (call->count == 0)
        return !tutti_has_data(info);
    if (!info->rooted)
        return true;
    return info->dst_at_root_only ? peers->ranks[call->root].state >= PEER_ENDED
                                  : call->root == rank;
}

void failure_if_needed(team_failure_t *failure, const summary_t *call, int rank)
{
    if (was_needed(failure->peers, call, rank))
        failure_from_losses(failure);
}

void failure_suspect(team_failure_t *failure, int rank)
{
    failure->has_suspect = true;
    failure->suspect = rank;
    status_note_error(failure->own, TUTTI_ERR_PEER_LOST, rank);
    if (failure->peers->ranks[rank].state >= PEER_ENDED)
        failure_from_losses(failure);
}

/* ---- News of losses ---- */

static void observe_call(void *context, const summary_t *call)
{
    team_failure_t *failure = context;

    control_lock();
    failure_if_needed(failure, call, failure->peers->rank);
    control_unlock();
}

static void learn(team_failure_t *failure, int rank, peer_state_t state, int unreachable_from)
{
    rank_info_t *peer = &failure->peers->ranks[rank];

    if (!peer_set_state(failure->peers, rank, state) || state == PEER_GONE || state == PEER_LEFT)
        return;
    if (state == PEER_UNREACHABLE) {
        peer->unreachable_from = unreachable_from;
    } else {
        failure->ended_at = tutti_now();
        recorder_observe(&failure->own->recorder, observe_call, failure);
    }
    peer->was_lost = true;
    if (state == PEER_DEAD && will_announce(failure->peers)) { /* the verdict would be too late */
        verdict_t so_far = failure_describe_losses(failure);

        announce(failure->peers, &so_far);
    }
    peers_flood(failure->peers, -1, HEALTH_LOSS,
                &(loss_notice_t){rank, state, peer->unreachable_from}, sizeof(loss_notice_t));
    failure->lost_at = failure->lost_at ?: tutti_now();
    if (state == PEER_UNREACHABLE || state == PEER_DEAD ||
        (failure->has_suspect && failure->suspect == rank))
        failure_from_losses(failure);
}

/* A rank that is said to be out of reach takes that for true of the rank that says so. */
void failure_hear_loss(team_failure_t *failure, const loss_notice_t *notice)
{
    if (notice->state == PEER_UNREACHABLE && notice->rank == failure->peers->rank)
        learn(failure, notice->unreachable_from, PEER_UNREACHABLE, notice->rank);
    else
        learn(failure, notice->rank, notice->state, notice->unreachable_from);
}

/* Its exit's status says more than a verdict that has been kept back. */
void failure_announce_error_of(const team_failure_t *failure, int rank, int status)
{
    const peers_t *peers = failure->peers;
    verdict_t verdict =
        verdict_of(peers, NULL, TUTTI_ERR_PEER_LOST, "%s", peer_name(peers, rank).text);

    if (status != 0)
        verdict_add(&verdict, " exits with status %d; see its output", status);
    else if (failure->verdict.subject == ON_LEAVING)
        verdict = failure->verdict;
    else
        verdict_add(&verdict, " leaves after an error; see its output");
    announce(peers, &verdict);
}

/* Behind a cut, a rank may have gone on in another team before it closed. So it still counts. */
void failure_see_loss(team_failure_t *failure, int rank, loss_t loss)
{
    rank_info_t *peer = &failure->peers->ranks[rank];

    peer->cut_off |= loss == LOSS_UNREACHABLE;
    learn(failure, rank,
          peer->cut_off         ? PEER_UNREACHABLE
          : !peer->watched      ? PEER_GONE
          : loss == LOSS_FAILED ? PEER_DEAD
          : loss == LOSS_EXITED ? PEER_EXITED
                                : PEER_ENDED,
          failure->peers->rank);
}
