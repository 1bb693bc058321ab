/* Teams that grow. The first processes of a job are the members, and the others are newcomers. */
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "harness/exercise.h"
#include "harness/hosts.h"

static struct {
    tutti_id_t first, id;
    _Atomic pid_t pids[64];
    _Atomic int arrived;
} * shared;

static int members;
static bool is_public;

#define run_growing(members_, size, ...)                                                           \
    (members = (members_), shared = scratch_shared(sizeof *shared), run_ranks(size, __VA_ARGS__))

/* NULL on a newcomer. All then have the id, and each other's pids. */
static tutti_team_t *begin(int rank)
{
    tutti_team_t *team = NULL;

    shared->pids[rank] = getpid();
    if (rank == 0) {
        EXPECT_OK(tutti_id_create(&shared->first));
        EXPECT_OK(is_public ? tutti_id_create_public(NULL, NULL, &shared->id)
                            : tutti_id_create(&shared->id));
    }
    ranks_meet();
    if (rank < members)
        EXPECT_OK(tutti_team_create(NULL, &shared->first, rank, members, &team));
    return team;
}

static void await_waiting(tutti_team_t *team, int wanted)
{
    for (int count = -1; count != wanted; poll(NULL, 0, 1))
        EXPECT_OK(tutti_team_waiting(team, &shared->id, &count));
}

static tutti_status_t join_with(const char *setting, tutti_team_t **team)
{
    tutti_config_t config = TUTTI_CONFIG_INIT;

    config.settings = STRINGS(setting);
    return tutti_team_join(&config, &shared->id, team);
}

static void use_and_destroy(tutti_team_t *team)
{
    if (!team)
        return;
    exercise_all(team, 100);
    EXPECT_OK(tutti_team_destroy(team));
}

static void grow_once(int rank, int size, void *argument)
{
    int descriptors = count_descriptors(), threads = count_threads();
    tutti_team_t *team = begin(rank), *larger;

    (void)argument;
    EXPECT_OK(team ? tutti_team_grow(team, rank == 0 ? &shared->id : NULL, size - members, &larger)
                   : tutti_team_join(NULL, &shared->id, &larger));
    EXPECT_EQUAL(tutti_team_size(larger), size);
    EXPECT(team ? tutti_team_rank(larger) == rank : tutti_team_rank(larger) >= members);
    exercise_all(larger, 5000);
    use_and_destroy(team);
    use_and_destroy(larger);
    EXPECT_EQUAL(count_descriptors(), descriptors);
    EXPECT_EQUAL(count_threads(), threads);
}

TEST(grow, members_keep_their_ranks_and_the_old_team_stays_usable)
{
    run_growing(1, 2, grow_once);
    run_growing(3, 5, grow_once);
    run_growing(2, 2, grow_once);
}

TEST(grow, by_more_than_hang_from_rank_0)
{
    run_growing(2, 36, grow_once, .deadline = 120);
}

TEST(grow, from_one_host_to_several)
{
    const hosts_t *hosts = hosts_make(3, AF_INET);

    run_growing(2, 4, grow_once, .hosts = hosts, .placement = "0012");
    run_growing(2, 3, grow_once, .hosts = hosts, .placement = "010");
    is_public = true;
    run_growing(2, 3, grow_once, .hosts = hosts, .placement = "012");
    is_public = false;
}

/* A message is under way all through the grow, and rank 1 later makes one call too few. */
static void grow_world(int rank, int size, void *argument)
{
    tutti_call_t message = {sizeof message, TUTTI_RECV, TUTTI_INT32, .dst = &(int){0}, .count = 1};
    tutti_team_t *larger;
    tutti_request_t *request = NULL;

    (void)argument;
    begin(rank);
    if (rank == size - 1) {
        EXPECT_OK(tutti_team_join(NULL, &shared->id, &larger));
        use_and_destroy(larger);
        return;
    }
    EXPECT(setenv("TUTTI_SIZE", "2", 1) == 0);
    join_world();
    if (rank == 1)
        EXPECT_OK(tutti_post(tutti_world(), &message, &request));
    EXPECT_OK(tutti_team_grow(tutti_world(), &shared->id, 1, &larger));
    if (rank == 0) {
        EXPECT_OK(tutti_send(tutti_world(), &(int){7}, 1, TUTTI_INT32, 1, 0));
        EXPECT_OK(tutti_bcast(tutti_world(), &(int){0}, 1, TUTTI_INT32, 0));
    } else {
        EXPECT_OK(tutti_request_wait(request));
        EXPECT_EQUAL(*(int *)message.dst, 7);
        tutti_request_free(request);
    }
    use_and_destroy(larger);
    shared->arrived += tutti_finalize() == TUTTI_ERR_MISMATCH;
}

TEST(grow, the_world_keeps_its_requests_and_its_check_of_the_last_calls)
{
    run_growing(0, 3, grow_world);
    EXPECT(shared->arrived > 0);
}

/* Ranks 2 and 3 come in that order, and are taken one by one. */
static void take_in_turn(int rank, int size, void *argument)
{
    tutti_team_t *team = begin(rank), *larger;
    int count;

    (void)argument;
    if (team) {
        EXPECT_OK(tutti_team_waiting(team, &shared->id, &count));
        EXPECT_EQUAL(count, 0);
    }
    for (int next = members; next < size; next++) {
        if (team)
            await_waiting(team, next - members);
        if (rank == 0)
            shared->arrived = next;
    }
    if (team) {
        await_waiting(team, 2);
    } else {
        while (shared->arrived < rank)
            poll(NULL, 0, 1);
        EXPECT_OK(tutti_team_join(NULL, &shared->id, &team));
        EXPECT_EQUAL(tutti_team_rank(team), rank);
    }
    while (tutti_team_size(team) < size) {
        EXPECT_OK(tutti_team_waiting(team, &shared->id, &count));
        EXPECT_EQUAL(count, size - tutti_team_size(team));
        EXPECT_OK(tutti_team_grow(team, &shared->id, 1, &larger));
        EXPECT_OK(tutti_team_destroy(team));
        team = larger;
    }
    use_and_destroy(team);
}

TEST(grow, counts_those_that_wait_and_takes_them_in_order_at_one_id)
{
    run_growing(2, 4, take_in_turn);
}

typedef struct {
    const char *setting; /* the first newcomer's */
    int signal;          /* that it gets once it is counted */
    tutti_status_t status, own_status;
    const char *text, *own_text;
} bad_newcomer_t;

static void expect_refusal(const bad_newcomer_t *bad)
{
    tutti_team_t *none;

    if (bad->own_text || bad->signal)
        EXPECT_ERROR(join_with(bad->setting, &none), bad->own_status, bad->own_text ?: "");
    EXPECT(!bad->own_text || !none);
}

/* The members go on, and then take in a good newcomer at the same id. */
static void meet_bad(int rank, int size, void *argument)
{
    const bad_newcomer_t *bad = argument;
    tutti_team_t *team = begin(rank), *larger = team;

    if (rank == members) {
        expect_refusal(bad);
        return;
    }
    if (team && bad->signal) {
        await_waiting(team, 1);
        if (rank == 0)
            EXPECT(kill(shared->pids[members], bad->signal) == 0);
    }
    if (team) {
        EXPECT_ERROR(tutti_team_grow(team, &shared->id, 1, &larger), bad->status, bad->text);
        EXPECT(!larger);
        if (rank == 0 && bad->signal == SIGSTOP)
            EXPECT(kill(shared->pids[members], SIGKILL) == 0);
        exercise_all(team, 100);
        shared->arrived++;
        await_waiting(team, 1);
    }
    while (shared->arrived < members)
        poll(NULL, 0, 1);
    EXPECT_OK(team ? tutti_team_grow(team, &shared->id, 1, &larger)
                   : tutti_team_join(NULL, &shared->id, &larger));
    EXPECT_EQUAL(tutti_team_size(larger), size - 1);
    use_and_destroy(team);
    use_and_destroy(larger);
}

TEST(grow, a_newcomer_with_other_settings_harms_nobody)
{
    const char *text = "disagree on TUTTI_REPRODUCIBLE: it is \"yes\" on the newcomer";

    run_growing(
        2, 4, meet_bad,
        &(bad_newcomer_t){"reproducible=y", 0, TUTTI_ERR_CONFIG, TUTTI_ERR_CONFIG, text, text});
}

TEST(grow, a_newcomer_with_another_key_harms_nobody)
{
    bad_newcomer_t bad = {"token_file=/proc/version",
                          0,
                          TUTTI_ERR_CONFIG,
                          TUTTI_ERR_CONFIG,
                          "a caller had another TUTTI_TOKEN",
                          "this newcomer and rank 0 share no secret"};

    run_growing(2, 4, meet_bad, &bad);
}

TEST(grow, a_newcomer_that_dies_harms_nobody)
{
    bad_newcomer_t bad = {NULL, SIGKILL, TUTTI_ERR_PEER_LOST, .text = "a newcomer (pid"};

    run_growing(3, 5, meet_bad, &bad, .may_die = 1 << 3);
}

static void die_unseen(int rank, int size, void *argument)
{
    tutti_team_t *team = begin(rank), *larger;

    (void)size, (void)argument;
    if (!team) {
        EXPECT(setenv("TUTTI_TIMEOUT", "2.2", 1) == 0 && setenv("TUTTI_LINK_TIMEOUT", "2", 1) == 0);
        EXPECT_ERROR(tutti_team_join(NULL, &shared->id, &larger), TUTTI_ERR_TIMEOUT,
                     "the members have not asked");
        ranks_meet();
        return;
    }
    ranks_meet();
    EXPECT_ERROR(tutti_team_grow(team, &shared->id, 1, &larger), TUTTI_ERR_PEER_LOST,
                 "a newcomer has died or given up");
    use_and_destroy(team);
}

TEST(grow, a_newcomer_that_is_gone_before_the_first_call_is_not_waited_for)
{
    run_growing(2, 3, die_unseen);
    run_growing(2, 3, die_unseen, .hosts = hosts_make(2, AF_INET), .placement = "001");
}

static void lose_host(int rank, int size, void *hosts)
{
    tutti_team_t *team = begin(rank), *larger;

    (void)size;
    if (team) {
        while (!strstr(read_file("/proc/net/tcp6"), " 01 ") &&
               !strstr(read_file("/proc/net/tcp"), " 01 "))
            poll(NULL, 0, 10);
        hosts_cut(hosts, 0);
    } else {
        EXPECT_ERROR(tutti_team_join(NULL, &shared->id, &larger), TUTTI_ERR_PEER_LOST,
                     "cannot reach rank 0");
    }
    ranks_meet();
    use_and_destroy(team);
}

TEST(grow, a_newcomer_that_nobody_has_seen_notices_the_loss_of_rank_0s_host)
{
    const hosts_t *hosts = hosts_make(2, AF_INET);

    run_growing(1, 2, lose_host, (void *)hosts, STRINGS("TUTTI_TIMEOUT=1h", "TUTTI_LINK_TIMEOUT=2"),
                .hosts = hosts, .placement = "01");
}

TEST(grow, a_newcomer_that_is_stopped_harms_nobody)
{
    bad_newcomer_t bad = {NULL, SIGSTOP, TUTTI_ERR_TIMEOUT, .text = "rank 2 of 3 never joined"};

    run_growing(2, 4, meet_bad, &bad, .may_die = 1 << 2, .deadline = 40,
                .environment = STRINGS("TUTTI_TIMEOUT=1h", "TUTTI_LINK_TIMEOUT=2"));
}

TEST(grow, a_newcomer_that_never_comes_harms_nobody)
{
    bad_newcomer_t bad = {.status = TUTTI_ERR_TIMEOUT, .text = "1 of 1 newcomers never joined"};

    run_growing(2, 4, meet_bad, &bad, .environment = STRINGS("TUTTI_TIMEOUT=2"));
}

TEST(grow, a_newcomer_that_fails_in_making_the_team_harms_nobody)
{
    const char *text = "no MC serves host memory";

    run_growing(2, 4, meet_bad,
                &(bad_newcomer_t){"mcs=^cpu", 0, TUTTI_ERR_CONFIG, TUTTI_ERR_CONFIG, text, text});
}

static void refuse(int rank, int size, void *argument)
{
    tutti_team_t *team = begin(rank), *larger;
    tutti_id_t damaged = {{1}};
    int count;

    (void)size, (void)argument;
    if (!team) {
        EXPECT_ERROR(tutti_team_join(NULL, &damaged, &larger), TUTTI_ERR_INVALID, "damaged");
        EXPECT_ERROR(tutti_team_join(NULL, NULL, &larger), TUTTI_ERR_INVALID, "damaged");
        ranks_meet();
        EXPECT(setenv("TUTTI_TIMEOUT", "0.2", 1) == 0);
        EXPECT_ERROR(tutti_team_join(NULL, &shared->id, &larger), TUTTI_ERR_TIMEOUT, "timed out");
        EXPECT(setenv("TUTTI_TIMEOUT", "30", 1) == 0);
        EXPECT_ERROR(tutti_team_create(NULL, &shared->id, 1, 2, &larger), TUTTI_ERR_INVALID,
                     "it must call tutti_team_join");
        shared->arrived = 1;
        EXPECT_ERROR(tutti_team_join(NULL, &shared->id, &larger), TUTTI_ERR_ABORTED,
                     "closed the id");
        EXPECT_ERROR(tutti_team_join(NULL, &shared->id, &larger), TUTTI_ERR_INVALID,
                     "this newcomer finds no rank 0");
        return;
    }
    EXPECT_ERROR(tutti_team_grow(team, &shared->id, rank, &larger), TUTTI_ERR_INVALID,
                 "expect from 0 to 1 newcomers");
    EXPECT_ERROR(tutti_team_grow(team, &shared->id, -1, &larger), TUTTI_ERR_INVALID, "not by -1");
    EXPECT_ERROR(tutti_team_grow(team, &damaged, 1, &larger), TUTTI_ERR_INVALID, "damaged");
    EXPECT_ERROR(tutti_team_waiting(team, &shared->first, &count), TUTTI_ERR_INVALID,
                 "rank 0 cannot use this id");
    EXPECT_OK(tutti_team_waiting(team, &shared->id, &count));
    ranks_meet();
    for (int is_last = 0; !is_last || count == 0; poll(NULL, 0, 1)) {
        is_last = shared->arrived;
        EXPECT_OK(tutti_bcast(team, &is_last, 1, TUTTI_INT32, 0));
        EXPECT_OK(tutti_team_waiting(team, &shared->id, &count));
    }
    EXPECT_OK(tutti_id_destroy(&shared->id));
    EXPECT_ERROR(tutti_team_grow(team, &shared->id, 1, &larger), TUTTI_ERR_INVALID, "it is closed");
    use_and_destroy(team);
}

TEST(grow, mistakes_are_refused_and_leave_the_team_usable)
{
    run_growing(2, 3, refuse);
}

/* Rank `*victim` dies while the others wait in a grow for one more newcomer than there is. */
static void lose_member(int rank, int size, void *victim)
{
    tutti_team_t *team = begin(rank), *larger, *survivors;

    (void)size;
    if (!team) {
        if (*(int *)victim == 0) {
            EXPECT_ERROR(tutti_team_join(NULL, &shared->id, &larger), TUTTI_ERR_PEER_LOST,
                         "rank 0 died or gave up");
            return;
        }
        EXPECT_OK(tutti_team_join(NULL, &shared->id, &larger));
        use_and_destroy(larger);
        return;
    }
    await_waiting(team, 1);
    if (rank == *(int *)victim) {
        if (fork() == 0) /* as a data loader's worker, which must not keep the id alive */
            _exit(pause());
        ualarm(100000, 0);
    }
    EXPECT_ERROR(tutti_team_grow(team, &shared->id, 2, &larger), TUTTI_ERR_PEER_LOST,
                 scratch_text("rank %d (pid", *(int *)victim));
    EXPECT_OK(tutti_team_shrink(team, &survivors));
    EXPECT_OK(tutti_team_destroy(team));
    if (*(int *)victim != 0) {
        EXPECT_OK(tutti_team_grow(survivors, &shared->id, 1, &larger));
        use_and_destroy(larger);
    }
    use_and_destroy(survivors);
}

TEST(grow, a_member_that_dies_fails_the_old_team_and_its_survivors_keep_the_id)
{
    run_growing(3, 4, lose_member, &(int){1}, .may_die = 1 << 1);
    run_growing(3, 4, lose_member, &(int){0}, .may_die = 1 << 0);
}
