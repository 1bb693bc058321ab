/* The receiving end of making a channel: listeners, and accepting from them. */
#include "channel/listener.h"

#include <sched.h>
#include <stdio.h>

#include "base/report.h"
#include "channel/channel.h"
#include "channel/progress.h"
#include "channel/ticket.h"
#include "net/handshake.h"
#include "net/service.h"

struct tutti_listener {
    LIST_ENTRY(tutti_listener) entry;
    tutti_network_t *network;
    uint64_t number;
    STAILQ_HEAD(, tutti_channel) backlog;
    const peer_connection_t *expected; /* it has announced a channel that has yet to come */
    int64_t accept_by;     /* 0 unless an accept has found nothing since the last that did */
    tutti_status_t status; /* for the next accept that finds nothing */
    char error[512];
};

static tutti_status_t listen_for_devices(tutti_network_t *network)
{
    const core_settings_t *settings = network_settings(network);

    for (int i = 0; i < network->device_count; i++) {
        address_t own = interface_address(network->devices[i].name);

        TRY(candidates_of_host(settings->iface, &own, &network->candidates[i]));
        TRY(candidates_listen(&network->listener, &network->candidates[i],
                              port_range_of(settings->port_range), &network->credentials.auth));
    }
    return TUTTI_OK;
}

/* Needs the lock. */
static tutti_status_t start_listening(tutti_network_t *network)
{
    secret_t nonce;

    listener_close(&network->listener); /* of an attempt that has failed */
    TRY(progress_start(network));
    TRY(secret_create(&nonce));
    TRY(ticket_open_credentials(network_settings(network), &nonce, &network->credentials));

    address_t local = ticket_local_address(&nonce);
    if (!listener_bind(&network->listener, &local, &network->credentials.auth))
        return tutti_fail_errno(errno, "cannot listen on a Unix socket");
    TRY(listen_for_devices(network));
    service_trigger(&network->accepting);
    return listener_start(&network->listener);
}

tutti_status_t tutti_listener_open(tutti_network_t *network, int device, tutti_ticket_t *ticket,
                                   tutti_listener_t **listener)
{
    ticket_fields_t fields = {.loopback_key = tutti_loopback_key(), .device = device};

    *listener = NULL;
    TRY(network_check_device(network, device));

    tutti_listener_t *made = calloc(1, sizeof *made);
    if (!made)
        return out_of_memory();
    made->network = network;
    STAILQ_INIT(&made->backlog);

    pthread_mutex_lock(&network->lock);
    tutti_status_t status = network->listener.started ? TUTTI_OK : start_listening(network);
    if (status == TUTTI_OK) {
        fields.candidates = network->candidates[device];
        fields.nonce = network->credentials.scope.nonce;
        fields.listener = made->number = ++network->last_listener;
        LIST_INSERT_HEAD(&network->listeners, made, entry);
    }
    pthread_mutex_unlock(&network->lock);
    if (status != TUTTI_OK) {
        free(made);
        return status;
    }
    fields.checksum = ticket_checksum(&fields);
    memcpy(ticket, &fields, sizeof *ticket);
    *listener = made;
    return TUTTI_OK;
}

/* Needs the lock. */
static tutti_listener_t *find_listener(const tutti_network_t *network, uint64_t number)
{
    tutti_listener_t *found = LIST_FIRST(&network->listeners);

    while (found && found->number != number)
        found = LIST_NEXT(found, entry);
    return found;
}

bool listeners_offer(tutti_channel_t *channel, uint64_t number)
{
    tutti_network_t *network = channel->connection->network;

    pthread_mutex_lock(&network->lock);

    tutti_listener_t *found = find_listener(network, number);
    if (found) {
        STAILQ_INSERT_TAIL(&found->backlog, channel, backlog_entry);
        found->expected = NULL;
        found->status = TUTTI_OK;
    }
    pthread_mutex_unlock(&network->lock);
    return found != NULL;
}

void listeners_expect(const peer_connection_t *connection, uint64_t number)
{
    pthread_mutex_lock(&connection->network->lock);

    tutti_listener_t *found = find_listener(connection->network, number);
    if (found)
        found->expected = connection;
    pthread_mutex_unlock(&connection->network->lock);
}

static void record_failure(tutti_listener_t *listener, tutti_status_t status)
{
    listener->expected = NULL;
    listener->status = status;
    snprintf(listener->error, sizeof listener->error, "%s", tutti_last_error());
}

void listeners_fail(tutti_network_t *network, uint64_t number, tutti_status_t status)
{
    pthread_mutex_lock(&network->lock);

    tutti_listener_t *found = find_listener(network, number);
    if (found)
        record_failure(found, status);
    pthread_mutex_unlock(&network->lock);
}

void listeners_fail_expecting(const peer_connection_t *connection, tutti_status_t status)
{
    tutti_network_t *network = connection->network;

    pthread_mutex_lock(&network->lock);
    for (tutti_listener_t *at = LIST_FIRST(&network->listeners); at; at = LIST_NEXT(at, entry))
        if (at->expected == connection)
            record_failure(at, status);
    pthread_mutex_unlock(&network->lock);
}

/* Needs the lock. A failure is given once, and the listener goes on. */
static tutti_status_t explain_absence(tutti_listener_t *listener)
{
    tutti_status_t status = listener->status;

    listener->status = TUTTI_OK;
    if (status != TUTTI_OK)
        return tutti_fail(status, "%s", listener->error);
    if (listener->accept_by == 0)
        listener->accept_by = deadline_after(network_settings(listener->network)->timeout);
    if (tutti_now() < listener->accept_by)
        return TUTTI_IN_PROGRESS;
    return tutti_fail(TUTTI_ERR_TIMEOUT,
                      "no peer has connected within TUTTI_TIMEOUT; if one has tried, " DIAL_HINT);
}

tutti_status_t tutti_listener_accept(tutti_listener_t *listener, tutti_channel_t **channel)
{
    pthread_mutex_lock(&listener->network->lock);
    if ((*channel = STAILQ_FIRST(&listener->backlog)))
        STAILQ_REMOVE_HEAD(&listener->backlog, backlog_entry);

    tutti_status_t status = *channel ? TUTTI_OK : explain_absence(listener);
    if (status != TUTTI_IN_PROGRESS)
        listener->accept_by = 0;
    pthread_mutex_unlock(&listener->network->lock);
    if (status == TUTTI_IN_PROGRESS)
        sched_yield(); /* the caller may be spinning on the service thread's core */
    return status;
}

void tutti_listener_close(tutti_listener_t *listener)
{
    tutti_channel_t *channel;

    if (!listener)
        return;
    pthread_mutex_lock(&listener->network->lock);
    LIST_REMOVE(listener, entry);
    pthread_mutex_unlock(&listener->network->lock);
    while ((channel = STAILQ_FIRST(&listener->backlog))) {
        STAILQ_REMOVE_HEAD(&listener->backlog, backlog_entry);
        tutti_channel_close(channel);
    }
    free(listener);
}
