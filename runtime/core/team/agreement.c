/* Gathers, shared failures and the comparison of settings, over an exchange. */
#include "core/team/agreement.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/hash.h"
#include "base/report.h"

enum { VALUES_SHOWN = 4, VALUE_WIDTH = 200 };

tutti_status_t council_gather(const council_t *council, const void *mine, size_t bytes, void *all)
{
    void *gathered = calloc((size_t)council->size, bytes);
    tutti_status_t status = gathered
                                ? council->exchange->allgather(council->exchange, mine, gathered,
                                                               bytes, council->deadline)
                                : out_of_memory();

    if (status != TUTTI_OK) {
        free(gathered);
        gathered = NULL;
    }
    memcpy(all, &gathered, sizeof gathered);
    return status;
}

tutti_status_t council_gather_uneven(const council_t *council, const void *mine, size_t bytes,
                                     char **all, size_t *stride, uint32_t **lengths)
{
    tutti_status_t status = council_gather(council, &(uint32_t){(uint32_t)bytes}, 4, lengths);

    *all = NULL;
    if (status != TUTTI_OK)
        return status;
    *stride = bytes + 1;
    for (int rank = 0; rank < council->size; rank++)
        *stride = MAX(*stride, (size_t)(*lengths)[rank] + 1);

    char *padded = calloc(1, *stride);
    if (!padded)
        return out_of_memory();
    memcpy(padded, mine, bytes);
    status = council_gather(council, padded, *stride, all);
    free(padded);
    return status;
}

tutti_status_t council_succeed(const council_t *council, tutti_status_t status)
{
    char reason[ERROR_TEXT_MAX] = "", *reasons = NULL;
    int32_t *statuses;
    uint32_t *lengths = NULL;
    size_t stride;
    int culprit = 0;

    if (status != TUTTI_OK)
        snprintf(reason, sizeof reason, "%s", tutti_last_error());
    tutti_status_t shared = council_gather(council, &(int32_t){status}, 4, &statuses);
    /* A rank that this one has lost may only have given up, for a reason that the exchange knows.
     */
    if (shared != TUTTI_OK)
        return status == TUTTI_OK || status == TUTTI_ERR_PEER_LOST
                   ? shared
                   : tutti_fail(status, "%s", reason);

    while (culprit < council->size && statuses[culprit] == TUTTI_OK)
        culprit++;
    if (culprit < council->size) {
        shared =
            council_gather_uneven(council, reason, strlen(reason), &reasons, &stride, &lengths);
        if (shared == TUTTI_OK)
            shared = tutti_fail(statuses[culprit], "rank %d cannot join the team: %s", culprit,
                                reasons + (size_t)culprit * stride);
    }
    free(statuses);
    free(reasons);
    free(lengths);
    return shared;
}

/* The first line of either text that the other lacks. */
static const char *first_difference(const char *a, const char *b)
{
    for (size_t length; *a && *b; a += length, b += length) {
        length = strcspn(a, "\n") + 1;

        int order = strncmp(a, b, length);
        if (order != 0)
            return order < 0 ? a : b;
    }
    return *a ? a : b;
}

typedef struct {
    const char *text;
    int length;
} value_t;

/* `key` ends with its "=". */
static value_t value_in(const char *settings, const char *key, size_t key_length)
{
    for (const char *line = settings; *line; line += strcspn(line, "\n") + 1)
        if (strncmp(line, key, key_length) == 0)
            return (value_t){line + key_length, (int)strcspn(line + key_length, "\n")};
    return (value_t){"", 0};
}

/* `scratch` has two flags for each rank, all false. */
static tutti_status_t describe_difference(const char *all, size_t stride, int size, int other,
                                          bool *scratch)
{
    const char *key = first_difference(all, all + (size_t)other * stride);
    size_t key_length = strcspn(key, "=") + 1;
    bool *named = scratch, *alike = scratch + size;

    tutti_set_error("ranks disagree on %.*s", (int)key_length - 1, key);
    for (int rank = 0, shown = 0; rank < size && shown < VALUES_SHOWN; rank++) {
        if (named[rank])
            continue;

        value_t value = value_in(all + (size_t)rank * stride, key, key_length);
        for (int peer = 0; peer < size; peer++) {
            value_t its = value_in(all + (size_t)peer * stride, key, key_length);

            alike[peer] = its.length == value.length && !memcmp(its.text, value.text, its.length);
            named[peer] |= alike[peer];
        }
        tutti_set_error("%s%s %s%.*s%s on %s", tutti_last_error(), shown++ ? "," : ": it is",
                        value.length ? "\"" : "unset", MIN(value.length, VALUE_WIDTH), value.text,
                        value.length ? "\"" : "", rank_list(alike, size).text);
    }
    return tutti_fail(TUTTI_ERR_CONFIG, "%s; give every rank the same value", tutti_last_error());
}

tutti_status_t council_compare(const council_t *council, const char *settings)
{
    uint64_t hash = hash_bytes(0, settings, strlen(settings)), *hashes;
    tutti_status_t status = council_gather(council, &hash, sizeof hash, &hashes);
    int other = 1;

    while (status == TUTTI_OK && other < council->size && hashes[other] == hashes[0])
        other++;
    free(hashes);
    if (status != TUTTI_OK || other == council->size)
        return status;

    char *all;
    size_t stride;
    uint32_t *lengths;
    bool *flags = calloc((size_t)council->size, 2 * sizeof *flags);

    status = council_gather_uneven(council, settings, strlen(settings), &all, &stride, &lengths);
    if (status == TUTTI_OK)
        status =
            flags ? describe_difference(all, stride, council->size, other, flags) : out_of_memory();
    free(flags);
    free(lengths);
    free(all);
    return status;
}
