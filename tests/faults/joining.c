/* Ranks find each other, or all learn who is at fault. */
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/time.h>
#include <unistd.h>

#include "bootstrap/rendezvous.h"
#include "harness/hosts.h"
#include "net/socket.h"

enum { DEEP = 2 * FAN_OUT }; /* so many ranks that some hang from others than rank 0 */

#define PATIENT (40 * SECOND)

static join_options_t options_for(int rank, int size)
{
    return (join_options_t){.rank = rank,
                            .size = size,
                            .root = getenv("TUTTI_ROOT"),
                            .deadline = deadline_after(PATIENT)};
}

static tutti_status_t try_joining(join_options_t options)
{
    exchange_t *exchange;
    tutti_status_t status = exchange_from_launcher(&options, &exchange);

    if (status == TUTTI_OK)
        exchange->close(exchange);
    return status;
}

static exchange_t *join(join_options_t options)
{
    exchange_t *exchange;

    EXPECT_OK(exchange_from_launcher(&options, &exchange));
    return exchange;
}

static void use_and_close(exchange_t *exchange, size_t bytes)
{
    size_t total = bytes * (size_t)exchange->size;
    unsigned char *wanted = scratch_memory(total + 1), *all = scratch_memory(total + 1);

    for (size_t i = 0; i < total; i++)
        wanted[i] = (unsigned char)(i % 251);
    EXPECT_OK(exchange->allgather(exchange, wanted + bytes * (size_t)exchange->rank, all, bytes,
                                  deadline_after(PATIENT)));
    EXPECT(memcmp(all, wanted, total) == 0);
    exchange->close(exchange);
}

/* A bound socket that does not listen keeps a port from others, but not from a root. */
static int reserve_port(const char *host, const char **variable)
{
    address_list_t list;
    struct sockaddr_storage system;

    EXPECT_OK(address_resolve(host, ROOT_ROLE, &list));
    socklen_t length = address_to_system(&list.items[0], &system);
    int fd = socket(system.ss_family, SOCK_STREAM, 0);

    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(fd, (struct sockaddr *)&system, length) != 0)
        test_skip("this host has no address %s", host);
    address_t bound = socket_address(fd);

    *variable = scratch_text("TUTTI_ROOT=%s", address_text(&bound).text);
    return fd;
}

static void run_on_port(const char *host, int size, rank_fn body)
{
    const char *root;
    int fd = reserve_port(host, &root);
    address_t address = socket_address(fd);

    run_ranks(size, body, &address, .environment = STRINGS(root));
    close(fd);
}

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

/* In a host of its own, this rank now finds names in that text alone. */
static void set_names(int rank, const char *text)
{
    const char *hosts = scratch_file(scratch_text("hosts-%d", rank), text);

    EXPECT_EQUAL(mount(scratch_file(scratch_text("nsswitch-%d", rank), "hosts: files\n"),
                       "/etc/nsswitch.conf", "none", MS_BIND, NULL),
                 0);
    EXPECT_EQUAL(mount(hosts, "/etc/hosts", "none", MS_BIND, NULL), 0);
}

/* Rank 0 never learns its name. Rank 1 does only after it has begun to join. */
static void join_by_late_name(int rank, int size, void *first_names)
{
    set_names(rank, rank == 0 ? "" : first_names);
    ranks_meet();
    if (rank == 0) {
        sleep_until(deadline_after(200 * MILLISECOND));
        scratch_file("hosts-1", "10.0.0.1 leader\n");
    }
    use_and_close(join(options_for(rank, size)), 8);
}

static void join_by_name(const void *first_names)
{
    run_ranks(2, join_by_late_name, (void *)first_names, STRINGS("TUTTI_ROOT=leader:7000"),
              .hosts = hosts_make(2, AF_INET), .placement = "01");
}

TEST_GENERATOR(add_late_names)
{
    test_add(join_by_name, "", "joining.waits_for_a_name_that_comes_late");
    test_add(join_by_name, "10.0.0.2 leader\n", "joining.follows_a_name_that_moves");
}

static void miss_name(int rank, int size, void *argument)
{
    join_options_t options = options_for(1, 2);

    (void)size, (void)argument;
    set_names(rank, "");
    options.deadline = deadline_after(50 * MILLISECOND);
    EXPECT_ERROR(try_joining(options), TUTTI_ERR_TIMEOUT,
                 "rank 1 cannot look up \"leader\", the host of rank 0: ");
    EXPECT_CONTAINS(tutti_last_error(), "; check TUTTI_ROOT");
}

TEST(joining, names_a_host_that_is_never_found)
{
    run_ranks(1, miss_name, NULL, STRINGS("TUTTI_ROOT=leader:7000"),
              .hosts = hosts_make(1, AF_INET), .placement = "0");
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
    options.token = "wrong";
    if (rank == 1)
        EXPECT_ERROR(try_joining(options), TUTTI_ERR_CONFIG, "another TUTTI_TOKEN");
    options.token = "right";
    use_and_close(join(options), 8);
}

TEST(joining, refuses_a_wrong_token_and_goes_on)
{
    run_ranks(3, join_with_wrong_token_first);
}

static void join_from_two_hosts(int rank, int size, void *token)
{
    for (int round = 0; round < 2; round++) {
        join_options_t options = options_for(rank, size);

        options.host_id = rank ? "right" : "left";
        options.token = token;
        use_and_close(join(options), 8);
    }
}

TEST(joining, warns_once_of_several_hosts_without_a_token)
{
    const outcome_t *ranks = run_ranks(2, join_from_two_hosts);
    const char *warning = strstr(ranks[0].err, "TUTTI_TOKEN");

    EXPECT(warning && !strstr(warning + 1, "TUTTI_TOKEN"));
    EXPECT_TEXT(ranks[1].err, "");
    EXPECT_TEXT(run_ranks(2, join_from_two_hosts, "secret")[0].err, "");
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

static join_options_t loopback_only(void)
{
    return (join_options_t){.iface = "lo", .deadline = deadline_after(PATIENT)};
}

static void use_id(int rank, int size, void *id)
{
    join_options_t options = loopback_only();
    exchange_t *exchange;

    EXPECT_OK(exchange_from_id(&options, id, rank, size, &exchange));
    use_and_close(exchange, 8);
    EXPECT_ERROR(exchange_from_id(&options, id, rank, size, &exchange), TUTTI_ERR_INVALID,
                 "already served a team");
}

static void make_and_use_id(int rank, int size, void *id)
{
    join_options_t options = loopback_only();
    int before = count_descriptors();

    if (rank == 0)
        EXPECT_OK(exchange_create_id(&options, id));
    ranks_meet();
    use_id(rank, size, id);
    EXPECT_EQUAL(count_descriptors(), before);
}

TEST(id, serves_one_team)
{
    run_ranks(1, make_and_use_id, scratch_shared(sizeof(tutti_id_t)));
    run_ranks(4, make_and_use_id, scratch_shared(sizeof(tutti_id_t)));
}

TEST(id, serves_the_children_of_its_maker)
{
    join_options_t options = loopback_only();
    exchange_t *exchange;
    tutti_id_t id;

    EXPECT_OK(exchange_create_id(&options, &id));
    run_ranks(3, use_id, &id);
    EXPECT_ERROR(exchange_from_id(&options, &id, 0, 1, &exchange), TUTTI_ERR_INVALID, "served");
}

TEST(id, is_not_spent_by_a_bad_call)
{
    join_options_t options = loopback_only();
    exchange_t *exchange;
    tutti_id_t id = {{0}};

    EXPECT_ERROR(exchange_from_id(&options, &id, 1, 2, &exchange), TUTTI_ERR_INVALID, "damaged");
    EXPECT_OK(exchange_create_id(&options, &id));
    for (size_t i = 0; i < sizeof id.bytes; i++) {
        id.bytes[i] ^= 4;
        EXPECT_STATUS(exchange_from_id(&options, &id, 1, 2, &exchange), TUTTI_ERR_INVALID);
        id.bytes[i] ^= 4;
    }
    EXPECT_ERROR(exchange_from_id(&options, &id, -1, 2, &exchange), TUTTI_ERR_INVALID, "0 to 1");
    use_id(0, 1, &id);
}

/* ---- Two network namespaces, joined by veth. Odd ranks share one, and even ranks the other. ----
 */

typedef struct {
    pid_t pids[2];
    tutti_id_t id;
} pair_t;

static void configure(const char *commands)
{
    EXPECT_EXIT(run_command(STRINGS("ip", "-batch", "-"), .input = commands), 0);
}

/* As on Debian, the root's name means a loopback address on its own host. */
static void enter_host(int rank, pair_t *pair)
{
    int side = rank % 2;

    if (rank < 2) {
        EXPECT(unshare(CLONE_NEWNET) == 0);
        pair->pids[side] = getpid();
    }
    ranks_meet();
    if (rank == 0)
        configure(scratch_text("link add left type veth peer right netns %d\n", pair->pids[1]));
    ranks_meet();
    if (rank < 2)
        configure(scratch_text("link set lo up\naddress add 10.9.0.%d/24 dev %s\nlink set %s up\n",
                               side + 1, side ? "right" : "left", side ? "right" : "left"));
    else
        EXPECT(setns(open(scratch_text("/proc/%d/ns/net", pair->pids[side]), O_RDONLY), 0) == 0);
    EXPECT(unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0);
    EXPECT(mount(scratch_text("%s/hosts%d", scratch_directory(), side), "/etc/hosts", NULL, MS_BIND,
                 NULL) == 0);
    ranks_meet();
}

static void join_across_hosts(int rank, int size, void *argument)
{
    pair_t *pair = argument;
    join_options_t options = options_for(rank, size);
    exchange_t *exchange;

    enter_host(rank, pair);
    options.root = "first:7000";
    options.token = "secret";
    int before = count_descriptors();

    exchange = join(options);
    EXPECT(rank != 0 || count_descriptors() - before == 2 * FAN_OUT);
    use_and_close(exchange, 100);
    if (rank == 0)
        EXPECT_OK(exchange_create_id(&options, &pair->id));
    ranks_meet();
    EXPECT_OK(exchange_from_id(&options, &pair->id, rank, size, &exchange));
    use_and_close(exchange, 100);
}

TEST(joining, spans_hosts_by_name_and_by_id)
{
    if (run_command(STRINGS("sh", "-c", "unshare -nm ip link add type veth")).status != 0)
        test_skip("it takes ip, and the right to make network namespaces");
    scratch_file("hosts0", "127.0.1.1 first\n");
    scratch_file("hosts1", "10.9.0.1 first\n");
    run_ranks(80, join_across_hosts, scratch_shared(sizeof(pair_t)));
}

static int failing_allgather(const void *mine, void *all, size_t bytes, void *result)
{
    memcpy(all, mine, bytes);
    return *(int *)result;
}

TEST(callback, reports_its_failure)
{
    int result = 17, all = 0;
    callback_exchange_t callback = exchange_on_callback(failing_allgather, &result, 0, 1);
    exchange_t *exchange = &callback.exchange;

    EXPECT_ERROR(exchange->allgather(exchange, &result, &all, sizeof all, TUTTI_FOREVER),
                 TUTTI_ERR_SYSTEM, "returned 17");
    result = 0;
    use_and_close(exchange, 8);
}
