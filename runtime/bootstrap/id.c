/* Ids: the address of a listener, and its secret. */
#include <errno.h>
#include <pthread.h>
#include <sys/queue.h>
#include <tutti/channel.h>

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

typedef struct open_id {
    LIST_ENTRY(open_id) entry;
    auth_t auth;
    listener_t listener;
} open_id_t;

/* The ids that wait for their rank 0. A forked child inherits them, and so may be that rank. */
static LIST_HEAD(, open_id) open_ids;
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

static void close_id(open_id_t *id)
{
    if (id)
        listener_close(&id->listener);
    free(id);
}

/* Takes the id with this secret, if any, out of the list. On the way it forgets those whose
 * listener a forked rank 0 has shut down. */
static open_id_t *claim(const secret_t *secret)
{
    open_id_t *found = NULL;

    pthread_mutex_lock(&open_ids_lock);
    for (open_id_t *id = LIST_FIRST(&open_ids), *next; id; id = next) {
        next = LIST_NEXT(id, entry);
        if (listener_was_shut_down(&id->listener)) {
            LIST_REMOVE(id, entry);
            close_id(id);
        } else if (memcmp(&id->auth.secret, secret, sizeof *secret) == 0) {
            LIST_REMOVE(id, entry);
            found = id;
        }
    }
    pthread_mutex_unlock(&open_ids_lock);
    return found;
}

tutti_status_t tutti_id_destroy(const tutti_id_t *id)
{
    id_fields_t fields;

    if (!id || !unpack(id, &fields))
        return tutti_id_check(id);
    close_id(claim(&fields.secret));
    return TUTTI_OK;
}

static tutti_status_t listen_at(open_id_t *id, address_t *address)
{
    if (!listener_bind(&id->listener, address, &id->auth))
        return tutti_fail_errno(errno, "cannot listen on %s for a new id",
                                address_text(address).text);
    return TUTTI_OK;
}

static tutti_status_t open_id(const join_options_t *options, id_fields_t *fields, open_id_t *id)
{
    address_t local = address_unix(""), outer;

    TRY(secret_create(&fields->secret));
    close_id(claim(&fields->secret)); /* there is none, but those that have served go */
    id->auth = auth_by_secret(fields->secret);
    TRY(listen_at(id, &local));
    memcpy(fields->local_name, local.bytes, sizeof fields->local_name - 1);
    if (options->launcher && !options->iface) /* `tutti run` has one host */
        return TUTTI_OK;
    TRY(address_of_host(options->iface, &outer));
    if (address_is_loopback(&outer))
        return TUTTI_OK;
    fields->address = outer;
    return listen_at(id, &fields->address);
}

tutti_status_t exchange_create_id(const join_options_t *options, tutti_id_t *id)
{
    id_fields_t fields = {.version = ID_VERSION, .network = host_key(NULL)};
    open_id_t *opened = calloc(1, sizeof *opened);
    tutti_status_t status = opened ? open_id(options, &fields, opened) : out_of_memory();

    if (status != TUTTI_OK) {
        close_id(opened);
        return status;
    }
    pthread_mutex_lock(&open_ids_lock);
    LIST_INSERT_HEAD(&open_ids, opened, entry);
    pthread_mutex_unlock(&open_ids_lock);
    fields.checksum = checksum(&fields);
    memcpy(id, &fields, sizeof *id);
    return TUTTI_OK;
}

static tutti_status_t run_root(const rendezvous_t *rendezvous, exchange_t **exchange)
{
    open_id_t *opened = claim(&rendezvous->auth.secret);
    tutti_status_t status = rendezvous->failure;

    if (!opened)
        return tutti_fail(TUTTI_ERR_INVALID,
                          "rank 0 cannot use this id: it has already served a team, or another "
                          "process made it; rank 0, or a parent that then forks it, must call "
                          "tutti_id_create once for each team");
    if (status == TUTTI_OK) {
        status = rendezvous_run_root(rendezvous, &opened->listener, exchange);
    } else {
        rendezvous_reject_late_ranks(rendezvous, &opened->listener, rendezvous->size - 1,
                                     blame_self(0, status));
        listener_shutdown(&opened->listener);
    }
    close_id(opened);
    return status;
}

static tutti_status_t join(const join_options_t *options, const tutti_id_t *id, int rank, int size,
                           tutti_status_t failure, exchange_t **exchange)
{
    id_fields_t fields;

    TRY(check_membership(TUTTI_ERR_INVALID, "the rank", rank, "the size", size));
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
                               .auth = auth_by_secret(fields.secret),
                               .failure = failure};

    if (rank == 0)
        return run_root(&rendezvous, exchange);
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
