/* Writes one rank's stages. A lane carries a share of the data between the hosts: of a vector an
 * equal part, and of per-rank blocks those of its own ranks. */
#include "stages.h"

#include <sys/param.h>

#define SRC TUTTI_BUFFER_SRC
#define DST TUTTI_BUFFER_DST
#define INNER_SRC TUTTI_BUFFER_INNER_SRC
#define INNER_DST TUTTI_BUFFER_INNER_DST

typedef struct {
    tutti_plan_t *plan;
    const recipe_t *recipe;
    int host, seat, lane, lanes;
    int first_host, player; /* between the hosts: which is rank 0, and which rank this one is */
    tutti_window_t on_host, in_row;
    const tutti_plan_t *between;
    int rows; /* in each lane: the blocks of the plan between hosts */
    bool vector;
} writer_t;

/* ---- Maps ---- */

/* Inner block b is `height` rows of the data, from row first + b * pitch. */
static tutti_embedding_t map_rows(const writer_t *writer, int first, int pitch, int height)
{
    const lanes_t *lanes = writer->recipe->lanes;
    int width = !writer->vector && lanes->even ? lanes->widest : 1;

    return (tutti_embedding_t){.size = sizeof(tutti_embedding_t),
                               .table = writer->vector ? NULL : lanes->members,
                               .starts = writer->vector || lanes->even ? NULL : lanes->starts,
                               .first = first * width,
                               .pitch = pitch * width,
                               .height = height * width};
}

static void embed(const writer_t *writer, const tutti_plan_t *inner, tutti_embedding_t map,
                  tutti_buffer_t src, tutti_buffer_t dst, bool takes_part)
{
    map.src = src;
    map.dst = dst;
    tutti_plan_embed(writer->plan, inner, takes_part ? &map : NULL);
}

static const tutti_plan_t *nest_direct(const writer_t *writer, tutti_collective_t collective,
                                       int rank, int size, int root)
{
    return tutti_plan_nest(writer->plan, writer->recipe->direct[collective], rank, size, root);
}

/* A round's sends must fit a slot. Were a whole tile to pass through a host in one round, it would
 * be no larger than that, and the network would see it in crumbs. */
static int rounds_within(const writer_t *writer)
{
    return MIN(writer->rows, writer->recipe->most_rounds);
}

static int first_row_of(const writer_t *writer, int round)
{
    return writer->rows * round / rounds_within(writer);
}

/* ---- Stages ---- */

/* Among a host's ranks, where a holder's block is its lane's data and the others have none. */
static void across_lanes(const writer_t *writer, tutti_collective_t collective, tutti_buffer_t src,
                         tutti_buffer_t dst, bool takes_part)
{
    const tutti_plan_t *inner =
        nest_direct(writer, collective, writer->seat, writer->on_host.count, 0);

    for (int round = 0; round < rounds_within(writer); round++) {
        int first = first_row_of(writer, round);
        tutti_embedding_t map =
            map_rows(writer, first, writer->rows, first_row_of(writer, round + 1) - first);

        map.ranks = writer->on_host;
        map.filled = writer->lanes;
        embed(writer, inner, map, src, dst, takes_part && writer->on_host.count > 1);
    }
}

/* Between a holder and the rest of its row, each with its own block. */
static void along_row(const writer_t *writer, tutti_collective_t collective, tutti_buffer_t src,
                      tutti_buffer_t dst)
{
    tutti_window_t row = writer->in_row;
    tutti_embedding_t map = {.size = sizeof map,
                             .ranks = row,
                             .table = row.table,
                             .first = row.first,
                             .pitch = 1,
                             .height = 1,
                             .filled = row.count};

    if (writer->recipe->lanes->widest > 1)
        embed(writer, nest_direct(writer, collective, writer->seat / writer->lanes, row.count, 0),
              map, src, dst, row.count > 1);
}

/* Among a lane's holders on `count` hosts. */
static tutti_embedding_t map_lane(const writer_t *writer, int count)
{
    const recipe_t *recipe = writer->recipe;
    tutti_embedding_t map = map_rows(writer, writer->lane * writer->rows, 1, 1);

    map.ranks =
        lanes_holders(recipe->hosts, recipe->lanes, writer->lane, writer->first_host, count);
    map.filled = writer->rows;
    map.widest = map.starts ? recipe->lanes->widest : 0;
    map.final = true;
    return map;
}

static void between_hosts(const writer_t *writer, tutti_buffer_t src, tutti_buffer_t dst)
{
    int players = recipe_players(writer->recipe);

    embed(writer, writer->between, map_lane(writer, players), src, dst,
          writer->seat < writer->lanes && writer->player < players);
}

/* The root's host comes last, where no block is left for it. */
static void deal_to_hosts(const writer_t *writer)
{
    int hosts = writer->recipe->hosts->count;

    embed(writer, nest_direct(writer, TUTTI_SCATTER, writer->player, hosts, hosts - 1),
          map_lane(writer, hosts), DST, DST, writer->seat < writer->lanes);
}

/* Returns where the holders have their host's sums. */
static tutti_buffer_t fold_on_host(const writer_t *writer)
{
    across_lanes(writer, TUTTI_REDUCE_SCATTER, SRC, INNER_SRC, true);
    return writer->on_host.count > 1 ? INNER_SRC : SRC;
}

/* The root gives its own host everything, so that nothing comes back to it. */
static void leave_root(const writer_t *writer, int root_seat, bool takes_part)
{
    const tutti_plan_t *inner = nest_direct(writer, TUTTI_BCAST, writer->seat,
                                            writer->on_host.count, takes_part ? root_seat : 0);

    for (int round = 0; round < rounds_within(writer); round++) {
        int first = first_row_of(writer, round) * writer->lanes;
        int height = first_row_of(writer, round + 1) * writer->lanes - first;
        tutti_embedding_t map = map_rows(writer, first, height, height);

        map.ranks = writer->on_host;
        map.filled = 1;
        embed(writer, inner, map, DST, DST, takes_part);
    }
}

/* ---- Collectives ---- */

static void write_stages(const writer_t *writer)
{
    const hosts_t *hosts = writer->recipe->hosts;
    int root = tutti_plan_root(writer->plan);
    bool alone_in_row = writer->in_row.count == 1;

    switch (writer->recipe->collective) {
    case TUTTI_ALLREDUCE:
        between_hosts(writer, fold_on_host(writer), DST);
        across_lanes(writer, TUTTI_ALLGATHER, DST, DST, true);
        break;
    case TUTTI_ALLGATHER:
        along_row(writer, TUTTI_GATHER, SRC, DST);
        between_hosts(writer, alone_in_row ? SRC : DST, DST);
        across_lanes(writer, TUTTI_ALLGATHER, DST, DST, true);
        break;
    case TUTTI_REDUCE_SCATTER:
        between_hosts(writer, fold_on_host(writer), alone_in_row ? DST : INNER_DST);
        along_row(writer, TUTTI_SCATTER, INNER_DST, DST);
        break;
    case TUTTI_BCAST:
        leave_root(writer, hosts->seat_of[root], writer->host == hosts->host_of[root]);
        if (recipe_deals(writer->recipe))
            deal_to_hosts(writer);
        between_hosts(writer, DST, DST);
        across_lanes(writer, TUTTI_ALLGATHER, DST, DST, writer->host != hosts->host_of[root]);
        break;
    default: /* a barrier, whose one lane makes a row of each host */
        along_row(writer, TUTTI_GATHER, SRC, DST);
        between_hosts(writer, SRC, DST);
        along_row(writer, TUTTI_BCAST, SRC, DST);
        break;
    }
}

void stages_build(tutti_plan_t *plan, int rank, int size, const void *state)
{
    const recipe_t *recipe = state;
    const hosts_t *hosts = recipe->hosts;
    int host = hosts->host_of[rank], lane = hosts->seat_of[rank] % recipe->lanes->count;
    int root_host = hosts->host_of[tutti_plan_root(plan)], players = recipe_players(recipe);
    int first_host = recipe_deals(recipe) ? root_host + 1 : 0;
    int player = (host - first_host + hosts->count) % hosts->count;
    const tutti_plan_t *between = tutti_plan_nest(plan, recipe->between, player % players, players,
                                                  recipe_deals(recipe) ? 0 : root_host);
    const writer_t writer = {.plan = plan,
                             .recipe = recipe,
                             .host = host,
                             .seat = hosts->seat_of[rank],
                             .lane = lane,
                             .lanes = recipe->lanes->count,
                             .first_host = first_host,
                             .player = player,
                             .on_host = lanes_row(&hosts->leader, host),
                             .in_row = lanes_row(recipe->lanes, lane * hosts->count + host),
                             .between = between,
                             .rows = tutti_plan_blocks(between),
                             .vector = recipe->collective == TUTTI_ALLREDUCE ||
                                       recipe->collective == TUTTI_BCAST};

    (void)size;
    if (writer.vector)
        tutti_plan_split(plan, (int)MIN((int64_t)writer.lanes * writer.rows, INT32_MAX));
    write_stages(&writer);
}
