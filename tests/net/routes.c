/* Jobs find the route between their hosts with no setting. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "bootstrap/derived.h"
#include "faults/failing.h"
#include "team/team.h"
#include "topologies.h"

static uint64_t sent_on(const hosts_t *hosts, const char *interface)
{
    return hosts_traffic_on(hosts, 0, interface).sent;
}

/* ---- Interfaces that lead elsewhere ---- */

/* eth0 has the default route and is silent. The management link works, but is not to be used. Both
 * bridges have one address. Of the two addresses on "data", only the second is of any use. */
static const hosts_t *make_decoys(void)
{
    const hosts_t *hosts = hosts_make(2, AF_INET);

    hosts_cut(hosts, 0);
    hosts_link(hosts, "bmc", 0, 1);
    hosts_link(hosts, "bridge0", 0, 0);
    hosts_link(hosts, "bridge0", 1, 1);
    hosts_link(hosts, "data", 0, 1);
    configure_all(hosts, 2,
                  "route add default via 10.0.0.99\naddress add 169.254.0.#/16 dev bmc\n"
                  "address add 10.0.3.1/24 dev bridge0\naddress add 192.168.#.1/24 dev data\n"
                  "address add 10.9.0.#/24 dev data\n");
    return hosts;
}

static void expect_data_link_used(const hosts_t *hosts, uint64_t bytes)
{
    EXPECT(sent_on(hosts, "data") >= bytes && sent_on(hosts, "bmc") < PAYLOAD / 4);
}

static void sum_among_decoys(const void *transport)
{
    const hosts_t *hosts = make_decoys();

    run_world(4, sum_in_parts, .hosts = hosts, .placement = "0011",
              .environment = STRINGS("TUTTI_ROOT=10.9.0.1:7000", transport));
    expect_data_link_used(hosts, 3 * PAYLOAD);
}

TEST(decoys, are_passed_over_by_an_id)
{
    const hosts_t *hosts = make_decoys();

    run_ranks(3, sum_by_id, scratch_shared(sizeof(tutti_id_t)), .hosts = hosts, .placement = "001");
    expect_data_link_used(hosts, PAYLOAD);
}

/* A list holds three addresses of IPv6, and one interface has as many. */
TEST(decoys, leave_room_in_an_id_for_the_next_interface)
{
    const hosts_t *hosts = hosts_make(2, AF_INET6);

    hosts_cut(hosts, 0);
    hosts_link(hosts, "data", 0, 1);
    configure_all(hosts, 2,
                  "address flush dev eth0 scope global\naddress add fd0#::1/64 dev eth0 nodad\n"
                  "address add fd0#::2/64 dev eth0 nodad\naddress add fd1#::1/64 dev eth0 nodad\n"
                  "route add default via fd0#::99\naddress add fd09::#/64 dev data nodad\n");
    run_ranks(2, sum_by_id, scratch_shared(sizeof(tutti_id_t)), .hosts = hosts, .placement = "01");
    EXPECT(sent_on(hosts, "data") >= PAYLOAD);
}

static char *store;

static tutti_status_t share_in_memory(int rank, char *text, int64_t deadline)
{
    (void)deadline;
    if (rank == 0)
        memcpy(store, text, STORE_TEXT_MAX);
    ranks_meet();
    memcpy(text, store, STORE_TEXT_MAX);
    return TUTTI_OK;
}

/* Only rank 0 has a range, as under an mpirun without -x. */
static void meet_by_store(int rank, int size, void *unused)
{
    join_options_t options = {.deadline = deadline_after(20 * SECOND),
                              .link_timeout = 20 * SECOND,
                              .ports = {rank ? 0 : 31000, rank ? 0 : 31007}};
    exchange_t *exchange;

    (void)unused;
    EXPECT_OK(
        join_by_store(&(job_member_t){&options, rank, .size = size}, share_in_memory, &exchange));
    EXPECT_CONTAINS(address_text(&exchange->met).text, scratch_text("10.9.0.%d:", rank + 1));
    EXPECT(rank != 0 || exchange->met.port / 1000 == 31);
    exchange->close(exchange);
}

TEST(decoys, are_passed_over_by_a_launchers_store)
{
    store = scratch_shared(STORE_TEXT_MAX);
    run_ranks(2, meet_by_store, .hosts = make_decoys(), .placement = "01");
}

static void send_among_decoys(const void *transport)
{
    const hosts_t *hosts = make_decoys();

    run_ranks(2, send_on_channel, scratch_shared(sizeof(tutti_ticket_t)), .hosts = hosts,
              .placement = "01", .environment = STRINGS(transport, "TUTTI_LINK_TIMEOUT=1h"));
    EXPECT(hosts_traffic_on(hosts, 0, "data").received >= PAYLOAD);
}

/* The ranks meet on the management link, where TUTTI_IFACE does not let them stay, and the first
 * interface that it allows leads nowhere. */
TEST(decoys, are_passed_over_where_the_ranks_have_met_elsewhere)
{
    const hosts_t *hosts = make_decoys();

    run_world(2, sum_in_parts, .hosts = hosts, .placement = "01",
              .environment = STRINGS("TUTTI_ROOT=169.254.0.1:7000", "TUTTI_IFACE=^bm"));
    expect_data_link_used(hosts, PAYLOAD);
}

/* Ranks 0 and 3 are no neighbours, so the shrink dials the dead one for the first time. */
static void outlive_a_rank(int rank, int size, void *unused)
{
    tutti_team_t *shrunk;

    (void)unused;
    join_world();
    EXPECT_EQUAL(team_of(tutti_world())->addresses.candidates.count, 1);
    ranks_meet();
    if (rank == 3)
        raise(SIGKILL);
    EXPECT_ERROR(tutti_barrier(tutti_world()), TUTTI_ERR_PEER_LOST, "rank 3 (pid");
    EXPECT_OK(tutti_team_shrink(tutti_world(), &shrunk));
    EXPECT_EQUAL(tutti_team_size(shrunk), size - 1);
    EXPECT_OK(tutti_team_destroy(shrunk));
    tutti_finalize();
}

TEST(decoys, hide_no_death)
{
    run_ranks(6, outlive_a_rank, .hosts = make_decoys(), .placement = "000111", .may_die = 1 << 3,
              .environment = STRINGS("TUTTI_ROOT=10.9.0.1:7000", "TUTTI_LINK_TIMEOUT=1h"));
}

/* ---- Two networks that work ---- */

static void outlive_the_other_network(int rank, int size, void *argument)
{
    const hosts_t *hosts = *(const hosts_t **)argument;
    tutti_team_t *other, *shrunk;

    sum_in_parts(rank, size, NULL);
    ranks_meet();
    EXPECT(sent_on(hosts, "eth0") < PAYLOAD / 4);
    EXPECT_OK(join_by_id(rank, size, (tutti_id_t *)((char *)argument + sizeof hosts), &other));
    sum(other);
    ranks_meet();
    EXPECT(sent_on(hosts, "eth0") >= PAYLOAD);
    ranks_meet();
    if (rank == 0)
        hosts_cut(hosts, 0);
    ranks_meet();
    EXPECT_STATUS(tutti_barrier(other), TUTTI_ERR_PEER_LOST);
    tutti_team_destroy(other);
    sum(tutti_world());
    EXPECT_OK(tutti_team_shrink(tutti_world(), &shrunk));
    sum(shrunk);
    EXPECT_OK(tutti_team_destroy(shrunk));
}

TEST(routes, are_each_teams_own_and_are_cut_alone)
{
    const hosts_t *hosts = hosts_make(2, AF_INET);
    void *shared = scratch_shared(sizeof hosts + sizeof(tutti_id_t));

    *(const hosts_t **)shared = hosts;
    hosts_link(hosts, "data", 0, 1);
    configure_all(hosts, 2, "route add default via 10.0.0.99\naddress add 10.9.0.#/24 dev data\n");
    run_world(4, outlive_the_other_network, shared, .hosts = hosts, .placement = "0011",
              .environment = STRINGS("TUTTI_ROOT=10.9.0.1:7000", "TUTTI_LINK_TIMEOUT=2s"));
}

enum { DEVICES = CANDIDATES_MAX + 2 };

typedef struct {
    const hosts_t *hosts;
    tutti_ticket_t ticket;
} two_hosts_t;

static void send_on_first_and_last_device(int rank, int size, void *argument)
{
    two_hosts_t *shared = argument;
    tutti_network_t *network;

    (void)size;
    EXPECT_OK(tutti_network_open(NULL, &network));
    EXPECT(tutti_network_device(network, DEVICES - 1));
    for (int device = 0; device < DEVICES; device += DEVICES - 1) {
        const char *name = tutti_network_device(network, device)->name;

        send_on_device(network, device, rank, &shared->ticket);
        EXPECT_THAT(rank != 0 || hosts_traffic_on(shared->hosts, 0, name).received >= PAYLOAD,
                    "%s has not carried its message", name);
    }
    tutti_network_close(network);
}

/* There are more than a ticket holds, and all but the first and the last lead nowhere. */
static void send_on_several_devices(const void *transport)
{
    two_hosts_t *shared = scratch_shared(sizeof *shared);
    const hosts_t *hosts = shared->hosts = hosts_make(2, AF_INET);
    char *lines = "";

    for (int i = 1; i < DEVICES - 1; i++)
        lines = scratch_text("%slink add eth%d up type veth peer name end%d\nlink set end%d up\n"
                             "address add 10.%d.0.#/24 dev eth%d\n",
                             lines, i, i, i, i, i);
    configure_all(hosts, 2, lines);
    hosts_link(hosts, "last", 0, 1);
    configure_all(hosts, 2, "address add 10.99.0.#/24 dev last\n");
    run_ranks(2, send_on_first_and_last_device, shared, .hosts = hosts, .placement = "01",
              .environment = STRINGS(transport, "TUTTI_IFACE=^lo,docker"));
}

/* ---- Roots and families ---- */

/* As a kernel that has none does. */
static void refuse_ipv6(void)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_socket, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AF_INET6, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EAFNOSUPPORT),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};

    EXPECT_EQUAL(
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT_OF(filter), filter}),
        0);
}

/* The argument has the root as each host knows it. */
static void sum_by_roots(int rank, int size, void *roots)
{
    const char *host = getenv("TUTTI_HOST_ID");

    EXPECT(host);
    setenv("TUTTI_ROOT", scratch_text("%s:7000", ((const char **)roots)[host[4] - '0']), 1);
    join_world();
    sum_in_parts(rank, size, NULL);
    leave_world();
}

static void sum_without_ipv6(int rank, int size, void *roots)
{
    refuse_ipv6();
    sum_by_roots(rank, size, roots);
}

#define ROOTS(...) ((const char *[]){__VA_ARGS__})

TEST(roots, may_know_themselves_by_another_address)
{
    static const char *const selves[] = {"localhost", "127.0.1.1", "10.96.0.1",
                                         "[::ffff:10.0.0.1]"};
    const hosts_t *hosts = hosts_make(2, AF_INET);

    for (size_t i = 0; i < COUNT_OF(selves); i++)
        run_ranks(2, sum_by_roots, ROOTS(selves[i], i == 3 ? selves[i] : "10.0.0.1"),
                  .hosts = hosts, .placement = "01",
                  .environment = STRINGS(i % 2 ? "TUTTI_IFACE=eth" : "TUTTI_IFACE"));
    run_ranks(3, sum_without_ipv6, ROOTS("localhost", "10.0.0.1"), .hosts = hosts,
              .placement = "010");
}

TEST(roots, may_have_only_link_local_addresses)
{
    const hosts_t *hosts = hosts_make(2, AF_INET);

    hosts_link(hosts, "dead", 1, 1);
    hosts_link(hosts, "data", 0, 1);
    configure_all(hosts, 2, "address flush dev eth0\naddress add fe80::#/64 dev data nodad\n");
    run_ranks(3, sum_by_roots, ROOTS("[fe80::1%data]", "[fe80::1%data]"), .hosts = hosts,
              .placement = "001");
}

static void sum_in_mixed_families(const void *transport)
{
    const hosts_t *hosts = hosts_make(3, AF_INET6);

    configure_all(hosts, 2, "address add 10.0.0.#/24 dev eth0\n");
    run_ranks(3, sum_by_roots, ROOTS("10.0.0.1", "10.0.0.1", "[fd00::1]"), .hosts = hosts,
              .placement = "012", .environment = STRINGS(transport));
}

/* Each host has a subnet of its own, as in a routed fabric. Two also share a cable, and meet by it.
 */
static void sum_on_unlike_networks(const void *transport)
{
    const hosts_t *hosts = hosts_make(3, AF_INET);

    hosts_link(hosts, "cable", 0, 1);
    configure_all(hosts, 2, "address add 10.9.0.#/24 dev cable\n");
    configure_all(hosts, 3,
                  "address flush dev eth0\naddress add 10.1.#.1/24 dev eth0\n"
                  "route add 10.1.0.0/16 dev eth0\n");
    run_ranks(4, sum_by_roots, ROOTS("localhost", "10.9.0.1", "10.1.1.1"), .hosts = hosts,
              .placement = "0121", .environment = STRINGS(transport));
}

static void send_in_mixed_families(const void *transport)
{
    const hosts_t *hosts = hosts_make(2, AF_INET6);

    configure_all(hosts, 1, "address add 10.0.0.1/24 dev eth0\n");
    for (const char *const *placement = STRINGS("01", "10"); *placement; placement++)
        run_ranks(2, send_on_channel, scratch_shared(sizeof(tutti_ticket_t)), .hosts = hosts,
                  .placement = *placement, .environment = STRINGS(transport));
}

static const hosts_t *make_triangle(void)
{
    const hosts_t *hosts = hosts_make(3, AF_INET);

    configure_all(hosts, 3, "address flush dev eth0\n");
    for (int host = 0; host < 3; host++) {
        const char *name = scratch_text("cable%d", host);

        hosts_link(hosts, name, host, (host + 1) % 3);
        for (int end = 0; end < 2; end++)
            hosts_configure(
                hosts, (host + end) % 3,
                scratch_text("address add 10.9.%d.%d/30 dev %s\n", host, end + 1, name));
    }
    return hosts;
}

TEST(routes, may_differ_for_each_pair_of_hosts)
{
    const hosts_t *hosts = make_triangle();

    run_ranks(4, sum_by_roots, ROOTS("localhost", "10.9.0.1", "10.9.2.2"), .hosts = hosts,
              .placement = "0120");
}

static void fail_for_want_of_one_network(int rank, int size, void *roots)
{
    int blocks[3] = {0};

    (void)size;
    setenv("TUTTI_ROOT", scratch_text("%s:7000", ((const char **)roots)[rank]), 1);
    EXPECT_ERROR(tutti_init(NULL), TUTTI_ERR_PEER_LOST, "set TUTTI_IFACE to one that all share");
    ranks_meet();
    setenv("TUTTI_LINK_RATE", "inf", 1); /* so that the first message is a call's */
    join_world();
    expect_failure(tutti_world(), tutti_alltoall(tutti_world(), blocks, blocks, 1, TUTTI_INT32),
                   TUTTI_ERR_PEER_LOST, "set TUTTI_IFACE to one that all share");
    EXPECT_CONTAINS(tutti_last_error(), " is at 10.9.");
    tutti_finalize();
}

TEST(routes, that_differ_are_named_where_a_transport_takes_one_address)
{
    if (access(MODULE_DIR "/lazy_tl_ucx.so", F_OK) != 0)
        test_skip("tl/ucx is not built");
    run_ranks(3, fail_for_want_of_one_network, ROOTS("localhost", "10.9.0.1", "10.9.2.2"),
              .hosts = make_triangle(), .placement = "012",
              .environment = STRINGS("TUTTI_TLS=self,ucx"));
}

static void sum_as_two_hosts(int rank, int size, void *unused)
{
    (void)unused;
    setenv("TUTTI_HOST_ID", scratch_text("host%d", rank), 1);
    sum_by_roots(rank, size, ROOTS("localhost", "localhost"));
}

TEST(hosts, with_only_loopback_stand_for_several)
{
    const hosts_t *hosts = hosts_make(1, AF_INET);

    hosts_configure(hosts, 0, "link del eth0\n");
    run_ranks(2, sum_as_two_hosts, .hosts = hosts, .placement = "00");
}

TEST_GENERATOR(add_routes)
{
    add_over_networks(sum_among_decoys, "takes_the_route_by_which_the_ranks_met");
    add_over_networks(sum_in_mixed_families, "takes_the_family_that_all_have");
    add_over_networks(sum_on_unlike_networks, "takes_the_address_that_all_reach");
    add_over_networks(send_among_decoys, "has_channels_pass_over_decoys");
    add_over_networks(send_in_mixed_families, "has_channels_take_the_family_that_both_have");
    add_over_networks(send_on_several_devices, "has_channels_keep_to_their_devices");
}
