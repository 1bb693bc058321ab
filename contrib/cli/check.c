/* `tutti check`: runs the checker, and prints a line for each algorithm. */
#include <stdio.h>
#include <tutti/check.h>

#include "commands.h"
#include "flags.h"

static const char usage[] =
    "usage: tutti check [MODULE...]\n\n"
    "Proves the algorithms in each MODULE, a shared object, or else all that a job would load.\n"
    "It covers every team size from 1 to 17 with every root and radix, and chosen sizes up to\n"
    "1024. It follows each block through all ranks' plans, and then runs their lowered programs\n"
    "on mock transports, in place and not, in one tile and in several.\n"
    "Without a MODULE it also proves the CLs' own plans, on hosts of many shapes.\n"
    "Exits with 1 if a plan is broken, or a module does not load or holds no algorithm.\n";

static void print_verdict(void *context, const tutti_check_verdict_t *verdict)
{
    const char *collective = tutti_collective_name(verdict->collective);
    const char *name =
        verdict->cl ? verdict->cl->component.name : verdict->algorithm->component.name;

    (void)context;
    if (verdict->problem)
        printf("BROKEN  %s\n", verdict->problem);
    else
        printf("ok      %-14s %-18s %4ld teams of up to %4d ranks, %4ld runs on up to %4d\n",
               collective, name, verdict->teams, verdict->largest_team, verdict->runs,
               verdict->largest_run);
    fflush(stdout);
}

static int check(const char *path)
{
    if (tutti_check(path, print_verdict, NULL) == TUTTI_OK)
        return 0;
    say_problem("%s", tutti_last_error());
    return 1;
}

static int check_main(int argc, char **argv)
{
    int status = 0;

    if (!flags_parse(argc, argv, &(syntax_t){.usage = usage}, NULL))
        return EXIT_USAGE;
    if (optind == argc)
        return check(NULL);
    for (int i = optind; i < argc; i++)
        status |= check(argv[i]);
    return status;
}

COMMAND("check", "prove the stock algorithms, or those of a module", check_main);
