/* Wakes a sleeping member, with a datagram, so that one poll can cover all teams and transports. */
#include <unistd.h>

#include "shm.h"

int wakeup_arm(void *context)
{
    shm_t *shm = context;
    char byte;

    while (recv(shm->wakeup, &byte, sizeof byte, 0) >= 0)
        continue;
    atomic_store(&shm->members[shm->self_member].header->asleep, 1);
    return shm->wakeup;
}

/* A wakeup counts against its sender's buffer until it is read, and a few hundred fill that. One
 * that fails even from a fresh socket is for a member that is gone, or wakes when its sleep runs
 * out. */
void wakeup_send(int socket, const shm_member_t *member)
{
    if (!atomic_exchange(&member->header->asleep, 0))
        return;

    unix_address_t target = unix_address_of(member->address.name);
    if (sendto(socket, "", 1, MSG_NOSIGNAL, (struct sockaddr *)&target.address, target.length) >=
            0 ||
        errno != EAGAIN)
        return;

    int fresh = open_socket(SOCK_DGRAM, member->address.name, connect);
    if (fresh >= 0) {
        send(fresh, "", 1, MSG_NOSIGNAL);
        close(fresh);
    }
}
