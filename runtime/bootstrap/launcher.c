/* Finds out what started this process, and joins its job. */
#include <stdio.h>
#include <sys/param.h>

#include "base/report.h"
#include "bootstrap/bare_options.h"
#include "bootstrap/launcher_kinds.h"
#include "bootstrap/variables.h"

/* What a launcher's variables say of this process: -1 where that is no number. */
typedef struct {
    const launcher_kind_t *launcher;
    int rank, size;
    const launcher_kind_t *rival; /* it says otherwise, and may be the inner one */
} membership_t;

static membership_t read_membership(const launcher_kind_t *launcher)
{
    int rank, size;

    return (membership_t){launcher, .rank = variable_number(launcher->rank, &rank) ? rank : -1,
                          .size = variable_number(launcher->size, &size) ? size : -1};
}

static int depth_of(const launcher_kind_t *launcher)
{
    int depth = variable_depth(launcher->rank);

    if (!variable_is_set(launcher->size))
        return depth;
    int size_depth = variable_depth(launcher->size);

    return MIN(depth, size_depth);
}

static bool lacks_size(const launcher_kind_t *launcher)
{
    return launcher->size && !variable_is_set(launcher->size);
}

static bool is_present(const launcher_kind_t *launcher)
{
    return variable_is_set(launcher->rank) && !lacks_size(launcher) &&
           !(launcher->is_absent && launcher->is_absent());
}

/* A script may pass the rank that `tutti run` gave it on under a framework's names. Only the
 * framework's own launcher names the job too. */
static bool may_be_inside(const launcher_kind_t *outer, const launcher_kind_t *inner)
{
    return inner->join &&
           (outer != &own_launcher || !inner->has_store || variable_is_set(inner->job[0]));
}

/* Whether `other` may put this process in a job of several that is not the `chosen` one. A rank
 * that is left over is also the right one in one process, which must choose as the others do. */
static bool conflicts(membership_t chosen, membership_t other)
{
    if (other.launcher->size && other.size <= 1)
        return false;
    return may_be_inside(chosen.launcher, other.launcher) || other.rank != chosen.rank ||
           (other.launcher->size ? other.size != chosen.size : chosen.size == 1);
}

static tutti_status_t refuse_to_run_alone(membership_t chosen, membership_t other)
{
    return tutti_fail(TUTTI_ERR_CONFIG,
                      "%s=1 makes this process a job of its own, but %s=%d makes it one of "
                      "several; unset %s and %s to join those, or %s to run alone",
                      chosen.launcher->size, other.launcher->rank, other.rank,
                      chosen.launcher->rank, chosen.launcher->size,
                      chosen.launcher == &own_launcher ? "TUTTI_LAUNCHER"
                                                       : "set TUTTI_RANK=0 and TUTTI_SIZE=1");
}

/* An outer launcher's variables are left over in the ranks of an inner one. Where it cannot be told
 * which is which, the table's order decides, but never for running alone. */
static tutti_status_t choose_inner(membership_t *chosen, membership_t other)
{
    int chosen_depth = depth_of(chosen->launcher), other_depth = depth_of(other.launcher);
    bool is_known = chosen_depth > 0 && other_depth > 0 && chosen_depth != other_depth;

    if (is_known && other_depth < chosen_depth)
        *chosen = other;
    else if (!is_known && chosen->size == 1 && (other.size > 1 || other.rank > 0))
        return refuse_to_run_alone(*chosen, other);
    else if (!is_known && other.size > 1 &&
             (other.rank != chosen->rank || other.size != chosen->size))
        chosen->rival = other.launcher;
    return TUTTI_OK;
}

/* `chosen` may hold a launcher already, which then comes before the table's. */
static tutti_status_t find_launcher(membership_t *chosen)
{
    for (const launcher_kind_t *launcher = launchers; launcher->rank; launcher++) {
        if (!is_present(launcher))
            continue;
        membership_t other = read_membership(launcher);

        if (!chosen->launcher)
            *chosen = other;
        else if (conflicts(*chosen, other))
            TRY(choose_inner(chosen, other));
    }
    /* A rank with no size makes no job, but it does speak against running alone. */
    for (const launcher_kind_t *launcher = launchers; launcher->rank; launcher++) {
        membership_t half = read_membership(launcher);

        if (chosen->launcher && chosen->size == 1 && half.rank > 0 && lacks_size(launcher))
            TRY(choose_inner(chosen, half));
    }
    return TUTTI_OK;
}

static tutti_status_t refuse_launcher(const char *variable, const char *lacking, const char *cure)
{
    return tutti_fail(TUTTI_ERR_CONFIG,
                      "%s=%.100s says that a launcher started this process, but not %s; set %s "
                      "(rank 0's host:port), or TUTTI_RANK=0 and TUTTI_SIZE=1 to run alone",
                      variable, getenv(variable), lacking, cure);
}

#define ALL_THREE "TUTTI_RANK, TUTTI_SIZE and TUTTI_ROOT"

static tutti_status_t join_nobody(const job_member_t *member, exchange_t **exchange)
{
    TRY(member->failure);
    for (const launcher_kind_t *launcher = launchers; launcher->rank; launcher++) {
        membership_t half = read_membership(launcher);

        if (launcher->size && variable_is_set(launcher->rank) &&
            !(launcher->rank_in_scripts && half.rank == 0))
            return refuse_launcher(launcher->rank, "of how many ranks", ALL_THREE);
        if (half.size > 1)
            return refuse_launcher(launcher->size, "as which rank", ALL_THREE);
    }
    return exchange_alone(exchange);
}

static tutti_status_t place_member(membership_t chosen, job_member_t *member)
{
    const launcher_kind_t *launcher = chosen.launcher;
    int local_size = variable_count(launcher->local_size);

    if (lacks_size(launcher) || (!launcher->size && !launcher->join))
        return refuse_launcher(launcher->rank, "of how many ranks", ALL_THREE);
    if (!launcher->size) {
        TRY(store_place_by_pmix(&member->rank, &member->size, &member->one_host));
        return check_membership(TUTTI_ERR_CONFIG, launcher->rank, member->rank, "PMIx's job size",
                                member->size);
    }
    if (chosen.rank < 0 || chosen.size < 0)
        return tutti_fail(TUTTI_ERR_CONFIG,
                          "%s=%.100s and %s=%.100s must be a rank and a size of up to %d",
                          launcher->rank, getenv(launcher->rank), launcher->size,
                          getenv(launcher->size), TUTTI_MAX_TEAM_SIZE);
    member->rank = chosen.rank;
    member->size = chosen.size;
    member->one_host =
        local_size ? local_size == chosen.size : variable_count(launcher->host_count) == 1;
    return check_membership(TUTTI_ERR_CONFIG, launcher->rank, chosen.rank, launcher->size,
                            chosen.size);
}

static tutti_status_t join_as(const launcher_kind_t *launcher, job_member_t *member,
                              exchange_t **exchange)
{
    const join_options_t *options = member->options;

    if (!has_root_of_tutti_run(options)) /* which is drawn for this job */
        member->name = job_name_read(launcher, member->size, options->job, options->host_id);
    if (options->root || member->size == 1)
        return join_by_hand(member, exchange);
    return launcher->join ? launcher->join(member, exchange)
                          : refuse_launcher(launcher->rank, "where rank 0 is", "TUTTI_ROOT");
}

/* srun hands its caller's variables to its tasks, where they look like those of a script that has
 * numbered the ranks anew. */
static tutti_status_t name_rival(membership_t chosen, tutti_status_t status)
{
    if (!chosen.rival || !chosen.launcher->size ||
        (status != TUTTI_ERR_CONFIG && status != TUTTI_ERR_TIMEOUT))
        return status;
    membership_t rival = read_membership(chosen.rival);

    return tutti_fail(
        status,
        "%s; %s=%d and %s=%d disagree with %s=%d and %s=%d, so unset the first two if "
        "they are left over",
        tutti_last_error(), chosen.launcher->rank, chosen.rank, chosen.launcher->size, chosen.size,
        chosen.rival->rank, rival.rank, chosen.rival->size, rival.size);
}

/* If not, `first` is `tutti run` or no launcher, for find_launcher. */
static bool is_placed_by_hand(const join_options_t *options, membership_t *first)
{
    *first = read_membership(&own_launcher);
    if (has_root_of_tutti_run(options) && first->rank == options->rank &&
        first->size == options->size && first->rank >= 0)
        return false;
    first->launcher = NULL;
    return options->rank >= 0 || options->size >= 0;
}

void launcher_place(const char *root, const char *launcher, int *rank, int *size)
{
    join_options_t options = {*rank, *size, root, .launcher = launcher};
    membership_t chosen;

    if (is_placed_by_hand(&options, &chosen))
        return;

    bool is_found = find_launcher(&chosen) == TUTTI_OK && chosen.launcher;
    *rank = is_found ? chosen.rank : -1;
    *size = is_found ? chosen.size : -1;
}

static tutti_status_t join(const join_options_t *given, tutti_status_t failure,
                           exchange_t **exchange)
{
    join_options_t options = *given;
    job_member_t member = {&options, options.rank, options.size, .failure = failure};
    membership_t chosen;

    if (is_placed_by_hand(&options, &chosen))
        return join_as(&own_launcher, &member, exchange);
    TRY(find_launcher(&chosen));

    const launcher_kind_t *launcher = chosen.launcher;
    if (launcher == &own_launcher || (options.root && !launcher))
        return join_as(&own_launcher, &member, exchange);
    if (!launcher)
        return join_nobody(&member, exchange);
    if (options.rank >= 0) { /* it runs inside `tutti run`, of which each host may have one */
        options.key = key_options_of_user(options.key, options.launcher);
        options.root = options.launcher = NULL;
    }
    TRY(place_member(chosen, &member));
    return name_rival(chosen, join_as(launcher, &member, exchange));
}

tutti_status_t exchange_from_launcher(const join_options_t *options, exchange_t **exchange)
{
    return join(options, TUTTI_OK, exchange);
}

tutti_status_t exchange_abort_launcher(tutti_status_t status, const char *const *settings)
{
    char cause[ERROR_TEXT_MAX];
    bare_options_t bare;
    exchange_t *none;

    if (!is_local_failure(status))
        return status;
    snprintf(cause, sizeof cause, "%s", tutti_last_error());
    bare_options_read(settings, &bare);
    join(&bare.options, status, &none);
    return strstr(tutti_last_error(), cause) ? status : tutti_fail(status, "%s", cause);
}
