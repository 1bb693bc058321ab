/* Pairs a team's sends with its receives. The totals by peer say how many messages are left over;
 * the rings, as far as they reach, say which. */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "trace.h"

enum { FINDINGS_SHOWN = 8 };

/* One end of a message. */
typedef struct {
    int from, to;
    int64_t tag;
    trace_entry_t *entry;
} message_end_t;

static int by_peer(const void *left, const void *right)
{
    return COMPARE(((const trace_traffic_t *)left)->peer, ((const trace_traffic_t *)right)->peer);
}

static trace_traffic_t *traffic_with(const dump_t *dump, int peer)
{
    return bsearch(&(trace_traffic_t){.peer = peer}, dump->traffic, dump->peers,
                   sizeof(trace_traffic_t), by_peer);
}

static int64_t count_unreceived(const dump_t *sender, const dump_t *receiver)
{
    const trace_traffic_t *out = traffic_with(sender, receiver->rank);
    const trace_traffic_t *in = traffic_with(receiver, sender->rank);

    return (out ? out->sent : 0) - (in ? in->received : 0);
}

static bool have_whole_rings(const dump_t *a, const dump_t *b)
{
    return a->messages.length == a->messages.total && b->messages.length == b->messages.total;
}

/* ---- Matching. A stream is the messages of one pair and tag, which keep their order. ---- */

static int by_stream(const message_end_t *a, const message_end_t *b)
{
    return COMPARE(a->to, b->to) ?: COMPARE(a->tag, b->tag) ?: COMPARE(a->from, b->from);
}

static int by_stream_sends_first(const void *left, const void *right)
{
    const message_end_t *a = left, *b = right;

    return by_stream(a, b)
               ?: COMPARE(b->entry->form->sends, a->entry->form->sends)
               ?: COMPARE(a->entry, b->entry);
}

/* How many of a stream's last sends have not been received. Once a ring has wrapped, a guess. */
static int64_t count_left_over(const dump_t *sender, const dump_t *receiver,
                               const message_end_t *stream, size_t length)
{
    int64_t sends = 0, unfinished = 0, received_count = 0;

    FOR_EACH (end, stream, length) {
        bool done = end->entry->status == TUTTI_OK;

        sends += end->entry->form->sends;
        unfinished += end->entry->form->sends && !done;
        received_count += !end->entry->form->sends && done;
    }
    if (have_whole_rings(sender, receiver))
        return MAX(sends - received_count, 0);
    return MIN(received_count == 0 ? sends : unfinished,
               MAX(count_unreceived(sender, receiver), 0));
}

/* Takes the next recv that is still open from a range of ends, which it shortens. */
static trace_entry_t *take_open_recv(const message_end_t **first, const message_end_t *end)
{
    for (; *first != end; ++*first)
        if ((*first)->entry->unmatched && !(*first)->entry->form->sends)
            return (*first)++->entry;
    return NULL;
}

/* `any` to `any_end` are the receives from any peer that have this stream's tag. */
static void match_stream(const trace_team_t *team, const message_end_t *stream,
                         const message_end_t *end, const message_end_t **any,
                         const message_end_t *any_end)
{
    dump_t *sender = team_dump(team, stream->from), *receiver = team_dump(team, stream->to);
    const message_end_t *sends_end = stream;

    if (!sender || !receiver)
        return;
    while (sends_end != end && sends_end->entry->form->sends)
        sends_end++;

    const message_end_t *receives = sends_end;
    trace_traffic_t *traffic = traffic_with(sender, receiver->rank);
    int64_t left_over = count_left_over(sender, receiver, stream, (size_t)(end - stream));
    FOR_EACH (send, sends_end - left_over, left_over) {
        trace_entry_t *recv = take_open_recv(&receives, end) ?: take_open_recv(any, any_end);

        send->entry->unmatched = !recv;
        if (!recv)
            continue;
        recv->unmatched = false;
        if (traffic)
            traffic->claimed++;
        if (send->entry->form->bytes > recv->form->bytes && !receiver->overflow.send &&
            (have_whole_rings(sender, receiver) || receiver->status == TUTTI_ERR_MISMATCH))
            receiver->overflow = (overflow_t){sender, send->entry, recv};
    }
}

void match_messages(trace_team_t *team)
{
    size_t count = 0;

    FOR_EACH (dump, team->dumps, team->count)
        count += (size_t)dump->messages.length;

    message_end_t *ends = allocate(count, sizeof *ends), *last = ends;
    FOR_EACH (dump, team->dumps, team->count) {
        FOR_EACH (entry, dump->messages.entries, dump->messages.length) {
            entry->unmatched = !entry->form->sends && entry->status != TUTTI_OK;
            *last++ = entry->form->sends
                          ? (message_end_t){dump->rank, entry->peer, entry->tag, entry}
                          : (message_end_t){entry->peer, dump->rank, entry->tag, entry};
        }
    }
    qsort(ends, count, sizeof *ends, by_stream_sends_first);

    const message_end_t *any = NULL, *any_end = NULL;
    for (const message_end_t *stream = ends, *end = ends; stream != last; stream = end) {
        while (end != last && by_stream(stream, end) == 0)
            end++;
        if (stream->from == TUTTI_ANY_PEER) {
            any = stream;
            any_end = end;
        } else if (any != any_end && (any->to != stream->to || any->tag != stream->tag)) {
            any = any_end;
        }
        match_stream(team, stream, end, &any, any_end);
    }
}

/* ---- Judging ---- */

/* When the oldest unreceived message had been sent, at the latest. */
static int64_t time_of_sending(const dump_t *sender, int peer, int64_t unreceived)
{
    int64_t time = sender->time;

    for (int64_t i = sender->messages.length; i-- > 0 && unreceived > 0;) {
        const trace_entry_t *entry = &sender->messages.entries[i];

        time = entry->start;
        unreceived -= entry->form->sends && entry->peer == peer;
    }
    return time;
}

/* Whether the receiver's file is from well after the send. Only one host's times are compared. */
static bool is_overdue(const dump_t *sender, const dump_t *receiver, int64_t sent)
{
    if (receiver->outdated)
        return false;
    if (is_waiting(receiver->process) ||
        (sender->host == receiver->host && sent <= receiver->time - sender->team->long_wait))
        return true;

    /* The receiver has finished a collective that the sender entered after the send. */
    const trace_entry_t *entered = ring_entry(&sender->calls, receiver->synchronized);
    return entered ? entered->start > sent : false;
}

static const trace_entry_t *first_unmatched_send(const dump_t *sender, int peer)
{
    FOR_EACH (entry, sender->messages.entries, sender->messages.length)
        if (entry->unmatched && entry->form->sends && entry->peer == peer)
            return entry;
    return NULL;
}

static void blame_unless_waiting(const dump_t *dump)
{
    ranks_t culprit = {0};

    if (dump && !is_waiting(dump->process)) {
        ranks_add(&culprit, dump->rank);
        report_culprits(dump->team, &culprit);
    }
}

/* Returns how many messages may merely be on their way. */
static int64_t judge_sends(const dump_t *sender, const trace_traffic_t *traffic, int *found)
{
    const dump_t *receiver = team_dump(sender->team, traffic->peer);
    int64_t count = receiver ? count_unreceived(sender, receiver) - traffic->claimed : 0;

    if (count <= 0)
        return 0;

    const trace_entry_t *send = first_unmatched_send(sender, traffic->peer);
    if (!(send && is_stuck(sender, send) && !receiver->outdated) &&
        !is_overdue(sender, receiver, time_of_sending(sender, traffic->peer, count)))
        return count;
    if (++*found > FINDINGS_SHOWN)
        return 0;
    report_finding(sender->team, "UNMATCHED_SEND",
                   "rank %d has no receive for %" PRId64 " message%s from rank %d", receiver->rank,
                   count, plural(count), sender->rank);
    if (send)
        printf("    %s: %s\n", have_whole_rings(sender, receiver) ? "the first" : "probably",
               entry_text(send));
    blame_unless_waiting(receiver);
    return 0;
}

static void judge_receives(const dump_t *dump, int *found)
{
    FOR_EACH (entry, dump->messages.entries, dump->messages.length) {
        const dump_t *sender = team_dump(dump->team, entry->peer);

        if (!entry->unmatched || entry->form->sends || !is_stuck(dump, entry) ||
            (entry->peer != TUTTI_ANY_PEER && (!sender || sender->outdated)) ||
            ++*found > FINDINGS_SHOWN)
            continue;
        report_finding(dump->team, "UNMATCHED_RECV", "rank %d has waited %s in %s, with no send",
                       dump->rank, duration_text((double)entry->duration), entry_text(entry));
        blame_unless_waiting(sender);
    }
}

static void judge_overflow(const dump_t *receiver, int *found)
{
    const overflow_t *overflow = &receiver->overflow;

    if (!overflow->send || ++*found > FINDINGS_SHOWN)
        return;
    report_finding(receiver->team, "SIZE_OR_SYNTAX_MISMATCH",
                   "a message is longer than its receive");
    printf("    rank %d: %s\n    rank %d: %s\n", overflow->sender->rank, entry_text(overflow->send),
           receiver->rank, entry_text(overflow->recv));
}

void judge_messages(trace_team_t *team)
{
    double on_their_way = 0;
    int found = 0;

    FOR_EACH (dump, team->dumps, team->count)
        judge_overflow(dump, &found);
    FOR_EACH (dump, team->dumps, was_cut_short(team) ? 0 : team->count) {
        judge_receives(dump, &found);
        FOR_EACH (traffic, dump->traffic, dump->peers)
            on_their_way += (double)judge_sends(dump, traffic, &found);
    }
    if (found > FINDINGS_SHOWN)
        printf("  and %d more findings about messages\n", found - FINDINGS_SHOWN);
    if (on_their_way > 0)
        printf("  note: messages sent but not yet received, perhaps only on their way: %.0f\n",
               on_their_way);
}
