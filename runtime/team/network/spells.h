/* Polls routes that no engine drives yet, in short spells between which the ranks compare notes. So
 * one's failure ends the wait of all, and none stops polling while another may depend on that. */
#pragma once

#include "base/clock.h"
#include "team/bootstrap_group.h"

#define SPELL (50 * MILLISECOND)

typedef struct {
    /* Polls once, and gives way if nothing has come. It makes `*result` positive when this rank is
     * done, and may still be called after that. NULL on a rank that takes no part. */
    tutti_status_t (*poll)(void *context, int64_t *result);
    /* After each spell that leaves this rank without a result. An error gives up. */
    tutti_status_t (*go_on)(void *context);
    void *context;
} poller_t;

/* Collective. Once all have a result, each gets the least. */
tutti_status_t spells_run(const bootstrap_group_t *group, poller_t poller, int64_t *least);
