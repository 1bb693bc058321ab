/* Where the code of an algorithm or a CL comes from. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <tutti.h>

/* Whether a loaded module was built from the algorithms and CLs that this library was built with.
 * Its name, its folder and its descriptors count for nothing. */
bool origin_is_stock(const char *file);

/* A hash of a loaded module's file, as it was when this process first asked. */
tutti_status_t origin_build(const char *file, uint64_t *build);
