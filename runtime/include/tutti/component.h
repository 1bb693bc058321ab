/* What every component is: a descriptor in a module, with a table of settings. */
#ifndef TUTTI_COMPONENT_H
#define TUTTI_COMPONENT_H

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <tutti.h>

#ifdef __cplusplus
extern "C" {
#endif

/* It rises, as the soname does, in each release that changes a public struct. The loader takes only
 * modules of its own version, whose descriptors have its own sizes. */
#define TUTTI_ABI_VERSION 2

/* ---- Settings ---- */

/* Each type's comment is the C type of the field that it fills. */
typedef enum {
    TUTTI_SETTING_BOOL,     /* bool */
    TUTTI_SETTING_INT,      /* int */
    TUTTI_SETTING_SIZE,     /* size_t, in bytes */
    TUTTI_SETTING_DURATION, /* int64_t, in nanoseconds; TUTTI_FOREVER for "inf" */
    TUTTI_SETTING_CHOICE,   /* int, an index into `choices` */
    TUTTI_SETTING_TEXT,     /* const char *, NULL when unset */
    TUTTI_SETTING_FILTER,   /* const char *, "a,b" or "^a,b" with no blanks; NULL when unset */
    TUTTI_SETTING_RATE      /* int64_t, in bits a second; TUTTI_FOREVER for "inf" */
} tutti_setting_type_t;

#define TUTTI_SETTING_TEAM_WIDE 0x1U /* ranks that differ in it fail to make a team */
#define TUTTI_SETTING_SECRET 0x2U    /* its value is never shown */

/* A table ends with an entry whose name is NULL. */
typedef struct {
    const char *name; /* "slot_size" in tl/shm is tl.shm.slot_size and TUTTI_TL_SHM_SLOT_SIZE */
    tutti_setting_type_t type;
    unsigned flags;
    size_t offset;              /* of its field in the component's settings struct */
    const char *preset;         /* the default, as a user would type it; NULL leaves it zero */
    int64_t minimum, maximum;   /* for INT, SIZE, DURATION and RATE */
    const char *const *choices; /* for CHOICE, ending with NULL */
    const char *help;
} tutti_setting_t;

/* Whether a FILTER's value lets `name` pass, in any letter case. NULL lets everything pass. */
bool tutti_filter_allows(const char *filter, const char *name);

/* ---- Descriptors ---- */

typedef enum {
    TUTTI_KIND_TL,
    TUTTI_KIND_MC,
    TUTTI_KIND_EC,
    TUTTI_KIND_CL,
    TUTTI_KIND_ALGORITHM
} tutti_kind_t;

/* The first member of tutti_tl_t, tutti_mc_t, tutti_ec_t, tutti_cl_t and tutti_algorithm_t. */
typedef struct {
    uint32_t abi_version;
    uint32_t size; /* of the whole descriptor */
    tutti_kind_t kind;
    int score;        /* higher wins and 0 disables; every component has a `score` setting */
    const char *name; /* lower case, digits and underscores */
    const char *summary;
    const tutti_setting_t *settings; /* may be NULL */
    size_t settings_size;            /* of the struct that they fill */
} tutti_component_t;

#define TUTTI_COMPONENT(type, kind_, name_, score_, summary_)                                      \
    .abi_version = TUTTI_ABI_VERSION, .size = sizeof(type), .kind = (kind_), .score = (score_),    \
    .name = (name_), .summary = (summary_)

#ifdef __cplusplus
#define TUTTI_EXPORT extern "C" __attribute__((visibility("default")))
#else
#define TUTTI_EXPORT __attribute__((visibility("default")))
#endif

/* A module's one exported symbol: its descriptors, ending with NULL. */
#define TUTTI_MODULE(...)                                                                          \
    TUTTI_EXPORT const tutti_component_t *const tutti_module[] = {__VA_ARGS__, NULL}

/* ---- What the runtime offers to components ---- */

#define TUTTI_FOREVER INT64_MAX

typedef enum {
    TUTTI_LOG_OFF,
    TUTTI_LOG_ERROR,
    TUTTI_LOG_WARN,
    TUTTI_LOG_INFO,
    TUTTI_LOG_DEBUG
} tutti_log_level_t;

/* Sets this thread's tutti_last_error(), which may be among the arguments. Keeps errno. */
void tutti_set_error(const char *format, ...) __attribute__((format(printf, 1, 2), cold));

/* Sets the error's text and evaluates to `status`: `return tutti_fail(TUTTI_ERR_SYSTEM, ...)`. */
#define tutti_fail(status, ...) (tutti_set_error(__VA_ARGS__), (tutti_status_t)(status))

void tutti_log(tutti_log_level_t level, const char *format, ...)
    __attribute__((format(printf, 2, 3), cold));

/* From now on the process's log goes to `sink`, on whichever thread writes it, and with NULL to
 * standard error again. TUTTI_LOG_LEVEL still applies. A sink must not call into Tutti. */
typedef void (*tutti_log_sink_fn)(tutti_log_level_t level, const char *text);
void tutti_set_log_sink(tutti_log_sink_fn sink);

/* Nanoseconds on the monotonic clock, which is the clock of every deadline. */
int64_t tutti_now(void);

/* ---- Running out ---- */

/* Whether an errno says that descriptors or memory have run out. */
static inline bool tutti_is_shortage(int error)
{
    return error == EMFILE || error == ENFILE || error == ENOMEM || error == ENOBUFS;
}

/* As tutti_set_error, and adds what the errno means and the limits behind it: "cannot open a
 * socket: Too many open files (`ulimit -n` is 64)". EAGAIN is taken for that of a thread's start.
 */
void tutti_set_system_error(int error, const char *format, ...)
    __attribute__((format(printf, 2, 3), cold));

/* `return tutti_fail_errno(errno, "cannot open a socket")`. It evaluates `error` twice. */
#define tutti_fail_errno(error, ...)                                                               \
    (tutti_set_system_error(error, __VA_ARGS__),                                                   \
     (tutti_status_t)((error) == ENOMEM ? TUTTI_ERR_NO_MEMORY : TUTTI_ERR_SYSTEM))

/* These look ahead, for a library that aborts or retries for ever when it runs out: they fail,
 * naming `user` ("tl/ucx") and the limit, unless that much more could be had now. They keep
 * nothing, and take no descriptor even for a moment. */
tutti_status_t tutti_check_descriptors(int count, const char *user);
tutti_status_t tutti_check_memory(size_t bytes, const char *user);

#ifdef __cplusplus
}
#endif

#endif
