/* Joining, for every rank but 0: reach the root, take a place in the tree, and accept children
 * until all have come. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/report.h"
#include "bootstrap/rendezvous.h"

/* How long one of several addresses may keep a joiner from trying the next. */
#define ATTEMPT (2 * SECOND)

typedef struct {
    const rendezvous_t *rendezvous;
    tree_t *tree;
    door_t *door; /* NULL in a team so small that all hang from rank 0 */
    hello_t hello;
} joiner_t;

/* An eighth of the wait so far: prompt for a root that is just starting, cheap for a late one. */
static void back_off(int64_t start, int64_t deadline)
{
    int64_t pause = 100 * MICROSECOND + (tutti_now() - start) / 8;
    int64_t wake = deadline_after(pause < SECOND / 4 ? pause : SECOND / 4);

    poll_until(NULL, 0, wake < deadline ? wake : deadline);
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

/* Whether a failed knock settles the matter. `error` is its errno, and `earlier` the last one's. */
static tutti_status_t judge_knock(const rendezvous_t *rendezvous, const address_t *address,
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

static tutti_status_t reach_root(const rendezvous_t *rendezvous, int *fd)
{
    const address_list_t *list = &rendezvous->addresses;
    const address_t *telling = &list->items[0]; /* whose error says the most */
    int64_t start = tutti_now(), deadline = rendezvous->options->deadline;
    int error = 0;
    bool warned = false;

    do {
        for (const address_t *address = list->items; address < list->items + list->count;
             address++) {
            int64_t limit = list->count > 1 ? deadline_after(ATTEMPT) : deadline;

            *fd = door_knock(address, &rendezvous->secret, limit < deadline ? limit : deadline);
            if (*fd >= 0)
                return TUTTI_OK;
            int latest = errno;
            tutti_status_t status = judge_knock(rendezvous, address, latest, error);

            if (status != TUTTI_OK)
                return status;
            if (error != EKEYREJECTED && (address == telling || latest == EKEYREJECTED)) {
                error = latest;
                telling = address;
            }
        }
        if (rendezvous_ask_launcher(rendezvous) != TUTTI_OK)
            return TUTTI_ERR_PEER_LOST;
        if (!warned && tutti_now() - start >= JOIN_STALL && tutti_now() < deadline) {
            tutti_log(TUTTI_LOG_WARN, "rank %d is still trying to reach rank 0 at %s (%s)",
                      rendezvous->rank, address_text(telling).text, explain(error));
            warned = true;
        }
        back_off(start, deadline);
    } while (tutti_now() < deadline);
    return tutti_fail(TUTTI_ERR_TIMEOUT,
                      "timed out while joining: rank %d could not reach rank 0 at %s (%s); check "
                      "that rank 0 has started and that the address is its host's, or raise "
                      "TUTTI_TIMEOUT",
                      rendezvous->rank, address_text(telling).text, explain(error));
}

/* A rank on the root's host needs no port. Any other listens where it reached the root from. */
static tutti_status_t open_door(joiner_t *joiner, int root_fd)
{
    bool beside_root = socket_stays_on_host(root_fd);
    const rendezvous_t *rendezvous = joiner->rendezvous;
    address_t *address = &joiner->hello.address;
    tutti_status_t status = TUTTI_OK;

    *address = beside_root ? address_unix("") : socket_address(root_fd);
    address->port = 0;
    if (!beside_root && rendezvous->options->iface)
        status = address_of_host(rendezvous->options->iface, address);
    if (status != TUTTI_OK)
        return status;
    int listener = socket_listen(address);

    if (listener < 0)
        return tutti_fail_errno(errno, "cannot listen on %s", address_text(address).text);
    return door_open(&rendezvous->secret, &listener, 1, &joiner->door);
}

static void adopt(joiner_t *joiner, link_t *link, const message_t *message)
{
    hello_t hello;

    if (!tree_read_hello(joiner->tree, link, message, &hello))
        return;
    if (hello.size == joiner->hello.size)
        tree_send(joiner->tree, link, (message_t){.kind = MESSAGE_ATTACHED}, NULL);
    else
        tree_drop_link(joiner->tree, link);
}

/* Waits for a message from a known rank, adopting the children that call at `door` meanwhile. */
static tutti_status_t expect(joiner_t *joiner, door_t *door, message_kind_t kind, void *body,
                             size_t bytes)
{
    tree_t *tree = joiner->tree;

    for (;;) {
        link_t *from;
        message_t message;
        tutti_status_t status = tree_listen(tree, door, &from, &message);

        if (status != TUTTI_OK)
            return status;
        if (from && from->rank != ANONYMOUS)
            return tree_read(tree, from, &message, kind, body, bytes);
        if (from)
            adopt(joiner, from, &message);
        else if (tree_overdue(tree, VERDICT_WAIT))
            return tutti_fail(TUTTI_ERR_TIMEOUT,
                              "timed out while joining: rank %d no longer answers rank %d",
                              tree->links[0].rank, joiner->hello.rank);
    }
}

/* The link to rank 0 stays until the parent has taken this rank, so that no death goes unseen. */
static tutti_status_t move_to_parent(joiner_t *joiner, const place_t *place)
{
    tree_t *tree = joiner->tree;
    int fd;

    do
        fd = door_knock(&place->address, &joiner->rendezvous->secret, tree->deadline);
    while (fd < 0 && errno == ECONNRESET && tutti_now() < tree->deadline);
    if (fd < 0 && tutti_is_shortage(errno))
        return tutti_fail_errno(errno, "cannot open a socket");
    if (fd < 0) {
        int error = errno;
        struct pollfd root = {tree->links[0].fd, POLLIN, 0};

        if (poll_until(&root, 1, deadline_after(VERDICT_WAIT)) > 0) /* rank 0 knows the cause */
            return expect(joiner, NULL, MESSAGE_FAILURE, NULL, 0);
        return tutti_fail(error == ETIMEDOUT ? TUTTI_ERR_TIMEOUT : TUTTI_ERR_PEER_LOST,
                          "rank %d cannot reach rank %d at %s (%s); set TUTTI_IFACE to a network "
                          "that all hosts share",
                          joiner->hello.rank, place->parent, address_text(&place->address).text,
                          explain(error));
    }
    tree_add_link(tree, fd, place->parent);
    tree_send(tree, &tree->links[1], (message_t){MESSAGE_HELLO, 0, sizeof(hello_t)},
              &joiner->hello);
    tutti_status_t status = expect(joiner, NULL, MESSAGE_ATTACHED, NULL, 0);

    if (status == TUTTI_OK) {
        tree_send(tree, &tree->links[0], (message_t){.kind = MESSAGE_ATTACHED}, NULL);
        tree_drop_link(tree, &tree->links[0]);
    }
    return status;
}

static tutti_status_t take_place(joiner_t *joiner)
{
    tree_t *tree = joiner->tree;
    place_t place;
    int fd;
    tutti_status_t status = reach_root(joiner->rendezvous, &fd);

    if (status != TUTTI_OK)
        return status;
    tree_add_link(tree, fd, 0);
    if (joiner->hello.size > FAN_OUT + 1)
        status = open_door(joiner, fd);
    if (status != TUTTI_OK)
        return status;
    tree_send(tree, &tree->links[0], (message_t){MESSAGE_HELLO, 0, sizeof(hello_t)},
              &joiner->hello);
    status = expect(joiner, NULL, MESSAGE_PLACE, &place, sizeof place);
    if (status != TUTTI_OK)
        return status;
    if (place.depth < 1 || place.depth > DEPTH_MAX || place.parent < 0 ||
        place.parent >= joiner->hello.size)
        return tutti_fail(TUTTI_ERR_MISMATCH, "rank 0 gave rank %d a place outside the team",
                          joiner->hello.rank);
    tree->depth = place.depth;
    return place.depth > 1 ? move_to_parent(joiner, &place) : TUTTI_OK;
}

tutti_status_t rendezvous_join(const rendezvous_t *rendezvous, exchange_t **exchange)
{
    tree_t *tree = tree_create(rendezvous->rank, rendezvous->size, rendezvous->options->deadline);
    joiner_t joiner = {rendezvous, tree, NULL, rendezvous_hello(rendezvous)};

    if (!tree)
        return rendezvous_abort(rendezvous, out_of_memory());
    tutti_status_t status = take_place(&joiner);

    if (is_local_failure(status) && tree->link_count == 0) {
        tree->exchange.close(&tree->exchange);
        return rendezvous_abort(rendezvous, status);
    }
    if (status == TUTTI_OK)
        status = expect(&joiner, joiner.door, MESSAGE_START, NULL, 0);
    door_close(joiner.door);
    if (status != TUTTI_OK) {
        tree_fail(tree, status);
        tree->exchange.close(&tree->exchange);
        return status;
    }
    tree_drop_anonymous(tree);
    tree_send_down(tree, (message_t){.kind = MESSAGE_START}, NULL);
    *exchange = &tree->exchange;
    return TUTTI_OK;
}
