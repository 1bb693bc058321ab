/* What the plugin needs to know of a datatype: its size, and whether its bytes lie as MPI packs
 * them. Only signatures match across ranks, so nothing else about a type may decide whether to
 * serve. */
#pragma once

#include <tutti.h>

#include "binding/abi.h"

typedef struct predefined predefined_t;

typedef struct {
    handle_t type;
    size_t size;
    ptrdiff_t extent;
    ptrdiff_t lower, span; /* its true lower bound and extent */
    bool is_dense;         /* one element, from `lower` on, is its own packed form */
    const predefined_t *predefined;
} layout_t;

/* The standard's groups of types, which say what ops each takes, and further as Tutti needs. */
typedef enum {
    NO_GROUP = 0,
    SIGNED_INTEGER = 1 << 0,
    UNSIGNED_INTEGER = 1 << 1,
    FORTRAN_INTEGER = 1 << 2, /* and the multi-language types */
    FLOATING_POINT = 1 << 3,
    COMPLEX = 1 << 4,
    C_LOGICAL = 1 << 5,
    FORTRAN_LOGICAL = 1 << 6,
    BYTE = 1 << 7,
    INTEGER_AND_INT = 1 << 8,
    FLOAT_AND_INT = 1 << 9,
    TWO_FLOATS = 1 << 10
} type_group_t;

struct predefined {
    const char *name;
    constant_t constant;
    type_group_t group;

    /* An MPI may lack a type, so these are found at its first use. */
    _Atomic bool is_known;
    bool has_dtype;
    tutti_dtype_t dtype;
    layout_t layout;
};

int datatypes_start(void);
void datatypes_finish(void);

/* Gives a predefined type's own layout, or fills `room`. NULL for a type that is not committed. */
const layout_t *datatype_layout(handle_t type, layout_t *room);

static inline bool layout_is_contiguous(const layout_t *layout, int64_t count)
{
    return layout->is_dense && (layout->extent == (ptrdiff_t)layout->size || count <= 1);
}
