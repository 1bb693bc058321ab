/* Opens and connects the ends, and runs a trial on each. */
#include "tl_ends.h"

static setup_t *setup; /* the tests' arguments live in it */

void end_progress(end_t *end, bool idle)
{
    EXPECT_THAT(tutti_now() < end->deadline, "end %d has waited too long", end->self);
    if (!end->tl->progress(end->context, idle))
        sched_yield();
}

void end_meet(end_t *end)
{
    end->board->arrivals++;
    for (end->barriers++; end->board->arrivals < end->barriers * ENDS;)
        end_progress(end, true);
}

tutti_status_t end_finish(end_t *end, const tutti_transfer_t *transfer)
{
    for (int polls = 0; transfer->status == TUTTI_IN_PROGRESS; polls++)
        end_progress(end, polls > 100);
    return transfer->status;
}

tutti_transfer_t *end_start(end_t *end, bool send, int peer, uint64_t tag, void *buffer,
                            size_t bytes)
{
    tutti_transfer_t *transfer = scratch_memory(sizeof *transfer);

    memset(transfer, 0xEE, sizeof *transfer);
    transfer->buffer = buffer;
    transfer->bytes = bytes;
    transfer->tag = tag;
    transfer->peer = peer;
    (send ? end->tl->send : end->tl->recv)(end->context, transfer);
    return transfer;
}

char *pattern(size_t bytes, size_t seed)
{
    char *data = scratch_memory(bytes + 1);

    for (size_t i = 0; i < bytes; i++)
        data[i] = (char)((i * 2654435761U + seed * 40503U) >> 11);
    return data;
}

static bool is_futile(void *owner, int peer)
{
    end_t *end = owner;

    (void)peer;
    end->asked++;
    return end->futile;
}

tutti_status_t end_open(end_t *end, const component_t *component, int self, int size)
{
    tutti_tl_params_t params = {
        .self = self, .peers = size, .host = 1, .is_futile = is_futile, .owner = end};

    *end = (end_t){.self = self, .deadline = deadline_after(PATIENCE_SECONDS * SECOND)};

    tutti_status_t status = route_open(&end->route, setup, component, params, &end->traits);
    end->tl = end->route.tl;
    end->context = end->route.context;
    return status;
}

void end_close(end_t *end, int64_t deadline)
{
    route_close(&end->route, deadline);
    end->context = NULL;
}

void end_connect(end_t *end, const component_t *component, board_t *board, int self)
{
    tutti_tl_address_t addresses[ENDS];

    EXPECT_OK(end_open(end, component, self, ENDS));
    end->board = board;
    board->lengths[self] = end->tl->address(end->context, board->addresses[self]);
    ranks_meet();
    for (int peer = 0; peer < ENDS; peer++)
        addresses[peer] = (tutti_tl_address_t){board->addresses[peer], board->lengths[peer]};
    EXPECT_OK(end->tl->connect(end->context, addresses, end->deadline, &board->domains[self]));
    ranks_meet();

    bool joined = board->domains[0] == board->domains[1];
    EXPECT(board->domains[self] != 0 && joined == (board->domains[0] == board->domains[2]));
    end->next = joined ? (self + 1) % ENDS : self;
    end->previous = joined ? (self + ENDS - 1) % ENDS : self;
}

void run_end(int rank, int size, void *argument)
{
    const ends_trial_t *trial = argument;
    end_t end;

    (void)size;
    end_connect(&end, trial->component, trial->board, rank);
    trial->body(&end);
    if (end.context) {
        end_meet(&end);
        end_close(&end, end.deadline);
    }
}

static void run_trial(const void *argument)
{
    ends_trial_t trial = *(const ends_trial_t *)argument;

    trial.board = scratch_shared(sizeof *trial.board);
    run_ranks(ENDS, run_end, .argument = &trial);
}

int list_transports(const component_t **list)
{
    const tutti_config_t config = {sizeof config, .settings = STRINGS("iface=lo")};
    int count = 0;

    if (!setup)
        EXPECT_OK(setup_create(&config, &setup));
    EXPECT_OK(setup_components(setup, TUTTI_KIND_TL, true, list, &count));
    return count;
}

void add_trial(const component_t *component, void (*body)(end_t *), const char *name)
{
    static ends_trial_t trials[256];
    static size_t count;

    EXPECT(count < COUNT_OF(trials));
    trials[count] = (ends_trial_t){component, body, NULL};
    test_add(run_trial, &trials[count++], "tl_%s.%s", component->descriptor->name, name);
}
