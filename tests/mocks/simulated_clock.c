/* Linked into a copy of the `tutti` command, makes its clock move only with tutti_call, by made-up
 * times: 1 ms and 10 ns an element. The choice that SIMULATED_FAST names halves that from 256 to
 * 512 elements, and SIMULATED_LUCKY's at every size, but only on the first team. After 100 calls
 * the last rank dies with SIMULATED_END=death, and interrupts its launcher with
 * SIMULATED_END=interrupt. */
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <tutti.h>
#include <unistd.h>

tutti_status_t real_call(tutti_team_t *team, const tutti_call_t *call) __asm__("__real_tutti_call");
tutti_status_t simulated_call(tutti_team_t *team,
                              const tutti_call_t *call) __asm__("__wrap_tutti_call");
tutti_status_t real_prefer(tutti_team_t *team,
                           const char *choices) __asm__("__real_tutti_team_prefer");
tutti_status_t simulated_prefer(tutti_team_t *team,
                                const char *choices) __asm__("__wrap_tutti_team_prefer");
int simulated_clock(clockid_t clock, struct timespec *now) __asm__("__wrap_clock_gettime");

enum { CALL_NS = 1000000, ELEMENT_NS = 10, SECOND = 1000000000, CALLS_BEFORE_THE_END = 100 };

static int64_t elapsed_ns, calls;
static bool fast, lucky;

static bool is_set_to(const char *variable, const char *text)
{
    const char *value = getenv(variable);

    return value && text && strcmp(value, text) == 0;
}

/* The variable is as in "allreduce:@ring", and the choice has its datatype in between. */
static bool names_choice(const char *variable, const char *choice)
{
    char untyped[128];

    if (!choice || !strchr(choice, '@'))
        return false;
    (void)snprintf(untyped, sizeof untyped, "%.*s:%s", (int)strcspn(choice, ":"), choice,
                   strchr(choice, '@'));
    return is_set_to(variable, untyped);
}

tutti_status_t simulated_prefer(tutti_team_t *team, const char *choices)
{
    static const tutti_team_t *first_team;

    first_team = first_team ?: team;
    fast = names_choice("SIMULATED_FAST", choices);
    lucky = names_choice("SIMULATED_LUCKY", choices) && team == first_team;
    return real_prefer(team, choices);
}

tutti_status_t simulated_call(tutti_team_t *team, const tutti_call_t *call)
{
    bool halved = lucky || (fast && call->count >= 256 && call->count <= 512);

    elapsed_ns += (CALL_NS + ELEMENT_NS * (int64_t)call->count) / (halved ? 2 : 1);
    if (++calls == CALLS_BEFORE_THE_END && tutti_team_rank(team) == tutti_team_size(team) - 1) {
        if (is_set_to("SIMULATED_END", "death"))
            raise(SIGKILL);
        if (is_set_to("SIMULATED_END", "interrupt") && kill(getppid(), SIGINT) == 0)
            pause();
    }
    return real_call(team, call);
}

int simulated_clock(clockid_t clock, struct timespec *now)
{
    (void)clock;
    *now = (struct timespec){elapsed_ns / SECOND, elapsed_ns % SECOND};
    return 0;
}
