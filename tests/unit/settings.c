/* The four layers, their messages, and what ranks must agree on. */
#include <pthread.h>

#include "base/clock.h"
#include "harness/harness.h"
#include "loader/setup.h"

#define CONFIG(...) (&(tutti_config_t){.size = sizeof(tutti_config_t), __VA_ARGS__})

static void expect_timeout(const tutti_config_t *config, int64_t seconds, const char *origin)
{
    setup_t *setup;

    EXPECT_OK(setup_create(config, &setup));
    EXPECT_EQUAL(setup_core(setup)->timeout, seconds * SECOND);
    EXPECT_CONTAINS(setup_origin(setup, "timeout"), origin);
    setup_release(setup);
}

static const char *team_wide(const char *const *settings)
{
    setup_t *setup;

    EXPECT_OK(setup_create(CONFIG(.settings = settings), &setup));
    const char *text = scratch_text("%s", setup_team_wide(setup));
    setup_release(setup);
    return text;
}

TEST(settings, defaults_hold_where_nothing_is_set)
{
    setup_t *setup;

    EXPECT_OK(setup_create(NULL, &setup));
    const core_settings_t *core = setup_core(setup);
    EXPECT_EQUAL(core->scratch_size, 16 << 20);
    EXPECT(core->rank == -1 && core->size == -1 && core->log_level == TUTTI_LOG_WARN);
    EXPECT(!core->tls && !core->tune && !core->progress_thread && !core->reproducible);
    setup_release(setup);
}

TEST(settings, a_later_layer_wins_unless_it_is_empty)
{
    const char *file = scratch_file("my.cfg", "\n\ntimeout = 1;\n");

    expect_timeout(NULL, 1800, "the default");
    expect_timeout(CONFIG(.file = file), 1, "my.cfg line 3");
    expect_timeout(CONFIG(.file = file, .settings = STRINGS(" TimeOut = 2 ")), 2, "tutti_config_t");
    expect_timeout(CONFIG(.settings = STRINGS("TUTTI_TIMEOUT=2", "")), 2, "tutti_config_t");
    setenv("TUTTI_TIMEOUT", "3", 1);
    expect_timeout(CONFIG(.file = file, .settings = STRINGS("timeout=2")), 3, "the environment");
    setenv("TUTTI_TIMEOUT", " ", 1);
    expect_timeout(CONFIG(.file = file, .settings = STRINGS("timeout=")), 1, "my.cfg");
    setenv("TUTTI_CONFIG_FILE", scratch_file("other.cfg", "timeout = 4;"), 1);
    expect_timeout(CONFIG(.file = file), 4, "other.cfg line 1");
}

TEST(settings, a_bad_value_names_the_key_the_value_the_place_and_what_is_allowed)
{
    setup_t *setup;

    EXPECT_ERROR(setup_create(CONFIG(.settings = STRINGS("self_copy=dma")), &setup),
                 TUTTI_ERR_CONFIG,
                 "self_copy (TUTTI_SELF_COPY) is \"dma\" in tutti_config_t, but it takes auto, mc, "
                 "ec or loopback");
    EXPECT_ERROR(setup_create(CONFIG(.settings = STRINGS("timeout")), &setup), TUTTI_ERR_CONFIG,
                 "key=value");
    setenv("TUTTI_SCRATCH_SIZE", "1k", 1);
    EXPECT_ERROR(setup_create(NULL, &setup), TUTTI_ERR_CONFIG,
                 "TUTTI_SCRATCH_SIZE is \"1k\" in the environment, but it takes a size from 64KiB "
                 "to 1GiB");
    EXPECT(!setup);
}

TEST(settings, a_config_of_another_size_or_with_unknown_constraints_is_refused)
{
    static const size_t sizes[] = {0, sizeof(tutti_config_t) - 8, sizeof(tutti_config_t) + 8};
    setup_t *setup;

    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
        EXPECT_ERROR(setup_create(&(tutti_config_t){.size = sizes[i]}, &setup), TUTTI_ERR_INVALID,
                     "rebuild");
    EXPECT_ERROR(setup_create(CONFIG(.constraints = 0x80), &setup), TUTTI_ERR_INVALID, "0x80");
}

static void create_twice(int rank, int size, void *config)
{
    (void)rank;
    (void)size;
    for (int i = 0; i < 2; i++) {
        setup_t *setup;

        EXPECT_OK(setup_create(config, &setup));
        setup_release(setup);
    }
}

static void expect_one_warning(const char *variable, tutti_config_t *config, const char *warning)
{
    const char *err =
        run_ranks(1, create_twice, .argument = config, .environment = STRINGS(variable))->err;

    EXPECT_CONTAINS(err, warning);
    EXPECT(strchr(err, '\n') == strrchr(err, '\n'));
}

TEST(settings, an_unknown_name_warns_once_with_the_nearest)
{
    expect_one_warning("TUTTI_TIMEOTU=5", NULL, "did you mean TUTTI_TIMEOUT?");
    expect_one_warning("TUTTI_SLOT_SIZE=64k", NULL, "did you mean TUTTI_TL_SHM_SLOT_SIZE?");
    expect_one_warning(NULL,
                       CONFIG(.file = scratch_file("a.cfg", "\ntl = { shm = { scor = 1; }; };")),
                       "a.cfg line 2 is not a setting, and is ignored; did you mean tl.shm.score?");
    expect_one_warning("TUTTI_TLS=^smh", NULL, "there is no tl \"smh\"");
    expect_one_warning("TUTTI_COMPONENT_PATH=/no/such", NULL, "\"/no/such\": No such file");
}

TEST(settings, a_filter_picks_components_and_refuses_unknown_ones)
{
    const component_t *found;
    setup_t *setup;
    int count;

    EXPECT_OK(setup_create(
        CONFIG(.settings = STRINGS("tls=SELF,shm", "tl.self.score=9999", "mcs=all", "ecs=^all")),
        &setup));
    EXPECT_OK(setup_components(setup, TUTTI_KIND_TL, true, &found, &count));
    EXPECT(count == 2 && found[0].named && found[0].score == 9999);
    EXPECT_TEXT(found[0].descriptor->name, "self");
    EXPECT_OK(setup_components(setup, TUTTI_KIND_MC, false, &found, &count));
    EXPECT(count >= 1 && !found[0].named);
    EXPECT_OK(setup_components(setup, TUTTI_KIND_EC, true, &found, &count));
    EXPECT_EQUAL(count, 0);
    setup_release(setup);

    EXPECT_ERROR(setup_create(CONFIG(.settings = STRINGS("tls=self,smh")), &setup),
                 TUTTI_ERR_CONFIG, "there is no tl \"smh\"");
    EXPECT_CONTAINS(tutti_last_error(), "self, shm");
}

TEST(settings, an_algorithm_has_a_score_and_its_parameter)
{
    const component_t *found;
    setup_t *setup;
    int count, with_parameter = 0;

    setenv("TUTTI_ALGORITHM_ALLGATHER_KNOMIAL_RADIX", "3", 1);
    setenv("TUTTI_ALGORITHM_ALLGATHER_KNOMIAL_SCORE", "500", 1);
    setenv("TUTTI_ALGORITHM_ALLGATHER_SPARBIT_SCORE", "0", 1);
    EXPECT_OK(setup_create(NULL, &setup));
    EXPECT_OK(setup_components(setup, TUTTI_KIND_ALGORITHM, false, &found, &count));
    EXPECT(found[0].score == 500 && found[0].parameter == 3);
    for (int i = 0; i < count; i++) {
        EXPECT(strcmp(found[i].descriptor->name, "sparbit") != 0);
        with_parameter += found[i].parameter != 0;
    }
    EXPECT_EQUAL(with_parameter, 1);
    setup_release(setup);
    setenv("TUTTI_ALGORITHM_ALLGATHER_KNOMIAL_RADIX", "1", 1);
    EXPECT_ERROR(setup_create(NULL, &setup), TUTTI_ERR_CONFIG, "a whole number from 2 to");
}

TEST(settings, team_wide_text_differs_only_where_the_meaning_does)
{
    const char *plain = team_wide(NULL);

    EXPECT_TEXT(team_wide(STRINGS("timeout=1", "self_copy=ec", "tls=self", "tl.shm.score=1",
                                  "token=x", "scratch_size=16384k", "reproducible=0", "cls=all")),
                plain);
    EXPECT_TEXT(team_wide(STRINGS("tune=AllReduce : @Ring\n")),
                team_wide(STRINGS("tune=allreduce:@ring")));
    EXPECT_CONTAINS(team_wide(STRINGS("reproducible=1")), "\nTUTTI_REPRODUCIBLE=yes\n");
    EXPECT_CONTAINS(team_wide(STRINGS("scratch_size=1024k")), "\nTUTTI_SCRATCH_SIZE=1MiB\n");
    EXPECT_CONTAINS(team_wide(STRINGS("cls=BASIC")), "\nTUTTI_CLS=basic\n");
    EXPECT_CONTAINS(team_wide(STRINGS("cl.basic.score=0")), "\nTUTTI_CL_BASIC_SCORE=0\n");
    EXPECT_CONTAINS(team_wide(STRINGS("algorithm.allgather.knomial.radix=4")),
                    "\nTUTTI_ALGORITHM_ALLGATHER_KNOMIAL_RADIX=4\n");
}

static void *create_many(void *failures)
{
    for (int i = 0; i < 50; i++) {
        setup_t *setup;

        if (setup_create(NULL, &setup) != TUTTI_OK)
            ++*(int *)failures;
        setup_release(setup);
    }
    return NULL;
}

TEST(settings, threads_make_setups_at_once)
{
    pthread_t threads[4];
    int failures[4] = {0};

    for (int i = 0; i < 4; i++)
        EXPECT_EQUAL(pthread_create(&threads[i], NULL, create_many, &failures[i]), 0);
    for (int i = 0; i < 4; i++) {
        pthread_join(threads[i], NULL);
        EXPECT_EQUAL(failures[i], 0);
    }
}
