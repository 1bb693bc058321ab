/* Follows the waits in the answers to a query. */
#include "health/stragglers.h"

#include <inttypes.h>

#include "base/types.h"

typedef struct {
    const status_query_t *query;
    const peers_t *peers;
    const rank_status_t *answers;
    const stall_t *stall;
    bool *stragglers, *seen; /* by rank */
} wait_graph_t;

static bool is_waiting(const wait_graph_t *graph, int rank)
{
    return peer_is_present(graph->peers, rank) && !query_awaits(graph->query, rank) &&
           graph->answers[rank].waits_in >= 0;
}

/* Those that stand alike go into one group. */
static bool stand_alike(const wait_graph_t *graph, int a, int b)
{
    const rank_status_t *answers = graph->answers;

    return query_awaits(graph->query, a) == query_awaits(graph->query, b) &&
           graph->peers->ranks[a].state == graph->peers->ranks[b].state &&
           answers[a].started == answers[b].started && answers[a].waits_in == answers[b].waits_in &&
           answers[a].waits_for == answers[b].waits_for;
}

static const char *missed_step(const wait_graph_t *graph, int rank)
{
    const stall_t *stall = graph->stall;

    if (stall->number > 0)
        return graph->answers[rank].started < stall->number ? "never entered it"
               : graph->answers[rank].finished >= stall->number
                   ? "finished it, but nothing more comes from there"
                   : "entered it, but did not wait for it or test it";
    if (stall->peer >= 0 && stall->peer != rank)
        return "did not come";
    return tutti_is_send(&collective_info[stall->summary.collective]) ? "did not receive it"
                                                                      : "did not send it";
}

static const char *stall_site(const rank_status_t *status)
{
    return status->sites + status->stall_site;
}

/* Whether the ranks that are marked all have this one's. */
static bool stand_at_one_site(const wait_graph_t *graph, int first,
                              const char *(*site_of)(const rank_status_t *))
{
    const char *place = site_place(site_of(&graph->answers[first]));

    FOR_EACH_RANK (graph->peers, rank)
        if (graph->peers->marks[rank] &&
            strcmp(site_place(site_of(&graph->answers[rank])), place) != 0)
            return false;
    return true;
}

static void add_status(verdict_t *verdict, const wait_graph_t *graph, int rank)
{
    const rank_status_t *status = &graph->answers[rank];
    const peers_t *peers = graph->peers;

    if (!peer_is_present(peers, rank)) {
        bool was_lost = peers->ranks[rank].was_lost;

        verdict_add(verdict, was_lost ? " died or exited without %s" : " left the %s",
                    was_lost ? team_term(&peers->wording, "finalizing")
                             : team_term(&peers->wording, "team"));
        return;
    }
    if (query_awaits(graph->query, rank)) {
        verdict_add(verdict, " did not answer (stopped, or cut off)");
        return;
    }
    verdict_add(verdict, " %s", missed_step(graph, rank));
    if (status->started == 0)
        verdict_add(verdict, " (no call so far");
    else
        verdict_add(verdict, " (last call: %s #%" PRIu64,
                    call_name(peers, status->latest.collective, status_latest_site(status)),
                    status->started);
    if (stand_at_one_site(graph, rank, status_latest_site))
        verdict_add_place(verdict, status_latest_site(status));
    if (status->waits_in >= 0)
        verdict_add(verdict, "; now waiting in %s",
                    call_name(peers, status->waits_in, stall_site(status)));
    if (status->waits_in >= 0 && stand_at_one_site(graph, rank, stall_site))
        verdict_add_place(verdict, stall_site(status));
    if (status->waits_in >= 0 && status->waits_for >= 0)
        verdict_add(verdict, " for %s", rank_name(peers, status->waits_for).text);
    verdict_add(verdict, ")");
}

/* Marks the ranks that have not entered a collective, and returns how many. One that is still
 * inside an earlier call is only waiting too, if another is outside. */
static int mark_not_entered(const wait_graph_t *graph, uint64_t number)
{
    const rank_status_t *answers = graph->answers;
    int count = 0;

    for (int inside = 0; inside < 2 && count == 0; inside++) {
        FOR_EACH_RANK (graph->peers, rank) {
            if (answers[rank].started < number &&
                (inside || answers[rank].started == answers[rank].finished) &&
                (status_has_come(&answers[rank]) || peer_is_present(graph->peers, rank))) {
                graph->stragglers[rank] = true;
                count++;
            }
        }
    }
    return count;
}

/* A recv from any peer waits for all who are not waiting themselves, and those that were lost. */
static void mark_possible_senders(const wait_graph_t *graph)
{
    FOR_EACH_RANK (graph->peers, rank)
        graph->stragglers[rank] |=
            graph->peers->ranks[rank].was_lost ||
            (rank != graph->peers->rank && peer_is_present(graph->peers, rank) &&
             !is_waiting(graph, rank));
}

/* Follows those who wait to one who does not. */
static void mark_end_of_waits(const wait_graph_t *graph, int rank)
{
    for (; rank >= 0 && is_waiting(graph, rank); rank = graph->answers[rank].waits_for) {
        const rank_status_t *status = &graph->answers[rank];

        if (graph->seen[rank])
            return;
        graph->seen[rank] = true;
        if (has_plans(status->waits_in) && graph->stall->number == 0)
            mark_not_entered(graph, status->finished + 1);
    }
    if (rank >= 0)
        graph->stragglers[rank] = true;
    else
        mark_possible_senders(graph);
}

static int count_stragglers(const wait_graph_t *graph)
{
    int count = 0;

    FOR_EACH_RANK (graph->peers, rank)
        count += graph->stragglers[rank];
    return count;
}

static void find_stragglers(const wait_graph_t *graph)
{
    const stall_t *stall = graph->stall;
    int self = graph->peers->rank, size = graph->peers->size;

    if (stall->number > 0 && (mark_not_entered(graph, stall->number) > 0 || stall->peer < 0))
        return;
    mark_end_of_waits(graph, stall->peer);
    if (stall->number > 0)
        return;
    graph->stragglers[self] = false;

    bool all_wait = count_stragglers(graph) == 0;
    for (int rank = 0; rank < size; rank++)
        graph->stragglers[rank] |=
            rank == stall->peer || query_awaits(graph->query, rank) ||
            (all_wait && rank != self && (stall->peer < 0 || graph->seen[rank]));
}

/* Takes `first` and those that stand alike, or all that are left, from the stragglers. */
static void add_stragglers(verdict_t *verdict, const wait_graph_t *graph, int first, int *groups)
{
    const peers_t *peers = graph->peers;
    int count = 0;
    bool is_rest = *groups == MOST_GROUPS,
         stands_alone = graph->stall->number == 0 && first == graph->stall->peer;

    FOR_EACH_RANK (peers, rank) {
        peers->marks[rank] =
            graph->stragglers[rank] &&
            (stands_alone ? rank == first : is_rest || stand_alike(graph, first, rank));
        graph->stragglers[rank] &= !peers->marks[rank];
        count += peers->marks[rank];
    }
    verdict_add(verdict, "%s", (*groups)++ > 0 ? ", " : "");
    if (count > 1)
        verdict_add_marked(verdict, peers, "");
    else
        verdict_add(verdict, "%s", peer_name(peers, first).text);
    if (is_rest)
        verdict_add(verdict, " did not come either");
    else
        add_status(verdict, graph, first);
}

verdict_t stragglers_describe(const status_query_t *query, const stall_t *stall, const char *what,
                              int64_t duration)
{
    const peers_t *peers = query->peers;
    int size = peers->size, groups = 0;
    bool *flags = calloc(2 * (size_t)size, sizeof *flags);
    wait_graph_t graph = {query, peers, query->answers, stall, flags, flags ? flags + size : NULL};
    verdict_t verdict = verdict_begin(peers, stall, TUTTI_ERR_TIMEOUT);

    verdict_add(&verdict, " %s %.4g s: ", what, (double)duration / SECOND);
    if (!flags) {
        verdict_add(&verdict, "rank %d has no memory to find out why", peers->rank);
        return verdict;
    }
    find_stragglers(&graph);
    if (stall->peer < 0 && (stall->number == 0 || count_stragglers(&graph) == 0))
        verdict_add(&verdict, "no rank has sent it%s", count_stragglers(&graph) ? ": " : "");
    else if (count_stragglers(&graph) == 0)
        verdict_add(&verdict,
                    "all ranks have entered it, but nothing comes from %s; check the network",
                    rank_name(peers, stall->peer).text);
    else if (stall->number == 0)
        add_stragglers(&verdict, &graph, stall->peer, &groups);
    for (int silent = 1; silent >= 0; silent--)
        for (int rank = 0; rank < size; rank++)
            if (flags[rank] && (!silent || query_awaits(query, rank)))
                add_stragglers(&verdict, &graph, rank, &groups);
    free(flags);
    verdict_add_call_of(&verdict, peers, peers->rank, stall->summary.collective, stall->site);
    return verdict;
}
