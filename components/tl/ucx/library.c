/* Starts UCX with Tutti's defaults, and takes what it logs on Tutti's behalf. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tutti/fork.h>
#include <ucs/debug/log_def.h>

#include "ucx.h"

_Thread_local ucx_t *inside_ucx STATIC_TLS;
_Atomic unsigned failed_accepts;
_Atomic int accept_error;

static _Atomic int open_count;
static bool disabled, logs_itself;

/* The log is the only place where UCX says that it has dropped a message for want of memory, or
 * stopped listening for want of a descriptor. */
static void look_for_shortage(int error, const char *format)
{
    if (error != EMFILE && error != ENFILE && (error != ENOMEM || !strstr(format, "alloc")))
        return;
    if (inside_ucx) {
        inside_ucx->shortage = error;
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

/* UCX accepts connections on a thread that runs while any context is open. A child lacks that
 * thread, and would hand its sockets to the parent's. */
static void disable_in_child(void)
{
    disabled = open_count > 0;
}

TUTTI_FORK_HOOK(library, TUTTI_FORK_COMPONENT, .in_child = disable_in_child)

/* Whoever sets up UCX's log wants to see it where UCX puts it. */
static void set_up_process(void)
{
    logs_itself = getenv("UCX_LOG_LEVEL") || getenv("UCX_LOG_FILE");
    ucs_log_push_handler(take_log);
}

typedef struct {
    const char *transport, *name, *value;
    const char *tied_to; /* another variable that, when set, also leaves this one to the user */
} ucx_preset_t;

/* Older releases know a transport's setting without its prefix, and newer ones only with it. */
static void apply(ucp_config_t *config, const ucx_preset_t *preset)
{
    char variable[64];
    int prefix = snprintf(variable, sizeof variable, "UCX_");

    snprintf(variable + prefix, sizeof variable - prefix, "%s%s", preset->transport, preset->name);
    if (getenv(variable) || (preset->tied_to && getenv(preset->tied_to)))
        return;
    ucp_config_modify(config, variable + prefix, preset->value);
    if (*preset->transport)
        ucp_config_modify(config, preset->name, preset->value);
}

static void apply_presets(ucp_config_t *config, const ucx_devices_t *devices)
{
    const ucx_preset_t presets[] = {
        {"", "NET_DEVICES", devices->names, NULL},
        /* Shared memory is tl/shm's job, and UCX cannot tell which ends count as one host. */
        {"", "SHM_DEVICES", "", NULL},
        /* With this one UCX would start though it has no network, and reach nobody. */
        {"", "SELF_DEVICES", "", NULL},
        /* Otherwise a send to a host that does not answer blocks, past any deadline. */
        {"TCP_", "CONN_NB", "y", NULL},
        /* Each segment costs a system call, and the default is 8 KiB. Four of these hold a slot. */
        {"TCP_", "TX_SEG_SIZE", "264k", "UCX_TCP_RX_SEG_SIZE"},
        {"TCP_", "RX_SEG_SIZE", "264k", "UCX_TCP_TX_SEG_SIZE"},
        /* Copying a message behind its header measures faster than gathering the two. */
        {"TCP_", "SENDV_THRESH", "inf", NULL},
        /* UCX aborts if one socket's event closes a socket whose event is in the same batch. */
        {"TCP_", "MAX_POLL", "1", NULL},
        /* By default an early message of 1 KiB or more takes a buffer of a whole segment. */
        {"", "RX_MPOOL_SIZES", "64,1k,8k,64k", NULL},
    };
    static const ucx_preset_t without_rdma[] = {
        /* A rendezvous adds a round trip and saves no copy, but a huge message is not buffered. */
        {"", "RNDV_THRESH", "8m", NULL},
        /* UCX completes a zero-copy send twice, and aborts, if the peer dies part-way through. */
        {"", "ZCOPY_THRESH", "inf", NULL},
        /* A kernel that gets bytes for a closed socket drops what it has yet to send from there.
         * And keepalive wires each endpoint up; see control.c. */
        {"", "KEEPALIVE_INTERVAL", "inf", NULL},
    };

    for (size_t i = 0; i < sizeof presets / sizeof *presets; i++)
        apply(config, &presets[i]);
    for (size_t i = 0; !devices->rdma && i < sizeof without_rdma / sizeof *without_rdma; i++)
        apply(config, &without_rdma[i]);
    if (devices->single)
        ucp_config_modify(config, "NET_DEVICES", devices->names);
}

tutti_status_t library_open(const ucx_devices_t *devices, int peers, ucp_context_h *library)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    ucp_params_t params = {
        .field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_TAG_SENDER_MASK |
                      UCP_PARAM_FIELD_ESTIMATED_NUM_EPS,
        .features = UCP_FEATURE_TAG | UCP_FEATURE_WAKEUP,
        .tag_sender_mask = wire_tag(OWN_SOURCE, 0),
        .estimated_num_eps = (size_t)peers,
    };
    ucp_config_t *config;

    pthread_once(&once, set_up_process);
    if (disabled)
        return tutti_fail(TUTTI_ERR_UNSUPPORTED,
                          "this process was forked from one that was using UCX; fork before the "
                          "first team is made, or start a new program");

    ucs_status_t status = ucp_config_read(NULL, NULL, &config);
    if (status == UCS_OK) {
        apply_presets(config, devices);
        status = ucp_init(&params, config, library);
        ucp_config_release(config);
    }
    if (status != UCS_OK)
        return tutti_fail(TUTTI_ERR_CONFIG,
                          "UCX says \"%s\"; check the UCX_* variables, and see why with "
                          "TUTTI_LOG_LEVEL=info",
                          ucs_status_string(status));
    open_count++;
    return TUTTI_OK;
}

void library_close(ucp_context_h library)
{
    ucp_cleanup(library);
    open_count--;
}
