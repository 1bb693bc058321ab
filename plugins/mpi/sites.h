/* Where a program makes its calls, and in which datatype, for the text of a failure. */
#pragma once

#include "call.h"
#include "datatypes.h"

typedef struct {
    const void *caller;
    const function_t *function;
    const predefined_t *element;
    const tutti_site_t *site;
} site_entry_t;

/* Zero is an empty table. */
typedef struct {
    site_entry_t *entries;
    size_t capacity, count;
} sites_t;

/* `element` is NULL for a derived type. `element_bytes` is what one takes in Tutti's call. */
const tutti_site_t *sites_find(sites_t *sites, const call_t *call, const predefined_t *element,
                               size_t element_bytes);
void sites_clear(sites_t *sites);
