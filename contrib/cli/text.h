/* Memory and text for the commands that report on files. Both last until the command ends. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

enum { EXIT_UNUSABLE = 2 };

#define PRINTF_LIKE(text, first) __attribute__((format(printf, text, first)))
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
#define FOR_EACH(item, items, count)                                                               \
    for (__typeof__(&*(items)) item = (items); item != (items) + (count); item++)

void *required(void *memory);              /* ends the command if it is NULL */
void *allocate(size_t count, size_t size); /* zeroed, and required */

/* Any bytes as UTF-8 that a terminal only shows. Equal texts get the same address. */
const char *printable(const char *bytes);
const char *phrase(const char *format, ...) PRINTF_LIKE(1, 2); /* the same, formatted */
const char *duration_text(double nanoseconds);
json_t *lasting(json_t *value); /* an equal value, shared by all who ask for one */

static inline const char *plural(int64_t count)
{
    return count == 1 ? "" : "s";
}

/* A set of ranks, which are added in rising order. Start from zero. */
typedef struct {
    int count, first, last; /* first and last are of the range that is not yet in the text */
    char text[160];
} ranks_t;

void ranks_add_range(ranks_t *ranks, int first, int last);
const char *ranks_text(const ranks_t *ranks); /* "rank 2" or "ranks 0-1,3" */

static inline void ranks_add(ranks_t *ranks, int rank)
{
    ranks_add_range(ranks, rank, rank);
}
