/* Opens and connects the ends, and runs a trial on each. With TEST_RDMA=y they use RDMA if they
 * can. */
#include "tl_ends.h"

#include "harness/modes.h"
#include "transport/rdma_ports.h"

/* The tests' arguments live in these. A transport is listed once for each of its modes. */
static setup_t *setups[TRANSPORT_MODES];
static component_t transports[16];
static int modes[COUNT_OF(transports)], transport_count;

static int mode_of(const component_t *component)
{
    for (int i = 0; i < transport_count; i++)
        if (component == &transports[i])
            return modes[i];
    return 0;
}

const char *transport_label(const component_t *component)
{
    return scratch_text("tl_%s%s", component->descriptor->name,
                        transport_modes[mode_of(component)].suffix);
}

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

/* RDMA is mostly tested in an emulator. */
int end_patience(void)
{
    return getenv("TEST_RDMA") ? 10 * PATIENCE_SECONDS : PATIENCE_SECONDS;
}

const tutti_rdma_port_t *port_under_test(const component_t *component)
{
    rdma_ports_t ports;

    if (!getenv("TEST_RDMA") || !((const tutti_tl_t *)component->descriptor)->drives_rdma)
        return NULL;
    EXPECT_OK(rdma_ports_list(NULL, &ports));
    EXPECT_THAT(ports.usable.count > 0, "TEST_RDMA is set, but there is no active RDMA port");

    tutti_rdma_port_t *port = scratch_memory(sizeof *port);
    *port = ports.usable.items[0].names;
    rdma_ports_free(&ports);
    return port;
}

tutti_status_t end_open_with(end_t *end, setup_t *setup, const component_t *component, int self,
                             int size)
{
    tutti_tl_params_t params = {.self = self,
                                .peers = size,
                                .host = 1,
                                .is_futile = is_futile,
                                .owner = end,
                                .rdma = port_under_test(component)};

    *end = (end_t){component, .self = self, .deadline = deadline_after(end_patience() * SECOND)};

    tutti_status_t status = route_open(&end->route, setup, component, params, &end->traits);
    end->tl = end->route.tl;
    end->context = end->route.context;
    return status;
}

tutti_status_t end_open(end_t *end, const component_t *component, int self, int size)
{
    return end_open_with(end, setups[mode_of(component)], component, self, size);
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
    run_ranks(ENDS, run_end, .argument = &trial, .deadline = end_patience() + 10);
}

static void add_mode(int mode)
{
    const tutti_config_t config = {sizeof config,
                                   .settings = STRINGS("iface=lo", transport_modes[mode].setting)};
    const component_t *list = NULL;
    int count = 0;

    EXPECT_OK(setup_create(&config, &setups[mode]));
    EXPECT_OK(setup_components(setups[mode], TUTTI_KIND_TL, true, &list, &count));
    for (int i = 0; i < count; i++) {
        if (has_mode(list[i].descriptor->name, mode)) {
            EXPECT(transport_count < (int)COUNT_OF(transports));
            modes[transport_count] = mode;
            transports[transport_count++] = list[i];
        }
    }
}

int list_transports(const component_t **list)
{
    for (int mode = 0; mode < TRANSPORT_MODES; mode++)
        if (!setups[mode])
            add_mode(mode);
    *list = transports;
    return transport_count;
}

void add_trial(const component_t *component, void (*body)(end_t *), const char *name)
{
    static ends_trial_t trials[256];
    static size_t count;

    EXPECT(count < COUNT_OF(trials));
    trials[count] = (ends_trial_t){component, body, NULL};
    test_add(run_trial, &trials[count++], "%s.%s", transport_label(component), name);
}
