/* What the two ends of a connection tell each other over its line. */
#include <stdio.h>
#include <unistd.h>

#include "channel/network.h"

/* Only as much of `address` travels as the transport has filled. */
typedef struct {
    char transport[32], process[PEER_NAME_BYTES];
    uint64_t domain; /* the receiver's */
    int64_t device;  /* likewise */
    char address[TUTTI_TL_ADDRESS_MAX];
} greeting_t;

static void send_body(peer_connection_t *connection, uint64_t id, channel_message_t note,
                      const void *body, size_t bytes)
{
    connection_t *line = connection->line;
    frame_t envelope = {.id = id, .type = note, .bytes = (uint32_t)bytes};
    size_t padding = -bytes % sizeof(uint64_t);

    if (connection->lost)
        return;
    if (!array_reserve(&line->output, line->output.count + sizeof envelope + bytes + padding)) {
        peer_connection_lose(connection, out_of_memory());
        return;
    }
    connection_write(line, &envelope, sizeof envelope);
    connection_write(line, body, bytes);
    connection_write(line, &(uint64_t){0}, padding);
    connection_flush(line);
    if (line->output.count > 0 || line->state >= LINE_CLOSED)
        keeper_summon(connection);
}

void note_send(const tutti_channel_t *channel, channel_message_t note, uint64_t value)
{
    send_body(channel->connection, channel->id, note, &value, sizeof value);
}

void notes_give_up(peer_connection_t *connection, tutti_status_t status)
{
    char text[ERROR_TEXT_MAX];

    send_body(connection, (uint64_t)-status, MESSAGE_REFUSAL, text, refusal_text(text));
    peer_connection_lose(connection, status);
}

void name_this_process(char name[PEER_NAME_BYTES])
{
    char host[65] = "";

    gethostname(host, sizeof host - 1);
    snprintf(name, PEER_NAME_BYTES, "process %d on %s", (int)getpid(), host);
}

void notes_greet(peer_connection_t *connection, uint64_t domain)
{
    const tutti_tl_t *tl = connection->network->tl;
    greeting_t greeting = {.domain = domain, .device = connection->peer_device};
    size_t bytes = tl->address(connection->context, greeting.address);

    snprintf(greeting.transport, sizeof greeting.transport, "%s", tl->component.name);
    name_this_process(greeting.process);
    send_body(connection, 0, MESSAGE_GREETING, &greeting, offsetof(greeting_t, address) + bytes);
}

static tutti_status_t connect_context(peer_connection_t *connection, const greeting_t *greeting,
                                      size_t bytes, uint64_t *domain)
{
    const tutti_tl_t *tl = connection->network->tl;
    char own[TUTTI_TL_ADDRESS_MAX];
    tutti_tl_address_t addresses[2];

    addresses[connection->end] = (tutti_tl_address_t){own, tl->address(connection->context, own)};
    addresses[!connection->end] =
        (tutti_tl_address_t){greeting->address, bytes - offsetof(greeting_t, address)};
    return tl->connect(connection->context, addresses, deadline_after(CLOSING_PATIENCE), domain);
}

static tutti_status_t answer_greeting(peer_connection_t *connection, const greeting_t *greeting,
                                      size_t bytes)
{
    const tutti_network_t *network = connection->network;
    const tutti_network_device_t *device = tutti_network_device(network, (int)greeting->device);
    tutti_tl_traits_t traits;
    uint64_t domain;

    if (!device)
        return tutti_fail(TUTTI_ERR_INVALID, "it has no such device");
    if (strncmp(greeting->transport, device->transport, sizeof greeting->transport - 1) != 0)
        return tutti_fail(TUTTI_ERR_CONFIG, "it uses tl/%s, not tl/%.31s; give both one TUTTI_TLS",
                          device->transport, greeting->transport);
    connection->device = (int)greeting->device;

    tutti_status_t status =
        network_open_context(network, device->name, RECEIVER, &traits, &connection->context);
    if (status == TUTTI_OK)
        status = connect_context(connection, greeting, bytes, &domain);
    if (status == TUTTI_OK)
        notes_greet(connection, domain);
    return status;
}

static tutti_status_t take_answer(peer_connection_t *connection, const greeting_t *greeting,
                                  size_t bytes)
{
    const tutti_network_device_t *device = &connection->network->devices[connection->device];
    uint64_t domain;
    tutti_status_t status = connect_context(connection, greeting, bytes, &domain);

    if (status != TUTTI_OK)
        return status;
    if (domain != greeting->domain)
        return tutti_fail(TUTTI_ERR_CONFIG,
                          "tl/%s on %s does not reach %s; check TUTTI_IFACE and the transport's "
                          "own variables on both",
                          device->transport, device->name, connection->peer);
    for (tutti_channel_t *at = LIST_FIRST(&connection->channels); at; at = LIST_NEXT(at, link))
        if (!at->closed)
            note_send(at, MESSAGE_OPEN, at->listener);
    return TUTTI_OK;
}

static void hear_greeting(peer_connection_t *connection, const greeting_t *greeting, size_t bytes)
{
    snprintf(connection->peer, sizeof connection->peer, "%.*s", PEER_NAME_BYTES - 1,
             greeting->process);

    tutti_status_t status =
        (connection->end == RECEIVER ? answer_greeting : take_answer)(connection, greeting, bytes);

    connection->up = status == TUTTI_OK;
    if (!connection->up)
        notes_give_up(connection, status);
}

static void hear_open(peer_connection_t *connection, uint64_t id, uint64_t listener)
{
    tutti_channel_t *channel = peer_connection_add_channel(connection, id);

    if (!channel) {
        notes_give_up(connection, out_of_memory());
        return;
    }

    bool taken = listener_offer(channel, listener);
    note_send(channel, MESSAGE_OPENED, taken);
    if (taken)
        connection->holds++;
    else
        peer_connection_drop_channel(channel);
}

static void hear_of_channel(peer_connection_t *connection, uint64_t id, channel_message_t note,
                            uint64_t value)
{
    tutti_channel_t *channel = peer_connection_find_channel(connection, id);

    if (!channel)
        return;
    if (note == MESSAGE_OPENED) {
        channel->opening = value ? TUTTI_OK : TUTTI_ERR_PEER_LOST;
    } else if (note == MESSAGE_GRANT) {
        channel->granted = value;
        channel_start_held(channel);
    } else if (note == MESSAGE_HELD) {
        channel->asked = value + 1;
        channel_start_held(channel);
    } else if (note == MESSAGE_DELIVERED) {
        channel->awaits_delivery = false;
    } else {
        channel_hear_close(channel, value, note == MESSAGE_BROKE_OFF);
    }
}

static void hear(link_id_t line, const frame_t *envelope, const void *body)
{
    peer_connection_t *connection = (peer_connection_t *)(uintptr_t)line;
    channel_message_t note = envelope->type;
    size_t bytes = envelope->bytes;

    connection->unanswered = false;
    if (connection->lost)
        return;
    if (!connection->up && note == MESSAGE_GREETING && bytes >= offsetof(greeting_t, address))
        hear_greeting(connection, body, bytes);
    else if (note == MESSAGE_REFUSAL && envelope->id - 1 < -TUTTI_ERR_SYSTEM)
        peer_connection_lose(
            connection, tutti_fail(-(int)envelope->id, "%.*s", (int)bytes, (const char *)body));
    else if (note == MESSAGE_CALLING && bytes == sizeof(uint64_t))
        listener_expect(connection, *(const uint64_t *)body);
    else if (!connection->up || bytes != sizeof(uint64_t) || note < MESSAGE_OPEN ||
             note > MESSAGE_DELIVERED)
        peer_connection_lose(
            connection,
            tutti_fail(TUTTI_ERR_CONFIG, "%s runs another release of Tutti", connection->peer));
    else if (note == MESSAGE_OPEN)
        hear_open(connection, envelope->id, *(const uint64_t *)body);
    else
        hear_of_channel(connection, envelope->id, note, *(const uint64_t *)body);
}

void notes_serve(peer_connection_t *connection, int64_t now)
{
    connection_serve(connection->line, &(control_handlers_t){.message = hear}, now);
}

void notes_look(peer_connection_t *connection)
{
    if (connection->lost || connection->line->state != LINE_OPEN)
        return;
    notes_serve(connection, 0);
    if (connection->line->state != LINE_OPEN || connection->line->shortage)
        keeper_summon(connection);
}
