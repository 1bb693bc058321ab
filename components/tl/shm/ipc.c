/* IPC messages, which may carry a descriptor, as datagrams. A counter in the reader's header says
 * when its socket is worth reading. A job that passes no messages never opens one. */
#include <errno.h>
#include <unistd.h>

#include "shm.h"

typedef struct {
    uint64_t secret; /* the reader's */
    int32_t sender, has_descriptor;
} ipc_header_t;

/* A datagram counts against its sender's buffer until it is read, so each gets a fresh socket, and
 * a peer that does not read holds up no message to another. */
tutti_status_t ipc_send(void *context, int peer, const void *message, size_t bytes, int descriptor)
{
    shm_t *shm = context;
    const shm_member_t *reader = shm->member_of[peer];
    ipc_header_t header = {reader->address.secret, shm->self, descriptor >= 0};
    struct iovec parts[] = {{&header, sizeof header}, {(void *)message, bytes}};
    int sender = open_socket(SOCK_DGRAM, reader->address.ipc_name, connect);
    int reason = sender < 0 || send_with(sender, parts, 2, descriptor) < 0 ? errno : 0;

    if (sender >= 0)
        close(sender);
    atomic_fetch_add(&reader->header->ipc_sent, 1);
    wake(shm, reader);
    if (reason == 0 || reason == ECONNREFUSED)
        return TUTTI_OK;
    if (reason == EAGAIN || reason == ETOOMANYREFS)
        return TUTTI_IN_PROGRESS;
    return tutti_fail_errno(reason, "cannot pass an IPC message to rank %d", peer);
}

static bool is_from_member(const shm_t *shm, const ipc_header_t *header)
{
    return header->secret == shm->address.secret &&
           (unsigned)header->sender < (unsigned)shm->peers && shm->member_of[header->sender];
}

tutti_status_t ipc_receive(void *context, int *peer, void *message, size_t bytes, int *descriptor)
{
    shm_t *shm = context;
    uint32_t announced = atomic_load(&shm->members[shm->self_member].header->ipc_sent);
    ipc_header_t header;
    struct iovec parts[] = {{&header, sizeof header}, {message, bytes}};

    if (shm->ipc_socket < 0 &&
        (shm->ipc_socket = open_socket(SOCK_DGRAM, shm->address.ipc_name, bind)) < 0)
        return tutti_fail_errno(errno, "cannot open a Unix socket");
    while (announced != shm->ipc_received) {
        ssize_t length = receive_with(shm->ipc_socket, parts, 2, descriptor);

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
        if (length < 0)
            shm->ipc_received = announced;
    }
    return TUTTI_IN_PROGRESS;
}
