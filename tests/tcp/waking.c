/* An end that sleeps as tutti/tl.h asks is woken for all its work. */
#include <dlfcn.h>
#include <sys/epoll.h>

#include "base/hash.h"
#include "group.h"

PROCESS_TEST(tcp_waking, a_stream_that_has_long_been_polled_still_wakes_a_sleeper)
{
    group_t group = GROUP(2, "encrypt=n");
    end_t *end = &group.ends[1];

    pass(group, 0, 1, 10);
    for (int i = 0; i < 1000; i++) {
        send_to(&group.ends[0], 1, 1, NULL, 0);
        for (tutti_transfer_t *recv = recv_from(end, 0, 1, NULL, 0); recv->status != TUTTI_OK;)
            end_progress(end, false);
    }

    struct pollfd watched = {end->tl->arm(end->context), POLLIN, 0};
    end_progress(end, false);
    EXPECT_EQUAL(poll(&watched, 1, 0), 0);
    send_to(&group.ends[0], 1, 1, NULL, 0);
    EXPECT_EQUAL(poll_until(&watched, 1, end->deadline), 1);
    group_close(group);
}

static _Thread_local end_t *late_caller;

/* That end's stream opens at the last moment before the set is read. */
int epoll_wait(int epfd, struct epoll_event *events, int maxevents, int timeout)
{
    static _Thread_local __typeof__(epoll_wait) *next;
    end_t *caller = late_caller;

    late_caller = NULL;
    if (caller) {
        send_to(caller, !caller->self, 1, NULL, 0);
        EXPECT_EQUAL(poll_until(&(struct pollfd){epfd, POLLIN, 0}, 1, caller->deadline), 1);
    }
    if (!next)
        next = dlsym(RTLD_NEXT, "epoll_wait");
    return next(epfd, events, maxevents, timeout);
}

PROCESS_TEST(tcp_waking, a_stream_that_opens_during_the_last_look_is_not_slept_on)
{
    group_t group = GROUP(2, NULL);
    end_t *end = &group.ends[1];
    struct pollfd watched = {end->tl->arm(end->context), POLLIN, 0};

    late_caller = &group.ends[0];
    EXPECT(end->tl->progress(end->context, true) || poll(&watched, 1, 0) == 1);
    EXPECT(!late_caller);
    group_close(group);
}

/* ---- Drawn traffic ---- */

enum { PLAYERS = 6, MESSAGES = 200, TAGS = 3, LONGEST = 2 * MIB + 5000 };

typedef struct {
    int from, to;
    uint64_t tag;
    size_t bytes;
    tutti_transfer_t *send, *recv;
} message_t;

typedef struct {
    group_t group;
    uint64_t state;
    char *data; /* each message starts at its own number */
    message_t messages[MESSAGES];
    int sent, posted, checked;
    struct pollfd sleepers[PLAYERS]; /* an end that is awake has -1 */
} play_t;

static int draw(play_t *play, int bound)
{
    play->state = hash_mix(play->state, 1);
    return (int)(hash_mix(play->state, 2) % (uint64_t)bound);
}

/* End 0 has more peers at once than it polls directly. */
static void draw_messages(play_t *play)
{
    static const int limits[] = {1, 100, 100, 3000, 9000, 20000, 100000, 300000};

    for (message_t *at = play->messages; at < play->messages + MESSAGES; at++) {
        at->to = draw(play, 2) ? 0 : draw(play, PLAYERS);
        at->from = draw(play, PLAYERS);
        at->tag = (uint64_t)draw(play, TAGS);
        at->bytes = draw(play, 70) ? draw(play, limits[draw(play, COUNT_OF(limits))]) : LONGEST;
    }
}

static void start_some(play_t *play)
{
    for (int count = draw(play, 12); count > 0 && play->sent < MESSAGES; count--, play->sent++) {
        message_t *at = &play->messages[play->sent];

        at->send = send_to(&play->group.ends[at->from], at->to, at->tag, play->data + play->sent,
                           at->bytes);
        play->sleepers[at->from].fd = -1;
    }
    for (int count = draw(play, 12); count > 0 && play->posted < MESSAGES; count--) {
        message_t *at = &play->messages[play->posted++];

        at->recv = recv_from(&play->group.ends[at->to], at->from, at->tag,
                             scratch_memory(at->bytes), at->bytes);
        play->sleepers[at->to].fd = -1;
    }
}

static void take_turn(play_t *play, int self)
{
    end_t *end = &play->group.ends[self];
    int descriptor = draw(play, 3) ? -1 : end->tl->arm(end->context);

    if (descriptor < 0 && draw(play, 8) == 0)
        end->tl->probe(end->context, TAGS);
    if (!end->tl->progress(end->context, draw(play, 4) == 0))
        play->sleepers[self].fd = descriptor;
}

/* Whether a message whose send and receive have both begun is still under way. */
static bool check_some(play_t *play)
{
    for (; play->checked < MIN(play->sent, play->posted); play->checked++) {
        const message_t *at = &play->messages[play->checked];

        if (at->send->status == TUTTI_IN_PROGRESS || at->recv->status == TUTTI_IN_PROGRESS)
            return true;
        EXPECT_OK(at->send->status ?: at->recv->status);
        EXPECT_EQUAL(at->recv->received, at->bytes);
        EXPECT(memcmp(at->recv->buffer, play->data + play->checked, at->bytes) == 0);
    }
    return false;
}

static void wake_some(play_t *play)
{
    bool all_sleep = true;

    for (int i = 0; i < PLAYERS; i++)
        all_sleep &= play->sleepers[i].fd >= 0;

    int woken = poll_until(play->sleepers, PLAYERS, all_sleep ? play->group.ends->deadline : 0);
    EXPECT_THAT(woken > 0 || !all_sleep, "all sleep on message %d", play->checked);
    for (int i = 0; i < PLAYERS; i++)
        if (play->sleepers[i].revents)
            play->sleepers[i].fd = -1;
}

static void play_round(uint64_t seed, char *data)
{
    play_t play = {GROUP(PLAYERS, seed & 1 ? "encrypt=n" : "encrypt=y",
                         seed & 2 ? "tl.tcp.striping=always" : NULL),
                   seed, .data = data};

    printf("seed %ju\n", (uintmax_t)seed);
    draw_messages(&play);
    for (int i = 0; i < PLAYERS; i++)
        play.sleepers[i] = (struct pollfd){-1, POLLIN, 0};
    while (play.checked < MESSAGES) {
        for (start_some(&play); check_some(&play);) {
            int self = draw(&play, PLAYERS);

            EXPECT_THAT(tutti_now() < play.group.ends->deadline, "message %d", play.checked);
            wake_some(&play);
            if (play.sleepers[self].fd < 0)
                take_turn(&play, self);
        }
    }
    group_close(play.group);
}

PROCESS_TEST(tcp_waking, drawn_traffic_ends_though_ends_sleep_whenever_they_may)
{
    uint64_t first = strtoull(getenv("TEST_SEED") ?: "0", NULL, 10);
    char *data = pattern(LONGEST + MESSAGES, 1);

    for (uint64_t seed = first; seed < first + (getenv("TEST_EVERYTHING") ? 40 : 4); seed++)
        play_round(seed, data);
}
