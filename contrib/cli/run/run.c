/* `tutti run`: its command line. */
#include "run.h"

#include "../commands.h"
#include "../flags.h"

enum { RANKS_MAX = 4096 };

enum { KEEP_GOING_FLAG = LONG_FLAG, BIND_FLAG, HOSTS_FLAG, TAG_FLAG };

static const flag_t flags[] = {
    {'n', "ranks", "N", "how many ranks, from 1 to 4096; also -np N"},
    {'n', "np", "N", NULL},
    {'n', "nproc-per-node", "N", NULL},
    {'n', "nproc_per_node", "N", NULL},
    {KEEP_GOING_FLAG, "keep-going", NULL, "let the others run on when a rank fails"},
    {TAG_FLAG, "tag", NULL, "start each line of a rank's output with its number, as in [2]"},
    {TAG_FLAG, "tag-output", NULL, NULL},
    {BIND_FLAG, "bind", "HOW",
     "cores: pin each rank to an equal share, where that is possible; or none (cores)"},
    {HOSTS_FLAG, "hosts", "H",
     "deal out H values of TUTTI_HOST_ID, in blocks, to try out a cluster"},
    {0},
};

static bool take_flag(const argument_t *argument, void *context)
{
    run_options_t *options = context;

    switch (argument->letter) {
    case 'n':
        return parse_number(argument, 1, RANKS_MAX, &options->size);
    case HOSTS_FLAG:
        return parse_number(argument, 1, RANKS_MAX, &options->hosts);
    case KEEP_GOING_FLAG:
        return options->keep_going = true;
    case TAG_FLAG:
        return options->tag = true;
    default:
        options->bind = !same_word(argument->text, "none");
        return !options->bind || same_word(argument->text, "cores") ||
               complain("--bind takes cores or none, not \"%s\"", argument->text);
    }
}

static const syntax_t syntax = {
    .usage = "usage: tutti run -n N [OPTION...] PROGRAM [ARGUMENT...]\n\n"
             "Starts N ranks of PROGRAM on this host, and exits with the status of the first to "
             "fail.\n",
    .flags = flags,
    .take = take_flag,
    .one_dash = true,
    .flags_lead = true};

static bool parse_options(int argc, char **argv, run_options_t *options)
{
    static char program[PATH_MAX];

    if (!flags_parse(argc, argv, &syntax, options))
        return false;
    if (options->size == 0 || optind == argc)
        return complain("%s is missing, as in `tutti run -n 4 ./program`",
                        options->size ? "the program" : "-n");
    if (options->hosts > options->size)
        return complain("--hosts %d needs at least as many ranks, but -n is %d", options->hosts,
                        options->size);
    if (!parse_path(argv[optind], program))
        return false;
    argv[optind] = program;
    options->command = argv + optind;
    return true;
}

static int run_main(int argc, char **argv)
{
    run_options_t options = {.bind = true};

    return parse_options(argc, argv, &options) ? supervise_job(&options) : EXIT_USAGE;
}

COMMAND("run", "start the ranks of a program on this host", run_main);
