/* An end that lacks the descriptors or the memory for a connection still tells the other, on a line
 * that lasts only for that. */
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/limits.h"
#include "channel/network.h"

#define PATIENCE (250 * MILLISECOND)

typedef struct {
    frame_t envelope;
    uint64_t listener;
} calling_t;

typedef struct {
    tutti_network_t *network;
    tutti_status_t status;
    const address_t *address;
    const secret_t *secret;
    uint64_t listener;
} refusal_t;

size_t refusal_text(char text[ERROR_TEXT_MAX])
{
    char name[PEER_NAME_BYTES];

    name_this_process(name);
    snprintf(text, ERROR_TEXT_MAX, "%s has given up: %.400s", name, tutti_last_error());
    return strlen(text);
}

static void write_refusal(int fd, tutti_status_t status, int64_t deadline)
{
    struct {
        frame_t envelope;
        char text[ERROR_TEXT_MAX];
    } note = {{.id = (uint64_t)-status, .type = MESSAGE_REFUSAL}, ""};

    note.envelope.bytes = (uint32_t)refusal_text(note.text);
    socket_write(fd, &note, sizeof note.envelope + roundup(note.envelope.bytes, sizeof(uint64_t)),
                 deadline);
}

void refuse_caller(tutti_network_t *network, int fd, tutti_status_t status)
{
    int64_t deadline = deadline_after(PATIENCE);
    calling_t note;

    write_refusal(fd, status, deadline);
    while (socket_read(fd, &note, sizeof note, deadline) && note.envelope.type == MESSAGE_CALLING)
        listener_fail(network, note.listener, status);
    close(fd);
}

static tutti_status_t accept_to_refuse(void *argument)
{
    const refusal_t *refusal = argument;
    tutti_network_t *network = refusal->network;
    int fd = socket_accept(network->listening);

    if (fd < 0)
        return refusal->status;
    if (door_hear_knock(fd, &network->secret, deadline_after(PATIENCE)))
        refuse_caller(network, fd, refusal->status);
    else
        close(fd);
    return TUTTI_OK;
}

bool refuse_next_caller(tutti_network_t *network, tutti_status_t status)
{
    return with_spare_descriptors(accept_to_refuse, &(refusal_t){network, .status = status},
                                  &network->listening, 1) == TUTTI_OK;
}

static tutti_status_t call_to_refuse(void *argument)
{
    const refusal_t *refusal = argument;
    int64_t deadline = deadline_after(PATIENCE);
    calling_t note = {{.type = MESSAGE_CALLING, .bytes = sizeof note.listener}, refusal->listener};
    int fd = door_knock(refusal->address, refusal->secret, deadline);

    if (fd >= 0 && socket_write(fd, &note, sizeof note, deadline))
        write_refusal(fd, refusal->status, deadline);
    if (fd >= 0)
        close(fd);
    return refusal->status;
}

tutti_status_t refuse_listener(const address_t *address, const secret_t *secret, uint64_t listener,
                               tutti_status_t status)
{
    return with_spare_descriptors(call_to_refuse,
                                  &(refusal_t){NULL, status, address, secret, listener}, NULL, 0);
}
