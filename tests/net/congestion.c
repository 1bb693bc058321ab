/* Which congestion control a connection gets, each test in a network of its own. */
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "harness/hosts.h"
#include "listening.h"
#include "net/ip/congestion.h"

static const char *congestion_of(int fd)
{
    char name[16] = "";

    if (getsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, name, &(socklen_t){sizeof name - 1}) != 0)
        return NULL;
    return scratch_text("%s", name);
}

/* A namespace may only default to one that the system allows every user. */
static const hosts_t *hosts_that_allow_bbr(int count)
{
    if (run_command(
            STRINGS("grep", "-qw", "bbr", "/proc/sys/net/ipv4/tcp_allowed_congestion_control"))
            .status != 0)
        test_skip("this kernel does not allow BBR");
    return hosts_make(count, AF_INET);
}

static void default_to(const char *name)
{
    const char *script = "echo $0 >/proc/sys/net/ipv4/tcp_congestion_control";

    EXPECT_EXIT(run_command(STRINGS("sh", "-c", script, name)), 0);
}

static void expect_no_bbr(int rank, int size, void *argument)
{
    int connections = 0;

    (void)rank, (void)size, (void)argument;
    default_to("bbr");
    join_world();
    EXPECT_OK(tutti_barrier(tutti_world()));
    for (int fd = 0; fd < 256; fd++) {
        const char *name = congestion_of(fd);

        connections += name != NULL;
        EXPECT_TEXT(name ?: "reno", "reno");
    }
    EXPECT(connections > 0);
    leave_world();
}

TEST(congestion, is_not_bbr_between_near_hosts)
{
    run_ranks(2, expect_no_bbr, .hosts = hosts_that_allow_bbr(2), .placement = "01");
}

/* The bucket holds the SYN but not its answer too, which so waits for some milliseconds. */
static void connect_slowly(int rank, int size, void *system)
{
    stream_t client;

    (void)rank, (void)size;
    default_to(system);
    EXPECT_EXIT(run_command(STRINGS(
                    "sh", "-c", "tc qdisc add dev lo root tbf rate 8kbit burst 100 limit 1000")),
                0);

    test_listener_t *server = serve_at(LOOPBACK);
    EXPECT(stream_connect(&client, &server->address, NULL, deadline_after(PATIENT)));
    congestion_fit_to_path(client.fd);
    EXPECT_TEXT(congestion_of(client.fd), system);
    stream_close(&client);
    listener_shutdown(&server->listener);
}

TEST(congestion, is_the_systems_on_a_long_path)
{
    run_ranks(1, connect_slowly, "bbr", .hosts = hosts_that_allow_bbr(1), .placement = "0");
    run_ranks(1, connect_slowly, "reno", .hosts = hosts_make(1, AF_INET), .placement = "0");
}
