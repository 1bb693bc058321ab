/* The checker's components. Lending grants no more room than tutti/tl.h promises. A tagged receive
 * spoils its buffer at once, and a send reads its buffer only when nothing else can move. */
#include "check/mocks.h"

#include "base/report.h"

typedef struct loan {
    struct loan *newer;
    uint64_t tag;
    size_t bytes;
    int readers;      /* that have yet to release it */
    const void *lent; /* the message itself, if it is not in `elements` */
    element_t elements[];
} loan_t;

/* From one rank to another. */
typedef struct {
    loan_t *loans[TUTTI_LEND_MESSAGES];
    unsigned published, released;
    tutti_transfer_t *sends, *receives; /* that have not met, oldest first */
} lane_t;

typedef struct {
    network_t *network;
    int rank, creditor;
    loan_t *oldest, *newest;
    size_t lent_bytes;
    const int *readers; /* of the newest loan */
} end_t;

struct network {
    int size;
    size_t slot_bytes;
    long events, in_flight;
    const char *fault;
    tutti_transfer_t *met; /* sends */
    lane_t *lanes;
    end_t ends[];
};

/* What a transfer's `state` holds. */
enum { NEXT, PARTNER };

static void spoil(void *memory, size_t bytes)
{
    if (bytes > 0)
        memset(memory, (unsigned char)GARBAGE, bytes);
}

static bool overlap(const void *a, const void *b, size_t bytes)
{
    return (uintptr_t)a < (uintptr_t)b + bytes && (uintptr_t)b < (uintptr_t)a + bytes;
}

static lane_t *lane_of(const end_t *end, int from, int to)
{
    return &end->network->lanes[(size_t)from * end->network->size + to];
}

/* ---- Lending ---- */

/* As in a ring of slots, room comes back in order. */
static void reclaim(end_t *end)
{
    while (end->oldest && end->oldest->readers == 0) {
        loan_t *loan = end->oldest;

        end->oldest = loan->newer;
        end->lent_bytes -= loan->bytes;
        free(loan);
    }
}

static bool has_room(end_t *end, const int *readers, int count, size_t bytes)
{
    for (int i = 0; i < count; i++) {
        const lane_t *lane = lane_of(end, end->rank, readers[i]);

        end->creditor = readers[i];
        if (lane->published - lane->released == TUTTI_LEND_MESSAGES)
            return false;
    }
    return end->lent_bytes + bytes <= TUTTI_LEND_SLOTS * end->network->slot_bytes;
}

const char network_out_of_memory[] = "the checker ran out of memory";

static void *reserve(void *context, const int *readers, int count, size_t bytes)
{
    end_t *end = context;

    if (bytes > end->network->slot_bytes)
        end->network->fault = "a message is larger than a slot";
    reclaim(end);
    if (!has_room(end, readers, count, bytes))
        return NULL;

    loan_t *loan = malloc(sizeof *loan + bytes);

    if (!loan) {
        end->network->fault = network_out_of_memory;
        return NULL;
    }
    *loan = (loan_t){.bytes = bytes, .readers = count};
    spoil(loan->elements, bytes);
    *(end->oldest ? &end->newest->newer : &end->oldest) = loan;
    end->newest = loan;
    end->lent_bytes += bytes;
    end->readers = readers;
    return loan->elements;
}

static void publish(void *context, uint64_t tag)
{
    end_t *end = context;

    end->newest->tag = tag;
    for (int i = 0; i < end->newest->readers; i++) {
        lane_t *lane = lane_of(end, end->rank, end->readers[i]);

        lane->loans[lane->published++ % TUTTI_LEND_MESSAGES] = end->newest;
        end->network->in_flight++;
    }
    end->network->events++;
}

static const void *peek(void *context, int peer, size_t bytes, uint64_t *tag)
{
    const end_t *end = context;
    const lane_t *lane = lane_of(end, peer, end->rank);

    (void)bytes;
    if (lane->released == lane->published)
        return NULL;

    const loan_t *loan = lane->loans[lane->released % TUTTI_LEND_MESSAGES];

    *tag = loan->tag;
    return loan->lent ? loan->lent : loan->elements;
}

static void release(void *context, int peer)
{
    const end_t *end = context;
    lane_t *lane = lane_of(end, peer, end->rank);
    loan_t *loan = lane->loans[lane->released++ % TUTTI_LEND_MESSAGES];

    if (--loan->readers == 0)
        spoil(loan->elements, loan->bytes);
    end->network->in_flight--;
    end->network->events++;
}

static int creditor(void *context)
{
    return ((const end_t *)context)->creditor;
}

tutti_status_t mock_perform(void *context, const op_t *op, size_t bytes)
{
    interpreter_t *interpreter = context;
    end_t *end = interpreter->routes[op->route].context;

    if (op->code == OP_RECLAIM) {
        for (const loan_t *loan = end->oldest; loan; loan = loan->newer)
            if (loan->lent && loan->readers > 0)
                return TUTTI_IN_PROGRESS;
        return TUTTI_OK;
    }
    if (op->code != OP_LEND)
        return interpreter_execute(interpreter, op, bytes);
    if (!reserve(end, interpreter->program->readers.items + op->first, op->count, 0))
        return TUTTI_IN_PROGRESS;
    end->newest->lent = bytes > 0 ? interpreter_locate(interpreter, op->from) : NULL;
    publish(end, interpreter_tag_of(interpreter, op));
    return TUTTI_OK;
}

/* ---- Tagged transfers ---- */

static tutti_transfer_t **link_after(tutti_transfer_t *transfer)
{
    return (tutti_transfer_t **)&transfer->state[NEXT];
}

/* Takes the oldest of `partners` with the transfer's tag, or else adds the transfer to `alike`. */
static tutti_transfer_t *meet(network_t *network, tutti_transfer_t *transfer,
                              tutti_transfer_t **partners, tutti_transfer_t **alike)
{
    transfer->status = TUTTI_IN_PROGRESS;
    *link_after(transfer) = NULL;
    network->in_flight++;
    network->events++;
    for (; *partners; partners = link_after(*partners)) {
        tutti_transfer_t *partner = *partners;

        if (partner->tag == transfer->tag) {
            *partners = *link_after(partner);
            return partner;
        }
    }
    while (*alike)
        alike = link_after(*alike);
    *alike = transfer;
    return NULL;
}

static void pair_up(network_t *network, tutti_transfer_t *send, tutti_transfer_t *receive)
{
    if (send && receive) {
        send->state[PARTNER] = receive;
        *link_after(send) = network->met;
        network->met = send;
    }
}

static void post_send(void *context, tutti_transfer_t *send)
{
    const end_t *end = context;
    lane_t *lane = lane_of(end, end->rank, send->peer);

    pair_up(end->network, send, meet(end->network, send, &lane->receives, &lane->sends));
}

static void post_receive(void *context, tutti_transfer_t *receive)
{
    const end_t *end = context;
    lane_t *lane = lane_of(end, receive->peer, end->rank);

    spoil(receive->buffer, receive->bytes);
    pair_up(end->network, meet(end->network, receive, &lane->sends, &lane->receives), receive);
}

static bool progress(void *context, bool idle)
{
    (void)context;
    (void)idle;
    return false;
}

const tutti_tl_t mock_tl = {.send = post_send,
                            .recv = post_receive,
                            .progress = progress,
                            .lending = {reserve, publish, peek, release, .creditor = creditor}};

/* ---- The network ---- */

network_t *network_create(int size, size_t slot_bytes)
{
    network_t *network = malloc(sizeof *network + (size_t)size * sizeof(end_t));
    lane_t *lanes = calloc((size_t)size * size, sizeof *lanes);

    if (!network || !lanes) {
        free(network);
        free(lanes);
        return NULL;
    }
    *network = (network_t){.size = size, .slot_bytes = slot_bytes, .lanes = lanes};
    for (int rank = 0; rank < size; rank++)
        network->ends[rank] = (end_t){.network = network, .rank = rank};
    return network;
}

void network_destroy(network_t *network)
{
    if (!network)
        return;
    for (int rank = 0; rank < network->size; rank++) {
        for (loan_t *loan = network->ends[rank].oldest; loan; loan = loan->newer)
            loan->readers = 0;
        reclaim(&network->ends[rank]);
    }
    free(network->lanes);
    free(network);
}

void *network_end(network_t *network, int rank)
{
    return &network->ends[rank];
}

long network_events(const network_t *network)
{
    return network->events;
}

void network_deliver(network_t *network)
{
    for (; network->met; network->met = *link_after(network->met)) {
        tutti_transfer_t *send = network->met, *receive = send->state[PARTNER];

        if (send->bytes != receive->bytes)
            network->fault = "the two ends of a message differ in its length";
        else if (overlap(send->buffer, receive->buffer, send->bytes))
            network->fault = "a message is received over its own source";
        else if (send->bytes > 0)
            memcpy(receive->buffer, send->buffer, send->bytes);
        receive->received = send->bytes;
        send->status = receive->status = TUTTI_OK;
        network->in_flight -= 2;
        network->events++;
    }
}

const char *network_fault(const network_t *network, bool at_end)
{
    if (!network->fault && at_end && network->in_flight > 0)
        return "a message is left over";
    return network->fault;
}

/* ---- Memory and folds ---- */

static tutti_status_t allocate(void *context, size_t bytes, void **memory)
{
    (void)context;
    if (!(*memory = malloc(bytes)))
        return out_of_memory();
    spoil(*memory, bytes);
    return TUTTI_OK;
}

static void give_back(void *context, void *memory)
{
    (void)context;
    free(memory);
}

static tutti_status_t copy(void *context, void *to, const void *from, size_t bytes, unsigned hints)
{
    (void)context;
    (void)hints;
    if (overlap(to, from, bytes))
        return tutti_fail(TUTTI_ERR_INVALID, "a copy overlaps its source");
    memcpy(to, from, bytes);
    return TUTTI_OK;
}

const tutti_mc_t mock_mc = {.allocate = allocate, .release = give_back, .copy = copy};
const tutti_ec_t mock_ec = {.copy = copy};

static element_t fold_element(const tutti_fold_t *fold, size_t at)
{
    const element_t position_mask = element_of(1, 0) - 1;
    element_t position = ((const element_t *)fold->inputs[0])[at] & position_mask;
    symbol_t symbol = symbol_of_fold(fold->divisor > 1);

    for (int input = 0; input < fold->input_count; input++) {
        element_t element = ((const element_t *)fold->inputs[input])[at];

        if ((element & position_mask) != position)
            return GARBAGE;
        symbol = symbol_join(symbol, element_symbol(element));
    }
    return element_of(symbol, position);
}

tutti_status_t mock_kernel(void *context, const tutti_fold_t *fold)
{
    (void)context;
    for (int i = 0; i < fold->input_count; i++)
        if (fold->inputs[i] != fold->output && overlap(fold->inputs[i], fold->output, fold->bytes))
            return tutti_fail(TUTTI_ERR_INVALID, "a fold's output overlaps part of an input");
    for (size_t at = 0; at < fold->bytes / sizeof(element_t); at++)
        ((element_t *)fold->output)[at] = fold_element(fold, at);
    if (fold->second_output)
        memcpy(fold->second_output, fold->output, fold->bytes);
    return TUTTI_OK;
}
