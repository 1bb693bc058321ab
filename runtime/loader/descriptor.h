/* Descriptors as modules hand them over: checked, and padded to this runtime's structs. */
#pragma once

#include <tutti/cl.h>
#include <tutti/ec.h>
#include <tutti/tl.h>

#include "settings/arena.h"

enum { KIND_COUNT = TUTTI_KIND_ALGORITHM + 1, SCORE_MAX = 1000000 };

typedef union {
    tutti_component_t component;
    tutti_tl_t tl;
    tutti_mc_t mc;
    tutti_ec_t ec;
    tutti_cl_t cl;
    tutti_algorithm_t algorithm;
} descriptor_t;

/* "tl", "mc", "ec", "cl" or "algorithm". */
const char *kind_name(tutti_kind_t kind);

/* Returns NULL and fills `padded`, or says what is wrong with the descriptor. */
const char *descriptor_accept(arena_t *arena, const tutti_component_t *given, descriptor_t *padded);
