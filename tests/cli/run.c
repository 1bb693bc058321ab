/* `tutti run`, on shell scripts. */
#include <errno.h>
#include <signal.h>

#include "../../contrib/cli/run/run.h"
#include "harness/harness.h"

#define run_script(ranks, script) run_tutti("run", "-n", ranks, "sh", "-c", script)

/* A shell in which "$0" is the command and "$1" a scratch folder. */
static outcome_t shell(const char *script)
{
    return run_command(STRINGS("sh", "-c", script, TUTTI_COMMAND, scratch_directory()));
}

TEST(run, numbers_ranks_and_deals_out_hosts_in_blocks)
{
    EXPECT_TEXT(shell("\"$0\" run -n 5 --hosts 2 sh -c "
                      "'echo $TUTTI_RANK/$TUTTI_SIZE $TUTTI_HOST_ID' | sort")
                    .out,
                "0/5 host0\n1/5 host0\n2/5 host0\n3/5 host1\n4/5 host1\n");
}

TEST(run, gives_each_job_its_own_token)
{
    const char *first = run_script("1", "echo $TUTTI_TOKEN").out;

    EXPECT_EQUAL(strlen(first), 49);
    EXPECT(strcmp(first, run_script("1", "echo $TUTTI_TOKEN").out) != 0);
}

TEST(run, keeps_the_users_token_but_not_that_of_an_outer_run)
{
    const char *nested =
        run_tutti("run", "-n", "1", "sh", "-c",
                  "echo $TUTTI_TOKEN; \"$0\" run -n 1 printenv TUTTI_TOKEN", TUTTI_COMMAND)
            .out;

    EXPECT(strlen(nested) == 98 && strncmp(nested, nested + 49, 49) != 0);
    setenv("TUTTI_TOKEN", "mine", 1);
    EXPECT_TEXT(run_script("1", "echo $TUTTI_TOKEN").out, "mine\n");
}

TEST(run, keeps_long_lines_whole)
{
    EXPECT_TEXT(shell("\"$0\" run -n 3 sh -c 'for i in 1 2; do head -c 300000 /dev/zero | "
                      "tr \"\\0\" $TUTTI_RANK; echo; done' | tr -s 012 | sort")
                    .out,
                "0\n0\n1\n1\n2\n2\n");
}

TEST(run, keeps_streams_apart_and_unfinished_lines_too)
{
    outcome_t outcome = run_script("2", "printf out; echo err >&2");

    EXPECT_TEXT(outcome.out, "out\nout");
    EXPECT_TEXT(outcome.err, "err\nerr\n");
    EXPECT_TEXT(shell("\"$0\" run -n 2 sh -c 'printf x >&$((TUTTI_RANK + 1))' 2>&1").out, "x\nx");
}

TEST(run, tags_each_line_with_its_rank)
{
    const char *script = "[ $TUTTI_RANK = 0 ] && exit; printf 'a\\n\\nb'; echo e >&2; sleep 0.05; "
                         "printf 'c\\nd'; exit 3";
    outcome_t outcome = run_tutti("run", "-n", "2", "--tag", "sh", "-c", script);

    EXPECT_TEXT(outcome.out, "[1] a\n[1] \n[1] bc\n[1] d");
    EXPECT_TEXT(outcome.err, "[1] e\ntutti run: rank 1 exited with status 3\n");
    EXPECT_TEXT(shell("\"$0\" run -n 2 --tag sh -c 'printf o; printf e >&2' 2>&1 | sort").out,
                "[0] e\n[0] o\n[1] e\n[1] o\n");
    EXPECT_TEXT(shell("\"$0\" run -n 2 --tag seq 50000 | cut -c1-4 | sort | uniq -c | xargs").out,
                "50000 [0] 50000 [1]\n");
}

/* The line is longer than the launcher holds, so it goes out in parts. */
TEST(run, tags_a_long_line_once)
{
    EXPECT_TEXT(shell("\"$0\" run -n 1 --tag sh -c 'head -c 17000000 /dev/zero; echo; echo next' | "
                      "tr -s '\\0' x")
                    .out,
                "[0] x\n[0] next\n");
}

TEST(run, gives_its_input_to_rank_0)
{
    outcome_t outcome =
        run_command(STRINGS(TUTTI_COMMAND, "run", "-n", "3", "sh", "-c", "sed s/^/$TUTTI_RANK/"),
                    .input = "x\n");

    EXPECT_TEXT(outcome.out, "0x\n");
}

TEST(run, copes_with_closed_streams)
{
    outcome_t outcome = shell("\"$0\" run -n 2 yes | head -1");

    EXPECT_TEXT(outcome.out, "y\n");
    EXPECT_EXIT(shell("\"$0\" run -n 2 echo lost <&- >&- 2>&-"), 0);
    outcome = shell("\"$0\" run -n 1 echo lost >/dev/full");
    EXPECT_EXIT(outcome, 1);
    EXPECT_CONTAINS(outcome.err, "No space left");
}

TEST(run, stops_the_rest_and_exits_as_the_first_failure)
{
    outcome_t outcome = run_script("3", "[ $TUTTI_RANK = 1 ] && exit 7; exec sleep 1000");

    EXPECT_EXIT(outcome, 7);
    EXPECT_TEXT(outcome.err, "tutti run: rank 1 exited with status 7\n");
    outcome = run_script("1", "kill -KILL $$");
    EXPECT_EXIT(outcome, 128 + SIGKILL);
    EXPECT_CONTAINS(outcome.err, "rank 0 was killed by signal 9");
}

TEST(run, keeps_going_when_asked)
{
    outcome_t outcome = run_tutti("run", "-n", "2", "--keep-going", "sh", "-c",
                                  "[ $TUTTI_RANK = 1 ] && exit 7; sleep 1.3; echo alive");

    EXPECT_EXIT(outcome, 7);
    EXPECT_TEXT(outcome.out, "alive\n");
}

TEST(run, says_once_that_a_program_cannot_run)
{
    outcome_t outcome = run_tutti("run", "-n", "4", "/no/such/program");

    EXPECT_EXIT(outcome, 127);
    EXPECT_TEXT(outcome.err,
                "tutti run: cannot run \"/no/such/program\": No such file or directory\n");
    EXPECT_EXIT(run_tutti("run", "-n", "2", scratch_file("plain", "")), 126);
}

TEST(run, refuses_bad_command_lines)
{
    static const char *const counts[] = {"0", "-1", "4097", "2x", "", "99999999999999999999"};

    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++) {
        outcome_t outcome = run_tutti("run", "-n", counts[i], "true");

        EXPECT_EXIT(outcome, 2);
        EXPECT_CONTAINS(outcome.err, "from 1 to 4096");
    }
    EXPECT_CONTAINS(run_tutti("run", "true").err, "-n is missing");
    EXPECT_CONTAINS(run_tutti("run", "-n", "2").err, "the program is missing");
    EXPECT_CONTAINS(run_tutti("run", "-n", "2", "--hosts", "3", "true").err, "--hosts 3");
    EXPECT_CONTAINS(run_tutti("run", "-n", "2", "--bind", "x", "true").err, "cores or none");
}

/* Each rank starts a process in a session of its own; once all four have noted their pids, the
 * launcher gets the signal. The script ends only when none of the four is left. */
static void signal_launcher(const void *name)
{
    outcome_t outcome = shell(scratch_text(
        "cd \"$1\"; : >pids; \"$0\" run -n 2 sh -c "
        "'setsid sleep 1000 & echo $! >>pids; echo $$ >>pids; trap \"exit\" INT; wait' & "
        "until [ $(wc -l <pids) = 4 ]; do sleep 0.01; done; kill -%s $!; wait $!; echo $?; "
        "for pid in $(cat pids); do while kill -0 $pid; do sleep 0.01; done; done",
        (const char *)name));

    EXPECT_EXIT(outcome, 0);
    EXPECT_TEXT(outcome.out, scratch_text("%ld\n", 128 + strtol(name, NULL, 10)));
}

TEST_GENERATOR(add_signals)
{
    test_add(signal_launcher, "2", "run.leaves_no_process_after_sigint");
    test_add(signal_launcher, "9", "run.leaves_no_process_after_sigkill");
    test_add(signal_launcher, "15", "run.leaves_no_process_after_sigterm");
}

TEST(run, leaves_no_process_after_success)
{
    outcome_t outcome = run_script("1", "sleep 1000 & echo $!");

    EXPECT_EXIT(outcome, 0);
    EXPECT(kill((pid_t)strtol(outcome.out, NULL, 10), 0) != 0 && errno == ESRCH);
}

TEST(run, outgrows_a_soft_limit_on_descriptors)
{
    EXPECT_TEXT(shell("ulimit -Sn 64; \"$0\" run -n 200 sh -c 'ulimit -Sn' | grep -cx 64").out,
                "200\n");
    EXPECT_CONTAINS(shell("ulimit -n 64; \"$0\" run -n 200 true").err, "ulimit -Hn");
}

TEST(run, pins_ranks_unless_told_not_to)
{
    static cores_t cores;
    const char *count = "\"$0\" run -n 2 %s grep Cpus_allowed: /proc/self/status | uniq | wc -l";

    cores_read(&cores);
    if (cores.cpu_count < 2)
        test_skip("it takes two CPUs");
    EXPECT_TEXT(shell(scratch_text(count, "")).out, "2\n");
    EXPECT_TEXT(shell(scratch_text(count, "--bind none")).out, "1\n");
}

/* A rank's CPUs, as bits, on 4 cores whose second hyperthreads are CPUs 4 to 7. */
static unsigned share_of(int rank, int size)
{
    static const cores_t cores = {8, 4, {0, 4, 1, 5, 2, 6, 3, 7}, {0, 2, 4, 6, 8}};
    cpu_mask_t share;
    unsigned bits = 0;

    if (cores_share(&cores, rank, size, &share))
        for (int cpu = 0; cpu < cores.cpu_count; cpu++)
            bits |= (unsigned)CPU_ISSET(cpu, share.sets) << cpu;
    return bits;
}

TEST(run, shares_out_whole_cores_before_hyperthreads)
{
    EXPECT_EQUAL(share_of(0, 1), 0xff);
    EXPECT_EQUAL(share_of(1, 2), 0xcc);
    EXPECT_EQUAL(share_of(2, 3), 0x44);
    EXPECT_EQUAL(share_of(1, 8), 0x10);
}

TEST(run, pins_more_ranks_than_cpus_only_where_each_gets_as_many)
{
    EXPECT_EQUAL(share_of(0, 9), 0);
    EXPECT_EQUAL(share_of(0, 20), 0);
    for (int rank = 0; rank < 24; rank++)
        EXPECT_EQUAL(share_of(rank, 24), share_of(rank % 8, 8));
}
