/* What ranks tell each other while they make a team. Every function here is collective, and fails
 * on all ranks alike, so that none is left waiting for one that has given up. */
#pragma once

#include "bootstrap/exchange.h"

typedef struct {
    exchange_t *exchange;
    int64_t deadline;
    int rank, size;
} bootstrap_group_t;

/* `*all` is to be freed, and is NULL after a failure. */
tutti_status_t group_gather(const bootstrap_group_t *group, const void *mine, size_t bytes,
                            void *all);

/* The same after a step of this rank's own, as if group_share_status came first. */
tutti_status_t group_gather_after(const bootstrap_group_t *group, tutti_status_t status,
                                  const void *mine, size_t bytes, void *all);

/* The same for unlike lengths: rank r's bytes start at r * `*stride`, and are padded with zeros.
 * `*lengths` is to be freed too. */
tutti_status_t group_gather_uneven(const bootstrap_group_t *group, tutti_status_t status,
                                   const void *mine, size_t bytes, char **all, size_t *stride,
                                   uint32_t **lengths);

/* If `status` is an error on any rank, the first such rank's error becomes everyone's. */
tutti_status_t group_share_status(const bootstrap_group_t *group, tutti_status_t status);

/* Finds the lowest rank whose `status` is an error, and puts that rank's `text` in place of each
 * one's own. It fails only if the exchange does. */
tutti_status_t group_first_failure(const bootstrap_group_t *group, tutti_status_t status,
                                   tutti_status_t *first, char text[ERROR_TEXT_MAX]);

/* In place of making a team, whose first step is group_share_status. It closes the exchange. */
tutti_status_t group_decline(exchange_t *exchange, int64_t deadline, tutti_status_t status);

/* TUTTI_ERR_CONFIG, naming a key and its values, unless all have the same sorted "KEY=value\n". */
tutti_status_t group_compare(const bootstrap_group_t *group, const char *settings);

/* For a step that the team can do without: a shared error becomes "rank 3: REASON". */
void group_excuse_failure(void);
