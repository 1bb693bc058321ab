/* Streams messages from rank 0 to rank 1, alternately through Tutti's own send and recv and through
 * the plugin's net table, and prints the median rate of each and the median of their ratios.
 *     make -C build tests/nccl/bandwidth
 *     export TUTTI_TLS=self,ucx TUTTI_IFACE=lo
 *     build/tutti run -n 2 --hosts 2 build/tests/nccl/bandwidth [BYTES [MESSAGES]] */
#include <dlfcn.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tutti/component.h>

#include "../../plugins/nccl/abi.h"

enum { IN_FLIGHT = 8, ROUNDS = 41 };

#define CHECK(call) ((call) == 0 ? (void)0 : give_up(#call))

static const nccl_net_t *net;
static void *context, *comm, *region;
static char *buffer;
static size_t bytes = 1 << 20;
static int rank;

static _Noreturn void give_up(const char *call)
{
    fprintf(stderr, "%s failed: %s\n", call, tutti_last_error());
    exit(EXIT_FAILURE);
}

static void post_own(void *at, void **request)
{
    tutti_call_t call = {sizeof call,   rank ? TUTTI_RECV : TUTTI_SEND,
                         TUTTI_UINT8,   .root = !rank,
                         .src = at,     .dst = at,
                         .count = bytes};

    CHECK(tutti_post(tutti_world(), &call, (tutti_request_t **)request));
}

static void await_own(void *request)
{
    CHECK(tutti_request_wait(request));
    CHECK(tutti_request_free(request));
}

static void post_plugin(void *at, void **request)
{
    CHECK(rank ? net->receive(comm, 1, &at, &bytes, &(int){0}, &region, NULL, request)
               : net->send(comm, at, bytes, 0, region, NULL, request));
}

/* NCCL's proxy also yields when a pass has ended nothing. */
static void await_plugin(void *request)
{
    int done;

    for (CHECK(net->test(request, &done, NULL)); !done; CHECK(net->test(request, &done, NULL)))
        sched_yield();
}

/* In GB/s. The barriers put the receiver's last message inside the time. */
static double stream(void (*post)(void *, void **), void (*await)(void *), long messages)
{
    void *requests[IN_FLIGHT];

    CHECK(tutti_barrier(tutti_world()));

    int64_t began = tutti_now();
    for (long i = 0; i < messages + IN_FLIGHT; i++) {
        if (i >= IN_FLIGHT)
            await(requests[i % IN_FLIGHT]);
        if (i < messages)
            post(buffer + i % IN_FLIGHT * bytes, &requests[i % IN_FLIGHT]);
    }
    CHECK(tutti_barrier(tutti_world()));
    return (double)bytes * (double)messages / (double)(tutti_now() - began);
}

static void connect_ranks(void)
{
    void *plugin = dlopen(BUILD_DIR "/.libs/libnccl-net-tutti.so", RTLD_NOW), *listener;
    char handle[NCCL_HANDLE_BYTES];

    CHECK(!plugin || !(net = dlsym(plugin, "ncclNetPlugin_v12")));
    CHECK(net->init(&context, 0, NULL, NULL, NULL));
    CHECK(net->listen(context, 0, handle, &listener));
    CHECK(tutti_bcast(tutti_world(), handle, sizeof handle, TUTTI_UINT8, 1));
    while (!comm)
        CHECK(rank ? net->accept(listener, &comm, NULL)
                   : net->connect(context, 0, handle, &comm, NULL));
    CHECK(net->close_listener(listener));
    CHECK(net->register_memory(comm, buffer, IN_FLIGHT * bytes, NCCL_POINTER_HOST, &region));
}

static int ascending(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

int main(int argc, char **argv)
{
    long messages = argc > 2 ? strtol(argv[2], NULL, 10) : 200;
    double own[ROUNDS], plugin[ROUNDS], shares[ROUNDS];

    bytes = argc > 1 ? strtoul(argv[1], NULL, 10) : bytes;
    CHECK(tutti_init(NULL));
    CHECK(tutti_team_size(tutti_world()) != 2 || !(buffer = calloc(IN_FLIGHT, bytes)));
    memset(buffer, 1, IN_FLIGHT * bytes);
    rank = tutti_team_rank(tutti_world());
    connect_ranks();
    for (int round = 0; round < ROUNDS; round++) {
        own[round] = stream(post_own, await_own, messages);
        plugin[round] = stream(post_plugin, await_plugin, messages);
        shares[round] = plugin[round] / own[round];
    }
    qsort(own, ROUNDS, sizeof *own, ascending);
    qsort(plugin, ROUNDS, sizeof *plugin, ascending);
    qsort(shares, ROUNDS, sizeof *shares, ascending);
    if (rank == 0)
        printf("send and recv %.3f GB/s, the plugin %.3f GB/s: %.0f%%\n", own[ROUNDS / 2],
               plugin[ROUNDS / 2], 100 * shares[ROUNDS / 2]);
    CHECK(rank ? net->close_receive(comm) : net->close_send(comm));
    CHECK(net->finalize(context));
    CHECK(tutti_finalize());
    free(buffer);
    return 0;
}
