/* What ends traffic with one peer or with all, and how a transfer tells of it. */
#include <string.h>

#include "tcp.h"

#define ERROR_OF(transfer) ((transfer)->state[sizeof(transfer)->state / sizeof(void *) - 1])

static tutti_status_t describe(const tcp_t *tcp, int index, int error)
{
    const tcp_peer_t *peer = tcp->peers[index];

    if (error == ENOMEM)
        return tutti_fail_errno(error, "tl/tcp cannot hold a message or a connection");
    if (tutti_is_shortage(error))
        return tutti_fail_errno(error, "tl/tcp cannot make or accept a connection");
    if (error == ESHUTDOWN)
        return tutti_fail(TUTTI_ERR_STATE, "tl/tcp has stopped, since the process is exiting");
    if (error == tcp->failure)
        return tutti_fail(
            TUTTI_ERR_SYSTEM, "bytes from %s %s; check the network", tcp->failure_text,
            error == EBADMSG ? "were changed on their way" : "are no frame of tl/tcp");
    if (!peer->streams[0])
        return tutti_fail(TUTTI_ERR_PEER_LOST, "tl/tcp cannot connect to the peer: %s", peer->text);
    if (error == EREMOTEIO)
        return tutti_fail(TUTTI_ERR_PEER_LOST, "the peer at %s has run out of memory", peer->text);
    if (error == EFAULT)
        return tutti_fail(TUTTI_ERR_INVALID, "a buffer is not in this process's memory");
    return tutti_fail(TUTTI_ERR_PEER_LOST, "the connection with %s has ended: %s", peer->text,
                      strerror(error));
}

void transfer_fail(const tcp_t *tcp, tutti_transfer_t *transfer, int error)
{
    ERROR_OF(transfer) = (void *)(intptr_t)error;
    transfer->status = describe(tcp, transfer->peer, error);
}

void transfer_explain(void *context, const tutti_transfer_t *transfer)
{
    describe(context, transfer->peer, (int)(intptr_t)ERROR_OF(transfer));
}

void fail_receives(tcp_t *tcp, int peer, int error)
{
    for (tutti_transfer_t *transfer; (transfer = tutti_matcher_abandon(tcp->matcher, peer));)
        transfer_fail(tcp, transfer, error);
}

static void fail_sends(tcp_t *tcp, tcp_peer_t *peer, int error)
{
    peer->out.error = peer->out.error ?: error;
    for (tutti_transfer_t *transfer; (transfer = send_abandon(peer));)
        transfer_fail(tcp, transfer, peer->out.error);
}

/* The caller may be waiting for any peer, and need not look at the transfer that failed. */
void failure_of_all(tcp_t *tcp, int error, const char *text)
{
    if (tcp->failure)
        return;
    tcp->failure = error;
    tcp->failure_text = text;
    FOR_EACH_PEER (peer, tcp, KNOWN) {
        peer->in.error = error;
        fail_sends(tcp, peer, error);
    }
    for (int peer = 0; peer < tcp->peer_count; peer++)
        fail_receives(tcp, peer, error);
}

/* A peer's end is no fault until something waits for that peer, but these always are. */
static bool concerns_all(const tcp_peer_t *peer, int error)
{
    return tutti_is_shortage(error) || (peer->streams[0] && (error == EBADMSG || error == EPROTO));
}

/* What the peer sent before it went is still to be read. */
void failure_of_output(tcp_t *tcp, tcp_peer_t *peer, int error)
{
    if (concerns_all(peer, error))
        failure_of_all(tcp, error, peer->text);
    fail_sends(tcp, peer, error);
    set_listed(tcp, peer, READY, true);
}

/* A peer that is closing waits for an acknowledgement, which the shutdown sends at once. */
void failure_of_peer(tcp_t *tcp, tcp_peer_t *peer, int error)
{
    if (concerns_all(peer, error))
        failure_of_all(tcp, error, peer->text);
    peer->in.error = error;
    fail_sends(tcp, peer, error);
    fail_receives(tcp, peer->index, error);
    for (int stripe = 0; stripe < peer->open_stripes; stripe++)
        tutti_stream_shutdown(peer->streams[stripe]);
}
