/* The survivors agree on a new team, though more may die meanwhile.
 *
 * The lowest rank that is left leads. Everybody sends it a letter, and it replies with the members
 * of an attempt, who make their team over an exchange that runs through it. Then all write again,
 * naming the attempt that they have a team from. If that is the same for all, the leader has them
 * keep it; otherwise, or after any loss, it starts another.
 *
 * A leader may die when only some have heard that they are to keep their team. The next leader then
 * finds that a member has moved on, and has the rest follow. */
#include <stdio.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/hash.h"
#include "health/ward.h"

#define PROBE_EVERY (100 * MILLISECOND)

/* A letter's step is CONVENE, or counts the attempt's allgathers. A reply's is one of the rest. */
enum { CONVENE, KEEP, MEMBERS, GATHERED, BROKEN_OFF };

/* Attempts that fail with nobody lost in between. */
enum { MOST_REPEATS = 3 };

typedef struct {
    exchange_t exchange;
    health_t *health;
    int64_t deadline;
    uint64_t attempt, ready; /* `ready`: the attempt that this rank has a team from, or 0 */
    uint32_t step;
    bool broken;
    int leader;
    int32_t *members; /* of the attempt, as ranks of the old team */
} shrink_t;

void shrink_hear(health_t *health, const envelope_t *envelope, const letter_t *letter)
{
    bool is_reply = envelope->type == MESSAGE_REPLY;
    letter_t **box = is_reply ? &health->reply : &health->peers[envelope->from].letter;

    if (is_reply && letter->ticket != health->ticket)
        return;
    free(*box);
    if ((*box = malloc(envelope->bytes)))
        memcpy(*box, letter, envelope->bytes);
}

static bool has_moved_on(const health_t *health, int rank)
{
    return health->peers[rank].fate == FATE_LEFT || health->peers[rank].shrinks > health->shrinks;
}

static bool is_absent(const health_t *health, int rank)
{
    return health->peers[rank].fate != FATE_PRESENT || has_moved_on(health, rank);
}

static tutti_status_t post(const shrink_t *shrink, int to, message_type_t type,
                           const letter_t *head, const void *bytes)
{
    letter_t *letter = malloc(sizeof *letter + head->length);

    if (!letter)
        return out_of_memory();
    *letter = *head;
    letter->shrinks = shrink->health->shrinks;
    if (head->length > 0)
        memcpy(letter->bytes, bytes, head->length);
    ward_send_to(shrink->health, to, type, letter, sizeof *letter + head->length);
    free(letter);
    return TUTTI_OK;
}

static tutti_status_t broken_off(shrink_t *shrink)
{
    shrink->broken = true;
    return tutti_fail(TUTTI_ERR_PEER_LOST, "team \"%s\" keeps losing ranks while it shrinks",
                      shrink->health->name);
}

static tutti_status_t pause_for(const shrink_t *shrink, const char *awaited)
{
    if (shrink->health->shrink_aborted)
        return tutti_fail(TUTTI_ERR_ABORTED,
                          "team \"%s\" was aborted while its shrink waited for %s",
                          shrink->health->name, awaited);
    if (tutti_now() >= shrink->deadline)
        return tutti_fail(
            TUTTI_ERR_TIMEOUT,
            "team \"%s\" cannot shrink: it is still waiting for %s; every rank that lives "
            "must call tutti_team_shrink, or be ended",
            shrink->health->name, awaited);
    control_wait(MIN(shrink->deadline, deadline_after(PROBE_EVERY)));
    return TUTTI_OK;
}

/* ---- A member's part ---- */

/* On success the reply is in health->reply, unless the leader is gone. */
static tutti_status_t write_to_leader(shrink_t *shrink, uint32_t step, const void *bytes,
                                      size_t length)
{
    health_t *health = shrink->health;
    letter_t head = {++health->ticket, step == CONVENE ? shrink->ready : shrink->attempt, 0, step,
                     length};
    tutti_status_t status = post(shrink, shrink->leader, MESSAGE_LETTER, &head, bytes);
    char leader[64];

    snprintf(leader, sizeof leader, "rank %d, or for a rank that it waits for", shrink->leader);
    free(health->reply);
    health->reply = NULL;
    while (status == TUTTI_OK && !health->reply && !is_absent(health, shrink->leader)) {
        liveness_ask(health, shrink->leader, 0, PROBE_EVERY);
        status = pause_for(shrink, leader);
    }
    return status;
}

/* ---- The leader's part ---- */

static letter_t *letter_from(const health_t *health, int rank)
{
    letter_t *letter = health->peers[rank].letter;

    return letter && letter->shrinks == health->shrinks ? letter : NULL;
}

static tutti_status_t reply(const shrink_t *shrink, int rank, uint32_t kind, const void *bytes,
                            size_t length)
{
    peer_t *peer = &shrink->health->peers[rank];
    letter_t head = {peer->letter->ticket, shrink->attempt, 0, kind, length};

    free(peer->letter);
    peer->letter = NULL;
    return post(shrink, rank, MESSAGE_REPLY, &head, bytes);
}

static tutti_status_t reply_to_members(const shrink_t *shrink, uint32_t kind, const void *bytes,
                                       size_t length)
{
    tutti_status_t status = TUTTI_OK;

    for (int i = 0; status == TUTTI_OK && i < shrink->exchange.size; i++)
        if (shrink->members[i] != shrink->leader && letter_from(shrink->health, shrink->members[i]))
            status = reply(shrink, shrink->members[i], kind, bytes, length);
    return status;
}

/* Until every rank above the leader has written, or is absent. A step's letters come from members.
 */
static tutti_status_t await_letters(shrink_t *shrink, uint32_t step)
{
    health_t *health = shrink->health;
    int size = health->params.size, count = step == CONVENE ? size : shrink->exchange.size;
    bool *late = malloc((size_t)size);
    tutti_status_t status = late ? TUTTI_OK : out_of_memory();

    for (bool waiting = true; status == TUTTI_OK && waiting;) {
        memset(late, waiting = false, (size_t)size);
        for (int i = 0; status == TUTTI_OK && i < count; i++) {
            int rank = step == CONVENE ? i : shrink->members[i];
            const letter_t *letter = letter_from(health, rank);
            bool strayed = letter && (letter->step != step ||
                                      (step != CONVENE && letter->attempt != shrink->attempt));

            if (rank <= shrink->leader || (step == CONVENE && is_absent(health, rank)))
                continue;
            if (step != CONVENE && (strayed || is_absent(health, rank)))
                status = broken_off(shrink);
            else if (strayed)
                status = reply(shrink, rank, BROKEN_OFF, NULL, 0);
            if (!letter_from(health, rank)) {
                waiting = late[rank] = true;
                liveness_ask(health, rank, 0, PROBE_EVERY);
            }
        }
        if (status == TUTTI_OK && waiting)
            status = pause_for(shrink, rank_list(late, size).text);
    }
    free(late);
    return status;
}

static bool should_keep(const shrink_t *shrink)
{
    const health_t *health = shrink->health;
    bool whole = true, followed = false;

    for (int rank = shrink->leader + 1; rank < health->params.size; rank++)
        if (!is_absent(health, rank) && letter_from(health, rank)->attempt != shrink->ready)
            return false;
    for (int i = 0; shrink->ready && i < shrink->exchange.size; i++) {
        whole &= !is_absent(health, shrink->members[i]);
        followed |= has_moved_on(health, shrink->members[i]);
    }
    return shrink->ready && (whole || followed);
}

static tutti_status_t lead(shrink_t *shrink, bool *keep)
{
    health_t *health = shrink->health;
    tutti_status_t status = await_letters(shrink, CONVENE);

    if (status != TUTTI_OK)
        return status;
    if ((*keep = should_keep(shrink)))
        return reply_to_members(shrink, KEEP, NULL, 0);
    shrink->attempt = hash_mix(++health->ticket, (uint64_t)shrink->leader) | 1;
    shrink->exchange.size = 0;
    for (int rank = shrink->leader; rank < health->params.size; rank++)
        if (!is_absent(health, rank))
            shrink->members[shrink->exchange.size++] = rank;
    return reply_to_members(shrink, MEMBERS, shrink->members,
                            (size_t)shrink->exchange.size * sizeof(int32_t));
}

/* ---- Both ---- */

/* Ends with `*keep`, or with the members of a new attempt. */
static tutti_status_t convene(shrink_t *shrink, bool *keep)
{
    health_t *health = shrink->health;

    for (;;) {
        while (is_absent(health, shrink->leader))
            shrink->leader++;
        if (shrink->leader == health->params.rank)
            return lead(shrink, keep);

        tutti_status_t status = write_to_leader(shrink, CONVENE, NULL, 0);
        const letter_t *decision = health->reply;

        if (status != TUTTI_OK)
            return status;
        if (!decision)
            continue;
        *keep = decision->step == KEEP;
        if (!*keep) {
            shrink->attempt = decision->attempt;
            shrink->exchange.size =
                (int)MIN(decision->length / sizeof(int32_t), (size_t)health->params.size);
            memcpy(shrink->members, decision->bytes,
                   (size_t)shrink->exchange.size * sizeof(int32_t));
        }
        return TUTTI_OK;
    }
}

static tutti_status_t gather(shrink_t *shrink, const void *mine, char *all, size_t bytes)
{
    health_t *health = shrink->health;
    size_t total = bytes * (size_t)shrink->exchange.size;
    bool leads = shrink->leader == health->params.rank;
    tutti_status_t status = leads ? await_letters(shrink, ++shrink->step)
                                  : write_to_leader(shrink, ++shrink->step, mine, bytes);

    if (status != TUTTI_OK)
        return status;
    if (!leads) {
        if (!health->reply || health->reply->step != GATHERED || health->reply->length != total)
            return broken_off(shrink);
        memcpy(all, health->reply->bytes, total);
        return TUTTI_OK;
    }
    memcpy(all, mine, bytes);
    for (int i = 1; i < shrink->exchange.size; i++) {
        const letter_t *letter = letter_from(health, shrink->members[i]);

        if (letter->length != bytes)
            return broken_off(shrink);
        memcpy(all + (size_t)i * bytes, letter->bytes, bytes);
    }
    return reply_to_members(shrink, GATHERED, all, total);
}

static tutti_status_t allgather(exchange_t *exchange, const void *mine, void *all, size_t bytes,
                                int64_t deadline)
{
    shrink_t *shrink = (shrink_t *)exchange;

    (void)deadline; /* it is the shrink's own */
    control_lock();
    tutti_status_t status = shrink->broken ? broken_off(shrink) : gather(shrink, mine, all, bytes);
    control_unlock();
    return status;
}

static void leave_open(exchange_t *exchange)
{
    (void)exchange;
}

static tutti_status_t attempt(shrink_t *shrink, const successor_t *successor)
{
    exchange_t *exchange = &shrink->exchange;

    for (exchange->rank = 0; shrink->members[exchange->rank] != shrink->health->params.rank;)
        exchange->rank++;
    shrink->step = CONVENE;
    shrink->broken = false;

    tutti_status_t status = successor->make(successor->context, exchange);
    shrink->ready = status == TUTTI_OK ? shrink->attempt : 0;
    return status;
}

static tutti_status_t try_until_agreed(shrink_t *shrink, const successor_t *successor)
{
    for (int repeats = 0, last_size = 0;; last_size = shrink->exchange.size) {
        bool keep = false;

        control_lock();
        tutti_status_t status = convene(shrink, &keep);
        shrink->health->shrinks += keep;
        control_unlock();
        if (keep)
            return TUTTI_OK;
        if (shrink->ready)
            successor->discard(successor->context);
        if (status != TUTTI_OK)
            return status;

        repeats = shrink->exchange.size == last_size ? repeats + 1 : 0;
        status = attempt(shrink, successor);
        if (status != TUTTI_OK && (status != TUTTI_ERR_PEER_LOST || repeats >= MOST_REPEATS))
            return status;
    }
}

void health_abort_shrink(health_t *health, bool aborted)
{
    control_lock();
    health->shrink_aborted = aborted;
    control_wake();
    control_unlock();
}

tutti_status_t health_shrink(health_t *health, const successor_t *successor, int64_t deadline)
{
    shrink_t shrink = {{.allgather = allgather, .close = leave_open},
                       health,
                       deadline,
                       .members = calloc((size_t)health->params.size, sizeof(int32_t))};
    tutti_status_t status = shrink.members ? try_until_agreed(&shrink, successor) : out_of_memory();

    free(shrink.members);
    return status;
}
