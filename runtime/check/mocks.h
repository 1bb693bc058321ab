/* Components that move symbols, and that do the worst that their contracts allow. */
#pragma once

#include <tutti/ec.h>
#include <tutti/tl.h>

#include "check/check.h"
#include "interpreter/interpreter.h"

/* A symbol, and below it the element's position in the ranks' data. */
typedef uint64_t element_t;

enum { POSITION_BITS = 64 - SYMBOL_BITS };

#define GARBAGE UINT64_MAX

static inline element_t element_of(symbol_t symbol, size_t position)
{
    return symbol << POSITION_BITS | position;
}

static inline symbol_t element_symbol(element_t element)
{
    return element >> POSITION_BITS;
}

typedef struct network network_t;

/* NULL: out of memory. */
network_t *network_create(int size, size_t slot_bytes);
void network_destroy(network_t *network);

/* A rank's context for mock_tl. */
void *network_end(network_t *network, int rank);

/* How often the ranks have done something that others could wait for. */
long network_events(const network_t *network);

/* Completes the tagged transfers that have met, which happens at no other time. */
void network_deliver(network_t *network);

/* NULL, or how a rank broke the transport's contract. `at_end`, nothing may be left in flight. */
const char *network_fault(const network_t *network, bool at_end);
extern const char network_out_of_memory[]; /* the one fault that is not the plan's */

extern const tutti_tl_t mock_tl;
extern const tutti_mc_t mock_mc;
extern const tutti_ec_t mock_ec;

tutti_status_t mock_kernel(void *context, const tutti_fold_t *fold);

/* A performer, for an interpreter on mock_tl, that lends buffers themselves. */
tutti_status_t mock_perform(void *context, const op_t *op, size_t bytes);
