/* What the files of the simulated device share. */
#pragma once

#include "device.h"

#define SIM_RAISE_PEAK(counter)                                                                    \
    (sim_counters.peak_##counter = sim_counters.counter > sim_counters.peak_##counter              \
                                       ? sim_counters.counter                                      \
                                       : sim_counters.peak_##counter)

/* Sleeps a little without the lock. Being blocked ever since `*since`, at first 0, has a limit. */
void sim_pause(int64_t *since);
void *sim_zeroed(size_t bytes);
bool sim_has_peer_access(int device, int peer);

void sim_set_capacity(size_t bytes);
void sim_hide(int device);
/* Where the host finds a range. One that is not valid is a violation by `user`. */
void *sim_resolve(const void *pointer, size_t bytes, const char *user);
bool sim_is_stale(const sim_allocation_t *allocation);
/* Whether mappings cover a range of virtual memory, which all of `devices` may use. */
bool sim_is_mapped(const sim_allocation_t *allocation, const void *pointer, size_t bytes,
                   unsigned devices);

bool sim_is_in_use(const sim_allocation_t *allocation);
int sim_queue_device(const sim_queue_t *queue);
/* Like sim_resolve, with the checks and counts of a kernel on that device. */
void *sim_touch(int device, const void *pointer, size_t bytes);
void sim_observe(stand_in_observer_fn observer, void *context);
void sim_hold(sim_queue_t *queue); /* NULL holds all */
void sim_let_go(void);
void sim_serialise(void);

/* Work that needs no polling: flags and callbacks. */
size_t sim_prompt_work(const sim_queue_t *queue); /* NULL: of all queues */
size_t sim_backlog(const sim_queue_t *queue);
/* Runs the queues as far as they get towards their last such work. */
void sim_run_prompt_work(void);
void sim_wake_thread(void);
/* At the start of every call. */
void sim_await_turn(const char *name);
bool sim_is_own_thread(void);
