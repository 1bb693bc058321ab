/* How a reduction's op and datatype are folded: by Tutti's own kernels, or by MPI_Reduce_local as a
 * user's op of Tutti's, on packed elements. */
#pragma once

#include "communicators.h"
#include "datatypes.h"

typedef struct {
    tutti_dtype_t dtype;
    tutti_op_t op;
    size_t units; /* of `dtype`, in one of MPI's elements */
    bool pads;    /* the elements are pairs, to which Tutti needs their padding added */
} fold_t;

typedef enum {
    FOLDED,
    LEFT_TO_MPI,
    LEFT_TO_MPI_TO_REFUSE, /* most likely, and perhaps on this rank alone */
    FOLD_OUT_OF_MEMORY
} fold_choice_t;

void ops_start(void);

/* The choice is alike on all ranks, whose op and type are. `layout` must last through the call. */
fold_choice_t ops_choose(communicator_t *communicator, const call_t *call, const layout_t *layout,
                         fold_t *fold);

void ops_release(communicator_t *communicator);
