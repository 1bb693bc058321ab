/* Reads a range of ports as people type it. */
#include "settings/port_range.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define BLANKS " \t\r\n\"'"

static int read_port(const char **text)
{
    const char *digits = *text + strspn(*text, BLANKS);
    size_t length = strspn(digits, "0123456789");
    long port = length > 0 ? strtol(digits, NULL, 10) : 0;

    *text = digits + length + strspn(digits + length, BLANKS);
    return port <= UINT16_MAX ? (int)port : 0;
}

/* iptables parts the ends by a colon, sysctl by a blank, and a word processor by an en dash. */
static bool read_range(const char *text, port_range_t *range)
{
    static const char *const separators[] = {"-", ":", "..", "\xe2\x80\x93", ""};
    size_t which = 0;

    range->first = range->last = read_port(&text);
    if (*text) {
        while (strncmp(text, separators[which], strlen(separators[which])) != 0)
            which++;
        text += strlen(separators[which]);
        range->last = read_port(&text);
    }
    return !*text && range->first > 0 && range->first <= range->last;
}

port_range_t port_range_of(const char *text)
{
    port_range_t range;

    return text && read_range(text, &range) ? range : (port_range_t){0};
}
