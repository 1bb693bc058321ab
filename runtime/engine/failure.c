/* Puts a team's failure into words. */
#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/vocabulary.h"
#include "engine/engine.h"

typedef struct {
    char text[TEAM_NAME_MAX + 96];
} title_t;

static title_t title_of(const engine_t *engine, const tutti_request_t *request)
{
    const summary_t *message = &request->message;
    const char *team = engine->params.name;
    title_t title;

    if (request->prepared)
        snprintf(title.text, sizeof title.text, "%s #%" PRIu64 " on team \"%s\"",
                 collective_info[request->prepared->summary.collective].name, request->number,
                 team);
    else
        snprintf(title.text, sizeof title.text, "%s with tag %" PRIu64 " on team \"%s\"",
                 collective_info[message->collective].name, message->detail, team);
    return title;
}

static void lose_peer(engine_t *engine, const tutti_request_t *request, int peer)
{
    engine_poison(engine, TUTTI_ERR_PEER_LOST,
                  "%s: rank %d has died, has left the team, or cannot be reached from rank %d; "
                  "see its output, and check TUTTI_IFACE",
                  title_of(engine, request).text, peer, engine->params.rank);
}

void failure_of_collective(engine_t *engine, const tutti_request_t *request, tutti_status_t status)
{
    if (status == TUTTI_ERR_PEER_LOST)
        lose_peer(engine, request, interpreter_awaited(&engine->interpreter));
    else if (status == TUTTI_ERR_MISMATCH)
        engine_poison(engine, status,
                      "%s: rank %d made another call than rank %d; all ranks must make the same "
                      "calls, in the same order",
                      title_of(engine, request).text, interpreter_awaited(&engine->interpreter),
                      engine->params.rank);
    else
        engine_poison(engine, status, "%s failed on rank %d: %s", title_of(engine, request).text,
                      engine->params.rank, tutti_last_error());
}

void failure_of_message(engine_t *engine, const tutti_request_t *request)
{
    const tutti_transfer_t *transfer = &request->transfer;
    char length[32] = "more";

    if (transfer->status == TUTTI_ERR_PEER_LOST) {
        lose_peer(engine, request, transfer->peer);
        return;
    }
    if (transfer->status != TUTTI_ERR_MISMATCH) {
        engine_poison(engine, transfer->status, "%s failed between rank %d and rank %d: %s",
                      title_of(engine, request).text, engine->params.rank, transfer->peer,
                      tutti_last_error());
        return;
    }
    if (transfer->received != SIZE_MAX)
        snprintf(length, sizeof length, "%zu", transfer->received);
    engine_poison(engine, TUTTI_ERR_MISMATCH,
                  "%s: rank %d has room for %zu bytes, and rank %d sent %s; post a longer receive",
                  title_of(engine, request).text, engine->params.rank, transfer->bytes,
                  transfer->peer, length);
}

void failure_by_timeout(engine_t *engine, const tutti_request_t *request)
{
    int peer =
        request->prepared ? interpreter_awaited(&engine->interpreter) : request->message.root;
    char awaited[32] = "any rank";

    if (peer >= 0)
        snprintf(awaited, sizeof awaited, "rank %d", peer);
    engine_poison(engine, TUTTI_ERR_TIMEOUT,
                  "%s: rank %d waited %g s for %s; if that is only slow, raise TUTTI_TIMEOUT",
                  title_of(engine, request).text, engine->params.rank,
                  (double)request->timeout / SECOND, awaited);
}
