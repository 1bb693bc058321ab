/* Parses, prints and describes the values of each type of setting. */
#include "settings/value.h"

#include <inttypes.h>
#include <limits.h>
#include <locale.h>
#include <math.h>
#include <sys/param.h>
#include <tutti/spelling.h>

#include "base/clock.h"
#include "settings/spelling.h"

enum { PATHS_MAX = 256 };

/* ---- Numbers ---- */

/* Largest first, down to a factor of 1. The first of the names is the one that is printed. */
typedef struct {
    int64_t factor;
    const char *names;
} unit_t;

typedef struct {
    const char *noun;
    const unit_t *units;
    int64_t bare; /* the factor of a number without a unit */
    int64_t lowest, highest;
} quantity_t;

static const unit_t no_units[] = {{1, ""}, {0}};
static const unit_t size_units[] = {
    {INT64_C(1) << 40, "TiB,t,tb,ti"}, {1 << 30, "GiB,g,gb,gi"}, {1 << 20, "MiB,m,mb,mi"},
    {1 << 10, "KiB,k,kb,ki"},          {1, "B,byte,bytes"},      {0},
};
static const unit_t time_units[] = {
    {86400 * SECOND, "d,day,days"},
    {3600 * SECOND, "h,hr,hour,hours"},
    {60 * SECOND, "m,min,mins,minute,minutes"},
    {SECOND, "s,sec,secs,second,seconds"},
    {MILLISECOND, "ms,msec"},
    {MICROSECOND, "us,usec,\u00b5s,\u03bcs"},
    {1, "ns,nsec"},
    {0},
};

/* What a number measures, with the setting's own range. A table that gives none allows 0 and up. */
static quantity_t quantity_of(const tutti_setting_t *setting)
{
    quantity_t quantity = {"a whole number", no_units, 1, INT_MIN, INT_MAX};

    if (setting->type == TUTTI_SETTING_SIZE)
        quantity = (quantity_t){"a size", size_units, 1, 0, SSIZE_MAX};
    if (setting->type == TUTTI_SETTING_DURATION)
        quantity = (quantity_t){"a duration", time_units, SECOND, 0, TUTTI_FOREVER};
    quantity.lowest = MAX(quantity.lowest, setting->minimum);
    if (setting->minimum || setting->maximum)
        quantity.highest = MIN(quantity.highest, setting->maximum);
    return quantity;
}

static bool takes_forever(const quantity_t *quantity)
{
    return quantity->units == time_units && quantity->highest == TUTTI_FOREVER;
}

static int64_t factor_of(const quantity_t *quantity, const char *name)
{
    if (!*name)
        return quantity->bare;
    for (const unit_t *unit = quantity->units; unit->factor; unit++)
        if (list_has(unit->names, name))
            return unit->factor;
    return 0;
}

static bool parse_number(const tutti_setting_t *setting, const char *text, int64_t *number)
{
    quantity_t quantity = quantity_of(setting);

    if (list_has("inf,infinite,infinity", text)) {
        *number = TUTTI_FOREVER;
        return takes_forever(&quantity);
    }
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return false;
    char *end;
    long double amount = strtold_l(text, &end, plain); /* its mantissa holds any int64_t */
    freelocale(plain);

    int64_t factor = factor_of(&quantity, end + strspn(end, BLANKS));
    if (end == text || !factor || (factor == 1 && amount != truncl(amount)))
        return false;
    amount *= (long double)factor;
    if (!(amount >= (long double)quantity.lowest - 0.25L && amount < 0x1p63L))
        return false;
    *number = llroundl(amount);
    return *number >= quantity.lowest && *number <= quantity.highest;
}

static const char *format_number(arena_t *arena, const quantity_t *quantity, int64_t number)
{
    const unit_t *unit = quantity->units;

    if (number == TUTTI_FOREVER && takes_forever(quantity))
        return "inf";
    if (number == 0)
        return "0";
    while (number % unit->factor)
        unit++;
    return arena_print(arena, "%" PRId64 "%.*s", number / unit->factor,
                       (int)strcspn(unit->names, ","), unit->names);
}

static const char *describe_range(arena_t *arena, const tutti_setting_t *setting)
{
    quantity_t quantity = quantity_of(setting);
    const char *lowest = format_number(arena, &quantity, quantity.lowest);

    if (takes_forever(&quantity))
        return arena_print(arena, "a duration of %s or more (500ms, 30s, 1.5m), or inf", lowest);
    return arena_print(arena, "%s from %s to %s", quantity.noun, lowest,
                       format_number(arena, &quantity, quantity.highest));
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
        [TUTTI_SETTING_FILTER] = sizeof(char *),
    };

    return (size_t)type < COUNT_OF(bytes) ? bytes[type] : 0;
}

/* 1 or 0, or -1 for any other word. */
static int truth_of(const char *text)
{
    if (list_has("1,y,yes,on,true", text))
        return 1;
    return list_has("0,n,no,off,false", text) ? 0 : -1;
}

/* A choice that is itself a yes or a no, like "off", takes every spelling of that. */
static value_result_t parse_choice(const char *const *choices, const char *text, int *field)
{
    int truth = truth_of(text), found = -1;

    for (int i = 0; choices[i]; i++)
        if (spelled_as(text, strlen(text), choices[i]) ||
            (found < 0 && truth >= 0 && truth == truth_of(choices[i])))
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
        if (truth_of(text) < 0)
            return VALUE_BAD;
        *(bool *)field = truth_of(text);
        return VALUE_SET;
    case TUTTI_SETTING_CHOICE:
        return parse_choice(setting->choices, text, field);
    case TUTTI_SETTING_TEXT:
        if (setting->flags & (SETTING_PATH | SETTING_PATH_LIST))
            return parse_paths(arena, text, setting->flags & SETTING_PATH ? "" : ":", field);
        *(const char **)field = text;
        return VALUE_SET;
    case TUTTI_SETTING_FILTER:
        return parse_filter(arena, text, field);
    default:
        if (!parse_number(setting, text, &number))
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
    quantity_t quantity = quantity_of(setting);

    switch (setting->type) {
    case TUTTI_SETTING_BOOL:
        return *(const bool *)field ? "yes" : "no";
    case TUTTI_SETTING_INT:
        return format_number(arena, &quantity, *(const int *)field);
    case TUTTI_SETTING_SIZE:
        return format_number(arena, &quantity, (int64_t)(*(const size_t *)field));
    case TUTTI_SETTING_DURATION:
        return format_number(arena, &quantity, *(const int64_t *)field);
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
