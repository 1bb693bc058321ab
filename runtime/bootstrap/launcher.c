/* Finds out what started this process, and joins its job. */
#include <stdio.h>
#include <sys/param.h>

#include "base/array.h"
#include "base/report.h"
#include "bootstrap/derived.h"
#include "bootstrap/variables.h"

/* A launcher is known by its variables. */
typedef struct {
    const char *rank, *size;             /* some do not tell the size */
    const char *local_size, *host_count; /* either tells a one-host job */
    tutti_status_t (*join)(const job_member_t *member, exchange_t **exchange);
} launcher_kind_t;

static tutti_status_t parse_root(const char *root, char host[NI_MAXHOST], rendezvous_t *rendezvous)
{
    if (root[0] == '@' && root[1] && strlen(root + 1) <= ADDRESS_NAME_MAX) {
        rendezvous->addresses = (address_list_t){{address_unix(root + 1)}, 1};
        return TUTTI_OK;
    }
    if (root[0] == '@' || !address_split(root, host, NI_MAXHOST, &rendezvous->ports[0]))
        return tutti_fail(TUTTI_ERR_CONFIG,
                          "TUTTI_ROOT is \"%.200s\", but must be host:port or [IPv6]:port with a "
                          "port from 1 to 65535, or @name with up to %d characters",
                          root, ADDRESS_NAME_MAX);
    rendezvous->host = host;
    rendezvous->port_count = 1;
    rendezvous->hint = "check TUTTI_ROOT";
    return TUTTI_OK;
}

/* `tutti run` names its socket after its root. A job with another root is not its own. */
static bool has_root_of_tutti_run(const join_options_t *options)
{
    return options->root && options->launcher &&
           strncmp(options->launcher, options->root, strlen(options->root)) == 0;
}

static tutti_status_t join_by_hand(const job_member_t *member, exchange_t **exchange)
{
    const join_options_t *options = member->options;
    int rank = member->rank, size = member->size;
    char host[NI_MAXHOST];
    rendezvous_t rendezvous = {.options = options,
                               .rank = rank,
                               .size = size,
                               .kind = ROOT_NAMED,
                               .auth = auth_by_secret(secret_from_text(options->token, NULL)),
                               .guessable = !options->token,
                               .failure = member->failure};
    const char *unset = rank < 0                     ? "TUTTI_RANK"
                        : size < 0                   ? "TUTTI_SIZE"
                        : !options->root && size > 1 ? "TUTTI_ROOT"
                                                     : NULL;

    if (unset)
        return tutti_fail(TUTTI_ERR_CONFIG,
                          "%s is not set; a job without a launcher needs all of TUTTI_RANK, "
                          "TUTTI_SIZE and TUTTI_ROOT (rank 0's host:port)",
                          unset);
    TRY(check_membership(TUTTI_ERR_CONFIG, "TUTTI_RANK", rank, "TUTTI_SIZE", size));
    if (has_root_of_tutti_run(options))
        rendezvous.launcher = options->launcher;
    if (options->root)
        TRY(parse_root(options->root, host, &rendezvous));
    return rendezvous_run(&rendezvous, exchange);
}

/* The framework's store owns the master's port, which thereby names the job on that host. */
static tutti_status_t join_beside_master(const job_member_t *member, const char *host, int port,
                                         exchange_t **exchange)
{
    char job[32];

    snprintf(job, sizeof job, "master %d", port);
    return join_derived(member, host, job, port, exchange);
}

static tutti_status_t join_torchrun(const job_member_t *member, exchange_t **exchange)
{
    char host[NI_MAXHOST];
    int port;

    if (!variable_text("MASTER_ADDR", host) || !variable_number("MASTER_PORT", &port) || port < 1 ||
        port > UINT16_MAX)
        return tutti_fail(TUTTI_ERR_CONFIG,
                          "RANK and WORLD_SIZE are set, so MASTER_ADDR must be rank 0's host, and "
                          "MASTER_PORT a port from 1 to 65535");
    return join_beside_master(member, host, port, exchange);
}

static tutti_status_t join_paddle(const job_member_t *member, exchange_t **exchange)
{
    char master[NI_MAXHOST], host[NI_MAXHOST];
    int port;

    if (!variable_text("PADDLE_MASTER", master) &&
        variable_text("PADDLE_TRAINER_ENDPOINTS", master))
        master[strcspn(master, ",")] = '\0';
    if (!address_split(master, host, sizeof host, &port))
        return tutti_fail(TUTTI_ERR_CONFIG,
                          "PADDLE_TRAINER_ID is set, so PADDLE_MASTER must be rank 0's host:port, "
                          "but it is \"%.200s\"",
                          master);
    return join_beside_master(member, host, port, exchange);
}

static tutti_status_t join_pmix(const job_member_t *member, exchange_t **exchange)
{
    char job[NI_MAXHOST];
    tutti_status_t status = store_check_pmix();

    if (status != TUTTI_OK)
        return blame_self(member->rank, status);
    if (member->one_host && !store_has_pmix() && variable_text("PMIX_NAMESPACE", job))
        return join_derived(member, NULL, job, 0, exchange);
    return join_by_store(member, store_share_by_pmix, exchange);
}

static tutti_status_t join_slurm(const job_member_t *member, exchange_t **exchange)
{
    const char *nodes = getenv("SLURM_STEP_NODELIST"); /* it can be of any length */
    char host[NI_MAXHOST], job[48];
    int job_id, step_id;

    if (variable_is_set("PMIX_RANK") && (store_check_pmix() != TUTTI_OK || store_has_pmix()))
        return join_pmix(member, exchange);
    if (!variable_number("SLURM_JOB_ID", &job_id) || !variable_number("SLURM_STEP_ID", &step_id) ||
        !nodes || !first_of_hostlist(nodes, host, sizeof host))
        return tutti_fail(TUTTI_ERR_CONFIG,
                          "SLURM_PROCID is set, but SLURM_JOB_ID, SLURM_STEP_ID and "
                          "SLURM_STEP_NODELIST are not as srun sets them");
    snprintf(job, sizeof job, "slurm %d.%d", job_id, step_id);
    return join_derived(member, host, job, 0, exchange);
}

static tutti_status_t join_pmi(const job_member_t *member, exchange_t **exchange)
{
    /* Some of Slurm's plugins set PMI_RANK, and serve no PMI_FD. */
    if (!variable_is_set("PMI_FD") && variable_is_set("SLURM_STEP_NUM_TASKS"))
        return join_slurm(member, exchange);
    return join_by_store(member, store_share_by_pmi, exchange);
}

static const launcher_kind_t tutti_run = {"TUTTI_RANK", "TUTTI_SIZE", NULL, NULL, join_by_hand};

/* Each usually runs inside those after it, or sets their variables too. Those that have no `join`
 * are known only so that their ranks do not each run alone. */
static const launcher_kind_t launchers[] = {
    {"RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", NULL, join_torchrun},
    {"PADDLE_TRAINER_ID", "PADDLE_TRAINERS_NUM", "PADDLE_LOCAL_SIZE", NULL, join_paddle},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", NULL, join_pmix},
    {"PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS", "SLURM_STEP_NUM_NODES", join_pmi},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", NULL, "SLURM_STEP_NUM_NODES", join_slurm},
    {.rank = "PMIX_RANK", .join = join_pmix},
    {.rank = "FLUX_TASK_RANK", .size = "FLUX_JOB_SIZE"},
    {.rank = "JSM_NAMESPACE_RANK", .size = "JSM_NAMESPACE_SIZE"},
    {.rank = "MV2_COMM_WORLD_RANK", .size = "MV2_COMM_WORLD_SIZE"},
    {.rank = "HOROVOD_RANK", .size = "HOROVOD_SIZE"},
    {.rank = "PALS_RANKID"},
    {.rank = "ALPS_APP_PE"},
    {.rank = "PMI_ID"},
};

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
             (other.size > 1 || other.rank > 0) && chosen->launcher != &tutti_run)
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
    for (size_t i = 0; i < COUNT_OF(launchers); i++) {
        if (!is_present(&launchers[i]))
            continue;
        membership_t other = read_membership(&launchers[i]);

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

/* An sbatch script has a rank and no step, and is one process. */
static tutti_status_t join_nobody(const job_member_t *member, exchange_t **exchange)
{
    TRY(member->failure);
    for (size_t i = 0; i < COUNT_OF(launchers); i++) {
        const launcher_kind_t *launcher = &launchers[i];

        if (!launcher->size || launcher->join == join_slurm)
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
    membership_t chosen = read_membership(&tutti_run);

    if (!has_root_of_tutti_run(&options) || chosen.rank != options.rank ||
        chosen.size != options.size || chosen.rank < 0) {
        if (options.rank >= 0 || options.size >= 0)
            return join_by_hand(&member, exchange);
        chosen.launcher = NULL;
    }
    TRY(find_launcher(&chosen));

    const launcher_kind_t *launcher = chosen.launcher;
    if (launcher == &tutti_run || (options.root && !launcher))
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
