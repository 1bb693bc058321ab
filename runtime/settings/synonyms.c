/* What other libraries call the datatypes and ops. Collectives and types of memory have such names
 * in their own rows. */
#include <tutti/spelling.h>

#include "base/types.h"
#include "settings/spelling.h"

/* All in lower case, with nothing between their words. A name that has two meanings is left out:
 * fp8 is either float8, and NumPy's i8, u8 and f8 count bytes where others count bits. */
static const struct {
    const char *name, *others;
} synonyms[] = {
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
    {"int16int32", "shortint"},
    {"int32int32", "2int,2integer"},
    {"int64int32", "longint"},
    {"float32int32", "floatint"},
    {"float64int32", "doubleint"},

    {"sum", "add"},
    {"prod", "product"},
    {"avg", "average,mean"},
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

static bool is_named(const char *name, const char *word)
{
    char squeezed[WORD_BYTES];

    return squeeze(name, strlen(name), squeezed) && strcmp(squeezed, word) == 0;
}

/* Or NULL. */
static const char *synonyms_of(const char *word)
{
    for (int i = 0; i < collective_count; i++)
        if (is_named(collective_info[i].name, word))
            return collective_info[i].aliases;
    for (tutti_memory_t i = 0; tutti_memory_name(i); i++)
        if (is_named(memory_info[i].name, word))
            return memory_info[i].aliases;
    for (size_t i = 0; i < COUNT_OF(synonyms); i++)
        if (strcmp(synonyms[i].name, word) == 0)
            return synonyms[i].others;
    return NULL;
}

bool tutti_name_matches(const char *typed, size_t length, const char *name)
{
    char given[WORD_BYTES], own[WORD_BYTES];

    if (!typed || !name || !squeeze(typed, length, given) || !squeeze(name, strlen(name), own))
        return false;

    const char *word = without_affixes(given), *others = synonyms_of(own);
    return strcmp(word, own) == 0 || (others && list_has(others, word));
}
