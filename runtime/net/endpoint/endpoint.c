/* An endpoint's life, its table of streams, and the events by which it hands them over. */
#include "net/endpoint/endpoint.h"

#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/limits.h"
#include "base/report.h"
#include "net/handshake.h"
#include "net/ip/congestion.h"
#include "net/socket.h"

/* Where a whole host is lost, the control links are to say so first. */
enum { LINK_TIMEOUTS = 2 };

/* Counting more would take long. */
enum { MOST_DESCRIPTORS_SPARED = 512 };

/* ---- Streams ---- */

static uint64_t key_of(int peer, int stripe)
{
    return (uint64_t)peer * TUTTI_STRIPES_MAX + (uint64_t)stripe;
}

tutti_stream_t *endpoint_find_stream(const tutti_endpoint_t *endpoint, int peer, int stripe)
{
    tutti_table_link_t *link = tutti_table_oldest(&endpoint->by_name, key_of(peer, stripe));

    return link ? TUTTI_TABLE_ITEM(link, tutti_stream_t, by_name) : NULL;
}

tutti_stream_t *endpoint_add_stream(tutti_endpoint_t *endpoint, int peer, int stripe)
{
    tutti_stream_t *stream = malloc(sizeof *stream);

    if (!stream) {
        endpoint_ran_out(endpoint, ENOMEM);
        return NULL;
    }
    *stream = (tutti_stream_t){.endpoint = endpoint, .peer = peer, .stripe = stripe};
    tutti_table_append(&endpoint->by_name, &stream->by_name, key_of(peer, stripe));
    SLIST_INSERT_HEAD(&endpoint->streams, stream, link);
    return stream;
}

/* Stripes only add speed, so they leave half of the descriptors to those who need them. */
bool may_open_stripe(void)
{
    struct rlimit limit = {0};

    getrlimit(RLIMIT_NOFILE, &limit);

    int spared = (int)MIN(limit.rlim_cur / 2, MOST_DESCRIPTORS_SPARED);
    return count_free_descriptors(spared + 1) > spared;
}

/* ---- Events ---- */

static void signal_event(tutti_endpoint_t *endpoint)
{
    if (!atomic_exchange(&endpoint->has_events, true))
        eventfd_write(endpoint->wakeup, 1);
}

void endpoint_announce(tutti_stream_t *stream, stream_origin_t origin)
{
    stream->origin = origin;
    if (origin != STREAM_FAILED) {
        address_t address = socket_peer_address(stream->stream.fd);

        stream->address = address_text(&address);
        flow_keep_alive(stream);
        congestion_fit_to_path(stream->stream.fd);
    }
    STAILQ_INSERT_TAIL(&stream->endpoint->events, stream, event_link);
    signal_event(stream->endpoint);
}

void endpoint_ran_out(tutti_endpoint_t *endpoint, int error)
{
    endpoint->shortage = error;
    signal_event(endpoint);
}

static void take_event(tutti_endpoint_t *endpoint, tutti_endpoint_event_t *event)
{
    tutti_stream_t *stream = STAILQ_FIRST(&endpoint->events);

    if (!stream) {
        *event = (tutti_endpoint_event_t){-1, .error = endpoint->shortage, ""};
        endpoint->shortage = 0;
        return;
    }
    STAILQ_REMOVE_HEAD(&endpoint->events, event_link);
    *event = (tutti_endpoint_event_t){stream->peer, stream->stripe, stream->error ? NULL : stream,
                                      stream->error, stream->reason ?: stream->address.text};
}

bool tutti_endpoint_event(tutti_endpoint_t *endpoint, tutti_endpoint_event_t *event)
{
    if (!atomic_load_explicit(&endpoint->has_events, memory_order_relaxed))
        return false;
    pthread_mutex_lock(&endpoint->connector->lock);
    take_event(endpoint, event);
    if (STAILQ_EMPTY(&endpoint->events) && endpoint->shortage == 0) {
        endpoint->has_events = false;
        eventfd_read(endpoint->wakeup, &(eventfd_t){0});
    }
    pthread_mutex_unlock(&endpoint->connector->lock);
    return true;
}

int tutti_endpoint_descriptor(const tutti_endpoint_t *endpoint)
{
    return endpoint->wakeup;
}

/* ---- Its life ---- */

tutti_status_t tutti_endpoint_open(const tutti_tl_params_t *params, tutti_endpoint_t **endpoint)
{
    connector_t *connector = params->shared;
    endpoint_address_t own = {.in_clear = !params->encrypts,
                              .candidates = *(const candidates_t *)params->candidates};
    secret_t id;

    TRY(connector_listen(connector, &own.candidates));
    TRY(secret_create(&own.secret));
    TRY(secret_create(&id));
    memcpy(&own.id, &id, sizeof own.id);
    own.loopback_key = candidates_are_loopback(&own.candidates) ? tutti_loopback_key() : 0;

    tutti_endpoint_t *made = malloc(sizeof *made);
    if (!made)
        return out_of_memory();
    *made = (tutti_endpoint_t){.connector = connector,
                               .own = own,
                               .self = params->self,
                               .peers = params->peers,
                               .patience = LINK_TIMEOUTS * params->link_timeout,
                               .wakeup = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    if (made->wakeup < 0) {
        tutti_status_t status = tutti_fail_errno(errno, "cannot make an event descriptor");

        free(made);
        return status;
    }
    STAILQ_INIT(&made->events);
    pthread_mutex_lock(&connector->lock);
    tutti_table_append(&connector->by_id, &made->by_id, own.id);
    LIST_INSERT_HEAD(&connector->endpoints, made, link);
    pthread_mutex_unlock(&connector->lock);
    *endpoint = made;
    return TUTTI_OK;
}

size_t tutti_endpoint_address(const tutti_endpoint_t *endpoint, void *address)
{
    memcpy(address, &endpoint->own, sizeof endpoint->own);
    return sizeof endpoint->own;
}

tutti_status_t tutti_endpoint_connect(tutti_endpoint_t *endpoint,
                                      const tutti_tl_address_t *addresses, uint64_t *domain)
{
    endpoint->addresses = calloc((size_t)endpoint->peers, sizeof *endpoint->addresses);
    if (!endpoint->addresses)
        return out_of_memory();
    for (int peer = 0; peer < endpoint->peers; peer++) {
        if (addresses[peer].length != sizeof endpoint->own)
            continue;
        memcpy(&endpoint->addresses[peer], addresses[peer].bytes, sizeof endpoint->own);
        if (endpoint->addresses[peer].in_clear != endpoint->own.in_clear)
            return tutti_fail(TUTTI_ERR_CONFIG, "TUTTI_ENCRYPT is y at one end and n at the other; "
                                                "give all processes the same");
    }
    *domain = hash_mix(0, endpoint->own.loopback_key) | 1;
    return endpoint->peers > 1 ? handshake_prepare() : TUTTI_OK;
}

void tutti_endpoint_close(tutti_endpoint_t *endpoint)
{
    if (!endpoint)
        return;

    connector_t *connector = endpoint->connector;
    pthread_mutex_lock(&connector->lock);
    tutti_table_remove(&connector->by_id, &endpoint->by_id);
    LIST_REMOVE(endpoint, link);
    for (tutti_stream_t *at = SLIST_FIRST(&endpoint->streams), *next; at; at = next) {
        next = SLIST_NEXT(at, link);
        attempt_cancel(at);
        stream_close(&at->stream);
        free(at->reason);
        free(at);
    }
    pthread_mutex_unlock(&connector->lock);
    close(endpoint->wakeup);
    tutti_table_clear(&endpoint->by_name);
    free(endpoint->addresses);
    free(endpoint);
}
