/* Descriptors that the loader must refuse. */
#include "harness/harness.h"
#include "loader/descriptor.h"

static void build(tutti_plan_t *plan, int rank, int size)
{
    (void)plan;
    (void)rank;
    (void)size;
}

static const tutti_algorithm_t sound = {
    .component = {TUTTI_COMPONENT(tutti_algorithm_t, TUTTI_KIND_ALGORITHM, "mine", 100, NULL),
                  .settings_size = 8},
    .collective = TUTTI_ALLGATHER,
    .build = build,
    .parameter = {"radix", 2, 8},
};

static const char *problem_of(const tutti_algorithm_t *algorithm)
{
    arena_t arena = {0};
    const char *problem =
        scratch_text("%s", descriptor_problem(&arena, &algorithm->component) ?: "none");

    arena_free(&arena);
    return problem;
}

#define EXPECT_PROBLEM(change, part)                                                               \
    do {                                                                                           \
        tutti_algorithm_t changed = sound;                                                         \
        changed.change;                                                                            \
        EXPECT_CONTAINS(problem_of(&changed), part);                                               \
    } while (0)

#define TABLE(...) ((const tutti_setting_t[]){__VA_ARGS__, {0}})

TEST(descriptors, one_from_other_headers_must_be_rebuilt)
{
    EXPECT_TEXT(problem_of(&sound), "none");
    EXPECT_PROBLEM(component.abi_version--, "; rebuild it");
    EXPECT_PROBLEM(component.size -= 8, "; rebuild it");
    EXPECT_PROBLEM(component.size += 8, "; rebuild it");
}

TEST(descriptors, a_faulty_one_is_refused_with_the_reason)
{
    EXPECT_PROBLEM(build = NULL, "lacks the operation build");
    EXPECT_PROBLEM(component.kind = (tutti_kind_t)99, "unknown kind 99");
    EXPECT_PROBLEM(component.name = NULL, "name");
    EXPECT_PROBLEM(component.name = "My ring", "name");
    EXPECT_PROBLEM(component.score = -1, "score");
    EXPECT_PROBLEM(collective = TUTTI_ALLGATHERV, "no collective");
    EXPECT_PROBLEM(collective = TUTTI_SEND, "no collective");
    EXPECT_PROBLEM(parameter.maximum = 1, "range");
}

TEST(descriptors, a_faulty_table_of_settings_is_refused)
{
    EXPECT_PROBLEM(component.settings = TABLE({.name = "score"}), "every component has");
    EXPECT_PROBLEM(component.settings = TABLE({.name = "a"}, {.name = "a"}), "twice");
    EXPECT_PROBLEM(component.settings = TABLE({.name = "a", .type = 99}), "unknown type");
    EXPECT_PROBLEM(component.settings = TABLE({.name = "a", .offset = 8}), "no field");
    EXPECT_PROBLEM(component.settings = TABLE({.name = "a", .type = TUTTI_SETTING_CHOICE}),
                   "no choices");
    EXPECT_PROBLEM(component.settings = TABLE({.name = "a", .preset = "maybe"}), "default");
}
