/* Names, paths and command lines as people type them. */
#include <limits.h>
#include <pwd.h>
#include <sys/stat.h>
#include <tutti/spelling.h>
#include <unistd.h>

#include "unit/selecting.h"

#define run_at_home(...)                                                                           \
    run_command(STRINGS(TUTTI_COMMAND, __VA_ARGS__),                                               \
                .environment = STRINGS(scratch_text("HOME=%s", scratch_directory())))

static bool is_at_home(const char *name)
{
    return access(scratch_text("%s/%s", scratch_directory(), name), F_OK) == 0;
}

/* The names of all collectives, datatypes and ops that `typed` matches. */
static const char *meanings(const char *typed)
{
    const char *found = "";

    for (int i = 0; tutti_dtype_name(i); i++) {
        const char *names[] = {tutti_dtype_name(i), tutti_collective_name(i), tutti_op_name(i)};

        for (size_t kind = 0; kind < COUNT_OF(names); kind++)
            if (tutti_name_matches(typed, strlen(typed), names[kind]))
                found = scratch_text("%s%s", found, names[kind]);
    }
    return found;
}

TEST(typing, a_name_has_one_meaning_or_none)
{
    static const char *const cases[][2] = {{"all_reduce", "allreduce"},
                                           {"All-Gather", "allgather"},
                                           {"all_gather_v", "allgatherv"},
                                           {"reducescatter", "reduce_scatter"},
                                           {"broadcast", "bcast"},
                                           {"all_to_all", "alltoall"},
                                           {"all_to_all_single", "alltoall"},
                                           {"all_reduce_perf", "allreduce"},
                                           {"MPI_Bcast", "bcast"},
                                           {"ncclAllReduce", "allreduce"},
                                           {"bf16", "bfloat16"},
                                           {"FP16", "float16"},
                                           {"torch.half", "float16"},
                                           {"float", "float32"},
                                           {"fp32", "float32"},
                                           {"double", "float64"},
                                           {"float8_e4m3fn", "float8_e4m3"},
                                           {"mean", "avg"},
                                           {"MPI_DOUBLE_INT", "float64_int32"},
                                           {"2int", "int32_int32"},
                                           {"MPI_SHORT_INT", "int16_int32"},
                                           {"MPI_MAXLOC", "maxloc"},
                                           {"fp8", ""},
                                           {"i8", ""},
                                           {"", ""},
                                           {"nccl", ""},
                                           {"float3", ""},
                                           {"half,fp16", ""}};

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        EXPECT_TEXT(meanings(cases[i][0]), cases[i][1]);
    for (int i = 0; tutti_dtype_name(i); i++)
        EXPECT_TEXT(meanings(tutti_dtype_name(i)), tutti_dtype_name(i));
}

TEST(typing, rules_and_commands_take_other_libraries_names)
{
    EXPECT_TEXT(chosen(ALLREDUCE, 8, .tune = "all_reduce:@ring"), "ring");
    EXPECT_TEXT(chosen(BCAST, 8, .tune = "Broadcast:cpu:@scatter_allgather"), "scatter_allgather");
    EXPECT_TEXT(chosen(ALLTOALL, 8, .setting = "tuned_choices=all_to_all:@pairwise"), "pairwise");
    EXPECT_CONTAINS(run_tutti("explain", "all_reduce", "-np", "4", "-b64k", "--dtype", "bf16").out,
                    "allreduce of 65536 bytes of bfloat16 on 4 ranks");
    EXPECT_CONTAINS(run_tutti("bench", "ReduceScatter", "-e", "8", "-d", "fp16", "--csv").out,
                    "\nreduce_scatter,1,8,4,float16,");
}

TEST(typing, run_takes_the_flags_of_other_launchers)
{
    static const char *const flags[] = {"-np", "--np", "-n", "--nproc-per-node"};

    for (size_t i = 0; i < COUNT_OF(flags); i++)
        EXPECT_TEXT(run_tutti("run", flags[i], "2", "echo", "-np").out, "-np\n-np\n");
    EXPECT_TEXT(run_tutti("run", "-n2", "echo").out, "\n\n");
}

TEST(typing, help_describes_each_command)
{
    static const char *const commands[] = {"run",   "bench", "tune",  "explain",
                                           "check", "info",  "trace", "version"};

    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        outcome_t help = run_tutti("help", commands[i]);

        EXPECT_EXIT(help, 0);
        EXPECT_CONTAINS(help.out, "usage: ");
        EXPECT_TEXT(help.out, run_tutti(commands[i], "--help").out);
    }
    EXPECT_EXIT(run_tutti("help", "benhc"), 2);
    EXPECT_TEXT(run_tutti("help", "help").out, run_tutti("help").out);
}

static void expand_paths(int rank, int size, void *argument)
{
    char path[PATH_MAX];
    setup_t *setup;

    (void)rank, (void)size, (void)argument;
    EXPECT_OK(tutti_path_expand("~root/a b*", path, sizeof path));
    EXPECT_TEXT(path, scratch_text("%s/a b*", getpwnam("root")->pw_dir));
    EXPECT_OK(tutti_path_expand("a/~", path, sizeof path));
    EXPECT_TEXT(path, "a/~");
    EXPECT_ERROR(tutti_path_expand("~", path, 2), TUTTI_ERR_INVALID, "too long");

    tutti_config_t config = {
        .size = sizeof config, .file = "~/my.cfg", .settings = STRINGS("component_path=~: ~/b:/c")};
    EXPECT_OK(setup_create(&config, &setup));
    EXPECT_TEXT(setup_core(setup)->trace_dir, scratch_text("%s/traces", getenv("HOME")));
    EXPECT_TEXT(setup_core(setup)->component_path,
                scratch_text("%s:%s/b:/c", getenv("HOME"), getenv("HOME")));
    EXPECT_TEXT(setup_core(setup)->host_id, "~");
    setup_release(setup);
    config.settings = STRINGS("trace_dir=~no-such-user/a");
    EXPECT_ERROR(setup_create(&config, &setup), TUTTI_ERR_CONFIG, "trace_dir");
    config.settings = STRINGS("component_path=/a:$HOME/b");
    EXPECT_ERROR(setup_create(&config, &setup), TUTTI_ERR_CONFIG, "component_path");
}

TEST(typing, a_tilde_is_the_home_folder_in_settings)
{
    scratch_file("my.cfg", "trace_dir = \"~/traces\"; host_id = \"~\";");
    run_ranks(1, expand_paths,
              .environment = STRINGS(scratch_text("HOME=%s", scratch_directory())));
}

TEST(typing, a_tilde_is_the_home_folder_in_arguments)
{
    EXPECT(chmod(scratch_file("program", "#!/bin/sh\necho ran\n"), 0700) == 0);
    EXPECT(symlink(SOURCE_DIR "/tests/faults/trace_version_1",
                   scratch_text("%s/traces", scratch_directory())) == 0);
    scratch_file("empty.so", "");
    EXPECT_TEXT(run_at_home("run", "-n", "1", "~/program").out, "ran\n");
    EXPECT_CONTAINS(run_at_home("check", "~/empty.so").err, "no ELF header");
    EXPECT_EXIT(run_at_home("bench", "bcast", "-e8", "--output_file=~/a.csv"), 0);
    EXPECT_EXIT(run_at_home("explain", "barrier", "-n2", "--svg=~/a.svg"), 0);
    EXPECT_EXIT(run_at_home("trace", "--timeline=~/a.json", "--torch=~/pickles", "~/traces"), 1);
    EXPECT_EXIT(
        run_at_home("run", "-n2", TUTTI_COMMAND, "tune", "barrier", "-t100ms", "--output=~/a.cfg"),
        0);
    EXPECT(is_at_home("a.csv") && is_at_home("a.svg") && is_at_home("a.json"));
    EXPECT(is_at_home("pickles/tutti_rank_0") && is_at_home("a.cfg"));
}
