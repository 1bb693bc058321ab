/* Splits a team. The ranks of each part confer by messages on the parent, under a tag that users
 * cannot give, so a split opens no port and the parts do not wait for each other. */
#include <stdio.h>
#include <sys/param.h>

#include "core/call/call.h"
#include "core/team/team.h"

#define SPLIT_TAG (UINT64_C(1) << 32)

typedef struct {
    int32_t color, key, rank;
} wish_t;

typedef struct {
    exchange_t exchange;
    tutti_team_t *parent;
    wish_t *members;
} part_t;

static int parent_rank(const part_t *part, int distance)
{
    const exchange_t *exchange = &part->exchange;

    return part->members[wrap_index(exchange->rank + distance, exchange->size)].rank;
}

/* Bruck's allgather: `turned` holds the ranks' bytes from this one's on, and doubles each round. */
static tutti_status_t part_allgather(exchange_t *exchange, const void *mine, void *all,
                                     size_t bytes, int64_t deadline)
{
    const part_t *part = (const part_t *)exchange;
    size_t size = (size_t)exchange->size, rank = (size_t)exchange->rank;
    char *turned = malloc(size * bytes);
    tutti_status_t status = turned ? TUTTI_OK : out_of_memory();

    (void)deadline; /* the parent's timeout bounds each round */
    if (turned)
        memcpy(turned, mine, bytes);
    for (size_t held = 1; status == TUTTI_OK && held < size; held *= 2)
        status = call_swap(part->parent, SPLIT_TAG, MIN(held, size - held) * bytes, turned,
                           parent_rank(part, -(int)held), turned + held * bytes,
                           parent_rank(part, (int)held));
    if (status == TUTTI_OK) {
        memcpy((char *)all + rank * bytes, turned, (size - rank) * bytes);
        memcpy(all, turned + (size - rank) * bytes, rank * bytes);
    }
    free(turned);
    return status;
}

/* The part lives on the stack of the split. */
static void part_close(exchange_t *exchange)
{
    (void)exchange;
}

static int by_key_and_rank(const void *left, const void *right)
{
    const wish_t *a = left, *b = right;

    return a->key != b->key ? (a->key > b->key) - (a->key < b->key) : a->rank - b->rank;
}

static tutti_status_t join_part(tutti_team_t *team, wish_t mine, wish_t *wishes, int split,
                                tutti_team_t **made)
{
    const engine_params_t *params = &team->engine.params;
    part_t part = {{.allgather = part_allgather, .close = part_close}, team, wishes};
    char name[TEAM_NAME_MAX];
    team_recipe_t recipe = team_recipe_like(team, name);

    for (int rank = 0; rank < params->size; rank++)
        if (wishes[rank].color == mine.color)
            wishes[part.exchange.size++] = wishes[rank];
    qsort(wishes, (size_t)part.exchange.size, sizeof *wishes, by_key_and_rank);
    while (wishes[part.exchange.rank].rank != mine.rank)
        part.exchange.rank++;

    snprintf(name, sizeof name, "%.40s/%d.%d", params->name, split, mine.color);
    recipe.exchange = &part.exchange;
    return team_create(&recipe, made);
}

tutti_status_t tutti_team_split(tutti_team_t *team, int color, int key, tutti_team_t **part)
{
    if (!team)
        return team_missing("tutti_team_split");
    if (!part)
        return tutti_fail(TUTTI_ERR_INVALID, "tutti_team_split: the place for the part is NULL");
    *part = NULL;

    wish_t mine = {color, key, team->engine.params.rank};
    wish_t *wishes = calloc((size_t)team->engine.params.size, sizeof *wishes);
    tutti_status_t status =
        wishes ? tutti_allgather(team, &mine, wishes, sizeof mine, TUTTI_UINT8) : out_of_memory();

    if (status == TUTTI_OK) {
        team->splits++;
        if (color >= 0)
            status = join_part(team, mine, wishes, team->splits, part);
    }
    free(wishes);
    return status;
}
