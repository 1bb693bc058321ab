/* Rows of contrib/measure/bench-scale's tables on growth, printed by rank 0 of a job of two ranks.
 *
 *   growth requests LABEL   the time of one request among very many
 *   growth teams LABEL      the cost of a split, and of a wait, beside many idle teams
 *   growth costs LABEL      what the first team costs a rank, each of 16 more, and one that has
 * ended */
#include <dirent.h>
#include <malloc.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <tutti.h>
#include <unistd.h>

enum { MOST_REQUESTS = 400000, MOST_TEAMS = 2000, SPLITS = 500, WAIT_SECONDS = 2 };

typedef enum { IN_ORDER, REVERSED, SHUFFLED } order_t;

typedef struct {
    const char *name;
    bool collective, any_peer;
    int early; /* the rank whose requests are all outstanding before the other starts */
    order_t order;
} growth_case_t;

static void check(tutti_status_t status)
{
    if (status != TUTTI_OK) {
        fprintf(stderr, "growth: %s\n", tutti_last_error());
        exit(EXIT_FAILURE);
    }
}

static double seconds_on(clockid_t clock)
{
    struct timespec time;

    clock_gettime(clock, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* The multiplier is prime, so it permutes any count. */
static int tag_at(order_t order, int index, int count)
{
    return order == IN_ORDER   ? index
           : order == REVERSED ? count - 1 - index
                               : (int)(index * INT64_C(1000003) % count);
}

/* Rank 0 sends, and rank 1 receives in the case's order. */
static double microseconds_a_request(const growth_case_t *measured, int count)
{
    static tutti_request_t *requests[MOST_REQUESTS];
    static int values[MOST_REQUESTS];
    tutti_team_t *world = tutti_world();
    int rank = tutti_team_rank(world);

    check(tutti_barrier(world));

    double began = seconds_on(CLOCK_MONOTONIC);
    if (rank != measured->early)
        check(tutti_recv(world, NULL, 0, TUTTI_INT32, !rank, count));
    for (int i = 0; i < count; i++) {
        tutti_call_t call = {sizeof call,       TUTTI_ALLREDUCE,   TUTTI_INT32, TUTTI_MAX,
                             .src = &values[i], .dst = &values[i], .count = 1};

        if (!measured->collective) {
            call.collective = rank == 0 ? TUTTI_SEND : TUTTI_RECV;
            call.root = rank == 1 && measured->any_peer ? TUTTI_ANY_PEER : !rank;
            call.tag = tag_at(rank == 0 ? IN_ORDER : measured->order, i, count);
        }
        check(tutti_post(world, &call, &requests[i]));
    }
    if (rank == measured->early)
        check(tutti_send(world, NULL, 0, TUTTI_INT32, !rank, count));
    for (int i = 0; i < count; i++) {
        check(tutti_request_wait(requests[i]));
        check(tutti_request_free(requests[i]));
    }
    check(tutti_barrier(world));
    return 1e6 * (seconds_on(CLOCK_MONOTONIC) - began) / count;
}

static void measure_requests(const char *label)
{
    static const growth_case_t cases[] = {
        {"allreduces", .collective = true},
        {"receives first, reversed", .early = 1, REVERSED},
        {"receives first, any peer", .any_peer = true, 1, SHUFFLED},
        {"sends first, in order", .order = IN_ORDER},
        {"sends first, shuffled", .order = SHUFFLED}};

    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        double few = microseconds_a_request(&cases[i], MOST_REQUESTS / 40);
        double more = microseconds_a_request(&cases[i], MOST_REQUESTS / 4);
        double most = microseconds_a_request(&cases[i], MOST_REQUESTS);

        if (tutti_team_rank(tutti_world()) == 0)
            printf("| %s | %s | %.2f | %.2f | %.2f |\n", label, cases[i].name, few, more, most);
    }
}

static void measure_beside(const char *label, int idle_teams)
{
    tutti_team_t *world = tutti_world(), *part;
    double began = seconds_on(CLOCK_MONOTONIC);

    /* Parts that stayed would time the kernel's table of descriptors doubling, once, at 2,048. */
    for (int i = 0; i < SPLITS; i++) {
        check(tutti_team_split(world, 0, 0, &part));
        check(tutti_team_destroy(part));
    }

    double split = (seconds_on(CLOCK_MONOTONIC) - began) / SPLITS;
    check(tutti_barrier(world));
    began = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
    if (tutti_team_rank(world) == 1)
        nanosleep(&(struct timespec){.tv_sec = WAIT_SECONDS}, NULL);
    check(tutti_barrier(world));
    if (tutti_team_rank(world) == 0)
        printf("| %s | %d | %.2f | %.2f |\n", label, idle_teams, 1e3 * split,
               100 * (seconds_on(CLOCK_PROCESS_CPUTIME_ID) - began) / WAIT_SECONDS);
}

static void measure_teams(const char *label)
{
    static tutti_team_t *teams[MOST_TEAMS];

    for (int count = 1; count <= MOST_TEAMS; count++) {
        check(tutti_team_split(tutti_world(), 0, 0, &teams[count - 1]));
        check(tutti_barrier(teams[count - 1]));
        if (count == MOST_TEAMS / 100 || count == MOST_TEAMS)
            measure_beside(label, count);
    }
    for (int i = 0; i < MOST_TEAMS; i++)
        check(tutti_team_destroy(teams[i]));
}

typedef struct {
    double descriptors, resident_kib, cpu_ms;
} usage_t;

static usage_t usage_now(void)
{
    usage_t usage = {.cpu_ms = 1e3 * seconds_on(CLOCK_PROCESS_CPUTIME_ID)};
    DIR *descriptors = opendir("/proc/self/fd");
    FILE *pages = fopen("/proc/self/statm", "re");
    char line[256];

    if (!descriptors || !pages || !fgets(line, sizeof line, pages)) {
        perror("growth: /proc/self");
        exit(EXIT_FAILURE);
    }
    usage.resident_kib = strtod(line + strcspn(line, " "), NULL) * getpagesize() / 1024;
    while (readdir(descriptors))
        usage.descriptors++;
    closedir(descriptors);
    fclose(pages);
    return usage;
}

static void print_each(usage_t from, usage_t to, int teams)
{
    printf(" %.1f | %.0f | %.2f |", (to.descriptors - from.descriptors) / teams,
           (to.resident_kib - from.resident_kib) / teams, (to.cpu_ms - from.cpu_ms) / teams);
}

/* The barrier makes the connections. */
static tutti_team_t *split_and_use(void)
{
    tutti_team_t *team;

    check(tutti_team_split(tutti_world(), 0, 0, &team));
    check(tutti_barrier(team));
    return team;
}

static double heap_after_splits(int count)
{
    for (int i = 0; i < count; i++)
        check(tutti_team_destroy(split_and_use()));

    struct mallinfo2 heap = mallinfo2();
    return (double)(heap.uordblks + heap.hblkhd);
}

static void measure_costs(const char *label, usage_t at_start)
{
    enum { TEAMS = 16, PASSING = 100 };
    tutti_team_t *teams[TEAMS];

    check(tutti_barrier(tutti_world()));

    usage_t with_one = usage_now();
    for (int i = 0; i < TEAMS; i++)
        teams[i] = split_and_use();

    usage_t with_all = usage_now();
    for (int i = 0; i < TEAMS; i++)
        check(tutti_team_destroy(teams[i]));

    double heap = heap_after_splits(TEAMS), kept = (heap_after_splits(PASSING) - heap) / PASSING;
    if (tutti_team_rank(tutti_world()) != 0)
        return;
    printf("| %s |", label);
    print_each(at_start, with_one, 1);
    print_each(with_one, with_all, TEAMS);
    printf(" %.0f |\n", kept);
}

int main(int argc, char **argv)
{
    usage_t at_start = usage_now();

    check(tutti_init(NULL));
    if (argc != 3 || tutti_team_size(tutti_world()) != 2) {
        fprintf(stderr, "usage: tutti run -n 2 growth requests|teams|costs LABEL\n");
        return 2;
    }
    if (strcmp(argv[1], "costs") == 0)
        measure_costs(argv[2], at_start);
    else
        (strcmp(argv[1], "teams") == 0 ? measure_teams : measure_requests)(argv[2]);
    check(tutti_finalize());
    return EXIT_SUCCESS;
}
