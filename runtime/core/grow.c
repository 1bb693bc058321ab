/* A team grows. Rank 0 takes newcomers from the queue at the program's id, and they meet the
 * members at a second id, as the ranks of any new team do.
 *
 * Making a team can fail on some ranks alone, if one dies at its very end. Members that then went
 * on in different teams would each take the others for gone. So they agree on the outcome as the
 * survivors of a shrink do, and a newcomer keeps the team only once rank 0 has passed that on. */
#include <stdio.h>
#include <sys/param.h>

#include "bootstrap/newcomers/newcomer.h"
#include "core/joining.h"
#include "core/recovery.h"

/* While rank 0 waits it says so now and then, which keeps the members' calls from timing out. */
#define NEWS_EVERY SECOND
#define LOOK_EVERY (2 * MILLISECOND)

/* Once all are there, a newcomer that is stopped or cut off holds the members up for no more than
 * this many link timeouts, and a little for each rank. */
enum { LINK_TIMEOUTS_TO_MAKE = 4 };
#define TO_MAKE_FOR_EACH_RANK (10 * MILLISECOND)

typedef struct {
    tutti_team_t *team;
    const char *function;
    int rank, size;
    int64_t timeout;
    bool spans_namespaces;
    wording_t wording;
    joining_t joining;
    char name[TEAM_NAME_MAX];
    newcomer_queue_t *queue; /* rank 0's */
} member_t;

_Static_assert(sizeof((ticket_t *)NULL)->name == TEAM_NAME_MAX, "a ticket has the team's name");

/* ---- What both of the members' calls do ---- */

/* A team that has shrunk and grown a thousand times is still "world/grown". */
static void name_larger(const char *name, char larger[TEAM_NAME_MAX])
{
    const char *shrunk = strstr(name, "/shrunk"), *grown = strstr(name, "/grown");
    const char *end = shrunk && (!grown || shrunk < grown) ? shrunk : grown;

    snprintf(larger, TEAM_NAME_MAX, "%.*s/grown", (int)MIN(end ? end - name : 50, 50), name);
}

static tutti_status_t begin(tutti_team_t *team, const char *function, member_t *member)
{
    team_t *locked;

    TRY(team_lock_open(team, function, &locked));
    *member = (member_t){team,
                         function,
                         locked->info.rank,
                         locked->info.size,
                         locked->info.timeout,
                         locked->addresses.candidates.count > 0,
                         .wording = locked->info.wording};
    name_larger(locked->info.name, member->name);
    member->joining.spec = team_spec_like(locked, member->name);
    engine_unlock(&locked->engine);

    /* The newcomers may be on other hosts, and they have tried no address and measured no link. */
    team_spec_t *spec = &member->joining.spec;
    spec->addresses = (team_addresses_t){0};
    spec->link_rate = 0;
    member->joining.options = joining_options(spec->setup, spec->deadline);
    return TUTTI_OK;
}

static void end(member_t *member)
{
    newcomers_release(member->queue);
    setup_release(member->joining.spec.setup);
}

/* On rank 0. The team holds this id's queue from now on, in place of any other. */
static tutti_status_t open_queue(member_t *member, const tutti_id_t *id)
{
    team_t *locked;

    TRY(newcomers_open(&member->joining.options, id, &member->queue));
    TRY(team_lock_open(member->team, member->function, &locked));

    newcomer_queue_t *earlier = locked->newcomers;
    locked->newcomers = newcomers_hold(member->queue);
    engine_unlock(&locked->engine);
    newcomers_release(earlier);
    return TUTTI_OK;
}

/* Rank 0's `status` becomes every member's, with its error's text. */
static tutti_status_t tell_members(const member_t *member, tutti_status_t status, void *body,
                                   size_t bytes)
{
    struct {
        int64_t status;
        char body[sizeof(ticket_t)];
    } news = {.status = status};
    char text[ERROR_TEXT_MAX] = "";

    if (status < TUTTI_OK)
        snprintf(text, sizeof text, "%s", tutti_last_error());
    memcpy(news.body, body, bytes);
    TRY(tutti_bcast(member->team, &news, sizeof news.status + bytes, TUTTI_UINT8, 0));
    memcpy(body, news.body, bytes);
    if (news.status >= TUTTI_OK)
        return news.status;
    TRY(tutti_bcast(member->team, text, sizeof text, TUTTI_UINT8, 0));
    return tutti_fail(news.status, "%s cannot grow: %s", member->wording.title, text);
}

tutti_status_t tutti_team_waiting(tutti_team_t *team, const tutti_id_t *id, int *newcomers)
{
    member_t member;
    int count = 0;

    if (!newcomers)
        return tutti_fail(TUTTI_ERR_INVALID, "%s: the place for the count is NULL", __func__);
    *newcomers = 0;
    TRY(begin(team, __func__, &member));

    int ignored = tutti_stats_ignore(true);
    tutti_status_t status = member.rank == 0 ? open_queue(&member, id) : TUTTI_OK;

    if (member.queue)
        count = newcomers_count(member.queue);
    status = tell_members(&member, status, &count, sizeof count);
    *newcomers = status == TUTTI_OK ? count : 0;
    tutti_stats_ignore(ignored);
    end(&member);
    return status;
}

/* ---- Growing ---- */

static tutti_status_t check_team(const member_t *member)
{
    team_t *team = team_of(member->team);

    if (engine_hold_health(&team->engine, member->team)) {
        health_needs_all(team->engine.health);
        engine_release_health(&team->engine);
    }
    if (team_is_usable(team, member->team))
        return TUTTI_OK;
    engine_lock(&team->engine);

    tutti_status_t status = team_refusal(team, member->team);
    engine_unlock(&team->engine);
    return status;
}

/* The second rendezvous cannot see the death of one that has yet to come to it. */
static tutti_status_t check_everybody(void *context)
{
    const member_t *member = context;

    TRY(check_team(member));
    return newcomers_check(member->queue, member);
}

static tutti_status_t agree_on_count(const member_t *member, int newcomers)
{
    int64_t extremes[] = {newcomers, -(int64_t)newcomers};

    TRY(tutti_allreduce(member->team, extremes, extremes, 2, TUTTI_INT64, TUTTI_MAX));
    if (extremes[0] != -extremes[1])
        return tutti_fail(TUTTI_ERR_INVALID,
                          "%s cannot grow: its ranks expect from %d to %d newcomers; all must pass "
                          "the same number",
                          member->wording.title, (int)-extremes[1], (int)extremes[0]);
    if (newcomers < 0 || newcomers > TUTTI_MAX_TEAM_SIZE - member->size)
        return tutti_fail(TUTTI_ERR_INVALID, "%s can grow by 0 to %d ranks, not by %d",
                          member->wording.title, TUTTI_MAX_TEAM_SIZE - member->size, newcomers);
    return TUTTI_OK;
}

/* On rank 0, for one period between news. */
static tutti_status_t take_newcomers(member_t *member, int count, ticket_t *ticket)
{
    join_options_t options = member->joining.options;
    char *settings = team_wide_listing(&member->joining.spec);
    int64_t until = deadline_after(MIN(NEWS_EVERY, member->timeout / 4));
    newcomer_origin_t origin;
    tutti_status_t status = settings ? TUTTI_IN_PROGRESS : out_of_memory();

    while (status == TUTTI_IN_PROGRESS) {
        status = check_team(member)
                     ?: newcomers_take(member->queue, member, count, settings, options.deadline,
                                       &origin);
        if (status != TUTTI_IN_PROGRESS || tutti_now() >= until)
            break;
        sleep_until(deadline_after(LOOK_EVERY));
    }
    free(settings);
    TRY(status);

    int size = member->size + count;
    *ticket =
        (ticket_t){.rank = member->size,
                   .size = size,
                   .patience = MIN(member->timeout, LINK_TIMEOUTS_TO_MAKE * options.link_timeout +
                                                        size * TO_MAKE_FOR_EACH_RANK)};
    memcpy(ticket->name, member->name, sizeof ticket->name);
    options.one_host = !origin.any_is_far && !member->spans_namespaces;
    options.preferred = origin.any_is_far ? &origin.met : NULL;
    return exchange_create_id(&options, false, &ticket->id);
}

static tutti_status_t share_ticket(member_t *member, const tutti_id_t *id, int count,
                                   ticket_t *ticket)
{
    tutti_status_t opened = member->rank == 0 ? open_queue(member, id) : TUTTI_OK, status;

    do {
        status = member->rank == 0 ? opened ?: take_newcomers(member, count, ticket) : TUTTI_OK;
        status = tell_members(member, status, ticket, sizeof *ticket);
    } while (status == TUTTI_IN_PROGRESS);
    return status;
}

static tutti_status_t make_team(joining_t *joining, const ticket_t *ticket, int rank,
                                tutti_team_t **made)
{
    joining->spec.deadline = joining->options.deadline = deadline_after(ticket->patience);

    tutti_status_t status = exchange_from_id(&joining->options, &ticket->id, rank, ticket->size,
                                             &joining->spec.exchange);
    if (status == TUTTI_ERR_INVALID && rank != 0) /* the id is closed */
        return tutti_fail(TUTTI_ERR_PEER_LOST, "rank 0 died or gave up before rank %d had joined",
                          rank);
    return status ?: team_create(&joining->spec, made);
}

/* Its ranks hear of no mismatch. It keeps the thread's error. */
static void discard(tutti_team_t **team)
{
    char error[ERROR_TEXT_MAX];

    if (!*team)
        return;
    snprintf(error, sizeof error, "%s", tutti_last_error());
    health_abandon(team_of(*team)->engine.health, false);
    team_destroy(*team, NULL);
    *team = NULL;
    tutti_set_error("%s", error);
}

/* A member that has no larger team keeps the others from taking theirs, whether it comes to the
 * agreement or shrinks the old team. */
static tutti_status_t meet(member_t *member, const ticket_t *ticket, tutti_team_t **larger)
{
    if (member->rank == 0) {
        newcomers_send_tickets(member->queue, member, *ticket);
        member->joining.options.check = check_everybody;
        member->joining.options.check_context = member;
        member->joining.spec.newcomers = member->queue;
    }

    tutti_status_t status = make_team(&member->joining, ticket, member->rank, larger);

    if (status != TUTTI_OK)
        TRY(check_team(member));
    status = recovery_agree(member->team, status, deadline_after(member->timeout));
    if (status == TUTTI_OK)
        return status;
    discard(larger);
    TRY(check_team(member));
    return tutti_fail(status, "%s cannot grow: %s", member->wording.title, tutti_last_error());
}

tutti_status_t tutti_team_grow(tutti_team_t *team, const tutti_id_t *id, int newcomers,
                               tutti_team_t **larger)
{
    member_t member;
    ticket_t ticket = {0};

    if (!larger)
        return tutti_fail(TUTTI_ERR_INVALID, "%s: the place for the new team is NULL", __func__);
    *larger = NULL;
    TRY(begin(team, __func__, &member));

    int ignored = tutti_stats_ignore(true);
    tutti_status_t status = agree_on_count(&member, newcomers)
                                ?: share_ticket(&member, id, newcomers, &ticket)
                                       ?: meet(&member, &ticket, larger);

    if (member.queue)
        newcomers_finish(member.queue, &member, status);
    if (member.rank == 0 && ticket.size > 0)
        exchange_destroy_id(&ticket.id);
    tutti_stats_ignore(ignored);
    end(&member);
    return status;
}

tutti_status_t tutti_team_join(const tutti_config_t *config, const tutti_id_t *id,
                               tutti_team_t **larger)
{
    joining_t joining;
    ticket_t ticket;
    tree_t *link;

    if (!larger)
        return tutti_fail(TUTTI_ERR_INVALID, "%s: the place for the new team is NULL", __func__);
    *larger = NULL;
    TRY(joining_begin(config, &joining));

    int64_t timeout = setup_core(joining.spec.setup)->timeout;
    char *settings = team_wide_listing(&joining.spec);
    tutti_status_t status =
        settings ? newcomer_await_ticket(&joining.options, id, settings, &link, &ticket)
                 : out_of_memory();

    if (status == TUTTI_OK) {
        joining.spec.name = joining.spec.name ?: ticket.name;
        status = make_team(&joining, &ticket, ticket.rank, larger);
        status = newcomer_await_commit(link, status, deadline_after(timeout));
    }
    if (status != TUTTI_OK)
        discard(larger);
    free(settings);
    setup_release(joining.spec.setup);
    return status;
}
