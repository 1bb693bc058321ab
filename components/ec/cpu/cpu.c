/* ec/cpu: folds host memory with the widest vectors that the processor has. */
#include "isa.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

/* Best first. */
enum { ISA_AUTO, ISA_AVX512, ISA_AVX2, ISA_BASELINE };
static const char *const isa_names[] = {"auto", "avx512", "avx2", "baseline", NULL};

typedef struct {
    int isa;
} cpu_settings_t;

static const tutti_setting_t settings_table[] = {
    {.name = "isa",
     .type = TUTTI_SETTING_CHOICE,
     .offset = offsetof(cpu_settings_t, isa),
     .preset = "auto",
     .choices = isa_names,
     .help = "The instruction set of reductions; auto takes the best that the processor has. "
             "All give the same bits."},
    {0}};

#ifdef __x86_64__
/* Not every compiler's __builtin_cpu_supports knows this one. */
static bool has_f16c(void)
{
    unsigned eax, ebx, ecx, edx;

    return __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
}
#endif

/* NULL if this processor cannot run them. */
static const kernel_table_t *kernels_of(int isa)
{
#ifdef __x86_64__
    if (isa == ISA_AVX512 && __builtin_cpu_supports("avx512f") &&
        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl"))
        return &avx512_kernels;
    if (isa == ISA_AVX2 && __builtin_cpu_supports("avx2") && has_f16c())
        return &avx2_kernels;
#endif
    return isa == ISA_BASELINE ? &baseline_kernels : NULL;
}

static int best_isa(void)
{
    int isa = ISA_AVX512;

    while (!kernels_of(isa))
        isa++;
    return isa;
}

/* The context is the table of kernels, which nothing writes. */
static tutti_status_t open_executor(const void *settings, void **context)
{
    int wanted = ((const cpu_settings_t *)settings)->isa;
    int isa = wanted == ISA_AUTO ? best_isa() : wanted;
    const kernel_table_t *kernels = kernels_of(isa);

    if (!kernels)
        return tutti_fail(TUTTI_ERR_CONFIG,
                          "TUTTI_EC_CPU_ISA (ec.cpu.isa) is %s, which this processor lacks; "
                          "set it to auto, or to %s, the best that it has",
                          isa_names[isa], isa_names[best_isa()]);
    tutti_log(TUTTI_LOG_DEBUG, "ec/cpu uses its %s kernels", isa_names[isa]);
    *context = (void *)kernels;
    return TUTTI_OK;
}

static void close_executor(void *context)
{
    (void)context;
}

static tutti_kernel_fn find_kernel(void *context, tutti_dtype_t dtype, tutti_op_t op)
{
    const kernel_table_t *kernels = context;

    return (unsigned)dtype < DTYPE_LIMIT && (unsigned)op < OP_LIMIT ? kernels->folds[dtype][op]
                                                                    : NULL;
}

static tutti_status_t fold_compressed(void *context, const tutti_compressed_fold_t *fold)
{
    ((const kernel_table_t *)context)->fold_compressed(fold);
    return TUTTI_OK;
}

static const tutti_ec_t executor = {
    .component = {TUTTI_COMPONENT(tutti_ec_t, TUTTI_KIND_EC, "cpu", 10,
                                  "reduces host memory with vector instructions"),
                  .settings = settings_table, .settings_size = sizeof(cpu_settings_t)},
    .memory = TUTTI_MEMORY_HOST,
    .open = open_executor,
    .close = close_executor,
    .kernel = find_kernel,
    .copy = tutti_copy_host,
    .fold_compressed = fold_compressed,
};

TUTTI_MODULE(&executor.component);
