/* Tells the ABIs apart. The numbers are those of each one's mpi.h. */
#include "abi.h"

#include <dlfcn.h>
#include <stdio.h>

abi_t abi;

static const abi_t known[] = {
    [OPEN_MPI] = {OPEN_MPI, 1, NULL, -4, {1, 2, 3, 8, 13, 15, 16, 39, 40}, .world = 0},
    [MPICH] = {MPICH, (word_t)-1, (void *)1, -3, {1, 2, 3, 7, 12, 14, 15, 34, 35}, .world = 0},
    [STANDARD_ABI] = {STANDARD_ABI, 1, NULL, -4, {1, 2, 3, 8, 13, 15, 16, 39, 40}, .world = 0},
};

handle_t abi_constant(constant_t constant)
{
    char name[64];

    if (abi.kind != OPEN_MPI)
        return abi_handle(abi.kind == MPICH ? constant.mpich : constant.standard);
    snprintf(name, sizeof name, "ompi_mpi_%s", constant.symbol);

    /* An executable has its own copies of the globals that it names, and those are the live ones.
     */
    return (handle_t)(dlsym(RTLD_DEFAULT, name) ?: library_symbol(name));
}

/* MPICH's own ABI has this function too, and gives -1. It may be called before MPI_Init. */
static bool has_standard_abi(void)
{
    int (*get_version)(int *major, int *minor) = library_symbol("MPI_Abi_get_version");
    int major = -1, minor = -1;

    return get_version && get_version(&major, &minor) == MPI_SUCCESS && major == 1;
}

bool abi_detect(void *scope)
{
    if (!library_bind(scope))
        return false;
    if (has_standard_abi())
        abi = known[STANDARD_ABI];
    else if (library_symbol("ompi_mpi_comm_world"))
        abi = known[OPEN_MPI];
    else if (library_symbol("MPIR_Err_create_code"))
        abi = known[MPICH];
    else
        return false;
    abi.world = abi_constant((constant_t){"comm_world", 0x44000000, 0x101});
    abi.self = abi_constant((constant_t){"comm_self", 0x44000001, 0x102});
    abi.null_comm = abi_constant((constant_t){"comm_null", 0x04000000, 0x100});
    abi.null_type = abi_constant((constant_t){"datatype_null", 0x0c000000, 0x200});
    abi.null_op = abi_constant((constant_t){"op_null", 0x18000000, 0x20});
    abi.byte = abi_constant((constant_t){"byte", 0x4c00010d, 0x247});
    abi.integer = abi_constant((constant_t){"int", 0x4c000405, 0x209});
    abi.bitwise_or = abi_constant((constant_t){"op_bor", 0x58000008, 0x29});
    return true;
}
