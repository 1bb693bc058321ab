/* Ranks find each other by an id, or through their own allgather. */
#include <pthread.h>

#include "harness/hosts.h"
#include "joining.h"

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
        EXPECT_OK(exchange_create_id(&options, false, id));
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

    EXPECT_OK(exchange_create_id(&options, false, &id));
    run_ranks(3, use_id, &id);
    EXPECT_ERROR(exchange_from_id(&options, &id, 0, 1, &exchange), TUTTI_ERR_INVALID, "served");
}

TEST(id, is_not_spent_by_a_bad_call)
{
    join_options_t options = loopback_only();
    exchange_t *exchange;
    tutti_id_t id = {{0}};

    EXPECT_ERROR(exchange_from_id(&options, &id, 1, 2, &exchange), TUTTI_ERR_INVALID, "damaged");
    EXPECT_OK(exchange_create_id(&options, false, &id));
    for (size_t i = 0; i < sizeof id.bytes; i++) {
        id.bytes[i] ^= 4;
        EXPECT_STATUS(exchange_from_id(&options, &id, 1, 2, &exchange), TUTTI_ERR_INVALID);
        id.bytes[i] ^= 4;
    }
    EXPECT_ERROR(exchange_from_id(&options, &id, -1, 2, &exchange), TUTTI_ERR_INVALID, "0 to 1");
    use_id(0, 1, &id);
}

TEST(id, tells_its_kind)
{
    tutti_id_t secret, public;

    setenv("TUTTI_IFACE", "lo", 1);
    EXPECT_OK(tutti_id_create(&secret));
    EXPECT_OK(tutti_id_create_public(NULL, NULL, &public));
    EXPECT(tutti_id_is_public(&public) && !tutti_id_is_public(&secret));
    EXPECT(!tutti_id_is_public(NULL) && !tutti_id_is_public(&(tutti_id_t){{0}}));
    EXPECT_OK(tutti_id_destroy(&secret));
    EXPECT_OK(tutti_id_destroy(&public));
}

typedef struct {
    tutti_id_t id;
    int descriptors;
} doomed_t;

/* Rank 0 waits once its listener has started, which takes a descriptor. */
static void *destroy_when_waited_at(void *argument)
{
    const doomed_t *doomed = argument;

    while (count_descriptors() == doomed->descriptors)
        sleep_until(deadline_after(MILLISECOND));
    EXPECT_OK(tutti_id_destroy(&doomed->id));
    return NULL;
}

static void wait_at_a_doomed_id(int rank, int size, void *argument)
{
    join_options_t options = loopback_only();
    int before = count_descriptors();
    exchange_t *exchange;
    pthread_t thread;
    doomed_t doomed;

    (void)argument;
    EXPECT_OK(exchange_create_id(&options, true, &doomed.id));
    doomed.descriptors = count_descriptors();
    EXPECT_EQUAL(pthread_create(&thread, NULL, destroy_when_waited_at, &doomed), 0);
    EXPECT_ERROR(exchange_from_id(&options, &doomed.id, rank, size + 1, &exchange),
                 TUTTI_ERR_ABORTED, "rank 0 destroyed the id");
    pthread_join(thread, NULL);
    EXPECT_EQUAL(count_descriptors(), before);
}

TEST(id, ends_the_wait_when_it_is_destroyed)
{
    run_ranks(1, wait_at_a_doomed_id);
}

#define TOKEN "0123456789abcdef"

static void join_by_id(const tutti_id_t *id, int rank, const char *setting, const char *error)
{
    tutti_config_t config = {sizeof config, .settings = STRINGS(setting)};
    tutti_team_t *team;

    if (error) {
        EXPECT_ERROR(tutti_team_create(&config, id, rank, 2, &team), TUTTI_ERR_CONFIG, error);
        return;
    }
    EXPECT_OK(tutti_team_create(&config, id, rank, 2, &team));
    EXPECT_OK(tutti_team_destroy(team));
}

static void share_new_id(int rank, bool is_public, tutti_id_t *id)
{
    ranks_meet();
    if (rank == 0)
        EXPECT_OK(is_public ? tutti_id_create_public(NULL, NULL, id) : tutti_id_create(id));
    ranks_meet();
}

/* Each rank is in a `tutti run` of its own, and has a home of its own. */
static void join_by_both_kinds(int rank, int size, void *id)
{
    const char *shared_key = scratch_text("token_file=%s/0/tutti/key", scratch_directory());

    (void)size;
    setenv("XDG_CONFIG_HOME", scratch_text("%s/%d", scratch_directory(), rank), 1);
    setenv("TUTTI_IFACE", "eth0", 1);
    setenv("TUTTI_LAUNCHER", scratch_text("@tutti-%016d-exits", rank), 1);
    setenv("TUTTI_TOKEN", scratch_text("%016d" TOKEN, rank), 1);
    share_new_id(rank, false, id);
    join_by_id(id, rank, NULL, NULL);
    EXPECT(access(scratch_text("%s/%d", scratch_directory(), rank), F_OK) != 0);

    share_new_id(rank, true, id);
    if (rank == 1) {
        join_by_id(id, rank, NULL, "rank 1 and rank 0 share no secret; set TUTTI_TOKEN");
        join_by_id(id, rank, "job=other", "this rank's job is named other");
    }
    join_by_id(id, rank, rank == 1 ? shared_key : NULL, NULL);

    unsetenv("TUTTI_TOKEN");
    share_new_id(rank, false, id);
    if (rank == 1)
        join_by_id(id, rank, NULL, "on all ranks, or on none");
    join_by_id(id, rank, "token=" TOKEN, NULL);
}

TEST(id, suffices_if_secret_and_needs_the_key_if_public)
{
    run_ranks(2, join_by_both_kinds, scratch_shared(sizeof(tutti_id_t)),
              .hosts = hosts_make(2, AF_INET), .placement = "01");
}

static void abort_with_listed_token(int rank, int size, void *id)
{
    const char *const *settings = STRINGS(" Token = '" TOKEN "'", "TUTTI_JOB=a");
    tutti_config_t config = {sizeof config, .settings = settings};
    tutti_team_t *team;

    share_new_id(rank, true, id);
    if (rank == 1)
        exchange_abort_id(tutti_fail(TUTTI_ERR_NO_MEMORY, "none left"), settings, id, rank, size);
    else
        EXPECT_ERROR(tutti_team_create(&config, id, rank, size, &team), TUTTI_ERR_NO_MEMORY,
                     "rank 1 cannot join the team: none left");
}

TEST(id, carries_the_failure_of_a_rank_whose_token_is_in_its_config)
{
    run_ranks(2, abort_with_listed_token, scratch_shared(sizeof(tutti_id_t)),
              STRINGS("TUTTI_IFACE=lo"));
}

typedef struct {
    char gathered[4096];
    atomic_size_t bytes; /* that rank 0 has passed in all */
} board_t;

static int own_rank;

static int gather_on_board(const void *mine, void *all, size_t bytes, void *context)
{
    board_t *board = context;

    memcpy(board->gathered + bytes * (size_t)own_rank, mine, bytes);
    board->bytes += own_rank == 0 ? bytes : 0;
    ranks_meet();
    memcpy(all, board->gathered, 2 * bytes);
    ranks_meet();
    return 0;
}

static void join_by_callback(int rank, int size, void *argument)
{
    board_t *board = argument;
    tutti_team_t *team;

    own_rank = rank;
    EXPECT_OK(tutti_team_create_with(NULL, gather_on_board, board, rank, size, &team));
    EXPECT_OK(tutti_barrier(team));
    EXPECT(board->bytes < sizeof(tutti_id_t) + 32);
    EXPECT_OK(tutti_team_destroy(team));
    if (rank == 1)
        setenv("TUTTI_TOKEN", TOKEN, 1);
    EXPECT_ERROR(tutti_team_create_with(NULL, gather_on_board, board, rank, size, &team),
                 TUTTI_ERR_CONFIG, "ranks disagree on TUTTI_TOKEN");
    if (rank == 0)
        setenv("TUTTI_TOKEN", "another " TOKEN, 1);
    EXPECT_ERROR(tutti_team_create_with(NULL, gather_on_board, board, rank, size, &team),
                 TUTTI_ERR_CONFIG, "rank 1 and rank 0 share no secret; set TUTTI_TOKEN");
    setenv("TUTTI_TOKEN", TOKEN, 1);
    EXPECT_OK(tutti_team_create_with(NULL, gather_on_board, board, rank, size, &team));
    EXPECT_OK(tutti_team_destroy(team));
}

static void fail_by_callback(int rank, int size, void *board)
{
    tutti_team_t *team;

    own_rank = rank;
    if (rank == 1)
        apply_variables("TUTTI_TOKEN TUTTI_TOKEN_FILE=/proc/none", rank);
    EXPECT_ERROR(tutti_team_create_with(NULL, gather_on_board, board, rank, size, &team),
                 TUTTI_ERR_CONFIG, "rank 1 cannot join the team: cannot read /proc/none");
    apply_variables("TUTTI_TOKEN TUTTI_TOKEN_FILE TUTTI_IFACE=lo", rank);
    EXPECT_ERROR(tutti_team_create_with(NULL, gather_on_board, board, rank, size, &team),
                 TUTTI_ERR_CONFIG, "set TUTTI_IFACE on rank 0");
    unsetenv("TUTTI_IFACE");
    if (rank == 1)
        EXPECT_EXIT(run_command(STRINGS("ip", "address", "flush", "eth0")), 0);
    EXPECT_ERROR(tutti_team_create_with(NULL, gather_on_board, board, rank, size, &team),
                 TUTTI_ERR_PEER_LOST, "it cannot reach rank 0 at 10.0.0.1:");
}

TEST(callback, tells_all_of_a_rank_that_cannot_get_to_rank_0)
{
    run_ranks(2, fail_by_callback, scratch_shared(sizeof(board_t)),
              STRINGS("TUTTI_LINK_TIMEOUT=2s"), .hosts = hosts_make(2, AF_INET), .placement = "01");
}

TEST(callback, carries_only_an_id_and_needs_no_key_file)
{
    run_ranks(2, join_by_callback, scratch_shared(sizeof(board_t)),
              STRINGS("TUTTI_TOKEN", "XDG_CONFIG_HOME=/proc/none"), .hosts = hosts_make(2, AF_INET),
              .placement = "01");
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
