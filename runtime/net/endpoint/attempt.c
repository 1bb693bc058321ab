/* Dials a stream on the connector's thread, and again after a failure that may pass. */
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/report.h"
#include "net/endpoint/endpoint.h"
#include "net/handshake.h"
#include "net/ip/dial.h"

#define SHORTEST_PAUSE (10 * MILLISECOND)

/* Only the connector's thread can take it out of the loop, so it outlives its stream by a turn. */
typedef struct attempt {
    watcher_t watcher;
    connector_t *connector;
    tutti_stream_t *stream; /* NULL once it has ended */
    auth_t auth;
    dial_t dial;
    int failures;
    int64_t failing_since;
} attempt_t;

static void end(tutti_stream_t *stream)
{
    attempt_t *attempt = stream->attempt;

    dial_close(&attempt->dial);
    attempt->stream = NULL;
    stream->attempt = NULL;
    loop_trigger(&attempt->connector->loop, &attempt->watcher);
}

void attempt_cancel(tutti_stream_t *stream)
{
    if (!stream->attempt)
        return;
    end(stream);
    stream_close(&stream->stream);
}

static void give_up(tutti_stream_t *stream, int error, const char *reason)
{
    stream->error = error;
    stream->reason = strdup(reason);
    attempt_cancel(stream);
    endpoint_announce(stream, STREAM_FAILED);
}

/* Callers that a busy listener has dropped must not all come back at once. */
static void retry_or_give_up(attempt_t *attempt, int error, const char *reason)
{
    tutti_stream_t *stream = attempt->stream;
    int64_t now = tutti_now(), pause = SHORTEST_PAUSE << MIN(attempt->failures, 6);

    if (attempt->failures++ == 0)
        attempt->failing_since = now;
    if (error == ECONNREFUSED || error == ETIMEDOUT || error == ENOKEY || error == ESHUTDOWN ||
        stream_was_refused(error) || tutti_is_shortage(error) ||
        now - attempt->failing_since >= stream->endpoint->patience) {
        give_up(stream, error, reason);
        return;
    }
    stream_close(&stream->stream);
    attempt->watcher.fd = -1;
    attempt->watcher.due = now + pause + (int64_t)(hash_mix(0, (uint64_t)now) % (uint64_t)pause);
}

static void await_answer(attempt_t *attempt)
{
    tutti_stream_t *stream = attempt->stream;
    char answer;

    attempt->watcher.fd = stream_descriptor(&stream->stream);
    attempt->watcher.events = POLLIN;
    attempt->watcher.due = TUTTI_FOREVER;
    if (stream_read(&stream->stream, &answer, 1) < 0) {
        if (stream_has_broken(errno)) /* the other end may have taken it already */
            give_up(stream, errno, stream_strerror(errno));
        else if (errno != EAGAIN)
            retry_or_give_up(attempt, errno, stream_strerror(errno));
    } else if (answer != ANSWER_ACCEPTED) {
        give_up(stream, ECONNREFUSED, "its connection with this process has failed before");
    } else {
        end(stream);
        endpoint_announce(stream, STREAM_DIALED);
    }
}

static void send_request(attempt_t *attempt)
{
    if (stream_write_all(&attempt->stream->stream, &(char){REQUEST}, 1, 0))
        await_answer(attempt);
    else
        retry_or_give_up(attempt, errno, stream_strerror(errno));
}

static void fail_dial(attempt_t *attempt, int error)
{
    char reason[ERROR_TEXT_MAX];
    bool may_be_barred = dial_met_silence(&attempt->dial) || error == ECONNREFUSED;

    snprintf(reason, sizeof reason, "%s%s",
             error == ENOKEY ? tutti_last_error() : dial_text(&attempt->dial).text,
             may_be_barred ? "; " DIAL_HINT : "");
    retry_or_give_up(attempt, error, reason);
}

static void advance(attempt_t *attempt)
{
    stream_t *stream = &attempt->stream->stream;

    if (stream->state == STREAM_OPEN)
        await_answer(attempt);
    else if (attempt->stream->stripe > 0 && !attempt->dial.is_running && !may_open_stripe())
        give_up(attempt->stream, EMFILE, "descriptors are scarce");
    else if (dial_progress(&attempt->dial, stream))
        send_request(attempt);
    else if (errno == EAGAIN)
        dial_arm(&attempt->dial, &attempt->watcher);
    else
        fail_dial(attempt, errno);
}

static void on_attempt(watcher_t *watcher)
{
    attempt_t *attempt = WATCHER_OWNER(watcher, attempt_t, watcher);
    connector_t *connector = attempt->connector;

    pthread_mutex_lock(&connector->lock);
    if (attempt->stream)
        advance(attempt);
    if (!attempt->stream) {
        loop_remove(&connector->loop, watcher);
        free(attempt);
    }
    pthread_mutex_unlock(&connector->lock);
}

static void start(tutti_endpoint_t *endpoint, int peer, int stripe)
{
    const endpoint_address_t *address = &endpoint->addresses[peer];
    stream_name_t name = {address->id, (uint32_t)endpoint->self, (uint32_t)peer, (uint32_t)stripe,
                          0};
    attempt_t *attempt = calloc(1, sizeof *attempt);
    tutti_stream_t *stream = attempt ? endpoint_add_stream(endpoint, peer, stripe) : NULL;

    if (!stream) {
        free(attempt);
        endpoint_ran_out(endpoint, ENOMEM);
        return;
    }
    stream->attempt = attempt;
    attempt->watcher = WATCHER(on_attempt);
    attempt->connector = endpoint->connector;
    attempt->stream = stream;
    attempt->auth = auth_by_secret(address->secret);
    attempt->auth.in_clear = endpoint->own.in_clear;
    memcpy(&attempt->auth.identity, &name, sizeof name);
    dial_init(&attempt->dial, &address->candidates, &attempt->auth, endpoint->patience);
    loop_add(&endpoint->connector->loop, &attempt->watcher);
    loop_trigger(&endpoint->connector->loop, &attempt->watcher);
}

void tutti_endpoint_dial(tutti_endpoint_t *endpoint, int peer, int stripe)
{
    pthread_mutex_lock(&endpoint->connector->lock);
    if (!endpoint_find_stream(endpoint, peer, stripe))
        start(endpoint, peer, stripe);
    pthread_mutex_unlock(&endpoint->connector->lock);
}
