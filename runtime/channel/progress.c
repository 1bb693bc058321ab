/* The keeper. While callers drive a connection it only glances at a flag. When they stop it drives
 * the connection itself, and soon parks it: it then sleeps on the transport's descriptor. */
#include <errno.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/thread.h"
#include "channel/network.h"

#define GLANCE (2 * MILLISECOND)
/* While a caller drives, each glance takes its core for a moment. */
#define RARE_GLANCE (10 * MILLISECOND)
#define PARK_AFTER (20 * MILLISECOND)
#define ADMISSION_PAUSE (50 * MILLISECOND)
/* An empty connection is kept for a while, since a new one costs far more than a channel does. */
#define LINGER (200 * MILLISECOND)

enum { ALARM, DOOR, OWN_POLLS, FIRST_POLLS = 64 };
enum { DRIVES_IN_A_ROW = 64 };

void keeper_wake(const tutti_network_t *network)
{
    if (network->alarm >= 0)
        eventfd_write(network->alarm, 1);
}

void keeper_summon(peer_connection_t *connection)
{
    connection->summoned = true;
    keeper_wake(connection->network);
}

/* Opening takes milliseconds, for which no caller is to wait. */
static void open_sending_context(peer_connection_t *connection)
{
    const tutti_network_t *network = connection->network;
    tutti_tl_traits_t traits;
    void *context;

    peer_connection_unlock(connection);
    tutti_status_t status = network_open_context(network, network->devices[connection->device].name,
                                                 SENDER, &traits, &context);
    peer_connection_lock(connection);
    if (status != TUTTI_OK) {
        notes_give_up(connection, status);
        return;
    }
    connection->context = context;
    notes_greet(connection, 0);
}

static void give_up_calling(peer_connection_t *connection, int error)
{
    tutti_status_t status = tutti_fail_errno(error, "cannot call %s", connection->peer);

    for (tutti_channel_t *at = LIST_FIRST(&connection->channels); at; at = LIST_NEXT(at, link))
        refuse_listener(&connection->line->address, &connection->line->secret, at->listener,
                        status);
    peer_connection_lose(connection, status);
}

static void tend_line(peer_connection_t *connection, int64_t now)
{
    connection_t *line = connection->line;

    if (line->state == LINE_RESTING && now >= line->due)
        connection_dial(line, now);
    else if (connection->polls[0].revents)
        notes_serve(connection, now);
    if (line->shortage && line->state == LINE_RESTING)
        give_up_calling(connection, line->shortage);
    else if (line->shortage)
        notes_give_up(connection, tutti_fail_errno(line->shortage, "cannot read what %s says",
                                                   connection->peer));
    else if (line->state == LINE_UNREACHABLE)
        peer_connection_lose(
            connection, tutti_fail(TUTTI_ERR_PEER_LOST, "%s is out of reach", connection->peer));
    else if (line->state >= LINE_CLOSED)
        peer_connection_lose(connection, tutti_fail(TUTTI_ERR_PEER_LOST, "%s has died or shut down",
                                                    connection->peer));
    else if (line->state == LINE_OPEN && connection->end == SENDER && !connection->context)
        open_sending_context(connection);
    if (line->state == LINE_RESTING)
        connection->due = line->due;
}

static void tend_transport(peer_connection_t *connection, bool roused, int64_t now)
{
    const tutti_tl_t *tl = connection->network->tl;
    bool was_parked = connection->parked, moved = true;

    connection->winding_down = channels_wind_down(connection);
    connection->parked = false;
    if (!connection->up)
        return;
    connection->due = now + GLANCE;

    bool parks = now - connection->attended_at >= PARK_AFTER;
    if (connection->attended_at == now && !connection->winding_down)
        return;
    /* The first sleep after arming is short, as tutti/tl.h asks. */
    if ((parks || connection->winding_down) && tl->arm)
        connection->polls[1] = (struct pollfd){tl->arm(connection->context), POLLIN, 0};

    int drives = 0;
    while (moved && drives++ < DRIVES_IN_A_ROW)
        moved = peer_connection_drive(connection, parks || connection->winding_down);
    connection->winding_down = channels_wind_down(connection);
    connection->parked = parks;
    if (drives > 1)
        connection->due = now;
    else if (roused) /* for nothing, as a descriptor that stays readable would do for ever */
        connection->polls[1].fd = -1;
    else if (parks && was_parked && connection->polls[1].fd >= 0)
        connection->due = TUTTI_FOREVER;
}

/* Only the sender ends a connection that works. A new hold is taken under the network's lock. */
static bool retire(peer_connection_t *connection, int64_t now)
{
    tutti_network_t *network = connection->network;

    if (connection->holds > 0 || (!connection->lost && !LIST_EMPTY(&connection->channels))) {
        connection->used_at = 0;
        return false;
    }
    if (!connection->lost && connection->end == RECEIVER)
        return false;
    if (connection->used_at == 0)
        connection->used_at = now;
    if (!connection->lost && now < connection->used_at + LINGER) {
        connection->due = MIN(connection->due, connection->used_at + LINGER);
        return false;
    }

    pthread_mutex_lock(&network->lock);
    bool unheld = connection->holds == 0;
    for (peer_connection_t **link = &network->connections; unheld && *link; link = &(*link)->next) {
        if (*link == connection) {
            *link = connection->next;
            break;
        }
    }
    pthread_mutex_unlock(&network->lock);
    return unheld;
}

static bool needs_tending(peer_connection_t *connection, int64_t now)
{
    bool called = atomic_exchange(&connection->summoned, false) || connection->polls[0].revents ||
                  connection->polls[1].revents;

    if (!called && now < connection->due)
        return false;
    if (!atomic_exchange(&connection->attended, false))
        return true;
    connection->attended_at = now;
    connection->due = now + RARE_GLANCE;
    return called || connection->winding_down;
}

/* Returns whether the connection lives on. */
static bool tend(peer_connection_t *connection)
{
    int64_t now = tutti_now();

    if (!needs_tending(connection, now))
        return true;

    bool roused = connection->polls[1].revents;
    peer_connection_lock(connection);
    connection->due = TUTTI_FOREVER;
    connection->polls[1] = (struct pollfd){.fd = -1};
    if (!connection->lost)
        tend_line(connection, now);
    tend_transport(connection, roused, now);
    connection->polls[0] = (struct pollfd){connection->lost ? -1 : connection->line->fd,
                                           connection_events(connection->line), 0};

    bool retired = retire(connection, now);
    peer_connection_unlock(connection);
    if (retired)
        peer_connection_destroy(connection);
    return !retired;
}

/* False: a caller waits who can be neither admitted nor refused. */
static bool admit(tutti_network_t *network)
{
    int fd;

    pthread_mutex_lock(&network->lock);
    tutti_status_t status = door_admit(network->door, &fd);
    if (fd >= 0) {
        connection_keep_alive(fd, setup_core(network->setup)->link_timeout);
        status = peer_connection_create(network, RECEIVER, fd) ? TUTTI_OK : out_of_memory();
    }
    pthread_mutex_unlock(&network->lock);
    if (status != TUTTI_OK && fd >= 0)
        refuse_caller(network, fd, status);
    return status == TUTTI_OK || fd >= 0 || refuse_next_caller(network, status);
}

typedef struct {
    tutti_network_t *network;
    struct pollfd *polls; /* `first_polls`, which need no allocation, until they are too few */
    size_t capacity;
    struct pollfd first_polls[FIRST_POLLS];
    int64_t due, admits_from;
    bool knocked;
} keeper_t;

/* Gives the first connection, behind which other threads change nothing. */
static peer_connection_t *list_own_polls(keeper_t *keeper, struct pollfd *polls)
{
    tutti_network_t *network = keeper->network;

    if (keeper->knocked && !admit(network))
        keeper->admits_from = deadline_after(ADMISSION_PAUSE);
    pthread_mutex_lock(&network->lock);

    bool pauses = tutti_now() < keeper->admits_from;
    keeper->due = pauses ? keeper->admits_from : TUTTI_FOREVER;
    polls[ALARM] = (struct pollfd){network->alarm, POLLIN, 0};
    polls[DOOR] =
        (struct pollfd){network->door && !pauses ? door_descriptor(network->door) : -1, POLLIN, 0};

    peer_connection_t *first = network->connections;
    pthread_mutex_unlock(&network->lock);
    return first;
}

static bool make_room(keeper_t *keeper, size_t count)
{
    if (count <= keeper->capacity)
        return true;

    struct pollfd *larger = calloc(2 * count, sizeof *larger);
    if (!larger)
        return false;
    memcpy(larger, keeper->polls, keeper->capacity * sizeof *larger);
    if (keeper->polls != keeper->first_polls)
        free(keeper->polls);
    keeper->polls = larger;
    keeper->capacity = 2 * count;
    return true;
}

/* One that cannot be watched would hang. */
static void give_up_watching(peer_connection_t *connection)
{
    peer_connection_lock(connection);
    if (!connection->lost && connection->end == SENDER && !connection->up)
        give_up_calling(connection, ENOMEM);
    else if (!connection->lost)
        notes_give_up(connection, out_of_memory());
    peer_connection_unlock(connection);
}

static void go_round(keeper_t *keeper)
{
    peer_connection_t *first = NULL;
    size_t count = OWN_POLLS;
    bool roomy = true;

    for (peer_connection_t *connection = list_own_polls(keeper, keeper->polls), *next; connection;
         connection = next) {
        next = connection->next;
        if (!tend(connection))
            continue;
        first = first ? first : connection;
        keeper->due = MIN(keeper->due, connection->due);
        if (!(roomy = roomy && make_room(keeper, count + 2))) {
            give_up_watching(connection);
            continue;
        }
        memcpy(&keeper->polls[count], connection->polls, sizeof connection->polls);
        count += 2;
    }

    struct pollfd *polls = keeper->polls;
    poll_until(polls, (int)count, keeper->due);
    if (polls[ALARM].revents)
        eventfd_read(polls[ALARM].fd, &(eventfd_t){0});
    keeper->knocked = polls[DOOR].revents;
    for (size_t at = OWN_POLLS; first && at < count; first = first->next, at += 2)
        memcpy(first->polls, &polls[at], sizeof first->polls);
}

static void *keep(void *network)
{
    keeper_t keeper = {.network = network, .polls = keeper.first_polls, .capacity = FIRST_POLLS};

    while (!keeper.network->stop)
        go_round(&keeper);
    if (keeper.polls != keeper.first_polls)
        free(keeper.polls);
    return NULL;
}

tutti_status_t keeper_start(tutti_network_t *network)
{
    if (network->alarm >= 0)
        return TUTTI_OK;
    network->alarm = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (network->alarm < 0)
        return tutti_fail_errno(errno, "cannot make an eventfd");

    tutti_status_t status = thread_start(&network->keeper, "tutti-channels", keep, network);
    if (status != TUTTI_OK)
        network->alarm = socket_discard(network->alarm);
    return status;
}

void keeper_stop(tutti_network_t *network)
{
    if (network->alarm < 0 || atomic_exchange(&network->stop, true))
        return;
    keeper_wake(network);
    pthread_join(network->keeper, NULL);
}
