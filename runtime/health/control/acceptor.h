/* Where peers and `tutti trace --pid` reach the control thread. A client that cannot be served for
 * want of descriptors or memory is told so. Everything here needs the control lock. */
#pragma once

#include "net/listener.h"
#include "net/loop.h"

/* The one type of frame that concerns no team: a shortage_t, in place of accepting a link. */
enum { CONTROL_REJECT = 0x10000 };

/* Takes the stream over. False: out of memory. */
typedef bool (*accept_fn)(const stream_t *stream, bool is_trace_client);

/* All zero is closed. */
typedef struct {
    accept_fn take;
    listener_t listener;
    watcher_t watcher;
    auth_t peer_auth, trace_auth;
    int reserved_fd; /* it is given up to tell a client that there are no others */
} acceptor_t;

/* It fills in the name that the kernel chose. A close follows whatever it returns. */
tutti_status_t acceptor_open(acceptor_t *acceptor, accept_fn take, secret_t secret,
                             address_t *address);

/* A child only closes its copies: shutting a socket down would end it for the parent too. */
void acceptor_close(acceptor_t *acceptor, bool in_child);
