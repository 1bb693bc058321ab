/* For ranks that wait until another has stopped or ended. */
#pragma once

#include <stdatomic.h>
#include <unistd.h>

#include "failing.h"

static inline bool is_in_state(pid_t pid, const char *state)
{
    char path[64], text[1024] = "";

    snprintf(path, sizeof path, "/proc/%d/status", (int)pid);

    FILE *file = fopen(path, "re");
    if (file) {
        text[fread(text, 1, sizeof text - 1, file)] = '\0';
        fclose(file);
    }
    return strstr(text[0] ? text : "(zombie)", state) != NULL;
}

/* "(stopped)", or "(zombie)", which a process that has been reaped counts as too. */
static inline void await_state(pid_t pid, const char *state)
{
    for (int64_t deadline = deadline_after(50 * SECOND); !is_in_state(pid, state); poll(NULL, 0, 2))
        EXPECT(tutti_now() < deadline);
}

static _Atomic pid_t *pids __attribute__((unused)); /* by rank, under run_ends */

static inline void join(int rank)
{
    pids[rank] = getpid();
    EXPECT_OK(tutti_init(NULL));
}

#define run_ends(...) (pids = scratch_shared(16 * sizeof *pids), run_ranks(__VA_ARGS__))
