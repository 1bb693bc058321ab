/* Dissemination: signal radix-1 ranks ahead, at distances that grow by the radix, so that word of
 * each rank reaches all. log(size) rounds, radix-1 messages each. */
#include <tutti/algorithm.h>

static void build(tutti_plan_t *plan, int rank, int size)
{
    int radix = plan_parameter(plan);

    for (int distance = 1; distance < size; distance *= radix) {
        int count = smaller(radix - 1, (size - 1) / distance);

        plan_send(plan, peers_by(rank + distance, count, distance), nothing());
        plan_recv(plan, peers_by(rank - distance, count, -distance), nothing());
        plan_next_round(plan);
    }
}

TUTTI_ALGORITHM(BARRIER, dissemination, "signals at growing distances", .build = build,
                .aliases = "knomial", .parameter = {"radix", 2, 16});
