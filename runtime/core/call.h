/* What the runtime itself sends on a team. */
#pragma once

#include <stdint.h>
#include <tutti.h>

/* Sends `bytes` to one rank while it receives as many from another. `tag` lies above the users'. */
tutti_status_t call_swap(tutti_team_t *handle, uint64_t tag, size_t bytes, const void *src, int to,
                         void *dst, int from);
