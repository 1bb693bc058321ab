/* Does to its process what some libraries do. SIGUSR2 lets the test act in the midst of that. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct sigaction before;

static void crash(int number)
{
    _exit(number);
}

__attribute__((constructor)) static void change_process(void)
{
    raise(SIGUSR2);
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = crash}, &before);
    putenv((char *)"MODULE_PUT=put");
    setenv("MODULE_SET", getenv("MODULE_PUT") ?: "lost", 1);
    unsetenv("MODULE_UNSET");
    if (strcmp(getenv("MODULE_SET") ?: "", "put") != 0 || getenv("MODULE_UNSET"))
        abort();
}

__attribute__((destructor)) static void withdraw(void)
{
    sigaction(SIGTERM, &before, NULL);
    raise(SIGTERM);
}
