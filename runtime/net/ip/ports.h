/* Listening on TCP: at which addresses, and on which port of TUTTI_PORT_RANGE. */
#pragma once

#include "base/host.h"
#include "net/ip/candidates.h"
#include "net/listener.h"

/* The last ports of a range are taken last, since a derived root can listen on no others. */
enum { ROOT_PORTS_IN_RANGE = 8 };

/* Listens for this host's candidates, and fills in their port: on every interface, or where they
 * are confined, at each of them. A port that the listener has already serves if it can. */
tutti_status_t candidates_listen(listener_t *listener, candidates_t *candidates, port_range_t range,
                                 const auth_t *auth);

/* The same at the port that they have, with one try. A failure has errno. */
bool candidates_bind(listener_t *listener, candidates_t *candidates, const auth_t *auth);
