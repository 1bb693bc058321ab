/* Matches names against a filter of prefixes. */
#include "base/prefix_list.h"

#include <string.h>

listing_t prefix_list_find(const char *filter, const char *name)
{
    if (!filter || !*filter)
        return LISTED_BY_PREFIX;

    const char *item = filter + prefix_list_leaves_out(filter);
    bool all_exact = *item == '=';
    listing_t found = LISTED_NOT;

    while (*item) {
        bool exact = all_exact || *item == '=';

        item += strspn(item, "=");

        size_t length = strcspn(item, ",");
        bool starts = length > 0 && strncasecmp(item, name, length) == 0;

        if (starts && name[length] == '\0')
            return LISTED_BY_NAME;
        if ((starts && !exact) || (length == 3 && strncasecmp(item, "all", 3) == 0))
            found = LISTED_BY_PREFIX;
        item += length + (item[length] == ',');
    }
    return found;
}
