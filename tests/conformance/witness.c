/* A rank that starts with nothing loaded. It joins its job, and tells what that did to its process.
 */
#include <arpa/inet.h>
#include <dlfcn.h>
#include <link.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tutti.h>
#include <unistd.h>

enum { MOST_DESCRIPTORS = 1024 };

static struct sigaction handlers[NSIG];
static stack_t signal_stack;

static bool watching;

/* Every library's calls come here, so a change shows however brief it is, and in a destructor too.
 */
#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

static void tell_of_change(const char *what)
{
    if (watching)
        printf("changed %s\n", what);
}

int setenv(const char *name, const char *value, int replace)
{
    tell_of_change(name);
    return REAL(setenv)(name, value, replace);
}

int unsetenv(const char *name)
{
    tell_of_change(name);
    return REAL(unsetenv)(name);
}

int putenv(char *string)
{
    tell_of_change(string);
    return REAL(putenv)(string);
}

int sigaction(int sig, const struct sigaction *act, struct sigaction *oact)
{
    if (act)
        tell_of_change(strsignal(sig));
    return REAL(sigaction)(sig, act, oact);
}

static void handle(int number)
{
    (void)number;
}

static size_t measure_environment(void)
{
    size_t bytes = 0;

    for (char **variable = environ; *variable; variable++)
        bytes += strlen(*variable);
    return bytes;
}

static void tell_of_signals(void)
{
    struct sigaction now;
    stack_t stack;

    for (int number = 1; number < NSIG; number++)
        if (sigaction(number, NULL, &now) == 0 && now.sa_handler != handlers[number].sa_handler)
            printf("changed the handler of signal %d\n", number);
    if (sigaltstack(NULL, &stack) == 0 && stack.ss_sp != signal_stack.ss_sp)
        printf("changed the signal stack\n");
}

static int tell_of_library(struct dl_phdr_info *library, size_t size, void *unused)
{
    (void)size, (void)unused;
    printf("loaded %s\n", library->dlpi_name);
    return 0;
}

static void tell_of_ports(void)
{
    for (int descriptor = 0; descriptor < MOST_DESCRIPTORS; descriptor++) {
        struct sockaddr_in6 address = {0};
        socklen_t length = sizeof address;

        if (getsockname(descriptor, (struct sockaddr *)&address, &length) == 0 &&
            (address.sin6_family == AF_INET || address.sin6_family == AF_INET6))
            printf("opened port %d\n", ntohs(address.sin6_port));
    }
}

int main(void)
{
    size_t environment = measure_environment();

    signal(SIGTERM, handle);
    for (int number = 1; number < NSIG; number++)
        sigaction(number, NULL, &handlers[number]);
    sigaltstack(NULL, &signal_stack);
    watching = true;
    if (tutti_init(NULL) != TUTTI_OK || tutti_barrier(tutti_world()) != TUTTI_OK) {
        fprintf(stderr, "%s\n", tutti_last_error());
        return 1;
    }
    tell_of_signals();
    tell_of_ports();
    dl_iterate_phdr(tell_of_library, NULL);
    if (measure_environment() != environment)
        printf("changed the environment\n");
    return tutti_finalize() != TUTTI_OK;
}
