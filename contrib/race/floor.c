/* The floor is a yardstick, and no library: exactly two pinned processes that copy through shared
 * memory in lock step, with no selection, no checks and no way to sleep. It shows what generality
 * costs.
 *
 * Two variables give other ways, of which the race takes the fastest. FLOOR_STREAMING writes
 * outputs past the caches. With FLOOR_SINGLE_COPY, data that only moves is read from the peer's own
 * buffer, where the kernel allows it. */
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "contender.h"

enum { CELLS = 4, SLOTS = 256, LINE_BYTES = 64, PAGE_BYTES = 4096 };

/* In floats. */
enum { LINE = 16, IN_CELL = 14, CHUNK = 16384, HALVED_FROM = 1024, LONG_COPY = 512 };

typedef struct {
    _Alignas(2 * LINE_BYTES) _Atomic uint64_t ticket;
    float payload[IN_CELL];
} cell_t;

typedef struct {
    cell_t cells[2][CELLS];
    cell_t written, read; /* count the pieces of long broadcasts */
    _Alignas(PAGE_BYTES) float pingpongs[2][CHUNK], slots[SLOTS][CHUNK];
    pid_t pids[2];
} segment_t;

static segment_t *segment;
static size_t me;
static uint64_t pieces; /* of long broadcasts so far */
static uint64_t ticket; /* of the next exchange */
static cell_t *my_cells, *peer_cells;
static float *held, *peer_held; /* the ping-pong buffers */
static bool streaming;
static pid_t single_copy_peer; /* 0: copy through the segment */

static _Noreturn void fail(const char *what)
{
    perror(what);
    exit(EXIT_FAILURE);
}

/* ---- Messages ---- */

/* Where the next message goes. */
static float *outgoing(size_t count)
{
    return count <= IN_CELL ? my_cells[ticket % CELLS].payload : held;
}

static void advance(cell_t *cell, uint64_t to)
{
    atomic_store_explicit(&cell->ticket, to, memory_order_release);
}

static void await(cell_t *cell, uint64_t least)
{
    while (atomic_load_explicit(&cell->ticket, memory_order_acquire) < least)
        continue;
}

static void publish(void)
{
    advance(&my_cells[ticket % CELLS], ticket);
}

/* Claims the line of the next message, so that it crosses while this rank is busy. */
static void claim(const cell_t *cell)
{
#ifdef __x86_64__
    __asm__("prefetchw %0" : : "m"(*cell));
#else
    __builtin_prefetch(cell, 1);
#endif
}

/* Both ranks pass the same count. They trade ping-pong buffers, so that each writes its next
 * message in the lines that it has just read, which thus cross once and not twice. */
static float *incoming(size_t count)
{
    cell_t *cell = &peer_cells[ticket % CELLS];
    float *message = peer_held;

    await(cell, ticket);
    claim(&my_cells[++ticket % CELLS]);
    if (count <= IN_CELL)
        return cell->payload;
    peer_held = held;
    return held = message;
}

static void post(const void *data, size_t count)
{
    memcpy(outgoing(count), data, count * sizeof(float));
    publish();
}

void contender_barrier(void)
{
    publish();
    incoming(0);
}

double contender_max(double mine)
{
    double theirs;

    post(&mine, 2);
    memcpy(&theirs, incoming(2), sizeof theirs);
    return MAX(mine, theirs);
}

/* Copies to an output. On some processors memcpy is slow where the destination lies just past the
 * source within a page. */
static void store(float *to, const float *from, size_t count)
{
    size_t at = 0;

#ifdef __x86_64__
    size_t lead = ((uintptr_t)to - (uintptr_t)from) % PAGE_BYTES;

    if (count >= LONG_COPY && (streaming || (lead > 0 && lead < LINE_BYTES))) {
        at = -(uintptr_t)to % LINE_BYTES / sizeof(float);
        memcpy(to, from, at * sizeof(float));
        for (; at + LINE <= count; at += LINE) {
            for (size_t i = at; i < at + LINE; i += sizeof(__m128) / sizeof(float)) {
                if (streaming)
                    _mm_stream_ps(to + i, _mm_loadu_ps(from + i));
                else
                    _mm_store_ps(to + i, _mm_loadu_ps(from + i));
            }
        }
        if (streaming)
            _mm_sfence();
    }
#endif
    memcpy(to + at, from + at, (count - at) * sizeof(float));
}

/* ---- Reductions ---- */

static void add(float *restrict dst, const float *own, const float *theirs, size_t count)
{
    for (size_t i = 0; i < count; i++)
        dst[i] = own[i] + theirs[i];
}

/* Leaves the sum in the message too. */
static void add_back(float *restrict dst, const float *own, float *restrict theirs, size_t count)
{
    if (!streaming) {
        for (size_t i = 0; i < count; i++)
            dst[i] = theirs[i] += own[i];
        return;
    }
    for (size_t i = 0; i < count; i++)
        theirs[i] += own[i];
    store(dst, theirs, count);
}

static void swap_and_add(const float *out, const float *own, float *dst, size_t count)
{
    for (size_t at = 0; at < count; at += CHUNK) {
        size_t piece = MIN(count - at, CHUNK);

        post(out + at, piece);
        if (!streaming)
            add(dst + at, own + at, incoming(piece), piece);
        else
            add_back(dst + at, own + at, incoming(piece), piece);
    }
}

/* Each rank sums one half of a piece, and answers in the buffer that brought the other's operand.
 */
static void allreduce_halves(const float *src, float *dst, size_t count)
{
    for (size_t at = 0; at < count; at += 2 * CHUNK) {
        size_t piece = MIN(count - at, 2 * CHUNK), first = piece / 2 / LINE * LINE;

        first = MAX(first + CHUNK, piece) - CHUNK; /* the second half must fit too */

        size_t starts[] = {at, at + first}, counts[] = {first, piece - first};

        memcpy(held, src + starts[!me], counts[!me] * sizeof(float));
        publish();
        add_back(dst + starts[me], src + starts[me], incoming(CHUNK), counts[me]);
        publish();
        store(dst + starts[!me], incoming(CHUNK), counts[!me]);
    }
}

void contender_allreduce(const float *src, float *dst, size_t count)
{
    if (count >= HALVED_FROM)
        allreduce_halves(src, dst, count);
    else
        swap_and_add(src, src, dst, count);
}

void contender_reduce_scatter(const float *src, float *dst, size_t count)
{
    swap_and_add(src + !me * count, src + me * count, dst, count);
}

/* ---- Data that only moves ---- */

/* Both ranks offer a buffer, and each may read the other's. */
static bool read_from_peer(const void *offered, void *into, size_t bytes)
{
    struct iovec local = {into, bytes}, remote = local;

    post((const void *)&offered, 2);
    memcpy((void *)&remote.iov_base, incoming(2), sizeof remote.iov_base);
    return !bytes || process_vm_readv(single_copy_peer, &local, 1, &remote, 1, 0) == (ssize_t)bytes;
}

static void single_copy(const float *offered, float *into, size_t count)
{
    if (!read_from_peer(offered, into, count * sizeof(float)))
        fail("process_vm_readv");
    contender_barrier();
}

static void swap_and_keep(const float *out, const float *own, float *dst, size_t count)
{
    if (single_copy_peer) {
        store(dst + me * count, own, count);
        single_copy(out, dst + !me * count, count);
        return;
    }
    for (size_t at = 0; at < count; at += CHUNK) {
        size_t piece = MIN(count - at, CHUNK);

        post(out + at, piece);
        store(dst + me * count + at, own + at, piece);
        store(dst + !me * count + at, incoming(piece), piece);
    }
}

void contender_allgather(const float *src, float *dst, size_t count)
{
    swap_and_keep(src, src, dst, count);
}

void contender_alltoall(const float *src, float *dst, size_t count)
{
    swap_and_keep(src + !me * count, src + me * count, dst, count);
}

/* The root runs ahead through a ring of slots. Every call starts at the first, so that a root
 * writes in the lines that it read in the call before. */
static void bcast_long(float *data, size_t count, bool is_root)
{
    uint64_t first = pieces;

    for (size_t at = 0; at < count; at += CHUNK, pieces++) {
        size_t piece = MIN(count - at, CHUNK);
        float *slot = segment->slots[(pieces - first) % SLOTS];

        if (is_root) {
            await(&segment->read, MAX(first + SLOTS, pieces + 1) - SLOTS);
            memcpy(slot, data + at, piece * sizeof(float));
        } else {
            await(&segment->written, pieces + 1);
            store(data + at, slot, piece);
        }
        advance(is_root ? &segment->written : &segment->read, pieces + 1);
    }
}

void contender_bcast(float *data, size_t count, int root)
{
    bool is_root = me == (size_t)root;

    if (single_copy_peer) {
        single_copy(data, data, is_root ? 0 : count);
    } else if (count > CHUNK) {
        bcast_long(data, count, is_root);
    } else if (is_root) {
        post(data, count);
        incoming(count);
    } else {
        publish();
        store(data, incoming(count), count);
    }
}

/* ---- The job ---- */

/* Returns in two children. The parent ends with the first that fails, and takes the other along. */
static void launch(pid_t pids[2])
{
    for (me = 0; me < 2; me++) {
        pid_t parent = getpid(), child = fork();

        if (child < 0)
            fail("fork");
        if (child > 0)
            continue;
        if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)
            _exit(EXIT_FAILURE);
        prctl(PR_SET_PTRACER, parent); /* for single copy, where there is Yama */
        pids[me] = getpid();
        return;
    }
    for (int status; wait(&status) > 0;)
        if (status != 0)
            exit(WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE);
    exit(EXIT_SUCCESS);
}

static void pin_to_nth(cpu_set_t *cpus, size_t n)
{
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, cpus) && n-- != 0)
            CPU_CLR(cpu, cpus);
    if (sched_setaffinity(0, sizeof *cpus, cpus) != 0)
        fail("sched_setaffinity");
}

void contender_join(int *rank, int *size)
{
    cpu_set_t cpus;

    segment = mmap(NULL, sizeof *segment, PROT_READ | PROT_WRITE,
                   MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (segment == MAP_FAILED)
        fail("mmap");
    if (sched_getaffinity(0, sizeof cpus, &cpus) != 0 || CPU_COUNT(&cpus) < 2) {
        fputs("the floor needs two cores\n", stderr);
        exit(EXIT_FAILURE);
    }
    launch(segment->pids);
    pin_to_nth(&cpus, me);
    ticket = 1;
    my_cells = segment->cells[me];
    peer_cells = segment->cells[!me];
    held = segment->pingpongs[me];
    peer_held = segment->pingpongs[!me];
    streaming = getenv("FLOOR_STREAMING");
    contender_barrier();
    if (getenv("FLOOR_SINGLE_COPY")) {
        single_copy_peer = segment->pids[!me];
        if (contender_max(!read_from_peer(&me, &(size_t){0}, sizeof me)) > 0)
            single_copy_peer = 0;
    }
    *rank = (int)me;
    *size = 2;
}

void contender_leave(void)
{
}
