/* Reads what sysfs says of a device. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The first line of a file, without its newline. False, and "", where it cannot be read. */
bool sysfs_text(const char *folder, const char *file, char *text, size_t bytes);

/* The number that the file starts with, or `otherwise`. */
double sysfs_number(const char *folder, const char *file, double otherwise);

/* The real path of the PCI function that `path` is or lies below, as a virtio device does. NULL if
 * there is none. The caller frees it. */
char *sysfs_pci_function(const char *path);
