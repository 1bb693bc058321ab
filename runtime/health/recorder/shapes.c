/* Checks and encodes the shapes that a caller gives. Room is kept, so a steady job allocates none.
 */
#include "health/recorder/shapes.h"

#include <string.h>

#include "base/report.h"

enum { MOST_DIMENSIONS = 64, MOST_TENSORS = TUTTI_MAX_TEAM_SIZE };

static bool resize(shapes_t *shapes, size_t words)
{
    if (words > shapes->capacity) {
        int64_t *items = realloc(shapes->items, words * sizeof *items);

        if (!items)
            return false;
        shapes->items = items;
        shapes->capacity = words;
    }
    shapes->count = words;
    return true;
}

/* The words that a list takes, or 0 if it is malformed. */
static size_t measure(const tutti_extents_t *list, size_t count)
{
    size_t words = 1 + count;

    if (count > MOST_TENSORS || (count > 0 && !list))
        return 0;
    for (size_t i = 0; i < count; i++) {
        if (list[i].dimensions > MOST_DIMENSIONS)
            return 0;
        for (size_t axis = 0; axis < list[i].dimensions; axis++, words++)
            if (!list[i].extents || list[i].extents[axis] < 0)
                return 0;
    }
    return words;
}

static void encode(int64_t *word, const tutti_extents_t *list, size_t count)
{
    *word++ = (int64_t)count;
    for (size_t i = 0; i < count; i++) {
        *word++ = (int64_t)list[i].dimensions;
        for (size_t axis = 0; axis < list[i].dimensions; axis++)
            *word++ = list[i].extents[axis];
    }
}

tutti_status_t shapes_encode(shapes_t *shapes, const tutti_extents_t *inputs, size_t input_count,
                             const tutti_extents_t *outputs, size_t output_count)
{
    size_t input_words = measure(inputs, input_count);
    size_t output_words = measure(outputs, output_count);

    if (input_words == 0 || output_words == 0)
        return tutti_fail(TUTTI_ERR_INVALID,
                          "a list of shapes has at most %d, each of at most %d extents from 0 up, "
                          "and no NULL array",
                          MOST_TENSORS, MOST_DIMENSIONS);
    if (!resize(shapes, input_words + output_words))
        return out_of_memory();
    encode(shapes->items, inputs, input_count);
    encode(shapes->items + input_words, outputs, output_count);
    return TUTTI_OK;
}

bool shapes_copy(shapes_t *to, const shapes_t *from)
{
    if (!resize(to, from->count))
        return false;
    memcpy(to->items, from->items, from->count * sizeof *from->items);
    return true;
}
