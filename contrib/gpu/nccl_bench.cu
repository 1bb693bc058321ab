/* For contrib/gpu-check: NCCL's float32 allreduce, out of place, with a process for each GPU.
 *     nccl_bench RANKS FIRST-BYTES LAST-BYTES FACTOR
 * Each line has the bytes and two times in us, those of the slowest rank: with a wait after each
 * call, as Tutti's calls have, and with all calls queued, as nccl-tests has. */
#include <nccl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <vector>

constexpr int MOST_RANKS = 64, WARMUPS = 5, ITERATIONS = 20;

struct Shared {
    ncclUniqueId id;
    pthread_barrier_t barrier;
    double times[MOST_RANKS];
};

static Shared *shared;
static int rank, ranks;
static ncclComm_t communicator;
static cudaStream_t stream;
static float *src, *dst;

static void require(bool holds, const char *problem)
{
    if (!holds) {
        fprintf(stderr, "nccl_bench: rank %d: %s\n", rank, problem);
        exit(EXIT_FAILURE);
    }
}

static void check(cudaError_t result)
{
    require(result == cudaSuccess, cudaGetErrorName(result));
}

static void check(ncclResult_t result)
{
    require(result == ncclSuccess, ncclGetErrorString(result));
}

static double time_calls(size_t count, int calls, bool waits)
{
    pthread_barrier_wait(&shared->barrier);

    auto start = std::chrono::steady_clock::now();
    for (int call = 1; call <= calls; call++) {
        check(ncclAllReduce(src, dst, count, ncclFloat32, ncclSum, communicator, stream));
        if (waits || call == calls)
            check(cudaStreamSynchronize(stream));
    }

    std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
    shared->times[rank] = time.count() / calls;
    pthread_barrier_wait(&shared->barrier);
    return *std::max_element(shared->times, shared->times + ranks);
}

static void measure(size_t bytes)
{
    size_t count = bytes / sizeof(float);
    std::vector<float> host(count, rank + 1.0F);

    check(cudaMemcpyAsync(src, host.data(), bytes, cudaMemcpyDefault, stream));
    check(cudaMemsetAsync(dst, 0, bytes, stream));
    time_calls(count, WARMUPS, true);

    double waited = time_calls(count, ITERATIONS, true);
    double queued = time_calls(count, ITERATIONS, false);

    check(cudaMemcpy(host.data(), dst, bytes, cudaMemcpyDefault));
    for (float value : host)
        require(value == ranks * (ranks + 1) / 2, "the allreduce is wrong");
    if (rank == 0)
        printf("%zu,%.2f,%.2f\n", bytes, waited, queued);
}

static void run_rank(size_t first, size_t last, size_t factor)
{
    check(cudaSetDevice(rank));
    if (rank == 0)
        check(ncclGetUniqueId(&shared->id));
    pthread_barrier_wait(&shared->barrier);
    check(ncclCommInitRank(&communicator, ranks, shared->id, rank));
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    check(cudaMalloc(&src, last));
    check(cudaMalloc(&dst, last));
    for (size_t bytes = first; bytes <= last; bytes *= factor)
        measure(bytes);
    check(ncclCommDestroy(communicator));
}

static void share_memory()
{
    pthread_barrierattr_t between_processes;
    void *memory =
        mmap(nullptr, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    require(memory != MAP_FAILED, "out of memory");
    shared = static_cast<Shared *>(memory);
    pthread_barrierattr_init(&between_processes);
    pthread_barrierattr_setpshared(&between_processes, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&shared->barrier, &between_processes, ranks);
}

int main(int argc, char **argv)
{
    require(argc == 5 && atoi(argv[1]) >= 1 && atoi(argv[1]) <= MOST_RANKS && atol(argv[2]) >= 4 &&
                atol(argv[4]) >= 2,
            "usage: nccl_bench RANKS FIRST-BYTES LAST-BYTES FACTOR");
    ranks = atoi(argv[1]);
    share_memory();

    std::vector<pid_t> children;
    for (rank = 0; rank < ranks; rank++) {
        children.push_back(fork());
        require(children.back() >= 0, "cannot fork");
        if (children.back() == 0) {
            run_rank(atol(argv[2]), atol(argv[3]), atol(argv[4]));
            return EXIT_SUCCESS;
        }
    }

    /* The others would wait for ever for a rank that has failed. */
    int status = 0;
    for (pid_t ended; status == 0 && (ended = wait(&status)) > 0;)
        children.erase(std::find(children.begin(), children.end(), ended));
    for (pid_t child : children)
        kill(child, SIGKILL);
    return status == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
