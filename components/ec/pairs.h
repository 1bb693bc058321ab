/* Which kernel does each pair of datatype and op, for every executor. Pairs that give the same bits
 * share one. EACH_PAIR(X) expands to X(dtype, op, kernel) for all that tutti_op_fits() allows. */
#pragma once

#include <tutti.h>

#define INTEGER_PAIRS(X, dtype, type, bits)                                                        \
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

#define BOOL_PAIRS(X)                                                                              \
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

#define FLOAT_PAIRS(X, dtype, type)                                                                \
    X(dtype, TUTTI_SUM, sum_##type)                                                                \
    X(dtype, TUTTI_PROD, prod_##type)                                                              \
    X(dtype, TUTTI_MIN, min_##type)                                                                \
    X(dtype, TUTTI_MAX, max_##type)                                                                \
    X(dtype, TUTTI_AVG, avg_##type)

#define COMPLEX_PAIRS(X, dtype, type, part)                                                        \
    X(dtype, TUTTI_SUM, sum_##part)                                                                \
    X(dtype, TUTTI_PROD, prod_##type)                                                              \
    X(dtype, TUTTI_AVG, avg_##part)

#define EACH_PAIR(X)                                                                               \
    INTEGER_PAIRS(X, TUTTI_INT8, int8, 8)                                                          \
    INTEGER_PAIRS(X, TUTTI_UINT8, uint8, 8)                                                        \
    INTEGER_PAIRS(X, TUTTI_INT16, int16, 16)                                                       \
    INTEGER_PAIRS(X, TUTTI_UINT16, uint16, 16)                                                     \
    INTEGER_PAIRS(X, TUTTI_INT32, int32, 32)                                                       \
    INTEGER_PAIRS(X, TUTTI_UINT32, uint32, 32)                                                     \
    INTEGER_PAIRS(X, TUTTI_INT64, int64, 64)                                                       \
    INTEGER_PAIRS(X, TUTTI_UINT64, uint64, 64)                                                     \
    BOOL_PAIRS(X)                                                                                  \
    FLOAT_PAIRS(X, TUTTI_FLOAT8_E4M3, e4m3)                                                        \
    FLOAT_PAIRS(X, TUTTI_FLOAT8_E5M2, e5m2)                                                        \
    FLOAT_PAIRS(X, TUTTI_FLOAT16, float16)                                                         \
    FLOAT_PAIRS(X, TUTTI_BFLOAT16, bfloat16)                                                       \
    FLOAT_PAIRS(X, TUTTI_FLOAT32, float32)                                                         \
    FLOAT_PAIRS(X, TUTTI_FLOAT64, float64)                                                         \
    COMPLEX_PAIRS(X, TUTTI_COMPLEX64, complex64, float32)                                          \
    COMPLEX_PAIRS(X, TUTTI_COMPLEX128, complex128, float64)
