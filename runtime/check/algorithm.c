/* The team sizes, forms and parameters at which `tutti check` proves an algorithm. */
#include <sys/param.h>

#include "check/check.h"

enum {
    /* Past this size a v form stands for the plain one, which has the same plans and laxer rules.
     */
    BOTH_FORMS = 100,
    /* Past this many values of a parameter, only its maximum is tried. */
    EVERY_PARAMETER = 32
};

static const int large_sizes[] = {18, 23, 32, 33, 64, 100, 255, 1024};

static void build_algorithm(tutti_plan_t *plan, int rank, int size, const void *algorithm)
{
    ((const tutti_algorithm_t *)algorithm)->build(plan, rank, size);
}

tutti_candidate_t check_candidate_of(const tutti_algorithm_t *algorithm,
                                     tutti_collective_t collective)
{
    return (tutti_candidate_t){.size = sizeof(tutti_candidate_t),
                               .name = algorithm->component.name,
                               .collective = collective,
                               .parameter_name = algorithm->parameter.name,
                               .parameter =
                                   algorithm->parameter.name ? algorithm->parameter.minimum : 0,
                               .claims = algorithm->claims,
                               .build = build_algorithm,
                               .state = algorithm};
}

/* A large team tries the first three values, and then doubles. */
static int next_parameter(const tutti_algorithm_t *algorithm, int parameter, int size)
{
    int tried = parameter - algorithm->parameter.minimum + 1,
        maximum = algorithm->parameter.maximum;

    if (tried >= EVERY_PARAMETER)
        return maximum;
    return size <= CHECK_EVERY_SIZE || tried < 3 ? parameter + 1
                                                 : (int)MIN(2L * parameter, maximum);
}

static bool is_worth_checking(const tutti_algorithm_t *algorithm, int collective, int size)
{
    for (int v_form = 0; size > BOTH_FORMS && v_form < collective_count; v_form++)
        if (v_form != collective && (int)collective_info[v_form].plain == collective &&
            !tutti_algorithm_refusal(algorithm, v_form, size))
            return false;
    return !tutti_algorithm_refusal(algorithm, collective, size);
}

static tutti_status_t check_size(const tutti_algorithm_t *algorithm, int size, coverage_t *coverage)
{
    const tutti_shape_t shape = {.size = sizeof shape, .ranks = size, .hosts = 1};

    for (int collective = 0; collective < collective_count; collective++) {
        if (!is_worth_checking(algorithm, collective, size))
            continue;

        tutti_candidate_t candidate = check_candidate_of(algorithm, collective);

        TRY(check_candidate(&candidate, &shape, coverage));
        while (candidate.parameter_name && candidate.parameter < algorithm->parameter.maximum) {
            candidate.parameter = next_parameter(algorithm, candidate.parameter, size);
            TRY(check_candidate(&candidate, &shape, coverage));
        }
    }
    return TUTTI_OK;
}

tutti_status_t check_algorithm(const tutti_algorithm_t *algorithm, int largest_size,
                               coverage_t *coverage)
{
    for (int size = 1; size <= MIN(CHECK_EVERY_SIZE, largest_size); size++)
        TRY(check_size(algorithm, size, coverage));
    for (size_t i = 0; i < COUNT_OF(large_sizes) && large_sizes[i] <= largest_size; i++)
        TRY(check_size(algorithm, large_sizes[i], coverage));
    return TUTTI_OK;
}
