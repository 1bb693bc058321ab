/* From checked arguments to a program: selection, the plan and lowering, or the cache. */
#pragma once

#include "core/call/arguments.h"
#include "core/team/team.h"

static inline cache_key_t key_of(const arguments_t *arguments)
{
    const summary_t *summary = &arguments->summary;

    return (cache_key_t){summary->collective | summary->dtype << 4 | summary->op << 9 |
                             summary->memory << 13 | (unsigned)arguments->in_place << 15 |
                             (uint64_t)summary->root << 44,
                         summary->count};
}

tutti_status_t prepare_slowly(tutti_team_t *team, const arguments_t *arguments,
                              prepared_t **prepared);

/* Under the team's lock. The cache holds the result; whoever keeps it past the lock must too. */
static inline tutti_status_t prepare(tutti_team_t *team, const arguments_t *arguments,
                                     prepared_t **prepared)
{
    const cache_entry_t *entry = cache_find(&team->cache, key_of(arguments));

    if (!entry || entry->arrays)
        return prepare_slowly(team, arguments, prepared);
    *prepared = entry->prepared;
    return TUTTI_OK;
}
