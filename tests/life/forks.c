/* A fork at any moment of another thread's work leaves a child that can make teams, and that can
 * neither use its parent's nor harm them. */
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <tutti/component.h>
#include <tutti/fork.h>
#include <tutti/mc.h>
#include <unistd.h>

#include "faults/failing.h"

enum { FORKS = 40, CHILD_SECONDS = 20, SEED = 14 };

typedef struct {
    void (*work)(void);
    int processes, forks; /* the loader is busy only in a process's first moments */
    const char *const *environment;
} activity_t;

static atomic_bool stop;

static tutti_team_t *make_team(void)
{
    tutti_team_t *team;
    tutti_id_t id;

    EXPECT_OK(tutti_id_create(&id));
    EXPECT_OK(tutti_team_create(NULL, &id, 0, 1, &team));
    return team;
}

static void use_a_team(void)
{
    tutti_team_t *team = make_team();
    void *memory;

    EXPECT_OK(tutti_mem_alloc(team, sizeof(int), &memory));
    EXPECT_OK(tutti_allreduce(team, memory, memory, 1, TUTTI_INT32, TUTTI_SUM));
    EXPECT_OK(tutti_mem_free(team, memory));
    EXPECT_OK(tutti_team_destroy(team));
}

/* Each look at the ids polls every one that is open. */
static void make_ids(void)
{
    tutti_id_t ids[64];

    for (int i = 0; i < 64; i++)
        EXPECT_OK(tutti_id_create(&ids[i]));
    for (int i = 0; i < 64; i++)
        EXPECT_OK(tutti_id_destroy(&ids[i]));
}

/* Calls ask the dynamic linker whether a device's driver has been loaded. */
static void make_calls(void)
{
    tutti_team_t *team = make_team();

    for (int value = 0; !stop;)
        EXPECT_OK(tutti_allreduce(team, &value, &value, 1, TUTTI_INT32, TUTTI_SUM));
    EXPECT_OK(tutti_team_destroy(team));
}

/* This spends most of its time under the dynamic linker's lock. */
static void watch_libraries(void)
{
    static tutti_library_watch_t watch;

    tutti_watch_libraries(&watch, NULL, 0);
}

static void *keep_busy(void *activity)
{
    while (!stop)
        ((const activity_t *)activity)->work();
    return NULL;
}

/* UCX cannot run in a child of a process that was using it, and must say so. */
static bool is_refused(void)
{
    tutti_team_t *team;
    tutti_id_t id;

    EXPECT_OK(tutti_id_create(&id));
    return tutti_team_create(NULL, &id, 0, 1, &team) != TUTTI_OK &&
           strstr(tutti_last_error(), "forked from one that was using UCX");
}

static unsigned seed;

static void fork_beside_a_thread(int rank, int size, void *argument)
{
    const activity_t *activity = argument;
    pthread_t thread;

    (void)rank, (void)size;
    EXPECT_EQUAL(pthread_create(&thread, NULL, keep_busy, argument), 0);
    for (int i = 0, status; i < activity->forks; i++) {
        usleep((useconds_t)rand_r(&seed) % 2000);

        pid_t child = fork();
        if (child == 0) {
            alarm(CHILD_SECONDS);
            if (!activity->environment || !is_refused())
                use_a_team();
            _exit(0);
        }
        EXPECT_EQUAL(waitpid(child, &status, 0), child);
        EXPECT_THAT(status == 0, "child %d ended with status %#x; 0xe is a hang", i, status);
    }
    stop = true;
    pthread_join(thread, NULL);
}

/* The misspelt setting makes every id and team look for its warning among the earlier ones. */
static void run(activity_t activity)
{
    if (SANITIZED)
        test_skip("a sanitizer's own locks do not survive a fork beside a thread");
    for (int i = 0; i < activity.processes; i++) {
        seed = SEED + (unsigned)i;
        run_ranks(1, fork_beside_a_thread, &activity,
                  activity.environment ?: STRINGS("TUTTI_TLS=self,shm", "TUTTI_TIMEOT=1"));
    }
}

TEST(fork_beside_a_thread, that_loads_modules)
{
    run((activity_t){use_a_team, .processes = 10, .forks = 2});
}

TEST(fork_beside_a_thread, that_makes_teams)
{
    run((activity_t){use_a_team, .processes = 1, .forks = FORKS});
}

TEST(fork_beside_a_thread, that_makes_ids)
{
    run((activity_t){make_ids, .processes = 1, .forks = FORKS});
}

TEST(fork_beside_a_thread, that_makes_calls)
{
    run((activity_t){make_calls, .processes = 1, .forks = FORKS});
}

TEST(fork_beside_a_thread, that_watches_for_libraries)
{
    run((activity_t){watch_libraries, .processes = 1, .forks = FORKS / 2});
}

/* Without tl/self, even a team of one opens the transport. */
TRANSPORT_TEST(fork_beside_a_thread, that_starts_a_transport)
{
    const char *filter = strchr(*(const char *const *)environment, ',') + 1;

    run((activity_t){use_a_team, 1, FORKS / 4,
                     STRINGS(scratch_text("TUTTI_TLS=%s", filter), "TUTTI_IFACE=lo",
                             ((const char *const *)environment)[2])});
}

static void *stay(void *argument)
{
    pause();
    return argument;
}

static void fork_after_a_team(int rank, int size, void *has_thread)
{
    int status = -1;

    (void)rank, (void)size;
    use_a_team();
    EXPECT(!has_thread || pthread_create(&(pthread_t){0}, NULL, stay, NULL) == 0);

    pid_t child = fork();
    if (child == 0 && has_thread && strstr(getenv("TUTTI_TLS") ?: "", "ucx"))
        _exit(!is_refused());
    if (child == 0) {
        use_a_team();
        _exit(0);
    }
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
}

TRANSPORT_TEST(fork_after_a_transport, leaves_it_usable_unless_ucx_had_other_threads_beside_it)
{
    const char *filter = strchr(*(const char *const *)environment, ',') + 1;

    if (SANITIZED)
        test_skip("a sanitizer has threads of its own, and lets no such child start one");
    for (int has_thread = 0; has_thread < 2; has_thread++)
        run_ranks(1, fork_after_a_team, has_thread ? "thread" : NULL,
                  .environment = STRINGS(scratch_text("TUTTI_TLS=%s", filter), "TUTTI_IFACE=lo",
                                         ((const char *const *)environment)[2]));
}

/* ---- Hooks ---- */

static pthread_mutex_t caller_lock = PTHREAD_MUTEX_INITIALIZER;
static char events[16];

#define NOTES(name, letter)                                                                        \
    static void name(void)                                                                         \
    {                                                                                              \
        events[strlen(events)] = letter;                                                           \
    }
NOTES(before_caller, 'A')
NOTES(before_component, 'B')
NOTES(after_component, 'b')
NOTES(after_caller, 'a')

static void expect_fork_runs(const char *wanted)
{
    int status;

    memset(events, 0, sizeof events);

    pid_t child = fork();
    if (child == 0)
        _exit(strcmp(events, wanted) != 0);
    EXPECT_TEXT(events, wanted);
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
}

static void fork_with_hooks(int rank, int size, void *argument)
{
    static tutti_fork_hook_t caller = {&caller_lock, before_caller, after_caller,
                                       .in_child = after_caller},
                             component = {NULL, before_component, after_component,
                                          .in_child = after_component};

    (void)rank, (void)size, (void)argument;
    tutti_fork_add_hook(TUTTI_FORK_CALLER, &caller);
    tutti_fork_add_hook(TUTTI_FORK_COMPONENT, &component);
    expect_fork_runs("ABba");
    EXPECT_EQUAL(pthread_mutex_trylock(&caller_lock), 0);
    expect_fork_runs("Bb");
    EXPECT_EQUAL(pthread_mutex_trylock(&caller_lock), EBUSY);
}

TEST(fork_hooks, nest_in_their_order_and_pass_over_a_lock_that_never_comes)
{
    run_ranks(1, fork_with_hooks);
}

static void use_in_a_child(int rank, int size, void *argument)
{
    tutti_team_t *other;
    int status;

    (void)size;
    (void)argument;
    exercise_all(tutti_world(), 10);

    pid_t child = fork();
    if (child == 0) {
        EXPECT_ERROR(tutti_barrier(tutti_world()), TUTTI_ERR_STATE, "forked");
        EXPECT_STATUS(tutti_send(tutti_world(), NULL, 0, TUTTI_INT8, rank, 0), TUTTI_ERR_STATE);
        EXPECT_STATUS(tutti_team_abort(tutti_world()), TUTTI_ERR_STATE);
        EXPECT_STATUS(tutti_team_split(tutti_world(), 0, 0, &other), TUTTI_ERR_STATE);
        EXPECT_STATUS(tutti_team_shrink(tutti_world(), &other), TUTTI_ERR_STATE);
        EXPECT_STATUS(tutti_finalize(), TUTTI_ERR_STATE);
        (SANITIZED ? _exit : exit)(0); /* a leak check would miss the parent's other threads */
    }
    EXPECT_EQUAL(waitpid(child, &status, 0), child);
    EXPECT_EQUAL(status, 0);
    poll(NULL, 0, 150);
    exercise_all(tutti_world(), 50000);
}

TRANSPORT_TEST(fork, a_child_cannot_use_a_team_nor_harm_it)
{
    run_world(3, use_in_a_child, .environment = environment);
}
