/* A batch is what one start puts on a stream: a call or a group, and the copies that bring its
 * device buffers to the host and back. It never changes, so a graph can replay it.
 *
 * On the host the buffers lie in an image. That is the pinned memory itself where they fit, and the
 * batch then has one step. Otherwise they pass through it in as many steps as it takes. */
#pragma once

#include "base/array.h"
#include "engine/request.h"
#include "engine/team_info.h"

typedef struct {
    char *device;
    size_t image, pinned, bytes; /* the first two are offsets */
    size_t step;
} batch_copy_t;

typedef ARRAY(batch_copy_t) batch_copies_t;

typedef struct {
    tutti_request_t request; /* a copy of the caller's, which the engine runs in its place */
    bool on_device[2];
    size_t image[2]; /* where such a buffer is */
} batch_call_t;

typedef struct batch {
    tutti_table_link_t link; /* its key is what the stream writes as `ready` */
    TAILQ_ENTRY(batch) list_link;
    struct proxy *proxy;

    bool on_stream;    /* otherwise it only takes its turn, and the caller's requests then run */
    bool has_requests; /* the engine has the caller's as pending */
    bool is_ignored;   /* by the statistics */
    int64_t enqueued_at, timeout;

    uint64_t capture;      /* 0, or the id of the one that it is in */
    void *mark;            /* its end, within that */
    _Atomic bool released; /* by its graph */

    batch_copies_t in, out;
    size_t image_bytes;
    bool is_pinned;
    size_t steps, run_step; /* the last step that copies in is the first that copies out */

    size_t count;
    batch_call_t calls[];
} batch_t;

/* NULL without memory. The caller fills in `on_device`. */
batch_t *batch_create(tutti_request_t *const *requests, size_t count);

/* Fills in the image, the copies and the steps. */
tutti_status_t batch_lay_out(batch_t *batch, const team_info_t *team, size_t pinned_bytes);

/* Under the engine's lock: a batch on a stream holds its prepared calls, until it is dropped. */
void batch_hold_calls(batch_t *batch);
void batch_drop_calls(batch_t *batch);

void batch_free(batch_t *batch);
