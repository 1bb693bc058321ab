/* Double binary tree: each half of the data is folded up a binary tree of its own, and sent back
 * down. The inner nodes of one tree are leaves of the other, so every rank works. 2 log2(size)
 * rounds, in which a rank sends the data twice at most. */
#include <tutti/algorithm.h>

typedef struct {
    int level, parent_level; /* 1 at the leaves and doubling upwards; 0 for the root's parent */
    tutti_peers_t parent, children;
} node_t;

/* A tree labels the ranks 1..size from left to right, and a label's lowest bit is its level. Labels
 * past `size` are passed over. */
static node_t locate(int rank, int size, int label)
{
    int level = label & -label, left = level / 2, right = left;
    int parent = 0;

    while (label + right > size)
        right /= 2;
    for (int above = 2 * level; above <= size && (parent == 0 || parent > size); above *= 2)
        parent = (label & -above) | above;

    return (node_t){level, parent & -parent, peer(rank + parent - label),
                    peers_by(rank - left, right > 0 ? 2 : 1, left + right)};
}

static void build(tutti_plan_t *plan, int rank, int size)
{
    int top = power_within(2, size);
    node_t nodes[] = {locate(rank, size, rank + 1), locate(rank, size, (rank + 1) % size + 1)};

    plan_split(plan, 2);
    for (int level = 2; level <= top; level *= 2) {
        for (int half = 0; half < 2; half++) {
            node_t node = nodes[half];

            if (level == node.parent_level)
                plan_send(plan, node.parent, node.level == 1 ? src(half) : dst(half));
            if (level == node.level)
                plan_reduce(plan, node.children, dst(half), src(half), level == top);
        }
        plan_next_round(plan);
    }
    for (int level = top; level >= 2; level /= 2) {
        for (int half = 0; half < 2; half++) {
            if (level == nodes[half].level)
                plan_send(plan, nodes[half].children, dst(half));
            if (level == nodes[half].parent_level)
                plan_recv(plan, nodes[half].parent, dst(half));
        }
        plan_next_round(plan);
    }
}

TUTTI_ALGORITHM(ALLREDUCE, double_binary_tree, "each half goes up and down its own tree",
                .build = build, .claims = TUTTI_SAME_ORDER, .aliases = "dbt");
