/* Linked into a copy of the `tutti` command, counts how it makes its calls, and says so at exit.
 * Its clock moves only by made-up times: 25 ns for a reading, and CALL_NS, or else 1 ms, for a
 * call, a post or a barrier. Every 50th call takes 11 times as long, and rank 1's calls twice. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <time.h>
#include <tutti.h>

#define WRAP(name, ...)                                                                            \
    tutti_status_t real_##name(__VA_ARGS__) __asm__("__real_tutti_" #name);                        \
    tutti_status_t counted_##name(__VA_ARGS__) __asm__("__wrap_tutti_" #name);                     \
    tutti_status_t counted_##name(__VA_ARGS__)

static int calls, posts, waits, most_at_once, barriers;
static int64_t elapsed_ns;

int simulated_clock(clockid_t clock, struct timespec *now) __asm__("__wrap_clock_gettime");

int simulated_clock(clockid_t clock, struct timespec *now)
{
    (void)clock;
    elapsed_ns += 25;
    *now = (struct timespec){elapsed_ns / 1000000000, elapsed_ns % 1000000000};
    return 0;
}

static void spend(int times)
{
    elapsed_ns += times * strtol(getenv("CALL_NS") ?: "1000000", NULL, 10);
}

WRAP(call, tutti_team_t *team, const tutti_call_t *call)
{
    spend((++calls % 50 ? 1 : 11) * (1 + tutti_team_rank(team)));
    return real_call(team, call);
}

WRAP(post, tutti_team_t *team, const tutti_call_t *call, tutti_request_t **request)
{
    posts++;
    spend(1);
    most_at_once = MAX(most_at_once, posts - waits);
    return real_post(team, call, request);
}

WRAP(request_wait, tutti_request_t *request)
{
    waits++;
    return real_request_wait(request);
}

WRAP(barrier, tutti_team_t *team)
{
    barriers++;
    spend(1);
    return real_barrier(team);
}

__attribute__((destructor)) static void report(void)
{
    fprintf(stderr, "%d calls, %d posts, %d at once, %d barriers\n", calls, posts, most_at_once,
            barriers);
}
