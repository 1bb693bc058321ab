/* The team tries transports one at a time, best first, until one has reached everybody. A pair
 * takes the first that joins it. Each decision rests on what all ranks have gathered, so a
 * transport that starts on only some of them is passed over by the others too. RDMA is taken
 * only if it proves to join all. */
#include "team/routes.h"

#include <stdatomic.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/limits.h"
#include "base/report.h"
#include "team/nearest.h"
#include "team/network/probe.h"
#include "team/proposals.h"

enum { MOST_RAILS_TRIED = 2 };

typedef struct {
    uint64_t domain; /* 0: the transport is not up on this rank */
    link_cost_t link;
} route_report_t;

typedef struct {
    const bootstrap_group_t *group;
    setup_t *setup;
    health_t *health;
    routing_t *routing;
    const team_device_t *device;
    const team_addresses_t *addresses;
    proposals_t proposals;
    int *host_of;
    bool complete, lending_seen, network_seen;
    char failures[ERROR_TEXT_MAX / 2]; /* why transports did not start here */
} route_search_t;

static tutti_status_t open_transport(const route_search_t *search, const component_t *component,
                                     const tutti_rdma_port_t *rdma, route_t *route,
                                     link_cost_t *link)
{
    tutti_tl_params_t params = {.self = search->group->rank,
                                .peers = search->group->size,
                                .host = host_key(setup_core(search->setup)->host_id),
                                .is_futile = health_is_futile,
                                .owner = search->health,
                                .rdma = rdma};
    tutti_tl_traits_t traits;

    if (search->addresses->candidates.count > 0) {
        params.candidates = &search->addresses->candidates;
        address_to_system(&search->addresses->single, &params.address);
    }
    TRY(route_open(route, search->setup, component, params, &traits));
    link->latency_ns = traits.latency_ns;
    link->message_ns = traits.message_ns;
    link->byte_ns = traits.byte_ns;
    link->core_byte_ns = traits.core_byte_ns;
    link->slot_bytes = traits.slot_bytes;
    link->depth = traits.depth;
    link->lends = route->tl->lending.reserve != NULL;
    return TUTTI_OK;
}

/* `*outcome` is the transport's own result; what is returned is the exchange's. */
static tutti_status_t connect_transport(const bootstrap_group_t *group, const route_t *route,
                                        uint64_t *domain, tutti_status_t *outcome)
{
    char mine[TUTTI_TL_ADDRESS_MAX], *all;
    size_t length = route->tl ? route->tl->address(route->context, mine) : 0, stride;
    uint32_t *lengths;
    tutti_tl_address_t *addresses = calloc((size_t)group->size, sizeof *addresses);
    tutti_status_t status = group_gather_uneven(group, addresses ? TUTTI_OK : out_of_memory(), mine,
                                                length, &all, &stride, &lengths);

    if (status == TUTTI_OK && addresses && route->tl) {
        for (int rank = 0; rank < group->size; rank++)
            addresses[rank] = (tutti_tl_address_t){all + (size_t)rank * stride, lengths[rank]};
        *outcome = route->tl->connect(route->context, addresses, group->deadline, domain);
    }
    free(addresses);
    free(lengths);
    free(all);
    return status;
}

static int by_domain_and_rank(const void *left, const void *right, void *reports)
{
    int a = *(const int *)left, b = *(const int *)right;
    uint64_t of_a = ((const route_report_t *)reports)[a].domain,
             of_b = ((const route_report_t *)reports)[b].domain;

    return of_a != of_b ? (of_a > of_b) - (of_a < of_b) : a - b;
}

/* Gives each rank the first rank of its domain. Returns whether any two share one. */
static bool find_leaders(const route_report_t *reports, int size, int *order, int *leader_of)
{
    bool joins = false;

    for (int rank = 0; rank < size; rank++)
        order[rank] = rank;
    qsort_r(order, (size_t)size, sizeof *order, by_domain_and_rank, (void *)reports);
    for (int i = 0; i < size; i++) {
        uint64_t domain = reports[order[i]].domain;
        bool follows = i > 0 && domain != 0 && reports[order[i - 1]].domain == domain;

        leader_of[order[i]] = follows ? leader_of[order[i - 1]] : order[i];
        joins |= follows;
    }
    return joins;
}

/* A host is what the first transport that lends has joined. */
static void take_into_topology(route_search_t *search, const route_report_t *reports,
                               const int *leader_of)
{
    routing_t *routing = search->routing;
    topology_t *topology = &routing->topology;
    link_cost_t link = {.slot_bytes = SIZE_MAX, .depth = TUTTI_TL_MAX_DEPTH};

    for (int rank = topology->ranks - 1; rank >= 0; rank--) {
        if (reports[rank].domain != 0) {
            link_cost_t least = link;

            link = reports[rank].link;
            link.slot_bytes = MIN(link.slot_bytes, least.slot_bytes);
            link.depth = MIN(link.depth, least.depth);
        }
    }
    routing->slot_bytes = MIN(routing->slot_bytes, link.slot_bytes);
    routing->depth = MAX(routing->depth, link.depth);
    topology->remote = link;
    if (search->lending_seen)
        return;
    topology->local = link;
    if (!link.lends)
        return;
    search->lending_seen = true;
    topology->hosts = 0;
    for (int rank = 0; rank < topology->ranks; rank++)
        search->host_of[rank] =
            leader_of[rank] == rank ? topology->hosts++ : search->host_of[leader_of[rank]];
}

/* Loopback takes a network where the rank uses one, and otherwise the route to the rank itself. */
static tutti_status_t take_route(route_search_t *search, route_t *route,
                                 const route_report_t *reports)
{
    route_table_t *table = &search->routing->table;
    int self = search->group->rank, index = table->count, peers = 0;
    uint64_t domain = reports[self].domain;

    if (domain == 0 || !route->tl)
        return TUTTI_OK;
    if (index == MAX_ROUTES)
        return tutti_fail(TUTTI_ERR_UNSUPPORTED, "a team uses at most %d transports", MAX_ROUTES);
    for (int peer = 0; peer < search->group->size; peer++) {
        if (table->route_of[peer] == NO_ROUTE && reports[peer].domain == domain) {
            table->route_of[peer] = (uint8_t)index;
            peers += peer != self;
        }
    }
    if (table->route_of[self] == index)
        table->self_route = index;
    else if (peers == 0)
        return TUTTI_OK;
    if (reports[self].link.lends) {
        table->lending |= 1U << index;
    } else if (peers > 0 && !search->network_seen) {
        search->network_seen = true;
        table->route_of[self] = (uint8_t)index;
    }
    tutti_log(TUTTI_LOG_INFO, "rank %d reaches %d other ranks through tl/%s", self, peers,
              route->tl->component.name);
    table->routes[table->count++] = *route;
    route->open = false;
    return TUTTI_OK;
}

static tutti_status_t apply_reports(route_search_t *search, route_t *route,
                                    const route_report_t *reports)
{
    int size = search->group->size;
    int *order = calloc((size_t)size, 2 * sizeof *order), *leader_of = order + size;

    if (!order)
        return out_of_memory();
    if (find_leaders(reports, size, order, leader_of) || (size == 1 && reports[0].domain != 0))
        take_into_topology(search, reports, leader_of);
    search->complete = reports[0].domain != 0;
    for (int rank = 0; rank < size; rank++)
        search->complete &= leader_of[rank] == 0;
    free(order);
    return take_route(search, route, reports);
}

static void record_failure(route_search_t *search, const char *name)
{
    size_t used = strlen(search->failures);

    tutti_set_error("tl/%s did not start: %s", name, tutti_last_error());
    tutti_log(TUTTI_LOG_INFO, "%s", tutti_last_error());
    snprintf(search->failures + used, sizeof search->failures - used, "; %s", tutti_last_error());
}

/* A transport that fails for want of descriptors or memory fails the team, lest a limit that is too
 * low show only as a slower job. */
static bool has_run_out(tutti_status_t outcome, unsigned shortages)
{
    return outcome == TUTTI_ERR_NO_MEMORY || shortage_count() != shortages;
}

static tutti_status_t try_transport(route_search_t *search, const component_t *component)
{
    unsigned shortages = shortage_count();
    route_t route = {0};
    route_report_t mine, *reports = NULL;

    memset(&mine, 0, sizeof mine); /* its padding travels too */
    tutti_status_t outcome =
        component ? open_transport(search, component, NULL, &route, &mine.link) : TUTTI_OK;
    tutti_status_t status = connect_transport(search->group, &route, &mine.domain, &outcome);

    if (status == TUTTI_OK && component && outcome != TUTTI_OK) {
        mine.domain = 0;
        record_failure(search, component->descriptor->name);
        if (component->named)
            transport_order_explain(&search->proposals.order);
    }
    bool ran_out = has_run_out(outcome, shortages);

    if (status == TUTTI_OK)
        status = group_gather_after(search->group, ran_out ? outcome : TUTTI_OK, &mine, sizeof mine,
                                    &reports);
    if (status == TUTTI_OK) {
        if (outcome == TUTTI_OK || !component || !component->named)
            outcome = apply_reports(search, &route, reports);
        status = group_share_status(search->group, outcome);
    }
    route_close(&route, 0);
    free(reports);
    return status;
}

/* ---- RDMA ---- */

/* On the first of the ports, in their present order, on which it starts. */
static tutti_status_t open_on_a_port(const route_search_t *search, const component_t *component,
                                     route_t *route, link_cost_t *link, const rdma_port_t **taken)
{
    const rdma_ports_t *ports = &search->proposals.order.ports;
    char first_error[ERROR_TEXT_MAX / 2] = "it is left out or not installed";
    unsigned shortages = shortage_count();

    for (size_t i = 0; component && i < ports->usable.count; i++) {
        const tutti_rdma_port_t *port = &ports->usable.items[i].names;
        tutti_status_t status = open_transport(search, component, port, route, link);

        *taken = &ports->usable.items[i];
        if (status == TUTTI_OK || has_run_out(status, shortages))
            return status;
        tutti_set_error("on %s, %s", port->name, tutti_last_error());
        tutti_log(TUTTI_LOG_INFO, "tl/%s: %s", component->descriptor->name, tutti_last_error());
        if (i == 0)
            snprintf(first_error, sizeof first_error, "%s", tutti_last_error());
    }
    return tutti_fail(TUTTI_ERR_UNSUPPORTED, "%s", first_error);
}

static tutti_status_t check_one_domain(const route_report_t *reports, int size)
{
    for (int rank = 1; rank < size; rank++)
        if (reports[rank].domain != reports[0].domain)
            return tutti_fail(TUTTI_ERR_MISMATCH, "ranks 0 and %d are on unlike fabrics", rank);
    return TUTTI_OK;
}

/* TUTTI_ERR_UNSUPPORTED: it does not start on some rank. TUTTI_ERR_MISMATCH: the ports that the
 * ranks have taken do not reach each other. */
static tutti_status_t try_ports(route_search_t *search, const component_t *component)
{
    const bootstrap_group_t *group = search->group;
    unsigned shortages = shortage_count();
    route_t route = {0};
    route_report_t mine, *reports = NULL;
    const rdma_port_t *port = NULL;

    memset(&mine, 0, sizeof mine); /* its padding travels too */
    tutti_status_t outcome = open_on_a_port(search, component, &route, &mine.link, &port);
    tutti_status_t status = connect_transport(group, &route, &mine.domain, &outcome);

    if (outcome != TUTTI_OK && !has_run_out(outcome, shortages))
        outcome = TUTTI_ERR_UNSUPPORTED;
    status = status ?: group_gather_after(group, outcome, &mine, sizeof mine, &reports);
    status = status ?: check_one_domain(reports, group->size);
    status = status ?: probe_route(group, setup_core(search->setup), &route, port, search->host_of);
    if (status == TUTTI_OK && port) {
        tutti_log(TUTTI_LOG_INFO, "rank %d takes the RDMA port %s", group->rank, port->names.name);
        status = group_share_status(group, apply_reports(search, &route, reports));
    }
    route_close(&route, 0);
    free(reports);
    return status;
}

/* Where the nearest ports do not reach each other, all ranks take the same rail. */
static tutti_status_t try_rdma(route_search_t *search, const char *name,
                               const component_t *component)
{
    static atomic_bool warned;
    transport_order_t *order = &search->proposals.order;
    size_t rails = 0, rail = 0;
    tutti_status_t status = nearest_ports_agree(search->group, order, search->device, &rails)
                                ?: try_ports(search, component);

    for (; status == TUTTI_ERR_MISMATCH && rail < MIN(rails, MOST_RAILS_TRIED); rail++) {
        group_excuse_failure();
        tutti_log(TUTTI_LOG_INFO, "tl/%s tries other ports: %s", name, tutti_last_error());
        nearest_ports_take_rail(&order->ports, rail);
        status = try_ports(search, component);
    }
    if (status == TUTTI_OK && rail > 0 && !atomic_exchange(&warned, true) &&
        search->group->rank == 0)
        tutti_log(TUTTI_LOG_WARN,
                  "the ranks' nearest RDMA ports do not reach each other, so those of a host "
                  "share one; TUTTI_RDMA_DEVICES can list those that do");
    if (status != TUTTI_ERR_MISMATCH && status != TUTTI_ERR_UNSUPPORTED)
        return status;
    group_excuse_failure();
    transport_order_pass_over(order, name);
    return TUTTI_OK;
}

/* ---- The search ---- */

static tutti_status_t refuse_unreached(const route_search_t *search)
{
    const bootstrap_group_t *group = search->group;
    const char *filter = setup_core(search->setup)->tls;
    char setting[ERROR_TEXT_MAX / 2];
    bool *unreached = calloc((size_t)group->size, sizeof *unreached), any = false;

    for (int peer = 0; unreached && peer < group->size; peer++)
        any |= unreached[peer] = search->routing->table.route_of[peer] == NO_ROUTE;

    tutti_status_t status = unreached ? TUTTI_OK : out_of_memory();
    if (any) {
        status = tutti_fail(TUTTI_ERR_CONFIG,
                            "no transport reaches %s from it (TUTTI_TLS is %s%s); `tutti info` "
                            "lists the transports",
                            rank_list(unreached, group->size).text, filter ? filter : "unset",
                            search->failures);
        transport_order_explain(&search->proposals.order);
    }
    free(unreached);
    status = group_share_status(group, status);
    if (status != TUTTI_ERR_CONFIG)
        return status;

    /* Unlike filters are the likelier cause, and then their error replaces this one. */
    snprintf(setting, sizeof setting, "TUTTI_TLS=%.*s\n", (int)sizeof setting / 2,
             filter ? filter : "");
    group_compare(group, setting);
    return status;
}

static bool leads_its_host(const route_search_t *search)
{
    int first = 0;

    while (search->host_of[first] != search->host_of[search->group->rank])
        first++;
    return first == search->group->rank;
}

static tutti_status_t try_in_turn(route_search_t *search)
{
    proposal_t next = {0};
    const component_t *component;

    while (!search->complete) {
        TRY(proposals_next(&search->proposals, search->group, &next, &component));
        if (next.precedence == 0)
            return refuse_unreached(search);
        TRY(next.rdma ? try_rdma(search, next.name, component) : try_transport(search, component));
    }
    if (!next.rdma && search->network_seen)
        transport_order_warn(&search->proposals.order, next.name, leads_its_host(search));
    return TUTTI_OK;
}

tutti_status_t routing_agree(const bootstrap_group_t *group, setup_t *setup, health_t *health,
                             const team_device_t *device, const team_addresses_t *addresses,
                             routing_t *routing)
{
    size_t size = (size_t)group->size;
    route_search_t search = {group,
                             setup,
                             health,
                             routing,
                             device,
                             addresses,
                             .proposals.order.setup = setup,
                             .host_of = calloc(size, sizeof(int))};

    *routing = (routing_t){
        .topology = {.ranks = group->size, .hosts = group->size, .host_of = search.host_of},
        .slot_bytes = SIZE_MAX};
    /* A failure is told in the others' first proposals_next. */
    if (!route_table_init(&routing->table, group->size) || !search.host_of)
        return group_gather_after(group, out_of_memory(), NULL, sizeof(proposal_t),
                                  &(void *){NULL});
    for (int rank = 0; rank < group->size; rank++)
        search.host_of[rank] = rank;

    tutti_status_t status = try_in_turn(&search);
    transport_order_free(&search.proposals.order);
    return status;
}

void routing_discard(routing_t *routing)
{
    route_table_free(&routing->table);
    free((void *)routing->topology.host_of);
}
