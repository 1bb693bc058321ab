/* Sends and handles the frames of a peer connection, and connects its transport. */
#include "channel/protocol.h"

#include <stdio.h>

#include "channel/channel.h"
#include "channel/closing.h"
#include "channel/devices.h"
#include "channel/listener.h"
#include "channel/reject.h"
#include "channel/tagged.h"

enum { FRAMES_IN_A_ROW = 256 };

/* Only as much of `address` travels as the transport has filled. */
typedef struct {
    char transport[32], process[PEER_NAME_BYTES];
    uint64_t domain; /* the receiver's */
    int64_t device;  /* likewise */
    char address[TUTTI_TL_ADDRESS_MAX];
} endpoint_info_t;

static void send_frame(peer_connection_t *connection, frame_t frame, const void *body)
{
    if (connection->failed)
        return;
    if (!link_send(&connection->link, &frame, body))
        peer_connection_fail(connection, out_of_memory());
    else if (link_needs_progress(&connection->link))
        peer_connection_wake(connection);
}

void protocol_send(const tutti_channel_t *channel, channel_message_t type, uint64_t value)
{
    send_frame(channel->connection, (frame_t){type, 0, channel->id, .value = (int64_t)value}, NULL);
}

void protocol_reject(peer_connection_t *connection, tutti_status_t status)
{
    char text[ERROR_TEXT_MAX];

    send_frame(connection, reject_frame(status, text), text);
    peer_connection_fail(connection, status);
}

void protocol_send_address(peer_connection_t *connection, uint64_t domain)
{
    const tutti_tl_t *tl = connection->network->tl;
    endpoint_info_t info = {.domain = domain, .device = connection->peer_device};
    size_t bytes = tl->address(connection->route.context, info.address);

    snprintf(info.transport, sizeof info.transport, "%s", tl->component.name);
    name_this_process(info.process);
    send_frame(
        connection,
        (frame_t){CHANNEL_ADDRESS, .bytes = (uint32_t)(offsetof(endpoint_info_t, address) + bytes)},
        &info);
}

static tutti_status_t connect_route(peer_connection_t *connection, const endpoint_info_t *info,
                                    size_t bytes, uint64_t *domain)
{
    const tutti_tl_t *tl = connection->network->tl;
    char own[TUTTI_TL_ADDRESS_MAX];
    tutti_tl_address_t addresses[2];

    addresses[connection->end] =
        (tutti_tl_address_t){own, tl->address(connection->route.context, own)};
    addresses[!connection->end] =
        (tutti_tl_address_t){info->address, bytes - offsetof(endpoint_info_t, address)};
    return tl->connect(connection->route.context, addresses, deadline_after(CLOSE_TIMEOUT), domain);
}

static tutti_status_t connect_receiver(peer_connection_t *connection, const endpoint_info_t *info,
                                       size_t bytes)
{
    const tutti_network_t *network = connection->network;
    const tutti_network_device_t *device = tutti_network_device(network, (int)info->device);
    uint64_t domain;

    if (!device)
        return tutti_fail(TUTTI_ERR_INVALID, "it has no such device");
    if (strncmp(info->transport, device->transport, sizeof info->transport - 1) != 0)
        return tutti_fail(TUTTI_ERR_CONFIG, "it uses tl/%s, not tl/%.31s; give both one TUTTI_TLS",
                          device->transport, info->transport);
    connection->device = (int)info->device;

    TRY(device_open_route(network, connection->device, RECEIVER,
                          stream_local_address(&connection->link.stream), &connection->route));
    TRY(connect_route(connection, info, bytes, &domain));
    protocol_send_address(connection, domain);
    return TUTTI_OK;
}

static tutti_status_t connect_sender(peer_connection_t *connection, const endpoint_info_t *info,
                                     size_t bytes)
{
    const tutti_network_device_t *device = &connection->network->devices[connection->device];
    uint64_t domain;

    TRY(connect_route(connection, info, bytes, &domain));
    if (domain != info->domain)
        return tutti_fail(TUTTI_ERR_CONFIG,
                          "tl/%s on %s does not reach %s; check TUTTI_IFACE and the transport's "
                          "own variables on both",
                          device->transport, device->name, connection->peer);
    for (tutti_channel_t *at = LIST_FIRST(&connection->channels); at; at = LIST_NEXT(at, entry))
        if (!at->closed)
            protocol_send(at, CHANNEL_OPEN, at->listener);
    return TUTTI_OK;
}

static void handle_address(peer_connection_t *connection, const endpoint_info_t *info, size_t bytes)
{
    snprintf(connection->peer, sizeof connection->peer, "%.*s", PEER_NAME_BYTES - 1, info->process);

    tutti_status_t status =
        (connection->end == RECEIVER ? connect_receiver : connect_sender)(connection, info, bytes);

    connection->up = status == TUTTI_OK;
    if (!connection->up)
        protocol_reject(connection, status);
}

static void handle_open(peer_connection_t *connection, uint64_t id, uint64_t listener)
{
    tutti_channel_t *channel = peer_connection_add_channel(connection, id);

    if (!channel) {
        protocol_reject(connection, out_of_memory());
        return;
    }

    bool taken = listeners_offer(channel, listener);
    protocol_send(channel, CHANNEL_OPENED, taken);
    if (taken)
        connection->users++;
    else
        peer_connection_drop_channel(channel);
}

static void handle_for_channel(peer_connection_t *connection, uint64_t id, channel_message_t type,
                               uint64_t value)
{
    tutti_channel_t *channel;
    tutti_status_t status = tagged_find(connection, id, &channel);

    if (status != TUTTI_OK)
        protocol_reject(connection, status);
    if (!channel)
        return;
    if (type == CHANNEL_OPENED) {
        channel->opening = value ? TUTTI_OK : TUTTI_ERR_PEER_LOST;
    } else if (type == CHANNEL_GRANT) {
        channel->granted = value;
        channel_start_held(channel);
    } else if (type == CHANNEL_HELD) {
        channel->asked = value + 1;
        channel_start_held(channel);
    } else if (type == CHANNEL_STARTED) {
        channel_handle_started(channel, value);
    } else if (type == CHANNEL_DELIVERED) {
        channel->awaits_delivery = false;
    } else {
        FOR_EACH_TAG (tagged, channel)
            channel_handle_close(tagged, 0, false);
        channel_handle_close(channel, value, type == CHANNEL_ABORTED);
    }
}

static void handle(peer_connection_t *connection, const frame_t *frame, const void *body)
{
    channel_message_t type = frame->type;
    uint64_t value = (uint64_t)frame->value;

    connection->unanswered = false;
    if (type == CHANNEL_ADDRESS && !connection->up &&
        frame->bytes >= offsetof(endpoint_info_t, address) &&
        connection->route.open == (connection->end == SENDER))
        handle_address(connection, body, frame->bytes);
    else if (type == CHANNEL_REJECT && frame->value < 0 && frame->value >= TUTTI_ERR_SYSTEM)
        peer_connection_fail(
            connection, tutti_fail(frame->value, "%.*s", (int)frame->bytes, (const char *)body));
    else if (type == CHANNEL_ANNOUNCE)
        listeners_expect(connection, value);
    else if (!connection->up || type < CHANNEL_OPEN || type > CHANNEL_DELIVERED)
        peer_connection_fail(
            connection,
            tutti_fail(TUTTI_ERR_CONFIG, "%s runs another release of Tutti", connection->peer));
    else if (type == CHANNEL_OPEN)
        handle_open(connection, frame->id, value);
    else
        handle_for_channel(connection, frame->id, type, value);
}

void protocol_receive(peer_connection_t *connection)
{
    link_t *link = &connection->link;

    for (int i = 0;
         i < FRAMES_IN_A_ROW && !connection->failed &&
         link_receive(link, connection->body, sizeof connection->body, sizeof(endpoint_info_t));
         i++)
        handle(connection, &link->frame, link->body);
}

void protocol_poll(peer_connection_t *connection)
{
    if (!connection->up || connection->failed || connection->link.state != LINK_OPEN)
        return;
    link_progress(&connection->link);
    protocol_receive(connection);
    if (connection->link.state != LINK_OPEN || connection->link.error != 0)
        peer_connection_wake(connection);
}
