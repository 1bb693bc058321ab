/* The launchers that Tutti knows. */
#pragma once

#include "bootstrap/derived.h"

/* A launcher is known by its variables. */
typedef struct launcher_kind {
    const char *rank, *size;             /* some do not tell the size */
    const char *local_size, *host_count; /* either tells a one-host job */
    tutti_status_t (*join)(const job_member_t *member, exchange_t **exchange);
    const char *job[2], *restarts; /* they name the job */
    bool (*is_absent)(void);       /* though its variables are set */
    bool has_store;                /* it is a framework's, whose variables scripts set too */
    bool rank_in_scripts; /* a batch script, which is one process, has rank 0 but no size */
} launcher_kind_t;

/* Each usually runs inside those after it, or sets their variables too. Those that have no `join`
 * are known only so that their ranks do not each run alone. The last has no `rank`. */
extern const launcher_kind_t launchers[];
extern const launcher_kind_t own_launcher; /* `tutti run` */

/* At the options' root, whoever has given the member its rank. */
tutti_status_t join_by_hand(const job_member_t *member, exchange_t **exchange);

bool has_root_of_tutti_run(const join_options_t *options);
