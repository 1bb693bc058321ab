/* Which addresses a host offers, listens on and dials, each test in a network of its own. */
#include <errno.h>
#include <unistd.h>

#include "harness/hosts.h"
#include "listening.h"
#include "net/ip/dial.h"
#include "net/ip/ports.h"

static address_t ip(const char *text)
{
    address_list_t list;

    EXPECT_OK(address_resolve(text, "a test's", &list));
    return list.items[0];
}

static const char *offered(const char *iface, const char *met)
{
    address_t address = met ? ip(met) : (address_t){0};
    candidates_t candidates;

    EXPECT_OK(candidates_of_host(iface, &address, &candidates));
    return scratch_text("%s", candidates_text(&candidates).text);
}

static void run_on(const hosts_t *hosts, int processes, rank_fn body, void *argument)
{
    run_ranks(processes, body, argument, .hosts = hosts,
              .placement = scratch_text("%0*d", processes, 0));
}

/* ---- Offering ---- */

static void expect_offers(int rank, int size, void *hosts)
{
    (void)rank, (void)size;
    EXPECT_TEXT(offered(NULL, NULL), "10.2.0.1:0, 10.0.0.1:0, 10.10.0.1:0, 10.1.0.1:0, "
                                     "[fd01::1]:0, 172.17.0.1:0, 169.254.3.1:0");
    EXPECT_CONTAINS(offered(NULL, "169.254.3.1"), "169.254.3.1:0, 10.2.0.1:0, ");
    EXPECT_TEXT(offered("eth1", "10.10.0.1"), "10.1.0.1:0, [fd01::1]:0, 10.10.0.1:0");
    EXPECT_TEXT(offered("=eth1", "fd01::1"), "[fd01::1]:0, 10.1.0.1:0");
    EXPECT_TEXT(offered("^eth,docker,bmc", "10.0.0.1"), "10.2.0.1:0");

    char *seconds = "";
    for (int i = 2; i < 22; i++)
        seconds = scratch_text("%saddress add 10.2.0.%d/24 dev wan\n", seconds, i + 100);
    hosts_configure(hosts, 0, scratch_text("%saddress add 10.3.0.1/24 dev eth1\n", seconds));
    EXPECT_TEXT(offered(NULL, NULL),
                "10.2.0.1:0, 10.2.0.102:0, 10.2.0.103:0, 10.0.0.1:0, 10.10.0.1:0, 10.1.0.1:0, "
                "10.3.0.1:0, [fd01::1]:0, 172.17.0.1:0, 169.254.3.1:0");
}

TEST(candidates, start_with_the_route_and_end_with_bridges_and_link_local_ones)
{
    const hosts_t *hosts = hosts_make(1, AF_INET);

    for (const char *const *name = STRINGS("bmc", "docker0", "eth10", "eth1", "wan"); *name; name++)
        hosts_link(hosts, *name, 0, 0);
    hosts_configure(hosts, 0,
                    "address add 169.254.3.1/16 dev bmc\naddress add 172.17.0.1/16 dev docker0\n"
                    "address add 10.10.0.1/24 dev eth10\naddress add 10.1.0.1/24 dev eth1\n"
                    "address add fd01::1/64 dev eth1 nodad\naddress add 10.2.0.1/24 dev wan\n"
                    "route add default via 10.2.0.9\n");
    run_on(hosts, 1, expect_offers, (void *)hosts);
}

static void tell_own_from_others(int rank, int size, void *unused)
{
    (void)rank, (void)size, (void)unused;
    EXPECT_EXIT(
        run_command(STRINGS("sh", "-c", "cd /proc/sys/net && echo 1 | tee ipv?/ip_nonlocal_bind")),
        0);
    for (const char *const *own = STRINGS("10.0.0.1", "10.0.0.7", "fd00::7", "127.0.1.1"); *own;
         own++)
        EXPECT_THAT(address_is_own((address_t[]){ip(*own)}), "%s is this host's", *own);
    for (const char *const *other = STRINGS("10.0.0.2", "10.0.0.255", "10.7.0.1", "fd00::2");
         *other; other++)
        EXPECT_THAT(!address_is_own((address_t[]){ip(*other)}), "%s is another's", *other);
}

TEST(address, is_the_hosts_own_also_as_the_second_on_its_subnet)
{
    const hosts_t *hosts = hosts_make(1, AF_INET6);

    hosts_configure(hosts, 0,
                    "address add 10.0.0.1/24 dev eth0\naddress add 10.0.0.7/24 dev eth0\n"
                    "address add fd00::7/64 dev eth0 nodad\n");
    run_on(hosts, 1, tell_own_from_others, NULL);
}

/* ---- Listening ---- */

enum { RACERS = 12, FIRST_PORT = 31000 };

static bool accepts(const char *host, uint16_t port)
{
    address_t address = ip(host);
    stream_t stream;

    address.port = port;
    bool connected = stream_connect(&stream, &address, NULL, deadline_after(PATIENT));
    stream_close(&stream);
    return connected;
}

static tutti_status_t listen_in_range(listener_t *listener, const char *iface, uint16_t *port)
{
    candidates_t candidates;

    EXPECT_OK(candidates_of_host(iface, NULL, &candidates));

    tutti_status_t status = candidates_listen(
        listener, &candidates, (port_range_t){FIRST_PORT, FIRST_PORT + RACERS - 1}, NULL);
    *port = candidates.port;
    return status;
}

/* The listening end closes first, so that the next round finds the ports in TIME_WAIT. */
static void race_for_ports(int rank, int size, void *unused)
{
    (void)rank, (void)size, (void)unused;
    for (int round = 0; round < 6; round++) {
        const char *iface = round % 2 ? "eth0" : NULL;
        listener_t listener = {0}, another = {0};
        address_t address = ip("10.0.0.1");
        stream_t client;
        uint16_t again;

        ranks_meet();
        EXPECT_OK(listen_in_range(&listener, iface, &address.port));
        EXPECT(address.port >= FIRST_PORT && address.port < FIRST_PORT + RACERS);
        EXPECT_OK(listen_in_range(&listener, iface, &again));
        EXPECT_EQUAL(again, address.port);
        EXPECT(stream_connect(&client, &address, NULL, deadline_after(PATIENT)));
        close(accept(listener.sockets[0], NULL, NULL));
        stream_close(&client);
        EXPECT(accepts("fd00::1", address.port));
        EXPECT_EQUAL(accepts("127.0.0.1", address.port), !iface);
        ranks_meet();
        EXPECT_ERROR(listen_in_range(&another, iface, &again), TUTTI_ERR_SYSTEM,
                     "TUTTI_PORT_RANGE=31000-31011 is used up");
        EXPECT_EQUAL(another.socket_count, 0);
        ranks_meet();
        listener_shutdown(&listener);
    }
}

TEST(ports, go_one_to_each_process_that_races_for_them_until_they_are_used_up)
{
    const hosts_t *hosts = hosts_make(1, AF_INET);

    hosts_configure(hosts, 0, "address add fd00::1/64 dev eth0 nodad\n");
    run_on(hosts, RACERS, race_for_ports, NULL);
}

static void listen_again_and_again(int rank, int size, void *unused)
{
    listener_t listener = {0};
    uint16_t first, port;

    (void)rank, (void)size, (void)unused;
    EXPECT_OK(listen_in_range(&listener, "eth0", &first));
    for (int i = 0; i < 2 * RACERS; i++) {
        EXPECT_OK(listen_in_range(&listener, "^lo", &port));
        EXPECT_EQUAL(port, first);
    }
    EXPECT(accepts("10.1.0.1", first) && !accepts("127.0.0.1", first));
    listener_shutdown(&listener);
}

/* With no carrier, the check for a duplicate of an IPv6 address never ends. */
TEST(ports, stay_one_though_an_address_cannot_be_bound)
{
    const hosts_t *hosts = hosts_make(1, AF_INET);

    hosts_configure(
        hosts, 0,
        "link add unplugged up type veth peer name end\n"
        "address add 10.1.0.1/24 dev unplugged\naddress add fd01::1/64 dev unplugged\n");
    run_on(hosts, 1, listen_again_and_again, NULL);
}

static void take_all_ports(int rank, int size, void *unused)
{
    listener_t *listeners = scratch_memory(RACERS * sizeof *listeners);
    uint16_t port;

    (void)rank, (void)size, (void)unused;
    for (int i = 0; i < RACERS; i++) {
        EXPECT_OK(listen_in_range(&listeners[i], NULL, &port));
        EXPECT_EQUAL(port == FIRST_PORT, i == RACERS - 1);
        EXPECT_EQUAL(port > FIRST_PORT && port < FIRST_PORT + RACERS - ROOT_PORTS_IN_RANGE,
                     i < RACERS - ROOT_PORTS_IN_RANGE - 1);
    }
}

TEST(ports, that_a_root_may_want_are_taken_last)
{
    run_on(hosts_make(1, AF_INET), 1, take_all_ports, NULL);
}

/* ---- Dialling ---- */

/* To the dialler's own host, 127.0.0.x stands for any other, and nothing answers for 10.0.0.99. */
#define SILENT "10.0.0.99"

static candidates_t list_of(const char *const *hosts)
{
    candidates_t candidates = {.port = 7000};

    for (; *hosts; hosts++) {
        address_t address = ip(*hosts);

        EXPECT(candidates_add(&candidates, &address));
    }
    return candidates;
}

static test_listener_t *serve(const char *host)
{
    address_t address = ip(host);

    address.port = 7000;
    return serve_at(address);
}

/* Gives the round's error. `servers` ends with NULL. */
static int dial_with(dial_t *dial, const char *const *hosts, test_listener_t *const *servers)
{
    static auth_t auth;
    candidates_t candidates = list_of(hosts);
    int64_t deadline = deadline_after(PATIENT);
    stream_t stream = {0}, accepted = {0};
    int error;

    auth = auth_by_secret(secret);
    dial_init(dial, &candidates, &auth, PATIENT);
    dial->patience = 10 * MILLISECOND;
    while ((error = dial_progress(dial, &stream) ? 0 : errno) == EAGAIN) {
        for (test_listener_t *const *server = servers; *server; server++)
            if (accepted.state == STREAM_CLOSED)
                accepted = settle(*server);
        EXPECT(tutti_now() < deadline);
        sleep_until(deadline_after(MILLISECOND));
    }
    stream_close(&stream);
    stream_close(&accepted);
    return error;
}

static void pass_over_the_wrong_ones(int rank, int size, void *unused)
{
    const char *const *hosts =
        STRINGS("127.0.0.2", SILENT, "127.0.0.3", "10.77.0.1", "127.0.0.4", "127.0.0.5");
    test_listener_t *stranger = serve("127.0.0.2"), *mute = serve("127.0.0.4"),
                    *peer = serve("127.0.0.5"), *servers[] = {stranger, peer, NULL};
    int descriptors = count_descriptors();
    dial_t dial;

    (void)rank, (void)size, (void)unused;
    stranger->auth = auth_by_secret((secret_t){"another"});
    EXPECT_EQUAL(dial_with(&dial, hosts, servers), 0);
    EXPECT_TEXT(address_text(&dial.list.items[dial.winner]).text, "127.0.0.5:7000");
    EXPECT_EQUAL(dial.started, 6);
    EXPECT_EQUAL(count_descriptors(), descriptors);

    EXPECT_EQUAL(dial_with(&dial, hosts, servers), 0);
    EXPECT_EQUAL(dial.started, 1);
    listener_shutdown(&peer->listener);
    servers[1] = NULL;
    EXPECT_EQUAL(dial_with(&dial, hosts, servers), ECONNREFUSED);
    EXPECT_EQUAL(dial.started, 1);
    listener_shutdown(&stranger->listener);
    listener_shutdown(&mute->listener);
}

TEST(dial, passes_over_silence_and_strangers_once)
{
    run_on(hosts_make(1, AF_INET), 1, pass_over_the_wrong_ones, NULL);
}

/* It takes no notice until it has been dialled at both of its addresses. */
static void answer_late(int rank, int size, void *unused)
{
    test_listener_t *peer = serve("0.0.0.0");
    candidates_t candidates = list_of(STRINGS("127.0.0.2", "127.0.0.3"));
    int64_t deadline = deadline_after(PATIENT);
    stream_t stream, accepted[2] = {0};
    int count = 0;
    dial_t dial;

    (void)rank, (void)size, (void)unused;
    dial_init(&dial, &candidates, &peer->auth, PATIENT);
    for (bool is_late = true; !dial_progress(&dial, &stream);) {
        EXPECT(errno == EAGAIN && tutti_now() < deadline);
        is_late &= dial.streams[1].state != STREAM_HANDSHAKE;
        while (!is_late && count < 2 && (accepted[count] = settle(peer)).state == STREAM_OPEN)
            count++;
        sleep_until(deadline_after(MILLISECOND));
    }
    EXPECT_EQUAL(dial.winner, 0);
    EXPECT_EQUAL(count, 1);
    stream_close(&stream);
    stream_close(&accepted[0]);
    listener_shutdown(&peer->listener);
}

TEST(dial, leaves_a_busy_peer_with_one_stream_at_its_first_address)
{
    run_on(hosts_make(1, AF_INET), 1, answer_late, NULL);
}

static void fail_in_each_way(int rank, int size, void *unused)
{
    test_listener_t *none[] = {NULL};
    candidates_t elsewhere = list_of(STRINGS("10.77.0.1", "10.0.0.1", "127.0.0.1", "10.0.0.2"));
    address_list_t order;
    dial_t dial;

    (void)rank, (void)size, (void)unused;
    EXPECT_EQUAL(dial_with(&dial, STRINGS("127.0.0.2", SILENT), none), ECONNREFUSED);
    EXPECT_EQUAL(dial_with(&dial, STRINGS("10.77.0.1", "127.0.0.2"), none), ECONNREFUSED);
    EXPECT_EQUAL(dial_with(&dial, STRINGS(SILENT, "127.0.0.2"), none), ETIMEDOUT);
    EXPECT_TEXT(dial_text(&dial).text,
                "10.0.0.99:7000 (no answer), 127.0.0.2:7000 (Connection refused)");

    EXPECT_EQUAL(dial_with(&dial, STRINGS("10.8.0.1", "10.8.1.1"), none), EACCES);
    EXPECT(dial_met_silence(&dial) && dial.started == 2);

    elsewhere.network = 2;
    for (int met = 0; met < 2; met++) {
        elsewhere.flags = met ? CANDIDATES_MET : 0;
        candidates_order(&elsewhere, &order);
        EXPECT_EQUAL(order.count, 2);
        EXPECT_TEXT(address_text(&order.items[met]).text, "10.0.0.2:7000");
    }
}

TEST(dial, believes_only_the_likeliest_address_and_skips_its_own)
{
    const hosts_t *hosts = hosts_make(1, AF_INET);

    hosts_configure(hosts, 0, "route add prohibit 10.8.0.0/24\nroute add blackhole 10.8.1.0/24\n");
    run_on(hosts, 1, fail_in_each_way, NULL);
}
