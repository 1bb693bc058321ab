/* Opens an interpreter, and provides what a program needs before it starts. */
#include "base/report.h"
#include "interpreter/interpreter.h"

#define WINDOWS_OF_ALL_PEERS ((size_t)32 << 20)
#define SMALLEST_WINDOW ((size_t)1 << 20)

_Static_assert((int)BUFFER_SRC == BASE_SRC && (int)BUFFER_DST == BASE_DST, "both index alike");
_Static_assert(MAX_ROUTES <= 8, "program_memory_t has a bit for each");

tutti_status_t interpreter_open(interpreter_t *interpreter, const memory_params_t *params,
                                int windowed)
{
    *interpreter = (interpreter_t){.routes = params->routes->routes, .awaited = -1};
    TRY(memory_manager_create(params, &interpreter->memory));

    const device_context_t *host = &interpreter->memory->contexts.host;
    interpreter->mc = host->mc;
    interpreter->ec = host->ec;
    interpreter->mc_context = host->mc_context;
    interpreter->ec_context = host->ec_context;
    if (windowed == 0)
        return TUTTI_OK;
    interpreter->window_bytes =
        MAX(WINDOWS_OF_ALL_PEERS / (size_t)MAX(windowed - 1, 1), SMALLEST_WINDOW);
    interpreter->windows = calloc((size_t)windowed, sizeof *interpreter->windows);
    return interpreter->windows ? TUTTI_OK : out_of_memory();
}

void interpreter_close(interpreter_t *interpreter)
{
    memory_manager_destroy(interpreter->memory);
    free(interpreter->windows);
    free(interpreter->user_scratch);
    free(interpreter->bases.items);
    free(interpreter->inputs.items);
    free(interpreter->transfers.items);
    *interpreter = (interpreter_t){0};
}

program_memory_t interpreter_memory_of(const interpreter_t *interpreter,
                                       const buffer_attributes_t *attributes)
{
    const device_context_t *device = attributes->device;

    if (!device)
        return (program_memory_t){0};

    program_memory_t memory = {(uint8_t)attributes->memory, .queued = device->attached};
    for (int base = BASE_SRC; base <= BASE_DST; base++) {
        if (!attributes_on_device(attributes, base))
            continue;
        memory.on_device |= 1 << base;
        if (memory.queued && attributes->allocations[base].exportable && device->mc->export_memory)
            memory.mappable |= 1 << base;
    }
    for (int route = 0; route < MAX_ROUTES; route++)
        memory.reached_by |= (interpreter->routes[route].memories >> memory.type & 1) << route;
    return memory;
}

/* A zero-copy reduction's scratch is memory that peers can map. A call that only moves data has not
 * shown by a vote that the program uses such memory, and must not fail for the lack of it. */
static workspace_kind_t scratch_of(const program_t *program)
{
    return program->memory.type == 0 && program->memory.mappable && program->widest_fold > 0
               ? WORKSPACE_SHARED
               : WORKSPACE_SCRATCH;
}

static tutti_status_t provide_memory(interpreter_t *interpreter, const program_t *program,
                                     const buffer_attributes_t *attributes)
{
    memory_manager_t *memory = interpreter->memory;
    device_context_t *device = interpreter->device;
    bool lends_own = device->attached || program->memory.mappable;

    for (int base = BASE_SRC; base <= BASE_DST; base++)
        interpreter->mappable[base] =
            program->memory.mappable >> base & 1 ? &attributes->allocations[base] : NULL;
    interpreter->mappable[BASE_SCRATCH] =
        lends_own ? &device->workspaces[scratch_of(program)].allocation : NULL;
    interpreter->mappable[BASE_BOUNCE] =
        lends_own ? &device->workspaces[WORKSPACE_BOUNCE].allocation : NULL;
    interpreter->uses_memory = true;
    interpreter->stopped_for = -1;
    TRY(memory_manager_begin(memory, device));
    TRY(device_workspace(device, WORKSPACE_BOUNCE, program->bounce_bytes,
                         &interpreter->bases.items[BASE_BOUNCE]));
    return program->staged_entries == 0 ? TUTTI_OK
                                        : banks_begin(&memory->banks, device, program->staged_bytes,
                                                      program->staged_entries);
}

static tutti_status_t provide(interpreter_t *interpreter, const program_t *program,
                              const buffer_attributes_t *attributes, char **scratch)
{
    memory_manager_t *memory = interpreter->memory;
    device_context_t *host = &memory->contexts.host;
    size_t transfers = (size_t)program->transfers * (interpreter->windows ? 2 : 1);

    if (!array_reserve(&interpreter->bases, (size_t)program->bases) ||
        !array_reserve(&interpreter->inputs, (size_t)program->widest_fold) ||
        !array_reserve(&interpreter->transfers, transfers) ||
        (program->by_reference && (!array_reserve(&memory->exporter.lent, (size_t)program->lends) ||
                                   !array_reserve(&memory->importer.held, (size_t)program->bases))))
        return out_of_memory();
    interpreter->device = program->memory.queued ? attributes->device : host;
    if (program->compression.format && !interpreter->device->ec->fold_compressed)
        return tutti_fail(TUTTI_ERR_CONFIG,
                          "TUTTI_COMPRESS is set, and ec/%s cannot compress; unset it, or choose "
                          "another executor with TUTTI_ECS",
                          interpreter->device->ec->component.name);
    TRY(device_workspace(interpreter->device, scratch_of(program), program_scratch_bytes(program),
                         scratch));
    interpreter->host_scratch = host->workspaces[WORKSPACE_SCRATCH].memory;
    return TUTTI_OK;
}

tutti_status_t interpreter_reserve(interpreter_t *interpreter, const program_t *program,
                                   const buffer_attributes_t *attributes)
{
    return provide(interpreter, program, attributes, &(char *){NULL});
}

tutti_status_t interpreter_start(interpreter_t *interpreter, const program_t *program,
                                 tutti_kernel_fn kernel, const operands_t *operands,
                                 const buffer_attributes_t *attributes)
{
    char *scratch;

    TRY(provide(interpreter, program, attributes, &scratch));
    interpreter_restart(interpreter, program, kernel, operands);
    interpreter->scratch = interpreter->bases.items[BASE_SCRATCH] = scratch;
    return program_is_plain(program) ? TUTTI_OK : provide_memory(interpreter, program, attributes);
}
