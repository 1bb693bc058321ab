/* tl/ucx over TCP listens at the address that it is given, and within TUTTI_PORT_RANGE. */
#include <netdb.h>

#include "harness/hosts.h"
#include "ucx_ends.h"

static tutti_tl_params_t at(const char *ip)
{
    tutti_tl_params_t params = {0};
    struct addrinfo *found;

    EXPECT_EQUAL(getaddrinfo(ip, NULL, &(struct addrinfo){.ai_flags = AI_NUMERICHOST}, &found), 0);
    memcpy(&params.address, found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);
    return params;
}

static void listen_at_each(int rank, int size, void *argument)
{
    end_t end;

    (void)rank, (void)size, (void)argument;
    EXPECT_EXIT(run_command(STRINGS("ip", "-batch", "-"),
                            .input = "address add 10.1.0.1/24 dev eth0\n"
                                     "address add 10.2.0.1/24 dev eth0 label eth0:two\n"
                                     "address add fd00::1/64 dev eth0 nodad\n"
                                     "address add fd01::1/64 dev eth0 nodad\n"
                                     "address add fe80::1/64 dev eth0 nodad\n"
                                     "address add 10.3.0.1/32 dev lo\n"
                                     "link add br0 up type bridge\n"
                                     "address add 10.4.0.1/24 dev br0\n"),
                0);
    for (const char *const *ip = STRINGS("10.0.0.1", "10.1.0.1", "10.2.0.1", "fd00::1", "fd01::1",
                                         "10.3.0.1", "10.4.0.1", "127.0.0.1");
         *ip; ip++) {
        tutti_tl_params_t params = at(*ip);
        address_t wanted = address_from_system((struct sockaddr *)&params.address, 0), bound;

        EXPECT_OK(open_ucx(&end, params, NULL));
        EXPECT_EQUAL(find_tcp_listeners(&bound), 1);
        EXPECT_THAT(address_same_ip(&bound, &wanted), "UCX does not listen at %s", *ip);
        end_close(&end, 0);
    }
    EXPECT_OK(open_ucx(&end, at("::1"), NULL));
    end_close(&end, 0);
    EXPECT_ERROR(open_ucx(&end, at("fe80::1%eth0"), NULL), TUTTI_ERR_UNSUPPORTED,
                 "link-local IPv6 address of eth0");
}

TEST(ucx, listens_at_any_address_of_any_interface)
{
    run_ranks(1, listen_at_each, .hosts = hosts_make(1, AF_INET), .placement = "0");
}

/* Each end has connected to itself, so the second round finds the ports in TIME_WAIT. */
static void use_up_the_range(int rank, int size, void *argument)
{
    const char *range = "port_range=31000-31001";
    end_t ends[3];
    address_t bound;

    (void)rank, (void)size, (void)argument;
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < 2; i++) {
            EXPECT_OK(open_ucx(&ends[i], at("10.0.0.1"), range));
            EXPECT_EQUAL(find_tcp_listeners(&bound), i + 1);
            EXPECT_EQUAL(bound.port, 31000 + i);
        }
        EXPECT_ERROR(open_ucx(&ends[2], at("10.0.0.1"), range), TUTTI_ERR_SYSTEM,
                     "TUTTI_PORT_RANGE=31000-31001 is used up");
        end_close(&ends[0], 0);
        end_close(&ends[1], 0);
    }
}

TEST(ucx, keeps_to_the_port_range_until_it_is_used_up)
{
    run_ranks(1, use_up_the_range, .hosts = hosts_make(1, AF_INET), .placement = "0",
              .environment = STRINGS("UCX_TCP_PORT_RANGE=40000-40100"));
}
