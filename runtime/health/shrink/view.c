/* Finds out which ranks this one reaches, and keeps the statuses of a shrink up to date. */
#include "health/shrink/view.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/hash.h"

#define INTERVAL_PER_RANK (25 * MILLISECOND)
#define SHORTEST_INTERVAL (100 * MILLISECOND)
#define LONGEST_INTERVAL (10 * SECOND)
#define SILENT_AFTER (500 * MILLISECOND)
/* A link that has already been silent for TUTTI_LINK_TIMEOUT gets this long to prove mended. */
#define MENDED_WITHIN (1500 * MILLISECOND)

enum { HISTORIES_KEPT = 256 };

static struct closed_team {
    uint64_t team;
    int rank;
    shrink_history_t history;
} closed[HISTORIES_KEPT];
static size_t closed_count;

static size_t status_bytes(const shrink_view_t *view)
{
    return sizeof(shrink_status_t) + SETS * set_words(view->peers->size) * sizeof(uint64_t);
}

bool view_init(shrink_view_t *view, peers_t *peers)
{
    *view = (shrink_view_t){peers, .ranks = calloc((size_t)peers->size, sizeof *view->ranks)};
    if ((view->own = calloc(1, status_bytes(view))))
        view->own->awaited = -1;
    return view->own && view->ranks;
}

void view_free(shrink_view_t *view)
{
    for (int rank = 0; view->ranks && rank < view->peers->size; rank++) {
        free(view->ranks[rank].status);
        free(view->ranks[rank].message);
    }
    free(view->ranks);
    free(view->own);
}

bool view_reaches(const shrink_view_t *view, int rank)
{
    return !peer_is_gone(view->peers, rank) && view->ranks[rank].reach == REACH_WORKS;
}

shrink_status_t *view_status(const shrink_view_t *view, int rank)
{
    shrink_status_t *its = view->ranks[rank].status;

    return its && its->history.shrinks == view->own->history.shrinks ? its : NULL;
}

void view_renew(shrink_view_t *view)
{
    view->fresh_from = ++view->serial;
}

bool view_is_fresh(const shrink_view_t *view, int rank)
{
    const shrink_status_t *its = view->ranks[rank].status;

    return its && its->echo >= view->fresh_from;
}

static bool owes_answer(const view_entry_t *peer)
{
    return !peer->status || peer->status->echo < peer->serial;
}

bool view_is_silent(const shrink_view_t *view, int rank)
{
    const view_entry_t *peer = &view->ranks[rank];

    return owes_answer(peer) && tutti_now() - peer->asked_at > SILENT_AFTER;
}

void view_begin(shrink_view_t *view)
{
    view->is_running = true;
    view->began_at = tutti_now();
    view_renew(view);
    FOR_EACH_RANK (view->peers, rank) {
        view->ranks[rank].reach = rank == view->peers->rank ? REACH_WORKS : REACH_UNKNOWN;
        if (view->peers->ranks[rank].cut_off)
            control_redial(view->ranks[rank].link);
    }
}

static void pin(view_entry_t *peer, link_id_t link)
{
    if (link == peer->pinned)
        return;
    control_unpin_lazily(peer->pinned);
    control_pin(link, 1);
    peer->pinned = link;
}

void view_end(shrink_view_t *view)
{
    view->is_running = false;
    FOR_EACH_RANK (view->peers, rank)
        pin(&view->ranks[rank], 0);
}

int64_t view_interval(const shrink_view_t *view)
{
    return MIN(MAX(view->peers->size * INTERVAL_PER_RANK, SHORTEST_INTERVAL), LONGEST_INTERVAL);
}

static void tell(shrink_view_t *view, int rank)
{
    const view_entry_t *peer = &view->ranks[rank];

    view->own->echo = peer->its_serial;
    peer_send(view->peers, peer->its_link, rank, SHRINK_STATUS, view->own, status_bytes(view));
}

static uint64_t digest(shrink_view_t *view)
{
    view->own->echo = 0;
    return hash_bytes(0, view->own, status_bytes(view));
}

void view_publish(shrink_view_t *view)
{
    if (digest(view) == view->published)
        return;
    view->own->version++;
    view->published = digest(view);
    FOR_EACH_RANK (view->peers, rank)
        if (view->ranks[rank].its_link)
            tell(view, rank);
}

/* The questions go on while the shrink lasts, so that a stop or a new cut shows. */
static void ask(shrink_view_t *view, int rank, int64_t now)
{
    view_entry_t *peer = &view->ranks[rank];
    bool is_recent = peer->serial >= view->fresh_from;

    if (is_recent && now - peer->asked_at < view_interval(view))
        return;

    link_id_t link = peer_dial(view->peers, rank);
    pin(peer, link);
    if (is_recent && link == peer->link && owes_answer(peer))
        return;
    peer->link = link;
    peer->serial = ++view->serial;
    peer->asked_at = now;
    peer_send(view->peers, link, rank, SHRINK_QUESTION, &peer->serial, sizeof peer->serial);
}

bool view_update(shrink_view_t *view)
{
    int64_t now = tutti_now();
    bool known = true;

    FOR_EACH_RANK (view->peers, rank) {
        view_entry_t *peer = &view->ranks[rank];

        if (peer->reach == REACH_UNKNOWN && view_is_fresh(view, rank))
            peer->reach = REACH_WORKS;
        else if (peer->reach == REACH_UNKNOWN && view->peers->ranks[rank].cut_off &&
                 now - view->began_at > MENDED_WITHIN)
            peer->reach = REACH_CUT;
        if (rank != view->peers->rank && !peer_is_gone(view->peers, rank) &&
            peer->reach != REACH_CUT)
            ask(view, rank, now);
        known &= peer_is_gone(view->peers, rank) || peer->reach != REACH_UNKNOWN;
    }
    /* Each change goes to every rank, so the links are told only once all are known. */
    FOR_EACH_RANK (view->peers, rank) {
        set_put(view_set(view, view->own, SET_REACHED), rank, known && view_reaches(view, rank));
        set_put(view_set(view, view->own, SET_GONE), rank, peer_is_gone(view->peers, rank));
    }
    return known;
}

/* A rank that was left out passes the news on. But the members of an attempt settle its outcome
 * among themselves. */
static void learn_of_commit(shrink_status_t *own, const shrink_history_t *its)
{
    bool is_second_hand = its->shrinks <= own->history.shrinks;

    if (its->commits <= own->history.commits ||
        (is_second_hand && (its->committed == own->in_doubt || its->committed == own->dropped)))
        return;
    own->history.commits = its->commits;
    own->history.committed = its->committed;
}

static void hear_status(shrink_view_t *view, int rank, const shrink_status_t *status, size_t bytes)
{
    view_entry_t *peer = &view->ranks[rank];

    if (!peer->is_ignored)
        learn_of_commit(view->own, &status->history);
    if (bytes != status_bytes(view) || (peer->status && status->version < peer->status->version))
        return;
    if (!peer->status && !(peer->status = malloc(bytes))) {
        peers_lack_memory(view->peers);
        return;
    }
    memcpy(peer->status, status, bytes);
    peer->status->error[sizeof status->error - 1] = '\0';
    view->peers->ranks[rank].cut_off = false;
    for (int other = 0; view_status(view, rank) && other < view->peers->size; other++)
        if (set_has(view_set(view, peer->status, SET_GONE), other))
            peer_set_state(view->peers, other, PEER_GONE);
}

void view_hear(shrink_view_t *view, link_id_t link, const frame_t *frame, const void *body)
{
    view_entry_t *peer = &view->ranks[frame->from];
    const shrink_message_t *message = body;

    if (frame->type == SHRINK_QUESTION && frame->bytes == sizeof(uint64_t)) {
        peer->its_link = link;
        peer->its_serial = MAX(peer->its_serial, *(const uint64_t *)body);
        tell(view, frame->from);
    } else if (frame->type == SHRINK_STATUS && frame->bytes >= sizeof(shrink_status_t)) {
        hear_status(view, frame->from, body, frame->bytes);
    } else if (frame->type == SHRINK_MESSAGE && frame->bytes >= sizeof *message &&
               message->length == frame->bytes - sizeof *message) {
        free(peer->message);
        if ((peer->message = malloc(frame->bytes)))
            memcpy(peer->message, message, frame->bytes);
        else
            peers_lack_memory(view->peers);
    }
}

void view_announce_history(shrink_view_t *view)
{
    if (view->own->history.commits > 0)
        peers_flood(view->peers, -1, SHRINK_STATUS, view->own, sizeof *view->own);
}

void view_keep_history(const shrink_view_t *view)
{
    if (view->own->history.commits > 0)
        closed[closed_count++ % HISTORIES_KEPT] =
            (struct closed_team){view->peers->team, view->peers->rank, view->own->history};
}

void view_answer_for_closed(link_id_t link, frame_t reply)
{
    reply.type = SHRINK_STATUS;
    reply.bytes = sizeof(shrink_status_t);
    for (size_t i = 0; i < MIN(closed_count, HISTORIES_KEPT); i++)
        if (closed[i].team == reply.id && closed[i].rank == reply.from)
            control_send(link, &reply, &(shrink_status_t){.history = closed[i].history});
}
