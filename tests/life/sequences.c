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
} round_t;

typedef struct {
    round_t *round;
    uint64_t state;
    bool leads; /* it alone makes collectives, which must come in one order */
    tutti_team_t *made[STEPS];
    int made_count;
} actor_t;

static tutti_status_t sum(actor_t *actor)
{
    int value = actor->round->rank + 1, size = actor->round->size;
    tutti_call_t call = sum_of(&value);
    tutti_status_t status = actor->leads ? tutti_call(actor->round->team, &call) : TUTTI_ERR_STATE;

    EXPECT(status != TUTTI_OK || value == size * (size + 1) / 2);
    return status;
}

static tutti_status_t keep(actor_t *actor, tutti_status_t status)
{
    EXPECT((status == TUTTI_OK) == (actor->made[actor->made_count] != NULL));
    actor->made_count += status == TUTTI_OK;
    return status;
}

static tutti_status_t split(actor_t *actor)
{
    if (!actor->leads)
        return TUTTI_OK;
    return keep(actor, tutti_team_split(actor->round->team, 0, 0, &actor->made[actor->made_count]));
}

static tutti_status_t shrink(actor_t *actor)
{
    return keep(actor, tutti_team_shrink(actor->round->team, &actor->made[actor->made_count]));
}

static void count_callback(tutti_status_t status, void *count)
{
    (void)status;
    ++*(int *)count;
}

static tutti_status_t await(actor_t *actor, tutti_request_t *request)
{
    tutti_status_t status = TUTTI_IN_PROGRESS;

    for (uint32_t way = draw(&actor->state, 4); status == TUTTI_IN_PROGRESS; way /= 2) {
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
static tutti_status_t pass_message(actor_t *actor)
{
    const round_t *round = actor->round;
    bool sends = draw(&actor->state, 2);
    size_t bytes = sends && draw(&actor->state, 2) ? 1 : LONG_MESSAGE;
    char *buffer = memset(malloc(bytes), sends, bytes);
    int peer = (int)draw(&actor->state, (uint32_t)(round->size + !sends)) - !sends, callbacks = 0;
    tutti_call_t call = message_of(sends ? TUTTI_SEND : TUTTI_RECV, buffer, bytes, peer, 0);
    tutti_request_t *request;

    call.callback = count_callback;
    call.context = &callbacks;

    tutti_status_t status = tutti_post(round->team, &call, &request);
    if (status == TUTTI_OK) {
        status = await(actor, request);
        EXPECT_EQUAL(callbacks, 1);
        if (status == TUTTI_OK && !sends)
            EXPECT_OK(tutti_request_received(request, NULL, &bytes));
        EXPECT(status != TUTTI_OK || (buffer[0] == 1 && buffer[bytes - 1] == 1));
        EXPECT_OK(tutti_request_free(request));
    }
    free(buffer);
    return status;
}

static tutti_status_t synchronize(actor_t *actor)
{
    int rank = tutti_team_rank(actor->round->team), size = tutti_team_size(actor->round->team);

    EXPECT(rank == -1 || rank == actor->round->rank);
    EXPECT(size == -1 || size == actor->round->size);
    return tutti_team_synchronize(actor->round->team);
}

static tutti_status_t give_up(actor_t *actor)
{
    return tutti_team_abort(actor->round->team);
}

static tutti_status_t end(actor_t *actor)
{
    round_t *round = actor->round;
    tutti_status_t status = round->is_world ? tutti_finalize() : tutti_team_destroy(round->team);

    round->endings += status == TUTTI_OK || status == TUTTI_ERR_MISMATCH;
    return status;
}

static void *act(void *argument)
{
    static tutti_status_t (*const steps[])(actor_t *) = {
        sum,          sum,          split,       shrink,  shrink, pass_message,
        pass_message, pass_message, synchronize, give_up, end};
    actor_t *actor = argument;

    for (int i = 0; i < STEPS; i++) {
        uint32_t step = draw(&actor->state, COUNT_OF(steps));

        usleep(draw(&actor->state, 2) * draw(&actor->state, 3000));

        tutti_status_t status = steps[step](actor);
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
static void play(round_t *round, uint64_t seed)
{
    uint64_t own = hash_mix(seed, round->rank);
    actor_t actors[THREADS], self = {.round = round};

    for (int i = 0; i < THREADS; i++) {
        actors[i] = (actor_t){round, hash_mix(seed & 2 ? seed : own, i + 100), .leads = i == 0};
        EXPECT_EQUAL(pthread_create(&round->threads[i], NULL, act, &actors[i]), 0);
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
        while (actors[i].made_count > 0)
            EXPECT_OK(tutti_team_destroy(actors[i].made[--actors[i].made_count]));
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

        round_t round = {seed & 1 ? tutti_world() : duplicate(tutti_world()), seed & 1, rank, size,
                         .endings = 0};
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
