/* Test hosts: network namespaces, each with an interface "eth0" that a veth joins to one bridge.
 * They have no names, and only descriptors hold them, so they vanish however the test ends.
 *
 *     const hosts_t *hosts = hosts_make(2, AF_INET);
 *     run_world(4, body, .hosts = hosts, .placement = "0110");
 *     EXPECT(hosts_traffic(hosts, 0).sent > ...);
 *
 * All but hosts_make also work inside a rank. */
#pragma once

#include <sys/socket.h>

#include "harness/harness.h"

enum { HOSTS_MAX = 10 };

/* `family` is AF_INET or AF_INET6. Skips the test where this process may not make them. */
const hosts_t *hosts_make(int count, int family);

const char *hosts_address(const hosts_t *hosts, int host); /* as in "10.0.0.1" or "[fd00::1]" */

/* Runs lines of `ip -batch` on a host. */
void hosts_configure(const hosts_t *hosts, int host, const char *lines);

/* Gives two hosts an interface of that name, up and with no address, and joins the two. Where they
 * are the same host, it leads nowhere. */
void hosts_link(const hosts_t *hosts, const char *name, int one, int other);

/* Moves this process there, with the host's own /sys. A job's ranks have done so already. */
void hosts_enter(const hosts_t *hosts, int host);

/* Bytes since the host was made, headers included: over its link, and over its loopback. */
typedef struct {
    uint64_t sent, received, looped;
} byte_counts_t;

byte_counts_t hosts_traffic(const hosts_t *hosts, int host);
byte_counts_t hosts_traffic_on(const hosts_t *hosts, int host, const char *interface);

/* Limits what each host sends to a rate in tc's words, such as "1gbit". */
void hosts_shape(const hosts_t *hosts, const char *rate);

/* From now on the host's packets vanish, both ways, and nobody is told. */
void hosts_cut(const hosts_t *hosts, int host);
