/* The checker's second pass: lowers all ranks' plans for one call, runs them in the real
 * interpreter on mock components, and compares every rank's memory with what the first pass
 * foretold. */
#include <stdio.h>
#include <sys/param.h>

#include "base/report.h"
#include "check/mocks.h"
#include "interpreter/interpreter.h"
#include "lower/lower.h"

enum { ROUTE_TAGGED, ROUTE_LENDING, MIXED_ROUTES, TRANSPORTS };
enum { NO_RANK, EVERY_RANK, ODD_RANKS, PLACINGS };
enum { RANKS_PER_HOST = 3, BLOCK_POSITION_BITS = 12 };

_Static_assert(CHECK_SCENARIOS == TRANSPORTS * PLACINGS * 2, "each with one tile and with several");

/* One of the caller's buffers, in elements. A vector counts as one block. */
typedef struct {
    layout_t layout; /* LAYOUT_NONE where this rank lacks it */
    int blocks;
    size_t *counts, *offsets;
    size_t start, length; /* in the rank's memory */
} side_t;

typedef struct {
    side_t src, dst;
    size_t length;
    element_t *memory, *wanted;
    program_t program;
    interpreter_t interpreter;
    bool done;
} actor_t;

typedef struct {
    const ensemble_t *ensemble;
    uint64_t seed;
    int transport;
    int placing, referring; /* the ranks that are in place, and those that lend by reference */
    size_t piece, count;    /* elements: of a block in a full tile, and of the call */
    lowering_target_t target;
    network_t *network;
    actor_t *actors;
    uint8_t *route_of;
} run_t;

/* ---- The call ---- */

static size_t draw(run_t *run, size_t choices)
{
    run->seed = hash_mix(run->seed, choices);
    return run->seed % choices;
}

/* The scenario's number settles what interacts most; the rest is drawn. */
static void choose_call(run_t *run, const plan_outline_t *outline, int scenario)
{
    static const size_t pieces[] = {1, 2, 3, 8};
    const ensemble_t *ensemble = run->ensemble;
    bool tiled = scenario % 2, small = ensemble->size <= CHECK_EVERY_SIZE;

    run->transport = ensemble->host_of ? MIXED_ROUTES : scenario / 2 % TRANSPORTS;
    run->placing = scenario / 2 / TRANSPORTS;
    run->piece = small ? pieces[draw(run, COUNT_OF(pieces))] : 1;

    /* More tiles than slots make a sender wait for its readers. */
    size_t tile = run->piece * (ensemble->info->dst == LAYOUT_VECTOR ? ensemble->blocks : 1);
    size_t tiles = small ? 2 + draw(run, TUTTI_LEND_SLOTS + 2) : 2;

    run->count = tiled ? tiles * tile - draw(run, tile) : tile - draw(run, tile + small);
    run->target = (lowering_target_t){
        .route_of = run->route_of,
        .lending_routes = run->transport == ROUTE_TAGGED ? 0 : 1U << ROUTE_LENDING,
        .streaming_bytes = SIZE_MAX,
        .slot_bytes = run->piece * sizeof(element_t) * MAX(outline->sent, 1),
        .scratch_bytes = SIZE_MAX,
    };
    run->target.copier = (copier_t)draw(run, COPY_BY_LOOPBACK + 1);
    run->target.depth = draw(run, 2) ? 1 : 2 + (int)draw(run, TUTTI_TL_MAX_DEPTH - 1);
    if (draw(run, 2))
        run->target.streaming_bytes = 0;
    run->referring = draw(run, 2) ? NO_RANK : EVERY_RANK + (int)draw(run, 2);
}

static tutti_status_t fail(const run_t *run, int rank, int round, const char *what)
{
    static const char *const transports[] = {"tagged", "lending", "mixed"};
    static const char *const placings[] = {"not in place", "in place", "odd ranks in place"};
    static const char *const copiers[] = {"mc", "ec", "loopback"};
    static const char *const referrers[] = {"", ", lent by reference",
                                            ", odd ranks lending by reference"};

    return check_fail(run->ensemble, rank, round,
                      "%s (lowered for %zu elements in pieces of %zu, depth %d, %s transport, %s, "
                      "copies by %s%s)",
                      what, run->count, run->piece, run->target.depth, transports[run->transport],
                      placings[run->placing], copiers[run->target.copier],
                      referrers[run->referring]);
}

/* Of a rank's block. In alltoallv a pair sends equal amounts both ways if either may be in place.
 */
static size_t count_of(const run_t *run, int rank, int block)
{
    const collective_info_t *info = run->ensemble->info;
    int low = info->plain == TUTTI_ALLTOALL ? rank : 0, high = block;

    if (!info->uneven)
        return run->count;
    if (run->placing != NO_RANK && low > high) {
        low = block;
        high = rank;
    }

    uint64_t hash = hash_mix(hash_mix(run->seed, (uint64_t)low), (uint64_t)high);

    return hash % 4 == 0 ? 0 : hash / 4 % (run->count + 1);
}

/* ---- A rank's memory ---- */

static int home_block(const run_t *run, const side_t *side, int rank, int block, bool source)
{
    bool exchanged = !source && run->ensemble->info->plain == TUTTI_ALLTOALL;

    return side->layout == LAYOUT_OWN || exchanged ? rank : block;
}

/* Blocks that have offsets of their own lie in reverse, with gaps. */
static bool lay_out(const run_t *run, int rank, tutti_buffer_t buffer, side_t *side)
{
    const collective_info_t *info = run->ensemble->info;
    bool source = buffer == TUTTI_BUFFER_SRC, scattered = info->uneven && !info->reduces;

    if (plan_buffer_blocks(&run->ensemble->plans[rank], buffer) == 0)
        return true;
    side->layout = source ? info->src : info->dst;
    side->blocks = side->layout == LAYOUT_PER_RANK ? run->ensemble->size : 1;
    if (!(side->counts = calloc(2 * (size_t)side->blocks, sizeof(size_t))))
        return false;
    side->offsets = side->counts + side->blocks;
    for (int i = 0; i < side->blocks; i++) {
        int block = scattered ? side->blocks - 1 - i : i;
        int origin = source ? rank : block;

        side->counts[block] = count_of(run, origin, home_block(run, side, rank, block, source));
        side->offsets[block] = side->length;
        side->length += side->counts[block] + scattered;
    }
    return true;
}

static bool is_among(int chosen, int rank)
{
    return chosen == EVERY_RANK || (chosen == ODD_RANKS && rank % 2 == 1);
}

static bool is_in_place(const run_t *run, int rank)
{
    const actor_t *actor = &run->actors[rank];

    return actor->src.blocks > 0 && actor->dst.blocks > 0 && is_among(run->placing, rank);
}

/* Puts the buffers between guards, or the one inside the other. */
static void place_sides(actor_t *actor, int rank, bool in_place)
{
    side_t *outer = actor->src.layout == LAYOUT_OWN ? &actor->dst : &actor->src;
    side_t *inner = outer == &actor->dst ? &actor->src : &actor->dst;

    outer->start = 1;
    actor->length = outer->length + 2;
    if (in_place) {
        inner->start = outer->start + (inner->layout == LAYOUT_OWN ? outer->offsets[rank] : 0);
    } else {
        inner->start = actor->length;
        actor->length += inner->length + 1;
    }
}

static void fill(element_t *memory, const side_t *side, int block, int home, symbol_t symbol)
{
    for (size_t i = 0; i < side->counts[block]; i++)
        memory[side->start + side->offsets[block] + i] =
            element_of(symbol, ((size_t)home << BLOCK_POSITION_BITS) + i);
}

static bool deal(const run_t *run, int rank)
{
    const ensemble_t *ensemble = run->ensemble;
    actor_t *actor = &run->actors[rank];

    if (!lay_out(run, rank, TUTTI_BUFFER_SRC, &actor->src) ||
        !lay_out(run, rank, TUTTI_BUFFER_DST, &actor->dst))
        return false;
    place_sides(actor, rank, is_in_place(run, rank));
    if (!(actor->memory = calloc(2 * actor->length, sizeof(element_t))))
        return false;
    actor->wanted = actor->memory + actor->length;

    bool broadcasts = ensemble->info->plain == TUTTI_BCAST && rank == ensemble->root;
    const side_t *source = broadcasts ? &actor->dst : &actor->src;

    for (int block = 0; block < source->blocks; block++)
        fill(actor->memory, source, block, home_block(run, source, rank, block, true),
             symbol_of_rank(rank));
    memcpy(actor->wanted, actor->memory, actor->length * sizeof(element_t));
    for (int block = 0; block < actor->dst.blocks; block++)
        fill(actor->wanted, &actor->dst, block, home_block(run, &actor->dst, rank, block, false),
             ensemble->results[(size_t)rank * ensemble->blocks + block]);
    return true;
}

/* Lowering chooses which block an element of a vector is in, but must choose alike on all ranks.
 * So each element may be folded like any of the blocks, and the root's shows which. */
static void adopt_blocks(const run_t *run, actor_t *actor)
{
    const ensemble_t *ensemble = run->ensemble;
    const actor_t *root = &run->actors[ensemble->root];
    const symbol_t *results = &ensemble->results[(size_t)ensemble->root * ensemble->blocks];
    int block = 0;

    for (size_t i = 0; i < run->count; i++) {
        symbol_t found = element_symbol(root->memory[root->dst.start + i]);

        for (int tries = 0; tries < ensemble->blocks && results[block] != found; tries++)
            block = (block + 1) % ensemble->blocks;
        actor->wanted[actor->dst.start + i] = element_of(results[block], i);
    }
}

static tutti_status_t judge(const run_t *run, int rank)
{
    actor_t *actor = &run->actors[rank];
    const side_t *dst = &actor->dst;
    char what[96] = "memory outside DST is written";
    size_t at = 0;

    if (dst->layout == LAYOUT_VECTOR)
        adopt_blocks(run, actor);
    while (at < actor->length && actor->memory[at] == actor->wanted[at])
        at++;
    if (at == actor->length)
        return TUTTI_OK;
    for (int block = 0; block < dst->blocks; block++) {
        size_t element = at - dst->start - dst->offsets[block];

        if (element < dst->counts[block])
            snprintf(what, sizeof what, "element %zu of block %d of DST is wrong", element, block);
    }
    return fail(run, rank, NOWHERE, what);
}

/* ---- Running ---- */

static element_t *buffer_of(const actor_t *actor, const side_t *side)
{
    return side->blocks > 0 ? actor->memory + side->start : NULL;
}

static lowering_call_t call_of(const run_t *run, int rank)
{
    const collective_info_t *info = run->ensemble->info;
    const actor_t *actor = &run->actors[rank];
    lowering_call_t call = {.element_bytes = sizeof(element_t),
                            .count = info->uneven ? 0 : run->count,
                            .in_place = is_in_place(run, rank),
                            .by_reference = is_among(run->referring, rank)};

    if (info->uneven && info->src == LAYOUT_PER_RANK) {
        call.src_counts = actor->src.counts;
        call.src_offsets = info->reduces ? NULL : actor->src.offsets;
    }
    if (info->uneven && info->dst == LAYOUT_PER_RANK) {
        call.dst_counts = actor->dst.counts;
        call.dst_offsets = actor->dst.offsets;
    }
    return call;
}

static int host_of(const run_t *run, int rank)
{
    return run->ensemble->host_of ? run->ensemble->host_of[rank] : rank / RANKS_PER_HOST;
}

static tutti_status_t start(run_t *run, const plan_outline_t *outline, int rank)
{
    actor_t *actor = &run->actors[rank];
    route_t route = {.tl = &mock_tl, .context = network_end(run->network, rank)};

    if (!deal(run, rank))
        return out_of_memory();
    for (int peer = 0; peer < run->ensemble->size; peer++) {
        bool near = run->transport == MIXED_ROUTES ? host_of(run, peer) == host_of(run, rank)
                                                   : run->transport == ROUTE_LENDING;

        run->route_of[peer] = near && peer != rank ? ROUTE_LENDING : ROUTE_TAGGED;
    }
    actor->interpreter = (interpreter_t){.routes = {route, route}, .mc = &mock_mc, .ec = &mock_ec};

    lowering_call_t call = call_of(run, rank);

    TRY(lower(&run->ensemble->plans[rank], outline, &run->target, &call, &actor->program));
    TRY(interpreter_prepare(&actor->interpreter, &actor->program, true));
    interpreter_start(&actor->interpreter, &actor->program, buffer_of(actor, &actor->src),
                      buffer_of(actor, &actor->dst), actor->interpreter.scratch, mock_kernel,
                      run->seed);
    return TUTTI_OK;
}

/* Runs each rank until it waits, and finds one that does. */
static tutti_status_t sweep(const run_t *run, int *waiting)
{
    *waiting = NOWHERE;
    for (int rank = 0; rank < run->ensemble->size; rank++) {
        actor_t *actor = &run->actors[rank];
        interpreter_t *interpreter = &actor->interpreter;
        tutti_status_t status =
            actor->done ? TUTTI_OK
            : actor->program.by_reference
                ? interpreter_advance_with(interpreter, mock_perform, interpreter)
                : interpreter_advance(interpreter);

        actor->done = status == TUTTI_OK;
        if (status == TUTTI_IN_PROGRESS)
            *waiting = rank;
        else if (status == TUTTI_ERR_NO_MEMORY)
            return status;
        else if (status != TUTTI_OK)
            return fail(run, rank, actor->interpreter.next->round,
                        status == TUTTI_ERR_MISMATCH
                            ? "meets a message that is not the one it awaits"
                            : tutti_last_error());
    }
    return TUTTI_OK;
}

static tutti_status_t finish(const run_t *run)
{
    for (int waiting = 0; waiting != NOWHERE;) {
        long events = network_events(run->network);

        TRY(sweep(run, &waiting));
        if (network_events(run->network) == events)
            network_deliver(run->network);

        const char *fault = network_fault(run->network, waiting == NOWHERE);

        if (fault == network_out_of_memory)
            return out_of_memory();
        if (fault)
            return fail(run, NOWHERE, NOWHERE, fault);
        if (waiting != NOWHERE && network_events(run->network) == events) {
            const interpreter_t *stuck = &run->actors[waiting].interpreter;
            char what[64];

            snprintf(what, sizeof what, "deadlock, waiting for rank %d",
                     interpreter_awaited(stuck));
            return fail(run, waiting, stuck->next->round, what);
        }
    }
    return TUTTI_OK;
}

static tutti_status_t perform(run_t *run, const plan_outline_t *outline, int scenario)
{
    int size = run->ensemble->size;

    choose_call(run, outline, scenario);
    if (!(run->network = network_create(size, run->target.slot_bytes)))
        return out_of_memory();
    for (int rank = 0; rank < size; rank++)
        TRY(start(run, outline, rank));
    TRY(finish(run));
    for (int rank = 0; rank < size; rank++)
        TRY(judge(run, rank));
    return TUTTI_OK;
}

tutti_status_t check_programs(const ensemble_t *ensemble, const plan_outline_t *outline,
                              int scenario)
{
    uint64_t seed = hash_mix(hash_mix(ensemble->size, ensemble->root),
                             hash_mix(ensemble->candidate->parameter, scenario));
    run_t run = {ensemble, seed, .actors = calloc((size_t)ensemble->size, sizeof(actor_t)),
                 .route_of = malloc((size_t)ensemble->size)};
    tutti_status_t status =
        run.actors && run.route_of ? perform(&run, outline, scenario) : out_of_memory();

    for (int rank = 0; run.actors && rank < ensemble->size; rank++) {
        actor_t *actor = &run.actors[rank];

        interpreter_free(&actor->interpreter);
        program_free(&actor->program);
        free(actor->src.counts);
        free(actor->dst.counts);
        free(actor->memory);
    }
    network_destroy(run.network);
    free(run.actors);
    free(run.route_of);
    return status;
}
