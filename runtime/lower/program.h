/* A program is a lowered plan: the operations of one tile, which run once for each tile. An
 * operation means what its own fields say, whatever stands beside it. */
#pragma once

#include <stdint.h>
#include <sys/param.h>

#include "base/array.h"
#include "lower/compression.h"

/* The pointers that offsets count from. */
enum {
    BASE_SRC, /* the caller's buffers, moved on to the current tile */
    BASE_DST,
    BASE_SCRATCH, /* the current tile's part of the scratch */
    BASE_BOUNCE,  /* copies of the caller's blocks, where the EC or the peers reach them */
    BASE_SLOT,    /* what was reserved last */
    BASE_PEEKED   /* and up: messages that peers lend */
};

typedef struct {
    uint64_t base : 20, offset : 44;
} location_t;

static inline bool same_location(location_t a, location_t b)
{
    return a.base == b.base && a.offset == b.offset;
}

#define LOCATION_OFFSET_LIMIT (UINT64_C(1) << 44)

/* "The readers" are the `count` ranks from readers[first]. */
typedef enum {
    /* Each governs the next `count` operations. */
    OP_TILE,  /* they are of the tile `first` before the newest, if there is one */
    OP_FIRST, /* they run in the first pass alone */
    OP_LAST,

    /* Over a route that lends. */
    OP_RESERVE, /* a slot for the readers becomes BASE_SLOT */
    OP_PUBLISH,
    OP_PEEK, /* `peer`'s message becomes the base of `to` */
    OP_RELEASE,
    OP_LEND,    /* in place of the first two: `from` itself is the message, until OP_RECLAIM */
    OP_RECLAIM, /* waits for the readers of all that has been lent */
    OP_UNPIN,   /* the call is done with peers' buffers, and they with its own */

    /* Tagged transfers of `from`, with `peer`. */
    OP_SEND,
    OP_RECV,
    OP_AWAIT, /* every one so far */

    /* Work on the host: `from` to `to`. */
    OP_MOVE,    /* by the MC: into and out of messages, and snapshots */
    OP_COPY_MC, /* a plan's COPY */
    OP_COPY_EC,
    OP_LOOPBACK, /* by the rank's route to itself, which it waits for */
    OP_FOLD,     /* the `count` inputs from inputs[first] */

    /* Write-back, as in memory/write_back.h. */
    OP_TARGET, /* BASE_SLOT becomes the target of the next message to the readers, or NULL */
    OP_STORE,  /* a move out of a message, unless that is at `to` already */

    /* Work that only joins a device's queue. */
    OP_DEVICE_COPY_MC,
    OP_DEVICE_COPY_EC,
    OP_DEVICE_FOLD,
    OP_UPLOAD, /* if `peer`'s message, the base of `to`, is in host memory: moves it to the device,
                  at the offset of `from` in the workspace for that */
    OP_RELEASE_LATER, /* once the queue has read the message */
    OP_FENCE,         /* waits for the queue, and makes those releases */
    OP_FENCE_IF_HELD, /* only if `peer`'s is due, or with ANY_PEER that of a mapped buffer */

    /* Staging (memory/banks.h): of entry `count`, at the offset of `to` in the current bank. */
    OP_SWITCH_BANKS,
    OP_STAGE, /* queues the copy of `from` */
    OP_SEND_STAGED,
    OP_RECV_STAGED, /* for `from` */
    OP_UNSTAGE      /* waits for every such receive so far, and queues the copy out of it */
} opcode_t;

enum { ANY_PEER = -1 };

enum {
    OP_IF_ANY = 0x1,    /* a message that later tiles leave out once its block has run out */
    OP_SIZED_TAG = 0x2, /* only the pair knows its length, so the tag covers `limit` */
    OP_FINAL = 0x4,     /* the fold that scales an average */
    OP_FORWARD = 0x8,   /* the fold also writes to `from`, unless its base is NULL */
    OP_STREAMING = 0x10,
    OP_WRITABLE = 0x20,    /* the reader of what is lent may write back to it */
    OP_WRITTEN_TO = 0x40,  /* the message that is peeked at may have been written back to `from` */
    OP_FROM_DEVICE = 0x80, /* of a tagged transfer or a loopback: that end is in device memory */
    OP_TO_DEVICE = 0x100,
    OP_READ_TO = 0x200, /* a buffer that the peeked message refers to may be copied to `from` */

    /* A fold whose inputs and output are compressed, though `bytes` counts uncompressed ones, */
    OP_COMPRESSED = 0x400,
    OP_UNCOMPRESSED_INPUT = 0x800,  /* but for the input whose index is the offset of `from`, */
    OP_UNCOMPRESSED_OUTPUT = 0x1000 /* or for the output */
};

/* In tile t an operation covers min(bytes, limit - t * stride) bytes, or none. */
typedef struct {
    uint8_t code, route;
    uint16_t flags;
    int32_t round; /* for messages to people */
    union {
        int32_t peer;
        int32_t first;
    };
    int32_t count;
    location_t from, to;
    uint64_t bytes, limit;
} op_t;

_Static_assert(sizeof(op_t) == 48, "every field has a fixed width, and there is no padding");

typedef ARRAY(op_t) op_list_t;

static inline size_t op_bytes_at(const op_t *op, size_t position)
{
    return position == 0          ? op->bytes
           : op->limit > position ? MIN(op->bytes, op->limit - position)
                                  : 0;
}

enum { PROGRAM_ALIGNMENT = 64 };

/* The memory that a program is lowered for. Zero is the host's, which no peer maps. */
typedef struct {
    uint8_t type;       /* the device's tutti_memory_t, or 0 */
    bool queued;        /* the work joins that device's queue; else the host does it */
    uint8_t on_device;  /* a bit for each of BASE_SRC and BASE_DST */
    uint8_t mappable;   /* likewise: peers can map it */
    uint8_t reached_by; /* a bit for each route that reaches that type */
} program_memory_t;

typedef struct {
    op_list_t ops;
    ARRAY(location_t) inputs;
    ARRAY(int) readers;
    size_t tiles, stride; /* SRC and DST move on by `stride` bytes for each tile */
    int depth;            /* tiles in flight, each with its part of the scratch */
    int ranks;
    program_memory_t memory;
    bool by_reference; /* it lends with OP_LEND */
    bool writable;     /* some buffer that it lends is */
    compression_t compression;

    /* What the interpreter must provide. */
    size_t tile_scratch_bytes, bounce_bytes, upload_bytes;
    size_t staged_bytes, staged_entries; /* in one bank */
    int bases, transfers, lends, widest_fold;
} program_t;

static inline size_t program_scratch_bytes(const program_t *program)
{
    return program->tile_scratch_bytes * (size_t)program->depth;
}

/* Whether it has no operation but the host's work, tagged transfers, and lending by slot. */
static inline bool program_is_plain(const program_t *program)
{
    return !program->by_reference && program->memory.type == 0;
}

static inline void program_free(program_t *program)
{
    free(program->ops.items);
    free(program->inputs.items);
    free(program->readers.items);
    *program = (program_t){0};
}
