/* The environment variables that launchers set. A NULL name is never set. */
#pragma once

#include <netdb.h>
#include <stdbool.h>

/* Copies a value without the blanks around it; false if that leaves nothing. */
bool variable_text(const char *name, char text[NI_MAXHOST]);
bool variable_is_set(const char *name);
bool variable_number(const char *name, int *number);
int variable_count(const char *name); /* 0 unless it is a number above that */
bool variable_starts_with(const char *name, const char *start);

/* How many processes were started with its present value, counting from this one up its ancestors
 * for as long as /proc shows them. So it is 0 for a value that this process has set itself, and
 * lower for a launcher's variables than for those of a launcher around that. */
int variable_depth(const char *name);
