/* An end that lacks the descriptors or the memory for a connection still tells the other, on a link
 * that lasts only for that. */
#include "channel/reject.h"

#include <stdio.h>
#include <unistd.h>

#include "base/limits.h"
#include "channel/listener.h"
#include "channel/protocol.h"

#define REJECT_TIMEOUT (250 * MILLISECOND)

typedef struct {
    tutti_status_t status;
    tutti_network_t *network; /* of a receiver; the rest is a sender's */
    const dialer_t *dialer;
    uint64_t listener;
} channel_rejection_t;

void name_this_process(char name[PEER_NAME_BYTES])
{
    char host[65] = "";

    gethostname(host, sizeof host - 1);
    snprintf(name, PEER_NAME_BYTES, "process %d on %s", (int)getpid(), host);
}

frame_t reject_frame(tutti_status_t status, char text[ERROR_TEXT_MAX])
{
    char name[PEER_NAME_BYTES];

    name_this_process(name);
    snprintf(text, ERROR_TEXT_MAX, "%s has given up: %.400s", name, tutti_last_error());
    return (frame_t){CHANNEL_REJECT, (uint32_t)strlen(text), .value = status};
}

static void send_rejection(link_t *link, tutti_status_t status, int64_t deadline)
{
    char text[ERROR_TEXT_MAX];
    frame_t frame = reject_frame(status, text);

    link_send_until(link, &frame, text, deadline);
}

/* The listeners that the sender has announced hear of it too. */
void reject_sender(tutti_network_t *network, stream_t stream, tutti_status_t status)
{
    int64_t deadline = deadline_after(REJECT_TIMEOUT);
    link_t link = link_on(stream);

    send_rejection(&link, status, deadline);
    do {
        while (link_receive(&link, NULL, 0, 0) && link.frame.type == CHANNEL_ANNOUNCE)
            listeners_fail(network, (uint64_t)link.frame.value, status);
    } while (link.state == LINK_OPEN && stream_wait(&link.stream, POLLIN, deadline));
    link_close(&link);
}

static void reject_accepted(void *argument, stream_t stream)
{
    const channel_rejection_t *rejection = argument;

    reject_sender(rejection->network, stream, rejection->status);
}

bool reject_next_sender(tutti_network_t *network, tutti_status_t status)
{
    return listener_reject(&network->listener, 0, REJECT_TIMEOUT, reject_accepted,
                           &(channel_rejection_t){status, .network = network});
}

static tutti_status_t dial_to_reject(void *argument)
{
    const channel_rejection_t *rejection = argument;
    int64_t deadline = deadline_after(REJECT_TIMEOUT);
    stream_t stream;
    dial_t dial;

    dialer_init_dial(rejection->dialer, &dial);
    if (dial_until(&dial, &stream, deadline)) {
        link_t link = link_on(stream);

        link_send_until(&link, &(frame_t){CHANNEL_ANNOUNCE, .value = (int64_t)rejection->listener},
                        NULL, deadline);
        send_rejection(&link, rejection->status, deadline);
        link_close(&link);
    }
    return rejection->status;
}

tutti_status_t reject_listener(const dialer_t *dialer, uint64_t listener, tutti_status_t status)
{
    return with_free_descriptors(dial_to_reject,
                                 &(channel_rejection_t){status, NULL, dialer, listener}, NULL, 0);
}
