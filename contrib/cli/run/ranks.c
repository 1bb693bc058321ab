/* `tutti run`: starts a rank's process, and finds all that the ranks have started. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <unistd.h>

#include "../commands.h"
#include "../flags.h"
#include "run.h"

enum { SPARE_DESCRIPTORS = 32, PIPES = 3 };

static cores_t cores;
static struct rlimit users_limit; /* on descriptors, which ranks get back */

__attribute__((format(printf, 2, 3))) static void set_variable(const char *name, const char *format,
                                                               ...)
{
    char value[64];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(value, sizeof value, format, arguments);
    va_end(arguments);
    setenv(name, value, 1);
}

static bool raise_descriptor_limit(int size)
{
    rlim_t needed = 2 * (rlim_t)size + SPARE_DESCRIPTORS;

    getrlimit(RLIMIT_NOFILE, &users_limit);
    if (users_limit.rlim_max < needed)
        return complain("%d ranks need %ju open files, but the limit (ulimit -Hn) is %ju", size,
                        (uintmax_t)needed, (uintmax_t)users_limit.rlim_max);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){users_limit.rlim_max, users_limit.rlim_max});
    return true;
}

static bool is_set(const char *variable)
{
    const char *value = getenv(variable) ?: "";

    return value[strspn(value, " \t\r\n")] != '\0';
}

/* The user's own token stays, for teams with processes outside this run. One that is drawn starts
 * with the digits in the run's name, by which the library knows to use it for this job alone. */
static void offer_token(const uint64_t random[3])
{
    char outer[32];

    snprintf(outer, sizeof outer, "@tutti-%.16s-exits", getenv("TUTTI_TOKEN") ?: "");
    if (strcmp(outer, getenv("TUTTI_LAUNCHER") ?: "") == 0 ||
        (!is_set("TUTTI_TOKEN") && !is_set("TUTTI_TOKEN_FILE")))
        set_variable("TUTTI_TOKEN", "%016" PRIx64 "%016" PRIx64 "%016" PRIx64, random[0], random[1],
                     random[2]);
}

bool ranks_prepare(const run_options_t *options, char *notice_name, size_t name_bytes)
{
    uint64_t random[3];

    if (!raise_descriptor_limit(options->size))
        return false;
    if (getrandom(random, sizeof random, 0) != sizeof random)
        return complain("cannot get random bytes: %s", strerror(errno));
    snprintf(notice_name, name_bytes, "tutti-%016" PRIx64 "-exits", random[0]);
    offer_token(random);
    set_variable("TUTTI_LAUNCHER", "@%s", notice_name);
    set_variable("TUTTI_ROOT", "@tutti-%016" PRIx64, random[0]);
    set_variable("TUTTI_SIZE", "%d", options->size);
    if (options->bind)
        cores_read(&cores);
    return true;
}

/* In the child. The pipes are for its output, its errors, and the errno of a failed exec. */
static _Noreturn void become_rank(const run_options_t *options, int number, int pipes[PIPES][2],
                                  pid_t parent)
{
    cpu_mask_t share;
    sigset_t none;

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(EXIT_FAILURE);
    set_variable("TUTTI_RANK", "%d", number);
    if (options->hosts > 0)
        set_variable("TUTTI_HOST_ID", "host%d", number * options->hosts / options->size);
    if (options->bind && cores_share(&cores, number, options->size, &share))
        sched_setaffinity(0, sizeof share, share.sets);
    if (number > 0)
        dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(pipes[0][1], STDOUT_FILENO);
    dup2(pipes[1][1], STDERR_FILENO);
    setrlimit(RLIMIT_NOFILE, &users_limit);
    signal(SIGINT, SIG_DFL); /* a script starts its background jobs with this ignored */
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execvp(options->command[0], options->command);
    int error = errno;

    _exit(write(pipes[2][1], &error, sizeof error) < 0 ? EXIT_FAILURE : exit_status_of_exec(error));
}

int rank_start(const run_options_t *options, int number, rank_t *rank)
{
    sink_t *errors = rank->forwarders[1].sink;
    int pipes[PIPES][2], opened = 0, error;
    pid_t parent = getpid();

    while (opened < PIPES && pipe2(pipes[opened], O_CLOEXEC) == 0)
        opened++;
    pid_t pid = opened == PIPES ? fork() : -1;

    if (pid == 0)
        become_rank(options, number, pipes, parent);
    if (pid < 0) {
        sink_say(errors, "cannot start rank %d: %s", number, strerror(errno));
        while (opened-- > 0) {
            close(pipes[opened][0]);
            close(pipes[opened][1]);
        }
        return EXIT_FAILURE;
    }
    rank->pid = pid;
    for (int i = 0; i < PIPES; i++)
        close(pipes[i][1]);
    for (int i = 0; i < 2; i++) {
        rank->forwarders[i].fd = pipes[i][0];
        fcntl(pipes[i][0], F_SETFL, O_NONBLOCK);
    }
    bool failed = TEMP_FAILURE_RETRY(read(pipes[2][0], &error, sizeof error)) == sizeof error;

    close(pipes[2][0]);
    if (!failed)
        return 0;
    sink_say(errors, "cannot run \"%s\": %s", options->command[0], strerror(error));
    return exit_status_of_exec(error);
}

/* 0 for a process that is gone. */
static pid_t parent_of(pid_t pid)
{
    char text[256];

    snprintf(text, sizeof text, "/proc/%d/stat", pid);
    int fd = open(text, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return 0;
    ssize_t got = read(fd, text, sizeof text - 1);

    close(fd);
    text[got > 0 ? got : 0] = '\0';
    const char *name_end = strrchr(text, ')'); /* "pid (name) S parent ..." */

    return name_end && strlen(name_end) > 4 ? (pid_t)strtol(name_end + 4, NULL, 10) : 0;
}

/* The launcher is a subreaper, so no process of the job can lose it as an ancestor. */
int signal_descendants(int signal_number)
{
    DIR *processes = opendir("/proc");
    pid_t self = getpid();
    int count = 0;

    if (!processes)
        return 0;
    for (struct dirent *entry; (entry = readdir(processes));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10), ancestor = pid;

        while (ancestor > 1 && ancestor != self)
            ancestor = parent_of(ancestor);
        if (ancestor == self && pid != self)
            count += kill(pid, signal_number) == 0;
    }
    closedir(processes);
    return count;
}
