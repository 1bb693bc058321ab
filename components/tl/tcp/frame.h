/* tl/tcp's wire format. A message goes in frames of FRAME_BYTES, of which the last is shorter, and
 * an empty message in one. Each frame's header goes on stripe 0. Its bytes are cut into pieces,
 * which go round the stripes that the header counts, the first behind the header.
 *
 * Both ends take the pieces in that order, so a pair's messages keep theirs and need no numbers.
 * The kernel's buffers keep the other stripes busy meanwhile. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/param.h>

/* A long message can take more stripes from one frame to the next. */
#define FRAME_BYTES ((size_t)2 << 20)
#define LONGEST_PIECE ((size_t)64 << 10)

typedef struct {
    uint64_t tag;
    uint64_t total : 56, stripes : 8; /* the message's length, and this frame's stripes */
} frame_header_t;

typedef struct {
    int stripe;
    size_t bytes;
} piece_t;

/* Of the frame that holds byte `at` of a message. */
static inline size_t frame_length(size_t total, size_t at)
{
    return MIN(total - (at - at % FRAME_BYTES), FRAME_BYTES);
}

static inline bool frame_ends_at(size_t total, size_t at)
{
    return at == total || at % FRAME_BYTES == 0;
}

/* What is left of the piece that holds byte `at`. All stripes get the same number of pieces. */
static inline piece_t piece_at(frame_header_t header, size_t at)
{
    size_t length = frame_length(header.total, at), offset = at % FRAME_BYTES;
    size_t stripes = header.stripes;

    if (stripes == 1 || length == 0)
        return (piece_t){0, length - offset};

    size_t bytes = howmany(length, stripes * howmany(length, stripes * LONGEST_PIECE));
    return (piece_t){(int)(offset / bytes % stripes), MIN(bytes - offset % bytes, length - offset)};
}
