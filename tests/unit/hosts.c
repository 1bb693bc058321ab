/* The test hosts do what the network tests rely on, as plain sockets see it. */
#include <netdb.h>
#include <poll.h>
#include <unistd.h>

#include "base/clock.h"
#include "harness/hosts.h"

enum { DATAGRAM = 1000 };

/* Each rank's datagram socket, connected to the other's. Rank 0 is on host 2, and rank 1 on 0. */
static int pair_up(const hosts_t *hosts, int rank)
{
    struct addrinfo hints = {.ai_socktype = SOCK_DGRAM, .ai_flags = AI_NUMERICHOST}, *found;
    char *peer = scratch_text("%s", hosts_address(hosts, rank == 0 ? 0 : 2));

    peer += *peer == '[';
    EXPECT_EQUAL(getaddrinfo(strsep(&peer, "]"), "9000", &hints, &found), 0);

    struct sockaddr_storage any = {.ss_family = (sa_family_t)found->ai_family};
    int end = socket(found->ai_family, SOCK_DGRAM, 0);

    ((struct sockaddr_in *)&any)->sin_port = htons(9000);
    EXPECT_EQUAL(bind(end, (struct sockaddr *)&any, found->ai_addrlen), 0);
    EXPECT_EQUAL(connect(end, found->ai_addr, found->ai_addrlen), 0);
    freeaddrinfo(found);
    ranks_meet();
    return end;
}

static void volley(int end, int count)
{
    char data[DATAGRAM] = {0};

    for (int i = 0; i < count; i++) {
        EXPECT_EQUAL(send(end, data, sizeof data, 0), sizeof data);
        EXPECT_EQUAL(recv(end, data, sizeof data, 0), sizeof data);
    }
}

static void talk_and_cut(int rank, int size, void *hosts)
{
    int end = pair_up(hosts, rank);

    (void)size;
    EXPECT_TEXT(getenv("TUTTI_HOST_ID"), rank == 0 ? "host2" : "host0");
    volley(end, 100);
    ranks_meet();
    if (rank == 0)
        hosts_cut(hosts, 0);
    ranks_meet();
    EXPECT_EQUAL(send(end, "", 1, 0), 1);
    EXPECT_EQUAL(poll(&(struct pollfd){end, POLLIN, 0}, 1, 100), 0);
}

static void count_and_cut(int family)
{
    const hosts_t *hosts = hosts_make(3, family);

    run_ranks(2, talk_and_cut, .argument = (void *)hosts, .hosts = hosts, .placement = "20");
    assert_in_range(hosts_traffic(hosts, 2).sent, 100 * DATAGRAM, 120 * DATAGRAM);
    assert_in_range(hosts_traffic(hosts, 0).received, 100 * DATAGRAM, 120 * DATAGRAM);
    assert_in_range(hosts_traffic(hosts, 1).received, 0, 10 * DATAGRAM);
    EXPECT_EQUAL(hosts_traffic(hosts, 0).looped, 0);
}

TEST(hosts, count_bytes_and_cut_a_link_in_ipv4)
{
    count_and_cut(AF_INET);
}

TEST(hosts, count_bytes_and_cut_a_link_in_ipv6)
{
    count_and_cut(AF_INET6);
}

/* Past the burst, 250 kB are left, which take 200 ms. A busy machine only makes it longer. */
static void talk_slowly(int rank, int size, void *hosts)
{
    int64_t start = tutti_now();

    (void)size;
    volley(pair_up(hosts, rank), 520);
    EXPECT(tutti_now() - start > 150 * MILLISECOND);
}

TEST(hosts, shape_a_link)
{
    const hosts_t *hosts = hosts_make(3, AF_INET);

    hosts_shape(hosts, "10mbit");
    run_ranks(2, talk_slowly, .argument = (void *)hosts, .hosts = hosts, .placement = "20");
}
