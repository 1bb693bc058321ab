/* A program is a lowered plan: the operations of one tile, which run once for each tile. */
#pragma once

#include <stdint.h>
#include <sys/param.h>

#include "base/array.h"

/* The pointers that offsets count from. */
enum {
    BASE_SRC, /* the caller's buffers, moved on to the current tile */
    BASE_DST,
    BASE_SCRATCH, /* the current tile's bank of scratch */
    BASE_SLOT,    /* what was reserved last */
    BASE_PEEKED   /* and up: messages that peers lend */
};

typedef struct {
    uint64_t base : 20, offset : 44;
} place_t;

static inline bool same_place(place_t a, place_t b)
{
    return a.base == b.base && a.offset == b.offset;
}

#define PLACE_OFFSET_LIMIT (UINT64_C(1) << 44)

typedef enum {
    OP_TILE,    /* the next `count` operations are of the tile `first` before the newest */
    OP_RESERVE, /* for the `count` readers from readers[first] */
    OP_PUBLISH,
    OP_LEND,    /* in place of those two: `from` itself is the message, until OP_RECLAIM */
    OP_RECLAIM, /* waits for the readers of all that has been lent */
    OP_PEEK,    /* `peer`'s message becomes the base of `to` */
    OP_RELEASE,
    OP_SEND, /* tagged, of `from`, to `peer` */
    OP_RECV,
    OP_AWAIT,   /* every tagged transfer so far */
    OP_MOVE,    /* `from` to `to` by the MC: into and out of messages, and snapshots */
    OP_COPY_MC, /* a plan's COPY */
    OP_COPY_EC,
    OP_FOLD /* the `count` inputs from inputs[first] into `to` */
} opcode_t;

enum {
    OP_IF_ANY = 0x1,    /* a message that later tiles leave out once its block has run out */
    OP_SIZED_TAG = 0x2, /* only the pair knows its length, so the tag covers `limit` */
    OP_FINAL = 0x4,     /* the fold that scales an average */
    OP_FORWARD = 0x8,   /* the fold also writes to `from` */
    OP_STREAMING = 0x10,
    OP_ANSWERABLE = 0x20 /* a loan: see answers.h */
};

/* In tile t an operation covers min(bytes, limit - t * stride) bytes, or none. */
typedef struct {
    uint8_t code, flags, route;
    int32_t round; /* for messages to people */
    union {
        int32_t peer;
        int32_t first;
    };
    int32_t count;
    place_t from, to;
    size_t bytes, limit;
} op_t;

static inline size_t op_bytes_at(const op_t *op, size_t position)
{
    return position == 0          ? op->bytes
           : op->limit > position ? MIN(op->bytes, op->limit - position)
                                  : 0;
}

enum { PROGRAM_ALIGNMENT = 64 };

/* The room for copies of what a transport or an executor may not reach, each of them aligned. */
typedef struct {
    size_t staged; /* the tagged messages between two AWAITs, with one for a run of like sends */
    size_t lent;   /* the loans between two RECLAIMs */
    size_t folded; /* one fold's inputs and output */
    size_t longest_loan;
    bool sends_only_inputs; /* a tile has one AWAIT, and sends the caller's bytes as they came */
} needs_t;

typedef struct {
    ARRAY(op_t) ops;
    ARRAY(place_t) inputs;
    ARRAY(int) readers;
    size_t tiles, stride; /* SRC and DST move on by `stride` bytes for each tile */
    int depth;            /* tiles in flight, each with a bank of scratch */
    size_t bank_bytes;
    int bases, transfers, widest_fold; /* what the interpreter needs room for */
    int ranks;
    bool by_reference;   /* it lends with OP_LEND */
    bool outgrows_slots; /* and could not lend in any other way */
    bool answerable;     /* some loan is */
    needs_t needs;
} program_t;

static inline size_t program_scratch_bytes(const program_t *program)
{
    return program->bank_bytes * (size_t)program->depth;
}

static inline void program_free(program_t *program)
{
    free(program->ops.items);
    free(program->inputs.items);
    free(program->readers.items);
    *program = (program_t){0};
}
