/* A host that stands in for NCCL: it loads the plugin with dlopen, and brings each version's tables
 * into the latest one's shape. All but the generators are for use inside a rank. */
#pragma once

#include "../../plugins/nccl/abi.h"
#include "base/array.h"
#include "base/clock.h"
#include "harness/harness.h"

#define PLUGIN_FILE BUILD_DIR "/.libs/libnccl-net-tutti.so"
#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

/* ---- Tests for each network transport that is built ---- */

typedef struct {
    const char *tl;
    int version;
} variant_t;

/* `test` gets a variant_t, and runs with TUTTI_TLS naming its transport. The versions end with 0.
 */
void add_variants(void (*test)(const variant_t *variant), const char *suite, const char *name,
                  const int *versions);

#define VARIANT_TEST(suite, name, ...)                                                             \
    static void name(const variant_t *variant);                                                    \
    TEST_GENERATOR(add_##name)                                                                     \
    {                                                                                              \
        add_variants(name, #suite, #name, (const int[]){__VA_ARGS__, 0});                          \
    }                                                                                              \
    static void name(const variant_t *variant)

void skip_without(const char *tl);

/* Runs a rank for each digit of the placement, each between host_open and host_close. */
#define run_hosts(variant, placement_, ...)                                                        \
    run_host_job(variant, &(job_t){.placement = (placement_), .body = __VA_ARGS__})
const outcome_t *run_host_job(const variant_t *variant, job_t *job);

/* ---- The plugin ---- */

extern void *plugin, *net_context, *collnet_context;
extern nccl_net_t net;
extern nccl_collnet_t collnet;
extern bool has_collnet; /* its init has succeeded */

void host_load(int version);
nccl_result_t host_init(void);
void host_open(void); /* both, at the job's version */
void host_close(void);

nccl_properties_v12_t host_properties(bool of_collnet, int device);

/* The kinds of memory that NCCL gives the net. It lists CollNet's devices first, and keeps the
 * first answer for a name. */
int host_pointers(int device);

/* Runs the functions, either of which may be NULL, on threads like NCCL's proxy service and proxy
 * progress. Meanwhile this one sets up and finalizes other communicators. */
void run_proxy(void (*service)(void *), void (*progress)(void *), void *argument);

/* ---- The log ---- */

#define EXPECT_NCCL(call, wanted) expect_result_at(__FILE__, __LINE__, #call, call, wanted, NULL)
#define EXPECT_SUCCESS(call) EXPECT_NCCL(call, NCCL_SUCCESS)

/* The call gives `wanted`, and since the last such check there has been one warning, with `part`.
 */
#define EXPECT_REFUSAL(call, wanted, part)                                                         \
    expect_result_at(__FILE__, __LINE__, #call, call, wanted, part)
void expect_result_at(const char *file, int line, const char *what, nccl_result_t actual,
                      nccl_result_t wanted, const char *part);

const char *take_warnings(void); /* as lines */
const char *take_info_log(void);

/* ---- Connections and messages ---- */

typedef struct {
    char bytes[NCCL_HANDLE_BYTES];
} handle_t;

/* Collective: gives every rank's, until the next call. */
handle_t *share_handles(const handle_t *mine);

nccl_result_t await_connection(handle_t *handle, void **comm);
void *await_acceptance(void *listener);

/* Collective over two ranks. The comm sends on rank 0, and receives on rank 1. */
void *connect_pair(void);
void close_pair(void *comm);

/* These give the request, which is NULL for "call again". */
void *post_send(void *comm, void *buffer, size_t bytes, void *region);
void *post_receive(void *comm, void *buffer, size_t bytes, void *region);
void *post_either(void *comm, void *buffer, size_t bytes); /* as connect_pair has it */

/* Tests until the request has ended or failed. `bytes` may be NULL. */
nccl_result_t await(nccl_result_t (*test)(void *, int *, int *), void *request, int *bytes);

/* Collective over two ranks: moves a message, and checks it. */
void pass_message(void *comm, size_t bytes);

void fill_pattern(void *buffer, size_t bytes, unsigned seed);
void expect_pattern(const void *buffer, size_t bytes, unsigned seed);

/* Touching sealed memory crashes, or fails the transport. */
char *map_buffer(size_t bytes);
void seal(char *buffer, size_t bytes);

/* Collective over two ranks: the other stops, as in a debugger, until this rank resumes it. */
void stop_rank(int stopped);
void resume_rank(void);

/* ---- version8.c ---- */

extern const nccl_net_v8_t *net_v8;
extern const nccl_collnet_v8_t *collnet_v8;

/* Fills in `net` and `collnet`, but for their `init`. */
void host_adapt_v8(const nccl_net_v8_t *old, const nccl_collnet_v8_t *group);
