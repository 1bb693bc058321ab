/* The flight recorder's files: how they are written, and what `tutti trace` makes of bad ones. */
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/recorders.h"

static void write_world(const char *name, uint64_t team, int size)
{
    recorded_rank_t *recorded = simulate_team(name, team, size, 8);

    record_together(recorded, USUAL_CALL, 3);
    FOR_EACH (one, recorded) {
        one->subject.job = team;
        one->subject.process += 100 * team;
        record(one, CALL(SEND, .root = one->subject.rank), TUTTI_OK, 0);
        record(one, CALL(RECV, .root = one->subject.rank), TUTTI_OK, 0);
    }
    write_files(recorded);
}

static const char *repeated(const char *part, size_t times)
{
    char *text = scratch_memory(strlen(part) * times + 1), *at = text;

    while (times-- > 0)
        at = stpcpy(at, part);
    return text;
}

/* ---- Writing ---- */

TEST(writing, makes_folders_and_says_why_it_cannot)
{
    recorded_rank_t *one = simulate_team("../..", 1, 1, 8);
    const char *folder = scratch_text("%s/a/b/", scratch_directory());

    EXPECT_OK(dump_write(folder, &one->subject));
    EXPECT_OK(dump_write(folder, &one->subject));
    EXPECT_TEXT(run_command(STRINGS("ls", "-A", folder)).out, "tutti-0000000000000001-0.json\n");
    EXPECT_ERROR(dump_write(scratch_file("file", ""), &one->subject), TUTTI_ERR_SYSTEM,
                 "Not a directory");
    EXPECT_ERROR(dump_write(repeated("x/", 3000), &one->subject), TUTTI_ERR_SYSTEM, "too long");
    EXPECT_ERROR(dump_write("", &one->subject), TUTTI_ERR_INVALID, "empty");
    recorder_free(&one->recorder);
}

TEST(writing, gives_shapes_and_keeps_all_64_bits)
{
    recorded_rank_t *recorded = simulate_team("world", UINT64_MAX, 2, 8);

    record(recorded, CALL(ALLGATHER, .count = 3), TUTTI_OK, 0);
    record(recorded, CALL(REDUCE, .count = 4, .root = 1), TUTTI_OK, 0);
    recorder_keep_counts(&recorded->recorder,
                         record(recorded, CALL(ALLGATHERV, .count = 11), TUTTI_OK, 0),
                         (size_t[]){0, 0, 5, 6});
    record(recorded, CALL(SEND, .root = 1, .detail = UINT64_MAX - 1), TUTTI_IN_PROGRESS, 0);
    write_files(recorded);

    const char *text = read_file(file_of(UINT64_MAX, 0));
    EXPECT_CONTAINS(text, "\"team\":\"ffffffffffffffff\"");
    EXPECT_CONTAINS(text, "\"tag\":[\"fffffffffffffffe\"]");
    EXPECT_CONTAINS(text, "[[3]],\"input_dtypes\":[\"float32\"],\"output_shapes\":[[6]]");
    EXPECT_CONTAINS(text, "[[4]],\"input_dtypes\":[\"float32\"],\"output_shapes\":[]");
    EXPECT_CONTAINS(text, "[[5]],\"input_dtypes\":[\"float32\"],\"output_shapes\":[[11]]");
    EXPECT_CONTAINS(text, "\"dst_counts\":[5,6]");
}

static atomic_bool enough;

static void *keep_calling(void *one)
{
    for (uint64_t number = 1; !enough; number++)
        record(one, CALL(ALLREDUCE, .count = number), TUTTI_OK, 0);
    return NULL;
}

TEST(writing, is_consistent_while_the_rank_runs_on)
{
    recorded_rank_t *one = simulate_team("world", 1, 1, 64);
    pthread_t thread;
    int torn = 0;

    EXPECT_EQUAL(pthread_create(&thread, NULL, keep_calling, one), 0);
    for (int i = 0; i < 50; i++) {
        torn += dump_write(scratch_directory(), &one->subject) != TUTTI_OK;

        json_t *file = json_load_file(file_of(1, 0), 0, NULL),
               *forms = json_object_get(file, "forms");
        json_int_t number =
            json_integer_value(json_object_get(json_object_get(file, "collectives"), "total"));
        for (size_t row = json_array_size(forms); row-- > 0; number--)
            torn +=
                json_integer_value(json_object_get(json_array_get(forms, row), "count")) != number;
        torn += !file;
        json_decref(file);
    }
    enough = true;
    pthread_join(thread, NULL);
    recorder_free(&one->recorder);
    EXPECT_EQUAL(torn, 0);
}

/* ---- Reading ---- */

TEST(reading, version_1_still_opens)
{
    outcome_t outcome = run_tutti("trace", SOURCE_DIR "/tests/faults/trace_version_1");

    EXPECT_EXIT(outcome, 1);
    EXPECT_TEXT(outcome.err, "");
    EXPECT_CONTAINS(outcome.out, "COLLECTIVE_OP_MISMATCH: at call #13");
    EXPECT_CONTAINS(outcome.out, "culprit: rank 1 ");
}

TEST(reading, an_empty_or_missing_folder_is_unusable)
{
    EXPECT_CONTAINS(trace_exits(2).err, "is empty");

    outcome_t outcome = run_tutti("trace", scratch_text("%s/none", scratch_directory()));
    EXPECT_EXIT(outcome, 2);
    EXPECT_CONTAINS(outcome.err, "none\": No such file");
    scratch_file("other.json", "{}");
    EXPECT_CONTAINS(trace_exits(2).err, "has no usable flight recorders");
}

TEST(reading, strangers_are_named_and_change_nothing)
{
    write_world("world", 1, 2);
    scratch_file("notes\033\xff.txt", "");
    scratch_file("other.json", "[1]");
    scratch_file("copy.json", read_file(file_of(1, 0)));
    scratch_file("tutti-0000000000000001-0.json.1f.tmp", "{");
    EXPECT_EQUAL(mkfifo(scratch_text("%s/pipe.json", scratch_directory()), 0600), 0);

    outcome_t outcome = trace_exits(0);
    EXPECT_CONTAINS(outcome.out, "2 ranks, 2 files");
    EXPECT_CONTAINS(outcome.err, "\"notes\\x1b\\xff.txt\": its name");
    EXPECT_CONTAINS(outcome.err, "\"other.json\": it is JSON, but no flight recorder");
    EXPECT_CONTAINS(outcome.err, "is of the same rank");
    EXPECT_CONTAINS(outcome.err, ".tmp\": it is a temporary file");
    EXPECT_CONTAINS(outcome.err, "\"pipe.json\": it is not a plain file");
}

TEST(reading, a_cut_off_file_is_named_and_the_rest_are_used)
{
    write_world("world", 1, 3);
    for (int length = 600; length >= 0; length -= 75) {
        EXPECT_EQUAL(truncate(file_of(1, 1), length), 0);

        outcome_t outcome = trace_exits(1);
        EXPECT_CONTAINS(outcome.err,
                        length ? "-1.json\": it is cut off" : "-1.json\": it is empty");
        EXPECT_CONTAINS(outcome.out, "MISSING_FILE: rank 1 ");
        EXPECT_LACKS(outcome.out, "culprit");
    }
}

TEST(reading, a_newer_version_is_refused_but_new_keys_are_not)
{
    write_world("world", 1, 1);
    edit_file(file_of(1, 0), "\"call\":\"allreduce\"", "\"later\":[1],\"call\":\"allreduce\"");
    EXPECT_CONTAINS(trace_exits(0).out, "FULLY_MATCHED");
    write_world("newer", 2, 1);
    edit_file(file_of(2, 0), "\"version\":1", "\"version\":2");
    EXPECT_CONTAINS(trace_exits(2).err, "version 2 of the format");
}

TEST(reading, an_unknown_name_is_an_error)
{
    static const char *const edits[][3] = {
        {"\"call\":\"allreduce\"", "\"call\":\"shift\"", "no call \"shift\""},
        {"\"dtype\":\"float32\"", "\"dtype\":\"float33\"", "no datatype \"float33\""},
        {"_dtypes\":[\"float32\"", "_dtypes\":[\"real\"", "no datatype \"real\""},
        {"\"op\":\"sum\"", "\"op\":\"mulsum\"", "no op \"mulsum\""},
        {"\"op\":", "\"memory\":\"rocm\",\"op\":", "no memory type \"rocm\""},
    };

    for (size_t i = 0; i < sizeof edits / sizeof *edits; i++) {
        write_world("world", 1, 2);
        edit_file(file_of(1, 1), edits[i][0], edits[i][1]);
        EXPECT_CONTAINS(trace_exits(2).err, edits[i][2]);
    }
}

TEST(reading, two_jobs_are_told_apart)
{
    write_world("older", 2, 2);
    write_world("newer", 1, 3);

    const char *out = trace_exits(0).out;
    EXPECT_CONTAINS(out, "files of 2 jobs");
    EXPECT_CONTAINS(out, "team \"older\": 2 ranks, 2 files");
    EXPECT_CONTAINS(strstr(out, "older"), "team \"newer\": 3 ranks, 3 files");
}

TEST(reading, a_byte_order_mark_and_crlf_do_not_matter)
{
    write_world("world", 1, 1);

    const char *clean = trace_exits(0).out;
    edit_file(file_of(1, 0), "{", "\xef\xbb\xbf{\r\n  ");
    edit_file(file_of(1, 0), "}\n", "\r\n}\r\n");
    EXPECT_TEXT(trace_exits(0).out, clean);
}

TEST(reading, a_name_stays_text)
{
    write_world("\033[2J%s\n\xc2\x9b\xe2\x80\xae\xc3\xa9", 1, 1);
    write_world("\xff\x9b\033", 2, 1);

    const char *out = trace_exits(0).out;
    EXPECT_CONTAINS(out, "\"\\x1b[2J%s\\x0a\\xc2\\x9b\\xe2\\x80\\xae\xc3\xa9\"");
    EXPECT_CONTAINS(out, "\"\\xff\\x9b\\x1b\"");
}

TEST(reading, wrong_values_are_refused_by_name)
{
    static const char *const edits[][3] = {
        {"\"size\":1", "\"size\":4000000000000", "\"size\""},
        {"\"rank\":0", "\"rank\":1", "\"rank\""},
        {"\"name\":\"world\"", "\"name\":7", "\"name\""},
        {"\"time\":\"", "\"time\":\"9999", "\"time\""},
        {"\"total\":3", "\"total\":9223372036854775807", "\"total\""},
        {"\"total\":3", "\"total\":2", "\"total\""},
        {"\"form\":[0", "\"form\":[99", "\"form\""},
        {"\"start\":[", "\"start\":[1,", "\"start\""},
        {"\"peer\":[0,0]", "\"peer\":[-1,0]", "\"peer\""},
        {"\"sent\":[1]", "\"sent\":{}", "\"sent\""},
        {"\"forms\":[", "\"forms\":[],\"unused\":[", "\"form\""},
        {"\"count\":8", "\"count\":\"8\"", "\"forms\""},
        {"\"count\":8", "\"count\":8,\"src_counts\":[1,2]", "a count for each rank"},
        {"\"occasion\":\"", "\"occasion\":\"x", "\"occasion\""},
        {"\"call\":\"allreduce\"", "\"call\":\"send\"", "collectives alone"},
        {"\"call\":\"send\"", "\"call\":\"bcast\"", "sends and receives alone"},
        {"\"tag\":[0", "\"tag\":[\"none\"", "\"tag\""},
        {"\"messages\":", "\"messages\":null,\"unused\":", "damaged"},
    };

    for (size_t i = 0; i < sizeof edits / sizeof *edits; i++) {
        write_world("world", 1, 1);
        edit_file(file_of(1, 0), edits[i][0], edits[i][1]);
        EXPECT_CONTAINS(trace_exits(2).err, edits[i][2]);
    }
}

TEST(reading, huge_numbers_and_depths_cost_nothing)
{
    write_world("world", 1, 2);
    edit_file(file_of(1, 0), "\"total\":3", "\"total\":1000000000000000000");
    for (int rank = 0; rank < 2; rank++)
        edit_file(file_of(1, rank), "\"size\":2", "\"size\":131072");
    scratch_file("deep.json", repeated("[", 1000000));
    scratch_file("wide.json", scratch_text("[%s{}]", repeated("{},", 2000000)));

    outcome_t outcome = trace_exits(1);
    EXPECT_CONTAINS(outcome.out, "MISSING_FILE: ranks 2-131071 ");
    EXPECT_CONTAINS(outcome.err, "maximum parsing depth");
    EXPECT_CONTAINS(outcome.err, "\"wide.json\": it is too large");
}

TEST(options, nonsense_is_refused)
{
    EXPECT_EXIT(run_tutti("trace"), 2);
    EXPECT_CONTAINS(run_tutti("trace", "--json", ".").err, "go with --pid");
    EXPECT_CONTAINS(run_tutti("trace", "--pid", "12x").err, "not \"12x\"");
    EXPECT_CONTAINS(run_tutti("trace", "--pid", "1", "--timeout", "nan").err, "not \"nan\"");
}
