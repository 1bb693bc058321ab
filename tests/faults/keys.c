/* Where the key comes from, and who may join. Ranks of two placements meet over TCP on loopback. */
#include <dirent.h>
#include <sys/fsuid.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <tutti/channel.h>

#include "harness/hosts.h"
#include "joining.h"

#define TOKEN "0123456789abcdef"
#define SHARED_HOME "XDG_CONFIG_HOME=/proc/self/cwd/home"
#define OTHER_HOME "XDG_CONFIG_HOME=/proc/self/cwd/other"
#define NO_HOME "XDG_CONFIG_HOME=/proc/none" /* where not even root can make a folder */
#define NO_SECRET                                                                                  \
    "rank 1 and rank 0 share no secret; set TUTTI_TOKEN to the same random text on all hosts, or " \
    "TUTTI_TRUST_NETWORK=y"

enum { NOBODY = 65534 };

static const char *key_path(const char *home)
{
    return scratch_text("%s/%s/tutti/key", scratch_directory(), home);
}

static void write_key(const char *home, const char *text, mode_t mode)
{
    EXPECT_EQUAL(mkdir(scratch_text("%s/%s", scratch_directory(), home), 0700), 0);
    EXPECT_EQUAL(mkdir(scratch_text("%s/%s/tutti", scratch_directory(), home), 0700), 0);
    EXPECT_EQUAL(chmod(scratch_file(scratch_text("%s/tutti/key", home), text), mode), 0);
}

static const outcome_t *meet_on_port(const char *placement, const meeting_t *meeting)
{
    const char *root;
    int fd = reserve_port("127.0.0.1", &root);
    const outcome_t *ranks = run_ranks(2, meet, (void *)meeting, .placement = placement,
                                       .environment = STRINGS(root, "TUTTI_TOKEN", SHARED_HOME));

    close(fd);
    return ranks;
}

static void need_root(void)
{
    if (geteuid() != 0)
        test_skip("it takes root to become another user");
}

/* ---- The key file ---- */

static void read_key(int rank, int size, void *keys)
{
    key_text_t *all = keys;

    (void)size;
    EXPECT_EQUAL(chdir(scratch_directory()), 0);
    umask(0);
    ranks_meet();
    EXPECT_OK(key_read_own_file(&all[rank]));
    ranks_meet();
    EXPECT(all[rank].length > 16 && memcmp(all[rank].bytes, all[0].bytes, all[0].length) == 0);
}

TEST(key_file, is_made_once_by_ranks_that_race)
{
    struct dirent **names;
    struct stat facts;

    run_ranks(12, read_key, scratch_shared(12 * sizeof(key_text_t)),
              STRINGS("XDG_CONFIG_HOME=relative", "HOME=/proc/self/cwd/new/home"));
    EXPECT_EQUAL(stat(key_path("new/home/.config"), &facts), 0);
    EXPECT_EQUAL(facts.st_mode & ALLPERMS, 0600);
    EXPECT_EQUAL(facts.st_size, 32);

    int count =
        scandir(scratch_text("%s/new/home/.config/tutti", scratch_directory()), &names, NULL, NULL);
    for (int i = 0; i < count; i++)
        free(names[i]);
    free(names);
    EXPECT_EQUAL(count, 3); /* no draft is left beside ".", ".." and the key */
}

TEST(key_file, serves_hosts_with_one_home_in_silence)
{
    const outcome_t *ranks = meet_on_port("01", &(meeting_t){0});

    EXPECT_EQUAL(access(key_path("home"), F_OK), 0);
    EXPECT_TEXT(ranks[0].err, "");
    EXPECT_TEXT(ranks[1].err, "");
}

TEST(key_file, of_another_home_fails_at_once_and_rank_0_goes_on)
{
    const outcome_t *ranks = meet_on_port("01", &(meeting_t){.wrong = {{OTHER_HOME, NO_SECRET}}});

    EXPECT_CONTAINS(ranks[0].err, "a caller had another TUTTI_TOKEN or key file, and was refused");
}

TEST(key_file, of_another_home_fails_on_a_derived_port_too)
{
    meet_on_port("01", &(meeting_t){"TUTTI_RANK TUTTI_SIZE TUTTI_ROOT RANK=$R WORLD_SIZE=2 "
                                    "MASTER_ADDR=127.0.0.1 MASTER_PORT=$P",
                                    .wrong = {{OTHER_HOME, NO_SECRET}}});
}

TEST(key_file, is_refused_if_open_short_or_unmade)
{
    write_key("open", TOKEN TOKEN, 0640);
    write_key("short", TOKEN, 0600);
    write_key("empty", "", 0600);
    meet_on_port("01", &(meeting_t){.wrong = {
                                        {"XDG_CONFIG_HOME=/proc/self/cwd/open", "has mode 0640"},
                                        {"XDG_CONFIG_HOME=/proc/self/cwd/short", "has 16 bytes"},
                                        {"XDG_CONFIG_HOME=/proc/self/cwd/empty", "has 0 bytes"},
                                        {NO_HOME, "cannot make the key file /proc/none/tutti/key"},
                                    }});
}

static tutti_status_t read_key_in(const char *home, key_text_t *key)
{
    setenv("XDG_CONFIG_HOME", scratch_text("%s/%s", scratch_directory(), home), 1);
    return key_read_own_file(key);
}

static void read_damaged_keys(int rank, int size, void *argument)
{
    struct rlimit usual;
    key_text_t key;

    (void)rank, (void)size, (void)argument;
    write_key("zeros", "", 0600);
    EXPECT_EQUAL(truncate(key_path("zeros"), 32), 0);
    EXPECT_ERROR(read_key_in("zeros", &key), TUTTI_ERR_CONFIG, "is mostly blanks or zeros");
    write_key("padded", scratch_text("%-40s\n", "sesame"), 0600);
    EXPECT_ERROR(read_key_in("padded", &key), TUTTI_ERR_CONFIG, "is mostly blanks or zeros");
    EXPECT(unlink(key_path("padded")) == 0 && symlink("gone", key_path("padded")) == 0);
    EXPECT_ERROR(read_key_in("padded", &key), TUTTI_ERR_CONFIG, "No such file or directory; set");
    EXPECT(unlink(key_path("padded")) == 0 && mkdir(key_path("padded"), 0700) == 0);
    EXPECT_ERROR(read_key_in("padded", &key), TUTTI_ERR_CONFIG, "Is a directory; set");

    getrlimit(RLIMIT_FSIZE, &usual);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, usual.rlim_max});
    tutti_status_t status = read_key_in("new", &key);

    setrlimit(RLIMIT_FSIZE, &usual);
    EXPECT_ERROR(status, TUTTI_ERR_CONFIG, "`ulimit -f` forbids");
}

TEST(key_file, names_the_damage_or_the_limit)
{
    run_ranks(1, read_damaged_keys);
}

static void read_typed_keys(int rank, int size, void *argument)
{
    key_text_t key;

    (void)rank, (void)size, (void)argument;
    write_key("bare", TOKEN TOKEN, 0400);
    write_key("edited", "\xef\xbb\xbf" TOKEN TOKEN " \r\n", 0600);
    write_key("linked", "", 0600);
    EXPECT(unlink(key_path("linked")) == 0 && symlink(key_path("bare"), key_path("linked")) == 0);
    for (const char *const *home = STRINGS("bare", "edited", "linked"); *home; home++) {
        EXPECT_OK(read_key_in(*home, &key));
        EXPECT_TEXT(scratch_text("%.*s", (int)key.length, key.bytes), TOKEN TOKEN);
    }
}

TEST(key_file, is_the_same_from_an_editor_or_through_a_link)
{
    run_ranks(1, read_typed_keys);
}

/* As where HOME is /tmp, and another user was there first. */
TEST(key_file, of_another_user_is_refused_by_root)
{
    need_root();
    write_key("other", TOKEN TOKEN, 0600);
    EXPECT_EQUAL(chown(key_path("other"), NOBODY, NOBODY), 0);
    meet_on_port("01", &(meeting_t){.wrong = {{OTHER_HOME, "key belongs to uid 65534"}}});
}

/* A file server that squashes root treats it as setfsuid has the kernel do. */
static void read_key_as_squashed_root(int rank, int size, void *argument)
{
    key_text_t key;

    (void)rank, (void)size, (void)argument;
    EXPECT(chdir(scratch_directory()) == 0 && chmod(".", 0777) == 0);
    setfsuid(NOBODY);
    EXPECT_OK(key_read_own_file(&key));
    setfsuid(0);
    EXPECT_ERROR(key_read_own_file(&key), TUTTI_ERR_CONFIG, "belongs to uid 65534");
}

TEST(key_file, serves_a_root_whose_files_all_get_another_owner)
{
    need_root();
    run_ranks(1, read_key_as_squashed_root, .environment = STRINGS(SHARED_HOME));
}

/* ---- Tokens ---- */

TEST(token, comes_from_a_file_as_from_the_variable)
{
    EXPECT_EQUAL(chmod(scratch_file("data", "\xef\xbb\xbf" TOKEN "\r\n"), 0644), 0);
    EXPECT_EQUAL(symlink("data", scratch_text("%s/secret", scratch_directory())), 0);
    scratch_file("blank", "\n");
    for (const char *const *placement = STRINGS("00", "01"); *placement; placement++)
        meet_on_port(*placement,
                     &(meeting_t){NO_HOME " TUTTI_TOKEN_FILE=secret", "TUTTI_TOKEN=" TOKEN,
                                  .wrong = {{"TUTTI_TOKEN=x" TOKEN, NO_SECRET},
                                            {"TUTTI_TOKEN_FILE=blank", "blank is empty"},
                                            {"TUTTI_TOKEN_FILE=none", "cannot read none"},
                                            {"TUTTI_TOKEN_FILE=/dev/zero", "more than 4096"}}});
}

static void expect_one_warning(const outcome_t *ranks, const char *text)
{
    EXPECT_CONTAINS(ranks[0].err, text);
    EXPECT(!strstr(strstr(ranks[0].err, text) + 1, text));
    EXPECT_TEXT(ranks[1].err, "");
}

TEST(token, gets_a_warning_if_short_and_is_never_shown)
{
    const outcome_t *ranks = meet_on_port("01", &(meeting_t){.common = "TUTTI_TOKEN=sesame"});

    expect_one_warning(ranks, "TUTTI_TOKEN has under 16 bytes");
    ranks = meet_on_port("01", &(meeting_t){"TUTTI_LOG_LEVEL=debug TUTTI_TOKEN=sesame" TOKEN,
                                            .wrong = {{"TUTTI_TOKEN=sesame", NO_SECRET}}});
    EXPECT(!strstr(ranks[0].err, "sesame") && !strstr(ranks[1].err, "sesame"));
}

TEST(token, is_not_needed_on_a_trusted_network)
{
    expect_one_warning(
        meet_on_port("01", &(meeting_t){NO_HOME " TUTTI_TRUST_NETWORK=y",
                                        .wrong = {{"TUTTI_TOKEN=" TOKEN, NO_SECRET}}}),
        "TUTTI_TRUST_NETWORK is set");
}

/* ---- One host ---- */

static void meet_without_tls(int rank, int size, void *meeting)
{
    int before = count_mappings("libssl");

    meet(rank, size, meeting);
    EXPECT_EQUAL(count_mappings("libssl"), before);
}

TEST(one_host, needs_no_home_and_no_openssl)
{
    static const char *const ways[] = {"TUTTI_ROOT=localhost:$P",
                                       "TUTTI_ROOT=127.0.0.1:$P TUTTI_IFACE",
                                       "TUTTI_RANK TUTTI_SIZE TUTTI_ROOT RANK=$R WORLD_SIZE=2 "
                                       "MASTER_ADDR=127.0.0.1 MASTER_PORT=$P"};
    const hosts_t *hosts = hosts_make(1, AF_INET);

    for (size_t i = 0; i < COUNT_OF(ways); i++)
        run_ranks(2, meet_without_tls, &(meeting_t){.common = ways[i]},
                  STRINGS(NO_HOME, "TUTTI_TOKEN"), .hosts = hosts, .placement = "00");
    run_ranks(2, meet_without_tls, &(meeting_t){0}, STRINGS(NO_HOME, "TUTTI_TOKEN"), .hosts = hosts,
              .placement = "00"); /* at the host's own address */
}

static void join_as_nobody(int rank, int size, void *argument)
{
    join_options_t options = options_for(rank, size);

    (void)argument;
    options.iface = "lo";
    if (rank == 1) {
        EXPECT_EQUAL(seteuid(NOBODY), 0);
        EXPECT_ERROR(try_joining(options), TUTTI_ERR_CONFIG, "user root (uid 0) holds @");
        EXPECT_EQUAL(seteuid(0), 0);
    }
    use_and_close(join(options), 8);
    ranks_meet();
    EXPECT_OK(handshake_prepare()); /* nobody may be unable to read the build */
    options.key.token = TOKEN;
    EXPECT_EQUAL(seteuid(rank * NOBODY), 0);
    use_and_close(join(options), 8);
    EXPECT_EQUAL(seteuid(0), 0);
}

TEST(one_host, admits_another_user_only_with_the_token)
{
    need_root();
    run_ranks(2, join_as_nobody);
    run_on_port("127.0.0.1", 2, join_as_nobody);
}

static void hold_the_name(int rank, int size, void *argument)
{
    address_t address = address_unix(getenv("TUTTI_ROOT") + 1);
    listener_t listener = {0};
    char byte;

    (void)argument;
    if (rank == 2)
        EXPECT(seteuid(NOBODY) == 0 && listener_bind(&listener, &address, NULL) && seteuid(0) == 0);
    ranks_meet();
    if (rank < 2)
        EXPECT_ERROR(try_joining(options_for(rank, size - 1)), TUTTI_ERR_CONFIG,
                     "(uid 65534) holds @");
    ranks_meet();
    for (int fd; rank == 2 && (fd = accept(listener.sockets[0], NULL, NULL)) >= 0; close(fd))
        EXPECT_EQUAL(recv(fd, &byte, 1, 0), 0);
    listener_close(&listener);
}

TEST(one_host, names_a_user_who_holds_the_socket_and_sends_nothing)
{
    need_root();
    run_ranks(3, hold_the_name);
}

/* ---- Channels ---- */

static tutti_status_t connect_with(const char *setting, const tutti_ticket_t *ticket)
{
    tutti_config_t config = {sizeof config, .settings = STRINGS(setting)};
    tutti_network_t *network;
    tutti_channel_t *channel;
    tutti_status_t status;

    EXPECT_OK(tutti_network_open(&config, &network));
    EXPECT_OK(tutti_channel_connect(network, 0, ticket, &channel));
    while ((status = tutti_channel_ready(channel)) == TUTTI_IN_PROGRESS)
        continue;
    const char *text = scratch_text("%s", tutti_last_error());

    tutti_channel_close(channel);
    tutti_network_close(network);
    return tutti_fail(status, "%s", text);
}

/* Rank 0 listens, with rank 1 on its host and rank 2 on another. Only that one has a launcher. */
static void connect_by_ticket(int rank, int size, void *ticket)
{
    tutti_network_t *network = NULL;
    tutti_listener_t *listener = NULL;

    (void)size;
    EXPECT_EQUAL(chdir(scratch_directory()), 0);
    if (rank == 0) {
        EXPECT_OK(tutti_network_open(NULL, &network));
        EXPECT_OK(tutti_listener_open(network, 0, ticket, &listener));
    }
    ranks_meet();
    if (rank == 1) {
        EXPECT_ERROR(connect_with("token=" TOKEN, ticket), TUTTI_ERR_CONFIG, "share no secret");
        EXPECT_OK(connect_with(NULL, ticket));
        EXPECT(access("home", F_OK) != 0);
    }
    ranks_meet();
    if (rank == 2) {
        apply_variables(NO_HOME " SLURM_JOB_ID=1", rank);
        EXPECT_ERROR(connect_with(NULL, ticket), TUTTI_ERR_CONFIG, "cannot make the key file");
        apply_variables(OTHER_HOME, rank);
        EXPECT_ERROR(connect_with(NULL, ticket), TUTTI_ERR_CONFIG,
                     "share no secret; set TUTTI_TOKEN");
        apply_variables(SHARED_HOME " TUTTI_LAUNCHER=@tutti-" TOKEN " TUTTI_TOKEN=" TOKEN TOKEN,
                        rank);
        EXPECT_OK(connect_with(NULL, ticket));
    }
    ranks_meet();
    tutti_listener_close(listener);
    tutti_network_close(network);
}

TEST(ticket, needs_the_key_from_another_host)
{
    run_ranks(3, connect_by_ticket, scratch_shared(sizeof(tutti_ticket_t)),
              STRINGS("TUTTI_TOKEN", SHARED_HOME, "TUTTI_TLS=tcp"), .hosts = hosts_make(2, AF_INET),
              .placement = "001");
}
