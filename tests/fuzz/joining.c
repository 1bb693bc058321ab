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

static void send_and_end(stream_t *stream, const void *data, size_t size)
{
    bool sent = stream_write_all(stream, data, size, 0);

    assert(sent);
    stream_shutdown(stream);
}

/* The descriptor whose peer has sent that, and the peer's. */
static int receive_from(int *peer, const void *data, size_t size)
{
    int ends[2];

    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);

    stream_t stream = stream_on(*peer = ends[1], NULL);
    send_and_end(&stream, data, size);
    return ends[0];
}

static tutti_status_t gather(exchange_t *exchange, int32_t all[2])
{
    tutti_status_t status =
        exchange->allgather(exchange, &(int32_t){55}, all, sizeof *all, TUTTI_FOREVER);

    exchange->close(exchange);
    return status;
}

/* It presents the secret, if any, and does not wait for the answer. */
static link_t dial(const address_t *root, const auth_t *auth)
{
    stream_t stream;

    stream_connect_start(&stream, root, auth);
    stream_handshake(&stream);
    return link_on(stream);
}

/* The true rank 1 dials second, so that the root never has to wait. */
static tutti_status_t dial_root(const uint8_t *data, size_t size, bool with_secret, int32_t all[2])
{
    join_options_t options = {.deadline = TUTTI_FOREVER};
    rendezvous_t rendezvous = {.options = &options, .size = 2, .auth = auth_by_secret(secret)};
    address_t address = address_unix("");
    listener_t listener = {0};
    exchange_t *exchange;

    listener_bind(&listener, &address, &rendezvous.auth);

    link_t first = dial(&address, with_secret ? &rendezvous.auth : NULL);
    link_t second = dial(&address, &rendezvous.auth);

    send_and_end(&first.stream, data, size);
    link_send(&second, &(frame_t){TREE_HELLO, .bytes = sizeof(hello_t)}, &(hello_t){1, .size = 2});
    link_send(&second, &(frame_t){TREE_GATHER, sizeof part, .value = sizeof *part}, part);
    stream_shutdown(&second.stream);

    tutti_status_t status = rendezvous_run_root(&rendezvous, &listener, &exchange);
    if (status == TUTTI_OK)
        status = gather(exchange, all);
    link_close(&first);
    link_close(&second);
    return status;
}

static void from_stranger(const uint8_t *data, size_t size)
{
    int32_t all[2];

    if (memmem(data, size, &secret, sizeof secret)) /* the fuzzer can learn it; a stranger cannot */
        return;
    tutti_status_t status = dial_root(data, size, false, all);

    assert(status == TUTTI_OK && all[0] == 55 && all[1] == part[1]);
}

static void from_joiner(const uint8_t *data, size_t size)
{
    tutti_status_t status = dial_root(data, size, true, (int32_t[2]){0});

    assert(status <= TUTTI_OK && status >= TUTTI_ERR_SYSTEM);
}

static void from_parent(const uint8_t *data, size_t size)
{
    tree_t *tree = tree_create(1, 2, TUTTI_FOREVER);
    int parent;

    tree_reserve_peer(tree);
    tree_add_peer(tree, stream_on(receive_from(&parent, data, size), NULL), 0);

    tutti_status_t status = gather(&tree->exchange, (int32_t[2]){0});

    assert(status <= TUTTI_OK && status >= TUTTI_ERR_SYSTEM);
    close(parent);
}

static void from_launcher(const uint8_t *data, size_t size)
{
    char text[STORE_TEXT_MAX] = "", *list = strndup((const char *)data, size);
    int launcher, own = receive_from(&launcher, data, size);

    snprintf(text, sizeof text, "%d", own);
    setenv("PMI_FD", text, 1);
    if (store_share_by_pmi(1, text, TUTTI_FOREVER) == TUTTI_OK)
        assert(memmem(data, size, text, strlen(text)));
    if (first_of_hostlist(list, text, sizeof text))
        assert(text[0] && !strpbrk(text, "[,"));
    free(list);
    close(own);
    close(launcher);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static void (*const senders[])(const uint8_t *, size_t) = {from_stranger, from_joiner,
                                                               from_parent, from_launcher};

    if (size > 0)
        senders[data[0] % COUNT_OF(senders)](data + 1, size - 1);
    return 0;
}
