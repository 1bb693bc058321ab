/* Teams on devices, and exercises whose buffers lie in any kind of memory. */
#pragma once

#include "harness/devices.h"
#include "harness/exercise.h"

/* The transports of tests/mocks/cards, for a job's environment. */
#define CARDS scratch_text("TUTTI_COMPONENT_PATH=%s", IN_BUILD("tests/mocks/cards/.libs"))
#define OVER_WIRE STRINGS(CARDS, "TUTTI_TLS=self,wire")
#define OVER_CARD STRINGS(CARDS, "TUTTI_TLS=self,card")

#define MIB ((size_t)1 << 20)

typedef struct {
    const vendor_t *vendor;
    tutti_residence_t src, dst; /* in place, both lie where dst does */
    bool declared;
} buffer_memory_t;

static inline buffer_memory_t on_device(const vendor_t *vendor, bool declared)
{
    return (buffer_memory_t){vendor, TUTTI_RESIDENCE_DEVICE, TUTTI_RESIDENCE_DEVICE, declared};
}

/* A drill whose call points at copies of its memory: one for src, and one for dst. */
typedef struct {
    drill_t drill;
    buffer_memory_t where;
    tutti_call_t call;
    char *copies[2];
} device_call_t;

device_call_t device_call_make(tutti_team_t *team, exercise_t exercise, buffer_memory_t where);
void device_call_verify_and_free(device_call_t *made);
void exercise_at(tutti_team_t *team, exercise_t exercise, buffer_memory_t where);

/* Takes a device, and joins the job with a team that is on it, is stream-ordered, or is neither. */
tutti_team_t *join_on_device(const vendor_t *vendor, int rank, const char *const *settings);
tutti_team_t *join_ordered(const vendor_t *vendor, int rank, const char *const *settings);
tutti_team_t *join_beside_device(const vendor_t *vendor, int rank, const char *const *settings,
                                 unsigned long constraints);

/* Device memory of `count` int32s, of which the ith is first + i; and the check of such. */
int32_t *ramp_upload(const vendor_t *vendor, size_t count, int32_t first);
void ramp_expect(const vendor_t *vendor, const void *memory, size_t count, int32_t first,
                 int32_t step);

/* Rank 0's ramp from `first` reaches every rank. */
void ramp_broadcast(tutti_team_t *team, const vendor_t *vendor, int32_t *memory, size_t count,
                    int32_t first);

/* An allreduce in place of each rank's ramp from `rank`, and the check of its result. */
tutti_call_t sum_of(void *memory, size_t count);
void sum_expect(const vendor_t *vendor, const void *memory, size_t count, int size);

tutti_ipc_statistics_t statistics_of(tutti_team_t *team);
