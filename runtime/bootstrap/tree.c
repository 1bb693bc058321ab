/* Messages on the links of a tree, and the allgather over them. */
#include "bootstrap/tree.h"

#include <errno.h>
#include <unistd.h>

#include "base/array.h"
#include "base/report.h"

#define TICK (50 * MILLISECOND)

typedef ARRAY(char) records_t;

static int first_child(const tree_t *tree)
{
    return tree->exchange.rank != 0;
}

/* A message that has begun may outlast the deadline a little. */
static int64_t transfer_deadline(const tree_t *tree)
{
    int64_t now = tutti_now();

    return deadline_from(now > tree->deadline ? now : tree->deadline, VERDICT_WAIT);
}

void tree_add_link(tree_t *tree, int fd, int rank)
{
    tree->links[tree->link_count++] = (link_t){.fd = fd, .rank = rank};
}

void tree_drop_link(tree_t *tree, link_t *link)
{
    close(link->fd);
    *link = tree->links[--tree->link_count];
}

void tree_drop_anonymous(tree_t *tree)
{
    for (int i = tree->link_count - 1; i >= 0; i--)
        if (tree->links[i].rank == ANONYMOUS)
            tree_drop_link(tree, &tree->links[i]);
}

static void send_until(int fd, message_t message, const void *body, int64_t deadline)
{
    if (!socket_write(fd, &message, sizeof message, deadline) ||
        !socket_write(fd, body, message.bytes, deadline))
        shutdown(fd, SHUT_WR); /* nothing may follow half a message */
}

void tree_send(tree_t *tree, link_t *link, message_t message, const void *body)
{
    send_until(link->fd, message, body, transfer_deadline(tree));
}

void tree_send_down(tree_t *tree, message_t message, const void *body)
{
    for (int i = first_child(tree); i < tree->link_count; i++)
        tree_send(tree, &tree->links[i], message, body);
}

void send_failure(int fd, tutti_status_t status, int64_t deadline)
{
    send_until(fd, (message_t){MESSAGE_FAILURE, status, strlen(tutti_last_error())},
               tutti_last_error(), deadline);
}

tutti_status_t tree_fail(tree_t *tree, tutti_status_t status)
{
    int64_t deadline = deadline_after(TICK);

    if (is_local_failure(status) && !tree->told)
        status = blame_self(tree->exchange.rank, status);
    while (tree->link_count > 0) {
        send_failure(tree->links[0].fd, status, deadline);
        tree_drop_link(tree, &tree->links[0]);
    }
    tree->failure = status;
    return status;
}

static tutti_status_t broken(const link_t *link)
{
    if (errno == ETIMEDOUT)
        return tutti_fail(TUTTI_ERR_TIMEOUT, "timed out in the middle of a message from rank %d",
                          link->rank);
    return tutti_fail(TUTTI_ERR_PEER_LOST,
                      "rank %d died or gave up while the team was being made; see its output",
                      link->rank);
}

static tutti_status_t garbled(const link_t *link)
{
    return tutti_fail(TUTTI_ERR_MISMATCH,
                      "rank %d sent a message that does not fit this step of making a team; all "
                      "ranks must run the same version of Tutti",
                      link->rank);
}

tutti_status_t tree_read(tree_t *tree, link_t *link, const message_t *message, message_kind_t kind,
                         void *body, size_t bytes)
{
    if (message->kind != kind || message->bytes != bytes)
        return garbled(link);
    return socket_read(link->fd, body, bytes, transfer_deadline(tree)) ? TUTTI_OK : broken(link);
}

bool tree_read_hello(tree_t *tree, link_t *link, const message_t *message, hello_t *hello)
{
    if (tree_read(tree, link, message, MESSAGE_HELLO, hello, sizeof *hello) != TUTTI_OK ||
        hello->rank < 0 || hello->rank >= hello->size) {
        tree_drop_link(tree, link);
        return false;
    }
    hello->host_name[sizeof hello->host_name - 1] = '\0';
    link->rank = hello->rank;
    return true;
}

static tutti_status_t read_failure(tree_t *tree, link_t *link, const message_t *message)
{
    char text[ERROR_TEXT_MAX] = "";

    if (message->bytes >= sizeof text || message->value >= 0 || message->value < TUTTI_ERR_SYSTEM)
        return garbled(link);
    tutti_status_t status = tree_read(tree, link, message, MESSAGE_FAILURE, text, message->bytes);

    tree->told = true;
    return status != TUTTI_OK ? status : tutti_fail(message->value, "%s", text);
}

/* Only the ranks next to a late one know who it is, so the first deadline to pass is everyone's. */
static void expire(tree_t *tree)
{
    if (tree->expired)
        return;
    tree->expired = tutti_now();
    for (int i = 0; i < tree->link_count; i++)
        tree_send(tree, &tree->links[i], (message_t){.kind = MESSAGE_EXPIRED}, NULL);
}

bool tree_overdue(tree_t *tree, int64_t patience)
{
    if (tutti_now() >= tree->deadline)
        expire(tree);
    return tree->expired && tutti_now() - tree->expired >= patience;
}

static tutti_status_t receive(tree_t *tree, link_t *link, link_t **from, message_t *message)
{
    if (!socket_read(link->fd, message, sizeof *message, transfer_deadline(tree))) {
        if (link->rank != ANONYMOUS)
            return broken(link);
        tree_drop_link(tree, link);
    } else if (message->kind == MESSAGE_FAILURE) { /* which may come in place of a hello */
        return read_failure(tree, link, message);
    } else if (link->rank != ANONYMOUS && message->kind == MESSAGE_EXPIRED) {
        expire(tree);
    } else {
        *from = link;
    }
    return TUTTI_OK;
}

tutti_status_t tree_listen(tree_t *tree, door_t *door, link_t **from, message_t *message)
{
    struct pollfd fds[LINKS_MAX + 1];
    int count = tree->link_count, fd = -1;
    int64_t wake = deadline_after(TICK);

    *from = NULL;
    for (int i = 0; i < count; i++)
        fds[i] = (struct pollfd){tree->links[i].fd, POLLIN, 0};
    fds[count] = (struct pollfd){door && count < LINKS_MAX ? door_descriptor(door) : -1, POLLIN, 0};
    if (!tree->expired && tree->deadline < wake)
        wake = tree->deadline;
    if (poll_until(fds, count + 1, wake) < 0)
        return tutti_fail_errno(errno, "cannot wait for the other ranks");
    for (int i = 0; i < count; i++)
        if (fds[i].revents)
            return receive(tree, &tree->links[i], from, message);
    tutti_status_t status = fds[count].revents ? door_admit(door, &fd) : TUTTI_OK;

    if (fd >= 0)
        tree_add_link(tree, fd, ANONYMOUS);
    return status;
}

static tutti_status_t blame_silent_children(const tree_t *tree)
{
    bool *silent = calloc((size_t)tree->exchange.size, sizeof *silent);

    if (!silent)
        return out_of_memory();
    for (int i = first_child(tree); i < tree->link_count; i++)
        silent[tree->links[i].rank] = !tree->links[i].heard;
    tutti_set_error("timed out while the team was being made: %s joined, but did not go on",
                    rank_list(silent, tree->exchange.size).text);
    free(silent);
    return TUTTI_ERR_TIMEOUT;
}

static tutti_status_t read_part(tree_t *tree, link_t *link, const message_t *message, size_t bytes,
                                records_t *records)
{
    size_t record = sizeof(int32_t) + bytes;

    if (link - tree->links < first_child(tree) || link->heard || (size_t)message->value != bytes ||
        message->bytes % record != 0 ||
        message->bytes > record * (size_t)tree->exchange.size - records->count)
        return garbled(link);
    if (!array_reserve(records, records->count + message->bytes))
        return out_of_memory();
    char *end = records->items + records->count;

    records->count += message->bytes;
    link->heard = true;
    return tree_read(tree, link, message, MESSAGE_PART, end, message->bytes);
}

static tutti_status_t gather_subtree(tree_t *tree, const void *mine, size_t bytes,
                                     records_t *records)
{
    int32_t rank = tree->exchange.rank;
    /* Deeper ranks speak first, lest a parent be blamed for waiting on its child. */
    int64_t patience = tree->exchange.size > FAN_OUT + 1 ? TICK * 2 * (DEPTH_MAX - tree->depth) : 0;
    tutti_status_t status = TUTTI_OK;

    records->capacity = sizeof rank + bytes;
    records->items = malloc(records->capacity);
    if (!records->items)
        return out_of_memory();
    memcpy(mempcpy(records->items, &rank, sizeof rank), mine, bytes);
    records->count = sizeof rank + bytes;
    for (int i = 0; i < tree->link_count; i++)
        tree->links[i].heard = false;
    for (int heard = first_child(tree); status == TUTTI_OK && heard < tree->link_count;) {
        link_t *from;
        message_t message;

        status = tree_listen(tree, NULL, &from, &message);
        if (from) {
            status = read_part(tree, from, &message, bytes, records);
            heard++;
        } else if (status == TUTTI_OK && tree_overdue(tree, patience)) {
            status = blame_silent_children(tree);
        }
    }
    return status;
}

static tutti_status_t put_in_order(const records_t *records, int size, char *all, size_t bytes)
{
    int32_t rank;
    int placed = 0;

    for (size_t at = 0; at < records->count; at += sizeof rank + bytes, placed++) {
        memcpy(&rank, records->items + at, sizeof rank);
        if (rank < 0 || rank >= size)
            break;
        memcpy(all + (size_t)rank * bytes, records->items + at + sizeof rank, bytes);
    }
    if (placed != size)
        return tutti_fail(TUTTI_ERR_MISMATCH, "rank 0 heard from %d ranks of %d", placed, size);
    return TUTTI_OK;
}

static tutti_status_t ask_parent(tree_t *tree, const records_t *records, void *all, size_t bytes)
{
    link_t *parent = &tree->links[0], *from = NULL;
    message_t message = {MESSAGE_PART, (int32_t)bytes, records->count};

    tree_send(tree, parent, message, records->items);
    while (!from) {
        tutti_status_t status = tree_listen(tree, NULL, &from, &message);

        if (status != TUTTI_OK)
            return status;
        if (!from && tree_overdue(tree, VERDICT_WAIT + TICK * 2 * (tree->depth - 1)))
            return tutti_fail(TUTTI_ERR_TIMEOUT,
                              "timed out while the team was being made: rank %d joined, but did "
                              "not go on",
                              parent->rank);
    }
    if (from != parent)
        return garbled(from);
    return tree_read(tree, from, &message, MESSAGE_WHOLE, all, bytes * (size_t)tree->exchange.size);
}

static tutti_status_t allgather(exchange_t *exchange, const void *mine, void *all, size_t bytes,
                                int64_t deadline)
{
    tree_t *tree = (tree_t *)exchange;
    records_t records = {0};
    char nothing = 0;

    if (tree->failure != TUTTI_OK)
        return tutti_fail(tree->failure, "making the team has already failed");
    if (bytes == 0)
        mine = all = &nothing;
    tree->deadline = deadline;
    tree->expired = 0;
    tutti_status_t status = gather_subtree(tree, mine, bytes, &records);

    if (status == TUTTI_OK)
        status = exchange->rank == 0 ? put_in_order(&records, exchange->size, all, bytes)
                                     : ask_parent(tree, &records, all, bytes);
    free(records.items);
    if (status != TUTTI_OK)
        return tree_fail(tree, status);
    tree_send_down(tree, (message_t){MESSAGE_WHOLE, 0, bytes * (size_t)exchange->size}, all);
    return TUTTI_OK;
}

static void close_tree(exchange_t *exchange)
{
    tree_t *tree = (tree_t *)exchange;

    for (int i = 0; i < tree->link_count; i++)
        close(tree->links[i].fd);
    free(tree);
}

tree_t *tree_create(int rank, int size, int64_t deadline)
{
    tree_t *tree = calloc(1, sizeof *tree);

    if (tree) {
        tree->exchange = (exchange_t){rank, size, allgather, close_tree};
        tree->deadline = deadline;
    }
    return tree;
}
