/* One of two ends of tl/ucx, on a port or at an address that the test chooses. */
#pragma once

#include "net/socket.h"
#include "tl_ends.h"

static inline tutti_status_t open_ucx(end_t *end, tutti_tl_params_t params, const char *setting)
{
    const tutti_config_t config = {sizeof config, .settings = STRINGS("tls=ucx", setting)};
    const component_t *list;
    setup_t *setup;
    int count;

    EXPECT_OK(setup_create(&config, &setup));
    EXPECT_OK(setup_components(setup, TUTTI_KIND_TL, true, &list, &count));
    EXPECT_EQUAL(count, 1);
    *end = (end_t){.self = params.self, .deadline = deadline_after(PATIENCE_SECONDS * SECOND)};
    params.peers = 2;

    tutti_status_t status = route_open(&end->route, setup, list, params, &end->traits);
    end->tl = end->route.tl;
    end->context = end->route.context;
    setup_release(setup); /* what the route shares holds it */
    return status;
}

/* Counts this process's, and gives the address of the last. */
static inline int find_tcp_listeners(address_t *last)
{
    int count = 0, listens, family;
    socklen_t length = sizeof(int);

    for (int socket = 0; socket < 256; socket++) {
        if (getsockopt(socket, SOL_SOCKET, SO_ACCEPTCONN, &listens, &length) == 0 && listens &&
            getsockopt(socket, SOL_SOCKET, SO_DOMAIN, &family, &length) == 0 && family != AF_UNIX) {
            *last = socket_address(socket);
            count++;
        }
    }
    return count;
}
