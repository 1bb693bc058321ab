/* What differs among the languages in which the device kernels are built.
 *
 *   CUDA      nvcc -x cu --fmad=false, and none of the options for fast math
 *   OpenCL C  clang -x cl; the driver must be asked for correctly rounded division
 *   C         -ffp-contract=off; a kernel is a function that does one thread's share
 */
#pragma once

#include "arguments.h"

#define LANES(type) type
#define MASK(lanes, test) ((lanes)((test) ? ~(lanes)0 : 0))

#if defined(__CUDACC__)

template <typename to_t, typename from_t> __device__ __forceinline__ to_t same_bits(from_t from)
{
    to_t to;

    static_assert(sizeof to == sizeof from, "the sizes differ");
    memcpy(&to, &from, sizeof to);
    return to;
}

#define AS(lanes, value) same_bits<lanes>(value)
#define INLINE [[maybe_unused]] static __device__ __forceinline__
#define UNROLLED_FOR _Pragma("unroll") for
#define ROLLED_FOR _Pragma("unroll 1") for
#define AT(type, address) (*(type *)(address))
typedef uint4 wide_t;

/* Without __grid_constant__, indexing the inputs would copy them to each thread's stack. */
#define DEFINE_ENTRY(name)                                                                         \
    extern "C" __global__ void name(const __grid_constant__ fold_arguments_t arguments)            \
    {                                                                                              \
        run_##name(&arguments, (uint64_t)blockIdx.x *blockDim.x + threadIdx.x,                     \
                   (uint64_t)gridDim.x * blockDim.x);                                              \
    }

#elif defined(__OPENCL_C_VERSION__)

#pragma OPENCL FP_CONTRACT OFF

#define AS(lanes, value) __builtin_astype(value, lanes)
#define INLINE __attribute__((always_inline, unused)) static inline
#define UNROLLED_FOR _Pragma("unroll") for
#define ROLLED_FOR _Pragma("nounroll") for
#define AT(type, address) (*(__global type *)(address))
typedef uint4 wide_t;

/* A driver makes resident, and maps from peers, only the memory that it is given as pointers. So
 * the addresses come again, in the same order, and these are the ones that count. */
#define FOUR(X, a, b, c, d) X(a), X(b), X(c), X(d)
#define EACH_INPUT(X)                                                                              \
    FOUR(X, 0, 1, 2, 3), FOUR(X, 4, 5, 6, 7), FOUR(X, 8, 9, 10, 11), FOUR(X, 12, 13, 14, 15)
#define INPUT_PARAMETER(index) __global const char *input##index
#define INPUT_ADDRESS(index) (uint64_t) input##index

#define DEFINE_ENTRY(name)                                                                         \
    __kernel void name(const fold_arguments_t given, EACH_INPUT(INPUT_PARAMETER),                  \
                       __global const char *list, __global char *output,                           \
                       __global char *second_output)                                               \
    {                                                                                              \
        const fold_arguments_t arguments = {{EACH_INPUT(INPUT_ADDRESS)},                           \
                                            (uint64_t)list,                                        \
                                            (uint64_t)output,                                      \
                                            (uint64_t)second_output,                               \
                                            given.bytes,                                           \
                                            given.skew,                                            \
                                            given.op,                                              \
                                            given.input_count,                                     \
                                            given.divisor,                                         \
                                            given.compressed_format,                               \
                                            given.uncompressed_format,                             \
                                            given.output_format,                                   \
                                            given.uncompressed_input};                             \
                                                                                                   \
        run_##name(&arguments, get_global_id(0), get_global_size(0));                              \
    }

#else

#define AS(lanes, value)                                                                           \
    ({                                                                                             \
        __auto_type given = (value);                                                               \
        lanes same;                                                                                \
        _Static_assert(sizeof same == sizeof given, "the sizes differ");                           \
        __builtin_memcpy(&same, &given, sizeof same);                                              \
        same;                                                                                      \
    })
#define INLINE __attribute__((unused)) static inline
#define UNROLLED_FOR for
#define ROLLED_FOR for
#define AT(type, address) (*(type *)(uintptr_t)(address))
typedef struct {
    _Alignas(16) uint32_t x;
    uint32_t y, z, w;
} wide_t;

#define DEFINE_ENTRY(name)                                                                         \
    static void name(const fold_arguments_t *arguments, uint64_t thread, uint64_t threads)         \
    {                                                                                              \
        run_##name(arguments, thread, threads);                                                    \
    }

#endif

INLINE uint64_t input_address(const fold_arguments_t *fold, int index)
{
    return fold->input_count > DIRECT_INPUTS ? AT(const uint64_t, fold->list + 8 * (uint64_t)index)
                                             : fold->inputs[index];
}
