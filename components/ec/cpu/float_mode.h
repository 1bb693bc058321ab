/* A thread's floating-point mode. A program may flush subnormals, round another way or trap, and
 * ranks may differ in that, so a fold that finds such a mode runs in the default one. */
#pragma once

#include <stdint.h>

#if defined(__x86_64__)
#include <xmmintrin.h>

enum { DEFAULT_FLOAT_MODE = 0x1F80, FLOAT_MODE_FLAGS = 0x3F /* which record, and steer nothing */ };

static inline uint64_t float_mode(void)
{
    return _mm_getcsr();
}

static inline void set_float_mode(uint64_t mode)
{
    _mm_setcsr((unsigned)mode);
}
#elif defined(__aarch64__)
enum { DEFAULT_FLOAT_MODE = 0, FLOAT_MODE_FLAGS = 0 };

static inline uint64_t float_mode(void)
{
    uint64_t mode;

    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

static inline void set_float_mode(uint64_t mode)
{
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}
#else
#include <fenv.h>

enum { DEFAULT_FLOAT_MODE = FE_TONEAREST, FLOAT_MODE_FLAGS = 0 };

static inline uint64_t float_mode(void)
{
    return (uint64_t)fegetround();
}

static inline void set_float_mode(uint64_t mode)
{
    fesetround((int)mode);
}
#endif
