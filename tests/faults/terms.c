/* A binding's words and sites in the texts, and the announcement of a failure. */
#include <signal.h>
#include <tutti/terms.h>
#include <unistd.h>

#include "failing.h"
#include "health/dispatch.h"
#include "team/team.h"

static const tutti_term_t terms[] = {{"allreduce", "all_reduce"},
                                     {"tutti_team_shrink", "shrink_group"},
                                     {"tutti_finalize", "end"},
                                     {NULL, NULL}};

static void describe(tutti_team_t *team, const int *global_ranks, bool announces)
{
    EXPECT_OK(
        tutti_team_describe(team, &(tutti_description_t){sizeof(tutti_description_t), terms,
                                                         "the pair", global_ranks, announces}));
    ranks_meet();
}

static tutti_request_t *start_at(tutti_call_t call, const tutti_site_t *site)
{
    static float src[64], dst[64];
    tutti_request_t *request;

    call.size = sizeof call;
    call.dtype = TUTTI_FLOAT32;
    call.src = src;
    call.dst = dst;
    EXPECT_OK(tutti_request_create(tutti_world(), &call, &request));
    EXPECT_OK(tutti_request_set_site(request, site));
    EXPECT_OK(tutti_request_start(request));
    return request;
}

static void expect_mismatch_at(tutti_call_t call, const tutti_site_t *site, const char *text)
{
    tutti_request_t *request = start_at(call, site);

    ranks_meet();
    EXPECT_ERROR(tutti_request_wait(request), TUTTI_ERR_MISMATCH, text);
    EXPECT_OK(tutti_request_free(request));
}

static void differ_in_count(int rank, int size, void *argument)
{
    static const char *const files[] = {"a.py", "a.py", "b%s.py", NULL, "c.py"};

    (void)size, (void)argument;
    describe(tutti_world(), (int[]){4, 5, 9, 2, 7}, false);
    expect_mismatch_at(
        (tutti_call_t){.collective = TUTTI_ALLREDUCE,
                       .count = rank == 2  ? 1
                                : rank < 2 ? 2
                                           : 3},
        tutti_site(rank == 2 ? "sum" : NULL, files[rank], 12),
        "all_reduce #1 on the pair: the calls differ in the count: rank 2 (global rank 9) passed 1 "
        "float32 in sum at b%s.py:12, ranks 3-4 (global ranks 2,7) passed 3 float32 (rank 4 "
        "(global rank 7) at c.py:12), ranks 0-1 (global ranks 4-5) passed 2 float32 at a.py:12;");
}

TEST(terms, a_mismatch_gives_each_sides_site_and_global_ranks)
{
    run_world(5, differ_in_count);
}

static void differ_in_elements(int rank, int size, void *argument)
{
    (void)size, (void)argument;
    expect_mismatch_at(
        (tutti_call_t){.collective = TUTTI_BCAST, .count = rank == 1 ? 6 : 5},
        tutti_site_of_elements(NULL, NULL, 0, rank == 2 ? "word" : "point", rank == 2 ? 4 : 12),
        "rank 1 passed 2 point (24 bytes), ranks 0,2 passed 20 bytes;");
}

TEST(terms, a_mismatch_counts_in_a_sites_elements)
{
    run_world(3, differ_in_elements, .environment = STRINGS("TUTTI_CHECK=strict"));
}

static void differ_behind_others(int rank, int size, void *argument)
{
    tutti_request_t *requests[40];

    (void)size, (void)argument;
    for (int i = 0; i < 40; i++) {
        if (i == 0 && rank == 0)
            ranks_meet();
        requests[i] =
            rank == 1 || i == 0
                ? start_at((tutti_call_t){.collective = TUTTI_ALLREDUCE, .count = 1 + rank},
                           tutti_site(NULL, rank ? "far.py" : "near.py", i ? 20 + i : 1))
                : NULL;
    }
    if (rank == 1)
        ranks_meet();
    EXPECT_ERROR(tutti_request_wait(requests[0]), TUTTI_ERR_MISMATCH, "1 float32 at near.py:1");
    EXPECT_CONTAINS(tutti_last_error(), "2 float32 at far.py:1");
    for (int i = 0; i < 40 && requests[i]; i++) {
        EXPECT_STATUS(tutti_request_wait(requests[i]), TUTTI_ERR_MISMATCH);
        EXPECT_OK(tutti_request_free(requests[i]));
    }
}

TEST(terms, a_site_is_found_behind_later_calls)
{
    run_world(2, differ_behind_others);
}

static void differ_in_pair(int rank, int size, void *argument)
{
    size_t sends[] = {1, 1 + (rank == 0)}, receives[] = {1, 1}, offsets[] = {0, 8};
    tutti_request_t *request = start_at((tutti_call_t){.collective = TUTTI_ALLTOALLV,
                                                       .src_counts = sends,
                                                       .src_offsets = offsets,
                                                       .dst_counts = receives,
                                                       .dst_offsets = offsets},
                                        tutti_site("swap", "pair.py", 1 + rank));

    (void)size, (void)argument;
    expect_failure(tutti_world(), tutti_request_wait(request), TUTTI_ERR_MISMATCH,
                   "; rank 0 called swap at pair.py:1; rank 1 called swap at pair.py:2");
    EXPECT_OK(tutti_request_free(request));
}

TEST(terms, so_does_a_pair_that_disagrees)
{
    run_world(2, differ_in_pair);
}

static void finish_at(tutti_call_t call, const char *file, int line)
{
    tutti_request_t *request = start_at(call, tutti_site(NULL, file, line));

    EXPECT_OK(tutti_request_wait(request));
    EXPECT_OK(tutti_request_free(request));
}

/* Each takes itself for the root, so nothing shows until the barrier. */
static void differ_unnoticed(int rank, int size, void *argument)
{
    char file[100] = "";

    (void)size, (void)argument;
    memset(file, 'a' + rank, sizeof file - 1);
    for (int line = 1; line <= 12; line++)
        finish_at((tutti_call_t){.collective = TUTTI_BCAST, .count = 1, .root = rank}, file, line);
    ranks_meet();
    EXPECT_ERROR(tutti_barrier(tutti_world()), TUTTI_ERR_MISMATCH, "aaa:1");
    EXPECT_CONTAINS(tutti_last_error(), "bbb:1");
}

TEST(terms, a_site_is_found_a_dozen_long_paths_back)
{
    run_world(2, differ_unnoticed);
}

typedef enum { SENDER_STAYS, SENDER_LEAVES, SENDER_STOPS, SENDER_RECEIVES } sender_t;

static void send_too_much(int rank, int size, void *argument)
{
    sender_t sender = *(sender_t *)argument;
    int receiver = sender != SENDER_RECEIVES;
    tutti_call_t send = {.collective = TUTTI_SEND, .count = 2, .root = receiver};

    (void)size;
    EXPECT_OK(tutti_init(NULL));
    if (rank == 0)
        finish_at(send, "out.py", 1);
    if (rank == 0 && sender != SENDER_LEAVES)
        finish_at(send, "out.py", 2);
    if (rank == 0 && sender == SENDER_LEAVES)
        EXPECT_OK(tutti_finalize());
    if (rank == 0 && sender == SENDER_STOPS)
        control_lock();
    ranks_meet();
    if (rank == receiver) {
        tutti_request_t *request = start_at((tutti_call_t){.collective = TUTTI_RECV, .count = 1},
                                            tutti_site("take", "in.py", 3));

        EXPECT_ERROR(tutti_request_wait(request), TUTTI_ERR_MISMATCH, " called take at in.py:3");
        EXPECT_EQUAL(!strstr(tutti_last_error(), "; rank 0 called send at out.py:1"),
                     sender == SENDER_STOPS);
        EXPECT_OK(tutti_request_free(request));
    }
    ranks_meet();
    if (rank == 0 && sender == SENDER_STOPS)
        control_unlock();
    if (tutti_world())
        EXPECT_OK(tutti_finalize());
}

TEST(terms, a_message_that_does_not_fit_gives_its_senders_site_if_that_answers)
{
    for (sender_t sender = SENDER_STAYS; sender <= SENDER_RECEIVES; sender++)
        run_ranks(2, send_too_much, .argument = &sender);
}

static void await_each_other(int rank, int size, void *argument)
{
    tutti_request_t *request = start_at((tutti_call_t){.collective = TUTTI_RECV, .root = 1 - rank},
                                        tutti_site(NULL, "a.py", 1 + rank));

    (void)size, (void)argument;
    if (rank == 0) {
        do
            EXPECT_STATUS(tutti_request_wait_for(request, 0.05), TUTTI_IN_PROGRESS);
        while (tutti_request_diagnose(request), !strstr(tutti_last_error(), "now waiting"));
        EXPECT_CONTAINS(tutti_last_error(),
                        "now waiting in recv at a.py:2 for rank 0); rank 0 called recv at a.py:1");
        EXPECT_OK(tutti_team_abort(tutti_world()));
    }
    EXPECT_STATUS(tutti_request_wait(request), TUTTI_ERR_ABORTED);
    EXPECT_OK(tutti_request_free(request));
}

TEST(terms, ranks_that_await_each_other_are_shown_with_their_sites)
{
    run_world(2, await_each_other);
}

TEST(terms, a_status_travels_without_its_spare_room_and_is_checked)
{
    rank_status_t status = {.sites_used = 5, .sites = "\0\0\0ab", .message_site = 3}, copy;

    EXPECT(status_unpack(&status, status_bytes(&status), &copy));
    EXPECT_TEXT(site_place(copy.sites + copy.message_site), "");
    EXPECT(!status_unpack(&status, status_bytes(&status) - 1, &copy));
    status.message_site = 6;
    EXPECT(!status_unpack(&status, status_bytes(&status), &copy));
    status.sites_used = SITES_BYTES;
    EXPECT(!status_unpack(&status, status_bytes(&status), &copy));
}

TEST(terms, a_site_is_text_whatever_its_file_is_called)
{
    char file[4096] = "";

    EXPECT(tutti_site("a", "b", 1) == tutti_site("a", "b", 1));
    EXPECT(tutti_site("a", "b", 1) != tutti_site("a", "b", 2));
    EXPECT_TEXT(
        site_place(site_texts(tutti_site(NULL, "é\n\x1b\xff\xc0\x80\xed\xa0\x80€\xe2\x82", 3))),
        "é????????€??:3");
    for (char *end = file; end < file + 3000;)
        end = stpcpy(end, "€");

    const char *place = site_place(site_texts(tutti_site(NULL, file, 3)));
    EXPECT(strncmp(place, "...€", strlen("...€")) == 0 && strlen(place) < 256);
    EXPECT_CONTAINS(place, "€:3");
}

static void lose_a_rank(int rank, int size, void *argument)
{
    (void)size, (void)argument;
    EXPECT_OK(tutti_init(NULL));
    if (rank % 2)
        describe(tutti_world(), NULL, false);
    else
        ranks_meet();
    ranks_meet();
    if (rank == 0)
        raise(SIGKILL);
    expect_failure(tutti_world(), tutti_barrier(tutti_world()), TUTTI_ERR_PEER_LOST,
                   rank % 2 ? "finalizing; shrink_group lets"
                            : "finalizing; tutti_team_shrink lets");
    EXPECT_OK(tutti_finalize());
    tutti_set_terms(terms);
    EXPECT_ERROR(tutti_finalize(), TUTTI_ERR_STATE, "end was called with no tutti_init before it");
}

TEST(terms, each_rank_is_advised_in_its_own_words)
{
    const outcome_t *outcomes = run_ranks(4, lose_a_rank, .may_die = 1);

    for (int rank = 1; rank < 4; rank++)
        EXPECT_TEXT(outcomes[rank].err, "");
}

/* ---- Announcements ---- */

static _Atomic int errors_logged;

static void count_errors(tutti_log_level_t level, const char *text)
{
    fprintf(stderr, "%s\n", text);
    errors_logged += level == TUTTI_LOG_ERROR;
}

static tutti_team_t *join_announcing(void)
{
    tutti_team_t *part;

    tutti_set_log_sink(count_errors);
    EXPECT_OK(tutti_init(NULL));
    EXPECT_OK(tutti_team_split(tutti_world(), 0, 0, &part));
    describe(tutti_world(), NULL, true);
    describe(part, NULL, true);
    return part;
}

static void die_twice(int rank, int size, void *argument)
{
    tutti_team_t *part = join_announcing(), *rest;

    (void)size, (void)argument;
    if (rank == 3)
        raise(SIGKILL);
    EXPECT_STATUS(tutti_barrier(tutti_world()), TUTTI_ERR_PEER_LOST);
    EXPECT_STATUS(tutti_barrier(part), TUTTI_ERR_PEER_LOST);
    EXPECT_EQUAL(errors_logged, 1);
    EXPECT_OK(tutti_team_shrink(part, &rest));
    EXPECT_OK(tutti_team_describe(
        rest, &(tutti_description_t){sizeof(tutti_description_t), .announces = 1}));
    if (tutti_barrier(rest) == TUTTI_OK && rank == 2)
        raise(SIGKILL);
    EXPECT_STATUS(tutti_barrier(rest), TUTTI_ERR_PEER_LOST);
    EXPECT_EQUAL(errors_logged, 2);
    EXPECT_OK(tutti_team_destroy(rest));
    EXPECT_OK(tutti_team_destroy(part));
    EXPECT_OK(tutti_finalize());
}

TEST(terms, a_death_is_announced_once_for_all_teams_and_the_next_again)
{
    const outcome_t *outcomes = run_ranks(4, die_twice, .may_die = 0xc);

    EXPECT_CONTAINS(outcomes[0].err, "the pair: rank 3 (pid");
    EXPECT_CONTAINS(outcomes[0].err, "/shrunk\": rank 2 (pid");
}

static void die_after_a_mismatch(int rank, int size, void *argument)
{
    tutti_team_t *part = join_announcing();
    char bytes[2] = "";

    (void)size, (void)argument;
    EXPECT_STATUS(tutti_allreduce(part, bytes, bytes, 1 + rank, TUTTI_UINT8, TUTTI_SUM),
                  TUTTI_ERR_MISMATCH);
    EXPECT_OK(tutti_barrier(tutti_world()));
    ranks_meet();
    if (rank == 1)
        raise(SIGKILL);
    EXPECT_STATUS(tutti_barrier(tutti_world()), TUTTI_ERR_PEER_LOST);
    EXPECT_EQUAL(errors_logged, 2);
    EXPECT_OK(tutti_team_destroy(part));
    EXPECT_OK(tutti_finalize());
}

TEST(terms, a_failure_that_the_program_has_survived_does_not_silence_the_next)
{
    run_ranks(2, die_after_a_mismatch, .may_die = 2);
}

static const health_t *watched;

/* It runs under the control lock. */
static void expect_no_gathering(tutti_log_level_t level, const char *text)
{
    EXPECT(watched->failure.losses_due == 0);
    count_errors(level, text);
}

static void die_unawaited(int rank, int size, void *argument)
{
    (void)size, (void)argument;
    EXPECT_OK(tutti_init(NULL));
    watched = team_of(tutti_world())->engine.health;
    tutti_set_log_sink(expect_no_gathering);
    describe(tutti_world(), NULL, true);
    if (rank == 1)
        raise(SIGKILL);
    while (errors_logged == 0)
        usleep(1000);
    EXPECT_OK(tutti_finalize());
}

TEST(terms, a_death_is_announced_without_a_wait_for_more)
{
    run_ranks(2, die_unawaited, .may_die = 2);
}

static void abandon(int rank, int size, void *argument)
{
    tutti_team_t *part = join_announcing();

    (void)size, (void)argument;
    if (rank == 1)
        EXPECT_OK(tutti_team_abandon(part));
    ranks_meet();
    while (rank != 1 && errors_logged == 0)
        usleep(1000);
    EXPECT_OK(tutti_barrier(tutti_world()));
    EXPECT_EQUAL(errors_logged, rank != 1);
    EXPECT_OK(tutti_team_destroy(part));
    EXPECT_OK(tutti_finalize());
}

TEST(terms, abandoning_is_announced_and_fails_no_team)
{
    EXPECT_CONTAINS(run_ranks(3, abandon)[2].err, "leaves after an error; see its output");
}
