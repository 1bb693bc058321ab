/* The runtime's TCP streams, for a transport that is built on them. Both ends of a stream have
 * proved the secret of the accepting endpoint, which travels in its address, and what follows is
 * encrypted unless TUTTI_ENCRYPT=n. Nothing here blocks, and a forked child holds no socket. */
#ifndef TUTTI_NET_H
#define TUTTI_NET_H

#include <sys/uio.h>
#include <tutti/tl.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A connector is one listening port, and a thread that dials, accepts and shakes hands for all its
 * endpoints. So no stranger reaches the threads that move data. These two are the transport's
 * open_shared and close_shared. */
tutti_status_t tutti_connector_open(const tutti_tl_params_t *params, void **connector);
void tutti_connector_close(void *connector);

/* ---- An endpoint belongs to one context, and has one stream for each peer and stripe ---- */

#define TUTTI_STRIPES_MAX 16

typedef struct tutti_endpoint tutti_endpoint_t;
typedef struct tutti_stream tutti_stream_t;

/* These four serve the transport's functions of the same names. The last closes the streams. */
tutti_status_t tutti_endpoint_open(const tutti_tl_params_t *params, tutti_endpoint_t **endpoint);
size_t tutti_endpoint_address(const tutti_endpoint_t *endpoint, void *address);
tutti_status_t tutti_endpoint_connect(tutti_endpoint_t *endpoint,
                                      const tutti_tl_address_t *addresses, uint64_t *domain);
void tutti_endpoint_close(tutti_endpoint_t *endpoint);

/* Asks for a stream, unless it has been asked for by either end. Both ends then get the same one,
 * also if they ask at once. Stripes past 0 are refused where descriptors are scarce. */
void tutti_endpoint_dial(tutti_endpoint_t *endpoint, int peer, int stripe);

/* A stream has opened, or never will. There is at most one for each peer and stripe. */
typedef struct {
    int peer, stripe;       /* the peer is -1 where the process has run out of something */
    tutti_stream_t *stream; /* or NULL, and then */
    int error;              /* an errno */
    const char *text;       /* the peer's address, or why it failed; it ends with the endpoint */
} tutti_endpoint_event_t;

/* False, at the cost of one load, if there is none. */
bool tutti_endpoint_event(tutti_endpoint_t *endpoint, tutti_endpoint_event_t *event);
/* It is readable while there is an event. */
int tutti_endpoint_descriptor(const tutti_endpoint_t *endpoint);

/* ---- Streams ---- */

/* Both move at least one byte, or give -1 with errno: EAGAIN for "not yet", ECONNRESET for the end
 * of the stream, EBADMSG for bytes that were changed, EREMOTEIO if the peer has run out of memory,
 * and ESHUTDOWN once this process is exiting. A write starts with the bytes that the last one did
 * not take, some of which the peer may have read already. Only after EAGAIN does the descriptor
 * tell when to call again. */
ssize_t tutti_stream_read(tutti_stream_t *stream, void *buffer, size_t bytes);
ssize_t tutti_stream_write(tutti_stream_t *stream, const struct iovec *pieces, int count);
int tutti_stream_descriptor(const tutti_stream_t *stream);

/* The peer reads to the end of the stream, and may still write. */
void tutti_stream_shutdown(tutti_stream_t *stream);

/* What the kernel knows of the bytes that were written. */
typedef struct {
    uint64_t acknowledged; /* so far */
    size_t backlog;        /* yet to be acknowledged; a shutdown counts as a byte */
    bool window_is_open;   /* the peer has room for more */
    bool is_unanswered;    /* for so long that the peer counts as out of reach */
} tutti_stream_flow_t;

tutti_stream_flow_t tutti_stream_flow(const tutti_stream_t *stream);

#ifdef __cplusplus
}
#endif

#endif
