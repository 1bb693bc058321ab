/* The spells, and the gather that follows each. */
#include "team/network/spells.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/report.h"

/* Only the first spell ends once this rank is done: a later one is for the sake of another. */
static tutti_status_t poll_for_a_spell(poller_t poller, bool first, int64_t *result)
{
    for (int64_t end = deadline_after(SPELL); !(first && *result) && tutti_now() < end;)
        TRY(poller.poll(poller.context, result));
    return *result ? TUTTI_OK : poller.go_on(poller.context);
}

tutti_status_t spells_run(const bootstrap_group_t *group, poller_t poller, int64_t *least)
{
    int64_t result = poller.poll ? 0 : INT64_MAX, *all;

    *least = 0;
    for (bool first = true; *least == 0; first = false) {
        tutti_status_t status = poller.poll ? poll_for_a_spell(poller, first, &result) : TUTTI_OK;

        TRY(group_gather_after(group, status, &result, sizeof result, &all));
        *least = result;
        for (int rank = 0; rank < group->size; rank++)
            *least = MIN(*least, all[rank]);
        free(all);
    }
    return TUTTI_OK;
}
