/* What strangers at tl/tcp's port can do, and someone on the path. */
#include <pthread.h>

#include "group.h"
#include "net/handshake.h"

/* ---- A relay, for one connection ---- */

typedef struct {
    listener_t listener;
    address_t target;
    size_t changed_at; /* among the bytes from the dialling end */
    char seen[MIB];
    size_t seen_bytes;
    pthread_t thread;
} relay_t;

static void *run_relay(void *argument)
{
    relay_t *relay = argument;
    int64_t deadline = deadline_after(PATIENCE_SECONDS * SECOND);
    stream_t sides[2] = {0};

    while (sides[0].state != STREAM_OPEN) {
        EXPECT_EQUAL(
            poll_until(&(struct pollfd){relay->listener.descriptor, POLLIN, 0}, 1, deadline), 1);
        EXPECT_OK(listener_accept(&relay->listener, &sides[0]));
    }
    EXPECT(stream_connect(&sides[1], &relay->target, NULL, deadline));
    for (bool open = true; open;) {
        struct pollfd polls[] = {{sides[0].fd, POLLIN, 0}, {sides[1].fd, POLLIN, 0}};
        int from = (poll_until(polls, 2, deadline), polls[1].revents != 0);
        char *bytes = relay->seen + relay->seen_bytes;
        ssize_t got = stream_read(&sides[from], bytes, sizeof relay->seen - relay->seen_bytes);

        if (got > 0 && from == 0 && relay->changed_at - relay->seen_bytes < (size_t)got)
            relay->seen[relay->changed_at] ^= 0x10;
        relay->seen_bytes += got > 0 && from == 0 ? (size_t)got : 0;
        open = got > 0 && stream_write_all(&sides[!from], bytes, (size_t)got, deadline);
    }
    stream_close(&sides[0]);
    stream_close(&sides[1]);
    listener_close(&relay->listener);
    return NULL;
}

/* Gives the relay's own address in place of its target's. */
static relay_t *start_relay(address_t *address, size_t changed_at)
{
    relay_t *relay = scratch_memory(sizeof *relay);

    relay->target = *address;
    relay->changed_at = changed_at;
    address->port = 0;
    EXPECT(listener_bind(&relay->listener, address, NULL));
    EXPECT_OK(listener_start(&relay->listener));
    EXPECT_EQUAL(pthread_create(&relay->thread, NULL, run_relay, relay), 0);
    return relay;
}

/* ---- The path ---- */

/* End 0 sends to end 1 through a relay, while end 1 also waits for end 2. The dials of further
 * stripes get no answer. */
static relay_t *send_through_relay(const char *setting, size_t changed_at, char *data, size_t bytes)
{
    group_t group = group_open(3, STRINGS("tl.tcp.striping=always", setting));
    address_t address = candidates_get(&group.addresses[1].candidates, 0);
    relay_t *relay = start_relay(&address, changed_at);
    char *got = scratch_memory(bytes);

    group.addresses[1].candidates.port = address.port;
    group_connect(group);

    tutti_transfer_t *other = recv_from(&group.ends[1], 2, 1, NULL, 0);
    send_to(&group.ends[0], 1, 1, data, bytes);
    tutti_transfer_t *recv = recv_from(&group.ends[1], 0, 1, got, bytes);

    if (changed_at == SIZE_MAX) {
        EXPECT_OK(finish(group, recv));
    } else {
        EXPECT_STATUS(finish(group, recv), TUTTI_ERR_SYSTEM);
        EXPECT_ERROR(transfer_status(&group.ends[1].route, other), TUTTI_ERR_SYSTEM,
                     "were changed on their way");
    }
    for (size_t i = 0; i < bytes; i++)
        EXPECT(got[i] == data[i] || (got[i] == 0 && changed_at != SIZE_MAX));
    group_close(group);
    pthread_join(relay->thread, NULL);
    return relay;
}

PROCESS_TEST(tcp_strangers, the_path_reads_data_only_with_encryption_off_and_cannot_change_it)
{
    enum { BYTES = 100000 };
    char *data = pattern(BYTES, 1);

    EXPECT(memmem(send_through_relay("encrypt=n", SIZE_MAX, data, BYTES)->seen, MIB, data, BYTES));

    const relay_t *relay = send_through_relay(NULL, SIZE_MAX, data, BYTES);
    EXPECT(relay->seen_bytes > BYTES && !memmem(relay->seen, MIB, data + BYTES / 2, 16));
    for (size_t before_end = 1; before_end < BYTES; before_end = 9 * before_end + 8)
        send_through_relay(NULL, relay->seen_bytes - before_end, data, BYTES);
}

/* ---- Headers that lie ---- */

/* End 0 says `words` after a frame's worth of a longer message, or at once, and then closes. */
static void expect_end(bool in_a_message, const uint64_t words[2], tutti_status_t status,
                       const char *text)
{
    group_t group = GROUP(2, "encrypt=n");
    size_t before = in_a_message ? 2 * sizeof *words + 2 * MIB : 0, bytes = before + 24;
    uint64_t *said = scratch_memory(bytes);
    int sockets[MOST_SOCKETS];

    said[0] = 2;
    said[1] = UINT64_C(1) << 56 | 3 * MIB;
    memcpy((char *)said + before, words, 2 * sizeof *words);
    pass(group, 0, 1, 10);
    EXPECT_EQUAL(find_sockets(group, sockets), 1);

    tutti_transfer_t *recv = recv_from(&group.ends[1], 0, 1, NULL, 0);
    for (size_t done = 0; done < bytes; end_progress(&group.ends[1], false)) {
        ssize_t put = write(sockets[0], (char *)said + done, bytes - done);

        done += (size_t)MAX(put, 0);
    }
    end_close(&group.ends[0], 0);
    EXPECT_ERROR(finish(group, recv), status, text);
    group_close(group);
}

PROCESS_TEST(tcp_strangers, a_length_that_is_only_announced_takes_no_memory_and_a_bad_header_fails)
{
    const uint64_t stripe = UINT64_C(1) << 56;
    const struct {
        bool in_a_message;
        uint64_t words[2];
    } bad[] = {{false, {2, 8}},
               {false, {2, (TUTTI_STRIPES_MAX + 1) * stripe | 8}},
               {false, {UINT64_C(1) << TUTTI_TL_TAG_BITS, stripe | 8}},
               {true, {1, stripe | 3 * MIB}},
               {true, {2, stripe | 8}}};

    expect_end(false, (uint64_t[]){2, stripe | UINT64_C(1) << 50}, TUTTI_ERR_PEER_LOST,
               "has ended");
    expect_end(true, (uint64_t[]){2, stripe | 3 * MIB}, TUTTI_ERR_PEER_LOST, "has ended");
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        expect_end(bad[i].in_a_message, bad[i].words, TUTTI_ERR_SYSTEM, "no frame of tl/tcp");
}

/* ---- Strangers ---- */

PROCESS_TEST(tcp_strangers, junk_silence_and_stalled_hellos_hold_up_no_connection)
{
    group_t group = GROUP(2, NULL);
    address_t address = candidates_get(&group.addresses[1].candidates, 0);
    stream_t strangers[LISTENER_PENDING + 20];

    for (size_t i = 0; i < COUNT_OF(strangers); i++) {
        const char *words = i % 4 == 0 ? "GET / HTTP/1.1\r\n\r\n" : i % 16 == 1 ? "" : "\x16\x03";

        EXPECT(stream_connect(&strangers[i], &address, NULL, group.ends[0].deadline));
        stream_write_all(&strangers[i], words, strlen(words), group.ends[0].deadline);
    }
    pass(group, 0, 1, 1000);
    for (size_t i = 0; i < COUNT_OF(strangers); i++)
        stream_close(&strangers[i]);
    pass(group, 1, 0, 1000);
    group_close(group);
}

/* What end 0 would say to end 1 with that secret, up to its request. */
static const relay_t *record_handshake(group_t group, secret_t secret, int error)
{
    address_t address = candidates_get(&group.addresses[1].candidates, 0);
    relay_t *relay = start_relay(&address, SIZE_MAX);
    auth_t auth = auth_by_secret(secret);
    stream_t stream;

    auth.in_clear = group.addresses[1].in_clear;
    memcpy(&auth.identity, &(stream_name_t){group.addresses[1].id, .to = 1}, sizeof(stream_name_t));
    EXPECT_EQUAL(stream_connect(&stream, &address, &auth, group.ends[0].deadline) ? 0 : errno,
                 error);
    stream_close(&stream);
    pthread_join(relay->thread, NULL);
    return relay;
}

/* A request and a message follow, and it returns once the listener has hung up. */
static void replay(group_t group, const relay_t *recorded, size_t changed_at)
{
    const uint64_t message[] = {7, UINT64_C(1) << 56};
    char bytes[recorded->seen_bytes + 1 + sizeof message];
    stream_t stream;

    memcpy(mempcpy(mempcpy(bytes, recorded->seen, recorded->seen_bytes), &(char){REQUEST}, 1),
           message, sizeof message);
    if (changed_at < sizeof bytes)
        bytes[changed_at] ^= (char)(1 << changed_at % 8);
    EXPECT(stream_connect(&stream, &recorded->target, NULL, group.ends[0].deadline));
    EXPECT(stream_write_all(&stream, bytes, sizeof bytes, group.ends[0].deadline));
    stream_shutdown(&stream);
    while (stream_read_all(&stream, bytes, sizeof bytes, group.ends[0].deadline))
        continue;
    EXPECT_EQUAL(errno, ECONNRESET);
    stream_close(&stream);
}

/* All of them call in the name of end 0, which has yet to dial. */
PROCESS_TEST(tcp_strangers, a_wrong_key_and_a_replay_with_any_byte_changed_or_none_get_no_stream)
{
    for (int clear = 0; clear < 2; clear++) {
        group_t group = GROUP(2, clear ? "encrypt=n" : NULL);
        const relay_t *recorded = record_handshake(group, group.addresses[1].secret, 0);

        replay(group, record_handshake(group, group.addresses[0].secret, EKEYREJECTED), SIZE_MAX);
        replay(group, recorded, SIZE_MAX);
        for (size_t at = (size_t)clear; at < recorded->seen_bytes; at += 2)
            replay(group, recorded, at);
        EXPECT(!group.ends[1].tl->progress(group.ends[1].context, true));
        pass(group, 0, 1, 10);
        EXPECT_EQUAL(group.ends[1].tl->probe(group.ends[1].context, 7), -1);
        group_close(group);
    }
}
