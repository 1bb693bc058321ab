/* Finds out what started this process, and joins its job. */
#include <ctype.h>
#include <limits.h>
#include <netdb.h>
#include <stdio.h>

#include "base/array.h"
#include "base/report.h"
#include "bootstrap/derived.h"

/* A launcher is known by its variables. */
typedef struct {
    const char *rank, *size;
    const char *local_size, *host_count; /* either tells a one-host job */
    tutti_status_t (*join)(const job_member_t *member, exchange_t **exchange);
} launcher_kind_t;

static tutti_status_t parse_root(const char *root, rendezvous_t *rendezvous)
{
    char host[NI_MAXHOST];
    int port;

    if (root[0] == '@' && root[1] && strlen(root + 1) <= ADDRESS_NAME_MAX) {
        rendezvous->addresses = (address_list_t){{address_unix(root + 1)}, 1};
        return TUTTI_OK;
    }
    if (root[0] == '@' || !address_split(root, host, sizeof host, &port))
        return tutti_fail(TUTTI_ERR_CONFIG,
                          "TUTTI_ROOT is \"%.200s\", but must be host:port or [IPv6]:port with a "
                          "port from 1 to 65535, or @name with up to %d characters",
                          root, ADDRESS_NAME_MAX);
    tutti_status_t status =
        address_resolve(host, ROOT_ROLE, port, &rendezvous->addresses, &rendezvous->anywhere);

    return status == TUTTI_OK ? status
                              : tutti_fail(status, "TUTTI_ROOT=%s: %s", root, tutti_last_error());
}

static tutti_status_t join_by_hand(const job_member_t *member, exchange_t **exchange)
{
    const join_options_t *options = member->options;
    int rank = member->rank, size = member->size;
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
    /* `tutti run` names its socket after its root. A job with another root is not its own. */
    if (options->root && options->launcher &&
        strncmp(options->launcher, options->root, strlen(options->root)) == 0)
        rendezvous.launcher = options->launcher;
    if (options->root)
        TRY(parse_root(options->root, &rendezvous));
    return rendezvous_run(&rendezvous, exchange);
}

/* Copies a variable without the blanks around it; false if that leaves nothing. */
static bool read_text(const char *name, char text[NI_MAXHOST])
{
    const char *value = name ? getenv(name) : NULL;

    while (value && isspace((unsigned char)*value))
        value++;
    snprintf(text, NI_MAXHOST, "%s", value ? value : "");
    for (size_t end = strlen(text); end > 0 && isspace((unsigned char)text[end - 1]);)
        text[--end] = '\0';
    return text[0] != '\0';
}

static bool is_set(const char *name)
{
    char text[NI_MAXHOST];

    return read_text(name, text);
}

static bool read_number(const char *name, int *number)
{
    char text[NI_MAXHOST], *end;

    if (!read_text(name, text))
        return false;
    long value = strtol(text, &end, 10);

    *number = (int)value;
    return *end == '\0' && value >= INT_MIN && value <= INT_MAX;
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

    if (!read_text("MASTER_ADDR", host) || !read_number("MASTER_PORT", &port) || port < 1 ||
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

    if (!read_text("PADDLE_MASTER", master) && read_text("PADDLE_TRAINER_ENDPOINTS", master))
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
    if (member->one_host && !store_has_pmix() && read_text("PMIX_NAMESPACE", job))
        return join_derived(member, NULL, job, 0, exchange);
    return join_by_store(member, store_share_by_pmix, exchange);
}

static tutti_status_t join_slurm(const job_member_t *member, exchange_t **exchange)
{
    char nodes[NI_MAXHOST], host[NI_MAXHOST], job[48];
    int job_id, step_id;

    if (is_set("PMIX_RANK") && (store_check_pmix() != TUTTI_OK || store_has_pmix()))
        return join_pmix(member, exchange);
    if (!read_number("SLURM_JOB_ID", &job_id) || !read_number("SLURM_STEP_ID", &step_id) ||
        !read_text("SLURM_STEP_NODELIST", nodes) || !first_of_hostlist(nodes, host, sizeof host))
        return tutti_fail(TUTTI_ERR_CONFIG,
                          "SLURM_PROCID is set, but SLURM_JOB_ID, SLURM_STEP_ID and "
                          "SLURM_STEP_NODELIST are not as srun sets them");
    snprintf(job, sizeof job, "slurm %d.%d", job_id, step_id);
    return join_derived(member, host, job, 0, exchange);
}

static tutti_status_t join_pmi(const job_member_t *member, exchange_t **exchange)
{
    /* Some of Slurm's plugins set PMI_RANK, and serve no PMI_FD. */
    if (!is_set("PMI_FD") && is_set("SLURM_STEP_NUM_TASKS"))
        return join_slurm(member, exchange);
    return join_by_store(member, store_share_by_pmi, exchange);
}

/* Each may run inside those after it. An sbatch script has no step, and so is one rank. */
static const launcher_kind_t launchers[] = {
    {"RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", NULL, join_torchrun},
    {"PADDLE_TRAINER_ID", "PADDLE_TRAINERS_NUM", "PADDLE_LOCAL_SIZE", NULL, join_paddle},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", NULL, join_pmix},
    {"PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS", "SLURM_STEP_NUM_NODES", join_pmi},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", NULL, "SLURM_STEP_NUM_NODES", join_slurm},
};

static const launcher_kind_t *find_launcher(void)
{
    for (size_t i = 0; i < COUNT_OF(launchers); i++)
        if (is_set(launchers[i].rank) && is_set(launchers[i].size))
            return &launchers[i];
    return NULL;
}

static bool on_one_host(const launcher_kind_t *launcher)
{
    int size, count;

    if (read_number(launcher->local_size, &count))
        return read_number(launcher->size, &size) && count == size;
    return read_number(launcher->host_count, &count) && count == 1;
}

static tutti_status_t join(const join_options_t *options, tutti_status_t failure,
                           exchange_t **exchange)
{
    const launcher_kind_t *launcher = find_launcher();
    job_member_t member = {options, options->rank, options->size, false, failure};

    if (options->rank >= 0 || options->size >= 0 || (options->root && !launcher))
        return join_by_hand(&member, exchange);
    if (!launcher)
        return failure != TUTTI_OK ? failure : exchange_alone(exchange);
    if (!read_number(launcher->rank, &member.rank) || !read_number(launcher->size, &member.size))
        return tutti_fail(TUTTI_ERR_CONFIG,
                          "%s=%.100s and %s=%.100s must be a rank and a size of up to %d",
                          launcher->rank, getenv(launcher->rank), launcher->size,
                          getenv(launcher->size), TUTTI_MAX_TEAM_SIZE);
    TRY(check_membership(TUTTI_ERR_CONFIG, launcher->rank, member.rank, launcher->size,
                         member.size));
    if (options->root || member.size == 1)
        return join_by_hand(&member, exchange);
    member.one_host = on_one_host(launcher);
    return launcher->join(&member, exchange);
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
                              .root = read_text("TUTTI_ROOT", root) ? root : NULL,
                              .token = read_text("TUTTI_TOKEN", token) ? token : NULL,
                              .iface = read_text("TUTTI_IFACE", iface) ? iface : NULL,
                              .host_id = read_text("TUTTI_HOST_ID", host_id) ? host_id : NULL,
                              .deadline = deadline_after(4 * LOCAL_FAILURE_LINGER)};
    exchange_t *none;

    if (!is_local_failure(status))
        return status;
    snprintf(cause, sizeof cause, "%s", tutti_last_error());
    read_number("TUTTI_RANK", &options.rank);
    read_number("TUTTI_SIZE", &options.size);
    join(&options, status, &none);
    return strstr(tutti_last_error(), cause) ? status : tutti_fail(status, "%s", cause);
}
