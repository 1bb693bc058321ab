/* Finding and loading modules: sound, broken, replacing and lazy ones. */
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "harness/harness.h"
#include "loader/setup.h"
#include "mocks/loader/module.h"

/* Copies a mock into this test's folder of modules, and gives the copy's path. */
static const char *install(const char *mock, const char *name)
{
    const char *path = scratch_text("%s/%s", scratch_directory(), name);

    EXPECT_EXIT(run_command(STRINGS(
                    "cp", scratch_text(BUILD_DIR "/tests/mocks/loader/.libs/%s.so", mock), path)),
                0);
    setenv("TUTTI_COMPONENT_PATH",
           scratch_text(": %s :%s/", scratch_directory(), scratch_directory()), 1);
    return path;
}

static const component_t *find_mc(setup_t *setup, bool on_demand, const char *name)
{
    const component_t *components;
    int count;

    EXPECT_OK(setup_components(setup, TUTTI_KIND_MC, on_demand, &components, &count));
    for (int i = 0; i < count; i++)
        if (strcmp(components[i].descriptor->name, name) == 0)
            return &components[i];
    return NULL;
}

/* Of a module that has been installed as mc/mock. */
static void expect_skipped(const char *reason)
{
    outcome_t shown = run_tutti("info");
    setup_t *setup;

    EXPECT_EXIT(shown, 0);
    EXPECT_CONTAINS(shown.out, reason);
    EXPECT_TEXT(shown.err, "");
    EXPECT_OK(setup_create(NULL, &setup));
    EXPECT(!find_mc(setup, true, "mock") && find_mc(setup, true, "cpu"));
    setup_release(setup);
    setenv("TUTTI_MCS", "cpu,mock", 1);
    EXPECT_ERROR(setup_create(NULL, &setup), TUTTI_ERR_CONFIG, reason);
    unsetenv("TUTTI_MCS");
}

TEST(loader, a_module_on_the_path_gets_its_settings)
{
    setup_t *setup;

    install("good", "any name.so");
    setenv("TUTTI_MC_MOCK_LABEL", "Blue", 1);
    setenv("TUTTI_MCS", "^mock", 1);
    EXPECT_OK(setup_create(NULL, &setup));
    EXPECT(!find_mc(setup, true, "mock"));
    EXPECT_CONTAINS(setup_team_wide(setup), "TUTTI_MC_MOCK_POOL_SIZE=64KiB\n");
    setup_release(setup);

    unsetenv("TUTTI_MCS");
    EXPECT_OK(setup_create(NULL, &setup));
    const component_t *mock = find_mc(setup, false, "mock");
    EXPECT(mock && mock->score == 7);
    const mock_settings_t *settings = mock->settings;
    EXPECT_EQUAL(settings->pool_size, 65536);
    EXPECT_TEXT(settings->label, "Blue");
    setup_release(setup);
    EXPECT(!strstr(run_tutti("info").out, "replaced"));
}

TEST(loader, modules_are_found_beside_a_moved_library_through_a_relative_symlink)
{
    static const char script[] =
        "cd \"$1\" && mkdir -p moved/tutti links && mv mock.so moved/tutti &&"
        "cp \"$2\"/.libs/libtutti.so.1 moved &&"
        "ln -s ../moved/libtutti.so.1 links &&"
        "LD_LIBRARY_PATH=links \"$2\"/tutti info";

    install("good", "mock.so");
    unsetenv("TUTTI_COMPONENT_PATH");
    outcome_t shown =
        run_command(STRINGS("sh", "-c", script, "sh", scratch_directory(), BUILD_DIR));
    EXPECT_CONTAINS(shown.out, "/moved/tutti/mock.so\n    mc/mock");
    EXPECT(!strstr(shown.out, "mc/cpu"));
}

TEST(loader, another_abi_version_is_skipped)
{
    install("future", "mc_mock.so");
    expect_skipped(scratch_text("ABI version %d", TUTTI_ABI_VERSION + 1));
}

TEST(loader, a_library_without_the_symbol_is_skipped)
{
    install("foreign", "whatever.so");
    expect_skipped("does not export the symbol tutti_module");
}

TEST(loader, a_module_that_needs_a_missing_function_is_skipped)
{
    install("unresolved", "lazy_mc_mock.so");
    expect_skipped("function_that_nothing_defines");
}

TEST(loader, a_corrupt_file_is_skipped_until_it_is_mended)
{
    const char *path = install("good", "mc_mock.so");
    struct stat file;
    setup_t *setup;

    EXPECT(stat(path, &file) == 0);
    for (off_t length = file.st_size - 1; length > 64; length /= 3) {
        EXPECT(truncate(path, length) == 0);
        expect_skipped("truncated");
    }
    scratch_file("mc_mock.so", "This text is longer than an ELF header, and is no library at all.");
    expect_skipped("no ELF header");
    EXPECT(unlink(path) == 0 && mkfifo(path, 0600) == 0);
    expect_skipped("not a regular file");

    EXPECT(unlink(path) == 0);
    install("good", "mc_mock.so");
    EXPECT_OK(setup_create(NULL, &setup));
    EXPECT(find_mc(setup, false, "mock"));
    setup_release(setup);
}

TEST(loader, the_path_wins_over_a_stock_component)
{
    const char *path = install("replacing", "replacing.so");
    setup_t *setup;

    EXPECT_OK(setup_create(NULL, &setup));
    const component_t *cpu = find_mc(setup, false, "cpu");
    EXPECT(cpu && cpu->score == 7);
    setup_release(setup);
    const char *reason = strstr(run_tutti("info").out, "unavailable: replaced by the one in ");
    EXPECT(reason && strstr(reason, strrchr(path, '/')));
}

TEST(loader, a_lazy_module_waits_until_it_is_needed_and_leaves_signals_alone)
{
    setup_t *setup;

    install("handlers", "lazy_mc_mock.so");
    signal(SIGUSR1, SIG_IGN);
    void (*on_terminate)(int) = signal(SIGTERM, SIG_DFL);
    int mapped = count_mappings("lazy_mc_mock");

    setenv("TUTTI_MCS", "^mock", 1);
    EXPECT_OK(setup_create(NULL, &setup));
    EXPECT(!find_mc(setup, true, "mock"));
    setup_release(setup);
    unsetenv("TUTTI_MCS");
    EXPECT_OK(setup_create(NULL, &setup));
    EXPECT(!find_mc(setup, false, "mock"));
    EXPECT_EQUAL(count_mappings("lazy_mc_mock"), mapped);

    EXPECT(find_mc(setup, true, "mock") && count_mappings("lazy_mc_mock") > mapped);
    EXPECT(signal(SIGUSR1, SIG_DFL) == SIG_IGN && signal(SIGTERM, on_terminate) == SIG_DFL);
    setup_release(setup);
}

static volatile sig_atomic_t taken_meanwhile;

static void tell_of_signal(int number)
{
    (void)number;
    if (write(STDOUT_FILENO, "handled", sizeof "handled" - 1) < 0)
        _exit(1);
}

static void take_a_signal(int number)
{
    (void)number;
    signal(taken_meanwhile, tell_of_signal);
}

static void load_with_side_effects(int rank, int size, void *number)
{
    setup_t *setup;

    (void)rank, (void)size;
    taken_meanwhile = *(int *)number;
    signal(SIGUSR2, take_a_signal);
    EXPECT_OK(setup_create(NULL, &setup));
    EXPECT(find_mc(setup, true, "mock"));
    setup_release(setup);
    EXPECT(signal(taken_meanwhile, SIG_DFL) == tell_of_signal);
    EXPECT(signal(SIGTERM, tell_of_signal) == SIG_DFL);
    if (taken_meanwhile == SIGTERM)
        EXPECT(!getenv("MODULE_PUT") && !getenv("MODULE_SET") && getenv("MODULE_UNSET"));
    exit(0); /* the module's destructor raises SIGTERM */
}

TEST(loader, keeps_a_handler_that_the_program_installs_while_a_module_loads_or_later)
{
    for (const char *const *name = STRINGS("mock.so", "lazy_mc_mock.so"); *name; name++) {
        const char *path = install("side_effects", *name);

        EXPECT_TEXT(run_ranks(1, load_with_side_effects, &(int){SIGHUP})->out, "handled");
        unlink(path);
    }
}

TEST(loader, a_module_that_guards_itself_first_changes_no_handler_and_no_variable)
{
    install("guarded", "lazy_mc_mock.so");
    EXPECT_TEXT(
        run_ranks(1, load_with_side_effects, &(int){SIGTERM}, STRINGS("MODULE_UNSET=1"))->out,
        "handled");
}

static void load_late(int rank, int size, void *argument)
{
    const component_t *components;
    setup_t *setup;
    int count;

    (void)rank;
    (void)size;
    (void)argument;
    EXPECT_OK(setup_create(NULL, &setup));
    for (int i = 0; i < 2; i++)
        EXPECT_ERROR(setup_components(setup, TUTTI_KIND_MC, true, &components, &count),
                     TUTTI_ERR_CONFIG, "TUTTI_MC_MOCK_POOL_SIZE is \"huge\"");
    setup_release(setup);
}

TEST(loader, the_settings_of_a_lazy_module_are_checked_when_it_loads)
{
    setup_t *setup;

    install("good", "lazy_mc_mock.so");
    setenv("TUTTI_MC_MOCK_LABLE", "x", 1);
    EXPECT_CONTAINS(run_tutti("info").err, "did you mean TUTTI_MC_MOCK_LABEL?");
    setenv("TUTTI_MC_MOCK_POOL_SIZE", "huge", 1);
    EXPECT_TEXT(run_ranks(1, load_late)->err, "");
    setenv("TUTTI_MCS", "mock", 1);
    EXPECT_ERROR(setup_create(NULL, &setup), TUTTI_ERR_CONFIG, "TUTTI_MC_MOCK_POOL_SIZE");
}

TEST(loader, a_lazy_module_must_hold_what_its_name_says)
{
    install("replacing", "lazy_mc_mock.so");
    expect_skipped("must hold mc/mock alone");
}

static void create_and_release(int times)
{
    for (setup_t *setup; times; times--) {
        EXPECT_OK(setup_create(NULL, &setup));
        EXPECT(find_mc(setup, true, "mock"));
        setup_release(setup_retain(setup));
        setup_release(setup);
    }
}

WITHOUT_MALLOC_CACHE;

TEST(loader, many_setups_leave_memory_and_descriptors_flat)
{
    install("good", "lazy_mc_mock.so");
    install("future", "future.so");
    install("unresolved", "unresolved.so");
    setenv("TUTTI_CONFIG_FILE", scratch_file("a.cfg", "mc.mock.label = \"x\";"), 1);
    create_and_release(10);

    int descriptors = count_descriptors(), mappings = count_mappings(scratch_directory());
    size_t used = heap_in_use();

    /* A block that is kept may be handed out up to 16 bytes longer; a leak takes 32 each time. */
    create_and_release(200);
    assert_in_range(heap_in_use(), 0, used + 256);
    EXPECT_EQUAL(count_descriptors(), descriptors);
    EXPECT_EQUAL(count_mappings(scratch_directory()), mappings);
}
