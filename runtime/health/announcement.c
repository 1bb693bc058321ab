/* Logs a failure once, and tells of this process's own. */
#include "health/announcement.h"

#include "base/clock.h"
#include "health/control/registry.h"

#define PATIENCE (250 * MILLISECOND)

void announce(const peers_t *peers, const verdict_t *verdict)
{
    if (!will_announce(peers))
        return;
    tutti_log(TUTTI_LOG_ERROR, "%s", verdict->text);
    for (peers_t *team = NULL; (team = registry_next(team));)
        if (team->announcing)
            team->quiet_until = team->announcing->calls.started + 1;
}

void announce_own_failure(int status)
{
    control_tell_failure(status, PATIENCE);
}

static void end_exit(int status, void *unused)
{
    (void)unused;
    if (!control_lock_at_exit())
        return;

    bool holds = control_is_held_for_exit();
    if (holds && (status & 0xff) != 0)
        announce_own_failure(status & 0xff);
    control_unlock();
    if (holds)
        control_release();
}

/* Only an exit handler learns the status, and by then the teams are gone. Their links stay. */
void tutti_announce_exit(void)
{
    if (control_hold_for_exit() && on_exit(end_exit, NULL) != 0)
        control_release();
}
