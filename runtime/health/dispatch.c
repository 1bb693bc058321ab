/* Takes the control thread's events to the teams, and to the part of each that they concern. */
#include "health/dispatch.h"

#include <stdio.h>
#include <sys/param.h>

#include "health/announcement.h"
#include "health/control/registry.h"
#include "health/trace_clients.h"

#define FOR_EACH_TEAM(health)                                                                      \
    for (health_t *health = NULL; ((health) = (health_t *)registry_next((peers_t *)(health)));)

static bool is_rank(const peers_t *peers, int32_t rank)
{
    return rank >= 0 && rank < peers->size;
}

static bool is_sound_loss(const peers_t *peers, const loss_notice_t *notice)
{
    return is_rank(peers, notice->rank) && is_rank(peers, notice->unreachable_from);
}

/* Peers know the secret, and run the same release. This only keeps a fault from spreading. A
 * status comes cut short, so its body becomes the whole one in `status`. */
static bool unpack(const peers_t *peers, const frame_t *frame, const void **given,
                   rank_status_t *status)
{
    const void *body = *given;

    switch ((health_frame_type_t)frame->type) {
    case HEALTH_DISCONNECT:
    case HEALTH_DISCONNECT_ACK:
    case HEALTH_ANSWER:
    case HEALTH_QUERY_ANSWER:
        *given = status;
        return status_unpack(body, frame->bytes, status) && is_rank(peers, status->rank) &&
               is_rank(peers, status->question.origin);
    case HEALTH_QUESTION:
    case HEALTH_QUERY:
        return frame->bytes == sizeof(question_t) && is_rank(peers, ((question_t *)body)->origin);
    case HEALTH_LOSS:
        return frame->bytes == sizeof(loss_notice_t) && is_sound_loss(peers, body);
    case HEALTH_VERDICT:
        return frame->bytes > offsetof(verdict_t, text) && frame->bytes < sizeof(verdict_t) &&
               is_sound_loss(peers, &((verdict_t *)body)->cut);
    default:
        return true;
    }
}

static void answer(health_t *health, link_id_t link, int to, health_frame_type_t type,
                   const question_t *question)
{
    rank_status_t status = status_answer(&health->own, question);

    failure_send_verdict(&health->failure, link, to);
    peer_send(&health->peers, link, to, type, &status, status_bytes(&status));
}

/* A rank that warns of a stall wants every rank's recorder. */
static void hear_query(health_t *health, link_id_t link, int from, const question_t *question)
{
    if (!query_is_new(&health->query, question))
        return;
    if (question->purposes & FOR_WARNING)
        trace_files_write(&health->trace_file, "stall");
    query_hear(&health->query, link, from, question);
}

static void hear(health_t *health, link_id_t link, const frame_t *frame, const void *body)
{
    peers_t *peers = &health->peers;

    switch ((health_frame_type_t)frame->type) {
    case HEALTH_WATCH:
        peers->ranks[frame->from].its_link = link;
        peer_send(peers, link, frame->from, HEALTH_WATCH_ACK, NULL, 0);
        break;
    case HEALTH_WATCH_ACK:
        peers->ranks[frame->from].watched = true;
        break;
    case HEALTH_DISCONNECT:
        monitor_hear_disconnect(&health->monitor, body);
        if (((const rank_status_t *)body)->is_orderly && !health->own.has_left)
            answer(health, link, frame->from, HEALTH_DISCONNECT_ACK,
                   &(question_t){.number = UINT64_MAX});
        break;
    case HEALTH_DISCONNECT_ACK:
        leaving_hear_ack(&health->leaving, body);
        break;
    case HEALTH_UNKNOWN_TEAM:
        peer_set_state(peers, frame->from, PEER_LEFT);
        break;
    case HEALTH_LOSS:
        failure_hear_loss(&health->failure, body);
        break;
    case HEALTH_VERDICT:
        failure_hear_verdict(&health->failure, body, frame->bytes);
        break;
    case HEALTH_QUESTION:
        answer(health, link, frame->from, HEALTH_ANSWER, body);
        break;
    case HEALTH_ANSWER:
        monitor_hear_answer(&health->monitor, body);
        break;
    case HEALTH_QUERY:
        hear_query(health, link, frame->from, body);
        break;
    case HEALTH_QUERY_ANSWER:
        query_hear_answer(&health->query, body);
        break;
    case SHRINK_QUESTION:
    case SHRINK_STATUS:
    case SHRINK_MESSAGE:
        view_hear(&health->view, link, frame, body);
        break;
    }
}

static void on_message(link_id_t link, const frame_t *frame, const void *body)
{
    peers_t *peers = registry_find(frame->id, frame->to);
    rank_status_t status;

    if (peers && is_rank(peers, frame->from) && unpack(peers, frame, &body, &status)) {
        hear((health_t *)peers, link, frame, body);
    } else if (!peers && (frame->type == HEALTH_WATCH || frame->type == HEALTH_QUESTION ||
                          frame->type == SHRINK_QUESTION)) {
        frame_t reply = {HEALTH_UNKNOWN_TEAM, 0, frame->id, .from = frame->to, .to = frame->from};

        view_answer_for_closed(link, reply);
        control_send(link, &reply, NULL);
    }
}

static void on_lost(link_id_t link, uint64_t process, loss_t loss)
{
    FOR_EACH_TEAM (health) {
        for (int rank = 0; health->is_linked && rank < health->peers.size; rank++) {
            const contact_t *contact = &health->peers.ranks[rank].contact;

            if (contact->process != process || !control_leads_to(link, contact))
                continue;
            if (health->unreached < 0 && health->peers.ranks[rank].link == link &&
                control_describe_dial(link, &health->tried))
                health->unreached = rank;
            failure_see_loss(&health->failure, rank, loss);
            if (health->peers.ranks[rank].cut_off)
                health->view.ranks[rank].reach = REACH_CUT;
        }
    }
}

/* The oldest team comes last, and is the one that users know best. */
static void on_fails(uint64_t process, int status)
{
    const health_t *oldest = NULL;
    int its_rank = 0;

    FOR_EACH_TEAM (health) {
        for (int rank = 0; will_announce(&health->peers) && rank < health->peers.size; rank++) {
            if (health->peers.ranks[rank].contact.process == process) {
                oldest = health;
                its_rank = rank;
            }
        }
    }
    if (oldest)
        failure_announce_error_of(&oldest->failure, its_rank, status);
}

static bool awaits_answer(const health_t *health, int rank, link_id_t link)
{
    const rank_info_t *peer = &health->peers.ranks[rank];

    return !peer_is_gone(&health->peers, rank) &&
           (health->monitor.ranks[rank].owes_answer == link ||
            (peer->link == link && !peer->watched) ||
            (health->view.is_running && health->view.ranks[rank].link == link));
}

static void on_shortage(link_id_t link, bool its_end, const shortage_t *shortage)
{
    FOR_EACH_TEAM (health)
        FOR_EACH_RANK (&health->peers, rank)
            if (link == 0 || awaits_answer(health, rank, link))
                peers_note_shortage(&health->peers, its_end ? rank : health->peers.rank, shortage);
}

/* Any team's messages may have been lost with the link. */
static void on_broken(link_id_t link, int error)
{
    FOR_EACH_TEAM (health) {
        peers_t *peers = &health->peers;

        for (int rank = 0; health->is_linked && rank < peers->size; rank++) {
            if (peer_is_gone(peers, rank) || !control_leads_to(link, &peers->ranks[rank].contact))
                continue;

            shortage_t fault = {.status = TUTTI_ERR_SYSTEM};
            snprintf(fault.text, sizeof fault.text, "has lost its control link to rank %d: %s",
                     rank, stream_strerror(error));
            peers_note_shortage(peers, peers->rank, &fault);
        }
    }
}

static void on_trace_client(link_id_t link)
{
    if (!trace_clients_add(link))
        return;
    FOR_EACH_TEAM (health)
        if (health->on_failure)
            trace_clients_query(&health->query);
    trace_clients_release();
}

/* A transport's error comes last, since it waits for what the others may find. */
static int64_t tick_team(peers_t *peers, int64_t now)
{
    health_t *health = (health_t *)peers;
    int64_t losses_due = failure_tick(&health->failure, now);
    int64_t query_due = diagnosis_tick(&health->diagnosis, now);
    int64_t error_due = monitor_tick(&health->monitor, now);

    return MIN(MIN(losses_due, query_due), error_due);
}

static int64_t on_tick(int64_t now)
{
    return registry_tick(tick_team, now);
}

const control_handlers_t dispatch_handlers = {on_message, on_lost,         on_shortage, on_broken,
                                              on_fails,   on_trace_client, on_tick};
