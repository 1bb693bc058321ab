/* Rank 0's side of joining. It grows two branches, each in order of arrival: the ranks that share
 * its network namespace, which link by Unix sockets, and the others, which link by TCP. */
#include "base/array.h"
#include "base/report.h"
#include "bootstrap/rendezvous.h"

typedef struct {
    int arrivals;
    ARRAY(parent_info_t) parents; /* what to tell the children of each of the first arrivals */
} branch_t;

typedef struct {
    const rendezvous_t *rendezvous;
    tree_t *tree;
    listener_t *listener;
    hello_t self;
    bool *missing;
    int hellos, attached; /* both count rank 0 */
    int rejections;       /* that have been seen */
    branch_t branches[2];
} root_t;

static tutti_status_t check_hello(const root_t *root, const hello_t *hello)
{
    if (hello->size != root->self.size)
        return tutti_fail(TUTTI_ERR_CONFIG,
                          "ranks disagree on the %s's size: rank 0 has size %d, but rank %d (pid "
                          "%d on %s) has size %d",
                          process_term("team"), root->self.size, hello->rank, hello->pid,
                          hello->host_name, hello->size);
    if (!root->missing[hello->rank])
        return tutti_fail(TUTTI_ERR_CONFIG,
                          "two processes joined as rank %d, the second being pid %d on %s; give "
                          "each process its own rank, and each job its own root",
                          hello->rank, hello->pid, hello->host_name);
    return TUTTI_OK;
}

static tutti_status_t assign_parent(root_t *root, tree_peer_t *peer, const hello_t *hello)
{
    branch_t *branch = &root->branches[hello->address.kind == ADDRESS_UNIX];
    int position = branch->arrivals++;
    parent_info_t parent = {.depth = 1};

    if (position >= FAN_OUT)
        parent = branch->parents.items[position / FAN_OUT - 1];
    if (position < root->self.size / FAN_OUT &&
        !array_push(&branch->parents, (parent_info_t){parent.depth + 1, hello->rank, hello->address,
                                                      hello->candidates}))
        return out_of_memory();
    if (root->tree->exchange.met.kind == ADDRESS_NONE && !stream_is_local(&peer->link.stream))
        root->tree->exchange.met = stream_local_address(&peer->link.stream);
    root->missing[hello->rank] = false;
    peer->temporary = parent.depth > 1;
    root->attached += !peer->temporary;
    tree_send(root->tree, peer, TREE_PARENT, &parent, sizeof parent);
    return TUTTI_OK;
}

static tutti_status_t handle(root_t *root, tree_peer_t *peer)
{
    hello_t hello;

    if (peer->rank == ANONYMOUS) {
        if (!tree_read_hello(root->tree, peer, &hello))
            return TUTTI_OK;
        root->hellos++;
        TRY(check_hello(root, &hello));
        return assign_parent(root, peer, &hello);
    }
    TRY(tree_read(peer, peer->temporary ? TREE_ATTACHED : 0, NULL, 0));
    if (peer->temporary) {
        tree_drop_peer(root->tree, peer);
        root->attached++;
    }
    return TUTTI_OK;
}

static tutti_status_t blame_missing(root_t *root)
{
    bool is_local = root->rendezvous->port_count == 0 && root->rendezvous->candidates.count == 0;

    for (int i = 0; i < root->tree->peer_count; i++)
        if (root->tree->peers[i]->temporary)
            root->missing[root->tree->peers[i]->rank] = true;
    return tutti_fail(TUTTI_ERR_TIMEOUT,
                      "timed out while joining: %s of %d never joined%s%s; check that all have "
                      "started and can reach rank 0 on %s%s, or raise TUTTI_TIMEOUT",
                      rank_list(root->missing, root->self.size).text, root->self.size,
                      root->listener->rejections ? ", and " : "",
                      rejection_text(root->listener).text, root->self.host_name,
                      is_local ? "" : " (see TUTTI_IFACE, and for a firewall TUTTI_PORT_RANGE)");
}

static tutti_status_t collect(root_t *root)
{
    int64_t next_question = deadline_after(10 * MILLISECOND), stall = deadline_after(JOIN_STALL);
    const join_options_t *options = root->rendezvous->options;
    const atomic_bool *cancelled = root->rendezvous->cancelled;
    tutti_status_t status = TUTTI_OK;

    while (status == TUTTI_OK && root->attached < root->self.size) {
        tree_peer_t *from;

        status = tree_receive(root->tree, root->listener, &from);
        warn_of_rejections(root->listener, &root->rejections);
        if (from) {
            status = handle(root, from);
        } else if (status == TUTTI_OK && tree_overdue(root->tree, 0)) {
            status = blame_missing(root);
        } else if (status == TUTTI_OK && cancelled && *cancelled) {
            status = tutti_fail(TUTTI_ERR_ABORTED, "rank 0 destroyed the id before all had joined");
        } else if (status == TUTTI_OK && tutti_now() >= next_question) {
            status = options->check ? options->check(options->check_context)
                                    : rendezvous_ask_launcher(root->rendezvous);
            next_question = deadline_after(10 * MILLISECOND);
        }
        if (status == TUTTI_OK && root->hellos < root->self.size && tutti_now() >= stall) {
            tutti_log(TUTTI_LOG_WARN, "rank 0 has waited a minute for %s to join",
                      rank_list(root->missing, root->self.size).text);
            stall = TUTTI_FOREVER;
        }
    }
    return status;
}

static tutti_status_t run(root_t *root)
{
    const rendezvous_t *rendezvous = root->rendezvous;
    tree_t *tree = root->tree;

    tree->greeting = rendezvous_greeting(rendezvous);
    for (int rank = 1; rank < rendezvous->size; rank++)
        root->missing[rank] = true;
    tutti_status_t status = collect(root);

    if (status != TUTTI_OK) {
        for (int i = 0; i < tree->peer_count; i++) /* these hear the cause now as well */
            root->hellos += tree->peers[i]->rank == ANONYMOUS;
        return tree_fail(tree, status);
    }
    tree_drop_anonymous(tree);
    return TUTTI_OK;
}

tutti_status_t rendezvous_run_root(const rendezvous_t *rendezvous, listener_t *listener,
                                   exchange_t **exchange)
{
    root_t root = {.rendezvous = rendezvous,
                   .listener = listener,
                   .self = rendezvous_hello(rendezvous),
                   .hellos = 1,
                   .attached = 1};

    root.tree = tree_create(0, rendezvous->size, rendezvous->options->deadline);
    root.missing = calloc((size_t)rendezvous->size, sizeof *root.missing);

    tutti_status_t status = root.tree && root.missing ? listener_start(listener) : out_of_memory();
    status = status == TUTTI_OK ? run(&root) : blame_self(0, status);
    if (!rendezvous->options->check && (status == TUTTI_ERR_CONFIG || is_local_failure(status) ||
                                        (status == TUTTI_ERR_PEER_LOST && !rendezvous->launcher)))
        rendezvous_reject_late_ranks(rendezvous, listener, rendezvous->size - root.hellos, status);
    listener_shutdown(listener); /* before any rank goes on, and dials for the next rendezvous */
    free(root.missing);
    free(root.branches[0].parents.items);
    free(root.branches[1].parents.items);
    if (status != TUTTI_OK) {
        tree_destroy(root.tree);
        return status;
    }
    tree_send_down(root.tree, TREE_START, NULL, 0);
    *exchange = &root.tree->exchange;
    return TUTTI_OK;
}
