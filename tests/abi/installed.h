/* An installed Tutti for a test to use. `make install` relinks in the build tree, so whoever calls
 * it locks that folder. */
#pragma once

#include "harness/harness.h"

#define HELLO SOURCE_DIR "/contrib/examples/hello.c"

/* Runs in the scratch directory. $bin and $lib are those of the moved tree. */
static inline const char *shell(const char *script)
{
    outcome_t outcome = run_command(
        STRINGS("sh", "-ec", scratch_text("cd \"$scratch\"\n%s", script)),
        .environment = STRINGS("MAKEFLAGS", "MAKELEVEL", "LD_LIBRARY_PATH", "build=" BUILD_DIR,
                               "hello=" HELLO, scratch_text("scratch=%s", scratch_directory()),
                               scratch_text("bin=%s/moved" BINDIR, scratch_directory()),
                               scratch_text("lib=%s/moved" LIBDIR, scratch_directory())),
        .deadline = 180);

    EXPECT_EXIT(outcome, 0);
    return outcome.out;
}

static inline void install_and_move(const char *tools)
{
    if (SANITIZED)
        test_skip("a sanitized library does not load into a plain program");
    if (strcmp(shell(scratch_text("for tool in %s; do command -v $tool >&2 || echo $tool; done",
                                  tools)),
               "") != 0)
        test_skip("it needs %s", tools);

    /* It takes a second or two, so the first test keeps a copy for the others. */
    static bool installed;

    if (!installed)
        shell("flock \"$build\" make -C \"$build\" install DESTDIR=\"$PWD/first\"\n"
              "tar -c -C first -f \"$build/tests/abi/installed.tar\" .; rm -r first");
    installed = true;
    shell("mkdir moved; tar -x -C moved -f \"$build/tests/abi/installed.tar\"");
}
