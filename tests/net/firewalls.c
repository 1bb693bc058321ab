/* Jobs run behind a firewall that passes only TUTTI_PORT_RANGE. */
#include "base/clock.h"
#include "bootstrap/exchange.h"
#include "topologies.h"

static const char *listeners(const char *filter)
{
    outcome_t outcome = run_command(STRINGS("ss", "--listening", "--tcp", "--no-header", filter));

    EXPECT_EXIT(outcome, 0);
    return outcome.out;
}

/* The firewall alone would show only the listeners that are dialled. */
static void open_all_that_listens(int rank)
{
    tutti_network_t *network;
    tutti_listener_t *listener;
    tutti_team_t *part;
    tutti_id_t id;

    EXPECT_OK(tutti_team_split(tutti_world(), 0, -rank, &part));
    sum(part);
    EXPECT_OK(tutti_id_create(&id));
    EXPECT_OK(tutti_network_open(NULL, &network));
    EXPECT_OK(tutti_listener_open(network, 0, &(tutti_ticket_t){0}, &listener));
    EXPECT_CONTAINS(listeners("sport >= 31000"), ":310");
    EXPECT_TEXT(listeners("sport < 31000 or sport > 31099"), "");
    tutti_listener_close(listener);
    tutti_network_close(network);
    EXPECT_OK(tutti_id_destroy(&id));
    EXPECT_OK(tutti_team_destroy(part));
}

static void sum_as_under_torchrun(int rank, int size, void *unused)
{
    (void)unused;
    setenv("RANK", scratch_text("%d", rank), 1);
    setenv("WORLD_SIZE", scratch_text("%d", size), 1);
    join_world();
    sum(tutti_world());
    open_all_that_listens(rank);
    leave_world();
}

static void sum_behind_firewall(const void *transport)
{
    const hosts_t *hosts = make_firewalled(2);

    run_ranks(2, sum_as_under_torchrun, .hosts = hosts, .placement = "01",
              .environment = STRINGS(RANGE, "TUTTI_RANK", "TUTTI_SIZE", "TUTTI_ROOT",
                                     "MASTER_ADDR=10.0.0.1", "MASTER_PORT=31099", transport));
    run_ranks(2, send_on_channel, scratch_shared(sizeof(tutti_ticket_t)), .hosts = hosts,
              .placement = "01", .environment = STRINGS(RANGE, transport));
}

TEST_GENERATOR(add_firewalls)
{
    add_over_networks(sum_behind_firewall, "keeps_to_the_port_range");
}

TEST(firewalls, pass_ids_in_the_range)
{
    run_ranks(2, sum_by_id, scratch_shared(sizeof(tutti_id_t)), .hosts = make_firewalled(2),
              .placement = "01", .environment = STRINGS(RANGE));
}

static void grow_a_tree(int rank, int size, void *unused)
{
    join_options_t options = {rank,
                              size,
                              .root = "10.0.0.1:31000",
                              .key.token = "test",
                              .deadline = deadline_after(30 * SECOND),
                              .ports = {31001, 31099},
                              .link_timeout = 15 * SECOND};
    exchange_t *exchange;

    (void)unused;
    EXPECT_OK(exchange_from_launcher(&options, &exchange));
    exchange->close(exchange);
}

/* The first rank to come has more children than there are other ranks on its host. */
TEST(firewalls, pass_the_tree_of_a_large_team_in_the_range)
{
    const hosts_t *hosts = make_firewalled(4);

    for (int host = 0; host < 4; host++)
        hosts_link(hosts, "wan", host, host);
    configure_all(hosts, 4, "address add 10.1.0.#/24 dev wan\nroute add default via 10.1.0.99\n");
    run_ranks(49, grow_a_tree, .hosts = hosts,
              .placement = "0123123123123123123123123123123123123123123123123");
}
