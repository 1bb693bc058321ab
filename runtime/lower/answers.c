/* Finds the answerable loans. The reader may write at any moment from the loan until its answer is
 * peeked at, so nothing else in those two rounds may touch the bytes. */
#include "lower/answers.h"

#include <string.h>

/* Bytes of DST. */
typedef struct {
    size_t offset, bytes;
    bool in_place;
} range_t;

static bool overlaps(place_t place, size_t bytes, range_t range)
{
    return (place.base == BASE_DST || (place.base == BASE_SRC && range.in_place)) &&
           place.offset < range.offset + range.bytes && range.offset < place.offset + bytes;
}

static bool touches(const program_t *program, const op_t *op, range_t range)
{
    switch ((opcode_t)op->code) {
    case OP_FOLD:
        for (int i = 0; i < op->count; i++)
            if (overlaps(program->inputs.items[op->first + i], op->bytes, range))
                return true;
        return overlaps(op->to, op->bytes, range);
    case OP_MOVE:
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
static bool lands_on(const op_t *peek, const op_t *loan)
{
    const op_t *move = peek + 1;

    return same_extent(peek, loan) && move->code == OP_MOVE && same_extent(move, loan) &&
           same_place(move->from, peek->to) && move->to.base == BASE_DST &&
           move->to.offset == loan->from.offset;
}

static bool is_answerable(const program_t *program, const op_t *round_start, const op_t *loan,
                          bool in_place)
{
    range_t range = {loan->from.offset, loan->bytes, in_place};
    const op_t *end = program->ops.items + program->ops.count;
    int reader = program->readers.items[loan->first];

    for (const op_t *op = round_start; op != end && op->round <= loan->round + 1; op++) {
        if (op->code == OP_PEEK && op->peer == reader && op->round > loan->round)
            return lands_on(op, loan);
        if (op != loan && touches(program, op, range))
            return false;
    }
    return false;
}

/* Puts a move before the loan, which ends up one further on. False: out of memory. */
static bool lend_from_destination(program_t *program, size_t at)
{
    op_t loan = program->ops.items[at];

    if (!array_push(&program->ops, loan))
        return false;

    op_t *move = &program->ops.items[at];
    memmove(move + 1, move, (program->ops.count - 1 - at) * sizeof *move);
    move[1].from.base = BASE_DST;
    *move = (op_t){OP_MOVE,
                   .round = loan.round,
                   .from = loan.from,
                   .to = move[1].from,
                   .bytes = loan.bytes,
                   .limit = loan.limit};
    return true;
}

void answers_mark(program_t *program, bool in_place)
{
    for (size_t at = 0, round_start = 0; program->depth == 1 && at < program->ops.count; at++) {
        const op_t *ops = program->ops.items, *op = &ops[at];

        if (op->round != ops[round_start].round)
            round_start = at;
        if (op->code != OP_LEND || op->count != 1 || op->from.base > BASE_DST ||
            !is_answerable(program, &ops[round_start], op, in_place))
            continue;
        if (op->from.base == BASE_SRC && !in_place && !lend_from_destination(program, at++))
            return;
        program->ops.items[at].flags |= OP_ANSWERABLE;
        program->answerable = true;
    }
}
