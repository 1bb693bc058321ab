/* Parses, prints and describes the values of each type of setting. */
#include "settings/value.h"

#include <limits.h>
#include <sys/param.h>
#include <tutti/spelling.h>

#include "settings/port_range.h"
#include "settings/spelling.h"

enum { PATHS_MAX = 256 };

/* ---- Numbers ---- */

/* A table that gives no range allows 0 and up. */
static int64_t highest_of(const tutti_setting_t *setting)
{
    int64_t limit = setting->type == TUTTI_SETTING_INT ? INT_MAX : INT64_MAX;

    return setting->minimum || setting->maximum ? MIN(limit, setting->maximum) : limit;
}

static const char *describe_range(arena_t *arena, const tutti_setting_t *setting)
{
    static const char *const nouns[] = {[TUTTI_SETTING_INT] = "a whole number",
                                        [TUTTI_SETTING_SIZE] = "a size",
                                        [TUTTI_SETTING_DURATION] = "a duration",
                                        [TUTTI_SETTING_RATE] = "a rate"};
    int64_t limit = setting->type == TUTTI_SETTING_INT ? INT_MIN : 0;
    const char *lowest = quantity_format(arena, setting->type, MAX(limit, setting->minimum));

    if (setting->type == TUTTI_SETTING_DURATION && highest_of(setting) == TUTTI_FOREVER)
        return arena_print(arena, "a duration of %s or more (500ms, 30s, 1.5m), or inf", lowest);
    if (setting->type == TUTTI_SETTING_RATE && highest_of(setting) == TUTTI_FOREVER)
        return arena_print(arena, "a rate of %s or more (100Mbit/s, 2.5Gbit/s), or inf", lowest);
    return arena_print(arena, "%s from %s to %s", nouns[setting->type], lowest,
                       quantity_format(arena, setting->type, highest_of(setting)));
}

/* ---- Filters ---- */

bool filter_names(const char *filter, const char *name)
{
    return filter && *filter != '^' && list_has(filter, name);
}

bool tutti_filter_allows(const char *filter, const char *name)
{
    if (!filter || !*filter)
        return true;
    bool leaves_out = *filter == '^';
    const char *list = filter + leaves_out;

    return (list_has(list, name) || list_has(list, "all")) != leaves_out;
}

/* "^a,^b" means "^a,b", but "a,^b" has no one meaning. */
static value_result_t parse_filter(arena_t *arena, const char *text, const char **field)
{
    static const char separators[] = "^,\"'" BLANKS;
    char *filter = arena_allocate(arena, strlen(text) + 1);
    size_t length = 0;
    bool leaves_out = false;

    if (!filter)
        return VALUE_BAD;
    while (*text) {
        size_t item = strcspn(text, separators);

        if (*text == '^' && length && !leaves_out)
            return VALUE_BAD;
        leaves_out |= *text == '^';
        if (item && (length || leaves_out)) {
            filter[length] = length ? ',' : '^';
            length++;
        }
        memcpy(filter + length, text, item);
        length += item;
        text += item ? item : 1;
    }
    if (!length)
        return VALUE_EMPTY;
    *field = filter_names(filter, "all") ? NULL : filter;
    return VALUE_SET;
}

/* ---- Paths ---- */

/* A path that starts with $ was meant for a shell, and would name a folder of that name here. */
static value_result_t parse_paths(arena_t *arena, const char *text, const char *separator,
                                  const char **field)
{
    const char *paths = "";
    char path[PATH_MAX];
    int count = 0;

    for (size_t span; *text; text += span + (text[span] != '\0')) {
        size_t length = span = strcspn(text, separator);
        const char *item = spelling_trim(text, &length);

        item = arena_print(arena, "%.*s", (int)length, item);
        if (*item == '$' || ++count > PATHS_MAX ||
            tutti_path_expand(item, path, sizeof path) != TUTTI_OK)
            return VALUE_BAD;
        paths = arena_join(arena, paths, separator, path);
    }
    *field = paths;
    return VALUE_SET;
}

/* ---- Every type ---- */

size_t value_bytes(tutti_setting_type_t type)
{
    static const size_t bytes[] = {
        [TUTTI_SETTING_BOOL] = sizeof(bool),     [TUTTI_SETTING_INT] = sizeof(int),
        [TUTTI_SETTING_SIZE] = sizeof(size_t),   [TUTTI_SETTING_DURATION] = sizeof(int64_t),
        [TUTTI_SETTING_CHOICE] = sizeof(int),    [TUTTI_SETTING_TEXT] = sizeof(char *),
        [TUTTI_SETTING_FILTER] = sizeof(char *), [TUTTI_SETTING_RATE] = sizeof(int64_t),
    };

    return (size_t)type < COUNT_OF(bytes) ? bytes[type] : 0;
}

/* A choice that is itself a yes or a no, like "off", takes every spelling of that. */
static value_result_t parse_choice(const char *const *choices, const char *text, int *field)
{
    int truth = spelling_truth(text), found = -1;

    for (int i = 0; choices[i]; i++)
        if (spelled_as(text, strlen(text), choices[i]) ||
            (found < 0 && truth >= 0 && truth == spelling_truth(choices[i])))
            found = i;
    if (found < 0)
        return VALUE_BAD;
    *field = found;
    return VALUE_SET;
}

value_result_t value_parse(arena_t *arena, const tutti_setting_t *setting, const char *text,
                           void *field)
{
    size_t length = strlen(text);
    int64_t number;

    text = spelling_trim(text, &length);
    if (!length)
        return VALUE_EMPTY;
    text = arena_print(arena, "%.*s", (int)length, text);
    switch (setting->type) {
    case TUTTI_SETTING_BOOL:
        if (spelling_truth(text) < 0)
            return VALUE_BAD;
        *(bool *)field = spelling_truth(text);
        return VALUE_SET;
    case TUTTI_SETTING_CHOICE:
        return parse_choice(setting->choices, text, field);
    case TUTTI_SETTING_TEXT:
        if (setting->flags & (SETTING_PATH | SETTING_PATH_LIST))
            return parse_paths(arena, text, setting->flags & SETTING_PATH ? "" : ":", field);
        if (setting->flags & SETTING_PORTS && port_range_of(text).first == 0)
            return VALUE_BAD;
        *(const char **)field = text;
        return VALUE_SET;
    case TUTTI_SETTING_FILTER:
        return parse_filter(arena, text, field);
    default:
        if (!quantity_parse(setting->type, text, &number) || number < setting->minimum ||
            number > highest_of(setting))
            return VALUE_BAD;
        if (setting->type == TUTTI_SETTING_INT)
            *(int *)field = (int)number;
        else if (setting->type == TUTTI_SETTING_SIZE)
            *(size_t *)field = (size_t)number;
        else
            *(int64_t *)field = number;
        return VALUE_SET;
    }
}

const char *value_format(arena_t *arena, const tutti_setting_t *setting, const void *field)
{
    switch (setting->type) {
    case TUTTI_SETTING_BOOL:
        return *(const bool *)field ? "yes" : "no";
    case TUTTI_SETTING_INT:
        return quantity_format(arena, setting->type, *(const int *)field);
    case TUTTI_SETTING_SIZE:
        return quantity_format(arena, setting->type, (int64_t)(*(const size_t *)field));
    case TUTTI_SETTING_DURATION:
    case TUTTI_SETTING_RATE:
        return quantity_format(arena, setting->type, *(const int64_t *)field);
    case TUTTI_SETTING_CHOICE:
        return setting->choices[*(const int *)field];
    default:
        if (*(const char *const *)field)
            return *(const char *const *)field;
        return setting->type == TUTTI_SETTING_FILTER ? "all" : "";
    }
}

const char *value_allowed(arena_t *arena, const tutti_setting_t *setting)
{
    const char *list = "";

    switch (setting->type) {
    case TUTTI_SETTING_BOOL:
        return "yes or no";
    case TUTTI_SETTING_CHOICE:
        for (const char *const *choice = setting->choices; *choice; choice++)
            list = arena_join(arena, list, choice[1] ? ", " : " or ", *choice);
        return list;
    case TUTTI_SETTING_TEXT:
        if (setting->flags & SETTING_PORTS)
            return "a first and a last port from 1 to 65535, as in 31000-31099";
        if (setting->flags & SETTING_PATH_LIST)
            return "up to 256 paths with colons between them, which may start with ~ but not with "
                   "$";
        return setting->flags & SETTING_PATH ? "a path, which may start with ~ but not with $"
                                             : "text";
    case TUTTI_SETTING_FILTER:
        return "names to allow (a,b) or to leave out (^a,b), or all";
    default:
        return describe_range(arena, setting);
    }
}
