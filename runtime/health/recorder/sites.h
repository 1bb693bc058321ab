/* Where a program makes a call. A site is two texts, end to end: the call's name and "file:line".
 * Either may be empty. So it travels as it is, and a pointer to it is all that a call records. */
#pragma once

#include <string.h>
#include <tutti.h>

#define NO_SITE "\0"

static inline const char *site_texts(const tutti_site_t *site)
{
    return site ? (const char *)site : NO_SITE;
}

static inline const char *site_place(const char *site)
{
    return site + strlen(site) + 1;
}

static inline size_t site_bytes(const char *site)
{
    return strlen(site) + strlen(site_place(site)) + 2;
}
