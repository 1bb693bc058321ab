/* What both sides of a rendezvous share, and how rank 0 gets its address. */
#include "bootstrap/rendezvous.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/report.h"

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

hello_t rendezvous_hello(const rendezvous_t *rendezvous)
{
    hello_t hello = {.rank = rendezvous->rank,
                     .size = rendezvous->size,
                     .host = host_key(rendezvous->options->host_id),
                     .pid = getpid()};

    gethostname(hello.host_name, sizeof hello.host_name - 1);
    return hello;
}

/* The launcher listens only once a rank has exited, and tells each client which, and how. */
tutti_status_t rendezvous_ask_launcher(const rendezvous_t *rendezvous)
{
    char text[128] = "";

    if (!rendezvous->launcher || rendezvous->launcher[0] != '@')
        return TUTTI_OK;
    address_t address = address_unix(rendezvous->launcher + 1);
    int64_t deadline = deadline_after(VERDICT_WAIT);
    stream_t stream;

    if (!stream_connect(&stream, &address, NULL, deadline))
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
    list->count = 0;
    for (int port = 0; port < rendezvous->port_count; port++) {
        for (int i = 0; i < found.count && i < ADDRESSES_MAX / rendezvous->port_count; i++) {
            list->items[list->count] = found.items[i];
            list->items[list->count++].port = (uint16_t)rendezvous->ports[port];
        }
    }
    return TUTTI_OK;
}

static address_text_t root_text(const rendezvous_t *rendezvous)
{
    address_text_t text = address_text(&rendezvous->addresses.items[0]);

    if (rendezvous_has_name(rendezvous))
        snprintf(text.text, sizeof text.text, "%.70s:%d", rendezvous->host, rendezvous->ports[0]);
    return text;
}

static bool listen_at(const rendezvous_t *rendezvous, address_t address, listener_t *listener)
{
    if (rendezvous_has_name(rendezvous)) {
        address = (address_t){.kind = ADDRESS_IPV6, .port = address.port};
        if (listener_bind(listener, &address, &rendezvous->auth))
            return true;
        if (errno == EADDRINUSE || tutti_is_shortage(errno))
            return false;
        address.kind = ADDRESS_IPV4;
    }
    return listener_bind(listener, &address, &rendezvous->auth);
}

/* If another rank 0 of this job holds the address, saying hello to it fails the job on all ranks,
 * with the reason. */
static tutti_status_t probe_port_owner(const rendezvous_t *rendezvous, exchange_t **exchange)
{
    join_options_t options = *rendezvous->options;
    rendezvous_t brief = *rendezvous;
    int64_t soon = deadline_after(3 * SECOND);

    if (options.deadline > soon)
        options.deadline = soon;
    brief.options = &options;
    tutti_status_t status = rendezvous_join(&brief, exchange);

    if (status == TUTTI_ERR_CONFIG && strstr(tutti_last_error(), "joined as rank 0"))
        return status;
    return tutti_fail(TUTTI_ERR_CONFIG,
                      "rank 0 cannot listen on %s, which another job or program is using; choose "
                      "another TUTTI_ROOT",
                      root_text(rendezvous).text);
}

bool rendezvous_listen(const rendezvous_t *rendezvous, listener_t *listener)
{
    for (int i = 0; i < rendezvous->addresses.count; i++) {
        if (listen_at(rendezvous, rendezvous->addresses.items[i], listener))
            return true;
        if (tutti_is_shortage(errno) || (errno == EADDRINUSE && rendezvous->kind == ROOT_NAMED))
            break;
    }
    return false;
}

static tutti_status_t listen_and_run_root(const rendezvous_t *rendezvous, exchange_t **exchange)
{
    listener_t listener = {0};

    if (rendezvous_listen(rendezvous, &listener))
        return rendezvous_run_root(rendezvous, &listener, exchange);

    int error = errno;
    if (error == EADDRINUSE && rendezvous->kind == ROOT_NAMED)
        return probe_port_owner(rendezvous, exchange);
    if (tutti_is_shortage(error))
        return rendezvous_abort(rendezvous, tutti_fail_errno(error, "cannot open a socket"));
    return tutti_fail(TUTTI_ERR_CONFIG,
                      "rank 0 cannot listen on %s: %s; the root must be a free port on its host",
                      root_text(rendezvous).text, strerror(error));
}

tutti_status_t rendezvous_run(const rendezvous_t *given, exchange_t **exchange)
{
    rendezvous_t rendezvous = *given;

    if (given->size == 1)
        return given->failure != TUTTI_OK ? given->failure : exchange_alone(exchange);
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
