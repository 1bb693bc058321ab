/* The ranks of a communicator have unlike histories and limits, so they vote on each team. */
#include "teams.h"

#include <dirent.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "bootstrap.h"
#include "errors.h"
#include "ops.h"
#include "progress.h"

/* The first two count all the teams that the process has made, and the last those that it has. */
enum { TEAMS_AT_CREATION = 8, TEAMS_AT_FIRST_CALL = 16, CALLS_FOR_A_TEAM = 64, MOST_TEAMS = 128 };

/* A rank's objections. */
enum { NOT_AT_CREATION = 1, NOT_AT_FIRST_CALL = 2, NOT_NOW = 4 };

static const tutti_term_t terms[] = {
    {"team", "communicator"},
    {"destroyed or finalized", "freed"},
    {"finalized or destroyed the team", "called MPI_Finalize or freed the communicator"},
    {"tutti_finalize", "MPI_Finalize"},
    {"tutti_team_destroy", "MPI_Comm_free"},
    {"tutti_team_shrink", ""},
    {NULL, NULL}};

static _Atomic int teams_made, teams_alive;
static _Atomic bool has_given_up;

/* The program keeps the upper half of its limit on descriptors. */
static bool has_descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    struct rlimit limit;
    rlim_t open = 0;

    if (!folder)
        return false;
    while (readdir(folder))
        open++;
    closedir(folder);
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 && open < limit.rlim_cur / 2;
}

void teams_describe(communicator_t *communicator, handle_t comm)
{
    title_t title = communicator_title(comm, communicator->maker);
    tutti_description_t description = {sizeof description, terms, title.text,
                                       comm == abi.world ? NULL : communicator->world_ranks, false};

    tutti.team_describe(communicator->team, &description);
}

static void release_parts(communicator_t *communicator)
{
    progress_stop(communicator);
    ops_release(communicator);
    sites_clear(&communicator->sites);
    free(communicator->world_ranks);
    free(communicator->arrays);
    free(communicator->repeats);
    communicator->world_ranks = NULL;
    communicator->arrays = NULL;
    communicator->repeats = NULL;
}

static bool prepare_parts(communicator_t *communicator)
{
    communicator->world_ranks = calloc((size_t)communicator->size, sizeof(int));
    communicator->arrays = calloc(4 * (size_t)communicator->size, sizeof(size_t));
    communicator->repeats = calloc(REPEATS, sizeof(repeat_t));
    return communicator->world_ranks && communicator->arrays && communicator->repeats &&
           progress_start(communicator);
}

/* A setting that is wrong ends the job, since the user meant something by it. Without a team for
 * any other reason the program is only slower, and what failed once would fail again. */
static int make(communicator_t *communicator)
{
    bootstrap_result_t result;
    int world_rank = 0;

    communicator->next_attempt = NEVER;
    bootstrap_team(communicator, prepare_parts(communicator), &result);
    if (!result.team) {
        release_parts(communicator);
        has_given_up = true;
        if (result.status == TUTTI_ERR_CONFIG && communicator->handle == abi.world) {
            errors_print(result.error);
            mpi.Comm_call_errhandler(abi.world, abi.error.other);
            return abi.error.other;
        }
        if (result.is_to_report)
            tutti.log(TUTTI_LOG_WARN, "MPI keeps the collectives of %s and of later ones: %s",
                      communicator_title(communicator->handle, communicator->maker).text,
                      result.error);
        return MPI_SUCCESS;
    }
    communicator->team = result.team;
    teams_alive++;
    tutti.team_set_progress(result.team, progress_once, communicator);
    mpi.Comm_rank(abi.world, &world_rank);

    int code = bootstrap_gather(communicator, &world_rank, communicator->world_ranks, sizeof(int));

    teams_describe(communicator, communicator->handle);
    return code;
}

int teams_make_for_world(communicator_t *world)
{
    return world->next_attempt == NEVER ? MPI_SUCCESS : make(world);
}

int teams_consider(communicator_t *communicator, occasion_t occasion)
{
    uint64_t calls = communicator->calls;
    int made = teams_made;
    int heeded = occasion == AT_CREATION ? NOT_AT_CREATION : calls == 0 ? NOT_AT_FIRST_CALL : 0;
    int objections = (made >= TEAMS_AT_CREATION ? NOT_AT_CREATION : 0) |
                     (made >= TEAMS_AT_FIRST_CALL ? NOT_AT_FIRST_CALL : 0);

    if (!(objections & heeded) && (has_given_up || teams_alive > MOST_TEAMS || !has_descriptors()))
        objections |= NOT_NOW;
    TRY(bootstrap_vote(communicator, &objections));
    if (!(objections & (heeded | NOT_NOW))) {
        teams_made++;
        return make(communicator);
    }
    if (occasion == AT_CALL || objections != NOT_AT_CREATION)
        communicator->next_attempt = calls == 0 ? CALLS_FOR_A_TEAM : 2 * calls;
    return MPI_SUCCESS;
}

tutti_status_t teams_destroy(communicator_t *communicator)
{
    if (!communicator->team)
        return TUTTI_OK;

    /* A rank that ends after its last call on the team is no fault of this one's. */
    bool has_mismatch = tutti.team_synchronize(communicator->team) == TUTTI_ERR_MISMATCH;
    tutti_status_t status = tutti.team_destroy(communicator->team)
                                ?: has_mismatch ? TUTTI_ERR_MISMATCH
                                                : TUTTI_OK;

    communicator->team = NULL;
    teams_alive--;
    release_parts(communicator);
    return communicator->has_failed ? TUTTI_OK : status;
}

tutti_status_t teams_call_uncounted(communicator_t *communicator, const char *name,
                                    const tutti_call_t *call)
{
    int ignored = tutti.stats_ignore(true);

    tutti.team_set_next_site(communicator->team, tutti.site_of_elements(name, NULL, 0, NULL, 0));

    tutti_status_t status = tutti.call(communicator->team, call);

    tutti.stats_ignore(ignored);
    return status;
}

/* A last call, which matches none of a program's, shows a call that some rank has skipped, or whose
 * mismatch only its receivers saw. */
static tutti_status_t make_last_call(communicator_t *world)
{
    int16_t *all = (int16_t *)world->arrays;
    tutti_call_t closing = {.size = sizeof closing,
                            .collective = TUTTI_ALLGATHER,
                            .dtype = TUTTI_INT16,
                            .src = all + world->rank,
                            .dst = all,
                            .count = 1};

    tutti.team_set_progress(world->team, progress_and_sleep, world);
    return teams_call_uncounted(world, "MPI_Finalize", &closing);
}

int teams_close_world(communicator_t *world)
{
    tutti_status_t status = world->team && !world->has_failed ? make_last_call(world) : TUTTI_OK;
    int code = status == TUTTI_OK ? MPI_SUCCESS : errors_raise_failure(world, abi.world, status);

    status = teams_destroy(world);
    return status == TUTTI_OK ? code : errors_raise_failure(world, abi.world, status);
}
