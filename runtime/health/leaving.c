/* Disconnects, and the comparison of the calls that were made. A rank that leaves waits only for
 * control threads, never for what a peer's program has yet to do. */
#include "health/leaving.h"

#include <inttypes.h>

#include "base/types.h"
#include "health/mismatch.h"

bool leaving_init(leaving_t *leaving, team_failure_t *failure)
{
    *leaving =
        (leaving_t){failure, calloc((size_t)failure->peers->size, sizeof *leaving->ranks), NULL};
    return leaving->ranks != NULL;
}

void leaving_free(leaving_t *leaving)
{
    for (int rank = 0; leaving->ranks && rank < leaving->failure->peers->size; rank++) {
        free(leaving->ranks[rank].last);
        free(leaving->ranks[rank].ack);
    }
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

/* How many calls a rank has made, and a status of its own. */
typedef struct {
    uint64_t calls;
    const rank_status_t *status;
} tally_t;

static void add_last_call(verdict_t *verdict, const peers_t *peers, const rank_status_t *status)
{
    const char *site = status_latest_site(status);

    if (*site_place(site))
        verdict_add(verdict, "; the last call of %s was %s at %s",
                    rank_name(peers, status->rank).text,
                    call_name(peers, status->latest.collective, site), site_place(site));
}

static verdict_t describe_numbers(const peers_t *peers, const stall_t *stall, tally_t fewer,
                                  tally_t more)
{
    verdict_t verdict = verdict_of(
        peers, stall, TUTTI_ERR_MISMATCH,
        "the numbers of calls differ: %s has %s after %" PRIu64 " call%s, and %s has made %" PRIu64,
        peer_name(peers, fewer.status->rank).text,
        team_term(&peers->wording, "finalized or destroyed the team"), fewer.calls,
        fewer.calls == 1 ? "" : "s", rank_name(peers, more.status->rank).text, more.calls);

    add_last_call(&verdict, peers, fewer.status);
    add_last_call(&verdict, peers, more.status);
    verdict_add(&verdict,
                "; if a call was skipped, earlier results may be mixed from different calls");
    verdict.subject = ON_LEAVING;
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
    if (last && last->is_orderly && last->finished < stall->number) {
        rank_status_t own = status_answer(failure->own, &(question_t){0});

        return describe_numbers(peers, stall, (tally_t){last->finished, last},
                                (tally_t){own.started, &own});
    }

    verdict_t verdict =
        verdict_of(peers, stall, TUTTI_ERR_PEER_LOST, "%s has %s", peer_name(peers, rank).text,
                   peers->ranks[rank].state == PEER_LEFT
                       ? team_term(&peers->wording, "finalized or destroyed the team")
                       : "ended");
    if (last && last->started > 0) {
        verdict_add(&verdict, " (its last call was %s #%" PRIu64,
                    call_name(peers, last->latest.collective, status_latest_site(last)),
                    last->started);
        verdict_add_place(&verdict, status_latest_site(last));
        verdict_add(&verdict, ")");
    }
    verdict_add(&verdict, ", but this call needs it");
    return verdict;
}

/* ---- This rank ---- */

/* Without memory for it, it is as if none had come. */
void leaving_hear_ack(leaving_t *leaving, const rank_status_t *status)
{
    struct disconnect *peer = &leaving->ranks[status->rank];

    if (!peer->ack && !(peer->ack = malloc(sizeof *status)))
        return;
    *peer->ack = *status;
}

/* The calls that it has finished, or waits for. */
static tally_t tally_of(const struct disconnect *peer)
{
    const rank_status_t *ack = peer->ack;

    if (peer->last && peer->last->is_orderly)
        return (tally_t){peer->last->finished, peer->last};
    return (tally_t){!ack ? 0 : has_plans(ack->waits_in) ? ack->started : ack->finished, ack};
}

/* Ranks that only sent in their last calls, such as two that both took themselves for the root,
 * have had no message that could tell them. */
static void compare_last_calls(team_failure_t *failure, const rank_status_t *own,
                               const rank_status_t *its)
{
    const call_record_t *mine = status_call(own, own->finished);
    const call_record_t *theirs =
        its && its->finished == own->finished ? status_call(its, own->finished) : NULL;
    const peers_t *peers = failure->peers;

    if (!mine || !theirs || mine->signature == theirs->signature || has_failed(failure))
        return;

    rank_status_t *answers = calloc((size_t)peers->size, sizeof *answers);

    if (!answers) {
        peers_lack_memory(failure->peers);
        return;
    }
    for (int rank = 0; rank < peers->size; rank++)
        answers[rank].started = own->finished;
    answers[own->rank] = *own;
    answers[its->rank] = *its;

    verdict_t verdict = mismatch_describe(peers, answers, mismatch_find(peers, answers).number);

    verdict.subject = ON_LEAVING;
    failure_declare(failure, verdict);
    free(answers);
}

/* Returns whether some neighbour's number is still worth waiting for. One that is inside a further
 * call gives the verdict itself if it waits for that call, and may instead destroy the team. */
static bool compare_numbers(leaving_t *leaving)
{
    team_failure_t *failure = leaving->failure;
    const peers_t *peers = failure->peers;
    rank_status_t own = status_answer(failure->own, &(question_t){.number = UINT64_MAX});
    tally_t mine = {own.finished, &own};
    bool waiting = false;

    FOR_EACH_NEIGHBOUR (peers, rank) {
        const struct disconnect *peer = &leaving->ranks[rank];
        bool has_left = peer->last && peer->last->is_orderly;
        tally_t its = tally_of(peer);

        if (its.calls > mine.calls)
            failure_declare(failure, describe_numbers(peers, NULL, mine, its));
        else if (has_left && its.calls < mine.calls)
            failure_declare(failure, describe_numbers(peers, NULL, its, mine));
        else
            compare_last_calls(failure, &own, its.status);
        waiting |= peer_is_present(peers, rank) &&
                   (!peer->ack || peer->ack->started > mine.calls) &&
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

        peer_send(peers, peers->ranks[rank].its_link, rank, HEALTH_DISCONNECT, &last,
                  status_bytes(&last));
    }
    while (own->is_orderly && compare_numbers(leaving) && tutti_now() < deadline)
        control_wait(deadline);
    return compare && failure->verdict.subject == ON_LEAVING
               ? tutti_fail(failure->verdict.status, "%s", failure->verdict.text)
               : TUTTI_OK;
}
