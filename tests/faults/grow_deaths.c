/* A process dies just before one of its sends in a grow, at each of the last ones in turn. There,
 * some ranks have made the new team and others have not. GROW_DEATHS sets how many. */
#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/socket.h>

#include "harness/exercise.h"
#include "harness/hosts.h"

enum { MEMBERS = 3 };

static struct {
    tutti_id_t first, id;
    int sends;          /* that the victim made, if it lived */
    _Atomic int taken;  /* a bit for each process that got the new team */
    _Atomic int joined; /* the sum of the sizes of the teams in which they went on */
} * shared;

static int victim, fatal_send;
static const hosts_t *hosts;
static _Thread_local int sends = -1; /* of the thread that grows */

static tutti_team_t *to_abort; /* in place of the death */

/* On a thread of its own, since the sender may hold locks. */
static void *abort_team(void *argument)
{
    tutti_team_abort(to_abort);
    return argument;
}

static void count_send(void)
{
    pthread_t thread;

    if (sends < 0 || ++sends != fatal_send)
        return;
    if (!to_abort)
        EXPECT(raise(SIGKILL) == 0);
    EXPECT(pthread_create(&thread, NULL, abort_team, NULL) == 0 && pthread_detach(thread) == 0);
    poll(NULL, 0, 20);
}

#define NEXT(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))

__attribute__((visibility("default"))) ssize_t send(int fd, const void *buf, size_t n, int flags)
{
    count_send();
    return NEXT(send)(fd, buf, n, flags);
}

__attribute__((visibility("default"))) ssize_t sendmsg(int fd, const struct msghdr *message,
                                                       int flags)
{
    count_send();
    return NEXT(sendmsg)(fd, message, flags);
}

/* A victim that has grown the team dies before any call, so no barrier with it ends. */
static void go_on(tutti_team_t *team)
{
    while (tutti_barrier(team) != TUTTI_OK) {
        tutti_team_t *survivors;

        EXPECT_OK(tutti_team_shrink(team, &survivors));
        EXPECT_OK(tutti_team_destroy(team));
        team = survivors;
    }

    int ranks = 1;
    EXPECT_OK(tutti_allreduce(team, &ranks, &ranks, 1, TUTTI_INT32, TUTTI_SUM));
    shared->joined += ranks;
    EXPECT_OK(tutti_team_destroy(team));
}

/* NULL on the newcomer. */
static tutti_team_t *prepare(int rank)
{
    tutti_team_t *team = NULL;

    if (rank == 0) {
        EXPECT_OK(tutti_id_create(&shared->first));
        EXPECT_OK(tutti_id_create(&shared->id));
    }
    ranks_meet();
    if (rank < MEMBERS)
        EXPECT_OK(tutti_team_create(NULL, &shared->first, rank, MEMBERS, &team));
    for (int waiting = 0; team && waiting == 0 && !tutti_team_waiting(team, &shared->id, &waiting);)
        continue;
    return team;
}

static void grow(int rank, int size, void *argument)
{
    tutti_team_t *team = prepare(rank), *larger;

    (void)size, (void)argument;
    sends = rank == victim ? 0 : -1;

    tutti_status_t status = team ? tutti_team_grow(team, &shared->id, 1, &larger)
                                 : tutti_team_join(NULL, &shared->id, &larger);
    if (rank == victim) {
        shared->sends = sends;
        EXPECT(raise(SIGKILL) == 0);
    }
    /* A newcomer that has no rank yet waits on, until the survivors end and so close the id. */
    EXPECT_THAT(status == TUTTI_OK || status == TUTTI_ERR_PEER_LOST ||
                    (!team && status == TUTTI_ERR_ABORTED),
                "%s", tutti_last_error());
    if (status == TUTTI_OK) {
        shared->taken |= 1 << rank;
        EXPECT(!team || tutti_team_destroy(team) == TUTTI_OK);
        team = larger;
    }
    if (team)
        go_on(team);
}

/* Returns whether the members took the new team. */
static bool die_at(int send_number)
{
    int members = ((1 << MEMBERS) - 1) & ~(1 << victim);

    shared = scratch_shared(sizeof *shared);
    fatal_send = send_number;
    run_ranks(MEMBERS + 1, grow, .may_die = 1U << victim, .hosts = hosts,
              .placement = hosts ? "0123" : NULL, .deadline = 40,
              .environment = STRINGS("TUTTI_TIMEOUT=1h"));

    int going_on = __builtin_popcount(members | shared->taken);
    EXPECT_THAT(shared->taken == 0 || (shared->taken & members) == members,
                "after a death at send %d, only the processes %#x have the new team", send_number,
                shared->taken);
    EXPECT_EQUAL(shared->joined, going_on * going_on);
    return shared->taken != 0;
}

static void die_at_each(int rank, int usual)
{
    const char *wanted = getenv("GROW_DEATHS");
    int deaths = wanted ? (int)strtol(wanted, NULL, 10) : usual, refusals = 0;

    victim = rank;
    hosts = NULL;
    EXPECT(die_at(0));
    for (int last = shared->sends, i = 0; i < deaths && last - i > 2; i++)
        refusals += !die_at(last - i);
    EXPECT(refusals > 0); /* so the deaths have reached back into the making of the team */
}

/* Rank 1 aborts the old team late in the grow, and keeps it until the others have returned. */
static void abort_late(int rank, int size, void *argument)
{
    tutti_team_t *team = prepare(rank), *larger;

    (void)size, (void)argument;
    to_abort = team;
    sends = rank == 1 ? 0 : -1;

    tutti_status_t status = team ? tutti_team_grow(team, &shared->id, 1, &larger)
                                 : tutti_team_join(NULL, &shared->id, &larger);
    if (rank == 1)
        shared->sends = sends;
    sends = -1;
    EXPECT_THAT(status == TUTTI_OK || status == TUTTI_ERR_ABORTED || !team, "%s",
                tutti_last_error());
    shared->taken |= (status == TUTTI_OK) << rank;
    ranks_meet();
    tutti_team_destroy(larger);
    tutti_team_destroy(team);
}

TEST(grow_deaths, an_abort_ends_the_grow_on_every_member)
{
    int aborted = 0;

    shared = scratch_shared(sizeof *shared);
    fatal_send = 0;
    run_ranks(MEMBERS + 1, abort_late);
    for (fatal_send = shared->sends; fatal_send > 2 && aborted < 4; fatal_send -= 3) {
        shared = scratch_shared(sizeof *shared);
        run_ranks(MEMBERS + 1, abort_late, .environment = STRINGS("TUTTI_TIMEOUT=1h"));
        aborted += shared->taken == 0;
    }
    EXPECT_EQUAL(aborted, 4);
}

TEST(grow_deaths, of_rank_0_leave_the_members_in_one_team)
{
    die_at_each(0, 36);
}

TEST(grow_deaths, of_another_member_leave_the_members_in_one_team)
{
    die_at_each(1, 20);
}

/* Only on its own host does the kernel tell how a process has ended. */
TEST(grow_deaths, of_a_member_on_another_host_are_not_waited_out)
{
    hosts = hosts_make(MEMBERS + 1, AF_INET);
    victim = 1;
    for (int send_number = 1; send_number <= 6; send_number++)
        EXPECT(!die_at(send_number));
}

TEST(grow_deaths, of_the_newcomer_leave_the_members_in_one_team)
{
    die_at_each(MEMBERS, 4);
}
