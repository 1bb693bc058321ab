/* Threads draw what they do with one team, in any order, until one of them ends it. Every call must
 * return, and none with wrong data. The sanitizers see to the rest.
 *
 * SEQUENCE_ROUNDS=1000 makes a soak test of it, and SEQUENCE_SEED draws other sequences. */
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "base/array.h"
#include "base/hash.h"
#include "posting.h"

enum { THREADS = 3, STEPS = 4, LONG_MESSAGE = 300000 };

typedef struct {
    tutti_team_t *team;
    bool is_world;
    int rank, size;
    pthread_t threads[THREADS];
    _Atomic int endings; /* calls that have ended the team */
} sequence_round_t;

typedef struct {
    sequence_round_t *round;
    uint64_t state;
    bool leads; /* it alone makes collectives, which must come in one order */
    tutti_team_t *made[STEPS];
    int made_count;
} caller_t;

static tutti_status_t sum(caller_t *caller)
{
    int value = caller->round->rank + 1, size = caller->round->size;
    tutti_call_t call = sum_of(&value);
    tutti_status_t status =
        caller->leads ? tutti_call(caller->round->team, &call) : TUTTI_ERR_STATE;

    EXPECT(status != TUTTI_OK || value == size * (size + 1) / 2);
    return status;
}

static tutti_status_t keep(caller_t *caller, tutti_status_t status)
{
    EXPECT((status == TUTTI_OK) == (caller->made[caller->made_count] != NULL));
    caller->made_count += status == TUTTI_OK;
    return status;
}

static tutti_status_t split(caller_t *caller)
{
    if (!caller->leads)
        return TUTTI_OK;
    return keep(caller,
                tutti_team_split(caller->round->team, 0, 0, &caller->made[caller->made_count]));
}

static tutti_status_t shrink(caller_t *caller)
{
    return keep(caller, tutti_team_shrink(caller->round->team, &caller->made[caller->made_count]));
}

static void count_callback(tutti_status_t status, void *count)
{
    (void)status;
    ++*(int *)count;
}

static tutti_status_t await(caller_t *caller, tutti_request_t *request)
{
    tutti_status_t status = TUTTI_IN_PROGRESS;

    for (uint32_t way = draw(&caller->state, 4); status == TUTTI_IN_PROGRESS; way /= 2) {
        if (way == 3) {
            EXPECT_OK(tutti_request_extend(request, 1));
            tutti_request_diagnose(request);
        }
        status = way == 2 ? tutti_request_test(request)
                          : tutti_request_wait_for(request, way == 1 ? 0.001 : 100);
    }
    return status;
}

/* It may have a partner, or none. */
static tutti_status_t pass_message(caller_t *caller)
{
    const sequence_round_t *round = caller->round;
    bool sends = draw(&caller->state, 2);
    size_t bytes = sends && draw(&caller->state, 2) ? 1 : LONG_MESSAGE;
    char *buffer = memset(malloc(bytes), sends, bytes);
    int peer = (int)draw(&caller->state, (uint32_t)(round->size + !sends)) - !sends, callbacks = 0;
    tutti_call_t call = message_of(sends ? TUTTI_SEND : TUTTI_RECV, buffer, bytes, peer, 0);
    tutti_request_t *request;

    call.callback = count_callback;
    call.context = &callbacks;

    tutti_status_t status = tutti_post(round->team, &call, &request);
    if (status == TUTTI_OK) {
        status = await(caller, request);
        EXPECT_EQUAL(callbacks, 1);
        if (status == TUTTI_OK && !sends)
            EXPECT_OK(tutti_request_received(request, NULL, &bytes));
        EXPECT(status != TUTTI_OK || (buffer[0] == 1 && buffer[bytes - 1] == 1));
        EXPECT_OK(tutti_request_free(request));
    }
    free(buffer);
    return status;
}

static tutti_status_t synchronize(caller_t *caller)
{
    int rank = tutti_team_rank(caller->round->team), size = tutti_team_size(caller->round->team);

    EXPECT(rank == -1 || rank == caller->round->rank);
    EXPECT(size == -1 || size == caller->round->size);
    return tutti_team_synchronize(caller->round->team);
}

static tutti_status_t give_up(caller_t *caller)
{
    return tutti_team_abort(caller->round->team);
}

static tutti_status_t end(caller_t *caller)
{
    sequence_round_t *round = caller->round;
    tutti_status_t status = round->is_world ? tutti_finalize() : tutti_team_destroy(round->team);

    round->endings += status == TUTTI_OK || status == TUTTI_ERR_MISMATCH;
    return status;
}

static void *act(void *argument)
{
    static tutti_status_t (*const steps[])(caller_t *) = {
        sum,          sum,          split,       shrink,  shrink, pass_message,
        pass_message, pass_message, synchronize, give_up, end};
    caller_t *caller = argument;

    for (int i = 0; i < STEPS; i++) {
        uint32_t step = draw(&caller->state, COUNT_OF(steps));

        usleep(draw(&caller->state, 2) * draw(&caller->state, 3000));

        tutti_status_t status = steps[step](caller);
        EXPECT_THAT(status == TUTTI_OK || status == TUTTI_ERR_STATE ||
                        status == TUTTI_ERR_ABORTED || status == TUTTI_ERR_PEER_LOST ||
                        status == TUTTI_ERR_MISMATCH,
                    "step %u gave %s: %s", step, tutti_status_name(status), tutti_last_error());
    }
    return NULL;
}

static void ignore(int signal_number)
{
    (void)signal_number;
}

/* In half of the rounds all ranks draw alike, so that their collectives meet. */
static void play(sequence_round_t *round, uint64_t seed)
{
    uint64_t own = hash_mix(seed, round->rank);
    caller_t callers[THREADS], self = {.round = round};

    for (int i = 0; i < THREADS; i++) {
        callers[i] = (caller_t){round, hash_mix(seed & 2 ? seed : own, i + 100), .leads = i == 0};
        EXPECT_EQUAL(pthread_create(&round->threads[i], NULL, act, &callers[i]), 0);
    }
    for (uint32_t presses = draw(&own, 8); presses > 0; presses--) { /* of Ctrl-C */
        usleep(draw(&own, 8000));
        pthread_kill(round->threads[draw(&own, THREADS)], SIGINT);
    }
    end(&self);
    for (int i = 0; i < THREADS; i++)
        pthread_join(round->threads[i], NULL);
    EXPECT_EQUAL(round->endings, 1);
    for (int i = 0; i < THREADS; i++)
        while (callers[i].made_count > 0)
            EXPECT_OK(tutti_team_destroy(callers[i].made[--callers[i].made_count]));
}

static long variable(const char *name, long otherwise)
{
    const char *text = getenv(name);

    return text ? strtol(text, NULL, 10) : otherwise;
}

static void play_rounds(int rank, int size, void *rounds)
{
    int descriptors = 0;

    sigaction(SIGINT, &(struct sigaction){.sa_handler = ignore}, NULL);
    for (long i = 0; i < *(long *)rounds; i++) {
        uint64_t seed = hash_mix((uint64_t)variable("SEQUENCE_SEED", 1), (uint64_t)i);
        tutti_config_t config = TUTTI_CONFIG_INIT;

        printf("round %ld\n", i);
        fflush(stdout);
        config.settings = STRINGS(seed & 4 ? "progress_thread=y" : "progress_thread=n");
        EXPECT_OK(tutti_init(&config));

        sequence_round_t round = {seed & 1 ? tutti_world() : duplicate(tutti_world()), seed & 1,
                                  rank, size, .endings = 0};
        ranks_meet();
        play(&round, seed);
        if (!round.is_world) {
            EXPECT_OK(tutti_barrier(tutti_world()));
            leave_world();
        }
        ranks_meet();
        descriptors = descriptors ?: count_descriptors();
        EXPECT_EQUAL(count_descriptors(), descriptors);
    }
}

TRANSPORT_TEST(sequences, of_any_calls_from_any_threads_all_return)
{
    bool in_memory = strstr(*(const char *const *)environment, "shm");
    long rounds = variable("SEQUENCE_ROUNDS", in_memory ? 60 : 12);

    run_ranks(3, play_rounds, &rounds, .environment = environment,
              .deadline = DEFAULT_DEADLINE_SECONDS + (double)rounds / 4);
}
