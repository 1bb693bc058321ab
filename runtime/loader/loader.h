/* Opens modules. One that has been opened stays for the life of the process, so a second setup
 * pays for a look-up alone. */
#pragma once

#include "loader/descriptor.h"

typedef struct {
    const tutti_component_t *const *descriptors; /* they live as long as the process */
    size_t count;
    const char *problem; /* NULL, or why the module cannot be used; it may live in the arena */
} module_t;

/* `path` is absolute. Any thread may call. */
module_t loader_open(arena_t *arena, const char *path);

/* Whether the file has an ELF note of that name, which is found without loading it. */
bool loader_has_note(const char *path, const char *name);
