/* Puts failures into words: what happened, to whom, and what to do. A text names only the ranks
 * that it is about, never the one that noticed. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/vocabulary.h"
#include "health/ward.h"

enum { MOST_GROUPS = 6, MOST_DEATHS = 8 };

static void add_list(verdict_t *verdict, const char *format, va_list arguments)
{
    size_t used = strlen(verdict->text);

    vsnprintf(verdict->text + used, sizeof verdict->text - used - 1, format, arguments);
}

__attribute__((format(printf, 2, 3))) static void add(verdict_t *verdict, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    add_list(verdict, format, arguments);
    va_end(arguments);
}

static verdict_t begin(const health_t *health, const stall_t *stall, tutti_status_t status)
{
    verdict_t verdict = {.status = status};

    if (stall && stall->number > 0)
        add(&verdict, "%s #%" PRIu64 " on ", tutti_collective_name(stall->summary.collective),
            stall->number);
    else if (stall)
        add(&verdict, "%s with tag %" PRIu64 " on ",
            tutti_collective_name(stall->summary.collective), stall->summary.detail);
    add(&verdict, "team \"%s\"", health->name);
    return verdict;
}

verdict_t verdict_of(const health_t *health, const stall_t *stall, tutti_status_t status,
                     const char *format, ...)
{
    verdict_t verdict = begin(health, stall, status);
    va_list arguments;

    add(&verdict, ": ");
    va_start(arguments, format);
    add_list(&verdict, format, arguments);
    va_end(arguments);
    return verdict;
}

static void add_process(verdict_t *verdict, const health_t *health, int rank)
{
    const contact_t *contact = &health->peers[rank].contact;

    add(verdict, "rank %d (pid %d on host %s)", rank, contact->pid, contact->host);
}

/* Ranks that have something in common. One rank is named with its process. */
typedef struct {
    const health_t *health;
    bool *members;
    int count, first;
} group_t;

static group_t group_make(const health_t *health)
{
    return (group_t){health, calloc((size_t)health->params.size, sizeof(bool)), 0, 0};
}

static void group_add(group_t *group, int rank)
{
    if (group->count++ == 0)
        group->first = rank;
    if (group->members)
        group->members[rank] = true;
}

/* Names the group, and frees it. */
static void add_group(verdict_t *verdict, group_t *group, bool with_process)
{
    if (group->count == 1 && with_process)
        add_process(verdict, group->health, group->first);
    else if (group->count > 0 && group->members)
        add(verdict, "%s", rank_list(group->members, group->health->params.size).text);
    else if (group->count > 0)
        add(verdict, "rank %d and %d more", group->first, group->count - 1);
    free(group->members);
}

/* ---- Lost ranks ---- */

verdict_t verdict_on_deaths(const health_t *health)
{
    verdict_t verdict = begin(health, NULL, TUTTI_ERR_PEER_LOST);
    group_t rest = group_make(health);
    int named = 0;

    for (int rank = 0; rank < health->params.size; rank++) {
        fate_t fate = health->peers[rank].fate;

        if (fate >= FATE_DEAD && named == MOST_DEATHS) {
            group_add(&rest, rank);
        } else if (fate >= FATE_DEAD) {
            add(&verdict, named++ ? ", " : ": ");
            add_process(&verdict, health, rank);
            add(&verdict, fate == FATE_DEAD ? " has died or exited without finalizing"
                                            : " cannot be reached over the network");
        }
    }
    add(&verdict, "%s", rest.count ? ", and also lost: " : "");
    add_group(&verdict, &rest, false);
    add(&verdict, "; tutti_team_shrink lets the others go on");
    return verdict;
}

verdict_t verdict_on_leaver(const health_t *health, const stall_t *stall, int rank)
{
    const peer_t *peer = &health->peers[rank];
    verdict_t verdict = begin(health, stall, TUTTI_ERR_PEER_LOST);

    add(&verdict, ": ");
    add_process(&verdict, health, rank);
    add(&verdict, peer->fate == FATE_LEFT ? " has finalized or destroyed the team" : " has ended");
    if (peer->farewell && peer->farewell->started > 0)
        add(&verdict, " (its last call was %s #%" PRIu64 ")",
            tutti_collective_name(peer->farewell->latest.collective), peer->farewell->started);
    add(&verdict, ", but this call needs it");
    return verdict;
}

/* ---- Unlike calls ---- */

static const glimpse_t *glimpse_at(const report_t *report, uint64_t number)
{
    uint64_t age = report->window_end - number;

    return age < report->window_length ? &report->window[age] : NULL;
}

typedef struct {
    const glimpse_t *glimpse;
    int members;
} party_t;

/* Sorts the ranks that have made a call by its signature, largest party last. Returns how many
 * parties there are; those past MOST_GROUPS go uncounted. */
static int find_parties(const report_t *reports, int size, uint64_t number, party_t *parties)
{
    int count = 0;

    for (int rank = 0; rank < size; rank++) {
        const glimpse_t *glimpse = glimpse_at(&reports[rank], number);
        int i = 0;

        while (glimpse && i < count && parties[i].glimpse->signature != glimpse->signature)
            i++;
        if (!glimpse || i == MOST_GROUPS)
            continue;
        if (i == count) {
            memmove(parties + 1, parties, (size_t)count++ * sizeof *parties);
            parties[i = 0] = (party_t){glimpse, 0};
        }
        for (parties[i].members++; i + 1 < count && parties[i].members > parties[i + 1].members;
             i++) {
            party_t larger = parties[i];

            parties[i] = parties[i + 1];
            parties[i + 1] = larger;
        }
    }
    return count;
}

difference_t verdict_find_difference(const health_t *health, const report_t *reports)
{
    uint64_t last = reports[health->params.rank].window_end;
    party_t parties[MOST_GROUPS];

    for (uint64_t number = last > WINDOW ? last - WINDOW + 1 : 1; number <= last; number++) {
        int count = find_parties(reports, health->params.size, number, parties);
        difference_t difference = {number, 0, count > 0 ? parties[count - 1].members : 0};

        for (int rank = 0; count > 1 && rank < health->params.size; rank++)
            difference.entered +=
                glimpse_at(&reports[rank], number) || reports[rank].finished >= number;
        if (count > 1)
            return difference;
    }
    return (difference_t){0};
}

typedef enum {
    IN_COLLECTIVE,
    IN_DTYPE,
    IN_OP,
    IN_ROOT,
    IN_COUNT,
    IN_COUNTS,
    IN_MEMORY,
    IN_HISTORY
} field_t;

static unsigned differing_fields(const summary_t *a, const summary_t *b)
{
    if (a->collective != b->collective)
        return 1U << IN_COLLECTIVE;
    return (unsigned)(a->dtype != b->dtype) << IN_DTYPE | (unsigned)(a->op != b->op) << IN_OP |
           (unsigned)(a->root != b->root) << IN_ROOT |
           (unsigned)(a->memory != b->memory) << IN_MEMORY |
           (unsigned)(a->count != b->count || a->detail != b->detail)
               << (collective_info[a->collective].uneven ? IN_COUNTS : IN_COUNT);
}

static void add_call(verdict_t *verdict, const summary_t *call, unsigned fields)
{
    static const char *const memories[] = {"any", "host", "cuda", "ze"};
    const collective_info_t *info = &collective_info[call->collective];

    if (fields & 1U << IN_HISTORY) {
        add(verdict, " agree");
        return;
    }
    add(verdict, fields & 1U << IN_COLLECTIVE ? " called %s" : " passed", info->name);
    if (fields & 1U << IN_COLLECTIVE)
        return;
    if (call->collective == TUTTI_ALLTOALLV)
        add(verdict, " %s", tutti_dtype_name(call->dtype));
    else if (call->collective != TUTTI_BARRIER)
        add(verdict, " %" PRIu64 " %s%s", call->count, tutti_dtype_name(call->dtype),
            info->uneven ? " in all" : "");
    if (fields & 1U << IN_COUNTS)
        add(verdict, " (counts with checksum %04x)", (unsigned)(call->detail & 0xffff));
    if (fields & 1U << IN_OP)
        add(verdict, " with op %s", tutti_op_name(call->op));
    if (fields & 1U << IN_ROOT)
        add(verdict, " with root %d", call->root);
    if (fields & 1U << IN_MEMORY)
        add(verdict, " in %s memory", memories[call->memory % COUNT_OF(memories)]);
}

static void add_fields(verdict_t *verdict, unsigned fields)
{
    static const char *const names[] = {"the collective",  "the datatype",   "the op",
                                        "the root",        "the count",      "the counts",
                                        "the memory type", "an earlier call"};
    const char *separator = ": the calls differ in ";

    for (size_t field = 0; field < COUNT_OF(names); field++) {
        if (fields >> field & 1) {
            add(verdict, "%s%s", separator, names[field]);
            separator = " and ";
        }
    }
}

verdict_t verdict_on_difference(const health_t *health, const report_t *reports, uint64_t number)
{
    party_t parties[MOST_GROUPS];
    int size = health->params.size, count = find_parties(reports, size, number, parties);

    if (count < 1)
        return verdict_of(health, NULL, TUTTI_ERR_MISMATCH, "the ranks' calls differ");

    const summary_t *usual = &parties[count - 1].glimpse->summary;
    verdict_t verdict =
        begin(health, &(stall_t){.summary = *usual, .number = number}, TUTTI_ERR_MISMATCH);
    group_t absent = group_make(health);
    unsigned fields = 0;

    for (int i = 0; i < count; i++)
        fields |= differing_fields(&parties[i].glimpse->summary, usual);
    fields = fields ? fields : 1U << IN_HISTORY;
    add_fields(&verdict, fields);
    for (int i = 0; i < count; i++) {
        group_t party = group_make(health);

        for (int rank = 0; rank < size; rank++)
            if (glimpse_at(&reports[rank], number) &&
                glimpse_at(&reports[rank], number)->signature == parties[i].glimpse->signature)
                group_add(&party, rank);
        add(&verdict, i == 0 ? ": " : ", ");
        add_group(&verdict, &party, false);
        add_call(&verdict, &parties[i].glimpse->summary, fields);
    }
    for (int rank = 0; rank < size; rank++)
        if (reports[rank].started < number)
            group_add(&absent, rank);
    add(&verdict, "%s", absent.count ? "; not there yet: " : "");
    add_group(&verdict, &absent, false);
    add(&verdict, "; every rank must make the same calls, in the same order, and skip none");
    return verdict;
}

/* ---- Ranks that are late ---- */

/* Those that stand alike go into one group. */
static bool stand_alike(const health_t *health, const report_t *reports, int a, int b)
{
    return (reports[a].question.serial == 0) == (reports[b].question.serial == 0) &&
           health->peers[a].fate == health->peers[b].fate &&
           reports[a].started == reports[b].started && reports[a].waits_in == reports[b].waits_in &&
           reports[a].waits_for == reports[b].waits_for;
}

static void add_standing(verdict_t *verdict, const health_t *health, const report_t *reports,
                         int rank, const stall_t *stall)
{
    const report_t *report = &reports[rank];

    if (health->peers[rank].fate != FATE_PRESENT) {
        add(verdict, " left the team");
        return;
    }
    if (report->question.serial == 0) {
        add(verdict, " did not answer (stopped, or cut off)");
        return;
    }
    add(verdict,
        stall->number == 0                ? " did not %s it"
        : report->started < stall->number ? " never entered it"
                                          : " entered it, but did not wait for it or test it",
        stall->summary.collective == TUTTI_SEND ? "receive" : "send");
    if (report->started == 0)
        add(verdict, " (no call so far");
    else
        add(verdict, " (last call: %s #%" PRIu64, tutti_collective_name(report->latest.collective),
            report->started);
    if (report->waits_in >= 0)
        add(verdict, "; now waiting in %s", tutti_collective_name(report->waits_in));
    add(verdict, ")");
}

/* The ranks that a stalled call is waiting for in the end. Returns how many. */
static int find_laggards(const health_t *health, const report_t *reports, const stall_t *stall,
                         bool *laggards)
{
    int size = health->params.size, count = 0, rank = stall->peer;

    /* One that is still inside an earlier call is only waiting too, if another is outside. */
    for (int inside = 0; stall->number > 0 && inside < 2 && count == 0; inside++)
        for (int peer = 0; peer < size; peer++)
            count += laggards[peer] =
                reports[peer].started < stall->number &&
                (inside || reports[peer].started == reports[peer].finished) &&
                (reports[peer].question.serial > 0 || health->peers[peer].fate == FATE_PRESENT);
    if (count > 0 || rank < 0)
        return count;
    /* All have entered, so follow those who wait to one who does not. */
    for (int hops = 0;
         stall->number > 0 && reports[rank].waits_in >= 0 && reports[rank].waits_for >= 0; hops++) {
        if (hops == size || reports[rank].question.serial == 0)
            return 0;
        rank = reports[rank].waits_for;
    }
    laggards[rank] = true;
    return 1;
}

verdict_t verdict_on_absence(const health_t *health, const report_t *reports, const stall_t *stall,
                             const char *what, int64_t duration)
{
    int size = health->params.size, groups = 0;
    bool *laggards = calloc((size_t)size, sizeof *laggards);
    verdict_t verdict = begin(health, stall, TUTTI_ERR_TIMEOUT);

    add(&verdict, " %s %.4g s: ", what, (double)duration / SECOND);
    if (!laggards || find_laggards(health, reports, stall, laggards) == 0) {
        if (stall->peer < 0)
            add(&verdict, "no rank has sent it");
        else
            add(&verdict,
                "all ranks have entered it, but nothing comes from rank %d; check the network",
                stall->peer);
    }
    for (int first = 0; laggards && first < size && groups <= MOST_GROUPS; first++) {
        if (!laggards[first])
            continue;

        group_t group = group_make(health);
        for (int rank = first; rank < size; rank++) {
            if (laggards[rank] &&
                (groups == MOST_GROUPS || stand_alike(health, reports, first, rank))) {
                laggards[rank] = false;
                group_add(&group, rank);
            }
        }
        add(&verdict, "%s", groups > 0 ? ", " : "");
        add_group(&verdict, &group, true);
        if (groups++ < MOST_GROUPS)
            add_standing(&verdict, health, reports, first, stall);
        else
            add(&verdict, " never entered it either");
    }
    free(laggards);
    return verdict;
}
