/* This host's IP addresses, and the order in which other hosts should try them. */
#pragma once

#include <net/if.h>

#include "base/array.h"
#include "net/address.h"

typedef struct {
    address_t address; /* with port 0 */
    unsigned char mask[16];
    char interface[IF_NAMESIZE];
    bool is_shared; /* its subnet may hold other hosts: no loopback, bridge or link-local one */
    int preference; /* higher is better */
} host_address_t;

typedef ARRAY(host_address_t) host_addresses_t;

/* Those on the interfaces that TUTTI_IFACE's value allows, best first: on an interface that it
 * names in full, then `met`, which may be NULL, then on the default route, then by merit. The list
 * is never empty, and the caller frees its items. */
tutti_status_t interfaces_list(const char *iface, const address_t *met, host_addresses_t *list);

/* All of them, in the kernel's order. It sets no error text, and gives none after a failure. */
host_addresses_t interfaces_peek(void);

/* The best that it has, or ADDRESS_NONE. */
address_t interface_address(const char *name);

/* TUTTI_ERR_CONFIG, listing the interfaces, if `iface` is set and allows none of them. */
tutti_status_t interfaces_check(const char *iface);

bool subnet_has(const host_address_t *own, const address_t *address);
