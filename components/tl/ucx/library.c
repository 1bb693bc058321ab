/* Starts UCX with Tutti's defaults, and takes what it logs on Tutti's behalf. */
#include "library.h"

#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <tutti/fork.h>
#include <ucs/debug/log_def.h>

#include "../locking.h"
#include "listener.h"
#include "presets.h"

/* What UCX takes to load its modules and start a worker, with some to spare. It aborts on some of
 * the failures, and passes over a device on others. */
enum { OPENING_DESCRIPTORS = 18, DEVICE_DESCRIPTORS = 4, OPENING_BYTES = POOL_BYTES + (24 << 20) };
/* The pools that a worker pins for each RDMA port, with room for some messages. If it cannot, UCX
 * tries for ever. */
enum { PORT_LOCKED_BYTES = 128 << 20 };
/* Connections come later. The first few have room, so that the limit shows in making the team. */
enum { EARLY_CONNECTIONS = 8 };

_Thread_local int *inside_ucx STATIC_TLS;
_Atomic unsigned failed_accepts;
_Atomic int accept_error;

static _Atomic int open_count;
static _Atomic bool has_started;
static bool is_unsafe_to_fork, disabled, logs_itself;

/* The log is the only place where UCX says that it has dropped a message for want of memory, or
 * stopped listening for want of a descriptor. */
static void look_for_shortage(int error, const char *format)
{
    if (error != EMFILE && error != ENFILE && (error != ENOMEM || !strstr(format, "alloc")))
        return;
    if (inside_ucx) {
        *inside_ucx = error;
    } else {
        accept_error = error;
        failed_accepts++;
    }
}

static ucs_log_func_rc_t take_log(const char *file, unsigned line, const char *function,
                                  ucs_log_level_t level, const ucs_log_component_config_t *config,
                                  const char *format, va_list arguments)
{
    char text[512];

    (void)file, (void)line, (void)function, (void)config;
    if (level == UCS_LOG_LEVEL_ERROR)
        look_for_shortage(errno, format);
    if (!inside_ucx || logs_itself || level == UCS_LOG_LEVEL_FATAL)
        return UCS_LOG_FUNC_RC_CONTINUE;
    vsnprintf(text, sizeof text, format, arguments);
    tutti_log(level == UCS_LOG_LEVEL_ERROR ? TUTTI_LOG_INFO : TUTTI_LOG_DEBUG, "UCX: %s", text);
    return UCS_LOG_FUNC_RC_STOP;
}

/* The kernel still lists a thread for a moment after pthread_join has returned. */
static bool is_alive(const char *stat_path)
{
    enum { PF_EXITING = 0x4, FIELDS_BEFORE_FLAGS = 7 };
    char line[1024];
    FILE *stat = fopen(stat_path, "re");

    if (!stat)
        return errno != ENOENT && errno != ESRCH;

    const char *field = fgets(line, sizeof line, stat) ? strrchr(line, ')') : NULL;
    fclose(stat);
    for (int i = 0; field && i < FIELDS_BEFORE_FLAGS; i++)
        field = strchr(field + 1, ' ');
    return field && !(strtoul(field, NULL, 10) & PF_EXITING);
}

static bool is_only_thread(void)
{
    glob_t threads;
    int alive = 0;

    if (glob("/proc/self/task/*/stat", GLOB_NOSORT, NULL, &threads) != 0)
        return false;
    for (size_t i = 0; i < threads.gl_pathc && alive < 2; i++)
        alive += is_alive(threads.gl_pathv[i]);
    globfree(&threads);
    return alive == 1;
}

/* UCX accepts connections on a thread that runs while any context is open. A child lacks that
 * thread, and would hand its sockets to the parent's. And once UCX has started, every mmap takes a
 * lock of its own for good, which another thread may hold at the fork. */
static void judge_fork(void)
{
    is_unsafe_to_fork = open_count > 0 || (has_started && !is_only_thread());
}

static void disable_in_child(void)
{
    disabled |= is_unsafe_to_fork;
}

TUTTI_FORK_HOOK(library, TUTTI_FORK_COMPONENT, .before = judge_fork, .in_child = disable_in_child)

/* Whoever sets up UCX's log wants to see it where UCX puts it. */
static void set_up_process(void)
{
    logs_itself = getenv("UCX_LOG_LEVEL") || getenv("UCX_LOG_FILE");
    ucs_log_push_handler(take_log);
    listener_set_up();
}

/* A thread's stack is as large as `ulimit -s` says. */
static tutti_status_t check_limits(const ucx_devices_t *devices, int peers)
{
    int descriptors = OPENING_DESCRIPTORS + 2 * MIN(peers - 1, EARLY_CONNECTIONS);
    size_t stack_bytes = 0, locked_bytes = PORT_LOCKED_BYTES;
    pthread_attr_t defaults;

    for (const char *at = devices->names; (at = strchr(at, ',')); at++) {
        descriptors += DEVICE_DESCRIPTORS;
        locked_bytes += PORT_LOCKED_BYTES;
    }
    pthread_attr_init(&defaults);
    pthread_attr_getstacksize(&defaults, &stack_bytes);
    pthread_attr_destroy(&defaults);

    tutti_status_t status = tutti_check_descriptors(descriptors, "UCX");
    if (status == TUTTI_OK && devices->rdma)
        status = locking_check(locked_bytes);
    return status == TUTTI_OK ? tutti_check_memory(OPENING_BYTES + stack_bytes, "UCX") : status;
}

static tutti_status_t create_context(const ucx_library_t *library, int peers,
                                     ucp_context_h *context)
{
    const ucx_devices_t *devices = &library->devices;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    ucp_params_t params = {
        .field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_TAG_SENDER_MASK |
                      UCP_PARAM_FIELD_ESTIMATED_NUM_EPS | UCP_PARAM_FIELD_MT_WORKERS_SHARED,
        .features = UCP_FEATURE_TAG | UCP_FEATURE_WAKEUP,
        .tag_sender_mask = wire_tag(OWN_SOURCE, 0),
        .estimated_num_eps = (size_t)peers,
        .mt_workers_shared = !devices->rdma,
    };
    ucp_config_t *config;

    pthread_once(&once, set_up_process);
    if (disabled)
        return tutti_fail(TUTTI_ERR_UNSUPPORTED,
                          "this process was forked from one that was using UCX; fork before the "
                          "first team is made, or start a new program");

    has_started = true;
    open_count++; /* already now, for a fork amid the start */

    ucs_status_t status = ucp_config_read(NULL, NULL, &config);
    if (status == UCS_OK) {
        presets_apply(config, &library->params, devices);
        status = ucp_init(&params, config, context);
        ucp_config_release(config);
    }
    if (status != UCS_OK) {
        open_count--;
        return tutti_fail(TUTTI_ERR_CONFIG,
                          "UCX says \"%s\" of %s; check the UCX_* variables, and see why with "
                          "TUTTI_LOG_LEVEL=info",
                          ucs_status_string(status), devices->names);
    }
    tutti_log(TUTTI_LOG_INFO, "tl/ucx starts UCX %s on %s", ucp_get_version_string(),
              devices->names);
    return TUTTI_OK;
}

static void destroy_context(ucp_context_h context)
{
    if (!context)
        return;
    ucp_cleanup(context);
    open_count--;
}

static tutti_status_t create_worker(ucx_library_t *library, ucp_context_h context,
                                    ucp_worker_h *worker)
{
    ucp_worker_params_t params = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                  .thread_mode = UCS_THREAD_MODE_SERIALIZED};

    pthread_mutex_lock(&library->lock);
    ucs_status_t status = ucp_worker_create(context, &params, worker);
    pthread_mutex_unlock(&library->lock);
    if (status == UCS_ERR_NO_MEMORY)
        *inside_ucx = ENOMEM;
    if (status != UCS_OK)
        return tutti_fail(TUTTI_ERR_SYSTEM,
                          "UCX cannot make a worker (%s); see why with TUTTI_LOG_LEVEL=info",
                          ucs_status_string(status));
    return TUTTI_OK;
}

/* Makes `*context` unless it is there, and a worker if one is wanted. UCX starts a thread in
 * either, which inherits this mask and so never takes the program's signals. */
static tutti_status_t start(ucx_library_t *library, int peers, ucp_context_h *context,
                            ucp_worker_h *worker)
{
    tutti_status_t status = check_limits(&library->devices, peers);
    int shortage = 0;
    sigset_t all, before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    inside_ucx = &shortage;
    listener_confine(&library->params);
    if (status == TUTTI_OK && !*context)
        status = create_context(library, peers, context);
    if (status == TUTTI_OK && worker)
        status = create_worker(library, *context, worker);
    status = listener_release() ?: status;
    inside_ucx = NULL;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return shortage ? tutti_fail_errno(shortage, "UCX cannot start") : status;
}

tutti_status_t library_create_worker(ucx_library_t *library, int peers, ucp_context_h *context,
                                     ucp_worker_h *worker)
{
    *context = library->context;
    *worker = NULL;
    return start(library, peers, context, worker);
}

void library_destroy_worker(const ucx_library_t *library, ucp_context_h context,
                            ucp_worker_h worker)
{
    if (worker)
        ucp_worker_destroy(worker);
    if (context != library->context)
        destroy_context(context);
}

void library_close(void *library)
{
    ucx_library_t *closed = library;
    int shortage = 0;

    inside_ucx = &shortage;
    destroy_context(closed->context);
    inside_ucx = NULL;
    pthread_mutex_destroy(&closed->lock);
    free(closed);
}

tutti_status_t library_open(const tutti_tl_params_t *params, void **library)
{
    ucx_library_t *opened = malloc(sizeof *opened);

    if (!opened)
        return tutti_fail_errno(ENOMEM, "tl/ucx cannot start");
    *opened = (ucx_library_t){.params = *params, .lock = PTHREAD_MUTEX_INITIALIZER};

    tutti_status_t status = devices_choose(params, &opened->devices);
    if (status == TUTTI_OK && !opened->devices.rdma)
        status = start(opened, 1, &opened->context, NULL);
    if (status == TUTTI_OK)
        *library = opened;
    else
        library_close(opened);
    return status;
}
