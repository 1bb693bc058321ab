/* Finds a rank's socket and last-level cache from its affinity mask. */
#pragma once

#include <sched.h>

#include "plan/levels.h"
#include "settings/core_settings.h"

/* Up to this many ranks of a host talk to each other at once for less than a second round costs. */
enum { PLACES_FEW_RANKS = 8 };

/* Loading a topology can take tens of milliseconds, so only those do it who stand to gain. The
 * ranks are those of one host. */
static inline bool places_are_wanted(const core_settings_t *core, int ranks, bool crowded)
{
    return core->host_levels == HOST_LEVELS_AUTO ? ranks > PLACES_FEW_RANKS && !crowded
                                                 : core->host_levels == HOST_LEVELS_ALWAYS;
}

/* The first call loads the topology. Where that fails a rank has no place, which is no error. */
place_t places_find(const cpu_set_t *cores);

/* What the module with hwloc exports. It fills in the CPUs that it knows, by the kernel's numbers.
 * False: errno says why. */
bool tutti_read_places(place_t places[CPU_SETSIZE]);
