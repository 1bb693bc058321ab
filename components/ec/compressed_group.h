/* The formats in which a compressed fold finds a group, as the host and a device both see them. */
#pragma once

enum { GROUP_ELEMENTS = 32 };

/* The first three are compressed. */
enum { GROUP_INT8, GROUP_FP8, GROUP_BF16, GROUP_FLOAT32, GROUP_FLOAT16, GROUP_BFLOAT16 };

#define GROUP_BYTES(format)                                                                        \
    ((format) <= GROUP_FP8 ? GROUP_ELEMENTS + 2                                                    \
                           : GROUP_ELEMENTS * ((format) == GROUP_FLOAT32 ? 4 : 2))

/* Of a tutti_compression_t, and of a tutti_dtype_t. */
#define GROUP_OF_COMPRESSION(compression) (GROUP_INT8 + (int)(compression)-TUTTI_COMPRESS_INT8)
#define GROUP_OF_DTYPE(dtype)                                                                      \
    ((dtype) == TUTTI_FLOAT32   ? GROUP_FLOAT32                                                    \
     : (dtype) == TUTTI_FLOAT16 ? GROUP_FLOAT16                                                    \
                                : GROUP_BFLOAT16)
