/* A program's own ops. An element holds maps x -> ax + b, whose composition does not commute. */
#include "layouts.h"
#include "reductions.h"

typedef struct {
    uint32_t a, b;
} map_t;

/* Offsets and extents are in words. */
typedef struct {
    const char *name;
    int a, b, stride, maps; /* where the first map is, and how far the next */
    int lower, extent;
} shape_t;

static const shape_t shapes[] = {
    {"a dense type", 0, 1, 2, 1, 0, 2},
    {"a dense and permuted type", 1, 0, 2, 3, 0, 6},
    {"gaps", 1, 3, 5, 2, 0, 12},
    {"a negative lower bound", -6, -3, 4, 2, -7, 10},
    {"data before the lower bound", -9, -8, 2, 1, 0, 3},
    {"data past the extent", 40, 42, 1, 2, 0, 4},
};

static shape_t shape;
static MPI_Datatype datatype;
static bool commutes;

static map_t compose(map_t first, map_t then)
{
    if (commutes)
        return (map_t){first.a * then.a, first.b + then.b};
    return (map_t){first.a * then.a, first.b * then.a + then.b};
}

static void fold_elements(const uint32_t *in, uint32_t *inout, MPI_Count count, MPI_Datatype type)
{
    REQUIRE(type == datatype);
    REQUIRE((uintptr_t)in % sizeof *in == 0 && (uintptr_t)inout % sizeof *in == 0);
    for (MPI_Count element = 0; element < count; element++)
        for (int i = 0; i < shape.maps; i++) {
            MPI_Count start = element * shape.extent + i * shape.stride;
            MPI_Count a = start + shape.a, b = start + shape.b;
            map_t map = compose((map_t){in[a], in[b]}, (map_t){inout[a], inout[b]});

            inout[a] = map.a;
            inout[b] = map.b;
        }
}

static void fold_plain(void *in, void *inout, int *count, MPI_Datatype *type)
{
    fold_elements(in, inout, *count, *type);
}

#if MPI_VERSION >= 4
static void fold_large(void *in, void *inout, MPI_Count *count, MPI_Datatype *type)
{
    fold_elements(in, inout, *count, *type);
}
#endif

static map_t map_of(fold_t fold, int place)
{
    map_t map = {1, 0};

    for (int rank = fold.first; rank <= fold.last; rank++) {
        uint32_t bits = (fold.index * 7919U + place) * 2654435761U + rank * 40503U;

        map = compose(map, (map_t){bits | 1, bits >> 7});
    }
    return map;
}

static void put(void *element, fold_t fold)
{
    uint32_t *words = element;

    for (int i = 0; i < shape.maps; i++, words += shape.stride) {
        map_t map = map_of(fold, i);

        words[shape.a] = map.a;
        words[shape.b] = map.b;
    }
}

static bool take(void *element, fold_t fold)
{
    uint32_t *words = element;
    bool same = true;

    for (int i = 0; i < shape.maps; i++, words += shape.stride) {
        map_t map = map_of(fold, i);

        same = same && words[shape.a] == map.a && words[shape.b] == map.b;
        words[shape.a] = words[shape.b] = POISON * 0x01010101U;
    }
    return same;
}

static MPI_Datatype type_of_shape(void)
{
    MPI_Datatype map, maps, type;

    MPI_Type_create_indexed_block(2, 1, (int[]){shape.a, shape.b}, MPI_UINT32_T, &map);
    MPI_Type_create_hvector(shape.maps, 1, shape.stride * 4, map, &maps);
    MPI_Type_create_resized(maps, shape.lower * 4, shape.extent * 4, &type);
    MPI_Type_commit(&type);
    MPI_Type_free(&map);
    MPI_Type_free(&maps);
    return type;
}

/* The op and the type are made for each call, so that their handles come back with new meanings. */
static void reduce_maps(int reduction, bool in_place, int count, bool predefined_type)
{
    static int number;
    operands_t operands = {shape.name, .put = put, .take = take, .is_passed_on = shape.maps > 512};

    operands.type = datatype = predefined_type ? MPI_UINT64_T : type_of_shape();
#if MPI_VERSION >= 4
    if (number % 3 == 0)
        MPI_Op_create_c(fold_large, commutes, &operands.op);
    else
#endif
        MPI_Op_create(fold_plain, commutes, &operands.op);
    reduce_and_compare(&operands, reduction, in_place, count, number++);
    MPI_Op_free(&operands.op);
    layout_free(operands.type);
}

PART(user_ops)
{
    static const int counts[] = {1, 5, 0, 3, 64, 2, 9000};
    int calls = 0;

    for (int reduction = 0; reduction < REDUCTIONS; reduction++)
        for (int i = 0; i <= COUNT_OF(shapes); i++)
            for (int way = 0; way < 4; way++) {
                shape = shapes[i % COUNT_OF(shapes)];
                commutes = way % 2;
                reduce_maps(reduction, way / 2, counts[calls++ % 11 % COUNT_OF(counts)],
                            i == COUNT_OF(shapes));
            }
}

/* Tutti folds elements of up to 4,096 bytes. */
PART(huge_elements)
{
    commutes = false;
    for (int maps = 512; maps <= 513; maps++) {
        shape = (shape_t){"long elements", 0, 2, 3, maps, 0, 3 * maps};
        for (int reduction = 0; reduction < REDUCTIONS; reduction++)
            reduce_maps(reduction, reduction % 2, 70, false);
    }
}
