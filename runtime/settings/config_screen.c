/* Puts every value of a config file in quotes, so that it reaches the same parser as a variable's,
 * and keeps from libconfig what it cannot take: version 1.5 calls exit when a read fails, as on an
 * @include of a folder, wraps integers at 32 bits without a word, leaks a string that is out of
 * place, and takes quadratic time in the number of keys. */
#include "settings/config_screen.h"

#include <stdio.h>
#include <sys/param.h>

#include "base/report.h"
#include "settings/config_file.h"
#include "settings/config_tokens.h"
#include "settings/spelling.h"

enum { KEY_SHOWN = 60 };

typedef struct {
    screened_t *file;
    const char *at;
    char *out;
    int line, depth;
    bool in_list[CONFIG_FILE_MAX_DEPTH + 1]; /* by depth */
    char previous;     /* how the last token began, gaps aside; WORDS for a key or a value */
    int previous_line; /* on which it ended */
    char problem[2 * KEY_SHOWN + 64];
} screen_t;

enum { WORDS = 'w' };

tutti_status_t config_refuse(const screened_t *file, int line, const char *problem)
{
    char keys[4 * KEY_SHOWN] = "";
    int end = file->key_count;

    while (end > 0 && file->keys[end - 1].line > line)
        end--;
    for (int i = 0; i < end; i++) {
        size_t used = strlen(keys);

        if (i == end - 1 || file->keys[i].line == line)
            snprintf(keys + used, sizeof keys - used, "%s%.*s", used ? ", " : " (at the key ",
                     MIN(file->keys[i].length, KEY_SHOWN), file->keys[i].at);
    }
    return tutti_fail(TUTTI_ERR_CONFIG, "%s line %d: %s%s%s", file->path, line, problem, keys,
                      *keys ? ")" : "");
}

/* ---- Each of these takes a token, and returns the problem or NULL ---- */

static void advance(screen_t *screen, size_t length)
{
    for (; length; length--)
        screen->line += *screen->at++ == '\n';
}

static const char *move_past(screen_t *screen, size_t length, char kind)
{
    advance(screen, length);
    screen->previous = kind;
    screen->previous_line = screen->line;
    return NULL;
}

static const char *take_gap(screen_t *screen, size_t length)
{
    for (size_t i = 0; i < length; i++)
        *screen->out++ = screen->at[i] == '\n' ? '\n' : ' ';
    advance(screen, length);
    return NULL;
}

static void write_string(screen_t *screen, const char *text, size_t length)
{
    *screen->out++ = '"';
    for (size_t i = 0; i < length; i++) {
        bool no_break = strncmp(text + i, NO_BREAK_SPACE, strlen(NO_BREAK_SPACE)) == 0;

        if (text[i] == '"' || text[i] == '\\')
            *screen->out++ = '\\';
        *screen->out++ = (char)(no_break ? ' ' : text[i]);
        i += no_break;
    }
    *screen->out++ = '"';
}

static const char *take_value(screen_t *screen)
{
    static const char absent[] = "syntax error: the value is missing; an empty one is \"\"";
    bool in_list = screen->in_list[screen->depth];
    const char *token = screen->at;

    if (*token == '\'') {
        write_string(screen, token + 1, token_length(token) - 2);
        return move_past(screen, token_length(token), WORDS);
    }
    if (strchr(";,}])", *token))
        return absent;
    if (strncmp(token, "\u201c", strlen("\u201c")) == 0)
        return "syntax error: a curly quote is in place of a straight one";

    unquoted_t value = token_unquoted(token, in_list);
    if (!value.plain && !in_list && screen->line != screen->previous_line) {
        screen->line = screen->previous_line;
        return absent;
    }
    /* As in `tune = bcast:@tree; reduce:@tree`, where the second rule would pass for a key. */
    if (token[-1] == ':' && memchr(token, '@', value.length))
        return "syntax error: a rule is in place of a setting; join rules with #, in \"quotes\"";
    if (value.problem)
        return value.problem;
    write_string(screen, token, value.meant);
    return move_past(screen, value.length, WORDS);
}

static const char *take_key(screen_t *screen, size_t length)
{
    screened_t *file = screen->file;
    const char *next = token_after_gaps(screen->at + length);

    /* A file of variables may be written for a shell too. */
    if (spelled_as(screen->at, length, "export") && *next && strchr(LETTERS, *next))
        return take_gap(screen, length);
    if (screen->in_list[screen->depth] || (*next != '=' && *next != ':')) {
        snprintf(screen->problem, sizeof screen->problem,
                 "syntax error: \"%.*s\" is no part of a value, and no = follows it",
                 (int)MIN(length, KEY_SHOWN), screen->at);
        return screen->problem;
    }
    if (file->key_count == CONFIG_FILE_MAX_KEYS)
        return "there are more keys than the limit of 2048";
    file->keys[file->key_count++] = (typed_key_t){screen->at, (int)length, screen->line};
    for (size_t i = 0; i < length; i++)
        *screen->out++ = (char)(screen->at[i] == '.' ? DOT : screen->at[i]);
    return move_past(screen, length, WORDS);
}

/* Punctuation, or a string in double quotes. */
static const char *take_as_it_is(screen_t *screen, size_t length)
{
    char first = *screen->at;

    if (strchr("{[(", first)) {
        if (screen->depth == CONFIG_FILE_MAX_DEPTH)
            return "groups and lists nest deeper than the limit of 8";
        screen->in_list[++screen->depth] = first != '{';
    }
    if (strchr("}])", first) && screen->depth)
        screen->depth--;
    screen->out = mempcpy(screen->out, screen->at, length);
    return move_past(screen, length, first);
}

static const char *take_token(screen_t *screen)
{
    const char *token = screen->at;
    size_t length = token_length(token);
    bool in_list = screen->in_list[screen->depth];
    bool is_value = strchr(in_list ? ",[(" : "=:", screen->previous);

    if (!length)
        return *token == '/' ? "syntax error: a comment is never closed"
                             : "syntax error: a quote is never closed";
    if (token_is_gap(token))
        return take_gap(screen, length);
    if (strncmp(token, "@include", strlen("@include")) == 0)
        return "@include is not supported; put the settings in this file";
    if (is_value && !strchr(in_list ? "\"{[(])" : "\"{[(", *token))
        return take_value(screen);
    if (strchr(WORD, *token))
        return take_key(screen, length);
    if (*token & 0x80)
        return "syntax error: a curly quote, or other text that is not ASCII, is outside a value";
    if (*token == '"' ? !is_value && screen->previous != '"' : !strchr("=:;,{}[]()", *token)) {
        snprintf(screen->problem, sizeof screen->problem,
                 "syntax error before %.*s; write each setting as key = value;",
                 (int)MIN(strcspn(token, "\n"), KEY_SHOWN), token);
        return screen->problem;
    }
    return take_as_it_is(screen, length);
}

tutti_status_t config_screen(arena_t *arena, const char *path, const char *typed, screened_t *file)
{
    /* A value at most doubles, with the sign before it. */
    *file = (screened_t){.path = path,
                         .text = arena_allocate(arena, 2 * strlen(typed) + 1),
                         .keys = arena_allocate(arena, CONFIG_FILE_MAX_KEYS * sizeof *file->keys)};
    if (!file->text || !file->keys)
        return out_of_memory();

    screen_t screen = {.file = file, .at = typed, .out = file->text, .line = 1, .previous = ';'};
    while (strncmp(screen.at, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        screen.at += strlen(BYTE_ORDER_MARK);
    while (*screen.at) {
        const char *problem = take_token(&screen);

        if (problem)
            return config_refuse(file, screen.line, problem);
    }
    return TUTTI_OK;
}
