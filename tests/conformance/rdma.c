/* The order of transports, and the port that each rank takes, on made-up hosts and transports. */
#include <tutti/channel.h>
#include <tutti/explain.h>
#include <tutti/inspect.h>
#include <unistd.h>

#include "harness/devices.h"
#include "harness/exercise.h"
#include "mocks/hca/hca.h"
#include "rdma_sysfs.h"
#include "team/team.h"

#define BOTH_NAMED "TUTTI_TLS=self,shm,hca1,hca2"

typedef struct {
    const char *name;
    const char *placement; /* NULL: "01" */
    const char *ports;     /* for each host how many it has, or "e" for one on Ethernet */
    const char *settings[3];
    const char *on_host_1; /* one more */
    const char *taken[5];  /* by each rank, or one for all */
    const char *warning;   /* NULL: silence. Else rank 0 gives it once, and so may each host */
    const char *error;     /* with tl/tcp left out */
} scenario_t;

static const scenario_t scenarios[] = {
    {"takes_rdma_with_no_setting", .ports = "11", .taken = {"hca1 mlx5_0:1"}},
    {"takes_tcp_without_rdma", .ports = "00", .taken = {"tcp"}},
    {"tries_all_rdma_before_tcp", .ports = "11", .on_host_1 = "HCA_REFUSES=hca1",
     .taken = {"hca2 mlx5_0:1"}},
    {"tries_all_rdma_before_tcp_when_named", .ports = "11",
     .settings = {BOTH_NAMED, "HCA_REFUSES=hca1", "TUTTI_TL_HCA1_SCORE=80"},
     .taken = {"hca2 mlx5_0:1"}},
    {"runs_a_named_one_without_rdma", .ports = "00", .settings = {BOTH_NAMED}, .taken = {"hca1 "}},
    {"runs_a_named_one_without_rdma_on_all_or_none", .ports = "10", .settings = {BOTH_NAMED},
     .taken = {"hca1 "},
     .warning = "rank 1: it has no RDMA port to use), so that it admits anyone"},
    {"prefers_its_own_tcp_to_a_named_ones", .ports = "00", .settings = {BOTH_NAMED ",tcp"},
     .taken = {"tcp"}},
    {"obeys_a_score_on_rdma", .ports = "11", .settings = {"TUTTI_TL_HCA2_SCORE=60"},
     .taken = {"hca2 mlx5_0:1"}},
    {"obeys_a_score_without_rdma", .ports = "00",
     .settings = {BOTH_NAMED ",tcp", "TUTTI_TL_HCA2_SCORE=60"}, .taken = {"hca2 "}},
    {"obeys_a_score_that_puts_tcp_first", .ports = "11", .settings = {"TUTTI_TL_TCP_SCORE=60"},
     .taken = {"tcp"}},
    {"says_why_it_needs_a_name", .ports = "00", .error = "tl/hca1 runs only if TUTTI_TLS names it"},
    {"says_why_it_took_no_rdma", .ports = "11", .settings = {"HCA_REFUSES=hca1,hca2"},
     .error = "RDMA was passed over (tl/hca1: rank 0: on mlx5_0:1, it was built without verbs"},
    {"takes_tcp_where_the_real_libraries_find_no_device", .ports = "11",
     .settings = {"TUTTI_TLS", "TUTTI_COMPONENT_PATH"}, .taken = {"tcp"},
     .warning = "takes tl/tcp without RDMA"},
    {"takes_tcp_where_a_host_has_no_rdma", "0012", "110", .taken = {"tcp"},
     .warning = "rank 3: it has no RDMA port"},
    {"takes_tcp_where_no_transport_starts", .ports = "11", .on_host_1 = "HCA_REFUSES=hca1,hca2",
     .taken = {"tcp"}, .warning = "on mlx5_0:1, it was built without verbs"},
    {"takes_tcp_on_unlike_fabrics", .ports = "11", .on_host_1 = "HCA_FABRIC=1", .taken = {"tcp"},
     .warning = "ranks 0 and 1 are on unlike fabrics"},
    {"takes_tcp_on_unlike_link_layers", .ports = "1e", .taken = {"tcp"},
     .warning = "link layer is \"InfiniBand\", and rank 1's \"Ethernet\""},
    {"keeps_rdma_where_a_rank_is_slow", .ports = "11", .settings = {"TUTTI_LINK_TIMEOUT=2s"},
     .on_host_1 = "HCA_STALLS=700", .taken = {"hca1 mlx5_0:1"}},
    {"takes_tcp_on_fabrics_that_only_look_alike",
     "0120",
     "111",
     {"TUTTI_LINK_TIMEOUT=2s", "TUTTI_TL_HCA2_SCORE=0"},
     "HCA_ISLAND=1",
     {"tcp"},
     .warning = "no answer came"},
    {"takes_tcp_where_the_filter_lists_no_port", .ports = "11",
     .settings = {"TUTTI_RDMA_DEVICES=mlx4"}, .taken = {"tcp"},
     .warning = "RDMA ports are: mlx5_0:1"},
    {"is_silent_where_no_port_is_wanted", .ports = "11", .settings = {"TUTTI_RDMA_DEVICES=^all"},
     .taken = {"tcp"}},
    {"is_silent_where_no_rdma_transport_is_wanted", .ports = "11",
     .settings = {"TUTTI_TLS=self,shm,tcp", "TUTTI_RDMA_DEVICES=mlx4"}, .taken = {"tcp"}},
    {"leaves_tutti_iface_to_sockets", .ports = "11", .settings = {"TUTTI_IFACE=lo"},
     .taken = {"hca1 mlx5_0:1"}},
    {"takes_turns_at_equal_ports", "0011", "22",
     .taken = {"hca1 mlx5_0:1", "hca1 mlx5_1:1", "hca1 mlx5_0:1", "hca1 mlx5_1:1"}},
    {"takes_the_next_port_where_one_does_not_open", .ports = "22",
     .settings = {"HCA_REFUSES=mlx5_0:1"}, .taken = {"hca1 mlx5_1:1"}},
    {"takes_one_rail_where_rails_are_apart",
     "0011",
     "22",
     {"HCA_RAILS=y"},
     .taken = {"hca1 mlx5_0:1"},
     .warning = "do not reach each other"},
    {"takes_the_next_rail_where_one_leads_nowhere", "0011", "22",
     .on_host_1 = "HCA_UNPLUGGED=mlx5_0:1", .taken = {"hca1 mlx5_1:1"},
     .warning = "do not reach each other"},
};

/* The real libraries would take long to find that the ports are made up. */
static void leave_out_libraries_and(const char *other)
{
    setenv("TUTTI_TLS",
           scratch_text("^%s%s%s", other, access(MODULE_DIR "/lazy_tl_ofi.so", F_OK) ? "" : ",ofi",
                        access(MODULE_DIR "/lazy_tl_ucx.so", F_OK) ? "" : ",ucx"),
           1);
}

static void use_mocks(void)
{
    require_sysfs();
    setenv("TUTTI_COMPONENT_PATH", BUILD_DIR "/tests/mocks/hca/.libs", 1);
    leave_out_libraries_and("");
}

static void enter_host(int ports)
{
    sysfs_enter();
    for (int port = 0; port < ports; port++)
        sysfs_add_port(scratch_text("mlx5_%d", port));
}

static const char *network_of(const tutti_team_t *team)
{
    const route_table_t *table = &team_of(team)->info.routes;
    const route_t *route = &table->routes[table->count - 1];

    return route->tl->drives_rdma ? scratch_text("%s %s", route->tl->component.name,
                                                 ((const hca_t *)route->context)->own.port)
                                  : route->tl->component.name;
}

static void play(int rank, int size, void *argument)
{
    const scenario_t *scenario = argument;
    int host = (scenario->placement ?: "01")[rank] - '0';
    tutti_team_t *again;

    (void)size;
    enter_host(scenario->ports[host] == 'e' ? 0 : scenario->ports[host] - '0');
    if (scenario->ports[host] == 'e')
        sysfs_add_port("mlx5_0", .roce = "eth0");
    if (host == 1 && scenario->on_host_1)
        putenv(scratch_text("%s", scenario->on_host_1));
    if (scenario->error) {
        leave_out_libraries_and("tcp");
        EXPECT_ERROR(tutti_init(NULL), TUTTI_ERR_CONFIG, scenario->error);
        return;
    }
    join_world();
    EXPECT_TEXT(network_of(tutti_world()), scenario->taken[scenario->taken[1] ? rank : 0]);
    exercise_all(tutti_world(), 3);
    if (scenario->warning) {
        unsetenv("HCA_ISLAND"); /* a later team that tried those ports again would take them */
        EXPECT_OK(tutti_team_split(tutti_world(), 0, -rank, &again));
        EXPECT_TEXT(network_of(again), network_of(tutti_world()));
        EXPECT_OK(tutti_team_destroy(again));
    }
    leave_world();
}

static void run_scenario(const void *argument)
{
    const scenario_t *scenario = argument;
    const char *placement = scenario->placement ?: "01";
    int size = (int)strlen(placement);

    use_mocks();

    const outcome_t *ranks =
        run_ranks(size, play, .argument = (void *)scenario, .placement = placement,
                  .environment =
                      STRINGS(scenario->settings[0], scenario->settings[1], scenario->settings[2]));
    for (int rank = 0; rank < size; rank++) {
        bool may_warn = scenario->warning &&
                        strchr(placement, placement[rank]) == placement + rank &&
                        scenario->ports[placement[rank] - '0'] != '0';

        if (!may_warn) {
            EXPECT_TEXT(ranks[rank].err, "");
        } else if (rank == 0 || *ranks[rank].err) {
            EXPECT_CONTAINS(ranks[rank].err, scenario->warning);
            EXPECT_TEXT(strchr(ranks[rank].err, '\n'), "\n");
        }
    }
}

TEST_GENERATOR(add_scenarios)
{
    for (size_t i = 0; i < COUNT_OF(scenarios); i++)
        test_add(run_scenario, &scenarios[i], "rdma.%s", scenarios[i].name);
}

static void expect_no_library(int rank, int size, void *argument)
{
    (void)rank, (void)size, (void)argument;
    enter_host(0);
    execl(BUILD_DIR "/tests/conformance/witness", "witness", NULL);
    FAIL("cannot run the witness");
}

TEST(rdma, a_host_without_it_loads_none_of_its_libraries)
{
    use_mocks();

    const char *loaded =
        run_ranks(2, expect_no_library, .placement = "01",
                  .environment = STRINGS("TUTTI_TLS", "ASAN_OPTIONS=intercept_tls_get_addr=0"))
            ->out;
    EXPECT_CONTAINS(loaded, "tl_tcp.so");
    for (const char *const *part = STRINGS("tl_hca", "libucp", "libfabric"); *part; part++)
        EXPECT_THAT(!strstr(loaded, *part), "%s", loaded);
}

/* The machine's ranks alternate between two nodes, of two ports each. */
static void split_by_place(int rank, int size, void *argument)
{
    const char *wanted = scratch_text("hca1 mlx5_%d:1", rank % 2 * 2 + rank / 2);
    tutti_team_t *pair;

    (void)size, (void)argument;
    sysfs_enter();
    sysfs_add_nodes(rank % 2 * 8);
    for (int port = 0; port < 4; port++)
        sysfs_add_port(scratch_text("mlx5_%d", port),
                       .pci = scratch_text("pci0000:00/0000:00:0%d.0", port), .node = port / 2 * 8);
    join_world();
    EXPECT_TEXT(network_of(tutti_world()), wanted);
    EXPECT_OK(tutti_team_split(tutti_world(), rank / 2, rank, &pair));
    EXPECT_TEXT(network_of(pair), wanted);
    EXPECT_OK(tutti_team_destroy(pair));
    leave_world();
}

TEST(rdma, ranks_share_out_the_ports_of_their_node_and_keep_them_in_a_split)
{
    use_mocks();
    run_ranks(4, split_by_place, .placement = "0101");
}

static void join_with_a_gpu(int rank, int size, void *argument)
{
    const vendor_t *vendor = argument;
    int gpu = 1 - rank;
    tutti_config_t config = {sizeof config, .memory = vendor->memory, .device = gpu};

    (void)size;
    sysfs_enter();
    for (int i = 0; i < 2; i++) {
        sysfs_add_port(scratch_text("mlx5_%d", i),
                       .pci = scratch_text("pci0000:00/0000:00:0%d.0/0000:1%d:00.0", i, i));
        sysfs_add_function(
            scratch_text("pci0000:00/0000:00:0%d.0/0000:%x:00.0", i, STAND_IN_FIRST_BUS + i), 0);
    }
    vendor->use(gpu);
    EXPECT_OK(tutti_init(&config));
    EXPECT_TEXT(network_of(tutti_world()), scratch_text("hca1 mlx5_%d:1", gpu));
    leave_world();
}

DEVICE_TEST(rdma, a_rank_takes_the_port_beside_its_gpu)
{
    require_stand_in(vendor);
    use_mocks();
    run_ranks(2, join_with_a_gpu, .argument = (void *)vendor, .placement = "01");
}

/* ---- Networks, and what the tools say ---- */

static const char *open_network(void)
{
    tutti_network_t *network;

    if (tutti_network_open(NULL, &network) != TUTTI_OK)
        return tutti_last_error();

    const tutti_network_device_t *device = tutti_network_device(network, 0);
    const char *text = scratch_text("%s", device->transport);
    for (int i = 0; (device = tutti_network_device(network, i)); i++)
        text = scratch_text("%s %s", text, device->name);
    tutti_network_close(network);
    return text;
}

static void open_networks(int rank, int size, void *argument)
{
    (void)rank, (void)size, (void)argument;
    setenv("TUTTI_IFACE", "lo", 1);
    enter_host(0);
    EXPECT_TEXT(open_network(), "tcp lo");
    enter_host(2);
    sysfs_add_port("irdma0", .rate = "10 Gb/sec", .roce = "eno1");
    EXPECT_TEXT(open_network(), "hca1 mlx5_0:1 mlx5_1:1");
    setenv("HCA_REFUSES", "mlx5_0:1,mlx5_1:1", 1);
    EXPECT_TEXT(open_network(), "hca1 irdma0:1");
    setenv("HCA_REFUSES", "hca1,hca2", 1);
    EXPECT_TEXT(open_network(), "tcp lo");
    leave_out_libraries_and("tcp");
    EXPECT_CONTAINS(open_network(), "tl/hca1 runs only if TUTTI_TLS names it");
    setenv("TUTTI_TLS", "hca1,hca2", 1);
    EXPECT_TEXT(open_network(), "hca1 lo");
    setenv("HCA_REFUSES", "hca1", 1);
    EXPECT_TEXT(open_network(), "hca2 mlx5_0:1 mlx5_1:1");
}

TEST(rdma, a_network_tries_them_in_the_same_order)
{
    use_mocks();
    EXPECT_CONTAINS(run_ranks(1, open_networks)->err, "this host takes tl/tcp without RDMA");
}

static double barrier_between_hosts_ns(void)
{
    tutti_question_t question = {sizeof question, .collective = TUTTI_BARRIER, .ranks = 2,
                                 .hosts = 2};
    tutti_explanation_t *explanation;

    EXPECT_OK(tutti_explain(NULL, &question, &explanation));

    double time = tutti_explanation_verdict(explanation, 0)->modelled_ns;
    tutti_explanation_free(explanation);
    return time;
}

static void keep_summary(const tutti_component_info_t *component, void *summary)
{
    if (component->name && strcmp(component->name, "hca1") == 0)
        *(char **)summary = scratch_text("%s", component->summary);
}

static void ask_the_tools(int rank, int size, void *argument)
{
    const char *summary = "";

    (void)rank, (void)size, (void)argument;
    enter_host(2);
    EXPECT_OK(tutti_inspect(NULL, keep_summary, NULL, &summary));
    EXPECT_TEXT(summary, "made-up RDMA; RDMA ports here: mlx5_0:1, mlx5_1:1");

    double over_rdma = barrier_between_hosts_ns();
    enter_host(0);
    EXPECT_OK(tutti_inspect(NULL, keep_summary, NULL, &summary));
    EXPECT_CONTAINS(summary, "runs only if TUTTI_TLS names it");

    double over_tcp = barrier_between_hosts_ns();
    setenv("TUTTI_TLS", "self,shm,hca1", 1);
    EXPECT(over_rdma < over_tcp && over_tcp < barrier_between_hosts_ns());
}

TEST(rdma, info_and_explain_follow_the_order)
{
    use_mocks();
    run_ranks(1, ask_the_tools);
}
