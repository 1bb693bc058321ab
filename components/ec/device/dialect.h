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

#define DEFINE_ENTRY(name)                                                                         \
    __kernel void name(const fold_arguments_t arguments)                                           \
    {                                                                                              \
        run_##name(&arguments, get_global_id(0), get_global_size(0));                              \
    }

#else

#define AS(lanes, value)                                                                           \
    ((union {                                                                                      \
         __typeof__(value) from;                                                                   \
         lanes to;                                                                                 \
     }){value}                                                                                     \
         .to)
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
