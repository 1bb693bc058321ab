/* The libraries that the process has loaded. Use these, and not dl_iterate_phdr, whose lock glibc
 * leaves locked in a child that is forked meanwhile. */
#pragma once

#include <link.h>
#include <tutti/inspect.h>

int libraries_iterate(int (*visit)(struct dl_phdr_info *object, size_t size, void *data),
                      void *data);

/* A count, above 0, that changes with every load. It is cheap enough for a small call. */
unsigned libraries_loads(void);
