/* A communicator's recent calls, each with the descriptor that its arguments came to. A call that
 * repeats one word for word is neither read nor checked again, which takes a third off a small one.
 * So only calls are kept whose meaning cannot change: with no array, and no handle that can be
 * freed. */
#pragma once

#include "../call.h"

enum { REPEAT_BITS = 4, REPEATS = 1 << REPEAT_BITS };

typedef struct repeat {
    call_t call;
    const tutti_site_t *site;
    tutti_call_t descriptor;
} repeat_t;

static inline repeat_t *repeat_place(repeat_t *repeats, const call_t *call, const form_t *form)
{
    word_t key = (word_t)call->caller + (uint32_t)call->words[form->root];

    return &repeats[key * UINT64_C(0x9E3779B97F4A7C15) >> (64 - REPEAT_BITS)];
}

static inline bool repeat_matches(const repeat_t *repeat, const call_t *call, int parameters)
{
    bool is_same = repeat->call.function == call->function && repeat->call.caller == call->caller;

#pragma GCC unroll 10
    for (int position = 1; position <= parameters; position++)
        is_same = is_same && repeat->call.words[position] == call->words[position];
    return is_same;
}
