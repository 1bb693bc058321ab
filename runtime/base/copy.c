/* Copies host memory: short runs with no call, and long ones in the way that suits the processor.
 */
#include <string.h>
#include <tutti/mc.h>

enum { SHORT_BYTES = 64 };

/* Copies from `width` to twice `width` bytes. A constant width compiles to two moves. */
static inline void copy_ends(char *to, const char *from, size_t bytes, size_t width)
{
    memcpy(to, from, width);
    memcpy(to + bytes - width, from + bytes - width, width);
}

static inline void copy_short(char *to, const char *from, size_t bytes)
{
    if (bytes > 32)
        copy_ends(to, from, bytes, 32);
    else if (bytes > 16)
        copy_ends(to, from, bytes, 16);
    else if (bytes >= 8)
        copy_ends(to, from, bytes, 8);
    else if (bytes >= 4)
        copy_ends(to, from, bytes, 4);
    else if (bytes >= 2)
        copy_ends(to, from, bytes, 2);
    else if (bytes == 1)
        *to = *from;
}

#ifdef __x86_64__
#include <immintrin.h>

enum { LINE_BYTES = 64, LONG_BYTES = 2048, SLOW_START_BYTES = 8192, PAGE_BYTES = 4096 };

/* Stores whole cache lines, and then the ragged ends. Those must not overlap a streamed line, which
 * would have to come back from memory. */
__attribute__((target("avx2"))) static void copy_lines(char *to, const char *from, size_t bytes,
                                                       bool streaming)
{
    size_t start = -(uintptr_t)to % LINE_BYTES, end = bytes - (bytes - start) % LINE_BYTES;

    for (size_t at = start; at < end; at += LINE_BYTES) {
        __m256i low = _mm256_loadu_si256((const void *)(from + at));
        __m256i high = _mm256_loadu_si256((const void *)(from + at + sizeof low));
        __m256i *line = (__m256i *)(to + at);

        if (streaming) {
            _mm256_stream_si256(line, low);
            _mm256_stream_si256(line + 1, high);
        } else {
            _mm256_store_si256(line, low);
            _mm256_store_si256(line + 1, high);
        }
    }
    if (streaming)
        _mm_sfence();
    if (start > 0)
        copy_short(to, from, start);
    if (end < bytes)
        copy_short(to + end, from + end, bytes - end);
}

/* glibc copies long runs with `rep movsb`, which is slow to start. On AMD's Zen 3 it is also over
 * ten times slower when the destination lies just past the source within a page, as a slot and a
 * block from malloc may. */
__attribute__((noinline)) static void copy_long(char *to, const char *from, size_t bytes,
                                                unsigned hints)
{
    size_t lead = ((uintptr_t)to - (uintptr_t)from) % PAGE_BYTES;
    bool streaming = hints & TUTTI_COPY_STREAMING, shadowed = lead > 0 && lead < LINE_BYTES;

    if (bytes >= LONG_BYTES && (streaming || shadowed || bytes < SLOW_START_BYTES) &&
        __builtin_cpu_supports("avx2"))
        copy_lines(to, from, bytes, streaming);
    else
        memcpy(to, from, bytes);
}
#else
static void copy_long(char *to, const char *from, size_t bytes, unsigned hints)
{
    (void)hints;
    memcpy(to, from, bytes);
}
#endif

tutti_status_t tutti_copy_host(void *context, void *to, const void *from, size_t bytes,
                               unsigned hints)
{
    (void)context;
    if (bytes <= SHORT_BYTES)
        copy_short(to, from, bytes);
    else
        copy_long(to, from, bytes, hints);
    return TUTTI_OK;
}
