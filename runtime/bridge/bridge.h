/* A team's bridge runs the calls that the interpreter cannot run alone: those on device memory, and
 * those in which a rank lends a buffer in place of its bytes. The programs and the wire are the
 * same. The team's lock guards it. */
#pragma once

#include "interpreter/interpreter.h"

typedef struct bridge bridge_t;
typedef struct station station_t;

/* The best MC or EC for a type of memory. `*descriptor` is NULL where there is none. */
typedef tutti_status_t (*find_fn)(void *owner, tutti_kind_t kind, tutti_memory_t memory,
                                  const void **descriptor, const void **settings);

/* As in tutti_config_t. */
typedef struct {
    tutti_memory_t memory;
    int ordinal;
    void *context;
} home_t;

typedef struct {
    int rank;
    const uint8_t *route_of;
    bool no_device_work;
    home_t home;
    int cache_entries;
    size_t cache_bytes, scratch_bytes;
    find_fn find;
    void *owner;
} bridge_params_t;

/* One of a call's buffers. */
typedef struct {
    const void *start;
    size_t bytes;
    const char *name;
} buffer_use_t;

/* A request's way over the bridge. */
typedef struct {
    station_t *station;    /* NULL: it has no need of the bridge, and the rest means nothing */
    tutti_memory_t memory; /* of the buffers that are on a device */
    tutti_allocation_t allocations[2]; /* by BASE_SRC and BASE_DST */
    void *stream, *stream_mark;

    /* A send or recv stages its pieces in these by turns. */
    struct {
        char *memory;
        void *mark;
    } relays[2];
    size_t relayed; /* bytes whose copy has been queued */
} passage_t;

/* ---- bridge.c ---- */

/* Opens the host's MC and EC, which it sets in `interpreter`, and the home device if any. */
tutti_status_t bridge_create(const bridge_params_t *params, interpreter_t *interpreter,
                             bridge_t **made);
/* The interpreter that it serves from now on, which has its routes. */
void bridge_bind(bridge_t *bridge, interpreter_t *interpreter);
/* Where a call has been cut short: shuts out the peers, and waits a moment for the devices. */
void bridge_halt(bridge_t *bridge);
void bridge_destroy(bridge_t *bridge);
void bridge_statistics(const bridge_t *bridge, tutti_ipc_statistics_t *statistics);

/* ---- locate.c ---- */

/* Whether the process has loaded a device's driver, without which it has no device memory. */
bool driver_is_loaded(void);

/* Finds out where the two buffers are. TUTTI_ERR_INVALID and TUTTI_ERR_UNSUPPORTED are the caller's
 * mistakes; any other error is the team's. */
tutti_status_t passage_locate(bridge_t *bridge, tutti_memory_t declared,
                              const buffer_use_t buffers[2], passage_t *passage);
/* Whether its buffers are best lent whole. */
bool passage_lends(const passage_t *passage);
/* With no station, the host's. */
tutti_status_t passage_kernel(const bridge_t *bridge, const station_t *station, tutti_dtype_t dtype,
                              tutti_op_t op, tutti_kernel_fn *kernel);

/* ---- passage.c: for a request with a station ---- */

/* As the request starts: what is on the caller's stream now comes first. */
tutti_status_t passage_enter(passage_t *passage);
/* TUTTI_IN_PROGRESS until that is over. */
tutti_status_t passage_ready(passage_t *passage);
void passage_leave(passage_t *passage);

/* A send or recv of `total` bytes goes in pieces of this size, and ends with a shorter one. It is
 * no round number, so that few messages end with an empty piece. */
#define MESSAGE_PIECE_BYTES (((size_t)4 << 20) + 4096)

/* Each is given the transfer of the piece that starts `done` bytes into the buffer, and gives
 * TUTTI_IN_PROGRESS until it can go on. The first two point it at memory that the route reaches. */
tutti_status_t passage_before_send(passage_t *passage, const route_t *route, size_t done,
                                   size_t total, tutti_transfer_t *transfer);
tutti_status_t passage_before_recv(passage_t *passage, const route_t *route, size_t done,
                                   size_t total, tutti_transfer_t *transfer);
tutti_status_t passage_after_recv(passage_t *passage, char *buffer, size_t done,
                                  const tutti_transfer_t *transfer);

/* ---- shared.c ---- */

/* The passage for the next call, if both its buffers are shared host memory; else NULL. */
const passage_t *bridge_find_shared(bridge_t *bridge, const void *src, size_t src_bytes,
                                    const void *dst, size_t dst_bytes);

/* ---- execute.c ---- */

/* In place of interpreter_prepare and interpreter_start. */
tutti_status_t bridge_start(bridge_t *bridge, const passage_t *passage, const program_t *program,
                            const void *src, void *dst, tutti_kernel_fn kernel, uint64_t signature);
/* Takes over a call on host memory that has met a message which it cannot read. */
tutti_status_t bridge_adopt(bridge_t *bridge);
/* As interpreter_advance and interpreter_awaited. */
tutti_status_t bridge_advance(bridge_t *bridge);
int bridge_awaited(const bridge_t *bridge);
