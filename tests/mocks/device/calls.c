/* The lock, the devices, calls that fail, and the controls that a test has over them. */
#include "internal.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { BLOCKED_SECONDS = 20 };

stand_in_counters_t sim_counters;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static __thread int depth;
static bool started, forked;
static int device_count;
static bool peer_access[STAND_IN_MAX_DEVICES][STAND_IN_MAX_DEVICES];
static struct {
    char name[64];
    int64_t countdown;
    const char *victim;
} failure;

int sim_lock(void)
{
    if (depth++ == 0)
        pthread_mutex_lock(&mutex);
    return 0;
}

void sim_unlock(const int *unused)
{
    (void)unused;
    if (--depth == 0)
        pthread_mutex_unlock(&mutex);
}

void sim_pause(int64_t *since)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    *since = *since ?: now.tv_sec;
    if (now.tv_sec - *since > BLOCKED_SECONDS)
        sim_violation("deadlock: a call has waited %d s for a spinning kernel or a flag",
                      BLOCKED_SECONDS);
    pthread_mutex_unlock(&mutex);
    usleep(200);
    pthread_mutex_lock(&mutex);
}

void sim_violation(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    fputs("stand-in driver: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    abort();
}

void *sim_zeroed(size_t bytes)
{
    void *memory = calloc(1, bytes);

    if (!memory)
        sim_violation("the host has no %zu bytes left", bytes);
    return memory;
}

sim_verdict_t sim_call(const char *name)
{
    sim_counters.calls++;
    if (forked)
        return SIM_FORKED;
    sim_await_turn(name);
    if (failure.countdown <= 0 || (failure.name[0] && strcmp(name, failure.name) != 0) ||
        --failure.countdown > 0)
        return SIM_PROCEED;
    failure.victim = name;
    return SIM_FAIL;
}

/* ---- Devices ---- */

static void before_fork(void)
{
    sim_lock();
}

static void in_parent(void)
{
    sim_unlock(NULL);
}

static void in_child(void)
{
    forked = true;
    sim_unlock(NULL);
}

void sim_start(void)
{
    const char *count = getenv("STAND_IN_DEVICES");

    if (started)
        return;
    started = true;
    device_count = count ? (int)strtol(count, NULL, 10) : STAND_IN_DEVICES;
    if (device_count < 0 || device_count > STAND_IN_MAX_DEVICES)
        sim_violation("STAND_IN_DEVICES is %s, not 0 to %d", count, STAND_IN_MAX_DEVICES);
    pthread_atfork(before_fork, in_parent, in_child);
}

bool sim_started(void)
{
    return started;
}

int sim_device_count(void)
{
    return device_count;
}

bool sim_can_reach(int device, int peer)
{
    return device / STAND_IN_ISLAND == peer / STAND_IN_ISLAND;
}

bool sim_has_peer_access(int device, int peer)
{
    return device == peer || peer_access[device][peer];
}

bool sim_set_peer_access(int device, int peer, bool enabled)
{
    bool before = peer_access[device][peer];

    if (enabled && !sim_can_reach(device, peer))
        sim_violation("device %d cannot reach device %d", device, peer);
    peer_access[device][peer] = enabled;
    return before;
}

/* ---- Controls ---- */

static stand_in_counters_t counters(void)
{
    SIM_LOCKED;
    return sim_counters;
}

static void reset_peaks(void)
{
    SIM_LOCKED;
    sim_counters.peak_device_bytes = sim_counters.device_bytes;
    sim_counters.peak_pinned_bytes = sim_counters.pinned_bytes;
    sim_counters.peak_handles_open = sim_counters.handles_open;
}

static void observe(stand_in_observer_fn observer, void *context)
{
    SIM_LOCKED;
    sim_observe(observer, context);
}

static void fail(const char *name, int64_t nth)
{
    SIM_LOCKED;
    snprintf(failure.name, sizeof failure.name, "%s", name ?: "");
    failure.countdown = nth;
    failure.victim = NULL;
}

static const char *failed(void)
{
    SIM_LOCKED;
    return failure.victim;
}

static void set_capacity(size_t bytes)
{
    SIM_LOCKED;
    sim_set_capacity(bytes);
}

static void hide(int device)
{
    SIM_LOCKED;
    sim_hide(device);
}

static void hold(void *stream)
{
    SIM_LOCKED;
    sim_hold(sim_queue_of(stream));
}

static void hold_all(void)
{
    SIM_LOCKED;
    sim_hold(NULL);
}

static void let_go(void)
{
    SIM_LOCKED;
    sim_let_go();
}

static void serialise(void)
{
    SIM_LOCKED;
    sim_serialise();
}

static void transfer(void *to, const void *from, size_t bytes)
{
    SIM_LOCKED;
    if (bytes > 0)
        memmove(sim_resolve(to, bytes, "a transfer"), sim_resolve(from, bytes, "a transfer"),
                bytes);
}

static bool is_device_memory(const void *pointer)
{
    SIM_LOCKED;
    const sim_allocation_t *allocation = sim_find(pointer);

    return allocation && allocation->kind == SIM_DEVICE;
}

__attribute__((visibility("default"))) const stand_in_t stand_in_controls = {
    .counters = counters,
    .reset_peaks = reset_peaks,
    .observe = observe,
    .fail = fail,
    .failed = failed,
    .hide = hide,
    .set_capacity = set_capacity,
    .hold = hold,
    .hold_all = hold_all,
    .let_go = let_go,
    .serialise = serialise,
    .transfer = transfer,
    .is_device_memory = is_device_memory,
};
