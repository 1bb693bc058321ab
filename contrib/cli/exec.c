/* `tutti exec`: becomes a program, in an environment in which Tutti serves its collectives. */
#include <ctype.h>
#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <tutti/inspect.h>
#include <tutti/spelling.h>

#include "commands.h"
#include "flags.h"

#define MPI_PLUGIN "libtutti-mpi.so"

static const syntax_t syntax = {
    .usage = "usage: tutti exec PROGRAM [ARGUMENT...]\n\n"
             "Runs PROGRAM with Tutti in the place of PyTorch's Gloo and of MPI's blocking\n"
             "collectives, in its children too:\n\n"
             "    tutti exec torchrun --nproc-per-node 2 train.py\n"
             "    mpiexec -n 4 tutti exec ./program\n",
    .flags_lead = true};

static bool set_variable(const char *variable, const char *value, bool replace)
{
    return setenv(variable, value, replace) == 0 ||
           complain("cannot set %s: %s", variable, strerror(errno));
}

typedef enum { FIRST, LAST } place_t;

static bool list_has(const char *list, const char *item)
{
    size_t length = strlen(item);

    for (const char *at = list; (at = strstr(at, item)); at++)
        if ((at == list || at[-1] == ':') && (at[length] == ':' || !at[length]))
            return true;
    return false;
}

/* Adds to a list with colons. An outer `tutti exec` may have done so already. */
static bool add_to_list(const char *variable, const char *item, place_t place)
{
    const char *old = getenv(variable) ?: "";
    char *list;

    if (strchr(item, ':'))
        return complain("%s cannot hold %s, which has a colon; install Tutti elsewhere", variable,
                        item);
    if (place == FIRST ? strcspn(old, ":") == strlen(item) && strstr(old, item) == old
                       : list_has(old, item))
        return true;
    if (asprintf(&list, "%s%s%s", place == FIRST ? item : old, *old ? ":" : "",
                 place == FIRST ? old : item) < 0)
        return complain("out of memory");

    bool set = set_variable(variable, list, true);

    free(list);
    return set;
}

static bool serve_python(void)
{
    char folder[PATH_MAX];

    snprintf(folder, sizeof folder, "%s/python", tutti_module_folder());
    return add_to_list("PYTHONPATH", folder, FIRST) && set_variable("_TUTTI_EXEC", "1", true) &&
           set_variable("DDP_DISABLE_COMM_MEM", "0", false);
}

/* The plugin comes last, so that a profiling tool that is preloaded too sees each call first. Any
 * preload would stop a program that is built with ASan, unless that check is off. */
static bool serve_mpi(void)
{
    char folder[PATH_MAX], plugin[PATH_MAX + sizeof MPI_PLUGIN];

    snprintf(folder, sizeof folder, "%s", tutti_module_folder());
    snprintf(plugin, sizeof plugin, "%s/" MPI_PLUGIN, dirname(folder));

    /* A blank would split LD_PRELOAD. */
    bool is_preloaded = strchr(plugin, ' ') ? add_to_list("LD_LIBRARY_PATH", folder, LAST) &&
                                                  add_to_list("LD_PRELOAD", MPI_PLUGIN, LAST)
                                            : add_to_list("LD_PRELOAD", plugin, LAST);

    return is_preloaded && add_to_list("ASAN_OPTIONS", "verify_asan_link_order=0", FIRST);
}

/* The program's processes may change their folders before they read it. */
static bool make_absolute(const char *variable)
{
    const char *path = getenv(variable) ?: "";
    char whole[PATH_MAX];

    if (!(isalnum((unsigned char)*path) || *path == '.' || *path == '_'))
        return true;
    tutti_path_absolute(path, whole, sizeof whole);
    return set_variable(variable, whole, true);
}

static int exec_main(int argc, char **argv)
{
    static char program[PATH_MAX];

    if (!flags_parse(argc, argv, &syntax, NULL))
        return EXIT_USAGE;
    if (optind == argc) {
        say_problem(
            "the program is missing, as in `tutti exec torchrun --nproc-per-node 2 train.py`");
        return EXIT_USAGE;
    }
    if (!parse_path(argv[optind], program))
        return EXIT_USAGE;
    if (!serve_python() || !serve_mpi() || !make_absolute("TUTTI_STATS") ||
        !make_absolute("TUTTI_TRACE_DIR"))
        return EXIT_FAILURE;
    argv[optind] = program;
    execvp(program, argv + optind);

    int error = errno;

    say_problem("cannot run \"%s\": %s", program, strerror(error));
    return exit_status_of_exec(error);
}

COMMAND("exec", "run a PyTorch or MPI program on Tutti's collectives", exec_main);
