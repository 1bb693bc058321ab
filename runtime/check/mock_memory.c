/* The checker's memory components and executors. */
#include "check/mock_memory.h"

#include "base/report.h"

/* ---- The work itself ---- */

static element_t fold_element(const tutti_fold_t *fold, size_t at)
{
    const element_t position_mask = element_of(1, 0) - 1;
    element_t position = ((const element_t *)fold->inputs[0])[at] & position_mask;
    symbol_t symbol = symbol_of_fold(fold->divisor > 1);

    for (int input = 0; input < fold->input_count; input++) {
        element_t element = ((const element_t *)fold->inputs[input])[at];

        if ((element & position_mask) != position)
            return GARBAGE;
        symbol = symbol_join(symbol, element_symbol(element));
    }
    return element_of(symbol, position);
}

static void run_fold(const tutti_fold_t *fold)
{
    for (size_t at = 0; at < fold->bytes / sizeof(element_t); at++)
        ((element_t *)fold->output)[at] = fold_element(fold, at);
    if (fold->second_output)
        memmove(fold->second_output, fold->output, fold->bytes);
}

static tutti_status_t check_reach(const void *address, bool on_device)
{
    if (is_device_address(address) == on_device)
        return TUTTI_OK;
    return tutti_fail(TUTTI_ERR_INVALID, on_device ? "a device's EC is given host memory"
                                                   : "the host is given device memory");
}

static tutti_status_t check_fold(const tutti_fold_t *fold, bool on_device)
{
    for (int i = 0; i < fold->input_count; i++) {
        TRY(check_reach(fold->inputs[i], on_device));
        if (fold->inputs[i] != fold->output && overlap(fold->inputs[i], fold->output, fold->bytes))
            return tutti_fail(TUTTI_ERR_INVALID, "a fold's output overlaps part of an input");
    }
    if (fold->second_output)
        TRY(check_reach(fold->second_output, on_device));
    return check_reach(fold->output, on_device);
}

static tutti_status_t check_copy(const void *to, const void *from, size_t bytes)
{
    return overlap(to, from, bytes) ? tutti_fail(TUTTI_ERR_INVALID, "a copy overlaps its source")
                                    : TUTTI_OK;
}

/* ---- The host ---- */

static tutti_status_t open_context(const void *memory, void **context)
{
    *context = (void *)memory;
    return TUTTI_OK;
}

static void close_context(void *context)
{
    (void)context;
}

static tutti_status_t allocate_shared(size_t bytes, void **memory)
{
    if (!(*memory = malloc(bytes)))
        return out_of_memory();
    poison(*memory, bytes);
    return TUTTI_OK;
}

static tutti_status_t allocate_on_host(void *context, size_t bytes, void **memory)
{
    (void)context;
    return allocate_shared(bytes, memory);
}

static void release(void *context, void *memory)
{
    (void)context;
    free(host_address(memory));
}

static tutti_status_t copy_on_host(void *context, void *to, const void *from, size_t bytes,
                                   unsigned hints)
{
    (void)context;
    (void)hints;
    TRY(check_reach(to, false) ?: check_reach(from, false) ?: check_copy(to, from, bytes));
    memcpy(to, from, bytes);
    return TUTTI_OK;
}

static tutti_status_t fold_on_host(void *context, const tutti_fold_t *fold)
{
    (void)context;
    TRY(check_fold(fold, false));
    run_fold(fold);
    return TUTTI_OK;
}

/* Votes are the only data that are no symbols. */
static tutti_status_t fold_votes(void *context, const tutti_fold_t *fold)
{
    uint8_t all = UINT8_MAX;

    (void)context;
    for (int i = 0; i < fold->input_count; i++)
        all &= *(const uint8_t *)fold->inputs[i];
    *(uint8_t *)fold->output = all;
    return TUTTI_OK;
}

static tutti_kernel_fn find_host_kernel(void *context, tutti_dtype_t dtype, tutti_op_t op)
{
    (void)context;
    (void)dtype;
    return op == TUTTI_BAND ? fold_votes : fold_on_host;
}

/* ---- Sharing. A mapping has the owner's addresses. ---- */

/* Outside the caller's buffers, only the start of a workspace is ever asked about. */
static tutti_status_t classify_on_host(void *context, const void *pointer,
                                       tutti_allocation_t *allocation)
{
    const tutti_allocation_t *buffers = &((const mock_memory_t *)context)->buffers;

    if ((uintptr_t)pointer - (uintptr_t)buffers->base < buffers->bytes)
        *allocation = *buffers;
    else
        *allocation = (tutti_allocation_t){.base = (void *)pointer, .bytes = 1, .exportable = true};
    allocation->id = (uintptr_t)allocation->base;
    return TUTTI_OK;
}

static tutti_status_t classify_on_device(void *context, const void *pointer,
                                         tutti_allocation_t *allocation)
{
    if (is_device_address(pointer)) {
        classify_on_host(context, host_address(pointer), allocation);
        allocation->residence = TUTTI_RESIDENCE_DEVICE;
        allocation->base = device_address(allocation->base);
    }
    return TUTTI_OK;
}

static tutti_status_t export_memory(void *context, const tutti_allocation_t *allocation,
                                    tutti_ipc_handle_t *handle)
{
    if (!allocation->exportable)
        return tutti_fail(TUTTI_ERR_INVALID, "memory is exported that cannot be");
    if (((const mock_memory_t *)context)->refuses_exports)
        return tutti_fail(TUTTI_ERR_UNSUPPORTED, "the checker's mock refuses to export it");
    memcpy(handle->bytes, &allocation->base, sizeof allocation->base);
    return TUTTI_OK;
}

static tutti_status_t import_memory(void *context, const tutti_ipc_handle_t *handle, size_t bytes,
                                    void **base)
{
    (void)bytes;
    if (((const mock_memory_t *)context)->refuses_imports)
        return tutti_fail(TUTTI_ERR_UNSUPPORTED, "the checker's mock refuses to import it");
    memcpy(base, handle->bytes, sizeof *base);
    return TUTTI_OK;
}

static void unimport_memory(void *context, void *base, size_t bytes)
{
    (void)context;
    (void)base;
    (void)bytes;
}

static bool is_secluded(const void *start, size_t bytes)
{
    (void)start;
    (void)bytes;
    return false;
}

/* ---- The device ---- */

static tutti_status_t attach_mc(void *context, tutti_device_t *device)
{
    device->queue = context;
    return TUTTI_OK;
}

static tutti_status_t attach_ec(void *context, const tutti_device_t *device)
{
    (void)context;
    (void)device;
    return TUTTI_OK;
}

static tutti_status_t allocate_on_device(void *context, size_t bytes, void **memory)
{
    TRY(allocate_on_host(context, bytes, memory));
    *memory = device_address(*memory);
    return TUTTI_OK;
}

static tutti_status_t queue_copy(void *context, void *to, const void *from, size_t bytes,
                                 unsigned hints)
{
    mock_memory_t *memory = context;
    queued_work_t copy = {{.bytes = bytes, .output = host_address(to)}, host_address(from), 0};

    (void)hints;
    TRY(check_copy(copy.fold.output, copy.from, bytes));
    return array_push(&memory->queue, copy) ? TUTTI_OK : out_of_memory();
}

static tutti_status_t queue_ec_copy(void *context, void *to, const void *from, size_t bytes,
                                    unsigned hints)
{
    TRY(check_reach(to, true) ?: check_reach(from, true));
    return queue_copy(context, to, from, bytes, hints);
}

static tutti_status_t queue_fold(void *context, const tutti_fold_t *fold)
{
    mock_memory_t *memory = context;
    queued_work_t work = {*fold, NULL, memory->inputs.count};

    TRY(check_fold(fold, true));
    work.fold.output = host_address(fold->output);
    work.fold.second_output = host_address(fold->second_output);
    for (int i = 0; i < fold->input_count; i++)
        if (!array_push(&memory->inputs, host_address(fold->inputs[i])))
            return out_of_memory();
    return array_push(&memory->queue, work) ? TUTTI_OK : out_of_memory();
}

static tutti_kernel_fn find_device_kernel(void *context, tutti_dtype_t dtype, tutti_op_t op)
{
    (void)context;
    (void)dtype;
    (void)op;
    return queue_fold;
}

/* A mark is one more than the count of the work before it. */
static tutti_status_t mark(void *context, void *stream, void **made)
{
    (void)stream;
    *made = (void *)(((const mock_memory_t *)context)->queue.count + 1);
    return TUTTI_OK;
}

static tutti_status_t passed(void *context, void *made)
{
    mock_memory_t *memory = context;
    size_t before = (size_t)made - 1;

    if (memory->ran >= before)
        return TUTTI_OK;
    if (memory->awaited == 0 || before < memory->awaited)
        memory->awaited = before;
    return TUTTI_IN_PROGRESS;
}

static void unmark(void *context, void *made)
{
    (void)context;
    (void)made;
}

void mock_memory_run_queue(mock_memory_t *memory)
{
    for (; memory->ran < memory->awaited; memory->ran++) {
        queued_work_t *work = &memory->queue.items[memory->ran];

        if (work->from) {
            memcpy(work->fold.output, work->from, work->fold.bytes);
        } else {
            work->fold.inputs = memory->inputs.items + work->first_input;
            run_fold(&work->fold);
        }
    }
    memory->awaited = 0;
}

/* ---- The components ---- */

#define MC(type, classifier)                                                                       \
    .component.name = "mock", .memory = (type), .open = open_context, .close = close_context,      \
    .release = release, .classify = (classifier), .export_memory = export_memory,                  \
    .import_memory = import_memory, .unimport_memory = unimport_memory
#define EC(type)                                                                                   \
    .component.name = "mock", .memory = (type), .open = open_context, .close = close_context

static const tutti_mc_t mcs[] = {
    {MC(TUTTI_MEMORY_HOST, classify_on_host), .allocate = allocate_on_host, .copy = copy_on_host,
     .shared = {.allocate = allocate_shared, .release = free, .is_secluded = is_secluded}},
    {MC(MOCK_DEVICE_MEMORY, classify_on_device), .allocate = allocate_on_device, .copy = queue_copy,
     .device = {.attach = attach_mc,
                .allocate_pinned = allocate_on_host,
                .mark = mark,
                .passed = passed,
                .unmark = unmark}}};

static const tutti_ec_t ecs[] = {
    {EC(TUTTI_MEMORY_HOST), .kernel = find_host_kernel, .copy = copy_on_host},
    {EC(MOCK_DEVICE_MEMORY), .kernel = find_device_kernel, .copy = queue_ec_copy,
     .attach = attach_ec}};

tutti_status_t mock_memory_find(void *memory, tutti_kind_t kind, tutti_memory_t type,
                                const void **descriptor, const void **settings)
{
    bool device = type != TUTTI_MEMORY_HOST;

    *descriptor = kind == TUTTI_KIND_MC ? (const void *)&mcs[device] : &ecs[device];
    *settings = memory;
    return TUTTI_OK;
}

void mock_memory_free(mock_memory_t *memory)
{
    free(memory->queue.items);
    free(memory->inputs.items);
}
