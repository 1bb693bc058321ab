/* Where a program makes a call. A site is three texts, end to end: the call's name, "file:line",
 * and the bytes and name of an element, as in "4 MPI_INT". Each may be empty. So it travels as it
 * is, and a pointer to it is all that a call records. */
#pragma once

#include <string.h>
#include <tutti.h>

#define NO_SITE "\0\0"

static inline const char *site_texts(const tutti_site_t *site)
{
    return site ? (const char *)site : NO_SITE;
}

static inline const char *site_place(const char *site)
{
    return site + strlen(site) + 1;
}

static inline const char *site_element(const char *site)
{
    return site_place(site_place(site));
}

static inline size_t site_bytes(const char *site)
{
    return (size_t)(site_place(site_element(site)) - site);
}

typedef struct {
    char text[128];
} amount_t;

/* "8 float32", or where the site has elements, "2 MPI_INT (8 bytes)". */
amount_t site_amount(const char *site, uint64_t count, tutti_dtype_t dtype);
