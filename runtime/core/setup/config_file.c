/* Reads a config file. libconfig parses it, from a string that has been made safe for it: version
 * 1.5 calls exit when a read fails, as on a folder or an @include of one, wraps integers at 32 bits
 * without a word, leaks a string that is out of place, and takes quadratic time in the number of
 * keys. */
#include "core/setup/config_file.h"

#include <errno.h>
#include <fcntl.h>
#include <libconfig.h>
#include <locale.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/report.h"
#include "core/setup/spelling.h"

#define NO_BREAK_SPACE "\u00a0"
#define HINT "write each setting once, as key = \"value\";"
#define DIGITS "0123456789"
#define WORD DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_.+-"

/* libconfig allows this in a name but not a dot, so it stands in for the dots of tl.shm.score. */
enum { DOT = '*' };

typedef struct {
    pool_t *pool;
    const char *path;
    config_file_visit_fn visit;
    void *context;
} reader_t;

static tutti_status_t refuse(const reader_t *reader, int line, const char *problem)
{
    return tutti_fail(TUTTI_ERR_CONFIG, "%s line %d: %s", reader->path, line, problem);
}

/* ---- From the file to text ---- */

/* Returns the problem, or NULL. */
static const char *read_descriptor(const reader_t *reader, int descriptor, char **text)
{
    struct stat file;
    size_t length = 0;

    if (fstat(descriptor, &file) != 0)
        return strerror(errno);
    if (!S_ISREG(file.st_mode) && strcmp(reader->path, "/dev/null") != 0)
        return S_ISDIR(file.st_mode) ? "it is a folder" : "it is not a regular file";
    if (file.st_size > CONFIG_FILE_MAX_BYTES)
        return "it is larger than the limit of 1 MiB";
    *text = pool_allocate(reader->pool, (size_t)file.st_size + 1);
    if (!*text)
        return strerror(ENOMEM);
    for (ssize_t bytes = 1; bytes; length += (size_t)bytes) {
        bytes = TEMP_FAILURE_RETRY(read(descriptor, *text + length, (size_t)file.st_size - length));
        if (bytes < 0)
            return strerror(errno);
    }
    if (strlen(*text) != length)
        return "it holds NUL bytes, as UTF-16 and binary files do; save it as UTF-8";
    for (char *at = *text; (at = strchr(at, '\r'));)
        *at = at[1] == '\n' ? ' ' : '\n';
    return NULL;
}

static const char *read_text(const reader_t *reader, char **text)
{
    /* Without O_NONBLOCK, opening a FIFO waits for a writer. */
    int descriptor =
        TEMP_FAILURE_RETRY(open(reader->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));

    if (descriptor < 0)
        return strerror(errno);
    const char *problem = read_descriptor(reader, descriptor, text);
    close(descriptor);
    return problem;
}

/* ---- From text to what libconfig may see ---- */

typedef struct {
    char *out;
    int depth, keys;
    bool in_list[CONFIG_FILE_MAX_DEPTH + 1]; /* by depth */
    char previous; /* how the last token began, blanks and comments aside */
} screen_t;

static bool is_comment(const char *token)
{
    return *token == '#' || (*token == '/' && (token[1] == '/' || token[1] == '*'));
}

static bool is_no_break_space(const char *token)
{
    return strncmp(token, NO_BREAK_SPACE, strlen(NO_BREAK_SPACE)) == 0;
}

static bool value_is_next(const screen_t *screen)
{
    return strchr(screen->in_list[screen->depth] ? ",[(" : "=:", screen->previous);
}

/* Of the comment, string, word or single character at `token`; 0 if it never ends. */
static size_t token_length(const char *token)
{
    if (*token == '/' && token[1] == '*') {
        const char *end = token + 2;

        while (*end && !(*end == '*' && end[1] == '/'))
            end++;
        return *end ? (size_t)(end + 2 - token) : 0;
    }
    if (is_comment(token))
        return strcspn(token, "\n");
    if (*token == '"') {
        const char *end = token + 1;

        while (*end && *end != '"')
            end += *end == '\\' && end[1] ? 2 : 1;
        return *end ? (size_t)(end + 1 - token) : 0;
    }
    if (is_no_break_space(token))
        return strlen(NO_BREAK_SPACE);
    return strchr(WORD, *token) ? strspn(token, WORD) : 1;
}

/* A number goes in quotes, less libconfig's suffix L, and so reaches the same parser as a
 * variable's value, with its unit if it has one. */
static void write_token(screen_t *screen, const char *token, size_t length)
{
    if (strchr(DIGITS "+-.", *token) && value_is_next(screen)) {
        while (token[length - 1] == 'L')
            length--;
        *screen->out++ = '"';
        screen->out = stpcpy(mempcpy(screen->out, token, length), "\"");
        return;
    }
    for (size_t i = 0; i < length; i++)
        *screen->out++ = (char)(token[i] == '.' && *token != '"' ? DOT : token[i]);
}

/* These two return the problem, or NULL. */
static const char *count_token(screen_t *screen, char first)
{
    if (strchr("{[(", first)) {
        if (screen->depth == CONFIG_FILE_MAX_DEPTH)
            return "groups and lists nest deeper than the limit of 8";
        screen->in_list[++screen->depth] = first != '{';
    }
    if (strchr("}])", first) && screen->depth)
        screen->depth--;
    if (strchr("=:", first) && ++screen->keys > CONFIG_FILE_MAX_KEYS)
        return "there are more keys than the limit of 2048";
    screen->previous = first;
    return NULL;
}

static const char *screen_token(screen_t *screen, const char *token, size_t length)
{
    if (!length)
        return *token == '"' ? "syntax error: a quote is never closed"
                             : "syntax error: a comment is never closed";
    if (is_comment(token) || is_no_break_space(token) || strchr(BLANKS, *token)) {
        for (size_t i = 0; i < length; i++)
            *screen->out++ = token[i] == '\n' ? '\n' : ' ';
        return NULL;
    }
    if (strncmp(token, "@include", strlen("@include")) == 0)
        return "@include is not supported; put the settings in this file";
    if (*token & 0x80)
        return "syntax error: a curly quote, or other text that is not ASCII, is outside "
               "\"quotes\"";
    if (!strchr(WORD "\"=:;,{}[]()", *token) ||
        (*token == '"' && screen->previous != '"' && !value_is_next(screen)))
        return "syntax error; " HINT;
    write_token(screen, token, length);
    return count_token(screen, *token);
}

/* `out` has room for twice the text and a NUL, since a digit after a comma gains quotes. */
static tutti_status_t screen_text(const reader_t *reader, const char *text, char *out)
{
    screen_t screen = {.out = out, .previous = ';'};
    int line = 1;

    while (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        text += strlen(BYTE_ORDER_MARK);
    while (*text) {
        size_t length = token_length(text);
        const char *problem = screen_token(&screen, text, length);

        if (problem)
            return refuse(reader, line, problem);
        for (; length; length--)
            line += *text++ == '\n';
    }
    return TUTTI_OK;
}

/* ---- From libconfig's tree to keys and values ---- */

/* NULL for a group or a list. Numbers have become strings. */
static const char *scalar_text(const config_setting_t *node)
{
    if (config_setting_type(node) == CONFIG_TYPE_BOOL)
        return config_setting_get_bool(node) ? "true" : "false";
    return config_setting_get_string(node);
}

/* A list's items are joined as its variable would have them. */
static const char *value_text(pool_t *pool, const config_setting_t *node, const char *key)
{
    const char *variable = spelling_variable(pool, key);
    bool rules =
        strcmp(variable, "TUTTI_TUNE") == 0 || strcmp(variable, "TUTTI_TUNED_CHOICES") == 0;
    const char *separator = rules ? "#" : strcmp(variable, "TUTTI_COMPONENT_PATH") == 0 ? ":" : ",";
    unsigned count = (unsigned)config_setting_length(node);
    size_t bytes = 1;

    if (scalar_text(node))
        return pool_print(pool, "%s", scalar_text(node));
    for (unsigned i = 0; i < count; i++) {
        const char *item = scalar_text(config_setting_get_elem(node, i));

        if (!item)
            return NULL;
        bytes += strlen(item) + 1;
    }
    char *text = pool_allocate(pool, bytes), *end = text;
    for (unsigned i = 0; text && i < count; i++)
        end =
            stpcpy(stpcpy(end, i ? separator : ""), scalar_text(config_setting_get_elem(node, i)));
    return text ? text : "";
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than CONFIG_FILE_MAX_DEPTH */
static tutti_status_t visit_group(const reader_t *reader, const config_setting_t *group,
                                  const char *prefix)
{
    tutti_status_t status = TUTTI_OK;

    for (int i = 0; i < config_setting_length(group) && !status; i++) {
        const config_setting_t *node = config_setting_get_elem(group, (unsigned)i);
        int line = (int)config_setting_source_line(node);
        char key[256];

        if (snprintf(key, sizeof key, "%s%s%s", prefix, *prefix ? "." : "",
                     config_setting_name(node)) >= (int)sizeof key)
            return refuse(reader, line, "a key is longer than the limit of 255 characters");
        for (char *dot = key; (dot = strchr(dot, DOT));)
            *dot = '.';
        if (config_setting_is_group(node)) {
            status = visit_group(reader, node, key);
            continue;
        }
        const char *text = value_text(reader->pool, node, key);
        if (!text)
            return refuse(reader, line, "a list may hold only plain values, like [\"a\", \"b\"]");
        status = reader->visit(reader->context, pool_print(reader->pool, "%s", key), text,
                               pool_print(reader->pool, "%s line %d", reader->path, line));
    }
    return status;
}

static tutti_status_t parse(const reader_t *reader, const char *text)
{
    locale_t locale = uselocale((locale_t)0);
    tutti_status_t status;
    config_t tree;

    config_init(&tree);
    bool parsed = config_read_string(&tree, text);
    uselocale(locale); /* libconfig leaves the thread in the global locale */
    if (parsed)
        status = visit_group(reader, config_root_setting(&tree), "");
    else
        status = refuse(reader, config_error_line(&tree),
                        pool_print(reader->pool, "%s; " HINT, config_error_text(&tree)));
    config_destroy(&tree);
    return status;
}

tutti_status_t config_file_read(pool_t *pool, const char *path, const char *named_in,
                                config_file_visit_fn visit, void *context)
{
    reader_t reader = {pool, path, visit, context};
    char *text = NULL;
    const char *problem = read_text(&reader, &text);

    if (problem || !text)
        return tutti_fail(TUTTI_ERR_CONFIG,
                          "cannot read the config file \"%.1000s\" (TUTTI_CONFIG_FILE in %s): %s",
                          path, named_in, problem);
    char *screened = pool_allocate(pool, 2 * strlen(text) + 1);
    if (!screened)
        return out_of_memory();
    tutti_status_t status = screen_text(&reader, text, screened);
    return status ? status : parse(&reader, screened);
}
