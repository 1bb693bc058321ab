/* Finds out which ranks this one reaches, and keeps the positions of a shrink up to date. */
#include <sys/param.h>

#include "base/clock.h"
#include "base/hash.h"
#include "health/ward.h"

#define INTERVAL_PER_RANK (25 * MILLISECOND)
#define SHORTEST_INTERVAL (100 * MILLISECOND)
#define LONGEST_INTERVAL (10 * SECOND)
#define SILENT_AFTER (500 * MILLISECOND)
/* A link that has already been silent for TUTTI_LINK_TIMEOUT gets this long to prove mended. */
#define SECOND_CHANCE (1500 * MILLISECOND)

static bool is_gone(const health_t *health, int rank)
{
    return health->peers[rank].fate >= FATE_GONE;
}

bool survey_reaches(const health_t *health, int rank)
{
    return !is_gone(health, rank) && health->peers[rank].surveyed.link == LINK_WORKS;
}

position_t *survey_position(const health_t *health, int rank)
{
    position_t *position = health->peers[rank].surveyed.position;

    return position && position->lineage.shrinks == health->position->lineage.shrinks ? position
                                                                                      : NULL;
}

void survey_renew(health_t *health)
{
    health->shrink.serial++;
    health->shrink.fresh_from = health->shrink.serial;
}

bool survey_is_fresh(const health_t *health, int rank)
{
    const position_t *position = health->peers[rank].surveyed.position;

    return position && position->echo >= health->shrink.fresh_from;
}

static bool owes_answer(const surveyed_t *peer)
{
    return !peer->position || peer->position->echo < peer->serial;
}

bool survey_is_silent(const health_t *health, int rank)
{
    const surveyed_t *peer = &health->peers[rank].surveyed;

    return owes_answer(peer) && tutti_now() - peer->asked_at > SILENT_AFTER;
}

void survey_begin(health_t *health)
{
    health->shrink.began_at = tutti_now();
    survey_renew(health);
    for (int rank = 0; rank < health->params.size; rank++) {
        peer_t *peer = &health->peers[rank];

        peer->surveyed.link = rank == health->params.rank ? LINK_WORKS : LINK_UNKNOWN;
        if (peer->cut_off)
            control_redial(peer->surveyed.line);
    }
}

static void pin(surveyed_t *peer, link_id_t line)
{
    if (line == peer->pinned)
        return;
    control_unpin_lazily(peer->pinned);
    control_pin(line, 1);
    peer->pinned = line;
}

void survey_end(health_t *health)
{
    for (int rank = 0; rank < health->params.size; rank++)
        pin(&health->peers[rank].surveyed, 0);
}

int64_t survey_interval(const health_t *health)
{
    return MIN(MAX(health->params.size * INTERVAL_PER_RANK, SHORTEST_INTERVAL), LONGEST_INTERVAL);
}

static void tell(health_t *health, int rank)
{
    const surveyed_t *peer = &health->peers[rank].surveyed;

    health->position->echo = peer->its_serial;
    ward_send(health, peer->its_line, rank, MESSAGE_POSITION, health->position,
              position_bytes(health->params.size));
}

static uint64_t digest(health_t *health)
{
    health->position->echo = 0;
    return hash_bytes(0, health->position, position_bytes(health->params.size));
}

void survey_publish(health_t *health)
{
    if (digest(health) == health->shrink.published)
        return;
    health->position->version++;
    health->shrink.published = digest(health);
    for (int rank = 0; rank < health->params.size; rank++)
        if (health->peers[rank].surveyed.its_line)
            tell(health, rank);
}

/* The questions go on while the shrink lasts, so that a stop or a new cut shows. */
static void ask(health_t *health, int rank, int64_t now)
{
    surveyed_t *peer = &health->peers[rank].surveyed;
    bool is_recent = peer->serial >= health->shrink.fresh_from;

    if (is_recent && now - peer->asked_at < survey_interval(health))
        return;

    link_id_t line = ward_dial(health, rank);
    pin(peer, line);
    if (is_recent && line == peer->line && owes_answer(peer))
        return;
    peer->line = line;
    peer->serial = ++health->shrink.serial;
    peer->asked_at = now;
    ward_send(health, line, rank, MESSAGE_SURVEY, &peer->serial, sizeof peer->serial);
}

bool survey_update(health_t *health)
{
    int size = health->params.size;
    int64_t now = tutti_now();
    bool known = true;

    for (int rank = 0; rank < size; rank++) {
        surveyed_t *peer = &health->peers[rank].surveyed;

        if (peer->link == LINK_UNKNOWN && survey_is_fresh(health, rank))
            peer->link = LINK_WORKS;
        else if (peer->link == LINK_UNKNOWN && health->peers[rank].cut_off &&
                 now - health->shrink.began_at > SECOND_CHANCE)
            peer->link = LINK_CUT;
        if (rank != health->params.rank && !is_gone(health, rank) && peer->link != LINK_CUT)
            ask(health, rank, now);
        known &= is_gone(health, rank) || peer->link != LINK_UNKNOWN;
    }
    /* Each change goes to every rank, so the links are told only once all are known. */
    for (int rank = 0; rank < size; rank++) {
        set_put(position_set(health->position, SET_REACHED, size), rank,
                known && survey_reaches(health, rank));
        set_put(position_set(health->position, SET_GONE, size), rank, is_gone(health, rank));
    }
    return known;
}

void survey_answer(health_t *health, link_id_t line, int asker, uint64_t serial)
{
    surveyed_t *peer = &health->peers[asker].surveyed;

    peer->its_line = line;
    peer->its_serial = MAX(peer->its_serial, serial);
    tell(health, asker);
}

/* A rank that was left out passes the news on. But the members of an attempt settle its outcome
 * among themselves. */
static void learn_of_successor(health_t *health, const surveyed_t *peer, const lineage_t *its)
{
    position_t *own = health->position;
    bool is_hearsay = its->shrinks <= own->lineage.shrinks;

    if (its->successors <= own->lineage.successors || peer->disregarded ||
        (is_hearsay && (its->kept == own->doubt || its->kept == own->dropped)))
        return;
    own->lineage.successors = its->successors;
    own->lineage.kept = its->kept;
}

void survey_hear(health_t *health, int rank, const position_t *position, size_t bytes)
{
    surveyed_t *peer = &health->peers[rank].surveyed;
    int size = health->params.size;

    learn_of_successor(health, peer, &position->lineage);
    if (bytes < position_bytes(size) ||
        (peer->position && position->version < peer->position->version))
        return;
    if (!peer->position && !(peer->position = malloc(bytes))) {
        ward_lack_memory(health);
        return;
    }
    memcpy(peer->position, position, bytes);
    peer->position->error[sizeof position->error - 1] = '\0';
    health->peers[rank].cut_off = false;
    for (int other = 0; survey_position(health, rank) && other < size; other++)
        if (set_has(position_set(peer->position, SET_GONE, size), other))
            loss_learn(health, other, FATE_GONE);
}
