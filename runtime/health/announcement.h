/* A launcher such as torchrun ends all ranks within moments of one's end, and a survivor's program
 * may be nowhere near a call. So a team that `announces` has the control thread log its failure,
 * and a rank that fails waits for that. These need the control lock. */
#pragma once

#include "health/verdict.h"

/* What follows from it is not logged: each of the process's teams keeps quiet until a further
 * collective on it shows that the program has gone on. */
void announce(const peers_t *peers, const verdict_t *verdict);

static inline bool will_announce(const peers_t *peers)
{
    return peers->announcing && peers->announcing->finished >= peers->quiet_until;
}

/* Returns once the neighbours have announced that this process fails. `status` is its exit's, or 0
 * if it has yet to exit. */
void announce_own_failure(int status);
