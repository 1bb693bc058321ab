/* `tutti info`, and the manual's table that comes from it. */
#include <jansson.h>

#include "harness/devices.h"

/* A member of the list's element whose `name` member is `wanted`. */
static const char *member_of(const char *json, const char *list, const char *name,
                             const char *wanted, const char *member)
{
    json_t *root = json_loads(json, 0, NULL), *element;
    const char *found = "(missing)";
    size_t i;

    EXPECT_THAT(root, "not JSON: %s", json);
    json_array_foreach(json_object_get(root, list), i, element)
    {
        const char *text = json_string_value(json_object_get(element, name));
        const char *value = json_string_value(json_object_get(element, member));

        if (text && strcmp(text, wanted) == 0)
            found = scratch_text("%s", value ? value : "(null)");
    }
    json_decref(root);
    return found;
}

static outcome_t info(const char *option, const char *const *environment)
{
    return run_command(STRINGS(TUTTI_COMMAND, "info", option), .environment = environment);
}

TEST(info, shows_components_values_and_origins)
{
    outcome_t shown = info(NULL, STRINGS("TUTTI_TIMEOUT=1.5m", "TUTTI_TLS=^shm",
                                         "TUTTI_EC_CPU_SCORE=0", "TUTTI_HOST_ID=a\033b"));

    EXPECT_EXIT(shown, 0);
    EXPECT_TEXT(shown.err, "");
    EXPECT_CONTAINS(shown.out, tutti_version());
    EXPECT_CONTAINS(shown.out, "algorithm/allgather/ring");
    EXPECT_CONTAINS(shown.out, "unavailable: left out by TUTTI_TLS in the environment");
    EXPECT_CONTAINS(shown.out, "unavailable: disabled by a score of 0 in the environment");
    EXPECT_CONTAINS(shown.out, "TUTTI_TIMEOUT = 90s  [the environment]");
    EXPECT_CONTAINS(shown.out, "TUTTI_RANK = (unset)  [the default]");
    EXPECT_CONTAINS(shown.out, "TUTTI_HOST_ID = a\\x1bb");
}

TEST(info, json_is_valid_whatever_the_values_hold)
{
    const char *json = info("--json", STRINGS("TUTTI_HOST_ID=a\xff\"\n\\b", "TUTTI_ROOT=\u00e9:1",
                                              "TUTTI_TLS=self"))
                           .out;

    EXPECT_TEXT(member_of(json, "settings", "key", "host_id", "value"), "a?\"\n\\b");
    EXPECT_TEXT(member_of(json, "settings", "key", "root", "value"), "\u00e9:1");
    EXPECT_TEXT(member_of(json, "settings", "key", "rank", "value"), "(null)");
    EXPECT_TEXT(member_of(json, "settings", "key", "timeout", "default"), "30m");
    EXPECT_TEXT(member_of(json, "components", "name", "self", "reason"), "(null)");
    EXPECT_CONTAINS(member_of(json, "components", "name", "shm", "reason"), "TUTTI_TLS");
}

/* The last component of the vendor's name is its EC, which goes by what its MC says. */
static const char *reason_for(const vendor_t *vendor, const char *variable)
{
    const char *environment[16] = {variable};

    for (int i = 0; vendor->environment[i]; i++)
        environment[i + 1] = vendor->environment[i];
    return member_of(info("--json", environment).out, "components", "name", vendor->name, "reason");
}

DEVICE_TEST(info, says_whether_there_is_a_device)
{
    require_stand_in(vendor);
    EXPECT_TEXT(reason_for(vendor, "STAND_IN_DEVICES=1"), "(null)");
    EXPECT_CONTAINS(reason_for(vendor, "STAND_IN_DEVICES=0"), "device");
    EXPECT_CONTAINS(reason_for(vendor, "TUTTI_MCS=cpu"), "no MC serves");
}

TEST(info, says_that_a_driver_is_absent)
{
    if (!vendor_of(TUTTI_MEMORY_CUDA))
        test_skip("this build lacks CUDA");
    scratch_file("libcuda.so.1", "no library");

    outcome_t shown = info(NULL, STRINGS(scratch_text("LD_LIBRARY_PATH=%s", scratch_directory())));

    EXPECT_EXIT(shown, 0);
    EXPECT_CONTAINS(shown.out, "unavailable: the NVIDIA driver is absent");
}

/* Modules are found beside the library, and this copy of it has none. */
TEST(info, says_that_a_device_module_was_not_built)
{
    const char *copy = scratch_text("%s/libtutti.so.1", scratch_directory());

    EXPECT_EXIT(run_command(STRINGS("cp", BUILD_DIR "/.libs/libtutti.so.1", copy)), 0);

    const char *json =
        info("--json", STRINGS(scratch_text("LD_LIBRARY_PATH=%s", scratch_directory()))).out;

    EXPECT_CONTAINS(member_of(json, "components", "name", "cuda", "reason"), "not built");
    EXPECT_CONTAINS(member_of(json, "components", "name", "ze", "reason"), "not built");
}

TEST(info, never_shows_the_token)
{
    static const char *const options[] = {NULL, "--json", "--markdown"};

    for (int i = 0; i < 3; i++) {
        outcome_t shown = info(options[i], STRINGS("TUTTI_TOKEN=sesame", "TUTTI_TOKNE=sesame"));

        EXPECT_CONTAINS(shown.out, "TUTTI_TOKEN");
        EXPECT(!strstr(shown.out, "sesame") && !strstr(shown.err, "sesame"));
    }
}

TEST(info, fails_on_a_bad_setting_or_argument)
{
    outcome_t timeout = info("--json", STRINGS("TUTTI_TIMEOUT=soon"));
    outcome_t tune = info(NULL, STRINGS("TUTTI_TUNE=allreduce:@rnig"));

    EXPECT_EXIT(timeout, 1);
    EXPECT_TEXT(timeout.out, "");
    EXPECT_CONTAINS(timeout.err, "TUTTI_TIMEOUT is \"soon\"");
    EXPECT_EXIT(tune, 1);
    EXPECT_CONTAINS(tune.err, "rnig");
    EXPECT_EXIT(info("--yaml", NULL), 2);
    EXPECT_EXIT(info("extra", NULL), 2);
}

TEST(info, the_reference_table_is_current)
{
    static const char script[] = SOURCE_DIR "/contrib/maintain/update-settings-doc";

    EXPECT_EXIT(run_command(STRINGS(script, TUTTI_COMMAND, "--check")), 0);
}
