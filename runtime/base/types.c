/* The tables of collectives, datatypes, ops and statuses. */
#include "base/types.h"

#include "config.h"

const collective_info_t collective_info[CALL_KIND_COUNT] = {
    [TUTTI_BARRIER] = {"barrier", LAYOUT_NONE, LAYOUT_NONE, .plain = TUTTI_BARRIER},
    [TUTTI_ALLREDUCE] = {"allreduce", LAYOUT_VECTOR, LAYOUT_VECTOR, .reduces = true,
                         .plain = TUTTI_ALLREDUCE},
    [TUTTI_ALLGATHER] = {"allgather", LAYOUT_OWN, LAYOUT_PER_RANK, .plain = TUTTI_ALLGATHER},
    [TUTTI_REDUCE_SCATTER] = {"reduce_scatter", LAYOUT_PER_RANK, LAYOUT_OWN, .reduces = true,
                              .plain = TUTTI_REDUCE_SCATTER},
    [TUTTI_ALLTOALL] = {"alltoall", LAYOUT_PER_RANK, LAYOUT_PER_RANK, .plain = TUTTI_ALLTOALL},
    [TUTTI_BCAST] = {"bcast", LAYOUT_NONE, LAYOUT_VECTOR, .rooted = true, .plain = TUTTI_BCAST},
    [TUTTI_REDUCE] = {"reduce", LAYOUT_VECTOR, LAYOUT_VECTOR, .dst_at_root_only = true,
                      .reduces = true, .rooted = true, .plain = TUTTI_REDUCE},
    [TUTTI_GATHER] = {"gather", LAYOUT_OWN, LAYOUT_PER_RANK, .dst_at_root_only = true,
                      .rooted = true, .plain = TUTTI_GATHER},
    [TUTTI_SCATTER] = {"scatter", LAYOUT_PER_RANK, LAYOUT_OWN, .src_at_root_only = true,
                       .rooted = true, .plain = TUTTI_SCATTER},
    [TUTTI_ALLGATHERV] = {"allgatherv", LAYOUT_OWN, LAYOUT_PER_RANK, .uneven = true,
                          .plain = TUTTI_ALLGATHER},
    [TUTTI_REDUCE_SCATTERV] = {"reduce_scatterv", LAYOUT_PER_RANK, LAYOUT_OWN, .reduces = true,
                               .uneven = true, .plain = TUTTI_REDUCE_SCATTER},
    [TUTTI_ALLTOALLV] = {"alltoallv", LAYOUT_PER_RANK, LAYOUT_PER_RANK, .uneven = true,
                         .plain = TUTTI_ALLTOALL},
    [TUTTI_SEND] = {"send", LAYOUT_VECTOR, LAYOUT_NONE, .plain = TUTTI_SEND},
    [TUTTI_RECV] = {"recv", LAYOUT_NONE, LAYOUT_VECTOR, .plain = TUTTI_RECV},
};

enum {
    INTEGER_OPS = (1 << OP_COUNT) - 1,
    BOOL_OPS = INTEGER_OPS & ~(1 << TUTTI_AVG),
    COMPLEX_OPS = 1 << TUTTI_SUM | 1 << TUTTI_PROD | 1 << TUTTI_AVG,
    FLOAT_OPS = COMPLEX_OPS | 1 << TUTTI_MIN | 1 << TUTTI_MAX
};

const memory_info_t memory_info[MEMORY_COUNT] = {
    [TUTTI_MEMORY_AUTO] = {"auto", NULL},
    [TUTTI_MEMORY_HOST] = {"host", NULL},
    [TUTTI_MEMORY_CUDA] = {"cuda", "libcuda.so"},
    [TUTTI_MEMORY_ZE] = {"ze", "libze_loader.so"},
};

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
    static const char *const names[OP_COUNT] = {"sum", "prod", "min",  "max", "avg", "band",
                                                "bor", "bxor", "land", "lor", "lxor"};

    return (unsigned)op < OP_COUNT ? names[op] : NULL;
}

const char *tutti_memory_name(tutti_memory_t memory)
{
    return (unsigned)memory < MEMORY_COUNT ? memory_info[memory].name : NULL;
}

int tutti_op_fits(tutti_op_t op, tutti_dtype_t dtype)
{
    return (unsigned)dtype < DTYPE_COUNT && (unsigned)op < OP_COUNT &&
           (dtype_info[dtype].ops >> op & 1);
}

const char *tutti_collective_name(tutti_collective_t collective)
{
    return (unsigned)collective < CALL_KIND_COUNT ? collective_info[collective].name : NULL;
}

const char *tutti_status_name(tutti_status_t status)
{
    static const char *const names[] = {
        "TUTTI_IN_PROGRESS",     "TUTTI_OK",           "TUTTI_ERR_INVALID",
        "TUTTI_ERR_UNSUPPORTED", "TUTTI_ERR_STATE",    "TUTTI_ERR_NO_MEMORY",
        "TUTTI_ERR_CONFIG",      "TUTTI_ERR_MISMATCH", "TUTTI_ERR_PEER_LOST",
        "TUTTI_ERR_TIMEOUT",     "TUTTI_ERR_ABORTED",  "TUTTI_ERR_SYSTEM"};
    unsigned index = (unsigned)TUTTI_IN_PROGRESS - (unsigned)status;

    return index < sizeof names / sizeof *names ? names[index] : "an unknown status";
}

const char *tutti_version(void)
{
    return PACKAGE_VERSION;
}
