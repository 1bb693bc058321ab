/* Simulates a job's flight recorders without running it, for the tests of `tutti trace`. */
#pragma once

#include <inttypes.h>
#include <tutti/collectives.h>

#include "base/hash.h"
#include "harness/harness.h"
#include "health/recorder/dump.h"

typedef struct {
    recorder_t recorder;
    dump_subject_t subject;
    uint64_t history;
} recorded_rank_t;

#define CALL(collective_, ...)                                                                     \
    ((summary_t){.collective = TUTTI_##collective_, .dtype = TUTTI_FLOAT32, __VA_ARGS__})
#define USUAL_CALL CALL(ALLREDUCE, .count = 8)
#define FOR_EACH(one, recorded)                                                                    \
    for (recorded_rank_t *one = (recorded); one != (recorded) + (recorded)->subject.size; one++)

/* The ranks of a team of job 1, with rings of `length`. Rank r is process r + 1, with pid r + 100.
 */
static inline recorded_rank_t *simulate_team(const char *name, uint64_t team, int size,
                                             size_t length)
{
    recorded_rank_t *recorded = scratch_memory((size_t)size * sizeof *recorded);

    for (int rank = 0; rank < size; rank++) {
        recorder_t *recorder = &recorded[rank].recorder;

        EXPECT(recorder_init(recorder, size, length));
        recorder->first_tick = 0; /* so long a baseline makes the scale of ticks a steady one */
        recorder->first_time = 0;
        recorded[rank].subject = (dump_subject_t){.recorder = recorder,
                                                  .name = name,
                                                  .team = team,
                                                  .job = 1,
                                                  .rank = rank,
                                                  .size = size,
                                                  .process = (uint64_t)rank + 1,
                                                  .pid = rank + 100,
                                                  .host = "node",
                                                  .awaited = -1,
                                                  .occasion = "request"};
    }
    return recorded;
}

/* Records a call that has taken `seconds` until now. Returns its number. */
static inline uint64_t record(recorded_rank_t *one, summary_t call, tutti_status_t status,
                              double seconds)
{
    recorder_t *recorder = &one->recorder;
    bool is_message = tutti_collective_info(call.collective)->point_to_point;
    record_ring_t *ring = is_message ? &recorder->messages : &recorder->calls;

    if (!is_message)
        one->history = hash_bytes(one->history, &call, sizeof call);

    uint64_t number = record_start(ring, &call, one->history, recorder_tick());
    record_slot_t *slot = &ring->slots[number & ring->mask];
    if (status != TUTTI_IN_PROGRESS)
        record_end(ring, number, status, true);
    slot->words[RECORD_WORD(started)] -=
        (uint64_t)(seconds * 1e9 / recorder_timescale(recorder).tick_ns);
    if (call.collective == TUTTI_SEND)
        recorder->traffic[call.root].sent++;
    if (call.collective == TUTTI_RECV && status == TUTTI_OK)
        recorder->traffic[call.root].received++;
    return number;
}

static inline void record_together(recorded_rank_t *recorded, summary_t call, int times)
{
    FOR_EACH (one, recorded)
        for (int i = 0; i < times; i++)
            record(one, call, TUTTI_OK, 0);
}

static inline void fail_together(recorded_rank_t *recorded, tutti_status_t status)
{
    FOR_EACH (one, recorded) {
        one->subject.status = status;
        one->subject.error = "what the library said";
        one->subject.occasion = "failure";
    }
}

static inline const char *file_of(uint64_t team, int rank)
{
    return scratch_text("%s/tutti-%016" PRIx64 "-%d.json", scratch_directory(), team, rank);
}

/* Writes the files, and frees the recorders. */
static inline void write_files(recorded_rank_t *recorded)
{
    FOR_EACH (one, recorded) {
        EXPECT_OK(dump_write(scratch_directory(), &one->subject));
        recorder_free(&one->recorder);
    }
}

/* Replaces the first `old` in a file. */
static inline void edit_file(const char *path, const char *old, const char *new)
{
    const char *text = read_file(path), *at = strstr(text, old);

    EXPECT_THAT(at, "%s is not in %s", old, text);
    scratch_file(strrchr(path, '/') + 1,
                 scratch_text("%.*s%s%s", (int)(at - text), text, new, at + strlen(old)));
}

static inline outcome_t trace_exits(int status)
{
    outcome_t outcome = run_tutti("trace", scratch_directory());

    EXPECT_EXIT(outcome, status);
    return outcome;
}

#define EXPECT_LACKS(text, part) EXPECT_THAT(!strstr(text, part), "\"%s\" is in:\n%s", part, text)
