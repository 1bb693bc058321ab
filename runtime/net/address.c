/* Addresses: their conversions, and the lookup of names. */
#include "net/address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <sys/un.h>

#include "base/array.h"
#include "base/limits.h"
#include "base/report.h"
#include "net/socket.h"

/* An abstract name follows a zero byte. */
#define UNIX_NAME_OFFSET (offsetof(struct sockaddr_un, sun_path) + 1)

address_t address_unix(const char *name)
{
    address_t address = {.kind = ADDRESS_UNIX};

    memcpy(address.bytes, name, strnlen(name, ADDRESS_NAME_MAX));
    return address;
}

bool address_is_loopback(const address_t *address)
{
    if (address->kind == ADDRESS_IPV6)
        return memcmp(address->bytes, &in6addr_loopback, sizeof in6addr_loopback) == 0;
    return address->kind == ADDRESS_IPV4 && address->bytes[0] == IN_LOOPBACKNET;
}

bool address_is_link_local(const address_t *address)
{
    if (address->kind == ADDRESS_IPV6)
        return address->bytes[0] == 0xfe && (address->bytes[1] & 0xc0) == 0x80;
    return address->kind == ADDRESS_IPV4 && address->bytes[0] == 169 && address->bytes[1] == 254;
}

bool address_same_ip(const address_t *one, const address_t *other)
{
    return one->kind == other->kind && memcmp(one->bytes, other->bytes, sizeof one->bytes) == 0;
}

/* The route to a host's own address can start at that address. A datagram socket shows the route,
 * and sends nothing. Unless it is bound, it starts at the first address of an IPv4 subnet. */
bool address_is_own(const address_t *address)
{
    struct sockaddr_storage system;
    address_t portless = *address;

    portless.port = 0;
    socklen_t length = address_to_system(&portless, &system);

    if (address_is_loopback(address))
        return true;
    int fd = socket(system.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return false;
    bool has_route =
        (address->kind == ADDRESS_IPV6 || bind(fd, (struct sockaddr *)&system, length) == 0) &&
        connect(fd, (struct sockaddr *)&system, length) == 0;
    address_t source = socket_address(fd);

    socket_discard(fd);
    return has_route && (address_is_loopback(&source) ||
                         memcmp(source.bytes, address->bytes, sizeof source.bytes) == 0);
}

address_text_t address_text(const address_t *address)
{
    address_text_t result = {"no address"};
    char host[INET6_ADDRSTRLEN];

    if (address->kind == ADDRESS_UNIX)
        snprintf(result.text, sizeof result.text, "@%.*s", ADDRESS_NAME_MAX, address->bytes);
    else if (address->kind == ADDRESS_IPV4 && inet_ntop(AF_INET, address->bytes, host, sizeof host))
        snprintf(result.text, sizeof result.text, "%s:%d", host, address->port);
    else if (address->kind == ADDRESS_IPV6 &&
             inet_ntop(AF_INET6, address->bytes, host, sizeof host))
        snprintf(result.text, sizeof result.text, "[%s]:%d", host, address->port);
    return result;
}

socklen_t address_to_system(const address_t *address, struct sockaddr_storage *system)
{
    memset(system, 0, sizeof *system);
    if (address->kind == ADDRESS_UNIX) {
        struct sockaddr_un local = {.sun_family = AF_UNIX};
        size_t length = strnlen((const char *)address->bytes, ADDRESS_NAME_MAX);

        memcpy(local.sun_path + 1, address->bytes, length);
        memcpy(system, &local, sizeof local);
        return length ? (socklen_t)(UNIX_NAME_OFFSET + length) : sizeof local.sun_family;
    }
    if (address->kind == ADDRESS_IPV4) {
        struct sockaddr_in four = {.sin_family = AF_INET, .sin_port = htons(address->port)};

        memcpy(&four.sin_addr, address->bytes, sizeof four.sin_addr);
        memcpy(system, &four, sizeof four);
        return sizeof four;
    }
    struct sockaddr_in6 six = {.sin6_family = AF_INET6,
                               .sin6_port = htons(address->port),
                               .sin6_scope_id = address->scope};

    memcpy(&six.sin6_addr, address->bytes, sizeof six.sin6_addr);
    memcpy(system, &six, sizeof six);
    return address->kind == ADDRESS_IPV6 ? sizeof six : 0;
}

address_t address_from_system(const struct sockaddr *system, socklen_t length)
{
    address_t address = {0};
    struct sockaddr_in four;
    struct sockaddr_in6 six;
    sa_family_t family;

    memcpy(&family, system, sizeof family);
    if (family == AF_UNIX && length > UNIX_NAME_OFFSET &&
        length <= UNIX_NAME_OFFSET + ADDRESS_NAME_MAX) {
        address.kind = ADDRESS_UNIX;
        memcpy(address.bytes, (const char *)system + UNIX_NAME_OFFSET, length - UNIX_NAME_OFFSET);
    } else if (family == AF_INET) {
        memcpy(&four, system, sizeof four);
        address = (address_t){.kind = ADDRESS_IPV4, .port = ntohs(four.sin_port)};
        memcpy(address.bytes, &four.sin_addr, sizeof four.sin_addr);
    } else if (family == AF_INET6) {
        memcpy(&six, system, sizeof six);

        size_t skipped = IN6_IS_ADDR_V4MAPPED(&six.sin6_addr) ? 12 : 0;
        address = (address_t){skipped ? ADDRESS_IPV4 : ADDRESS_IPV6, ntohs(six.sin6_port),
                              .scope = six.sin6_scope_id};
        memcpy(address.bytes, six.sin6_addr.s6_addr + skipped, sizeof six.sin6_addr - skipped);
    }
    return address;
}

bool address_split(const char *text, char *host, size_t host_bytes, int *port)
{
    const char *colon = strrchr(text, ':');
    char *end;

    if (!colon)
        return false;
    size_t length = (size_t)(colon - text);
    long number = strtol(colon + 1, &end, 10);

    if (length > 2 && text[0] == '[' && colon[-1] == ']') {
        text++;
        length -= 2;
    } else if (memchr(text, ':', length)) {
        return false;
    }
    if (*end || number < 1 || number > UINT16_MAX || length == 0 || length >= host_bytes)
        return false;
    memcpy(host, text, length);
    host[length] = '\0';
    *port = (int)number;
    return true;
}

typedef struct {
    const char *host, *role;
    struct addrinfo *found;
} lookup_t;

static tutti_status_t look_up(void *argument)
{
    enum { LOOKUPS = 3, LOOKUP_BYTES = 64 << 10 };
    lookup_t *lookup = argument;
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    void *volatile trial = malloc(LOOKUP_BYTES); /* the C library may crash without it */
    int error = EAI_AGAIN;

    if (!trial)
        return tutti_fail_errno(ENOMEM, "cannot look up \"%s\", %s", lookup->host, lookup->role);
    free(trial);
    for (int i = 0;
         i < LOOKUPS && (error == EAI_AGAIN || error == EAI_SYSTEM || error == EAI_MEMORY); i++) {
        errno = 0;
        error = getaddrinfo(lookup->host, NULL, &hints, &lookup->found);
        if (error != 0 && errno == ENOMEM) /* a name service may call that "not found" */
            error = EAI_MEMORY;
    }
    if (error == EAI_MEMORY || (error == EAI_SYSTEM && tutti_is_shortage(errno))) {
        error = error == EAI_MEMORY ? ENOMEM : errno;
        return tutti_fail_errno(error, "cannot look up \"%s\", %s", lookup->host, lookup->role);
    }
    if (error != 0)
        return tutti_fail(TUTTI_ERR_CONFIG, "cannot look up \"%s\", %s: %s", lookup->host,
                          lookup->role,
                          error == EAI_SYSTEM ? strerror(errno) : gai_strerror(error));
    return TUTTI_OK;
}

/* A rank that has run out must still find the root, to say so. */
tutti_status_t address_resolve(const char *host, const char *role, address_list_t *list)
{
    lookup_t lookup = {host, role, NULL};
    struct in_addr four;

    if (inet_pton(AF_INET, host, &four) == 1) { /* getaddrinfo would need memory even for that */
        *list = (address_list_t){{{.kind = ADDRESS_IPV4}}, 1};
        memcpy(list->items[0].bytes, &four, sizeof four);
        return TUTTI_OK;
    }

    TRY(with_free_descriptors(look_up, &lookup, NULL, 0));
    list->count = 0;
    for (struct addrinfo *at = lookup.found; at && list->count < ADDRESSES_MAX; at = at->ai_next)
        list->items[list->count++] = address_from_system(at->ai_addr, at->ai_addrlen);
    freeaddrinfo(lookup.found);
    return TUTTI_OK;
}

bool address_is_name(const char *host)
{
    struct in_addr four;

    return !inet_aton(host, &four) && !strchr(host, ':') && strcasecmp(host, "localhost") != 0;
}
