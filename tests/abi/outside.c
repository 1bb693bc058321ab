/* Components from outside the tree, built against an installed Tutti with pkg-config alone. */
#include "abi/installed.h"

#define BUILD_MODULE(source)                                                                       \
    "mkdir -p modules\n"                                                                           \
    "cc -std=gnu11 -Wall -Wextra -Werror -shared -fPIC '" SOURCE_DIR source "' -o modules/own.so " \
    "$(pkg-config --cflags --libs tutti)\n"

static const char *as_user(const char *script)
{
    return shell(
        scratch_text("export PATH=\"$bin:$PATH\" PKG_CONFIG_PATH=\"$lib/pkgconfig\"\n%s", script));
}

/* The text inside the next block of code that opens with `fence`, or NULL. */
static char *next_block(const char **page, const char *fence)
{
    const char *start = strstr(*page, fence);

    if (!start)
        return NULL;
    start += strlen(fence);
    *page = strstr(start, "```");
    EXPECT(*page);
    return scratch_text("%.*s", (int)(*page - start), start);
}

/* Each line that is shown must come in its turn. "..." stands for the rest of a line. */
static void expect_as_shown(const char *output, char *shown)
{
    for (char *line; (line = strsep(&shown, "\n"));) {
        char *dots = strstr(line, "...");

        if (dots)
            *dots = '\0';
        EXPECT_CONTAINS(output, line);
        output = strstr(output, line) + strlen(line);
    }
}

TEST(outside, the_tutorial_works_as_written)
{
    const char *page = read_file(SOURCE_DIR "/docs/components.md"), *script = "";
    char *source = next_block(&page, "```c\n"), *shown = scratch_text("%s", "");

    install_and_move("cc pkg-config");
    EXPECT_TEXT(source, read_file(SOURCE_DIR "/contrib/examples/two_way_ring.c"));
    scratch_file("two_way_ring.c", source);
    for (char *block; (block = next_block(&page, "```console\n"));) {
        for (char *line; (line = strsep(&block, "\n"));) {
            if (strncmp(line, "$ ", 2) == 0)
                script = scratch_text("%s%s\n", script, line + 2);
            else
                shown = scratch_text("%s%s\n", shown, line);
        }
    }
    EXPECT_CONTAINS(script, "tutti bench");
    expect_as_shown(as_user(script), shown);
}

TEST(outside, a_stock_algorithm_builds_unchanged_as_a_module_of_its_own)
{
    install_and_move("cc pkg-config");
    as_user(BUILD_MODULE("/components/cl/algorithms/allreduce/double_binary_tree.c"));
    EXPECT_CONTAINS(as_user("tutti check modules/own.so"),
                    "ok      allreduce      double_binary_tree");
}

TEST(outside, a_module_in_cxx_exports_its_descriptors)
{
    install_and_move("c++ nm pkg-config");
    scratch_file("own.cc", "#include <tutti/mc.h>\n"
                           "static tutti_mc_t own;\n"
                           "TUTTI_MODULE(&own.component);\n");
    EXPECT_CONTAINS(as_user("c++ -Wall -Wextra -Werror -shared -fPIC -fvisibility=hidden own.cc "
                            "$(pkg-config --cflags tutti) -o own.so; nm -D --defined-only own.so"),
                    " tutti_module\n");
}

TEST(outside, the_example_memory_component_holds_a_jobs_scratch)
{
    install_and_move("cc pkg-config");
    as_user(BUILD_MODULE("/contrib/examples/mc_locked.c"));

    const char *output = as_user("export TUTTI_COMPONENT_PATH=$PWD/modules TUTTI_LOG_LEVEL=debug\n"
                                 "export TUTTI_TUNE=reduce_scatter:@ring\n"
                                 "tutti info\n"
                                 "tutti run -n 3 tutti bench reduce_scatter -b 48k -e 48k 2>&1");

    EXPECT_CONTAINS(output, "TUTTI_MC_LOCKED_REQUIRED");
    EXPECT_CONTAINS(output, "mc/locked: ");
    EXPECT_CONTAINS(output, "Out of bounds values : 0 OK");
}
