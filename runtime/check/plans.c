/* The checker's first pass: runs all ranks' plans round by round, with a value in each block. */
#include "base/report.h"
#include "check/values.h"

#define BROKEN(run, ...) check_fail((run)->team, (run)->rank, (run)->round, __VA_ARGS__)
#define BLOCK "block %d of %s"
#define BLOCK_OF(ref) (ref).block, plan_buffer_name((ref).buffer)

enum { WORD_BITS = 64 };

typedef struct {
    tutti_buffer_t buffer;
    int block;
} block_ref_t;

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
} pair_queue_t;

typedef struct {
    sim_team_t *team;
    int size, rank, round;
    values_t values;
    cell_t *cells;
    pair_queue_t *pairs;
    size_t *cursors;            /* by rank: its first step of this round */
    ARRAY(message_t) messages;  /* of this round */
    ARRAY(write_t) writes;      /* which take effect when the round is over */
    const tutti_step_t **named; /* by rank: the last step that had it for a peer */
    message_t *inputs;          /* of one REDUCE */
    value_t *operands;
    uint64_t *heard, *hearing; /* a barrier's: whom each rank has word of, before and after */
    size_t words;              /* for each rank */
} symbolic_run_t;

typedef tutti_status_t (*action_fn)(symbolic_run_t *run, const tutti_step_t *step);

/* ---- Blocks ---- */

static const tutti_plan_t *plan_of(const symbolic_run_t *run, int rank)
{
    return &run->team->plans[rank];
}

static block_ref_t ref_of(const symbolic_run_t *run, int rank, tutti_blocks_t blocks, int i)
{
    return (block_ref_t){blocks.buffer, plan_block(plan_of(run, rank), blocks, i)};
}

static cell_t *cell_of(const symbolic_run_t *run, int rank, block_ref_t ref)
{
    return &run->cells[((size_t)ref.buffer * run->size + rank) * run->values.blocks + ref.block];
}

static value_t value_in(const symbolic_run_t *run, int rank, tutti_blocks_t blocks, int i)
{
    return cell_of(run, rank, ref_of(run, rank, blocks, i))->value;
}

/* Which block of the ranks' data belongs in this block of the current rank. */
static int data_block(const symbolic_run_t *run, block_ref_t ref)
{
    const tutti_collective_info_t *info = run->team->info;

    if (ref.buffer >= TUTTI_BUFFER_TMP)
        return ref.block;
    if (ref.buffer == TUTTI_BUFFER_SRC)
        return info->src == TUTTI_LAYOUT_OWN ? run->rank : ref.block;
    return info->dst == TUTTI_LAYOUT_OWN || tutti_is_all_to_all(info) ? run->rank : ref.block;
}

/* What a collective that only moves data must leave in a block of DST. */
static value_t wanted_value(const symbolic_run_t *run, block_ref_t ref)
{
    const sim_team_t *team = run->team;
    int origin = team->info->dst == TUTTI_LAYOUT_PER_RANK ? ref.block : team->root;

    return value_contributed(&run->values, origin, data_block(run, ref));
}

static bool fits(const symbolic_run_t *run, block_ref_t ref, value_t value)
{
    const tutti_collective_info_t *info = run->team->info;

    if (info->pairwise_counts)
        return value == wanted_value(run, ref);
    return (!info->uneven && info->dst != TUTTI_LAYOUT_VECTOR) ||
           value_block(&run->values, value) == data_block(run, ref);
}

static tutti_status_t store(symbolic_run_t *run, tutti_blocks_t blocks, int i, value_t value)
{
    const sim_team_t *team = run->team;
    block_ref_t ref = ref_of(run, run->rank, blocks, i);
    cell_t *cell = cell_of(run, run->rank, ref);

    if (cell->rounds == run->round + 1)
        return BROKEN(run, "writes " BLOCK " twice", BLOCK_OF(ref));
    if (tutti_root_dst_is_source(team->info) && run->rank == team->root &&
        ref.buffer == TUTTI_BUFFER_DST)
        return BROKEN(run, "writes " BLOCK ", which is the root's source", BLOCK_OF(ref));
    if (!fits(run, ref, value))
        return BROKEN(run, "puts the data of block %d into " BLOCK ", whose length may differ%s",
                      value_block(&run->values, value), BLOCK_OF(ref),
                      team->info->uneven ? "; keep its index, or say TUTTI_ONLY_EQUAL_BLOCKS" : "");
    cell->rounds = run->round + 1;
    return array_push(&run->writes, (write_t){cell, value}) ? TUTTI_OK : out_of_memory();
}

/* ---- The first half of a round: what is read and sent ---- */

static tutti_status_t post(symbolic_run_t *run, const tutti_step_t *step, int peer, int index)
{
    bool spread = step->flags & TUTTI_STEP_SPREAD;
    int count = spread ? step->from.count / step->peers.count : step->from.count;
    pair_queue_t *pair = &run->pairs[(size_t)run->rank * run->size + peer];
    uint32_t number = (uint32_t)run->messages.count;
    const int *host_of = run->team->host_of;

    if (host_of && host_of[peer] != host_of[run->rank] &&
        !plan_round_is_on_network(plan_of(run, run->rank), run->round))
        return BROKEN(run,
                      "claims TUTTI_FINAL_STAGE_ON_NETWORK, but another stage sends to rank %d, on "
                      "another host",
                      peer);
    if (pair->sent == PLAN_MESSAGES_PER_PAIR)
        return BROKEN(run, "sends more than %d messages to rank %d", PLAN_MESSAGES_PER_PAIR, peer);
    if (!array_push(&run->messages,
                    (message_t){step, run->rank, peer, spread ? index * count : 0, count, 0, 0}))
        return out_of_memory();
    if (pair->sent++ == 0)
        pair->oldest = number;
    else
        run->messages.items[pair->newest].next = number;
    pair->newest = number;
    return TUTTI_OK;
}

static tutti_status_t open_step(symbolic_run_t *run, const tutti_step_t *step)
{
    for (int i = 0; i < step->from.count; i++) {
        block_ref_t ref = ref_of(run, run->rank, step->from, i);

        if (!cell_of(run, run->rank, ref)->value)
            return BROKEN(run, "reads " BLOCK ", which no earlier round has written",
                          BLOCK_OF(ref));
    }
    for (int i = 0; i < step->peers.count; i++) {
        int peer = plan_peer(plan_of(run, run->rank), step->peers, i);

        if (peer == run->rank)
            return BROKEN(run, "has itself for a peer; its own blocks move by COPY");
        if (run->named[peer] == step)
            return BROKEN(run, "names rank %d twice in one step", peer);
        run->named[peer] = step;
        if (step->kind == TUTTI_STEP_SEND)
            TRY(post(run, step, peer, i));
    }
    return TUTTI_OK;
}

/* ---- The second half: what is received and written ---- */

/* Takes the next message of the step's peer `index`, for `count` blocks from the `first` on. */
static tutti_status_t take(symbolic_run_t *run, const tutti_step_t *step, int index, int first,
                           int count, message_t *message)
{
    int peer = plan_peer(plan_of(run, run->rank), step->peers, index);
    pair_queue_t *pair = &run->pairs[(size_t)peer * run->size + run->rank];

    if (pair->received == pair->sent && count == 0)
        return BROKEN(run, "waits for a signal from rank %d, which does not send it", peer);
    if (pair->received == pair->sent)
        return BROKEN(run, "waits for " BLOCK " from rank %d, which does not send it",
                      BLOCK_OF(ref_of(run, run->rank, step->to, first)), peer);
    *message = run->messages.items[pair->oldest];
    pair->oldest = message->next;
    pair->received++;
    if (message->count != count && count == 0)
        return BROKEN(run, "expects a signal, but rank %d sends %d blocks", peer, message->count);
    if (message->count != count)
        return BROKEN(run, "expects %d blocks from " BLOCK " on, but rank %d sends %d", count,
                      BLOCK_OF(ref_of(run, run->rank, step->to, first)), peer, message->count);
    for (size_t i = 0; i < run->words; i++)
        run->hearing[run->rank * run->words + i] |= run->heard[peer * run->words + i];
    return TUTTI_OK;
}

static value_t carried(const symbolic_run_t *run, const message_t *message, int i)
{
    return value_in(run, message->sender, message->step->from, message->first + i);
}

static tutti_status_t receive(symbolic_run_t *run, const tutti_step_t *step)
{
    int share = step->to.count / step->peers.count;

    for (int index = 0; index < step->peers.count; index++) {
        message_t message = {0};

        TRY(take(run, step, index, index * share, share, &message));
        for (int i = 0; i < share; i++)
            TRY(store(run, step->to, index * share + i, carried(run, &message, i)));
    }
    return TUTTI_OK;
}

static tutti_status_t audit(symbolic_run_t *run, value_t value, block_ref_t ref,
                            const char *occasion)
{
    int ranks = tutti_folded_ranks(run->team->info, run->rank, run->size);
    flaw_t flaw;

    if (!values_audit(&run->values, value, ranks, &flaw))
        return out_of_memory();
    if (flaw.rank == NOWHERE)
        return TUTTI_OK;
    if (flaw.kind == FLAW_UNWANTED)
        return BROKEN(run, BLOCK " holds the contribution of rank %d, which its scan leaves out",
                      BLOCK_OF(ref), flaw.rank);
    if (flaw.kind == FLAW_DOUBLED)
        return BROKEN(run, BLOCK " holds the contribution of rank %d twice", BLOCK_OF(ref),
                      flaw.rank);
    return BROKEN(run, BLOCK " %s, but lacks the contribution of rank %d", BLOCK_OF(ref), occasion,
                  flaw.rank);
}

static tutti_status_t fold_block(symbolic_run_t *run, const tutti_step_t *step, int inputs, int i)
{
    values_t *values = &run->values;
    block_ref_t ref = ref_of(run, run->rank, step->to, i);
    bool final = step->flags & TUTTI_STEP_FINAL, closes = !run->team->info->prefix;

    for (int input = 0; input < inputs; input++) {
        value_t operand = run->operands[input] = carried(run, &run->inputs[input], i);
        int block = value_block(values, operand), first = value_block(values, run->operands[0]);
        const fold_node_t *fold = value_fold(values, operand);

        if (block != first)
            return BROKEN(run, "folds the data of blocks %d and %d together, into " BLOCK, first,
                          block, BLOCK_OF(ref));
        if (fold && fold->final && closes)
            return BROKEN(run, "folds into " BLOCK " a result that was already marked final",
                          BLOCK_OF(ref));
    }

    value_t value = values_fold(values, run->operands, inputs, final);

    if (!value)
        return out_of_memory();
    if ((final && closes) || value_fold(values, value)->contributions > run->size)
        TRY(audit(run, value, ref, "is marked final"));
    return store(run, step->to, i, value);
}

static int by_order(const void *left, const void *right)
{
    return ((const message_t *)left)->order - ((const message_t *)right)->order;
}

static tutti_status_t reduce(symbolic_run_t *run, const tutti_step_t *step, int self)
{
    int inputs = step->peers.count;

    for (int index = 0; index < inputs; index++) {
        TRY(take(run, step, index, 0, step->to.count, &run->inputs[index]));
        run->inputs[index].order = plan_peer_index(plan_of(run, run->rank), step->peers, index);
    }
    if (step->from.count > 0)
        run->inputs[inputs++] = (message_t){.step = step, .sender = run->rank, .order = self};
    qsort(run->inputs, (size_t)inputs, sizeof *run->inputs, by_order);
    for (int i = 0; i < step->to.count; i++)
        TRY(fold_block(run, step, inputs, i));
    return TUTTI_OK;
}

static tutti_status_t close_step(symbolic_run_t *run, const tutti_step_t *step)
{
    int self = plan_of(run, run->rank)->steps.items[run->cursors[run->rank]++].self;

    if (step->kind == TUTTI_STEP_RECV)
        return receive(run, step);
    if (step->kind == TUTTI_STEP_REDUCE)
        return reduce(run, step, self);
    for (int i = 0; step->kind == TUTTI_STEP_COPY && i < step->to.count; i++)
        TRY(store(run, step->to, i, value_in(run, run->rank, step->from, i)));
    return TUTTI_OK;
}

/* ---- Rounds ---- */

static tutti_status_t for_each_step(symbolic_run_t *run, action_fn action)
{
    for (run->rank = 0; run->rank < run->size; run->rank++) {
        const tutti_plan_t *plan = plan_of(run, run->rank);

        for (size_t i = run->cursors[run->rank];
             i < plan->steps.count && plan->steps.items[i].round == run->round; i++)
            TRY(action(run, &plan->steps.items[i].step));
    }
    return TUTTI_OK;
}

static tutti_status_t end_round(symbolic_run_t *run)
{
    for (size_t i = 0; i < run->messages.count; i++) {
        const message_t *message = &run->messages.items[i];
        pair_queue_t *pair = &run->pairs[(size_t)message->sender * run->size + message->receiver];

        run->rank = message->sender;
        if (pair->received == pair->sent)
            *pair = (pair_queue_t){0};
        else if (pair->oldest == i && message->count == 0)
            return BROKEN(run, "signals rank %d, which does not receive it", message->receiver);
        else if (pair->oldest == i)
            return BROKEN(run, "sends " BLOCK " to rank %d, which does not receive it",
                          BLOCK_OF(ref_of(run, run->rank, message->step->from, message->first)),
                          message->receiver);
    }
    for (size_t i = 0; i < run->writes.count; i++)
        run->writes.items[i].cell->value = run->writes.items[i].value;
    run->messages.count = run->writes.count = 0;
    memcpy(run->heard, run->hearing, run->size * run->words * sizeof *run->heard);
    return TUTTI_OK;
}

/* ---- The outcome ---- */

static tutti_status_t verify_sum(symbolic_run_t *run, block_ref_t ref, value_t value)
{
    const sim_team_t *team = run->team;
    const fold_node_t *fold = value_fold(&run->values, value);
    unsigned claims = team->candidate->claims;

    if (value_block(&run->values, value) != data_block(run, ref))
        return BROKEN(run, BLOCK " ends with the sum of block %d, in place of block %d",
                      BLOCK_OF(ref), value_block(&run->values, value), data_block(run, ref));
    if (!fold || !fold->final || team->info->prefix)
        TRY(audit(run, value, ref, "is a result"));
    if (!fold && team->info->prefix)
        return BROKEN(run, BLOCK " ends as a copy; only a REDUCE makes truth values 0 or 1",
                      BLOCK_OF(ref));
    if (!fold || (!fold->final && !team->info->prefix))
        return BROKEN(run, "the last fold of " BLOCK " is never marked final", BLOCK_OF(ref));
    if ((claims & TUTTI_RANK_ORDER) && fold->first_rank == NOWHERE)
        return BROKEN(run, "claims TUTTI_RANK_ORDER, but " BLOCK " is folded in another order",
                      BLOCK_OF(ref));
    if ((claims & TUTTI_SINGLE_FOLD) && !value_is_single_fold(&run->values, value))
        return BROKEN(run, "claims TUTTI_SINGLE_FOLD, but " BLOCK " is not one fold in rank order",
                      BLOCK_OF(ref));
    if (tutti_replicates_fold(team->info) && fold->symbol != team->results[ref.block])
        return BROKEN(run,
                      "claims TUTTI_SAME_ORDER, but " BLOCK " is folded in another order on rank 0",
                      BLOCK_OF(ref));
    return TUTTI_OK;
}

static tutti_status_t verify_block(symbolic_run_t *run, block_ref_t ref)
{
    const values_t *values = &run->values;
    const cell_t *cell = cell_of(run, run->rank, ref);
    value_t wanted = wanted_value(run, ref);

    run->round = cell->rounds > 0 ? cell->rounds - 1 : plan_of(run, 0)->rounds - 1;
    if (!cell->value)
        return BROKEN(run, "the plan ends, and " BLOCK " was never written", BLOCK_OF(ref));
    run->team->results[(size_t)run->rank * values->blocks + ref.block] =
        value_symbol(values, cell->value);
    if (run->team->info->reduces)
        return verify_sum(run, ref, cell->value);
    if (cell->value != wanted)
        return BROKEN(run, BLOCK " ends with block %d of rank %d, in place of block %d of rank %d",
                      BLOCK_OF(ref), value_block(values, cell->value),
                      value_rank(values, cell->value), value_block(values, wanted),
                      value_rank(values, wanted));
    return TUTTI_OK;
}

static tutti_status_t verify_rank(symbolic_run_t *run)
{
    const uint64_t *heard = &run->heard[run->rank * run->words];

    run->round = plan_of(run, 0)->rounds - 1;
    for (int rank = 0; run->words > 0 && rank < run->size; rank++)
        if (!(heard[rank / WORD_BITS] >> rank % WORD_BITS & 1))
            return BROKEN(run, "leaves the barrier with no word of rank %d", rank);
    for (int i = 0; i < plan_buffer_blocks(plan_of(run, run->rank), TUTTI_BUFFER_DST); i++)
        TRY(verify_block(run, (block_ref_t){TUTTI_BUFFER_DST, i}));
    return TUTTI_OK;
}

/* ---- The whole ---- */

static void set_inputs(symbolic_run_t *run)
{
    const sim_team_t *team = run->team;
    int rank = run->rank;
    bool broadcasts = tutti_root_dst_is_source(team->info) && rank == team->root;
    block_ref_t ref = {broadcasts ? TUTTI_BUFFER_DST : TUTTI_BUFFER_SRC, 0};

    for (; ref.block < plan_buffer_blocks(plan_of(run, rank), ref.buffer); ref.block++)
        cell_of(run, rank, ref)->value =
            value_contributed(&run->values, rank, data_block(run, ref));
    if (run->words > 0) {
        size_t word = rank * run->words + rank / WORD_BITS;

        run->heard[word] = run->hearing[word] = UINT64_C(1) << rank % WORD_BITS;
    }
}

static tutti_status_t run_rounds(symbolic_run_t *run)
{
    for (run->rank = 0; run->rank < run->size; run->rank++)
        set_inputs(run);
    for (run->round = 0; run->round < plan_of(run, 0)->rounds; run->round++) {
        TRY(for_each_step(run, open_step));
        TRY(for_each_step(run, close_step));
        TRY(end_round(run));
    }
    for (run->rank = 0; run->rank < run->size; run->rank++)
        TRY(verify_rank(run));
    return TUTTI_OK;
}

tutti_status_t check_plans(sim_team_t *team)
{
    size_t size = (size_t)team->size;
    size_t words = !tutti_has_data(team->info) ? (size + WORD_BITS - 1) / WORD_BITS : 0;
    size_t buffers = team->plans[0].embeds ? PLAN_BUFFERS : TUTTI_BUFFER_TMP + 1;
    symbolic_run_t run = {
        .team = team,
        .size = team->size,
        .values = {.size = team->size, .blocks = team->blocks},
        .cells = calloc(buffers * size * team->blocks + 1, sizeof(cell_t)),
        .pairs = calloc(size * size, sizeof(pair_queue_t)),
        .cursors = calloc(size, sizeof(size_t)),
        .named = calloc(size, sizeof(const tutti_step_t *)),
        .inputs = calloc(size, sizeof(message_t)),
        .operands = calloc(size, sizeof(value_t)),
        .heard = calloc(size * words + 1, sizeof(uint64_t)),
        .hearing = calloc(size * words + 1, sizeof(uint64_t)),
        .words = words,
    };
    void *const tables[] = {run.cells,  run.pairs,    run.cursors, (void *)run.named,
                            run.inputs, run.operands, run.heard,   run.hearing};
    bool allocated = true;

    for (size_t i = 0; i < COUNT_OF(tables); i++)
        allocated &= tables[i] != NULL;

    tutti_status_t status = allocated ? run_rounds(&run) : out_of_memory();

    for (size_t i = 0; i < COUNT_OF(tables); i++)
        free(tables[i]);
    free(run.messages.items);
    free(run.writes.items);
    values_free(&run.values);
    return status;
}
