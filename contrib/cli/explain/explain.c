/* `tutti explain`: which algorithm a call would take, and why, without running it. */
#include "explain.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "../commands.h"
#include "../flags.h"

typedef struct {
    tutti_question_t question;
    int rank, root;
    bool has_bytes, draw, help;
    char svg[PATH_MAX]; /* empty if there is none */
} options_t;

static const char usage[] =
    "usage: tutti explain COLLECTIVE --ranks N --bytes B [OPTION...]\n\n"
    "Prints the algorithm that the call would take under the present settings, then every\n"
    "candidate, then the plan. Nothing runs, and all times are modelled.\n\n"
    "  -n, --ranks N  the team's size\n"
    "  -b, --bytes B  the message size as TUTTI_TUNE counts it (4096, 64k, 1m): the result's for\n"
    "                 allgather, gather and reduce_scatter, the source's for scatter\n"
    "  --hosts H      spread the ranks over H hosts, in blocks (default 1)\n"
    "  --crowded      the ranks outnumber the cores\n"
    "  --dtype TYPE   default float32\n"
    "  --memory TYPE  what the call declares: auto (default), host, cuda or ze\n"
    "  --root R       default 0\n"
    "  --rank R       whose plan to list (default 0)\n"
    "  --draw         draw the whole team's plan as text, for up to 16 ranks\n"
    "  --svg FILE     draw it as a picture\n";

/* ---- Arguments ---- */

static bool parse_option(const char *option, const char *text, int lowest, int highest, int *value)
{
    char *end;
    long number = strtol(text, &end, 10);

    if (end == text || end[strspn(end, " \t\r")] || number < lowest || number > highest)
        return complain("%s takes a number from %d to %d, not \"%s\"", option, lowest, highest,
                        text);
    *value = (int)number;
    return true;
}

static bool parse_bytes(const char *text, size_t *bytes)
{
    static const char prefixes[] = "kmgt";
    const char *digits = text + strspn(text, " \t");
    char *end, unit[5] = "", extra;

    errno = 0;
    unsigned long long number = strtoull(digits, &end, 10);
    bool valid =
        isdigit((unsigned char)*digits) && errno == 0 && sscanf(end, "%4s %c", unit, &extra) < 2;
    const char *prefix = unit[0] ? strchr(prefixes, tolower((unsigned char)unit[0])) : NULL;
    const char *rest = prefix ? unit + 1 : unit;
    int shift = prefix ? 10 * (int)(prefix - prefixes + 1) : 0;

    valid &= !*rest || strcasecmp(rest, "b") == 0 || (prefix && strcasecmp(rest, "ib") == 0);
    if (!valid || number > SIZE_MAX >> shift)
        return complain("--bytes takes a size such as 4096, 64k or 1m, not \"%s\"", text);
    *bytes = (size_t)number << shift;
    return true;
}

static bool take_option(options_t *options, int code)
{
    tutti_question_t *question = &options->question;

    switch (code) {
    case 'n':
        return parse_option("--ranks", optarg, 1, TUTTI_MAX_TEAM_SIZE, &question->ranks);
    case 'H':
        return parse_option("--hosts", optarg, 1, TUTTI_MAX_TEAM_SIZE, &question->hosts);
    case 'r':
        return parse_option("--rank", optarg, 0, TUTTI_MAX_TEAM_SIZE - 1, &options->rank);
    case 'R':
        return parse_option("--root", optarg, 0, TUTTI_MAX_TEAM_SIZE - 1, &options->root);
    case 'b':
        options->has_bytes = true;
        return parse_bytes(optarg, &question->bytes);
    case 'd':
        return parse_name("datatype", dtype_name, optarg, (int *)&question->dtype);
    case 'm':
        return parse_name("memory type", any_memory_name, optarg, (int *)&question->memory);
    case 'c':
        return question->crowded = true;
    case 'D':
        return options->draw = true;
    case 's':
        return (*optarg || complain("--svg takes the name of a file")) &&
               parse_path(optarg, options->svg);
    case 'h':
        return options->help = true;
    default:
        return complain("`tutti explain --help` lists the options");
    }
}

static bool options_agree(const options_t *options)
{
    const tutti_question_t *question = &options->question;

    if (question->ranks == 0)
        return complain("--ranks is missing");
    if (!options->has_bytes && question->collective != TUTTI_BARRIER &&
        question->collective != TUTTI_ALLTOALLV)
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

static bool parse_options(int argc, char **argv, options_t *options)
{
    static const struct option table[] = {
        {"ranks", required_argument, NULL, 'n'},    {"bytes", required_argument, NULL, 'b'},
        {"hosts", required_argument, NULL, 'H'},    {"crowded", no_argument, NULL, 'c'},
        {"dtype", required_argument, NULL, 'd'},    {"memory", required_argument, NULL, 'm'},
        {"root", required_argument, NULL, 'R'},     {"rank", required_argument, NULL, 'r'},
        {"draw", no_argument, NULL, 'D'},           {"svg", required_argument, NULL, 's'},
        {"help", no_argument, NULL, 'h'},           {"np", required_argument, NULL, 'n'},
        {"datatype", required_argument, NULL, 'd'}, {0}};

    for (int code; (code = getopt_long_only(argc, argv, "n:b:h", table, NULL)) != -1;)
        if (!take_option(options, code))
            return false;
    if (options->help)
        return true;
    if (optind != argc - 1)
        return complain(
            "name one collective, as in `tutti explain allreduce --ranks 8 --bytes 1m`");
    return parse_name("collective", planned_name, argv[optind],
                      (int *)&options->question.collective) &&
           options_agree(options);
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
    if (question->collective != TUTTI_BARRIER && question->collective != TUTTI_ALLTOALLV)
        printf(" of %zu bytes of %s", question->bytes, tutti_dtype_name(question->dtype));
    printf(" on %d %srank%s and %d host%s:\n", question->ranks, question->crowded ? "crowded " : "",
           question->ranks == 1 ? "" : "s", question->hosts, question->hosts == 1 ? "" : "s");
    printf("  %-22s %-6s %6s %7s %11s %14s\n", "candidate", "CL", "score", "rounds", "bytes sent",
           "modelled time");
    for (int i = 0; (verdict = tutti_explanation_verdict(explanation, i)); i++)
        print_verdict(verdict);
}

static tutti_status_t write_svg(const subject_t *subject, const char *path)
{
    FILE *file = fopen(path, "we");
    tutti_status_t status = file ? draw_svg(subject, file) : TUTTI_OK;
    bool failed = !file || ferror(file);

    if ((file && fclose(file) != 0) || failed)
        return tutti_fail(TUTTI_ERR_SYSTEM, "cannot write %s: %s", path, strerror(errno));
    return status;
}

static tutti_status_t answer(const tutti_explanation_t *explanation, const options_t *options)
{
    subject_t subject = {explanation, tutti_explanation_verdict(explanation, 0),
                         options->question.collective, options->question.ranks, options->root};
    tutti_status_t status = *options->svg ? write_svg(&subject, options->svg) : TUTTI_OK;

    if (status != TUTTI_OK)
        return status;
    print_ranking(explanation, &options->question);
    status = options->draw ? draw_text(&subject) : print_plan(&subject, options->rank);
    if (status == TUTTI_OK && fflush(stdout) != 0)
        return tutti_fail(TUTTI_ERR_SYSTEM, "cannot write the output: %s", strerror(errno));
    return status;
}

static int explain_main(int argc, char **argv)
{
    options_t options = {
        .question = {.size = sizeof(tutti_question_t), .dtype = TUTTI_FLOAT32, .hosts = 1}};
    tutti_explanation_t *explanation = NULL;

    if (!parse_options(argc, argv, &options))
        return EXIT_USAGE;
    if (options.help) {
        fputs(usage, stdout);
        return 0;
    }

    tutti_status_t status = tutti_explain(NULL, &options.question, &explanation);
    if (status == TUTTI_OK)
        status = answer(explanation, &options);
    tutti_explanation_free(explanation);
    if (status != TUTTI_OK)
        say_problem("%s: %s", tutti_status_name(status), tutti_last_error());
    return status == TUTTI_OK ? 0 : 1;
}

COMMAND("explain", "show which algorithm a call would take, and its plan", explain_main);
