/* Writes each peer's sends in turn. A send is complete once the kernel has its last byte. */
#include <string.h>

#include "tcp.h"

/* Copying this much behind its header costs less than a write of two pieces. */
enum { MOST_COPIED = 2048 };

/* It lies in the transfer's `state`. */
typedef struct __attribute__((may_alias)) send {
    STAILQ_ENTRY(send) link;
    tutti_transfer_t *transfer;
} send_t;

static ssize_t write_piece(tcp_peer_t *peer, const tutti_transfer_t *transfer, size_t header_left)
{
    piece_t piece = piece_at(peer->out.header, peer->out.done);
    char *bytes = piece.bytes > 0 ? (char *)transfer->buffer + peer->out.done : NULL;
    struct iovec parts[] = {{(char *)&peer->out.header + peer->out.header_written, header_left},
                            {bytes, piece.bytes}};
    char joined[sizeof(frame_header_t) + MOST_COPIED];

    if (header_left == 0)
        return tutti_stream_write(peer->streams[piece.stripe], &parts[1], 1);
    if (piece.bytes > MOST_COPIED)
        return tutti_stream_write(peer->streams[0], parts, 2);
    memcpy(joined, parts[0].iov_base, header_left);
    if (bytes)
        memcpy(joined + header_left, bytes, piece.bytes);
    return tutti_stream_write(peer->streams[0], &(struct iovec){joined, header_left + piece.bytes},
                              1);
}

tutti_transfer_t *send_abandon(tcp_peer_t *peer)
{
    send_t *send = STAILQ_FIRST(&peer->out.queue);

    if (send)
        STAILQ_REMOVE_HEAD(&peer->out.queue, link);
    peer->out.done = 0;
    return send ? send->transfer : NULL;
}

/* Writes some of the first send, and gives how much, or -1. */
static ssize_t write_some(tcp_t *tcp, tcp_peer_t *peer, const tutti_transfer_t *transfer)
{
    if (peer->out.header.stripes == 0) {
        int stripes = stripes_for_frame(tcp, peer, frame_length(transfer->bytes, peer->out.done));

        peer->out.header = (frame_header_t){transfer->tag, transfer->bytes, (unsigned)stripes};
        peer->out.header_written = 0;
    }

    size_t header_left = sizeof(frame_header_t) - peer->out.header_written;
    ssize_t put = write_piece(peer, transfer, header_left);

    if (put < 0)
        return put;
    peer->out.header_written += MIN((size_t)put, header_left);
    if ((size_t)put < header_left)
        return put;
    peer->out.done += (size_t)put - header_left;
    if (peer->out.done == transfer->bytes) {
        peer->out.header.stripes = 0;
        send_abandon(peer)->status = TUTTI_OK;
    } else if ((size_t)put > header_left && frame_ends_at(transfer->bytes, peer->out.done)) {
        peer->out.header.stripes = 0;
    }
    return put;
}

/* It stops after a frame's worth, so that a fast reader cannot keep it here. */
bool send_advance(tcp_t *tcp, tcp_peer_t *peer)
{
    size_t written = 0;

    for (send_t *send; peer->streams[0] && (send = STAILQ_FIRST(&peer->out.queue));) {
        if (written >= FRAME_BYTES) {
            set_listed(tcp, peer, READY, true);
            break;
        }

        ssize_t put = write_some(tcp, peer, send->transfer);
        if (put < 0 && errno == EAGAIN)
            break;
        if (put < 0) {
            failure_of_output(tcp, peer, errno);
            return true;
        }
        written += (size_t)put;
    }
    return written > 0;
}

static void send_to_self(tcp_t *tcp, tutti_transfer_t *transfer)
{
    transfer->status = TUTTI_OK;
    if (!tutti_matcher_deliver(tcp->matcher, tcp->self, transfer->tag, transfer->bytes,
                               transfer->buffer, transfer->bytes)) {
        failure_of_all(tcp, ENOMEM, "");
        transfer_fail(tcp, transfer, ENOMEM);
    }
}

void send_start(void *context, tutti_transfer_t *transfer)
{
    tcp_t *tcp = context;
    send_t *send = (send_t *)transfer->state;

    if (transfer->peer == tcp->self && !tcp->failure) {
        send_to_self(tcp, transfer);
        return;
    }

    tcp_peer_t *peer = peer_get(tcp, transfer->peer);
    if (!peer || peer->out.error) {
        transfer_fail(tcp, transfer, peer ? peer->out.error : tcp->failure);
        return;
    }

    bool is_first = STAILQ_EMPTY(&peer->out.queue);
    send->transfer = transfer;
    transfer->status = TUTTI_IN_PROGRESS;
    STAILQ_INSERT_TAIL(&peer->out.queue, send, link);
    if (is_first && !peer->streams[0])
        tutti_endpoint_dial(tcp->endpoint, peer->index, 0);
    else if (is_first)
        send_advance(tcp, peer);
    peer_note_busy(tcp, peer);
}
