/* Which calls TUTTI_COMPRESS applies to, and what it may cost them in precision. */
#pragma once

#include <tutti/ec.h>

#include "base/types.h"

/* A shorter call waits for latency, which compressing does not shorten. */
enum { LEAST_COMPRESSED_BYTES = 32 << 10 };

/* Zero for an exact call. */
typedef struct {
    tutti_compression_t format;
    tutti_dtype_t dtype;
    size_t group_bytes, compressed_group_bytes;
    bool averages;
} compression_t;

/* Scans find offsets and counts, where an error would matter. */
static inline bool may_compress(const tutti_collective_info_t *info)
{
    return info->reduces && !info->prefix;
}

/* For a sum on a network. Float32 cannot hold a float64's range, and a format must save bytes. */
static inline compression_t compression_of(tutti_compression_t format, tutti_dtype_t dtype)
{
    compression_t compression = {format, dtype, TUTTI_COMPRESSED_ELEMENTS * dtype_info[dtype].bytes,
                                 .compressed_group_bytes = tutti_compressed_group_bytes(format)};
    bool fits = dtype == TUTTI_FLOAT32 || dtype == TUTTI_FLOAT16 || dtype == TUTTI_BFLOAT16;

    return format != TUTTI_COMPRESS_NONE && fits &&
                   compression.compressed_group_bytes < compression.group_bytes
               ? compression
               : (compression_t){0};
}

/* The most that `roundings` of them, one after another, add to a sum's error, as a part of the sum
 * of each rank's largest magnitude in the group. One adds half of the widest gap between codes. */
static inline double compression_error(const compression_t *compression, int roundings)
{
    static const double each[] = {[TUTTI_COMPRESS_INT8] = 1.0 / 254,
                                  [TUTTI_COMPRESS_FP8] = 1.0 / 28,
                                  [TUTTI_COMPRESS_BF16] = 1.0 / 256};
    double growth = 1;

    for (int i = 0; i < roundings; i++)
        growth *= 1 + each[compression->format];
    return growth - 1;
}
