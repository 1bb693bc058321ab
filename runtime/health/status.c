/* Answers for this rank from its flight recorder, so that the rank itself may be computing. */
#include "health/status.h"

#include <sys/param.h>

#include "base/clock.h"

#define STALL_STAYS_FRESH (300 * MILLISECOND)

/* Zeros follow, which end any site. */
enum { MOST_SITES_USED = SITES_BYTES - sizeof NO_SITE };

void status_note_stall(own_status_t *own, const stall_t *stall)
{
    own->stall = *stall;
    if (stall->number > 0)
        own->stalled_call = *stall;
}

void status_note_error(own_status_t *own, tutti_status_t error, int peer)
{
    if (own->error != TUTTI_ERR_MISMATCH) {
        own->error = error;
        own->error_peer = peer;
    }
}

bool status_is_stalled(const own_status_t *own)
{
    return own->stall.polled_at > 0 &&
           (own->stall.number == 0 || own->stall.number > own->recorder.finished);
}

/* So many requests may be posted behind a call that its record is gone before it has run. */
bool status_recall(const own_status_t *own, uint64_t number, call_record_t *call)
{
    const stall_t *stall = &own->stalled_call;
    record_t record;

    if (record_read(&own->recorder.calls, number, &record))
        *call = (call_record_t){record.signature, record.summary};
    else if (number > 0 && number == stall->number)
        *call = (call_record_t){stall->signature, stall->summary};
    else
        return false;
    return true;
}

const char *status_recall_site(const own_status_t *own, uint64_t number)
{
    return number == own->stalled_call.number ? own->stalled_call.site ?: NO_SITE
                                              : record_read_site(&own->recorder.calls, number);
}

/* Returns its offset, or that of NO_SITE if there is no room. */
static uint16_t add_site(rank_status_t *status, const char *site)
{
    size_t bytes = site_bytes(site), used = status->sites_used, at = 0;

    while (at < used && (site_bytes(status->sites + at) != bytes ||
                         memcmp(status->sites + at, site, bytes) != 0))
        at += site_bytes(status->sites + at);
    if (at < used)
        return (uint16_t)at;
    if (at + bytes > MOST_SITES_USED)
        return 0;
    memcpy(status->sites + at, site, bytes);
    status->sites_used += bytes;
    return (uint16_t)at;
}

/* Those in question come first. */
static void add_sites(const own_status_t *own, rank_status_t *status)
{
    const record_ring_t *messages = &own->recorder.messages;

    add_site(status, NO_SITE);
    add_site(status, status_recall_site(own, status->window_end));
    status->message = status->question.message ?: messages->started;
    status->message_site = add_site(status, record_read_site(messages, status->message));
    status->latest_site = add_site(status, status_recall_site(own, status->started));
    if (status->waits_in >= 0)
        status->stall_site = add_site(status, own->stall.site ?: NO_SITE);
    for (uint64_t age = 0; age < status->window_length; age++)
        status->window_sites[age] =
            add_site(status, status_recall_site(own, status->window_end - age));
}

bool status_unpack(const void *body, size_t bytes, rank_status_t *status)
{
    if (bytes > offsetof(rank_status_t, sites) + MOST_SITES_USED)
        return false;
    memset(status, 0, sizeof *status);
    memcpy(status, body, bytes);

    size_t furthest = MAX(MAX(status->latest_site, status->stall_site), status->message_site);
    for (int age = 0; age < CALL_WINDOW; age++)
        furthest = MAX(furthest, status->window_sites[age]);
    return bytes == status_bytes(status) && status->window_length <= CALL_WINDOW &&
           furthest <= status->sites_used;
}

rank_status_t status_answer(own_status_t *own, const question_t *question)
{
    recorder_t *recorder = &own->recorder;
    rank_status_t status = {*question,       own->rank,
                            own->error,      own->error_peer,
                            own->is_orderly, .finished = recorder->finished,
                            .waits_in = -1,  .has_left = own->has_left};
    const stall_t *stall = &own->stall;
    int64_t now = tutti_now();
    record_t record;

    do
        status.started = recorder->calls.started;
    while (status.started > 0 && !record_read(&recorder->calls, status.started, &record));
    if (status.started > 0)
        status.latest = record.summary;
    if (status_is_stalled(own) && now - stall->polled_at < STALL_STAYS_FRESH) {
        status.waits_in = stall->summary.collective;
        status.waits_for = stall->peer;
        status.waited = now - stall->since;
        status.idled = stall->polled_at - MAX(stall->since, stall->quiet_since);
    }
    status.window_end = MIN(question->number, status.started);
    while (status.window_length < CALL_WINDOW &&
           status_recall(own, status.window_end - status.window_length,
                         &status.window[status.window_length]))
        status.window_length++;
    status.knows_counts = recorder_read_counts(recorder, status.window_end, question->origin, 1,
                                               &status.sends, &status.receives);
    add_sites(own, &status);
    return status;
}
