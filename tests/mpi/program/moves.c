/* Random calls of the collectives that only move data. Each rank draws its own datatypes, places
 * and form of the call. MPI defines the results by sends and receives, and so a rank's messages to
 * itself give the memory that it must end up with, gaps included. */
#include "layouts.h"

typedef enum {
    BCAST,
    GATHER,
    GATHERV,
    SCATTER,
    SCATTERV,
    ALLGATHER,
    ALLGATHERV,
    ALLTOALL,
    ALLTOALLV,
    ALLTOALLW,
    KINDS
} kind_t;

static const struct {
    const char *name; /* Tutti's */
    bool from_root, to_root, sends_several, receives_several, uneven;
} kinds[] = {
    [BCAST] = {"bcast", .from_root = true},
    [GATHER] = {"gather", .to_root = true, .receives_several = true},
    [GATHERV] = {"gatherv", .to_root = true, .receives_several = true, .uneven = true},
    [SCATTER] = {"scatter", .from_root = true, .sends_several = true},
    [SCATTERV] = {"scatterv", .from_root = true, .sends_several = true, .uneven = true},
    [ALLGATHER] = {"allgather", .receives_several = true},
    [ALLGATHERV] = {"allgatherv", .receives_several = true, .uneven = true},
    [ALLTOALL] = {"alltoall", .sends_several = true, .receives_several = true},
    [ALLTOALLV] = {"alltoallv", .sends_several = true, .receives_several = true, .uneven = true},
    [ALLTOALLW] = {"alltoallv", .sends_several = true, .receives_several = true, .uneven = true},
};

/* What all ranks agree on. */
typedef struct {
    kind_t kind;
    MPI_Comm comm;
    int number, rank, size, root;
    bool in_place;
    MPI_Datatype base;
    int unit;                            /* divides every length */
    int lengths[MOST_RANKS][MOST_RANKS]; /* of `base`, by sender and receiver */
} move_t;

/* One rank's buffer for sending or for receiving. */
typedef struct {
    int blocks; /* 0 where MPI ignores the arguments */
    area_t area, expected;
    void *buffer;
    MPI_Datatype types[MOST_RANKS];
    int counts[MOST_RANKS], places[MOST_RANKS];
    MPI_Count large_counts[MOST_RANKS];
    MPI_Aint large_places[MOST_RANKS], offsets[MOST_RANKS];
} side_t;

#define ARRAY_OF(side, field) ((side)->blocks ? (side)->field : junk_pointer)
#define ONE(side) (side)->buffer, (side)->counts[0], (side)->types[0]
#define SEVERAL(side, counts, places) (side)->buffer, ARRAY_OF(side, counts), ARRAY_OF(side, places)

#define DEFINE_CALL(function, form, counts, places)                                                \
    static int function(const move_t *move, const side_t *from, const side_t *to)                  \
    {                                                                                              \
        switch (move->kind) {                                                                      \
        case BCAST:                                                                                \
            return MPI_Bcast##form(ONE(from->blocks ? from : to), move->root, move->comm);         \
        case GATHER:                                                                               \
            return MPI_Gather##form(ONE(from), ONE(to), move->root, move->comm);                   \
        case GATHERV:                                                                              \
            return MPI_Gatherv##form(ONE(from), SEVERAL(to, counts, places), to->types[0],         \
                                     move->root, move->comm);                                      \
        case SCATTER:                                                                              \
            return MPI_Scatter##form(ONE(from), ONE(to), move->root, move->comm);                  \
        case SCATTERV:                                                                             \
            return MPI_Scatterv##form(SEVERAL(from, counts, places), from->types[0], ONE(to),      \
                                      move->root, move->comm);                                     \
        case ALLGATHER:                                                                            \
            return MPI_Allgather##form(ONE(from), ONE(to), move->comm);                            \
        case ALLGATHERV:                                                                           \
            return MPI_Allgatherv##form(ONE(from), SEVERAL(to, counts, places), to->types[0],      \
                                        move->comm);                                               \
        case ALLTOALL:                                                                             \
            return MPI_Alltoall##form(ONE(from), ONE(to), move->comm);                             \
        case ALLTOALLV:                                                                            \
            return MPI_Alltoallv##form(SEVERAL(from, counts, places), from->types[0],              \
                                       SEVERAL(to, counts, places), to->types[0], move->comm);     \
        default:                                                                                   \
            return MPI_Alltoallw##form(SEVERAL(from, counts, places), ARRAY_OF(from, types),       \
                                       SEVERAL(to, counts, places), to->types, move->comm);        \
        }                                                                                          \
    }

DEFINE_CALL(call_plain, , counts, places)
#if MPI_VERSION >= 4
DEFINE_CALL(call_large, _c, large_counts, large_places)
#else
#define call_large call_plain
#endif

static void draw_lengths(random_t *shared, move_t *move)
{
    static const int scales[] = {1, 3, 3, 3, 40, 40, 700, 9000};
    int scale = scales[random_below(shared, COUNT_OF(scales))];
    int even = random_below(shared, 12) ? 1 + random_below(shared, scale) : 0;

    move->unit = random_below(shared, 4) ? 6 : 1;
    for (int from = 0; from < move->size; from++)
        for (int to = 0; to < move->size; to++) {
            int *length = &move->lengths[from][to];

            *length = (kinds[move->kind].uneven ? random_below(shared, scale + 1) : even);
            *length *= move->unit;
            if (!kinds[move->kind].sends_several)
                *length = move->lengths[from][0];
            else if (move->in_place && kinds[move->kind].receives_several && to < from)
                *length = move->lengths[to][from];
        }
}

/* Blocks go in any order, with gaps or none, and may start before the buffer. */
static void place_blocks(random_t *own, const move_t *move, side_t *side)
{
    bool free_order = kinds[move->kind].uneven && side->blocks > 1 && random_below(own, 4);
    int order[MOST_RANKS] = {0, 1, 2, 3};
    MPI_Aint next = free_order ? -8 * random_below(own, 4) : 0;

    if (free_order)
        random_order(own, order, side->blocks);
    for (int i = 0; i < side->blocks; i++) {
        int block = order[i];
        MPI_Aint low = 0, high = 0;

        if (move->kind == ALLTOALLW) {
            layout_cover(side->types[block], 0, side->counts[block], &low, &high);
            side->offsets[block] = side->places[block] = (int)(next - low);
            next += (high - low + 7) / 8 * 8;
        } else {
            side->places[block] = (int)next;
            side->offsets[block] = next * extent_of(side->types[block]);
            next += side->counts[block] + (free_order ? random_below(own, 2) : 0);
        }
        side->large_counts[block] = side->counts[block];
        side->large_places[block] = side->places[block];
    }
}

/* The side's types then hold addresses, and keep their extents. */
static void start_at_bottom(side_t *side)
{
    MPI_Aint address;

    MPI_Get_address(side->area.origin, &address);
    for (int block = 0; block < side->blocks; block++) {
        MPI_Datatype moved, relative = side->types[block];

        MPI_Type_create_hindexed_block(1, 1, &address, relative, &moved);
        MPI_Type_create_resized(moved, address, extent_of(relative), &side->types[block]);
        MPI_Type_commit(&side->types[block]);
        MPI_Type_free(&moved);
    }
    side->buffer = MPI_BOTTOM;
}

static side_t side_create(random_t *own, const move_t *move, int blocks, const int *lengths)
{
    static const int divisors[] = {1, 1, 2, 3, 6, 6};
    side_t side = {.blocks = blocks, .buffer = junk_pointer, .counts = {JUNK_COUNT}};
    MPI_Datatype type = junk_type();
    MPI_Aint low = 0, high = 0;
    int each = 1;

    side.types[0] = type;
    for (int block = 0; block < blocks; block++) {
        if (block == 0 || move->kind == ALLTOALLW) {
            each = move->unit == 1 ? 1 : divisors[random_below(own, COUNT_OF(divisors))];
            type = layout_create(own, move->base, each);
        }
        side.types[block] = type;
        side.counts[block] = lengths[block] / each;
    }
    place_blocks(own, move, &side);
    for (int block = 0; block < blocks; block++)
        layout_cover(side.types[block], side.offsets[block], side.counts[block], &low, &high);
    side.area = area_create(low, high);
    side.expected = area_copy(side.area);
    if (blocks > 0)
        side.buffer = side.area.origin;
    return side;
}

static void side_free(const move_t *move, side_t *side)
{
    for (int block = 0; block < side->blocks; block++)
        if ((block == 0 || move->kind == ALLTOALLW) && side->types[block] != move->base)
            layout_free(side->types[block]);
    free(side->area.memory);
    free(side->expected.memory);
}

/* Writes the message of one rank for another into a block. */
static void put(const move_t *move, const side_t *side, area_t area, int block, int from, int to)
{
    int length = move->lengths[from][to];
    size_t words = length * extent_of(move->base) / sizeof(uint64_t) + 1;
    uint64_t *message = malloc(words * sizeof *message);
    random_t random = random_seed(move->number, from * 8 + kinds[move->kind].sends_several * to);

    REQUIRE(message);
    for (size_t i = 0; i < words; i++)
        message[i] = random_next(&random);
    MPI_Sendrecv(message, length, move->base, 0, 0, area.origin + side->offsets[block],
                 side->counts[block], side->types[block], 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    free(message);
}

static side_t sending_side(random_t *own, const move_t *move)
{
    bool in_place = move->in_place && kinds[move->kind].receives_several &&
                    (!kinds[move->kind].to_root || move->rank == move->root);
    bool silent = in_place || (kinds[move->kind].from_root && move->rank != move->root);
    int blocks = silent ? 0 : kinds[move->kind].sends_several ? move->size : 1;
    side_t side = side_create(own, move, blocks, move->lengths[move->rank]);

    for (int block = 0; block < blocks; block++)
        put(move, &side, side.area, block, move->rank, block);
    memcpy(side.expected.memory, side.area.memory, side.area.bytes);
    if (in_place)
        side.buffer = MPI_IN_PLACE;
    return side;
}

static side_t receiving_side(random_t *own, const move_t *move)
{
    bool several = kinds[move->kind].receives_several, at_root = move->rank == move->root;
    bool in_place = !several && at_root && (move->in_place || move->kind == BCAST);
    int blocks = in_place || (kinds[move->kind].to_root && !at_root) ? 0 : several ? move->size : 1;
    int lengths[MOST_RANKS] = {0};

    for (int block = 0; block < blocks; block++)
        lengths[block] = move->lengths[several ? block : move->root][move->rank];

    side_t side = side_create(own, move, blocks, lengths);

    for (int block = 0; block < blocks; block++) {
        put(move, &side, side.expected, block, several ? block : move->root, move->rank);
        if (move->in_place && several && (kinds[move->kind].sends_several || block == move->rank))
            put(move, &side, side.area, block, move->rank, block);
    }
    if (in_place)
        side.buffer = MPI_IN_PLACE;
    return side;
}

static void call_and_compare(random_t *own, const move_t *move, side_t from, side_t to)
{
    side_t *sides[] = {&from, &to};
    int bottoms = random_below(own, 3) ? 0 : random_below(own, 4);

    for (int i = 0; i < 2; i++)
        if (bottoms >> i & 1 && sides[i]->blocks > 0)
            start_at_bottom(sides[i]);
    REQUIRE((random_below(own, 2) ? call_large : call_plain)(move, &from, &to) == MPI_SUCCESS);
    count_served(kinds[move->kind].name);
    REQUIRE(memcmp(from.area.memory, from.expected.memory, from.area.bytes) == 0);
    REQUIRE(memcmp(to.area.memory, to.expected.memory, to.area.bytes) == 0);
    for (int i = 0; i < 2; i++)
        for (int block = 0; block < sides[i]->blocks && sides[i]->buffer == MPI_BOTTOM; block++)
            MPI_Type_free(&sides[i]->types[block]);
}

static void move_at_random(MPI_Comm comm, MPI_Datatype mixed, int number)
{
    MPI_Datatype bases[] = {MPI_BYTE, MPI_INT, MPI_INT, MPI_DOUBLE, MPI_SHORT_INT, mixed};
    move_t move = {number % KINDS, comm, number, rank_in(comm), size_of(comm), .unit = 1};
    random_t shared = random_seed(number, 100), own = random_seed(number, 101 + move.rank);
    int base = random_below(&shared, COUNT_OF(bases));

    move.base = bases[base];
    move.root = random_below(&shared, move.size);
    move.in_place = number / KINDS % 2;
    draw_lengths(&shared, &move);
    describe("move %d: %s %s place, root %d, base %d", number, kinds[move.kind].name,
             move.in_place ? "in" : "out of", move.root, base);

    side_t from = sending_side(&own, &move), to = receiving_side(&own, &move);

    call_and_compare(&own, &move, from, to);
    side_free(&move, &from);
    side_free(&move, &to);
}

/* Half of the calls are on a communicator whose ranks are the world's in reverse. */
PART(moves)
{
    MPI_Datatype mixed, members[] = {MPI_CHAR, MPI_DOUBLE};
    MPI_Comm reversed;

    MPI_Type_create_struct(2, (int[]){3, 1}, (MPI_Aint[]){0, 8}, members, &mixed);
    MPI_Type_commit(&mixed);
    MPI_Comm_split(MPI_COMM_WORLD, 0, -world_rank, &reversed);
    for (int number = 0; number < (getenv("TEST_EVERYTHING") ? 6000 : 400); number++)
        move_at_random(number / (2 * KINDS) % 2 ? reversed : MPI_COMM_WORLD, mixed, number);
    MPI_Comm_free(&reversed);
    MPI_Type_free(&mixed);
}
