/* What a transport with open_shared must do, and how the runtime counts the users of its state. */
#include <pthread.h>
#include <sys/wait.h>

#include "tl_ends.h"

enum { CONTEXTS = 3, EXCHANGES = 40 };

static void exchange(end_t *end, size_t bytes, char *sent, char *got)
{
    tutti_transfer_t send = {sent, bytes, 1, .peer = end->next};
    tutti_transfer_t recv = {got, bytes, 1, .peer = end->previous};

    end->tl->recv(end->context, &recv);
    end->tl->send(end->context, &send);
    EXPECT_OK(end_finish(end, &send));
    EXPECT_OK(end_finish(end, &recv));
    EXPECT_EQUAL(recv.received, bytes);
}

/* ---- The transport ---- */

typedef struct {
    const component_t *component;
    board_t boards[CONTEXTS];
} shared_trial_t;

typedef struct {
    end_t end;
    const component_t *component;
    char mark;
    pthread_t thread;
} driver_t;

/* All contexts use one tag, so a message that reached another would show. Meanwhile more
 * contexts come and go. */
static void *drive(void *argument)
{
    enum { BYTES = 150000 };
    driver_t *driver = argument;
    char *sent = malloc(BYTES), *got = malloc(BYTES);
    end_t passing;

    EXPECT(sent && got);
    memset(sent, driver->mark, BYTES);
    for (int i = 0; i < EXCHANGES; i++) {
        size_t bytes = i % 8 == 7 ? BYTES : 100;

        exchange(&driver->end, bytes, sent, memset(got, 0, bytes));
        EXPECT(memcmp(sent, got, bytes) == 0);
        if (i % 16 == 0) {
            EXPECT_OK(end_open(&passing, driver->component, 0, 1));
            end_close(&passing, 0);
        }
    }
    end_meet(&driver->end);
    end_close(&driver->end, 0);
    free(sent);
    free(got);
    return NULL;
}

static void runs_contexts_on_several_threads(int rank, int size, void *argument)
{
    shared_trial_t *trial = argument;
    driver_t drivers[CONTEXTS];

    (void)size;
    for (int i = 0; i < CONTEXTS; i++) {
        drivers[i] = (driver_t){.component = trial->component, (char)('a' + i)};
        end_connect(&drivers[i].end, trial->component, &trial->boards[i], rank);
        EXPECT(drivers[i].end.route.shared == drivers[0].end.route.shared);
    }
    for (int i = 0; i < CONTEXTS; i++)
        EXPECT_EQUAL(pthread_create(&drivers[i].thread, NULL, drive, &drivers[i]), 0);
    for (int i = 0; i < CONTEXTS; i++)
        pthread_join(drivers[i].thread, NULL);
}

/* The first context, which started the shared state, is cut off amid a long message on end 0, and
 * closed only later on the others. The second must go on, and leave the first one's buffer alone.
 */
static void outlives_a_context_that_fails(int rank, int size, void *argument)
{
    enum { BYTES = 16 << 20 };
    shared_trial_t *trial = argument;
    char *data = scratch_memory(BYTES), *got = scratch_memory(BYTES), word[2];
    end_t failing, other;

    (void)size;
    end_connect(&failing, trial->component, &trial->boards[0], rank);
    end_connect(&other, trial->component, &trial->boards[1], rank);
    exchange(&failing, 1, data, word);
    end_meet(&failing);
    recv_from(&failing, failing.previous, 2, got, BYTES);
    send_to(&failing, failing.next, 2, memset(data, 1, BYTES), BYTES);
    for (int i = 0; i < 4; i++) { /* in step, so that a rendezvous gets as far as its data */
        ranks_meet();
        end_progress(&failing, false);
    }
    for (int closing = 0; closing < ENDS; closing++) {
        if (rank == closing) {
            end_close(&failing, 0);
            memset(got, 0, BYTES);
        }
        for (int i = 0; i < EXCHANGES; i++) {
            exchange(&other, 1, data, word);
            if (failing.context)
                end_progress(&failing, true);
        }
        end_meet(&other);
    }
    EXPECT(!memchr(got, 1, BYTES));
    end_close(&other, 0);
}

/* ---- The runtime ---- */

static int opened, closed;
static const tutti_tl_t *real;

static tutti_status_t open_counted(const tutti_tl_params_t *params, void **shared)
{
    EXPECT(params->peers == 1 && !params->owner && !params->shared);
    opened++;
    return real->open_shared(params, shared);
}

static void close_counted(void *shared)
{
    closed++;
    real->close_shared(shared);
}

static route_t open_with(const tutti_tl_t *counted, const char *setting, const char *device)
{
    const tutti_config_t config = {sizeof config, .settings = STRINGS("iface=lo", setting)};
    const component_t *list;
    setup_t *setup;
    route_t route;
    int count;

    EXPECT_OK(setup_create(&config, &setup));
    EXPECT_OK(setup_components(setup, TUTTI_KIND_TL, true, &list, &count));
    while (list->descriptor != &real->component)
        list++;

    component_t component = *list;
    component.descriptor = &counted->component;
    EXPECT_OK(
        route_open(&route, setup, &component,
                   (tutti_tl_params_t){.peers = 1, .device = device, .rdma = port_under_test(list)},
                   &(tutti_tl_traits_t){0}));
    setup_release(setup); /* the state must keep what it needs of it */
    return route;
}

static void shares_by_settings_and_device(int rank, int size, void *argument)
{
    real = (const tutti_tl_t *)((shared_trial_t *)argument)->component->descriptor;

    tutti_tl_t counted = *real;
    const char *own = scratch_text("tl.%s.slot_size=8k", real->component.name);
    int descriptors;

    (void)rank, (void)size;
    counted.open_shared = open_counted;
    counted.close_shared = close_counted;

    route_t routes[] = {open_with(&counted, NULL, NULL), open_with(&counted, "timeout=7s", NULL),
                        open_with(&counted, own, NULL),  open_with(&counted, own, NULL),
                        open_with(&counted, NULL, "lo"), open_with(&counted, NULL, "lo")};
    EXPECT_EQUAL(opened, 3);
    for (int i = 0; i < (int)COUNT_OF(routes); i++) {
        route_close(&routes[i], 0);
        EXPECT_EQUAL(closed, (i + 1) / 2);
    }
    descriptors = count_descriptors();
    routes[0] = open_with(&counted, NULL, NULL);
    route_close(&routes[0], 0);
    EXPECT(opened == 4 && closed == 4 && count_descriptors() == descriptors);
}

static void gives_a_forked_child_a_state_of_its_own(int rank, int size, void *argument)
{
    const component_t *component = ((shared_trial_t *)argument)->component;
    end_t parents, own;
    int status = -1;

    (void)rank, (void)size;
    EXPECT_OK(end_open(&parents, component, 0, 1));

    pid_t child = fork();
    if (child == 0 && end_open(&own, component, 0, 1) != TUTTI_OK)
        _exit(!strstr(tutti_last_error(), "was forked"));
    if (child == 0) {
        EXPECT(own.route.shared != parents.route.shared);
        end_close(&own, 0);
        _exit(0);
    }
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
    end_close(&parents, 0);
}

typedef struct {
    const component_t *component;
    rank_fn body;
    int ranks;
} shared_case_t;

static void run_case(const void *argument)
{
    const shared_case_t *test = argument;
    shared_trial_t *trial = scratch_shared(sizeof *trial);

    trial->component = test->component;
    EXPECT_TEXT(run_ranks(test->ranks, test->body, trial, .deadline = end_patience() + 10)->err,
                "");
}

static void add_case(const component_t *component, rank_fn body, int ranks, const char *name)
{
    static shared_case_t cases[64];
    static size_t count;

    EXPECT(count < COUNT_OF(cases));
    cases[count] = (shared_case_t){component, body, ranks};
    test_add(run_case, &cases[count++], "%s.%s", transport_label(component), name);
}

#define ADD_CASE(body, ranks) add_case(&list[i], body, ranks, #body)

TEST_GENERATOR(add_shared_states)
{
    const component_t *list;

    for (int i = 0, count = list_transports(&list); i < count; i++) {
        if (!((const tutti_tl_t *)list[i].descriptor)->open_shared)
            continue;
        ADD_CASE(runs_contexts_on_several_threads, ENDS);
        ADD_CASE(outlives_a_context_that_fails, ENDS);
        ADD_CASE(shares_by_settings_and_device, 1);
        ADD_CASE(gives_a_forked_child_a_state_of_its_own, 1);
    }
}
