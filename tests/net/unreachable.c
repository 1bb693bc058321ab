/* Where nothing reaches, the error names the address and the cure. */
#include <unistd.h>

#include "topologies.h"

static void fail_to_join(int rank, int size, void *parts)
{
    (void)rank, (void)size;
    EXPECT(tutti_init(NULL) < TUTTI_OK);
    for (const char *const *part = parts; *part; part++)
        EXPECT_CONTAINS(tutti_last_error(), *part);
}

TEST(errors, name_a_range_that_is_used_up_and_a_firewall)
{
    const hosts_t *hosts = make_firewalled(2);

    if (getenv("TEST_EVERYTHING"))
        run_ranks(2, fail_to_join,
                  (void *)STRINGS("rank 1 (pid", " at 10.0.0.2:", "TUTTI_IFACE", "firewall",
                                  "TUTTI_PORT_RANGE"),
                  .hosts = hosts, .placement = "01", .deadline = 20,
                  .environment = STRINGS("TUTTI_ROOT=10.0.0.1:31000", "TUTTI_LINK_TIMEOUT=2s",
                                         "TUTTI_TIMEOUT=1h"));
    run_ranks(3, fail_to_join, (void *)STRINGS("TUTTI_PORT_RANGE=31001-31001 is used up"),
              .hosts = hosts, .placement = "011",
              .environment = STRINGS("TUTTI_ROOT=10.0.0.1:31000", "TUTTI_PORT_RANGE=31001"));
}

static void wait_longer_than_rank_0(int rank, int size, void *parts)
{
    if (rank == 1)
        setenv("TUTTI_TIMEOUT", "1h", 1);
    fail_to_join(rank, size, parts);
}

TEST(errors, name_the_address_though_the_timeout_comes_first)
{
    const hosts_t *hosts = hosts_make(2, AF_INET);

    hosts_link(hosts, "dead", 0, 0);
    hosts_link(hosts, "dead", 1, 1);
    configure_all(hosts, 2, "address add 10.#.0.1/24 dev dead\n");
    run_ranks(2, wait_longer_than_rank_0,
              (void *)STRINGS("does not answer at 10.", "(Network is unreachable)", "TUTTI_IFACE",
                              "firewall", "TUTTI_PORT_RANGE"),
              .hosts = hosts, .placement = "01", .deadline = 10,
              .environment =
                  STRINGS("TUTTI_IFACE=dead", "TUTTI_TIMEOUT=2s", "TUTTI_LINK_TIMEOUT=1h"));
}

/* TCP from the second host to the first is refused unless one of its ports is in RANGE. A third
 * host answers for the firewall. */
static const hosts_t *make_rejecting(void)
{
    const hosts_t *hosts = make_firewalled(3);

    hosts_link(hosts, "wall", 1, 2);
    hosts_configure(hosts, 0, "rule del pref 20\n");
    hosts_configure(hosts, 1, "route replace default dev wall table 9\n");
    hosts_configure(hosts, 2, "link del eth0\naddress add 10.0.0.1/24 dev wall\n");
    return hosts;
}

static void listen_beyond_the_range(int rank, int size, void *parts)
{
    if (rank < 2)
        unsetenv("TUTTI_PORT_RANGE");
    fail_to_join(rank, size, parts);
}

TEST(errors, name_a_firewall_that_rejects_and_call_no_rank_dead)
{
    run_ranks(4, listen_beyond_the_range,
              (void *)STRINGS("rank 2 cannot join the team: ", "does not answer at 10.0.0.1:",
                              "(Connection refused); if it still runs", "TUTTI_PORT_RANGE"),
              .hosts = make_rejecting(), .placement = "0011", .deadline = 20,
              .environment = STRINGS("TUTTI_ROOT=10.0.0.1:31000", RANGE, "TUTTI_LINK_TIMEOUT=1h",
                                     "TUTTI_TIMEOUT=1h"));
}

static void miss_the_ticket(int rank, int size, void *ticket)
{
    tutti_network_t *network;
    tutti_listener_t *listener = NULL;
    tutti_channel_t *channel;
    tutti_status_t status;

    (void)size;
    EXPECT_OK(tutti_network_open(NULL, &network));
    if (rank == 0)
        EXPECT_OK(tutti_listener_open(network, 0, ticket, &listener));
    ranks_meet();
    if (rank == 1) {
        EXPECT_OK(tutti_channel_connect(network, 0, ticket, &channel));
        while ((status = tutti_channel_ready(channel)) == TUTTI_IN_PROGRESS)
            usleep(1000);
        EXPECT_ERROR(status, TUTTI_ERR_PEER_LOST, "out of reach at 10.0.0.1:");
        EXPECT_CONTAINS(tutti_last_error(),
                        "(Connection refused); if it still runs, set TUTTI_IFACE");
        tutti_channel_close(channel);
    }
    ranks_meet();
    tutti_listener_close(listener);
    tutti_network_close(network);
}

TEST(errors, name_a_firewall_that_rejects_a_channel)
{
    run_ranks(2, miss_the_ticket, scratch_shared(sizeof(tutti_ticket_t)), .hosts = make_rejecting(),
              .placement = "01");
}

static void miss_the_id(int rank, int size, void *id)
{
    tutti_team_t *team;

    if (rank == 0) {
        EXPECT_OK(tutti_id_create(id));
        ranks_meet();
    } else {
        EXPECT_ERROR(join_by_id(rank, size, id, &team), TUTTI_ERR_PEER_LOST,
                     "rank 1 cannot reach rank 0 at 10.1.0.1:");
        EXPECT_CONTAINS(tutti_last_error(), "(Network is unreachable); set TUTTI_IFACE");
    }
    ranks_meet();
    EXPECT_OK(tutti_id_destroy(id));
}

TEST(errors, name_the_addresses_of_an_id_without_waiting_for_the_timeout)
{
    const hosts_t *hosts = hosts_make(2, AF_INET);

    configure_all(hosts, 2, "address flush dev eth0\naddress add 10.#.0.1/24 dev eth0\n");
    run_ranks(2, miss_the_id, scratch_shared(sizeof(tutti_id_t)), .hosts = hosts, .placement = "01",
              .deadline = 10, .environment = STRINGS("TUTTI_TIMEOUT=1h"));
}
