/* Opens and closes transports. Their libraries start inside the signal guard. */
#include "transport/route.h"

#include <sys/param.h>

#include "base/signal_guard.h"
#include "transport/shared_state.h"

tutti_status_t route_open(route_t *route, setup_t *setup, const component_t *component,
                          tutti_tl_params_t params, tutti_tl_traits_t *traits)
{
    const tutti_tl_t *tl = (const tutti_tl_t *)component->descriptor;
    shared_state_t *shared = NULL;
    void *context = NULL;

    params.size = sizeof params;
    params.settings = component->settings;
    params.interfaces = setup_core(setup)->iface;
    *traits = (tutti_tl_traits_t){.size = sizeof *traits};
    *route = (route_t){0};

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

void route_close(route_t *route, int64_t deadline)
{
    if (!route->open)
        return;
    route->tl->close(route->context, deadline);
    shared_state_release(route->shared);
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

tutti_status_t transport_devices(const setup_t *setup, const component_t *component, char *names,
                                 size_t bytes)
{
    const tutti_tl_t *tl = (const tutti_tl_t *)component->descriptor;

    signal_guard_enter();
    tutti_status_t status = shared_state_list_devices(tl, setup_core(setup)->iface, names, bytes);
    signal_guard_leave();
    return status;
}
