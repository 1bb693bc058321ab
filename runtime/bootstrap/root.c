/* Rank 0's side of joining. It grows two branches, each in order of arrival: the ranks that share
 * its network namespace, which link by Unix sockets, and the others, which link by TCP. */
#include "base/array.h"
#include "base/report.h"
#include "bootstrap/rendezvous.h"

typedef struct {
    int arrivals;
    ARRAY(place_t) parents; /* what to tell the children of each of the first arrivals */
} branch_t;

typedef struct {
    const rendezvous_t *rendezvous;
    tree_t *tree;
    door_t *door;
    hello_t self;
    bool *missing;
    int hellos, attached; /* both count rank 0 */
    bool spans_hosts;
    branch_t branches[2];
} root_t;

static tutti_status_t check_hello(const root_t *root, const hello_t *hello)
{
    if (hello->size != root->self.size)
        return tutti_fail(TUTTI_ERR_CONFIG,
                          "ranks disagree on the team's size: rank 0 has size %d, but rank %d (pid "
                          "%d on %s) has size %d",
                          root->self.size, hello->rank, hello->pid, hello->host_name, hello->size);
    if (!root->missing[hello->rank])
        return tutti_fail(TUTTI_ERR_CONFIG,
                          "two processes joined as rank %d, the second being pid %d on %s; give "
                          "each process its own rank, and each job its own root",
                          hello->rank, hello->pid, hello->host_name);
    return TUTTI_OK;
}

static tutti_status_t place_joiner(root_t *root, link_t *link, const hello_t *hello)
{
    branch_t *branch = &root->branches[hello->address.kind == ADDRESS_UNIX];
    int position = branch->arrivals++;
    place_t place = {.depth = 1};

    if (position >= FAN_OUT)
        place = branch->parents.items[position / FAN_OUT - 1];
    if (position < root->self.size / FAN_OUT &&
        !array_push(&branch->parents, (place_t){place.depth + 1, hello->rank, hello->address}))
        return out_of_memory();
    root->missing[hello->rank] = false;
    root->spans_hosts |= hello->host != root->self.host;
    link->passing = place.depth > 1;
    root->attached += !link->passing;
    tree_send(root->tree, link, (message_t){MESSAGE_PLACE, 0, sizeof place}, &place);
    return TUTTI_OK;
}

static tutti_status_t handle(root_t *root, link_t *link, const message_t *message)
{
    hello_t hello;
    tutti_status_t status;

    if (link->rank == ANONYMOUS) {
        if (!tree_read_hello(root->tree, link, message, &hello))
            return TUTTI_OK;
        root->hellos++;
        status = check_hello(root, &hello);
        return status == TUTTI_OK ? place_joiner(root, link, &hello) : status;
    }
    status = tree_read(root->tree, link, message, link->passing ? MESSAGE_ATTACHED : 0, NULL, 0);
    if (status == TUTTI_OK && link->passing) {
        tree_drop_link(root->tree, link);
        root->attached++;
    }
    return status;
}

static tutti_status_t blame_missing(root_t *root)
{
    for (int i = 0; i < root->tree->link_count; i++)
        if (root->tree->links[i].passing)
            root->missing[root->tree->links[i].rank] = true;
    return tutti_fail(TUTTI_ERR_TIMEOUT,
                      "timed out while joining: %s of %d never joined%s; check that all have "
                      "started and can reach rank 0 on %s, or raise TUTTI_TIMEOUT",
                      rank_list(root->missing, root->self.size).text, root->self.size,
                      door_refusals(root->door) ? ", and a caller had another TUTTI_TOKEN" : "",
                      root->self.host_name);
}

static tutti_status_t collect(root_t *root)
{
    int64_t next_question = deadline_after(10 * MILLISECOND), stall = deadline_after(JOIN_STALL);
    tutti_status_t status = TUTTI_OK;

    while (status == TUTTI_OK && root->attached < root->self.size) {
        link_t *from;
        message_t message;

        status = tree_listen(root->tree, root->door, &from, &message);
        if (from) {
            status = handle(root, from, &message);
        } else if (status == TUTTI_OK && tree_overdue(root->tree, 0)) {
            status = blame_missing(root);
        } else if (status == TUTTI_OK && tutti_now() >= next_question) {
            status = rendezvous_ask_launcher(root->rendezvous);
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

    for (int rank = 1; rank < rendezvous->size; rank++)
        root->missing[rank] = true;
    tutti_status_t status = collect(root);

    if (status != TUTTI_OK) {
        for (int i = 0; i < tree->link_count; i++) /* these hear the cause now as well */
            root->hellos += tree->links[i].rank == ANONYMOUS;
        return tree_fail(tree, status);
    }
    tree_drop_anonymous(tree);
    if (root->spans_hosts && rendezvous->guessable)
        log_warn_once("this job spans several hosts and has no secret, so anyone who can reach "
                      "rank 0 could join it; set TUTTI_TOKEN to the same random text on all ranks");
    return TUTTI_OK;
}

tutti_status_t rendezvous_run_root(const rendezvous_t *rendezvous, const int *listeners, int count,
                                   exchange_t **exchange)
{
    root_t root = {
        .rendezvous = rendezvous, .self = rendezvous_hello(rendezvous), .hellos = 1, .attached = 1};

    root.tree = tree_create(0, rendezvous->size, rendezvous->options->deadline);
    root.missing = calloc((size_t)rendezvous->size, sizeof *root.missing);

    tutti_status_t status = root.tree && root.missing
                                ? door_borrow(&rendezvous->secret, listeners, count, &root.door)
                                : out_of_memory();
    status = status == TUTTI_OK ? run(&root) : blame_self(0, status);
    door_return(root.door);
    if (status == TUTTI_ERR_CONFIG || is_local_failure(status) ||
        (status == TUTTI_ERR_PEER_LOST && !rendezvous->launcher))
        rendezvous_reject_late_ranks(rendezvous, listeners, count, rendezvous->size - root.hellos,
                                     status);
    socket_stop_all(listeners,
                    count); /* before any rank goes on, and might call for the next rendezvous */
    free(root.missing);
    free(root.branches[0].parents.items);
    free(root.branches[1].parents.items);
    if (status != TUTTI_OK) {
        free(root.tree);
        return status;
    }
    tree_send_down(root.tree, (message_t){.kind = MESSAGE_START}, NULL);
    *exchange = &root.tree->exchange;
    return TUTTI_OK;
}
