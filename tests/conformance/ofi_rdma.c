/* tl/ofi on an RDMA port, with the strict provider in the place of verbs or EFA. */
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "ofi_alone.h"

#define AS(name) "FI_PROVIDER", STRICT_PATH, ("STRICT_AS=" name), "TUTTI_LOG_LEVEL=info"
#define VERBS AS("verbs;ofi_rxm")

enum { BYTES = 20000, ENOUGH_TO_LOCK = 64 << 20 };

static tutti_status_t open_on(end_t *end, const char *device, int peers)
{
    tutti_rdma_port_t port = {.number = 1};

    snprintf(port.device, sizeof port.device, "%s", device);
    snprintf(port.name, sizeof port.name, "%s:1", device);
    return alone_open(end, NULL, (tutti_tl_params_t){.peers = peers, .rdma = &port});
}

static const char *log_of(rank_fn body, const void *argument, const char *const *environment)
{
    void *trial =
        mmap(NULL, ENOUGH_TO_LOCK, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_LOCKED, -1, 0);

    if (trial == MAP_FAILED)
        test_skip("`ulimit -l` is too low for RDMA");
    munmap(trial, ENOUGH_TO_LOCK);
    return run_ranks(1, body, (void *)argument, environment)->err;
}

static void exchange_on(int rank, int size, void *device)
{
    end_t end;

    (void)rank, (void)size;
    EXPECT_OK(open_on(&end, device, 1));
    EXPECT_OK(alone_exchange(&end, BYTES));
    end_close(&end, 0);
}

/* ---- The choice ---- */

TEST(ofi, takes_the_port_that_it_is_given_and_an_ip_address_before_a_gid)
{
    const char *log = log_of(exchange_on, "mock0", STRINGS(VERBS));

    EXPECT_CONTAINS(log, "uses the provider verbs;ofi_rxm on mock0");
    EXPECT(!strstr(log, "cannot open"));
}

TEST(ofi, tries_the_next_offer_when_one_does_not_open)
{
    const char *log = log_of(exchange_on, "mock1", STRINGS(VERBS));

    EXPECT_CONTAINS(log, "cannot open its provider verbs;ofi_rxm on mock1");
    EXPECT_CONTAINS(log, "uses the provider verbs;ofi_rxm on mock1");
}

static void fail_on_bad_ports(int rank, int size, void *argument)
{
    end_t end;

    (void)rank, (void)size, (void)argument;
    EXPECT_ERROR(open_on(&end, "mock2", 1), TUTTI_ERR_SYSTEM, "on mock2: No such device");
    EXPECT_ERROR(open_on(&end, "mock", 1), TUTTI_ERR_CONFIG, "no provider for the port");
    EXPECT_ERROR(open_on(&end, "lo", 1), TUTTI_ERR_CONFIG, "no provider for the port");
}

TEST(ofi, takes_neither_another_port_nor_tcp_for_one_that_does_not_work)
{
    EXPECT(!strstr(log_of(fail_on_bad_ports, NULL, STRINGS(VERBS)), "provider net"));
}

static void exchange_without_a_port(int rank, int size, void *argument)
{
    end_t end;

    (void)rank, (void)size, (void)argument;
    EXPECT_OK(alone_open(&end, "iface=lo", (tutti_tl_params_t){0}));
    EXPECT_OK(alone_exchange(&end, BYTES));
    end_close(&end, 0);
}

TEST(ofi, takes_no_hardware_without_a_port_and_no_unknown_provider_unasked)
{
    for (const char *const *name = STRINGS("STRICT_AS=efa", "STRICT_AS"); *name; name++) {
        const char *log = log_of(exchange_without_a_port, NULL, STRINGS(AS(""), *name));

        EXPECT_THAT(strstr(log, "provider net on") || strstr(log, "provider tcp on"), "%s", log);
    }
}

static void refuse_rxd(int rank, int size, void *argument)
{
    end_t end;

    (void)rank, (void)size, (void)argument;
    EXPECT_ERROR(open_on(&end, "mock0", 1), TUTTI_ERR_CONFIG, "needs /dev/infiniband/rdma_cm");
}

TEST(ofi, takes_verbs_under_rxd_only_by_that_name)
{
    log_of(refuse_rxd, NULL, STRINGS(AS("verbs;ofi_rxd")));
    log_of(refuse_rxd, NULL, STRINGS(AS("verbs;ofi_rxd"), "FI_PROVIDER=verbs,net,tcp"));
    EXPECT_CONTAINS(log_of(exchange_on, "mock0",
                           STRINGS(AS("verbs;ofi_rxd"), "FI_PROVIDER=verbs;ofi_rxd,net,tcp")),
                    "uses the provider verbs;ofi_rxd");
}

/* ---- What providers need. The mock aborts where the real one would go wrong. ---- */

static void use_efa(int rank, int size, void *argument)
{
    end_t end;
    void *pin;
    int status = -1;

    (void)rank, (void)size, (void)argument;
    EXPECT_OK(open_on(&end, "mock0", 1));
    EXPECT_OK(end.tl->pin(end.context, scratch_memory(BYTES), BYTES, TUTTI_MEMORY_HOST, &pin));
    EXPECT_THAT(!pin, "it registers memory itself, which turns the provider's cache off");
    EXPECT(end.tl->arm(end.context) >= 0);

    pid_t child = fork();
    if (child == 0)
        _exit(0);
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
    EXPECT_OK(alone_exchange(&end, BYTES));
    end_close(&end, 0);
}

TEST(ofi, lets_efa_read_register_sleep_and_fork)
{
    EXPECT_CONTAINS(log_of(use_efa, NULL, STRINGS(AS("efa"))), "provider efa on mock0");
}

TEST(ofi, asks_efa_for_no_fork_safety_beside_huge_pages)
{
    log_of(exchange_on, "mock0", STRINGS(AS("efa"), "FI_EFA_USE_HUGE_PAGE=1"));
}

static void open_teams_of(int rank, int size, void *sizes)
{
    end_t first, second;

    (void)rank, (void)size;
    EXPECT_OK(open_on(&first, "mock0", ((int *)sizes)[0]));
    EXPECT_OK(open_on(&second, "mock0", ((int *)sizes)[1]));
    end_close(&first, 0);
    end_close(&second, 0);
}

TEST(ofi, sizes_the_queues_of_rxm_for_the_job_and_not_for_its_first_team)
{
    if (access("/sys/class/infiniband", F_OK) == 0)
        test_skip("a real device limits the queues");
    log_of(open_teams_of, (int[]){2, 1024}, STRINGS(VERBS, "FI_UNIVERSE_SIZE"));
    log_of(open_teams_of, (int[]){3000, 2}, STRINGS(VERBS, "FI_UNIVERSE_SIZE"));
    log_of(open_teams_of, (int[]){2, 3000}, STRINGS(VERBS, "FI_UNIVERSE_SIZE", "WORLD_SIZE=3000"));
}

/* ---- Errors ---- */

typedef struct {
    const char *fault;
    tutti_status_t status;
    const char *text;
} fault_t;

static void meet_faults(int rank, int size, void *faults)
{
    (void)rank, (void)size;
    for (const fault_t *fault = faults; fault->fault; fault++) {
        end_t end;

        setenv("STRICT_FAULT", fault->fault, 1);
        EXPECT_OK(open_on(&end, "mock0", 1));
        EXPECT_ERROR(alone_exchange(&end, 8), fault->status, fault->text);

        tutti_transfer_t *later = send_to(&end, 0, 1, NULL, 0);
        tutti_set_error("as on another thread");
        end.tl->explain(end.context, later);
        EXPECT_ERROR(later->status, fault->status, fault->text);
        end_close(&end, 0);
    }
}

TEST(ofi, gives_the_providers_words_and_blames_a_peer_only_for_what_may_be_its_fault)
{
    static const fault_t faults[] = {
        {"5,12", TUTTI_ERR_PEER_LOST, "its provider says: strict status 12"}, /* no answer */
        {"5,4", TUTTI_ERR_SYSTEM, "its provider says: strict status 4"}, /* a local protection */
        {"104,0", TUTTI_ERR_PEER_LOST, "cannot reach the peer: Connection reset"},
        {"13,7", TUTTI_ERR_SYSTEM, "failed on this host: Permission denied; its provider says"},
        {0}};

    log_of(meet_faults, faults, STRINGS(VERBS));
}

static void limit_locking(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};

    EXPECT_EQUAL(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){64 << 10, 64 << 10}), 0);
    EXPECT_EQUAL(syscall(SYS_capset, &header, none), 0);
}

static void run_out_of_locked_memory(int rank, int size, void *argument)
{
    end_t end, refused;

    (void)rank, (void)size, (void)argument;
    EXPECT_OK(open_on(&end, "mock0", 1));
    limit_locking();
    EXPECT_ERROR(open_on(&refused, "mock0", 1), TUTTI_ERR_CONFIG, "`ulimit -l` is 64; raise it");
    EXPECT_ERROR(alone_exchange(&end, 8), TUTTI_ERR_NO_MEMORY, "`ulimit -l` is 64; raise it");
    end_close(&end, 0);
}

/* A provider that has found no huge pages leaves the same errno. */
static void wait_after_a_stray_refusal(int rank, int size, void *argument)
{
    end_t end;

    (void)rank, (void)size, (void)argument;
    EXPECT_OK(open_on(&end, "mock0", 1));
    limit_locking();

    tutti_transfer_t *send = send_to(&end, 0, 1, NULL, 0);
    poll(NULL, 0, 300);
    end_progress(&end, true);
    unsetenv("STRICT_FAULT");
    EXPECT_OK(end_finish(&end, send));
    end_close(&end, 0);
}

TEST(ofi, takes_no_single_refusal_for_a_want_of_locked_memory)
{
    log_of(wait_after_a_stray_refusal, NULL, STRINGS(VERBS, "STRICT_FAULT=lock"));
}

TEST(ofi, names_the_limit_on_locked_memory_as_it_opens_and_later)
{
    log_of(run_out_of_locked_memory, NULL, STRINGS(VERBS, "STRICT_FAULT=lock"));
}
