/* A fast 64-bit hash for signatures and cache keys. It is no defence against an adversary. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* For a fixed `hash` no two values collide, and the other way round. */
static inline uint64_t hash_mix(uint64_t hash, uint64_t value)
{
    uint64_t mixed = (hash * 0x9e3779b97f4a7c15U + value + 1) * 0xd6e8feb86659fd93U;

    return mixed ^ mixed >> 32;
}

static inline uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t length)
{
    for (size_t i = 0; i < length; i++)
        hash = hash_mix(hash, ((const unsigned char *)bytes)[i]);
    return hash;
}
