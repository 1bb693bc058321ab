/* Hands a call to the MPI. Open MPI has no large-count forms, but a program that refers to them
 * weakly, as mpi4py does, finds the plugin's. Those calls go to the plain form. */
#include "forward.h"

#include <ctype.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "errors.h"

static pthread_mutex_t binding = PTHREAD_MUTEX_INITIALIZER;

void forward_bind(function_t *function)
{
    char name[64];

    snprintf(name, sizeof name, "P%s%s", function->name, function->plain ? "_c" : "");

    /* Not under the lock: a library's constructor may call MPI, with the loader's lock held. */
    mpi_fn next = library_symbol(name);

    pthread_mutex_lock(&binding);
    if (!function->is_bound) {
        function->next = next;
        for (size_t i = 0; function->name[strlen("MPI_") + i]; i++)
            function->counted_as[i] = (char)tolower(function->name[strlen("MPI_") + i]);
        function->is_bound = true;
    }
    pthread_mutex_unlock(&binding);
}

/* MPI refuses the -1, unless it ignores the argument. */
static int narrow(int64_t count)
{
    return count == (int)count ? (int)count : -1;
}

/* How many entries MPI reads of a side's arrays. */
static int entries_of(const call_t *call, const side_form_t *side)
{
    const form_t *form = call->function->form;
    handle_t comm = call_handle(call, form->comm);
    int is_inter = false, rank = 0, size = 0;

    if (!side->counts || !call->words[side->counts] || comm == abi.null_comm ||
        (side->places && (!call->words[side->places] || call->words[side->buffer] == abi.in_place)))
        return 0;
    mpi.Comm_test_inter(comm, &is_inter);
    mpi.Comm_rank(comm, &rank);
    if (side->only_at_root && (int)call->words[form->root] != (is_inter ? abi.root : rank))
        return 0;
    (is_inter && !form->op ? mpi.Comm_remote_size : mpi.Comm_size)(comm, &size);
    return size;
}

static void narrow_side(const call_t *call, const side_form_t *side, int entries, int *room,
                        call_t *plain)
{
    if (side->count)
        plain->words[side->count] = (word_t)narrow(call_count(call, side->count));
    if (entries == 0)
        return;
    for (int i = 0; i < entries; i++) {
        int64_t count = call_entry(call, side->counts, i);
        int64_t place = side->places && count != 0 ? call_entry(call, side->places, i) : 0;

        room[i] = place == (int)place ? narrow(count) : -1;
        room[entries + i] = (int)place;
    }
    plain->words[side->counts] = (word_t)room;
    if (side->places)
        plain->words[side->places] = (word_t)(room + entries);
}

static int forward_narrowed(const call_t *call)
{
    const form_t *form = call->function->form;
    int sent = entries_of(call, &form->from), received = entries_of(call, &form->to);
    int *room = calloc(2 * ((size_t)sent + (size_t)received) + 1, sizeof *room);
    call_t plain = *call;

    if (!room)
        return errors_raise(call, abi.error.no_memory, "out of memory");
    plain.function = call->function->plain;
    if (!plain.function->is_bound)
        forward_bind(plain.function);
    narrow_side(call, &form->from, sent, room, &plain);
    narrow_side(call, &form->to, received, room + 2 * (size_t)sent, &plain);

    int code = call_through(plain.function->next, &plain);

    free(room);
    return code;
}

int forward(call_t *call)
{
    const function_t *function = call->function;

    if (function->next)
        return call_through(function->next, call);
    return function->plain ? forward_narrowed(call) : forward_to_nothing(call);
}

int forward_to_nothing(const call_t *call)
{
    fprintf(stderr, "tutti exec: the program called %s%s, which none of its libraries has\n",
            call->function->name, call->function->plain ? "_c" : "");
    return INT_MAX;
}

int pass_on(call_t *call)
{
    tutti.stats_pass_on(call->function->counted_as);
    return forward(call);
}
