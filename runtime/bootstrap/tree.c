/* Frames on the links of a tree, and the allgather over them. */
#include "bootstrap/tree.h"

#include <errno.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/array.h"
#include "base/fork.h"
#include "base/report.h"

#define TICK (50 * MILLISECOND)

typedef ARRAY(char) records_t;

/* The lock also guards changes to the peers of each. */
static LIST_HEAD(, tree) trees;
static pthread_mutex_t trees_lock = PTHREAD_MUTEX_INITIALIZER;

/* Another thread may fork while a team is being made, and a dead parent would then look alive. */
static void close_in_child(void)
{
    for (tree_t *tree = LIST_FIRST(&trees); tree; tree = LIST_NEXT(tree, entry))
        for (int i = 0; i < tree->peer_count; i++)
            stream_close(&tree->peers[i]->link.stream);
}

FORK_HOOK(trees, FORK_LEAF, .lock = &trees_lock, .in_child = close_in_child)

static int first_child(const tree_t *tree)
{
    return tree->exchange.rank != 0;
}

tutti_status_t tree_reserve_peer(tree_t *tree)
{
    if (!tree->reserved)
        tree->reserved = malloc(sizeof *tree->reserved);
    return tree->reserved ? TUTTI_OK : out_of_memory();
}

tree_peer_t *tree_add_peer(tree_t *tree, stream_t stream, int rank)
{
    tree_peer_t *peer = tree->reserved;

    tree->reserved = NULL;
    *peer = (tree_peer_t){link_on(stream), .rank = rank};
    pthread_mutex_lock(&trees_lock);
    tree->peers[tree->peer_count++] = peer;
    pthread_mutex_unlock(&trees_lock);
    return peer;
}

void tree_drop_peer(tree_t *tree, tree_peer_t *peer)
{
    tree_peer_t **at = tree->peers;

    while (*at != peer)
        at++;
    pthread_mutex_lock(&trees_lock);
    *at = tree->peers[--tree->peer_count];
    link_close(&peer->link);
    pthread_mutex_unlock(&trees_lock);
    free(peer);
}

void tree_drop_anonymous(tree_t *tree)
{
    for (int i = tree->peer_count - 1; i >= 0; i--)
        if (tree->peers[i]->rank == ANONYMOUS)
            tree_drop_peer(tree, tree->peers[i]);
}

/* ---- Sending. It blocks, since queueing would copy a broadcast for each child. ---- */

static void send_frame(const tree_t *tree, tree_peer_t *peer, frame_t frame, const void *body)
{
    int64_t start = tutti_now();

    link_send_until(&peer->link, &frame, body,
                    deadline_from(MAX(start, tree->deadline), VERDICT_WAIT));
}

void tree_send(tree_t *tree, tree_peer_t *peer, tree_message_t type, const void *body, size_t bytes)
{
    send_frame(tree, peer, (frame_t){type, .bytes = (uint32_t)bytes}, body);
}

void tree_send_down(tree_t *tree, tree_message_t type, const void *body, size_t bytes)
{
    for (int i = first_child(tree); i < tree->peer_count; i++)
        tree_send(tree, tree->peers[i], type, body, bytes);
}

void send_failure(link_t *link, tutti_status_t status, int64_t deadline)
{
    frame_t frame = {TREE_FAILURE, (uint32_t)strlen(tutti_last_error()), .value = status};

    link_send_until(link, &frame, tutti_last_error(), deadline);
}

tutti_status_t tree_fail(tree_t *tree, tutti_status_t status)
{
    int64_t deadline = deadline_after(TICK);

    if (is_local_failure(status) && !tree->told)
        status = blame_self(tree->exchange.rank, status);
    while (tree->peer_count > 0) {
        send_failure(&tree->peers[0]->link, status, deadline);
        tree_drop_peer(tree, tree->peers[0]);
    }
    tree->failure = status;
    return status;
}

/* ---- Receiving ---- */

static tutti_status_t garbled(const tree_peer_t *peer)
{
    return tutti_fail(TUTTI_ERR_MISMATCH,
                      "rank %d sent a message that does not fit this step of making a %s; all "
                      "ranks must run the same version of Tutti",
                      peer->rank, process_term("team"));
}

/* One that has yet to give its rank has proved the key all the same, and will not come again. */
static tutti_status_t broken(const tree_peer_t *peer)
{
    char name[32] = "a rank that was joining";

    if (peer->rank != ANONYMOUS)
        snprintf(name, sizeof name, "rank %d", peer->rank);
    return tutti_fail(TUTTI_ERR_SYSTEM, "its connection with %s has broken: %s", name,
                      stream_strerror(peer->link.error));
}

tutti_status_t tree_read(tree_peer_t *peer, tree_message_t type, void *body, size_t bytes)
{
    link_t *link = &peer->link;

    if (link->frame.type != type || link->frame.bytes != bytes)
        return garbled(peer);
    if (bytes > 0 && body != link->body)
        memcpy(body, link->body, bytes);
    link_free_body(link);
    return TUTTI_OK;
}

bool tree_read_hello(tree_t *tree, tree_peer_t *peer, hello_t *hello)
{
    if (tree_read(peer, TREE_HELLO, hello, sizeof *hello) != TUTTI_OK || hello->rank < 0 ||
        hello->rank >= hello->size) {
        tree_drop_peer(tree, peer);
        return false;
    }
    hello->host_name[sizeof hello->host_name - 1] = '\0';
    peer->rank = hello->rank;
    return true;
}

static tutti_status_t read_failure(tree_t *tree, const tree_peer_t *peer)
{
    const frame_t *frame = &peer->link.frame;

    if (frame->bytes == 0 || frame->bytes >= ERROR_TEXT_MAX || frame->value >= 0 ||
        frame->value < TUTTI_ERR_SYSTEM)
        return garbled(peer);
    tree->told = true;
    return tutti_fail(frame->value, "%.*s", (int)frame->bytes, (const char *)peer->link.body);
}

/* Only the ranks next to a late one know who it is, so the first deadline to pass is everyone's. */
static void expire(tree_t *tree)
{
    if (tree->expired)
        return;
    tree->expired = tutti_now();
    for (int i = 0; i < tree->peer_count; i++)
        tree_send(tree, tree->peers[i], TREE_EXPIRED, NULL, 0);
}

bool tree_overdue(tree_t *tree, int64_t grace)
{
    if (tutti_now() >= tree->deadline)
        expire(tree);
    return tree->expired && tutti_now() - tree->expired >= grace;
}

/* Of a peer whose link has a frame, or trouble. */
static tutti_status_t handle(tree_t *tree, tree_peer_t *peer, tree_peer_t **from)
{
    const link_t *link = &peer->link;

    if (link->error == ENOMEM)
        return out_of_memory();
    if (stream_has_broken(link->error))
        return broken(peer);
    if (link->state != LINK_OPEN && peer->rank == ANONYMOUS)
        tree_drop_peer(tree, peer);
    else if (link->state == LINK_FAILED)
        return garbled(peer);
    else if (link->state != LINK_OPEN)
        return tutti_fail(TUTTI_ERR_PEER_LOST,
                          "rank %d died or gave up while the %s was being made; see its output",
                          peer->rank, process_term("team"));
    else if (link->frame.type == TREE_FAILURE) /* which may come in place of a hello */
        return read_failure(tree, peer);
    else if (peer->rank != ANONYMOUS && link->frame.type == TREE_EXPIRED)
        expire(tree);
    else
        *from = peer;
    return TUTTI_OK;
}

static tutti_status_t accept_peer(tree_t *tree, listener_t *listener)
{
    stream_t stream;

    TRY(tree_reserve_peer(tree));
    TRY(listener_accept(listener, &stream));
    if (stream.state != STREAM_OPEN)
        return TUTTI_OK;
    stream_write_all(&stream, tree->greeting.iov_base, tree->greeting.iov_len,
                     deadline_after(VERDICT_WAIT));
    tree_add_peer(tree, stream, ANONYMOUS);
    return TUTTI_OK;
}

tutti_status_t tree_receive(tree_t *tree, listener_t *listener, tree_peer_t **from)
{
    bool accepts = listener && listener->started && tree->peer_count < TREE_PEERS_MAX;
    watcher_t watchers[TREE_PEERS_MAX], accepting = WATCHER(NULL);
    loop_t loop = {0};
    int64_t wake = deadline_after(TICK);

    *from = NULL;
    if (accepts)
        accepting.fd = listener->descriptor;
    loop_add(&loop, &accepting);
    for (int i = 0; i < tree->peer_count; i++) {
        watchers[i] = WATCHER(NULL);
        link_arm(&tree->peers[i]->link, &watchers[i]);
        loop_add(&loop, &watchers[i]);
    }
    loop_wait(&loop, tree->expired ? wake : MIN(wake, tree->deadline));
    for (int i = 0; i < tree->peer_count; i++) {
        tree_peer_t *peer = tree->peers[i];
        struct iovec buffer = i == 0 ? tree->result : (struct iovec){0};

        if (watchers[i].fired &&
            (link_receive(&peer->link, buffer.iov_base, buffer.iov_len, tree->body_limit) ||
             peer->link.state != LINK_OPEN || peer->link.error != 0))
            return handle(tree, peer, from);
    }
    return accepts && accepting.fired ? accept_peer(tree, listener) : TUTTI_OK;
}

/* ---- The allgather ---- */

static tutti_status_t blame_silent_children(const tree_t *tree)
{
    bool *silent = calloc((size_t)tree->exchange.size, sizeof *silent);

    if (!silent)
        return out_of_memory();
    for (int i = first_child(tree); i < tree->peer_count; i++)
        silent[tree->peers[i]->rank] = !tree->peers[i]->heard;
    tutti_set_error("timed out while the %s was being made: %s joined, but did not go on",
                    process_term("team"), rank_list(silent, tree->exchange.size).text);
    free(silent);
    return TUTTI_ERR_TIMEOUT;
}

static tutti_status_t read_subtree(tree_t *tree, tree_peer_t *child, size_t bytes,
                                   records_t *records)
{
    const frame_t *frame = &child->link.frame;
    size_t record = sizeof(int32_t) + bytes;

    if ((first_child(tree) && child == tree->peers[0]) || child->heard ||
        (size_t)frame->value != bytes || frame->bytes % record != 0 ||
        frame->bytes > record * (size_t)tree->exchange.size - records->count)
        return garbled(child);
    if (!array_reserve(records, records->count + frame->bytes))
        return out_of_memory();
    char *end = records->items + records->count;

    records->count += frame->bytes;
    child->heard = true;
    return tree_read(child, TREE_GATHER, end, frame->bytes);
}

static tutti_status_t gather_subtree(tree_t *tree, const void *mine, size_t bytes,
                                     records_t *records)
{
    int32_t rank = tree->exchange.rank;
    /* Deeper ranks speak first, lest a parent be blamed for waiting on its child. */
    int64_t grace = tree->exchange.size > FAN_OUT + 1 ? TICK * 2 * (DEPTH_MAX - tree->depth) : 0;
    tutti_status_t status = TUTTI_OK;

    records->capacity = sizeof rank + bytes;
    records->items = malloc(records->capacity);
    if (!records->items)
        return out_of_memory();
    memcpy(mempcpy(records->items, &rank, sizeof rank), mine, bytes);
    records->count = sizeof rank + bytes;
    for (int i = 0; i < tree->peer_count; i++)
        tree->peers[i]->heard = false;
    for (int heard = first_child(tree); status == TUTTI_OK && heard < tree->peer_count;) {
        tree_peer_t *from;

        status = tree_receive(tree, NULL, &from);
        if (from) {
            status = read_subtree(tree, from, bytes, records);
            heard++;
        } else if (status == TUTTI_OK && tree_overdue(tree, grace)) {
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
    tree_peer_t *parent = tree->peers[0], *from = NULL;
    size_t total = bytes * (size_t)tree->exchange.size;

    send_frame(tree, parent,
               (frame_t){TREE_GATHER, (uint32_t)records->count, .value = (int64_t)bytes},
               records->items);
    tree->result = (struct iovec){all, total};
    while (!from) {
        TRY(tree_receive(tree, NULL, &from));
        if (!from && tree_overdue(tree, VERDICT_WAIT + TICK * 2 * (tree->depth - 1)))
            return tutti_fail(TUTTI_ERR_TIMEOUT,
                              "timed out while the %s was being made: rank %d joined, but did "
                              "not go on",
                              process_term("team"), parent->rank);
    }
    return from == parent ? tree_read(from, TREE_BROADCAST, all, total) : garbled(from);
}

static tutti_status_t allgather(exchange_t *exchange, const void *mine, void *all, size_t bytes,
                                int64_t deadline)
{
    tree_t *tree = (tree_t *)exchange;
    records_t records = {0};
    char nothing = 0;

    if (tree->failure != TUTTI_OK)
        return tutti_fail(tree->failure, "making the %s has already failed", process_term("team"));
    if (bytes == 0)
        mine = all = &nothing;
    tree->deadline = deadline;
    tree->expired = 0;
    tree->body_limit = ERROR_TEXT_MAX + (sizeof(int32_t) + bytes) * (size_t)exchange->size;
    tutti_status_t status = gather_subtree(tree, mine, bytes, &records);

    if (status == TUTTI_OK)
        status = exchange->rank == 0 ? put_in_order(&records, exchange->size, all, bytes)
                                     : ask_parent(tree, &records, all, bytes);
    free(records.items);
    tree->result = (struct iovec){0};
    if (status != TUTTI_OK)
        return tree_fail(tree, status);
    tree_send_down(tree, TREE_BROADCAST, all, bytes * (size_t)exchange->size);
    return TUTTI_OK;
}

void tree_destroy(tree_t *tree)
{
    if (!tree)
        return;
    while (tree->peer_count > 0)
        tree_drop_peer(tree, tree->peers[0]);
    pthread_mutex_lock(&trees_lock);
    LIST_REMOVE(tree, entry);
    pthread_mutex_unlock(&trees_lock);
    free(tree->reserved);
    free(tree);
}

static void close_tree(exchange_t *exchange)
{
    tree_destroy((tree_t *)exchange);
}

tree_t *tree_create(int rank, int size, int64_t deadline)
{
    tree_t *tree = calloc(1, sizeof *tree);

    if (tree) {
        tree->exchange = (exchange_t){rank, size, allgather, .close = close_tree};
        tree->deadline = deadline;
        tree->body_limit = ERROR_TEXT_MAX;
        pthread_mutex_lock(&trees_lock);
        LIST_INSERT_HEAD(&trees, tree, entry);
        pthread_mutex_unlock(&trees_lock);
    }
    return tree;
}
