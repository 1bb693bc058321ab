/* A launcher such as torchrun ends all ranks within moments of one's end, and a survivor's program
 * may be nowhere near a call. So a team that `announces` has the control thread log its failure,
 * and a rank that fails waits for that. These need the control lock. */
#pragma once

#include "health/verdict.h"

/* It is the last word on every team that the process has by now. */
void announce(const peers_t *peers, const verdict_t *verdict);

static inline bool will_announce(const peers_t *peers)
{
    return peers->announces && !peers->has_announced;
}

/* Returns once the neighbours have announced that this process fails. `status` is its exit's, or 0
 * if it has yet to exit. */
void announce_own_failure(int status);
