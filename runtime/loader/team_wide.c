/* Writes what the ranks of a team must agree on, so that equal meanings give equal text. */
#include <inttypes.h>

#include "base/hash.h"
#include "loader/catalog.h"
#include "settings/spelling.h"

typedef ARRAY(const char *) lines_t;

/* On one line; with `loose`, also in lower case and with no blanks. */
static const char *flatten(arena_t *arena, const char *text, bool loose)
{
    char *flat = arena_allocate(arena, strlen(text) + 1), *end = flat;

    for (; flat && *text; text++) {
        if (!strchr(BLANKS, *text))
            *end++ = (char)(loose ? ascii_lower(*text) : *text);
        else if (!loose)
            *end++ = ' ';
    }
    return flat ? flat : "";
}

/* The filter by its effect: "all", "basic" and "^hier" may well mean the same. */
static const char *allowed_cls(catalog_t *catalog)
{
    const char *names = "";

    for (size_t i = 0; i < catalog->entries.count; i++) {
        const catalog_entry_t *entry = &catalog->entries.items[i];

        if (entry->bindings.items && entry->kind == TUTTI_KIND_CL && catalog_allows(catalog, entry))
            names = arena_join(catalog->arena, names, ",", entry->name);
    }
    return names;
}

static const char *spell(catalog_t *catalog, const binding_t *binding)
{
    const tutti_setting_t *setting = binding->setting;

    if (binding == catalog_filter(catalog, TUTTI_KIND_CL))
        return allowed_cls(catalog);
    if (!binding->set)
        return "";
    const char *text = value_format(catalog->arena, setting, binding->field);
    if (setting->flags & TUTTI_SETTING_SECRET)
        return arena_print(catalog->arena, "(hidden, hash %04" PRIx64 ")",
                           hash_bytes(0, text, strlen(text)) & 0xffff);

    return flatten(catalog->arena, text,
                   setting->flags & SETTING_LOOSE || setting->type == TUTTI_SETTING_FILTER);
}

static void add_lines(catalog_t *catalog, const bindings_t *bindings, lines_t *lines)
{
    for (size_t i = 0; i < bindings->count; i++) {
        const binding_t *binding = &bindings->items[i];

        if (!(binding->setting->flags & TUTTI_SETTING_TEAM_WIDE))
            continue;
        const char *line =
            arena_print(catalog->arena, "%s=%s\n", binding->variable, spell(catalog, binding));
        if (!array_push(lines, line))
            catalog->arena->exhausted = true;
    }
}

/* Each rank proves the plans that its own build writes, so all must have the same one. */
static void add_build(catalog_t *catalog, const catalog_entry_t *entry, lines_t *lines)
{
    if (!kind_writes_plans(entry->kind) || entry->component.stock || !entry->component.score ||
        !catalog_allows(catalog, entry))
        return;
    const char *line =
        arena_print(catalog->arena, "the build of %s=%016" PRIx64 "\n", entry->label, entry->build);
    if (!array_push(lines, line))
        catalog->arena->exhausted = true;
}

static int by_text(const void *one, const void *other)
{
    return strcmp(*(const char *const *)one, *(const char *const *)other);
}

/* Lazy modules have no part in it: whether one is loaded yet may differ between ranks. */
const char *catalog_team_wide(catalog_t *catalog)
{
    lines_t lines = {0};
    size_t bytes = 1;

    add_lines(catalog, &catalog->core, &lines);
    for (size_t i = 0; i < catalog->entries.count; i++) {
        if (!catalog->entries.items[i].lazy)
            add_lines(catalog, &catalog->entries.items[i].bindings, &lines);
        add_build(catalog, &catalog->entries.items[i], &lines);
    }
    if (lines.count)
        qsort(lines.items, lines.count, sizeof *lines.items, by_text);
    for (size_t i = 0; i < lines.count; i++)
        bytes += strlen(lines.items[i]);

    char *text = arena_allocate(catalog->arena, bytes), *end = text;
    for (size_t i = 0; text && i < lines.count; i++)
        end = stpcpy(end, lines.items[i]);
    free(lines.items);
    return text;
}
