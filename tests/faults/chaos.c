/* Each round draws a team, a transport, an algorithm, a fault, its victim and its moment from a
 * seed. CHAOS_ROUNDS and CHAOS_SEED make a longer run, or repeat one round, and CHAOS_TL keeps
 * to one transport. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/array.h"
#include "base/hash.h"
#include "base/types.h"
#include "failing.h"
#include "tutti/plan.h"

enum { CALLS = 6, ROUNDS = 16, MOST_RANKS = 16 };

typedef enum {
    COUNT,
    DATATYPE,
    OP,
    ROOT,
    COLLECTIVE,
    SKIP,
    KILL,
    EXIT,
    ABORT,
    STRAGGLER,
    DELAY
} fault_t;

static const struct {
    const char *name;
    tutti_status_t status;
} faults[] = {
    {"count", TUTTI_ERR_MISMATCH},
    {"datatype", TUTTI_ERR_MISMATCH},
    {"op", TUTTI_ERR_MISMATCH},
    {"root", TUTTI_ERR_MISMATCH},
    {"collective", TUTTI_ERR_MISMATCH},
    {"skip", TUTTI_ERR_MISMATCH},
    {"kill", TUTTI_ERR_PEER_LOST},
    {"exit", TUTTI_ERR_PEER_LOST},
    {"abort", TUTTI_ERR_ABORTED},
    {"straggler", TUTTI_ERR_TIMEOUT},
    {"delay", TUTTI_OK},
};

#define SHORT_TIMEOUT (300 * MILLISECOND)

typedef struct {
    uint64_t seed;
    fault_t fault;
    int size, victim, moment;
    exercise_t call;
    _Atomic int64_t struck_at, heard_at[MOST_RANKS];
    _Atomic int heard;
} chaos_round_t;

static uint64_t draw(uint64_t *state, uint64_t bound)
{
    *state = hash_mix(*state, 1);
    return hash_mix(*state, 2) % bound;
}

static void *kill_soon(void *argument)
{
    chaos_round_t *round = argument;
    uint64_t state = round->seed;

    usleep((useconds_t)draw(&state, 3000));
    round->struck_at = tutti_now();
    raise(SIGKILL);
    return NULL;
}

/* Returns whether the victim goes on to make the call. */
static bool strike(chaos_round_t *round, tutti_call_t *call)
{
    pthread_t thread;

    round->struck_at = tutti_now();
    switch (round->fault) {
    case COUNT:
        call->count = round->seed % 2 ? call->count - 1 : call->count / 100;
        break;
    case DATATYPE:
        call->dtype = TUTTI_FLOAT32;
        break;
    case OP:
        call->op = TUTTI_BXOR;
        break;
    case ROOT:
        call->root = (call->root + 1) % round->size;
        break;
    case COLLECTIVE:
        call->collective = TUTTI_BARRIER;
        break;
    case KILL:
        EXPECT_EQUAL(pthread_create(&thread, NULL, kill_soon, round), 0);
        break;
    case EXIT:
        _exit(0);
    case ABORT:
        EXPECT_OK(tutti_team_abort(tutti_world()));
        break;
    case STRAGGLER:
        round->struck_at += SHORT_TIMEOUT;
        for (int64_t deadline = deadline_after(50 * SECOND); round->heard < round->size - 1;
             poll(NULL, 0, 2))
            EXPECT(tutti_now() < deadline);
        break;
    default:
        break;
    }
    return round->fault != SKIP;
}

/* Each call has a count of its own, so that a skipped one shows. Whatever succeeds must be right.
 */
static tutti_status_t make_call(chaos_round_t *round, int rank, int number)
{
    exercise_t exercise = round->call;
    tutti_status_t status = TUTTI_OK;
    uint64_t state = hash_mix(round->seed, (uint64_t)number * MOST_RANKS + (uint64_t)rank);

    exercise.count += (size_t)number;
    exercise.seed = (uint32_t)number;

    drill_t drill = drill_make(tutti_world(), exercise);
    bool struck = rank == round->victim && number == round->moment && round->fault != DELAY;
    tutti_call_t call = drill.call;
    char *other =
        struck && round->fault == ROOT ? calloc(2 * exercise.count, 4 * MOST_RANKS) : NULL;

    if (other) { /* another root needs other buffers */
        call.src = other;
        call.dst = other + exercise.count * 4 * MOST_RANKS;
    }
    if (round->fault == STRAGGLER && number >= round->moment)
        call.timeout = (double)SHORT_TIMEOUT / SECOND;
    if (round->fault == DELAY && draw(&state, (uint64_t)round->size * CALLS) < 2)
        poll(NULL, 0, (int)draw(&state, 3) ? (int)draw(&state, 160) : 900);
    if (!struck || strike(round, &call))
        status = tutti_call(tutti_world(), &call);
    if (status == TUTTI_OK && !(struck && round->fault <= SKIP))
        drill_verify(&drill);
    drill_free(&drill);
    free(other);
    return status;
}

static void expect_blame(const chaos_round_t *round)
{
    const char *text = tutti_last_error(), *process = strstr(text, "(pid ");

    if (round->fault <= SKIP) {
        /* With a rank too slow to be counted, there may be no minority to put first. */
        EXPECT_CONTAINS(text, scratch_text("%srank %d ", strstr(text, "not there yet") ? "" : ": ",
                                           round->victim));
        EXPECT_CONTAINS(text, scratch_text("#%d on team", round->moment + 2));
    } else if (round->fault == ABORT) {
        EXPECT_CONTAINS(text, scratch_text("rank %d has aborted", round->victim));
    } else {
        EXPECT_CONTAINS(text, scratch_text(": rank %d (pid ", round->victim));
        EXPECT_THAT(!strstr(process + 1, "(pid "), "%s", text);
    }
}

static void play(int rank, int size, void *argument)
{
    chaos_round_t *round = argument;
    tutti_status_t status = tutti_barrier(tutti_world());

    (void)size;
    for (int number = 0; status == TUTTI_OK && number < CALLS; number++) {
        if (round->fault == STRAGGLER && number == round->moment)
            ranks_meet(); /* nobody else is to be late */
        status = make_call(round, rank, number);
    }
    while (status == TUTTI_OK &&
           (round->fault == KILL || (round->fault == STRAGGLER && rank == round->victim)))
        status = tutti_barrier(tutti_world());
    if (status == TUTTI_OK)
        status = tutti_call(tutti_world(),
                            &(tutti_call_t){sizeof(tutti_call_t), TUTTI_BARRIER,
                                            .timeout = round->fault == STRAGGLER ? 0.3 : 0});
    round->heard_at[rank] = tutti_now();
    round->heard++;
    EXPECT_STATUS(status, faults[round->fault].status);
    if (status != TUTTI_OK)
        expect_blame(round);
}

static bool suits(fault_t fault, tutti_collective_t collective)
{
    const tutti_collective_info_t *info = &collective_info[collective];

    if (fault > SKIP)
        return true;
    return collective != TUTTI_BARRIER && (fault != OP || info->reduces) &&
           (fault != ROOT || info->rooted) && (!info->uneven || (fault != COUNT && fault != SKIP));
}

static const component_t *draw_component(setup_t *setup, tutti_kind_t kind, uint64_t *state)
{
    const component_t *list = NULL;
    int count = 0;

    EXPECT_OK(setup_components(setup, kind, true, &list, &count));
    return &list[draw(state, (uint64_t)count)];
}

/* Returns how long the last rank took to hear of the fault. */
static int64_t run_round(setup_t *setup, uint64_t seed, bool delays_only)
{
    static const int sizes[] = {3, 3, 3, 4, 5, 6, 8, MOST_RANKS};
    chaos_round_t *round = scratch_shared(sizeof *round);
    uint64_t state = seed;
    const tutti_algorithm_t *algorithm;
    const char *transport;
    int drawn;

    round->seed = seed;
    round->fault = delays_only ? DELAY : draw(&state, DELAY);
    round->size = sizes[draw(&state, COUNT_OF(sizes))];
    round->victim = (int)draw(&state, (uint64_t)round->size);
    round->moment = (int)draw(&state, CALLS);
    do {
        algorithm = (const tutti_algorithm_t *)draw_component(setup, TUTTI_KIND_ALGORITHM, &state)
                        ->descriptor;
        round->call.collective = draw(&state, collective_count);
    } while (collective_info[round->call.collective].plain != algorithm->collective ||
             !suits(round->fault, round->call.collective));
    round->call.count = 1 + draw(&state, (uint64_t)1 << draw(&state, round->size > 8 ? 14 : 18));
    round->call.root = (int)draw(&state, (uint64_t)round->size);
    /* With another count, the rank's own block would lie elsewhere. */
    round->call.in_place = draw(&state, 2) && round->fault != COUNT;
    do { /* each mode of a transport is as likely as any other transport */
        transport =
            getenv("CHAOS_TL") ?: draw_component(setup, TUTTI_KIND_TL, &state)->descriptor->name;
        drawn = (int)draw(&state, TRANSPORT_MODES);
    } while (strcmp(transport, "self") == 0 || !has_mode(transport, drawn));

    const transport_mode_t *mode = &transport_modes[drawn];
    const char *tune =
        scratch_text("TUTTI_TUNE=%s:@%s", tutti_collective_name(round->call.collective),
                     algorithm->component.name);
    printf("seed %ju: %s on rank %d of %d at call %d, %s, count %zu, %s%s", (uintmax_t)seed,
           faults[round->fault].name, round->victim, round->size, round->moment, tune,
           round->call.count, transport, mode->suffix);
    fflush(stdout);
    run_world(round->size, play, .argument = round,
              .environment = STRINGS(tune, scratch_text("TUTTI_TLS=self,%s", transport),
                                     "TUTTI_IFACE=lo", mode->setting),
              .may_die =
                  round->fault == KILL || round->fault == EXIT ? UINT64_C(1) << round->victim : 0);

    int64_t slowest = 0;
    for (int rank = 0; rank < round->size && !delays_only; rank++)
        slowest = MAX(slowest, round->heard_at[rank] - round->struck_at);
    printf(": %.3f s\n", (double)slowest / SECOND);
    return slowest;
}

static void run_rounds(bool delays_only)
{
    const char *rounds = getenv("CHAOS_ROUNDS"), *first = getenv("CHAOS_SEED");
    uint64_t seed = first ? strtoull(first, NULL, 10) : 1;
    uint64_t end = seed + (rounds ? strtoull(rounds, NULL, 10) : delays_only ? ROUNDS / 2 : ROUNDS);
    static setup_t *setup; /* the ranks that are forked still point into it */
    int64_t slowest = 0;

    if (!setup)
        EXPECT_OK(setup_create(NULL, &setup));
    for (; seed < end; seed++) {
        int64_t took = run_round(setup, seed, delays_only);

        slowest = MAX(slowest, took);
    }
    printf("the slowest report took %.3f s\n", (double)slowest / SECOND);
}

TEST(chaos, every_fault_is_blamed_on_its_rank)
{
    run_rounds(false);
}

TEST(chaos, delays_raise_no_alarm)
{
    run_rounds(true);
}
