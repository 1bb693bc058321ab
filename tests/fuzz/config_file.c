/* Any bytes as a config file: a setup, or TUTTI_ERR_CONFIG that names the file. */
#include <assert.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "loader/setup.h"

/* A file's component_path would have this process load whatever lies in the folder it spells. */
static const char *const settings[] = {"log_level=off", "component_path=:", NULL};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char path[64];
    int file = memfd_create("config", MFD_CLOEXEC);
    ssize_t written = write(file, data, size);
    tutti_config_t config = {.size = sizeof config, .file = path, .settings = settings};
    setup_t *setup;

    assert(written == (ssize_t)size);
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    tutti_status_t status = setup_create(&config, &setup);
    assert(status == TUTTI_OK || (status == TUTTI_ERR_CONFIG && strstr(tutti_last_error(), path)));
    setup_release(setup);
    close(file);
    return 0;
}
