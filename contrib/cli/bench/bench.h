/* What the files of `tutti bench` share. */
#pragma once

#include <jansson.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <time.h>
#include <tutti/collectives.h>
#include <tutti/inspect.h>

#include "../label.h"

enum { EVERY = -1 }; /* for a datatype, an op or a root */

static inline double seconds_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* ---- device.c: a rank's device, through its MC ---- */

typedef struct {
    tutti_open_mc_t *opened;
    tutti_device_t place;
} bench_device_t;

/* Collective over the world. The ranks of a machine take its devices in turn, and make a team on
 * them. Close `opened` either way, and after the team. */
tutti_status_t device_open(bench_device_t *device, tutti_memory_t memory, tutti_team_t **team);
tutti_status_t device_allocate(const bench_device_t *device, size_t bytes, char **memory);
void device_release(const bench_device_t *device, char *memory);
tutti_status_t device_copy_now(const bench_device_t *device, void *to, const void *from,
                               size_t bytes);

/* ---- buffers.c: the memory that calls work on ---- */

/* Values are made and checked on the host. For device memory, each buffer has a copy there. */
typedef struct {
    char *src, *dst;          /* each of the largest size */
    size_t *counts, *offsets; /* of each rank's block */
    tutti_team_t *team;       /* the world, or its like on the ranks' devices */
    bench_device_t device;
    char *device_src, *device_dst;
    bool shared; /* `src` and `dst` are from tutti_mem_alloc */
} bench_buffers_t;

/* For a rank of the world. False after it has said what is wrong; close them either way. */
bool buffers_open(bench_buffers_t *buffers, size_t largest, tutti_memory_t memory, bool shared);
void buffers_close(bench_buffers_t *buffers);

/* For host memory these three change nothing. The first moves a call to those copies. */
tutti_call_t buffers_place(const bench_buffers_t *buffers, const tutti_call_t *call);
tutti_status_t buffers_upload(const bench_buffers_t *buffers, size_t bytes);
tutti_status_t buffers_download(const bench_buffers_t *buffers, size_t bytes); /* dst alone */

/* ---- cases.c: the collectives, their layouts and their calls ---- */

/* In the order of their names, and then NULL. The row of recv stands for sendrecv. */
const tutti_collective_info_t *bench_collective(int index);
const char *bench_name(const tutti_collective_info_t *collective);

typedef struct {
    const char *name;
    tutti_op_fn function; /* its context points to the size_t of an element's bytes */
    bool commutes;
} bench_user_op_t;

/* One row of the table. */
typedef struct {
    const tutti_collective_info_t *collective;
    tutti_dtype_t dtype;
    tutti_op_t op;
    const bench_user_op_t *user_op; /* NULL for one of the library's */
    size_t element_bytes;           /* its context */
    tutti_memory_t memory;
    bool shared;
    int root, rank, size;
    size_t count, bytes; /* elements in a block, and bytes in the larger buffer */
    double error_bound;  /* as in tutti_verdict_t */
} bench_case_t;

void case_resize(bench_case_t *row, size_t bytes);
double case_bus_factor(const bench_case_t *row);
tutti_call_t case_describe(const bench_case_t *row, const bench_buffers_t *buffers, bool in_place);
tutti_call_t case_send(const bench_case_t *row, const tutti_call_t *receive); /* of sendrecv */
tutti_status_t case_call(const bench_case_t *row, tutti_team_t *team, const tutti_call_t *call);

/* The candidate that the team runs for this call, as TUTTI_TUNE names it; "" for sendrecv. It
 * sets the row's error bound. */
tutti_status_t case_algorithm(bench_case_t *row, tutti_team_t *team, const tutti_call_t *call,
                              label_t *name);
void case_fill(const bench_case_t *row, const bench_buffers_t *buffers, const tutti_call_t *call,
               int round);
uint64_t case_count_wrong(const bench_case_t *row, const bench_buffers_t *buffers,
                          const tutti_call_t *call, int round);

/* ---- ops.c: the library's ops by their values, and after them those of a user ---- */

const char *bench_op_name(int index);            /* NULL past the last */
const bench_user_op_t *bench_user_op(int index); /* NULL for any other */
bool bench_op_fits(int index, const tutti_collective_info_t *collective, tutti_dtype_t dtype);

/* Gives the row an op for its datatype. The row must not move until the op is closed. */
tutti_status_t case_open_op(bench_case_t *row, int index);
void case_close_op(const bench_case_t *row);
const char *case_op_name(const bench_case_t *row);

/* ---- values.c: inputs whose result is known ---- */

/* A seed stands for one block in one round. A reduction's result ignores `from`, and in rank 0's
 * exscan is its input. */
void values_fill(const bench_case_t *row, uint64_t seed, int from, char *block, size_t count);
uint64_t values_count_wrong(const bench_case_t *row, uint64_t seed, int from, const char *block,
                            size_t count);

/* ---- options.c ---- */

typedef enum { FORMAT_TABLE, FORMAT_CSV, FORMAT_JSON } bench_format_t;

/* The values of nccl-tests' -z and -a. */
enum { BLOCKING_NONE, BLOCKING_EACH_BARRIER, BLOCKING_WAIT, BLOCKING_UNTIMED_BARRIER };
enum { AVERAGE_RANK_0, AVERAGE_MEAN, AVERAGE_MIN, AVERAGE_MAX };

typedef struct {
    const tutti_collective_info_t *collective;
    size_t minimum, maximum, step; /* sizes grow by `step` bytes, or else by `factor` */
    int factor, iterations, warmups, checks;
    int aggregated, blocking, average;
    int cycles;          /* 0: without end */
    const char *timeout; /* as it was typed; NULL: as the settings say */
    int dtype, op, root;
    tutti_memory_t memory;
    bool shared;
    int per_iteration;                  /* -I: CSV has the algorithm and the percentiles too */
    bench_format_t format, file_format; /* of standard output, and of the file */
    char file[PATH_MAX];                /* empty if there is none */
} bench_options_t;

/* False after it has said what is wrong. */
bool options_parse(int argc, char **argv, bench_options_t *options);

/* ---- timing.c ---- */

/* Seconds a call. The percentiles are over the iterations, and NAN where none is waited for. */
typedef struct {
    double mean, median, p99;
} bench_times_t;

/* Collective over the world. The times are the same on every rank. */
tutti_status_t timing_measure(const bench_case_t *row, const bench_options_t *options,
                              tutti_team_t *team, const tutti_call_t *call, bench_times_t *times);

/* ---- table.c: the output for people ---- */

typedef struct {
    bool measured, checked;
    label_t algorithm;
    bench_times_t times;
    double bandwidth, bus_bandwidth; /* bytes a second */
    uint64_t wrong;                  /* elements, on all ranks together */
} bench_result_t;

void table_begin(const bench_options_t *options, int size);
void table_row(const bench_case_t *row, const bench_result_t results[2]); /* then in place */

/* The second table is all comments, so that what reads nccl-tests' columns passes over it. Its rows
 * gather in a stream until the first has ended. */
void table_percentiles_row(FILE *rows, const bench_case_t *row, const bench_result_t results[2]);
void table_percentiles(const char *rows, size_t bytes);
void table_end(const bench_result_t *total);

/* ---- records.c: the output for programs ---- */

/* Appends a record for each result that was measured. False after it has said what is wrong. */
bool records_add(json_t *records, const bench_case_t *row, const bench_result_t results[2]);

/* Prints the records, and writes their file, as the options ask. False likewise. */
bool records_write(json_t *records, const bench_options_t *options);
