/* Which commands the short cut round libtool runs itself. `echo` stands for the compiler. */
#include "harness/harness.h"

static const char *outcome_of(const char *arguments)
{
    outcome_t outcome = run_command(
        STRINGS("sh", "-ec",
                scratch_text("cd \"$0\"; echo 'echo libtool' >libtool\n"
                             "echo \"dlname=a.so dependency_libs=' -lm'\" >plain.la\n"
                             "echo \"dlname=b.so dependency_libs=' -L/opt/lib -lb'\" >private.la\n"
                             "\"$1\" libtool --tag=CC %s",
                             arguments),
                scratch_directory(), (SOURCE_DIR "/contrib/maintain/quick-libtool")));

    EXPECT_EXIT(outcome, 0);
    return outcome.out;
}

TEST(quick_libtool, keeps_a_quoted_flag_whole)
{
    EXPECT_TEXT(outcome_of("--mode=compile printf [%s] '-DA=\"b c\"' -c -o a.lo a.c"),
                "[-DA=\"b c\"][-c][a.c][-fPIC][-DPIC][-o][./.libs/a.o]");
}

TEST(quick_libtool, leaves_the_flags_that_libtool_reads_to_it)
{
    EXPECT_TEXT(outcome_of("--mode=compile echo -Xcompiler -O1 -c -o a.lo a.c"), "libtool\n");
    EXPECT_TEXT(outcome_of("--mode=compile echo -fPIE -pie -c -o a.lo a.c"), "libtool\n");
}

TEST(quick_libtool, leaves_libraries_outside_the_system_folders_to_libtool)
{
    EXPECT_CONTAINS(outcome_of("--mode=link echo -no-install -o a a.o plain.la"), ".libs/a.so");
    EXPECT_TEXT(outcome_of("--mode=link echo -no-install -o a a.o private.la"), "libtool\n");
    EXPECT_TEXT(outcome_of("--mode=link echo -no-install -o a a.o -L/opt/lib -lb"), "libtool\n");
}
