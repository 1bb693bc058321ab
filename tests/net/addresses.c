/* Addresses. */
#include <tutti/channel.h>
#include <tutti/tl.h>

#include "bootstrap/derived.h"
#include "harness/harness.h"
#include "loader/setup.h"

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

TEST(address, is_looked_up_again_only_for_a_name)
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
    candidates_t candidates;

    EXPECT_OK(candidates_of_host("lo", NULL, &candidates));
    EXPECT_TEXT(candidates_text(&candidates).text, "127.0.0.1:0");
    EXPECT_OK(interfaces_check(NULL));
    EXPECT_OK(interfaces_check("^nosuch0"));
    EXPECT_ERROR(interfaces_check("nosuch0"), TUTTI_ERR_CONFIG, "TUTTI_IFACE=nosuch0");
    EXPECT_CONTAINS(tutti_last_error(), ": lo");
}

TEST(address, that_is_v4_mapped_is_ipv4)
{
    address_list_t list;

    EXPECT_OK(address_resolve("::ffff:127.0.0.9", ROOT_ROLE, &list));
    EXPECT_TEXT(address_text(&list.items[0]).text, "127.0.0.9:0");
}

TEST(interface_filter, has_the_grammar_of_nccl)
{
    static const char *const names[] = {"eth1", "eth10", "eth1:2", "ib0", "docker0"};
    static const char *const cases[][2] = {
        {"eth", "+++--"},         {"eth1", "+++--"},          {"=eth1", "+-+--"},
        {"=eth1,ib", "+-+--"},    {"ib,=eth1", "+-++-"},      {"^docker,eth", "---+-"},
        {"^=eth1", "-+-++"},      {"^=eth1,docker", "-+-++"}, {" ^ = ETH1 ,\r\n", "-+-++"},
        {"\"IB, Doc\"", "---++"}, {"=eth1:2", "--+--"},       {"all", "+++++"},
        {"th", "-----"}};

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        setup_t *setup;

        setenv("TUTTI_IFACE", cases[i][0], 1);
        EXPECT_OK(setup_create(NULL, &setup));
        for (size_t name = 0; name < COUNT_OF(names); name++)
            EXPECT_THAT(tutti_interface_allows(setup_core(setup)->iface, names[name]) ==
                            (cases[i][1][name] == '+'),
                        "%s is wrong about %s", cases[i][0], names[name]);
        setup_release(setup);
    }
}

static void expect_range(const tutti_config_t *config, int first, int last)
{
    setup_t *setup;

    EXPECT_OK(setup_create(config, &setup));
    EXPECT_EQUAL(port_range_of(setup_core(setup)->port_range).first, first);
    EXPECT_EQUAL(port_range_of(setup_core(setup)->port_range).last, last);
    setup_release(setup);
}

TEST(port_range, is_read_as_people_type_it)
{
    static const char *const good[] = {"31000-31099",  " 31000 - 31099\r\n", "31000:31099",
                                       "31000\t31099", "\"31000..31099\"",   "31000\u201331099"};
    static const char *const bad[] = {"31099-31000", "0-10",       "1-65536", "31000-",
                                      "-31000",      "ports",      "1-2-3",   "31000,31099",
                                      "1-2,5-6",     "4294998296", "1e3"};
    const char *const wanted = "a first and a last port from 1 to 65535";
    setup_t *setup;

    for (size_t i = 0; i < COUNT_OF(good); i++) {
        setenv("TUTTI_PORT_RANGE", good[i], 1);
        expect_range(NULL, 31000, 31099);
    }
    setenv("TUTTI_PORT_RANGE", "65535", 1);
    expect_range(NULL, 65535, 65535);
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        setenv("TUTTI_PORT_RANGE", bad[i], 1);
        EXPECT_ERROR(setup_create(NULL, &setup), TUTTI_ERR_CONFIG, wanted);
    }
}

TEST(port_range, is_read_from_a_config_file)
{
    static const char *const good[] = {"port_range = 31000-31099", "PORT-RANGE: 31000:31099;\r\n",
                                       "port_range = \"31000 - 31099\"; # the firewall's"};
    tutti_config_t config = {.size = sizeof config};
    tutti_network_t *network;

    for (size_t i = 0; i < COUNT_OF(good); i++) {
        config.file = scratch_file("ports.conf", good[i]);
        expect_range(&config, 31000, 31099);
    }
    config.file = scratch_file("ports.conf", "\nport_range = 31099-31000");
    EXPECT_ERROR(tutti_network_open(&config, &network), TUTTI_ERR_CONFIG, "ports.conf line 2");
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
