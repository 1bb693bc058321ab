/* Where a socket listens, as plain bytes that can travel to other ranks. */
#pragma once

#include <sys/socket.h>
#include <tutti/component.h>

typedef enum { ADDRESS_NONE, ADDRESS_UNIX, ADDRESS_IPV4, ADDRESS_IPV6 } address_kind_t;

enum { ADDRESS_NAME_MAX = 56, ADDRESSES_MAX = 16 };

/* Unused bytes are zero, so memcmp compares two addresses. */
typedef struct {
    uint16_t kind, port;
    uint32_t scope;                        /* of a link-local IPv6 address */
    unsigned char bytes[ADDRESS_NAME_MAX]; /* an IP address, or an abstract Unix name */
} address_t;

typedef struct {
    address_t items[ADDRESSES_MAX];
    int count;
} address_list_t;

typedef struct {
    char text[80];
} address_text_t;

/* A name past ADDRESS_NAME_MAX is cut. Listening on "" lets the kernel choose a name. */
address_t address_unix(const char *name);

bool address_is_loopback(const address_t *address);
bool address_is_own(const address_t *address); /* an IP address of this network namespace */
bool address_is_link_local(const address_t *address);
bool address_same_ip(const address_t *one, const address_t *other); /* whatever port and scope */
address_text_t address_text(const address_t *address);

/* The length is 0 for an address of no known kind. A v4-mapped address comes back as IPv4. */
socklen_t address_to_system(const address_t *address, struct sockaddr_storage *system);
address_t address_from_system(const struct sockaddr *system, socklen_t length);

/* Looks up a host, which an error calls by its `role`. TUTTI_ERR_CONFIG: it is not known now. */
tutti_status_t address_resolve(const char *host, const char *role, address_list_t *list);

/* Whether `host` may mean another address later, or on another host: a name may mean 127.0.1.1 here
 * alone. A number or "localhost" may not. */
bool address_is_name(const char *host);

/* Splits "host:port" or "[v6]:port". */
bool address_split(const char *text, char *host, size_t host_bytes, int *port);
