/* A rank of contrib/gpu/check-nccl: it calls real NCCL on the first GPU, as a host of its own, and
 * checks every element. The status is 77 where there is no GPU or no NCCL.
 * usage: tutti run -n 2 nccl_rank [allreduce] */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tutti.h>

enum { SKIPPED = 77, RANKS = 2, MOST = 1 << 20, NCCL_INT32 = 2, NCCL_SUM = 0 };

typedef struct {
    char bytes[128];
} unique_id_t;

typedef uint64_t device_pointer_t;

static void *driver, *nccl, *comm;
static device_pointer_t device_src, device_dst;
static int32_t host[RANKS * MOST];
static int rank;

static void check(const char *what, int result)
{
    if (result == 0)
        return;
    fprintf(stderr, "rank %d: %s failed with %d\n", rank, what, result);
    exit(EXIT_FAILURE);
}

static void *find(void *library, const char *name)
{
    void *function = dlsym(library, name);

    check(name, function ? 0 : -1);
    return function;
}

/* Both libraries' functions give 0 on success. `types` is the list of parameters. */
#define TRY(library, name, types, ...) ((int(*) types)find(library, #name))(__VA_ARGS__)
#define CALL(library, name, ...) check(#name, TRY(library, name, __VA_ARGS__))

static void open_gpu(void)
{
    void *context;
    int device;

    if (!(driver = dlopen("libcuda.so.1", RTLD_NOW)) ||
        !(nccl = dlopen("libnccl.so.2", RTLD_NOW))) {
        fprintf(stderr, "skipped: %s\n", dlerror());
        exit(SKIPPED);
    }
    if (TRY(driver, cuInit, (unsigned), 0) || TRY(driver, cuDeviceGet, (int *, int), &device, 0)) {
        fprintf(stderr, "skipped: the CUDA driver finds no GPU\n");
        exit(SKIPPED);
    }
    CALL(driver, cuDevicePrimaryCtxRetain, (void **, int), &context, device);
    CALL(driver, cuCtxSetCurrent, (void *), context);
    CALL(driver, cuMemAlloc_v2, (device_pointer_t *, size_t), &device_src, sizeof host);
    CALL(driver, cuMemAlloc_v2, (device_pointer_t *, size_t), &device_dst, sizeof host);
}

static int32_t given(int giver, size_t index)
{
    return (int32_t)index * 3 + giver * 1000003 + 1;
}

static void prepare(void)
{
    for (size_t i = 0; i < RANKS * MOST; i++)
        host[i] = given(rank, i);
    CALL(driver, cuMemcpyHtoD_v2, (device_pointer_t, const void *, size_t), device_src, host,
         sizeof host);
    CALL(driver, cuMemsetD8_v2, (device_pointer_t, unsigned char, size_t), device_dst, 0,
         sizeof host);
    CALL(driver, cuCtxSynchronize, (void));
}

static int32_t wanted(tutti_collective_t collective, size_t count, size_t index)
{
    if (collective == TUTTI_ALLGATHER)
        return given((int)(index / count), index % count);
    if (collective == TUTTI_SEND)
        return given(!rank, index);
    index += collective == TUTTI_REDUCE_SCATTER ? (size_t)rank * count : 0;
    return given(0, index) + given(1, index);
}

static void launch(tutti_collective_t collective, size_t count)
{
    if (collective == TUTTI_ALLREDUCE) {
        CALL(nccl, ncclAllReduce,
             (device_pointer_t, device_pointer_t, size_t, int, int, void *, void *), device_src,
             device_dst, count, NCCL_INT32, NCCL_SUM, comm, NULL);
    } else if (collective == TUTTI_REDUCE_SCATTER) {
        CALL(nccl, ncclReduceScatter,
             (device_pointer_t, device_pointer_t, size_t, int, int, void *, void *), device_src,
             device_dst, count, NCCL_INT32, NCCL_SUM, comm, NULL);
    } else if (collective == TUTTI_ALLGATHER) {
        CALL(nccl, ncclAllGather, (device_pointer_t, device_pointer_t, size_t, int, void *, void *),
             device_src, device_dst, count, NCCL_INT32, comm, NULL);
    } else {
        CALL(nccl, ncclGroupStart, (void));
        CALL(nccl, ncclSend, (device_pointer_t, size_t, int, int, void *, void *), device_src,
             count, NCCL_INT32, !rank, comm, NULL);
        CALL(nccl, ncclRecv, (device_pointer_t, size_t, int, int, void *, void *), device_dst,
             count, NCCL_INT32, !rank, comm, NULL);
        CALL(nccl, ncclGroupEnd, (void));
    }
}

static void try_collective(tutti_collective_t collective)
{
    static const size_t counts[] = {1, 4099, MOST};

    for (const size_t *count = counts; count < counts + sizeof counts / sizeof *counts; count++) {
        prepare();
        launch(collective, *count);
        CALL(driver, cuCtxSynchronize, (void));
        CALL(driver, cuMemcpyDtoH_v2, (void *, device_pointer_t, size_t), host, device_dst,
             sizeof host);
        for (size_t i = 0; i < *count * (collective == TUTTI_ALLGATHER ? RANKS : 1); i++) {
            if (host[i] == wanted(collective, *count, i))
                continue;
            fprintf(stderr, "rank %d: element %zu of %s of %zu is %d, not %d\n", rank, i,
                    tutti_collective_name(collective), *count, host[i],
                    wanted(collective, *count, i));
            exit(EXIT_FAILURE);
        }
    }
}

int main(int argc, char **argv)
{
    unique_id_t id;

    check("tutti_init", tutti_init(NULL));
    check("a job of two ranks", tutti_team_size(tutti_world()) - RANKS);
    rank = tutti_team_rank(tutti_world());
    setenv("NCCL_HOSTID", rank == 0 ? "tutti-check-0" : "tutti-check-1", 1);
    open_gpu();
    if (rank == 0)
        CALL(nccl, ncclGetUniqueId, (unique_id_t *), &id);
    check("tutti_bcast", tutti_bcast(tutti_world(), &id, sizeof id, TUTTI_UINT8, 0));
    CALL(nccl, ncclCommInitRank, (void **, int, unique_id_t, int), &comm, RANKS, id, rank);
    try_collective(TUTTI_ALLREDUCE);
    if (argc < 2 || strcmp(argv[1], "allreduce") != 0) {
        try_collective(TUTTI_ALLGATHER);
        try_collective(TUTTI_REDUCE_SCATTER);
        try_collective(TUTTI_SEND);
    }
    CALL(nccl, ncclCommDestroy, (void *), comm);
    check("tutti_finalize", tutti_finalize());
    return 0;
}
