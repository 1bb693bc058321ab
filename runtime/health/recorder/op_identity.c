/* Packs a user's op into its identity, and finds the words for one again. */
#include "health/recorder/op_identity.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"

enum { ELEMENT_BITS = 13, CHECKSUM_SHIFT = ELEMENT_BITS + 1, BUCKETS = 256 };

_Static_assert(TUTTI_MAX_OP_ELEMENT_BYTES < 1 << ELEMENT_BITS, "the identity has its bytes");

typedef struct op_name {
    struct op_name *next;
    uint32_t checksum;
    const char *text;
} op_name_t;

static _Atomic(op_name_t *) buckets[BUCKETS];

static const char *name_of(uint32_t checksum)
{
    for (const op_name_t *name = buckets[checksum % BUCKETS]; name; name = name->next)
        if (name->checksum == checksum)
            return name->text;
    return NULL;
}

/* A site is printable and lasts, and their number is bounded. There is no lock, as for them. */
static void remember(const char *text, uint32_t checksum)
{
    const tutti_site_t *site = name_of(checksum) ? NULL : tutti_site(text, NULL, 0);
    op_name_t *name = site ? malloc(sizeof *name) : NULL;

    if (!name)
        return;
    *name = (op_name_t){buckets[checksum % BUCKETS], checksum, site_texts(site)};
    while (!atomic_compare_exchange_weak(&buckets[checksum % BUCKETS], &name->next, name))
        continue;
}

uint32_t op_identity_make(const char *name, size_t element_bytes, bool commutes)
{
    uint32_t checksum = (uint32_t)hash_bytes(0, name, strlen(name)) >> CHECKSUM_SHIFT;

    remember(name, checksum);
    return checksum << CHECKSUM_SHIFT | (uint32_t)commutes << ELEMENT_BITS |
           (uint32_t)element_bytes;
}

op_text_t op_text(const summary_t *summary)
{
    uint32_t identity = op_identity_of(summary), bytes = identity % (1U << ELEMENT_BITS);
    const char *name = name_of(identity >> CHECKSUM_SHIFT);
    const char *order = identity >> ELEMENT_BITS & 1 ? "commutative" : "in rank order";
    char elements[40] = "";
    op_text_t op;

    if (bytes > 0)
        snprintf(elements, sizeof elements, ", on elements of %u bytes", bytes);
    if (summary->op != USER_OP)
        snprintf(op.text, sizeof op.text, "%s", tutti_op_name(summary->op));
    else if (name)
        snprintf(op.text, sizeof op.text, "\"%s\" (%s%s)", name, order, elements);
    else
        snprintf(op.text, sizeof op.text, "of another name (checksum %05x, %s%s)",
                 identity >> CHECKSUM_SHIFT, order, elements);
    return op;
}
