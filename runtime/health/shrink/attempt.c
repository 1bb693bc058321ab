/* One attempt of a shrink: its members make a team over an exchange that runs through their leader.
 * Every wait in it also ends with the call, and with the loss of a member. */
#include "health/shrink/attempt.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"

#define LOOK_EVERY (100 * MILLISECOND)

_Thread_local shrink_t *shrink_in_thread;

static tutti_status_t check_peers_errors(shrink_t *shrink)
{
    const shrink_view_t *view = shrink->view;

    FOR_EACH_RANK (shrink->peers, rank) {
        const shrink_status_t *its = view_status(view, rank);

        if (!its || its->failures <= shrink->own->failures || peer_is_gone(shrink->peers, rank))
            continue;
        shrink->own->failures = its->failures;
        if (its->stage == STAGE_FAILED) {
            shrink->own->stage = STAGE_FAILED;
            return tutti_fail(its->result, "%s", its->error);
        }
    }
    return TUTTI_OK;
}

tutti_status_t shrink_check(shrink_t *shrink)
{
    TRY(peers_check_shortage(shrink->peers));
    TRY(check_peers_errors(shrink));
    if (shrink->view->is_aborted ||
        (shrink->view->verdict && *shrink->view->verdict == TUTTI_ERR_ABORTED))
        return members_blame(shrink->view, TUTTI_ERR_ABORTED);
    return tutti_now() < shrink->deadline ? TUTTI_OK
                                          : members_blame(shrink->view, TUTTI_ERR_TIMEOUT);
}

void shrink_await_news(shrink_t *shrink)
{
    int64_t now = tutti_now();

    if (now - MAX(shrink->view->began_at, shrink->awaited_at) > view_interval(shrink->view)) {
        shrink->own->awaited = members_first_absent(shrink->view);
        shrink->awaited_at = now;
    }
    view_publish(shrink->view);
    control_wait(MIN(now + LOOK_EVERY, MAX(shrink->deadline, now + MILLISECOND)));
}

bool attempt_is_at(const shrink_t *shrink, int rank, shrink_stage_t stage)
{
    const shrink_status_t *its = view_status(shrink->view, rank);

    return its && its->stage >= (int)stage && its->attempt == shrink->own->attempt;
}

/* Only the leader has seen every member's echo. */
static bool is_intact(const shrink_t *shrink)
{
    FOR_EACH_OTHER_MEMBER (shrink, rank)
        if (!view_reaches(shrink->view, rank) || ((leads(shrink) || rank == shrink->leader) &&
                                                  !attempt_is_at(shrink, rank, STAGE_PROPOSING)))
            return false;
    return !is_committed(shrink);
}

/* The finding sticks, since making a team goes on asking after an error. */
static tutti_status_t check_attempt(shrink_t *shrink)
{
    if (shrink->ended != TUTTI_OK)
        return tutti_fail(shrink->ended, "%s", shrink->reason);
    view_update(shrink->view);
    shrink->ended = shrink_check(shrink);
    if (shrink->ended == TUTTI_OK && !is_intact(shrink))
        shrink->ended = tutti_fail(TUTTI_ERR_PEER_LOST, "%s keeps losing ranks while it shrinks",
                                   shrink->peers->wording.title);
    if (shrink->ended != TUTTI_OK)
        snprintf(shrink->reason, sizeof shrink->reason, "%s", tutti_last_error());
    return shrink->ended;
}

static tutti_status_t await_member(shrink_t *shrink, int rank,
                                   bool (*has_come)(const shrink_t *, int))
{
    for (; !has_come(shrink, rank); shrink_await_news(shrink))
        TRY(check_attempt(shrink));
    return TUTTI_OK;
}

bool shrink_is_running(void)
{
    return shrink_in_thread != NULL;
}

tutti_status_t shrink_wait(int64_t deadline)
{
    if (shrink_in_thread) {
        TRY(check_attempt(shrink_in_thread));
        shrink_await_news(shrink_in_thread);
    } else {
        control_wait(deadline);
    }
    return TUTTI_OK;
}

/* The leader writes to all members, and they to it. Messages take the link of the statuses, so the
 * two keep their order. */
static tutti_status_t post(const shrink_t *shrink, const void *bytes, size_t length)
{
    shrink_view_t *view = shrink->view;
    shrink_message_t *message = malloc(sizeof *message + length);

    if (!message)
        return shrink_lacks_memory(shrink);
    *message = (shrink_message_t){shrink->own->attempt, shrink->step, length};
    memcpy(message->bytes, bytes, length);
    FOR_EACH_OTHER_MEMBER (shrink, rank)
        if (leads(shrink) || rank == shrink->leader)
            peer_send(shrink->peers, view->ranks[rank].its_link, rank, SHRINK_MESSAGE, message,
                      sizeof *message + length);
    free(message);
    return TUTTI_OK;
}

static bool has_written(const shrink_t *shrink, int rank)
{
    const shrink_message_t *message = shrink->view->ranks[rank].message;

    return message && message->attempt == shrink->own->attempt && message->step == shrink->step;
}

static tutti_status_t read_message(shrink_t *shrink, int rank, void *bytes, size_t length)
{
    TRY(await_member(shrink, rank, has_written));

    const shrink_message_t *message = shrink->view->ranks[rank].message;
    if (message->length != length)
        return tutti_fail(TUTTI_ERR_PEER_LOST, "rank %d is out of step in the shrink of \"%s\"",
                          rank, shrink->peers->name);
    memcpy(bytes, message->bytes, length);
    return TUTTI_OK;
}

static tutti_status_t gather(shrink_t *shrink, const void *mine, char *all, size_t bytes)
{
    size_t total = bytes * (size_t)shrink->exchange.size, offset = 0;

    shrink->step++;
    if (shrink->ended != TUTTI_OK)
        return check_attempt(shrink);
    if (!leads(shrink)) {
        TRY(post(shrink, mine, bytes));
        return read_message(shrink, shrink->leader, all, total);
    }
    memcpy(all, mine, bytes);
    FOR_EACH_OTHER_MEMBER (shrink, rank)
        TRY(read_message(shrink, rank, all + (offset += bytes), bytes));
    return post(shrink, all, total);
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
    return view_is_fresh(shrink->view, rank);
}

static bool is_ready(const shrink_t *shrink, int rank)
{
    return attempt_is_at(shrink, rank, STAGE_READY);
}

/* Transports connect when they are first used, so a link that was cut since it was probed would go
 * unseen. */
static tutti_status_t confirm(shrink_t *shrink)
{
    shrink_status_t *own = shrink->own;

    view_renew(shrink->view);
    FOR_EACH_OTHER_MEMBER (shrink, rank)
        TRY(await_member(shrink, rank, leads(shrink) ? is_ready : has_answered));
    TRY(check_attempt(shrink));
    if (leads(shrink)) {
        own->history.commits++;
        own->history.committed = own->attempt;
    } else {
        own->stage = STAGE_READY;
        own->in_doubt = own->attempt;
    }
    return TUTTI_OK;
}

tutti_status_t attempt_make(shrink_t *shrink, const team_factory_t *factory)
{
    exchange_t *exchange = &shrink->exchange;

    *exchange = (exchange_t){.size = set_count(shrink->members, shrink->peers->size),
                             .allgather = allgather,
                             .close = leave_open};
    FOR_EACH_OTHER_MEMBER (shrink, rank)
        exchange->rank += rank < shrink->peers->rank;
    shrink->step = 0;
    shrink->ended = TUTTI_OK;
    shrink->own->stage = STAGE_MAKING;
    view_publish(shrink->view);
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
