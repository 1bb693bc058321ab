/* How ranks find each other. Whatever the way, the result is an exchange: a slow allgather that
 * serves while a team is being made. */
#pragma once

#include <tutti/component.h>

typedef struct exchange exchange_t;

struct exchange {
    int rank, size;
    /* Every rank passes the same `bytes`. An error's text names the ranks at fault. */
    tutti_status_t (*allgather)(exchange_t *exchange, const void *mine, void *all, size_t bytes,
                                int64_t deadline);
    void (*close)(exchange_t *exchange); /* frees it */
};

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

tutti_status_t exchange_from_callback(tutti_allgather_fn allgather, void *context, int rank,
                                      int size, exchange_t **exchange);

/* Equal for processes under one running kernel. */
uint64_t machine_key(void);
/* Equal for processes that also share a network namespace and a TUTTI_HOST_ID, which may be NULL.
 */
uint64_t host_key(const char *host_id);
