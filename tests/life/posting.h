/* Short ways to start and end requests. */
#pragma once

#include "faults/failing.h"

#define MIB ((size_t)1 << 20)

static inline tutti_call_t message_of(tutti_collective_t kind, void *buffer, size_t bytes, int peer,
                                      int tag)
{
    return (tutti_call_t){sizeof(tutti_call_t), kind,          TUTTI_UINT8,   .root = peer,
                          .tag = tag,           .src = buffer, .dst = buffer, .count = bytes};
}

static inline tutti_call_t sum_of(int *value)
{
    return (tutti_call_t){sizeof(tutti_call_t), TUTTI_ALLREDUCE, TUTTI_INT32, TUTTI_SUM,
                          .src = value,         .dst = value,    .count = 1};
}

static inline tutti_request_t *post(tutti_team_t *team, tutti_call_t call)
{
    tutti_request_t *request;

    EXPECT_OK(tutti_post(team, &call, &request));
    return request;
}

static inline void finish(tutti_request_t *request)
{
    EXPECT_OK(tutti_request_wait(request));
    EXPECT_OK(tutti_request_free(request));
}

static inline tutti_team_t *duplicate(tutti_team_t *team)
{
    tutti_team_t *copy;

    EXPECT_OK(tutti_team_split(team, 0, 0, &copy));
    return copy;
}

static inline uint32_t draw(uint64_t *state, uint32_t below)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*state >> 33) % below;
}
