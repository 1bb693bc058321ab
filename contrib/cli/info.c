/* `tutti info`: the components, why any is unavailable, and each setting's value and origin. */
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tutti/component.h>
#include <tutti/inspect.h>

#include "commands.h"
#include "flags.h"

/* Every algorithm has one, and they all read alike. */
static bool is_algorithm_score(const tutti_setting_info_t *setting)
{
    return strncmp(setting->key, "algorithm.", strlen("algorithm.")) == 0 &&
           strcmp(strrchr(setting->key, '.'), ".score") == 0;
}

/* ---- Text ---- */

/* Values and paths are the user's, and must not steer the terminal or break a line. */
static void print_text(const char *before, const char *text, const char *after)
{
    fputs(before, stdout);
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        printf(*at < ' ' || *at == 0x7f ? "\\x%02x" : "%c", *at);
    fputs(after, stdout);
}

typedef struct {
    char *file; /* of the component before */
    bool begun;
} page_t;

static void print_component(const tutti_component_info_t *component, void *context)
{
    page_t *page = context;

    if (!page->begun)
        printf("tutti %s\n\nComponents\n", tutti_version());
    page->begun = true;
    if (!page->file || strcmp(page->file, component->file) != 0) {
        free(page->file);
        page->file = strdup(component->file);
        print_text("  ", component->file, "\n");
    }
    if (component->name) {
        printf("    %s/%-*s", component->kind, 38 - (int)strlen(component->kind), component->name);
        if (component->score >= 0)
            printf(" score %-4d", component->score);
        print_text(" ", component->summary, "\n");
    }
    if (component->unavailable)
        print_text("      unavailable: ", component->unavailable, "\n");
    if (component->finding)
        print_text("      broken, and refused by each team for which it is: ", component->finding,
                   "\n");
    else if (component->needs_proof)
        puts("      from outside the tree, so each team proves it before it runs");
}

static void print_setting(const tutti_setting_info_t *setting, void *context)
{
    page_t *page = context;

    if (page->begun)
        puts("\nSettings");
    page->begun = false;
    printf("  %s", setting->variable);
    print_text(" = ", setting->value ?: "(unset)", "");
    print_text("  [", setting->origin, "]\n");
    if (!is_algorithm_score(setting))
        print_text("      ", setting->help, "\n");
    printf("      key %s; default %s; takes %s%s\n", setting->key, setting->preset ?: "unset",
           setting->allowed, setting->flags & TUTTI_SETTING_TEAM_WIDE ? "; team-wide" : "");
}

static tutti_status_t show_text(void)
{
    page_t page = {0};
    tutti_status_t status = tutti_inspect(NULL, print_component, print_setting, &page);

    free(page.file);
    return status;
}

/* ---- JSON ---- */

/* JSON cannot carry text that is not UTF-8, so such text gets ? for its bytes beyond ASCII. */
static json_t *json_text(const char *text)
{
    json_t *string = text ? json_string(text) : json_null();
    char *plain = !string && text ? strdup(text) : NULL;

    if (!plain)
        return string;
    for (char *at = plain; *at; at++)
        if (*at & 0x80)
            *at = '?';
    string = json_string(plain);
    free(plain);
    return string;
}

static void add_component(const tutti_component_info_t *component, void *root)
{
    /* clang-format off */
    json_array_append_new(json_object_get(root, "components"), json_pack(
        "{s:o, s:o, s:o, s:o, s:o, s:b, s:o, s:b, s:o}",
        "kind", json_text(component->kind),
        "name", json_text(component->name),
        "summary", json_text(component->summary),
        "score", component->score < 0 ? json_null() : json_integer(component->score),
        "file", json_text(component->file),
        "available", !component->unavailable,
        "reason", json_text(component->unavailable),
        "needs_proof", component->needs_proof,
        "finding", json_text(component->finding)));
    /* clang-format on */
}

static void add_setting(const tutti_setting_info_t *setting, void *root)
{
    /* clang-format off */
    json_array_append_new(json_object_get(root, "settings"), json_pack(
        "{s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:b}",
        "variable", json_text(setting->variable),
        "key", json_text(setting->key),
        "component", json_text(setting->component),
        "value", json_text(setting->value),
        "origin", json_text(setting->origin),
        "default", json_text(setting->preset),
        "allowed", json_text(setting->allowed),
        "help", json_text(setting->help),
        "team_wide", !!(setting->flags & TUTTI_SETTING_TEAM_WIDE)));
    /* clang-format on */
}

static tutti_status_t show_json(void)
{
    json_t *root =
        json_pack("{s:s, s:[], s:[]}", "version", tutti_version(), "components", "settings");
    tutti_status_t status = root ? tutti_inspect(NULL, add_component, add_setting, root)
                                 : tutti_fail(TUTTI_ERR_NO_MEMORY, "out of memory");

    if (!status) {
        json_dumpf(root, stdout, JSON_INDENT(2));
        putchar('\n');
    }
    json_decref(root);
    return status;
}

/* ---- Markdown ---- */

static void print_cell(const char *text)
{
    putchar(' ');
    for (; *text; text++)
        printf(strchr("|<*\\", *text) ? "\\%c" : "%c", *text < ' ' && *text > 0 ? ' ' : *text);
    fputs(" |", stdout);
}

static void print_row(const tutti_setting_info_t *setting, void *context)
{
    bool *begun = context;

    if (!*begun)
        puts("| Variable | Key | Default | Takes | Team-wide | Meaning "
             "|\n|---|---|---|---|---|---|");
    *begun = true;
    if (is_algorithm_score(setting))
        return;
    printf("| `%s` | `%s` |", setting->variable, setting->key);
    print_cell(setting->preset ?: "unset");
    print_cell(setting->allowed);
    print_cell(setting->flags & TUTTI_SETTING_TEAM_WIDE ? "yes" : "no");
    print_cell(setting->help);
    putchar('\n');
}

static tutti_status_t show_markdown(void)
{
    return tutti_inspect(NULL, NULL, print_row, &(bool){false});
}

/* ---- The command line ---- */

enum { JSON_FLAG = LONG_FLAG, MARKDOWN_FLAG };

typedef tutti_status_t (*show_fn)(void);

static bool take_flag(const argument_t *argument, void *show)
{
    *(show_fn *)show = argument->letter == JSON_FLAG ? show_json : show_markdown;
    return true;
}

static const syntax_t syntax = {
    .usage = "usage: tutti info [--json | --markdown]\n\n"
             "Lists the components, why any is unavailable, and each setting with its value and "
             "origin.\n",
    .flags = (const flag_t[]){{JSON_FLAG, "json", NULL, "as one JSON object"},
                              {MARKDOWN_FLAG, "markdown", NULL,
                               "only the settings, as the reference table of the manual"},
                              {0}},
    .take = take_flag};

static int info(int argc, char **argv)
{
    show_fn show = show_text;

    if (!flags_parse(argc, argv, &syntax, (void *)&show) ||
        !(optind == argc || complain("unexpected argument \"%s\"", argv[optind])))
        return EXIT_USAGE;
    if (show() != TUTTI_OK) {
        say_problem("%s", tutti_last_error());
        return EXIT_FAILURE;
    }
    return flush_output() ? EXIT_SUCCESS : EXIT_FAILURE;
}

COMMAND("info", "list the components and the settings", info);
