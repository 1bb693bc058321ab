/* The parts of `tutti run`. */
#pragma once

#include <sched.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* ---- Cores ---- */

enum { CPUS_MAX = 8192 };

typedef struct {
    cpu_set_t sets[CPUS_MAX / CPU_SETSIZE];
} cpu_mask_t;

typedef struct {
    int cpu_count, core_count;
    int cpus[CPUS_MAX];           /* those allowed, with the hyperthreads of a core side by side */
    int core_start[CPUS_MAX + 1]; /* where in `cpus` each core begins */
} cores_t;

void cores_read(cores_t *cores);

/* A rank's equal share; false if there are more ranks than CPUs, and no multiple of them. */
bool cores_share(const cores_t *cores, int rank, int size, cpu_mask_t *share);

/* ---- Output ---- */

/* One of the launcher's own two streams. */
typedef struct {
    int fd;
    int error;            /* the errno that ended writing, or 0 */
    const void *mid_line; /* the forwarder whose last line is unfinished, or NULL */
} sink_t;

/* Carries one stream of one rank to a sink, by whole lines. */
typedef struct {
    int fd; /* -1 once it has ended */
    sink_t *sink;
    char tag[sizeof "[-2147483648] "]; /* what each line starts with; it may be empty */
    char *held;                        /* the start of a line */
    size_t held_bytes;
} forwarder_t;

/* Passes on what one read gives, and tells whether there was any. */
bool forwarder_read(forwarder_t *forwarder);
void forwarder_finish(forwarder_t *forwarder);

/* Prints a line of the launcher's own. */
void sink_say(sink_t *sink, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* ---- The job ---- */

typedef struct {
    int size, hosts; /* hosts is 0 where no ids are dealt out */
    bool keep_going, bind, tag;
    char **command;
} run_options_t;

/* Runs the job to its end, and returns the launcher's exit status. */
int supervise_job(const run_options_t *options);

typedef struct {
    pid_t pid; /* 0 before it starts and after it has ended */
    forwarder_t forwarders[2];
} rank_t;

/* Sets what all ranks share, and names the socket that is to tell them of an exit. */
bool ranks_prepare(const run_options_t *options, char *notice_name, size_t name_bytes);

/* Returns 0, or the launcher's exit status, having said why. */
int rank_start(const run_options_t *options, int number, rank_t *rank);

/* Signals every descendant of this process, and returns how many are alive. */
int signal_descendants(int signal_number);
