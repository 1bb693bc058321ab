/* A piece of a longer text. Pieces that are cut from one have no blanks at their ends. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    const char *at;
    size_t length;
} span_t;

span_t span_of(const char *text); /* NULL is empty */

/* Divides `text` at its first separator. False: it has none, and all of it is the head. */
bool span_cut(span_t text, char separator, span_t *head, span_t *tail);
/* Takes the next item that is not empty off a list. */
bool span_next(span_t *list, char separator, span_t *item);

/* Whether `name` is in a list with commas, in any letter case. */
bool span_listed(span_t name, const char *list);

/* False: it is not all digits, or has too many. */
bool span_number(span_t text, size_t *value);
