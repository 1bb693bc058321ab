/* OpenSSL in a process: when it loads, and what it survives. Each test runs in a child, and the
 * suite does not link OpenSSL, so that each starts without it. */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "wire.h"

WITHOUT_MALLOC_CACHE;

/* As a program does that uses OpenSSL itself. */
static void *programs_own(const char *name)
{
    void *function = dlsym(dlopen("libssl.so.3", RTLD_NOW), name);

    EXPECT(function);
    return function;
}

static void pass_some(void)
{
    wire_t wire;

    wire_connect(&wire);
    EXPECT_EQUAL(wire_pass(&wire, CLIENT, "text"), 0);
    wire_close(&wire);
}

PROCESS_TEST(openssl, loads_only_for_a_stream_that_speaks_tls)
{
    test_listener_t *local = serve_at(address_unix("")), *server = serve_at(LOOPBACK);

    EXPECT_EQUAL(try_client(local, &local->auth), 0);
    for (size_t junk = 0; junk < 2; junk++) {
        stream_t stranger;

        EXPECT(stream_connect(&stranger, &server->address, NULL, deadline_after(PATIENT)));
        EXPECT(stream_write_all(&stranger, "x", junk, 0));
        stream_close(&stranger);
        EXPECT(poll(&(struct pollfd){server->listener.descriptor, POLLIN, 0}, 1, 20000) > 0);
        EXPECT_EQUAL(settle(server).state, STREAM_CLOSED);
    }
    EXPECT_EQUAL(count_mappings("libssl") + count_mappings("libcrypto"), 0);
    EXPECT_EQUAL(try_client(server, &server->auth), 0);
    EXPECT(count_mappings("libssl") > 0);
    listener_shutdown(&local->listener);
    listener_shutdown(&server->listener);
}

static void expect_no_openssl(int rank, int size, void *argument)
{
    (void)rank, (void)size, (void)argument;
    EXPECT_OK(tutti_barrier(tutti_world()));
    EXPECT_EQUAL(count_mappings("libssl"), 0);
}

TEST(openssl, is_not_loaded_by_a_job_on_one_host)
{
    run_world(2, expect_no_openssl);
}

TEST(openssl, that_is_missing_fails_only_a_job_between_hosts_and_is_named)
{
    scratch_file("libssl.so.3", "");
    for (const char *const *hosts = STRINGS("1", "2"); *hosts; hosts++) {
        outcome_t outcome =
            run_command(STRINGS(TUTTI_COMMAND, "run", "-n", "2", "--hosts", *hosts, TUTTI_COMMAND,
                                "bench", "barrier", "-n", "1"),
                        STRINGS(scratch_text("LD_LIBRARY_PATH=%s", scratch_directory()),
                                "TUTTI_IFACE=lo", "TUTTI_TLS=self,shm,tcp"));

        EXPECT_EQUAL(outcome.status == 0, **hosts == '1');
        EXPECT_CONTAINS(outcome.err, outcome.status ? "cannot load OpenSSL 3, which" : "");
    }
}

static void shake_hands_beside_another_library(int rank, int size, void *argument)
{
    (void)rank, (void)size, (void)argument;
    EXPECT(dlopen(MOCK_DIR "/other_ssl.so.0", RTLD_NOW | RTLD_GLOBAL));
    pass_some();
}

TEST(openssl, takes_no_symbol_from_a_library_that_has_its_names)
{
    if (SANITIZED)
        test_skip("the sanitizer forbids RTLD_DEEPBIND");
    run_ranks(1, shake_hands_beside_another_library);
}

/* Its settings are such as would weaken, break or lengthen the handshake. */
static void shake_hands_under_a_config_file(int rank, int size, void *counts)
{
    wire_t wire;

    (void)size;
    if (rank == 1)
        setenv("OPENSSL_CONF", scratch_text("%s/openssl.cnf", scratch_directory()), 1);
    wire_connect(&wire);
    EXPECT_EQUAL(wire_pass(&wire, SERVER, "text"), 0);
    ((size_t *)counts)[rank] = wire.ends[CLIENT].count << 16 | wire.ends[SERVER].count;
    wire_close(&wire);
    if (rank == 1) { /* the program still has them */
        void *(*make)(void *) = programs_own("SSL_CTX_new"),
                           *(*method)(void) = programs_own("TLS_method");

        EXPECT(!make(method()));
    }
}

TEST(openssl, takes_nothing_from_its_config_file)
{
    size_t *counts = scratch_shared(2 * sizeof *counts);

    scratch_file("openssl.cnf",
                 "openssl_conf = start\n[start]\nssl_conf = ssl\nproviders = providers\n"
                 "[providers]\nnull = null\n[null]\nactivate = 1\n"
                 "[ssl]\nsystem_default = system\n[system]\nMaxProtocol = TLSv1.2\n"
                 "MinProtocol = TLSv1\nCiphersuites = TLS_AES_256_GCM_SHA384\nGroups = P-521\n"
                 "CipherString = ALL:@SECLEVEL=4\nNumTickets = 5\nRecordPadding = 512\n"
                 "VerifyMode = Require\nSignatureAlgorithms = RSA+SHA1\n"
                 "Options = AllowNoDHEKEX,MiddleboxCompat,Bugs,SessionTicket\n");
    run_ranks(2, shake_hands_under_a_config_file, counts);
    EXPECT_EQUAL(counts[1], counts[0]);
}

/* ---- Shortages ---- */

PROCESS_TEST(openssl, loads_in_a_process_that_has_no_descriptor_left)
{
    struct rlimit usual;
    wire_t wire;

    wire_open(&wire);
    getrlimit(RLIMIT_NOFILE, &usual);
    EXPECT_EQUAL(setrlimit(RLIMIT_NOFILE, &(struct rlimit){32, usual.rlim_max}), 0);
    while (open("/dev/null", O_RDONLY) >= 0)
        continue;
    EXPECT(wire_shake_hands(&wire));
    setrlimit(RLIMIT_NOFILE, &usual);
    wire_close(&wire);
}

static void limit_address_space(void)
{
    size_t in_use = strtoul(strstr(read_file("/proc/self/status"), "VmSize:") + 7, NULL, 10) << 10;

    EXPECT_EQUAL(setrlimit(RLIMIT_AS, &(struct rlimit){in_use, RLIM_INFINITY}), 0);
}

static void shake_hands_without_memory(int rank, int size, void *argument)
{
    static void **held;
    wire_t wire;

    (void)rank, (void)size, (void)argument;
    limit_address_space();
    EXPECT_ERROR(handshake_prepare(), TUTTI_ERR_NO_MEMORY, "`ulimit -v` is");
    setrlimit(RLIMIT_AS, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY});
    EXPECT_OK(handshake_prepare());
    limit_address_space();
    for (void **next; (next = malloc(1000)); held = next)
        *next = held;
    wire_connect(&wire);
    EXPECT_EQUAL(wire_pass(&wire, CLIENT, "out of memory"), 0);
    EXPECT_ERROR(handshake_prepare(), TUTTI_ERR_NO_MEMORY, "`ulimit -v` is");
    wire_close(&wire);
}

TEST(openssl, keeps_room_for_a_handshake_once_it_has_loaded)
{
    if (SANITIZED)
        test_skip("the sanitizer cannot run under a limit on memory");
    run_ranks(1, shake_hands_without_memory);
}

static long allowance = -1; /* after so many of OpenSSL's allocations one fails */

static void *reallocate(void *memory, size_t bytes, const char *file, int line)
{
    (void)file, (void)line;
    return allowance < 0 || allowance-- > 0 ? realloc(memory, bytes) : NULL;
}

static void *allocate(size_t bytes, const char *file, int line)
{
    return reallocate(NULL, bytes, file, line);
}

/* After each of these a dial tries again. */
static bool is_passing(int error)
{
    return error == 0 || error == ENOMEM || error == ECONNRESET || error == EBADMSG ||
           error == EPROTO;
}

PROCESS_TEST(openssl, blames_no_key_and_no_death_for_an_allocation_that_fails)
{
    int (*set_functions)(void *, void *, void *) = programs_own("CRYPTO_set_mem_functions");
    long stride = getenv("TEST_EVERYTHING") ? 1 : 7, shortages = 0;

    EXPECT(set_functions(allocate, reallocate, NULL));
    pass_some();
    for (long place = 0; allowance < 0; place += stride) {
        wire_t wire;

        wire_open(&wire);
        allowance = place;

        int error = wire_shake_hands(&wire) ? wire_pass(&wire, CLIENT, "text") : 0;
        int client = wire.ends[CLIENT].error, server = wire.ends[SERVER].error;

        EXPECT_THAT((error == 0 || error == ENOMEM) && is_passing(client) && is_passing(server),
                    "at %ld: %d, with %d at the client and %d at the server", place, error, client,
                    server);
        shortages += error == ENOMEM || client == ENOMEM || server == ENOMEM;
        wire_close(&wire);
    }
    allowance = -1;
    EXPECT(shortages > 20);
    pass_some();
}

PROCESS_TEST(openssl, holds_little_for_an_idle_stream_and_nothing_for_a_closed_one)
{
    enum { LONG = 100 << 10, IDLE_STREAM = 64 << 10, PAIRS = 32 };
    test_listener_t *server = serve_at(LOOPBACK);
    char *bytes = scratch_memory(LONG);
    stream_t ends[PAIRS][2];
    size_t before = 0;

    for (int round = 0; round < 2; round++) {
        before = heap_in_use();
        for (int i = 0; i < PAIRS; i++) {
            EXPECT_EQUAL(connect_to(server, &server->auth, &ends[i][0], &ends[i][1]), 0);
            setsockopt(ends[i][0].fd, SOL_SOCKET, SO_SNDBUF, &(int){2 * LONG}, sizeof(int));
            EXPECT(stream_write_all(&ends[i][0], bytes, LONG, deadline_after(PATIENT)));
            EXPECT(stream_read_all(&ends[i][1], bytes, LONG, deadline_after(PATIENT)));
        }
        EXPECT_THAT(round == 0 || heap_in_use() - before <= (size_t)2 * PAIRS * IDLE_STREAM,
                    "a stream holds %zu bytes", (heap_in_use() - before) / 2 / PAIRS);
        for (int i = 0; i < 2 * PAIRS; i++)
            stream_close(&ends[i / 2][i % 2]);
    }
    EXPECT_EQUAL(heap_in_use(), before);
    listener_shutdown(&server->listener);
}

/* ---- Forks and exits, while other threads are inside ---- */

static atomic_int rounds, stopped;
static atomic_bool stop;

static void *shake_hands_until_stopped(void *unused)
{
    for (int error = 0; !stop && error == 0; rounds++) {
        wire_t wire;

        wire_open(&wire);
        error =
            wire_shake_hands(&wire) ? wire_pass(&wire, CLIENT, "text") : wire.ends[CLIENT].error;
        EXPECT(error == 0 || error == ESHUTDOWN || wire.ends[SERVER].error == ESHUTDOWN);
        wire_close(&wire);
    }
    stopped++;
    while (!stop) /* OpenSSL lets no thread end while it cleans up */
        sleep_until(deadline_after(MILLISECOND));
    return unused;
}

static void await_rounds(int count)
{
    for (int wanted = rounds + count; rounds < wanted && stopped < 2;)
        sleep_until(deadline_after(100 * MICROSECOND));
}

static pthread_t threads[2];

static void start_threads(void)
{
    for (int i = 0; i < 2; i++)
        EXPECT_EQUAL(pthread_create(&threads[i], NULL, shake_hands_until_stopped, NULL), 0);
}

static void join_threads(void)
{
    stop = true;
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
}

static void fork_among_handshakes(int rank, int size, void *argument)
{
    wire_t kept;
    int status;

    (void)rank, (void)size, (void)argument;
    wire_connect(&kept);
    start_threads();
    for (int i = 0; i < (getenv("TEST_EVERYTHING") ? 1000 : 60); i++) {
        pid_t child = fork();

        if (child == 0) {
            alarm(PATIENT / SECOND);
            wire_close(&kept);
            pass_some();
            _exit(EXIT_SUCCESS);
        }
        EXPECT(waitpid(child, &status, 0) == child && status == 0);
    }
    join_threads();
    EXPECT_EQUAL(wire_pass(&kept, CLIENT, "the children have said nothing"), 0);
    wire_close(&kept);
}

TEST(openssl, works_in_a_child_that_was_forked_while_other_threads_were_in_it)
{
    if (SANITIZED)
        test_skip("the sanitizer's allocator may be locked in such a child");
    run_ranks(1, fork_among_handshakes);
}

static bool program_is_first;

/* It runs after OpenSSL's own handler, if there is one. */
static void at_the_very_end(void)
{
    await_rounds(4);
    EXPECT_EQUAL(stopped, program_is_first ? 2 : 0);
    join_threads();
    _exit(EXIT_SUCCESS);
}

static void exit_among_handshakes(int rank, int size, void *argument)
{
    int (*start)(uint64_t, void *) = programs_own("OPENSSL_init_ssl");

    (void)size, (void)argument;
    atexit(at_the_very_end);
    program_is_first = rank > 0;
    EXPECT(!program_is_first || start(0, NULL));
    start_threads();
    await_rounds(4 + rank);
    EXPECT(start(0, NULL));
    exit(EXIT_FAILURE);
}

TEST(openssl, stays_through_an_exit_or_else_is_left_alone)
{
    run_ranks(getenv("TEST_EVERYTHING") ? 40 : 4, exit_among_handshakes);
}
