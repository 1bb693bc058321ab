/* Writes what the ranks of a team must agree on, so that equal meanings give equal text. */
#include <inttypes.h>

#include "base/hash.h"
#include "loader/setup_state.h"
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
static const char *allowed_cls(setup_t *setup)
{
    const char *names = "";

    for (size_t i = 0; i < setup->catalog.count; i++) {
        const entry_t *entry = &setup->catalog.items[i];

        if (entry->bindings && entry->kind == TUTTI_KIND_CL &&
            tutti_filter_allows(setup->core.cls, entry->name))
            names = arena_join(&setup->arena, names, ",", entry->name);
    }
    return names;
}

static const char *spell(setup_t *setup, const binding_t *binding)
{
    const tutti_setting_t *setting = binding->setting;

    if (binding->field == &setup->core.cls)
        return allowed_cls(setup);
    if (!binding->set)
        return "";
    const char *text = value_format(&setup->arena, setting, binding->field);
    if (setting->flags & TUTTI_SETTING_SECRET)
        return arena_print(&setup->arena, "(hidden, hash %04" PRIx64 ")",
                           hash_bytes(0, text, strlen(text)) & 0xffff);

    const core_settings_t *core = &setup->core;
    bool tunes = binding->field == &core->tune || binding->field == &core->tuned_layout ||
                 binding->field == &core->tuned_choices;
    return flatten(&setup->arena, text, tunes || setting->type == TUTTI_SETTING_FILTER);
}

static void add_lines(setup_t *setup, const entry_t *entry, lines_t *lines)
{
    for (size_t i = 0; i < entry->binding_count; i++) {
        const binding_t *binding = &entry->bindings[i];

        if (!(binding->setting->flags & TUTTI_SETTING_TEAM_WIDE))
            continue;
        const char *line =
            arena_print(&setup->arena, "%s=%s\n", binding->variable, spell(setup, binding));
        if (!array_push(lines, line))
            setup->arena.exhausted = true;
    }
}

/* Each rank proves the plans that its own build writes, so all must have the same one. */
static void add_build(setup_t *setup, const entry_t *entry, lines_t *lines)
{
    if (!kind_writes_plans(entry->kind) || !entry->bindings || entry->component.stock ||
        !entry->component.score ||
        !tutti_filter_allows(setup_filter(setup, entry->kind), entry->name))
        return;
    const char *line =
        arena_print(&setup->arena, "the build of %s=%016" PRIx64 "\n", entry->label, entry->build);
    if (!array_push(lines, line))
        setup->arena.exhausted = true;
}

static int by_text(const void *one, const void *other)
{
    return strcmp(*(const char *const *)one, *(const char *const *)other);
}

/* Lazy modules have no part in it: whether one is loaded yet may differ between ranks. */
const char *team_wide_text(setup_t *setup)
{
    lines_t lines = {0};
    size_t bytes = 1;

    add_lines(setup, &setup->runtime, &lines);
    for (size_t i = 0; i < setup->catalog.count; i++) {
        if (!setup->catalog.items[i].lazy)
            add_lines(setup, &setup->catalog.items[i], &lines);
        add_build(setup, &setup->catalog.items[i], &lines);
    }
    if (lines.count)
        qsort(lines.items, lines.count, sizeof *lines.items, by_text);
    for (size_t i = 0; i < lines.count; i++)
        bytes += strlen(lines.items[i]);

    char *text = arena_allocate(&setup->arena, bytes), *end = text;
    for (size_t i = 0; text && i < lines.count; i++)
        end = stpcpy(end, lines.items[i]);
    free(lines.items);
    return text;
}
