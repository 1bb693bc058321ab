/* What the files of mc/ze share. */
#pragma once

#include "../pool.h"
#include "loader.h"

enum { MOST_DEVICES = 64 };

typedef struct mark mark_t;
typedef struct mark_block mark_block_t;

typedef struct {
    tutti_library_watch_t watch, driver_watch;
    ze_driver_handle_t driver; /* NULL until its devices are known */
    ze_device_handle_t devices[MOST_DEVICES];
    int device_count, ordinal;

    /* Even classifying needs a context, so the MC may make its own before it hears of the user's.
     */
    ze_context_handle_t context, own_context;
    ze_command_list_handle_t list;
    pool_t pool;

    mark_block_t *blocks;
    mark_t *spare, *unfinished;
} ze_t;

/* Leaves `context` NULL, and gives TUTTI_OK, if the program has started no driver of GPUs. */
tutti_status_t ze_find_context(ze_t *ze);
/* That of the device, or of the one that it is a tile of; else -1. */
tutti_status_t ze_find_ordinal(const ze_t *ze, ze_device_handle_t device, int *ordinal);

tutti_status_t ze_count(void *context, int *devices);
tutti_status_t ze_attach(void *context, tutti_device_t *device);
tutti_status_t ze_reach(void *context, int ordinal);
tutti_status_t ze_locate(void *context, int ordinal, char address[TUTTI_PCI_ADDRESS_BYTES]);

tutti_status_t ze_mark(void *context, void *stream, void **made);
tutti_status_t ze_passed(void *context, void *mark);
void ze_unmark(void *context, void *mark);
/* False if the device may yet signal one, so that they and their context must stay. */
bool ze_destroy_marks(ze_t *ze);

tutti_status_t ze_export(void *context, const tutti_allocation_t *allocation,
                         tutti_ipc_handle_t *handle);
tutti_status_t ze_import(void *context, const tutti_ipc_handle_t *handle, size_t bytes,
                         void **base);
void ze_unimport(void *context, void *base, size_t bytes);
