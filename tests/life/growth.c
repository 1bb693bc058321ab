/* What a step costs beside very many requests, or very many teams. The cost is counted in the pages
 * that the process touches, which any walk over them would show. contrib/measure/bench-scale has
 * times. */
#include <sys/prctl.h>

#include "posting.h"

enum { OUTSTANDING = 60000, STEPS = 50, FEW_TEAMS = 20, MANY_TEAMS = 400 };

static void begin_counting(void)
{
    FILE *file = fopen("/proc/self/clear_refs", "we");

    EXPECT(file && fputs("1", file) >= 0 && fclose(file) == 0);
}

static long pages_touched(void)
{
    FILE *file = fopen("/proc/self/smaps", "re");
    char line[512];
    long referenced = 0, total = 0;

    EXPECT(file);
    while (fgets(line, sizeof line, file)) { /* pages of files are marked by other processes too */
        if (strncmp(line, "Referenced:", 11) == 0)
            referenced = strtol(line + 11, NULL, 10);
        if (strncmp(line, "Anonymous:", 10) == 0 && strtol(line + 10, NULL, 10) > 0)
            total += referenced;
    }
    fclose(file);
    return total / 4;
}

static void prepare_to_count(void)
{
    FILE *file = fopen("/proc/self/clear_refs", "we");

    if (!file)
        test_skip("this kernel does not tell which pages are touched");
    fclose(file);
    if (SANITIZED)
        test_skip("a sanitizer touches pages of its own");
    EXPECT_EQUAL(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0), 0);
}

/* ---- Requests ---- */

typedef enum { COLLECTIVES, RECEIVES, ANY_PEER_RECEIVES, SENDS, KINDS } kind_t;

static tutti_call_t call_of(kind_t kind, int rank, int *value, int tag)
{
    if (kind == COLLECTIVES)
        return sum_of(value);
    if ((kind == SENDS) == (rank == 0))
        return message_of(TUTTI_SEND, value, sizeof *value, !rank, tag);
    return message_of(TUTTI_RECV, value, sizeof *value,
                      kind == ANY_PEER_RECEIVES ? TUTTI_ANY_PEER : !rank, tag);
}

/* Rank 0 has them all outstanding. Rank 1 serves a few, after a stall, and the last tags first. */
static void serve_a_few(int rank, int size, void *argument)
{
    kind_t kind = *(kind_t *)argument;
    tutti_team_t *world = tutti_world();
    tutti_request_t **requests = scratch_memory(OUTSTANDING * sizeof(tutti_request_t *));
    int *values = scratch_memory(OUTSTANDING * sizeof *values);

    (void)size;
    for (int i = 0; rank == 0 && i < OUTSTANDING; i++)
        requests[i] = post(world, call_of(kind, rank, &values[i], i));
    if (kind == SENDS) /* by its end all the others have come */
        finish(post(world, call_of(kind, rank, values, OUTSTANDING)));
    ranks_meet();
    begin_counting();
    for (int i = 0; i < OUTSTANDING; i++) {
        int index = kind == COLLECTIVES ? i : OUTSTANDING - 1 - i;

        if (rank == 1 && i == 0)
            poll(NULL, 0, 150);
        if (rank == 1)
            requests[index] = post(world, call_of(kind, rank, &values[index], index));
        if (i < STEPS)
            EXPECT_OK(tutti_request_wait(requests[index]));
        if (i == STEPS - 1) {
            long pages = pages_touched();

            /* The requests lie in 7,000 pages, and the messages that wait in 2,500. */
            EXPECT_THAT(pages < 1000, "%d steps of kind %d touched %ld pages", STEPS, kind, pages);
            ranks_meet();
            break;
        }
    }
    EXPECT_OK(tutti_team_abort(world));
    for (int i = 0; i < OUTSTANDING; i++)
        EXPECT_OK(tutti_request_free(requests[i]));
}

TRANSPORT_TEST(growth, a_request_costs_no_more_beside_many_others)
{
    prepare_to_count();
    for (kind_t kind = 0; kind < KINDS; kind++)
        run_world(2, serve_a_few, &kind, .environment = environment);
}

/* ---- Teams ---- */

/* Each rank in turn waits long enough to sleep, and to report a stall. */
static void wait_and_split(int rank)
{
    for (int late = 0; late < 2; late++) {
        if (rank == late)
            poll(NULL, 0, 120);
        EXPECT_OK(tutti_barrier(tutti_world()));
    }
    EXPECT_OK(tutti_team_destroy(duplicate(tutti_world())));
}

/* The least of a few tries, since a rank that is kept off its core has yet to park some teams. */
static long cost_beside(int rank, tutti_team_t **teams, int first, int count)
{
    long least = INT32_MAX;

    for (int i = first; i < count; i++)
        EXPECT_OK(tutti_barrier(teams[i] = duplicate(tutti_world())));
    for (int attempt = 0; attempt < 3; attempt++) {
        begin_counting();
        wait_and_split(rank);

        long pages = pages_touched();
        least = pages < least ? pages : least;
    }
    return least;
}

static void stand_beside_teams(int rank, int size, void *argument)
{
    static tutti_team_t *teams[MANY_TEAMS];
    long few = cost_beside(rank, teams, 0, FEW_TEAMS);
    long many = cost_beside(rank, teams, FEW_TEAMS, MANY_TEAMS);

    (void)size, (void)argument;
    EXPECT_THAT(many < few + MANY_TEAMS / 2, "%ld pages beside few teams, %ld beside many", few,
                many);
    for (int i = 0; i < MANY_TEAMS; i++)
        EXPECT_OK(tutti_team_destroy(teams[i]));
}

TEST(growth, a_wait_and_a_split_cost_no_more_beside_many_idle_teams)
{
    prepare_to_count();
    run_world(2, stand_beside_teams);
}

/* Rank 1 sleeps in the world, and must take a message that is too long to go unasked on a team that
 * it has parked. */
static void send_on_an_idle_team(int rank, int size, void *argument)
{
    tutti_team_t *team = duplicate(tutti_world());
    char *data = scratch_memory(40 * MIB);

    (void)size, (void)argument;
    if (rank == 0) {
        poll(NULL, 0, 200);
        data[40 * MIB - 1] = 1;
        EXPECT_OK(tutti_send(team, data, 40 * MIB, TUTTI_UINT8, 1, 0));
    }
    EXPECT_OK(tutti_barrier(tutti_world()));
    if (rank == 1)
        EXPECT_OK(tutti_recv(team, data, 40 * MIB, TUTTI_UINT8, 0, 0));
    EXPECT_EQUAL(data[40 * MIB - 1], 1);
    EXPECT_OK(tutti_team_destroy(team));
}

TRANSPORT_TEST(growth, an_idle_team_still_takes_messages)
{
    run_world(2, send_on_an_idle_team, .environment = environment);
}

/* Rank 1 never sleeps, and the message is longer than shared memory has room for. */
static void send_to_a_poller(int rank, int size, void *seconds)
{
    tutti_team_t *team = duplicate(tutti_world());
    char *data = scratch_memory(2 * MIB);
    tutti_status_t status;

    if (rank == 0) {
        poll(NULL, 0, 50);
        EXPECT_OK(tutti_send(team, data, 2 * MIB, TUTTI_UINT8, 1, 0));
    }

    tutti_request_t *request = post(tutti_world(), sum_of(&size));
    while ((status = tutti_request_wait_for(request, *(double *)seconds)) == TUTTI_IN_PROGRESS)
        continue;
    EXPECT_OK(status);
    finish(request);
    if (rank == 1)
        EXPECT_OK(tutti_recv(team, data, 2 * MIB, TUTTI_UINT8, 0, 0));
    EXPECT_OK(tutti_team_destroy(team));
}

TEST(growth, an_idle_team_takes_messages_while_its_rank_only_polls)
{
    run_world(2, send_to_a_poller, &(double){0});
    run_world(2, send_to_a_poller, &(double){0.001});
}
