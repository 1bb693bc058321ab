/* How ranks find each other. Whatever the way, the result is an exchange: a slow allgather that
 * serves while a team is being made. */
#pragma once

#include <tutti/component.h>

#include "base/host.h"
#include "base/report.h"
#include "key/key.h"
#include "net/ip/ports.h"

typedef struct exchange exchange_t;

struct exchange {
    int rank, size;
    /* Every rank passes the same `bytes`. An error's text names the ranks at fault. */
    tutti_status_t (*allgather)(exchange_t *exchange, const void *mine, void *all, size_t bytes,
                                int64_t deadline);
    void (*close)(exchange_t *exchange); /* frees it */
    address_t met; /* this rank's end of a connection that has come from or gone to another host */
};

/* A failure that lies with one process, as running out does, and that the others learn only from
 * it. */
static inline bool is_local_failure(tutti_status_t status)
{
    return status == TUTTI_ERR_NO_MEMORY || status == TUTTI_ERR_SYSTEM;
}

/* Puts the rank's number before the last error, for the other ranks to read. */
#define blame_self(rank, status)                                                                   \
    tutti_fail(status, "rank %d cannot join the %s: %s", rank, process_term("team"),               \
               tutti_last_error())

/* The settings that bear on joining. */
typedef struct {
    int rank, size; /* -1 where unset */
    const char *root, *launcher, *iface;
    int64_t deadline;
    const char *host_id;
    port_range_t ports;
    int64_t link_timeout;
    key_options_t key;
    const char *job;
    bool one_host;              /* an id need not serve other hosts */
    const address_t *preferred; /* what an id offers them first; may be NULL */
    /* May be NULL. Rank 0 calls it while it waits, and an error ends the wait for all. Those that
     * come late hear of it in another way. */
    tutti_status_t (*check)(void *context);
    void *check_context;
} join_options_t;

/* The launcher's job, or a job of one rank where there is no launcher. */
tutti_status_t exchange_from_launcher(const join_options_t *options, exchange_t **exchange);

/* This process's place in that job, without joining it. `rank` and `size` come in as the settings
 * have them, and are -1 where no launcher tells. */
void launcher_place(const char *root, const char *launcher, int *rank, int *size);

/* For ranks that have a secret id, and unlike tokens. */
#define ID_CURE "set TUTTI_TOKEN to the same text on all ranks, or on none"

/* The id keeps listening, in this process, until rank 0 joins with it. */
tutti_status_t exchange_create_id(const join_options_t *options, bool is_public, tutti_id_t *id);
void exchange_destroy_id(const tutti_id_t *id); /* unless it takes newcomers */
tutti_status_t exchange_from_id(const join_options_t *options, const tutti_id_t *id, int rank,
                                int size, exchange_t **exchange);

/* Whether this rank can get its key and connect to the id's sockets, for a caller that can tell the
 * others before any of them waits. Rank 0 need not have come yet. */
tutti_status_t exchange_probe_id(const join_options_t *options, const tutti_id_t *id, bool dials);

/* The same on ranks whose keys for the id are, and no help in joining. It loads OpenSSL. */
tutti_status_t exchange_digest_key(const join_options_t *options, const tutti_id_t *id,
                                   secret_t *digest);

/* For a rank whose settings could not be read, so that it takes them from the environment and from
 * its config's list: it tells the others of a local failure. Both return `status`. */
tutti_status_t exchange_abort_launcher(tutti_status_t status, const char *const *settings);
tutti_status_t exchange_abort_id(tutti_status_t status, const char *const *settings,
                                 const tutti_id_t *id, int rank, int size);

/* An exchange that needs no allocation, and so cannot fail to start. */
typedef struct {
    exchange_t exchange;
    tutti_allgather_fn allgather;
    void *context;
} callback_exchange_t;

callback_exchange_t exchange_on_callback(tutti_allgather_fn allgather, void *context, int rank,
                                         int size);
