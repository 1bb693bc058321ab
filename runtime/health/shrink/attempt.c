/* One attempt of a shrink: its members make a team over an exchange that runs through their leader.
 * Every wait in it also ends with the call, and with the loss of a member. */
#include "health/shrink/attempt.h"

#include <stdio.h>
#include <sys/param.h>

#define LOOK_EVERY (100 * MILLISECOND)

_Thread_local shrink_t *shrink_in_thread;

static tutti_status_t check_peers_errors(shrink_t *shrink)
{
    const health_t *health = shrink->health;

    for (int rank = 0; rank < health->params.size; rank++) {
        const position_t *position = survey_position(health, rank);

        if (!position || position->failures <= shrink->own->failures ||
            health->peers[rank].fate >= FATE_GONE)
            continue;
        shrink->own->failures = position->failures;
        if (position->stage == STAGE_FAILED) {
            shrink->own->stage = STAGE_FAILED;
            return tutti_fail(position->status, "%s", position->error);
        }
    }
    return TUTTI_OK;
}

tutti_status_t shrink_check(shrink_t *shrink)
{
    health_t *health = shrink->health;
    tutti_status_t status = ward_check_shortage(health);

    if (status == TUTTI_OK)
        status = check_peers_errors(shrink);
    if (status == TUTTI_OK && health->shrink.aborted)
        status = choice_blame(health, TUTTI_ERR_ABORTED);
    if (status == TUTTI_OK && tutti_now() >= shrink->deadline)
        status = choice_blame(health, TUTTI_ERR_TIMEOUT);
    return status;
}

void shrink_rest(shrink_t *shrink)
{
    int64_t now = tutti_now();

    if (now - MAX(shrink->health->shrink.began_at, shrink->awaited_at) >
        survey_interval(shrink->health)) {
        shrink->own->awaited = choice_first_absent(shrink->health);
        shrink->awaited_at = now;
    }
    survey_publish(shrink->health);
    control_wait(MIN(now + LOOK_EVERY, MAX(shrink->deadline, now + MILLISECOND)));
}

bool attempt_is_at(const shrink_t *shrink, int rank, stage_t stage)
{
    const position_t *position = survey_position(shrink->health, rank);

    return position && position->stage >= (int)stage && position->attempt == shrink->own->attempt;
}

/* Only the leader has seen every member's echo. */
static bool is_intact(const shrink_t *shrink)
{
    FOR_EACH_OTHER_MEMBER (shrink, rank)
        if (!survey_reaches(shrink->health, rank) ||
            ((leads(shrink) || rank == shrink->leader) &&
             !attempt_is_at(shrink, rank, STAGE_PROPOSING)))
            return false;
    return !is_overtaken(shrink);
}

/* The finding sticks, since making a team goes on asking after an error. */
static tutti_status_t check_attempt(shrink_t *shrink)
{
    if (shrink->ended != TUTTI_OK)
        return tutti_fail(shrink->ended, "%s", shrink->reason);
    survey_update(shrink->health);
    shrink->ended = shrink_check(shrink);
    if (shrink->ended == TUTTI_OK && !is_intact(shrink))
        shrink->ended =
            tutti_fail(TUTTI_ERR_PEER_LOST, "team \"%s\" keeps losing ranks while it shrinks",
                       shrink->health->name);
    if (shrink->ended != TUTTI_OK)
        snprintf(shrink->reason, sizeof shrink->reason, "%s", tutti_last_error());
    return shrink->ended;
}

static tutti_status_t await_member(shrink_t *shrink, int rank,
                                   bool (*has_come)(const shrink_t *, int))
{
    tutti_status_t status = TUTTI_OK;

    while (!has_come(shrink, rank) && (status = check_attempt(shrink)) == TUTTI_OK)
        shrink_rest(shrink);
    return status;
}

bool shrink_is_running(void)
{
    return shrink_in_thread != NULL;
}

tutti_status_t shrink_wait(int64_t deadline)
{
    tutti_status_t status = shrink_in_thread ? check_attempt(shrink_in_thread) : TUTTI_OK;

    if (!shrink_in_thread)
        control_wait(deadline);
    else if (status == TUTTI_OK)
        shrink_rest(shrink_in_thread);
    return status;
}

void shrink_hear(health_t *health, int rank, const letter_t *letter)
{
    letter_t **box = &health->peers[rank].surveyed.letter;

    free(*box);
    if ((*box = malloc(sizeof *letter + letter->length)))
        memcpy(*box, letter, sizeof *letter + letter->length);
    else
        ward_lack_memory(health);
}

/* The leader writes to all members, and they to it. Letters take the line of the positions, so the
 * two keep their order. */
static tutti_status_t post(const shrink_t *shrink, const void *bytes, size_t length)
{
    health_t *health = shrink->health;
    letter_t *letter = malloc(sizeof *letter + length);

    if (!letter)
        return shrink_lacks_memory(shrink);
    *letter = (letter_t){shrink->own->attempt, shrink->step, length};
    memcpy(letter->bytes, bytes, length);
    FOR_EACH_OTHER_MEMBER (shrink, rank)
        if (leads(shrink) || rank == shrink->leader)
            ward_send(health, health->peers[rank].surveyed.its_line, rank, MESSAGE_LETTER, letter,
                      sizeof *letter + length);
    free(letter);
    return TUTTI_OK;
}

static bool has_written(const shrink_t *shrink, int rank)
{
    const letter_t *letter = shrink->health->peers[rank].surveyed.letter;

    return letter && letter->attempt == shrink->own->attempt && letter->step == shrink->step;
}

static tutti_status_t read_letter(shrink_t *shrink, int rank, void *bytes, size_t length)
{
    tutti_status_t status = await_member(shrink, rank, has_written);
    const letter_t *letter = shrink->health->peers[rank].surveyed.letter;

    if (status == TUTTI_OK && letter->length != length)
        return tutti_fail(TUTTI_ERR_PEER_LOST, "rank %d is out of step in the shrink of \"%s\"",
                          rank, shrink->health->name);
    if (status == TUTTI_OK)
        memcpy(bytes, letter->bytes, length);
    return status;
}

static tutti_status_t gather(shrink_t *shrink, const void *mine, char *all, size_t bytes)
{
    size_t total = bytes * (size_t)shrink->exchange.size, place = 0;
    tutti_status_t status = shrink->ended ? check_attempt(shrink) : TUTTI_OK;

    shrink->step++;
    if (status == TUTTI_OK && !leads(shrink))
        status = post(shrink, mine, bytes);
    if (status != TUTTI_OK || !leads(shrink))
        return status == TUTTI_OK ? read_letter(shrink, shrink->leader, all, total) : status;
    memcpy(all, mine, bytes);
    FOR_EACH_OTHER_MEMBER (shrink, rank)
        if (status == TUTTI_OK)
            status = read_letter(shrink, rank, all + (place += bytes), bytes);
    return status == TUTTI_OK ? post(shrink, all, total) : status;
}

static tutti_status_t allgather(exchange_t *exchange, const void *mine, void *all, size_t bytes,
                                int64_t deadline)
{
    (void)deadline; /* it is the shrink's own */
    control_lock();
    tutti_status_t status = gather((shrink_t *)exchange, mine, all, bytes);
    control_unlock();
    return status;
}

static void leave_open(exchange_t *exchange)
{
    (void)exchange;
}

static bool has_answered(const shrink_t *shrink, int rank)
{
    return survey_is_fresh(shrink->health, rank);
}

static bool is_ready(const shrink_t *shrink, int rank)
{
    return attempt_is_at(shrink, rank, STAGE_READY);
}

/* Transports connect when they are first used, so a link that was cut since the survey would go
 * unseen. */
static tutti_status_t confirm(shrink_t *shrink)
{
    position_t *own = shrink->own;
    tutti_status_t status = TUTTI_OK;

    survey_renew(shrink->health);
    FOR_EACH_OTHER_MEMBER (shrink, rank)
        if (status == TUTTI_OK)
            status = await_member(shrink, rank, leads(shrink) ? is_ready : has_answered);
    if (status == TUTTI_OK)
        status = check_attempt(shrink);
    if (status == TUTTI_OK && leads(shrink)) {
        own->lineage.successors++;
        own->lineage.kept = own->attempt;
    } else if (status == TUTTI_OK) {
        own->stage = STAGE_READY;
        own->doubt = own->attempt;
    }
    return status;
}

tutti_status_t attempt_make(shrink_t *shrink, const team_factory_t *factory)
{
    exchange_t *exchange = &shrink->exchange;

    *exchange = (exchange_t){.size = set_count(shrink->members, shrink->health->params.size),
                             .allgather = allgather,
                             .close = leave_open};
    FOR_EACH_OTHER_MEMBER (shrink, rank)
        exchange->rank += rank < shrink->health->params.rank;
    shrink->step = 0;
    shrink->ended = TUTTI_OK;
    shrink->own->stage = STAGE_MAKING;
    survey_publish(shrink->health);
    control_unlock();

    tutti_status_t status = factory->make(factory->context, exchange);
    control_lock();
    shrink->has_team = status == TUTTI_OK;
    if (status == TUTTI_OK)
        status = confirm(shrink);
    if (status != TUTTI_OK)
        shrink->own->dropped = shrink->own->attempt;
    return status;
}
