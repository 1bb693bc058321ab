/* The survivors of a team agree on one new team. The functions need the control lock. */
#pragma once

#include "bootstrap/exchange.h"

typedef struct shrink_view shrink_view_t;

typedef struct {
    /* Over the exchange. A loss meanwhile gives TUTTI_ERR_PEER_LOST, and another try. */
    tutti_status_t (*make)(void *context, exchange_t *exchange);
    void (*discard)(void *context);
    void *context;
    bool only_agrees; /* no team is made, and the old one is to go on */
} team_factory_t;

/* As health_shrink. It gives up the lock while it waits, and while the factory works. */
tutti_status_t shrink_run(shrink_view_t *view, const team_factory_t *factory, int64_t deadline);

/* Whether this thread is inside a shrink, and so makes or discards one of its teams. */
bool shrink_is_running(void);
/* control_wait, but inside a shrink it fails when the attempt has ended. */
tutti_status_t shrink_wait(int64_t deadline);
