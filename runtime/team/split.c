/* Splits a team. The ranks of each part talk by messages on the parent, under a tag that users
 * cannot give, so a split opens no port and the parts do not wait for each other. */
#include "team/split.h"

#include <stdio.h>
#include <sys/param.h>

#include "engine/wait.h"
#include "team/team.h"

#define SPLIT_TAG (UINT64_C(1) << 32)

typedef struct {
    exchange_t exchange;
    tutti_team_t *parent;
    split_member_t *members;
} split_exchange_t;

static int parent_rank(const split_exchange_t *part, int distance)
{
    const exchange_t *exchange = &part->exchange;

    return part->members[wrap_index(exchange->rank + distance, exchange->size)].rank;
}

static tutti_status_t sendrecv(tutti_team_t *handle, size_t bytes, const void *src, int to,
                               void *dst, int from)
{
    team_t *team;

    TRY(team_lock_open(handle, "tutti_team_split", &team));

    engine_t *engine = &team->engine;
    tutti_request_t send = {
        .engine = engine,
        .src = src,
        .timeout = engine->team->timeout,
        .handle = handle,
        .kind = REQUEST_SEND,
        .tick = recorder_tick(),
        .message.summary = {TUTTI_SEND, TUTTI_UINT8, .root = to, bytes, SPLIT_TAG}};
    tutti_request_t recv = send;

    recv.kind = REQUEST_RECV;
    recv.dst = dst;
    recv.message.summary.collective = TUTTI_RECV;
    recv.message.summary.root = from;

    tutti_status_t status = engine_is_usable(engine) ? TUTTI_OK : engine_refusal(engine);
    if (status == TUTTI_OK) {
        engine_submit(engine, &send);
        engine_submit(engine, &recv);
    }
    engine_unlock(engine);
    if (status != TUTTI_OK)
        return status;
    wait_for(&send);
    wait_for(&recv);
    TRY(request_result(&send));
    return request_result(&recv);
}

static void reverse(char *from, char *end)
{
    for (; from + 1 < end; from++) {
        char first = *from;

        *from = *--end;
        *end = first;
    }
}

/* Bruck's allgather: `all` holds the ranks' bytes from this one's on, and doubles each round. It is
 * then rotated in place, since a rank that is out of memory must be able to say so. */
static tutti_status_t part_allgather(exchange_t *exchange, const void *mine, void *all,
                                     size_t bytes, int64_t deadline)
{
    const split_exchange_t *part = (const split_exchange_t *)exchange;
    size_t size = (size_t)exchange->size, rank = (size_t)exchange->rank;
    char *rotated = memmove(all, mine, bytes);
    tutti_status_t status = TUTTI_OK;

    (void)deadline; /* the parent's timeout bounds each round */
    for (size_t held = 1; status == TUTTI_OK && held < size; held *= 2)
        status = sendrecv(part->parent, MIN(held, size - held) * bytes, rotated,
                          parent_rank(part, -(int)held), rotated + held * bytes,
                          parent_rank(part, (int)held));
    reverse(rotated, rotated + size * bytes);
    reverse(rotated, rotated + rank * bytes);
    reverse(rotated + rank * bytes, rotated + size * bytes);
    return status;
}

/* The part lives on the stack of the split. */
static void part_close(exchange_t *exchange)
{
    (void)exchange;
}

static int by_key_and_rank(const void *left, const void *right)
{
    const split_member_t *a = left, *b = right;

    return a->key != b->key ? (a->key > b->key) - (a->key < b->key) : a->rank - b->rank;
}

/* Takes what it needs of the parent at once, since another thread may destroy that. */
tutti_status_t split_join(tutti_team_t *parent, split_member_t mine, split_member_t *members,
                          tutti_team_t **made)
{
    split_exchange_t part = {{.allgather = part_allgather, .close = part_close}, parent, members};
    char name[TEAM_NAME_MAX];
    team_t *team;
    tutti_status_t status = team_lock_open(parent, "tutti_team_split", &team);

    if (status != TUTTI_OK)
        return status;

    team_spec_t spec = team_spec_like(team, name);
    int size = team->info.size;

    snprintf(name, sizeof name, "%.40s/%d.%d", team->info.name, ++team->splits, mine.color);
    engine_unlock(&team->engine);
    if (mine.color >= 0) {
        for (int rank = 0; rank < size; rank++)
            if (members[rank].color == mine.color)
                members[part.exchange.size++] = members[rank];
        qsort(members, (size_t)part.exchange.size, sizeof *members, by_key_and_rank);
        while (members[part.exchange.rank].rank != mine.rank)
            part.exchange.rank++;
        spec.exchange = &part.exchange;
        status = team_create(&spec, made);
    }
    setup_release(spec.setup);
    return status;
}
