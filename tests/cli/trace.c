/* The verdicts of `tutti trace DIR`, on simulated recorders. */
#include <unistd.h>

#include "cli/recorders.h"

#define RUNNING TUTTI_IN_PROGRESS
#define SEND(peer, tag) CALL(SEND, .count = 4, .root = (peer), .detail = (tag))
#define RECV(peer, tag) CALL(RECV, .count = 4, .root = (peer), .detail = (tag))

static recorded_rank_t *world(int size, size_t length, int calls)
{
    recorded_rank_t *recorded = simulate_team("world", 1, size, length);

    record_together(recorded, USUAL_CALL, calls);
    return recorded;
}

static const char *report(recorded_rank_t *recorded, int status)
{
    write_files(recorded);
    return trace_exits(status).out;
}

/* ---- Arguments ---- */

typedef struct {
    const char *name, *verdict, *shown;
    summary_t usual, odd;
} disagreement_t;

static void names_the_minority(const void *argument)
{
    const disagreement_t *sample = argument;
    recorded_rank_t *recorded = world(4, 16, 40);

    FOR_EACH (one, recorded) {
        record(one, one == recorded ? sample->odd : sample->usual, TUTTI_OK, 0);
        record(one, CALL(BCAST, .count = one == recorded + 3), RUNNING, 0);
    }
    fail_together(recorded, TUTTI_ERR_MISMATCH);

    const char *out = report(recorded, 1);
    EXPECT_CONTAINS(out, scratch_text("%s: at call #41,", sample->verdict));
    EXPECT_CONTAINS(out, scratch_text("rank 0: %s\n", sample->shown));
    EXPECT_CONTAINS(out, "ranks 1-3: ");
    EXPECT_CONTAINS(out, "culprit: rank 0 (pid 100 on node)\n");
    EXPECT_LACKS(out, "call #42");
}

TEST_GENERATOR(add_disagreements)
{
    const disagreement_t samples[] = {
        {"collective", "COLLECTIVE_TYPE_MISMATCH", "barrier", USUAL_CALL, CALL(BARRIER)},
        {"count", "SIZE_OR_SYNTAX_MISMATCH", "allreduce of 9 int8, sum", USUAL_CALL,
         (summary_t){.collective = TUTTI_ALLREDUCE, .count = 9}},
        {"counts", "SIZE_OR_SYNTAX_MISMATCH", "allgatherv of 8 float32",
         CALL(ALLGATHERV, .count = 8, .detail = 1), CALL(ALLGATHERV, .count = 8, .detail = 2)},
        {"datatype", "COLLECTIVE_DTYPE_MISMATCH", "allreduce of 8 int8, sum", USUAL_CALL,
         (summary_t){.collective = TUTTI_ALLREDUCE, .count = 8}},
        {"op", "COLLECTIVE_OP_MISMATCH", "allreduce of 8 float32, max", USUAL_CALL,
         CALL(ALLREDUCE, .count = 8, .op = TUTTI_MAX)},
        {"root", "COLLECTIVE_ROOT_MISMATCH", "gather of 8 float32, root 0",
         CALL(GATHER, .count = 8, .root = 2), CALL(GATHER, .count = 8)},
        {"memory", "COLLECTIVE_MEMORY_MISMATCH", "allreduce of 8 float32, sum, cuda memory",
         USUAL_CALL, CALL(ALLREDUCE, .count = 8, .memory = TUTTI_MEMORY_CUDA)},
    };
    static disagreement_t kept[sizeof samples / sizeof *samples];

    memcpy(kept, samples, sizeof kept);
    for (size_t i = 0; i < sizeof kept / sizeof *kept; i++)
        test_add(names_the_minority, &kept[i], "calls.another_%s_is_blamed", kept[i].name);
}

TEST(calls, every_collective_matches_itself)
{
    recorded_rank_t *recorded = world(3, 16, 0);

    for (int collective = 0; collective < TUTTI_SEND; collective++)
        record_together(recorded, (summary_t){.collective = collective, .root = 1, .count = 5}, 1);
    EXPECT_CONTAINS(report(recorded, 0), "collectives #1 to #12\n  FULLY_MATCHED\n");
}

TEST(calls, a_tie_has_no_culprit)
{
    recorded_rank_t *recorded = world(2, 16, 1);

    FOR_EACH (one, recorded)
        record(one, CALL(ALLREDUCE, .count = one->subject.rank), RUNNING, 0);
    EXPECT_CONTAINS(report(recorded, 1), "no side is the majority");
}

TEST(calls, a_mismatch_tells_who_had_not_got_to_it)
{
    recorded_rank_t *recorded = world(3, 16, 1);

    record(&recorded[0], CALL(BCAST), TUTTI_OK, 0);
    record(&recorded[1], USUAL_CALL, RUNNING, 0);
    EXPECT_CONTAINS(report(recorded, 1), "rank 0 had completed it; rank 1 had not completed it; "
                                         "rank 2 had not entered it\n");
}

TEST(calls, a_difference_that_has_left_the_rings_is_noticed)
{
    recorded_rank_t *recorded = world(3, 4, 0);

    FOR_EACH (one, recorded)
        record(one, CALL(BCAST, .count = one == recorded + 1), TUTTI_OK, 0);
    record_together(recorded, CALL(BCAST), 10);

    const char *out = report(recorded, 1);
    EXPECT_CONTAINS(out, "EARLIER_MISMATCH: call #8");
    EXPECT_CONTAINS(out, "culprit: rank 1");
}

static void expect_after_edit(const char *old, const char *new, const char *finding)
{
    write_files(world(3, 16, 1));
    edit_file(file_of(1, 2), old, new);

    const char *out = trace_exits(1).out;
    EXPECT_CONTAINS(out, finding);
    EXPECT_CONTAINS(out, "culprit: rank 2");
}

TEST(calls, tensors_must_agree_and_fit)
{
    expect_after_edit("[[8]]", "[[2,4]]", "SIZE_OR_SYNTAX_MISMATCH: at call #1, the shapes differ");
    expect_after_edit("\"output_shapes\":[[8]]", "\"output_shapes\":[[9]]",
                      "SIZE_OR_SYNTAX_MISMATCH: at call #1, the shapes do not fit");
    expect_after_edit("[\"float32\"]", "[\"float16\"]", "COLLECTIVE_DTYPE_MISMATCH");
}

/* Rank r sends 10 r + p to rank p, but rank 1 expects `error` too many from everyone else. */
static const char *report_alltoallv(size_t error, bool keep_counts, int status)
{
    recorded_rank_t *recorded = world(3, 16, 2);

    for (size_t rank = 0; rank < 3; rank++) {
        uint64_t number = record(&recorded[rank], CALL(ALLTOALLV), RUNNING, 0);
        size_t counts[6];

        for (size_t peer = 0; peer < 3; peer++) {
            counts[peer] = 10 * rank + peer;
            counts[3 + peer] = 10 * peer + rank + (rank == 1 && peer != 1 ? error : 0);
        }
        if (keep_counts || rank != 1)
            recorder_keep_counts(&recorded[rank].recorder, number, counts);
    }
    return report(recorded, status);
}

TEST(calls, alltoallv_is_settled_across_all_ranks)
{
    EXPECT_CONTAINS(report_alltoallv(0, true, 0), "FULLY_MATCHED");
    EXPECT_CONTAINS(report_alltoallv(5, true, 1),
                    "rank 2 sends 21 to rank 1, which expects 26\n    culprit: rank 1 ");

    const char *out = report_alltoallv(5, false, 0);
    EXPECT_CONTAINS(out, "UNDECIDED: alltoallv #3");
    EXPECT_LACKS(out, "FULLY_MATCHED");
}

TEST(calls, a_gatherv_is_settled_between_the_root_and_each_rank)
{
    recorded_rank_t *recorded = world(3, 16, 2);
    size_t counts[] = {0, 0, 0, 4, 5, 6};

    for (size_t rank = 0; rank < 3; rank++) {
        uint64_t number =
            record(&recorded[rank], CALL(GATHERV, .count = rank == 2 ? 9 : 4 + rank), RUNNING, 0);

        if (rank == 0)
            recorder_keep_counts(&recorded[rank].recorder, number, counts);
    }
    EXPECT_CONTAINS(report(recorded, 1), "rank 2 sends 9 to rank 0, which expects 6\n");
}

TEST(calls, real_scans_and_rooted_v_forms_match_themselves)
{
    for (const char *const *name = STRINGS("scan", "exscan", "gatherv", "scatterv"); *name;
         name++) {
        const char *folder = scratch_text("%s/%s", scratch_directory(), *name);

        EXPECT_EXIT(run_command(STRINGS(TUTTI_COMMAND, "run", "-n", "3", TUTTI_COMMAND, "bench",
                                        *name, "-o", "user_ordered", "-b", "96", "-e", "96"),
                                .environment = STRINGS(scratch_text("TUTTI_TRACE_DIR=%s", folder))),
                    0);

        outcome_t trace = run_tutti("trace", folder);

        EXPECT_EXIT(trace, 0);
        EXPECT_CONTAINS(trace.out, "FULLY_MATCHED");
    }
}

/* ---- Waits ---- */

TEST(waits, files_of_different_moments_are_no_finding)
{
    recorded_rank_t *recorded = world(3, 8, 20);

    record(&recorded[0], USUAL_CALL, RUNNING, 5);
    record(&recorded[1], USUAL_CALL, TUTTI_OK, 0);
    record(&recorded[1], SEND(0, 1), TUTTI_OK, 0);
    for (int i = 0; i < 100; i++)
        record(&recorded[2], USUAL_CALL, i < 99 ? TUTTI_OK : RUNNING, 0);
    recorded[2].subject.host = recorded[1].subject.host = "another";

    const char *out = report(recorded, 0);
    EXPECT_CONTAINS(out, "UNDECIDED: at call #21, ranks 1-2 had completed it; rank 0 had not c");
    EXPECT_LACKS(out, "FULLY_MATCHED");
    EXPECT_CONTAINS(out, "from 21 to 120 calls");
    EXPECT_CONTAINS(out, "only on their way: 1\n");
}

TEST(waits, a_short_timeout_names_who_never_entered)
{
    recorded_rank_t *recorded = world(5, 8, 20);

    for (int rank = 0; rank < 4; rank++)
        record(&recorded[rank], CALL(BARRIER), rank ? RUNNING : TUTTI_ERR_TIMEOUT, 0.05);
    fail_together(recorded, TUTTI_ERR_TIMEOUT);

    const char *out = report(recorded, 1);
    EXPECT_CONTAINS(out, "NOT_ENTERED: rank 4 never entered call #21 (barrier); ranks 0-3 waited");
    EXPECT_CONTAINS(out, "its last call is allreduce #20\n    culprit: rank 4 ");
}

TEST(waits, a_call_that_only_some_completed_is_a_state_mismatch)
{
    recorded_rank_t *recorded = world(3, 8, 2);

    FOR_EACH (one, recorded)
        record(one, USUAL_CALL, one == recorded + 1 ? RUNNING : TUTTI_OK, 5);

    const char *out = report(recorded, 1);
    EXPECT_CONTAINS(out, "COLLECTIVE_STATE_MISMATCH: ranks 0,2 completed call #3");
    EXPECT_CONTAINS(out, "culprit: rank 1 ");
}

TEST(waits, a_death_is_blamed_on_the_dead_and_not_on_the_slow)
{
    recorded_rank_t *recorded = world(4, 8, 2);

    record(&recorded[0], USUAL_CALL, RUNNING, 5);
    fail_together(recorded, TUTTI_ERR_PEER_LOST);
    recorded[3].subject.status = TUTTI_OK; /* it wrote a file before it died */
    recorded[3].subject.occasion = "request";
    write_files(recorded);
    EXPECT_EQUAL(unlink(file_of(1, 2)), 0);

    const char *out = trace_exits(1).out;
    EXPECT_CONTAINS(out, "MISSING_FILE: ranks 2-3 ");
    EXPECT_CONTAINS(out, "culprit: ranks 2-3\n");
    EXPECT_LACKS(out, "NOT_ENTERED");
}

TEST(waits, a_failure_or_stall_is_never_called_matched)
{
    recorded_rank_t *recorded = world(2, 8, 2);

    fail_together(recorded, TUTTI_ERR_ABORTED);
    EXPECT_CONTAINS(report(recorded, 1), "TUTTI_ERR_ABORTED: what the library said\n  TEAM_FAILED");

    recorded = world(2, 8, 2);
    FOR_EACH (one, recorded) {
        record(one, USUAL_CALL, RUNNING, 5);
        one->subject.occasion = "stall";
    }
    EXPECT_CONTAINS(report(recorded, 1), "STALLED: rank 0");
}

TEST(waits, two_teams_that_wait_on_each_other_are_a_deadlock)
{
    recorded_rank_t *first = world(2, 8, 1), *second = simulate_team("other", 2, 2, 8);

    FOR_EACH (one, second) {
        one->subject.job = 2; /* made apart, so only the processes tie the teams together */
        one->subject.process = 2 - one->subject.rank;
    }
    record(&first[0], USUAL_CALL, RUNNING, 5);
    record(&second[0], CALL(BARRIER), RUNNING, 5);
    write_files(second);

    const char *out = report(first, 1);
    EXPECT_CONTAINS(out, "DEADLOCK: teams \"other\" and \"world\" wait on each other");
    EXPECT_CONTAINS(out, "waits in allreduce #2 for rank 1");
    EXPECT_LACKS(out, "culprit");
    EXPECT_LACKS(out, "2 jobs");
}

TEST(waits, the_end_of_a_chain_is_the_culprit)
{
    recorded_rank_t *recorded = world(3, 8, 1), *pair = simulate_team("pair", 2, 2, 8);

    FOR_EACH (one, pair)
        one->subject.process++;
    record(&recorded[0], USUAL_CALL, RUNNING, 5);
    record(&recorded[2], USUAL_CALL, TUTTI_IN_PROGRESS, 0);
    record(&pair[0], RECV(1, 7), RUNNING, 5);
    write_files(pair);

    const char *out = report(recorded, 1);
    EXPECT_CONTAINS(out, "it waits in recv of 4 float32 from rank 1 with tag 7 on team \"pair\"");
    EXPECT_CONTAINS(out, "culprit: rank 1 (rank 2 of \"world\"");
    EXPECT_LACKS(out, "culprit: rank 1 (pid");
}

/* ---- Messages ---- */

static recorded_rank_t *after_exchanges(int times)
{
    recorded_rank_t *recorded = world(2, 8, 0);

    for (int i = 0; i < times; i++) {
        record(&recorded[0], SEND(1, UINT64_MAX), TUTTI_OK, 0);
        record(&recorded[1], RECV(0, UINT64_MAX), TUTTI_OK, 0);
    }
    return recorded;
}

TEST(messages, a_send_from_before_a_barrier_needs_a_receive)
{
    for (int later = 0; later <= 20; later += 20) {
        recorded_rank_t *recorded = after_exchanges(2);

        record(&recorded[0], SEND(1, 7), TUTTI_OK, 0);
        for (int i = 0; i < later; i++) {
            record(&recorded[0], SEND(1, 1), TUTTI_OK, 0);
            record(&recorded[1], RECV(0, 1), TUTTI_OK, 0);
        }
        record_together(recorded, CALL(BARRIER), 1);

        const char *out = report(recorded, 1);
        EXPECT_CONTAINS(out, "UNMATCHED_SEND: rank 1 has no receive for 1 message from rank 0");
        EXPECT_EQUAL(strstr(out, "to rank 1 with tag 7") != NULL, later == 0);
    }
}

TEST(messages, unlike_tags_show_both_ends)
{
    recorded_rank_t *recorded = after_exchanges(50);

    record(&recorded[0], SEND(1, 1), TUTTI_OK, 0);
    record(&recorded[1], RECV(0, 2), RUNNING, 5);

    const char *out = report(recorded, 1);
    EXPECT_CONTAINS(out, "UNMATCHED_RECV: rank 1 has waited");
    EXPECT_CONTAINS(out, "from rank 0 with tag 2");
    EXPECT_CONTAINS(out, "probably: send of 4 float32 to rank 1 with tag 1");
}

TEST(messages, a_long_transfer_is_matched)
{
    for (int peer = TUTTI_ANY_PEER; peer <= 0; peer++) {
        recorded_rank_t *recorded = after_exchanges(1);

        record(&recorded[0], SEND(1, 3), RUNNING, 5);
        record(&recorded[1], RECV(peer, 3), RUNNING, 5);
        EXPECT_CONTAINS(report(recorded, 0), "FULLY_MATCHED");
    }
}

TEST(messages, one_that_outgrows_its_receive_is_a_size_mismatch)
{
    recorded_rank_t *recorded = after_exchanges(1);

    record(&recorded[0], CALL(SEND, .count = 5, .root = 1), TUTTI_OK, 0);
    record(&recorded[1], RECV(0, 0), RUNNING, 0);
    fail_together(recorded, TUTTI_ERR_MISMATCH);
    EXPECT_CONTAINS(report(recorded, 1), "SIZE_OR_SYNTAX_MISMATCH: a message is longer");
}

TEST(messages, receives_in_a_circle_are_a_deadlock)
{
    recorded_rank_t *recorded = world(3, 8, 0);

    FOR_EACH (one, recorded)
        record(one, RECV((one->subject.rank + 1) % 3, 0), RUNNING, 5);
    EXPECT_CONTAINS(report(recorded, 1), "DEADLOCK: ranks of team \"world\"");
}

/* ---- Times ---- */

static recorded_rank_t *with_late_ranks(int first, int choices)
{
    recorded_rank_t *recorded = world(4, 64, 0);

    for (int i = 0; i < 40; i++)
        FOR_EACH (one, recorded)
            record(one, USUAL_CALL, TUTTI_OK,
                   one->subject.rank == first + i % choices ? 0.001 : 0.021);
    return recorded;
}

TEST(times, a_habitually_late_rank_is_shown_whatever_the_clocks_say)
{
    write_files(with_late_ranks(2, 1));
    edit_file(file_of(1, 1), "\"time\":\"1", "\"time\":\"2");

    const char *out = trace_exits(0).out;
    EXPECT_CONTAINS(out,
                    "late: rank 2 (pid 102 on node) kept the others waiting in 40 of 40 calls");
    EXPECT_LACKS(out, "late: rank 1");
    out = report(with_late_ranks(0, 4), 0);
    EXPECT_LACKS(out, "late:");
}

TEST(times, a_timeline_has_every_call_and_no_overlap_on_a_track)
{
    const char *path = scratch_text("%s/timeline.out", scratch_directory());
    recorded_rank_t *recorded = simulate_team("a \"b\"\033", 1, 1, 128);
    double ends[128] = {0};
    int slices = 0;

    for (int i = 0; i < 100; i++)
        record(recorded, i % 4 ? USUAL_CALL : RECV(0, 1), i < 10 ? TUTTI_OK : RUNNING, 0);
    write_files(recorded);
    EXPECT(run_tutti("trace", "--timeline", path, scratch_directory()).status <= 1);

    json_t *timeline = json_load_file(path, 0, NULL), *event;
    size_t index;
    json_array_foreach(json_object_get(timeline, "traceEvents"), index, event)
    {
        double start, duration;
        int track;

        if (json_unpack(event, "{sf sf si}", "ts", &start, "dur", &duration, "tid", &track) != 0)
            continue;
        EXPECT(track < 128 && start >= ends[track]);
        ends[track] = start + duration;
        slices++;
    }
    json_decref(timeline);
    EXPECT_EQUAL(slices, 100);
    EXPECT_CONTAINS(read_file(path), "a \\\"b\\\"\\\\x1b, rank 0: collectives");
    EXPECT_EXIT(run_tutti("trace", "--timeline", "/dev/full", scratch_directory()), 2);
}

/* What torchfrtrace makes of the files is for tests/python/test_recorder.py. */
TEST(export, has_a_file_for_each_rank_and_leaves_out_a_team_that_it_cannot_place)
{
    const char *folder = scratch_text("%s/.export", scratch_directory());
    recorded_rank_t *recorded = world(3, 16, 20), *pair = simulate_team("pair", 2, 2, 8);

    for (int collective = 0; collective < TUTTI_SEND; collective++)
        record_together(recorded, (summary_t){.collective = collective, .root = 1, .count = 5}, 1);
    write_files(recorded);
    write_files(pair);
    EXPECT_EQUAL(unlink(file_of(2, 1)), 0);

    EXPECT_CONTAINS(run_tutti("trace", "--torch", folder, scratch_directory()).out,
                    "Team \"pair\" is not exported");
    for (int rank = 0; rank < 4; rank++)
        EXPECT_EQUAL(access(scratch_text("%s/tutti_rank_%d", folder, rank), R_OK) == 0, rank < 3);
}
