/* Grouped receives, by which NCCL lets the ranks of a host share one connection. */
#include <sched.h>

#include "host.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

enum { GROUP = 8, ROUNDS = NCCL_MOST_REQUESTS, ROOM = 20000 };

static int tag_of(int member)
{
    return member == GROUP - 1 ? (1 << 20) - 1 : 3 * member;
}

static size_t length_of(int round, int member)
{
    return (size_t)(round * 613 + member * 2477) % ROOM;
}

static void *send_tagged(void *comm, void *buffer, size_t bytes, int tag)
{
    void *request;

    EXPECT_SUCCESS(net.send(comm, buffer, bytes, tag, NULL, NULL, &request));
    return request;
}

static void *receive_group(void *comm, int count, char *first, size_t room, int *tags)
{
    void *buffers[GROUP], *regions[GROUP] = {0}, *request;
    size_t rooms[GROUP];

    for (int i = 0; i < count; i++) {
        buffers[i] = first + i * room;
        rooms[i] = room;
    }
    EXPECT_SUCCESS(net.receive(comm, count, buffers, rooms, tags, regions, NULL, &request));
    return request;
}

/* All of one tag's messages go before any of the next one's. */
static void send_tag_by_tag(void *comm, char (*buffers)[GROUP][ROOM])
{
    void *requests[GROUP][ROUNDS];

    for (int member = GROUP; member-- > 0;)
        for (int round = 0; round < ROUNDS; round++) {
            fill_pattern(buffers[round][member], ROOM, round * GROUP + member);
            requests[member][round] =
                send_tagged(comm, buffers[round][member], length_of(round, member), tag_of(member));
        }
    for (int i = 0; i < GROUP * ROUNDS; i++)
        EXPECT_SUCCESS(await(net.test, requests[i % GROUP][i / GROUP], NULL));
}

static void receive_in_groups(void *comm, char (*buffers)[GROUP][ROOM])
{
    void *requests[ROUNDS];
    int tags[GROUP], lengths[GROUP];

    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < GROUP; i++)
            tags[i] = tag_of((i + round) % GROUP);
        requests[round] = receive_group(comm, GROUP, buffers[round][0], ROOM, tags);
    }
    EXPECT(!receive_group(comm, 2, buffers[0][0], ROOM, (int[]){1, tag_of(0)}));
    for (int round = 0; round < ROUNDS; round++) {
        EXPECT_SUCCESS(await(net.test, requests[round], lengths));
        for (int i = 0; i < GROUP; i++) {
            int member = (i + round) % GROUP;

            EXPECT_EQUAL(lengths[i], length_of(round, member));
            expect_pattern(buffers[round][i], lengths[i], round * GROUP + member);
        }
    }
}

static void match_by_tag(int rank, int size, void *argument)
{
    char(*buffers)[GROUP][ROOM] = scratch_memory(ROUNDS * sizeof *buffers), word[2][4] = {"abc"};
    void *comm = connect_pair();

    EXPECT_EQUAL(host_properties(false, 0).most_grouped_receives, GROUP);
    (rank == 0 ? send_tag_by_tag : receive_in_groups)(comm, buffers);

    /* The group that found no room has left no receive behind. */
    if (rank == 0) {
        EXPECT_SUCCESS(await(net.test, send_tagged(comm, word[0], 4, 1), NULL));
    } else {
        EXPECT_SUCCESS(await(net.test, receive_group(comm, 1, word[1], 4, (int[]){1}), NULL));
        EXPECT_TEXT(word[1], "abc");
    }
    close_pair(comm);
}

VARIANT_TEST(nccl_net, matches_a_group_by_its_tags, 8, 12)
{
    run_hosts(variant, "01", match_by_tag);
}

static void overtake(int rank, int size, void *argument)
{
    char *large = scratch_memory(9 * MIB), small[4] = {0};
    void *comm = connect_pair();

    if (rank == 0) {
        void *held = send_tagged(comm, large, 9 * MIB, 1);

        EXPECT_SUCCESS(await(net.test, send_tagged(comm, small, 4, 2), NULL));
        EXPECT_SUCCESS(await(net.test, held, NULL));
    } else {
        EXPECT_SUCCESS(await(net.test, receive_group(comm, 1, small, 4, (int[]){2}), NULL));
        EXPECT_SUCCESS(await(net.test, receive_group(comm, 1, large, 9 * MIB, (int[]){1}), NULL));
    }
    close_pair(comm);
}

VARIANT_TEST(nccl_net, holds_no_tag_up_for_another, 11)
{
    run_hosts(variant, "01", overtake);
}

/* Each end has a tag that the other has never used. */
static void close_first(int rank, int size, void *argument)
{
    char *buffer = scratch_memory(9 * MIB);
    void *other = connect_pair();

    for (int closer = 0; closer < 2; closer++) {
        void *comm = connect_pair();
        void *request = rank == 0 ? send_tagged(comm, buffer, 9 * MIB, 5)
                                  : receive_group(comm, 2, buffer, MIB, (int[]){6, 7});

        if (rank == 0)
            send_tagged(comm, buffer, MIB, 4);
        ranks_meet();
        if (rank != closer)
            EXPECT_REFUSAL(await(net.test, request, NULL), NCCL_REMOTE_ERROR, "has closed");
        close_pair(comm);
        pass_message(other, MIB);
    }
    close_pair(other);
}

VARIANT_TEST(nccl_net, ends_every_tag_when_either_end_closes, 11)
{
    run_hosts(variant, "01", close_first);
}
