/* Ids: the address of a listener, and its secret. */
#include <errno.h>
#include <pthread.h>
#include <tutti/channel.h>
#include <unistd.h>

#include "base/array.h"
#include "base/fork.h"
#include "base/hash.h"
#include "base/report.h"
#include "bootstrap/rendezvous.h"

enum { ID_VERSION = 1, LOCAL_NAME_BYTES = 16 };

typedef struct {
    uint64_t version, network; /* the maker's host_key, without TUTTI_HOST_ID */
    secret_t secret;
    char local_name[LOCAL_NAME_BYTES]; /* of the Unix socket, for ranks in the maker's network */
    address_t address;                 /* for the others; may be ADDRESS_NONE */
    uint64_t checksum, zero;
} id_fields_t;

_Static_assert(sizeof(id_fields_t) == sizeof(tutti_id_t), "an id has no padding");
_Static_assert(offsetof(id_fields_t, zero) == TUTTI_ID_USED_BYTES, "an id ends in zeros");

typedef struct {
    secret_t secret;
    int listeners[DOOR_LISTENERS];
} open_id_t;

/* The ids that wait for their rank 0. A forked child inherits them, and so may be that rank. */
static ARRAY(open_id_t) open_ids;
static pthread_mutex_t open_ids_lock = PTHREAD_MUTEX_INITIALIZER;

FORK_HOOK(ids, FORK_LEAF, .lock = &open_ids_lock)

static uint64_t checksum(const id_fields_t *fields)
{
    return hash_bytes(0, fields, offsetof(id_fields_t, checksum));
}

static bool unpack(const tutti_id_t *id, id_fields_t *fields)
{
    memcpy(fields, id, sizeof *fields);
    return fields->checksum == checksum(fields) && fields->version == ID_VERSION &&
           fields->zero == 0 && fields->local_name[sizeof fields->local_name - 1] == '\0';
}

tutti_status_t tutti_id_check(const tutti_id_t *id)
{
    id_fields_t fields;

    if (!id || !unpack(id, &fields))
        return tutti_fail(TUTTI_ERR_INVALID,
                          "the id is damaged or did not come from tutti_id_create");
    return TUTTI_OK;
}

static void close_listeners(const open_id_t *id)
{
    for (int i = 0; i < DOOR_LISTENERS; i++)
        if (id->listeners[i] >= 0)
            close(id->listeners[i]);
}

/* A forked rank 0 shuts the listeners down for every process that holds them. */
static bool served_elsewhere(const open_id_t *id)
{
    return poll_until(&(struct pollfd){id->listeners[0], POLLRDHUP, 0}, 1, 0) > 0;
}

/* Needs the lock. */
static void forget_served_ids(void)
{
    for (size_t i = open_ids.count; i-- > 0;) {
        if (served_elsewhere(&open_ids.items[i])) {
            close_listeners(&open_ids.items[i]);
            open_ids.items[i] = open_ids.items[--open_ids.count];
        }
    }
}

static bool remember(const open_id_t *id)
{
    pthread_mutex_lock(&open_ids_lock);
    forget_served_ids();
    bool stored = array_push(&open_ids, *id);

    pthread_mutex_unlock(&open_ids_lock);
    return stored;
}

static bool claim(const secret_t *secret, open_id_t *id)
{
    bool found = false;

    pthread_mutex_lock(&open_ids_lock);
    forget_served_ids();
    for (size_t i = 0; !found && i < open_ids.count; i++) {
        found = memcmp(&open_ids.items[i].secret, secret, sizeof *secret) == 0;
        if (found) {
            *id = open_ids.items[i];
            open_ids.items[i] = open_ids.items[--open_ids.count];
        }
    }
    if (open_ids.count == 0) {
        free(open_ids.items);
        memset(&open_ids, 0, sizeof open_ids);
    }
    pthread_mutex_unlock(&open_ids_lock);
    return found;
}

tutti_status_t tutti_id_destroy(const tutti_id_t *id)
{
    id_fields_t fields;
    open_id_t opened;

    if (!id || !unpack(id, &fields))
        return tutti_id_check(id);
    if (claim(&fields.secret, &opened))
        close_listeners(&opened);
    return TUTTI_OK;
}

static tutti_status_t listen_for(address_t *address, int *listener)
{
    *listener = socket_listen(address);
    if (*listener < 0)
        return tutti_fail_errno(errno, "cannot listen on %s for a new id",
                                address_text(address).text);
    return TUTTI_OK;
}

static tutti_status_t open_listeners(const join_options_t *options, id_fields_t *fields,
                                     int *listeners)
{
    address_t local = address_unix(""), outer;
    tutti_status_t status = listen_for(&local, &listeners[0]);

    memcpy(fields->local_name, local.bytes, sizeof fields->local_name - 1);
    if (status != TUTTI_OK || (options->launcher && !options->iface)) /* `tutti run` has one host */
        return status;
    status = address_of_host(options->iface, &outer);
    if (status != TUTTI_OK || address_is_loopback(&outer))
        return status;
    fields->address = outer;
    return listen_for(&fields->address, &listeners[1]);
}

tutti_status_t exchange_create_id(const join_options_t *options, tutti_id_t *id)
{
    id_fields_t fields = {.version = ID_VERSION, .network = host_key(NULL)};
    tutti_status_t status = secret_create(&fields.secret);
    open_id_t opened = {fields.secret, {-1, -1}};

    if (status == TUTTI_OK)
        status = open_listeners(options, &fields, opened.listeners);
    if (status == TUTTI_OK && !remember(&opened))
        status = out_of_memory();
    if (status != TUTTI_OK) {
        close_listeners(&opened);
        return status;
    }
    fields.checksum = checksum(&fields);
    memcpy(id, &fields, sizeof *id);
    return TUTTI_OK;
}

static tutti_status_t host_id(const rendezvous_t *rendezvous, exchange_t **exchange)
{
    open_id_t opened;

    if (!claim(&rendezvous->secret, &opened))
        return tutti_fail(TUTTI_ERR_INVALID,
                          "rank 0 cannot use this id: it has already served a team, or another "
                          "process made it; rank 0, or a parent that then forks it, must call "
                          "tutti_id_create once for each team");
    if (rendezvous->failure == TUTTI_OK)
        return rendezvous_run_root(rendezvous, opened.listeners, DOOR_LISTENERS, exchange);
    tutti_status_t status = blame_self(0, rendezvous->failure);

    rendezvous_reject_late_ranks(rendezvous, opened.listeners, DOOR_LISTENERS, rendezvous->size - 1,
                                 status);
    socket_stop_all(opened.listeners, DOOR_LISTENERS);
    return status;
}

static tutti_status_t join(const join_options_t *options, const tutti_id_t *id, int rank, int size,
                           tutti_status_t failure, exchange_t **exchange)
{
    tutti_status_t status = check_membership(TUTTI_ERR_INVALID, "the rank", rank, "the size", size);
    id_fields_t fields;

    if (status != TUTTI_OK)
        return status;
    if (!unpack(id, &fields))
        return tutti_fail(TUTTI_ERR_INVALID,
                          "rank %d was given an id that is damaged or did not come from "
                          "tutti_id_create; hand all %zu of its bytes to every rank",
                          rank, sizeof *id);
    rendezvous_t rendezvous = {.options = options,
                               .rank = rank,
                               .size = size,
                               .kind = ROOT_READY,
                               .addresses = {{fields.address}, 1},
                               .secret = fields.secret,
                               .failure = failure};

    if (rank == 0)
        return host_id(&rendezvous, exchange);
    if (fields.network == host_key(NULL))
        rendezvous.addresses.items[0] = address_unix(fields.local_name);
    else if (fields.address.kind == ADDRESS_NONE)
        return tutti_fail(TUTTI_ERR_CONFIG,
                          "rank %d is on another host than rank 0, whose id serves its own host "
                          "alone; set TUTTI_IFACE on rank 0 to an interface that others can reach",
                          rank);
    return rendezvous_run(&rendezvous, exchange);
}

tutti_status_t exchange_from_id(const join_options_t *options, const tutti_id_t *id, int rank,
                                int size, exchange_t **exchange)
{
    return join(options, id, rank, size, TUTTI_OK, exchange);
}

tutti_status_t exchange_abort_id(tutti_status_t status, const tutti_id_t *id, int rank, int size)
{
    exchange_t *none;

    if (!is_local_failure(status))
        return status;
    return join(&(join_options_t){.deadline = TUTTI_FOREVER}, id, rank, size, status, &none);
}
