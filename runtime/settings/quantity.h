/* Whole numbers, sizes and durations: the types TUTTI_SETTING_INT, _SIZE and _DURATION. The parsers
 * of the last two are public, in tutti/spelling.h. */
#pragma once

#include <tutti/component.h>

#include "settings/arena.h"

bool quantity_parse(tutti_setting_type_t type, const char *text, int64_t *number);

/* In the largest unit that divides it. */
const char *quantity_format(arena_t *arena, tutti_setting_type_t type, int64_t number);
