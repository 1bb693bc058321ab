/* Runs the executors' kernels on the host, with their addresses turned into the host's. */
#include "folds.h"

#include "../../../components/ec/device/kernels.h"
#include "internal.h"

#include <stdlib.h>
#include <string.h>

#define POINTER(address) ((const void *)(uintptr_t)(address))
#define ENTRY(name) {#name, name},

static const struct {
    const char *name;
    void (*run)(const fold_arguments_t *arguments, uint64_t thread, uint64_t threads);
} kernels[KERNEL_COUNT] = {EACH_KERNEL(ENTRY)};

typedef struct {
    device_kernel_t kernel;
    int device;
    uint64_t threads;
    fold_arguments_t fold;
} launch_t;

static void run_on_host(device_kernel_t kernel, const fold_arguments_t *fold, uint64_t threads)
{
    for (uint64_t thread = threads; thread-- > 0;)
        kernels[kernel].run(fold, thread, threads);
}

void (*sim_fold_runner)(device_kernel_t, const fold_arguments_t *, uint64_t) = run_on_host;

int sim_find_kernel(const char *name)
{
    for (int i = 0; i < KERNEL_COUNT; i++)
        if (strcmp(kernels[i].name, name) == 0)
            return i;
    return -1;
}

/* Of an input, or with -1 of the output. */
static size_t bytes_of(const launch_t *launch, int input)
{
    const fold_arguments_t *fold = &launch->fold;
    int format = input < 0 ? fold->output_format : INPUT_FORMAT(fold, input);

    if (launch->kernel != KERNEL_fold_compressed || format == fold->uncompressed_format)
        return fold->bytes;
    return ((fold->bytes - 1) / GROUP_BYTES(fold->uncompressed_format) + 1) * GROUP_BYTES(format);
}

/* The members that are addresses of memory which the kernel touches, and how much of it. */
static int find_addresses(launch_t *launch, uint64_t **members, sim_range_t *ranges)
{
    fold_arguments_t *fold = &launch->fold;
    bool folds = launch->kernel != KERNEL_list_inputs;
    size_t bytes[DIRECT_INPUTS + 2], list_bytes = fold->input_count * sizeof(uint64_t);
    int count = 1;

    members[0] = &fold->output;
    bytes[0] = folds ? bytes_of(launch, -1) : list_bytes;
    if (folds && fold->second_output) {
        members[count] = &fold->second_output;
        bytes[count++] = fold->bytes;
    }
    if (folds && fold->input_count > DIRECT_INPUTS) {
        members[count] = &fold->list;
        bytes[count++] = list_bytes;
    }
    for (int i = 0; folds && fold->input_count <= DIRECT_INPUTS && i < fold->input_count; i++) {
        members[count] = &fold->inputs[i];
        bytes[count++] = bytes_of(launch, i);
    }
    for (int i = 0; i < count; i++)
        ranges[i] = (sim_range_t){POINTER(*members[i]), bytes[i]};
    return count;
}

static void run(void *arguments, void *const *addresses)
{
    launch_t *launch = arguments;
    fold_arguments_t *fold = &launch->fold;
    uint64_t *members[DIRECT_INPUTS + 2], *list = NULL;
    int count = find_addresses(launch, members, (sim_range_t[DIRECT_INPUTS + 2]){{0}});

    for (int i = 0; i < count; i++)
        *members[i] = (uintptr_t)addresses[i];
    /* Earlier work wrote the list, so only now is it known what the inputs are. */
    if (fold->input_count > DIRECT_INPUTS) {
        list = sim_zeroed(fold->input_count * sizeof *list);
        memcpy(list, POINTER(fold->list), fold->input_count * sizeof *list);
        for (int i = 0; i < fold->input_count; i++)
            list[i] = (uintptr_t)sim_touch(launch->device, POINTER(list[i]), bytes_of(launch, i));
        fold->list = (uintptr_t)list;
    }
    sim_fold_runner(launch->kernel, fold, launch->threads);
    free(list);
}

void sim_launch_fold(sim_queue_t *queue, device_kernel_t kernel, const fold_arguments_t *arguments,
                     uint64_t threads)
{
    launch_t launch = {kernel, sim_queue_device(queue), threads, *arguments};
    sim_range_t ranges[DIRECT_INPUTS + 2];
    int count = find_addresses(&launch, (uint64_t * [DIRECT_INPUTS + 2]){0}, ranges);

    sim_launch(queue, run, &launch, sizeof launch, ranges, count);
}
