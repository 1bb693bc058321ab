/* Opens a CL on teams of many shapes, and has each of its candidates checked. */
#include <stdio.h>

#include "base/abi.h"
#include "base/report.h"
#include "check/check.h"
#include "plan/levels.h"

enum { MOST_RANKS = 128, RANDOM_SHAPES = 12, RANDOM_RANKS = 14, RANDOM_HOSTS = 7 };

/* A letter for each rank's host. */
static const char *const small_shapes[] = {
    "aab",      "abb",       "aabb",         "abab",          "abba",
    "abbbb",    "aaabb",     "aabbcc",       "abccba",        "abcbcc",
    "aaaabbbb", "abbcccddd", "abcddcbadbca", "aabbbccddeeee", "abcdefghijabcdefghij"};

/* Too large to be surveyed whole. Every `heavy`th host has `extra` more ranks. */
static const struct {
    int hosts, ranks_each, heavy, extra;
    bool shuffled;
} large_shapes[] = {{19, 2, 5, 1, true}, {32, 2, 1, 0, false}, {3, 17, 2, 3, true}};

/* With levels inside hosts. A digit is the ranks of a cache, | starts the next socket and / the
 * next host. Every other shape is shuffled. */
static const char *const nested_shapes[] = {"22|22", "21|1|3",  "23",
                                            "9|2",   "2|2/2|2", "21|3/2|22/1"};

typedef struct {
    const tutti_cl_t *cl;
    const void *settings;
    tutti_collective_t collective;
    tutti_shape_t shape;
    int host_of[MOST_RANKS];
    const char *nesting; /* NULL, or the row of nested_shapes */
    place_t places[MOST_RANKS];
    coverage_t *coverage;
    ARRAY(tutti_candidate_t) candidates;
} layer_check_t;

/* A candidate that has an algorithm's name and state is that algorithm, which has a check of its
 * own. */
static bool is_an_algorithm(const layer_check_t *check, const tutti_candidate_t *candidate)
{
    for (int i = 0; i < check->shape.algorithm_count; i++) {
        const tutti_algorithm_t *algorithm = check->shape.algorithms[i].algorithm;

        if (algorithm == candidate->state &&
            strcmp(algorithm->component.name, candidate->name) == 0)
            return true;
    }
    return false;
}

static tutti_status_t take_offer(void *context, const tutti_candidate_t *offered)
{
    layer_check_t *check = context;

    TRY(abi_check_size("tutti_candidate_t", offered->size, sizeof *offered));

    tutti_candidate_t candidate = *offered;
    if (!has_plans(candidate.collective) || !candidate.name ||
        (!candidate.build && !candidate.refusal))
        return tutti_fail(TUTTI_ERR_INVALID, "a candidate has no collective, name or plan");
    if (candidate.refusal || collective_info[candidate.collective].plain != check->collective ||
        is_an_algorithm(check, &candidate))
        return TUTTI_OK;
    return array_push(&check->candidates, candidate) ? TUTTI_OK : out_of_memory();
}

/* Renames the hosts in the order of their first ranks. */
static void number_hosts(layer_check_t *check, int ranks)
{
    int numbers[MOST_RANKS] = {0};

    check->shape.ranks = ranks;
    check->shape.hosts = 0;
    for (int *host = check->host_of; host != check->host_of + ranks; host++) {
        if (numbers[*host] == 0)
            numbers[*host] = ++check->shape.hosts;
        *host = numbers[*host] - 1;
    }
}

static tutti_status_t fail_with_shape(const layer_check_t *check)
{
    char hosts[4 * MOST_RANKS] = "";

    for (int rank = 0, used = 0; rank < check->shape.ranks; rank++)
        used += snprintf(hosts + used, sizeof hosts - (size_t)used, " %d", check->host_of[rank]);
    return tutti_fail(TUTTI_ERR_INVALID, "cl/%s: %s; the ranks' hosts are%s%s%s",
                      check->cl->component.name, tutti_last_error(), hosts,
                      check->nesting ? ", with the caches|sockets/hosts " : "",
                      check->nesting ?: "");
}

static tutti_status_t check_shape(layer_check_t *check, int ranks)
{
    void *context = NULL;

    number_hosts(check, ranks);
    check->candidates.count = 0;

    tutti_status_t status = levels_find(&check->shape, check->nesting ? check->places : NULL);

    status = status ?: check->cl->open(check->settings, &check->shape, take_offer, check, &context);

    bool opened = status == TUTTI_OK;

    for (size_t i = 0; i < check->candidates.count && status == TUTTI_OK; i++)
        status = check_candidate(&check->candidates.items[i], &check->shape, check->coverage);
    if (opened && check->cl->close)
        check->cl->close(context);
    levels_free(&check->shape);
    return status == TUTTI_ERR_INVALID ? fail_with_shape(check) : status;
}

static int draw(uint64_t *seed, int choices)
{
    *seed = hash_mix(*seed, (uint64_t)choices);
    return (int)(*seed % (uint64_t)choices);
}

static int draw_large_shape(int *host_of, size_t shape, uint64_t *seed)
{
    int ranks = 0;

    for (int host = 0; host < large_shapes[shape].hosts; host++) {
        bool heavy = (host + 1) % large_shapes[shape].heavy == 0;

        for (int i = 0; i < large_shapes[shape].ranks_each + heavy * large_shapes[shape].extra;
             i++, ranks++) {
            int other = large_shapes[shape].shuffled ? draw(seed, ranks + 1) : ranks;

            host_of[ranks] = host_of[other];
            host_of[other] = host;
        }
    }
    return ranks;
}

static int draw_nested_shape(layer_check_t *check, bool shuffled, uint64_t *seed)
{
    int ranks = 0, host = 0, socket = 0;

    for (int cache = 0; check->nesting[cache]; cache++) {
        char mark = check->nesting[cache];

        host += mark == '/';
        socket += mark == '|';
        for (int i = 0; mark != '|' && i < mark - '0'; i++, ranks++) {
            int other = shuffled ? draw(seed, ranks + 1) : ranks;

            check->host_of[ranks] = check->host_of[other];
            check->places[ranks] = check->places[other];
            check->host_of[other] = host;
            check->places[other] = (place_t){
                {[TUTTI_LEVEL_SOCKET] = (int16_t)socket, [TUTTI_LEVEL_CACHE] = (int16_t)cache}};
        }
    }
    return ranks;
}

static tutti_status_t check_shapes(layer_check_t *check)
{
    uint64_t seed = 1;

    for (size_t i = 0; i < COUNT_OF(small_shapes); i++) {
        int ranks = 0;

        for (; small_shapes[i][ranks]; ranks++)
            check->host_of[ranks] = small_shapes[i][ranks] - 'a';
        TRY(check_shape(check, ranks));
    }
    for (int i = 0; i < RANDOM_SHAPES; i++) {
        int hosts = 2 + draw(&seed, RANDOM_HOSTS - 1);
        int ranks = hosts + 1 + draw(&seed, RANDOM_RANKS - hosts);

        for (int rank = 0; rank < ranks; rank++)
            check->host_of[rank] = draw(&seed, hosts);
        TRY(check_shape(check, ranks));
    }
    for (size_t i = 0; i < COUNT_OF(large_shapes); i++)
        TRY(check_shape(check, draw_large_shape(check->host_of, i, &seed)));
    for (size_t i = 0; i < COUNT_OF(nested_shapes); i++) {
        check->nesting = nested_shapes[i];
        TRY(check_shape(check, draw_nested_shape(check, i % 2, &seed)));
    }
    return TUTTI_OK;
}

tutti_status_t check_layer(const tutti_cl_t *cl, const void *settings,
                           const tutti_cl_algorithm_t *algorithms, int algorithm_count,
                           tutti_collective_t collective, coverage_t *coverage)
{
    layer_check_t check = {cl, settings, collective, .coverage = coverage};

    check.shape = (tutti_shape_t){.size = sizeof(tutti_shape_t),
                                  .host_of = check.host_of,
                                  .algorithms = algorithms,
                                  .algorithm_count = algorithm_count};

    tutti_status_t status = check_shapes(&check);

    free(check.candidates.items);
    return status;
}
