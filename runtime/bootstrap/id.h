/* What the newcomers' queue needs of ids. */
#pragma once

#include "bootstrap/rendezvous.h"

/* An id's sockets, in the process that made it. */
typedef struct open_id {
    LIST_ENTRY(open_id) entry;
    secret_t secret;
    bool serving; /* rank 0 has taken it, and is the one to close it */
    atomic_bool cancelled;
    auth_t auth; /* rank 0 sets it, before any handshake */
    listener_t listener;
} open_id_t;

/* For one that is not damaged: a rendezvous that lacks only the rank and the size. */
rendezvous_t id_rendezvous(const join_options_t *options, const tutti_id_t *id);

/* Makes it dial the id's Unix socket where that is in reach, and fails where nothing is. */
tutti_status_t id_aim(const tutti_id_t *id, rendezvous_t *rendezvous);

/* Takes the sockets of an id that has served no team, for good; the caller frees them. NULL if
 * this process has none such. */
open_id_t *id_detach(const tutti_id_t *id);
