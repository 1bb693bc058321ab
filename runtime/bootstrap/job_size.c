/* Tells a transport how large a team of this process can be expected to get. */
#include <sys/param.h>
#include <tutti/tl.h>

#include "bootstrap/launcher_kinds.h"
#include "bootstrap/variables.h"

static int size_under(const launcher_kind_t *launcher)
{
    int size = variable_count(launcher->size);

    return size <= TUTTI_MAX_TEAM_SIZE ? size : 0;
}

int tutti_job_size(void)
{
    int largest = size_under(&own_launcher);

    for (const launcher_kind_t *launcher = launchers; launcher->rank; launcher++) {
        int size = size_under(launcher);

        largest = MAX(largest, size);
    }
    return largest;
}
