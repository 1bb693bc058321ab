/* Files that appear whole or not at all. A function that returns false has said what is wrong. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

typedef bool (*print_fn)(FILE *out, const void *context);

/* Whether the file could be written now. It leaves nothing behind. */
bool whole_file_check(const char *path, bool overwrite);

/* A file that is overwritten keeps its permissions, and a link to it stays a link. */
bool whole_file_write(const char *path, bool overwrite, print_fn print, const void *context);
