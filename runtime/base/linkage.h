/* What a loaded shared object takes from others: the objects that it needs, and their functions.
 * An object is given by any address in it. The runtime's own object is left out. */
#pragma once

#include <stdbool.h>

typedef struct {
    const char *name; /* NULL ends a table */
    void (*function)(void);
} symbol_binding_t;

/* Sends the calls of `object`, and of all that it needs, to the table's functions. */
void linkage_rebind(const void *object, const symbol_binding_t *bindings);

/* Whether `address` lies in `object`, or in one that it needs and that was not loaded before it. */
bool linkage_brought_in(const void *object, const void *address);
