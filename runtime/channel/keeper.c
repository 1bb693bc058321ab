/* The keeper. While callers drive a trunk it only glances at a flag. When they stop it drives the
 * trunk itself, and soon parks it: it then sleeps on the transport's descriptor. */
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
/* An empty trunk is kept for a while, since a new one costs far more than a channel does. */
#define LINGER (200 * MILLISECOND)

enum { ALARM, DOOR, OWN_POLLS, FIRST_POLLS = 64 };
enum { DRIVES_IN_A_ROW = 64 };

void keeper_wake(const tutti_network_t *network)
{
    if (network->alarm >= 0)
        eventfd_write(network->alarm, 1);
}

void keeper_summon(trunk_t *trunk)
{
    trunk->summoned = true;
    keeper_wake(trunk->network);
}

/* Opening takes milliseconds, for which no caller is to wait. */
static void open_sending_context(trunk_t *trunk)
{
    const tutti_network_t *network = trunk->network;
    tutti_tl_traits_t traits;
    void *context;

    trunk_unlock(trunk);
    tutti_status_t status = network_open_context(network, network->devices[trunk->device].name,
                                                 SENDER, &traits, &context);
    trunk_lock(trunk);
    if (status != TUTTI_OK) {
        notes_give_up(trunk, status);
        return;
    }
    trunk->context = context;
    notes_greet(trunk, 0);
}

static void give_up_calling(trunk_t *trunk, int error)
{
    tutti_status_t status = tutti_fail_errno(error, "cannot call %s", trunk->peer);

    for (tutti_channel_t *at = LIST_FIRST(&trunk->channels); at; at = LIST_NEXT(at, link))
        refuse_listener(&trunk->line->address, &trunk->line->secret, at->listener, status);
    trunk_lose(trunk, status);
}

static void tend_line(trunk_t *trunk, int64_t now)
{
    connection_t *line = trunk->line;

    if (line->state == LINE_RESTING && now >= line->due)
        connection_dial(line, now);
    else if (trunk->polls[0].revents)
        notes_serve(trunk, now);
    if (line->shortage && line->state == LINE_RESTING)
        give_up_calling(trunk, line->shortage);
    else if (line->shortage)
        notes_give_up(trunk,
                      tutti_fail_errno(line->shortage, "cannot read what %s says", trunk->peer));
    else if (line->state == LINE_UNREACHABLE)
        trunk_lose(trunk, tutti_fail(TUTTI_ERR_PEER_LOST, "%s is out of reach", trunk->peer));
    else if (line->state >= LINE_CLOSED)
        trunk_lose(trunk, tutti_fail(TUTTI_ERR_PEER_LOST, "%s has died or shut down", trunk->peer));
    else if (line->state == LINE_OPEN && trunk->end == SENDER && !trunk->context)
        open_sending_context(trunk);
    if (line->state == LINE_RESTING)
        trunk->due = line->due;
}

static void tend_transport(trunk_t *trunk, bool roused, int64_t now)
{
    const tutti_tl_t *tl = trunk->network->tl;
    bool was_parked = trunk->parked, moved = true;

    trunk->winding_down = channels_wind_down(trunk);
    trunk->parked = false;
    if (!trunk->up)
        return;
    trunk->due = now + GLANCE;

    bool parks = now - trunk->attended_at >= PARK_AFTER;
    if (trunk->attended_at == now && !trunk->winding_down)
        return;
    /* The first sleep after arming is short, as tutti/tl.h asks. */
    if ((parks || trunk->winding_down) && tl->arm)
        trunk->polls[1] = (struct pollfd){tl->arm(trunk->context), POLLIN, 0};

    int drives = 0;
    while (moved && drives++ < DRIVES_IN_A_ROW)
        moved = trunk_drive(trunk, parks || trunk->winding_down);
    trunk->winding_down = channels_wind_down(trunk);
    trunk->parked = parks;
    if (drives > 1)
        trunk->due = now;
    else if (roused) /* for nothing, as a descriptor that stays readable would do for ever */
        trunk->polls[1].fd = -1;
    else if (parks && was_parked && trunk->polls[1].fd >= 0)
        trunk->due = TUTTI_FOREVER;
}

/* Only the sender ends a trunk that works. A new hold is taken under the network's lock. */
static bool retire(trunk_t *trunk, int64_t now)
{
    tutti_network_t *network = trunk->network;

    if (trunk->holds > 0 || (!trunk->lost && !LIST_EMPTY(&trunk->channels))) {
        trunk->used_at = 0;
        return false;
    }
    if (!trunk->lost && trunk->end == RECEIVER)
        return false;
    if (trunk->used_at == 0)
        trunk->used_at = now;
    if (!trunk->lost && now < trunk->used_at + LINGER) {
        trunk->due = MIN(trunk->due, trunk->used_at + LINGER);
        return false;
    }

    pthread_mutex_lock(&network->lock);
    bool unheld = trunk->holds == 0;
    for (trunk_t **link = &network->trunks; unheld && *link; link = &(*link)->next) {
        if (*link == trunk) {
            *link = trunk->next;
            break;
        }
    }
    pthread_mutex_unlock(&network->lock);
    return unheld;
}

static bool needs_tending(trunk_t *trunk, int64_t now)
{
    bool called = atomic_exchange(&trunk->summoned, false) || trunk->polls[0].revents ||
                  trunk->polls[1].revents;

    if (!called && now < trunk->due)
        return false;
    if (!atomic_exchange(&trunk->attended, false))
        return true;
    trunk->attended_at = now;
    trunk->due = now + RARE_GLANCE;
    return called || trunk->winding_down;
}

/* Returns whether the trunk lives on. */
static bool tend(trunk_t *trunk)
{
    int64_t now = tutti_now();

    if (!needs_tending(trunk, now))
        return true;

    bool roused = trunk->polls[1].revents;
    trunk_lock(trunk);
    trunk->due = TUTTI_FOREVER;
    trunk->polls[1] = (struct pollfd){.fd = -1};
    if (!trunk->lost)
        tend_line(trunk, now);
    tend_transport(trunk, roused, now);
    trunk->polls[0] =
        (struct pollfd){trunk->lost ? -1 : trunk->line->fd, connection_events(trunk->line), 0};

    bool retired = retire(trunk, now);
    trunk_unlock(trunk);
    if (retired)
        trunk_destroy(trunk);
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
        status = trunk_create(network, RECEIVER, fd) ? TUTTI_OK : out_of_memory();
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

/* Gives the first trunk, behind which other threads change nothing. */
static trunk_t *list_own_polls(keeper_t *keeper, struct pollfd *polls)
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

    trunk_t *first = network->trunks;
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
static void give_up_watching(trunk_t *trunk)
{
    trunk_lock(trunk);
    if (!trunk->lost && trunk->end == SENDER && !trunk->up)
        give_up_calling(trunk, ENOMEM);
    else if (!trunk->lost)
        notes_give_up(trunk, out_of_memory());
    trunk_unlock(trunk);
}

static void go_round(keeper_t *keeper)
{
    trunk_t *first = NULL;
    size_t count = OWN_POLLS;
    bool roomy = true;

    for (trunk_t *trunk = list_own_polls(keeper, keeper->polls), *next; trunk; trunk = next) {
        next = trunk->next;
        if (!tend(trunk))
            continue;
        first = first ? first : trunk;
        keeper->due = MIN(keeper->due, trunk->due);
        if (!(roomy = roomy && make_room(keeper, count + 2))) {
            give_up_watching(trunk);
            continue;
        }
        memcpy(&keeper->polls[count], trunk->polls, sizeof trunk->polls);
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
