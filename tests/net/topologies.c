/* The hosts and jobs that these tests share. */
#include "topologies.h"

#include <tutti/tl.h>
#include <unistd.h>

#include "harness/exercise.h"
#include "loader/setup.h"

void configure_all(const hosts_t *hosts, int count, const char *lines)
{
    for (int host = 0; host < count; host++) {
        char *text = scratch_text("%s", lines);

        for (char *at = text; (at = strchr(at, '#'));)
            *at = (char)('1' + host);
        hosts_configure(hosts, host, text);
    }
}

const hosts_t *make_firewalled(int count)
{
    const hosts_t *hosts = hosts_make(count, AF_INET);

    configure_all(hosts, count,
                  "neighbour add 10.0.0.99 lladdr 02:00:00:00:00:99 dev eth0\n"
                  "route add default via 10.0.0.99 table 9\n"
                  "rule add pref 10 ipproto tcp dport 31000-31099 lookup main\n"
                  "rule add pref 11 ipproto tcp sport 31000-31099 lookup main\n"
                  "rule add pref 20 ipproto tcp lookup 9\n");
    return hosts;
}

void add_over_networks(void (*test)(const void *), const char *name)
{
    static setup_t *setup;
    static char filters[8][64];
    const component_t *list = NULL;
    int count = 0;

    if (!setup)
        EXPECT_OK(setup_create(NULL, &setup));
    EXPECT_OK(setup_components(setup, TUTTI_KIND_TL, true, &list, &count));
    for (int i = 0; i < count && i < 8; i++) {
        const tutti_tl_t *tl = (const tutti_tl_t *)list[i].descriptor;

        snprintf(filters[i], sizeof filters[i], "TUTTI_TLS=self,shm,%s", tl->component.name);
        if (tl->devices)
            test_add(test, filters[i], "networks_%s.%s", tl->component.name, name);
    }
}

void sum(tutti_team_t *team)
{
    exercise(team, (exercise_t){TUTTI_ALLREDUCE, .count = COUNT});
}

void sum_in_parts(int rank, int size, void *unused)
{
    tutti_team_t *part;

    (void)size, (void)unused;
    sum(tutti_world());
    EXPECT_OK(tutti_team_split(tutti_world(), rank % 2, 0, &part));
    sum(part);
    EXPECT_OK(tutti_team_destroy(part));
}

tutti_status_t join_by_id(int rank, int size, tutti_id_t *id, tutti_team_t **team)
{
    if (rank == 0)
        EXPECT_OK(tutti_id_create(id));
    ranks_meet();
    return tutti_team_create(NULL, id, rank, size, team);
}

void sum_by_id(int rank, int size, void *id)
{
    tutti_team_t *team;

    EXPECT_OK(join_by_id(rank, size, id, &team));
    sum(team);
    EXPECT_OK(tutti_team_destroy(team));
}

static tutti_channel_t *open_channel(tutti_network_t *network, int device, int rank,
                                     tutti_ticket_t *ticket)
{
    tutti_listener_t *listener = NULL;
    tutti_channel_t *channel = NULL;
    tutti_status_t status;

    if (rank == 0)
        EXPECT_OK(tutti_listener_open(network, device, ticket, &listener));
    ranks_meet();
    if (rank == 1)
        EXPECT_OK(tutti_channel_connect(network, device, ticket, &channel));
    while ((status = listener ? tutti_listener_accept(listener, &channel)
                              : tutti_channel_ready(channel)) == TUTTI_IN_PROGRESS)
        usleep(1000);
    EXPECT_OK(status);
    tutti_listener_close(listener);
    return channel;
}

void send_on_device(tutti_network_t *network, int device, int rank, tutti_ticket_t *ticket)
{
    tutti_channel_t *channel = open_channel(network, device, rank, ticket);
    char *sent = memset(scratch_memory(PAYLOAD), 'a' + device, PAYLOAD);
    char *buffer = rank ? sent : scratch_memory(PAYLOAD);
    tutti_status_t status;
    size_t bytes;
    int slot;

    EXPECT_OK(tutti_channel_post(channel, buffer, PAYLOAD, NULL, &slot));
    while ((status = tutti_channel_test(channel, slot, &bytes)) == TUTTI_IN_PROGRESS)
        usleep(100);
    EXPECT_OK(status);
    EXPECT(bytes == PAYLOAD && memcmp(buffer, sent, PAYLOAD) == 0);
    ranks_meet();
    tutti_channel_close(channel);
}

void send_on_channel(int rank, int size, void *ticket)
{
    tutti_network_t *network;

    (void)size;
    EXPECT_OK(tutti_network_open(NULL, &network));
    send_on_device(network, 0, rank, ticket);
    tutti_network_close(network);
}
