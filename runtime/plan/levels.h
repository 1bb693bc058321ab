/* A team's levels inside its hosts, from where its ranks run. */
#pragma once

#include <stdint.h>
#include <tutti/cl.h>

enum { PLACE_NONE = -1 };

/* Where a rank runs. An id tells a socket or a cache from the others of its host. It is PLACE_NONE
 * where the rank may run in several, or nobody has looked. */
typedef struct {
    int16_t ids[TUTTI_LEVELS];
} place_t;

static const place_t no_place = {{PLACE_NONE, PLACE_NONE}};

/* Fills the levels of a shape that has its hosts, and none yet. `places` is by rank, or NULL. The
 * levels need freeing even after a failure. */
tutti_status_t levels_find(tutti_shape_t *shape, const place_t *places);
void levels_free(tutti_shape_t *shape);
