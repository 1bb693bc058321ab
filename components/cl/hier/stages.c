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
    const hier_scheme_t *scheme;
    int host, local_rank, lane, lanes;
    int first_host, inter_rank; /* between the hosts: which is rank 0, and which rank this one is */
    tutti_window_t on_host, in_row;
    const tutti_plan_t *between;
    int rows; /* in each lane: the blocks of the plan between hosts */
    bool vector;
} stage_writer_t;

/* ---- Maps ---- */

/* Inner block b is `height` rows of the data, from row first + b * pitch. */
static tutti_embedding_t map_rows(const stage_writer_t *writer, int first, int pitch, int height)
{
    const lanes_t *lanes = writer->scheme->lanes;
    int width = !writer->vector && lanes->even ? lanes->widest : 1;

    return (tutti_embedding_t){.size = sizeof(tutti_embedding_t),
                               .table = writer->vector ? NULL : lanes->members,
                               .starts = writer->vector || lanes->even ? NULL : lanes->starts,
                               .first = first * width,
                               .pitch = pitch * width,
                               .height = height * width};
}

static void embed(const stage_writer_t *writer, const tutti_plan_t *inner, tutti_embedding_t map,
                  tutti_buffer_t src, tutti_buffer_t dst, bool takes_part)
{
    map.src = src;
    map.dst = dst;
    tutti_plan_embed(writer->plan, inner, takes_part ? &map : NULL);
}

static const tutti_plan_t *nest_direct(const stage_writer_t *writer, tutti_collective_t collective,
                                       int rank, int size, int root)
{
    return tutti_plan_nest(writer->plan, writer->scheme->direct[collective], rank, size, root);
}

/* A round's sends must fit a slot. Were a whole tile to pass through a host in one round, it would
 * be no larger than that, and the network would see it in tiny messages. */
static int rounds_within(const stage_writer_t *writer)
{
    return MIN(writer->rows, writer->scheme->most_rounds);
}

static int first_row_of(const stage_writer_t *writer, int round)
{
    return writer->rows * round / rounds_within(writer);
}

/* ---- Stages ---- */

/* Among a host's ranks, where a leader's block is its lane's data and the others have none. */
static void across_lanes(const stage_writer_t *writer, tutti_collective_t collective,
                         tutti_buffer_t src, tutti_buffer_t dst, bool takes_part)
{
    const tutti_plan_t *inner =
        nest_direct(writer, collective, writer->local_rank, writer->on_host.count, 0);

    for (int round = 0; round < rounds_within(writer); round++) {
        int first = first_row_of(writer, round);
        tutti_embedding_t map =
            map_rows(writer, first, writer->rows, first_row_of(writer, round + 1) - first);

        map.ranks = writer->on_host;
        map.filled = writer->lanes;
        embed(writer, inner, map, src, dst, takes_part && writer->on_host.count > 1);
    }
}

/* Between a leader and the rest of its row, each with its own block. */
static void along_row(const stage_writer_t *writer, tutti_collective_t collective,
                      tutti_buffer_t src, tutti_buffer_t dst)
{
    tutti_window_t row = writer->in_row;
    tutti_embedding_t map = {.size = sizeof map,
                             .ranks = row,
                             .table = row.table,
                             .first = row.first,
                             .pitch = 1,
                             .height = 1,
                             .filled = row.count};

    if (writer->scheme->lanes->widest > 1)
        embed(writer,
              nest_direct(writer, collective, writer->local_rank / writer->lanes, row.count, 0),
              map, src, dst, row.count > 1);
}

/* Among a lane's leaders on `count` hosts. */
static tutti_embedding_t map_lane(const stage_writer_t *writer, int count)
{
    const hier_scheme_t *scheme = writer->scheme;
    tutti_embedding_t map = map_rows(writer, writer->lane * writer->rows, 1, 1);

    map.ranks =
        lanes_leaders(scheme->hosts, scheme->lanes, writer->lane, writer->first_host, count);
    map.filled = writer->rows;
    map.widest = map.starts ? scheme->lanes->widest : 0;
    map.final = true;
    return map;
}

static void between_hosts(const stage_writer_t *writer, tutti_buffer_t src, tutti_buffer_t dst)
{
    int inter_size = scheme_inter_size(writer->scheme);

    embed(writer, writer->between, map_lane(writer, inter_size), src, dst,
          writer->local_rank < writer->lanes && writer->inter_rank < inter_size);
}

/* The root's host comes last, where no block is left for it. */
static void deal_to_hosts(const stage_writer_t *writer)
{
    int hosts = writer->scheme->hosts->count;

    embed(writer, nest_direct(writer, TUTTI_SCATTER, writer->inter_rank, hosts, hosts - 1),
          map_lane(writer, hosts), DST, DST, writer->local_rank < writer->lanes);
}

/* Returns where the leaders have their host's sums. */
static tutti_buffer_t fold_on_host(const stage_writer_t *writer)
{
    across_lanes(writer, TUTTI_REDUCE_SCATTER, SRC, INNER_SRC, true);
    return writer->on_host.count > 1 ? INNER_SRC : SRC;
}

/* The root gives its own host everything, so that nothing comes back to it. */
static void leave_root(const stage_writer_t *writer, int root_local_rank, bool takes_part)
{
    const tutti_plan_t *inner =
        nest_direct(writer, TUTTI_BCAST, writer->local_rank, writer->on_host.count,
                    takes_part ? root_local_rank : 0);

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

static void write_stages(const stage_writer_t *writer)
{
    const host_map_t *hosts = writer->scheme->hosts;
    int root = tutti_plan_root(writer->plan);
    bool alone_in_row = writer->in_row.count == 1;

    switch (writer->scheme->collective) {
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
        leave_root(writer, hosts->local_rank_of[root], writer->host == hosts->host_of[root]);
        if (scheme_deals(writer->scheme))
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
    const hier_scheme_t *scheme = state;
    const host_map_t *hosts = scheme->hosts;
    int host = hosts->host_of[rank], lane = hosts->local_rank_of[rank] % scheme->lanes->count;
    int root_host = hosts->host_of[tutti_plan_root(plan)], inter_size = scheme_inter_size(scheme);
    int first_host = scheme_deals(scheme) ? root_host + 1 : 0;
    int inter_rank = (host - first_host + hosts->count) % hosts->count;
    const tutti_plan_t *between = tutti_plan_nest(plan, scheme->between, inter_rank % inter_size,
                                                  inter_size, scheme_deals(scheme) ? 0 : root_host);
    const stage_writer_t writer = {.plan = plan,
                                   .scheme = scheme,
                                   .host = host,
                                   .local_rank = hosts->local_rank_of[rank],
                                   .lane = lane,
                                   .lanes = scheme->lanes->count,
                                   .first_host = first_host,
                                   .inter_rank = inter_rank,
                                   .on_host = lanes_row(&hosts->single, host),
                                   .in_row = lanes_row(scheme->lanes, lane * hosts->count + host),
                                   .between = between,
                                   .rows = tutti_plan_blocks(between),
                                   .vector = tutti_collective_info(scheme->collective)->dst ==
                                             TUTTI_LAYOUT_VECTOR};

    (void)size;
    if (writer.vector)
        tutti_plan_split(plan, (int)MIN((int64_t)writer.lanes * writer.rows, INT32_MAX));
    write_stages(&writer);
}
