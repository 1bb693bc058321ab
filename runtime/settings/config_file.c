/* Reads a config file. libconfig parses it, from a string that has been made safe for it. */
#include "settings/config_file.h"

#include <errno.h>
#include <fcntl.h>
#include <libconfig.h>
#include <locale.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/report.h"
#include "settings/config_preprocess.h"
#include "settings/spelling.h"

typedef struct {
    arena_t *arena;
    const char *path;
    config_file_visit_fn visit;
    void *context;
    preprocessed_t preprocessed;
} config_reader_t;

/* ---- From the file to text ---- */

/* Returns the problem, or NULL. */
static const char *read_descriptor(const config_reader_t *reader, int descriptor, char **text)
{
    struct stat file;
    size_t length = 0;

    if (fstat(descriptor, &file) != 0)
        return strerror(errno);
    if (!S_ISREG(file.st_mode) && strcmp(reader->path, "/dev/null") != 0)
        return S_ISDIR(file.st_mode) ? "it is a folder" : "it is not a regular file";
    if (file.st_size > CONFIG_FILE_MAX_BYTES)
        return "it is larger than the limit of 1 MiB";
    *text = arena_allocate(reader->arena, (size_t)file.st_size + 1);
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

static const char *read_text(const config_reader_t *reader, char **text)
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

/* ---- From libconfig's tree to keys and values ---- */

/* A list's items are joined as its variable would have them. */
static const char *value_text(arena_t *arena, const config_setting_t *node, const char *key)
{
    const char *variable = spelling_variable(arena, key);
    bool rules =
        strcmp(variable, "TUTTI_TUNE") == 0 || strcmp(variable, "TUTTI_TUNED_CHOICES") == 0;
    const char *separator = rules ? "#" : strcmp(variable, "TUTTI_COMPONENT_PATH") == 0 ? ":" : ",";
    int count = config_setting_length(node);
    size_t bytes = 1;

    if (config_setting_get_string(node))
        return arena_print(arena, "%s", config_setting_get_string(node));
    for (int i = 0; i < count; i++) {
        const char *item = config_setting_get_string_elem(node, i);

        if (!item)
            return NULL;
        bytes += strlen(item) + 1;
    }
    char *text = arena_allocate(arena, bytes), *end = text;
    for (int i = 0; text && i < count; i++)
        end = stpcpy(stpcpy(end, i ? separator : ""), config_setting_get_string_elem(node, i));
    return text ? text : "";
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than CONFIG_FILE_MAX_DEPTH */
static tutti_status_t visit_group(const config_reader_t *reader, const config_setting_t *group,
                                  const char *prefix)
{
    for (int i = 0; i < config_setting_length(group); i++) {
        const config_setting_t *node = config_setting_get_elem(group, (unsigned)i);
        int line = (int)config_setting_source_line(node);
        char key[256];

        if (snprintf(key, sizeof key, "%s%s%s", prefix, *prefix ? "." : "",
                     config_setting_name(node)) >= (int)sizeof key)
            return config_refuse(&reader->preprocessed, line,
                                 "a key is longer than the limit of 255 characters");
        for (char *dot = key; (dot = strchr(dot, DOT));)
            *dot = '.';
        if (config_setting_is_group(node)) {
            TRY(visit_group(reader, node, key));
            continue;
        }
        const char *text = value_text(reader->arena, node, key);
        if (!text)
            return config_refuse(&reader->preprocessed, line,
                                 "a list may hold only plain values, like [\"a\", \"b\"]");
        if (config_setting_length(node) > 1 &&
            strcmp(spelling_variable(reader->arena, key), "TUTTI_TRACE_DIR") == 0)
            return config_refuse(&reader->preprocessed, line, "it takes one folder, and no list");
        TRY(reader->visit(reader->context, arena_print(reader->arena, "%s", key), text,
                          arena_print(reader->arena, "%s line %d", reader->path, line)));
    }
    return TUTTI_OK;
}

static tutti_status_t parse(const config_reader_t *reader)
{
    locale_t locale = uselocale((locale_t)0);
    tutti_status_t status;
    config_t tree;

    config_init(&tree);
    bool parsed = config_read_string(&tree, reader->preprocessed.text);
    uselocale(locale); /* libconfig leaves the thread in the global locale */
    if (parsed)
        status = visit_group(reader, config_root_setting(&tree), "");
    else
        status =
            config_refuse(&reader->preprocessed, config_error_line(&tree),
                          arena_print(reader->arena, "%s; write each setting once, as key = value;",
                                      config_error_text(&tree)));
    config_destroy(&tree);
    return status;
}

tutti_status_t config_file_read(arena_t *arena, const char *path, const char *named_in,
                                config_file_visit_fn visit, void *context)
{
    config_reader_t reader = {arena, path, visit, context, {0}};
    char *text = NULL;

    errno = 0;

    const char *problem = read_text(&reader, &text);
    if (problem && tutti_is_shortage(errno))
        return tutti_fail_errno(errno, "cannot read the config file \"%.1000s\"", path);
    if (problem || !text)
        return tutti_fail(TUTTI_ERR_CONFIG,
                          "cannot read the config file \"%.1000s\" (TUTTI_CONFIG_FILE in %s): %s",
                          path, named_in, problem);
    TRY(config_preprocess(arena, path, text, &reader.preprocessed));
    return parse(&reader);
}
