/* What ranks tell each other while they make a team. Every function here is collective, and fails
 * on all ranks alike, so that none is left waiting for one that has given up. */
#pragma once

#include "bootstrap/exchange.h"

typedef struct {
    exchange_t *exchange;
    int64_t deadline;
    int rank, size;
} council_t;

/* `*all` is to be freed, and is NULL after a failure. */
tutti_status_t council_gather(const council_t *council, const void *mine, size_t bytes, void *all);

/* The same after a step of this rank's own, as if council_succeed came first. */
tutti_status_t council_gather_after(const council_t *council, tutti_status_t status,
                                    const void *mine, size_t bytes, void *all);

/* The same for unlike lengths: rank r's bytes start at r * `*stride`, and are padded with zeros.
 * `*lengths` is to be freed too. */
tutti_status_t council_gather_uneven(const council_t *council, tutti_status_t status,
                                     const void *mine, size_t bytes, char **all, size_t *stride,
                                     uint32_t **lengths);

/* If `status` is an error on any rank, the first such rank's error becomes everyone's. */
tutti_status_t council_succeed(const council_t *council, tutti_status_t status);

/* In place of making a team, whose first step is council_succeed. It closes the exchange. */
tutti_status_t council_decline(exchange_t *exchange, int64_t deadline, tutti_status_t status);

/* TUTTI_ERR_CONFIG, naming a key and its values, unless all have the same sorted "KEY=value\n". */
tutti_status_t council_compare(const council_t *council, const char *settings);
