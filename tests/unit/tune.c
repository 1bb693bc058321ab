/* TUTTI_TUNE: what its lines mean, and how mistakes are told. */
#include "select/tune.h"
#include "unit/selecting.h"

typedef struct {
    const char *behaviour, *tune;
    tutti_collective_t collective;
    size_t count; /* of bytes, on 4 ranks */
    const char *winner;
    tutti_memory_t memory;
} meaning_t;

#define MEANS(behaviour_, tune_, collective_, count_, ...)                                         \
    {                                                                                              \
#behaviour_, tune_, TUTTI_##collective_, count_, .winner = __VA_ARGS__                     \
    }

static const meaning_t meanings[] = {
    MEANS(every_part, "allgather:0-4k:host:[2-8]:inf:@bruck#allreduce:@ring", ALLGATHER, 8,
          "bruck"),
    MEANS(a_second_section, "allgather:@bruck#allreduce:@ring", ALLREDUCE, 8, "ring"),
    MEANS(any_order, "@bruck:inf:[4]:host:0-4k:allgather", ALLGATHER, 8, "bruck"),
    MEANS(any_case, "AllGather:0-4KiB:HOST:INF:@BRUCK", ALLGATHER, 8, "bruck"),
    MEANS(blanks_and_empty_items,
          "## , allgather ,, bcast :: 0 - 4 k, : [ 2 , 4 - inf ,] : 5 #\r\n"
          "allgather : @ ring \r\n#",
          ALLGATHER, 8, "ring"),
    MEANS(a_list_of_collectives, "allgather,alltoall:@bruck", ALLTOALL, 8, "bruck"),
    MEANS(a_list_of_ranges, "allreduce:0-8,1m-inf:@ring", ALLREDUCE, 2 * MIB, "ring"),
    MEANS(between_ranges, "allreduce:0-8,1m-inf:@ring", ALLREDUCE, 9, "one_shot"),
    MEANS(no_collective, "@ring", REDUCE_SCATTERV, 8, "ring"),
    MEANS(no_collective_and_no_such_name, "@ring", BCAST, 8, "direct"),
    MEANS(a_v_form_is_its_own, "allgather:@ring", ALLGATHERV, 8, "direct"),
    MEANS(another_team_size, "allreduce:[2-3,5-inf]:@ring", ALLREDUCE, 8, "one_shot"),
    MEANS(an_alias, "allreduce:@sra_knomial", ALLREDUCE, 8, "rabenseifner"),
    MEANS(a_number, "allreduce:0-4k:@0#allreduce:4k-inf:@1", ALLREDUCE, 4096, "rabenseifner"),
    MEANS(a_v_forms_number, "allgatherv:@0", ALLGATHERV, 8, "ring"),
    MEANS(the_number_of_dbt, "allreduce:@3", ALLREDUCE, 8, "double_binary_tree"),
    MEANS(a_parameter, "allreduce:@knomial/2", ALLREDUCE, 8, "knomial/2"),
    MEANS(a_parameter_not_on_offer, "allreduce:@knomial/3", ALLREDUCE, 8, "knomial/3"),
    MEANS(a_parameter_outside_its_range, "allreduce:1m-2m:@knomial/3#allreduce:@knomial", ALLREDUCE,
          8, "knomial/4"),
    MEANS(the_start_is_included, "allreduce:64-128:@ring", ALLREDUCE, 64, "ring"),
    MEANS(the_end_is_left_out, "allreduce:64-128:@ring", ALLREDUCE, 128, "one_shot"),
    MEANS(inf_takes_the_end, "allreduce:64-128:inf:@ring", ALLREDUCE, 128, "ring"),
    MEANS(a_shared_end_goes_up, "allreduce:0-8:inf:@dbt#allreduce:8-inf:inf:@ring", ALLREDUCE, 8,
          "ring"),
    MEANS(one_size, "allreduce:64-64:@ring", ALLREDUCE, 64, "ring"),
    MEANS(allgather_counts_its_result, "allgather:4k-8k:@ring", ALLGATHER, KIB, "ring"),
    MEANS(alltoall_counts_all_blocks, "alltoall:4k-8k:@bruck", ALLTOALL, KIB, "bruck"),
    MEANS(scatter_counts_its_source, "scatter:4k-8k:@tree/2", SCATTER, KIB, "tree/2"),
    MEANS(reduce_scatter_counts_one_block, "reduce_scatter:1k-2k:@ring", REDUCE_SCATTER, KIB,
          "ring"),
    MEANS(allgatherv_counts_the_sum, "allgatherv:1k-2k:@ring", ALLGATHERV, KIB, "ring"),
    MEANS(alltoallv_has_size_0, "alltoallv:0-1:@pairwise", ALLTOALLV, MIB, "pairwise"),
    MEANS(undeclared_memory_is_not_cuda, "cuda:@ring", ALLREDUCE, 8, "one_shot"),
    MEANS(declared_memory, "cuda,rocm:@ring", ALLREDUCE, 8, "ring", TUTTI_MEMORY_CUDA),
    MEANS(cpu_is_host_as_in_uccs_guide, "CPU:@ring", ALLREDUCE, 8, "ring"),
    MEANS(cuda_is_not_host, "host:@ring", ALLREDUCE, 8, "one_shot", TUTTI_MEMORY_CUDA),
    MEANS(a_list_of_datatypes, "BF16, int8:@ring", ALLREDUCE, 8, "ring"),
    MEANS(another_datatype, "bfloat16:@ring", ALLREDUCE, 8, "one_shot"),
    MEANS(a_datatype_before_a_shorter_range, "int8:@ring#0-16:@dbt", ALLREDUCE, 8, "ring"),
    MEANS(memory_of_ucc_alone, "cuda_managed,RocmManaged:0", ALLREDUCE, 8, "one_shot"),
    MEANS(collectives_of_ucc_alone, "fanin:@linear#fanout:0", ALLGATHER, 8, "direct"),
    MEANS(uccs_rooted_v_forms, "gatherv:@linear#scatterv:@0", SCATTERV, 0, "direct"),
    MEANS(zero_disables, "allreduce:@one_shot:0", ALLREDUCE, 8, "knomial/4"),
    MEANS(zero_disables_one_parameter, "@one_shot:0#@knomial/2#@knomial/2:0", ALLREDUCE, 8,
          "knomial/4"),
    MEANS(any_score_beats_the_model, "allreduce:@ring:1", ALLREDUCE, 8, "ring"),
    MEANS(the_higher_score_wins, "allreduce:@ring:20#allreduce:@dbt:10", ALLREDUCE, 8, "ring"),
    MEANS(a_score_alone_prefers_none, "allreduce:0-1k:inf#allreduce:@ring", ALLREDUCE, 8, "ring"),
    MEANS(a_score_alone_lifts_a_0, "0#allreduce:inf", ALLREDUCE, 8, "one_shot"),
    MEANS(a_name_lifts_a_0, "allreduce:@ring#allreduce:0", ALLREDUCE, 8, "ring"),
    MEANS(the_narrower_range_wins, "allreduce:0-1k:@ring#allreduce:@dbt", ALLREDUCE, 8, "ring"),
    MEANS(more_qualifiers_win, "allreduce:host:@ring#allreduce:@dbt", ALLREDUCE, 8, "ring"),
    MEANS(then_the_later_wins, "allreduce:@dbt#allreduce:@ring", ALLREDUCE, 8, "ring"),
    MEANS(no_score_and_no_name, "allreduce:0-4k", ALLREDUCE, 8, "one_shot"),
};

static void check_meaning(const void *argument)
{
    const meaning_t *meaning = argument;

    EXPECT_TEXT(chosen_in(&(scenario_t){meaning->collective, meaning->count, .tune = meaning->tune,
                                        .memory = meaning->memory}),
                meaning->winner);
}

TEST_GENERATOR(add_meanings)
{
    for (size_t i = 0; i < COUNT_OF(meanings); i++)
        test_add(check_meaning, &meanings[i], "tune.understands_%s", meanings[i].behaviour);
}

TEST(tune, a_mistake_points_at_its_token)
{
    static const char *const mistakes[][2] = {
        {"bcast:0#allgather:@brook", "\"brook\" at character 20: allgather has no such algorithm"},
        {"allgather:@brook", "bruck, direct, knomial, neighbor, ring, sparbit"},
        {"allgather:[100]:@brook", "\"brook\""},
        {"@brook", "two_shot"},
        {"allgather,allreduce:@bruck", "allreduce has no such algorithm"},
        {"allreduce:@9", "\"9\" at character 12"},
        {"allgater:@ring", "\"allgater\" at character 1: expected collectives (barrier, allreduce"},
        {"allgather,host:0", "\"host\" at character 11"},
        {"bf16,fp8:@ring", "\"fp8\" at character 6"},
        {"allgather:ring", "an algorithm (@name)"},
        {"allgather:bcast:0", "\"bcast\" at character 11: this section already has"},
        {"@ring:@bruck", "already has an algorithm"},
        {"allgather:@", "looks like @name"},
        {"@knomial/", "looks like @name"},
        {"@knomial/99999999999", "looks like @name"},
        {"@knomial/1", "its radix is from 2 to 16, not 1"},
        {"@ring/2", "takes no parameter"},
        {"4k-1k:0", "\"4k-1k\""},
        {"0-4k,8k:0", "\"8k\" at character 6"},
        {"0-4q:0", "\"0-4q\""},
        {"0-99999999999t:0", "sizes look like"},
        {"0-99999999999999999999999:0", "sizes look like"},
        {"4k:@ring", "sizes look like 0-4k"},
        {"@ring:-1", "\"-1\""},
        {"@ring:99999999999", "a score is a number from 0"},
        {"[2-8:0", "team sizes look like"},
        {"[8-2]:0", "\"8-2\""},
        {"[]:0", "team sizes look like"},
    };

    for (size_t i = 0; i < COUNT_OF(mistakes); i++) {
        const char *result = chosen(BARRIER, 0, .tune = mistakes[i][0]);

        EXPECT_CONTAINS(result, "TUTTI_ERR_CONFIG: TUTTI_TUNE, from ");
        EXPECT_CONTAINS(result, mistakes[i][1]);
    }
}

TEST(tune, a_mistake_names_the_file_and_line_that_set_it)
{
    tutti_config_t config = {.size = sizeof config,
                             .file = scratch_file("my.cfg", "\n\ntune = \"@brook\";\n")};
    setup_t *setup = NULL;

    EXPECT_OK(setup_create(&config, &setup));
    EXPECT_ERROR(selection_validate(setup), TUTTI_ERR_CONFIG, "my.cfg line 3");
    setup_release(setup);
}

TEST(tune, has_limits_on_length_and_ranges)
{
    char *text = scratch_memory(TUNE_MAX_LENGTH + 2);
    tune_t tune;

    memset(text, '#', TUNE_MAX_LENGTH);
    EXPECT_OK(tune_parse(&tune, "TUTTI_TUNE", text, "a test", 4));
    text[TUNE_MAX_LENGTH] = '#';
    EXPECT_ERROR(tune_parse(&tune, "TUTTI_TUNE", text, "a test", 4), TUTTI_ERR_CONFIG,
                 "the limit is 65536");
    text[TUNE_MAX_LENGTH] = '\0';
    for (int i = 0; i < TUNE_MAX_RULES; i++)
        text[2 * i] = '0';
    EXPECT_OK(tune_parse(&tune, "TUTTI_TUNE", text, "a test", 4));
    tune_free(&tune);
    text[2 * TUNE_MAX_RULES] = '0';
    EXPECT_ERROR(tune_parse(&tune, "TUTTI_TUNE", text, "a test", 4), TUTTI_ERR_CONFIG,
                 "limit of 2048 ranges");
}

TEST(tune, a_forced_algorithm_that_cannot_serve_gives_way_with_one_warning)
{
    static const char *const lines[] = {"allgather:@neighbor", "@neighbor",
                                        "allgather:0-1k,2k-inf:@neighbor"};

    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        const char *log = logged(.ranks = 3, .tune = lines[i]);

        EXPECT_TEXT(chosen(ALLGATHER, 8, .ranks = 3, .tune = lines[i]), "direct");
        EXPECT_CONTAINS(log, "allgather by \"neighbor\", which needs an even team size");
        EXPECT_EQUAL(count_lines(log), 1);
    }
    EXPECT_TEXT(chosen(ALLGATHER, 8, .ranks = 3, .tune = "@ring#@neighbor"), "ring");
    EXPECT_TEXT(logged(.ranks = 3, .tune = "[4]:@neighbor#@neighbor:0"), "");
}

TEST(tune, an_algorithm_of_ucc_alone_gives_way_with_a_warning)
{
    EXPECT_TEXT(chosen(ALLREDUCE, 8, .tune = "allreduce:@sliding_window"), "one_shot");
    EXPECT_CONTAINS(logged(.tune = "allreduce:@2"), "\"sliding_window\", which is not available");
}

TEST(tune, names_a_cl_or_a_candidate_that_only_other_teams_have)
{
    const char *odd = WITH_ODD_CANDIDATES;

    EXPECT_CONTAINS(chosen(BCAST, 8, .hosts = 2, .tune = "bcast:@odd", .setting = odd),
                    "asks for bcast by \"far\", which has a broken plan");
    EXPECT_TEXT(chosen(BCAST, 8, .tune = "bcast:@far", .setting = odd), "direct");
    EXPECT_CONTAINS(logged(.tune = "bcast:@far", .setting = odd), "is not available");
    EXPECT_CONTAINS(logged(.tune = "@far", .setting = odd), "is not available");
}

TEST(tune, disabling_everything_fails_only_those_calls)
{
    EXPECT_CONTAINS(chosen(ALLTOALL, 8, .tune = "alltoall:0-1k:0"),
                    "TUTTI_ERR_CONFIG: no algorithm serves alltoall of 32 bytes on 4 ranks: bruck "
                    "is disabled by TUTTI_TUNE");
    EXPECT_TEXT(chosen(ALLTOALL, KIB, .tune = "alltoall:0-1k:0"), "direct");
}
