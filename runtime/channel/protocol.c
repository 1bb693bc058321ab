/* What the two ends of a trunk tell each other over its line. */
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

static void send_body(trunk_t *trunk, uint64_t id, note_t note, const void *body, size_t bytes)
{
    connection_t *line = trunk->line;
    frame_t envelope = {.id = id, .type = note, .bytes = (uint32_t)bytes};
    size_t padding = -bytes % sizeof(uint64_t);

    if (trunk->lost)
        return;
    if (!array_reserve(&line->output, line->output.count + sizeof envelope + bytes + padding)) {
        trunk_lose(trunk, out_of_memory());
        return;
    }
    connection_write(line, &envelope, sizeof envelope);
    connection_write(line, body, bytes);
    connection_write(line, &(uint64_t){0}, padding);
    connection_flush(line);
    if (line->output.count > 0 || line->state >= LINE_CLOSED)
        keeper_summon(trunk);
}

void note_send(const tutti_channel_t *channel, note_t note, uint64_t value)
{
    send_body(channel->trunk, channel->id, note, &value, sizeof value);
}

void notes_give_up(trunk_t *trunk, tutti_status_t status)
{
    char text[ERROR_TEXT_MAX];

    send_body(trunk, (uint64_t)-status, NOTE_REFUSAL, text, refusal_text(text));
    trunk_lose(trunk, status);
}

void name_this_process(char name[PEER_NAME_BYTES])
{
    char host[65] = "";

    gethostname(host, sizeof host - 1);
    snprintf(name, PEER_NAME_BYTES, "process %d on %s", (int)getpid(), host);
}

void notes_greet(trunk_t *trunk, uint64_t domain)
{
    const tutti_tl_t *tl = trunk->network->tl;
    greeting_t greeting = {.domain = domain, .device = trunk->peer_device};
    size_t bytes = tl->address(trunk->context, greeting.address);

    snprintf(greeting.transport, sizeof greeting.transport, "%s", tl->component.name);
    name_this_process(greeting.process);
    send_body(trunk, 0, NOTE_GREETING, &greeting, offsetof(greeting_t, address) + bytes);
}

static tutti_status_t connect_context(trunk_t *trunk, const greeting_t *greeting, size_t bytes,
                                      uint64_t *domain)
{
    const tutti_tl_t *tl = trunk->network->tl;
    char own[TUTTI_TL_ADDRESS_MAX];
    tutti_tl_address_t addresses[2];

    addresses[trunk->end] = (tutti_tl_address_t){own, tl->address(trunk->context, own)};
    addresses[!trunk->end] =
        (tutti_tl_address_t){greeting->address, bytes - offsetof(greeting_t, address)};
    return tl->connect(trunk->context, addresses, deadline_after(CLOSING_PATIENCE), domain);
}

static tutti_status_t answer_greeting(trunk_t *trunk, const greeting_t *greeting, size_t bytes)
{
    const tutti_network_t *network = trunk->network;
    const tutti_network_device_t *device = tutti_network_device(network, (int)greeting->device);
    tutti_tl_traits_t traits;
    uint64_t domain;

    if (!device)
        return tutti_fail(TUTTI_ERR_INVALID, "it has no such device");
    if (strncmp(greeting->transport, device->transport, sizeof greeting->transport - 1) != 0)
        return tutti_fail(TUTTI_ERR_CONFIG, "it uses tl/%s, not tl/%.31s; give both one TUTTI_TLS",
                          device->transport, greeting->transport);
    trunk->device = (int)greeting->device;

    tutti_status_t status =
        network_open_context(network, device->name, RECEIVER, &traits, &trunk->context);
    if (status == TUTTI_OK)
        status = connect_context(trunk, greeting, bytes, &domain);
    if (status == TUTTI_OK)
        notes_greet(trunk, domain);
    return status;
}

static tutti_status_t take_answer(trunk_t *trunk, const greeting_t *greeting, size_t bytes)
{
    const tutti_network_device_t *device = &trunk->network->devices[trunk->device];
    uint64_t domain;
    tutti_status_t status = connect_context(trunk, greeting, bytes, &domain);

    if (status != TUTTI_OK)
        return status;
    if (domain != greeting->domain)
        return tutti_fail(TUTTI_ERR_CONFIG,
                          "tl/%s on %s does not reach %s; check TUTTI_IFACE and the transport's "
                          "own variables on both",
                          device->transport, device->name, trunk->peer);
    for (tutti_channel_t *at = LIST_FIRST(&trunk->channels); at; at = LIST_NEXT(at, link))
        if (!at->closed)
            note_send(at, NOTE_OPEN, at->listener);
    return TUTTI_OK;
}

static void hear_greeting(trunk_t *trunk, const greeting_t *greeting, size_t bytes)
{
    snprintf(trunk->peer, sizeof trunk->peer, "%.*s", PEER_NAME_BYTES - 1, greeting->process);

    tutti_status_t status =
        (trunk->end == RECEIVER ? answer_greeting : take_answer)(trunk, greeting, bytes);

    trunk->up = status == TUTTI_OK;
    if (!trunk->up)
        notes_give_up(trunk, status);
}

static void hear_open(trunk_t *trunk, uint64_t id, uint64_t listener)
{
    tutti_channel_t *channel = trunk_add_channel(trunk, id);

    if (!channel) {
        notes_give_up(trunk, out_of_memory());
        return;
    }

    bool taken = listener_offer(channel, listener);
    note_send(channel, NOTE_OPENED, taken);
    if (taken)
        trunk->holds++;
    else
        trunk_drop_channel(channel);
}

static void hear_of_channel(trunk_t *trunk, uint64_t id, note_t note, uint64_t value)
{
    tutti_channel_t *channel = trunk_find_channel(trunk, id);

    if (!channel)
        return;
    if (note == NOTE_OPENED) {
        channel->opening = value ? TUTTI_OK : TUTTI_ERR_PEER_LOST;
    } else if (note == NOTE_GRANT) {
        channel->granted = value;
        channel_start_held(channel);
    } else if (note == NOTE_HELD) {
        channel->asked = value + 1;
        channel_start_held(channel);
    } else if (note == NOTE_DELIVERED) {
        channel->awaits_delivery = false;
    } else {
        channel_hear_close(channel, value, note == NOTE_BROKE_OFF);
    }
}

static void hear(link_id_t line, const frame_t *envelope, const void *body)
{
    trunk_t *trunk = (trunk_t *)(uintptr_t)line;
    note_t note = envelope->type;
    size_t bytes = envelope->bytes;

    trunk->unanswered = false;
    if (trunk->lost)
        return;
    if (!trunk->up && note == NOTE_GREETING && bytes >= offsetof(greeting_t, address))
        hear_greeting(trunk, body, bytes);
    else if (note == NOTE_REFUSAL && envelope->id - 1 < -TUTTI_ERR_SYSTEM)
        trunk_lose(trunk, tutti_fail(-(int)envelope->id, "%.*s", (int)bytes, (const char *)body));
    else if (note == NOTE_CALLING && bytes == sizeof(uint64_t))
        listener_expect(trunk, *(const uint64_t *)body);
    else if (!trunk->up || bytes != sizeof(uint64_t) || note < NOTE_OPEN || note > NOTE_DELIVERED)
        trunk_lose(trunk,
                   tutti_fail(TUTTI_ERR_CONFIG, "%s runs another release of Tutti", trunk->peer));
    else if (note == NOTE_OPEN)
        hear_open(trunk, envelope->id, *(const uint64_t *)body);
    else
        hear_of_channel(trunk, envelope->id, note, *(const uint64_t *)body);
}

void notes_serve(trunk_t *trunk, int64_t now)
{
    connection_serve(trunk->line, &(control_handlers_t){.message = hear}, now);
}

void notes_look(trunk_t *trunk)
{
    if (trunk->lost || trunk->line->state != LINE_OPEN)
        return;
    notes_serve(trunk, 0);
    if (trunk->line->state != LINE_OPEN || trunk->line->shortage)
        keeper_summon(trunk);
}
