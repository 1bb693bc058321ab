/* tl/ofi over TCP: where it listens, and what a stranger can do there. */
#include <netinet/in.h>

#include "harness/exercise.h"
#include "harness/hosts.h"
#include "ofi_alone.h"

/* In 1.17 the second is tcp under ofi_rxm. */
#define TCP_PROVIDERS STRINGS("FI_PROVIDER=net,tcp", "FI_PROVIDER=tcp")

enum { DESCRIPTORS = 128, BYTES = 200000 };

static int count_listeners(int first, int last)
{
    int count = 0;

    for (int descriptor = 0, listens; descriptor < DESCRIPTORS; descriptor++) {
        struct sockaddr_in6 address = {0};

        if (getsockopt(descriptor, SOL_SOCKET, SO_ACCEPTCONN, &listens,
                       &(socklen_t){sizeof listens}) == 0 &&
            listens &&
            getsockname(descriptor, (struct sockaddr *)&address, &(socklen_t){sizeof address}) == 0)
            count += ntohs(address.sin6_port) >= first && ntohs(address.sin6_port) <= last;
    }
    return count;
}

static tutti_status_t open_in(end_t *end, const char *range)
{
    return alone_open(end, scratch_text("port_range=%s", range), (tutti_tl_params_t){0});
}

static void fill_a_range(int rank, int size, void *argument)
{
    end_t ends[4];

    (void)rank, (void)size, (void)argument;
    for (int i = 0; i < 3; i++)
        EXPECT_OK(open_in(&ends[i], "31000-31002"));
    EXPECT_ERROR(open_in(&ends[3], "31000-31002"), TUTTI_ERR_SYSTEM, "PORT_RANGE=31000-31002");
    EXPECT_OK(open_in(&ends[3], "31010-31010"));
    EXPECT_EQUAL(count_listeners(31000, 31002), 3);
    EXPECT_EQUAL(count_listeners(31010, 31010), 1);
    EXPECT_EQUAL(count_listeners(1, UINT16_MAX), 4);
    EXPECT_OK(alone_exchange(&ends[3], BYTES));
    end_close(&ends[3], 0);
    EXPECT_OK(open_in(&ends[3], "31010-31010")); /* though its connection lingers */
    for (int i = 0; i < 4; i++)
        end_close(&ends[i], 0);
}

static void follow_own_variables(int rank, int size, void *argument)
{
    end_t confined, other;

    (void)rank, (void)size, (void)argument;
    EXPECT_OK(open_in(&confined, "31000-31002"));
    EXPECT_EQUAL(count_listeners(31000, 31002), 1);
    EXPECT_OK(alone_open(&other, NULL, (tutti_tl_params_t){0}));
    EXPECT_EQUAL(count_listeners(31020, 31021), 1);
    end_close(&confined, 0);
    end_close(&other, 0);
}

TEST(ofi, listens_in_each_teams_range_of_ports_or_else_in_libfabrics)
{
    const hosts_t *hosts = hosts_make(1, AF_INET);

    for (const char *const *provider = TCP_PROVIDERS; *provider; provider++) {
        run_ranks(1, fill_a_range, NULL, STRINGS(*provider), .hosts = hosts, .placement = "0");
        run_ranks(1, follow_own_variables, NULL,
                  STRINGS(*provider, "FI_NET_PORT_LOW_RANGE=31020", "FI_NET_PORT_HIGH_RANGE=31021",
                          "FI_TCP_PORT_LOW_RANGE=31020", "FI_TCP_PORT_HIGH_RANGE=31021"),
                  .hosts = hosts, .placement = "0");
    }
}

/* ---- Addresses that libfabric would not take by itself ---- */

typedef struct {
    const char *commands; /* for ip, where N is the host's number from 1, and M the other's */
    const char *root;
} network_t;

static void run_on_network(int rank, int size, void *argument)
{
    const network_t *network = argument;
    char *commands = scratch_text("%s", network->commands);

    (void)size;
    for (char *letter = commands; (letter = strpbrk(letter, "NM"));)
        *letter = (char)('1' + (*letter == 'N' ? rank : 1 - rank));
    EXPECT_EXIT(run_command(STRINGS("ip", "-batch", "-"), .input = commands), 0);
    setenv("TUTTI_ROOT", network->root, 1);
    ranks_meet();
    join_world();
    exercise(tutti_world(), (exercise_t){TUTTI_ALLREDUCE, .count = BYTES / 8});
    leave_world();
}

static void expect_to_run_on(network_t network)
{
    for (const char *const *provider = TCP_PROVIDERS; *provider; provider++)
        run_ranks(2, run_on_network, &network,
                  STRINGS(*provider, "TUTTI_TLS=self,ofi", "TUTTI_TOKEN=the same on both hosts",
                          "FI_OFI_RXM_MSG_RX_SIZE=128"),
                  .hosts = hosts_make(2, AF_INET), .placement = "01");
}

/* The first leads nowhere. */
TEST(ofi, runs_on_the_second_address_of_an_interface)
{
    expect_to_run_on((network_t){"address flush dev eth0\n"
                                 "address add 10.N.0.1/24 dev eth0\n"
                                 "address add 10.9.0.N/24 dev eth0\n",
                                 "10.9.0.1:7000"});
}

/* As where each host announces its own address to the routers. */
TEST(ofi, runs_on_a_routed_address_that_loopback_has)
{
    expect_to_run_on((network_t){"address flush dev eth0\n"
                                 "address add 10.9.0.N/32 dev lo\n"
                                 "route add 10.9.0.M/32 dev eth0 src 10.9.0.N\n",
                                 "10.9.0.1:7000"});
}

/* The interface has another number on each host. */
TEST(ofi, runs_on_link_local_addresses)
{
    expect_to_run_on((network_t){"address flush dev eth0\n"
                                 "link add link eth0 name near0 index 5N type macvlan mode bridge\n"
                                 "link set near0 addrgenmode none up\n"
                                 "address add fe80::N/64 dev near0 nodad\n",
                                 "[fe80::1%near0]:7000"});
}

/* ---- A stranger ---- */

/* It knows all that end 0 knows, but for end 1's key. */
static void open_stranger(end_t *stranger, const end_t *end, const component_t *component)
{
    enum { KEY_OFFSET = 8 };
    board_t *known = memcpy(scratch_memory(sizeof *known), end->board, sizeof *known);
    tutti_tl_address_t addresses[ENDS];

    EXPECT_OK(end_open(stranger, component, 0, ENDS));
    stranger->tl->address(stranger->context, known->addresses[0]);
    known->addresses[1][KEY_OFFSET + 4] ^= 2;
    for (int peer = 0; peer < ENDS; peer++)
        addresses[peer] = (tutti_tl_address_t){known->addresses[peer], known->lengths[peer]};
    EXPECT_OK(stranger->tl->connect(stranger->context, addresses, end->deadline, &(uint64_t){0}));
}

static const component_t *ofi;

/* The stranger's head and fragment are the first to come, and have the numbers of the real ones. */
static void takes_nothing_from_a_stranger(end_t *end)
{
    char *got = scratch_memory(BYTES);
    tutti_transfer_t *recv = end->self == 1 ? recv_from(end, 0, 1, got, BYTES) : NULL;
    end_t stranger;

    if (end->self == 0) {
        open_stranger(&stranger, end, ofi);
        EXPECT_OK(end_finish(&stranger, send_to(&stranger, 1, 1, pattern(BYTES, 2), BYTES)));
    }
    end_meet(end);
    if (end->self == 0)
        EXPECT_OK(end_finish(end, send_to(end, 1, 1, pattern(BYTES, 1), BYTES)));
    if (recv) {
        EXPECT_OK(end_finish(end, recv));
        EXPECT(memcmp(got, pattern(BYTES, 1), BYTES) == 0);
    }
    end_meet(end);
    if (end->self == 0)
        end_close(&stranger, 0);
}

TEST_GENERATOR(add_stranger)
{
    const component_t *list;

    for (int i = 0, count = list_transports(&list); i < count; i++) {
        if (strcmp(list[i].descriptor->name, "ofi") == 0) {
            ofi = &list[i];
            ADD(takes_nothing_from_a_stranger);
        }
    }
}
