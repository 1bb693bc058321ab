/* Splits a team. The ranks of each part confer by messages on the parent, under a tag that users
 * cannot give, so a split opens no port and the parts do not wait for each other. */
#include <stdio.h>
#include <sys/param.h>

#include "core/call.h"
#include "team/team.h"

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

static void reverse(char *from, char *end)
{
    for (; from + 1 < end; from++) {
        char first = *from;

        *from = *--end;
        *end = first;
    }
}

/* Bruck's allgather: `all` holds the ranks' bytes from this one's on, and doubles each round. It is
 * then turned in place, since a rank that is out of memory must be able to say so. */
static tutti_status_t part_allgather(exchange_t *exchange, const void *mine, void *all,
                                     size_t bytes, int64_t deadline)
{
    const part_t *part = (const part_t *)exchange;
    size_t size = (size_t)exchange->size, rank = (size_t)exchange->rank;
    char *turned = memmove(all, mine, bytes);
    tutti_status_t status = TUTTI_OK;

    (void)deadline; /* the parent's timeout bounds each round */
    for (size_t held = 1; status == TUTTI_OK && held < size; held *= 2)
        status = call_swap(part->parent, SPLIT_TAG, MIN(held, size - held) * bytes, turned,
                           parent_rank(part, -(int)held), turned + held * bytes,
                           parent_rank(part, (int)held));
    reverse(turned, turned + size * bytes);
    reverse(turned, turned + rank * bytes);
    reverse(turned + rank * bytes, turned + size * bytes);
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

/* Takes what it needs of the parent at once, since another thread may destroy that. */
static tutti_status_t join_part(tutti_team_t *parent, wish_t mine, wish_t *wishes,
                                tutti_team_t **made)
{
    part_t part = {{.allgather = part_allgather, .close = part_close}, parent, wishes};
    char name[TEAM_NAME_MAX];
    team_t *team;
    tutti_status_t status = team_lock_open(parent, "tutti_team_split", &team);

    if (status != TUTTI_OK)
        return status;

    team_recipe_t recipe = team_recipe_like(team, name);
    int size = team->engine.params.size;

    snprintf(name, sizeof name, "%.40s/%d.%d", team->engine.params.name, ++team->splits,
             mine.color);
    engine_unlock(&team->engine);
    if (mine.color >= 0) {
        for (int rank = 0; rank < size; rank++)
            if (wishes[rank].color == mine.color)
                wishes[part.exchange.size++] = wishes[rank];
        qsort(wishes, (size_t)part.exchange.size, sizeof *wishes, by_key_and_rank);
        while (wishes[part.exchange.rank].rank != mine.rank)
            part.exchange.rank++;
        recipe.exchange = &part.exchange;
        status = team_create(&recipe, made);
    }
    setup_release(recipe.setup);
    return status;
}

tutti_status_t tutti_team_split(tutti_team_t *team, int color, int key, tutti_team_t **part)
{
    if (!team_of(team))
        return team_missing(team, __func__);
    if (!part)
        return tutti_fail(TUTTI_ERR_INVALID, "tutti_team_split: the place for the part is NULL");
    *part = NULL;

    /* A stale handle has no size, and the allgather refuses it. */
    wish_t mine = {color, key, tutti_team_rank(team)};
    wish_t *wishes = calloc((size_t)MAX(tutti_team_size(team), 1), sizeof *wishes);
    tutti_status_t status =
        wishes ? tutti_allgather(team, &mine, wishes, sizeof mine, TUTTI_UINT8) : out_of_memory();

    if (!wishes)
        team_fail(team, status);
    else if (status == TUTTI_OK)
        status = join_part(team, mine, wishes, part);
    free(wishes);
    return status;
}
