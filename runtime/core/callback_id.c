/* Hands rank 0's id round. */
#include "core/callback_id.h"

#include <stdlib.h>
#include <string.h>

#include "base/report.h"
#include "team/bootstrap_group.h"

/* So many connections fit in any kernel's queue, where they wait until rank 0 comes. */
enum { PROBES_MAX = 32 };

/* The first rank of each of the first few hosts `probes` the way to rank 0. */
static tutti_status_t compare_hosts(const bootstrap_group_t *group, bool *one_host, bool *probes)
{
    uint64_t mine = host_key(NULL), *all;
    int changes = 0;

    TRY(group_gather(group, &mine, sizeof mine, &all));
    for (int rank = 1; rank < group->size; rank++)
        if (all[rank] != all[rank - 1] && ++changes <= PROBES_MAX && rank == group->rank)
            *probes = true;
    *one_host = changes == 0;
    free(all);
    return TUTTI_OK;
}

static tutti_status_t compare_tokens(const bootstrap_group_t *group, const join_options_t *options,
                                     const tutti_id_t *id)
{
    secret_t mine = {0}, *all;
    int rank = 1;

    TRY(group_gather_after(group, exchange_digest_key(options, id, &mine), &mine, sizeof mine,
                           &all));
    while (rank < group->size && memcmp(&all[rank], &all[0], sizeof mine) == 0)
        rank++;
    free(all);
    return rank == group->size
               ? TUTTI_OK
               : tutti_fail(TUTTI_ERR_CONFIG, "rank %d and rank 0 share no secret; " ID_CURE, rank);
}

/* Once ranks wait at rank 0, one that cannot get there has no way to tell them. So all that is
 * likely to fail is tried first. */
tutti_status_t callback_meet(exchange_t *callback, const join_options_t *given,
                             exchange_t **exchange)
{
    bootstrap_group_t group = {callback, given->deadline, callback->rank, callback->size};
    key_options_t key = key_options_of_user(given->key, given->launcher);
    join_options_t options = *given;
    tutti_id_t mine = {0}, *all;
    bool probes = false;

    TRY(group_share_status(&group, TUTTI_OK));
    TRY(group_compare(&group, key_has_token(&key) ? "TUTTI_TOKEN=(hidden)\n" : ""));
    TRY(compare_hosts(&group, &options.one_host, &probes));

    tutti_status_t made = group.rank == 0 ? exchange_create_id(&options, false, &mine) : TUTTI_OK;
    tutti_status_t status = group_gather_after(&group, made, &mine, sizeof mine, &all);

    if (status == TUTTI_OK)
        status = group_share_status(&group, exchange_probe_id(&options, &all[0], probes));
    if (status == TUTTI_OK && key_has_token(&key) && !options.one_host)
        status = compare_tokens(&group, &options, &all[0]);
    if (status == TUTTI_OK)
        status = exchange_from_id(&options, &all[0], group.rank, group.size, exchange);
    else if (group.rank == 0 && made == TUTTI_OK)
        tutti_id_destroy(&mine);
    free(all);
    return status;
}
