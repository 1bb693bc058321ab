/* Tutti's public API: teams of ranks, and the collectives that they call together.
 * A struct's `size` is its sizeof. Any other is TUTTI_ERR_INVALID: rebuild with this header. */
#ifndef TUTTI_H
#define TUTTI_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Results ---- */

typedef enum {
    TUTTI_OK = 0,
    TUTTI_IN_PROGRESS = 1,
    TUTTI_ERR_INVALID = -1,     /* a bad argument; nothing has changed */
    TUTTI_ERR_UNSUPPORTED = -2, /* no component can do it */
    TUTTI_ERR_STATE = -3,       /* not now: before init, after finalize, request still running */
    TUTTI_ERR_NO_MEMORY = -4,
    TUTTI_ERR_CONFIG = -5,   /* a bad setting, or ranks whose settings disagree */
    TUTTI_ERR_MISMATCH = -6, /* ranks made unlike calls, or a message outgrew its receive */
    TUTTI_ERR_PEER_LOST = -7,
    TUTTI_ERR_TIMEOUT = -8,
    TUTTI_ERR_ABORTED = -9,
    TUTTI_ERR_SYSTEM = -10
} tutti_status_t;

/* This thread's latest error: what happened, to which ranks, and what to do. Never NULL. */
const char *tutti_last_error(void);
const char *tutti_status_name(tutti_status_t status);
const char *tutti_version(void);

/* ---- Data ---- */

typedef enum {
    TUTTI_INT8,
    TUTTI_UINT8,
    TUTTI_INT16,
    TUTTI_UINT16,
    TUTTI_INT32,
    TUTTI_UINT32,
    TUTTI_INT64,
    TUTTI_UINT64,
    TUTTI_FLOAT16,
    TUTTI_FLOAT32,
    TUTTI_FLOAT64,
    TUTTI_BFLOAT16,
    TUTTI_BOOL,
    TUTTI_FLOAT8_E4M3,
    TUTTI_FLOAT8_E5M2,
    TUTTI_COMPLEX64,
    TUTTI_COMPLEX128,

    /* Pairs, each a C struct of a value and then its index, with that struct's padding. */
    TUTTI_INT16_INT32,
    TUTTI_INT32_INT32,
    TUTTI_INT64_INT32,
    TUTTI_FLOAT32_INT32,
    TUTTI_FLOAT64_INT32
} tutti_dtype_t;

/* Integers take SUM to LXOR, and TUTTI_BOOL those but AVG; floats SUM to AVG; complex numbers SUM,
 * PROD and AVG; pairs MINLOC and MAXLOC. Anything else is TUTTI_ERR_INVALID. */
typedef enum {
    TUTTI_SUM,
    TUTTI_PROD,
    TUTTI_MIN,
    TUTTI_MAX,
    TUTTI_AVG,
    TUTTI_BAND,
    TUTTI_BOR,
    TUTTI_BXOR,
    TUTTI_LAND,
    TUTTI_LOR,
    TUTTI_LXOR,
    TUTTI_MINLOC, /* the least value, with the lowest index that has it */
    TUTTI_MAXLOC,

    /* tutti_op_create gives values from the first of these to the second. */
    TUTTI_FIRST_USER_OP = 0x10000,
    TUTTI_LAST_USER_OP = 0x7fffffff
} tutti_op_t;

typedef enum {
    TUTTI_BARRIER,
    TUTTI_ALLREDUCE,
    TUTTI_ALLGATHER,
    TUTTI_REDUCE_SCATTER,
    TUTTI_ALLTOALL,
    TUTTI_BCAST,
    TUTTI_REDUCE,
    TUTTI_GATHER,
    TUTTI_SCATTER,
    TUTTI_ALLGATHERV,
    TUTTI_REDUCE_SCATTERV,
    TUTTI_ALLTOALLV,
    TUTTI_SEND,
    TUTTI_RECV,
    TUTTI_GATHERV,
    TUTTI_SCATTERV,
    TUTTI_SCAN,
    TUTTI_EXSCAN
} tutti_collective_t;

/* Anything but AUTO is a promise about both buffers that every rank makes alike. */
typedef enum {
    TUTTI_MEMORY_AUTO,
    TUTTI_MEMORY_HOST,
    TUTTI_MEMORY_CUDA,
    TUTTI_MEMORY_ZE
} tutti_memory_t;

/* Names are in lower case. Past the last value they are NULL, and the size is 0. These know no
 * user's op. */
size_t tutti_dtype_size(tutti_dtype_t dtype);
const char *tutti_dtype_name(tutti_dtype_t dtype);
const char *tutti_op_name(tutti_op_t op);
const char *tutti_collective_name(tutti_collective_t collective);
const char *tutti_memory_name(tutti_memory_t memory);
int tutti_op_fits(tutti_op_t op, tutti_dtype_t dtype);

/* ---- Users' ops ---- */

#define TUTTI_MAX_OP_ELEMENT_BYTES 4096

/* Sets right[i] = left[i] op right[i] for `count` whole elements. The op is associative, and `left`
 * is from the lower ranks. Both are host memory, apart, and aligned to the largest power of two
 * that divides an element's size, up to 16. It runs on whichever thread drives the team, under the
 * team's lock: it must not call Tutti, fork, or wait for a thread that does either. */
typedef void (*tutti_op_fn)(const void *left, void *right, size_t count, void *context);

/* The same, for an op that can fail. Unless it sets *done, the team fails with TUTTI_ERR_ABORTED.
 */
typedef void (*tutti_fallible_op_fn)(const void *left, void *right, size_t count, void *context,
                                     int *done);

typedef struct {
    size_t size;      /* sizeof(tutti_user_op_t) */
    const char *name; /* it is copied, and may be NULL */
    tutti_op_fn function;
    void *context;
    size_t element_bytes; /* 0: those of the call's datatype, in which its counts are in any case */
    int commutes;         /* 0: it is folded in rank order */
    tutti_fallible_op_fn fallible_function; /* in place of `function` */
} tutti_user_op_t;

/* Both are local, and need no team. An op fits any datatype on the host, in blocks of whole
 * elements. Ranks must agree on its name, element_bytes and commutes, and not on the handle. A
 * request that was made before the destroy still calls the function, until it is freed. */
tutti_status_t tutti_op_create(const tutti_user_op_t *user_op, tutti_op_t *op);
tutti_status_t tutti_op_destroy(tutti_op_t op);

/* ---- Teams ---- */

#define TUTTI_MAX_TEAM_SIZE 131072

/* The team never queues a copy or a kernel on a device; a rank's own block goes by loopback. */
#define TUTTI_NO_DEVICE_WORK 0x1U
/* The team's calls look for shared memory from the start. One rank's word is enough. */
#define TUTTI_EXPECT_SHARED_MEMORY 0x2U
/* Unless TUTTI_TIMEOUT is set, the team's calls wait for ever, and only warn. */
#define TUTTI_NO_DEFAULT_TIMEOUT 0x4U
/* For a team on a CUDA device, and on all ranks or none. A call that has device memory or a stream
 * is only enqueued there, and may be captured into a graph. docs/devices.md has the rules. */
#define TUTTI_STREAM_ORDERED 0x8U

typedef struct tutti_team tutti_team_t;

/* Start from TUTTI_CONFIG_INIT. A field left zero takes its default. */
typedef struct {
    size_t size;                 /* sizeof(tutti_config_t) */
    const char *name;            /* the team's name in messages */
    const char *file;            /* a libconfig file; TUTTI_CONFIG_FILE replaces it */
    const char *const *settings; /* "TUTTI_TIMEOUT=5s" or "timeout=5s", ending with NULL */
    unsigned long constraints;   /* any of the flags above */

    /* A team on a device opens it at once, and does all its device work there. Where every rank's
     * is on one, all calls take the large tiles that suit devices. Other teams take device buffers
     * too, and work wherever a call's destination is. */
    tutti_memory_t memory; /* TUTTI_MEMORY_CUDA or TUTTI_MEMORY_ZE puts the team on `device` */
    int device;
    void *device_context; /* the buffers' CUcontext or ze_context_handle_t, where that matters */
} tutti_config_t;

#define TUTTI_CONFIG_INIT                                                                          \
    {                                                                                              \
        sizeof(tutti_config_t), NULL, NULL, NULL, 0, TUTTI_MEMORY_AUTO, 0, NULL                    \
    }

/* An address and a secret: plain bytes to hand to the other ranks by any means. */
typedef struct {
    unsigned char bytes[128];
} tutti_id_t;

/* Joins the launcher's job, or makes a job of one rank. A NULL config means the defaults. */
tutti_status_t tutti_init(const tutti_config_t *config);
tutti_team_t *tutti_world(void);     /* NULL before init and after finalize */
tutti_status_t tutti_finalize(void); /* init may follow again */

/* Rank 0 makes the id, and it serves one team. It is a secret that admits to that team, together
 * with TUTTI_TOKEN if rank 0 has one. Neither call needs tutti_init. */
tutti_status_t tutti_id_create(tutti_id_t *id);
tutti_status_t tutti_team_create(const tutti_config_t *config, const tutti_id_t *id, int rank,
                                 int size, tutti_team_t **team);

/* An id with no secret in it, for a store that others can read. Its ranks need the same key, which
 * on one host is to be the same user. Give it the config of the team. Ranks try this host's
 * `address` first, which may be NULL; with a loopback one, the id serves no other host. */
tutti_status_t tutti_id_create_public(const tutti_config_t *config, const char *address,
                                      tutti_id_t *id);

/* Local. Take only a public id from a store that others can write to. */
tutti_status_t tutti_id_check(const tutti_id_t *id); /* TUTTI_ERR_INVALID if it is no id */
int tutti_id_is_public(const tutti_id_t *id);

/* Local, and from any thread: closes the sockets of an id that this process made and that has
 * served no team or takes newcomers, and ignores any other. Ranks that wait at it get
 * TUTTI_ERR_ABORTED. */
tutti_status_t tutti_id_destroy(const tutti_id_t *id);

/* Gathers `bytes` from every rank into `all`, in rank order, and returns 0 on success. */
typedef int (*tutti_allgather_fn)(const void *mine, void *all, size_t bytes, void *context);

/* Makes a team through the caller's own allgather, which is not used once this returns. It carries
 * a secret id, as of tutti_id_create, at which the ranks then meet. */
tutti_status_t tutti_team_create_with(const tutti_config_t *config, tutti_allgather_fn allgather,
                                      void *context, int rank, int size, tutti_team_t **team);

/* Collective. Ranks of one color form a team, ordered by key and then rank; color < 0 gets NULL. */
tutti_status_t tutti_team_split(tutti_team_t *team, int color, int key, tutti_team_t **part);

/* Local, and from any thread: this rank's calls on the team end with TUTTI_ERR_ABORTED at once, and
 * so do its peers'. The team must still be destroyed. */
tutti_status_t tutti_team_abort(tutti_team_t *team);

/* Local, before a destroy or finalize: this rank stops short for an error of its own. Its number of
 * calls is then no mismatch, and a peer's call that needs it gives TUTTI_ERR_PEER_LOST. */
tutti_status_t tutti_team_abandon(tutti_team_t *team);

/* Collective over the ranks that have neither died nor destroyed the team, which has usually
 * failed. They get a new team, in the same order. The old one must still be destroyed. */
tutti_status_t tutti_team_shrink(tutti_team_t *team, tutti_team_t **survivors);

/* Collective: a new team of the same ranks, followed by the `newcomers` that have waited longest at
 * the id. Only rank 0's id counts, which it has made. All that live get the new team or none, and
 * whatever becomes of a newcomer, the old team stays usable until it is destroyed. */
tutti_status_t tutti_team_grow(tutti_team_t *team, const tutti_id_t *id, int newcomers,
                               tutti_team_t **larger);

/* A newcomer waits at the id until a team grows by it. It needs no tutti_init. */
tutti_status_t tutti_team_join(const tutti_config_t *config, const tutti_id_t *id,
                               tutti_team_t **larger);

/* Collective, at the cost of a small bcast: how many newcomers wait at rank 0's id. After this or a
 * grow, the id stays open for more. It closes once the team, and those that have grown or shrunk
 * from it, have each been destroyed or given another id; or by tutti_id_destroy. */
tutti_status_t tutti_team_waiting(tutti_team_t *team, const tutti_id_t *id, int *newcomers);

/* Local: peers still finish the calls that this rank has finished. Its running requests end with
 * TUTTI_ERR_ABORTED, and must still be freed. */
tutti_status_t tutti_team_destroy(tutti_team_t *team);

/* Local: waits until no request of the team is running. A failed team gives its error. */
tutti_status_t tutti_team_synchronize(tutti_team_t *team);

typedef void (*tutti_progress_fn)(void *context);

/* Local, for another library that must keep moving, such as MPI. A thread that waits on the team
 * calls `progress` every 20 us or sooner, with no lock held, and never sleeps. NULL ends that. A
 * test does not call it, and teams that descend from this one need their own. */
tutti_status_t tutti_team_set_progress(tutti_team_t *team, tutti_progress_fn progress,
                                       void *context);

/* A team's use of the IPC handle cache, which holds the allocations that this process has mapped.
 */
typedef struct {
    size_t size;             /* the caller sets it to sizeof(tutti_ipc_statistics_t) */
    uint64_t hits, misses;   /* of messages; a miss opens a handle */
    uint64_t evictions;      /* to keep within the bounds */
    uint64_t invalidations;  /* because the owner had freed the memory */
    uint64_t entries, bytes; /* held now, for all teams */
} tutti_ipc_statistics_t;

tutti_status_t tutti_team_ipc_statistics(tutti_team_t *team, tutti_ipc_statistics_t *statistics);

int tutti_team_rank(const tutti_team_t *team); /* -1 for NULL */
int tutti_team_size(const tutti_team_t *team); /* -1 for NULL */

/* Local: writes the flight recorder of each of this process's teams, for `tutti trace`. A NULL
 * folder means TUTTI_TRACE_DIR. */
tutti_status_t tutti_trace_write(const char *folder);

/* ---- Statistics ----
 * For libraries that serve another's calls. They bear only on the line that TUTTI_STATS asks for.
 */

/* While it is set, the calls that this thread starts are not the program's, and are left out.
 * Returns what it was, for the call that restores it. */
int tutti_stats_ignore(int ignore);

/* Counts a call that another library serves, under any name. It needs no team, and any thread may
 * call it. */
tutti_status_t tutti_stats_pass_on(const char *name);

/* For a process that is about to leave by _exit or exec: writes the statistics and the flight
 * recorders, as exit would. Its statistics end there. */
void tutti_before_exit(void);

/* ---- Shared memory ---- */

/* Collective: host memory that the ranks of a host map from each other, so that large calls on it
 * copy less. It is zeroed and aligned to a page. Sizes may differ, and 0 gives NULL. It succeeds on
 * every rank or on none, and a lack of memory leaves the team usable. */
tutti_status_t tutti_mem_alloc(tutti_team_t *team, size_t bytes, void **memory);

/* Local: the same memory, for a caller that can do without. TUTTI_ERR_UNSUPPORTED unless the team
 * is on one host, has several ranks, and looks for such memory, as under
 * TUTTI_EXPECT_SHARED_MEMORY. It leaves the program half of its limit on descriptors, up to 1,024.
 */
tutti_status_t tutti_mem_alloc_local(tutti_team_t *team, size_t bytes, void **memory);

/* Local. The memory outlives its team, so `team` may have been destroyed, or be NULL.
 * TUTTI_ERR_STATE while a request of any team runs on the memory. */
tutti_status_t tutti_mem_free(tutti_team_t *team, void *memory);

/* ---- Blocking calls ----
 * Counts and offsets are in elements; a count is per rank where a buffer has a block for each.
 * In place means src == dst, or the rank's own block inside the larger buffer. */

#define TUTTI_ANY_PEER (-1)

tutti_status_t tutti_barrier(tutti_team_t *team);
tutti_status_t tutti_allreduce(tutti_team_t *team, const void *src, void *dst, size_t count,
                               tutti_dtype_t dtype, tutti_op_t op);
tutti_status_t tutti_allgather(tutti_team_t *team, const void *src, void *dst, size_t count,
                               tutti_dtype_t dtype);
tutti_status_t tutti_reduce_scatter(tutti_team_t *team, const void *src, void *dst, size_t count,
                                    tutti_dtype_t dtype, tutti_op_t op);
tutti_status_t tutti_alltoall(tutti_team_t *team, const void *src, void *dst, size_t count,
                              tutti_dtype_t dtype);
tutti_status_t tutti_alltoallv(tutti_team_t *team, const void *src, const size_t *send_counts,
                               const size_t *send_offsets, void *dst, const size_t *recv_counts,
                               const size_t *recv_offsets, tutti_dtype_t dtype);
tutti_status_t tutti_allgatherv(tutti_team_t *team, const void *src, void *dst,
                                const size_t *counts, const size_t *offsets, tutti_dtype_t dtype);
tutti_status_t tutti_reduce_scatterv(tutti_team_t *team, const void *src, void *dst,
                                     const size_t *counts, tutti_dtype_t dtype, tutti_op_t op);
tutti_status_t tutti_bcast(tutti_team_t *team, void *buffer, size_t count, tutti_dtype_t dtype,
                           int root);
tutti_status_t tutti_reduce(tutti_team_t *team, const void *src, void *dst, size_t count,
                            tutti_dtype_t dtype, tutti_op_t op, int root);
tutti_status_t tutti_gather(tutti_team_t *team, const void *src, void *dst, size_t count,
                            tutti_dtype_t dtype, int root);
tutti_status_t tutti_scatter(tutti_team_t *team, const void *src, void *dst, size_t count,
                             tutti_dtype_t dtype, int root);

/* The arrays, and the buffer that they describe, matter only at the root. `count` is the length of
 * the rank's own block, and must be the root's entry for it. A scatterv's blocks may overlap. */
tutti_status_t tutti_gatherv(tutti_team_t *team, const void *src, size_t count, void *dst,
                             const size_t *counts, const size_t *offsets, tutti_dtype_t dtype,
                             int root);
tutti_status_t tutti_scatterv(tutti_team_t *team, const void *src, const size_t *counts,
                              const size_t *offsets, void *dst, size_t count, tutti_dtype_t dtype,
                              int root);

/* Rank r gets the fold of ranks 0 to r, or in an exscan to r - 1, which leaves rank 0's dst alone.
 * Neither takes TUTTI_AVG. */
tutti_status_t tutti_scan(tutti_team_t *team, const void *src, void *dst, size_t count,
                          tutti_dtype_t dtype, tutti_op_t op);
tutti_status_t tutti_exscan(tutti_team_t *team, const void *src, void *dst, size_t count,
                            tutti_dtype_t dtype, tutti_op_t op);

/* A tag is any int from 0 up. Messages of one pair and tag keep their order. A send to another
 * rank may wait for its receive; a send to the rank itself never does. */
tutti_status_t tutti_send(tutti_team_t *team, const void *buffer, size_t count, tutti_dtype_t dtype,
                          int peer, int tag);
tutti_status_t tutti_recv(tutti_team_t *team, void *buffer, size_t count, tutti_dtype_t dtype,
                          int peer, int tag);

/* ---- Calls by descriptor: blocking, non-blocking and persistent ---- */

typedef struct tutti_request tutti_request_t;

/* Runs once per start, with no lock held, on whichever thread ended the request, and before a test
 * or wait reports the end. It may start other requests, but must not block, nor free or start its
 * own. On an error, tutti_last_error() has the text. */
typedef void (*tutti_callback_fn)(tutti_status_t status, void *context);

/* Set `size` and `collective`, zero the rest, and fill what the blocking form takes. Any rank may
 * also say where its blocks lie: an allgather or gather by dst_offsets, a reduce_scatter or scatter
 * by src_offsets, all four with the arrays of counts NULL, and a reduce_scatterv by src_offsets. */
typedef struct {
    size_t size; /* sizeof(tutti_call_t) */
    tutti_collective_t collective;
    tutti_dtype_t dtype;
    tutti_op_t op;
    int root; /* or the peer of a send or recv */
    int tag;
    tutti_memory_t memory;
    const void *src; /* send's buffer */
    void *dst;       /* bcast's and recv's buffer */
    size_t count;
    const size_t *src_counts, *src_offsets; /* alltoallv, reduce_scatterv and scatterv */
    const size_t *dst_counts, *dst_offsets; /* alltoallv, allgatherv and gatherv */
    void *stream;                           /* for device or pinned memory; NULL is the default */
    double timeout;                         /* seconds; 0 takes TUTTI_TIMEOUT */
    tutti_callback_fn callback;
    void *context; /* for the callback */
} tutti_call_t;

tutti_status_t tutti_call(tutti_team_t *team, const tutti_call_t *call);

/* Creates a request and starts it. The descriptor and its arrays are copied. */
tutti_status_t tutti_post(tutti_team_t *team, const tutti_call_t *call, tutti_request_t **request);

/* A persistent request: create it once, and start it whenever its last run has ended. */
tutti_status_t tutti_request_create(tutti_team_t *team, const tutti_call_t *call,
                                    tutti_request_t **request);
tutti_status_t tutti_request_start(tutti_request_t *request);

/* Starts requests of one team, in order. Under TUTTI_STREAM_ORDERED they are a group, which has one
 * stream and advances together, as a send and a recv may have to. None may use another's result. */
tutti_status_t tutti_request_start_all(tutti_request_t *const *requests, size_t count);

/* Both drive all of the process's teams. Test gives TUTTI_IN_PROGRESS, or the result. */
tutti_status_t tutti_request_test(tutti_request_t *request);
tutti_status_t tutti_request_wait(tutti_request_t *request);

/* Waits for about `seconds` at most. TUTTI_IN_PROGRESS is no failure: the request runs on. The
 * first wait that is longer than TUTTI_TIMEOUT holds in full, unless the call has a timeout. */
tutti_status_t tutti_request_wait_for(tutti_request_t *request, double seconds);

/* Starts it and waits likewise, and meanwhile lets the progress thread sleep. */
tutti_status_t tutti_request_run(tutti_request_t *request, double seconds);

/* For a caller whose own wait has a limit: neither the running request, nor a collective that it
 * is queued with, times out within `seconds` from now. */
tutti_status_t tutti_request_extend(tutti_request_t *request, double seconds);

/* Asks the ranks why the request has not ended, which takes under a second and harms nothing. Gives
 * TUTTI_ERR_TIMEOUT, whose text names who is stopped or absent, or else the request's result. */
tutti_status_t tutti_request_diagnose(tutti_request_t *request);

typedef struct {
    size_t dimensions;
    const int64_t *extents;
} tutti_extents_t;

/* Tells the flight recorder which tensors the buffers hold, for each later start of a request that
 * is not running. The shapes are copied, and change nothing else. */
tutti_status_t tutti_request_set_shapes(tutti_request_t *request, const tutti_extents_t *inputs,
                                        size_t input_count, const tutti_extents_t *outputs,
                                        size_t output_count);

typedef struct tutti_site tutti_site_t;

/* Where a program makes a call, and under which name. Either text may be NULL, and both are copied.
 * A site lasts as long as the process, so make it once. NULL, past 65,536 of them, is no site. */
const tutti_site_t *tutti_site(const char *name, const char *file, int line);

/* For each later start of a request that is not running: a failure's text gives the site. */
tutti_status_t tutti_request_set_site(tutti_request_t *request, const tutti_site_t *site);

/* Who sent the message that a finished recv took, and how many elements. Either may be NULL. */
tutti_status_t tutti_request_received(const tutti_request_t *request, int *peer, size_t *count);

/* TUTTI_ERR_STATE while the request runs. */
tutti_status_t tutti_request_free(tutti_request_t *request);

#ifdef __cplusplus
}
#endif

#endif
