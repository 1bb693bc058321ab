/* How ranks find each other. Whatever the way, the result is an exchange: a slow allgather that
 * serves while a team is being made. */
#pragma once

#include <tutti/component.h>

#include "base/host.h"

typedef struct exchange exchange_t;

struct exchange {
    int rank, size;
    /* Every rank passes the same `bytes`. An error's text names the ranks at fault. */
    tutti_status_t (*allgather)(exchange_t *exchange, const void *mine, void *all, size_t bytes,
                                int64_t deadline);
    void (*close)(exchange_t *exchange); /* frees it */
};

/* A failure that lies with one process, as running out does, and that the others learn only from
 * it. */
static inline bool is_local_failure(tutti_status_t status)
{
    return status == TUTTI_ERR_NO_MEMORY || status == TUTTI_ERR_SYSTEM;
}

/* Puts the rank's number before the last error, for the other ranks to read. */
#define blame_self(rank, status)                                                                   \
    tutti_fail(status, "rank %d cannot join the team: %s", rank, tutti_last_error())

/* The settings that bear on joining. */
typedef struct {
    int rank, size; /* -1 where unset */
    const char *root, *token, *launcher, *iface;
    int64_t deadline;
    const char *host_id;
} join_options_t;

/* The launcher's job, or a job of one rank where there is no launcher. */
tutti_status_t exchange_from_launcher(const join_options_t *options, exchange_t **exchange);

/* The id keeps listening, in this process, until rank 0 joins with it. */
tutti_status_t exchange_create_id(const join_options_t *options, tutti_id_t *id);
tutti_status_t exchange_from_id(const join_options_t *options, const tutti_id_t *id, int rank,
                                int size, exchange_t **exchange);

/* For a rank whose settings could not be read, so that it takes them from the environment: it tells
 * the others of a local failure. Both return `status`. */
tutti_status_t exchange_abort_launcher(tutti_status_t status);
tutti_status_t exchange_abort_id(tutti_status_t status, const tutti_id_t *id, int rank, int size);

/* An exchange that needs no allocation, and so cannot fail to start. */
typedef struct {
    exchange_t exchange;
    tutti_allgather_fn allgather;
    void *context;
} callback_exchange_t;

callback_exchange_t exchange_on_callback(tutti_allgather_fn allgather, void *context, int rank,
                                         int size);
