/* Jobs in which one rank is short of something for one step of a team's life. Every rank must then
 * succeed, or hear that rank's number and the limit. No rank exits before all have their answer, so
 * none can learn it from a death. */
#include <unistd.h>

#include "base/hash.h"
#include "base/report.h"
#include "shortages.h"
#include "ways.h"

enum { COUNT = 256 << 10, PATIENCE_SECONDS = 20 };

typedef enum { STEP_JOIN, STEP_CALL, STEP_SPLIT, STEP_SHARE, STEP_SHRINK, STEP_END, STEPS } step_t;

typedef struct {
    const limit_kind_t *shortage;
    const char *tl; /* with a network, each rank is on a host of its own */
    way_t way;
    step_t step;
    int size, short_rank;
} sweep_t;

static const char *const step_names[STEPS] = {"join", "call", "split", "share", "shrink", "end"};

typedef struct {
    tutti_status_t status;
    step_t step;
    char text[ERROR_TEXT_MAX];
} heard_t;

typedef struct {
    const sweep_t *sweep;
    long amount;
    bool goes_further;
    entrance_t entrance;
    heard_t heard[SWEEP_RANKS_MAX];
} limit_round_t;

typedef struct {
    limit_round_t *round;
    int rank, size;
    tutti_team_t *team, *part, *survivors;
    int32_t *data, *shared;
} rank_teams_t;

/* Every pair talks, so each lazy connection is made. */
static tutti_status_t talk(const rank_teams_t *life, tutti_team_t *team, int32_t *data)
{
    int32_t out[SWEEP_RANKS_MAX] = {0}, in[SWEEP_RANKS_MAX];
    tutti_status_t status = TUTTI_OK;

    for (int from = 0; status == TUTTI_OK && from + 1 < life->size && from < 2; from++) {
        if (life->rank == from)
            status = tutti_send(team, out, 1, TUTTI_INT32, from + 1, 0);
        else if (life->rank == from + 1)
            status = tutti_recv(team, in, 1, TUTTI_INT32, from, 0);
    }
    if (status == TUTTI_OK)
        status = tutti_alltoall(team, out, in, 1, TUTTI_INT32);
    for (int i = 0; i < COUNT; i++)
        data[i] = i;
    if (status == TUTTI_OK)
        status = tutti_allreduce(team, data, data, COUNT, TUTTI_INT32, TUTTI_SUM);
    for (int i = 0; status == TUTTI_OK && i < COUNT; i++)
        EXPECT_EQUAL(data[i], i * life->size);
    return status == TUTTI_OK ? tutti_barrier(team) : status;
}

static tutti_status_t take_step(rank_teams_t *life, step_t step)
{
    tutti_status_t status;

    switch (step) {
    case STEP_JOIN:
        status = entrance_join(&life->round->entrance, life->rank, &life->team);
        return status == TUTTI_OK && life->round->sweep->step == STEP_JOIN
                   ? tutti_barrier(life->team)
                   : status;
    case STEP_CALL:
        if (life->rank == 1) /* so that its peers' connections are there before its own */
            usleep(20 * 1000);
        return talk(life, life->team, life->data);
    case STEP_SPLIT:
        status = tutti_team_split(life->team, 0, 0, &life->part);
        return status == TUTTI_OK ? talk(life, life->part, life->data) : status;
    case STEP_SHARE:
        status = tutti_mem_alloc(life->team, COUNT * sizeof(int32_t), (void **)&life->shared);
        return status == TUTTI_OK ? talk(life, life->team, life->shared) : status;
    case STEP_SHRINK:
        status = tutti_team_shrink(life->team, &life->survivors);
        return status == TUTTI_OK ? talk(life, life->survivors, life->data) : status;
    default:
        return TUTTI_OK;
    }
}

static void end_life(const rank_teams_t *life)
{
    EXPECT_OK(tutti_mem_free(life->team, life->shared));
    if (life->survivors)
        tutti_team_destroy(life->survivors);
    if (life->part)
        tutti_team_destroy(life->part);
    if (life->team && life->team == tutti_world())
        tutti_finalize();
    else if (life->team)
        tutti_team_destroy(life->team);
}

static void live(int rank, int size, void *argument)
{
    limit_round_t *round = argument;
    const sweep_t *sweep = round->sweep;
    rank_teams_t life = {round, rank, size, .data = scratch_memory(COUNT * sizeof(int32_t))};
    heard_t *heard = &round->heard[rank];
    int descriptors = count_descriptors() + (sweep->way == BY_PMI ? 2 : 0);

    entrance_prepare(&round->entrance, rank);
    for (step_t step = STEP_JOIN; step <= sweep->step;
         step = step == sweep->step ? STEPS : sweep->step) {
        ranks_meet();
        if (rank == sweep->short_rank && step == sweep->step)
            sweep->shortage->begin(round->amount);
        ranks_meet();
        heard->step = step;
        heard->status = take_step(&life, step);
        snprintf(heard->text, sizeof heard->text, "%s", tutti_last_error());
        if (step != sweep->step)
            EXPECT_OK(heard->status);
    }
    ranks_meet();
    if (rank == sweep->short_rank && sweep->step != STEP_END)
        round->goes_further = sweep->shortage->end();
    end_life(&life);
    if (rank == sweep->short_rank && sweep->step == STEP_END)
        round->goes_further = sweep->shortage->end();
    if (strstr("shm tcp", sweep->tl)) /* a network's library keeps some of its own */
        EXPECT_EQUAL(count_descriptors(), descriptors);
    EXPECT_EQUAL(count_mappings("memfd:tutti"), 0);
}

static bool names_rank(const char *text, int rank)
{
    const char *name = scratch_text("rank %d", rank);

    for (const char *at = text; (at = strstr(at, name)); at++)
        if (!strchr("0123456789", at[strlen(name)]) || !at[strlen(name)])
            return true;
    return false;
}

static bool is_right(const sweep_t *sweep, const heard_t *heard)
{
    bool knows_who = names_rank(heard->text, sweep->short_rank);

    return heard->status == TUTTI_OK || (heard->status != TUTTI_ERR_TIMEOUT && knows_who &&
                                         strstr(heard->text, sweep->shortage->limit));
}

static bool try_amount(const void *subject, long amount)
{
    const sweep_t *sweep = subject;
    limit_round_t *round = scratch_shared(sizeof *round);
    bool networked = strcmp(sweep->tl, "shm") != 0, failed = false;
    int port = entrance_open(&round->entrance, sweep->way, sweep->size);

    /* Looking a name up takes memory, without which the rank cannot find anybody to tell. */
    round->entrance.host =
        sweep->shortage == &shortages[FEW_DESCRIPTORS] ? "localhost" : "127.0.0.1";
    round->sweep = sweep;
    round->amount = amount;
    run_ranks(sweep->size, live, round, .deadline = 2 * PATIENCE_SECONDS,
              .placement = networked ? &"0123456789"[10 - sweep->size] : NULL,
              .environment = STRINGS(scratch_text("TUTTI_TLS=self,shm%s%s", networked ? "," : "",
                                                  networked ? sweep->tl : "")));
    close(port);
    for (int rank = 0; rank < sweep->size; rank++) {
        const heard_t *heard = &round->heard[rank];

        failed |= heard->status != TUTTI_OK;
        EXPECT_THAT(is_right(sweep, heard), "with %ld on rank %d, rank %d hears %s: %s", amount,
                    sweep->short_rank, rank, tutti_status_name(heard->status), heard->text);
    }
    return failed || round->goes_further;
}

static void run_sweep(const void *argument)
{
    const sweep_t *sweep = argument;

    sweep_amounts(sweep->shortage, try_amount, sweep,
                  hash_mix(hash_mix(sweep->way, sweep->step), (uint64_t)sweep->short_rank));
}

/* An ordinary run has every step with few descriptors on one host, and a seeded part of the rest.
 */
static bool is_taken(const sweep_t *sweep)
{
    static unsigned turn;
    bool one_host = strcmp(sweep->tl, "shm") == 0;
    unsigned share =
        sweep->shortage == &shortages[FEW_DESCRIPTORS] ? (one_host ? 1 : 5) : (one_host ? 7 : 23);

    return getenv("TEST_EVERYTHING") || turn++ % share == 0;
}

static void add(sweep_t sweep)
{
    static sweep_t sweeps[512];
    static int count;

    if (!is_taken(&sweep))
        return;
    sweeps[count] = sweep;
    test_add(run_sweep, &sweeps[count++], "%s.%s_by_%s/%s/rank_%d_of_%d", sweep.shortage->name,
             step_names[sweep.step], way_names[sweep.way], sweep.tl, sweep.short_rank, sweep.size);
}

TEST_GENERATOR(for_each_step)
{
    for (const limit_kind_t *shortage = shortages; shortage < shortages + SHORTAGES; shortage++) {
        for (int rank = 0; rank < 2; rank++) {
            for (way_t way = BY_NAME + 1; way < WAYS; way++)
                add((sweep_t){shortage, "shm", way, STEP_JOIN, 3, rank});
            for (const char *const *tl = swept_transports(); *tl; tl++)
                for (step_t step = STEP_JOIN; step < STEPS; step++)
                    add((sweep_t){shortage, *tl, BY_NAME, step, 3, rank});
        }
    }
}
