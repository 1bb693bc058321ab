/* Child processes, with their output kept and a deadline, and commands run as such. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "internal.h"

enum { SECONDS_AFTER_A_FAILURE = 3, SIGNALLED = 128, NOT_FOUND = 127 };

static int memory_file(const char *text, int flags)
{
    int file = memfd_create("harness", MFD_CLOEXEC);

    EXPECT(file >= 0);
    EXPECT_EQUAL(pwrite(file, text, strlen(text), 0), strlen(text));
    EXPECT_EQUAL(fcntl(file, F_SETFL, flags), 0);
    return file;
}

bool child_start(child_t *child, const char *input)
{
    int in = memory_file(input ?: "", 0);

    child->out = memory_file("", O_APPEND);
    child->err = memory_file("", O_APPEND);
    fflush(NULL);
    child->pid = fork();
    EXPECT(child->pid >= 0);
    setpgid(child->pid, 0); /* by both, so that it holds whichever runs first */
    if (child->pid == 0) {
        suite_leave();
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(in, STDIN_FILENO);
        dup2(child->out, STDOUT_FILENO);
        dup2(child->err, STDERR_FILENO);
    }
    close(in);
    return child->pid == 0;
}

/* Leaves the child unreaped, so that its pid still names its group and no other. */
static bool has_ended(const child_t *child)
{
    siginfo_t info = {0};

    waitid(P_PID, child->pid, &info, WEXITED | WNOHANG | WNOWAIT);
    return info.si_pid != 0;
}

static outcome_t reap(child_t *child)
{
    int status = 0;

    kill(-child->pid, SIGKILL);
    kill(child->pid, SIGKILL); /* it may have left its group */
    TEMP_FAILURE_RETRY(waitpid(child->pid, &status, 0));
    child->pid = 0;

    outcome_t outcome = {WIFEXITED(status) ? WEXITSTATUS(status) : SIGNALLED + WTERMSIG(status),
                         read_descriptor(child->out), read_descriptor(child->err)};

    close(child->out);
    close(child->err);
    return outcome;
}

bool children_finish(child_t *children, outcome_t *outcomes, int count, double deadline)
{
    int64_t end = deadline_after((int64_t)((deadline ?: DEFAULT_DEADLINE_SECONDS) * SECOND));
    int running = count;
    sigset_t ended, before;

    sigemptyset(&ended);
    sigaddset(&ended, SIGCHLD);
    pthread_sigmask(SIG_BLOCK, &ended, &before);
    while (running > 0 && tutti_now() < end) {
        for (int i = 0; i < count; i++) {
            if (!children[i].pid || !has_ended(&children[i]))
                continue;
            outcomes[i] = reap(&children[i]);
            running--;

            int64_t soon = deadline_after(SECONDS_AFTER_A_FAILURE * SECOND);

            if (outcomes[i].status != 0 && !children[i].may_fail && soon < end)
                end = soon;
        }
        /* Not for long, since another thread may take the signal. */
        if (running > 0)
            sigtimedwait(&ended, NULL, &(struct timespec){.tv_nsec = 50 * MILLISECOND});
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    for (int i = 0; i < count; i++)
        if (children[i].pid)
            outcomes[i] = reap(&children[i]);
    return running == 0;
}

void outcome_show(const char *who, outcome_t outcome)
{
    if (outcome.status > SIGNALLED)
        fprintf(stderr, "---- %s: %s\n", who, strsignal(outcome.status - SIGNALLED));
    else
        fprintf(stderr, "---- %s: exit status %d\n", who, outcome.status);
    fprintf(stderr, "%s%s", outcome.out, outcome.err);
}

void environment_apply(const char *const *environment)
{
    for (; environment && *environment; environment++) {
        char *value = scratch_text("%s", *environment);
        const char *name = strsep(&value, "=");

        EXPECT_EQUAL(value ? setenv(name, value, 1) : unsetenv(name), 0);
    }
}

outcome_t run_command_line(const command_line_t *command)
{
    const char *program = command->arguments[0];
    child_t child = {0};
    outcome_t outcome = {0, "", ""};

    if (child_start(&child, command->input)) {
        environment_apply(command->environment);
        unsetenv("CMOCKA_TEST_ABORT");
        execvp(program, (char *const *)command->arguments);
        perror(program);
        _exit(NOT_FOUND);
    }
    if (!children_finish(&child, &outcome, 1, command->deadline)) {
        outcome_show(program, outcome);
        FAIL("%s was still running at its deadline", program);
    }
    return outcome;
}

void expect_exit_at(const char *file, int line, outcome_t outcome, int wanted)
{
    if (outcome.status != wanted)
        outcome_show("the command", outcome);
    expect_equal_at(file, line, "the exit status", outcome.status, wanted);
}
