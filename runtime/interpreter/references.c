/* The form of a lent message is all that is settled while a program runs: it is the bytes, a
 * reference to them, or word that they have been written back. */
#include "interpreter/references.h"

#include "base/report.h"
#include "interpreter/fields.h"
#include "memory/host_copy.h"
#include "memory/waiting.h"

static tutti_status_t publish_empty(interpreter_t *interpreter, const op_t *op, uint64_t form)
{
    const route_t *route = &interpreter->routes[op->route];
    const tutti_tl_lending_t *lending = &route->tl->lending;

    if (!lending->reserve(route->context, readers_of(interpreter, op), op->count, 0))
        return awaiting(&interpreter->awaited, lending->creditor(route->context),
                        TUTTI_IN_PROGRESS);
    lending->publish(route->context, tag_of(interpreter, op) | form);
    return TUTTI_OK;
}

tutti_status_t reference_lend(interpreter_t *interpreter, const op_t *op, size_t bytes)
{
    write_back_t *write_back = &interpreter->memory->write_back;
    const int *readers = readers_of(interpreter, op);

    if (bytes == 0)
        return publish_empty(interpreter, op, 0);

    char *start = locate(interpreter, op->from);
    if (write_back_has_targets(write_back, readers, op->count)) {
        TRY(write_back_fill(write_back, readers, op->count, start, bytes));
        TRY(publish_empty(interpreter, op, WRITTEN_BACK_TAG));
        write_back_drop_targets(write_back, readers, op->count);
        return TUTTI_OK;
    }

    const tutti_allocation_t *allocation = interpreter->mappable[op->from.base];
    write_back_drop_targets(write_back, readers, op->count);
    if (op->flags & OP_WRITABLE)
        write_back_expose(write_back, start, bytes, interpreter->pass);
    if (allocation && allocation->exportable && !interpreter->device->attached)
        TRY(write_back_check_mapped(write_back, start, bytes));
    return exporter_lend(&interpreter->memory->exporter,
                         &(lent_buffer_t){&interpreter->routes[op->route], readers, op->count,
                                          start, bytes, tag_of(interpreter, op), allocation},
                         op->flags & OP_WRITABLE, &interpreter->awaited);
}

tutti_status_t reference_peek(interpreter_t *interpreter, const op_t *op, size_t bytes,
                              uint64_t tag)
{
    memory_manager_t *memory = interpreter->memory;
    char **message = &interpreter->bases.items[op->to.base];
    uint64_t wanted = tag_of(interpreter, op);
    reference_t reference;

    if (tag == (wanted | WRITTEN_BACK_TAG) && (op->flags & OP_WRITTEN_TO)) {
        *message = locate(interpreter, op->from);
        return write_back_check_mapped(&memory->write_back, *message, bytes);
    }
    if (tag != (wanted | REFERENCE_TAG))
        return TUTTI_ERR_MISMATCH;
    if (!interpreter->uses_memory) {
        interpreter->uses_memory = true;
        TRY(memory_manager_begin(memory, &memory->contexts.host));
    }
    memcpy(&reference, *message, sizeof reference);
    TRY(importer_follow(&memory->importer, op->peer, &reference, bytes, wanted,
                        op->flags & OP_READ_TO ? locate(interpreter, op->from) : NULL, message));
    if (!reference.writable || !importer_find(&memory->importer, op->peer)->mapped)
        return TUTTI_OK;
    return write_back_set_target(&memory->write_back, op->peer, *message);
}

tutti_status_t reference_upload(interpreter_t *interpreter, const op_t *op, size_t bytes)
{
    const held_message_t *held = importer_find(&interpreter->memory->importer, op->peer);
    char **message = &interpreter->bases.items[op->to.base], *workspace;

    if (bytes == 0 || (held && held->mapped))
        return TUTTI_OK;
    TRY(device_workspace(interpreter->device, WORKSPACE_UPLOAD, interpreter->program->upload_bytes,
                         &workspace));
    TRY(host_copy_any(interpreter->device, workspace + op->from.offset, TUTTI_RESIDENCE_DEVICE,
                      *message, TUTTI_RESIDENCE_HOST, bytes));
    *message = workspace + op->from.offset;
    return TUTTI_OK;
}
