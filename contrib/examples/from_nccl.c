/* An NCCL user's first program, on Tutti: a process for each rank, and a CUDA device for each
 * process. Buffers and streams of the CUDA runtime work just as these of the driver API do.
 *     nvcc from_nccl.c $(pkg-config --cflags --libs tutti) -lcuda -o from_nccl
 *     ./from_nccl 4 */
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <tutti.h>
#include <unistd.h>

enum { COUNT = 4096, MOST_RANKS = 64 };

static int rank, size;
static tutti_team_t *team;
static CUstream stream;
static float *host, *src, *dst; /* each has COUNT elements for each rank */

static void require(int holds, const char *problem)
{
    if (!holds) {
        fprintf(stderr, "from_nccl: rank %d: %s\n", rank, problem);
        exit(EXIT_FAILURE);
    }
}

static void check(tutti_status_t status)
{
    require(status == TUTTI_OK, tutti_last_error());
}

static void check_cuda(CUresult result)
{
    const char *name = "CUDA has failed";

    if (result != CUDA_SUCCESS)
        cuGetErrorName(result, &name);
    require(result == CUDA_SUCCESS, name);
}

static int open_device(void)
{
    size_t bytes = sizeof(float) * COUNT * size;
    int count;
    CUdevice device;
    CUcontext context;

    check_cuda(cuInit(0));
    check_cuda(cuDeviceGetCount(&count));
    check_cuda(cuDeviceGet(&device, rank % count));
    check_cuda(cuDevicePrimaryCtxRetain(&context, device));
    check_cuda(cuCtxSetCurrent(context));
    check_cuda(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    check_cuda(cuMemHostAlloc((void **)&host, bytes, 0));
    check_cuda(cuMemAlloc((CUdeviceptr *)&src, bytes));
    check_cuda(cuMemAlloc((CUdeviceptr *)&dst, bytes));
    return rank % count;
}

/* Like ncclGetUniqueId and ncclCommInitRank. The id travels by any means: here, a pipe. */
static void join(const int ends[2], int device)
{
    tutti_config_t config = TUTTI_CONFIG_INIT;
    tutti_id_t id;

    if (rank == 0)
        check(tutti_id_create(&id));
    for (int peer = 1; rank == 0 && peer < size; peer++)
        require(write(ends[1], &id, sizeof id) == sizeof id, "cannot send the id");
    close(ends[1]);
    require(rank == 0 || read(ends[0], &id, sizeof id) == sizeof id, "rank 0 has sent no id");

    config.memory = TUTTI_MEMORY_CUDA;
    config.device = device;
    config.settings = (const char *const[]){"timeout=5s", NULL}; /* for joining, and each call */
    check(tutti_team_create(&config, &id, rank, size, &team));
    require(tutti_team_rank(team) == rank && tutti_team_size(team) == size, "a wrong team");
}

/* Queues `rank + 1` for every element of the buffer. Tutti's calls wait for the stream. */
static void fill(float *buffer)
{
    for (int i = 0; i < COUNT * size; i++)
        host[i] = (float)rank + 1;
    check_cuda(cuMemcpyAsync((CUdeviceptr)buffer, (CUdeviceptr)host, sizeof(float) * COUNT * size,
                             stream));
}

/* Like ncclAllReduce and its kin, this returns at once. */
static tutti_request_t *post(tutti_collective_t collective, int root)
{
    tutti_call_t call = {.size = sizeof call,
                         .collective = collective,
                         .src = src,
                         .dst = dst,
                         .count = COUNT,
                         .dtype = TUTTI_FLOAT32,
                         .op = TUTTI_SUM,
                         .root = root,
                         .memory = TUTTI_MEMORY_CUDA,
                         .stream = stream};
    tutti_request_t *request;

    check(tutti_post(team, &call, &request));
    return request;
}

/* Unlike NCCL's, a call ends on the host: wait for the team or the request, not for the stream. */
static void finish(tutti_request_t *request)
{
    check(tutti_team_synchronize(team));
    check(tutti_request_wait(request));
    check(tutti_request_free(request));
}

static void expect(int block, int value, const char *problem)
{
    check_cuda(cuMemcpyAsync((CUdeviceptr)host, (CUdeviceptr)(dst + (size_t)block * COUNT),
                             sizeof(float) * COUNT, stream));
    check_cuda(cuStreamSynchronize(stream));
    for (int i = 0; i < COUNT; i++)
        require(host[i] == (float)value, problem);
}

static void communicate(void)
{
    int sum = size * (size + 1) / 2, left = (rank + size - 1) % size;

    fill(src);
    finish(post(TUTTI_ALLREDUCE, 0));
    expect(0, sum, "the allreduce is wrong");

    fill(dst);
    finish(post(TUTTI_BCAST, size - 1));
    expect(0, size, "the bcast is wrong");

    finish(post(TUTTI_ALLGATHER, 0));
    for (int peer = 0; peer < size; peer++)
        expect(peer, peer + 1, "the allgather is wrong");

    finish(post(TUTTI_REDUCE_SCATTER, 0));
    expect(0, sum, "the reduce_scatter is wrong");

    /* Posted calls need no ncclGroupStart. */
    tutti_request_t *send = post(TUTTI_SEND, (rank + 1) % size);
    finish(post(TUTTI_RECV, left));
    finish(send);
    expect(0, left + 1, "the message is wrong");
}

int main(int argc, char **argv)
{
    int ends[2], status;
    long wanted = argc > 1 ? strtol(argv[1], NULL, 10) : 1;

    require(wanted >= 1 && wanted <= MOST_RANKS, "usage: from_nccl [RANKS], from 1 to 64");
    size = (int)wanted;

    /* CUDA does not survive a fork, so that comes first. */
    require(pipe(ends) == 0, "cannot make a pipe");
    for (int child = 1; rank == 0 && child < size; child++)
        if (fork() == 0)
            rank = child;

    int device = open_device();

    join(ends, device);
    communicate();
    check(tutti_team_destroy(team));
    printf("rank %d of %d, on device %d: all results are right\n", rank, size, device);
    while (wait(&status) > 0)
        require(status == 0, "another rank has failed");
    return 0;
}
