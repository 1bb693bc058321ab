/* What other libraries call the collectives, datatypes, ops and types of memory. */
#include <tutti/spelling.h>

#include "settings/spelling.h"

/* All in lower case, with nothing between their words. A name that has two meanings is left out:
 * fp8 is either float8, and NumPy's i8, u8 and f8 count bytes where others count bits. */
static const struct {
    const char *name, *others;
} synonyms[] = {
    {"allgather", "allgatherintotensor,allgatherbase"},
    {"alltoall", "alltoallsingle,alltoallbase,all2all"},
    {"bcast", "broadcast"},
    {"reducescatter", "reducescattertensor,reducescatterbase,reducescatterblock"},

    {"int8", "char,s8"},
    {"uint8", "byte,uchar"},
    {"int16", "short,i16"},
    {"uint16", "ushort,u16"},
    {"int32", "int,i32"},
    {"uint32", "uint,u32"},
    {"int64", "long,longlong,i64"},
    {"uint64", "ulong,u64"},
    {"float16", "half,fp16,f16"},
    {"bfloat16", "bf16,bfloat"},
    {"float32", "float,single,fp32,f32"},
    {"float64", "double,fp64,f64"},
    {"float8e4m3", "float8e4m3fn,fp8e4m3,f8e4m3,e4m3"},
    {"float8e5m2", "fp8e5m2,f8e5m2,e5m2"},
    {"complex64", "cfloat"},
    {"complex128", "cdouble"},
    {"bool", "boolean"},

    {"sum", "add"},
    {"prod", "product"},
    {"avg", "average,mean"},

    {"host", "cpu"},
    {"ze", "xpu,levelzero"},
};

static const char *const libraries[] = {"tutti",   "nccl",   "mpi", "torch.",
                                        "paddle.", "numpy.", "np."};

/* nccl-tests names its programs all_reduce_perf and so on. */
static const char program_suffix[] = "perf";

enum { WORD_BYTES = 48 };

/* False: it is longer than any name. */
static bool squeeze(const char *text, size_t length, char word[WORD_BYTES])
{
    size_t used = 0;

    for (size_t i = 0; i < length && used < WORD_BYTES - 1; i++)
        if (!strchr(BLANKS "_-", text[i]))
            word[used++] = ascii_lower(text[i]);
    word[used] = '\0';
    return used < WORD_BYTES - 1;
}

static const char *without_affixes(char *word)
{
    size_t length = strlen(word), suffix = strlen(program_suffix);

    if (length > suffix && strcmp(word + length - suffix, program_suffix) == 0)
        word[length - suffix] = '\0';
    for (size_t i = 0; i < COUNT_OF(libraries); i++)
        if (strncmp(word, libraries[i], strlen(libraries[i])) == 0)
            return word + strlen(libraries[i]);
    return word;
}

bool tutti_name_matches(const char *typed, size_t length, const char *name)
{
    char given[WORD_BYTES], own[WORD_BYTES];

    if (!typed || !name || !squeeze(typed, length, given) || !squeeze(name, strlen(name), own))
        return false;

    const char *word = without_affixes(given);
    for (size_t i = 0; i < COUNT_OF(synonyms); i++)
        if (strcmp(synonyms[i].name, own) == 0 && list_has(synonyms[i].others, word))
            return true;
    return strcmp(word, own) == 0;
}
