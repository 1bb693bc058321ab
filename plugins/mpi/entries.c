/* The functions that the plugin defines. Each has its PMPI_ name too, which is what Fortran's
 * bindings and profiling tools call. A name that one of the MPIs lacks must not be here unless a
 * call of it can still be made, since programs such as mpi4py take a definition for support. */
#include "collectives/collective.h"
#include "forward.h"
#include "lifecycle.h"

static inline int enter(call_t *call, bool by_public_name)
{
    function_t *function = call->function;

    if (__builtin_expect(!function->is_bound, false)) {
        lifecycle_examine();
        forward_bind(function);
    }
    if (by_public_name && function->tool)
        return call_through(function->tool, call);
    return lifecycle_stage == LEFT_ALONE ? forward(call) : function->handle(call);
}

#define LIST_1(each) each(1)
#define LIST_2(each) LIST_1(each), each(2)
#define LIST_3(each) LIST_2(each), each(3)
#define LIST_4(each) LIST_3(each), each(4)
#define LIST_5(each) LIST_4(each), each(5)
#define LIST_6(each) LIST_5(each), each(6)
#define LIST_7(each) LIST_6(each), each(7)
#define LIST_8(each) LIST_7(each), each(8)
#define LIST_9(each) LIST_8(each), each(9)
#define LIST_10(each) LIST_9(each), each(10)
#define PARAMETER(position) word_t word_##position
#define STORE(position) call.words[position] = word_##position

#define DEFINE(symbol, function_, count, by_public_name)                                           \
    int symbol(LIST_##count(PARAMETER))                                                            \
    {                                                                                              \
        call_t call;                                                                               \
                                                                                                   \
        call.function = &function_;                                                                \
        call.caller = __builtin_return_address(0);                                                 \
        call.words[0] = 0;                                                                         \
        for (int i = count + 1; i <= MOST_PARAMETERS; i++)                                         \
            call.words[i] = 0;                                                                     \
        LIST_##count(STORE);                                                                       \
        return enter(&call, by_public_name);                                                       \
    }

#define FUNCTION(name_, suffix, count, ...)                                                        \
    static function_t name_##suffix = {"MPI_" #name_, .parameters = count, __VA_ARGS__};           \
    DEFINE(MPI_##name_##suffix, name_##suffix, count, true)                                        \
    DEFINE(PMPI_##name_##suffix, name_##suffix, count, false)

#define PLAIN(name, count, handler) FUNCTION(name, , count, .handle = handler)
#define WITH_LARGE(name, count, handler, form_)                                                    \
    FUNCTION(name, , count, .handle = handler, .form = &form_)                                     \
    FUNCTION(name, _c, count, .handle = handler, .form = &form_, .plain = &name)

/* ---- Forms ---- */

#define ONE(buffer_, ...)                                                                          \
    {                                                                                              \
        .buffer = buffer_, .count = buffer_ + 1, .type = buffer_ + 2, __VA_ARGS__                  \
    }
#define EACH(buffer_, ...) ONE(buffer_, .has_several = true, __VA_ARGS__)
#define UNEVEN(buffer_, ...)                                                                       \
    {                                                                                              \
        .buffer = buffer_, .counts = buffer_ + 1, .places = buffer_ + 2, .has_several = true,      \
        __VA_ARGS__                                                                                \
    }
#define AT_ROOT .only_at_root = true
#define OPERANDS(...)                                                                              \
    {                                                                                              \
        .buffer = 1, .type = 4, __VA_ARGS__                                                        \
    }

static const form_t
    barrier = {TUTTI_BARRIER, .comm = 1},
    bcast = {TUTTI_BCAST, ONE(1, AT_ROOT), ONE(1, ), .root = 4, .comm = 5},
    gather = {TUTTI_GATHER, ONE(1, ), EACH(4, AT_ROOT), .root = 7, .comm = 8},
    gatherv = {TUTTI_GATHERV, ONE(1, ), UNEVEN(4, .type = 7, AT_ROOT), .root = 8, .comm = 9},
    scatter = {TUTTI_SCATTER, EACH(1, AT_ROOT), ONE(4, ), .root = 7, .comm = 8},
    scatterv = {TUTTI_SCATTERV, UNEVEN(1, .type = 4, AT_ROOT), ONE(5, ), .root = 8, .comm = 9},
    allgather = {TUTTI_ALLGATHER, ONE(1, ), EACH(4, ), .comm = 7},
    allgatherv = {TUTTI_ALLGATHERV, ONE(1, ), UNEVEN(4, .type = 7), .comm = 8},
    alltoall = {TUTTI_ALLTOALL, EACH(1, ), EACH(4, ), .comm = 7},
    alltoallv = {TUTTI_ALLTOALLV, UNEVEN(1, .type = 4), UNEVEN(5, .type = 8), .comm = 9},
    alltoallw = {TUTTI_ALLTOALLV, UNEVEN(1, .types = 4), UNEVEN(5, .types = 8), .comm = 9},
    reduce = {TUTTI_REDUCE, OPERANDS(.count = 3), {.buffer = 2, AT_ROOT}, .op = 5, .root = 6,
              .comm = 7},
    allreduce = {TUTTI_ALLREDUCE, OPERANDS(.count = 3), {.buffer = 2}, .op = 5, .comm = 6},
    scan = {TUTTI_SCAN, OPERANDS(.count = 3), {.buffer = 2}, .op = 5, .comm = 6},
    exscan = {TUTTI_EXSCAN, OPERANDS(.count = 3), {.buffer = 2}, .op = 5, .comm = 6},
    reduce_scatter_block = {TUTTI_REDUCE_SCATTER,
                            OPERANDS(.count = 3, .has_several = true),
                            {.buffer = 2},
                            .op = 5,
                            .comm = 6},
    reduce_scatter = {TUTTI_REDUCE_SCATTERV,
                      OPERANDS(.counts = 3, .has_several = true),
                      {.buffer = 2},
                      .op = 5,
                      .comm = 6};

/* ---- Served ---- */

FUNCTION(Barrier, , 1, .handle = collective_serve, .form = &barrier)
WITH_LARGE(Bcast, 5, collective_serve, bcast)
WITH_LARGE(Gather, 8, collective_serve, gather)
WITH_LARGE(Gatherv, 9, collective_serve, gatherv)
WITH_LARGE(Scatter, 8, collective_serve, scatter)
WITH_LARGE(Scatterv, 9, collective_serve, scatterv)
WITH_LARGE(Allgather, 7, collective_serve, allgather)
WITH_LARGE(Allgatherv, 8, collective_serve, allgatherv)
WITH_LARGE(Alltoall, 7, collective_serve, alltoall)
WITH_LARGE(Alltoallv, 9, collective_serve, alltoallv)
WITH_LARGE(Alltoallw, 9, collective_serve, alltoallw)
WITH_LARGE(Reduce, 7, collective_serve, reduce)
WITH_LARGE(Allreduce, 6, collective_serve, allreduce)
WITH_LARGE(Scan, 6, collective_serve, scan)
WITH_LARGE(Exscan, 6, collective_serve, exscan)
WITH_LARGE(Reduce_scatter_block, 6, collective_serve, reduce_scatter_block)
WITH_LARGE(Reduce_scatter, 6, collective_serve, reduce_scatter)

/* ---- Only counted. Narrowed arrays would have to last until a request ends, so a call with arrays
 * has no large-count form here. ---- */

PLAIN(Ibarrier, 2, pass_on)
WITH_LARGE(Ibcast, 6, pass_on, bcast)
WITH_LARGE(Igather, 9, pass_on, gather)
PLAIN(Igatherv, 10, pass_on)
WITH_LARGE(Iscatter, 9, pass_on, scatter)
PLAIN(Iscatterv, 10, pass_on)
WITH_LARGE(Iallgather, 8, pass_on, allgather)
PLAIN(Iallgatherv, 9, pass_on)
WITH_LARGE(Ialltoall, 8, pass_on, alltoall)
PLAIN(Ialltoallv, 10, pass_on)
PLAIN(Ialltoallw, 10, pass_on)
WITH_LARGE(Ireduce, 8, pass_on, reduce)
WITH_LARGE(Iallreduce, 7, pass_on, allreduce)
WITH_LARGE(Iscan, 7, pass_on, scan)
WITH_LARGE(Iexscan, 7, pass_on, exscan)
WITH_LARGE(Ireduce_scatter_block, 7, pass_on, reduce_scatter_block)
PLAIN(Ireduce_scatter, 7, pass_on)

WITH_LARGE(Neighbor_allgather, 7, pass_on, allgather)
PLAIN(Neighbor_allgatherv, 8, pass_on)
WITH_LARGE(Neighbor_alltoall, 7, pass_on, alltoall)
PLAIN(Neighbor_alltoallv, 9, pass_on)
PLAIN(Neighbor_alltoallw, 9, pass_on)
WITH_LARGE(Ineighbor_allgather, 8, pass_on, allgather)
PLAIN(Ineighbor_allgatherv, 9, pass_on)
WITH_LARGE(Ineighbor_alltoall, 8, pass_on, alltoall)
PLAIN(Ineighbor_alltoallv, 10, pass_on)
PLAIN(Ineighbor_alltoallw, 10, pass_on)

/* ---- Watched. A new communicator is the last parameter. ---- */

PLAIN(Init, 2, lifecycle_init)
PLAIN(Init_thread, 4, lifecycle_init)
PLAIN(Comm_dup, 2, communicator_make)
PLAIN(Comm_dup_with_info, 3, communicator_make)
PLAIN(Comm_split, 4, communicator_make)
PLAIN(Comm_split_type, 5, communicator_make)
PLAIN(Comm_create, 3, communicator_make)
PLAIN(Comm_create_group, 4, communicator_make)
PLAIN(Cart_create, 6, communicator_make)
PLAIN(Cart_sub, 3, communicator_make)
PLAIN(Graph_create, 6, communicator_make)
PLAIN(Dist_graph_create, 9, communicator_make)
PLAIN(Dist_graph_create_adjacent, 10, communicator_make)
PLAIN(Intercomm_merge, 3, communicator_merge)
PLAIN(Comm_free, 1, communicator_free)
PLAIN(Comm_disconnect, 1, communicator_free)
