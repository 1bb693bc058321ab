/* Addresses, and the door that keeps strangers out. */
#include <errno.h>
#include <unistd.h>

#include "bootstrap/derived.h"
#include "harness/harness.h"

static const secret_t secret = {"0123456789abcde"};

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
    bool anywhere = true;

    EXPECT_OK(address_resolve("localhost", 80, &list, &anywhere));
    EXPECT(!anywhere && address_is_loopback(&list.items[0]));
    EXPECT_OK(address_resolve("::1", 80, &list, &anywhere));
    EXPECT(!anywhere);
    EXPECT_TEXT(address_text(&list.items[0]).text, "[::1]:80");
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

static door_t *open_door(address_t *address)
{
    door_t *door;

    *address = address_unix("");
    EXPECT_OK(door_open(&secret, &(int){socket_listen(address)}, 1, &door));
    return door;
}

/* Lets the door do all that it can, and gives the connection that it admitted, or -1. */
static int settle(door_t *door)
{
    int fd = -1;

    while (fd < 0 && poll_until(&(struct pollfd){door_descriptor(door), POLLIN, 0}, 1, 0) > 0)
        EXPECT_OK(door_admit(door, &fd));
    return fd;
}

TEST(door, refuses_a_secret_that_differs_in_any_byte)
{
    address_t address;
    door_t *door = open_door(&address);

    for (size_t i = 0; i < sizeof secret.bytes; i++) {
        secret_t wrong = secret;
        int fd = socket_connect(&address, TUTTI_FOREVER);

        wrong.bytes[i] ^= 1;
        EXPECT(door_present(fd, &wrong, TUTTI_FOREVER));
        EXPECT_EQUAL(settle(door), -1);
        EXPECT(!door_read_answer(fd, TUTTI_FOREVER) && errno == EKEYREJECTED);
        close(fd);
    }
    EXPECT_EQUAL(door_refusals(door), sizeof secret.bytes);
    door_close(door);
}

TEST(door, holds_few_strangers_and_admits_past_them)
{
    enum { STRANGERS = 3 * DOOR_CALLERS };
    int before = count_descriptors(), strangers[STRANGERS];
    address_t address;
    door_t *door = open_door(&address);
    int empty = count_descriptors();

    for (int i = 0; i < STRANGERS; i++) {
        strangers[i] = socket_connect(&address, TUTTI_FOREVER);
        EXPECT(socket_write(strangers[i], "GET /", i % 2 ? 5 : 0, TUTTI_FOREVER));
        EXPECT_EQUAL(settle(door), -1);
    }
    EXPECT_EQUAL(count_descriptors(), empty + STRANGERS + DOOR_CALLERS);
    int member = socket_connect(&address, TUTTI_FOREVER);

    EXPECT(door_present(member, &secret, TUTTI_FOREVER));
    int admitted = settle(door);

    EXPECT(admitted >= 0 && door_read_answer(member, TUTTI_FOREVER));
    close(admitted);
    EXPECT(!socket_write(member, "x", 1, TUTTI_FOREVER)); /* and there is no SIGPIPE */
    close(member);
    door_close(door);
    for (int i = 0; i < STRANGERS; i++)
        close(strangers[i]);
    EXPECT_EQUAL(count_descriptors(), before);
}
