/* What ranks compare of a user's op, in the 32 bits that a call's record has for it: a checksum of
 * its name, its element's bytes, and whether it commutes. */
#pragma once

#include "base/types.h"
#include "health/recorder/recorder.h"

/* The process remembers the name for good, so that messages can give it. */
uint32_t op_identity_make(const char *name, size_t element_bytes, bool commutes);

static inline uint32_t op_identity_of(const summary_t *summary)
{
    return summary->op == USER_OP ? (uint32_t)(summary->detail >> 32) : 0;
}

static inline uint64_t counts_hash_of(const summary_t *summary)
{
    return summary->op == USER_OP ? (uint32_t)summary->detail : summary->detail;
}

typedef struct {
    char text[128];
} op_text_t;

/* Such as: sum, or "matmul" (in rank order, on elements of 32 bytes). */
op_text_t op_text(const summary_t *summary);
