/* Makes the test hosts with iproute2, which runs in whichever namespace this thread is in. */
#include "hosts.h"

#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <unistd.h>

#include "base/clock.h"
#include "internal.h"

#define OWN_SPACE "/proc/thread-self/ns/net"

struct hosts {
    int count, family;
    int bridge, spaces[HOSTS_MAX]; /* namespaces */
};

static int held[4 * HOSTS_MAX], held_count;

void hosts_release(void)
{
    while (held_count > 0)
        close(held[--held_count]);
}

/* Returns the namespace that it left. */
static int visit(int space)
{
    int home = open(OWN_SPACE, O_RDONLY | O_CLOEXEC);

    EXPECT(home >= 0 && setns(space, CLONE_NEWNET) == 0);
    return home;
}

static void return_to(int home)
{
    EXPECT_EQUAL(setns(home, CLONE_NEWNET), 0);
    close(home);
}

static int make_space(void)
{
    EXPECT(held_count < (int)(sizeof held / sizeof *held));

    int home = open(OWN_SPACE, O_RDONLY | O_CLOEXEC);

    if (unshare(CLONE_NEWNET) != 0) {
        const char *reason = strerror(errno);

        close(home);
        test_skip("test hosts are network namespaces, which this user cannot make: %s", reason);
    }
    held[held_count] = open(OWN_SPACE, O_RDONLY | O_CLOEXEC);
    return_to(home);
    return held[held_count++];
}

static outcome_t run_batch(int space, const char *program, const char *lines)
{
    int home = visit(space);
    outcome_t outcome = run_command(STRINGS(program, "-batch", "-"), .input = lines);

    return_to(home);
    return outcome;
}

/* It fails where iproute2 is missing, or the kernel lacks veth, bridges, tbf or IPv6. */
static void set_up(int space, const char *program, const char *lines)
{
    outcome_t outcome = run_batch(space, program, lines);

    if (outcome.status != 0)
        test_skip("`%s` cannot set up the test hosts: %s", program, outcome.err);
}

/* The kernel notes a link's carrier a moment after it comes up. */
static void await_link(int space, const char *name)
{
    int home = visit(space), probe = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    int64_t deadline = deadline_after(DEFAULT_DEADLINE_SECONDS * SECOND);
    struct ifreq request = {0};

    return_to(home);
    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", name);
    while (ioctl(probe, SIOCGIFFLAGS, &request) == 0 && !(request.ifr_flags & IFF_RUNNING) &&
           tutti_now() < deadline)
        usleep(1000);
    close(probe);
    EXPECT_THAT(request.ifr_flags & IFF_RUNNING, "the link %s did not come up", name);
}

static void add_host(hosts_t *hosts, int host)
{
    int space = hosts->spaces[host] = make_space();

    set_up(hosts->bridge, "ip",
           scratch_text("link add port%d type veth peer name eth0 netns /proc/%d/fd/%d\n"
                        "link set port%d master hub up\n",
                        host, getpid(), space, host));
    set_up(space, "ip",
           scratch_text(hosts->family == AF_INET6 ? "address add fd00::%d/64 dev eth0 nodad\n%s"
                                                  : "address add 10.0.0.%d/24 dev eth0\n%s",
                        host + 1, "link set lo up\nlink set eth0 up\n"));
    await_link(space, "eth0");
    await_link(hosts->bridge, scratch_text("port%d", host));
}

const hosts_t *hosts_make(int count, int family)
{
    hosts_t *hosts = scratch_memory(sizeof *hosts);

    EXPECT(count <= HOSTS_MAX);
    *hosts = (hosts_t){count, family, .bridge = make_space()};
    set_up(hosts->bridge, "ip", "link add hub up type bridge mcast_snooping 0\n");
    for (int host = 0; host < count; host++)
        add_host(hosts, host);
    return hosts;
}

const char *hosts_address(const hosts_t *hosts, int host)
{
    return scratch_text(hosts->family == AF_INET6 ? "[fd00::%d]" : "10.0.0.%d", host + 1);
}

void hosts_configure(const hosts_t *hosts, int host, const char *lines)
{
    EXPECT_EXIT(run_batch(hosts->spaces[host], "ip", lines), 0);
}

/* Where both ends have the same index, the kernel takes up to a second to note the carrier. */
void hosts_link(const hosts_t *hosts, const char *name, int one, int other)
{
    static int index = 100;
    const char *far_name = one == other ? scratch_text("%d%s", one, name) : name;
    int far_space = one == other ? hosts->bridge : hosts->spaces[other];

    index += 2;
    hosts_configure(
        hosts, one,
        scratch_text(
            "link add %s up index %d type veth peer name %s index %d netns /proc/%d/fd/%d\n", name,
            index, far_name, index + 1, getpid(), far_space));
    EXPECT_EXIT(run_batch(far_space, "ip", scratch_text("link set %s up\n", far_name)), 0);
    await_link(hosts->spaces[one], name);
    await_link(far_space, far_name);
}

/* A sysfs shows the interfaces of whoever mounted it, and UCX looks for them there. */
void hosts_enter(const hosts_t *hosts, int host)
{
    EXPECT(host >= 0 && host < hosts->count);
    close(visit(hosts->spaces[host]));
    EXPECT_EQUAL(unshare(CLONE_NEWNS), 0);
    EXPECT_EQUAL(mount("none", "/", "none", MS_REC | MS_PRIVATE, NULL), 0);
    EXPECT_EQUAL(mount("sysfs", "/sys", "sysfs", MS_RDONLY, NULL), 0);
}

static uint64_t counter(const char *table, const char *interface, int column)
{
    char *next = strstr(table, interface);
    uint64_t value = 0;

    EXPECT(next);
    next += strlen(interface);
    for (int i = 0; i <= column; i++)
        value = strtoull(next, &next, 10);
    return value;
}

byte_counts_t hosts_traffic_on(const hosts_t *hosts, int host, const char *interface)
{
    enum { RECEIVED_BYTES = 0, SENT_BYTES = 8 };
    int home = visit(hosts->spaces[host]);
    const char *table = read_file("/proc/thread-self/net/dev");
    const char *heading = scratch_text(" %s:", interface);

    return_to(home);
    return (byte_counts_t){counter(table, heading, SENT_BYTES),
                           counter(table, heading, RECEIVED_BYTES),
                           counter(table, " lo:", SENT_BYTES)};
}

byte_counts_t hosts_traffic(const hosts_t *hosts, int host)
{
    return hosts_traffic_on(hosts, host, "eth0");
}

/* The burst holds a few of the 64 KiB packets that a veth takes, so that tbf need not cut them. */
void hosts_shape(const hosts_t *hosts, const char *rate)
{
    for (int host = 0; host < hosts->count; host++)
        set_up(
            hosts->spaces[host], "tc",
            scratch_text("qdisc replace dev eth0 root tbf rate %s burst 256kb limit 16mb\n", rate));
}

void hosts_cut(const hosts_t *hosts, int host)
{
    EXPECT_EXIT(run_batch(hosts->bridge, "ip", scratch_text("link set port%d nomaster\n", host)),
                0);
}
