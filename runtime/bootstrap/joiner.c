/* Joining, for every rank but 0: reach the root, take a place in the tree, and accept children
 * until all have come. */
#include <errno.h>
#include <string.h>

#include "base/report.h"
#include "bootstrap/rendezvous.h"

/* How long one of several addresses may keep a joiner from trying the next. */
#define ATTEMPT (2 * SECOND)
#define LOOK_UP_EVERY SECOND
/* A name that is not found may be a misspelling, so that is told of sooner. */
#define NAME_STALL (10 * SECOND)

typedef struct {
    const rendezvous_t *rendezvous;
    tree_t *tree;
    hello_t hello;
    listener_t listener; /* empty in a team so small that all hang from rank 0 */
} joiner_t;

/* An eighth of the wait so far: prompt for a root that is just starting, cheap for a late one. */
static void back_off(int64_t start, int64_t deadline)
{
    int64_t pause = 100 * MICROSECOND + (tutti_now() - start) / 8;
    int64_t wake = deadline_after(pause < SECOND / 4 ? pause : SECOND / 4);

    sleep_until(wake < deadline ? wake : deadline);
}

static const char *explain(int error)
{
    switch (error) {
    case EKEYREJECTED:
        return "it has another TUTTI_TOKEN, or belongs to another job";
    case EPROTO:
        return "what listens there is not this version of Tutti";
    default:
        return strerror(error);
    }
}

/* Whether a failed dial settles the matter. `error` is its errno, and `earlier` the last one's. */
static tutti_status_t judge_dial(const rendezvous_t *rendezvous, const address_t *address,
                                 int error, int earlier)
{
    bool foreign = error == EKEYREJECTED || error == EPROTO;

    if (tutti_is_shortage(error))
        return tutti_fail_errno(error, "cannot open a socket");
    if (rendezvous->kind == ROOT_NAMED && foreign)
        return tutti_fail(TUTTI_ERR_CONFIG, "rank %d cannot join the root at %s: %s",
                          rendezvous->rank, address_text(address).text, explain(error));
    if (rendezvous->kind != ROOT_READY || !(foreign || error == ECONNREFUSED))
        return TUTTI_OK;
    if (earlier == ECONNRESET)
        return tutti_fail(TUTTI_ERR_PEER_LOST, "rank 0 died or gave up before rank %d had joined",
                          rendezvous->rank);
    return tutti_fail(TUTTI_ERR_INVALID,
                      "rank %d finds no rank 0 at %s: the id has already served a team, or the "
                      "process that made it has exited; make a new id for each team",
                      rendezvous->rank, address_text(address).text);
}

/* A joiner's attempts to reach rank 0. */
typedef struct {
    address_list_t list; /* empty until the host's name is found */
    int64_t looked_up_at;
    address_t reported; /* whose error says the most */
    int error;
} dialing_t;

/* TUTTI_IN_PROGRESS: none answers yet. */
static tutti_status_t dial_each(const rendezvous_t *rendezvous, dialing_t *dialing,
                                stream_t *stream)
{
    const address_list_t *list = &dialing->list;
    int64_t deadline = rendezvous->options->deadline;

    for (const address_t *address = list->items; address < list->items + list->count; address++) {
        int64_t limit = list->count > 1 ? deadline_after(ATTEMPT) : deadline;

        if (stream_connect(stream, address, &rendezvous->auth, limit < deadline ? limit : deadline))
            return TUTTI_OK;
        int error = errno;

        TRY(judge_dial(rendezvous, address, error, dialing->error));
        if (dialing->error != EKEYREJECTED && (address == list->items || error == EKEYREJECTED)) {
            dialing->error = error;
            dialing->reported = *address;
        }
    }
    return TUTTI_IN_PROGRESS;
}

/* A pod's name comes late, and means another address once the pod has started again. */
static tutti_status_t look_up_again(const rendezvous_t *rendezvous, dialing_t *dialing)
{
    if (!rendezvous_has_name(rendezvous) || tutti_now() - dialing->looked_up_at < LOOK_UP_EVERY)
        return TUTTI_OK;
    tutti_status_t status = rendezvous_look_up(rendezvous, &dialing->list);

    dialing->looked_up_at = tutti_now();
    return status == TUTTI_ERR_CONFIG ? TUTTI_OK : status;
}

/* While no address is known, the thread's error is that of the last lookup. */
static void warn_of_root(const rendezvous_t *rendezvous, const dialing_t *dialing)
{
    if (dialing->list.count == 0)
        tutti_log(TUTTI_LOG_WARN, "rank %d still %s; %s", rendezvous->rank, tutti_last_error(),
                  rendezvous->hint);
    else
        tutti_log(TUTTI_LOG_WARN, "rank %d is still trying to reach rank 0 at %s (%s)",
                  rendezvous->rank, address_text(&dialing->reported).text, explain(dialing->error));
}

static tutti_status_t reach_root(const rendezvous_t *rendezvous, stream_t *stream)
{
    int64_t start = tutti_now(), deadline = rendezvous->options->deadline;
    dialing_t dialing = {.list = rendezvous->addresses, .looked_up_at = start};
    bool warned = false;

    do {
        TRY(look_up_again(rendezvous, &dialing));
        tutti_status_t status = dial_each(rendezvous, &dialing, stream);

        if (status != TUTTI_IN_PROGRESS)
            return status;
        TRY(rendezvous_ask_launcher(rendezvous));
        if (!warned && tutti_now() < deadline &&
            tutti_now() - start >= (dialing.list.count == 0 ? NAME_STALL : JOIN_STALL)) {
            warn_of_root(rendezvous, &dialing);
            warned = true;
        }
        back_off(start, deadline);
    } while (tutti_now() < deadline);
    if (dialing.list.count == 0)
        return tutti_fail(TUTTI_ERR_TIMEOUT, "timed out while joining: rank %d %s; %s",
                          rendezvous->rank, tutti_last_error(), rendezvous->hint);
    return tutti_fail(TUTTI_ERR_TIMEOUT,
                      "timed out while joining: rank %d could not reach rank 0 at %s (%s); check "
                      "that rank 0 has started and that the address is its host's, or raise "
                      "TUTTI_TIMEOUT",
                      rendezvous->rank, address_text(&dialing.reported).text,
                      explain(dialing.error));
}

/* A rank on the root's host needs no port. Any other listens where it reached the root from. */
static tutti_status_t listen_for_children(joiner_t *joiner, const stream_t *to_root)
{
    bool beside_root = stream_is_local(to_root);
    const rendezvous_t *rendezvous = joiner->rendezvous;
    address_t *address = &joiner->hello.address;

    *address = beside_root ? address_unix("") : stream_local_address(to_root);
    address->port = 0;
    if (!beside_root && rendezvous->options->iface)
        TRY(address_of_host(rendezvous->options->iface, address));
    if (!listener_bind(&joiner->listener, address, &rendezvous->auth))
        return tutti_fail_errno(errno, "cannot listen on %s", address_text(address).text);
    return listener_start(&joiner->listener);
}

static void attach_child(joiner_t *joiner, tree_peer_t *child)
{
    hello_t hello;

    if (!tree_read_hello(joiner->tree, child, &hello))
        return;
    if (hello.size == joiner->hello.size)
        tree_send(joiner->tree, child, TREE_ATTACHED, NULL, 0);
    else
        tree_drop_peer(joiner->tree, child);
}

/* Waits for a frame from a known rank, and meanwhile attaches the children that `listener` gives.
 */
static tutti_status_t expect(joiner_t *joiner, listener_t *listener, tree_message_t type,
                             void *body, size_t bytes)
{
    tree_t *tree = joiner->tree;

    for (;;) {
        tree_peer_t *from;

        TRY(tree_receive(tree, listener, &from));
        if (from && from->rank != ANONYMOUS)
            return tree_read(from, type, body, bytes);
        if (from)
            attach_child(joiner, from);
        else if (tree_overdue(tree, VERDICT_WAIT))
            return tutti_fail(TUTTI_ERR_TIMEOUT,
                              "timed out while joining: rank %d no longer answers rank %d",
                              tree->peers[0]->rank, joiner->hello.rank);
    }
}

static tutti_status_t miss_parent(joiner_t *joiner, const parent_info_t *parent, int error)
{
    if (tutti_is_shortage(error))
        return tutti_fail_errno(error, "cannot open a socket");
    if (stream_wait(&joiner->tree->peers[0]->link.stream, POLLIN, deadline_after(VERDICT_WAIT)))
        return expect(joiner, NULL, TREE_FAILURE, NULL, 0); /* rank 0 knows the cause */
    return tutti_fail(error == ETIMEDOUT ? TUTTI_ERR_TIMEOUT : TUTTI_ERR_PEER_LOST,
                      "rank %d cannot reach rank %d at %s (%s); set TUTTI_IFACE to a network "
                      "that all hosts share",
                      joiner->hello.rank, parent->rank, address_text(&parent->address).text,
                      explain(error));
}

/* The link to rank 0 stays until the parent has taken this rank, so that no death goes unseen. */
static tutti_status_t move_to_parent(joiner_t *joiner, const parent_info_t *parent)
{
    tree_t *tree = joiner->tree;
    stream_t stream;

    TRY(tree_reserve_peer(tree));
    while (!stream_connect(&stream, &parent->address, &joiner->rendezvous->auth, tree->deadline))
        if (errno != ECONNRESET || tutti_now() >= tree->deadline)
            return miss_parent(joiner, parent, errno);
    tree_send(tree, tree_add_peer(tree, stream, parent->rank), TREE_HELLO, &joiner->hello,
              sizeof joiner->hello);
    TRY(expect(joiner, NULL, TREE_ATTACHED, NULL, 0));
    tree_send(tree, tree->peers[0], TREE_ATTACHED, NULL, 0);
    tree_drop_peer(tree, tree->peers[0]);
    return TUTTI_OK;
}

static tutti_status_t attach(joiner_t *joiner)
{
    tree_t *tree = joiner->tree;
    parent_info_t parent;
    stream_t stream;

    TRY(tree_reserve_peer(tree));
    TRY(reach_root(joiner->rendezvous, &stream));

    tree_peer_t *root = tree_add_peer(tree, stream, 0);
    if (joiner->hello.size > FAN_OUT + 1)
        TRY(listen_for_children(joiner, &root->link.stream));
    tree_send(tree, root, TREE_HELLO, &joiner->hello, sizeof joiner->hello);
    TRY(expect(joiner, NULL, TREE_PARENT, &parent, sizeof parent));
    if (parent.depth < 1 || parent.depth > DEPTH_MAX || parent.rank < 0 ||
        parent.rank >= joiner->hello.size)
        return tutti_fail(TUTTI_ERR_MISMATCH, "rank 0 gave rank %d a place outside the team",
                          joiner->hello.rank);
    tree->depth = parent.depth;
    return parent.depth > 1 ? move_to_parent(joiner, &parent) : TUTTI_OK;
}

tutti_status_t rendezvous_join(const rendezvous_t *rendezvous, exchange_t **exchange)
{
    tree_t *tree = tree_create(rendezvous->rank, rendezvous->size, rendezvous->options->deadline);
    joiner_t joiner = {rendezvous, tree, .hello = rendezvous_hello(rendezvous)};

    if (!tree)
        return rendezvous_abort(rendezvous, out_of_memory());
    tutti_status_t status = attach(&joiner);

    if (is_local_failure(status) && tree->peer_count == 0) {
        tree_destroy(tree);
        return rendezvous_abort(rendezvous, status);
    }
    if (status == TUTTI_OK)
        status = expect(&joiner, &joiner.listener, TREE_START, NULL, 0);
    listener_shutdown(&joiner.listener);
    if (status != TUTTI_OK) {
        tree_fail(tree, status);
        tree_destroy(tree);
        return status;
    }
    tree_drop_anonymous(tree);
    tree_send_down(tree, TREE_START, NULL, 0);
    *exchange = &tree->exchange;
    return TUTTI_OK;
}
