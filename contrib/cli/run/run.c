/* `tutti run`: its command line. */
#include "run.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "../commands.h"
#include "../flags.h"

enum { RANKS_MAX = 4096 };

static void usage(FILE *out)
{
    fprintf(out,
            "usage: tutti run -n N [OPTION...] PROGRAM [ARGUMENT...]\n\n"
            "Starts N ranks of PROGRAM on this host, and exits with the status of the first to "
            "fail.\n\n"
            "  -n, --ranks N   how many ranks, from 1 to %d; also -np N\n"
            "  --keep-going    let the others run on when a rank fails\n"
            "  --bind HOW      cores (the default): pin each rank to an equal share of the cores,\n"
            "                  where there are enough; none: do not pin\n"
            "  --hosts H       deal out H values of TUTTI_HOST_ID, in blocks, to try out a "
            "cluster\n",
            RANKS_MAX);
}

static bool parse_count(const char *flag, const char *text, int *count)
{
    char *end;
    long value = strtol(text, &end, 10);

    if (*end || value < 1 || value > RANKS_MAX) {
        fprintf(stderr, "tutti run: %s takes a number from 1 to %d, not \"%s\"\n", flag, RANKS_MAX,
                text);
        return false;
    }
    *count = (int)value;
    return true;
}

static bool parse_flag(int flag, run_options_t *options)
{
    switch (flag) {
    case 'n':
        return parse_count("-n", optarg, &options->size);
    case 'H':
        return parse_count("--hosts", optarg, &options->hosts);
    case 'k':
        options->keep_going = true;
        return true;
    case 'b':
        options->bind = strcasecmp(optarg, "none") != 0;
        if (!options->bind || strcasecmp(optarg, "cores") == 0)
            return true;
        fprintf(stderr, "tutti run: --bind takes cores or none, not \"%s\"\n", optarg);
        return false;
    default:
        usage(stderr);
        return false;
    }
}

static int run_main(int argc, char **argv)
{
    static const struct option flags[] = {{"ranks", required_argument, NULL, 'n'},
                                          {"hosts", required_argument, NULL, 'H'},
                                          {"bind", required_argument, NULL, 'b'},
                                          {"keep-going", no_argument, NULL, 'k'},
                                          {"help", no_argument, NULL, 'h'},
                                          {"np", required_argument, NULL, 'n'},
                                          {"nproc-per-node", required_argument, NULL, 'n'},
                                          {"nproc_per_node", required_argument, NULL, 'n'},
                                          {0}};
    static char name[] = "tutti run"; /* for getopt's messages */
    static char program[PATH_MAX];
    run_options_t options = {.bind = true};

    argv[0] = name;
    /* mpirun's -np is a long option with one dash. */
    for (int flag; (flag = getopt_long_only(argc, argv, "+n:h", flags, NULL)) != -1;) {
        if (flag == 'h') {
            usage(stdout);
            return 0;
        }
        if (!parse_flag(flag, &options))
            return EXIT_USAGE;
    }
    if (options.size == 0 || optind == argc) {
        fprintf(stderr, "tutti run: %s is missing\n", options.size ? "the program" : "-n");
        usage(stderr);
        return EXIT_USAGE;
    }
    if (options.hosts > options.size) {
        fprintf(stderr, "tutti run: --hosts %d needs at least as many ranks, but -n is %d\n",
                options.hosts, options.size);
        return EXIT_USAGE;
    }
    if (!parse_path(argv[optind], program))
        return EXIT_USAGE;
    argv[optind] = program;
    options.command = argv + optind;
    return supervise_job(&options);
}

COMMAND("run", "start the ranks of a program on this host", run_main);
