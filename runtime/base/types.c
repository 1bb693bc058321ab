/* The tables of collectives, datatypes, ops and statuses. */
#include "base/types.h"

#include "base/array.h"
#include "config.h"

#define ROW(value, name, plain, src, dst, ...)                                                     \
    [TUTTI_##value] = {                                                                            \
        name, TUTTI_##value, TUTTI_##plain, TUTTI_LAYOUT_##src, TUTTI_LAYOUT_##dst, __VA_ARGS__}

const tutti_collective_info_t collective_info[] = {
    ROW(BARRIER, "barrier", BARRIER, NONE, NONE, .torch_name = "barrier",
        .ucc_algorithms = "knomial"),
    ROW(ALLREDUCE, "allreduce", ALLREDUCE, VECTOR, VECTOR, .reduces = true,
        .torch_name = "all_reduce",
        .ucc_algorithms = "knomial,sra_knomial,sliding_window,dbt,ring"),
    ROW(ALLGATHER, "allgather", ALLGATHER, OWN, PER_RANK,
        .aliases = "allgatherintotensor,allgatherbase", .torch_name = "all_gather",
        .ucc_algorithms = "knomial,ring,neighbor,bruck,sparbit,linear,batched"),
    ROW(REDUCE_SCATTER, "reduce_scatter", REDUCE_SCATTER, PER_RANK, OWN, .reduces = true,
        .sized_by_block = true,
        .aliases = "reducescattertensor,reducescatterbase,reducescatterblock",
        .torch_name = "reduce_scatter", .ucc_algorithms = "ring,knomial"),
    ROW(ALLTOALL, "alltoall", ALLTOALL, PER_RANK, PER_RANK,
        .aliases = "alltoallsingle,alltoallbase,all2all", .torch_name = "all_to_all",
        .ucc_algorithms = "pairwise,bruck,onesided"),
    ROW(BCAST, "bcast", BCAST, NONE, VECTOR, .rooted = true, .aliases = "broadcast",
        .torch_name = "broadcast", .ucc_algorithms = "knomial,sag_knomial,dbt"),
    ROW(REDUCE, "reduce", REDUCE, VECTOR, VECTOR, .dst_at_root_only = true, .reduces = true,
        .rooted = true, .torch_name = "reduce", .ucc_algorithms = "knomial,dbt,srg"),
    ROW(GATHER, "gather", GATHER, OWN, PER_RANK, .dst_at_root_only = true, .rooted = true,
        .torch_name = "gather", .ucc_algorithms = "knomial"),
    ROW(SCATTER, "scatter", SCATTER, PER_RANK, OWN, .src_at_root_only = true, .rooted = true,
        .torch_name = "scatter", .ucc_algorithms = "knomial"),
    ROW(ALLGATHERV, "allgatherv", ALLGATHER, OWN, PER_RANK, .uneven = true,
        .torch_name = "all_gather_v", .ucc_algorithms = "ring,knomial"),
    ROW(REDUCE_SCATTERV, "reduce_scatterv", REDUCE_SCATTER, PER_RANK, OWN, .reduces = true,
        .uneven = true, .torch_name = "reduce_scatter_v", .ucc_algorithms = "ring"),
    ROW(ALLTOALLV, "alltoallv", ALLTOALL, PER_RANK, PER_RANK, .uneven = true,
        .pairwise_counts = true, .torch_name = "all_to_all",
        .ucc_algorithms = "pairwise,hybrid,onesided"),
    ROW(SEND, "send", SEND, VECTOR, NONE, .point_to_point = true),
    ROW(RECV, "recv", RECV, NONE, VECTOR, .point_to_point = true),
    ROW(GATHERV, "gatherv", GATHER, OWN, PER_RANK, .dst_at_root_only = true, .rooted = true,
        .uneven = true, .pairwise_counts = true, .ucc_algorithms = "linear"),
    ROW(SCATTERV, "scatterv", SCATTER, PER_RANK, OWN, .src_at_root_only = true, .rooted = true,
        .uneven = true, .pairwise_counts = true, .ucc_algorithms = "linear"),
    ROW(SCAN, "scan", SCAN, VECTOR, VECTOR, .reduces = true, .prefix = true),
    ROW(EXSCAN, "exscan", EXSCAN, VECTOR, VECTOR, .reduces = true, .prefix = true,
        .exclusive = true),
};

const int collective_count = COUNT_OF(collective_info);

_Static_assert(COUNT_OF(collective_info) <= TUTTI_MAX_COLLECTIVES, "a set of them is one word");

enum {
    PAIR_OPS = 1 << TUTTI_MINLOC | 1 << TUTTI_MAXLOC,
    INTEGER_OPS = ((1 << OP_COUNT) - 1) & ~PAIR_OPS,
    BOOL_OPS = INTEGER_OPS & ~(1 << TUTTI_AVG),
    COMPLEX_OPS = 1 << TUTTI_SUM | 1 << TUTTI_PROD | 1 << TUTTI_AVG,
    FLOAT_OPS = COMPLEX_OPS | 1 << TUTTI_MIN | 1 << TUTTI_MAX
};

const memory_info_t memory_info[] = {
    [TUTTI_MEMORY_AUTO] = {"auto", NULL, NULL},
    [TUTTI_MEMORY_HOST] = {"host", NULL, "cpu"},
    [TUTTI_MEMORY_CUDA] = {"cuda", "libcuda.so", NULL},
    [TUTTI_MEMORY_ZE] = {"ze", "libze_loader.so", "xpu,levelzero"},
};

const int memory_count = COUNT_OF(memory_info);

const dtype_info_t dtype_info[DTYPE_COUNT] = {
    [TUTTI_INT8] = {"int8", 1, INTEGER_OPS, false},
    [TUTTI_UINT8] = {"uint8", 1, INTEGER_OPS, false},
    [TUTTI_INT16] = {"int16", 2, INTEGER_OPS, false},
    [TUTTI_UINT16] = {"uint16", 2, INTEGER_OPS, false},
    [TUTTI_INT32] = {"int32", 4, INTEGER_OPS, false},
    [TUTTI_UINT32] = {"uint32", 4, INTEGER_OPS, false},
    [TUTTI_INT64] = {"int64", 8, INTEGER_OPS, false},
    [TUTTI_UINT64] = {"uint64", 8, INTEGER_OPS, false},
    [TUTTI_FLOAT16] = {"float16", 2, FLOAT_OPS, true},
    [TUTTI_FLOAT32] = {"float32", 4, FLOAT_OPS, false},
    [TUTTI_FLOAT64] = {"float64", 8, FLOAT_OPS, false},
    [TUTTI_BFLOAT16] = {"bfloat16", 2, FLOAT_OPS, true},
    [TUTTI_BOOL] = {"bool", 1, BOOL_OPS, false},
    [TUTTI_FLOAT8_E4M3] = {"float8_e4m3", 1, FLOAT_OPS, true},
    [TUTTI_FLOAT8_E5M2] = {"float8_e5m2", 1, FLOAT_OPS, true},
    [TUTTI_COMPLEX64] = {"complex64", 8, COMPLEX_OPS, false},
    [TUTTI_COMPLEX128] = {"complex128", 16, COMPLEX_OPS, false},
    [TUTTI_INT16_INT32] = {"int16_int32", 8, PAIR_OPS, false},
    [TUTTI_INT32_INT32] = {"int32_int32", 8, PAIR_OPS, false},
    [TUTTI_INT64_INT32] = {"int64_int32", 16, PAIR_OPS, false},
    [TUTTI_FLOAT32_INT32] = {"float32_int32", 8, PAIR_OPS, false},
    [TUTTI_FLOAT64_INT32] = {"float64_int32", 16, PAIR_OPS, false},
};

size_t tutti_dtype_size(tutti_dtype_t dtype)
{
    return (unsigned)dtype < DTYPE_COUNT ? dtype_info[dtype].bytes : 0;
}

const char *tutti_dtype_name(tutti_dtype_t dtype)
{
    return (unsigned)dtype < DTYPE_COUNT ? dtype_info[dtype].name : NULL;
}

const char *tutti_op_name(tutti_op_t op)
{
    static const char *const names[OP_COUNT] = {"sum",  "prod",   "min",   "max",  "avg",
                                                "band", "bor",    "bxor",  "land", "lor",
                                                "lxor", "minloc", "maxloc"};

    return (unsigned)op < OP_COUNT ? names[op] : NULL;
}

const char *tutti_memory_name(tutti_memory_t memory)
{
    return (unsigned)memory < COUNT_OF(memory_info) ? memory_info[memory].name : NULL;
}

int tutti_op_fits(tutti_op_t op, tutti_dtype_t dtype)
{
    return (unsigned)dtype < DTYPE_COUNT && (unsigned)op < OP_COUNT &&
           (dtype_info[dtype].ops >> op & 1);
}

unsigned collectives_with_plans(void)
{
    unsigned set = 0;

    for (int collective = 0; collective < collective_count; collective++)
        set |= (unsigned)has_plans(collective) << collective;
    return set;
}

const tutti_collective_info_t *tutti_collective_info(tutti_collective_t collective)
{
    return (unsigned)collective < COUNT_OF(collective_info) ? &collective_info[collective] : NULL;
}

const char *tutti_collective_name(tutti_collective_t collective)
{
    return tutti_collective_info(collective) ? collective_info[collective].name : NULL;
}

const char *tutti_status_name(tutti_status_t status)
{
    static const char *const names[] = {
        "TUTTI_IN_PROGRESS",     "TUTTI_OK",           "TUTTI_ERR_INVALID",
        "TUTTI_ERR_UNSUPPORTED", "TUTTI_ERR_STATE",    "TUTTI_ERR_NO_MEMORY",
        "TUTTI_ERR_CONFIG",      "TUTTI_ERR_MISMATCH", "TUTTI_ERR_PEER_LOST",
        "TUTTI_ERR_TIMEOUT",     "TUTTI_ERR_ABORTED",  "TUTTI_ERR_SYSTEM"};
    unsigned index = (unsigned)TUTTI_IN_PROGRESS - (unsigned)status;

    return index < COUNT_OF(names) ? names[index] : "an unknown status";
}

const char *tutti_version(void)
{
    return PACKAGE_VERSION;
}
