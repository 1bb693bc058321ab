/* Each constructor puts `count` of a type at distinct multiples of its extent. */
#include "layouts.h"

enum { MOST_BLOCKS = 12 };

typedef MPI_Datatype (*constructor_fn)(random_t *random, MPI_Datatype inner, int count);

MPI_Aint extent_of(MPI_Datatype type)
{
    MPI_Aint lower, extent;

    MPI_Type_get_extent(type, &lower, &extent);
    return extent;
}

void layout_cover(MPI_Datatype type, MPI_Aint offset, int count, MPI_Aint *low, MPI_Aint *high)
{
    MPI_Aint lower, extent;

    MPI_Type_get_true_extent(type, &lower, &extent);
    for (int end = 0; end < 2 && count > 0; end++) {
        MPI_Aint start = offset + lower + end * (count - 1) * extent_of(type);

        *low = start < *low ? start : *low;
        *high = start + extent > *high ? start + extent : *high;
    }
}

void layout_free(MPI_Datatype type)
{
    int integers, addresses, types, combiner;

    MPI_Type_get_envelope(type, &integers, &addresses, &types, &combiner);
    if (combiner != MPI_COMBINER_NAMED)
        MPI_Type_free(&type);
}

static MPI_Datatype contiguous(random_t *random, MPI_Datatype inner, int count)
{
    MPI_Datatype type;

    if (count == 1 && random_below(random, 2))
        MPI_Type_dup(inner, &type);
    else
        MPI_Type_contiguous(count, inner, &type);
    return type;
}

/* Open MPI takes a stride of -1 byte for the extent, so this has none. */
static MPI_Datatype strided(random_t *random, MPI_Datatype inner, int count)
{
    static const int strides[] = {1, 2, 3, -2, -1};
    int stride = strides[random_below(random, COUNT_OF(strides) - (extent_of(inner) == 1))];
    MPI_Datatype type;

    if (random_below(random, 2))
        MPI_Type_vector(count, 1, stride, inner, &type);
    else
        MPI_Type_create_hvector(count, 1, stride * extent_of(inner), inner, &type);
    return type;
}

/* Half of these have no gap, so that only their order tells them from a contiguous type. */
static MPI_Datatype permuted(random_t *random, MPI_Datatype inner, int count)
{
    int places[MOST_BLOCKS] = {0}, ones[MOST_BLOCKS], spread = 1 + random_below(random, 2);
    int shift = random_below(random, 2) ? random_below(random, 7) - 3 : 0;
    MPI_Aint offsets[MOST_BLOCKS];
    MPI_Datatype type, types[MOST_BLOCKS];

    REQUIRE(count <= MOST_BLOCKS);
    random_order(random, places, count);
    for (int i = 0; i < count; i++) {
        places[i] = places[i] * spread + shift;
        offsets[i] = places[i] * extent_of(inner);
        ones[i] = 1;
        types[i] = inner;
    }
    switch (random_below(random, 5)) {
    case 0:
        MPI_Type_indexed(count, ones, places, inner, &type);
        break;
    case 1:
        MPI_Type_create_indexed_block(count, 1, places, inner, &type);
        break;
    case 2:
        MPI_Type_create_hindexed(count, ones, offsets, inner, &type);
        break;
    case 3:
        MPI_Type_create_hindexed_block(count, 1, offsets, inner, &type);
        break;
    default:
        MPI_Type_create_struct(count, ones, offsets, types, &type);
    }
    return type;
}

static MPI_Datatype subarray(random_t *random, MPI_Datatype inner, int count)
{
    int rows = count % 2 == 0 ? 2 : 1, inside[] = {rows, count / rows};
    int starts[] = {random_below(random, 2), random_below(random, 2)};
    int whole[] = {inside[0] + starts[0], inside[1] + starts[1]};
    int order = random_below(random, 2) ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
    MPI_Datatype type;

    MPI_Type_create_subarray(2, whole, inside, starts, order, inner, &type);
    return type;
}

static MPI_Datatype resized(random_t *random, MPI_Datatype inner, int count)
{
    MPI_Datatype type, dense;

    MPI_Type_contiguous(count, inner, &dense);
    MPI_Type_create_resized(dense, -8 * random_below(random, 3),
                            extent_of(dense) + 8 * random_below(random, 3), &type);
    MPI_Type_free(&dense);
    return type;
}

MPI_Datatype layout_create(random_t *random, MPI_Datatype base, int count)
{
    static const constructor_fn constructors[] = {contiguous, strided,  permuted,
                                                  permuted,   subarray, resized};
    MPI_Datatype type = base;

    for (int left = random_below(random, 4) ?: count > 1; left > 0; left--) {
        int factor = left == 1 ? count : 1 + random_below(random, count);
        MPI_Datatype inner = type;

        while (count % factor != 0)
            factor--;
        count /= factor;
        type = constructors[random_below(random, COUNT_OF(constructors))](random, inner, factor);
        if (inner != base)
            MPI_Type_free(&inner);
    }
    if (type != base)
        MPI_Type_commit(&type);
    return type;
}
