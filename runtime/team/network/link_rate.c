/* Rank 0 leads: it sends the messages that the gauge asks for, one at a time, and its partner
 * answers each with the time that it has had work. An empty message passes the lead to the partner,
 * and a second one ends the measurement. */
#include "team/network/link_rate.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/report.h"
#include "select/gauge.h"
#include "settings/value.h"
#include "team/network/spells.h"

#define LONG_YIELD (500 * MICROSECOND)
#define SLEEP (20 * MICROSECOND)

typedef struct {
    const route_t *route;
    int peer;
    bool opens, leads, has_led;
    bool sleeps; /* another task wants the core, and would keep it for long after a yield */
    gauge_t gauge;
    char *payload;
    int64_t answer;
    tutti_transfer_t out, in;
    int64_t began;               /* the round trip */
    int64_t work, known;         /* how long it has had work, up to that time */
    int64_t spells, most_spells; /* for one round trip */
    int64_t deadline;
} link_end_t;

/* ---- Round trips ---- */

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

static void lead(link_end_t *end)
{
    end->leads = end->gauge.bytes > 0;
    end->has_led = !end->leads;
    if (end->leads)
        post(end, &end->in, &end->answer, sizeof end->answer);
    else if (end->opens)
        post(end, &end->in, end->payload, GAUGE_MOST_BYTES);
    else
        end->in.received = 0; /* nothing more comes */
    post(end, &end->out, end->payload, end->gauge.bytes);
}

/* Once both transfers are complete; rank 0 starts as if an empty message had come. False: there is
 * no further trip. */
static bool begin_next_trip(link_end_t *end)
{
    bool is_passed_the_lead = !end->leads && end->in.received == 0;

    if (is_passed_the_lead && end->has_led)
        return false;
    if (end->leads)
        gauge_take(&end->gauge, end->known - end->began, end->work + end->answer);
    if (end->leads || is_passed_the_lead) {
        lead(end);
    } else {
        end->answer = end->work;
        post(end, &end->in, end->payload, GAUGE_MOST_BYTES);
        post(end, &end->out, &end->answer, sizeof end->answer);
    }
    end->began = end->known;
    end->work = end->spells = 0;
    count_work(end);
    return true;
}

/* ---- Polling ---- */

static void give_way(link_end_t *end)
{
    if (end->sleeps) {
        sleep_until(deadline_after(SLEEP));
    } else {
        sched_yield();
        end->sleeps = tutti_now() - end->known > LONG_YIELD;
    }
}

static tutti_status_t fail_to_reach(const link_end_t *end, tutti_status_t status)
{
    return tutti_fail(
        status, "tl/%s does not reach rank %d: %s%s", end->route->tl->component.name, end->peer,
        tutti_last_error(),
        is_local_failure(status)
            ? ""
            : "; where hosts have several networks, set TUTTI_IFACE to one that all share");
}

/* Only a poll that finds nothing shows that there was no work, and only up to its start. */
static tutti_status_t poll_once(void *context, int64_t *rate)
{
    link_end_t *end = context;
    const route_t *route = end->route;
    int64_t now = tutti_now();
    bool moved = route->tl->progress(route->context, true);

    if (!end->payload)
        return out_of_memory();
    if (transfer_status(route, &end->out) < TUTTI_OK)
        return fail_to_reach(end, end->out.status);
    if (transfer_status(route, &end->in) < TUTTI_OK)
        return fail_to_reach(end, end->in.status);
    if (!*rate && end->out.status == TUTTI_OK && end->in.status == TUTTI_OK) {
        count_work(end);
        *rate = begin_next_trip(end) ? 0 : end->gauge.rate;
    } else if (moved) {
        count_work(end);
    } else {
        end->known = now;
        give_way(end);
    }
    return TUTTI_OK;
}

static tutti_status_t go_on(void *context)
{
    link_end_t *end = context;

    if (++end->spells <= end->most_spells && tutti_now() < end->deadline)
        return TUTTI_OK;
    return fail_to_reach(end, tutti_fail(TUTTI_ERR_TIMEOUT, "no answer came"));
}

/* A transport that can tell why a peer is out of reach does so within one `link_timeout`. */
static tutti_status_t measure(const bootstrap_group_t *group, route_table_t *table, int partner,
                              int64_t link_timeout, int64_t *rate)
{
    link_end_t end = {.peer = group->rank == 0 ? partner : 0,
                      .opens = group->rank == 0,
                      .gauge = gauge_begin(),
                      .known = tutti_now(),
                      .most_spells = 2 * link_timeout / SPELL,
                      .deadline = group->deadline - SPELL};

    if (!end.opens && group->rank != partner)
        return spells_run(group, (poller_t){0}, rate);
    end.route = route_to_peer(table, end.peer);
    end.payload = calloc(1, GAUGE_MOST_BYTES);
    if (end.payload && !end.opens)
        post(&end, &end.in, end.payload, GAUGE_MOST_BYTES);

    tutti_status_t status = spells_run(group, (poller_t){poll_once, go_on, &end}, rate);
    if (status != TUTTI_OK)
        route_table_close(table, 0);
    free(end.payload);
    return status;
}

/* ---- Earlier teams ---- */

/* The process's latest measurement. Teams that are made side by side, as a framework's groups are,
 * would otherwise each measure a link that the others fill. Ranks go by what they have gathered, so
 * they agree even where threads race for these. */
static struct {
    _Atomic uint64_t measurement, transport, address;
    _Atomic int64_t rate;
} latest;

static void log_rate(int partner, int64_t rate)
{
    arena_t arena = {0};

    tutti_log(TUTTI_LOG_INFO, "the link to rank %d is measured as TUTTI_LINK_RATE=%s", partner,
              quantity_format(&arena, TUTTI_SETTING_RATE, rate));
    arena_free(&arena);
}

typedef struct {
    uint64_t measurement; /* the name of the one that the rank recalls, or 0 */
    int64_t rate;
    int64_t now; /* rank 0's names a new one */
} recollection_t;

/* 0 unless all ranks recall the same measurement. */
static int64_t common_rate(const recollection_t *all, int size)
{
    for (int rank = 0; rank < size; rank++)
        if (!all[rank].measurement || all[rank].measurement != all[0].measurement)
            return 0;
    return all[0].rate;
}

/* Only some ranks meet another host, and so have an address by which to tell networks apart. */
tutti_status_t link_rate_measure(const bootstrap_group_t *group, route_table_t *table, int partner,
                                 int64_t link_timeout, int64_t *rate)
{
    const address_t *met = &group->exchange->met;
    const char *name = table->routes[table->count - 1].tl->component.name;
    uint64_t transport = hash_bytes(0, name, strlen(name));
    uint64_t address = met->kind == ADDRESS_NONE ? 0 : hash_bytes(0, met->bytes, sizeof met->bytes);
    bool recalls =
        latest.transport == transport && (!address || !latest.address || latest.address == address);
    recollection_t mine = {recalls ? latest.measurement : 0, latest.rate, tutti_now()}, *all;

    TRY(group_gather(group, &mine, sizeof mine, &all));

    uint64_t measurement = (uint64_t)all[0].now;

    *rate = common_rate(all, group->size);
    free(all);
    if (*rate != 0)
        return TUTTI_OK;
    TRY(measure(group, table, partner, link_timeout, rate));
    latest.rate = *rate;
    latest.transport = transport;
    latest.address = address;
    latest.measurement = measurement;
    if (group->rank == 0)
        log_rate(partner, *rate);
    return TUTTI_OK;
}
