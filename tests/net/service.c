/* The service thread: its life, slow callbacks, forks, and that teams and channels share it. */
#include "net/service.h"

#include <glob.h>
#include <sys/wait.h>
#include <tutti/channel.h>
#include <unistd.h>

#include "base/clock.h"
#include "harness/harness.h"

/* The ranks' deadline bounds it. */
#define AWAIT(condition)                                                                           \
    while (!(condition))                                                                           \
    usleep(200)

static int count_threads_named(const char *prefix)
{
    glob_t paths;
    int count = 0;

    EXPECT_EQUAL(glob("/proc/self/task/*/comm", 0, NULL, &paths), 0);
    for (size_t i = 0; i < paths.gl_pathc; i++) {
        FILE *file = fopen(paths.gl_pathv[i], "re"); /* the thread may have just ended */
        char name[32] = "";

        count +=
            file && fgets(name, sizeof name, file) && strncmp(name, prefix, strlen(prefix)) == 0;
        if (file)
            fclose(file);
    }
    globfree(&paths);
    return count;
}

static atomic_int begun, ended;

static void work_slowly(watcher_t *watcher)
{
    (void)watcher;
    begun++;
    usleep(30 * 1000);
    ended++;
}

static void remove_self(watcher_t *watcher)
{
    service_remove(watcher);
    ended++;
}

static void come_and_go(int rank, int size, void *argument)
{
    watcher_t slow = WATCHER(work_slowly), brief = WATCHER(remove_self);
    int descriptors = count_descriptors();

    (void)rank, (void)size, (void)argument;
    EXPECT_OK(service_add(&brief));
    service_trigger(&brief);
    AWAIT(ended == 1);
    EXPECT_OK(service_add(&slow));
    EXPECT_EQUAL(count_threads_named("tutti-"), 1);
    service_trigger(&slow);
    AWAIT(begun == 1);
    service_remove(&slow);
    EXPECT_EQUAL(ended, 2);
    EXPECT_EQUAL(count_descriptors(), descriptors);
    AWAIT(count_threads_named("tutti-") == 0);
}

TEST(service, removes_a_watcher_after_its_callback_and_ends_with_the_last)
{
    run_ranks(1, come_and_go);
}

enum { SLOW_WATCHERS = 5 };

static watcher_t slow_watchers[SLOW_WATCHERS];
static int quick_calls, quick_calls_seen;

static void block_once(watcher_t *watcher)
{
    if (!service_may_block(watcher))
        return;
    EXPECT_THAT(quick_calls > quick_calls_seen, "two slow callbacks ran with nothing between");
    quick_calls_seen = quick_calls;
    usleep(3 * 1000);
    ended++;
}

/* It has all the slow ones fire in one turn. */
static void work_quickly(watcher_t *watcher)
{
    (void)watcher;
    for (int i = 0; quick_calls == 0 && i < SLOW_WATCHERS; i++)
        service_trigger(&slow_watchers[i]);
    quick_calls++;
}

static void block_in_turn(int rank, int size, void *argument)
{
    watcher_t quick = WATCHER(work_quickly);

    (void)rank, (void)size, (void)argument;
    for (int i = 0; i < SLOW_WATCHERS; i++) {
        slow_watchers[i] = WATCHER(block_once);
        EXPECT_OK(service_add(&slow_watchers[i]));
    }
    quick.due = 0;
    EXPECT_OK(service_add(&quick));
    AWAIT(ended == SLOW_WATCHERS);
    service_remove(&quick);
    for (int i = 0; i < SLOW_WATCHERS; i++)
        service_remove(&slow_watchers[i]);
}

TEST(service, serves_all_others_between_two_slow_callbacks)
{
    run_ranks(1, block_in_turn);
}

static void ask_but_never_block(watcher_t *watcher)
{
    service_may_block(watcher);
}

static void block_if_allowed(watcher_t *watcher)
{
    ended += service_may_block(watcher);
}

/* The last to be added is called first. */
static void wait_behind_a_quick_one(int rank, int size, void *argument)
{
    watcher_t slow = WATCHER(block_if_allowed), quick = WATCHER(ask_but_never_block);

    (void)rank, (void)size, (void)argument;
    quick.due = 0;
    EXPECT_OK(service_add(&slow));
    EXPECT_OK(service_add(&quick));
    service_trigger(&slow);
    AWAIT(ended == 1);
    service_remove(&quick);
    service_remove(&slow);
}

TEST(service, keeps_no_callback_waiting_for_one_that_turns_out_to_be_quick)
{
    run_ranks(1, wait_behind_a_quick_one);
}

static void fork_beside_a_callback(int rank, int size, void *argument)
{
    watcher_t slow = WATCHER(work_slowly), own = WATCHER(work_slowly);
    int descriptors = count_descriptors(), status;

    (void)rank, (void)size, (void)argument;
    slow.due = 0;
    EXPECT_OK(service_add(&slow));
    AWAIT(begun > ended);

    pid_t child = fork();
    int so_far = ended;

    if (child == 0) {
        EXPECT_EQUAL(begun, so_far);
        EXPECT_EQUAL(count_descriptors(), descriptors);
        if (SANITIZED) /* it lets no such child start a thread */
            _exit(EXIT_SUCCESS);
        EXPECT_OK(service_add(&own));
        service_trigger(&own);
        AWAIT(ended > so_far);
        service_remove(&own);
        EXPECT_EQUAL(ended, so_far + 1);
        _exit(EXIT_SUCCESS);
    }
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
    AWAIT(ended > so_far);
    service_remove(&slow);
}

TEST(service, lets_a_fork_fall_between_its_turns_and_starts_afresh_in_the_child)
{
    run_ranks(1, fork_beside_a_callback);
}

/* Rank 0 sends on it, and rank 1 receives. */
static tutti_channel_t *open_channel(tutti_network_t *network, int rank)
{
    tutti_listener_t *listener;
    tutti_channel_t *channel;
    tutti_ticket_t ticket;
    tutti_status_t status;

    EXPECT_OK(tutti_listener_open(network, 0, &ticket, &listener));
    EXPECT_OK(tutti_bcast(tutti_world(), &ticket, sizeof ticket, TUTTI_UINT8, 1));
    if (rank == 0)
        EXPECT_OK(tutti_channel_connect(network, 0, &ticket, &channel));
    AWAIT((status = rank == 0 ? tutti_channel_ready(channel)
                              : tutti_listener_accept(listener, &channel)) != TUTTI_IN_PROGRESS);
    EXPECT_OK(status);
    tutti_listener_close(listener);
    return channel;
}

/* Rank 0's team outlives its networks, and rank 1's networks its team. */
static void use_teams_and_channels(int rank, int size, void *argument)
{
    tutti_network_t *networks[2];
    tutti_channel_t *channels[2];

    (void)size, (void)argument;
    EXPECT_OK(tutti_init(NULL));
    for (int i = 0; i < 2; i++) {
        EXPECT_OK(tutti_network_open(NULL, &networks[i]));
        channels[i] = open_channel(networks[i], rank);
    }
    EXPECT_EQUAL(count_threads_named("tutti-control"), 1);
    EXPECT_EQUAL(count_threads_named("tutti-service"), 1);
    EXPECT_EQUAL(count_threads_named("tutti-"), 2);
    ranks_meet();
    if (rank == 1)
        EXPECT_OK(tutti_finalize());
    for (int i = 0; i < 2; i++) {
        EXPECT_EQUAL(count_threads_named("tutti-service"), 1);
        tutti_channel_close(channels[i]);
        tutti_network_close(networks[i]);
    }
    if (rank == 0) {
        EXPECT_EQUAL(count_threads_named("tutti-service"), 1);
        EXPECT_OK(tutti_finalize());
    }
    AWAIT(count_threads_named("tutti-") == 0);
}

TEST(service, and_control_are_the_only_threads_of_teams_and_channels)
{
    if (access(MODULE_DIR "/lazy_tl_ofi.so", F_OK) != 0)
        test_skip("tl/ofi is not built");
    run_ranks(2, use_teams_and_channels, .placement = "01",
              .environment = STRINGS("TUTTI_TLS=self,ofi"));
}
