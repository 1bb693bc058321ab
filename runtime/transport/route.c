/* Opens and closes transports. Their libraries start inside the signal guard. */
#include "transport/route.h"

#include <netinet/in.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>

#include "base/fork.h"
#include "base/guard.h"
#include "base/report.h"
#include "net/ip/ports.h"
#include "settings/value.h"

/* ---- What a transport's routes share ---- */

/* What a TL's open_shared has started: one for each TL, settings and device in the process, for as
 * long as a route uses it. */
typedef struct shared_state {
    LIST_ENTRY(shared_state) link;
    const tutti_tl_t *tl;
    setup_t *setup; /* its first user's, which `params` point into */
    tutti_tl_params_t params;
    tutti_rdma_port_t rdma;
    int users;
    bool inherited; /* by a forked child, which neither uses nor closes it */
    char device[];
} shared_state_t;

/* It is held while a library starts or stops, so that no two threads start the same one, and no
 * fork falls in between. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, shared_state) states;

static void mark_inherited(void)
{
    for (shared_state_t *state = LIST_FIRST(&states); state; state = LIST_NEXT(state, link))
        state->inherited = true;
}

FORK_HOOK(shared_states, FORK_TRANSPORTS, .lock = &lock, .in_child = mark_inherited)

static bool same_text(const char *one, const char *other)
{
    return one && other ? strcmp(one, other) == 0 : one == other;
}

static bool same_value(const tutti_setting_t *setting, const char *settings, const char *others)
{
    const void *one = settings + setting->offset, *other = others + setting->offset;

    if (setting->type == TUTTI_SETTING_TEXT || setting->type == TUTTI_SETTING_FILTER)
        return same_text(*(const char *const *)one, *(const char *const *)other);
    return memcmp(one, other, value_bytes(setting->type)) == 0;
}

static bool suits(const shared_state_t *state, const tutti_tl_t *tl,
                  const tutti_tl_params_t *params)
{
    if (state->inherited || state->tl != tl ||
        !same_text(state->params.interfaces, params->interfaces) ||
        !same_text(state->params.device, params->device) ||
        memcmp(&state->params.address, &params->address, sizeof(struct sockaddr_in6)) != 0 ||
        state->params.first_port != params->first_port ||
        state->params.last_port != params->last_port ||
        strcmp(state->rdma.name, params->rdma ? params->rdma->name : "") != 0)
        return false;
    for (const tutti_setting_t *at = tl->component.settings; at && at->name; at++)
        if (!same_value(at, state->params.settings, params->settings))
            return false;
    return true;
}

static tutti_status_t start(setup_t *setup, const tutti_tl_t *tl, const tutti_tl_params_t *params,
                            shared_state_t **started)
{
    size_t device_bytes = params->device ? strlen(params->device) + 1 : 0;
    shared_state_t *state = malloc(sizeof *state + device_bytes);

    if (!state)
        return out_of_memory();
    *state = (shared_state_t){
        .tl = tl,
        .params = {sizeof *params, params->settings, .peers = params->peers,
                   .interfaces = params->interfaces, .address = params->address,
                   .first_port = params->first_port, .last_port = params->last_port}};
    memcpy(state->params.interface, params->interface, sizeof params->interface);
    if (params->device)
        state->params.device = memcpy(state->device, params->device, device_bytes);
    if (params->rdma)
        state->params.rdma = memcpy(&state->rdma, params->rdma, sizeof state->rdma);

    tutti_status_t status = tl->open_shared(&state->params, &state->params.shared);
    if (status != TUTTI_OK) {
        free(state);
        return status;
    }
    state->setup = setup_retain(setup);
    LIST_INSERT_HEAD(&states, state, link);
    *started = state;
    return TUTTI_OK;
}

/* Finds or starts the one that suits `params`, whose `shared` it then sets. */
static tutti_status_t shared_state_acquire(setup_t *setup, const tutti_tl_t *tl,
                                           tutti_tl_params_t *params, shared_state_t **state)
{
    pthread_mutex_lock(&lock);

    shared_state_t *found = LIST_FIRST(&states);
    while (found && !suits(found, tl, params))
        found = LIST_NEXT(found, link);

    tutti_status_t status = found ? TUTTI_OK : start(setup, tl, params, &found);
    if (found) {
        found->users++;
        params->shared = found->params.shared;
    }
    pthread_mutex_unlock(&lock);
    *state = found;
    return status;
}

static void shared_state_release(shared_state_t *state)
{
    if (!state)
        return;
    pthread_mutex_lock(&lock);
    if (--state->users == 0 && !state->inherited) {
        LIST_REMOVE(state, link);
        state->tl->close_shared(state->params.shared);
        setup_release(state->setup);
        free(state);
    }
    pthread_mutex_unlock(&lock);
}

/* ---- Routes ---- */

/* The caller's address decides, and else a device that is an interface, and else the best guess. */
static tutti_status_t give_addresses(const core_settings_t *core, tutti_tl_params_t *params,
                                     candidates_t *candidates)
{
    address_t given = address_from_system((const struct sockaddr *)&params->address, 0);
    port_range_t ports = port_range_of(core->port_range);
    host_addresses_t list;

    TRY(interfaces_list(core->iface, NULL, &list));

    size_t at_address = list.count, on_device = list.count;
    for (size_t i = list.count; i-- > 0;) {
        if (address_same_ip(&list.items[i].address, &given))
            at_address = i;
        if (params->device && strcmp(list.items[i].interface, params->device) == 0)
            on_device = i;
    }

    size_t wanted = at_address < list.count ? at_address : on_device;
    const host_address_t *chosen = &list.items[wanted < list.count ? wanted : 0];
    if (on_device < list.count && strcmp(chosen->interface, list.items[on_device].interface) != 0)
        params->device = NULL;
    given = wanted < list.count ? chosen->address : (address_t){0};
    address_to_system(&chosen->address, &params->address);
    memcpy(params->interface, chosen->interface, sizeof params->interface);
    free(list.items);
    params->first_port = ports.first;
    params->last_port = ports.last;
    if (params->candidates)
        return TUTTI_OK;
    params->candidates = candidates;
    return candidates_of_host(core->iface, &given, candidates);
}

tutti_status_t route_open(route_t *route, setup_t *setup, const component_t *component,
                          tutti_tl_params_t params, tutti_tl_traits_t *traits)
{
    const tutti_tl_t *tl = (const tutti_tl_t *)component->descriptor;
    shared_state_t *shared = NULL;
    void *context = NULL;
    candidates_t candidates;

    params.size = sizeof params;
    params.settings = component->settings;
    params.interfaces = setup_core(setup)->iface;
    params.encrypts = setup_core(setup)->encrypt;
    params.link_timeout = setup_core(setup)->link_timeout;
    *traits = (tutti_tl_traits_t){.size = sizeof *traits};
    *route = (route_t){0};
    if (tl->arm && !tl->lending.reserve)
        TRY(give_addresses(setup_core(setup), &params, &candidates));

    signal_guard_enter();
    tutti_status_t status =
        tl->open_shared ? shared_state_acquire(setup, tl, &params, &shared) : TUTTI_OK;
    if (status == TUTTI_OK)
        status = tl->open(&params, traits, &context);
    signal_guard_leave();
    if (status != TUTTI_OK) {
        shared_state_release(shared);
        return status;
    }
    traits->memories &= ~(1U << TUTTI_MEMORY_HOST);
    traits->slot_bytes = MAX(traits->slot_bytes, 1);
    traits->depth = MIN(MAX(traits->depth, 1), TUTTI_TL_MAX_DEPTH);
    *route = (route_t){tl, context, traits->memories, true, shared};
    return TUTTI_OK;
}

/* The transfers that a close ends must not replace the error that led to it. */
void route_close(route_t *route, int64_t deadline)
{
    char error[ERROR_TEXT_MAX];

    if (!route->open)
        return;
    snprintf(error, sizeof error, "%s", tutti_last_error());
    route->tl->close(route->context, deadline);
    shared_state_release(route->shared);
    tutti_set_error("%s", error);
    route->context = route->shared = NULL;
    route->open = false;
}

tutti_status_t transport_query(setup_t *setup, const component_t *component,
                               tutti_tl_params_t params, tutti_tl_traits_t *traits)
{
    route_t route;
    tutti_status_t status = route_open(&route, setup, component, params, traits);

    route_close(&route, 0);
    return status;
}

/* Listing them may start the library too, and so takes the same lock. */
tutti_status_t transport_devices(const setup_t *setup, const component_t *component, char *names,
                                 size_t bytes)
{
    const tutti_tl_t *tl = (const tutti_tl_t *)component->descriptor;

    signal_guard_enter();
    pthread_mutex_lock(&lock);
    tutti_status_t status = tl->devices(setup_core(setup)->iface, names, bytes);
    pthread_mutex_unlock(&lock);
    signal_guard_leave();
    return status;
}
