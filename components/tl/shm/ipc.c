/* IPC messages. One that may carry a descriptor goes on a connection of its own, and a counter in
 * the reader's header says when its socket is worth reading. A pair that only trades plain ones,
 * one at a time, has a mailbox in the segment: calls on private buffers take no descriptor. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "shm.h"

enum { BACKLOG = 512 };

typedef struct {
    uint64_t secret; /* the reader's */
    int32_t sender, has_descriptor;
} ipc_header_t;

/* ---- Mailboxes ---- */

/* It is read first, so it serves only until the socket has, which keeps the order. */
static bool put_in_mailbox(const shm_t *shm, shm_member_t *reader, const void *message,
                           size_t bytes)
{
    _Atomic uint64_t *full = &reader->header->mail_from[shm->self_member / 64];
    uint64_t mine = UINT64_C(1) << shm->self_member % 64;

    if (reader->was_connected_to || (atomic_load(full) & mine))
        return false;
    memcpy(reader->fifo_to->mailbox, message, bytes);
    atomic_fetch_or(full, mine);
    wake(shm, reader);
    return true;
}

static bool take_from_mailbox(const shm_t *shm, int *peer, void *message, size_t bytes)
{
    _Atomic uint64_t *full = shm->members[shm->self_member].header->mail_from;

    for (int word = 0; word * 64 < shm->member_count; word++) {
        uint64_t writers = atomic_load(&full[word]);

        if (writers == 0)
            continue;

        const shm_member_t *writer = &shm->members[word * 64 + __builtin_ctzll(writers)];
        memcpy(message, writer->fifo_from->mailbox, bytes);
        atomic_fetch_xor(&full[word], writers & -writers);
        *peer = writer->peer;
        return true;
    }
    return false;
}

/* ---- Sockets ---- */

/* A failure matters only once a message has been lost to it. */
static void start_listening(shm_t *shm)
{
    shm->ipc_socket = open_socket(SOCK_SEQPACKET, shm->address.ipc_name, bind);
    shm->ipc_error = shm->ipc_socket < 0 || listen(shm->ipc_socket, BACKLOG) != 0 ? errno : 0;
}

/* A peer that does not read holds up no message to another. Once it has gone, another user may
 * take its name. */
static tutti_status_t send_by_socket(const shm_t *shm, const shm_member_t *reader,
                                     const void *message, size_t bytes, int descriptor)
{
    ipc_header_t header = {reader->address.secret, shm->self, descriptor >= 0};
    struct iovec parts[] = {{&header, sizeof header}, {(void *)message, bytes}};
    int sender = open_socket(SOCK_SEQPACKET, reader->address.ipc_name, connect);
    bool failed =
        sender < 0 || (tutti_is_own_user(sender) && send_with(sender, parts, 2, descriptor) < 0);
    int reason = failed ? errno : 0;

    if (sender >= 0)
        close(sender);
    atomic_fetch_add(&reader->header->ipc_sent, 1);
    wake(shm, reader);
    if (reason == 0 || reason == ECONNREFUSED || reason == EPIPE || reason == ECONNRESET)
        return TUTTI_OK;
    if (reason == EAGAIN || reason == ETOOMANYREFS)
        return TUTTI_IN_PROGRESS;
    return tutti_fail_errno(reason, "cannot pass an IPC message to rank %d", reader->peer);
}

tutti_status_t ipc_send(void *context, int peer, const void *message, size_t bytes, int descriptor)
{
    shm_t *shm = context;
    shm_member_t *reader = shm->member_of[peer];

    /* The reply may need the socket. But a message that has been lost is still to be reported. */
    if (shm->ipc_error && shm->ipc_socket < 0 &&
        atomic_load(&shm->members[shm->self_member].header->ipc_sent) == shm->ipc_received)
        start_listening(shm);
    if (descriptor < 0 && put_in_mailbox(shm, reader, message, bytes))
        return TUTTI_OK;
    reader->was_connected_to = true;
    return send_by_socket(shm, reader, message, bytes, descriptor);
}

static bool is_from_member(const shm_t *shm, const ipc_header_t *header)
{
    return header->secret == shm->address.secret &&
           (unsigned)header->sender < (unsigned)shm->peers && shm->member_of[header->sender];
}

static bool has_caller(shm_t *shm)
{
    if (shm->ipc_caller < 0)
        shm->ipc_caller = accept4(shm->ipc_socket, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    return shm->ipc_caller >= 0;
}

/* Gives 0 for a caller that is another user, or has sent nothing. */
static ssize_t read_next(shm_t *shm, struct iovec parts[2], int *descriptor)
{
    ssize_t length = tutti_is_own_user(shm->ipc_caller)
                         ? receive_with(shm->ipc_caller, parts, 2, descriptor)
                         : 0;
    if (length >= 0) {
        close(shm->ipc_caller);
        shm->ipc_caller = -1;
    }
    return length;
}

tutti_status_t ipc_receive(void *context, int *peer, void *message, size_t bytes, int *descriptor)
{
    shm_t *shm = context;
    uint32_t announced = atomic_load(&shm->members[shm->self_member].header->ipc_sent);
    ipc_header_t header = {0};
    struct iovec parts[] = {{&header, sizeof header}, {message, bytes}};

    *descriptor = -1;
    if (shm->ipc_socket < 0 && !shm->ipc_error)
        start_listening(shm);
    if (take_from_mailbox(shm, peer, message, bytes))
        return TUTTI_OK;
    if (shm->ipc_error && announced != shm->ipc_received)
        return tutti_fail_errno(shm->ipc_error, "cannot open a Unix socket");
    while (announced != shm->ipc_received) {
        bool is_called = has_caller(shm);

        *descriptor = -1;
        if (is_called && take_from_mailbox(shm, peer, message, bytes)) /* that one is older */
            return TUTTI_OK;

        ssize_t length = is_called ? read_next(shm, parts, descriptor) : -1;
        if (length < 0 && errno != EAGAIN)
            return tutti_fail_errno(errno, "cannot read an IPC message");
        if (length == (ssize_t)(sizeof header + bytes) && is_from_member(shm, &header)) {
            *peer = header.sender;
            return header.has_descriptor && *descriptor < 0
                       ? tutti_fail_errno(EMFILE, "cannot take a descriptor from rank %d", *peer)
                       : TUTTI_OK;
        }
        if (*descriptor >= 0)
            close(*descriptor);
        if (length < 0 && shm->ipc_caller >= 0)
            break;
        if (length < 0)
            shm->ipc_received = announced;
    }
    return TUTTI_IN_PROGRESS;
}
