/* What a rank learns about a stalled call without asking everybody. */
#include "health/monitor.h"

#include <sys/param.h>

#include "base/types.h"
#include "health/control/registry.h"

/* Between two questions to a rank. */
#define LONGEST_PAUSE (400 * MILLISECOND)
/* A rank that has gone may have died, or failed first, and that news may be on its way. */
#define NEWS_TRAVELS (150 * MILLISECOND)
/* Its last bytes may be on their way too, over a network. */
#define BYTES_TRAVEL (700 * MILLISECOND)
/* Those of a process that has ended left before the end of its link did. This allows for one of
 * them to be sent again, and for the most that can still be under way while other traffic flows. */
#define LAST_BYTES_TRAVEL (250 * MILLISECOND)
#define LAST_BYTES_DRAIN (3 * SECOND)
/* Once every rank has been idle for so long, no message is on its way. */
#define DEADLOCKED_AFTER (700 * MILLISECOND)
/* A process that has not answered for so long is stopped. The time is its own, not each team's. */
#define STOPPED_AFTER (3 * SECOND)

/* A verdict waits no longer for a sender's site. */
#define SITE_PATIENCE (600 * MILLISECOND)

enum { PINGED_AHEAD = 32 };

bool monitor_init(monitor_t *monitor, status_query_t *query, int64_t stall_warning)
{
    *monitor = (monitor_t){query->peers,
                           query->failure->own,
                           query->failure,
                           query->leaving,
                           query,
                           stall_warning,
                           .ranks = calloc((size_t)query->peers->size, sizeof *monitor->ranks)};
    return monitor->ranks != NULL;
}

void monitor_free(monitor_t *monitor)
{
    free(monitor->ranks);
}

/* ---- Questions and answers ---- */

/* Unless an answer is owed, or the last question was within `pause`. */
static void ask(monitor_t *monitor, int rank, uint64_t number, int64_t pause)
{
    peers_t *peers = monitor->peers;
    struct monitored *peer = &monitor->ranks[rank];
    int64_t now = tutti_now();

    if (rank == peers->rank || !peer_is_present(peers, rank))
        return;

    link_id_t link = peer_dial(peers, rank);
    if (peer->owes_answer == link || now - peer->asked_at < pause)
        return;
    peer->owes_answer = link;
    peer->asked_at = now;
    peer_send(peers, link, rank, HEALTH_QUESTION, &(question_t){number, .origin = peers->rank},
              sizeof(question_t));
}

typedef struct {
    int rank;
    const char *site;
    uint64_t sends, receives;
} pair_side_t;

static void compare_counts(monitor_t *monitor, const stall_t *call, const pair_side_t *sender,
                           const pair_side_t *receiver)
{
    const peers_t *peers = monitor->peers;

    if (sender->sends == receiver->receives)
        return;

    verdict_t verdict =
        verdict_of(peers, call, TUTTI_ERR_MISMATCH,
                   "a pair disagrees on the count: %s sends %s to %s, which expects %s",
                   rank_name(peers, sender->rank).text,
                   site_amount(sender->site, sender->sends, call->summary.dtype).text,
                   rank_name(peers, receiver->rank).text,
                   site_amount(receiver->site, receiver->receives, call->summary.dtype).text);
    verdict_add_call_of(&verdict, peers, sender->rank, call->summary.collective, sender->site);
    verdict_add_call_of(&verdict, peers, receiver->rank, call->summary.collective, receiver->site);
    failure_declare(monitor->failure, verdict);
}

/* A rank other than the root has one count, for the root, and its record has that. */
static bool find_leaf_counts(const summary_t *call, int peer, pair_side_t *side)
{
    const tutti_collective_info_t *info = &collective_info[call->collective];

    if (!info->rooted || side->rank == call->root)
        return false;
    *(info->src == TUTTI_LAYOUT_OWN ? &side->sends : &side->receives) =
        peer == call->root ? call->count : 0;
    return true;
}

static void compare_pair(monitor_t *monitor, const stall_t *call, const rank_status_t *status)
{
    pair_side_t here = {monitor->peers->rank, .site = call->site};
    pair_side_t there = {status->rank, .site = status_site(status, call->number)};

    if (!find_leaf_counts(&call->summary, there.rank, &here) &&
        !recorder_read_counts(&monitor->own->recorder, call->number, there.rank, 1, &here.sends,
                              &here.receives))
        return;
    if (!find_leaf_counts(&status_call(status, call->number)->summary, here.rank, &there)) {
        if (call->number != status->window_end || !status->knows_counts)
            return;
        there.sends = status->sends;
        there.receives = status->receives;
    }
    compare_counts(monitor, call, &there, &here);
    compare_counts(monitor, call, &here, &there);
}

/* A signature covers all earlier calls, so the latest call that both have made tells for them all.
 * Returns whether they differ. `status` may be NULL. */
static bool compare_calls(monitor_t *monitor, const rank_status_t *status)
{
    recorder_t *recorder = &monitor->own->recorder;
    uint64_t number = status ? MIN(status->window_end, recorder->calls.started) : 0;
    call_record_t mine;

    if (!status || !status_call(status, number) || !status_recall(monitor->own, number, &mine))
        return false;

    stall_t call = {mine.summary, status_recall_site(monitor->own, number), .number = number,
                    .peer = status->rank};
    if (mine.signature != status_call(status, number)->signature) {
        query_request(monitor->query, FOR_MISMATCH, &call);
        return true;
    }
    if (!collective_info[mine.summary.collective].pairwise_counts)
        return false;
    compare_pair(monitor, &call, status);
    return has_failed(monitor->failure);
}

/* A rank that only sends can run further ahead than its recorder reaches. Its first messages must
 * have come by then, so the one that is awaited is not among them. A scatterv's root forgets its
 * counts sooner. */
static bool has_run_ahead(const own_status_t *own, const rank_status_t *status)
{
    const stall_t *stall = &own->stall;
    bool lacks_counts = tutti_has_root_counts(&collective_info[stall->summary.collective]) &&
                        status->rank == stall->summary.root && !status->knows_counts;

    return (status->window_length == 0 || lacks_counts) &&
           stall->number == status->question.number && status->finished >= stall->number &&
           own->recorder.finished < stall->number && stall->peer == status->rank;
}

/* `status` may be NULL. */
static void declare_bad_message(monitor_t *monitor, const rank_status_t *status)
{
    verdict_t *verdict = &monitor->bad_message.verdict;

    if (status && status->message == monitor->bad_message.number)
        verdict_add_call_of(verdict, monitor->peers, status->rank, TUTTI_SEND,
                            status->sites + status->message_site);
    monitor->bad_message.due = 0;
    failure_declare(monitor->failure, *verdict);
}

static bool awaits_site_of(const monitor_t *monitor, int rank)
{
    return monitor->bad_message.due && monitor->bad_message.sender == rank;
}

/* A neighbour that leaves compares its last call with this rank's, if that has ended too. A verdict
 * from here could come first, and would not be the error of its close. */
static bool will_find_mismatch(const own_status_t *own, const rank_status_t *last)
{
    const call_record_t *its = status_call(last, last->finished);
    call_record_t mine;

    return last->is_orderly && last->question.serial == 0 && (!own->has_left || own->is_orderly) &&
           own->recorder.finished == last->finished &&
           own->recorder.calls.started == last->finished && its &&
           status_recall(own, last->finished, &mine) && mine.signature != its->signature;
}

void monitor_hear_disconnect(monitor_t *monitor, const rank_status_t *last)
{
    if (awaits_site_of(monitor, last->rank))
        declare_bad_message(monitor, last);
    leaving_hear_disconnect(monitor->leaving, last);
    if (!has_failed(monitor->failure) && !will_find_mismatch(monitor->own, last))
        compare_calls(monitor, last);
}

void monitor_hear_answer(monitor_t *monitor, const rank_status_t *status)
{
    struct monitored *peer = &monitor->ranks[status->rank];
    team_failure_t *failure = monitor->failure;
    const own_status_t *own = monitor->own;

    peer->owes_answer = 0;
    if (awaits_site_of(monitor, status->rank) && status->question.message != 0)
        declare_bad_message(monitor, status);
    if (status->has_left)
        monitor_hear_disconnect(monitor, status);
    if (status->has_left || has_failed(failure) || compare_calls(monitor, status))
        return;
    if (has_run_ahead(own, status) && peer->ran_ahead_at <= own->stall.since) {
        peer->ran_ahead_at = tutti_now();
        peer->ran_ahead_grace = status->window_length > 0 ? LAST_BYTES_DRAIN : 0;
    }
    /* It had yet to make the call after another rank's end, which thus never finished it. */
    if (failure->ended_at && peer->asked_at > failure->ended_at &&
        status->started < own->stalled_call.number)
        failure_if_needed(failure, &own->stalled_call.summary, status->rank);
}

/* Several stopped peers are to cost one wait, so the silence of one has the others pinged. */
bool monitor_is_stopped(monitor_t *monitor, int rank)
{
    peers_t *peers = monitor->peers;
    int64_t silence = control_silence(peer_dial(peers, rank));

    if (!peers->ranks[rank].watched)
        ask(monitor, rank, 0, LONGEST_PAUSE);
    if (silence > DISCONNECT_PATIENCE && silence <= STOPPED_AFTER) {
        control_ping_all();
        for (int next = rank + 1; next < MIN(rank + PINGED_AHEAD, peers->size); next++)
            if (next != peers->rank && peer_is_present(peers, next))
                control_silence(control_dial(&peers->ranks[next].contact));
    }
    return silence > STOPPED_AFTER;
}

/* ---- A wait for one peer ---- */

/* The engine has looked for the rank's bytes, in vain, well after it had gone. */
static bool is_given_up(const stall_t *stall, int64_t gone_at)
{
    if (stall->shares_memory)
        return stall->polled_at - gone_at > NEWS_TRAVELS;
    return stall->polled_at - MAX(gone_at, stall->quiet_since) > BYTES_TRAVEL;
}

static bool is_awaited_in_vain(const stall_t *stall, const rank_info_t *peer)
{
    if (peer->state == PEER_PRESENT)
        return false;
    return is_given_up(stall, peer->absent_since) ||
           stall->polled_at - MAX(peer->absent_since, stall->since) > LAST_BYTES_DRAIN ||
           (peer->state >= PEER_ENDED &&
            stall->polled_at - MAX(peer->absent_since, stall->quiet_since) > LAST_BYTES_TRAVEL);
}

/* Only a rank's neighbours have its disconnect, which tells how many calls it made. */
static void seek_disconnect(monitor_t *monitor, const stall_t *stall)
{
    peer_state_t state = monitor->peers->ranks[stall->peer].state;
    struct monitored *peer = &monitor->ranks[stall->peer];

    if (stall->number > 0 && (state == PEER_GONE || state == PEER_LEFT) &&
        !leaving_last_status(monitor->leaving, stall->peer) && !peer->was_queried) {
        peer->was_queried = true;
        query_request(monitor->query, FOR_DISCONNECT, NULL);
    }
}

static void fail_for_want_of(monitor_t *monitor, const stall_t *stall, int rank)
{
    if (!compare_calls(monitor, leaving_last_status(monitor->leaving, rank)))
        failure_declare(monitor->failure, leaving_describe(monitor->leaving, stall, rank));
}

static void check_peer(monitor_t *monitor, const stall_t *stall)
{
    const struct monitored *peer = &monitor->ranks[stall->peer];

    seek_disconnect(monitor, stall);
    if (is_awaited_in_vain(stall, &monitor->peers->ranks[stall->peer]) &&
        !(monitor->query->purposes & FOR_DISCONNECT))
        fail_for_want_of(monitor, stall, stall->peer);
    else if (peer->ran_ahead_at > stall->since &&
             is_given_up(stall, peer->ran_ahead_at + peer->ran_ahead_grace))
        failure_declare(
            monitor->failure,
            verdict_of(monitor->peers, stall, TUTTI_ERR_MISMATCH,
                       "rank %d made another call than rank %d, too many calls ago to say "
                       "which; raise TUTTI_TRACE_LENGTH to see it",
                       stall->peer, monitor->peers->rank));
    else
        ask(monitor, stall->peer, stall->number ? stall->number : UINT64_MAX,
            peer->asked_at < monitor->failure->ended_at
                ? 0
                : MIN((stall->polled_at - stall->since) / 2, LONGEST_PAUSE));
}

/* ---- A recv from any peer ---- */

/* Once the neighbours are gone, nobody else's leaving is heard of unasked. */
static bool is_left_alone(monitor_t *monitor, const stall_t *stall)
{
    const peers_t *peers = monitor->peers;
    int64_t last_gone_at = 0;
    int present = 0;

    FOR_EACH_NEIGHBOUR (peers, rank)
        if (peer_is_present(peers, rank))
            return false;
    for (int rank = 0; rank < peers->size && present < MOST_NEIGHBOURS; rank++) {
        present += rank != peers->rank && peer_is_present(peers, rank);
        ask(monitor, rank, 0, LONGEST_PAUSE);
        last_gone_at = MAX(last_gone_at, peers->ranks[rank].absent_since);
    }
    return peers->size > 1 && present == 0 && is_given_up(stall, last_gone_at);
}

/* It may be where a rank has ended that may have been killed, and none has gone just now. */
static bool may_be_deadlocked(const peers_t *peers)
{
    int64_t settled_by = tutti_now() - DEADLOCKED_AFTER;
    bool has_unknown_status = false;

    FOR_EACH_RANK (peers, rank) {
        if (!peer_is_present(peers, rank) && peers->ranks[rank].absent_since > settled_by)
            return false;
        has_unknown_status |= peers->ranks[rank].state == PEER_ENDED;
    }
    return has_unknown_status;
}

void monitor_check_deadlock(monitor_t *monitor)
{
    FOR_EACH_RANK (monitor->peers, rank)
        if (peer_is_present(monitor->peers, rank) &&
            monitor->query->answers[rank].idled <= DEADLOCKED_AFTER)
            return;
    if (may_be_deadlocked(monitor->peers))
        failure_from_losses(monitor->failure);
}

static void check_any_peer(monitor_t *monitor, const stall_t *stall)
{
    team_failure_t *failure = monitor->failure;
    status_query_t *query = monitor->query;
    int64_t since = MAX(MAX(stall->since, stall->quiet_since), query->deadlock_checked_at);

    if (is_left_alone(monitor, stall)) {
        failure_declare(failure,
                        failure->lost_at
                            ? failure_describe_losses(failure)
                            : verdict_of(monitor->peers, stall, TUTTI_ERR_PEER_LOST,
                                         "it is from any peer, but every other rank has %s",
                                         team_term(&monitor->peers->wording,
                                                   "finalized, destroyed the team or ended")));
    } else if (failure->ended_at && query->purposes == 0 &&
               stall->polled_at - since > DEADLOCKED_AFTER && may_be_deadlocked(monitor->peers)) {
        query->deadlock_checked_at = stall->polled_at;
        query_request(query, FOR_DEADLOCK, stall);
    }
}

/* ---- What the engine has seen ---- */

void monitor_stalled(monitor_t *monitor, const stall_t *stall)
{
    status_query_t *query = monitor->query;
    int left_early = leaving_find_early(monitor->leaving, stall);

    status_note_stall(monitor->own, stall);
    if (has_failed(monitor->failure) || monitor->failure->losses_due ||
        (query->purposes & FOR_VERDICT))
        return;
    if (left_early >= 0)
        fail_for_want_of(monitor, stall, left_early);
    else if (stall->peer >= 0)
        check_peer(monitor, stall);
    else if (stall->number == 0)
        check_any_peer(monitor, stall);
    if (stall->since > query->warned_at &&
        stall->polled_at - stall->since >= monitor->stall_warning) {
        query->warned_at = stall->polled_at;
        query_request(query, FOR_WARNING, stall);
    }
}

void monitor_met_other_call(monitor_t *monitor, const stall_t *stall)
{
    status_note_stall(monitor->own, stall);
    query_request(monitor->query, FOR_MISMATCH, stall);
    monitor->ranks[stall->peer].owes_answer = 0;
    compare_calls(monitor, leaving_last_status(monitor->leaving, stall->peer));
    ask(monitor, stall->peer, stall->number, 0);
}

/* Where the receive has no site, the send is taken to have none either. */
void monitor_met_bad_message(monitor_t *monitor, const stall_t *stall, uint64_t number,
                             const char *reason)
{
    peers_t *peers = monitor->peers;
    question_t question = {.origin = peers->rank, .message = number};
    int sender = stall->peer;

    if (monitor->bad_message.due)
        return;
    monitor->bad_message.due = deadline_after(SITE_PATIENCE);
    monitor->bad_message.number = number;
    monitor->bad_message.sender = sender;
    monitor->bad_message.verdict = verdict_of(peers, stall, TUTTI_ERR_MISMATCH, "%s", reason);
    verdict_add_call_of(&monitor->bad_message.verdict, peers, peers->rank, TUTTI_RECV, stall->site);
    if (sender == peers->rank) {
        rank_status_t own = status_answer(monitor->own, &question);

        declare_bad_message(monitor, &own);
    } else if (!*site_place(stall->site) || !peer_is_present(peers, sender)) {
        declare_bad_message(monitor, leaving_last_status(monitor->leaving, sender));
    } else {
        peer_send(peers, peer_dial(peers, sender), sender, HEALTH_QUESTION, &question,
                  sizeof question);
        registry_wake(peers);
    }
}

/* A peer that fails closes its transports, so such an error mostly follows from another. */
void monitor_transfer_failed(monitor_t *monitor, const stall_t *stall, tutti_status_t status,
                             const char *reason)
{
    peers_t *peers = monitor->peers;

    status_note_stall(monitor->own, stall);
    monitor->transport_error =
        verdict_of(peers, stall, status, "the transport failed between rank %d and %s: %s",
                   peers->rank, peer_name(peers, stall->peer).text, reason);
    if (status == TUTTI_ERR_PEER_LOST && peers->ranks[stall->peer].contact.remote.count > 1)
        verdict_add(&monitor->transport_error,
                    "; the hosts have met on several networks, and rank %d is at %s; set "
                    "TUTTI_IFACE to one that all share",
                    stall->peer, candidates_text(&peers->ranks[stall->peer].contact.remote).text);
    monitor->transport_error_due = deadline_after(2 * NEWS_TRAVELS);
    failure_suspect(monitor->failure, stall->peer);
    seek_disconnect(monitor, stall);
    ask(monitor, stall->peer, UINT64_MAX, 0);
    registry_wake(peers);
}

int64_t monitor_tick(monitor_t *monitor, int64_t now)
{
    team_failure_t *failure = monitor->failure;

    if (monitor->bad_message.due && now < monitor->bad_message.due &&
        peer_is_present(monitor->peers, monitor->bad_message.sender))
        return monitor->bad_message.due;
    if (monitor->bad_message.due)
        declare_bad_message(monitor, NULL);
    if (!failure->has_suspect || has_failed(failure) || failure->losses_due ||
        (monitor->query->purposes & (FOR_MISMATCH | FOR_DISCONNECT)))
        return TUTTI_FOREVER;
    if (now < monitor->transport_error_due)
        return monitor->transport_error_due;
    failure_declare(
        failure, peer_is_present(monitor->peers, failure->suspect)
                     ? monitor->transport_error
                     : leaving_describe(monitor->leaving, &monitor->own->stall, failure->suspect));
    return TUTTI_FOREVER;
}
