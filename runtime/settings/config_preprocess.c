/* Puts every value of a config file in quotes, so that it reaches the same parser as a variable's,
 * and keeps from libconfig what it cannot take: version 1.5 calls exit when a read fails, as on an
 * @include of a folder, wraps integers at 32 bits without a word, leaks a string that is out of
 * place, and takes quadratic time in the number of keys. */
#include "settings/config_preprocess.h"

#include <stdio.h>
#include <sys/param.h>

#include "base/report.h"
#include "settings/config_file.h"
#include "settings/config_tokens.h"
#include "settings/spelling.h"

enum { KEY_SHOWN = 60 };

typedef struct {
    preprocessed_t *file;
    const char *at;
    char *out;
    int line, depth;
    bool in_list[CONFIG_FILE_MAX_DEPTH + 1]; /* by depth */
    char previous;     /* how the last token began, gaps aside; WORDS for a key or a value */
    int previous_line; /* on which it ended */
    char problem[2 * KEY_SHOWN + 64];
} preprocessor_t;

enum { WORDS = 'w' };

tutti_status_t config_refuse(const preprocessed_t *file, int line, const char *problem)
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

/* What follows TUTTI_TOKEN on its line may be the rest of it. */
static const char *shown_text(const preprocessor_t *preprocessor, size_t *length)
{
    const preprocessed_t *file = preprocessor->file;

    *length = MIN(*length, KEY_SHOWN);
    for (int i = file->key_count - 1; i >= 0 && file->keys[i].line == preprocessor->line; i--) {
        const typed_key_t *key = &file->keys[i];

        if (spelled_as(key->at, (size_t)key->length, "token") ||
            spelled_as(key->at, (size_t)key->length, "TUTTI_TOKEN")) {
            *length = strlen("(hidden)");
            return "(hidden)";
        }
    }
    return preprocessor->at;
}

/* ---- Each of these takes a token, and returns the problem or NULL ---- */

static void advance(preprocessor_t *preprocessor, size_t length)
{
    for (; length; length--)
        preprocessor->line += *preprocessor->at++ == '\n';
}

static const char *move_past(preprocessor_t *preprocessor, size_t length, char kind)
{
    advance(preprocessor, length);
    preprocessor->previous = kind;
    preprocessor->previous_line = preprocessor->line;
    return NULL;
}

static const char *take_gap(preprocessor_t *preprocessor, size_t length)
{
    for (size_t i = 0; i < length; i++)
        *preprocessor->out++ = preprocessor->at[i] == '\n' ? '\n' : ' ';
    advance(preprocessor, length);
    return NULL;
}

static void write_string(preprocessor_t *preprocessor, const char *text, size_t length)
{
    *preprocessor->out++ = '"';
    for (size_t i = 0; i < length; i++) {
        bool no_break = strncmp(text + i, NO_BREAK_SPACE, strlen(NO_BREAK_SPACE)) == 0;

        if (text[i] == '"' || text[i] == '\\')
            *preprocessor->out++ = '\\';
        *preprocessor->out++ = (char)(no_break ? ' ' : text[i]);
        i += no_break;
    }
    *preprocessor->out++ = '"';
}

static const char *take_value(preprocessor_t *preprocessor)
{
    static const char absent[] = "syntax error: the value is missing; an empty one is \"\"";
    bool in_list = preprocessor->in_list[preprocessor->depth];
    const char *token = preprocessor->at;

    if (*token == '\'') {
        write_string(preprocessor, token + 1, token_length(token) - 2);
        return move_past(preprocessor, token_length(token), WORDS);
    }
    if (strchr(";,}])", *token))
        return absent;
    if (strncmp(token, "\u201c", strlen("\u201c")) == 0)
        return "syntax error: a curly quote is in place of a straight one";

    unquoted_t value = token_unquoted(token, in_list);
    if (!value.plain && !in_list && preprocessor->line != preprocessor->previous_line) {
        preprocessor->line = preprocessor->previous_line;
        return absent;
    }
    /* As in `tune = bcast:@tree; reduce:@tree`, where the second rule would pass for a key. */
    if (token[-1] == ':' && memchr(token, '@', value.length))
        return "syntax error: a rule is in place of a setting; join rules with #, in \"quotes\"";
    if (value.problem)
        return value.problem;
    write_string(preprocessor, token, value.meant);
    return move_past(preprocessor, value.length, WORDS);
}

static const char *take_key(preprocessor_t *preprocessor, size_t length)
{
    preprocessed_t *file = preprocessor->file;
    const char *next = token_after_gaps(preprocessor->at + length);

    /* A file of variables may be written for a shell too. */
    if (spelled_as(preprocessor->at, length, "export") && *next && strchr(LETTERS, *next))
        return take_gap(preprocessor, length);
    if (preprocessor->in_list[preprocessor->depth] || (*next != '=' && *next != ':')) {
        const char *text = shown_text(preprocessor, &length);

        snprintf(preprocessor->problem, sizeof preprocessor->problem,
                 "syntax error: \"%.*s\" is no part of a value, and no = follows it", (int)length,
                 text);
        return preprocessor->problem;
    }
    if (file->key_count == CONFIG_FILE_MAX_KEYS)
        return "there are more keys than the limit of 2048";
    file->keys[file->key_count++] =
        (typed_key_t){preprocessor->at, (int)length, preprocessor->line};
    for (size_t i = 0; i < length; i++)
        *preprocessor->out++ = (char)(preprocessor->at[i] == '.' ? DOT : preprocessor->at[i]);
    return move_past(preprocessor, length, WORDS);
}

/* Punctuation, or a string in double quotes. */
static const char *take_as_it_is(preprocessor_t *preprocessor, size_t length)
{
    char first = *preprocessor->at;

    if (strchr("{[(", first)) {
        if (preprocessor->depth == CONFIG_FILE_MAX_DEPTH)
            return "groups and lists nest deeper than the limit of 8";
        preprocessor->in_list[++preprocessor->depth] = first != '{';
    }
    if (strchr("}])", first) && preprocessor->depth)
        preprocessor->depth--;
    preprocessor->out = mempcpy(preprocessor->out, preprocessor->at, length);
    return move_past(preprocessor, length, first);
}

static const char *take_token(preprocessor_t *preprocessor)
{
    const char *token = preprocessor->at;
    size_t length = token_length(token);
    bool in_list = preprocessor->in_list[preprocessor->depth];
    bool is_value = strchr(in_list ? ",[(" : "=:", preprocessor->previous);

    if (!length)
        return *token == '/' ? "syntax error: a comment is never closed"
                             : "syntax error: a quote is never closed";
    if (token_is_gap(token))
        return take_gap(preprocessor, length);
    if (strncmp(token, "@include", strlen("@include")) == 0)
        return "@include is not supported; put the settings in this file";
    if (is_value && !strchr(in_list ? "\"{[(])" : "\"{[(", *token))
        return take_value(preprocessor);
    if (strchr(WORD, *token))
        return take_key(preprocessor, length);
    if (*token & 0x80)
        return "syntax error: a curly quote, or other text that is not ASCII, is outside a value";
    if (*token == '"' ? !is_value && preprocessor->previous != '"'
                      : !strchr("=:;,{}[]()", *token)) {
        length = strcspn(token, "\n");
        token = shown_text(preprocessor, &length);
        snprintf(preprocessor->problem, sizeof preprocessor->problem,
                 "syntax error before %.*s; write each setting as key = value;", (int)length,
                 token);
        return preprocessor->problem;
    }
    return take_as_it_is(preprocessor, length);
}

tutti_status_t config_preprocess(arena_t *arena, const char *path, const char *typed,
                                 preprocessed_t *file)
{
    /* A value at most doubles, with the sign before it. */
    *file =
        (preprocessed_t){.path = path,
                         .text = arena_allocate(arena, 2 * strlen(typed) + 1),
                         .keys = arena_allocate(arena, CONFIG_FILE_MAX_KEYS * sizeof *file->keys)};
    if (!file->text || !file->keys)
        return out_of_memory();

    preprocessor_t preprocessor = {
        .file = file, .at = typed, .out = file->text, .line = 1, .previous = ';'};
    while (strncmp(preprocessor.at, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        preprocessor.at += strlen(BYTE_ORDER_MARK);
    while (*preprocessor.at) {
        const char *problem = take_token(&preprocessor);

        if (problem)
            return config_refuse(file, preprocessor.line, problem);
    }
    return TUTTI_OK;
}
