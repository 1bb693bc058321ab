/* Names, sizes, durations and paths as people type them, for the runtime and for tools alike. */
#ifndef TUTTI_SPELLING_H
#define TUTTI_SPELLING_H

#include <stdbool.h>
#include <stdint.h>
#include <tutti.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Whether the `length` bytes at `typed` mean `name`, Tutti's own for a collective, a datatype, an
 * op or a type of memory. Letter case, blanks, dashes and underscores do not matter, and the names
 * of NCCL, MPI, PyTorch and NumPy count: "All_Reduce", "broadcast", "bf16", "torch.half". */
bool tutti_name_matches(const char *typed, size_t length, const char *name);

/* Read the `length` bytes at `typed` as every setting, rule and flag does, in any locale and letter
 * case, and round to the nearest byte or nanosecond. False leaves the result as it was.
 *     sizes      4096, 64k, 1.5MiB; units are powers of 1024, and inf is SIZE_MAX
 *     durations  500ms, 1.5m, 2 hours; a bare number is seconds, and inf is INT64_MAX */
bool tutti_size_parse(const char *typed, size_t length, size_t *bytes);
bool tutti_duration_parse(const char *typed, size_t length, int64_t *nanoseconds);

/* Copies a path, with the home folder in place of a leading ~ or ~user. TUTTI_ERR_INVALID: there
 * is no such folder on record, or the result needs more than `room` bytes. */
tutti_status_t tutti_path_expand(const char *typed, char *path, size_t room);

/* So that a later chdir does not change what it names. Where that cannot be done, it is copied. */
void tutti_path_absolute(const char *given, char *path, size_t room);

#ifdef __cplusplus
}
#endif

#endif
