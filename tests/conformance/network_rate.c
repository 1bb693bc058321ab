/* A team's measurement of its link, by the choices that follow and the bytes that it takes. */
#include <tutti/explain.h>

#include "network.h"

enum { FLOATS = 1024 };

static bool takes_few_bytes(tutti_team_t *team)
{
    tutti_question_t question = {sizeof question, TUTTI_ALLREDUCE, TUTTI_FLOAT32,
                                 .bytes = FLOATS * sizeof(float)};
    tutti_explanation_t *explanation;

    EXPECT_OK(tutti_team_explain(team, &question, &explanation));

    double sent = tutti_explanation_verdict(explanation, 0)->bytes_sent;
    tutti_explanation_free(explanation);
    return sent <= 1.5 * FLOATS * sizeof(float);
}

static void descend_on_a_slow_link(int rank, int size, void *argument)
{
    float data[FLOATS] = {1};
    tutti_team_t *part, *shrunk;

    (void)argument;
    EXPECT(takes_few_bytes(tutti_world()));
    EXPECT_OK(tutti_team_split(tutti_world(), 0, -rank, &part));
    EXPECT(takes_few_bytes(part));
    EXPECT_OK(tutti_team_shrink(part, &shrunk));
    EXPECT(takes_few_bytes(shrunk));
    EXPECT_OK(tutti_allreduce(shrunk, data, data, FLOATS, TUTTI_FLOAT32, TUTTI_SUM));
    EXPECT(data[0] == (float)size);
    EXPECT_OK(tutti_team_destroy(shrunk));
    tutti_team_destroy(part);
}

NETWORK_TEST(learns_of_a_slow_link_once_for_all_its_teams)
{
    const hosts_t *hosts = hosts_make(4, AF_INET);

    hosts_shape(hosts, "10mbit");

    const outcome_t *ranks =
        run_world(4, descend_on_a_slow_link, .hosts = hosts, .placement = "0123",
                  .environment = STRINGS("TUTTI_LOG_LEVEL=info"));
    const char *measured = strstr(ranks[0].err, "is measured as TUTTI_LINK_RATE=10");

    EXPECT(measured && !strstr(measured + 1, "is measured as"));
    EXPECT(!strstr(ranks[3].err, "is measured as"));
}

static void slow_down(const char *interface)
{
    EXPECT_EXIT(run_command(STRINGS("tc", "qdisc", "add", "dev", interface, "root", "tbf", "rate",
                                    "10mbit", "burst", "16kb", "limit", "1mb")),
                0);
}

static void send_slowly(int rank, int size, void *slow_rank)
{
    (void)size;
    if (rank == *(int *)slow_rank)
        slow_down("eth0");
    ranks_meet();
    join_world();
    leave_world();
}

TEST(network_rate, is_that_of_the_slower_direction)
{
    for (int slow_rank = 0; slow_rank < 2; slow_rank++)
        EXPECT_CONTAINS(run_ranks(2, send_slowly, &slow_rank, .hosts = hosts_make(2, AF_INET),
                                  .placement = "01", .environment = STRINGS("TUTTI_LOG_LEVEL=info"))
                            ->err,
                        "is measured as TUTTI_LINK_RATE=10");
}

static bool is_slow_on(const char *interface, int rank, int size, tutti_id_t *id)
{
    tutti_question_t question = {sizeof question, TUTTI_BCAST, TUTTI_INT8, .bytes = 1000000};
    tutti_explanation_t *explanation;
    tutti_team_t *team;

    setenv("TUTTI_IFACE", interface, 1);
    ranks_meet();
    if (rank == 0)
        EXPECT_OK(tutti_id_create(id));
    ranks_meet();
    EXPECT_OK(tutti_team_create(NULL, id, rank, size, &team));
    EXPECT_OK(tutti_team_explain(team, &question, &explanation));

    double seconds = tutti_explanation_verdict(explanation, 0)->modelled_ns / 1e9;
    tutti_explanation_free(explanation);
    EXPECT_OK(tutti_team_destroy(team));
    return seconds > 0.05;
}

/* The link changes after the first team, so that a second measurement would show. */
static void make_teams_by_ids(int rank, int size, void *id)
{
    EXPECT(!is_slow_on("eth0", rank, size, id));
    slow_down("eth0");
    slow_down("eth1");
    EXPECT(!is_slow_on("eth0", rank, size, id));
    EXPECT(is_slow_on("eth1", rank, size, id));
}

TEST(network_rate, is_measured_again_only_on_another_network)
{
    const hosts_t *hosts = hosts_make(2, AF_INET);

    hosts_link(hosts, "eth1", 0, 1);
    hosts_configure(hosts, 0, "address add 10.9.0.1/24 dev eth1\n");
    hosts_configure(hosts, 1, "address add 10.9.0.2/24 dev eth1\n");
    run_ranks(2, make_teams_by_ids, scratch_shared(sizeof(tutti_id_t)), .hosts = hosts,
              .placement = "01");
}

static void expect_choice(int rank, int size, void *few_bytes)
{
    (void)rank, (void)size;
    EXPECT_EQUAL(takes_few_bytes(tutti_world()), few_bytes != NULL);
}

TEST(network_rate, is_not_measured_where_it_is_stated)
{
    const hosts_t *hosts = hosts_make(4, AF_INET);

    hosts_shape(hosts, "10mbit");
    run_world(4, expect_choice, .hosts = hosts, .placement = "0123",
              .environment = STRINGS("TUTTI_LINK_RATE=inf"));
    assert_in_range(hosts_traffic(hosts, 0).sent, 1, 128 << 10);
    run_world(4, expect_choice, .argument = "", .placement = "0123",
              .environment = STRINGS("TUTTI_LINK_RATE=100 Mbit/s"));
}
