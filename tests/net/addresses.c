/* Addresses. */
#include "bootstrap/derived.h"
#include "harness/harness.h"

TEST(address, splits_hosts_from_ports)
{
    static const char *const bad[] = {"node",   "node:", ":1",      "node:0", "node:65536",
                                      "::1:80", "[::1]", "node:8x", "node:-1"};
    char host[16];
    int port;

    EXPECT(address_split("node7:65535", host, sizeof host, &port));
    EXPECT_TEXT(host, "node7");
    EXPECT_EQUAL(port, 65535);
    EXPECT(address_split("[fd00::1]:80", host, sizeof host, &port));
    EXPECT_TEXT(host, "fd00::1");
    EXPECT(!address_split("a-name-past-the-room:80", host, sizeof host, &port));
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++)
        EXPECT_THAT(!address_split(bad[i], host, sizeof host, &port), "%s passed", bad[i]);
}

TEST(address, of_loopback_is_never_listened_for_anywhere)
{
    address_list_t list;

    EXPECT_OK(address_resolve("localhost", ROOT_ROLE, &list));
    EXPECT(!address_is_name("localhost") && address_is_loopback(&list.items[0]));
    EXPECT_OK(address_resolve("::1", ROOT_ROLE, &list));
    EXPECT(!address_is_name("::1") && !address_is_name("127.0.0.1") && address_is_name("node0"));
    EXPECT_TEXT(address_text(&list.items[0]).text, "[::1]:0");
}

TEST(address, follows_the_interface_filter)
{
    address_t address;

    EXPECT_OK(address_of_host("lo", &address));
    EXPECT_TEXT(address_text(&address).text, "127.0.0.1:0");
    EXPECT_OK(interfaces_check(NULL));
    EXPECT_OK(interfaces_check("^nosuch0"));
    EXPECT_ERROR(interfaces_check("nosuch0"), TUTTI_ERR_CONFIG, "TUTTI_IFACE=nosuch0");
    EXPECT_CONTAINS(tutti_last_error(), ": lo");
}

TEST(address, takes_the_first_of_a_slurm_host_list)
{
    static const char *const cases[][2] = {{"node", "node"},
                                           {"a1,b2", "a1"},
                                           {"gpu[003-005,9],login", "gpu003"},
                                           {"gpu[7,9]", "gpu7"},
                                           {"r[1-2]n[04-08]-ib,x", "r1n04-ib"}};
    char host[16];

    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        EXPECT(first_of_hostlist(cases[i][0], host, sizeof host));
        EXPECT_TEXT(host, cases[i][1]);
    }
    EXPECT(!first_of_hostlist("", host, sizeof host));
    EXPECT(!first_of_hostlist("gpu[1-", host, sizeof host));
    EXPECT(!first_of_hostlist("a-name-past-the-room", host, sizeof host));
}
