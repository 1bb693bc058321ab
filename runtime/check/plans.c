/* The checker's first pass: plays all ranks' plans round by round, with a value in each block. */
#include "base/report.h"
#include "check/values.h"

#define BROKEN(play, ...) check_fail((play)->ensemble, (play)->rank, (play)->round, __VA_ARGS__)
#define BLOCK "block %d of %s"
#define BLOCK_OF(spot) (spot).block, plan_buffer_name((spot).buffer)

enum { WORD_BITS = 64 };

typedef struct {
    tutti_buffer_t buffer;
    int block;
} spot_t;

typedef struct {
    value_t value;
    int rounds; /* one more than the last round that wrote it, or 0 */
} cell_t;

typedef struct {
    cell_t *cell;
    value_t value;
} write_t;

/* `count` of the step's blocks, from the `first` on. */
typedef struct {
    const tutti_step_t *step;
    int sender, receiver, first, count;
    uint32_t next; /* the pair's next message */
    int order;     /* in the fold that takes it */
} message_t;

/* One round's messages from one rank to another. */
typedef struct {
    uint32_t oldest, newest;
    uint8_t sent, received;
} pair_t;

typedef struct {
    ensemble_t *ensemble;
    int size, rank, round;
    values_t values;
    cell_t *cells;
    pair_t *pairs;
    size_t *cursors;            /* by rank: its first step of this round */
    ARRAY(message_t) messages;  /* of this round */
    ARRAY(write_t) writes;      /* which take effect when the round is over */
    const tutti_step_t **named; /* by rank: the last step that had it for a peer */
    message_t *inputs;          /* of one REDUCE */
    value_t *operands;
    uint64_t *heard, *hearing; /* a barrier's: whom each rank has word of, before and after */
    size_t words;              /* for each rank */
} play_t;

typedef tutti_status_t (*action_fn)(play_t *play, const tutti_step_t *step);

/* ---- Blocks ---- */

static const tutti_plan_t *plan_of(const play_t *play, int rank)
{
    return &play->ensemble->plans[rank];
}

static spot_t spot_of(const play_t *play, int rank, tutti_blocks_t blocks, int i)
{
    return (spot_t){blocks.buffer, plan_block(plan_of(play, rank), blocks, i)};
}

static cell_t *cell_of(const play_t *play, int rank, spot_t spot)
{
    return &play->cells[((size_t)spot.buffer * play->size + rank) * play->values.blocks +
                        spot.block];
}

static value_t value_in(const play_t *play, int rank, tutti_blocks_t blocks, int i)
{
    return cell_of(play, rank, spot_of(play, rank, blocks, i))->value;
}

/* Which block of the ranks' data belongs in this spot of the current rank. */
static int home_block(const play_t *play, spot_t spot)
{
    const tutti_collective_info_t *info = play->ensemble->info;

    if (spot.buffer >= TUTTI_BUFFER_TMP)
        return spot.block;
    if (spot.buffer == TUTTI_BUFFER_SRC)
        return info->src == TUTTI_LAYOUT_OWN ? play->rank : spot.block;
    return info->dst == TUTTI_LAYOUT_OWN || tutti_is_all_to_all(info) ? play->rank : spot.block;
}

/* What a collective that only moves data must leave in a block of DST. */
static value_t wanted_value(const play_t *play, spot_t spot)
{
    const ensemble_t *ensemble = play->ensemble;
    int origin = ensemble->info->dst == TUTTI_LAYOUT_PER_RANK ? spot.block : ensemble->root;

    return value_contributed(&play->values, origin, home_block(play, spot));
}

static bool fits(const play_t *play, spot_t spot, value_t value)
{
    const tutti_collective_info_t *info = play->ensemble->info;

    if (info->pairwise_counts)
        return value == wanted_value(play, spot);
    return (!info->uneven && info->dst != TUTTI_LAYOUT_VECTOR) ||
           value_block(&play->values, value) == home_block(play, spot);
}

static tutti_status_t store(play_t *play, tutti_blocks_t blocks, int i, value_t value)
{
    const ensemble_t *ensemble = play->ensemble;
    spot_t spot = spot_of(play, play->rank, blocks, i);
    cell_t *cell = cell_of(play, play->rank, spot);

    if (cell->rounds == play->round + 1)
        return BROKEN(play, "writes " BLOCK " twice", BLOCK_OF(spot));
    if (tutti_root_dst_is_source(ensemble->info) && play->rank == ensemble->root &&
        spot.buffer == TUTTI_BUFFER_DST)
        return BROKEN(play, "writes " BLOCK ", which is the root's source", BLOCK_OF(spot));
    if (!fits(play, spot, value))
        return BROKEN(play, "puts the data of block %d into " BLOCK ", whose length may differ%s",
                      value_block(&play->values, value), BLOCK_OF(spot),
                      ensemble->info->uneven ? "; keep its index, or say TUTTI_ONLY_EQUAL_BLOCKS"
                                             : "");
    cell->rounds = play->round + 1;
    return array_push(&play->writes, (write_t){cell, value}) ? TUTTI_OK : out_of_memory();
}

/* ---- The first half of a round: what is read and sent ---- */

static tutti_status_t post(play_t *play, const tutti_step_t *step, int peer, int index)
{
    bool spread = step->flags & TUTTI_STEP_SPREAD;
    int count = spread ? step->from.count / step->peers.count : step->from.count;
    pair_t *pair = &play->pairs[(size_t)play->rank * play->size + peer];
    uint32_t number = (uint32_t)play->messages.count;

    if (pair->sent == PLAN_MESSAGES_PER_PAIR)
        return BROKEN(play, "sends more than %d messages to rank %d", PLAN_MESSAGES_PER_PAIR, peer);
    if (!array_push(&play->messages,
                    (message_t){step, play->rank, peer, spread ? index * count : 0, count, 0, 0}))
        return out_of_memory();
    if (pair->sent++ == 0)
        pair->oldest = number;
    else
        play->messages.items[pair->newest].next = number;
    pair->newest = number;
    return TUTTI_OK;
}

static tutti_status_t open_step(play_t *play, const tutti_step_t *step)
{
    for (int i = 0; i < step->from.count; i++) {
        spot_t spot = spot_of(play, play->rank, step->from, i);

        if (!cell_of(play, play->rank, spot)->value)
            return BROKEN(play, "reads " BLOCK ", which no earlier round has written",
                          BLOCK_OF(spot));
    }
    for (int i = 0; i < step->peers.count; i++) {
        int peer = plan_peer(plan_of(play, play->rank), step->peers, i);

        if (peer == play->rank)
            return BROKEN(play, "has itself for a peer; its own blocks move by COPY");
        if (play->named[peer] == step)
            return BROKEN(play, "names rank %d twice in one step", peer);
        play->named[peer] = step;
        if (step->kind == TUTTI_STEP_SEND)
            TRY(post(play, step, peer, i));
    }
    return TUTTI_OK;
}

/* ---- The second half: what is received and written ---- */

/* Takes the next message of the step's peer `index`, for `count` blocks from the `first` on. */
static tutti_status_t take(play_t *play, const tutti_step_t *step, int index, int first, int count,
                           message_t *message)
{
    int peer = plan_peer(plan_of(play, play->rank), step->peers, index);
    pair_t *pair = &play->pairs[(size_t)peer * play->size + play->rank];

    if (pair->received == pair->sent && count == 0)
        return BROKEN(play, "waits for a signal from rank %d, which does not send it", peer);
    if (pair->received == pair->sent)
        return BROKEN(play, "waits for " BLOCK " from rank %d, which does not send it",
                      BLOCK_OF(spot_of(play, play->rank, step->to, first)), peer);
    *message = play->messages.items[pair->oldest];
    pair->oldest = message->next;
    pair->received++;
    if (message->count != count && count == 0)
        return BROKEN(play, "expects a signal, but rank %d sends %d blocks", peer, message->count);
    if (message->count != count)
        return BROKEN(play, "expects %d blocks from " BLOCK " on, but rank %d sends %d", count,
                      BLOCK_OF(spot_of(play, play->rank, step->to, first)), peer, message->count);
    for (size_t i = 0; i < play->words; i++)
        play->hearing[play->rank * play->words + i] |= play->heard[peer * play->words + i];
    return TUTTI_OK;
}

static value_t carried(const play_t *play, const message_t *message, int i)
{
    return value_in(play, message->sender, message->step->from, message->first + i);
}

static tutti_status_t receive(play_t *play, const tutti_step_t *step)
{
    int share = step->to.count / step->peers.count;

    for (int index = 0; index < step->peers.count; index++) {
        message_t message = {0};

        TRY(take(play, step, index, index * share, share, &message));
        for (int i = 0; i < share; i++)
            TRY(store(play, step->to, index * share + i, carried(play, &message, i)));
    }
    return TUTTI_OK;
}

static tutti_status_t audit(play_t *play, value_t value, spot_t spot, const char *occasion)
{
    flaw_t flaw;

    if (!values_audit(&play->values, value, &flaw))
        return out_of_memory();
    if (flaw.rank == NOWHERE)
        return TUTTI_OK;
    if (flaw.doubled)
        return BROKEN(play, BLOCK " holds the contribution of rank %d twice", BLOCK_OF(spot),
                      flaw.rank);
    return BROKEN(play, BLOCK " %s, but lacks the contribution of rank %d", BLOCK_OF(spot),
                  occasion, flaw.rank);
}

static tutti_status_t fold_block(play_t *play, const tutti_step_t *step, int inputs, int i)
{
    values_t *values = &play->values;
    spot_t spot = spot_of(play, play->rank, step->to, i);
    bool final = step->flags & TUTTI_STEP_FINAL;

    for (int input = 0; input < inputs; input++) {
        value_t operand = play->operands[input] = carried(play, &play->inputs[input], i);
        int block = value_block(values, operand), first = value_block(values, play->operands[0]);
        const fold_node_t *fold = value_fold(values, operand);

        if (block != first)
            return BROKEN(play, "folds the data of blocks %d and %d together, into " BLOCK, first,
                          block, BLOCK_OF(spot));
        if (fold && fold->final)
            return BROKEN(play, "folds into " BLOCK " a result that was already marked final",
                          BLOCK_OF(spot));
    }

    value_t value = values_fold(values, play->operands, inputs, final);

    if (!value)
        return out_of_memory();
    if (final || value_fold(values, value)->contributions > play->size)
        TRY(audit(play, value, spot, "is marked final"));
    return store(play, step->to, i, value);
}

static int by_order(const void *left, const void *right)
{
    return ((const message_t *)left)->order - ((const message_t *)right)->order;
}

static tutti_status_t reduce(play_t *play, const tutti_step_t *step, int self)
{
    int inputs = step->peers.count;

    for (int index = 0; index < inputs; index++) {
        TRY(take(play, step, index, 0, step->to.count, &play->inputs[index]));
        play->inputs[index].order = plan_peer_index(plan_of(play, play->rank), step->peers, index);
    }
    if (step->from.count > 0)
        play->inputs[inputs++] = (message_t){.step = step, .sender = play->rank, .order = self};
    qsort(play->inputs, (size_t)inputs, sizeof *play->inputs, by_order);
    for (int i = 0; i < step->to.count; i++)
        TRY(fold_block(play, step, inputs, i));
    return TUTTI_OK;
}

static tutti_status_t close_step(play_t *play, const tutti_step_t *step)
{
    int self = plan_of(play, play->rank)->steps.items[play->cursors[play->rank]++].self;

    if (step->kind == TUTTI_STEP_RECV)
        return receive(play, step);
    if (step->kind == TUTTI_STEP_REDUCE)
        return reduce(play, step, self);
    for (int i = 0; step->kind == TUTTI_STEP_COPY && i < step->to.count; i++)
        TRY(store(play, step->to, i, value_in(play, play->rank, step->from, i)));
    return TUTTI_OK;
}

/* ---- Rounds ---- */

static tutti_status_t for_each_step(play_t *play, action_fn action)
{
    for (play->rank = 0; play->rank < play->size; play->rank++) {
        const tutti_plan_t *plan = plan_of(play, play->rank);

        for (size_t i = play->cursors[play->rank];
             i < plan->steps.count && plan->steps.items[i].round == play->round; i++)
            TRY(action(play, &plan->steps.items[i].step));
    }
    return TUTTI_OK;
}

static tutti_status_t end_round(play_t *play)
{
    for (size_t i = 0; i < play->messages.count; i++) {
        const message_t *message = &play->messages.items[i];
        pair_t *pair = &play->pairs[(size_t)message->sender * play->size + message->receiver];

        play->rank = message->sender;
        if (pair->received == pair->sent)
            *pair = (pair_t){0};
        else if (pair->oldest == i && message->count == 0)
            return BROKEN(play, "signals rank %d, which does not receive it", message->receiver);
        else if (pair->oldest == i)
            return BROKEN(play, "sends " BLOCK " to rank %d, which does not receive it",
                          BLOCK_OF(spot_of(play, play->rank, message->step->from, message->first)),
                          message->receiver);
    }
    for (size_t i = 0; i < play->writes.count; i++)
        play->writes.items[i].cell->value = play->writes.items[i].value;
    play->messages.count = play->writes.count = 0;
    memcpy(play->heard, play->hearing, play->size * play->words * sizeof *play->heard);
    return TUTTI_OK;
}

/* ---- The outcome ---- */

static tutti_status_t judge_sum(play_t *play, spot_t spot, value_t value)
{
    const ensemble_t *ensemble = play->ensemble;
    const fold_node_t *fold = value_fold(&play->values, value);
    unsigned claims = ensemble->candidate->claims;

    if (value_block(&play->values, value) != home_block(play, spot))
        return BROKEN(play, BLOCK " ends with the sum of block %d, in place of block %d",
                      BLOCK_OF(spot), value_block(&play->values, value), home_block(play, spot));
    if (!fold || !fold->final) {
        TRY(audit(play, value, spot, "is a result"));
        return BROKEN(play, "the last fold of " BLOCK " is never marked final", BLOCK_OF(spot));
    }
    if ((claims & TUTTI_SINGLE_FOLD) && !value_is_single_fold(&play->values, value))
        return BROKEN(play, "claims TUTTI_SINGLE_FOLD, but " BLOCK " is not one fold in rank order",
                      BLOCK_OF(spot));
    if (tutti_replicates_fold(ensemble->info) && fold->symbol != ensemble->results[spot.block])
        return BROKEN(play,
                      "claims TUTTI_SAME_ORDER, but " BLOCK " is folded in another order on rank 0",
                      BLOCK_OF(spot));
    return TUTTI_OK;
}

static tutti_status_t judge_block(play_t *play, spot_t spot)
{
    const values_t *values = &play->values;
    const cell_t *cell = cell_of(play, play->rank, spot);
    value_t wanted = wanted_value(play, spot);

    play->round = cell->rounds > 0 ? cell->rounds - 1 : plan_of(play, 0)->rounds - 1;
    if (!cell->value)
        return BROKEN(play, "the plan ends, and " BLOCK " was never written", BLOCK_OF(spot));
    play->ensemble->results[(size_t)play->rank * values->blocks + spot.block] =
        value_symbol(values, cell->value);
    if (play->ensemble->info->reduces)
        return judge_sum(play, spot, cell->value);
    if (cell->value != wanted)
        return BROKEN(play, BLOCK " ends with block %d of rank %d, in place of block %d of rank %d",
                      BLOCK_OF(spot), value_block(values, cell->value),
                      value_rank(values, cell->value), value_block(values, wanted),
                      value_rank(values, wanted));
    return TUTTI_OK;
}

static tutti_status_t judge_rank(play_t *play)
{
    const uint64_t *heard = &play->heard[play->rank * play->words];

    play->round = plan_of(play, 0)->rounds - 1;
    for (int rank = 0; play->words > 0 && rank < play->size; rank++)
        if (!(heard[rank / WORD_BITS] >> rank % WORD_BITS & 1))
            return BROKEN(play, "leaves the barrier with no word of rank %d", rank);
    for (int i = 0; i < plan_buffer_blocks(plan_of(play, play->rank), TUTTI_BUFFER_DST); i++)
        TRY(judge_block(play, (spot_t){TUTTI_BUFFER_DST, i}));
    return TUTTI_OK;
}

/* ---- The whole ---- */

static void deal(play_t *play)
{
    const ensemble_t *ensemble = play->ensemble;
    int rank = play->rank;
    bool broadcasts = tutti_root_dst_is_source(ensemble->info) && rank == ensemble->root;
    spot_t spot = {broadcasts ? TUTTI_BUFFER_DST : TUTTI_BUFFER_SRC, 0};

    for (; spot.block < plan_buffer_blocks(plan_of(play, rank), spot.buffer); spot.block++)
        cell_of(play, rank, spot)->value =
            value_contributed(&play->values, rank, home_block(play, spot));
    if (play->words > 0) {
        size_t word = rank * play->words + rank / WORD_BITS;

        play->heard[word] = play->hearing[word] = UINT64_C(1) << rank % WORD_BITS;
    }
}

static tutti_status_t play_out(play_t *play)
{
    for (play->rank = 0; play->rank < play->size; play->rank++)
        deal(play);
    for (play->round = 0; play->round < plan_of(play, 0)->rounds; play->round++) {
        TRY(for_each_step(play, open_step));
        TRY(for_each_step(play, close_step));
        TRY(end_round(play));
    }
    for (play->rank = 0; play->rank < play->size; play->rank++)
        TRY(judge_rank(play));
    return TUTTI_OK;
}

tutti_status_t check_plans(ensemble_t *ensemble)
{
    size_t size = (size_t)ensemble->size;
    size_t words = !tutti_has_data(ensemble->info) ? (size + WORD_BITS - 1) / WORD_BITS : 0;
    size_t buffers = ensemble->plans[0].embeds ? PLAN_BUFFERS : TUTTI_BUFFER_TMP + 1;
    play_t play = {
        .ensemble = ensemble,
        .size = ensemble->size,
        .values = {.size = ensemble->size, .blocks = ensemble->blocks},
        .cells = calloc(buffers * size * ensemble->blocks + 1, sizeof(cell_t)),
        .pairs = calloc(size * size, sizeof(pair_t)),
        .cursors = calloc(size, sizeof(size_t)),
        .named = calloc(size, sizeof(const tutti_step_t *)),
        .inputs = calloc(size, sizeof(message_t)),
        .operands = calloc(size, sizeof(value_t)),
        .heard = calloc(size * words + 1, sizeof(uint64_t)),
        .hearing = calloc(size * words + 1, sizeof(uint64_t)),
        .words = words,
    };
    void *const tables[] = {play.cells,  play.pairs,    play.cursors, (void *)play.named,
                            play.inputs, play.operands, play.heard,   play.hearing};
    bool allocated = true;

    for (size_t i = 0; i < COUNT_OF(tables); i++)
        allocated &= tables[i] != NULL;

    tutti_status_t status = allocated ? play_out(&play) : out_of_memory();

    for (size_t i = 0; i < COUNT_OF(tables); i++)
        free(tables[i]);
    free(play.messages.items);
    free(play.writes.items);
    values_free(&play.values);
    return status;
}
