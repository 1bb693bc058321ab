/* Which files a source release holds: in a checkout, in an export of one, and in a release. */
#include "harness/harness.h"

/* Runs `script` in a small tree, and lists the release. */
static const char *listed_after(const char *script)
{
    if (run_command(STRINGS("sh", "-c", "command -v git")).status != 0)
        test_skip("git is not installed");

    outcome_t outcome = run_command(STRINGS(
        "sh", "-ec",
        scratch_text("cd \"$0\"; mkdir -p contrib/maintain docs build-aux\n"
                     "cp \"$1\" contrib/maintain\n"
                     "printf '/configure\\n/build*/\\n*.o\\n' >.gitignore\n"
                     "touch configure 'docs/a b.txt' docs/a.o build-aux/missing build-aux/stray\n"
                     "%s\ncontrib/maintain/release-files",
                     script),
        scratch_directory(), (SOURCE_DIR "/contrib/maintain/release-files")));
    EXPECT_EXIT(outcome, 0);
    return outcome.out;
}

static const char wanted[] =
    ".gitignore\nbuild-aux/missing\nconfigure\ncontrib/maintain/release-files\ndocs/a b.txt\n";

TEST(release, of_a_checkout_holds_tracked_and_generated_files)
{
    EXPECT_TEXT(listed_after("git init -q; git add .; touch docs/stray.txt"), wanted);
}

TEST(release, of_an_export_leaves_out_what_is_ignored)
{
    EXPECT_TEXT(listed_after(""), wanted);
}

TEST(release, of_a_release_holds_the_same_files)
{
    EXPECT_TEXT(
        listed_after("list=$(contrib/maintain/release-files); echo \"$list\" >build-aux/manifest\n"
                     "touch docs/stray.txt"),
        wanted);
}
