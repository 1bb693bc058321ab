/* Paths. tutti_path_expand is in tutti/spelling.h. */
#pragma once

#include <limits.h>

/* So that a later chdir does not change what it names. Where that cannot be done, it is copied. */
void path_make_absolute(const char *given, char path[PATH_MAX]);
