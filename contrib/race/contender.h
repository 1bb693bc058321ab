/* The few calls that loop.c makes, which each contender defines. All data is float32, all
 * reductions are sums, and a count is that of one rank's block. A call that fails ends the job. */
#pragma once

#include <stddef.h>

void contender_join(int *rank, int *size);
void contender_leave(void);
void contender_barrier(void);
double contender_max(double mine); /* over the ranks */

void contender_allreduce(const float *src, float *dst, size_t count);
void contender_allgather(const float *src, float *dst, size_t count);
void contender_reduce_scatter(const float *src, float *dst, size_t count);
void contender_alltoall(const float *src, float *dst, size_t count);
void contender_bcast(float *data, size_t count, int root);
