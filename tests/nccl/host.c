/* The host that stands in for NCCL. */
#include "host.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <tutti/inspect.h>
#include <unistd.h>

#include "harness/modes.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

enum { MOST_RANKS = 8, LOG_BYTES = 16384 };

void *plugin, *net_context, *collnet_context;
nccl_net_t net;
nccl_collnet_t collnet;
bool has_collnet;

static int job_version, own_rank;
static struct {
    handle_t handles[MOST_RANKS];
    _Atomic pid_t stopped;
} * shared;

/* ---- Tests ---- */

typedef struct {
    void (*test)(const variant_t *variant);
    variant_t variant;
    const char *setting;
} test_case_t;

void skip_without(const char *tl)
{
    if (access(scratch_text(MODULE_DIR "/lazy_tl_%s.so", tl), F_OK) != 0)
        test_skip("tl/%s is not built", tl);
}

static void run_case(const void *argument)
{
    const test_case_t *test_case = argument;

    skip_without(test_case->variant.tl);
    setenv("TUTTI_TLS",
           scratch_text(test_case->variant.version == 11 ? "%s" : "self,shm,%s",
                        test_case->variant.tl),
           1);
    if (test_case->setting)
        putenv((char *)test_case->setting);
    test_case->test(&test_case->variant);
}

void add_variants(void (*test)(const variant_t *variant), const char *suite, const char *name,
                  const int *versions)
{
    static const char *const transports[] = {"tcp", "ofi", "ucx"};
    static test_case_t cases[256];
    static size_t used;

    for (size_t i = 0; i < COUNT_OF(transports) * TRANSPORT_MODES; i++) {
        const char *tl = transports[i / TRANSPORT_MODES];
        const transport_mode_t *mode = &transport_modes[i % TRANSPORT_MODES];

        for (const int *version = versions; *version && takes_mode(tl, i % TRANSPORT_MODES, name);
             version++) {
            EXPECT(used < COUNT_OF(cases));
            cases[used] = (test_case_t){test, {tl, *version}, mode->setting};
            test_add(run_case, &cases[used++], "%s_%s%s.%s_at_v%d", suite, tl, mode->suffix, name,
                     *version);
        }
    }
}

const outcome_t *run_host_job(const variant_t *variant, job_t *job)
{
    EXPECT_OK(
        tutti_inspect(NULL, NULL, NULL, NULL)); /* loads libfabric, which is slow, just once */
    setenv("TUTTI_TLS", scratch_text("self,shm,%s", variant->tl), 0);
    job_version = variant->version;
    shared = scratch_shared(sizeof *shared);
    job->size = (int)strlen(job->placement);
    return run_job_between(job, host_open, host_close);
}

/* ---- The log ---- */

static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;
static char warnings[LOG_BYTES], info_log[LOG_BYTES];

static void keep_line(int level, unsigned long topics, const char *file, int line,
                      const char *format, ...)
{
    char text[2048], *log = level == NCCL_LOG_WARN ? warnings : info_log;
    va_list arguments;

    EXPECT(topics & NCCL_TOPIC_NET);
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    pthread_mutex_lock(&log_lock);
    snprintf(log + strlen(log), LOG_BYTES - strlen(log), "%s\n", text);
    pthread_mutex_unlock(&log_lock);
}

static const char *take(char *log)
{
    static _Thread_local char taken[LOG_BYTES];

    pthread_mutex_lock(&log_lock);
    memcpy(taken, log, strlen(log) + 1);
    log[0] = '\0';
    pthread_mutex_unlock(&log_lock);
    return taken;
}

const char *take_warnings(void)
{
    return take(warnings);
}

const char *take_info_log(void)
{
    return take(info_log);
}

void expect_result_at(const char *file, int line, const char *what, nccl_result_t actual,
                      nccl_result_t wanted, const char *part)
{
    if (actual != wanted)
        test_fail_at(file, line, "%s gave %d, not %d: %s", what, actual, wanted, take_warnings());
    if (!part)
        return;

    const char *log = take_warnings();
    expect_contains_at(file, line, "the log", log, part);
    if (strchr(log, '\n')[1] != '\0')
        test_fail_at(file, line, "%s logged more than one line: %s", what, log);
}

/* ---- The plugin ---- */

void host_load(int version)
{
    job_version = version;
    plugin = dlopen(PLUGIN_FILE, RTLD_NOW | RTLD_LOCAL);
    EXPECT_THAT(plugin, "%s", dlerror());

    const void *net_table = dlsym(plugin, scratch_text("ncclNetPlugin_v%d", version));
    const void *collnet_table = dlsym(plugin, scratch_text("ncclCollNetPlugin_v%d", version));
    EXPECT(net_table && collnet_table);
    if (version == 8) {
        host_adapt_v8(net_table, collnet_table);
    } else {
        net = *(const nccl_net_t *)net_table;
        collnet = *(const nccl_collnet_t *)collnet_table;
    }
}

nccl_result_t host_init(void)
{
    EXPECT(job_version == 8 || (net.init && collnet.init));

    nccl_result_t result = job_version == 8
                               ? net_v8->init(keep_line)
                               : net.init(&net_context, 1, &(int){-1}, keep_line, NULL);

    /* NCCL does without a CollNet that does not start. */
    has_collnet = result == NCCL_SUCCESS &&
                  (job_version == 8 ? collnet_v8->init(keep_line)
                                    : collnet.init(&collnet_context, 1, keep_line)) == NCCL_SUCCESS;
    return result;
}

void host_open(void)
{
    own_rank = (int)strtol(getenv("TUTTI_RANK") ?: "0", NULL, 10);
    host_load(job_version);
    EXPECT_SUCCESS(host_init());
}

void host_close(void)
{
    if (!plugin)
        return;
    if (job_version != 8) {
        EXPECT_SUCCESS(net.finalize(net_context));
        if (has_collnet)
            EXPECT_SUCCESS(collnet.finalize(collnet_context));
    }
    EXPECT_EQUAL(dlclose(plugin), 0);
    plugin = NULL;
    EXPECT_TEXT(take_warnings(), "");
}

#define WIDENED(narrow_)                                                                           \
    .name = (narrow_).name, .pci_path = (narrow_).pci_path, .pointers = (narrow_).pointers,        \
    .megabits = (narrow_).megabits, .port = (narrow_).port, .most_comms = (narrow_).most_comms,    \
    .most_grouped_receives = (narrow_).most_grouped_receives, .offload = (narrow_).offload

/* What a version lacks is filled in as NCCL does it. */
nccl_properties_v12_t host_properties(bool of_collnet, int device)
{
    union {
        nccl_properties_v8_t v8;
        nccl_properties_v11_t v11;
        nccl_properties_v12_t v12;
        unsigned char bytes[sizeof(nccl_properties_v12_t) + 1];
    } got;

    memset(&got, 0x5A, sizeof got);
    EXPECT_SUCCESS((of_collnet ? collnet.properties : net.properties)(device, &got));
    EXPECT_EQUAL(got.bytes[job_version == 8    ? sizeof got.v8
                           : job_version == 11 ? sizeof got.v11
                                               : sizeof got.v12],
                 0x5A);
    if (job_version == 8)
        return (nccl_properties_v12_t){WIDENED(got.v8), .member_count = 1,
                                       .largest_message = 1024 * MIB,
                                       .largest_collective = 512 * MIB, .rail = -1};
    if (job_version == 11)
        return (nccl_properties_v12_t){WIDENED(got.v11), .member_count = got.v11.member_count,
                                       .largest_message = got.v11.largest_message,
                                       .largest_collective = got.v11.largest_collective,
                                       .rail = -1};
    return got.v12;
}

int host_pointers(int device)
{
    return host_properties(has_collnet, device).pointers;
}

typedef struct {
    void (*body)(void *);
    void *argument;
    pthread_t thread;
    atomic_bool ended;
} proxy_t;

static void *run_body(void *argument)
{
    proxy_t *proxy = argument;

    if (proxy->body)
        proxy->body(proxy->argument);
    proxy->ended = true;
    return NULL;
}

void run_proxy(void (*service)(void *), void (*progress)(void *), void *argument)
{
    proxy_t proxies[] = {{service, .argument = argument}, {progress, .argument = argument}};

    for (int i = 0; i < 2; i++)
        EXPECT_EQUAL(pthread_create(&proxies[i].thread, NULL, run_body, &proxies[i]), 0);
    for (void *context; !proxies[0].ended || !proxies[1].ended; usleep(1000)) {
        EXPECT(host_properties(false, 0).name);
        if (job_version == 8)
            continue;
        EXPECT_SUCCESS(net.init(&context, 2, &(int){-1}, keep_line, NULL));
        EXPECT_SUCCESS(net.finalize(context));
    }
    for (int i = 0; i < 2; i++)
        pthread_join(proxies[i].thread, NULL);
}

/* ---- Connections and messages. A job's deadline ends these loops. ---- */

handle_t *share_handles(const handle_t *mine)
{
    static handle_t all[MOST_RANKS];

    shared->handles[own_rank] = *mine;
    ranks_meet();
    memcpy(all, shared->handles, sizeof all);
    ranks_meet();
    return all;
}

nccl_result_t await_connection(handle_t *handle, void **comm)
{
    nccl_result_t result;

    while (!(result = net.connect(net_context, 0, handle, comm, &(void *){NULL})) && !*comm)
        usleep(50);
    return result;
}

void *await_acceptance(void *listener)
{
    for (void *comm;; usleep(50)) {
        EXPECT_SUCCESS(net.accept(listener, &comm, &(void *){NULL}));
        if (comm)
            return comm;
    }
}

void *connect_pair(void)
{
    handle_t handle = {0};
    void *listener = NULL, *comm;

    if (own_rank == 1)
        EXPECT_SUCCESS(net.listen(net_context, 0, &handle, &listener));
    handle = share_handles(&handle)[1];
    if (own_rank == 0) {
        EXPECT_SUCCESS(await_connection(&handle, &comm));
        return comm;
    }
    comm = await_acceptance(listener);
    EXPECT_SUCCESS(net.close_listener(listener));
    return comm;
}

void close_pair(void *comm)
{
    EXPECT_SUCCESS((own_rank == 0 ? net.close_send : net.close_receive)(comm));
}

/* NCCL's tag is the sender's rank. Tag 0 takes a way of its own, so one version has that. */
static int usual_tag(void)
{
    return job_version == 8 ? 0 : 5;
}

void *post_send(void *comm, void *buffer, size_t bytes, void *region)
{
    void *request;

    EXPECT_SUCCESS(net.send(comm, buffer, bytes, usual_tag(), region, NULL, &request));
    return request;
}

/* NCCL presets the request to 1 where it can do without the completion. */
void *post_receive(void *comm, void *buffer, size_t bytes, void *region)
{
    void *request = (void *)1;

    EXPECT_SUCCESS(net.receive(comm, 1, &buffer, &bytes, &(int){usual_tag()}, &region,
                               &(void *){NULL}, &request));
    EXPECT(request != (void *)1);
    return request;
}

void *post_either(void *comm, void *buffer, size_t bytes)
{
    return (own_rank == 0 ? post_send : post_receive)(comm, buffer, bytes, NULL);
}

nccl_result_t await(nccl_result_t (*test)(void *, int *, int *), void *request, int *bytes)
{
    nccl_result_t result;
    int done;

    EXPECT(request);
    while (!(result = test(request, &done, bytes)) && !done)
        sched_yield();
    return result;
}

void pass_message(void *comm, size_t bytes)
{
    char *buffer = calloc(1, bytes + 1);
    int moved;

    EXPECT(buffer);
    if (own_rank == 0)
        fill_pattern(buffer, bytes, (unsigned)bytes);
    EXPECT_SUCCESS(await(net.test, post_either(comm, buffer, bytes), &moved));
    EXPECT_EQUAL(moved, bytes);
    expect_pattern(buffer, bytes, (unsigned)bytes);
    free(buffer);
}

/* The period is a prime, so a piece out of place shows. */
enum { PERIOD = 4093 };

void fill_pattern(void *buffer, size_t bytes, unsigned seed)
{
    unsigned char *at = buffer;

    for (size_t i = 0; i < bytes && i < PERIOD; i++)
        at[i] = (unsigned char)(((i + 1) * 2654435761U + seed * 40503U) >> 7);
    for (size_t done = PERIOD; done < bytes; done *= 2)
        memcpy(at + done, at, done < bytes - done ? done : bytes - done);
}

void expect_pattern(const void *buffer, size_t bytes, unsigned seed)
{
    char period[PERIOD];

    fill_pattern(period, PERIOD, seed);
    for (size_t at = 0; at < bytes; at += PERIOD)
        EXPECT_THAT(memcmp((const char *)buffer + at, period,
                           bytes - at < PERIOD ? bytes - at : PERIOD) == 0,
                    "message %u, of %zu bytes, is wrong after byte %zu", seed, bytes, at);
}

char *map_buffer(size_t bytes)
{
    char *buffer = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    EXPECT(buffer != MAP_FAILED);
    return buffer;
}

void seal(char *buffer, size_t bytes)
{
    EXPECT(mmap(buffer, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) ==
           buffer);
}

void stop_rank(int stopped)
{
    if (own_rank == stopped)
        shared->stopped = getpid();
    ranks_meet();
    if (own_rank == stopped) {
        raise(SIGSTOP);
        return;
    }
    while (!strstr(read_file(scratch_text("/proc/%d/status", (int)shared->stopped)), "(stopped)"))
        usleep(1000);
    usleep(10000); /* its other threads stop a moment later */
}

void resume_rank(void)
{
    kill(shared->stopped, SIGCONT);
}
