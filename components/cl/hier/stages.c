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
    const lanes_t *lanes;
    const role_t *roles, *top; /* by tier, and between the hosts */
    int rank;
    int first_host, inter_rank; /* between the hosts: which is rank 0, and which rank this one is */
    tutti_window_t in_row;
    const tutti_plan_t *between;
    int rows; /* in each lane: the blocks of the plan between hosts */
    bool vector;
} stage_writer_t;

/* ---- Maps ---- */

/* Inner block b is `height` rows of the data, from row first + b * pitch. */
static tutti_embedding_t map_rows(const stage_writer_t *writer, int first, int pitch, int height)
{
    const lanes_t *lanes = writer->lanes;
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

/* The rows in one part of a share. */
static int rows_of_part(const stage_writer_t *writer, const tier_t *tier)
{
    return writer->lanes->count / (tier->shares * tier->ways) * writer->rows;
}

/* A round's sends must fit a slot. Were a whole tile to pass through a host in one round, it would
 * be no larger than that, and the network would see it in tiny messages. */
static int rounds_within(const stage_writer_t *writer, const tier_t *tier)
{
    return howmany(MIN(writer->rows, writer->scheme->most_rounds), tier->shares);
}

static int first_row_of(const stage_writer_t *writer, const tier_t *tier, int round)
{
    return rows_of_part(writer, tier) * round / rounds_within(writer, tier);
}

/* ---- Stages ---- */

/* Among the holders of a share in one group. The first ones' blocks are its parts, and the others
 * have none. A bcast's one block is all of it. */
static void across_group(const stage_writer_t *writer, int index, tutti_collective_t collective,
                         int root, tutti_buffer_t src, tutti_buffer_t dst, bool takes_part)
{
    const tier_t *tier = &writer->lanes->tiers[index];
    const role_t *role = &writer->roles[index];
    const tutti_plan_t *inner =
        nest_direct(writer, collective, role->position, role->size, takes_part ? root : 0);
    int part = rows_of_part(writer, tier), joined = collective == TUTTI_BCAST ? tier->ways : 1;

    for (int round = 0; round < rounds_within(writer, tier); round++) {
        int first = first_row_of(writer, tier, round) * joined;
        int height = first_row_of(writer, tier, round + 1) * joined - first;
        tutti_embedding_t map = map_rows(writer, role->share * tier->ways * part + first,
                                         collective == TUTTI_BCAST ? height : part, height);

        map.ranks = tier_holders(tier, role);
        map.filled = tier->ways / joined;
        embed(writer, inner, map, src, dst, takes_part && role->holds && role->size > 1);
    }
}

/* A gather, a scatter or a barrier's bcast, whose root is the first of `map.ranks`. A rank that is
 * alone in its node has its block in the call's own buffer. */
static void with_leader(const stage_writer_t *writer, tutti_collective_t collective,
                        tutti_embedding_t map, role_t role)
{
    bool gathers = collective == TUTTI_GATHER;

    map.size = sizeof map;
    map.table = writer->lanes->members;
    map.pitch = map.height = 1;
    map.filled = role.size;
    embed(writer, nest_direct(writer, collective, role.position, role.size, 0), map,
          gathers ? (role.alone ? SRC : DST) : INNER_DST, gathers || role.alone ? DST : INNER_DST,
          role.holds && role.size > 1);
}

/* Between a leader and the rest of its row, each with its own block. The row of a single lane is a
 * whole host, so it goes tier by tier. */
static void along_row(const stage_writer_t *writer, tutti_collective_t collective)
{
    const lanes_t *lanes = writer->lanes;
    tutti_window_t row = writer->in_row;
    role_t in_row = {.size = row.count, .holds = true, .alone = true};

    if (lanes->count > 1) {
        while (row.table[row.first + in_row.position] != writer->rank)
            in_row.position++;
        if (lanes->widest > 1)
            with_leader(writer, collective, (tutti_embedding_t){.ranks = row, .first = row.first},
                        in_row);
        return;
    }
    for (int i = 0; i < lanes->tier_count; i++) {
        int index = collective == TUTTI_GATHER ? i : lanes->tier_count - 1 - i;
        const tier_t *tier = &lanes->tiers[index];
        const role_t *role = &writer->roles[index];

        with_leader(writer, collective,
                    (tutti_embedding_t){.ranks = tier_holders(tier, role),
                                        .starts = index > 0 ? tier->starts : NULL,
                                        .first = tier->firsts[role->group]},
                    *role);
    }
}

/* Among a lane's leaders on `count` hosts. */
static tutti_embedding_t map_lane(const stage_writer_t *writer, int count)
{
    const hier_scheme_t *scheme = writer->scheme;
    tutti_embedding_t map = map_rows(writer, writer->top->share * writer->rows, 1, 1);

    map.ranks =
        lanes_leaders(scheme->hosts, scheme->lanes, writer->top->share, writer->first_host, count);
    map.filled = writer->rows;
    map.widest = map.starts ? scheme->lanes->widest : 0;
    map.final = true;
    return map;
}

static void between_hosts(const stage_writer_t *writer, tutti_buffer_t src, tutti_buffer_t dst)
{
    int inter_size = scheme_inter_size(writer->scheme);

    embed(writer, writer->between, map_lane(writer, inter_size), src, dst,
          writer->top->holds && writer->inter_rank < inter_size);
}

/* The root's host comes last, where no block is left for it. */
static void deal_to_hosts(const stage_writer_t *writer)
{
    int hosts = writer->scheme->hosts->count;

    embed(writer, nest_direct(writer, TUTTI_SCATTER, writer->inter_rank, hosts, hosts - 1),
          map_lane(writer, hosts), DST, DST, writer->top->holds);
}

/* Returns where the leaders have their host's sums. */
static tutti_buffer_t fold_on_host(const stage_writer_t *writer)
{
    for (int index = 0; index < writer->lanes->tier_count; index++)
        across_group(writer, index, TUTTI_REDUCE_SCATTER, 0,
                     writer->roles[index].alone ? SRC : INNER_SRC, INNER_SRC, true);
    return writer->top->alone ? SRC : INNER_SRC;
}

/* The root gives its own groups everything, so that nothing comes back to them. */
static void leave_root(const stage_writer_t *writer, const role_t *root)
{
    for (int index = 0; index < writer->lanes->tier_count; index++)
        across_group(writer, index, TUTTI_BCAST, root[index].position, DST, DST,
                     writer->roles[index].group == root[index].group);
}

/* From the leaders to all ranks, but for the groups of a `root` that is not NULL. */
static void share_on_host(const stage_writer_t *writer, const role_t *root)
{
    for (int index = writer->lanes->tier_count - 1; index >= 0; index--)
        across_group(writer, index, TUTTI_ALLGATHER, 0, DST, DST,
                     !root || writer->roles[index].group != root[index].group);
}

/* ---- Collectives ---- */

static void write_stages(const stage_writer_t *writer)
{
    bool alone_in_row = writer->in_row.count == 1;
    role_t root[MOST_TIERS + 1];

    switch (writer->scheme->collective) {
    case TUTTI_ALLREDUCE:
        between_hosts(writer, fold_on_host(writer), DST);
        share_on_host(writer, NULL);
        break;
    case TUTTI_ALLGATHER:
        along_row(writer, TUTTI_GATHER);
        between_hosts(writer, alone_in_row ? SRC : DST, DST);
        share_on_host(writer, NULL);
        break;
    case TUTTI_REDUCE_SCATTER:
        between_hosts(writer, fold_on_host(writer), alone_in_row ? DST : INNER_DST);
        along_row(writer, TUTTI_SCATTER);
        break;
    case TUTTI_BCAST:
        lanes_roles(writer->lanes, tutti_plan_root(writer->plan), root);
        leave_root(writer, root);
        if (scheme_deals(writer->scheme))
            deal_to_hosts(writer);
        between_hosts(writer, DST, DST);
        share_on_host(writer, root);
        break;
    default: /* a barrier, whose one lane makes a row of each host */
        along_row(writer, TUTTI_GATHER);
        between_hosts(writer, SRC, DST);
        along_row(writer, TUTTI_BCAST);
        break;
    }
}

/* With several tiers no sample of the ranks is sure to have the busiest, so each plan allows for
 * the widest group and the widest row. */
static void allow_for_tiers(const stage_writer_t *writer)
{
    const lanes_t *lanes = writer->lanes;
    const tutti_collective_info_t *info = tutti_collective_info(writer->scheme->collective);
    int64_t blocks = tutti_plan_blocks(writer->plan), width = writer->vector ? 1 : lanes->widest;
    int64_t sent = width, received = width, inner = width;

    for (const tier_t *tier = lanes->tiers; tier != lanes->tiers + lanes->tier_count; tier++) {
        int part = rows_of_part(writer, tier);
        int64_t piece = MIN(howmany(part, rounds_within(writer, tier)) * width, blocks);
        int parts = info->rooted ? tier->ways : MIN(tier->ways, tier->widest - 1);

        sent = MAX(sent, piece * (info->reduces || info->rooted ? parts : 1));
        received = MAX(received, piece * (info->reduces ? tier->widest - 1 : parts));
        inner += part * width;
    }
    tutti_plan_allow(writer->plan, (int)MIN(sent, blocks), (int)MIN(received, INT32_MAX),
                     info->reduces ? (int)MIN(inner, 2 * blocks) : 0);
}

void stages_build(tutti_plan_t *plan, int rank, int size, const void *state)
{
    const hier_scheme_t *scheme = state;
    const host_map_t *hosts = scheme->hosts;
    const lanes_t *lanes = scheme->lanes;
    role_t roles[MOST_TIERS + 1];

    lanes_roles(lanes, rank, roles);

    const role_t *top = &roles[lanes->tier_count];
    int host = hosts->host_of[rank];
    int root_host = hosts->host_of[tutti_plan_root(plan)], inter_size = scheme_inter_size(scheme);
    int first_host = scheme_deals(scheme) ? root_host + 1 : 0;
    int inter_rank = (host - first_host + hosts->count) % hosts->count;
    const tutti_plan_t *between = tutti_plan_nest(plan, scheme->between, inter_rank % inter_size,
                                                  inter_size, scheme_deals(scheme) ? 0 : root_host);
    const stage_writer_t writer = {.plan = plan,
                                   .scheme = scheme,
                                   .lanes = lanes,
                                   .roles = roles,
                                   .top = top,
                                   .rank = rank,
                                   .first_host = first_host,
                                   .inter_rank = inter_rank,
                                   .in_row = lanes_row(lanes, top->share * hosts->count + host),
                                   .between = between,
                                   .rows = tutti_plan_blocks(between),
                                   .vector = tutti_collective_info(scheme->collective)->dst ==
                                             TUTTI_LAYOUT_VECTOR};

    (void)size;
    if (writer.vector)
        tutti_plan_split(plan, (int)MIN((int64_t)lanes->count * writer.rows, INT32_MAX));
    write_stages(&writer);
    if (lanes->tier_count > 1 && tutti_plan_blocks(plan) > 0)
        allow_for_tiers(&writer);
}
