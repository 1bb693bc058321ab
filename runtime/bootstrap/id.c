/* Ids: the address of a listener, and its secret. In a public id that is only a nonce. */
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/queue.h>
#include <tutti/channel.h>

#include "base/fork.h"
#include "base/hash.h"
#include "base/report.h"
#include "bootstrap/bare_options.h"
#include "bootstrap/id.h"

enum { ID_VERSION = 2, LOCAL_NAME_BYTES = 16 };

typedef struct {
    uint32_t version, is_public;
    uint64_t network; /* the maker's host_key, without TUTTI_HOST_ID */
    secret_t secret;
    char local_name[LOCAL_NAME_BYTES]; /* of the Unix socket, for ranks in the maker's network */
    candidates_t candidates;           /* for the others; there may be none */
    uint64_t checksum, zero;
} id_fields_t;

_Static_assert(sizeof(id_fields_t) == sizeof(tutti_id_t), "an id has no padding");
_Static_assert(offsetof(id_fields_t, zero) == TUTTI_ID_USED_BYTES, "an id ends in zeros");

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
        return tutti_fail(TUTTI_ERR_INVALID, "the id is damaged or did not come from %s",
                          process_term("tutti_id_create"));
    return TUTTI_OK;
}

int tutti_id_is_public(const tutti_id_t *id)
{
    id_fields_t fields;

    return id && unpack(id, &fields) && fields.is_public;
}

static void close_id(open_id_t *id)
{
    if (id)
        listener_close(&id->listener);
    free(id);
}

/* This and the next two need the lock. */
static void forget(open_id_t *id)
{
    LIST_REMOVE(id, entry);
    close_id(id);
}

/* Those whose listener a forked rank 0 has shut down. */
static void forget_served(void)
{
    for (open_id_t *id = LIST_FIRST(&open_ids), *next; id; id = next) {
        next = LIST_NEXT(id, entry);
        if (!id->serving && listener_was_shut_down(&id->listener))
            forget(id);
    }
}

static open_id_t *find(const secret_t *secret)
{
    forget_served();

    open_id_t *id = LIST_FIRST(&open_ids);
    while (id && memcmp(&id->secret, secret, sizeof *secret) != 0)
        id = LIST_NEXT(id, entry);
    return id;
}

static open_id_t *claim(const secret_t *secret)
{
    pthread_mutex_lock(&open_ids_lock);

    open_id_t *id = find(secret);
    if (id && id->serving)
        id = NULL;
    if (id)
        id->serving = true;
    pthread_mutex_unlock(&open_ids_lock);
    return id;
}

open_id_t *id_detach(const tutti_id_t *id)
{
    id_fields_t fields;
    open_id_t *opened = unpack(id, &fields) ? claim(&fields.secret) : NULL;

    pthread_mutex_lock(&open_ids_lock);
    if (opened)
        LIST_REMOVE(opened, entry);
    pthread_mutex_unlock(&open_ids_lock);
    return opened;
}

void exchange_destroy_id(const tutti_id_t *id)
{
    id_fields_t fields;

    if (!unpack(id, &fields))
        return;
    pthread_mutex_lock(&open_ids_lock);

    open_id_t *opened = find(&fields.secret);
    if (opened && opened->serving)
        opened->cancelled = true;
    else if (opened)
        forget(opened);
    pthread_mutex_unlock(&open_ids_lock);
}

static tutti_status_t open_id(const join_options_t *options, id_fields_t *fields, open_id_t *id)
{
    address_t local = address_unix("");

    TRY(secret_create(&fields->secret));
    id->secret = fields->secret;
    if (!listener_bind(&id->listener, &local, &id->auth))
        return tutti_fail_errno(errno, "cannot listen on a Unix socket for a new id");
    memcpy(fields->local_name, local.bytes, sizeof fields->local_name - 1);
    if (options->one_host)
        return TUTTI_OK;
    TRY(candidates_of_host(options->iface, options->preferred, &fields->candidates));
    if (!candidates_are_loopback(&fields->candidates))
        return candidates_listen(&id->listener, &fields->candidates, options->ports, &id->auth);
    fields->candidates = (candidates_t){0};
    return TUTTI_OK;
}

tutti_status_t exchange_create_id(const join_options_t *options, bool is_public, tutti_id_t *id)
{
    id_fields_t fields = {ID_VERSION, is_public, .network = host_key(NULL)};

    pthread_mutex_lock(&open_ids_lock);
    forget_served();
    pthread_mutex_unlock(&open_ids_lock);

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

static tutti_status_t run_root(rendezvous_t *rendezvous, const secret_t *secret,
                               exchange_t **exchange)
{
    open_id_t *opened = claim(secret);
    credentials_t credentials;

    if (!opened)
        return tutti_fail(TUTTI_ERR_INVALID,
                          "rank 0 cannot use this id: it has already served a team, or another "
                          "process made it; rank 0, or a parent that then forks it, must call "
                          "%s once for each team",
                          process_term("tutti_id_create"));
    tutti_status_t status =
        credentials_open(&credentials, &rendezvous->key, &rendezvous->scope, rendezvous->size > 1);

    opened->auth = credentials.auth;
    rendezvous->cancelled = &opened->cancelled;
    if (status == TUTTI_OK && rendezvous->failure != TUTTI_OK) {
        status = blame_self(0, rendezvous->failure);
        rendezvous_reject_late_ranks(rendezvous, &opened->listener, rendezvous->size - 1, status);
    } else if (status == TUTTI_OK) {
        status = rendezvous_run_root(rendezvous, &opened->listener, exchange);
    }
    listener_shutdown(&opened->listener);
    pthread_mutex_lock(&open_ids_lock);
    forget(opened);
    pthread_mutex_unlock(&open_ids_lock);
    return status;
}

/* Anybody can copy a public id into another job's store. Only a name that each rank knows by itself
 * keeps that job's ranks out. */
static key_scope_t scope_of(const id_fields_t *fields, const char *job)
{
    key_scope_t scope = {.nonce = fields->secret, .nonce_is_secret = !fields->is_public};
    char place[48];

    snprintf(place, sizeof place, "id %016" PRIx64 " %s", fields->network, fields->local_name);
    key_scope_name(&scope, place, fields->is_public ? job : NULL);
    return scope;
}

#define BEYOND_THE_ID                                                                              \
    "on another host than rank 0, whose id serves its own host alone; set TUTTI_IFACE on rank 0 "  \
    "to an interface that others can reach"

rendezvous_t id_rendezvous(const join_options_t *options, const tutti_id_t *id)
{
    id_fields_t fields;

    unpack(id, &fields);
    return (rendezvous_t){.options = options,
                          .kind = ROOT_READY,
                          .candidates = fields.candidates,
                          .key = key_options_of_user(options->key, options->launcher),
                          .scope = scope_of(&fields, options->job)};
}

tutti_status_t id_aim(const tutti_id_t *id, rendezvous_t *rendezvous)
{
    id_fields_t fields;

    unpack(id, &fields);
    if (fields.network == host_key(NULL)) {
        rendezvous->addresses = (address_list_t){{address_unix(fields.local_name)}, 1};
        rendezvous->candidates = (candidates_t){0};
    } else if (fields.candidates.count == 0) {
        return tutti_fail(TUTTI_ERR_CONFIG, "%s is " BEYOND_THE_ID, joiner_name(rendezvous).text);
    }
    return TUTTI_OK;
}

static tutti_status_t join(const join_options_t *options, const tutti_id_t *id, int rank, int size,
                           tutti_status_t failure, exchange_t **exchange)
{
    id_fields_t fields;

    TRY(check_membership(TUTTI_ERR_INVALID, "the rank", rank, "the size", size));
    if (!unpack(id, &fields))
        return tutti_fail(TUTTI_ERR_INVALID,
                          "rank %d was given an id that is damaged or did not come from "
                          "%s; hand all %zu of its bytes to every rank",
                          rank, process_term("tutti_id_create"), sizeof *id);
    rendezvous_t rendezvous = id_rendezvous(options, id);

    rendezvous.rank = rank;
    rendezvous.size = size;
    rendezvous.failure = failure;
    if (rank == 0)
        return run_root(&rendezvous, &fields.secret, exchange);
    TRY(id_aim(id, &rendezvous));
    return rendezvous_run(&rendezvous, exchange);
}

tutti_status_t exchange_from_id(const join_options_t *options, const tutti_id_t *id, int rank,
                                int size, exchange_t **exchange)
{
    return join(options, id, rank, size, TUTTI_OK, exchange);
}

/* It dials a list, since a connection with no handshake does not show which candidate is right. */
tutti_status_t exchange_probe_id(const join_options_t *options, const tutti_id_t *id, bool dials)
{
    key_options_t key = key_options_of_user(options->key, options->launcher);
    credentials_t credentials;
    address_list_t list;
    id_fields_t fields;
    stream_t stream;
    dial_t dial;

    if (!unpack(id, &fields))
        return tutti_id_check(id);
    TRY(credentials_open(&credentials, &key, &(key_scope_t){0}, false));
    if (!options->one_host)
        TRY(handshake_prepare());
    if (!dials || fields.network == host_key(NULL))
        return TUTTI_OK;
    if (fields.candidates.count == 0)
        return tutti_fail(TUTTI_ERR_CONFIG, "it is " BEYOND_THE_ID);
    candidates_order(&fields.candidates, &list);
    dial_init_list(&dial, &list, NULL, 0);
    dial.connect_timeout = dial.patience = options->link_timeout;
    if (dial_until(&dial, &stream, options->deadline))
        stream_close(&stream);
    else if (tutti_is_shortage(errno))
        return tutti_fail_errno(errno, "cannot open a socket");
    else
        return tutti_fail(TUTTI_ERR_PEER_LOST, "it cannot reach rank 0 at %s; " DIAL_HINT,
                          list.count ? dial_text(&dial).text
                                     : candidates_text(&fields.candidates).text);
    return TUTTI_OK;
}

tutti_status_t exchange_digest_key(const join_options_t *options, const tutti_id_t *id,
                                   secret_t *digest)
{
    key_options_t key = key_options_of_user(options->key, options->launcher);
    credentials_t credentials;
    id_fields_t fields;

    if (!unpack(id, &fields))
        return tutti_id_check(id);
    key_scope_t scope = scope_of(&fields, NULL);

    key_scope_name(&scope, "digest", NULL);
    TRY(credentials_open(&credentials, &key, &scope, false));
    return credentials.auth.derive(credentials.auth.context, digest);
}

tutti_status_t exchange_abort_id(tutti_status_t status, const char *const *settings,
                                 const tutti_id_t *id, int rank, int size)
{
    bare_options_t bare;
    exchange_t *none;

    if (!is_local_failure(status))
        return status;
    bare_options_read(settings, &bare);
    return join(&bare.options, id, rank, size, status, &none);
}
