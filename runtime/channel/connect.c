/* The sending end of making a channel: from a ticket to a channel that is ready. */
#include <sched.h>
#include <stdio.h>

#include "channel/channel.h"
#include "channel/progress.h"
#include "channel/protocol.h"
#include "channel/reject.h"
#include "channel/tagged.h"
#include "channel/ticket.h"
#include "net/handshake.h"

static tutti_status_t read_ticket(const tutti_ticket_t *ticket, ticket_fields_t *fields)
{
    memcpy(fields, ticket, sizeof *fields);
    if (fields->checksum != ticket_checksum(fields))
        return tutti_fail(TUTTI_ERR_INVALID, "the handle is garbled, or did not come from this "
                                             "release of Tutti");
    if (candidates_are_loopback(&fields->candidates) &&
        fields->loopback_key != tutti_loopback_key())
        return tutti_fail(TUTTI_ERR_CONFIG, "the peer is on another host and listens on loopback "
                                            "alone; set TUTTI_IFACE there");
    return TUTTI_OK;
}

static bool leads_to(const peer_connection_t *connection, int device, const ticket_fields_t *fields)
{
    return connection->end == SENDER && !connection->failed && connection->device == device &&
           connection->peer_device == fields->device &&
           memcmp(&connection->credentials.scope.nonce, &fields->nonce, sizeof fields->nonce) == 0;
}

/* Needs the network's lock. It finds or makes a connection, and counts one more user of it. */
static tutti_status_t use_connection(tutti_network_t *network, int device,
                                     const ticket_fields_t *fields, peer_connection_t **result)
{
    TRY(progress_start(network));

    peer_connection_t *connection = LIST_FIRST(&network->connections);
    while (connection && !leads_to(connection, device, fields))
        connection = LIST_NEXT(connection, entry);
    if (!connection) {
        if (!(connection = peer_connection_create(network, NULL)))
            return out_of_memory();

        tutti_status_t status = ticket_open_dialer(network_settings(network), fields,
                                                   &connection->credentials, &connection->dialer);
        if (status != TUTTI_OK) {
            peer_connection_destroy(connection);
            return status;
        }
        connection->device = device;
        connection->peer_device = (int)fields->device;
        snprintf(connection->peer, sizeof connection->peer, "the process at %.80s",
                 candidates_text(&fields->candidates).text);
        progress_add(connection);
    }
    connection->users++;
    *result = connection;
    return TUTTI_OK;
}

static tutti_channel_t *open_channel(peer_connection_t *connection, uint64_t listener)
{
    peer_connection_lock(connection);

    tutti_channel_t *channel = peer_connection_add_channel(connection, tagged_next_id(connection));
    if (channel) {
        channel->listener = listener;
        channel->opening = TUTTI_IN_PROGRESS;
        channel->ready_by = deadline_after(network_settings(connection->network)->timeout);
        protocol_send(channel, connection->up ? CHANNEL_OPEN : CHANNEL_ANNOUNCE, listener);
    } else {
        connection->users--;
        peer_connection_wake(connection);
    }
    peer_connection_unlock(connection);
    return channel;
}

static tutti_status_t reject_ticket(const tutti_network_t *network, const ticket_fields_t *fields,
                                    tutti_status_t status)
{
    credentials_t credentials;
    dialer_t dialer = {0};

    TRY(ticket_open_dialer(network_settings(network), fields, &credentials, &dialer));
    return reject_listener(&dialer, fields->listener, status);
}

tutti_status_t tutti_channel_connect(tutti_network_t *network, int device,
                                     const tutti_ticket_t *ticket, tutti_channel_t **channel)
{
    peer_connection_t *connection = NULL;
    ticket_fields_t fields;

    *channel = NULL;
    TRY(network_check_device(network, device));
    TRY(read_ticket(ticket, &fields));
    pthread_mutex_lock(&network->lock);
    tutti_status_t status = use_connection(network, device, &fields, &connection);
    pthread_mutex_unlock(&network->lock);
    if (status == TUTTI_OK && (*channel = open_channel(connection, fields.listener)))
        return TUTTI_OK;
    return reject_ticket(network, &fields, status == TUTTI_OK ? out_of_memory() : status);
}

tutti_status_t tutti_channel_ready(tutti_channel_t *channel)
{
    peer_connection_t *connection = channel->connection;

    peer_connection_lock_to_poll(connection);
    tutti_status_t status = channel->opening;
    if (status == TUTTI_ERR_PEER_LOST)
        tutti_set_error("%s has closed the listener of this handle", connection->peer);
    else if (status == TUTTI_IN_PROGRESS && connection->failed)
        status = peer_connection_failure(connection);
    else if (status == TUTTI_IN_PROGRESS && tutti_now() >= channel->ready_by)
        status = tutti_fail(TUTTI_ERR_TIMEOUT, "%s has not answered within TUTTI_TIMEOUT%s",
                            connection->peer,
                            dial_is_connecting(&connection->dialer.dial) ? "; " DIAL_HINT : "");
    peer_connection_unlock(connection);
    if (status == TUTTI_IN_PROGRESS)
        sched_yield(); /* the caller may be spinning on the service thread's core */
    return status;
}
