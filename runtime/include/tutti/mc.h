/* A memory component (MC) classifies, allocates, copies, exports and imports one type of memory. */
#ifndef TUTTI_MC_H
#define TUTTI_MC_H

#include <tutti/component.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The call's output outgrows the caches, and this copy's part of it will not be read again soon. */
#define TUTTI_COPY_STREAMING 0x1U

/* The two ranges do not overlap, and may have any alignment. A host component's copy is over when
 * it returns. A device component's joins its queue, and either range may be any host memory. */
typedef tutti_status_t (*tutti_copy_fn)(void *context, void *to, const void *from, size_t bytes,
                                        unsigned hints);

/* The copy within host memory, for any component to use in place of memcpy, which is many times
 * slower at some distances. It ignores `context`, and cannot fail. */
tutti_status_t tutti_copy_host(void *context, void *to, const void *from, size_t bytes,
                               unsigned hints);

/* For an MC that must not load its driver until the program has. It starts zeroed. */
typedef struct {
    uint64_t loads;
    unsigned found; /* bit i: a library whose file name starts with names[i] has been loaded */
} tutti_library_watch_t;

/* Brings `found` up to date, from any thread. False: the process has loaded nothing since the last
 * call, which is cheap to find out. A name may be NULL. */
bool tutti_watch_libraries(tutti_library_watch_t *watch, const char *const *names, int count);

typedef enum {
    TUTTI_RESIDENCE_HOST,   /* ordinary memory, or a pointer that the component does not know */
    TUTTI_RESIDENCE_PINNED, /* host memory that its devices reach directly */
    TUTTI_RESIDENCE_MANAGED,
    TUTTI_RESIDENCE_DEVICE
} tutti_residence_t;

/* The allocation that a pointer lies in. It arrives zeroed, and stays so for unknown pointers. */
typedef struct {
    tutti_residence_t residence;
    int device; /* -1 where the memory belongs to none in particular */
    void *base;
    size_t bytes;
    uint64_t id; /* no other allocation of this component has had it in this process */
    bool exportable;
} tutti_allocation_t;

/* What another process of the host needs to map an allocation. */
typedef struct {
    unsigned char bytes[124];
    int descriptor; /* or -1; the runtime carries it across, and closes it at both ends */
} tutti_ipc_handle_t;

/* A device as the vendor's API knows it. The handles stay the MC's. */
typedef struct {
    int ordinal;
    void *context, *device;
    void *queue; /* its work runs in order, and waits for no other queue */
} tutti_device_t;

#define TUTTI_PCI_ADDRESS_BYTES 32

/* What an MC of device memory adds. A driver's failure carries the driver's own name for it. These,
 * and the MC's other operations, run on any thread, and leave its current context as it was. */
typedef struct {
    /* Starts the driver. TUTTI_ERR_UNSUPPORTED says why there is no driver or no device. */
    tutti_status_t (*count)(void *context, int *devices);
    /* Starts the driver, and binds the context to a device, once. The caller sets `ordinal`, and
     * `context` to the user's own or NULL; this fills in the rest. Only close, count and classify
     * may come before it. A device that does not exist is TUTTI_ERR_INVALID. */
    tutti_status_t (*attach)(void *context, tutti_device_t *device);
    /* Lets the queue use memory of another device, or gives TUTTI_ERR_UNSUPPORTED. */
    tutti_status_t (*reach)(void *context, int ordinal);

    /* Pinned host memory, which `release` takes back too. */
    tutti_status_t (*allocate_pinned)(void *context, size_t bytes, void **memory);

    /* Marks the work that is now on `stream`: the caller's, as in tutti_call_t, or the queue. */
    tutti_status_t (*mark)(void *context, void *stream, void **mark);
    /* TUTTI_IN_PROGRESS until that work is over. It never blocks. */
    tutti_status_t (*passed)(void *context, void *mark);
    /* Keeps it for a later `mark`, whether or not it has passed. */
    void (*unmark)(void *context, void *mark);

    /* Optional, and it may come before `attach`. Starts the driver, and writes a device's PCI
     * address as sysfs has it, "0000:3b:00.0", by which a rank gets the nearest RDMA port. */
    tutti_status_t (*locate)(void *context, int ordinal, char address[TUTTI_PCI_ADDRESS_BYTES]);

    /* Optional, for virtual memory. It is asked about device memory that is not exportable, or that
     * ends before `bytes`. It makes `allocation` end where the mappings from `start` on do, or once
     * they cover `bytes`. TUTTI_ERR_UNSUPPORTED: the queue has no access to one of them. */
    tutti_status_t (*span)(void *context, const void *start, size_t bytes,
                           tutti_allocation_t *allocation);
} tutti_mc_device_t;

/* What an MC of device memory adds to serve TUTTI_STREAM_ORDERED: work on the caller's stream, or
 * on the queue. None of it waits for the device, unless the stream is full. Flags are pinned
 * memory. */
typedef struct {
    /* Comes before other work on a stream, and first for the queue. `capture` is 0, or the id of
     * the capture that the stream is in. TUTTI_ERR_INVALID or TUTTI_ERR_UNSUPPORTED: the stream
     * cannot take such work. */
    tutti_status_t (*examine)(void *context, void *stream, uint64_t *capture);
    /* Of a stream in a capture. `release` is called once, on any thread: when the graph and all
     * that was made of it are gone and have stopped running, or soon if this fails. */
    tutti_status_t (*retain)(void *context, void *stream, void (*release)(void *), void *argument);

    /* Between device and pinned memory. */
    tutti_status_t (*copy)(void *context, void *stream, void *to, const void *from, size_t bytes);
    tutti_status_t (*write_flag)(void *context, void *stream, uint32_t *flag, uint32_t value);
    /* The stream waits until that is positive. */
    tutti_status_t (*await_flag)(void *context, void *stream, const int64_t *flag);

    /* As `mark`, but one that is not NULL is moved. `external` is only for a stream in a capture,
     * and makes each launch of the graph do it. Otherwise it only orders the graph's own nodes. */
    tutti_status_t (*move_mark)(void *context, void *stream, void **mark, bool external);
    tutti_status_t (*await_mark)(void *context, void *stream, void *mark, bool external);
} tutti_mc_stream_t;

/* What an MC of host memory adds to serve tutti_mem_alloc. It classifies and exports these
 * allocations, which belong to no context. Any thread may call at any time. */
typedef struct {
    /* Zeroed, and aligned to a page. `bytes` is not 0. */
    tutti_status_t (*allocate)(size_t bytes, void **memory);
    void (*release)(void *memory);
    /* Takes a range, and perhaps more, out of the reach of importers for good. It keeps its bytes.
     */
    tutti_status_t (*seclude)(void *start, size_t bytes);
    bool (*is_secluded)(const void *start, size_t bytes); /* any of it */
} tutti_mc_shared_t;

typedef struct {
    tutti_component_t component;
    tutti_memory_t memory;

    /* A context is used by one thread at a time, and `settings` outlives it. Opening one neither
     * loads nor starts a driver. A queue is idle when its context is closed. */
    tutti_status_t (*open)(const void *settings, void **context);
    void (*close)(void *context);

    /* Aligned to 64 bytes at least. No queued work uses what is released. */
    tutti_status_t (*allocate)(void *context, size_t bytes, void **memory);
    void (*release)(void *context, void *memory);
    tutti_copy_fn copy;

    /* Host memory is what no component knows, so only an MC of devices or shared memory needs this.
     * It does no device work, and knows no pointer until the program has loaded and started the
     * driver. */
    tutti_status_t (*classify)(void *context, const void *pointer, tutti_allocation_t *allocation);

    /* All three or none. A mapping is of the whole allocation, and may outlive it. Export and
     * import give TUTTI_ERR_UNSUPPORTED where nothing is wrong but that the memory is out of the
     * peer's reach, and the bytes then take another way, as a device's do after any failure.
     * Contexts on one device share their mappings, so unimport may be given another's, and may come
     * while its own context is in use. */
    tutti_status_t (*export_memory)(void *context, const tutti_allocation_t *allocation,
                                    tutti_ipc_handle_t *handle);
    tutti_status_t (*import_memory)(void *context, const tutti_ipc_handle_t *handle, size_t bytes,
                                    void **base);
    void (*unimport_memory)(void *context, void *base, size_t bytes);

    tutti_mc_device_t device; /* unless `memory` is TUTTI_MEMORY_HOST */
    tutti_mc_shared_t shared; /* all or none */
    tutti_mc_stream_t stream; /* likewise */
} tutti_mc_t;

#ifdef __cplusplus
}
#endif

#endif
