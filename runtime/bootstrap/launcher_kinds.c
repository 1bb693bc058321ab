/* How the ranks of each launcher find their rank 0. */
#include "bootstrap/launcher_kinds.h"

#include <stdio.h>

#include "base/report.h"
#include "bootstrap/variables.h"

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
bool has_root_of_tutti_run(const join_options_t *options)
{
    return options->root && options->launcher &&
           strncmp(options->launcher, options->root, strlen(options->root)) == 0;
}

tutti_status_t join_by_hand(const job_member_t *member, exchange_t **exchange)
{
    const join_options_t *options = member->options;
    int rank = member->rank, size = member->size;
    char host[NI_MAXHOST];
    rendezvous_t rendezvous = {.options = options,
                               .rank = rank,
                               .size = size,
                               .kind = ROOT_NAMED,
                               .key = options->key,
                               .name = &member->name,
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
    key_scope_name(&rendezvous.scope, "root", member->name.text);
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
    return join_by_store(member, store_share_by_pmi, exchange);
}

/* Slurm's PMI answers one `init` for each task, which an MPI in the program needs, and some of its
 * plugins serve no PMI_FD at all. MPICH's and Flux's launchers may run inside a step. */
static bool is_pmi_of_slurm(void)
{
    int tasks = variable_count("SLURM_STEP_NUM_TASKS");

    return tasks > 0 && tasks == variable_count("PMI_SIZE") && variable_is_set("SLURM_PROCID") &&
           !variable_is_set("MPI_LOCALNRANKS") && !variable_is_set("FLUX_TASK_RANK");
}

/* MPI_Init sets PMIX_RANK itself in a process that no launcher started. */
static bool is_mpi_singleton(void)
{
    return variable_starts_with("OMPI_MCA_ess", "singleton") ||
           variable_starts_with("PMIX_NAMESPACE", "singleton");
}

const launcher_kind_t own_launcher = {"TUTTI_RANK", "TUTTI_SIZE", NULL, NULL, .join = join_by_hand};

const launcher_kind_t launchers[] = {
    {"RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "GROUP_WORLD_SIZE", join_torchrun,
     .job = {"TORCHELASTIC_RUN_ID"}, .restarts = "TORCHELASTIC_RESTART_COUNT", .has_store = true},
    {"PADDLE_TRAINER_ID", "PADDLE_TRAINERS_NUM", "PADDLE_LOCAL_SIZE", "PADDLE_NNODES", join_paddle,
     .job = {"PADDLE_JOB_ID"}, .has_store = true},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", NULL, join_pmix,
     .job = {"PMIX_NAMESPACE"}},
    {"PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS", NULL, join_pmi, .is_absent = is_pmi_of_slurm},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", NULL, "SLURM_STEP_NUM_NODES", join_slurm,
     .job = {"SLURM_JOB_ID", "SLURM_STEP_ID"}, .rank_in_scripts = true},
    {"PMIX_RANK", .join = join_pmix, .job = {"PMIX_NAMESPACE"}, .is_absent = is_mpi_singleton},
    {"FLUX_TASK_RANK", "FLUX_JOB_SIZE", .job = {"FLUX_JOB_ID"}},
    {"JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE", .job = {"PMIX_NAMESPACE"}},
    {.rank = "MV2_COMM_WORLD_RANK", .size = "MV2_COMM_WORLD_SIZE"},
    {.rank = "MPIRUN_RANK", .size = "MPIRUN_NPROCS"},
    {.rank = "HOROVOD_RANK", .size = "HOROVOD_SIZE"},
    {.rank = "PALS_RANKID"},
    {.rank = "ALPS_APP_PE"},
    {.rank = "PMI_ID"},
    {.rank = "MP_CHILD"},
    {.rank = "MPI_RANKID"},
    {0},
};
