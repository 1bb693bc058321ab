/* A setting's value: from text to its field, and back in one spelling. */
#pragma once

#include <tutti/component.h>

#include "settings/arena.h"

/* Flags of the runtime's own TEXT settings. */
#define SETTING_PATH 0x10000U
#define SETTING_PATH_LIST 0x20000U /* with colons between them */
#define SETTING_LOOSE 0x40000U     /* its blanks and letter case mean nothing */
#define SETTING_PORTS 0x80000U
#define SETTING_PRIVATE_FLAGS (SETTING_PATH | SETTING_PATH_LIST | SETTING_LOOSE | SETTING_PORTS)

typedef enum { VALUE_SET, VALUE_EMPTY, VALUE_BAD } value_result_t;

static inline size_t setting_count(const tutti_setting_t *table)
{
    size_t count = 0;

    while (table && table[count].name)
        count++;
    return count;
}

/* The size of a type's field, or 0 if there is no such type. */
size_t value_bytes(tutti_setting_type_t type);

/* Writes the field only with VALUE_SET. Text that the field points to lives in the arena. */
value_result_t value_parse(arena_t *arena, const tutti_setting_t *setting, const char *text,
                           void *field);

/* Text that parses back to the same value. */
const char *value_format(arena_t *arena, const tutti_setting_t *setting, const void *field);

/* What the setting takes: "a size from 4KiB to 1GiB". */
const char *value_allowed(arena_t *arena, const tutti_setting_t *setting);

/* Whether a filter asks for `name` itself, rather than merely letting it pass. */
bool filter_names(const char *filter, const char *name);

/* ---- quantity.c: the types TUTTI_SETTING_INT, _SIZE, _DURATION and _RATE ---- */

bool quantity_parse(tutti_setting_type_t type, const char *text, int64_t *number);
/* In the largest unit that divides it. */
const char *quantity_format(arena_t *arena, tutti_setting_type_t type, int64_t number);
