/* While callers drive a connection, the service thread only checks a flag. When they stop it drives
 * the connection itself, and soon sleeps on the transport's descriptor. */
#include "channel/progress.h"

#include <sys/param.h>

#include "channel/channel.h"
#include "channel/closing.h"
#include "channel/devices.h"
#include "channel/protocol.h"
#include "channel/reject.h"
#include "net/service.h"

#define DRIVE_EVERY (2 * MILLISECOND)
/* While a caller drives, each check takes its core for a moment. */
#define CHECK_EVERY (10 * MILLISECOND)
#define SLEEP_AFTER (20 * MILLISECOND)
#define ACCEPT_PAUSE (50 * MILLISECOND)
/* An empty connection is kept for a while, since a new one costs far more than a channel does. */
#define LINGER (200 * MILLISECOND)

enum { DRIVES_IN_A_ROW = 64 };

/* ---- A connection ---- */

/* No caller is to wait for the lock that long. */
static void open_sending_route(peer_connection_t *connection)
{
    address_t address = stream_local_address(&connection->link.stream);
    route_t route;

    peer_connection_unlock(connection);
    tutti_status_t status =
        device_open_route(connection->network, connection->device, SENDER, address, &route);
    peer_connection_lock(connection);
    connection->route = route;
    if (status == TUTTI_OK)
        protocol_send_address(connection, 0);
    else
        protocol_reject(connection, status);
}

static void fail_dial(peer_connection_t *connection, int error)
{
    tutti_status_t status = tutti_fail_errno(error, "cannot connect to %s", connection->peer);

    for (tutti_channel_t *at = LIST_FIRST(&connection->channels); at; at = LIST_NEXT(at, entry))
        reject_listener(&connection->dialer, at->listener, status);
    peer_connection_fail(connection, status);
}

/* Whether the dial has failed for a key, which the last error then says. */
static bool explain_key(const peer_connection_t *connection)
{
    const dial_t *dial = &connection->dialer.dial;
    const char *peer = connection->peer;

    if (connection->link.stream.state != STREAM_CLOSED)
        return false;
    if (dial_met_error(dial, ENOKEY))
        tutti_set_error("cannot connect to %s: %s", peer, tutti_last_error());
    else if (dial_met_error(dial, EKEYREJECTED) || dial_met_error(dial, EREMOTEIO))
        tutti_set_error("this process and %s share no secret; " KEY_CURE, peer);
    else if (dial_met_error(dial, EUSERS))
        tutti_set_error("%s is of %s; " USER_CURE, peer,
                        user_text(dial->streams[0].peer_user).text);
    else
        return false;
    return true;
}

static void progress_link(peer_connection_t *connection)
{
    link_t *link = &connection->link;
    const char *peer = connection->peer;

    link_progress(link);
    protocol_receive(connection);
    if (connection->failed)
        return;
    if (link->state == LINK_OPEN && link->error != 0)
        protocol_reject(connection,
                        tutti_fail_errno(link->error, "cannot read what %s says", peer));
    else if (tutti_is_shortage(link->error))
        fail_dial(connection, link->error);
    else if (!link_is_up(link) && explain_key(connection))
        peer_connection_fail(connection, TUTTI_ERR_CONFIG);
    else if (link->state == LINK_FAILED)
        peer_connection_fail(connection,
                             tutti_fail(TUTTI_ERR_SYSTEM, "the connection with %s has failed: %s",
                                        peer, stream_strerror(link->error)));
    else if (!link_is_up(link) && link->stream.state == STREAM_CLOSED &&
             connection->dialer.candidates.count > 0)
        peer_connection_fail(
            connection,
            tutti_fail(TUTTI_ERR_PEER_LOST,
                       "the peer is out of reach at %.300s; if it still runs, " DIAL_HINT,
                       dial_text(&connection->dialer.dial).text));
    else if (link->state == LINK_UNREACHABLE)
        peer_connection_fail(connection,
                             tutti_fail(TUTTI_ERR_PEER_LOST, "%s is out of reach", peer));
    else if (!link_is_up(link))
        peer_connection_fail(connection,
                             tutti_fail(TUTTI_ERR_PEER_LOST, "%s has died or shut down", peer));
    else if (link->state == LINK_OPEN && connection->end == SENDER && !connection->route.open)
        open_sending_route(connection);
}

static void progress_route(peer_connection_t *connection, bool was_ready, int64_t now)
{
    const route_t *route = &connection->route;
    watcher_t *watcher = &connection->service.route;
    bool was_asleep = connection->asleep, moved = true;
    bool closes = connection->service.closes_pending = channels_progress_closes(connection);

    connection->asleep = false;
    watcher->fd = -1;
    watcher->due = connection->up ? now + DRIVE_EVERY : TUTTI_FOREVER;
    if (!connection->up || (connection->service.polled_at == now && !closes))
        return;

    bool sleeps = now - connection->service.polled_at >= SLEEP_AFTER;
    /* The first sleep after arming is short, as tutti/tl.h asks. */
    if ((sleeps || closes) && route->tl->arm)
        watcher->fd = route->tl->arm(route->context);

    int drives = 0;
    while (moved && drives++ < DRIVES_IN_A_ROW) {
        moved = peer_connection_drive(connection, sleeps || closes);
        connection->service.closes_pending = channels_progress_closes(connection);
    }
    connection->asleep = sleeps;
    if (drives > 1)
        watcher->due = now;
    else if (was_ready) /* for nothing, as a descriptor that stays readable would be for ever */
        watcher->fd = -1;
    else if (sleeps && was_asleep && watcher->fd >= 0)
        watcher->due = TUTTI_FOREVER;
}

/* Only the sender ends a connection that works. A new user comes under the network's lock. */
static bool retire(peer_connection_t *connection, int64_t now)
{
    tutti_network_t *network = connection->network;
    int64_t *idle_since = &connection->service.idle_since, *due = &connection->service.route.due;

    if (connection->users > 0 || (!connection->failed && !LIST_EMPTY(&connection->channels))) {
        *idle_since = 0;
        return false;
    }
    if (!connection->failed && connection->end == RECEIVER)
        return false;
    if (*idle_since == 0)
        *idle_since = now;
    if (!connection->failed && now < *idle_since + LINGER) {
        *due = MIN(*due, *idle_since + LINGER);
        return false;
    }

    pthread_mutex_lock(&network->lock);
    bool retires = connection->users == 0 && !network->stopped;
    if (retires)
        LIST_REMOVE(connection, entry);
    pthread_mutex_unlock(&network->lock);
    return retires;
}

static void remove_watchers(peer_connection_t *connection)
{
    service_remove(&connection->service.link);
    service_remove(&connection->service.route);
}

/* It does the work of both watchers. */
static void progress(peer_connection_t *connection)
{
    watcher_t *link = &connection->service.link, *route = &connection->service.route;
    bool link_fired = link->fired, route_ready = route->fired & WATCHER_READY;
    int64_t now = tutti_now();

    link->fired = route->fired = 0;
    if (connection->network->stopped)
        return;
    if (atomic_exchange(&connection->polled, false)) {
        connection->service.polled_at = now;
        route->due = now + CHECK_EVERY;
        if (!link_fired && !route_ready && !connection->service.closes_pending)
            return;
    }
    peer_connection_lock(connection);
    if (link_fired && !connection->failed && (connection->up || service_may_block(link)))
        progress_link(connection);
    progress_route(connection, route_ready, now);
    link_arm(connection->failed ? &(link_t){0} : &connection->link, link);

    bool retired = retire(connection, now);
    peer_connection_unlock(connection);
    if (retired) {
        remove_watchers(connection);
        peer_connection_destroy(connection);
    }
}

static void on_link(watcher_t *watcher)
{
    progress(WATCHER_OWNER(watcher, peer_connection_t, service.link));
}

static void on_route(watcher_t *watcher)
{
    progress(WATCHER_OWNER(watcher, peer_connection_t, service.route));
}

void progress_add(peer_connection_t *connection)
{
    LIST_INSERT_HEAD(&connection->network->connections, connection, entry);
    connection->service.route = WATCHER(on_route);
    connection->service.link = WATCHER(on_link);
    /* A sender dials only when its first channel has been announced, which wakes it. A receiver
     * that rejects it must learn which listener to tell. */
    if (connection->end == RECEIVER)
        connection->service.link.due = 0;
    service_add(&connection->service.route);
    service_add(&connection->service.link);
}

/* ---- The network ---- */

/* Needs the lock. A stream that is left open has found no memory. */
static tutti_status_t accept_sender(tutti_network_t *network, stream_t *stream)
{
    TRY(listener_accept(&network->listener, stream));
    warn_of_rejections(&network->listener, &network->rejections);
    if (stream->state != STREAM_OPEN)
        return TUTTI_OK;

    peer_connection_t *connection = peer_connection_create(network, stream);
    if (!connection)
        return out_of_memory();
    progress_add(connection);
    return TUTTI_OK;
}

static void on_listener(watcher_t *watcher)
{
    tutti_network_t *network = WATCHER_OWNER(watcher, tutti_network_t, accepting);
    stream_t stream = {0};

    pthread_mutex_lock(&network->lock);
    bool listens = network->listener.started && !network->stopped;
    tutti_status_t status = listens ? accept_sender(network, &stream) : TUTTI_OK;

    watcher->fd = listens ? network->listener.descriptor : -1;
    watcher->due = TUTTI_FOREVER;
    pthread_mutex_unlock(&network->lock);
    if (status != TUTTI_OK && stream.state == STREAM_OPEN) {
        reject_sender(network, stream, status);
    } else if (status != TUTTI_OK && !reject_next_sender(network, status)) {
        watcher->fd = -1; /* it stays readable while it can neither accept nor reject */
        watcher->due = deadline_after(ACCEPT_PAUSE);
    }
}

tutti_status_t progress_start(tutti_network_t *network)
{
    if (network->stopped)
        return tutti_fail(TUTTI_ERR_STATE, "the network has stopped, since the process is exiting");
    if (network->served)
        return TUTTI_OK;
    network->accepting = WATCHER(on_listener);
    TRY(service_add(&network->accepting));
    network->served = true;
    return TUTTI_OK;
}

void progress_stop(tutti_network_t *network)
{
    pthread_mutex_lock(&network->lock);
    bool was_served = !atomic_exchange(&network->stopped, true) && network->served;
    pthread_mutex_unlock(&network->lock);
    if (!was_served)
        return;
    for (peer_connection_t *at = LIST_FIRST(&network->connections); at; at = LIST_NEXT(at, entry))
        remove_watchers(at);
    service_remove(&network->accepting);
}
