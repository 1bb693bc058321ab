/* Any bytes as what a stranger, a joiner, a parent or a launcher sends while a team is being made:
 * the reader ends at once, and a stranger changes nothing. The first byte picks the sender. */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/array.h"
#include "bootstrap/derived.h"

static const secret_t secret = {"0123456789abcde"};
static const int32_t part[] = {1, 77}; /* rank 1, and its four bytes */

static void send_and_end(int fd, const void *data, size_t size)
{
    bool sent = socket_write(fd, data, size, 0);

    assert(sent);
    shutdown(fd, SHUT_WR);
}

static tutti_status_t gather(exchange_t *exchange, int32_t all[2])
{
    tutti_status_t status =
        exchange->allgather(exchange, &(int32_t){55}, all, sizeof *all, TUTTI_FOREVER);

    exchange->close(exchange);
    return status;
}

static int call_as_rank_1(const address_t *root)
{
    hello_t hello = {.rank = 1, .size = 2};
    int fd = socket_connect(root, TUTTI_FOREVER);

    door_present(fd, &secret, 0);
    socket_write(fd, &(message_t){MESSAGE_HELLO, 0, sizeof hello}, sizeof(message_t), 0);
    socket_write(fd, &hello, sizeof hello, 0);
    socket_write(fd, &(message_t){MESSAGE_PART, sizeof *part, sizeof part}, sizeof(message_t), 0);
    send_and_end(fd, part, sizeof part);
    return fd;
}

/* The true rank 1 calls second, so that the root never has to wait. */
static tutti_status_t call_root(const uint8_t *data, size_t size, bool with_secret, int32_t all[2])
{
    join_options_t options = {.deadline = TUTTI_FOREVER};
    rendezvous_t rendezvous = {.options = &options, .size = 2, .secret = secret};
    address_t address = address_unix("");
    int listener = socket_listen(&address), first = socket_connect(&address, TUTTI_FOREVER);
    exchange_t *exchange;

    if (with_secret)
        door_present(first, &secret, 0);
    send_and_end(first, data, size);
    int second = call_as_rank_1(&address);
    tutti_status_t status = rendezvous_run_root(&rendezvous, &listener, 1, &exchange);

    if (status == TUTTI_OK)
        status = gather(exchange, all);
    close(first);
    close(second);
    return status;
}

static void from_stranger(const uint8_t *data, size_t size)
{
    int32_t all[2];

    if (memmem(data, size, &secret, sizeof secret)) /* the fuzzer can learn it; a stranger cannot */
        return;
    tutti_status_t status = call_root(data, size, false, all);

    assert(status == TUTTI_OK && all[0] == 55 && all[1] == part[1]);
}

static void from_joiner(const uint8_t *data, size_t size)
{
    tutti_status_t status = call_root(data, size, true, (int32_t[2]){0});

    assert(status <= TUTTI_OK && status >= TUTTI_ERR_SYSTEM);
}

static void from_parent(const uint8_t *data, size_t size)
{
    tree_t *tree = tree_create(1, 2, TUTTI_FOREVER);
    int ends[2];

    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    send_and_end(ends[1], data, size);
    tree_add_link(tree, ends[0], 0);
    tutti_status_t status = gather(&tree->exchange, (int32_t[2]){0});

    assert(status <= TUTTI_OK && status >= TUTTI_ERR_SYSTEM);
    close(ends[1]);
}

static void from_launcher(const uint8_t *data, size_t size)
{
    char text[STORE_TEXT_MAX] = "", *list = strndup((const char *)data, size);
    int ends[2];

    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    send_and_end(ends[1], data, size);
    snprintf(text, sizeof text, "%d", ends[0]);
    setenv("PMI_FD", text, 1);
    if (store_share_by_pmi(1, text, TUTTI_FOREVER) == TUTTI_OK)
        assert(memmem(data, size, text, strlen(text)));
    if (first_of_hostlist(list, text, sizeof text))
        assert(text[0] && !strpbrk(text, "[,"));
    free(list);
    close(ends[0]);
    close(ends[1]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static void (*const senders[])(const uint8_t *, size_t) = {from_stranger, from_joiner,
                                                               from_parent, from_launcher};

    if (size > 0)
        senders[data[0] % COUNT_OF(senders)](data + 1, size - 1);
    return 0;
}
