/* From checked arguments to a program: selection, the plan and lowering, or the cache. */
#pragma once

#include "team/arguments.h"
#include "team/team.h"

/* All run under the team's lock. The cache holds a prepared call; whoever keeps one past the lock
 * must hold it too. */

tutti_status_t prepare(team_t *team, const arguments_t *arguments,
                       const buffer_attributes_t *attributes, prepared_t **prepared);

/* Trades a hold on a prepared call for one on the same call for other memory, if it is other. */
tutti_status_t prepare_again(team_t *team, const buffer_attributes_t *attributes,
                             prepared_t **prepared);

/* The programs that the team's schedules share. The calls that start from now on have the vote,
 * where they could gain by it, and those that are prepared from now on the barrier. */
tutti_status_t prepare_vote(team_t *team);
tutti_status_t prepare_barrier(team_t *team);
/* The first trial makes this one, but ranks need not come to that at the same call. So it is also
 * made before the selection changes. */
tutti_status_t prepare_timings(team_t *team);

/* For buffers on the host: the program of an earlier call with these very arguments, so that only
 * the pointers are left to check. NULL sends the call through all the checks, and then to prepare.
 */
static inline prepared_t *prepared_before(team_t *team, const tutti_call_t *call)
{
    unsigned collective = call->collective, dtype = call->dtype, op = call->op;
    unsigned memory = call->memory;

    if ((collective | dtype | op | memory) >= CACHE_FIELD_LIMIT ||
        (__builtin_expect(call->src_offsets != NULL, 0) && !call->src_counts) ||
        (__builtin_expect(call->dst_offsets != NULL, 0) && !call->dst_counts))
        return NULL;

    const cache_entry_t *entry =
        cache_find(&team->cache, cache_key(collective, dtype, op, memory, call->root, call->count));
    if (!entry)
        return NULL;

    buffers_t buffers = footprint_classify(&entry->footprint, call->src, call->dst);
    return buffers <= BUFFERS_IN_PLACE ? entry->prepared[buffers] : NULL;
}
