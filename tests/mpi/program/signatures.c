/* Matching signatures that random layouts do not reach. */
#include "program.h"

static MPI_Datatype committed(MPI_Datatype type)
{
    MPI_Type_commit(&type);
    return type;
}

/* Nothing is a count of 0 on one rank, and some of an empty type on the next. Open MPI hangs. */
PART(empty_types)
{
    int count = world_rank % 2 ? 3 : 0, untouched = 5;
    int counts[MOST_RANKS] = {count, count, count, count}, places[MOST_RANKS] = {0};
    MPI_Datatype empty, type;

    MPI_Type_contiguous(0, MPI_INT, &empty);
    type = count ? committed(empty) : MPI_DOUBLE;
    for (int root = 0; root < 2 && !on_plain_mpi(); root++) {
        MPI_Bcast(&untouched, count, type, root, MPI_COMM_WORLD);
        MPI_Gather(NULL, count, type, &untouched, count, type, root, MPI_COMM_WORLD);
        MPI_Scatterv(NULL, counts, places, type, &untouched, count, type, root, MPI_COMM_WORLD);
        MPI_Allgather(NULL, count, type, &untouched, 0, MPI_CHAR, MPI_COMM_WORLD);
        MPI_Alltoall(NULL, 0, MPI_FLOAT, &untouched, count, type, MPI_COMM_WORLD);
        for (int i = 0; i < 5; i++)
            count_served(
                (const char *[]){"bcast", "gather", "scatterv", "allgather", "alltoall"}[i]);
        add_ranks(MPI_COMM_WORLD);
    }
    REQUIRE(untouched == 5);
    MPI_Type_free(&empty);
}

/* The columns of a matrix interleave, since their extent is one element's. */
PART(columns)
{
    enum { ROWS = 5 };
    int matrix[ROWS * MOST_RANKS] = {0}, mine[ROWS], back[ROWS] = {0};
    MPI_Datatype strided, column;

    MPI_Type_vector(ROWS, 1, world_size, MPI_INT, &strided);
    MPI_Type_create_resized(strided, 0, sizeof(int), &column);
    column = committed(column);
    for (int row = 0; row < ROWS; row++)
        mine[row] = row * world_size + world_rank;
    MPI_Allgather(mine, ROWS, MPI_INT, matrix, 1, column, MPI_COMM_WORLD);
    count_served("allgather");
    for (int i = 0; i < ROWS * world_size; i++)
        REQUIRE(matrix[i] == i);
    MPI_Scatter(matrix, 1, column, back, ROWS, MPI_INT, 1, MPI_COMM_WORLD);
    count_served("scatter");
    REQUIRE(memcmp(back, mine, sizeof mine) == 0);
    MPI_Type_free(&column);
    MPI_Type_free(&strided);
}

/* With an extent of 0 all ranks get the same element, and with a negative one those before it. */
PART(odd_extents)
{
    int values[MOST_RANKS] = {10, 11, 12, 13};

    for (int step = 0; step >= -1; step--) {
        MPI_Datatype type;
        int got = 0;

        MPI_Type_create_resized(MPI_INT, 0, step * (MPI_Aint)sizeof(int), &type);
        type = committed(type);
        MPI_Scatter(&values[3], 1, type, &got, 1, MPI_INT, 0, MPI_COMM_WORLD);
        count_served("scatter");
        REQUIRE(got == 13 + step * world_rank);
        MPI_Type_free(&type);
    }
}

/* A sender may read a byte twice. The size of this type equals its extent, yet it is not dense. */
PART(overlapping_source)
{
    int values[] = {1, 2, 3}, got[3] = {0};
    MPI_Datatype twice;

    MPI_Type_create_indexed_block(3, 1, (int[]){0, 0, 2}, MPI_INT, &twice);
    twice = committed(twice);
    if (world_rank == 0)
        MPI_Bcast(values, 1, twice, 0, MPI_COMM_WORLD);
    else
        MPI_Bcast(got, 3, MPI_INT, 0, MPI_COMM_WORLD);
    count_served("bcast");
    REQUIRE(values[1] == 2 && (world_rank == 0 || (got[0] == 1 && got[1] == 1 && got[2] == 3)));
    MPI_Type_free(&twice);
}

/* MPI_PACKED matches any signature, and a pair type that of its members. */
PART(packed_and_pairs)
{
    int values[2] = {world_rank, -world_rank - 1}, position = 0, packing = world_rank % 2;
    char packed[sizeof values];

    for (int root = 0; root < 2; root++) {
        int got[2] = {values[0], values[1]};

        position = 0;
        MPI_Pack(got, 2, MPI_INT, packed, sizeof packed, &position, MPI_COMM_WORLD);
        if (packing)
            MPI_Bcast(packed, position, MPI_PACKED, root, MPI_COMM_WORLD);
        else
            MPI_Bcast(got, world_rank ? 2 : 1, world_rank ? MPI_INT : MPI_2INT, root,
                      MPI_COMM_WORLD);
        count_served("bcast");
        position = 0;
        if (packing)
            MPI_Unpack(packed, sizeof packed, &position, got, 2, MPI_INT, MPI_COMM_WORLD);
        REQUIRE(got[0] == root && got[1] == -root - 1);
    }
}

/* One handle, as the MPIs reuse them, is dense, reversed and dense again, with one size. The call's
 * arguments are the same each time. */
PART(handles_that_come_back)
{
    for (int round = 0; round < 6; round++) {
        int swap = world_rank == 1 && round % 2, values[2] = {world_rank, world_rank + 10};
        MPI_Datatype type;

        MPI_Type_create_indexed_block(2, 1, (int[]){swap, !swap}, MPI_INT, &type);
        type = committed(type);
        MPI_Bcast(values, 1, type, 0, MPI_COMM_WORLD);
        count_served("bcast");
        REQUIRE(values[swap] == 0 && values[!swap] == 10);
        MPI_Type_free(&type);
    }
}

/* Each type has no gap, and swaps two bytes whose indices differ in one digit of base 256. A long
 * one is looked into at its second use. */
PART(one_swap)
{
    enum { BYTES = 70000 };
    static char bytes[BYTES];

    for (int far = 1; far < BYTES; far *= 256) {
        int lengths[] = {1, far - 1, 1, BYTES - far - 1}, places[] = {far, 1, 0, far + 1};
        MPI_Datatype swapped;

        MPI_Type_indexed(4, lengths, places, MPI_CHAR, &swapped);
        swapped = committed(swapped);
        for (int use = 0; use < 3; use++) {
            memset(bytes, 0, BYTES);
            bytes[far] = (char)(world_rank == 0);
            MPI_Bcast(bytes, world_rank ? BYTES : 1, world_rank ? MPI_CHAR : swapped, 0,
                      MPI_COMM_WORLD);
            count_served("bcast");
            REQUIRE(bytes[world_rank ? 0 : far] == 1);
        }
        MPI_Type_free(&swapped);
    }
}

/* More bytes than an int counts: dense on rank 0, and with a gap after each MiB on the others. */
PART(over_2_gib)
{
    enum { MIB = 1 << 20, BLOCKS = 2049 };
    size_t stride = MIB + (world_rank ? 8 : 0);
    char *buffer = calloc(BLOCKS, stride);
    MPI_Datatype block, type;

    REQUIRE(buffer);
    MPI_Type_contiguous(MIB, MPI_BYTE, &block);
    MPI_Type_create_resized(block, 0, (MPI_Aint)stride, &type);
    type = committed(type);
    for (int i = 0; i < BLOCKS && world_rank == 0; i++)
        buffer[i * stride + MIB - 1] = (char)(i | 1);
#if MPI_VERSION >= 4
    if (world_rank == 0)
        MPI_Bcast_c(buffer, (MPI_Count)BLOCKS * MIB, MPI_BYTE, 0, MPI_COMM_WORLD);
    else
#endif
        MPI_Bcast(buffer, BLOCKS, type, 0, MPI_COMM_WORLD);
    count_served("bcast");
    for (int i = 0; i < BLOCKS; i++)
        REQUIRE(buffer[i * stride + MIB - 1] == (char)(i | 1));
    MPI_Type_free(&type);
    MPI_Type_free(&block);
    free(buffer);
}
