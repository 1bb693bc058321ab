/* Copies between a program's layout and packed bytes. The MPI does it, since only it knows the
 * type, and perhaps the memory. Both give an MPI error code, and call no handler. */
#pragma once

#include "datatypes.h"

int pack(const layout_t *layout, word_t buffer, int64_t count, void *packed);
int unpack(const layout_t *layout, word_t buffer, int64_t count, const void *packed);

/* Tutti's pairs have their struct's padding, and MPI's packed ones have none. Both work in place.
 */
void add_padding(const layout_t *pair, int64_t count, char *packed);
void remove_padding(const layout_t *pair, int64_t count, char *padded);
