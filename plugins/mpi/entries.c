/* The functions that the plugin defines. Each has its PMPI_ name too, which is what Fortran's
 * bindings and profiling tools call. A name that one of the MPIs lacks must not be here unless a
 * call of it can still be made, since programs such as mpi4py take a definition for support. */
#include "callers.h"
#include "collectives/collective.h"
#include "forward.h"
#include "lifecycle.h"

static int enter(call_t *call, bool by_public_name)
{
    mpi_fn other = callers_find_other(call, by_public_name);

    if (other)
        return call_through(other, call);
    if (lifecycle_stage == NO_KNOWN_MPI)
        return forward_to_nothing(call);
    if (!call->function->is_bound)
        forward_bind(call->function);
    return call->function->handle(call);
}

/* `form` is NULL for a function that is never served. With constants for all but the call, its
 * words stay in their registers until they prove to be new. */
__attribute__((always_inline)) static inline int
repeat_or_enter(call_t call, const form_t *form, int parameters, bool by_public_name)
{
    communicator_t *communicator =
        form ? communicator_cached(call_handle(&call, form->comm)) : NULL;

    if (communicator && communicator->repeats) {
        const repeat_t *repeat = repeat_place(communicator->repeats, &call, form);

        if (repeat_matches(repeat, &call, parameters))
            return collective_repeat(communicator, repeat);
    }

    call_t stored = call;

    return enter(&stored, by_public_name);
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
#define ARGUMENT(position) word_##position

#define DEFINE(symbol, function, count, served, by_public_name)                                    \
    TUTTI_EXPORT int symbol(LIST_##count(PARAMETER))                                               \
    {                                                                                              \
        return repeat_or_enter(                                                                    \
            (call_t){&function, __builtin_return_address(0), {0, LIST_##count(ARGUMENT)}}, served, \
            count, by_public_name);                                                                \
    }

#define FUNCTION(name, suffix, count, served, ...)                                                 \
    static function_t name##suffix = {"MPI_" #name, .parameters = count, __VA_ARGS__};             \
    DEFINE(MPI_##name##suffix, name##suffix, count, served, true)                                  \
    DEFINE(PMPI_##name##suffix, name##suffix, count, served, false)

#define WITH_LARGE(name, count, served, ...)                                                       \
    FUNCTION(name, , count, served, __VA_ARGS__)                                                   \
    FUNCTION(name, _c, count, served, .plain = &name, __VA_ARGS__)

#define SERVED(name, count, form_)                                                                 \
    WITH_LARGE(name, count, &form_, .handle = collective_serve, .form = &form_)
#define COUNTED(name, count, form_) WITH_LARGE(name, count, NULL, .handle = pass_on, .form = &form_)
#define PLAIN(name, count, handler) FUNCTION(name, , count, NULL, .handle = handler)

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

FUNCTION(Barrier, , 1, &barrier, .handle = collective_serve, .form = &barrier)
SERVED(Bcast, 5, bcast)
SERVED(Gather, 8, gather)
SERVED(Gatherv, 9, gatherv)
SERVED(Scatter, 8, scatter)
SERVED(Scatterv, 9, scatterv)
SERVED(Allgather, 7, allgather)
SERVED(Allgatherv, 8, allgatherv)
SERVED(Alltoall, 7, alltoall)
SERVED(Alltoallv, 9, alltoallv)
SERVED(Alltoallw, 9, alltoallw)
SERVED(Reduce, 7, reduce)
SERVED(Allreduce, 6, allreduce)
SERVED(Scan, 6, scan)
SERVED(Exscan, 6, exscan)
SERVED(Reduce_scatter_block, 6, reduce_scatter_block)
SERVED(Reduce_scatter, 6, reduce_scatter)

/* ---- Only counted. Narrowed arrays would have to last until a request ends, so a call with arrays
 * has no large-count form here. ---- */

PLAIN(Ibarrier, 2, pass_on)
COUNTED(Ibcast, 6, bcast)
COUNTED(Igather, 9, gather)
PLAIN(Igatherv, 10, pass_on)
COUNTED(Iscatter, 9, scatter)
PLAIN(Iscatterv, 10, pass_on)
COUNTED(Iallgather, 8, allgather)
PLAIN(Iallgatherv, 9, pass_on)
COUNTED(Ialltoall, 8, alltoall)
PLAIN(Ialltoallv, 10, pass_on)
PLAIN(Ialltoallw, 10, pass_on)
COUNTED(Ireduce, 8, reduce)
COUNTED(Iallreduce, 7, allreduce)
COUNTED(Iscan, 7, scan)
COUNTED(Iexscan, 7, exscan)
COUNTED(Ireduce_scatter_block, 7, reduce_scatter_block)
PLAIN(Ireduce_scatter, 7, pass_on)

COUNTED(Neighbor_allgather, 7, allgather)
PLAIN(Neighbor_allgatherv, 8, pass_on)
COUNTED(Neighbor_alltoall, 7, alltoall)
PLAIN(Neighbor_alltoallv, 9, pass_on)
PLAIN(Neighbor_alltoallw, 9, pass_on)
COUNTED(Ineighbor_allgather, 8, allgather)
PLAIN(Ineighbor_allgatherv, 9, pass_on)
COUNTED(Ineighbor_alltoall, 8, alltoall)
PLAIN(Ineighbor_alltoallv, 10, pass_on)
PLAIN(Ineighbor_alltoallw, 10, pass_on)

/* ---- Watched. For communicator_make, the new communicator is the last parameter. ---- */

PLAIN(Init, 2, lifecycle_init)
PLAIN(Init_thread, 4, lifecycle_init)
PLAIN(Finalize, 1, lifecycle_finalize) /* it has none, but a register is always there to read */
PLAIN(Comm_idup, 3, communicator_start_dup)
PLAIN(Comm_idup_with_info, 4, communicator_start_dup)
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
