/* Counts the users of each transport's shared state. */
#include "transport/shared_state.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "base/fork.h"
#include "base/report.h"
#include "settings/value.h"

struct shared_state {
    LIST_ENTRY(shared_state) link;
    const tutti_tl_t *tl;
    setup_t *setup; /* its first user's, which `params` point into */
    tutti_tl_params_t params;
    int users;
    bool inherited; /* by a forked child, which neither uses nor closes it */
    char device[];
};

/* It is held while a library starts or stops, so that no two threads start the same one, and no
 * fork falls in between. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, shared_state) states;

static void mark_inherited(void)
{
    for (shared_state_t *state = LIST_FIRST(&states); state; state = LIST_NEXT(state, link))
        state->inherited = true;
}

FORK_HOOK(shared_states, FORK_TRANSPORTS, .lock = &lock, .in_child = mark_inherited)

static bool same_text(const char *one, const char *other)
{
    return one && other ? strcmp(one, other) == 0 : one == other;
}

static bool same_value(const tutti_setting_t *setting, const char *settings, const char *others)
{
    const void *one = settings + setting->offset, *other = others + setting->offset;

    if (setting->type == TUTTI_SETTING_TEXT || setting->type == TUTTI_SETTING_FILTER)
        return same_text(*(const char *const *)one, *(const char *const *)other);
    return memcmp(one, other, value_bytes(setting->type)) == 0;
}

static bool suits(const shared_state_t *state, const tutti_tl_t *tl,
                  const tutti_tl_params_t *params)
{
    if (state->inherited || state->tl != tl ||
        !same_text(state->params.interfaces, params->interfaces) ||
        !same_text(state->params.device, params->device))
        return false;
    for (const tutti_setting_t *at = tl->component.settings; at && at->name; at++)
        if (!same_value(at, state->params.settings, params->settings))
            return false;
    return true;
}

static tutti_status_t start(setup_t *setup, const tutti_tl_t *tl, const tutti_tl_params_t *params,
                            shared_state_t **started)
{
    size_t device_bytes = params->device ? strlen(params->device) + 1 : 0;
    shared_state_t *state = malloc(sizeof *state + device_bytes);

    if (!state)
        return out_of_memory();
    *state = (shared_state_t){
        .tl = tl, .params = {sizeof *params, params->settings, .interfaces = params->interfaces}};
    if (params->device)
        state->params.device = memcpy(state->device, params->device, device_bytes);

    tutti_status_t status = tl->open_shared(&state->params, &state->params.shared);
    if (status != TUTTI_OK) {
        free(state);
        return status;
    }
    state->setup = setup_retain(setup);
    LIST_INSERT_HEAD(&states, state, link);
    *started = state;
    return TUTTI_OK;
}

tutti_status_t shared_state_acquire(setup_t *setup, const tutti_tl_t *tl, tutti_tl_params_t *params,
                                    shared_state_t **state)
{
    pthread_mutex_lock(&lock);

    shared_state_t *found = LIST_FIRST(&states);
    while (found && !suits(found, tl, params))
        found = LIST_NEXT(found, link);

    tutti_status_t status = found ? TUTTI_OK : start(setup, tl, params, &found);
    if (found) {
        found->users++;
        params->shared = found->params.shared;
    }
    pthread_mutex_unlock(&lock);
    *state = found;
    return status;
}

void shared_state_release(shared_state_t *state)
{
    if (!state)
        return;
    pthread_mutex_lock(&lock);
    if (--state->users == 0 && !state->inherited) {
        LIST_REMOVE(state, link);
        state->tl->close_shared(state->params.shared);
        setup_release(state->setup);
        free(state);
    }
    pthread_mutex_unlock(&lock);
}

tutti_status_t shared_state_list_devices(const tutti_tl_t *tl, const char *interfaces, char *names,
                                         size_t bytes)
{
    pthread_mutex_lock(&lock);
    tutti_status_t status = tl->devices(interfaces, names, bytes);
    pthread_mutex_unlock(&lock);
    return status;
}
