/* What all of a process's communicators share: the log, the network, and connections under way. */
#include "plugin.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tutti/fork.h>

typedef struct attempt {
    struct attempt *next;
    int device;
    tutti_ticket_t ticket;
    tutti_channel_t *channel;
} connect_attempt_t;

_Static_assert(sizeof(tutti_ticket_t) <= NCCL_HANDLE_BYTES, "a handle holds a ticket");

static _Atomic nccl_logger_fn nccl_log;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static tutti_network_t *the_network;
static int references;
static connect_attempt_t *attempts;

TUTTI_FORK_HOOK(plugin, TUTTI_FORK_CALLER, .lock = &lock)

/* ---- The log ---- */

static void forward(tutti_log_level_t level, const char *text)
{
    nccl_logger_fn logger = nccl_log;

    if (logger)
        logger(level <= TUTTI_LOG_WARN ? NCCL_LOG_WARN : NCCL_LOG_INFO,
               NCCL_TOPIC_INIT | NCCL_TOPIC_NET, "tutti", 0, "NET/Tutti: %s", text);
}

void plugin_log(const char *format, ...)
{
    char text[256];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    forward(TUTTI_LOG_INFO, text);
}

static nccl_result_t result_of(tutti_status_t status)
{
    switch (status) {
    case TUTTI_OK:
    case TUTTI_IN_PROGRESS:
        return NCCL_SUCCESS;
    case TUTTI_ERR_INVALID:
        return NCCL_INVALID_ARGUMENT;
    case TUTTI_ERR_UNSUPPORTED:
    case TUTTI_ERR_STATE:
    case TUTTI_ERR_CONFIG:
    case TUTTI_ERR_MISMATCH:
        return NCCL_INVALID_USAGE;
    case TUTTI_ERR_PEER_LOST:
    case TUTTI_ERR_TIMEOUT:
    case TUTTI_ERR_ABORTED:
        return NCCL_REMOTE_ERROR;
    default:
        return NCCL_SYSTEM_ERROR;
    }
}

nccl_result_t report(const char *call, tutti_status_t status)
{
    if (status < TUTTI_OK) {
        tutti_set_error("%s: %s", call, tutti_last_error());
        forward(TUTTI_LOG_ERROR, tutti_last_error());
    }
    return result_of(status);
}

/* A bad argument is no failure of the comm, and is logged each time. */
nccl_result_t report_once(tutti_status_t *logged, const char *call, tutti_status_t status)
{
    if (status >= TUTTI_OK || status == *logged)
        return result_of(status);
    if (status != TUTTI_ERR_INVALID)
        *logged = status;
    return report(call, status);
}

/* ---- The network ---- */

static void announce_devices(void)
{
    const tutti_network_device_t *device;

    for (int i = 0; (device = tutti_network_device(the_network, i)); i++)
        plugin_log("Tutti %s: device %d is %s, through tl/%s", tutti_version(), i, device->name,
                   device->transport);
}

nccl_result_t plugin_init(nccl_logger_fn logger)
{
    tutti_status_t status = TUTTI_OK;

    pthread_mutex_lock(&lock);
    if (logger) {
        nccl_log = logger;
        tutti_set_log_sink(forward);
    }
    if (!the_network && (status = tutti_network_open(NULL, &the_network)) == TUTTI_OK)
        announce_devices();
    if (status == TUTTI_OK)
        references++;
    else
        tutti_set_log_sink(NULL);
    pthread_mutex_unlock(&lock);
    return report("init", status);
}

static tutti_status_t refuse_uninitialized(void)
{
    return tutti_fail(TUTTI_ERR_STATE, "the plugin's init has not been called, or has failed");
}

tutti_status_t plugin_retain(tutti_network_t **network)
{
    pthread_mutex_lock(&lock);
    *network = the_network;
    references += the_network != NULL;
    pthread_mutex_unlock(&lock);
    return *network ? TUTTI_OK : refuse_uninitialized();
}

/* NCCL does not say when it gives up on connecting, so such attempts last until here. */
void plugin_release(void)
{
    pthread_mutex_lock(&lock);
    if (references > 0 && --references == 0) {
        for (connect_attempt_t *attempt; (attempt = attempts); free(attempt)) {
            attempts = attempt->next;
            tutti_channel_close(attempt->channel);
        }
        tutti_network_close(the_network);
        the_network = NULL;
        tutti_set_log_sink(NULL);
    }
    pthread_mutex_unlock(&lock);
}

nccl_result_t plugin_devices(int *count)
{
    tutti_network_t *network;
    tutti_status_t status = plugin_retain(&network);

    *count = 0;
    if (status != TUTTI_OK)
        return report("devices", status);
    while (tutti_network_device(network, *count))
        ++*count;
    plugin_release();
    return NCCL_SUCCESS;
}

tutti_status_t plugin_device(int index, const tutti_network_device_t **device)
{
    tutti_network_t *network;
    tutti_status_t status = plugin_retain(&network);

    if (status != TUTTI_OK)
        return status;
    *device = tutti_network_device(network, index);
    plugin_release();
    return *device ? TUTTI_OK : tutti_fail(TUTTI_ERR_INVALID, "there is no device %d", index);
}

/* ---- Connecting. Both need the lock. ---- */

static tutti_status_t begin_attempt(int device, const void *handle, connect_attempt_t **made)
{
    connect_attempt_t *attempt = calloc(1, sizeof *attempt);

    if (!attempt)
        return out_of_memory();
    attempt->device = device;
    memcpy(&attempt->ticket, handle, sizeof attempt->ticket);

    tutti_status_t status =
        tutti_channel_connect(the_network, device, &attempt->ticket, &attempt->channel);
    if (status == TUTTI_OK)
        *made = attempt;
    else
        free(attempt);
    return status;
}

static tutti_status_t step(int device, const void *handle, tutti_channel_t **channel)
{
    connect_attempt_t **link = &attempts;

    while (*link && ((*link)->device != device ||
                     memcmp(&(*link)->ticket, handle, sizeof(tutti_ticket_t)) != 0))
        link = &(*link)->next;

    tutti_status_t status = *link ? TUTTI_OK : begin_attempt(device, handle, link);
    connect_attempt_t *attempt = *link;
    if (!attempt || (status = tutti_channel_ready(attempt->channel)) == TUTTI_IN_PROGRESS)
        return status;
    *link = attempt->next;
    if (status == TUTTI_OK) {
        *channel = attempt->channel;
        references++;
    } else {
        tutti_channel_close(attempt->channel);
    }
    free(attempt);
    return status;
}

tutti_status_t plugin_connect(int device, const void *handle, tutti_channel_t **channel)
{
    if (!handle)
        return tutti_fail(TUTTI_ERR_INVALID, "the handle is NULL");
    pthread_mutex_lock(&lock);
    tutti_status_t status = the_network ? step(device, handle, channel) : refuse_uninitialized();
    pthread_mutex_unlock(&lock);
    return status;
}
