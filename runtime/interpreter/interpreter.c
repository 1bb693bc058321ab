/* The loop that every collective runs in. It keeps its place, so a call can stop wherever it has to
 * wait, and go on from there. */
#include "interpreter/interpreter.h"

#include <sys/param.h>

#include "base/report.h"

#define WINDOWS_OF_ALL_PEERS ((size_t)32 << 20)
#define SMALLEST_WINDOW ((size_t)1 << 20)

enum { MESSAGES_IN_WINDOW = 1024 };

tutti_status_t interpreter_open_windows(interpreter_t *interpreter, int ranks)
{
    interpreter->window_bytes =
        MAX(WINDOWS_OF_ALL_PEERS / (size_t)MAX(ranks - 1, 1), SMALLEST_WINDOW);
    interpreter->windows = calloc((size_t)ranks, sizeof *interpreter->windows);
    return interpreter->windows ? TUTTI_OK : out_of_memory();
}

tutti_status_t interpreter_prepare(interpreter_t *interpreter, const program_t *program,
                                   bool with_scratch)
{
    size_t scratch_bytes = with_scratch ? program_scratch_bytes(program) : 0;

    if (!array_reserve(&interpreter->bases, (size_t)program->bases) ||
        !array_reserve(&interpreter->inputs, (size_t)program->widest_fold) ||
        !array_reserve(&interpreter->flights,
                       (size_t)program->transfers * (interpreter->windows ? 2 : 1)))
        return out_of_memory();
    if (scratch_bytes <= interpreter->scratch_bytes)
        return TUTTI_OK;

    if (interpreter->scratch)
        interpreter->mc->release(interpreter->mc_context, interpreter->scratch);
    interpreter->scratch = NULL;
    interpreter->scratch_bytes = 0;

    void *scratch;
    tutti_status_t status =
        interpreter->mc->allocate(interpreter->mc_context, scratch_bytes, &scratch);
    if (status == TUTTI_OK) {
        interpreter->scratch = scratch;
        interpreter->scratch_bytes = scratch_bytes;
    }
    return status;
}

void interpreter_free(interpreter_t *interpreter)
{
    if (interpreter->scratch)
        interpreter->mc->release(interpreter->mc_context, interpreter->scratch);
    free(interpreter->windows);
    free(interpreter->bases.items);
    free(interpreter->inputs.items);
    free(interpreter->flights.items);
}

/* A buffer that is not in use is NULL, and stays so. */
static char *moved_on(char *buffer, size_t bytes)
{
    return buffer ? buffer + bytes : NULL;
}

static void enter_tile(interpreter_t *interpreter, size_t tile)
{
    const program_t *program = interpreter->program;
    char **bases = interpreter->bases.items;

    interpreter->position = tile * program->stride;
    bases[BASE_SRC] = moved_on(interpreter->src, interpreter->position);
    bases[BASE_DST] = moved_on(interpreter->dst, interpreter->position);
    bases[BASE_SCRATCH] =
        moved_on(interpreter->banks, tile % (size_t)program->depth * program->bank_bytes);
}

static void launch(interpreter_t *interpreter, const op_t *op, bool sends, void *buffer,
                   size_t bytes, uint64_t tag, tutti_memory_t memory)
{
    const route_t *route = &interpreter->routes[op->route];
    flight_t *flight = &interpreter->flights.items[interpreter->flights.count++];

    flight->route = op->route;
    flight->transfer.buffer = buffer;
    flight->transfer.bytes = bytes;
    flight->transfer.tag = tag;
    flight->transfer.peer = op->peer;
    flight->transfer.memory = memory;
    (sends ? route->tl->send : route->tl->recv)(route->context, &flight->transfer);
}

/* An acknowledgement goes only to a rank that waits for it, and so cannot have closed its end. */
void interpreter_count_in_window(interpreter_t *interpreter, const op_t *op, size_t bytes)
{
    if (!interpreter->windows)
        return;

    window_t *window = &interpreter->windows[op->peer];
    uint32_t *count = op->code == OP_SEND ? &window->sent : &window->received;
    size_t total = *count + MAX(bytes, interpreter->window_bytes / MESSAGES_IN_WINDOW);

    *count = total < interpreter->window_bytes ? (uint32_t)total : 0;
    if (total >= interpreter->window_bytes)
        launch(interpreter, op, op->code != OP_SEND, NULL, 0, WINDOW_TAG, TUTTI_MEMORY_HOST);
}

void interpreter_post(interpreter_t *interpreter, const op_t *op, size_t bytes,
                      tutti_memory_t memory)
{
    launch(interpreter, op, op->code == OP_SEND,
           bytes > 0 ? interpreter_locate(interpreter, op->from) : NULL, bytes,
           interpreter_tag_of(interpreter, op), memory);
    interpreter_count_in_window(interpreter, op, bytes);
}

static tutti_status_t await(interpreter_t *interpreter)
{
    for (; interpreter->landed < interpreter->flights.count; interpreter->landed++) {
        const flight_t *flight = &interpreter->flights.items[interpreter->landed];
        const route_t *route = &interpreter->routes[flight->route];

        if (flight->transfer.status == TUTTI_IN_PROGRESS)
            route->tl->progress(route->context, false);
        if (flight->transfer.status != TUTTI_OK)
            return transfer_status(route, &flight->transfer);
    }
    interpreter->flights.count = interpreter->landed = 0;
    return TUTTI_OK;
}

static inline tutti_status_t fold(interpreter_t *interpreter, const op_t *op, size_t bytes)
{
    tutti_fold_t work = interpreter_fold_of(interpreter, op, bytes);

    return interpreter->kernel(interpreter->ec_context, &work);
}

static inline tutti_status_t copy(const interpreter_t *interpreter, tutti_copy_fn copier,
                                  void *context, const op_t *op, size_t bytes)
{
    if (bytes == 0)
        return TUTTI_OK;
    return copier(context, interpreter_locate(interpreter, op->to),
                  interpreter_locate(interpreter, op->from), bytes, interpreter_hints_of(op));
}

__attribute__((always_inline)) static inline tutti_status_t execute(interpreter_t *interpreter,
                                                                    const op_t *op, size_t bytes)
{
    const route_t *route = &interpreter->routes[op->route];
    char **bases = interpreter->bases.items;
    uint64_t tag;

    switch ((opcode_t)op->code) {
    case OP_RESERVE:
        bases[BASE_SLOT] = route->tl->lending.reserve(
            route->context, interpreter->program->readers.items + op->first, op->count, bytes);
        return bases[BASE_SLOT] ? TUTTI_OK : TUTTI_IN_PROGRESS;
    case OP_PUBLISH:
        route->tl->lending.publish(route->context, interpreter_tag_of(interpreter, op));
        return TUTTI_OK;
    case OP_PEEK:
        bases[op->to.base] = (char *)route->tl->lending.peek(route->context, op->peer, bytes, &tag);
        if (!bases[op->to.base])
            return TUTTI_IN_PROGRESS;
        return tag == interpreter_tag_of(interpreter, op) ? TUTTI_OK : TUTTI_ERR_MISMATCH;
    case OP_RELEASE:
        route->tl->lending.release(route->context, op->peer);
        return TUTTI_OK;
    case OP_SEND:
    case OP_RECV:
        interpreter_post(interpreter, op, bytes, TUTTI_MEMORY_HOST);
        return TUTTI_OK;
    case OP_AWAIT:
        return await(interpreter);
    case OP_MOVE:
    case OP_COPY_MC:
        return copy(interpreter, interpreter->mc->copy, interpreter->mc_context, op, bytes);
    case OP_COPY_EC:
        return copy(interpreter, interpreter->ec->copy, interpreter->ec_context, op, bytes);
    case OP_FOLD:
        return bytes > 0 ? fold(interpreter, op, bytes) : TUTTI_OK;
    case OP_LEND:
    case OP_RECLAIM:
    case OP_TILE:
        break;
    }
    return TUTTI_OK;
}

tutti_status_t interpreter_execute(interpreter_t *interpreter, const op_t *op, size_t bytes)
{
    return execute(interpreter, op, bytes);
}

__attribute__((always_inline)) static inline tutti_status_t
run_pass(interpreter_t *interpreter, performer_fn perform, void *context)
{
    const program_t *program = interpreter->program;
    const op_t *end = program->ops.items + program->ops.count;

    for (const op_t *op = interpreter->next; op != end; op++) {
        size_t position = interpreter->position, bytes = op->bytes;

        if (__builtin_expect(op->code == OP_TILE, 0)) {
            size_t tile = interpreter->pass - (size_t)op->first; /* wraps before the first tile */

            if (tile < program->tiles)
                enter_tile(interpreter, tile);
            else
                op += op->count;
            continue;
        }
        if (position > 0) {
            bytes = op_bytes_at(op, position);
            if (bytes == 0 && (op->flags & OP_IF_ANY))
                continue;
        }

        tutti_status_t status;
        for (int polls = interpreter->polls;
             (status = perform ? perform(context, op, bytes) : execute(interpreter, op, bytes)) !=
             TUTTI_OK;) {
            if (status != TUTTI_IN_PROGRESS || polls-- == 0) {
                interpreter->next = op;
                return status;
            }
        }
    }
    return TUTTI_OK;
}

__attribute__((always_inline)) static inline tutti_status_t run(interpreter_t *interpreter,
                                                                performer_fn perform, void *context)
{
    const program_t *program = interpreter->program;

    for (;;) {
        tutti_status_t status = run_pass(interpreter, perform, context);

        if (status != TUTTI_OK ||
            ++interpreter->pass + 1 >= program->tiles + (size_t)program->depth)
            return status;
        interpreter->next = program->ops.items;
        if (program->depth == 1)
            enter_tile(interpreter, interpreter->pass);
    }
}

tutti_status_t interpreter_advance(interpreter_t *interpreter)
{
    return run(interpreter, NULL, NULL);
}

__attribute__((nonnull(2))) tutti_status_t
interpreter_advance_with(interpreter_t *interpreter, performer_fn perform, void *context)
{
    return run(interpreter, perform, context);
}

int interpreter_awaited(const interpreter_t *interpreter)
{
    return interpreter_awaited_by(interpreter, interpreter->next);
}

int interpreter_awaited_by(const interpreter_t *interpreter, const op_t *op)
{
    const route_t *route = &interpreter->routes[op->route];

    if (op->code == OP_PEEK)
        return op->peer;
    if (op->code == OP_RESERVE)
        return route->tl->lending.creditor(route->context);
    if (op->code == OP_AWAIT)
        return interpreter->flights.items[interpreter->landed].transfer.peer;
    return -1;
}
