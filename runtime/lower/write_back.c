/* Lowers write-back. A lent buffer is writable if its one reader's next message ends up in the very
 * bytes that were lent, as in an allreduce. The reader may write at any moment until that message
 * is peeked at, so nothing else in those two rounds may touch them. */
#include <string.h>

#include "lower/passes.h"

/* Bytes of DST. */
typedef struct {
    size_t offset, bytes;
    bool in_place;
} dst_range_t;

static bool overlaps(location_t location, size_t bytes, dst_range_t range)
{
    return (location.base == BASE_DST || (location.base == BASE_SRC && range.in_place)) &&
           location.offset < range.offset + range.bytes && range.offset < location.offset + bytes;
}

static bool touches(const program_t *program, const op_t *op, dst_range_t range)
{
    switch (op->code) {
    case OP_FOLD:
        for (int i = 0; i < op->count; i++)
            if (overlaps(program->inputs.items[op->first + i], op->bytes, range))
                return true;
        return overlaps(op->to, op->bytes, range);
    case OP_MOVE:
    case OP_STORE:
    case OP_COPY_MC:
    case OP_COPY_EC:
        return overlaps(op->from, op->bytes, range) || overlaps(op->to, op->bytes, range);
    case OP_LEND:
    case OP_SEND:
    case OP_RECV:
        return overlaps(op->from, op->bytes, range);
    default:
        return false;
    }
}

static bool same_extent(const op_t *a, const op_t *b)
{
    return a->bytes == b->bytes && a->limit == b->limit;
}

/* A release follows every peek, so the operation after it exists. */
static bool lands_on(const op_t *peek, const op_t *lend)
{
    const op_t *move = peek + 1;

    return same_extent(peek, lend) && move->code == OP_MOVE && same_extent(move, lend) &&
           same_location(move->from, peek->to) && move->to.base == BASE_DST &&
           move->to.offset == lend->from.offset;
}

/* The peek at the message that the reader may write back, or NULL. */
static op_t *find_reply(const program_t *program, op_t *round_start, const op_t *lend,
                        bool in_place)
{
    dst_range_t range = {lend->from.offset, lend->bytes, in_place};
    const op_t *end = program->ops.items + program->ops.count;
    int reader = program->readers.items[lend->first];

    for (op_t *op = round_start; op != end && op->round <= lend->round + 1; op++) {
        if (op->code == OP_PEEK && op->peer == reader && op->round > lend->round)
            return lands_on(op, lend) ? op : NULL;
        if (op != lend && touches(program, op, range))
            return NULL;
    }
    return NULL;
}

static bool insert(program_t *program, size_t at, op_t op)
{
    if (!array_push(&program->ops, op))
        return false;

    op_t *location = &program->ops.items[at];
    memmove(location + 1, location, (program->ops.count - 1 - at) * sizeof *location);
    *location = op;
    return true;
}

/* Out of place, a block of SRC is first copied to where the reply goes, and lent from there. */
static bool make_writable(program_t *program, size_t *at, op_t *peek, bool in_place)
{
    op_t *lend = &program->ops.items[*at],
         move = {OP_MOVE,          .round = lend->round, .from = lend->from,
                 .to = peek[1].to, .bytes = lend->bytes, .limit = lend->limit};

    peek->flags |= OP_WRITTEN_TO;
    peek->from = move.to;
    peek[1].code = OP_STORE;
    lend->flags |= OP_WRITABLE;
    program->writable = true;
    if (lend->from.base == BASE_DST || in_place)
        return true;
    lend->from = move.to;
    return insert(program, (*at)++, move);
}

/* A fold whose result is lent next writes it back as well, which saves a pass over the data. */
static bool forward_fold(program_t *program, size_t *at)
{
    op_t *fold = &program->ops.items[*at];
    const op_t *lend = fold + 1, *end = program->ops.items + program->ops.count;

    while (lend != end && (lend->code == OP_RELEASE || lend->code == OP_RECLAIM))
        lend++;
    if (lend == end || lend->code != OP_LEND || !same_location(lend->from, fold->to) ||
        !same_extent(lend, fold))
        return true;
    fold->flags |= OP_FORWARD;
    fold->from = (location_t){BASE_SLOT, 0};
    return insert(
        program, (*at)++,
        (op_t){OP_TARGET, .round = fold->round, .first = lend->first, .count = lend->count});
}

bool lower_write_back(program_t *program, bool in_place)
{
    bool fits = true;

    for (size_t at = 0, round_start = 0; fits && at < program->ops.count; at++) {
        op_t *ops = program->ops.items, *op = &ops[at], *peek;

        if (op->round != ops[round_start].round)
            round_start = at;
        if (op->code == OP_LEND && op->count == 1 && op->from.base <= BASE_DST &&
            (peek = find_reply(program, &ops[round_start], op, in_place)))
            fits = make_writable(program, &at, peek, in_place);
    }
    for (size_t at = 0; fits && at < program->ops.count; at++)
        if (program->ops.items[at].code == OP_FOLD)
            fits = forward_fold(program, &at);
    return fits;
}
