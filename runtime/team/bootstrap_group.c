/* Gathers, shared failures and the comparison of settings, over an exchange. */
#include "team/bootstrap_group.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/hash.h"
#include "base/report.h"
#include "settings/listing.h"

enum { VALUES_SHOWN = 4 };

/* A rank that has no memory left must still take part in each allgather, so what all need in order
 * to learn of that is on the stack: this much, or else a byte for each rank. */
enum { STACK_BYTES = 8192, LONG_PIECE = 256 };

static tutti_status_t allgather(const bootstrap_group_t *group, const void *mine, void *all,
                                size_t bytes)
{
    return group->exchange->allgather(group->exchange, mine, all, bytes, group->deadline);
}

/* The failed rank's `reason` becomes everyone's, in pieces. `flags` has a byte for each rank. */
static tutti_status_t share_reason(const bootstrap_group_t *group, int failed_rank, char *reason,
                                   char *flags)
{
    char *pieces = calloc((size_t)group->size, LONG_PIECE);
    tutti_status_t status = allgather(group, &(char){pieces != NULL ? 1 : 0}, flags, 1);
    bool has_memory = status == TUTTI_OK && pieces && !memchr(flags, 0, (size_t)group->size);
    size_t piece = has_memory ? LONG_PIECE : 1;
    char *all = has_memory ? pieces : flags;

    for (size_t at = 0; status == TUTTI_OK && at < ERROR_TEXT_MAX; at += piece) {
        status = allgather(group, reason + at, all, piece);
        if (status == TUTTI_OK &&
            memchr(memcpy(reason + at, all + (size_t)failed_rank * piece, piece), '\0', piece))
            break;
    }
    reason[ERROR_TEXT_MAX - 1] = '\0';
    free(pieces);
    return status;
}

/* A rank that has lost another, or waited for it in vain, may only be feeling that one's failure.
 */
static int find_failed_rank(const char *records, size_t stride, int size)
{
    int failed_rank = -1;

    for (int rank = 0; rank < size; rank++) {
        tutti_status_t status = -records[(size_t)rank * stride];

        if (status != TUTTI_OK && status != TUTTI_ERR_PEER_LOST && status != TUTTI_ERR_TIMEOUT)
            return rank;
        if (status != TUTTI_OK && failed_rank < 0)
            failed_rank = rank;
    }
    return failed_rank;
}

/* One allgather of each rank's status and bytes, which must fit the stack. */
static tutti_status_t gather_with_status(const bootstrap_group_t *group, tutti_status_t status,
                                         const void *mine, size_t bytes, char *all)
{
    size_t stride = 1 + bytes;
    char reason[ERROR_TEXT_MAX] = "", record[stride];
    char records[MAX((size_t)group->size * stride, STACK_BYTES)];

    if (status != TUTTI_OK)
        snprintf(reason, sizeof reason, "%s", tutti_last_error());
    memset(record, -status, stride);
    if (status == TUTTI_OK)
        memcpy(record + 1, mine, bytes);

    tutti_status_t shared = allgather(group, record, records, stride);
    /* A rank that this one has lost may only have given up, for a reason that the exchange knows.
     */
    if (shared != TUTTI_OK && (status == TUTTI_OK || status == TUTTI_ERR_PEER_LOST))
        return shared;
    if (shared != TUTTI_OK) {
        tutti_set_error("%s", reason);
        return blame_self(group->rank, status);
    }

    int failed_rank = find_failed_rank(records, stride, group->size);
    if (failed_rank < 0) {
        for (size_t rank = 0; all && rank < (size_t)group->size; rank++)
            memcpy(all + rank * bytes, records + rank * stride + 1, bytes);
        return status;
    }
    status = -records[(size_t)failed_rank * stride];
    TRY(share_reason(group, failed_rank, reason, records));
    tutti_set_error("%s", reason);
    return blame_self(failed_rank, status);
}

tutti_status_t group_share_status(const bootstrap_group_t *group, tutti_status_t status)
{
    return gather_with_status(group, status, "", 0, NULL);
}

tutti_status_t group_first_failure(const bootstrap_group_t *group, tutti_status_t status,
                                   tutti_status_t *first, char text[ERROR_TEXT_MAX])
{
    char statuses[group->size];
    size_t rank = 0;

    TRY(allgather(group, &(char){(char)-status}, statuses, 1));
    while (rank < sizeof statuses && statuses[rank] == 0)
        rank++;
    *first = rank < sizeof statuses ? -statuses[rank] : TUTTI_OK;
    return *first == TUTTI_OK ? TUTTI_OK : share_reason(group, (int)rank, text, statuses);
}

tutti_status_t group_decline(exchange_t *exchange, int64_t deadline, tutti_status_t status)
{
    status = group_share_status(
        &(bootstrap_group_t){exchange, deadline, exchange->rank, exchange->size}, status);
    exchange->close(exchange);
    return status;
}

tutti_status_t group_gather_after(const bootstrap_group_t *group, tutti_status_t status,
                                  const void *mine, size_t bytes, void *all)
{
    char *gathered = status == TUTTI_OK ? calloc((size_t)group->size, bytes) : NULL;

    if (status == TUTTI_OK && !gathered)
        status = out_of_memory();
    if ((size_t)group->size * (1 + bytes) <= STACK_BYTES)
        status = gather_with_status(group, status, mine, bytes, gathered);
    else if ((status = group_share_status(group, status)) == TUTTI_OK)
        status = allgather(group, mine, gathered, bytes);
    if (status != TUTTI_OK) {
        free(gathered);
        gathered = NULL;
    }
    memcpy(all, &gathered, sizeof gathered);
    return status;
}

tutti_status_t group_gather(const bootstrap_group_t *group, const void *mine, size_t bytes,
                            void *all)
{
    return group_gather_after(group, TUTTI_OK, mine, bytes, all);
}

tutti_status_t group_gather_uneven(const bootstrap_group_t *group, tutti_status_t status,
                                   const void *mine, size_t bytes, char **all, size_t *stride,
                                   uint32_t **lengths)
{
    *all = NULL;
    TRY(group_gather_after(group, status, &(uint32_t){(uint32_t)bytes}, 4, lengths));
    *stride = bytes + 1;
    for (int rank = 0; rank < group->size; rank++)
        *stride = MAX(*stride, (size_t)(*lengths)[rank] + 1);

    char *padded = calloc(1, *stride);
    if (padded)
        memcpy(padded, mine, bytes);
    status = group_gather_after(group, padded ? TUTTI_OK : out_of_memory(), padded, *stride, all);
    free(padded);
    return status;
}

/* `scratch` has two flags for each rank, all false. */
static tutti_status_t describe_difference(const char *all, size_t stride, int size, int other,
                                          bool *scratch)
{
    listing_key_t key = listing_first_difference(all, all + (size_t)other * stride);
    bool *named = scratch, *alike = scratch + size;

    tutti_set_error("ranks disagree on %.*s", key.length, key.text);
    for (int rank = 0, shown = 0; rank < size && shown < VALUES_SHOWN; rank++) {
        const char *listing = all + (size_t)rank * stride;

        if (named[rank])
            continue;
        for (int peer = 0; peer < size; peer++) {
            alike[peer] = listing_agrees(listing, all + (size_t)peer * stride, key);
            named[peer] |= alike[peer];
        }
        tutti_set_error("%s%s %s on %s", tutti_last_error(), shown++ ? "," : ": it is",
                        listing_show(listing, key).text, rank_list(alike, size).text);
    }
    return tutti_fail(TUTTI_ERR_CONFIG, "%s; give every rank the same value", tutti_last_error());
}

tutti_status_t group_compare(const bootstrap_group_t *group, const char *settings)
{
    uint64_t hash = hash_bytes(0, settings, strlen(settings)), *hashes;
    tutti_status_t status = group_gather(group, &hash, sizeof hash, &hashes);
    int other = 1;

    while (status == TUTTI_OK && other < group->size && hashes[other] == hashes[0])
        other++;
    free(hashes);
    if (status != TUTTI_OK || other == group->size)
        return status;

    char *all;
    size_t stride;
    uint32_t *lengths;
    bool *flags = calloc((size_t)group->size, 2 * sizeof *flags);

    status = group_gather_uneven(group, flags ? TUTTI_OK : out_of_memory(), settings,
                                 strlen(settings), &all, &stride, &lengths);
    if (status == TUTTI_OK)
        status = describe_difference(all, stride, group->size, other, flags);
    free(flags);
    free(lengths);
    free(all);
    return status;
}

void group_excuse_failure(void)
{
    const char *error = tutti_last_error(), *at = strstr(error, " cannot join the ");

    if (at)
        tutti_set_error("%.*s%s", (int)(at - error), error, strchrnul(at, ':'));
}
