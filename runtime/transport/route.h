/* A route is a transport that is open for one team, or for one peer of a network. Nothing else in
 * the runtime opens or closes a TL. */
#pragma once

#include <tutti/tl.h>

#include "loader/setup.h"

typedef struct {
    const tutti_tl_t *tl;
    void *context;
    unsigned memories; /* the device memory that it reaches, as in tutti_tl_traits_t */
    bool open;
    struct shared_state *shared; /* NULL where the transport has none */
} route_t;

/* The caller gives what differs from one route to the next: `self`, `peers` and `host`, and if it
 * likes `device`, `address`, `candidates`, `is_futile` and `owner`. The traits come back within
 * their ranges. A route that has failed to open is all zero. */
tutti_status_t route_open(route_t *route, setup_t *setup, const component_t *component,
                          tutti_tl_params_t params, tutti_tl_traits_t *traits);

/* As the TL's close. A route that is not open is left alone. */
void route_close(route_t *route, int64_t deadline);

/* The traits that a route would have, which only opening one shows. */
tutti_status_t transport_query(setup_t *setup, const component_t *component,
                               tutti_tl_params_t params, tutti_tl_traits_t *traits);

/* As the TL's `devices`, which it must have. */
tutti_status_t transport_devices(const setup_t *setup, const component_t *component, char *names,
                                 size_t bytes);

/* A transfer's status. If it has failed, this thread's error says why. */
static inline tutti_status_t transfer_status(const route_t *route, const tutti_transfer_t *transfer)
{
    if (__builtin_expect(transfer->status < TUTTI_OK, 0) &&
        transfer->status != TUTTI_ERR_MISMATCH && route->tl->explain)
        route->tl->explain(route->context, transfer);
    return transfer->status;
}
