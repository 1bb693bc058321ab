/* What both sides of a rendezvous share, and how rank 0 gets its address. */
#include "bootstrap/rendezvous.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/report.h"
#include "bootstrap/root_socket.h"

tutti_status_t check_membership(tutti_status_t refusal, const char *rank_name, int rank,
                                const char *size_name, int size)
{
    if (size < 1 || size > TUTTI_MAX_TEAM_SIZE)
        return tutti_fail(refusal, "%s is %d, but a team has 1 to %d ranks", size_name, size,
                          TUTTI_MAX_TEAM_SIZE);
    if (rank < 0 || rank >= size)
        return tutti_fail(refusal, "%s is %d, but %s is %d, so ranks go from 0 to %d", rank_name,
                          rank, size_name, size, size - 1);
    return TUTTI_OK;
}

tutti_status_t exchange_alone(exchange_t **exchange)
{
    tree_t *tree = tree_create(0, 1, TUTTI_FOREVER);

    if (!tree)
        return out_of_memory();
    *exchange = &tree->exchange;
    return TUTTI_OK;
}

joiner_name_t joiner_name(const rendezvous_t *rendezvous)
{
    joiner_name_t name = {"this newcomer"};

    if (rendezvous->rank != NEWCOMER)
        snprintf(name.text, sizeof name.text, "rank %d", rendezvous->rank);
    return name;
}

hello_t rendezvous_hello(const rendezvous_t *rendezvous)
{
    hello_t hello = {.rank = rendezvous->rank,
                     .size = rendezvous->size,
                     .host = host_key(rendezvous->options->host_id),
                     .pid = getpid()};

    gethostname(hello.host_name, sizeof hello.host_name - 1);
    return hello;
}

/* The launcher listens only once a rank has exited, and tells each client which, and how. Until
 * then any user can take its name. */
tutti_status_t rendezvous_ask_launcher(const rendezvous_t *rendezvous)
{
    char text[128] = "";

    if (!rendezvous->launcher || rendezvous->launcher[0] != '@')
        return TUTTI_OK;
    address_t address = address_unix(rendezvous->launcher + 1);
    int64_t deadline = deadline_after(VERDICT_WAIT);
    auth_t auth = auth_by_user("");
    stream_t stream;

    if (!stream_connect(&stream, &address, &auth, deadline))
        return TUTTI_OK;
    stream_read_all(&stream, text, sizeof text - 1, deadline); /* to the end of the stream */
    stream_close(&stream);
    return text[0] ? tutti_fail(TUTTI_ERR_PEER_LOST, "%s before all ranks had joined", text)
                   : TUTTI_OK;
}

/* Rank 0 listens for a name on every interface, so it need not know what the name means. */
tutti_status_t rendezvous_look_up(const rendezvous_t *rendezvous, address_list_t *list)
{
    address_list_t found = {{{.kind = ADDRESS_IPV4, .bytes = {127, 0, 0, 1}}}, 1};

    if (rendezvous->rank != 0 || !rendezvous_has_name(rendezvous))
        TRY(address_resolve(rendezvous->host, ROOT_ROLE, &found));
    *list = found;
    return TUTTI_OK;
}

void rendezvous_init_dial(const rendezvous_t *rendezvous, const address_list_t *found,
                          int port_index, dial_t *dial)
{
    candidates_t candidates = rendezvous->candidates;
    address_list_t list = *found;

    if (rendezvous->port_count > 0) {
        candidates.port = (uint16_t)rendezvous->ports[port_index];
        for (int i = 0; i < list.count; i++)
            list.items[i].port = candidates.port;
    }
    if (candidates.count > 0)
        dial_init(dial, &candidates, &rendezvous->auth, 0);
    else
        dial_init_list(dial, &list, &rendezvous->auth, 0);
}

static address_text_t root_text(const rendezvous_t *rendezvous)
{
    address_text_t text = address_text(&rendezvous->addresses.items[0]);

    if (rendezvous->port_count > 0)
        snprintf(text.text, sizeof text.text, "port %d", rendezvous->ports[0]);
    return text;
}

/* It keeps errno. */
static void give_up_port(listener_t *listener)
{
    int error = errno;

    listener_close(listener);
    errno = error;
}

/* At the first of the host's addresses that is this host's. */
static bool listen_at_host(const rendezvous_t *rendezvous, uint16_t port, listener_t *listener)
{
    errno = EADDRNOTAVAIL;
    for (int i = 0; i < rendezvous->addresses.count && !rendezvous_has_name(rendezvous); i++) {
        address_t address = rendezvous->addresses.items[i];

        address.port = port;
        if (root_socket_listen(rendezvous, &address, port, listener) &&
            listener_bind(listener, &address, &rendezvous->auth))
            return true;
        give_up_port(listener);
        if (errno == EADDRINUSE || tutti_is_shortage(errno))
            break;
    }
    return false;
}

/* The others may know rank 0 by another address than it does, as a Service's, so it listens on
 * every interface. Only where TUTTI_IFACE is set, or another program has the port at another
 * address, does it keep to the root's own. */
static bool listen_on_port(const rendezvous_t *rendezvous, uint16_t port, listener_t *listener)
{
    const char *iface = rendezvous->options->iface;
    candidates_t candidates = rendezvous->candidates;

    if (iface && listen_at_host(rendezvous, port, listener)) {
        if (address_is_loopback(&rendezvous->addresses.items[0]) &&
            candidates_of_host(iface, NULL, &candidates) == TUTTI_OK) {
            candidates.port = port;
            candidates_bind(listener, &candidates, &rendezvous->auth);
        }
        return true;
    }
    candidates.port = port;
    if (root_socket_listen(rendezvous, NULL, port, listener) &&
        candidates_bind(listener, &candidates, &rendezvous->auth))
        return true;
    give_up_port(listener);

    int error = errno;
    if (error == EADDRINUSE && rendezvous->kind == ROOT_NAMED &&
        listen_at_host(rendezvous, port, listener))
        return true;
    errno = error;
    return false;
}

#define ROOT_CHOICES "TUTTI_ROOT or MASTER_PORT"

/* No joiner could tell this rank 0 from one that admits it, so both fail. */
static tutti_status_t refuse_second_root(const rendezvous_t *rendezvous, int port_index)
{
    job_difference_t difference;
    stream_t stream;
    dial_t dial;

    rendezvous_init_dial(rendezvous, &rendezvous->addresses, port_index, &dial);
    if (!rendezvous_dial(rendezvous, &dial, &stream, deadline_within(rendezvous, 3 * SECOND),
                         &difference))
        return TUTTI_OK;
    hello_t self = rendezvous_hello(rendezvous);

    tutti_set_error("two processes joined as rank 0, the second being pid %d on %s; give each "
                    "process its own rank, and each job its own " ROOT_CHOICES ", or TUTTI_JOB",
                    self.pid, self.host_name);
    rendezvous_send_failure(stream, TUTTI_ERR_CONFIG);
    return TUTTI_ERR_CONFIG;
}

/* At the first `count` derived ports. Those may be any program's, so only their Unix sockets are
 * asked. */
static tutti_status_t refuse_second_root_below(const rendezvous_t *rendezvous, int count)
{
    rendezvous_t local = *rendezvous;

    local.port_count = 0;
    for (int i = 0; i < count && rendezvous->kind == ROOT_DERIVED && rendezvous->name; i++) {
        local.addresses = root_socket_names(rendezvous, &rendezvous->addresses, i);
        TRY(refuse_second_root(&local, 0));
    }
    return TUTTI_OK;
}

static tutti_status_t blame_port_owner(const rendezvous_t *rendezvous)
{
    holder_text_t holder = root_socket_holder(rendezvous, &rendezvous->addresses);

    if (holder.text[0])
        return tutti_fail(TUTTI_ERR_CONFIG, "rank 0 cannot listen, since %s; choose another %s",
                          holder.text, ROOT_CHOICES);
    TRY(refuse_second_root(rendezvous, 0));
    return tutti_fail(TUTTI_ERR_CONFIG,
                      "rank 0 cannot listen on %s, which another job or program is using; choose "
                      "another " ROOT_CHOICES,
                      root_text(rendezvous).text);
}

int rendezvous_listen(const rendezvous_t *rendezvous, listener_t *listener)
{
    address_t address = rendezvous->addresses.items[0];

    if (rendezvous->port_count == 0)
        return listener_bind(listener, &address, &rendezvous->auth) ? 0 : -1;
    for (int i = 0; i < rendezvous->port_count; i++) {
        if (listen_on_port(rendezvous, (uint16_t)rendezvous->ports[i], listener))
            return i;
        if (tutti_is_shortage(errno))
            break;
    }
    return -1;
}

static tutti_status_t fail_to_listen(const rendezvous_t *rendezvous, int error)
{
    if (error == EADDRINUSE && rendezvous->kind == ROOT_NAMED)
        return blame_port_owner(rendezvous);
    if (tutti_is_shortage(error))
        return rendezvous_abort(rendezvous, tutti_fail_errno(error, "cannot open a socket"));
    if (rendezvous->kind == ROOT_DERIVED && rendezvous->options->ports.first > 0)
        return tutti_fail(TUTTI_ERR_CONFIG,
                          "rank 0 cannot listen: the last %d ports of TUTTI_PORT_RANGE=%d-%d are "
                          "used up (%s); widen the range, or set TUTTI_ROOT",
                          rendezvous->port_count, rendezvous->options->ports.first,
                          rendezvous->options->ports.last, strerror(error));
    return tutti_fail(TUTTI_ERR_CONFIG,
                      "rank 0 cannot listen on %s: %s; the root must be a free port on its host",
                      root_text(rendezvous).text, strerror(error));
}

/* Two that start together find no other at first, so the one with the later port looks again. One
 * that holds a port never waits for a later port's holder, who may be waiting for it. */
static tutti_status_t listen_and_run_root(const rendezvous_t *rendezvous, exchange_t **exchange)
{
    listener_t listener = {0};

    TRY(refuse_second_root_below(rendezvous, rendezvous->port_count));
    int port_index = rendezvous_listen(rendezvous, &listener);

    if (port_index < 0)
        return fail_to_listen(rendezvous, errno);
    tutti_status_t status = refuse_second_root_below(rendezvous, port_index);

    if (status == TUTTI_OK)
        return rendezvous_run_root(rendezvous, &listener, exchange);
    listener_shutdown(&listener);
    return status;
}

tutti_status_t rendezvous_run(const rendezvous_t *given, exchange_t **exchange)
{
    rendezvous_t rendezvous = *given;
    credentials_t credentials;

    if (given->size == 1)
        return given->failure != TUTTI_OK ? given->failure : exchange_alone(exchange);
    TRY(credentials_open(&credentials, &given->key, &given->scope, given->rank == 0));
    rendezvous.auth = credentials.auth;
    if (given->host) {
        tutti_status_t status = rendezvous_look_up(given, &rendezvous.addresses);

        if (status != TUTTI_OK && (status != TUTTI_ERR_CONFIG || !rendezvous_has_name(given) ||
                                   given->failure != TUTTI_OK))
            return status;
    }
    if (given->failure != TUTTI_OK)
        return rendezvous_abort(&rendezvous, given->failure);
    return given->rank == 0 ? listen_and_run_root(&rendezvous, exchange)
                            : rendezvous_join(&rendezvous, exchange);
}
