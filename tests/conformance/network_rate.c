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
