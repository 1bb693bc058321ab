/* Write-back, in host memory that peers map. A rank that has read a writable buffer puts its next
 * message to the owner over those very bytes, while the lines are in its cache, so that they cross
 * between the cores once and not twice.
 *
 * A peer that may write cannot be stopped, nor waited for. So a call that fails takes those pages
 * out of its reach, and they stay private. */
#pragma once

#include "memory/device.h"

typedef struct {
    char *start; /* NULL: the peer has offered none */
    bool written;
} write_back_target_t;

typedef struct {
    device_context_t *host;
    ARRAY(write_back_target_t) targets; /* by peer */
    char *start, *end;                  /* what peers may be writing to; `start` may be NULL */
    size_t tile;
} write_back_t;

/* ---- The owner ---- */

/* Before it lends a writable buffer. All write-backs of a tile have come before the next starts. */
void write_back_expose(write_back_t *write_back, char *start, size_t bytes, size_t tile);

/* Fails if the peers have lost some of these bytes, which share a page with a call that failed. */
tutti_status_t write_back_check_mapped(const write_back_t *write_back, const char *start,
                                       size_t bytes);

/* After a failure: no peer's write reaches the caller's buffer any more. */
tutti_status_t write_back_revoke(write_back_t *write_back);

/* ---- The reader. A message is written back to all its readers, or to none. ---- */

tutti_status_t write_back_set_target(write_back_t *write_back, int peer, char *start);
bool write_back_has_targets(const write_back_t *write_back, const int *readers, int count);

/* The first reader's target, which the caller now fills; NULL unless all have one. */
char *write_back_take_first(write_back_t *write_back, const int *readers, int count);

/* Fills those that are not filled yet. */
tutti_status_t write_back_fill(write_back_t *write_back, const int *readers, int count,
                               const void *message, size_t bytes);
void write_back_drop_targets(write_back_t *write_back, const int *readers, int count);
