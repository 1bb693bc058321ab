/* The gauge on simulated links, and what the cost model makes of a rate. */
#include <sys/param.h>

#include "base/clock.h"
#include "select/gauge.h"
#include "unit/selecting.h"

#define MBIT INT64_C(1000000)
#define GBIT INT64_C(1000000000)

typedef struct {
    double megabits, burst_bytes;
    double latency_ns;   /* of a round trip */
    double core_ns;      /* that the ends need for a byte; 0 takes that of TLS */
    double stall_share;  /* of the trips, in which an end loses its core for 3 ms */
    double hidden_share; /* of the trips, in which it does so while the message travels */
    double delay_share;  /* of the trips, which the network delays by 1 ms */
    unsigned short seed[3];

    double saved_bytes, spent_ns;
} simulated_link_t;

/* The link has the bytes that it has saved up at once, and saves while the ends work. */
static int64_t gauged(simulated_link_t *link)
{
    double byte_ns = 8e3 / link->megabits;
    gauge_t gauge = gauge_begin();

    link->saved_bytes = link->burst_bytes;
    link->spent_ns = 0;
    while (gauge.bytes > 0) {
        double bytes = (double)gauge.bytes, sent = 1.05 * bytes;
        double at_ends = (15000 + bytes * (link->core_ns ?: 0.8)) * (1 + erand48(link->seed) / 2);
        double between = link->latency_ns + (erand48(link->seed) < link->delay_share ? 1e6 : 0);

        EXPECT(gauge.bytes <= GAUGE_MOST_BYTES);
        between += MAX(sent - link->saved_bytes, 0) * byte_ns;
        at_ends += erand48(link->seed) < link->stall_share ? 3e6 : 0;
        if (link->hidden_share > 0 && erand48(link->seed) < link->hidden_share) {
            at_ends += 3e6;
            between = MAX(between - 3e6, 0);
        }
        link->saved_bytes =
            MIN(MAX(link->saved_bytes - sent, 0) + at_ends / byte_ns, link->burst_bytes);
        link->spent_ns += at_ends + between;
        gauge_take(&gauge, (int64_t)(at_ends + between), (int64_t)at_ends);
    }
    return gauge.rate;
}

static int count_gauged_as(int64_t rate, simulated_link_t link)
{
    int count = 0;

    for (int run = 0; run < 1000; run++)
        count += gauged(&link) == rate;
    return count;
}

TEST(link_rate, usual_links_have_one_class_each_and_take_under_5_ms)
{
    static const int64_t classes[][2] = {{100, 100 * MBIT},      {200, 100 * MBIT},
                                         {250, 100 * MBIT},      {500, GBIT},
                                         {1000, GBIT},           {2500, TUTTI_FOREVER},
                                         {10000, TUTTI_FOREVER}, {25000, TUTTI_FOREVER},
                                         {400000, TUTTI_FOREVER}};

    for (size_t i = 0; i < COUNT_OF(classes); i++)
        for (size_t burst = 0; burst <= 256 * KIB; burst += 32 * KIB) {
            simulated_link_t link = {(double)classes[i][0], (double)burst,
                                     .latency_ns = burst ? 0 : 50000};

            for (int run = 0; run < 100; run++) {
                int64_t rate = gauged(&link);

                EXPECT_THAT(rate == classes[i][1] && link.spent_ns < 5e6,
                            "%.0f Mbit/s with a burst of %zu gives %lld after %.0f ns",
                            link.megabits, burst, (long long)rate, link.spent_ns);
            }
        }
    EXPECT_EQUAL(count_gauged_as(10 * MBIT, (simulated_link_t){10, .burst_bytes = 256 * KIB}),
                 1000);
}

TEST(link_rate, a_slow_link_shows_through_latency_and_slow_cores)
{
    EXPECT_EQUAL(count_gauged_as(GBIT, (simulated_link_t){1000, .latency_ns = 200000}), 1000);
    EXPECT_EQUAL(count_gauged_as(GBIT, (simulated_link_t){1000, 256 * KIB, .core_ns = 2}), 1000);
}

TEST(link_rate, nothing_but_the_link_makes_it_slow)
{
    const simulated_link_t links[] = {{10000, .core_ns = 20},
                                      {10000, .stall_share = 0.2},
                                      {10000, .stall_share = 1},
                                      {10000, .latency_ns = 2e7},
                                      {10000, .latency_ns = 3e5, .hidden_share = 0.2},
                                      {10000, .latency_ns = 1e6, .hidden_share = 0.2},
                                      {10000, .delay_share = 0.01}};

    for (size_t i = 0; i < COUNT_OF(links); i++)
        EXPECT_EQUAL(count_gauged_as(TUTTI_FOREVER, links[i]), 1000);
}

TEST(link_rate, a_slow_link_shows_through_stalls)
{
    EXPECT_EQUAL(count_gauged_as(GBIT, (simulated_link_t){1000, 256 * KIB, .stall_share = 0.05}),
                 1000);
    EXPECT_EQUAL(
        count_gauged_as(100 * MBIT, (simulated_link_t){100, 256 * KIB, .stall_share = 0.05}), 1000);
}

TEST(link_rate, a_stall_in_every_trip_is_no_long_way)
{
    EXPECT_EQUAL(count_gauged_as(10 * MBIT, (simulated_link_t){10, 16 * KIB, .stall_share = 1}),
                 1000);
}

TEST(link_rate, a_slow_link_trades_rounds_for_bytes_sooner)
{
    const char *slow = "link_rate=100Mbit/s";

    EXPECT_CONTAINS(chosen(ALLREDUCE, 8 * KIB, .ranks = 8, .hosts = 8), "knomial");
    EXPECT_TEXT(chosen(ALLREDUCE, 8 * KIB, .ranks = 8, .hosts = 8, .setting = slow),
                "rabenseifner");
    EXPECT_CONTAINS(chosen(ALLREDUCE, 8, .ranks = 8, .hosts = 8, .setting = slow), "knomial");
    EXPECT_TEXT(chosen(ALLTOALL, 4 * KIB, .ranks = 16, .hosts = 16), "bruck");
    EXPECT(strcmp(chosen(ALLTOALL, 4 * KIB, .ranks = 16, .hosts = 16, .setting = slow), "bruck"));
}

TEST(link_rate, changes_nothing_on_one_host_or_where_the_transport_is_slower)
{
    for (size_t count = 1; count < 64 * MIB; count *= 8) {
        EXPECT_TEXT(chosen(ALLREDUCE, count, .setting = "link_rate=1m"), chosen(ALLREDUCE, count));
        EXPECT_TEXT(chosen(ALLREDUCE, count, .ranks = 8, .hosts = 8, .setting = "link_rate=inf"),
                    chosen(ALLREDUCE, count, .ranks = 8, .hosts = 8));
    }
}

static bool goes_by_leaders(size_t bytes, bool crowded)
{
    scenario_t scenario = {.hosts = 2, .crowded = crowded, .setting = "cls=basic,hier"};
    topology_t topology = topology_for(&scenario);
    setup_t *setup = setup_for(&scenario);
    selection_t *selection;
    const choice_t *choice;

    topology.remote = (link_cost_t){3000, 4000, 0.25, 512 * KIB, 2, .core_byte_ns = 0.8};
    EXPECT_OK(selection_create(setup, &topology, false, &selection));
    EXPECT_OK(selection_choose(
        selection,
        &(selected_call_t){TUTTI_ALLREDUCE, bytes, TUTTI_INT8, .memory = TUTTI_MEMORY_HOST},
        &choice));

    bool by_leaders = strstr(choice->candidate.name, "leader");
    selection_destroy(selection);
    setup_release(setup);
    return by_leaders;
}

TEST(link_rate, lanes_share_a_ciphers_work_only_where_ranks_have_cores_of_their_own)
{
    EXPECT(!goes_by_leaders(32 * KIB, false));
    EXPECT(goes_by_leaders(32 * KIB, true));
    EXPECT(!goes_by_leaders(MIB, true));
}
