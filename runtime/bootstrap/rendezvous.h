/* The rendezvous. Every rank says hello to rank 0, which hangs it in a tree below an earlier
 * arrival. */
#pragma once

#include <stdatomic.h>
#include <sys/param.h>

#include "bootstrap/job_name.h"
#include "bootstrap/tree.h"
#include "net/handshake.h"

#define ROOT_ROLE "the host of rank 0" /* for address_resolve */

/* How long a rank waits in silence before it warns, once, of whom it is waiting for. */
#define JOIN_STALL (60 * SECOND)

/* How long a rank that has failed waits for another to come and hear the cause. Those that come
 * later wait out their timeout. */
#define LINGER (500 * MILLISECOND)
#define LOCAL_FAILURE_LINGER (2 * SECOND)

typedef enum {
    ROOT_NAMED,   /* the user named the address; rank 0 will listen there sooner or later */
    ROOT_DERIVED, /* rank 0 takes the first free one of several ports; others' may be foreign */
    ROOT_READY    /* it came in an id, and was listening before any rank had it */
} root_kind_t;

enum { ROOT_PORTS_MAX = ROOT_PORTS_IN_RANGE };

typedef struct {
    const join_options_t *options;
    int rank, size;
    root_kind_t kind;
    const char *host; /* rank 0's; with NULL, the addresses are given */
    int ports[ROOT_PORTS_MAX], port_count;
    const char *hint;         /* for a host that is never found */
    address_list_t addresses; /* with no ports where those are given above */
    candidates_t candidates;  /* in their place, where rank 0 has published its own */
    key_options_t key;
    key_scope_t scope;
    auth_t auth;                  /* rendezvous_run makes it from those */
    const job_name_t *name;       /* NULL where a nonce or a random key names the job */
    const char *launcher;         /* TUTTI_LAUNCHER, if it speaks of these ranks */
    tutti_status_t failure;       /* if set, the rank comes only to pass its last error on */
    const atomic_bool *cancelled; /* rank 0's, if another thread may end its wait */
} rendezvous_t;

enum { NEWCOMER = -1 }; /* the rank of one that has none yet */

typedef struct {
    char text[24];
} joiner_name_t;

joiner_name_t joiner_name(const rendezvous_t *rendezvous); /* "rank 3", or "this newcomer" */

static inline int64_t deadline_within(const rendezvous_t *rendezvous, int64_t duration)
{
    int64_t deadline = deadline_after(duration);

    return MIN(deadline, rendezvous->options->deadline);
}

/* Listens as rank 0, or joins as another. */
tutti_status_t rendezvous_run(const rendezvous_t *given, exchange_t **exchange);

/* The host's addresses. A failure leaves `list` as it was. */
tutti_status_t rendezvous_look_up(const rendezvous_t *rendezvous, address_list_t *list);

/* A dial of rank 0's candidates, or else of the addresses `found`, at one of its ports. */
void rendezvous_init_dial(const rendezvous_t *rendezvous, const address_list_t *found,
                          int port_index, dial_t *dial);

/* Runs a round of that dial. ENXIO with a `difference`: rank 0 has the key, and says that it is of
 * another job. */
bool rendezvous_dial(const rendezvous_t *rendezvous, dial_t *dial, stream_t *stream,
                     int64_t deadline, job_difference_t *difference);

/* What rank 0 first sends to each caller, for that. */
static inline struct iovec rendezvous_greeting(const rendezvous_t *rendezvous)
{
    const job_name_t *name = rendezvous->name;

    return name ? (struct iovec){(void *)&name->around, sizeof name->around} : (struct iovec){0};
}

/* Dials until rank 0 answers, or until it is clear that it will not. */
tutti_status_t rendezvous_reach_root(const rendezvous_t *rendezvous, stream_t *stream);

static inline bool rendezvous_has_name(const rendezvous_t *rendezvous)
{
    return rendezvous->host && address_is_name(rendezvous->host);
}

/* Rank 0's side, on a listener that it shuts down; and the others' side. */
tutti_status_t rendezvous_run_root(const rendezvous_t *rendezvous, listener_t *listener,
                                   exchange_t **exchange);
tutti_status_t rendezvous_join(const rendezvous_t *rendezvous, exchange_t **exchange);

/* Binds rank 0's listener, and returns the index of its port, or -1 with errno. */
int rendezvous_listen(const rendezvous_t *rendezvous, listener_t *listener);

/* For a rank that cannot take part: passes the last error on to rank 0, or from there to all.
 * Returns `status`. */
tutti_status_t rendezvous_abort(const rendezvous_t *rendezvous, tutti_status_t status);

/* Sends the last error in place of a hello, and closes the stream. */
void rendezvous_send_failure(stream_t stream, tutti_status_t status);

/* Rank 0 passes the last error on to the ranks that it has yet to tell. */
void rendezvous_reject_late_ranks(const rendezvous_t *rendezvous, listener_t *listener, int untold,
                                  tutti_status_t status);

hello_t rendezvous_hello(const rendezvous_t *rendezvous);

/* TUTTI_ERR_PEER_LOST if `tutti run` has seen a rank exit. */
tutti_status_t rendezvous_ask_launcher(const rendezvous_t *rendezvous);

/* Refuses a size or rank that no team can have. The names say where they came from. */
tutti_status_t check_membership(tutti_status_t refusal, const char *rank_name, int rank,
                                const char *size_name, int size);

tutti_status_t exchange_alone(exchange_t **exchange);
