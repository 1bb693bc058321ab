/* `tutti explain`: which algorithm a call would take, and why, without running it. */
#include "explain.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

#include "../commands.h"
#include "../flags.h"

typedef struct {
    tutti_question_t question;
    int rank, root;
    bool has_bytes, draw;
    char svg[PATH_MAX]; /* empty if there is none */
} explain_options_t;

/* ---- Arguments ---- */

static const char usage[] =
    "usage: tutti explain COLLECTIVE --ranks N --bytes B [OPTION...]\n\n"
    "Prints the algorithm that the call would take under the present settings, then every\n"
    "candidate, then the plan. Nothing runs, and all times are modelled. B is as TUTTI_TUNE "
    "counts\n"
    "it: the result's size for allgather, gather and reduce_scatter, the source's for scatter.\n"
    "For a slow link between hosts, set its rate, as in TUTTI_LINK_RATE=1Gbit/s.\n";

enum { HOSTS = LONG_FLAG, SOCKETS, CACHES, CROWDED, DTYPE, MEMORY, ROOT, RANK, DRAW, SVG };

static const flag_t flags[] = {
    {'n', "ranks", "N", "the team's size"},
    {'n', "np", "N", NULL},
    {'b', "bytes", "B", "the message size, such as 4096, 64k or 1.5m"},
    {HOSTS, "hosts", "H", "spread the ranks over H hosts, in blocks (1)"},
    {SOCKETS, "sockets", "S", "pin each host's ranks over S sockets, in blocks (1)"},
    {CACHES, "caches", "C", "and each socket's over C last-level caches (1)"},
    {CROWDED, "crowded", NULL, "the ranks outnumber the cores"},
    {DTYPE, "dtype", "TYPE", "the datatype (float32)"},
    {DTYPE, "datatype", "TYPE", NULL},
    {MEMORY, "memory", "TYPE", "the memory type that the call declares, or auto (auto)"},
    {ROOT, "root", "R", "the root (0)"},
    {RANK, "rank", "R", "whose plan to list (0)"},
    {DRAW, "draw", NULL, "draw the whole team's plan as text, for up to 16 ranks"},
    {SVG, "svg", "FILE", "draw it as a picture"},
    {0},
};

static void print_choices(void)
{
    fputs("\nCollectives: ", stdout);
    list_names(stdout, planned_name);
    print_memory_types();
}

static bool take_flag(const argument_t *argument, void *context)
{
    explain_options_t *options = context;
    tutti_question_t *question = &options->question;
    const char *text = argument->text;

    switch (argument->letter) {
    case 'n':
        return parse_number(argument, 1, TUTTI_MAX_TEAM_SIZE, &question->ranks);
    case HOSTS:
        return parse_number(argument, 1, TUTTI_MAX_TEAM_SIZE, &question->hosts);
    case SOCKETS:
        return parse_number(argument, 1, TUTTI_MAX_TEAM_SIZE, &question->sockets);
    case CACHES:
        return parse_number(argument, 1, TUTTI_MAX_TEAM_SIZE, &question->caches);
    case RANK:
        return parse_number(argument, 0, TUTTI_MAX_TEAM_SIZE - 1, &options->rank);
    case ROOT:
        return parse_number(argument, 0, TUTTI_MAX_TEAM_SIZE - 1, &options->root);
    case 'b':
        options->has_bytes = true;
        return parse_size(argument, 0, &question->bytes);
    case DTYPE:
        return parse_name("datatype", dtype_name, text, (int *)&question->dtype);
    case MEMORY:
        return parse_name("memory type", any_memory_name, text, (int *)&question->memory);
    case CROWDED:
        return question->crowded = true;
    case DRAW:
        return options->draw = true;
    default:
        return (*text || complain("--svg takes the name of a file")) &&
               parse_path(text, options->svg);
    }
}

static bool options_agree(const explain_options_t *options)
{
    const tutti_question_t *question = &options->question;

    if (question->ranks == 0)
        return complain("--ranks is missing");
    if (!options->has_bytes && tutti_has_size(tutti_collective_info(question->collective)))
        return complain("--bytes is missing");
    if (question->hosts > question->ranks)
        return complain("--hosts %d needs at least as many ranks", question->hosts);
    if (options->rank >= question->ranks || options->root >= question->ranks)
        return complain("--rank and --root must be below --ranks, which is %d", question->ranks);
    if ((options->draw || *options->svg) && question->ranks > DRAWN_RANKS_MAX)
        return complain("a drawing shows up to %d ranks; --rank lists any one rank's plan",
                        DRAWN_RANKS_MAX);
    return true;
}

static bool parse_options(int argc, char **argv, explain_options_t *options)
{
    const syntax_t syntax = {usage, print_choices, flags, .take = take_flag, .one_dash = true};

    if (!flags_parse(argc, argv, &syntax, options))
        return false;
    if (optind != argc - 1)
        return complain(
            "name one collective, as in `tutti explain allreduce --ranks 8 --bytes 1m`");
    return parse_collective(argv[optind], &options->question.collective) && options_agree(options);
}

/* ---- The answer ---- */

static label_t scaled(double value, double step, const char *const *units)
{
    label_t label;

    for (; value >= 1000 && units[1]; units++)
        value /= step;
    snprintf(label.text, sizeof label.text, value < 999.5 ? "%.3g %s" : "%.0f %s", value, *units);
    return label;
}

static void print_verdict(const tutti_verdict_t *verdict)
{
    static const char *const sizes[] = {"B", "KiB", "MiB", "GiB", "TiB", NULL};
    static const char *const times[] = {"ns", "us", "ms", "s", NULL};

    printf("  %-22s %-6s ", verdict_label(verdict).text, verdict->cl);
    if (verdict->refusal) {
        printf("refused: it %s\n", verdict->refusal);
        return;
    }
    if (verdict->score == INT_MAX)
        printf("%6s", "inf");
    else
        printf("%6d", verdict->score);
    printf(" %7d %11s %14s\n", verdict->rounds, scaled(verdict->bytes_sent, 1024, sizes).text,
           scaled(verdict->modelled_ns, 1000, times).text);
}

static void print_ranking(const tutti_explanation_t *explanation, const tutti_question_t *question)
{
    const tutti_verdict_t *verdict = tutti_explanation_verdict(explanation, 0);

    printf("%s\n\n%s", verdict->name, tutti_collective_name(question->collective));
    if (tutti_has_size(tutti_collective_info(question->collective)))
        printf(" of %zu bytes of %s", question->bytes, tutti_dtype_name(question->dtype));
    printf(" on %d %srank%s and %d host%s", question->ranks, question->crowded ? "crowded " : "",
           question->ranks == 1 ? "" : "s", question->hosts, question->hosts == 1 ? "" : "s");
    if (question->sockets > 1 || question->caches > 1)
        printf(" of %d socket%s with %d cache%s each", question->sockets,
               question->sockets == 1 ? "" : "s", question->caches,
               question->caches == 1 ? "" : "s");
    if (verdict->compression)
        printf(", as a sum in %s", verdict->compression);
    printf(":\n  %-22s %-6s %6s %7s %11s %14s\n", "candidate", "CL", "score", "rounds",
           "bytes sent", "modelled time");
    for (int i = 0; (verdict = tutti_explanation_verdict(explanation, i)); i++)
        print_verdict(verdict);
}

static tutti_status_t write_svg(const explained_t *explained, const char *path)
{
    FILE *file = fopen(path, "we");
    tutti_status_t status = file ? draw_svg(explained, file) : TUTTI_OK;
    bool failed = !file || ferror(file);

    if ((file && fclose(file) != 0) || failed)
        return tutti_fail(TUTTI_ERR_SYSTEM, "cannot write %s: %s", path, strerror(errno));
    return status;
}

static tutti_status_t answer(const tutti_explanation_t *explanation,
                             const explain_options_t *options)
{
    explained_t explained = {explanation, tutti_explanation_verdict(explanation, 0),
                             options->question.collective, options->question.ranks, options->root};
    tutti_status_t status = *options->svg ? write_svg(&explained, options->svg) : TUTTI_OK;

    if (status != TUTTI_OK)
        return status;
    print_ranking(explanation, &options->question);
    return options->draw ? draw_text(&explained) : print_plan(&explained, options->rank);
}

static int explain_main(int argc, char **argv)
{
    explain_options_t options = {.question = {.size = sizeof(tutti_question_t),
                                              .dtype = TUTTI_FLOAT32,
                                              .hosts = 1,
                                              .sockets = 1,
                                              .caches = 1}};
    tutti_explanation_t *explanation = NULL;

    if (!parse_options(argc, argv, &options))
        return EXIT_USAGE;

    tutti_status_t status = tutti_explain(NULL, &options.question, &explanation);
    if (status == TUTTI_OK)
        status = answer(explanation, &options);
    tutti_explanation_free(explanation);
    if (status != TUTTI_OK)
        say_problem("%s: %s", tutti_status_name(status), tutti_last_error());
    return status == TUTTI_OK && flush_output() ? 0 : 1;
}

COMMAND("explain", "show which algorithm a call would take, and its plan", explain_main);
