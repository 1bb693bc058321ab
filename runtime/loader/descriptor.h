/* Descriptors as modules hand them over. */
#pragma once

#include <tutti/cl.h>
#include <tutti/ec.h>
#include <tutti/tl.h>

#include "settings/arena.h"

enum { KIND_COUNT = TUTTI_KIND_ALGORITHM + 1, SCORE_MAX = 1000000 };

/* "tl", "mc", "ec", "cl" or "algorithm". */
const char *kind_name(tutti_kind_t kind);

/* NULL, or what is wrong with it. */
const char *descriptor_problem(arena_t *arena, const tutti_component_t *descriptor);
