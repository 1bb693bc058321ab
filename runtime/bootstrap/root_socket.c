/* Names, binds and finds the Unix socket beside rank 0's port. */
#include "bootstrap/root_socket.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"

/* Two jobs may have one port at two addresses. Ranks that differ in TUTTI_HOST_ID count as being on
 * two hosts. */
static address_t socket_beside(const rendezvous_t *rendezvous, const address_t *bound,
                               uint16_t port)
{
    const char *host_id = rendezvous->options->host_id ?: "";
    uint64_t hash = hash_bytes(0, host_id, strlen(host_id));
    char name[ADDRESS_NAME_MAX];

    if (bound)
        hash = hash_bytes(hash, bound->bytes, sizeof bound->bytes);
    snprintf(name, sizeof name, "tutti-port-%d-%" PRIx64, port, hash);
    return address_unix(name);
}

bool root_socket_listen(const rendezvous_t *rendezvous, const address_t *bound, uint16_t port,
                        listener_t *listener)
{
    address_t address = socket_beside(rendezvous, bound, port);

    return listener_bind(listener, &address, &rendezvous->auth);
}

static address_list_t own_addresses(const dial_t *dial)
{
    int count = dial->candidates.count > 0 ? 1 : dial->list.count;
    address_list_t own = {0};

    for (int i = 0; i < count; i++) {
        address_t address =
            dial->candidates.count > 0 ? candidates_get(&dial->candidates, i) : dial->list.items[i];

        if (address_is_own(&address))
            own.items[own.count++] = address;
    }
    return own;
}

/* ECONNREFUSED: there is none, as where the port is forwarded to another host. */
static bool dial_beside(const rendezvous_t *rendezvous, const address_t *reached, dial_t *dial,
                        stream_t *stream, int64_t deadline)
{
    for (int i = 0; i < 2; i++) {
        address_list_t list = {{socket_beside(rendezvous, i ? NULL : reached, reached->port)}, 1};

        dial_init_list(dial, &list, &rendezvous->auth, 0);
        if (dial_until(dial, stream, deadline))
            return true;
        if (errno != ECONNREFUSED)
            break;
    }
    return false;
}

/* A bare connection first shows that the port is taken, and at which address. */
bool root_socket_dial(const rendezvous_t *rendezvous, dial_t *dial, stream_t *stream,
                      int64_t deadline)
{
    address_list_t own = rendezvous->port_count > 0 ? own_addresses(dial) : (address_list_t){0};
    bool is_decisive = dial->candidates.count == 0 && own.count == dial->list.count;
    dial_t local;

    if (own.count == 0)
        return dial_until(dial, stream, deadline);
    dial_init_list(&local, &own, NULL, 0);
    local.connect_timeout = dial->connect_timeout;
    local.patience = dial->patience;

    bool is_open = dial_until(&local, stream, deadline);
    if (is_open) {
        stream_close(stream);
        is_open = dial_beside(rendezvous, &own.items[local.winner], &local, stream, deadline);
        is_decisive = is_open || errno != ECONNREFUSED;
    }
    if (!is_decisive)
        return dial_until(dial, stream, deadline);
    *dial = local;
    return is_open;
}

static bool name_holder(const address_t *address, holder_text_t *result)
{
    auth_t auth = auth_by_secret((secret_t){0});
    stream_t stream;

    auth.same_user_only = true;
    if (stream_connect(&stream, address, &auth, tutti_now()))
        stream_close(&stream);
    else if (errno == EUSERS)
        snprintf(result->text, sizeof result->text, "%s holds %s", user_text(stream.peer_user).text,
                 address_text(address).text);
    return result->text[0] != '\0';
}

address_list_t root_socket_names(const rendezvous_t *rendezvous, const address_list_t *found,
                                 int port_index)
{
    uint16_t port = (uint16_t)rendezvous->ports[port_index];
    address_list_t names = {{socket_beside(rendezvous, NULL, port)}, 1};

    for (int i = 0; i < found->count && names.count < ADDRESSES_MAX; i++)
        names.items[names.count++] = socket_beside(rendezvous, &found->items[i], port);
    return names;
}

holder_text_t root_socket_holder(const rendezvous_t *rendezvous, const address_list_t *found)
{
    holder_text_t result = {""};

    if (found->count > 0 && found->items[0].kind == ADDRESS_UNIX)
        name_holder(&found->items[0], &result);
    for (int port = 0; port < rendezvous->port_count; port++) {
        address_list_t names = root_socket_names(rendezvous, found, port);

        for (int i = 0; i < names.count; i++)
            if (name_holder(&names.items[i], &result))
                return result;
    }
    return result;
}
