/* `tutti exec`: becomes a program, in an environment in which Tutti serves its collectives. */
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <tutti/inspect.h>
#include <tutti/spelling.h>

#include "commands.h"
#include "flags.h"

static const syntax_t syntax = {
    .usage = "usage: tutti exec PROGRAM [ARGUMENT...]\n\n"
             "Runs PROGRAM with Tutti in the place of PyTorch's Gloo, in its children too.\n",
    .flags_lead = true};

static bool set_variable(const char *variable, const char *value, bool replace)
{
    return setenv(variable, value, replace) == 0 ||
           complain("cannot set %s: %s", variable, strerror(errno));
}

/* Puts a path among the modules first in a list, unless it is there from an outer `tutti exec`. */
static bool prepend_path(const char *variable, const char *name)
{
    const char *old = getenv(variable) ?: "";
    char *list;

    if (strchr(tutti_module_folder(), ':'))
        return complain("%s cannot hold %s, which has a colon; install Tutti elsewhere", variable,
                        tutti_module_folder());
    if (asprintf(&list, "%s/%s%s%s", tutti_module_folder(), name, *old ? ":" : "", old) < 0)
        return complain("out of memory");

    size_t own = strcspn(list, ":");
    bool there = strcspn(old, ":") == own && strncmp(old, list, own) == 0;
    bool set = there || set_variable(variable, list, true);

    free(list);
    return set;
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
    if (!prepend_path("PYTHONPATH", "python") || !set_variable("_TUTTI_EXEC", "1", true) ||
        !set_variable("DDP_DISABLE_COMM_MEM", "0", false) || !make_absolute("TUTTI_STATS") ||
        !make_absolute("TUTTI_TRACE_DIR"))
        return EXIT_FAILURE;
    argv[optind] = program;
    execvp(program, argv + optind);

    int error = errno;

    say_problem("cannot run \"%s\": %s", program, strerror(error));
    return exit_status_of_exec(error);
}

COMMAND("exec", "run a PyTorch program with Tutti in Gloo's place", exec_main);
