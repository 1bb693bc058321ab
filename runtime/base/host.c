/* Reads the keys from /proc. */
#include "base/host.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <tutti/tl.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/limits.h"

static tutti_status_t read_machine_key(void *key)
{
    char text[HOST_NAME_MAX + 1] = "";
    int fd = (int)TEMP_FAILURE_RETRY(open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC));

    if (fd < 0 || TEMP_FAILURE_RETRY(read(fd, text, sizeof text - 1)) <= 0)
        gethostname(text, sizeof text - 1); /* a container may have no /proc */
    if (fd >= 0)
        close(fd);
    *(uint64_t *)key = hash_bytes(0, text, strlen(text));
    return TUTTI_OK;
}

/* A rank that is short of descriptors must not pass for one on another machine. */
uint64_t machine_key(void)
{
    uint64_t key;

    with_free_descriptors(read_machine_key, &key, NULL, 0);
    return key;
}

uint64_t tutti_loopback_key(void)
{
    struct stat network;
    uint64_t key = machine_key();

    if (stat("/proc/thread-self/ns/net", &network) == 0)
        key = hash_mix(key, network.st_ino);
    return key;
}

uint64_t host_key(const char *host_id)
{
    uint64_t key = tutti_loopback_key();

    return host_id ? hash_bytes(key, host_id, strlen(host_id)) : key;
}
