/* Linked into a program, it leaves rank 0 without the shared memory that a team needs. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

int memfd_create(const char *name, unsigned flags)
{
    if (strcmp(getenv("PMI_RANK") ?: getenv("OMPI_COMM_WORLD_RANK") ?: "", "0") != 0)
        return (int)syscall(SYS_memfd_create, name, flags);
    errno = ENOMEM;
    return -1;
}
