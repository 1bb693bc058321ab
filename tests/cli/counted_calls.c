/* Linked into a copy of the `tutti` command, counts how it makes its calls, and says so at exit. */
#include <stdio.h>
#include <sys/param.h>
#include <tutti.h>

#define WRAP(name, ...)                                                                            \
    tutti_status_t real_##name(__VA_ARGS__) __asm__("__real_tutti_" #name);                        \
    tutti_status_t counted_##name(__VA_ARGS__) __asm__("__wrap_tutti_" #name);                     \
    tutti_status_t counted_##name(__VA_ARGS__)

static int calls, posts, waits, most_at_once, barriers;

WRAP(call, tutti_team_t *team, const tutti_call_t *call)
{
    calls++;
    return real_call(team, call);
}

WRAP(post, tutti_team_t *team, const tutti_call_t *call, tutti_request_t **request)
{
    posts++;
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
    return real_barrier(team);
}

__attribute__((destructor)) static void report(void)
{
    fprintf(stderr, "%d calls, %d posts, %d at once, %d barriers\n", calls, posts, most_at_once,
            barriers);
}
