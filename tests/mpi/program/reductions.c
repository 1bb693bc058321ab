/* Calls a reduction, and works out what each rank must then have. */
#include "reductions.h"
#include "layouts.h"

static const char *const names[] = {"reduce",          "allreduce", "reduce_scatter",
                                    "reduce_scatterv", "scan",      "exscan"};
static const char *const mpi_names[] = {"reduce",         "allreduce", "reduce_scatter_block",
                                        "reduce_scatter", "scan",      "exscan"};

typedef struct {
    int reduction, root, count;
    int counts[MOST_RANKS];
    MPI_Count large_counts[MOST_RANKS];
    int inputs, outputs; /* of this rank */
    fold_t result;       /* its first output */
} reduction_t;

#define DEFINE_CALL(function, form, counts)                                                        \
    static int function(const reduction_t *call, void *from, void *to, MPI_Datatype type,          \
                        MPI_Op op)                                                                 \
    {                                                                                              \
        switch (call->reduction) {                                                                 \
        case REDUCE:                                                                               \
            return MPI_Reduce##form(from, to, call->count, type, op, call->root, MPI_COMM_WORLD);  \
        case ALLREDUCE:                                                                            \
            return MPI_Allreduce##form(from, to, call->count, type, op, MPI_COMM_WORLD);           \
        case REDUCE_SCATTER_BLOCK:                                                                 \
            return MPI_Reduce_scatter_block##form(from, to, call->count, type, op,                 \
                                                  MPI_COMM_WORLD);                                 \
        case REDUCE_SCATTER:                                                                       \
            return MPI_Reduce_scatter##form(from, to, call->counts, type, op, MPI_COMM_WORLD);     \
        case SCAN:                                                                                 \
            return MPI_Scan##form(from, to, call->count, type, op, MPI_COMM_WORLD);                \
        default:                                                                                   \
            return MPI_Exscan##form(from, to, call->count, type, op, MPI_COMM_WORLD);              \
        }                                                                                          \
    }

DEFINE_CALL(call_plain, , counts)
#if MPI_VERSION >= 4
DEFINE_CALL(call_large, _c, large_counts)
#else
#define call_large call_plain
#endif

static reduction_t draw(int reduction, int count, int number)
{
    random_t shared = random_seed(number, 200);
    reduction_t call = {reduction,        random_below(&shared, world_size), count, .inputs = count,
                        .outputs = count, .result = {0, world_size - 1, 0}};

    if (reduction == REDUCE_SCATTER_BLOCK || reduction == REDUCE_SCATTER) {
        call.inputs = 0;
        for (int rank = 0; rank < world_size; rank++) {
            bool whole = reduction == REDUCE_SCATTER_BLOCK || rank == call.root;

            call.counts[rank] = whole ? count : random_below(&shared, count + 1);
            call.large_counts[rank] = call.counts[rank];
            call.inputs += call.counts[rank];
            call.result.index += rank < world_rank ? call.counts[rank] : 0;
        }
        call.outputs = call.counts[world_rank];
    }
    if (reduction == SCAN || reduction == EXSCAN)
        call.result.last = world_rank - (reduction == EXSCAN);
    if (call.result.last < 0 || (reduction == REDUCE && world_rank != call.root))
        call.outputs = 0;
    return call;
}

static area_t area_for(MPI_Datatype type, int count)
{
    MPI_Aint low = 0, high = 0;

    layout_cover(type, 0, count, &low, &high);
    return area_create(low, high);
}

static bool holds(const operands_t *operands, area_t area, int count, fold_t fold)
{
    MPI_Aint extent = extent_of(operands->type);

    for (int i = 0; i < count; i++, fold.index++)
        if (!operands->take(area.origin + i * extent, fold))
            return false;
    return true;
}

void reduce_and_compare(const operands_t *operands, int reduction, bool in_place, int count,
                        int number)
{
    reduction_t call = draw(reduction, count, number);
    random_t own = random_seed(number, 201 + world_rank);
    bool ignored = reduction == REDUCE && world_rank != call.root;
    bool undefined = reduction == EXSCAN && world_rank == 0;
    fold_t mine = {world_rank, world_rank, 0};
    area_t input = area_for(operands->type, call.inputs);
    area_t output = area_for(operands->type, undefined ? count : call.outputs);
    MPI_Aint extent = extent_of(operands->type);

    describe("reduction %d: %s of %d, %s, %s place, root %d", number, names[reduction], count,
             operands->name, in_place ? "in" : "out of", call.root);
    for (int i = 0; i < call.inputs; i++)
        operands->put(input.origin + i * extent, (fold_t){world_rank, world_rank, i});
    in_place = in_place && !ignored;

    void *from = in_place ? MPI_IN_PLACE : input.origin;
    void *to = in_place ? input.origin : ignored ? junk_pointer : output.origin;

    REQUIRE((random_below(&own, 2) ? call_large : call_plain)(&call, from, to, operands->type,
                                                              operands->op) == MPI_SUCCESS);
    if (operands->is_passed_on)
        count_passed_on(mpi_names[reduction]);
    else
        count_served(names[reduction]);
    REQUIRE(holds(operands, in_place ? input : output, call.outputs, call.result));
    if (!in_place || undefined)
        REQUIRE(holds(operands, input, call.inputs, mine));
    for (int i = call.outputs; i < call.inputs && in_place; i++)
        operands->take(input.origin + i * extent, mine); /* these may hold anything */
    REQUIRE(is_poison(input.memory, input.bytes));
    REQUIRE(undefined || is_poison(output.memory, output.bytes));
    free(input.memory);
    free(output.memory);
}
