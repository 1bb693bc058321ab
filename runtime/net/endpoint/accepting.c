/* Accepts streams on the connector's thread, and gives each to the endpoint that it names. */
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "net/endpoint/endpoint.h"
#include "net/handshake.h"

#define ACCEPT_PAUSE (50 * MILLISECOND)
#define REQUEST_TIMEOUT (60 * SECOND) /* one that was only stopped dials again */

/* A stream that has passed its handshake, and whose request has yet to come. */
typedef struct caller {
    watcher_t watcher;
    LIST_ENTRY(caller) link;
    connector_t *connector;
    stream_t stream;
} caller_t;

static tutti_endpoint_t *endpoint_named(const connector_t *connector, const identity_t *identity,
                                        stream_name_t *name)
{
    _Static_assert(sizeof *name <= sizeof *identity, "a name is an identity");
    memcpy(name, identity, sizeof *name);

    tutti_table_link_t *link = tutti_table_oldest(&connector->by_id, name->id);
    tutti_endpoint_t *endpoint = link ? TUTTI_TABLE_ITEM(link, tutti_endpoint_t, by_id) : NULL;

    return endpoint && name->to == (uint32_t)endpoint->self && name->from != name->to &&
                   name->from < (uint32_t)endpoint->peers && name->stripe < TUTTI_STRIPES_MAX
               ? endpoint
               : NULL;
}

static bool find_secret(void *context, auth_t *found)
{
    connector_t *connector = context;
    stream_name_t name;

    pthread_mutex_lock(&connector->lock);
    const tutti_endpoint_t *endpoint = endpoint_named(connector, &found->identity, &name);

    if (endpoint) {
        found->secret = endpoint->own.secret;
        found->in_clear = endpoint->own.in_clear;
    }
    pthread_mutex_unlock(&connector->lock);
    return endpoint != NULL;
}

/* A new socket has room for it. */
static bool answer(stream_t *stream, char answer)
{
    return stream_write_all(stream, &answer, 1, 0);
}

/* Where both ends dial, the stream that is accepted first ends its acceptor's own attempt. Only if
 * both have sent their requests could both be accepted, and then the lower end drops the other's,
 * unanswered. */
static void admit(tutti_endpoint_t *endpoint, int peer, int stripe, stream_t *incoming)
{
    tutti_stream_t *stream = endpoint_find_stream(endpoint, peer, stripe);

    if (stream ? stream->origin == STREAM_ACCEPTED || stream->origin == STREAM_FAILED
               : stripe > 0 && !may_open_stripe()) {
        answer(incoming, ANSWER_REFUSED);
        return;
    }
    if (stream && (stream->origin == STREAM_DIALED ||
                   (endpoint->self < peer && stream->stream.state == STREAM_OPEN)))
        return;
    if (!stream && !(stream = endpoint_add_stream(endpoint, peer, stripe)))
        return;
    attempt_cancel(stream);
    stream->stream = *incoming;
    *incoming = (stream_t){0};
    answer(&stream->stream, ANSWER_ACCEPTED); /* a failure shows when the stream is used */
    endpoint_announce(stream, STREAM_ACCEPTED);
}

/* With an error, the process has run out, and `incoming` has only its identity. */
static void hand_over(connector_t *connector, stream_t *incoming, int error)
{
    stream_name_t name;

    pthread_mutex_lock(&connector->lock);
    tutti_endpoint_t *endpoint = endpoint_named(connector, &incoming->identity, &name);

    if (endpoint && error == 0)
        admit(endpoint, (int)name.from, (int)name.stripe, incoming);
    else if (endpoint && name.stripe == 0)
        endpoint_ran_out(endpoint, error);
    pthread_mutex_unlock(&connector->lock);
    stream_close(incoming);
}

/* ---- Callers ---- */

static void end_caller(caller_t *caller)
{
    stream_close(&caller->stream);
    loop_remove(&caller->connector->loop, &caller->watcher);
    LIST_REMOVE(caller, link);
    free(caller);
}

static void on_caller(watcher_t *watcher)
{
    caller_t *caller = WATCHER_OWNER(watcher, caller_t, watcher);
    connector_t *connector = caller->connector;
    char request;

    pthread_mutex_lock(&connector->listener_lock);
    int error = stream_read(&caller->stream, &request, 1) == 1 ? 0 : errno;

    if (error == 0 || error == ENOMEM)
        hand_over(connector, &caller->stream, error);
    if (error != EAGAIN || watcher->fired & WATCHER_DUE)
        end_caller(caller);
    pthread_mutex_unlock(&connector->listener_lock);
}

static void add_caller(connector_t *connector, stream_t *stream)
{
    caller_t *caller = malloc(sizeof *caller);

    if (!caller) {
        hand_over(connector, stream, ENOMEM);
        return;
    }
    *caller = (caller_t){WATCHER(on_caller), .connector = connector, *stream};
    caller->watcher.fd = stream_descriptor(stream);
    caller->watcher.due = deadline_after(REQUEST_TIMEOUT);
    caller->watcher.triggered = true; /* only after EAGAIN does the descriptor tell */
    LIST_INSERT_HEAD(&connector->callers, caller, link);
    loop_add(&connector->loop, &caller->watcher);
}

void accepting_drop_callers(connector_t *connector)
{
    for (caller_t *at = LIST_FIRST(&connector->callers), *next; at; at = next) {
        next = LIST_NEXT(at, link);
        end_caller(at);
    }
}

/* ---- The listener ---- */

static void note_identity(void *identity, stream_t stream)
{
    *(identity_t *)identity = stream.identity;
    stream_close(&stream);
}

/* Without memory there is no handshake, and so no telling whom the call was for. */
static void fail_all(connector_t *connector, int error)
{
    pthread_mutex_lock(&connector->lock);
    for (tutti_endpoint_t *at = LIST_FIRST(&connector->endpoints); at; at = LIST_NEXT(at, link))
        endpoint_ran_out(at, error);
    pthread_mutex_unlock(&connector->lock);
}

/* A process that is out of descriptors fails only the endpoint that a peer is calling, and so none
 * for a stranger's sake. False: the listener may still be readable. */
static bool accept_one(connector_t *connector)
{
    stream_t stream;
    int error = listener_accept(&connector->listener, &stream) == TUTTI_OK ? 0 : errno;

    if (error == ENOMEM)
        fail_all(connector, error);
    else if (error != 0 &&
             listener_reject(&connector->listener, 0, SECOND, note_identity, &stream.identity))
        hand_over(connector, &stream, error);
    else if (stream.state == STREAM_OPEN)
        add_caller(connector, &stream);
    return error == 0;
}

static void on_listener(watcher_t *watcher)
{
    connector_t *connector = WATCHER_OWNER(watcher, connector_t, accepting);

    while (connector->listener_waiters > 0)
        sched_yield();
    pthread_mutex_lock(&connector->listener_lock);
    bool goes_on = accept_one(connector);
    pthread_mutex_unlock(&connector->listener_lock);

    watcher->fd = goes_on ? connector->listener.descriptor : -1;
    watcher->due = goes_on ? TUTTI_FOREVER : deadline_after(ACCEPT_PAUSE);
}

void accepting_start(connector_t *connector)
{
    connector->auth = auth_by_secret((secret_t){0});
    connector->auth.find = find_secret;
    connector->auth.context = connector;
    connector->accepting = WATCHER(on_listener);
    connector->accepting.fd = connector->listener.descriptor;
    loop_add(&connector->loop, &connector->accepting);
}
