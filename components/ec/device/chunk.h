/* A chunk is the 16 bytes that a thread folds at a time, in registers. */
#pragma once

#include "dialect.h"

typedef struct {
    uint32_t words[CHUNK_BYTES / 4];
} chunk_t;

/* Rolled loops cannot index registers, so single bytes are shifted in and out. */
INLINE chunk_t load_bytes(uint64_t from, uint32_t bytes)
{
    chunk_t chunk = {{0, 0, 0, 0}};

    ROLLED_FOR (uint32_t i = bytes; i-- > 0;) {
        UNROLLED_FOR (int word = 3; word > 0; word--)
            chunk.words[word] = chunk.words[word] * 256 + (chunk.words[word - 1] >> 24);
        chunk.words[0] = chunk.words[0] << 8 | AT(const uint8_t, from + i);
    }
    return chunk;
}

INLINE void store_bytes(uint64_t to, uint32_t bytes, chunk_t chunk)
{
    ROLLED_FOR (uint32_t i = 0; i < bytes; i++) {
        AT(uint8_t, to + i) = (uint8_t)chunk.words[0];
        UNROLLED_FOR (int word = 0; word < 3; word++)
            chunk.words[word] = chunk.words[word] >> 8 | chunk.words[word + 1] << 24;
        chunk.words[3] >>= 8;
    }
}

/* These touch just `bytes` bytes, with the widest access that the address allows. */
INLINE chunk_t load_chunk(uint64_t from, uint32_t bytes)
{
    chunk_t chunk;

    if (bytes < CHUNK_BYTES || from % 4 != 0)
        return load_bytes(from, bytes);
    if (from % CHUNK_BYTES == 0) {
        wide_t wide = AT(const wide_t, from);
        chunk_t whole = {{wide.x, wide.y, wide.z, wide.w}};

        return whole;
    }
    UNROLLED_FOR (uint64_t word = 0; word < 4; word++)
        chunk.words[word] = AT(const uint32_t, from + 4 * word);
    return chunk;
}

INLINE void store_chunk(uint64_t to, uint32_t bytes, chunk_t chunk)
{
    if (bytes < CHUNK_BYTES || to % 4 != 0) {
        store_bytes(to, bytes, chunk);
    } else if (to % CHUNK_BYTES == 0) {
        wide_t wide = {chunk.words[0], chunk.words[1], chunk.words[2], chunk.words[3]};

        AT(wide_t, to) = wide;
    } else {
        UNROLLED_FOR (uint64_t word = 0; word < 4; word++)
            AT(uint32_t, to + 4 * word) = chunk.words[word];
    }
}

/* An element's bits, by its index. `put` takes a chunk whose element is still zero. */
#define DEFINE_ELEMENTS(bits)                                                                      \
    INLINE uint##bits##_t get_##bits(const chunk_t *chunk, int index)                              \
    {                                                                                              \
        return (uint##bits##_t)(chunk->words[index * (bits) / 32] >> index * (bits) % 32);         \
    }                                                                                              \
    INLINE void put_##bits(chunk_t *chunk, int index, uint##bits##_t code)                         \
    {                                                                                              \
        chunk->words[index * (bits) / 32] |= (uint32_t)code << index * (bits) % 32;                \
    }

DEFINE_ELEMENTS(8)
DEFINE_ELEMENTS(16)
DEFINE_ELEMENTS(32)

INLINE uint64_t get_64(const chunk_t *chunk, int index)
{
    return (uint64_t)get_32(chunk, 2 * index + 1) << 32 | get_32(chunk, 2 * index);
}

INLINE void put_64(chunk_t *chunk, int index, uint64_t code)
{
    put_32(chunk, 2 * index, (uint32_t)code);
    put_32(chunk, 2 * index + 1, (uint32_t)(code >> 32));
}
