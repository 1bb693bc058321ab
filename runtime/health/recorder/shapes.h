/* The shapes of a call's tensors, as one run of words: the list of inputs, then that of outputs. A
 * list is its length and its shapes; a shape is its number of dimensions and its extents. */
#pragma once

#include <stdbool.h>
#include <tutti.h>

#include "base/array.h"

typedef ARRAY(int64_t) shapes_t;

/* After an error, `shapes` is as it was. */
tutti_status_t shapes_encode(shapes_t *shapes, const tutti_extents_t *inputs, size_t input_count,
                             const tutti_extents_t *outputs, size_t output_count);

/* False: out of memory, and `to` is as it was. */
bool shapes_copy(shapes_t *to, const shapes_t *from);
