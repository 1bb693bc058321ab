/* The checker's memory components and executors. */
#include "check/mock_memory.h"

#include "base/report.h"

/* ---- The work itself ---- */

static element_t with_rounding(element_t element, uint64_t hash)
{
    return (element & ~ROUNDING_MASK) | (hash & ROUNDING_MASK);
}

static element_t start_sum(element_t first, int divisor)
{
    return element_of(symbol_of_fold(divisor > 1), first & POSITION_MASK);
}

static element_t add_to_sum(element_t sum, element_t element)
{
    element_t joined =
        element_of(symbol_join(element_symbol(sum), element_symbol(element)), sum & POSITION_MASK);

    if ((sum ^ element) & POSITION_MASK)
        return GARBAGE;
    return with_rounding(joined, 3 * (sum & ROUNDING_MASK) + (element & ROUNDING_MASK));
}

static element_t fold_element(const tutti_fold_t *fold, size_t at)
{
    element_t sum = start_sum(((const element_t *)fold->inputs[0])[at], fold->divisor);

    for (int input = 0; input < fold->input_count; input++)
        sum = add_to_sum(sum, ((const element_t *)fold->inputs[input])[at]);
    return sum;
}

static void run_fold(const tutti_fold_t *fold)
{
    for (size_t at = 0; at < fold->bytes / sizeof(element_t); at++)
        ((element_t *)fold->output)[at] = fold_element(fold, at);
    if (fold->second_output)
        memmove(fold->second_output, fold->output, fold->bytes);
}

static element_t read_group(const tutti_compressed_fold_t *fold, int input, size_t group,
                            bool whole)
{
    const element_t *elements = fold->inputs[input];

    if (input != fold->uncompressed_input)
        return elements[group];
    elements += group * MOCK_GROUP_ELEMENTS;
    return !whole || elements[1] == elements[0] + 1 ? elements[0] : GARBAGE;
}

/* A conversion is no fold of the plan's. */
static void run_compressed_fold(const tutti_compressed_fold_t *fold)
{
    size_t count = fold->bytes / sizeof(element_t);
    bool converts = fold->input_count == 1 && fold->divisor <= 1 &&
                    (fold->uncompressed_input == 0 || !fold->compresses_output);
    element_t *output = fold->output;

    for (size_t at = 0; at < count; at += MOCK_GROUP_ELEMENTS) {
        size_t group = at / MOCK_GROUP_ELEMENTS;
        bool whole = at + 1 < count;
        element_t first = read_group(fold, 0, group, whole);
        element_t sum = converts ? first : start_sum(first, fold->divisor);

        for (int input = 0; !converts && input < fold->input_count; input++)
            sum = add_to_sum(sum, read_group(fold, input, group, whole));
        if (fold->compresses_output)
            output[group] = with_rounding(sum, hash_mix(sum >> POSITION_BITS, 0));
        for (size_t i = 0; !fold->compresses_output && i <= whole; i++)
            output[at + i] = sum + i;
    }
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

static tutti_status_t check_compressed_fold(const tutti_compressed_fold_t *fold, bool on_device)
{
    for (int i = 0; i < fold->input_count; i++) {
        TRY(check_reach(fold->inputs[i], on_device));
        if (fold->inputs[i] == fold->output &&
            (i == fold->uncompressed_input) == fold->compresses_output)
            return tutti_fail(TUTTI_ERR_INVALID, "a fold's output is an input of the other form");
    }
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

static tutti_status_t fold_compressed_on_host(void *context, const tutti_compressed_fold_t *fold)
{
    (void)context;
    TRY(check_compressed_fold(fold, false));
    run_compressed_fold(fold);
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
    queued_work_t copy = {{.bytes = bytes, .output = host_address(to)}, .from = host_address(from)};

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

static tutti_status_t queue_on_inputs(mock_memory_t *memory, queued_work_t work,
                                      const void *const *inputs, int count)
{
    work.first_input = memory->inputs.count;
    for (int i = 0; i < count; i++)
        if (!array_push(&memory->inputs, host_address(inputs[i])))
            return out_of_memory();
    return array_push(&memory->queue, work) ? TUTTI_OK : out_of_memory();
}

static tutti_status_t queue_compressed_fold(void *context, const tutti_compressed_fold_t *fold)
{
    queued_work_t work = {.compressed = *fold};

    TRY(check_compressed_fold(fold, true));
    work.compressed.output = host_address(fold->output);
    return queue_on_inputs(context, work, fold->inputs, fold->input_count);
}

static tutti_status_t queue_fold(void *context, const tutti_fold_t *fold)
{
    queued_work_t work = {.fold = *fold};

    TRY(check_fold(fold, true));
    work.fold.output = host_address(fold->output);
    work.fold.second_output = host_address(fold->second_output);
    return queue_on_inputs(context, work, fold->inputs, fold->input_count);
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
        } else if (work->compressed.output) {
            work->compressed.inputs = memory->inputs.items + work->first_input;
            run_compressed_fold(&work->compressed);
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

static const tutti_ec_t ecs[] = {{EC(TUTTI_MEMORY_HOST), .kernel = find_host_kernel,
                                  .copy = copy_on_host, .fold_compressed = fold_compressed_on_host},
                                 {EC(MOCK_DEVICE_MEMORY), .kernel = find_device_kernel,
                                  .copy = queue_ec_copy, .attach = attach_ec,
                                  .fold_compressed = queue_compressed_fold}};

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
