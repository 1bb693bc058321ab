/* Reads lists and numbers out of text without copying it. */
#include "select/span.h"

#include <ctype.h>
#include <string.h>

#include "settings/spelling.h"

span_t span_of(const char *text)
{
    return (span_t){text, text ? strlen(text) : 0};
}

static span_t trimmed(const char *from, const char *to)
{
    while (from < to && strchr(BLANKS, *from))
        from++;
    while (from < to && strchr(BLANKS, to[-1]))
        to--;
    return (span_t){from, (size_t)(to - from)};
}

bool span_cut(span_t text, char separator, span_t *head, span_t *tail)
{
    const char *end = text.at + text.length, *found = memchr(text.at, separator, text.length);

    *head = trimmed(text.at, found ? found : end);
    *tail = trimmed(found ? found + 1 : end, end);
    return found;
}

bool span_next(span_t *list, char separator, span_t *item)
{
    while (list->length > 0) {
        span_cut(*list, separator, item, list);
        if (item->length > 0)
            return true;
    }
    return false;
}

static bool spelled_alike(span_t one, span_t other)
{
    size_t same = 0;

    if (one.length != other.length)
        return false;
    while (same < one.length && ascii_lower(one.at[same]) == ascii_lower(other.at[same]))
        same++;
    return same == one.length;
}

bool span_listed(span_t name, const char *list)
{
    span_t rest = span_of(list), item;

    while (span_next(&rest, ',', &item))
        if (spelled_alike(item, name))
            return true;
    return false;
}

bool span_number(span_t text, size_t *value)
{
    *value = 0;
    for (size_t i = 0; i < text.length; i++)
        if (!isdigit((unsigned char)text.at[i]) || __builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, text.at[i] - '0', value))
            return false;
    return text.length > 0;
}
