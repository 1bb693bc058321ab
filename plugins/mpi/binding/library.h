/* The process's MPI library: where its symbols are, and the functions that the plugin calls. No
 * MPI's header is used, since one binary serves them all. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* In the 64-bit calling conventions each integer or pointer argument has a register or a stack slot
 * to itself. So a word carries any of MPI's arguments, and a handle of any ABI. */
typedef uintptr_t word_t;
typedef word_t handle_t;

typedef int (*copy_attribute_fn)(handle_t object, int key, void *state, void *in, void *out,
                                 int *keep);
typedef int (*delete_attribute_fn)(handle_t object, int key, void *value, void *state);

/* A handle that MPI writes may be an int, so it goes into a zeroed word, and then to abi_handle. */
#define MPI_FUNCTIONS(X)                                                                           \
    X(Allgather, const void *from, int count, handle_t type, void *to, int to_count,               \
      handle_t to_type, handle_t comm)                                                             \
    X(Allreduce, const void *from, void *to, int count, handle_t type, handle_t op, handle_t comm) \
    X(Comm_call_errhandler, handle_t comm, int code)                                               \
    X(Comm_create_errhandler, void (*function)(void *comm, int *code, ...), handle_t *handler)     \
    X(Comm_create_keyval, copy_attribute_fn, delete_attribute_fn, int *key, void *state)           \
    X(Comm_delete_attr, handle_t comm, int key)                                                    \
    X(Comm_dup, handle_t comm, handle_t *copy)                                                     \
    X(Comm_free, handle_t *comm)                                                                   \
    X(Comm_free_keyval, int *key)                                                                  \
    X(Comm_get_attr, handle_t comm, int key, void *value, int *found)                              \
    X(Comm_get_errhandler, handle_t comm, handle_t *handler)                                       \
    X(Comm_get_name, handle_t comm, char *name, int *length)                                       \
    X(Comm_group, handle_t comm, handle_t *group)                                                  \
    X(Comm_idup, handle_t comm, word_t copy, word_t request)                                       \
    X(Comm_rank, handle_t comm, int *rank)                                                         \
    X(Comm_remote_size, handle_t comm, int *size)                                                  \
    X(Comm_set_attr, handle_t comm, int key, void *value)                                          \
    X(Comm_set_errhandler, handle_t comm, handle_t handler)                                        \
    X(Comm_size, handle_t comm, int *size)                                                         \
    X(Comm_test_inter, handle_t comm, int *is_inter)                                               \
    X(Errhandler_free, handle_t *handler)                                                          \
    X(Grequest_complete, handle_t request)                                                         \
    X(Grequest_start, int (*query)(void *, void *), int (*release)(void *),                        \
      int (*cancel)(void *, int), void *state, handle_t *request)                                  \
    X(Group_free, handle_t *group)                                                                 \
    X(Group_translate_ranks, handle_t group, int count, const int *ranks, handle_t other,          \
      int *translated)                                                                             \
    X(Iallgather, const void *from, int count, handle_t type, void *to, int to_count,              \
      handle_t to_type, handle_t comm, handle_t *request)                                          \
    X(Iallreduce, const void *from, void *to, int count, handle_t type, handle_t op,               \
      handle_t comm, handle_t *request)                                                            \
    X(Op_commutative, handle_t op, int *commutes)                                                  \
    X(Pack, word_t from, int count, handle_t type, void *to, int bytes, int *position,             \
      handle_t comm)                                                                               \
    X(Reduce_local, word_t left, word_t right, int count, handle_t type, handle_t op)              \
    X(Request_free, handle_t *request)                                                             \
    X(Sendrecv, word_t from, int count, handle_t type, int to_rank, int tag, word_t to,            \
      int to_count, handle_t to_type, int from_rank, int to_tag, handle_t comm, void *status)      \
    X(Test, handle_t *request, int *done, void *status)                                            \
    X(Type_commit, handle_t *type)                                                                 \
    X(Type_contiguous, int count, handle_t element, handle_t *type)                                \
    X(Type_create_keyval, copy_attribute_fn, delete_attribute_fn, int *key, void *state)           \
    X(Type_create_struct, int count, const int *lengths, const ptrdiff_t *offsets,                 \
      const void *types, handle_t *type)                                                           \
    X(Type_free, handle_t *type)                                                                   \
    X(Type_free_keyval, int *key)                                                                  \
    X(Type_get_attr, handle_t type, int key, void *value, int *found)                              \
    X(Type_get_extent, handle_t type, ptrdiff_t *lower, ptrdiff_t *extent)                         \
    X(Type_get_true_extent, handle_t type, ptrdiff_t *lower, ptrdiff_t *extent)                    \
    X(Type_set_attr, handle_t type, int key, word_t value)                                         \
    X(Type_size_x, handle_t type, int64_t *size)                                                   \
    X(Unpack, const void *from, int bytes, int *position, word_t to, int count, handle_t type,     \
      handle_t comm)

/* The MPI's own PMPI_ functions, never the plugin's. */
typedef struct {
#define X(name, ...) int (*name)(__VA_ARGS__);
    MPI_FUNCTIONS(X)
#undef X
} mpi_functions_t;

extern mpi_functions_t mpi;

/* A scope is a handle for dlsym. This gives the one in which a caller would have found a name
 * without the plugin, or NULL. A process may hold several MPIs, such as a solver's serial one, in
 * scopes of their own. */
void *library_find_scope(const void *caller, const char *name);
void *library_symbol_in(void *scope, const char *name);

/* Takes a scope's MPI for the process's, and fills `mpi`. False if a function is missing. */
bool library_bind(void *scope);
void *library_symbol(const char *name); /* in that scope, or NULL */

const char *library_path_of(const void *address); /* "" if it is in no object */

/* For attributes that a duplicate does not inherit. */
int copy_no_attribute(handle_t object, int key, void *state, void *in, void *out, int *keep);
