/* The ways in which a program comes to its MPI, or to none. */
#include "mpi/mpirun.h"

#define ONE_SUM "{\"allreduce\":1}"

static void serves_fortran(flavour_t *flavour, const void *binding)
{
    const char *program =
        compile(flavour->fortran_compiler, "fortran",
                scratch_text("-D%s -w -fallow-argument-mismatch \"$here/loading/fortran.F90\"",
                             (const char *)binding));

    EXPECT_EXIT(mpirun(flavour, 3, program, "", NULL), 0);
    expect_statistics(3, "{\"allreduce\":4,\"barrier\":1,\"bcast\":1,\"gatherv\":1,\"scan\":1}",
                      "{\"ibarrier\":1}");
}

TEST_GENERATOR(for_each_binding)
{
    add_for_each_mpi(serves_fortran, "WITH_MPIF_H", "serves_fortran/mpif_h");
    add_for_each_mpi(serves_fortran, "WITH_MPI", "serves_fortran/mpi");
    add_for_each_mpi(serves_fortran, "WITH_MPI_F08", "serves_fortran/mpi_f08");
}

static const char *loader(void)
{
    return compile("cc", "loader", "\"$here/loading/loader.c\"");
}

static const char *user_of_unknown_mpi(const char *name)
{
    const char *library = compile("cc", "libodd.so", "-shared -fPIC \"$here/loading/unknown.c\"");

    return compile("cc", name,
                   scratch_text("-shared -fPIC -DUSER \"$here/loading/unknown.c\" %s", library));
}

/* As mpi4py does: late, with RTLD_LOCAL, and by the large-count forms if anything defines them. A
 * solver may bring a serial MPI of its own, before or after. */
MPI_TEST(finds_an_mpi_that_is_loaded_late)
{
    const char *module =
        compile(flavour->compiler, "module.so", "-shared -fPIC \"$here/loading/module.c\"");
    const char *modules = scratch_text("%s %s %s", user_of_unknown_mpi("first.so"), module,
                                       user_of_unknown_mpi("last.so"));

    EXPECT_EXIT(mpirun(flavour, 3, loader(), modules, NULL), 0);
    expect_statistics(3, ONE_SUM, "{\"allgatherv\":1,\"allreduce\":1,\"gatherv\":1}");
}

static void leaves_a_tool_its_calls(flavour_t *flavour, bool is_shared)
{
    const char *tool = "\"$here/loading/tool.c\"";

    if (is_shared)
        tool = compile(flavour->compiler, "tool.so", scratch_text("-shared -fPIC %s", tool));

    const char *program =
        compile(flavour->compiler, "profiled", scratch_text("\"$here/loading/sum.c\" %s", tool));
    outcome_t job = mpirun(flavour, 2, program, "", NULL);

    EXPECT_EXIT(job, 0);
    EXPECT_CONTAINS(job.out, "the tool saw an allreduce");
    expect_statistics(2, ONE_SUM, "{}");
}

MPI_TEST(serves_behind_a_profiling_tool_in_the_program)
{
    leaves_a_tool_its_calls(flavour, false);
}

MPI_TEST(serves_behind_a_profiling_tool_in_a_library)
{
    leaves_a_tool_its_calls(flavour, true);
}

static void skip_with_tsan(void)
{
#ifdef __SANITIZE_THREAD__
    test_skip("TSan cannot be preloaded");
#endif
}

TEST(mpi, leaves_an_unknown_mpi_alone_with_one_warning)
{
    skip_with_tsan();

    outcome_t run = run_tutti("exec", loader(), user_of_unknown_mpi("first.so"));

    EXPECT_EXIT(run, 0);
    EXPECT_CONTAINS(run.err, "libodd.so has the ABI of neither Open MPI, MPICH nor");
    EXPECT(strchr(run.err, '\n') == strrchr(run.err, '\n'));
}

TEST(mpi, loads_nothing_more_into_a_process_that_has_none)
{
    skip_with_tsan();

    outcome_t run =
        run_tutti("exec", TUTTI_COMMAND, "exec", "sh", "-c",
                  "echo \"$LD_PRELOAD\"; grep -o '/libtutti.*' /proc/$$/maps | sort -u");

    EXPECT_EXIT(run, 0);
    EXPECT_TEXT(run.out, BUILD_DIR "/.libs/libtutti-mpi.so\n/libtutti-mpi.so\n");
    EXPECT_TEXT(run.err, "");
}
