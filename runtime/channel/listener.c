/* Tickets, listeners, and connecting to them. All of a network's listeners share one door. */
#include <sched.h>
#include <stdio.h>

#include "base/hash.h"
#include "channel/network.h"

/* The first term of the checksum, and so also the protocol's version. */
#define TICKET_SEED UINT64_C(0x7475747469630002)

typedef struct {
    address_t address;
    secret_t secret;
    uint64_t place, listener;
    int64_t device;
    uint64_t reserved[2], checksum;
} ticket_fields_t;

_Static_assert(sizeof(ticket_fields_t) == sizeof(tutti_ticket_t), "a ticket has no padding");

static uint64_t checksum(const ticket_fields_t *fields)
{
    return hash_bytes(TICKET_SEED, fields, offsetof(ticket_fields_t, checksum));
}

static tutti_status_t check_device(const tutti_network_t *network, int device)
{
    if (network->inherited)
        return tutti_fail(TUTTI_ERR_STATE, "this process was forked from one that was using the "
                                           "network; fork before that, or start a new program");
    if (!tutti_network_device(network, device))
        return tutti_fail(TUTTI_ERR_INVALID, "there is no device %d; tl/%s has %d", device,
                          network->tl->component.name, network->device_count);
    return TUTTI_OK;
}

/* Needs the lock. */
static tutti_status_t open_door(tutti_network_t *network)
{
    tutti_status_t status = keeper_start(network);

    if (status == TUTTI_OK)
        status = secret_create(&network->secret);
    if (status == TUTTI_OK)
        status = address_of_host(setup_core(network->setup)->iface, &network->address);
    if (status != TUTTI_OK)
        return status;

    int fd = socket_listen(&network->address);
    if (fd < 0)
        return tutti_fail_errno(errno, "cannot listen on %s", address_text(&network->address).text);
    network->listening = fd;
    keeper_wake(network);
    return door_open(&network->secret, &fd, 1, &network->door);
}

tutti_status_t tutti_listener_open(tutti_network_t *network, int device, tutti_ticket_t *ticket,
                                   tutti_listener_t **listener)
{
    tutti_status_t status = check_device(network, device);
    ticket_fields_t fields = {.place = tutti_loopback_key(), .device = device};

    *listener = NULL;
    if (status != TUTTI_OK)
        return status;

    tutti_listener_t *made = calloc(1, sizeof *made);
    if (!made)
        return out_of_memory();
    made->network = network;
    STAILQ_INIT(&made->backlog);

    pthread_mutex_lock(&network->lock);
    status = network->door ? TUTTI_OK : open_door(network);
    if (status == TUTTI_OK) {
        fields.address = network->address;
        fields.secret = network->secret;
        fields.listener = made->number = ++network->last_listener;
        LIST_INSERT_HEAD(&network->listeners, made, link);
    }
    pthread_mutex_unlock(&network->lock);
    if (status != TUTTI_OK) {
        free(made);
        return status;
    }
    fields.checksum = checksum(&fields);
    memcpy(ticket, &fields, sizeof *ticket);
    *listener = made;
    return TUTTI_OK;
}

/* Needs the lock. */
static tutti_listener_t *find_listener(const tutti_network_t *network, uint64_t number)
{
    tutti_listener_t *found = LIST_FIRST(&network->listeners);

    while (found && found->number != number)
        found = LIST_NEXT(found, link);
    return found;
}

bool listener_offer(tutti_channel_t *channel, uint64_t listener)
{
    tutti_network_t *network = channel->connection->network;

    pthread_mutex_lock(&network->lock);

    tutti_listener_t *found = find_listener(network, listener);
    if (found) {
        STAILQ_INSERT_TAIL(&found->backlog, channel, backlog_link);
        found->caller = NULL;
        found->status = TUTTI_OK;
    }
    pthread_mutex_unlock(&network->lock);
    return found != NULL;
}

void listener_expect(const peer_connection_t *connection, uint64_t listener)
{
    pthread_mutex_lock(&connection->network->lock);

    tutti_listener_t *found = find_listener(connection->network, listener);
    if (found)
        found->caller = connection;
    pthread_mutex_unlock(&connection->network->lock);
}

static void note_failure(tutti_listener_t *listener, tutti_status_t status)
{
    listener->caller = NULL;
    listener->status = status;
    snprintf(listener->error, sizeof listener->error, "%s", tutti_last_error());
}

void listener_fail(tutti_network_t *network, uint64_t listener, tutti_status_t status)
{
    pthread_mutex_lock(&network->lock);

    tutti_listener_t *found = find_listener(network, listener);
    if (found)
        note_failure(found, status);
    pthread_mutex_unlock(&network->lock);
}

void listeners_lose(const peer_connection_t *connection, tutti_status_t status)
{
    tutti_network_t *network = connection->network;

    pthread_mutex_lock(&network->lock);
    for (tutti_listener_t *at = LIST_FIRST(&network->listeners); at; at = LIST_NEXT(at, link))
        if (at->caller == connection)
            note_failure(at, status);
    pthread_mutex_unlock(&network->lock);
}

/* What the caller waits for is the keeper's work, and it may be spinning on the keeper's core. */
static tutti_status_t make_way(tutti_status_t status)
{
    if (status == TUTTI_IN_PROGRESS)
        sched_yield();
    return status;
}

/* Needs the lock. A failure is given once, and the listener goes on. */
static tutti_status_t explain_absence(tutti_listener_t *listener)
{
    tutti_status_t status = listener->status;

    listener->status = TUTTI_OK;
    if (status != TUTTI_OK)
        return tutti_fail(status, "%s", listener->error);
    if (listener->accept_by == 0)
        listener->accept_by = deadline_after(setup_core(listener->network->setup)->timeout);
    if (tutti_now() < listener->accept_by)
        return TUTTI_IN_PROGRESS;
    return tutti_fail(TUTTI_ERR_TIMEOUT, "no peer has connected within TUTTI_TIMEOUT");
}

tutti_status_t tutti_listener_accept(tutti_listener_t *listener, tutti_channel_t **channel)
{
    pthread_mutex_lock(&listener->network->lock);
    if ((*channel = STAILQ_FIRST(&listener->backlog)))
        STAILQ_REMOVE_HEAD(&listener->backlog, backlog_link);

    tutti_status_t status = *channel ? TUTTI_OK : explain_absence(listener);
    if (status != TUTTI_IN_PROGRESS)
        listener->accept_by = 0;
    pthread_mutex_unlock(&listener->network->lock);
    return make_way(status);
}

void tutti_listener_close(tutti_listener_t *listener)
{
    tutti_channel_t *channel;

    if (!listener)
        return;
    pthread_mutex_lock(&listener->network->lock);
    LIST_REMOVE(listener, link);
    pthread_mutex_unlock(&listener->network->lock);
    while ((channel = STAILQ_FIRST(&listener->backlog))) {
        STAILQ_REMOVE_HEAD(&listener->backlog, backlog_link);
        tutti_channel_close(channel);
    }
    free(listener);
}

/* Needs the lock. NULL: out of memory. */
static peer_connection_t *hold_connection(tutti_network_t *network, int device,
                                          const ticket_fields_t *fields)
{
    peer_connection_t *connection = network->connections;

    while (connection &&
           (connection->end != SENDER || connection->lost || connection->device != device ||
            connection->peer_device != fields->device ||
            memcmp(&connection->line->secret, &fields->secret, sizeof fields->secret) != 0))
        connection = connection->next;
    if (!connection && (connection = peer_connection_create(network, SENDER, -1))) {
        connection->device = device;
        connection->peer_device = (int)fields->device;
        connection->line->address = fields->address;
        connection->line->secret = fields->secret;
        snprintf(connection->peer, sizeof connection->peer, "the process at %s",
                 address_text(&fields->address).text);
    }
    if (connection)
        connection->holds++;
    return connection;
}

static tutti_status_t read_ticket(const tutti_ticket_t *ticket, ticket_fields_t *fields)
{
    memcpy(fields, ticket, sizeof *fields);
    if (fields->checksum != checksum(fields))
        return tutti_fail(TUTTI_ERR_INVALID, "the handle is garbled, or did not come from this "
                                             "release of Tutti");
    if (address_is_loopback(&fields->address) && fields->place != tutti_loopback_key())
        return tutti_fail(TUTTI_ERR_CONFIG, "the peer is on another host and listens on loopback "
                                            "alone; set TUTTI_IFACE there");
    return TUTTI_OK;
}

tutti_status_t tutti_channel_connect(tutti_network_t *network, int device,
                                     const tutti_ticket_t *ticket, tutti_channel_t **channel)
{
    ticket_fields_t fields;
    tutti_status_t status = check_device(network, device);

    *channel = NULL;
    if (status == TUTTI_OK)
        status = read_ticket(ticket, &fields);
    if (status != TUTTI_OK)
        return status;

    pthread_mutex_lock(&network->lock);
    status = keeper_start(network);
    peer_connection_t *connection =
        status == TUTTI_OK ? hold_connection(network, device, &fields) : NULL;
    pthread_mutex_unlock(&network->lock);
    if (!connection)
        return refuse_listener(&fields.address, &fields.secret, fields.listener,
                               status == TUTTI_OK ? out_of_memory() : status);

    peer_connection_lock(connection);
    tutti_channel_t *made = *channel =
        peer_connection_add_channel(connection, ++connection->last_id);
    if (made) {
        made->listener = fields.listener;
        made->opening = TUTTI_IN_PROGRESS;
        made->ready_by = deadline_after(setup_core(network->setup)->timeout);
    } else {
        connection->holds--;
    }
    if (made)
        note_send(made, connection->up ? MESSAGE_OPEN : MESSAGE_CALLING, made->listener);
    if (!made || !connection->up)
        keeper_summon(connection);
    peer_connection_unlock(connection);
    return made
               ? TUTTI_OK
               : refuse_listener(&fields.address, &fields.secret, fields.listener, out_of_memory());
}

tutti_status_t tutti_channel_ready(tutti_channel_t *channel)
{
    peer_connection_t *connection = channel->connection;

    peer_connection_lock_to_poll(connection);
    tutti_status_t status = channel->opening;
    if (status == TUTTI_ERR_PEER_LOST)
        tutti_set_error("%s has closed the listener of this handle", connection->peer);
    else if (status == TUTTI_IN_PROGRESS && connection->lost)
        status = peer_connection_failure(connection);
    else if (status == TUTTI_IN_PROGRESS && tutti_now() >= channel->ready_by)
        status = tutti_fail(TUTTI_ERR_TIMEOUT, "%s has not answered within TUTTI_TIMEOUT",
                            connection->peer);
    peer_connection_unlock(connection);
    return make_way(status);
}
