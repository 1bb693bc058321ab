/* The rendezvous. Every rank says hello to rank 0, which hangs it in a tree below an earlier
 * arrival. */
#pragma once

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

enum { ROOT_PORTS_MAX = 4 };

typedef struct {
    const join_options_t *options;
    int rank, size;
    root_kind_t kind;
    const char *host; /* rank 0's; with NULL, the addresses are given */
    int ports[ROOT_PORTS_MAX], port_count;
    const char *hint; /* for a host that is never found */
    address_list_t addresses;
    auth_t auth;
    bool guessable;         /* no token went into the secret */
    const char *launcher;   /* TUTTI_LAUNCHER, if it speaks of these ranks */
    tutti_status_t failure; /* if set, the rank comes only to pass its last error on */
} rendezvous_t;

/* Listens as rank 0, or joins as another. */
tutti_status_t rendezvous_run(const rendezvous_t *given, exchange_t **exchange);

/* The host's addresses, at each of the ports. A failure leaves `list` as it was. */
tutti_status_t rendezvous_look_up(const rendezvous_t *rendezvous, address_list_t *list);

static inline bool rendezvous_has_name(const rendezvous_t *rendezvous)
{
    return rendezvous->host && address_is_name(rendezvous->host);
}

/* Rank 0's side, on a listener that it shuts down; and the others' side. */
tutti_status_t rendezvous_run_root(const rendezvous_t *rendezvous, listener_t *listener,
                                   exchange_t **exchange);
tutti_status_t rendezvous_join(const rendezvous_t *rendezvous, exchange_t **exchange);

/* Binds rank 0's listener. A failure has errno. */
bool rendezvous_listen(const rendezvous_t *rendezvous, listener_t *listener);

/* For a rank that cannot take part: passes the last error on to rank 0, or from there to all.
 * Returns `status`. */
tutti_status_t rendezvous_abort(const rendezvous_t *rendezvous, tutti_status_t status);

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
