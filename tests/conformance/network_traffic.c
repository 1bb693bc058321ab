/* Where the bytes go, by the test hosts' counters, and which sockets carry them. */
#include <netinet/in.h>
#include <unistd.h>

#include "network.h"
#include "team/team.h"

enum { BYTES = 4 << 20, MOST_DESCRIPTORS = 1024 };

static void send_from_0_to_1(int rank, int size, void *argument)
{
    void *data = scratch_memory(BYTES);

    (void)size, (void)argument;
    if (rank < 2)
        EXPECT_OK(rank == 0 ? tutti_send(tutti_world(), data, BYTES, TUTTI_UINT8, 1, 0)
                            : tutti_recv(tutti_world(), data, BYTES, TUTTI_UINT8, 0, 0));
    exercise_all(tutti_world(), 10);
}

#define UNMEASURED STRINGS("TUTTI_LINK_RATE=inf") /* so that only the program's bytes count */
#define EXPECT_LITTLE(bytes) assert_in_range(bytes, 0, BYTES / 20)
#define EXPECT_ALL(bytes) assert_in_range(bytes, BYTES, BYTES + BYTES / 2)

static void cross_the_link(int family)
{
    const hosts_t *hosts = hosts_make(3, family);

    expect_silence(run_world(4, send_from_0_to_1, .hosts = hosts, .placement = "2012",
                             .environment = UNMEASURED),
                   4);
    EXPECT_ALL(hosts_traffic(hosts, 2).sent);
    EXPECT_ALL(hosts_traffic(hosts, 0).received);
    EXPECT_LITTLE(hosts_traffic(hosts, 1).received);
    EXPECT_LITTLE(hosts_traffic(hosts, 2).looped);
}

NETWORK_TEST(crosses_the_link_between_hosts_in_ipv4)
{
    cross_the_link(AF_INET);
}

NETWORK_TEST(crosses_the_link_between_hosts_in_ipv6)
{
    cross_the_link(AF_INET6);
}

NETWORK_TEST(leaves_a_pair_on_one_host_to_shared_memory)
{
    const hosts_t *hosts = hosts_make(2, AF_INET);

    run_world(3, send_from_0_to_1, .hosts = hosts, .placement = "001", .environment = UNMEASURED);
    EXPECT_LITTLE(hosts_traffic(hosts, 0).sent);
    EXPECT_LITTLE(hosts_traffic(hosts, 0).looped);
}

static void send_as_two_hosts(int rank, int size, void *argument)
{
    setenv("TUTTI_HOST_ID", rank ? "left" : "right", 1);
    join_world();
    send_from_0_to_1(rank, size, argument);
    leave_world();
}

NETWORK_TEST(shares_no_memory_between_host_ids)
{
    const hosts_t *hosts = hosts_make(1, AF_INET);

    run_ranks(2, send_as_two_hosts, .hosts = hosts, .placement = "00");
    EXPECT_ALL(hosts_traffic(hosts, 0).looped);
}

static void stay_within_loopback(int rank, int size, void *argument)
{
    (void)rank, (void)size, (void)argument;
    setenv("TUTTI_IFACE", "lo", 1);
    EXPECT_ERROR(tutti_init(NULL), TUTTI_ERR_CONFIG, "has only a loopback address");
}

NETWORK_TEST(does_not_join_hosts_through_loopback)
{
    run_ranks(2, stay_within_loopback, .hosts = hosts_make(2, AF_INET), .placement = "01");
}

/* ---- Loopback ---- */

static size_t sent_to_self;
static tutti_tl_t real_tl;

static void count_send(void *context, tutti_transfer_t *transfer)
{
    if (transfer->peer == tutti_team_rank(tutti_world()))
        sent_to_self += transfer->bytes;
    real_tl.send(context, transfer);
}

/* No counter sees this, since a library may serve the rank itself without a socket. */
static void copy_by_loopback(int rank, int size, void *name)
{
    static tutti_tl_t spy;
    tutti_team_t *team = tutti_world();
    route_t *route = &team_of(team)->info.routes.routes[team_of(team)->target.route_of[rank]];

    (void)size;
    engine_lock(&team_of(team)->engine);
    spy = real_tl = *route->tl;
    spy.send = count_send;
    route->tl = &spy;
    engine_unlock(&team_of(team)->engine);
    EXPECT_TEXT(spy.component.name, name);
    exercise(team, (exercise_t){TUTTI_ALLGATHER, .count = BYTES / 16});
    EXPECT_EQUAL(sent_to_self, BYTES / 4);
}

NETWORK_TEST(takes_self_copies_by_loopback)
{
    run_world(3, copy_by_loopback, .argument = (void *)tl, .hosts = hosts_make(2, AF_INET),
              .placement = "010",
              .environment = STRINGS("TUTTI_SELF_COPY=loopback", "TUTTI_TUNE=allgather:@ring"));
}

/* ---- Connections ---- */

static int count_connections(void)
{
    int count = 0;

    for (int descriptor = 0; descriptor < MOST_DESCRIPTORS; descriptor++) {
        struct sockaddr_storage peer = {0};
        socklen_t length = sizeof peer;

        count += getpeername(descriptor, (struct sockaddr *)&peer, &length) == 0 &&
                 peer.ss_family == AF_INET;
    }
    return count;
}

/* Two neighbours that connect at once may end up with a connection each way. */
static void count_ring_then_mesh(int rank, int size, void *argument)
{
    int before = count_connections();

    (void)rank, (void)argument;
    ranks_meet();
    exercise(tutti_world(), (exercise_t){TUTTI_ALLGATHER, .count = 10});
    assert_in_range(count_connections() - before, 2, 4);
    ranks_meet();
    exercise(tutti_world(), (exercise_t){TUTTI_ALLTOALL, .count = 10});
    EXPECT(count_connections() - before >= size - 1);
    ranks_meet();
}

NETWORK_TEST(connects_only_to_the_peers_of_its_plans)
{
    run_world(7, count_ring_then_mesh, .placement = "0123456",
              .environment = STRINGS("TUTTI_TUNE=allgather:@ring#alltoall:@direct"));
}
