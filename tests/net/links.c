/* Links: frames in pieces, dialling again, and pings. */
#include <errno.h>

#include "listening.h"
#include "net/link.h"

enum { LIMIT = 4 << 20 };

static void make_links(link_t links[2])
{
    stream_t ends[2];

    make_pair(ends);
    links[0] = link_on(ends[0]);
    links[1] = link_on(ends[1]);
}

static bool receive(link_t *link)
{
    return link_receive(link, NULL, 0, LIMIT);
}

/* One turn of a loop that has only this link. */
static void take_turn(link_t *link, int64_t longest)
{
    watcher_t watcher = WATCHER(NULL);
    loop_t loop = {0};

    link_arm(link, &watcher);
    loop_add(&loop, &watcher);
    loop_wait(&loop, deadline_after(longest));
    EXPECT(watcher.fired || longest < PATIENT);
    link_progress(link);
}

TEST(link, puts_together_a_frame_that_comes_byte_by_byte)
{
    struct {
        frame_t frame;
        char body[8];
    } sent = {{7, 5, 42, .from = 1, .to = 2}, "hello"};
    char buffer[5];
    link_t links[2];

    make_links(links);
    for (size_t capacity = 4; capacity <= 5; capacity++) {
        for (size_t i = 0; i < sizeof sent.frame + 5; i++) {
            EXPECT(!link_receive(&links[1], buffer, capacity, 5));
            EXPECT(link_send_bytes(&links[0], (char *)&sent + i, 1));
        }
        EXPECT(link_receive(&links[1], buffer, capacity, 5));
        EXPECT(memcmp(&links[1].frame, &sent.frame, sizeof sent.frame) == 0);
        EXPECT(memcmp(links[1].body, "hello", 5) == 0);
        EXPECT_EQUAL(links[1].body == buffer, capacity == 5);
    }
    link_close(&links[0]);
    link_close(&links[1]);
}

TEST(link, queues_what_its_socket_cannot_take_and_keeps_the_order)
{
    static const uint32_t lengths[] = {1, LIMIT, 0, 13, LIMIT / 3, 0};
    char *bytes = scratch_memory(LIMIT + COUNT_OF(lengths));
    link_t links[2];

    for (size_t i = 0; i < LIMIT + COUNT_OF(lengths); i++)
        bytes[i] = (char)(i % 251);
    make_links(links);
    for (uint32_t i = 0; i < COUNT_OF(lengths); i++)
        EXPECT(link_send(&links[0], &(frame_t){i, .bytes = lengths[i]}, bytes + i));
    EXPECT(link_needs_progress(&links[0]));
    for (uint32_t i = 0; i < COUNT_OF(lengths); i++) {
        while (!receive(&links[1]))
            take_turn(&links[0], PATIENT);
        EXPECT(links[1].frame.type == i && links[1].frame.bytes == lengths[i]);
        EXPECT(lengths[i] == 0 || memcmp(links[1].body, bytes + i, lengths[i]) == 0);
    }
    EXPECT(!link_needs_progress(&links[0]));
    link_close(&links[0]);
    link_close(&links[1]);
}

TEST(link, fails_on_a_frame_that_is_too_long_before_its_body_comes)
{
    link_t links[2];

    make_links(links);
    EXPECT(link_send_bytes(&links[0], &(frame_t){1, .bytes = LIMIT + 1}, sizeof(frame_t)));
    EXPECT(!receive(&links[1]));
    EXPECT(links[1].state == LINK_FAILED && links[1].error == EMSGSIZE && !links[1].body);
    link_close(&links[0]);
    link_close(&links[1]);
}

TEST(link, gives_the_last_frames_of_a_peer_that_has_closed_but_no_half_one)
{
    link_t links[2];

    make_links(links);
    EXPECT(link_send(&links[0], &(frame_t){.type = 1}, NULL));
    EXPECT(link_send_bytes(&links[0], &(frame_t){2, .bytes = 100}, sizeof(frame_t)));
    link_close(&links[0]);
    EXPECT(link_send(&links[1], &(frame_t){.type = 3}, NULL));
    EXPECT(receive(&links[1]) && links[1].frame.type == 1);
    EXPECT(!receive(&links[1]) && links[1].state == LINK_ENDED);
    link_close(&links[1]);
}

/* A loop arms all of its links in every turn, and may have one turn after another. */
TEST(link, retries_a_lack_of_memory_however_often_it_is_armed)
{
    watcher_t watcher = WATCHER(NULL);
    loop_t loop = {0};
    link_t links[2];

    make_links(links);
    links[1].error = ENOMEM;
    loop_add(&loop, &watcher);
    for (int64_t deadline = deadline_after(PATIENT); !watcher.fired;) {
        EXPECT(tutti_now() < deadline);
        link_arm(&links[1], &watcher);
        loop_wait(&loop, deadline_after(MILLISECOND));
    }
    link_close(&links[0]);
    link_close(&links[1]);
}

static link_t accept_link(test_listener_t *server, link_t *dialling)
{
    stream_t accepted = {0};

    for (int64_t deadline = deadline_after(PATIENT); dialling->state != LINK_OPEN;) {
        EXPECT(dialling->state == LINK_DIALING && tutti_now() < deadline);
        take_turn(dialling, MILLISECOND);
        if (accepted.state == STREAM_CLOSED)
            accepted = settle(server);
    }
    return link_on(accepted);
}

TEST(link, dials_again_when_it_is_dropped_and_keeps_its_frames)
{
    test_listener_t *server = serve_at(LOOPBACK);
    dialer_t dialer = {server->address, server->auth, .timeout = PATIENT};
    link_t link = link_to(&dialer);

    EXPECT(link_send(&link, &(frame_t){1, .value = 77}, NULL));
    for (int drops = 0; drops < 2; drops++) {
        while (dialer.dial.streams[0].state != STREAM_HANDSHAKE)
            take_turn(&link, PATIENT);

        stream_t dropped = stream_on(accept(server->listener.sockets[0], NULL, NULL), NULL);
        EXPECT(dropped.fd >= 0);
        stream_close(&dropped);
        take_turn(&link, PATIENT);
        EXPECT(link.state == LINK_DIALING && !dialer.dial.is_running);
    }

    link_t accepted = accept_link(server, &link);
    while (!receive(&accepted))
        take_turn(&accepted, PATIENT);
    EXPECT_EQUAL(accepted.frame.value, 77);
    link_close(&accepted);
    link_close(&link);
    listener_shutdown(&server->listener);
}

TEST(link, ends_where_its_secret_is_wrong_or_nobody_listens)
{
    test_listener_t *server = serve_at(address_unix(""));
    dialer_t dialer = {server->address, auth_by_secret((secret_t){"other"}), .timeout = PATIENT};

    for (int listens = 1; listens >= 0; listens--) {
        link_t link = link_to(&dialer);

        take_turn(&link, PATIENT);
        if (listens) {
            EXPECT_EQUAL(settle(server).state, STREAM_CLOSED);
            take_turn(&link, PATIENT);
        }
        EXPECT_EQUAL(link.state, LINK_ENDED);
        link_close(&link);
        listener_shutdown(&server->listener);
    }
}

TEST(link, answers_a_ping_as_it_reads_and_counts_the_silence_until_then)
{
    test_listener_t *server = serve_at(address_unix(""));
    dialer_t dialer = {server->address, server->auth, .timeout = PATIENT};
    link_t link = link_to(&dialer), accepted = accept_link(server, &link);

    EXPECT_EQUAL(link_ping(&link), 0);
    sleep_until(deadline_after(2 * MILLISECOND));
    EXPECT(!receive(&link) && link_ping(&link) >= 2 * MILLISECOND);
    EXPECT(!receive(&accepted) && !receive(&link));
    EXPECT_EQUAL(link_ping(&link), 0);
    link_close(&accepted);
    link_close(&link);
    listener_shutdown(&server->listener);
}
