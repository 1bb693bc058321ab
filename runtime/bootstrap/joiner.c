/* Joining, for every rank but 0: reach the root, take a place in the tree, and accept children
 * until all have come. */
#include <errno.h>
#include <string.h>

#include "base/report.h"
#include "bootstrap/rendezvous.h"

typedef struct {
    const rendezvous_t *rendezvous;
    tree_t *tree;
    hello_t hello;
    listener_t listener; /* empty in a team so small that all hang from rank 0 */
} joiner_t;

/* Only a Unix socket shows that a rank is on the root's host: a port may be forwarded from there.
 * Any other rank offers first where it reached the root from. */
static tutti_status_t listen_for_children(joiner_t *joiner, const stream_t *to_root)
{
    const rendezvous_t *rendezvous = joiner->rendezvous;
    const address_t *met = &joiner->tree->exchange.met;
    hello_t *hello = &joiner->hello;

    if (stream_local_address(to_root).port == 0) {
        hello->address = address_unix("");
        if (!listener_bind(&joiner->listener, &hello->address, &rendezvous->auth))
            return tutti_fail_errno(errno, "cannot listen on a Unix socket");
    } else {
        TRY(candidates_of_host(rendezvous->options->iface, met, &hello->candidates));
        TRY(candidates_listen(&joiner->listener, &hello->candidates, rendezvous->options->ports,
                              &rendezvous->auth));
    }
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

static tutti_status_t miss_parent(joiner_t *joiner, const parent_info_t *parent, const dial_t *dial,
                                  int error)
{
    if (tutti_is_shortage(error))
        return tutti_fail_errno(error, "cannot open a socket");
    if (stream_wait(&joiner->tree->peers[0]->link.stream, POLLIN, deadline_after(VERDICT_WAIT)))
        return expect(joiner, NULL, TREE_FAILURE, NULL, 0); /* rank 0 knows the cause */
    return tutti_fail(error == ETIMEDOUT ? TUTTI_ERR_TIMEOUT : TUTTI_ERR_PEER_LOST,
                      "rank %d cannot reach rank %d at %s; " DIAL_HINT, joiner->hello.rank,
                      parent->rank, dial_text(dial).text);
}

/* The link to rank 0 stays until the parent has taken this rank, so that no death goes unseen. */
static tutti_status_t move_to_parent(joiner_t *joiner, const parent_info_t *parent)
{
    tree_t *tree = joiner->tree;
    const auth_t *auth = &joiner->rendezvous->auth;
    stream_t stream;
    dial_t dial;

    TRY(tree_reserve_peer(tree));
    if (parent->candidates.count > 0)
        dial_init(&dial, &parent->candidates, auth, 0);
    else
        dial_init_list(&dial, &(address_list_t){{parent->address}, 1}, auth, 0);
    dial.connect_timeout = joiner->rendezvous->options->link_timeout;
    while (!dial_until(&dial, &stream, tree->deadline)) {
        if (errno != ECONNRESET || tutti_now() >= tree->deadline)
            return miss_parent(joiner, parent, &dial, errno);
        sleep_until(deadline_after(MILLISECOND));
    }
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
    TRY(rendezvous_reach_root(joiner->rendezvous, &stream));
    if (!stream_is_local(&stream))
        tree->exchange.met = stream_local_address(&stream);

    tree_peer_t *root = tree_add_peer(tree, stream, 0);
    if (joiner->hello.size > FAN_OUT + 1)
        TRY(listen_for_children(joiner, &root->link.stream));
    tree_send(tree, root, TREE_HELLO, &joiner->hello, sizeof joiner->hello);
    TRY(expect(joiner, NULL, TREE_PARENT, &parent, sizeof parent));
    if (parent.depth < 1 || parent.depth > DEPTH_MAX || parent.rank < 0 ||
        parent.rank >= joiner->hello.size)
        return tutti_fail(TUTTI_ERR_MISMATCH, "rank 0 gave rank %d a place outside the %s",
                          joiner->hello.rank, process_term("team"));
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
