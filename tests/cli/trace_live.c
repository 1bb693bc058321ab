/* `tutti trace --pid`, against a stand-in for a rank's control thread. */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/recorders.h"

static int listen_as(pid_t pid)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    struct stat space;
    int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    EXPECT_EQUAL(stat("/proc/self/ns/pid", &space), 0);

    int length = sprintf(address.sun_path + 1, "tutti-trace-%ju-%d", (uintmax_t)space.st_ino, pid);
    EXPECT_EQUAL(bind(listener, (struct sockaddr *)&address,
                      offsetof(struct sockaddr_un, sun_path) + 1 + length),
                 0);
    EXPECT_EQUAL(listen(listener, 4), 0);
    return listener;
}

typedef struct {
    int listener;
    const char *answer;
} server_t;

static void *answer_once(void *context)
{
    const server_t *server = context;
    int asker = accept(server->listener, NULL, NULL);

    send(asker, server->answer, strlen(server->answer), MSG_NOSIGNAL);
    close(asker);
    return NULL;
}

static const char *number(int value)
{
    return scratch_text("%d", value);
}

/* Asks this very process, which gives `answer`. Its single quotes stand for double ones. */
static outcome_t ask(const char *answer, const char *option)
{
    char *text = scratch_text("%s", answer);
    server_t server = {listen_as(getpid()), text};
    pthread_t thread;

    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    EXPECT_EQUAL(pthread_create(&thread, NULL, answer_once, &server), 0);

    outcome_t outcome = run_tutti("trace", "--pid", number(getpid()), option);
    shutdown(server.listener, SHUT_RDWR);
    pthread_join(thread, NULL);
    close(server.listener);
    return outcome;
}

static const char *rank_entry(int rank, const char *state, int awaited)
{
    return scratch_text("{'rank':%d,'pid':%d,'host':'h','state':'%s','call':4,'collective':"
                        "'barrier','waits_in':'barrier','waits_for':%d,'waited_s':2.5}",
                        rank, 100 + rank, state, awaited);
}

/* `awaited` has a peer for each rank that waits, and the rank itself for one that does not. */
static const char *team_entry(const char *name, int size, const int *awaited)
{
    const char *ranks = "";

    for (int rank = 0; rank < size; rank++)
        ranks = scratch_text(
            "%s%s%s", ranks, rank ? "," : "",
            rank_entry(rank, awaited[rank] == rank ? "outside" : "waiting", awaited[rank]));
    return scratch_text("{'name':'%s','size':%d,'rank':0,'error':null,'ranks':[%s]}", name, size,
                        ranks);
}

static const char *report(const char *teams)
{
    outcome_t outcome = ask(scratch_text("{'teams':[%s]}", teams), NULL);

    EXPECT_EXIT(outcome, 0);
    return outcome.out;
}

TEST(live, groups_ranks_and_names_the_end_of_the_chains)
{
    EXPECT_TEXT(report(team_entry("w", 6, (int[]){2, 2, 4, 2, 4, -1})),
                "team \"w\": 6 ranks\n"
                "  ranks 0-1,3: waiting in barrier #4 for rank 2 (2.5 s)\n"
                "  rank 2: waiting in barrier #4 for rank 4 (2.5 s)\n"
                "  rank 4: in no call, after barrier #4\n"
                "  rank 5: waiting in barrier #4 for any rank (2.5 s)\n"
                "  the waits end at rank 4\n"
                "    rank 4 is pid 104 on h\n");
}

TEST(live, a_long_chain_takes_a_few_lines)
{
    int awaited[200];

    for (int rank = 0; rank < 200; rank++)
        awaited[rank] = rank == 7 ? 7 : (rank + 1) % 200;

    const char *out = report(team_entry("w", 200, awaited));
    EXPECT_CONTAINS(out, "ranks 0-6,8-199: waiting in barrier #4 for several ranks");
    EXPECT_CONTAINS(out, "the waits end at rank 7\n");
}

TEST(live, shows_circles_and_waits_on_other_teams)
{
    EXPECT_CONTAINS(report(team_entry("w", 4, (int[]){1, 2, 3, 1})), "in a circle: ranks 1-3\n");
    EXPECT_CONTAINS(report(scratch_text("%s,%s", team_entry("a", 2, (int[]){1, 1}),
                                        team_entry("b", 2, (int[]){0, 0}))),
                    "rank 1 is pid 101 on h; as rank 1 of team \"b\" it is waiting in barrier #4");
}

TEST(live, a_name_stays_text)
{
    const char *team = team_entry("\\u001b\\u009b", 1, (int[]){0});
    outcome_t outcome = ask(scratch_text("{'teams':[%s]}", team), "--json");

    EXPECT_EXIT(outcome, 0);
    EXPECT_CONTAINS(outcome.out, "\"name\": \"\\u001B\\u009B\"");
    EXPECT_CONTAINS(outcome.out, "\"waited_s\": 2.5");
    EXPECT_CONTAINS(report(team), "team \"\\x1b\\xc2\\x9b\"");
}

TEST(live, a_refusal_or_a_broken_answer_is_explained)
{
    static const char *const samples[][2] = {
        {"{'error':'not yours'}", "not yours"}, {"{'teams':[", "cut off"}, {"[]", "no teams"}};

    for (size_t i = 0; i < sizeof samples / sizeof *samples; i++) {
        outcome_t outcome = ask(samples[i][0], NULL);

        EXPECT_EXIT(outcome, 2);
        EXPECT_CONTAINS(outcome.err, samples[i][1]);
    }
    EXPECT_CONTAINS(report("7,{'ranks':[null,{'rank':0,'state':1},{'rank':1e99}]}"), "unknown");
}

TEST(live, silence_ends_at_the_deadline)
{
    int listener = listen_as(getpid());
    outcome_t outcome = run_tutti("trace", "--pid", number(getpid()), "--timeout", "0.1");

    close(listener);
    EXPECT_EXIT(outcome, 2);
    EXPECT_CONTAINS(outcome.err, "has not answered within 0.1 s");
}

TEST(live, only_the_process_itself_is_believed)
{
    pid_t child = fork();

    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        pause();
        _exit(0);
    }
    EXPECT(child > 0);

    outcome_t no_socket = run_tutti("trace", "--pid", number(child));
    int listener = listen_as(child);
    outcome_t impostor = run_tutti("trace", "--pid", number(child));

    close(listener);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    EXPECT_CONTAINS(no_socket.err, "it has no team");
    EXPECT_CONTAINS(impostor.err, scratch_text("held by another process, %d", getpid()));
    EXPECT_CONTAINS(run_tutti("trace", "--pid", "2147483647").err, "no such process");
}
