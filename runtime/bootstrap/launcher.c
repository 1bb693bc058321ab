/* Finds out what started this process, and joins its job. */
#include <stdio.h>
#include <sys/param.h>

#include "base/report.h"
#include "bootstrap/launcher_kinds.h"
#include "bootstrap/variables.h"

/* What a launcher's variables say of this process: -1 where that is no number. */
typedef struct {
    const launcher_kind_t *launcher;
    int rank, size;
} membership_t;

static membership_t read_membership(const launcher_kind_t *launcher)
{
    int rank, size;

    return (membership_t){launcher, variable_number(launcher->rank, &rank) ? rank : -1,
                          variable_number(launcher->size, &size) ? size : -1};
}

static int depth_of(const launcher_kind_t *launcher)
{
    int depth = variable_depth(launcher->rank);

    if (!launcher->size)
        return depth;
    int size_depth = variable_depth(launcher->size);

    return MIN(depth, size_depth);
}

/* Open MPI sets PMIX_RANK itself in a process that no launcher started. */
static bool is_present(const launcher_kind_t *launcher)
{
    return variable_is_set(launcher->rank) &&
           (launcher->size ? variable_is_set(launcher->size) : depth_of(launcher) > 0);
}

/* Whether `other` may put this process in a job of several that is not the `chosen` one. */
static bool conflicts(membership_t chosen, membership_t other)
{
    if (other.launcher->size)
        return other.size > 1 && (other.rank != chosen.rank || other.size != chosen.size);
    return other.rank != chosen.rank || chosen.size == 1;
}

/* An outer launcher's variables are left over in the ranks of an inner one. Where it cannot be told
 * which is which, the table's order decides, but never for running alone. */
static tutti_status_t choose_inner(membership_t *chosen, membership_t other)
{
    int chosen_depth = depth_of(chosen->launcher), other_depth = depth_of(other.launcher);

    if (other_depth > 0 && other_depth < chosen_depth)
        *chosen = other;
    else if ((chosen_depth == other_depth || chosen_depth == 0) && chosen->size == 1 &&
             (other.size > 1 || other.rank > 0) && chosen->launcher != &own_launcher)
        return tutti_fail(TUTTI_ERR_CONFIG,
                          "%s=1 makes this process a job of its own, but %s=%d makes it one of "
                          "several; unset %s and %s to join those, or set TUTTI_RANK=0 and "
                          "TUTTI_SIZE=1 to run alone",
                          chosen->launcher->size, other.launcher->rank, other.rank,
                          chosen->launcher->rank, chosen->launcher->size);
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
        if (!launcher->size || launcher->rank_in_scripts)
            continue;
        if (variable_is_set(launcher->rank))
            return refuse_launcher(launcher->rank, "of how many ranks", ALL_THREE);
        if (read_membership(launcher).size > 1)
            return refuse_launcher(launcher->size, "as which rank", ALL_THREE);
    }
    return exchange_alone(exchange);
}

static bool on_one_host(const launcher_kind_t *launcher)
{
    int size, count;

    if (variable_number(launcher->local_size, &count))
        return variable_number(launcher->size, &size) && count == size;
    return variable_number(launcher->host_count, &count) && count == 1;
}

static tutti_status_t place_member(const launcher_kind_t *launcher, job_member_t *member)
{
    if (!launcher->size && !launcher->join)
        return refuse_launcher(launcher->rank, "of how many ranks", ALL_THREE);
    if (!launcher->size) {
        TRY(store_place_by_pmix(&member->rank, &member->size, &member->one_host));
        return check_membership(TUTTI_ERR_CONFIG, launcher->rank, member->rank, "PMIx's job size",
                                member->size);
    }
    if (!variable_number(launcher->rank, &member->rank) ||
        !variable_number(launcher->size, &member->size))
        return tutti_fail(TUTTI_ERR_CONFIG,
                          "%s=%.100s and %s=%.100s must be a rank and a size of up to %d",
                          launcher->rank, getenv(launcher->rank), launcher->size,
                          getenv(launcher->size), TUTTI_MAX_TEAM_SIZE);
    member->one_host = on_one_host(launcher);
    return check_membership(TUTTI_ERR_CONFIG, launcher->rank, member->rank, launcher->size,
                            member->size);
}

static tutti_status_t join(const join_options_t *given, tutti_status_t failure,
                           exchange_t **exchange)
{
    join_options_t options = *given;
    job_member_t member = {&options, options.rank, options.size, false, failure};
    membership_t chosen = read_membership(&own_launcher);

    if (!has_root_of_tutti_run(&options) || chosen.rank != options.rank ||
        chosen.size != options.size || chosen.rank < 0) {
        if (options.rank >= 0 || options.size >= 0)
            return join_by_hand(&member, exchange);
        chosen.launcher = NULL;
    }
    TRY(find_launcher(&chosen));

    const launcher_kind_t *launcher = chosen.launcher;
    if (launcher == &own_launcher || (options.root && !launcher))
        return join_by_hand(&member, exchange);
    if (!launcher)
        return join_nobody(&member, exchange);
    if (options.rank >= 0) /* it runs inside `tutti run` */
        options.root = options.launcher = NULL;
    TRY(place_member(launcher, &member));
    if (options.root || member.size == 1)
        return join_by_hand(&member, exchange);
    return launcher->join ? launcher->join(&member, exchange)
                          : refuse_launcher(launcher->rank, "where rank 0 is", "TUTTI_ROOT");
}

tutti_status_t exchange_from_launcher(const join_options_t *options, exchange_t **exchange)
{
    return join(options, TUTTI_OK, exchange);
}

tutti_status_t exchange_abort_launcher(tutti_status_t status)
{
    char root[NI_MAXHOST], token[NI_MAXHOST], iface[NI_MAXHOST], host_id[NI_MAXHOST];
    char cause[ERROR_TEXT_MAX];
    join_options_t options = {.rank = -1,
                              .size = -1,
                              .root = variable_text("TUTTI_ROOT", root) ? root : NULL,
                              .token = variable_text("TUTTI_TOKEN", token) ? token : NULL,
                              .iface = variable_text("TUTTI_IFACE", iface) ? iface : NULL,
                              .host_id = variable_text("TUTTI_HOST_ID", host_id) ? host_id : NULL,
                              .deadline = deadline_after(4 * LOCAL_FAILURE_LINGER)};
    exchange_t *none;

    if (!is_local_failure(status))
        return status;
    snprintf(cause, sizeof cause, "%s", tutti_last_error());
    variable_number("TUTTI_RANK", &options.rank);
    variable_number("TUTTI_SIZE", &options.size);
    join(&options, status, &none);
    return strstr(tutti_last_error(), cause) ? status : tutti_fail(status, "%s", cause);
}
