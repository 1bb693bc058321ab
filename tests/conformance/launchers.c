/* A program joins the job of whatever launcher starts it. */
#include <unistd.h>

#include "bootstrap/derived.h"
#include "harness/harness.h"

#define MEMBER BUILD_DIR "/tests/conformance/member"

/* Runs ranks whose variables, in which $R is the rank, take the place of `tutti run`'s. */
static outcome_t imitate(const char *ranks, const char *variables)
{
    return run_tutti("run", "-n", ranks, "sh", "-c",
                     scratch_text("R=$TUTTI_RANK; unset TUTTI_RANK TUTTI_SIZE TUTTI_ROOT "
                                  "TUTTI_LAUNCHER; %s exec \"$0\"",
                                  variables),
                     (MEMBER));
}

static void expect_joined(outcome_t outcome, const char *out)
{
    EXPECT_EXIT(outcome, 0);
    EXPECT_TEXT(outcome.out, out);
}

TEST(launchers, tutti_run)
{
    expect_joined(run_tutti("run", "-n", "3", (MEMBER)), "joined 3\n");
}

static void exit_before_joining(const void *rank)
{
    outcome_t outcome = run_tutti("run", "-n", "3", "--keep-going", "sh", "-c",
                                  "[ $TUTTI_RANK = $1 ] || exec \"$0\"", (MEMBER), rank);
    const char *message =
        scratch_text("rank %s exited with status 0 before all ranks", (const char *)rank);

    EXPECT_EXIT(outcome, 1);
    EXPECT_CONTAINS(outcome.err, message);
    EXPECT_CONTAINS(strstr(outcome.err, message) + 1, message);
}

TEST_GENERATOR(add_early_exits)
{
    test_add(exit_before_joining, "0", "launchers.tutti_run_tells_of_a_root_that_exits");
    test_add(exit_before_joining, "2", "launchers.tutti_run_tells_of_a_rank_that_exits");
}

/* Stands for the framework's store: it holds the master's port, and must hear from nobody. */
static int hold_port(int *port)
{
    address_t address = {.kind = ADDRESS_IPV4, .bytes = {127, 0, 0, 1}, .port = (uint16_t)*port};
    listener_t listener = {0};
    bool bound = listener_bind(&listener, &address, NULL);

    *port = address.port;
    return bound ? listener.sockets[0] : -1;
}

static void imitate_framework(const void *variables)
{
    int port = 0, store = hold_port(&port);

    expect_joined(imitate("3", scratch_text("P=%d; %s", port, (const char *)variables)),
                  "joined 3\n");
    EXPECT(store >= 0 && accept(store, NULL, NULL) < 0);
    close(store);
}

TEST_GENERATOR(add_frameworks)
{
    static const char *const cases[][2] = {
        {"torchrun", "RANK=$R WORLD_SIZE=3 MASTER_ADDR=localhost MASTER_PORT=$P"},
        {"torchrun_on_one_host", "RANK=$R WORLD_SIZE=3 LOCAL_WORLD_SIZE=3 MASTER_ADDR=unused "
                                 "MASTER_PORT=$P"},
        {"torchrun_inside_srun", "RANK=$R WORLD_SIZE=' 3 ' MASTER_ADDR=127.0.0.1 MASTER_PORT=$P "
                                 "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1"},
        {"paddle", "PADDLE_TRAINER_ID=$R PADDLE_TRAINERS_NUM=3 PADDLE_MASTER=127.0.0.1:$P"},
        {"srun", "SLURM_PROCID=$R SLURM_STEP_NUM_TASKS=3 SLURM_JOB_ID=$P SLURM_STEP_ID=0 "
                 "SLURM_STEP_NODELIST='127.0.0.[1-2]'"},
        {"srun_on_scattered_nodes", "SLURM_PROCID=$R SLURM_STEP_NUM_TASKS=3 SLURM_JOB_ID=$P "
                                    "SLURM_STEP_ID=0 SLURM_STEP_NODELIST=\" 127.0.0.[$(seq -s, 1 2 "
                                    "999)] \""},
        {"srun_with_its_own_pmi", "SLURM_PROCID=$R SLURM_STEP_NUM_TASKS=3 SLURM_JOB_ID=$P "
                                  "SLURM_STEP_ID=1 SLURM_STEP_NODELIST=127.0.0.1 PMI_RANK=$R "
                                  "PMI_SIZE=3 PMI_FD=0"},
        {"flux_with_a_named_root", "FLUX_TASK_RANK=$R FLUX_JOB_SIZE=3 TUTTI_ROOT=@test-$P"},
        {"srun_with_a_named_root", "SLURM_PROCID=$R SLURM_STEP_NUM_TASKS=3 TUTTI_ROOT=@test-$P"},
    };

    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        test_add(imitate_framework, cases[i][1], "launchers.%s", cases[i][0]);
}

TEST(launchers, an_sbatch_script_is_one_rank)
{
    expect_joined(imitate("1", "SLURM_PROCID=0 SLURM_NTASKS=8 SLURM_JOB_ID=1"), "joined 1\n");
}

TEST(launchers, a_job_of_one_rank_needs_no_root)
{
    expect_joined(imitate("1", "FLUX_TASK_RANK=0 FLUX_JOB_SIZE=1"), "joined 1\n");
    expect_joined(imitate("1", "WORLD_SIZE=1"), "joined 1\n");
    expect_joined(imitate("1", "PALS_RANKID=1 TUTTI_RANK=0 TUTTI_SIZE=1"), "joined 1\n");
}

/* `tutti run` stands for the inner launcher: it has the outer one's variables, as do its ranks. */
static outcome_t nest(const char *outer, const char *ranks, const char *inner)
{
    const char *rank = scratch_text(
        "R=$TUTTI_RANK; unset TUTTI_RANK TUTTI_SIZE TUTTI_LAUNCHER; %s exec \"$0\"", inner);

    return run_command(STRINGS("sh", "-c", "exec env $1 \"$0\" run -n $2 sh -c \"$3\" \"$4\"",
                               TUTTI_COMMAND, outer, ranks, rank, (MEMBER)));
}

TEST(launchers, the_inner_of_two_decides)
{
    const char *srun = "SLURM_PROCID=$R SLURM_STEP_NUM_TASKS=3";

    expect_joined(nest("RANK=0 WORLD_SIZE=1", "3", srun), "joined 3\n");
    expect_joined(nest("RANK=1 WORLD_SIZE=2", "3", srun), "joined 3\n");
    expect_joined(nest("SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=4", "1", "RANK=0 WORLD_SIZE=1"),
                  "joined 1\n");
    EXPECT_CONTAINS(nest("RANK=0 WORLD_SIZE=1", "1", "PALS_RANKID=0").err, "PALS_RANKID=0 says");
    EXPECT_CONTAINS(nest("SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1", "1", "RANK=1").err,
                    "RANK=1 says");
    expect_joined(nest("RANK=1", "1", "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1"), "joined 1\n");
}

/* Of the agent's two ranks, one has the rank that `tutti run` gave the agent. */
TEST(launchers, torchrun_decides_inside_a_tutti_run_of_its_size)
{
    const char *agent = "export TORCHELASTIC_RUN_ID=$TUTTI_ROOT$TUTTI_RANK MASTER_ADDR=unused "
                        "MASTER_PORT=1 WORLD_SIZE=2 LOCAL_WORLD_SIZE=2; "
                        "[ $TUTTI_RANK = 0 ] || exit 0; RANK=1 \"$0\" & RANK=0 \"$0\" && wait $!";

    expect_joined(run_tutti("run", "-n", "2", "sh", "-c", agent, (MEMBER)), "joined 2\n");
    expect_joined(run_tutti("run", "-n", "2", "sh", "-c",
                            "RANK=$TUTTI_RANK WORLD_SIZE=2 \"$0\"; :", (MEMBER)),
                  "joined 2\n");
}

/* As where each host has a `tutti run` of its own, which draws a token for its own job. */
TEST(launchers, a_job_may_span_several_of_tutti_run)
{
    const char *agents =
        "unset TUTTI_TOKEN; export LOCAL_WORLD_SIZE=2 MASTER_ADDR=unused MASTER_PORT=1 "
        "TORCHELASTIC_RUN_ID=$1; agent() { \"$0\" run -n 1 sh -c \"RANK=$1 WORLD_SIZE=2 $2; :\"; "
        "}; "
        "agent 1 \"$2\" & agent 0 \"$2\" && wait $!";

    expect_joined(
        run_command(STRINGS("sh", "-c", agents, TUTTI_COMMAND, scratch_directory(), (MEMBER))),
        "joined 2\n");
}

/* As under srun, where nothing shows that RANK is the outer launcher's. */
TEST(launchers, name_variables_that_may_be_left_over_when_nobody_comes)
{
    outcome_t outcome = imitate("1", "RANK=0 WORLD_SIZE=2 LOCAL_WORLD_SIZE=2 MASTER_ADDR=unused "
                                     "MASTER_PORT=1 TUTTI_JOB=$$ TUTTI_TIMEOUT=50ms SLURM_PROCID=1 "
                                     "SLURM_STEP_NUM_TASKS=2");

    EXPECT_CONTAINS(outcome.err, "never joined");
    EXPECT_CONTAINS(outcome.err, "RANK=0 and WORLD_SIZE=2 disagree with SLURM_PROCID=1");
}

TEST(launchers, refuse_bad_variables)
{
    static const char *const cases[][2] = {
        {"RANK=0 WORLD_SIZE=2", "MASTER_ADDR must be"},
        {"RANK=x WORLD_SIZE=2", "RANK=x"},
        {"RANK=2 WORLD_SIZE=2", "RANK is 2, but WORLD_SIZE is 2"},
        {"RANK=0 WORLD_SIZE=4294967298", "up to 131072"},
        {"PADDLE_TRAINER_ID=0 PADDLE_TRAINERS_NUM=2 PADDLE_MASTER=x", "host:port"},
        {"PMI_RANK=0 PMI_SIZE=2 PMI_FD=0", "PMI_FD names no open socket"},
        {"PMI_RANK=0 PMI_SIZE=2 MPI_LOCALNRANKS=1 SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=2",
         "PMI_FD names no open socket"},
        {"SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=2", "SLURM_STEP_NODELIST"},
        {"SLURM_PROCID=1 SLURM_NTASKS=2", "SLURM_PROCID=1 says"},
        {"FLUX_TASK_RANK=0 FLUX_JOB_SIZE=2", "not where rank 0 is; set TUTTI_ROOT"},
        {"JSM_NAMESPACE_RANK=1 JSM_NAMESPACE_SIZE=2", "JSM_NAMESPACE_RANK=1 says"},
        {"PALS_RANKID=0", "not of how many ranks; set TUTTI_RANK, TUTTI_SIZE and TUTTI_ROOT"},
        {"PMI_ID=0 PMI_PORT=localhost:1", "PMI_ID=0 says"},
        {"RANK=0", "RANK=0 says"},
        {"WORLD_SIZE=2", "not as which rank"},
        {"RANK=0 WORLD_SIZE=1 OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=2",
         "unset RANK and WORLD_SIZE to join those"},
        {"RANK=0 WORLD_SIZE=1 FLUX_TASK_RANK=1", "FLUX_TASK_RANK=1 makes it one of several"},
        {"RANK=1 WORLD_SIZE=2 SLURM_PROCID=2 SLURM_STEP_NUM_TASKS=4",
         "RANK=1 and WORLD_SIZE=2 disagree with SLURM_PROCID=2 and SLURM_STEP_NUM_TASKS=4, so "
         "unset"},
        {"MP_CHILD=1", "MP_CHILD=1 says"},
        {"RANK=0 WORLD_SIZE=1 PALS_RANKID=1", "PALS_RANKID=1 makes it one of several"},
    };

    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        outcome_t outcome = imitate("1", cases[i][0]);

        EXPECT_CONTAINS(outcome.err, "TUTTI_ERR_CONFIG");
        EXPECT_CONTAINS(outcome.err, cases[i][1]);
    }
}

static void expect_refusal(int rank, int size, void *text)
{
    (void)rank, (void)size;
    EXPECT_ERROR(tutti_init(NULL), TUTTI_ERR_CONFIG, text);
}

/* A forked rank's variables are not in /proc, like those of a process that cannot read it or has
 * written its title over them. */
TEST(launchers, count_though_proc_does_not_show_them)
{
    run_ranks(1, expect_refusal, "PALS_RANKID=0 says",
              STRINGS("TUTTI_RANK", "TUTTI_SIZE", "TUTTI_ROOT", "PALS_RANKID=0"));
    run_ranks(
        1, expect_refusal, "unset RANK and WORLD_SIZE",
        STRINGS("TUTTI_RANK", "TUTTI_SIZE", "TUTTI_ROOT", "RANK=0", "WORLD_SIZE=1", "PMIX_RANK=1"));
    run_ranks(1, expect_refusal, "or TUTTI_LAUNCHER to run alone",
              STRINGS("TUTTI_ROOT=@a", "TUTTI_LAUNCHER=@a-exits", "PMI_RANK=0", "PMI_SIZE=2"));
}

static void join_past_a_taken_port(int rank, int size, void *job)
{
    join_options_t options = {.deadline = deadline_after(40 * SECOND)};
    exchange_t *exchange;

    EXPECT_OK(join_derived(&(job_member_t){&options, .rank = rank, .size = size}, "127.0.0.1", job,
                           0, &exchange));
    exchange->close(exchange);
}

/* A joiner that has no time says which port it tried first; a silent server then takes that. */
TEST(launchers, a_derived_root_moves_off_a_taken_port)
{
    char *job = scratch_text("job %d", getpid());
    exchange_t *exchange;

    EXPECT_ERROR(join_derived(&(job_member_t){&(join_options_t){0}, .rank = 1, .size = 2},
                              "127.0.0.1", job, 0, &exchange),
                 TUTTI_ERR_TIMEOUT, "127.0.0.1:");
    int port = (int)strtol(strstr(tutti_last_error(), ".1:") + 3, NULL, 10),
        taken = hold_port(&port);

    run_ranks(2, join_past_a_taken_port, job);
    close(taken);
}

/* ---- The real mpiruns, kept to loopback ---- */

/* `before` and `after` are words to either side of mpirun and its flags. */
static outcome_t mpirun_between(const char *before, const char *flavour, const char *after,
                                const char *program, const char *word, const char *variable)
{
    const char *launcher = scratch_text("mpirun.%s", flavour);
    const char *flags = strcmp(flavour, "mpich") == 0
                            ? "-hosts 127.0.0.1 -iface lo"
                            : "--allow-run-as-root --oversubscribe --mca oob_tcp_if_include lo "
                              "--mca pml ob1 --mca btl self,vader";

    if (run_command(STRINGS("sh", "-c", "command -v $0", launcher)).status != 0)
        test_skip("%s is not installed", launcher);
    return run_command(
        STRINGS("sh", "-c", scratch_text("exec %s $0 $1 -n 3 %s \"$2\" $3", before, after),
                launcher, flags, program, word),
        .environment = STRINGS("UCX_TLS=self,sm", "ASAN_OPTIONS=detect_leaks=0", variable));
}

static outcome_t mpirun(const char *flavour, const char *program, const char *word,
                        const char *variable)
{
    return mpirun_between("", flavour, "", program, word, variable);
}

static const char *compile(const char *flavour, const char *source)
{
    const char *compiler = scratch_text("mpicc.%s", flavour);
    const char *program = scratch_text("%s/program", scratch_directory());

    if (SANITIZED)
        test_skip("MPI is not built with the sanitizers");
    if (run_command(STRINGS("sh", "-c", "$0 -E -include mpi.h -xc /dev/null", compiler)).status !=
        0)
        test_skip("%s is not installed", compiler);
    EXPECT_EXIT(run_command(STRINGS(compiler, "-DWITH_MPI", source, "-o", program,
                                    ("-I" SOURCE_DIR "/runtime/include"), ("-L" BUILD_DIR "/.libs"),
                                    ("-Wl,-rpath," BUILD_DIR "/.libs"), "-ltutti")),
                0);
    return program;
}

static void on_one_host(const void *flavour)
{
    expect_joined(mpirun(flavour, MEMBER, "", NULL), "joined 3\n");
}

static void over_tcp(const void *flavour)
{
    if (strcmp(flavour, "openmpi") == 0 && !store_has_pmix())
        test_skip("this build has no PMIx");
    expect_joined(mpirun(flavour, MEMBER, "", "TUTTI_IFACE=lo"), "joined 3\n");
}

static void leaving_the_process_alone(const void *flavour)
{
    outcome_t outcome =
        mpirun(flavour, BUILD_DIR "/tests/conformance/witness", "", "TUTTI_IFACE=lo");

    EXPECT_EXIT(outcome, 0);
    EXPECT_CONTAINS(outcome.out, "tl_shm.so");
    EXPECT_THAT(!strstr(outcome.out, "changed"), "%s", outcome.out);
}

static void beside_mpi(const void *flavour)
{
    const char *program = compile(flavour, SOURCE_DIR "/tests/conformance/member.c");

    expect_joined(mpirun(flavour, program, "0", NULL), "joined 3\n");
    expect_joined(mpirun(flavour, program, "1", NULL), "joined 3\n");
}

static void embedded_in_mpi(const void *flavour)
{
    expect_joined(mpirun(flavour, compile(flavour, SOURCE_DIR "/contrib/examples/mpi.c"), "", NULL),
                  "the ranks add up to 3 by Tutti, and to 3 by MPI\n");
}

static void inside_another_launcher(const void *flavour)
{
    expect_joined(mpirun_between("env RANK=0 WORLD_SIZE=1", flavour, "", MEMBER, "", NULL),
                  "joined 3\n");
    expect_joined(mpirun_between("env RANK=0 WORLD_SIZE=3", flavour, "", MEMBER, "", NULL),
                  "joined 3\n");
    expect_joined(
        mpirun_between(scratch_text("'%s' run -n 1", TUTTI_COMMAND), flavour, "", MEMBER, "", NULL),
        "joined 3\n");
}

static void alone_after_mpi_init(const void *flavour)
{
    expect_joined(
        run_command(STRINGS(compile(flavour, SOURCE_DIR "/tests/conformance/member.c"), "0"),
                    .environment = STRINGS("UCX_TLS=self,sm", "OMPI_MCA_pml=ob1",
                                           "OMPI_MCA_btl=self", "OMPI_MCA_oob_tcp_if_include=lo")),
        "joined 1\n");
}

TEST(openmpi, stands_for_a_launcher_that_speaks_only_pmix)
{
    if (!store_has_pmix())
        test_skip("this build has no PMIx");
    expect_joined(mpirun_between("", "openmpi",
                                 "env -u OMPI_COMM_WORLD_RANK -u OMPI_COMM_WORLD_SIZE", MEMBER, "",
                                 NULL),
                  "joined 3\n");
}

TEST(mpich, is_refused_where_it_serves_a_port)
{
    EXPECT_CONTAINS(mpirun_between("", "mpich", "-pmi-port", MEMBER, "", NULL).err, "PMI_ID=");
}

TEST_GENERATOR(add_mpiruns)
{
    static const char *const flavours[] = {"openmpi", "mpich"};

    for (size_t i = 0; i < sizeof flavours / sizeof *flavours; i++) {
        test_add(on_one_host, flavours[i], "%s.starts_a_job", flavours[i]);
        test_add(over_tcp, flavours[i], "%s.carries_a_tcp_address", flavours[i]);
        test_add(leaving_the_process_alone, flavours[i], "%s.leaves_the_environment_alone",
                 flavours[i]);
        test_add(beside_mpi, flavours[i], "%s.serves_mpi_and_tutti_in_either_order", flavours[i]);
        test_add(inside_another_launcher, flavours[i], "%s.runs_inside_another_launcher",
                 flavours[i]);
        test_add(alone_after_mpi_init, flavours[i], "%s.leaves_a_process_without_mpirun_alone",
                 flavours[i]);
        test_add(embedded_in_mpi, flavours[i], "%s.runs_the_example", flavours[i]);
    }
}
