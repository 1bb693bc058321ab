/* What the tests of networks as people have them share. Every host has eth0, at 10.0.0.N, and the
 * tests add the rest. */
#pragma once

#include <tutti/channel.h>

#include "harness/hosts.h"

enum { COUNT = 1 << 16, PAYLOAD = COUNT * sizeof(int32_t) };

/* In `lines`, each # is the host's number, from 1 on. */
void configure_all(const hosts_t *hosts, int count, const char *lines);

/* TCP between the hosts vanishes unless one of its ports is in RANGE. */
const hosts_t *make_firewalled(int count);
#define RANGE "TUTTI_PORT_RANGE=31000-31099"

/* Adds the test for each network transport. Its argument sets TUTTI_TLS. */
void add_over_networks(void (*test)(const void *), const char *name);

/* ---- For ranks. An id or ticket is in shared memory. ---- */

void sum(tutti_team_t *team);
void sum_in_parts(int rank, int size, void *unused);
tutti_status_t join_by_id(int rank, int size, tutti_id_t *id, tutti_team_t **team);
void sum_by_id(int rank, int size, void *id);

/* Rank 1 sends PAYLOAD bytes to rank 0, on a channel between the devices of that number. */
void send_on_device(tutti_network_t *network, int device, int rank, tutti_ticket_t *ticket);
void send_on_channel(int rank, int size, void *ticket);
