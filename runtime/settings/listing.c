/* Finds keys and values in listings, which may be a peer's and lack their last line's end. */
#include "settings/listing.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

enum { VALUE_WIDTH = 200 };

static size_t line_length(const char *line)
{
    size_t length = strcspn(line, "\n");

    return length + (line[length] != '\0');
}

listing_key_t listing_first_difference(const char *a, const char *b)
{
    int order = 0;

    for (size_t length; *a && *b && (order = strncmp(a, b, length = line_length(a))) == 0;
         a += length, b += length)
        continue;

    const char *line = order < 0 || (order == 0 && *a) ? a : b;
    return (listing_key_t){line, (int)strcspn(line, "=\n")};
}

/* Empty where the key is absent. */
static listing_key_t value_of(const char *listing, listing_key_t key)
{
    for (const char *line = listing; *line; line += line_length(line))
        if (strncmp(line, key.text, (size_t)key.length) == 0 && line[key.length] == '=')
            return (listing_key_t){line + key.length + 1,
                                   (int)strcspn(line + key.length + 1, "\n")};
    return (listing_key_t){"", 0};
}

bool listing_agrees(const char *a, const char *b, listing_key_t key)
{
    listing_key_t one = value_of(a, key), other = value_of(b, key);

    return one.length == other.length && memcmp(one.text, other.text, (size_t)one.length) == 0;
}

listing_value_t listing_show(const char *listing, listing_key_t key)
{
    listing_key_t value = value_of(listing, key);
    listing_value_t shown = {"unset"};

    if (value.length > 0)
        snprintf(shown.text, sizeof shown.text, "\"%.*s\"", MIN(value.length, VALUE_WIDTH),
                 value.text);
    return shown;
}
