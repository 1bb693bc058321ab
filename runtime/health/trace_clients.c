/* The state of a live process's teams, as JSON. */
#include "health/trace_clients.h"

#include "base/fork.h"
#include "health/recorder/dump.h"

static struct {
    ARRAY(link_id_t) links;
    json_t *teams;
    int holds; /* one for each query that runs, and one until all have been requested */
} clients;

static void forget_in_child(void)
{
    clients.links.count = 0;
}

FORK_HOOK(clients, FORK_CONTROL, .in_child = forget_in_child)

bool trace_clients_add(link_id_t link)
{
    if (!array_push(&clients.links, link) || clients.links.count > 1)
        return false;
    clients.teams = json_array();
    clients.holds = 1;
    return true;
}

void trace_clients_query(status_query_t *query)
{
    clients.holds++;
    query_request(query, FOR_TRACE_CLIENT, NULL);
}

void trace_clients_release(void)
{
    if (--clients.holds > 0)
        return;

    json_t *document = json_pack("{so}", "teams", clients.teams);
    char *text = json_dumps(document, JSON_COMPACT);

    for (size_t i = 0; i < clients.links.count; i++)
        control_answer_trace_client(clients.links.items[i],
                                    text ? text : "{\"error\": \"out of memory\"}");
    free(text);
    json_decref(document);
    free(clients.links.items);
    memset(&clients, 0, sizeof clients);
}

static const char *state_of(const rank_info_t *peer, const rank_status_t *status)
{
    if (peer->state != PEER_PRESENT)
        return peer->was_lost ? "dead" : "left";
    if (!status_has_come(status))
        return "silent";
    return status->waits_in >= 0                ? "waiting"
           : status->started > status->finished ? "running"
                                                : "outside";
}

static json_t *describe_rank(const rank_info_t *peer, int rank, const rank_status_t *status)
{
    json_t *entry =
        json_pack("{si si so ss sI ss?}", "rank", rank, "pid", peer->contact.pid, "host",
                  dump_text(peer->contact.host), "state", state_of(peer, status), "call",
                  (json_int_t)status->started, "collective",
                  status->started ? tutti_collective_name(status->latest.collective) : NULL);

    if (strcmp(state_of(peer, status), "waiting") == 0)
        json_object_update_new(entry, json_pack("{ss si sf}", "waits_in",
                                                tutti_collective_name(status->waits_in),
                                                "waits_for", status->waits_for, "waited_s",
                                                (double)status->waited / SECOND));
    return entry;
}

void trace_clients_add_team(const status_query_t *query, bool answered)
{
    const peers_t *peers = query->peers;
    const char *error = has_failed(query->failure) ? query->failure->verdict.text : NULL;

    if (!(query->purposes & FOR_TRACE_CLIENT))
        return;
    if (answered) {
        json_t *ranks = json_array();

        FOR_EACH_RANK (peers, rank)
            json_array_append_new(ranks,
                                  describe_rank(&peers->ranks[rank], rank, &query->answers[rank]));
        json_array_insert_new(clients.teams, 0,
                              json_pack("{so si si so so}", "name", dump_text(peers->name), "size",
                                        peers->size, "rank", peers->rank, "error", dump_text(error),
                                        "ranks", ranks));
    }
    trace_clients_release();
}
