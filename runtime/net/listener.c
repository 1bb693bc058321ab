/* Admission by secret. A caller sends the greeting and the secret, and the door answers. */
#include "net/listener.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/report.h"

/* The protocol's version and the host's byte order are part of each word. */
static const uint64_t GREETING = 0x01216f7474757400, WELCOME = 0x012b6f7474757400,
                      REFUSAL = 0x012d6f7474757400;

typedef struct {
    uint64_t greeting;
    secret_t secret;
} knock_t;

typedef struct {
    int fd; /* -1 for a free place */
    size_t received;
    knock_t knock;
} caller_t;

struct door {
    secret_t secret;
    int epoll, refusals;
    int listeners[DOOR_LISTENERS];
    unsigned arrivals; /* callers take the places in turn, so a newcomer displaces the oldest */
    caller_t callers[DOOR_CALLERS];
};

tutti_status_t secret_create(secret_t *secret)
{
    if (TEMP_FAILURE_RETRY(getrandom(secret, sizeof *secret, 0)) != sizeof *secret)
        return tutti_fail(TUTTI_ERR_SYSTEM, "cannot get random bytes: %s", strerror(errno));
    return TUTTI_OK;
}

/* The secret travels in the clear, so the hash need only keep the token's entropy. */
secret_t secret_from_text(const char *token, const char *job)
{
    uint64_t halves[2];
    secret_t secret;

    for (int i = 0; i < 2; i++) {
        halves[i] = hash_bytes(hash_mix(GREETING, (uint64_t)i), job, job ? strlen(job) + 1 : 0);
        halves[i] = hash_bytes(halves[i], token, token ? strlen(token) : 0);
    }
    memcpy(&secret, halves, sizeof secret);
    return secret;
}

/* Takes the same time wherever the two differ. */
static bool secrets_match(const secret_t *one, const secret_t *other)
{
    volatile unsigned char difference = 0;

    for (size_t i = 0; i < sizeof one->bytes; i++)
        difference |= one->bytes[i] ^ other->bytes[i];
    return difference == 0;
}

/* An event's place is a caller's index, or DOOR_CALLERS plus a listener's. */
static bool watch(door_t *door, int fd, unsigned place)
{
    struct epoll_event event = {.events = EPOLLIN, .data.u32 = place};

    return epoll_ctl(door->epoll, EPOLL_CTL_ADD, fd, &event) == 0;
}

tutti_status_t door_borrow(const secret_t *secret, const int *listeners, int count, door_t **result)
{
    door_t *door = calloc(1, sizeof *door);

    *result = NULL;
    if (!door)
        return out_of_memory();
    door->secret = *secret;
    door->epoll = epoll_create1(EPOLL_CLOEXEC);
    for (int i = 0; i < DOOR_CALLERS; i++)
        door->callers[i].fd = -1;
    bool watching = door->epoll >= 0;

    for (int i = 0; i < DOOR_LISTENERS; i++) {
        door->listeners[i] = i < count ? listeners[i] : -1;
        if (watching && door->listeners[i] >= 0)
            watching = watch(door, door->listeners[i], DOOR_CALLERS + (unsigned)i);
    }
    if (!watching) {
        tutti_status_t status = tutti_fail_errno(errno, "cannot watch a listening socket");

        door_return(door);
        return status;
    }
    *result = door;
    return TUTTI_OK;
}

void door_return(door_t *door)
{
    for (int i = 0; door && i < DOOR_LISTENERS; i++)
        door->listeners[i] = -1;
    door_abandon(door);
}

tutti_status_t door_open(const secret_t *secret, const int *listeners, int count, door_t **result)
{
    tutti_status_t status = door_borrow(secret, listeners, count, result);

    if (status != TUTTI_OK)
        socket_stop_all(listeners, count);
    return status;
}

void door_abandon(door_t *door)
{
    if (!door)
        return;
    for (int i = 0; i < DOOR_LISTENERS; i++)
        if (door->listeners[i] >= 0)
            close(door->listeners[i]);
    for (int i = 0; i < DOOR_CALLERS; i++)
        if (door->callers[i].fd >= 0)
            close(door->callers[i].fd);
    if (door->epoll >= 0)
        close(door->epoll);
    free(door);
}

void door_close(door_t *door)
{
    if (door)
        socket_stop_all(door->listeners, DOOR_LISTENERS);
    door_return(door);
}

int door_descriptor(const door_t *door)
{
    return door->epoll;
}

int door_refusals(const door_t *door)
{
    return door->refusals;
}

static int release(door_t *door, caller_t *caller)
{
    int fd = caller->fd;

    epoll_ctl(door->epoll, EPOLL_CTL_DEL, fd, NULL);
    caller->fd = -1;
    return fd;
}

static bool answer(int fd, const knock_t *knock, const secret_t *secret, int *refusals)
{
    if (knock->greeting != GREETING)
        return false;
    bool known = secrets_match(&knock->secret, secret);

    *refusals += !known;
    return socket_write(fd, known ? &WELCOME : &REFUSAL, sizeof WELCOME, 0) && known;
}

/* Gives the caller's descriptor once it is admitted, and -1 otherwise. */
static int hear(door_t *door, caller_t *caller)
{
    ssize_t got = recv(caller->fd, (char *)&caller->knock + caller->received,
                       sizeof caller->knock - caller->received, MSG_DONTWAIT);

    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return -1;
    if (got <= 0)
        return socket_discard(release(door, caller));
    caller->received += (size_t)got;
    if (caller->received < sizeof caller->knock)
        return -1;
    int fd = release(door, caller);

    return answer(fd, &caller->knock, &door->secret, &door->refusals) ? fd : socket_discard(fd);
}

bool door_hear_knock(int fd, const secret_t *secret, int64_t deadline)
{
    knock_t knock;

    return socket_read(fd, &knock, sizeof knock, deadline) && answer(fd, &knock, secret, &(int){0});
}

static bool drop_oldest(door_t *door)
{
    for (unsigned i = 0; i < DOOR_CALLERS; i++) {
        caller_t *caller = &door->callers[(door->arrivals + i) % DOOR_CALLERS];

        if (caller->fd >= 0) {
            close(release(door, caller));
            return true;
        }
    }
    return false;
}

static tutti_status_t take_caller(door_t *door, int listener, int *admitted)
{
    int fd = socket_accept(listener);

    if (fd < 0 && (errno == EAGAIN || ((errno == EMFILE || errno == ENFILE) && drop_oldest(door))))
        return TUTTI_OK;
    if (fd < 0)
        return tutti_fail_errno(errno, "cannot accept a connection");
    unsigned place = door->arrivals++ % DOOR_CALLERS;
    caller_t *caller = &door->callers[place];

    if (caller->fd >= 0)
        close(release(door, caller));
    if (!watch(door, fd, place)) {
        socket_discard(fd);
        return tutti_fail_errno(errno, "cannot watch a connection");
    }
    *caller = (caller_t){.fd = fd};
    *admitted = hear(door, caller);
    return TUTTI_OK;
}

tutti_status_t door_admit(door_t *door, int *fd)
{
    struct epoll_event event;

    *fd = -1;
    if (epoll_wait(door->epoll, &event, 1, 0) != 1) /* epoll serves the ready in turn */
        return TUTTI_OK;
    if (event.data.u32 >= DOOR_CALLERS)
        return take_caller(door, door->listeners[event.data.u32 - DOOR_CALLERS], fd);
    *fd = hear(door, &door->callers[event.data.u32]);
    return TUTTI_OK;
}

bool door_present(int fd, const secret_t *secret, int64_t deadline)
{
    knock_t knock = {GREETING, *secret};

    if (socket_write(fd, &knock, sizeof knock, deadline))
        return true;
    if (errno == EPIPE)
        errno = ECONNRESET;
    return false;
}

bool door_read_answer(int fd, int64_t deadline)
{
    uint64_t word;

    if (!socket_read(fd, &word, sizeof word, deadline))
        return false;
    errno = word == REFUSAL ? EKEYREJECTED : EPROTO;
    return word == WELCOME;
}

int door_knock(const address_t *address, const secret_t *secret, int64_t deadline)
{
    int fd = socket_connect(address, deadline);

    if (fd < 0 || (door_present(fd, secret, deadline) && door_read_answer(fd, deadline)))
        return fd;
    return socket_discard(fd);
}
