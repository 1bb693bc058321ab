/* `tutti run`: watches over a job until its last process has gone.
 *
 * The process that the user started is only a guard; its child, the supervisor, starts the ranks.
 * Whichever of the two is killed, the other clears the job away. All stay in the user's process
 * group, so that rank 0 can read the terminal, and Ctrl-C and Ctrl-Z reach every process. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <tutti/component.h>
#include <unistd.h>

#include "run.h"

#define MILLISECOND INT64_C(1000000)
#define TIME_TO_REPORT (1000 * MILLISECOND) /* from a rank's failure to SIGTERM for the others */
#define TIME_TO_EXIT (2000 * MILLISECOND)   /* from then to SIGKILL */
#define GUARD_DIED SIGRTMIN

enum { EXIT_SIGNAL = 128, OWN_DESCRIPTORS = 2 };

typedef enum { RUNNING, FAILING, STOPPING, KILLING } job_phase_t;

typedef struct {
    const run_options_t *options;
    rank_t *ranks;
    struct pollfd *fds; /* signals, notices, and then each rank's forwarders */
    sink_t sinks[2];
    int alive, status;
    job_phase_t phase;
    int64_t phase_end;
    int signals, notices;
    char notice_name[32], notice[96];
} launched_job_t;

static void enter(launched_job_t *job, job_phase_t phase, int64_t duration)
{
    job->phase = phase;
    job->phase_end = tutti_now() + duration;
}

static void signal_ranks(const launched_job_t *job, int signal_number)
{
    for (int i = 0; i < job->options->size; i++)
        if (job->ranks[i].pid > 0)
            kill(job->ranks[i].pid, signal_number);
}

static void stop(launched_job_t *job, int signal_number)
{
    if (signal_descendants(signal_number) == 0) /* there is no /proc */
        signal_ranks(job, signal_number);
    enter(job, signal_number == SIGKILL ? KILLING : STOPPING, TIME_TO_EXIT);
}

/* Ranks that wait to join keep trying this socket, which exists only once they wait in vain. */
static void open_notices(launched_job_t *job)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    char *end = stpcpy(address.sun_path + 1, job->notice_name);

    job->notices = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (job->notices >= 0 &&
        (bind(job->notices, (struct sockaddr *)&address, (socklen_t)(end - (char *)&address)) ||
         listen(job->notices, SOMAXCONN))) {
        close(job->notices);
        job->notices = -1;
    }
}

static void give_notice(const launched_job_t *job)
{
    int fd = accept4(job->notices, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    if (fd >= 0) {
        send(fd, job->notice, strlen(job->notice), MSG_NOSIGNAL);
        close(fd);
    }
}

/* Bounded, since a process that the rank left behind may never stop writing. */
static void drain(rank_t *rank)
{
    enum { READS_MAX = 32 };

    for (int i = 0; i < 2; i++)
        for (int reads = 0; reads < READS_MAX && forwarder_read(&rank->forwarders[i]); reads++)
            continue;
}

static void rank_ended(launched_job_t *job, int number, int how)
{
    int status = WIFSIGNALED(how) ? EXIT_SIGNAL + WTERMSIG(how) : WEXITSTATUS(how);
    char text[sizeof job->notice];

    if (WIFSIGNALED(how))
        snprintf(text, sizeof text, "rank %d was killed by signal %d (%s)", number, WTERMSIG(how),
                 strsignal(WTERMSIG(how)));
    else
        snprintf(text, sizeof text, "rank %d exited with status %d", number, status);
    job->ranks[number].pid = 0;
    job->alive--;
    drain(&job->ranks[number]);
    if (!job->notice[0]) {
        memcpy(job->notice, text, sizeof text);
        open_notices(job);
    }
    if (status == 0 || job->phase != RUNNING)
        return;
    if (status != EXIT_SIGNAL + SIGPIPE || !job->sinks[0].error)
        sink_say(job->ranks[number].forwarders[1].sink, "%s", text);
    if (job->status == 0)
        job->status = status;
    if (!job->options->keep_going)
        enter(job, FAILING, TIME_TO_REPORT);
}

/* Takes one child that has ended: `pid`, or any for -1. */
static bool reap(launched_job_t *job, pid_t pid)
{
    int how;

    pid = waitpid(pid, &how, WNOHANG);
    for (int i = 0; pid > 0 && i < job->options->size; i++)
        if (job->ranks[i].pid == pid)
            rank_ended(job, i, how);
    return pid > 0;
}

static void interrupt(launched_job_t *job, const struct signalfd_siginfo *info)
{
    int signal_number = (int)info->ssi_signo;

    if (job->phase >= STOPPING)
        return;
    if (job->phase == RUNNING)
        job->status = EXIT_SIGNAL + signal_number;
    if (signal_number == SIGINT &&
        info->ssi_code == SI_KERNEL) /* the terminal has told every process already */
        enter(job, STOPPING, TIME_TO_EXIT);
    else
        stop(job, signal_number);
}

static void take_signals(launched_job_t *job)
{
    for (struct signalfd_siginfo info; read(job->signals, &info, sizeof info) == sizeof info;) {
        int signal_number = (int)info.ssi_signo;

        if (signal_number == SIGCHLD) {
            reap(job, (pid_t)info.ssi_pid); /* of exits that share a signal, this was the first */
            while (reap(job, -1))
                continue;
        } else if (signal_number == GUARD_DIED) {
            stop(job, SIGKILL);
        } else if (signal_number == SIGUSR1 || signal_number == SIGUSR2) {
            signal_ranks(job, signal_number);
        } else if (signal_number != SIGPIPE) {
            interrupt(job, &info);
        }
    }
}

static void poll_job(launched_job_t *job)
{
    int forwarders = 2 * job->options->size;
    int64_t left = (job->phase_end - tutti_now()) / MILLISECOND + 1;

    job->fds[0] = (struct pollfd){job->signals, POLLIN, 0};
    job->fds[1] = (struct pollfd){job->notices, POLLIN, 0};
    for (int i = 0; i < forwarders; i++)
        job->fds[OWN_DESCRIPTORS + i] =
            (struct pollfd){job->ranks[i / 2].forwarders[i % 2].fd, POLLIN, 0};
    poll(job->fds, (nfds_t)forwarders + OWN_DESCRIPTORS,
         job->phase == RUNNING ? -1
         : left > 0            ? (int)left
                               : 0);
    if (job->fds[0].revents)
        take_signals(job);
    if (job->fds[1].revents)
        give_notice(job);
    for (int i = 0; i < forwarders; i++)
        if (job->fds[OWN_DESCRIPTORS + i].revents)
            forwarder_read(&job->ranks[i / 2].forwarders[i % 2]);
    if (job->phase != RUNNING && job->alive > 0 && tutti_now() >= job->phase_end)
        stop(job, job->phase == FAILING ? SIGTERM : SIGKILL);
}

static bool children_remain(void)
{
    pid_t pid;

    while ((pid = waitpid(-1, NULL, WNOHANG)) > 0)
        continue;
    return pid == 0;
}

static void kill_leftovers(void)
{
    while (children_remain() && signal_descendants(SIGKILL) > 0)
        waitpid(-1, NULL, 0);
}

/* Streams that lead to one file share a sink, so that their lines stay apart too. */
static void connect_sinks(launched_job_t *job)
{
    struct stat out, errors;
    bool joined = fstat(STDOUT_FILENO, &out) == 0 && fstat(STDERR_FILENO, &errors) == 0 &&
                  out.st_dev == errors.st_dev && out.st_ino == errors.st_ino;

    for (int i = 0; i < job->options->size; i++) {
        job->ranks[i].forwarders[0] = (forwarder_t){.fd = -1, .sink = &job->sinks[0]};
        job->ranks[i].forwarders[1] = (forwarder_t){.fd = -1, .sink = &job->sinks[joined ? 0 : 1]};
        for (int stream = 0; job->options->tag && stream < 2; stream++)
            sprintf(job->ranks[i].forwarders[stream].tag, "[%d] ", i);
    }
}

static void run_ranks(launched_job_t *job)
{
    int size = job->options->size;

    connect_sinks(job);
    for (int i = 0; i < size && job->phase < STOPPING; i++) {
        int status = rank_start(job->options, i, &job->ranks[i]);

        job->alive += job->ranks[i].pid > 0;
        if (status != 0) {
            job->status = status;
            stop(job, SIGKILL);
        }
        take_signals(job);
    }
    while (job->alive > 0)
        poll_job(job);
    /* What the ranks leave behind may be writing their last output, as `tee` would. */
    if (job->phase != KILLING)
        enter(job, STOPPING, job->phase == RUNNING ? TIME_TO_REPORT : TIME_TO_REPORT / 4);
    while (job->phase == STOPPING && tutti_now() < job->phase_end && children_remain())
        poll_job(job);
    kill_leftovers();
    for (int i = 0; i < size; i++) {
        drain(&job->ranks[i]);
        forwarder_finish(&job->ranks[i].forwarders[0]);
        forwarder_finish(&job->ranks[i].forwarders[1]);
    }
    if (job->status == 0 && job->sinks[0].error && job->sinks[0].error != EPIPE)
        job->status = EXIT_FAILURE;
}

static int supervise(const run_options_t *options, const sigset_t *signals)
{
    launched_job_t job = {
        .options = options,
        .ranks = calloc((size_t)options->size, sizeof(rank_t)),
        .fds = calloc(2 * (size_t)options->size + OWN_DESCRIPTORS, sizeof(struct pollfd)),
        .sinks = {{.fd = STDOUT_FILENO}, {.fd = STDERR_FILENO}},
        .signals = signalfd(-1, signals, SFD_NONBLOCK | SFD_CLOEXEC),
        .notices = -1};

    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (!job.ranks || !job.fds || job.signals < 0) {
        perror("tutti run: cannot start");
        job.status = EXIT_FAILURE;
    } else if (ranks_prepare(options, job.notice_name, sizeof job.notice_name)) {
        run_ranks(&job);
    } else {
        job.status = EXIT_FAILURE;
    }
    free(job.ranks);
    free(job.fds);
    return job.status;
}

/* A supervisor that is stuck writing to a full pipe cannot act on a signal, hence the alarm. */
static int guard(pid_t supervisor, const sigset_t *signals)
{
    enum { SECONDS_TO_STOP = 4 };
    int how = 0, interruption = 0;

    while (waitpid(supervisor, &how, WNOHANG) == 0) {
        siginfo_t info;
        int signal_number = sigwaitinfo(signals, &info);

        if (signal_number < 0 || signal_number == SIGCHLD || signal_number == SIGPIPE)
            continue;
        if (info.si_code != SI_KERNEL || signal_number != SIGINT)
            kill(supervisor, signal_number == SIGALRM ? SIGKILL : signal_number);
        if (!interruption && signal_number != SIGUSR1 && signal_number != SIGUSR2) {
            interruption = signal_number;
            alarm(SECONDS_TO_STOP);
        }
    }
    if (WIFEXITED(how))
        return WEXITSTATUS(how);
    kill_leftovers();
    return EXIT_SIGNAL + (interruption ? interruption : WTERMSIG(how));
}

static sigset_t block_signals(void)
{
    const int handled[] = {SIGCHLD, SIGINT,  SIGTERM, SIGQUIT,   SIGPIPE,
                           SIGUSR1, SIGUSR2, SIGALRM, GUARD_DIED};
    struct sigaction hangup;
    sigset_t signals;

    sigemptyset(&signals);
    for (size_t i = 0; i < sizeof handled / sizeof *handled; i++)
        sigaddset(&signals, handled[i]);
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* nohup */
        sigaddset(&signals, SIGHUP);
    signal(SIGCHLD, SIG_DFL); /* if it came in ignored, no status could be had */
    sigprocmask(SIG_BLOCK, &signals, NULL);
    return signals;
}

int supervise_job(const run_options_t *options)
{
    sigset_t signals = block_signals();
    pid_t self = getpid();

    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO;
         fd++) /* no pipe may get a closed one's number */
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", O_RDWR);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    pid_t supervisor = fork();

    if (supervisor < 0) {
        perror("tutti run: cannot start");
        return EXIT_FAILURE;
    }
    if (supervisor > 0)
        return guard(supervisor, &signals);
    prctl(PR_SET_PDEATHSIG, GUARD_DIED);
    return getppid() == self ? supervise(options, &signals) : EXIT_FAILURE;
}
