/* Ranks find each other, or all learn who is at fault. */
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

#include "joining.h"

enum { DEEP = 2 * FAN_OUT }; /* so many ranks that some hang from others than rank 0 */

static void gather_several_sizes(int rank, int size, void *argument)
{
    int before = count_descriptors();

    (void)argument;
    for (size_t bytes = 0; bytes < 2000000 / (size_t)(size * size); bytes = bytes * 300 + 3) {
        exchange_t *exchange = join(options_for(rank, size));

        EXPECT(count_descriptors() - before <= FAN_OUT + 1);
        use_and_close(exchange, bytes);
    }
    EXPECT_EQUAL(count_descriptors(), before);
}

TEST(joining, gathers_in_rank_order_with_few_descriptors)
{
    static const int sizes[] = {1, 2, 5, FAN_OUT + 1, FAN_OUT + 2, 80};

    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
        run_ranks(sizes[i], gather_several_sizes);
}

TEST(joining, works_over_ipv4)
{
    run_on_port("127.0.0.1", FAN_OUT + 3, gather_several_sizes);
}

TEST(joining, works_over_ipv6)
{
    run_on_port("::1", 3, gather_several_sizes);
}

static void ignore(int signal_number)
{
    (void)signal_number;
}

static void join_often_under_a_timer(int rank, int size, void *argument)
{
    int before = count_descriptors();

    (void)argument;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    for (int round = 0; round < 300; round++)
        use_and_close(join(options_for(rank, size)), 8);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    EXPECT_EQUAL(count_descriptors(), before);
}

TEST(joining, may_follow_itself_at_once_under_a_timer_signal)
{
    run_ranks(3, join_often_under_a_timer);
    run_on_port("127.0.0.1", 3, join_often_under_a_timer);
}

static stream_t connect_when_open(const address_t *address)
{
    stream_t stream;

    while (!stream_connect(&stream, address, NULL, TUTTI_FOREVER))
        sleep_until(deadline_after(MILLISECOND));
    return stream;
}

static void join_after_strangers(int rank, int size, void *root)
{
    enum { STRANGERS = 2 * LISTENER_PENDING };
    unsigned char junk[4096];

    for (int i = 0; rank == 1 && i < STRANGERS; i++) {
        stream_t stream = connect_when_open(root);

        memset(junk, i % 3 == 1 ? 0xff : i, sizeof junk); /* 0xff makes any length huge */
        stream_write_all(&stream, junk, i % 3 ? sizeof junk : 0, TUTTI_FOREVER);
    }
    use_and_close(join(options_for(rank, size)), 8);
}

TEST(joining, goes_on_past_silent_and_babbling_strangers)
{
    run_on_port("127.0.0.1", 3, join_after_strangers);
}

static void join_with_wrong_token_first(int rank, int size, void *argument)
{
    join_options_t options = options_for(rank, size);

    (void)argument;
    options.key.token = "wrong";
    if (rank == 1)
        EXPECT_ERROR(try_joining(options), TUTTI_ERR_CONFIG, "share no secret");
    options.key.token = "right";
    use_and_close(join(options), 8);
}

TEST(joining, refuses_a_wrong_token_and_goes_on)
{
    run_ranks(3, join_with_wrong_token_first);
}

static void call_absent_root(int rank, int size, void *root)
{
    join_options_t options = options_for(rank + 1, size + 1);

    options.deadline = deadline_after(50 * MILLISECOND);
    EXPECT_ERROR(try_joining(options), TUTTI_ERR_TIMEOUT, "rank 1 could not reach rank 0");
    EXPECT_CONTAINS(tutti_last_error(), address_text(root).text);
}

TEST(joining, names_an_unreachable_root)
{
    run_on_port("127.0.0.1", 1, call_absent_root);
}

/* Only rank 1 has a short timeout, yet both learn at its end who is missing. */
static void wait_for_absent_ranks(int rank, int size, void *root)
{
    join_options_t options = options_for(rank, size + 2);

    if (rank == 1) {
        close(connect_when_open(root).fd);
        options.deadline = deadline_after(SECOND);
    }
    EXPECT_ERROR(try_joining(options), TUTTI_ERR_TIMEOUT, "ranks 2-3 of 4 never joined");
}

TEST(joining, names_ranks_that_never_come)
{
    run_on_port("127.0.0.1", 2, wait_for_absent_ranks);
}

static void join_as_one_rank(int rank, int size, void *doubled)
{
    int duplicate = *(int *)doubled;

    ranks_meet();
    EXPECT_ERROR(try_joining(options_for(rank == size - 1 ? duplicate : rank, size)),
                 TUTTI_ERR_CONFIG, scratch_text("two processes joined as rank %d", duplicate));
}

TEST(joining, names_a_rank_that_two_processes_claim)
{
    run_ranks(3, join_as_one_rank, &(int){1});
    run_ranks(2, join_as_one_rank, &(int){0});
}

/* The user is rank 0's own, or another. */
static void hear_a_notice(int rank, int size, void *user)
{
    join_options_t options = options_for(0, size);
    uid_t uid = *(uid_t *)user;
    listener_t listener = {0};

    options.launcher = scratch_text("%s-exits", options.root);
    address_t address = address_unix(options.launcher + 1);

    if (rank == 1)
        EXPECT(seteuid(uid) == 0 && listener_bind(&listener, &address, NULL) && seteuid(0) == 0);
    ranks_meet();
    if (rank == 0) {
        options.deadline = deadline_after(uid == 0 ? PATIENT : 200 * MILLISECOND);
        EXPECT_ERROR(try_joining(options), uid == 0 ? TUTTI_ERR_PEER_LOST : TUTTI_ERR_TIMEOUT,
                     uid == 0 ? "a notice before all" : "never joined");
    } else if (poll(&(struct pollfd){listener.sockets[0], POLLIN, 0}, 1, uid ? 1000 : -1) > 0) {
        int fd = accept(listener.sockets[0], NULL, NULL);

        send(fd, "a notice", strlen("a notice"), MSG_NOSIGNAL);
        close(fd);
    }
    listener_close(&listener);
}

TEST(joining, hears_of_exits_only_from_its_own_users_launcher)
{
    if (geteuid() != 0)
        test_skip("it takes root to become another user");
    run_ranks(2, hear_a_notice, &(uid_t){0});
    run_ranks(2, hear_a_notice, &(uid_t){65534});
}

static void join_with_own_size(int rank, int size, void *argument)
{
    (void)argument;
    EXPECT_ERROR(try_joining(options_for(rank, size + rank)), TUTTI_ERR_CONFIG, "has size 2");
    EXPECT_CONTAINS(tutti_last_error(), "but rank 1 ");
    EXPECT_CONTAINS(tutti_last_error(), "has size 3");
}

TEST(joining, names_a_rank_of_another_size)
{
    run_ranks(2, join_with_own_size);
}

static void lose_a_rank(int rank, int size, void *victim)
{
    exchange_t *exchange = join(options_for(rank, size));
    int all[DEEP];

    ranks_meet();
    if (rank == *(int *)victim)
        raise(SIGKILL);
    EXPECT_ERROR(exchange->allgather(exchange, &rank, all, sizeof rank, deadline_after(PATIENT)),
                 TUTTI_ERR_PEER_LOST, scratch_text("rank %d died", *(int *)victim));
    exchange->close(exchange);
}

TEST(joining, tells_every_rank_who_died)
{
    static const int victims[] = {0, 1, DEEP - 1};

    for (size_t i = 0; i < sizeof victims / sizeof *victims; i++)
        run_ranks(DEEP, lose_a_rank, &(int){victims[i]}, .may_die = UINT64_C(1) << victims[i]);
}

static void stall_a_rank(int rank, int size, void *argument)
{
    exchange_t *exchange = join(options_for(rank, size));
    int all[2];

    (void)argument;
    if (rank == 0)
        EXPECT_ERROR(exchange->allgather(exchange, &rank, all, sizeof rank, tutti_now()),
                     TUTTI_ERR_TIMEOUT, "rank 1 joined, but did not go on");
    ranks_meet();
    if (rank == 1)
        EXPECT_ERROR(exchange->allgather(exchange, &rank, all, sizeof rank, TUTTI_FOREVER),
                     TUTTI_ERR_TIMEOUT, "rank 1 joined, but did not go on");
    exchange->close(exchange);
}

TEST(joining, names_a_rank_that_stalls)
{
    run_ranks(2, stall_a_rank);
}

TEST(joining, refuses_bad_settings_at_once)
{
    static const struct {
        int rank, size;
        const char *root, *message;
    } cases[] = {
        {-1, 2, "@a", "TUTTI_RANK is not set"},
        {0, -1, "@a", "TUTTI_SIZE is not set"},
        {0, 2, NULL, "TUTTI_ROOT is not set"},
        {2, 2, "@a", "ranks go from 0 to 1"},
        {0, 0, "@a", "1 to 131072 ranks"},
        {0, TUTTI_MAX_TEAM_SIZE + 1, "@a", "1 to 131072 ranks"},
        {1, 2, "localhost", "host:port"},
        {1, 2, "localhost:65536", "host:port"},
        {1, 2, "@", "host:port"},
    };

    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        EXPECT_ERROR(try_joining((join_options_t){
                         .rank = cases[i].rank, .size = cases[i].size, .root = cases[i].root}),
                     TUTTI_ERR_CONFIG, cases[i].message);
}
