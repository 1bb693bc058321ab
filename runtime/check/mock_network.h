/* The checker's transport, which does the worst that its contract allows. */
#pragma once

#include <tutti/tl.h>

typedef struct mock_network mock_network_t;

/* NULL: out of memory. */
mock_network_t *mock_network_create(int size, size_t slot_bytes);
void mock_network_destroy(mock_network_t *network);

/* A rank's context for mock_tl. Its tagged transfers may be of device memory where it says so,
 * and its single copies are refused unless it `reads`. */
void *mock_network_end(mock_network_t *network, int rank, bool device_to_self, bool device_to_peers,
                       bool reads);

/* How often the ranks have done something that others could wait for. */
long mock_network_events(const mock_network_t *network);

/* Completes the tagged transfers that have met, which happens at no other time. */
void mock_network_deliver(mock_network_t *network);

/* How many of a rank's tagged transfers are not over. */
int mock_network_transfers(const mock_network_t *network, int rank);

/* NULL, or how a rank broke the transport's contract. `at_end`, nothing may be left in flight. */
const char *mock_network_fault(const mock_network_t *network, bool at_end);
extern const char mock_network_out_of_memory[]; /* the one fault that is not the plan's */

extern const tutti_tl_t mock_tl;
