/* What a binding tells the runtime for the sake of its texts. */
#include <stdio.h>

#include "base/abi.h"
#include "team/team.h"

tutti_status_t tutti_team_describe(tutti_team_t *team, const tutti_description_t *description)
{
    if (!description)
        return tutti_fail(TUTTI_ERR_INVALID, "%s: the description is NULL", __func__);
    TRY(abi_check_size("tutti_description_t", description->size, sizeof *description));
    if (description->title && strlen(description->title) >= TITLE_MAX)
        return tutti_fail(TUTTI_ERR_INVALID, "a team's title has at most %d bytes, not %zu",
                          TITLE_MAX - 1, strlen(description->title));

    team_t *locked;
    TRY(team_lock_open(team, __func__, &locked));

    wording_t wording = wording_for(description->terms, locked->info.name);
    if (description->title)
        snprintf(wording.title, sizeof wording.title, "%s", description->title);

    tutti_status_t status = health_describe(locked->engine.health, &wording,
                                            description->global_ranks, description->announces);
    if (status == TUTTI_OK)
        locked->info.wording = wording;
    engine_unlock(&locked->engine);
    return status;
}

tutti_status_t tutti_team_set_next_site(tutti_team_t *team, const tutti_site_t *site)
{
    team_t *locked;

    TRY(team_lock_open(team, __func__, &locked));
    record_keep_site(&locked->engine.recorder->calls, site_texts(site));
    engine_unlock(&locked->engine);
    return TUTTI_OK;
}

tutti_status_t tutti_request_set_site(tutti_request_t *request, const tutti_site_t *site)
{
    if (!request)
        return tutti_fail(TUTTI_ERR_INVALID, "%s: the request is NULL", __func__);
    if (!request_ended(request))
        return tutti_fail(TUTTI_ERR_STATE, "the request is running; set its site before a start");
    request->site = site;
    return TUTTI_OK;
}
