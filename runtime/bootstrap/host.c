/* Keys that tell which processes share a kernel, and which a host. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <tutti/tl.h>
#include <unistd.h>

#include "base/hash.h"
#include "bootstrap/exchange.h"

uint64_t machine_key(void)
{
    char text[HOST_NAME_MAX + 1] = "";
    int fd = (int)TEMP_FAILURE_RETRY(open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC));

    if (fd < 0 || TEMP_FAILURE_RETRY(read(fd, text, sizeof text - 1)) <= 0)
        gethostname(text, sizeof text - 1); /* a container may have no /proc */
    if (fd >= 0)
        close(fd);
    return hash_bytes(0, text, strlen(text));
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
