/* The runtime's base: error texts, lists of ranks and the tables of types. */
#include <tutti/spelling.h>

#include "base/report.h"
#include "base/types.h"
#include "harness/harness.h"

TEST(rank_list, joins_neighbours_into_ranges)
{
    EXPECT_TEXT(rank_list((bool[]){0, 0, 0}, 3).text, "no rank");
    EXPECT_TEXT(rank_list((bool[]){0, 0, 1}, 3).text, "rank 2");
    EXPECT_TEXT(rank_list((bool[]){1, 1, 0, 1}, 4).text, "ranks 0-1,3");
}

TEST(rank_list, cuts_a_long_list_and_gives_the_total)
{
    bool *marked = scratch_memory(TUTTI_MAX_TEAM_SIZE);

    for (int rank = 0; rank < TUTTI_MAX_TEAM_SIZE; rank += 2)
        marked[rank] = true;
    EXPECT_CONTAINS(rank_list(marked, TUTTI_MAX_TEAM_SIZE).text, ",... (65536 in all)");
}

TEST(last_error, may_be_quoted_in_the_next_one)
{
    tutti_set_error("rank %d is gone", 2);
    EXPECT_ERROR(tutti_fail(TUTTI_ERR_PEER_LOST, "allreduce: %s", tutti_last_error()),
                 TUTTI_ERR_PEER_LOST, "allreduce: rank 2 is gone");
}

TEST(types, names_end_after_the_last_value)
{
    EXPECT_TEXT(tutti_dtype_name(DTYPE_COUNT - 1), "float64_int32");
    EXPECT_TEXT(tutti_op_name(OP_COUNT - 1), "maxloc");
    EXPECT_TEXT(tutti_status_name(TUTTI_ERR_SYSTEM), "TUTTI_ERR_SYSTEM");
    EXPECT(!tutti_dtype_name((int)DTYPE_COUNT) && !tutti_dtype_name(-1));
    EXPECT(!tutti_op_name((int)OP_COUNT) && !tutti_collective_name(collective_count));
    EXPECT_EQUAL(tutti_dtype_size((int)DTYPE_COUNT), 0);
}

TEST(types, ops_fit_only_datatypes_that_have_them)
{
    EXPECT(tutti_op_fits(TUTTI_BXOR, TUTTI_UINT8) && tutti_op_fits(TUTTI_AVG, TUTTI_INT32));
    EXPECT(!tutti_op_fits(TUTTI_BAND, TUTTI_FLOAT32));
    EXPECT(!tutti_op_fits(TUTTI_MIN, TUTTI_COMPLEX64));
    EXPECT(!tutti_op_fits(TUTTI_AVG, TUTTI_BOOL));
}

static void has_an_op_and_a_size(const void *argument)
{
    tutti_dtype_t dtype = (const dtype_info_t *)argument - dtype_info;

    EXPECT(tutti_op_fits(TUTTI_SUM, dtype) != tutti_op_fits(TUTTI_MINLOC, dtype));
    EXPECT_EQUAL(__builtin_popcountl(tutti_dtype_size(dtype)), 1);
}

TEST_GENERATOR(for_each_datatype)
{
    for (const dtype_info_t *dtype = dtype_info; dtype < dtype_info + DTYPE_COUNT; dtype++)
        test_add(has_an_op_and_a_size, dtype, "types.has_an_op_and_a_size/%s", dtype->name);
}

TEST(collectives, have_whole_rows_that_agree_with_themselves)
{
    for (int collective = 0; collective < collective_count; collective++) {
        const tutti_collective_info_t *row = tutti_collective_info(collective);
        const tutti_collective_info_t *plain = tutti_collective_info(row->plain);

        EXPECT_THAT(row->name, "the value %d has no row", collective);
        EXPECT_EQUAL(row->collective, collective);
        EXPECT_EQUAL(row->uneven, plain != row);
        EXPECT(!plain->uneven && plain->src == row->src && plain->dst == row->dst);
        EXPECT(plain->reduces == row->reduces && plain->rooted == row->rooted);
        EXPECT_EQUAL(row->pairwise_counts,
                     row->uneven && (tutti_is_all_to_all(row) || row->rooted));
        EXPECT(row->rooted || !(row->src_at_root_only || row->dst_at_root_only));
        for (int other = 0; other < collective_count; other++)
            EXPECT_EQUAL(
                tutti_name_matches(row->name, strlen(row->name), tutti_collective_name(other)),
                other == collective);
    }
    EXPECT(!tutti_collective_info(collective_count) && !tutti_collective_info(-1));
}
