/* A team's health from open to close: its lines, the messages that it takes, and its verdict. */
#include <stdio.h>
#include <sys/param.h>

#include "health/ward.h"

link_id_t ward_dial(health_t *health, int rank)
{
    link_id_t line = control_dial(&health->peers[rank].contact);

    if (!line)
        ward_lack_memory(health);
    return line;
}

void ward_send(health_t *health, link_id_t line, int to, message_type_t type, const void *body,
               size_t bytes)
{
    frame_t envelope = {type, (uint32_t)bytes, health->params.team, .from = health->params.rank,
                        .to = to};

    if (!control_send(line, &envelope, body))
        ward_lack_memory(health);
}

/* On the neighbour's own line, so that it has the news before it can see that line end. */
void ward_spread(health_t *health, int except, message_type_t type, const void *body, size_t bytes)
{
    for (int i = 0; i < health->neighbour_count; i++) {
        int rank = health->neighbours[i];

        if (rank != except)
            ward_send(health, health->peers[rank].its_line, rank, type, body, bytes);
    }
}

static size_t verdict_bytes(const verdict_t *verdict)
{
    return offsetof(verdict_t, text) + strlen(verdict->text);
}

/* The caller learns last, since it may exit at once. */
void ward_condemn(health_t *health, const verdict_t *verdict)
{
    if (health->verdict.status != TUTTI_OK)
        return;
    health->verdict = *verdict;
    ward_spread(health, -1, MESSAGE_VERDICT, verdict, verdict_bytes(verdict));
    tutti_log(TUTTI_LOG_INFO, "%s", verdict->text);
    trace_dump(health, "failure");
    if (health->on_failure)
        health->on_failure(health->context, verdict->status, verdict->text);
    control_wake();
}

/* So many requests may be posted behind a call that its record is gone before it has run. */
bool ward_recall(const health_t *health, uint64_t number, glimpse_t *glimpse)
{
    const stall_t *stall = &health->stalled_call;
    record_t record;

    if (record_read(&health->recorder.calls, number, &record))
        *glimpse = (glimpse_t){record.signature, record.summary};
    else if (number > 0 && number == stall->number)
        *glimpse = (glimpse_t){stall->signature, stall->summary};
    else
        return false;
    return true;
}

report_t ward_report(health_t *health, const question_t *question)
{
    enum { STALL_STAYS_FRESH = 300 * MILLISECOND };
    recorder_t *recorder = &health->recorder;
    report_t report = {*question,
                       health->params.rank,
                       .is_orderly = health->is_orderly,
                       .finished = recorder->finished,
                       .waits_in = -1,
                       .has_left = health->is_closing};
    const stall_t *stall = &health->stall;
    int64_t now = tutti_now();
    record_t record;

    do
        report.started = recorder->calls.started;
    while (report.started > 0 && !record_read(&recorder->calls, report.started, &record));
    if (report.started > 0)
        report.latest = record.summary;
    if (stall->polled_at > 0 && now - stall->polled_at < STALL_STAYS_FRESH &&
        (stall->number == 0 || stall->number > report.finished)) {
        report.waits_in = stall->summary.collective;
        report.waits_for = stall->peer;
        report.waited = now - stall->since;
        report.idled = stall->polled_at - MAX(stall->since, stall->quiet_since);
    }
    if (health->census.purposes & FOR_MISMATCH) {
        report.trouble = TUTTI_ERR_MISMATCH;
        report.trouble_with = health->census.stall.peer;
    } else if (health->suspicion_due || health->mourn_at) {
        report.trouble = TUTTI_ERR_PEER_LOST;
    }
    report.window_end = MIN(question->number, report.started);
    while (report.window_length < WINDOW &&
           ward_recall(health, report.window_end - report.window_length,
                       &report.window[report.window_length]))
        report.window_length++;
    report.knows_counts = recorder_read_counts(recorder, report.window_end, question->origin, 1,
                                               &report.sends, &report.receives);
    return report;
}

/* ---- Messages ---- */

static bool is_rank(const health_t *health, int32_t rank)
{
    return rank >= 0 && rank < health->params.size;
}

static bool is_sound_death(const health_t *health, const death_t *death)
{
    return is_rank(health, death->rank) && is_rank(health, death->witness);
}

/* Peers know the secret, and run the same release. This only keeps a fault from spreading. */
static bool is_sound(const health_t *health, const frame_t *envelope, const void *body)
{
    const report_t *report = body;

    switch ((message_type_t)envelope->type) {
    case MESSAGE_FAREWELL:
    case MESSAGE_ANSWER:
    case MESSAGE_COUNTED:
        return envelope->bytes == sizeof *report && is_rank(health, report->rank) &&
               is_rank(health, report->question.origin) && report->window_length <= WINDOW;
    case MESSAGE_QUESTION:
    case MESSAGE_CENSUS:
        return envelope->bytes == sizeof(question_t) &&
               is_rank(health, ((question_t *)body)->origin);
    case MESSAGE_DEATH:
        return envelope->bytes == sizeof(death_t) && is_sound_death(health, body);
    case MESSAGE_VERDICT:
        return envelope->bytes > offsetof(verdict_t, text) && envelope->bytes < sizeof(verdict_t) &&
               is_sound_death(health, &((verdict_t *)body)->cut);
    case MESSAGE_SURVEY:
        return envelope->bytes == sizeof(uint64_t);
    case MESSAGE_POSITION:
        return envelope->bytes == sizeof(position_t) ||
               envelope->bytes == position_bytes(health->params.size);
    case MESSAGE_LETTER:
        return envelope->bytes >= sizeof(letter_t) &&
               ((letter_t *)body)->length == envelope->bytes - sizeof(letter_t);
    default:
        return true;
    }
}

static void answer(health_t *health, link_id_t line, int asker, const question_t *question)
{
    report_t report = ward_report(health, question);

    if (health->verdict.status != TUTTI_OK)
        ward_send(health, line, asker, MESSAGE_VERDICT, &health->verdict,
                  verdict_bytes(&health->verdict));
    ward_send(health, line, asker, MESSAGE_ANSWER, &report, sizeof report);
}

static void adopt_verdict(health_t *health, const void *body, size_t bytes)
{
    verdict_t verdict = {0};

    memcpy(&verdict, body, bytes);
    if (verdict.subject == ON_CUT && health->verdict.status == TUTTI_OK) {
        death_t cut = verdict.cut;

        loss_hear(health, &cut);
        verdict = health->lost_at ? verdict_on_deaths(health)
                                  : verdict_of(health, NULL, TUTTI_ERR_PEER_LOST,
                                               "the link between rank %d and rank %d is cut",
                                               cut.witness, cut.rank);
    }
    ward_condemn(health, &verdict);
}

void ward_take(health_t *health, link_id_t line, const frame_t *envelope, const void *body)
{
    if (!is_rank(health, envelope->from) || !is_sound(health, envelope, body))
        return;

    peer_t *sender = &health->peers[envelope->from];
    switch ((message_type_t)envelope->type) {
    case MESSAGE_WATCH:
        sender->its_line = line;
        ward_send(health, line, envelope->from, MESSAGE_WATCHING, NULL, 0);
        break;
    case MESSAGE_WATCHING:
        sender->watched = true;
        break;
    case MESSAGE_FAREWELL:
        liveness_farewell(health, body);
        if (((const report_t *)body)->is_orderly && !health->is_closing)
            answer(health, line, envelope->from, &(question_t){.purposes = FOR_LEAVER});
        break;
    case MESSAGE_UNKNOWN:
        loss_learn(health, envelope->from, FATE_LEFT);
        break;
    case MESSAGE_DEATH:
        loss_hear(health, body);
        break;
    case MESSAGE_VERDICT:
        adopt_verdict(health, body, envelope->bytes);
        break;
    case MESSAGE_QUESTION:
        answer(health, line, envelope->from, body);
        break;
    case MESSAGE_ANSWER:
        liveness_answer(health, body);
        break;
    case MESSAGE_CENSUS:
        census_hear(health, line, envelope->from, body);
        break;
    case MESSAGE_COUNTED:
        census_count(health, body);
        break;
    case MESSAGE_SURVEY:
        survey_answer(health, line, envelope->from, *(const uint64_t *)body);
        break;
    case MESSAGE_POSITION:
        survey_hear(health, envelope->from, body, envelope->bytes);
        break;
    case MESSAGE_LETTER:
        shrink_hear(health, envelope->from, body);
        break;
    }
}

/* ---- Life ---- */

static void find_neighbours(health_t *health)
{
    int rank = health->params.rank, size = health->params.size;

    for (int step = 1; step < size; step *= 2) {
        int back = size - step;

        health->neighbours[health->neighbour_count++] = (rank + step) % size;
        if (back & (back - 1)) /* else it is a step forward as well */
            health->neighbours[health->neighbour_count++] = (rank + back) % size;
    }
}

static void health_free(health_t *health)
{
    for (int rank = 0; health->peers && rank < health->params.size; rank++) {
        free(health->peers[rank].farewell);
        free(health->peers[rank].surveyed.position);
        free(health->peers[rank].surveyed.letter);
    }
    recorder_free(&health->recorder);
    free(health->census.reports);
    free(health->position);
    free(health->peers);
    free(health->trace_dir);
    free(health);
}

tutti_status_t health_open(const health_params_t *params, health_t **opened, contact_t *contact)
{
    health_t *health = calloc(1, sizeof *health);

    *opened = NULL;
    if (!health)
        return out_of_memory();
    health->params = *params;
    health->leaver = -1;
    snprintf(health->name, sizeof health->name, "%s", params->name);
    health->trace_dir = params->trace_dir ? strdup(params->trace_dir) : NULL;
    health->peers = calloc((size_t)params->size, sizeof *health->peers);
    health->position = calloc(1, position_bytes(params->size));
    find_neighbours(health);

    tutti_status_t status = recorder_init(&health->recorder, params->size, params->trace_length) &&
                                    health->peers && health->position &&
                                    (health->trace_dir || !params->trace_dir)
                                ? control_hold(&ward_handlers)
                                : out_of_memory();
    if (status != TUTTI_OK) {
        health_free(health);
        return status;
    }
    control_lock();
    health->position->awaited = -1;
    wards_add(health);
    status = control_contact(params->far, params->iface, params->link_timeout, contact);
    health->peers[params->rank].contact = *contact;
    control_unlock();
    *opened = health;
    return status;
}

static tutti_status_t await_neighbour(const health_t *health, int rank, int64_t deadline)
{
    const peer_t *peer = &health->peers[rank];
    const contact_t *contact = &peer->contact;
    tutti_status_t status = TUTTI_OK;

    while (!peer->watched && peer->fate == FATE_PRESENT && tutti_now() < deadline &&
           status == TUTTI_OK && (status = ward_check_shortage(health)) == TUTTI_OK)
        status = shrink_wait(deadline);
    if (peer->watched || status != TUTTI_OK)
        return status;
    if (shrink_is_running() && tutti_now() >= deadline)
        return shrink_wait(deadline);
    return tutti_fail(peer->fate == FATE_PRESENT ? TUTTI_ERR_TIMEOUT : TUTTI_ERR_PEER_LOST,
                      "rank %d (pid %d on host %s) %s%s", rank, contact->pid, contact->host,
                      contact->host_key == health->peers[health->params.rank].contact.host_key
                          ? "does not answer"
                          : "does not answer; if TUTTI_IFACE is wrong, that is why: it listens on ",
                      contact->host_key == health->peers[health->params.rank].contact.host_key
                          ? ""
                          : address_text(&contact->remote).text);
}

tutti_status_t health_link(health_t *health, const contact_t *contacts, int64_t deadline)
{
    tutti_status_t status = TUTTI_OK;

    control_lock();
    for (int rank = 0; rank < health->params.size; rank++)
        health->peers[rank].contact = contacts[rank];
    health->linked = true;
    for (int i = 0; i < health->neighbour_count; i++) {
        peer_t *peer = &health->peers[health->neighbours[i]];

        peer->line = ward_dial(health, health->neighbours[i]);
        control_pin(peer->line, 1);
        ward_send(health, peer->line, health->neighbours[i], MESSAGE_WATCH, NULL, 0);
    }
    for (int i = 0; status == TUTTI_OK && i < health->neighbour_count; i++)
        status = await_neighbour(health, health->neighbours[i], deadline);
    control_unlock();
    return status;
}

void health_attach(health_t *health, failure_fn on_failure, void *context)
{
    control_lock();
    health->on_failure = on_failure;
    health->context = context;
    health->was_attached |= on_failure != NULL;
    if (on_failure && health->verdict.status != TUTTI_OK)
        on_failure(context, health->verdict.status, health->verdict.text);
    control_unlock();
}

tutti_status_t health_close(health_t *health)
{
    if (!health)
        return TUTTI_OK;
    control_lock();

    tutti_status_t status = leaving_announce(health);
    wards_remove(health);
    trace_census_done(health, NULL);
    for (int i = 0; i < health->neighbour_count; i++)
        control_pin(health->peers[health->neighbours[i]].line, -1);
    control_unlock();
    control_release();
    health_free(health);
    return status;
}

recorder_t *health_recorder(health_t *health)
{
    return &health->recorder;
}

uint64_t health_job(const health_t *health)
{
    return health->params.job ? health->params.job : health->params.team;
}
