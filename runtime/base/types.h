/* What the runtime knows of each collective and datatype, as tables. */
#pragma once

#include <stdbool.h>
#include <tutti.h>

enum {
    DTYPE_COUNT = TUTTI_COMPLEX128 + 1,
    OP_COUNT = TUTTI_LXOR + 1,
    MEMORY_COUNT = TUTTI_MEMORY_ZE + 1,
    COLLECTIVE_COUNT = TUTTI_ALLTOALLV + 1, /* those that have plans */
    CALL_KIND_COUNT = TUTTI_RECV + 1
};

/* How a buffer divides into a plan's blocks. */
typedef enum {
    LAYOUT_NONE,
    LAYOUT_VECTOR,  /* `count` elements, which the algorithm may split */
    LAYOUT_OWN,     /* one block, the rank's own */
    LAYOUT_PER_RANK /* a block for each rank */
} layout_t;

typedef struct {
    const char *name;
    layout_t src, dst;
    bool src_at_root_only, dst_at_root_only;
    bool reduces, rooted;
    bool uneven;              /* a v form */
    tutti_collective_t plain; /* the collective whose algorithms serve it */
} collective_info_t;

extern const collective_info_t collective_info[CALL_KIND_COUNT];

typedef struct {
    const char *name;
    size_t bytes;
    unsigned ops;     /* a bit for each op that fits */
    bool small_float; /* rounded after every fold, so selection prefers a single one */
} dtype_info_t;

extern const dtype_info_t dtype_info[DTYPE_COUNT];

typedef struct {
    const char *name;
    const char
        *driver; /* how the name starts of the library that a program gets such memory from */
} memory_info_t;

extern const memory_info_t memory_info[MEMORY_COUNT];
