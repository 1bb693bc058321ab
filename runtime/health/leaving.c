/* Disconnects, and the comparison of the numbers of calls. A rank that leaves waits only for
 * control threads, never for what a peer's program has yet to do. */
#include "health/leaving.h"

#include <inttypes.h>

#include "base/types.h"

bool leaving_init(leaving_t *leaving, team_failure_t *failure)
{
    *leaving =
        (leaving_t){failure, calloc((size_t)failure->peers->size, sizeof *leaving->ranks), NULL};
    return leaving->ranks != NULL;
}

void leaving_free(leaving_t *leaving)
{
    for (int rank = 0; leaving->ranks && rank < leaving->failure->peers->size; rank++)
        free(leaving->ranks[rank].last);
    free(leaving->ranks);
}

/* ---- Other ranks ---- */

void leaving_hear_disconnect(leaving_t *leaving, const rank_status_t *last)
{
    peers_t *peers = leaving->failure->peers;
    rank_status_t **kept = &leaving->ranks[last->rank].last;

    peer_set_state(peers, last->rank, PEER_LEFT);
    if (*kept || last->rank == peers->rank)
        return;
    if (!(*kept = malloc(sizeof *last))) {
        peers_lack_memory(peers);
        return;
    }
    **kept = *last;
    (*kept)->knows_counts &= last->question.serial == 0; /* else they are another's */
    if (!leaving->earliest || last->finished < leaving->earliest->finished)
        leaving->earliest = *kept;
}

int leaving_find_early(const leaving_t *leaving, const stall_t *stall)
{
    const rank_status_t *earliest = leaving->earliest;

    return earliest && earliest->finished < stall->number ? earliest->rank : -1;
}

static verdict_t describe_numbers(const peers_t *peers, const stall_t *stall, int rank,
                                  uint64_t fewer, int other, uint64_t more)
{
    verdict_t verdict = verdict_of(
        peers, stall, TUTTI_ERR_MISMATCH,
        "the numbers of calls differ: %s has finalized or destroyed the team after %" PRIu64
        " call%s, and rank %d has made %" PRIu64
        "; if a call was skipped, earlier results may be mixed from different calls",
        peer_name(peers, rank).text, fewer, fewer == 1 ? "" : "s", other, more);

    verdict.subject = ON_NUMBERS;
    return verdict;
}

/* A rank may have left because of a loss, so that comes first. */
verdict_t leaving_describe(const leaving_t *leaving, const stall_t *stall, int rank)
{
    const team_failure_t *failure = leaving->failure;
    const peers_t *peers = failure->peers;
    const rank_status_t *last = leaving->ranks[rank].last;

    if (failure->lost_at)
        return failure_describe_losses(failure);
    if (last && last->is_orderly && last->finished < stall->number)
        return describe_numbers(peers, stall, rank, last->finished, peers->rank,
                                failure->own->recorder.calls.started);

    verdict_t verdict = verdict_of(
        peers, stall, TUTTI_ERR_PEER_LOST, "%s has %s", peer_name(peers, rank).text,
        peers->ranks[rank].state == PEER_LEFT ? "finalized or destroyed the team" : "ended");
    if (last && last->started > 0)
        verdict_add(&verdict, " (its last call was %s #%" PRIu64 ")",
                    tutti_collective_name(last->latest.collective), last->started);
    verdict_add(&verdict, ", but this call needs it");
    return verdict;
}

/* ---- This rank ---- */

void leaving_hear_ack(leaving_t *leaving, const rank_status_t *status)
{
    struct disconnect *peer = &leaving->ranks[status->rank];
    bool waits_in_call = has_plans(status->waits_in);

    peer->acked = true;
    peer->started = status->started;
    peer->made = waits_in_call ? status->started : status->finished;
}

/* Returns whether some neighbour's number is still worth waiting for. One that is inside a further
 * call gives the verdict itself if it waits for that call, and may instead destroy the team. */
static bool compare_numbers(leaving_t *leaving)
{
    team_failure_t *failure = leaving->failure;
    const peers_t *peers = failure->peers;
    uint64_t mine = failure->own->recorder.finished;
    bool waiting = false;

    FOR_EACH_NEIGHBOUR (peers, rank) {
        const struct disconnect *peer = &leaving->ranks[rank];
        bool has_left = peer->last && peer->last->is_orderly;
        uint64_t its = has_left ? peer->last->finished : peer->made;

        if (its > mine)
            failure_declare(failure, describe_numbers(peers, NULL, peers->rank, mine, rank, its));
        else if (has_left && its < mine)
            failure_declare(failure, describe_numbers(peers, NULL, rank, its, peers->rank, mine));
        waiting |= peer_is_present(peers, rank) && (!peer->acked || peer->started > mine) &&
                   control_silence(peers->ranks[rank].link) < DISCONNECT_PATIENCE;
    }
    return waiting && !has_failed(failure);
}

tutti_status_t leaving_disconnect(leaving_t *leaving, bool compare)
{
    int64_t deadline = deadline_after(DISCONNECT_PATIENCE);
    team_failure_t *failure = leaving->failure;
    peers_t *peers = failure->peers;
    own_status_t *own = failure->own;
    const recorder_t *recorder = &own->recorder;

    compare &= recorder_is_idle(recorder) && !recorder->calls.has_failures &&
               !recorder->messages.has_failures;
    own->has_left = true;
    own->is_orderly = compare && !has_failed(failure) && failure->losses_due == 0;
    FOR_EACH_NEIGHBOUR (peers, rank) {
        rank_status_t last = status_answer(own, &(question_t){UINT64_MAX, .origin = rank});

        peer_send(peers, peers->ranks[rank].its_link, rank, HEALTH_DISCONNECT, &last, sizeof last);
    }
    while (own->is_orderly && compare_numbers(leaving) && tutti_now() < deadline)
        control_wait(deadline);
    return compare && failure->verdict.subject == ON_NUMBERS
               ? tutti_fail(failure->verdict.status, "%s", failure->verdict.text)
               : TUTTI_OK;
}
