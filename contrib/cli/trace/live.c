/* Prints a running job's answer to `tutti trace --pid`: who is waiting for whom. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "trace.h"

enum { LINES_SHOWN = 32, ENDS_SHOWN = 8 };

typedef struct member {
    int rank, pid;
    const char *host;
    const char *doing; /* "waiting in allreduce #4" */
    bool waiting;
    int waits_for, group;
    double waited;
    const struct member *walker; /* the first whose chain led here */
    bool is_awaited, in_circle;
} live_rank_t;

typedef struct {
    const char *name, *error;
    live_rank_t *members; /* by rising rank */
    size_t count;
    int size;
} live_team_t;

/* ---- Reading. What is missing or odd in an answer is shown as unknown. ---- */

static const char *text_at(const json_t *object, const char *key)
{
    return printable(json_string_value(json_object_get(object, key)));
}

static int integer_at(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);

    return json_is_integer(value) ? (int)json_integer_value(value) : -1;
}

static const char *describe(const json_t *object, const char *state)
{
    const char *collective = text_at(object, "collective");
    const char *waits_in = text_at(object, "waits_in") ?: "a call";
    const char *call = collective ? phrase("%s #%lld", collective,
                                           json_integer_value(json_object_get(object, "call")))
                                  : NULL;

    if (strcmp(state, "waiting") == 0)
        return phrase("waiting in %s", waits_in == collective ? call : waits_in);
    if (strcmp(state, "running") == 0)
        return phrase("running %s", call ?: "a call");
    if (strcmp(state, "outside") == 0)
        return phrase("in no call, %s %s", call ? "after" : "before", call ?: "any collective");
    if (strcmp(state, "silent") == 0)
        return "not answering: stopped, or out of reach";
    return strcmp(state, "left") == 0 ? "gone, having left the team" : state;
}

static int by_rank(const void *left, const void *right)
{
    return COMPARE(((const live_rank_t *)left)->rank, ((const live_rank_t *)right)->rank);
}

static live_team_t read_team(const json_t *object)
{
    const json_t *ranks = json_object_get(object, "ranks");
    live_team_t team = {text_at(object, "name") ?: "", text_at(object, "error"),
                        .size = integer_at(object, "size")};

    team.members = allocate(MIN(json_array_size(ranks), TUTTI_MAX_TEAM_SIZE), sizeof(live_rank_t));
    for (size_t i = 0; i < MIN(json_array_size(ranks), TUTTI_MAX_TEAM_SIZE); i++) {
        const json_t *rank = json_array_get(ranks, i);
        const char *state = text_at(rank, "state") ?: "unknown";
        live_rank_t member = {.rank = integer_at(rank, "rank"),
                              .pid = integer_at(rank, "pid"),
                              .host = text_at(rank, "host") ?: "an unknown host",
                              .doing = describe(rank, state),
                              .waiting = strcmp(state, "waiting") == 0,
                              .waits_for = integer_at(rank, "waits_for"),
                              .waited = json_number_value(json_object_get(rank, "waited_s"))};

        if (member.rank >= 0 && member.rank < TUTTI_MAX_TEAM_SIZE)
            team.members[team.count++] = member;
    }
    qsort(team.members, team.count, sizeof(live_rank_t), by_rank);
    return team;
}

/* ---- Chains ---- */

static live_rank_t *awaited_by(const live_team_t *team, const live_rank_t *member)
{
    if (!member->waiting)
        return NULL;
    return bsearch(&(live_rank_t){.rank = member->waits_for}, team->members, team->count,
                   sizeof(live_rank_t), by_rank);
}

static void follow_chains(const live_team_t *team)
{
    FOR_EACH (start, team->members, team->count) {
        live_rank_t *at = start;

        while (at && !at->walker) {
            at->walker = start;
            if ((at = awaited_by(team, at)))
                at->is_awaited = true;
        }
        for (; at && at->walker == start && !at->in_circle; at = awaited_by(team, at))
            at->in_circle = true;
    }
}

/* What the same process is waiting in on another of these teams. */
static const char *elsewhere(const live_rank_t *member, const live_team_t *teams, size_t count)
{
    FOR_EACH (team, teams, count)
        FOR_EACH (other, team->members, team->count)
            if (other != member && other->waiting && other->pid == member->pid &&
                other->host == member->host)
                return phrase("; as rank %d of team \"%s\" it is %s", other->rank, team->name,
                              other->doing);
    return "";
}

static void print_ends(const live_team_t *team, const live_team_t *teams, size_t count)
{
    ranks_t ends = {0}, circle = {0};
    int lines = 0;

    follow_chains(team);
    FOR_EACH (member, team->members, team->count) {
        member->is_awaited &= !awaited_by(team, member);
        if (member->is_awaited)
            ranks_add(&ends, member->rank);
        if (member->in_circle)
            ranks_add(&circle, member->rank);
    }
    if (circle.count > 0)
        printf("  waiting for each other in a circle: %s\n", ranks_text(&circle));
    if (ends.count > 0)
        printf("  the waits end at %s\n", ranks_text(&ends));
    FOR_EACH (member, team->members, team->count)
        if (member->is_awaited && lines++ < ENDS_SHOWN)
            printf("    rank %d is pid %d on %s%s\n", member->rank, member->pid, member->host,
                   elsewhere(member, teams, count));
}

/* ---- Groups of ranks that do the same ---- */

static bool is_alike(const live_rank_t *a, const live_rank_t *b, bool by_peer)
{
    return a->doing == b->doing && (!by_peer || !a->waiting || a->waits_for == b->waits_for);
}

/* Numbers the members' groups from 1. False: there are more than can be shown. */
static bool form_groups(const live_team_t *team, bool by_peer)
{
    int groups = 0;

    FOR_EACH (member, team->members, team->count)
        member->group = 0;
    FOR_EACH (leader, team->members, team->count) {
        if (leader->group != 0)
            continue;
        if (++groups > LINES_SHOWN)
            return false;
        FOR_EACH (member, team->members, team->count)
            if (is_alike(leader, member, by_peer))
                member->group = groups;
    }
    return true;
}

static void print_group(const live_team_t *team, int group)
{
    const live_rank_t *last = NULL;
    ranks_t ranks = {0};
    double waited = 0;
    bool one_peer = true;

    FOR_EACH (member, team->members, team->count) {
        if (member->group != group)
            continue;
        ranks_add(&ranks, member->rank);
        waited = MAX(waited, member->waited);
        one_peer &= !last || last->waits_for == member->waits_for;
        last = member;
    }
    if (last && last->waiting)
        printf("  %s: %s for %s (%s)\n", ranks_text(&ranks), last->doing,
               !one_peer             ? "several ranks"
               : last->waits_for < 0 ? "any rank"
                                     : phrase("rank %d", last->waits_for),
               duration_text(waited * 1e9));
    else if (last)
        printf("  %s: %s\n", ranks_text(&ranks), last->doing);
}

static void print_teams(const json_t *list)
{
    size_t count = json_array_size(list);
    live_team_t *teams = allocate(count, sizeof *teams);

    for (size_t i = 0; i < count; i++)
        teams[i] = read_team(json_array_get(list, i));
    if (count == 0)
        puts("The process has no team just now.");
    FOR_EACH (team, teams, count) {
        bool all_shown = form_groups(team, true) || form_groups(team, false);

        printf("team \"%s\": %d rank%s\n", team->name, team->size, plural(team->size));
        if (team->error)
            printf("  it has failed: %s\n", team->error);
        for (int group = 1; group <= LINES_SHOWN; group++)
            print_group(team, group);
        if (!all_shown)
            puts("  and more, which --json lists");
        print_ends(team, teams, count);
    }
}

int live_report(int pid, double timeout, bool as_json)
{
    const char *problem;
    json_t *answer = ask_process(pid, timeout, &problem);
    const json_t *teams = json_object_get(answer, "teams");

    if (answer && !json_is_array(teams))
        problem = text_at(answer, "error") ?: "its answer lists no teams";
    if (answer && as_json) {
        json_dumpf(answer, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(12));
        putchar('\n');
    } else if (!problem) {
        print_teams(teams);
    }
    if (problem)
        fprintf(stderr, "tutti trace: cannot ask process %d: %s\n", pid, problem);
    json_decref(answer);
    return problem ? EXIT_UNUSABLE : EXIT_SUCCESS;
}
