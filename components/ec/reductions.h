/* Which kernel does each op on each datatype, for every executor. Those that give the same bits
 * share one. EACH_REDUCTION(X) expands to X(dtype, op, kernel) for all that tutti_op_fits() allows.
 */
#pragma once

#include <tutti.h>

enum { DTYPE_LIMIT = TUTTI_FLOAT64_INT32 + 1, OP_LIMIT = TUTTI_MAXLOC + 1 };

#define INTEGER_OPS(X, dtype, type, bits)                                                          \
    X(dtype, TUTTI_SUM, sum_uint##bits)                                                            \
    X(dtype, TUTTI_PROD, prod_uint##bits)                                                          \
    X(dtype, TUTTI_MIN, min_##type)                                                                \
    X(dtype, TUTTI_MAX, max_##type)                                                                \
    X(dtype, TUTTI_AVG, avg_##type)                                                                \
    X(dtype, TUTTI_BAND, band_bytes)                                                               \
    X(dtype, TUTTI_BOR, bor_bytes)                                                                 \
    X(dtype, TUTTI_BXOR, bxor_bytes)                                                               \
    X(dtype, TUTTI_LAND, land_uint##bits)                                                          \
    X(dtype, TUTTI_LOR, lor_uint##bits)                                                            \
    X(dtype, TUTTI_LXOR, lxor_uint##bits)

#define BOOL_OPS(X)                                                                                \
    X(TUTTI_BOOL, TUTTI_SUM, lor_uint8)                                                            \
    X(TUTTI_BOOL, TUTTI_PROD, land_uint8)                                                          \
    X(TUTTI_BOOL, TUTTI_MIN, land_uint8)                                                           \
    X(TUTTI_BOOL, TUTTI_MAX, lor_uint8)                                                            \
    X(TUTTI_BOOL, TUTTI_BAND, land_uint8)                                                          \
    X(TUTTI_BOOL, TUTTI_BOR, lor_uint8)                                                            \
    X(TUTTI_BOOL, TUTTI_BXOR, lxor_uint8)                                                          \
    X(TUTTI_BOOL, TUTTI_LAND, land_uint8)                                                          \
    X(TUTTI_BOOL, TUTTI_LOR, lor_uint8)                                                            \
    X(TUTTI_BOOL, TUTTI_LXOR, lxor_uint8)

#define FLOAT_OPS(X, dtype, type)                                                                  \
    X(dtype, TUTTI_SUM, sum_##type)                                                                \
    X(dtype, TUTTI_PROD, prod_##type)                                                              \
    X(dtype, TUTTI_MIN, min_##type)                                                                \
    X(dtype, TUTTI_MAX, max_##type)                                                                \
    X(dtype, TUTTI_AVG, avg_##type)

#define COMPLEX_OPS(X, dtype, type, part)                                                          \
    X(dtype, TUTTI_SUM, sum_##part)                                                                \
    X(dtype, TUTTI_PROD, prod_##type)                                                              \
    X(dtype, TUTTI_AVG, avg_##part)

#define PAIR_OPS(X, dtype, pair)                                                                   \
    X(dtype, TUTTI_MINLOC, minloc_##pair)                                                          \
    X(dtype, TUTTI_MAXLOC, maxloc_##pair)

#define EACH_REDUCTION(X)                                                                          \
    INTEGER_OPS(X, TUTTI_INT8, int8, 8)                                                            \
    INTEGER_OPS(X, TUTTI_UINT8, uint8, 8)                                                          \
    INTEGER_OPS(X, TUTTI_INT16, int16, 16)                                                         \
    INTEGER_OPS(X, TUTTI_UINT16, uint16, 16)                                                       \
    INTEGER_OPS(X, TUTTI_INT32, int32, 32)                                                         \
    INTEGER_OPS(X, TUTTI_UINT32, uint32, 32)                                                       \
    INTEGER_OPS(X, TUTTI_INT64, int64, 64)                                                         \
    INTEGER_OPS(X, TUTTI_UINT64, uint64, 64)                                                       \
    BOOL_OPS(X)                                                                                    \
    FLOAT_OPS(X, TUTTI_FLOAT8_E4M3, e4m3)                                                          \
    FLOAT_OPS(X, TUTTI_FLOAT8_E5M2, e5m2)                                                          \
    FLOAT_OPS(X, TUTTI_FLOAT16, float16)                                                           \
    FLOAT_OPS(X, TUTTI_BFLOAT16, bfloat16)                                                         \
    FLOAT_OPS(X, TUTTI_FLOAT32, float32)                                                           \
    FLOAT_OPS(X, TUTTI_FLOAT64, float64)                                                           \
    COMPLEX_OPS(X, TUTTI_COMPLEX64, complex64, float32)                                            \
    COMPLEX_OPS(X, TUTTI_COMPLEX128, complex128, float64)                                          \
    PAIR_OPS(X, TUTTI_INT16_INT32, int16_int32)                                                    \
    PAIR_OPS(X, TUTTI_INT32_INT32, int32_int32)                                                    \
    PAIR_OPS(X, TUTTI_INT64_INT32, int64_int32)                                                    \
    PAIR_OPS(X, TUTTI_FLOAT32_INT32, float32_int32)                                                \
    PAIR_OPS(X, TUTTI_FLOAT64_INT32, float64_int32)
