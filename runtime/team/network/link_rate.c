/* Rank 0 sends the messages that the gauge asks for, one at a time, and last an empty one. Its
 * partner answers each with the time that it has had work. As in probe.c, they poll in spells,
 * between which all ranks compare notes. */
#include "team/network/link_rate.h"

#include <sched.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/report.h"
#include "select/gauge.h"
#include "settings/value.h"

#define SPELL (50 * MILLISECOND)
#define LONG_YIELD (500 * MICROSECOND)
#define SLEEP (20 * MICROSECOND)

typedef struct {
    const route_t *route;
    int peer;
    bool leads, ending, done;
    bool sleeps; /* another task wants the core, and would keep it for long after a yield */
    gauge_t gauge;
    char *payload;
    int64_t answer;
    tutti_transfer_t out, in;
    int64_t began;       /* the round trip */
    int64_t work, known; /* how long it has had work, up to that time */
} link_end_t;

static void count_work(link_end_t *end)
{
    int64_t now = tutti_now();

    end->work += now - end->known;
    end->known = now;
}

static void post(link_end_t *end, tutti_transfer_t *transfer, void *buffer, size_t bytes)
{
    const route_t *route = end->route;

    *transfer = (tutti_transfer_t){buffer, bytes, .peer = end->peer, .memory = TUTTI_MEMORY_HOST};
    (transfer == &end->out ? route->tl->send : route->tl->recv)(route->context, transfer);
}

static void begin_trip(link_end_t *end, bool first)
{
    if (end->leads) {
        if (!first)
            gauge_take(&end->gauge, end->known - end->began, end->work + end->answer);
        end->ending = end->gauge.bytes == 0;
        post(end, &end->in, &end->answer, sizeof end->answer);
        post(end, &end->out, end->payload, end->gauge.bytes);
    } else {
        end->answer = end->work;
        end->ending = !first && end->in.received == 0;
        if (!end->ending)
            post(end, &end->in, end->payload, GAUGE_MOST_BYTES);
        if (!first)
            post(end, &end->out, &end->answer, sizeof end->answer);
    }
    end->began = end->known;
    end->work = 0;
    count_work(end);
}

static void give_way(link_end_t *end)
{
    if (end->sleeps) {
        sleep_until(deadline_after(SLEEP));
    } else {
        sched_yield();
        end->sleeps = tutti_now() - end->known > LONG_YIELD;
    }
}

/* Only a poll that finds nothing shows that there was no work, and only up to its start. A later
 * spell goes on when this end is done, since the other may depend on that. */
static tutti_status_t poll_for_a_spell(link_end_t *end, bool first)
{
    const route_t *route = end->route;

    for (int64_t until = deadline_after(SPELL), now;
         !(end->done && first) && (now = tutti_now()) < until;) {
        bool moved = route->tl->progress(route->context, true);

        if (transfer_status(route, &end->out) < TUTTI_OK)
            return end->out.status;
        if (transfer_status(route, &end->in) < TUTTI_OK)
            return end->in.status;
        if (!end->done && end->out.status == TUTTI_OK && end->in.status == TUTTI_OK) {
            count_work(end);
            end->done = end->ending;
            if (!end->done)
                begin_trip(end, false);
        } else if (moved) {
            count_work(end);
        } else {
            end->known = now;
            give_way(end);
        }
    }
    return TUTTI_OK;
}

static tutti_status_t take_part(link_end_t *end, int64_t spell, bool is_last)
{
    if (!end->payload)
        return out_of_memory();
    if (spell == 0)
        begin_trip(end, true);

    tutti_status_t status = poll_for_a_spell(end, spell == 0);
    if (status == TUTTI_OK && !end->done && is_last)
        status = tutti_fail(TUTTI_ERR_TIMEOUT, "no answer came");
    if (status == TUTTI_OK)
        return status;
    return tutti_fail(
        status, "tl/%s does not reach rank %d: %s%s", end->route->tl->component.name, end->peer,
        tutti_last_error(),
        is_local_failure(status)
            ? ""
            : "; where hosts have several networks, set TUTTI_IFACE to one that all share");
}

/* A transport that can tell why a peer is out of reach does so within one `link_timeout`. */
static tutti_status_t run(const bootstrap_group_t *group, link_end_t *end, int partner,
                          int64_t link_timeout, int64_t *rate)
{
    *rate = 0;
    for (int64_t spell = 0; *rate == 0; spell++) {
        bool is_last =
            spell > 2 * link_timeout / SPELL || tutti_now() > group->deadline - 2 * SPELL;
        tutti_status_t status = end->route ? take_part(end, spell, is_last) : TUTTI_OK;
        int64_t found = end->done ? end->gauge.rate : 0, *all;

        TRY(group_gather_after(group, status, &found, sizeof found, &all));
        *rate = all[partner] ? all[0] : 0;
        free(all);
    }
    return TUTTI_OK;
}

static void log_rate(int partner, int64_t rate)
{
    arena_t arena = {0};

    tutti_log(TUTTI_LOG_INFO, "the link to rank %d is measured as TUTTI_LINK_RATE=%s", partner,
              quantity_format(&arena, TUTTI_SETTING_RATE, rate));
    arena_free(&arena);
}

tutti_status_t link_rate_measure(const bootstrap_group_t *group, route_table_t *table, int partner,
                                 int64_t link_timeout, int64_t *rate)
{
    link_end_t end = {.leads = group->rank == 0, .gauge = gauge_begin(), .known = tutti_now()};

    if (end.leads || group->rank == partner) {
        end.peer = end.leads ? partner : 0;
        end.route = route_to_peer(table, end.peer);
        end.payload = calloc(1, GAUGE_MOST_BYTES);
    }

    tutti_status_t status = run(group, &end, partner, link_timeout, rate);
    if (status != TUTTI_OK)
        route_table_close(table, 0);
    else if (end.leads)
        log_rate(partner, *rate);
    free(end.payload);
    return status;
}
