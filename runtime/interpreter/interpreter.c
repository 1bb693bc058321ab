/* The loop that every collective runs in, and its one switch. It keeps its place, so a call can
 * stop wherever it has to wait, and go on from there. */
#include "interpreter/interpreter.h"

#include "base/report.h"
#include "interpreter/fields.h"
#include "interpreter/references.h"
#include "memory/host_copy.h"
#include "memory/waiting.h"

enum { MESSAGES_IN_WINDOW = 1024, MOST_POLLS_OF_MEMORY = 16 };

/* ---- Tiles ---- */

/* A buffer that is not in use is NULL, and stays so. */
static char *moved_on(char *buffer, size_t bytes)
{
    return buffer ? buffer + bytes : NULL;
}

/* False: there is no such tile. */
static bool enter_tile(interpreter_t *interpreter, size_t tile)
{
    const program_t *program = interpreter->program;
    char **bases = interpreter->bases.items;

    if (tile >= program->tiles)
        return false;
    interpreter->position = tile * program->stride;
    bases[BASE_SRC] = moved_on(interpreter->src, interpreter->position);
    bases[BASE_DST] = moved_on(interpreter->dst, interpreter->position);
    bases[BASE_SCRATCH] =
        moved_on(interpreter->scratch, tile % (size_t)program->depth * program->tile_scratch_bytes);
    return true;
}

static inline bool is_last_pass(const interpreter_t *interpreter)
{
    return interpreter->pass + 2 >=
           interpreter->program->tiles + (size_t)interpreter->program->depth;
}

static inline tutti_status_t skip_unless(bool runs, const op_t **op)
{
    *op += runs ? 0 : (*op)->count;
    return TUTTI_OK;
}

/* ---- Lending by slot ---- */

static inline tutti_status_t reserve(interpreter_t *interpreter, const op_t *op, size_t bytes)
{
    const route_t *route = &interpreter->routes[op->route];
    char *slot =
        route->tl->lending.reserve(route->context, readers_of(interpreter, op), op->count, bytes);

    interpreter->bases.items[BASE_SLOT] = slot;
    return __builtin_expect(slot != NULL, 1) ? TUTTI_OK : TUTTI_IN_PROGRESS;
}

static inline tutti_status_t publish(const interpreter_t *interpreter, const op_t *op)
{
    const route_t *route = &interpreter->routes[op->route];

    route->tl->lending.publish(route->context, tag_of(interpreter, op));
    return TUTTI_OK;
}

static inline tutti_status_t peek(interpreter_t *interpreter, const op_t *op, size_t bytes)
{
    const route_t *route = &interpreter->routes[op->route];
    uint64_t tag;
    const void *message = route->tl->lending.peek(route->context, op->peer, bytes, &tag);

    if (__builtin_expect(!message, 0))
        return TUTTI_IN_PROGRESS;
    interpreter->bases.items[op->to.base] = (char *)message;
    if (__builtin_expect(tag != tag_of(interpreter, op), 0))
        return reference_peek(interpreter, op, bytes, tag);
    return TUTTI_OK;
}

static inline tutti_status_t release(const interpreter_t *interpreter, const op_t *op)
{
    const route_t *route = &interpreter->routes[op->route];

    if (__builtin_expect(interpreter->uses_memory, 0))
        return importer_release(&interpreter->memory->importer, op->peer);
    route->tl->lending.release(route->context, op->peer);
    return TUTTI_OK;
}

/* ---- Tagged transfers ---- */

static void launch(interpreter_t *interpreter, const op_t *op, bool sends, void *buffer,
                   size_t bytes, uint64_t tag, tutti_memory_t memory)
{
    const route_t *route = &interpreter->routes[op->route];
    posted_transfer_t *posted = &interpreter->transfers.items[interpreter->transfers.count++];

    posted->route = route;
    posted->transfer.buffer = buffer;
    posted->transfer.bytes = bytes;
    posted->transfer.tag = tag;
    posted->transfer.peer = op->peer;
    posted->transfer.memory = memory;
    (sends ? route->tl->send : route->tl->recv)(route->context, &posted->transfer);
}

/* An acknowledgement goes only to a rank that waits for it, and so cannot have closed its end. */
static void count_in_window(interpreter_t *interpreter, const op_t *op, bool sends, size_t bytes)
{
    if (!interpreter->windows)
        return;

    window_t *window = &interpreter->windows[op->peer];
    uint32_t *count = sends ? &window->sent : &window->received;
    size_t total = *count + MAX(bytes, interpreter->window_bytes / MESSAGES_IN_WINDOW);

    *count = total < interpreter->window_bytes ? (uint32_t)total : 0;
    if (total >= interpreter->window_bytes)
        launch(interpreter, op, !sends, NULL, 0, WINDOW_TAG, TUTTI_MEMORY_HOST);
}

static tutti_status_t post(interpreter_t *interpreter, const op_t *op, size_t bytes)
{
    bool sends = op->code == OP_SEND;

    launch(interpreter, op, sends, bytes > 0 ? locate(interpreter, op->from) : NULL, bytes,
           tag_of(interpreter, op), memory_of(interpreter, op, OP_FROM_DEVICE));
    count_in_window(interpreter, op, sends, bytes);
    return TUTTI_OK;
}

static tutti_status_t await(interpreter_t *interpreter)
{
    for (; interpreter->completed < interpreter->transfers.count; interpreter->completed++) {
        const posted_transfer_t *posted = &interpreter->transfers.items[interpreter->completed];

        TRY(transfer_poll(posted->route, &posted->transfer));
    }
    interpreter->transfers.count = interpreter->completed = 0;
    return TUTTI_OK;
}

/* In a program whose work is queued. Only its MC can tell pinned from pageable memory, and a peer's
 * buffer from a copy of it. */
static tutti_status_t find_residence(const interpreter_t *interpreter, location_t location,
                                     tutti_residence_t *residence)
{
    const device_context_t *device = interpreter->device;
    tutti_allocation_t found = {.residence = TUTTI_RESIDENCE_DEVICE};

    if (location.base <= BASE_DST ? !(interpreter->program->memory.on_device >> location.base & 1)
                                  : location.base >= BASE_SLOT) {
        found.residence = TUTTI_RESIDENCE_HOST;
        TRY(device->mc->classify(device->mc_context, locate(interpreter, location), &found));
    }
    *residence = found.residence;
    return TUTTI_OK;
}

static tutti_status_t find_memory(const interpreter_t *interpreter, location_t location,
                                  tutti_memory_t *memory)
{
    tutti_residence_t residence;

    TRY(find_residence(interpreter, location, &residence));
    *memory = is_on_device(residence) ? interpreter->program->memory.type : TUTTI_MEMORY_HOST;
    return TUTTI_OK;
}

static bank_entry_t *bank_entry_of(const interpreter_t *interpreter, const op_t *op)
{
    return banks_entry(&interpreter->memory->banks, (size_t)op->count, op->to.offset);
}

static tutti_status_t stage(const interpreter_t *interpreter, const op_t *op, size_t bytes)
{
    tutti_memory_t memory;

    if (bytes == 0)
        return TUTTI_OK;
    TRY(find_memory(interpreter, op->from, &memory));
    return staged_fill(&bank_entry_of(interpreter, op)->staged, interpreter->device,
                       locate(interpreter, op->from), memory, bytes);
}

static tutti_status_t post_staged(interpreter_t *interpreter, const op_t *op, size_t bytes)
{
    const route_t *route = &interpreter->routes[op->route];
    banks_t *banks = &interpreter->memory->banks;
    bank_entry_t *entry = bank_entry_of(interpreter, op);
    tutti_memory_t memory = interpreter->program->memory.type;
    bool sends = op->code == OP_SEND_STAGED;

    if (!sends && bytes > 0)
        TRY(find_memory(interpreter, op->from, &memory));
    entry->transfer =
        (tutti_transfer_t){.bytes = bytes, .tag = tag_of(interpreter, op), .peer = op->peer};
    TRY(sends ? banks_send(banks, entry, route)
              : banks_receive(banks, entry, route, bytes > 0 ? locate(interpreter, op->from) : NULL,
                              memory));
    count_in_window(interpreter, op, sends, bytes);
    return TUTTI_OK;
}

/* ---- Copies and folds ---- */

static inline unsigned hints_of(const interpreter_t *interpreter, const op_t *op)
{
    return __builtin_expect(op->flags & OP_STREAMING, 0) && !interpreter->keeps_in_cache
               ? TUTTI_COPY_STREAMING
               : 0;
}

static inline tutti_status_t copy(const interpreter_t *interpreter, tutti_copy_fn copier,
                                  void *context, const op_t *op, size_t bytes)
{
    if (__builtin_expect(bytes == 0, 0))
        return TUTTI_OK;
    return copier(context, locate(interpreter, op->to), locate(interpreter, op->from), bytes,
                  hints_of(interpreter, op));
}

static tutti_status_t store(const interpreter_t *interpreter, const op_t *op, size_t bytes)
{
    if (bytes == 0 || locate(interpreter, op->from) == locate(interpreter, op->to))
        return TUTTI_OK;
    return copy(interpreter, interpreter->mc->copy, interpreter->mc_context, op, bytes);
}

static tutti_status_t copy_by_loopback(const interpreter_t *interpreter, const op_t *op,
                                       size_t bytes)
{
    if (bytes == 0)
        return TUTTI_OK;
    return loopback_copy(&interpreter->memory->loopback, locate(interpreter, op->to),
                         memory_of(interpreter, op, OP_TO_DEVICE), locate(interpreter, op->from),
                         memory_of(interpreter, op, OP_FROM_DEVICE), bytes);
}

/* The inputs have been located. */
__attribute__((noinline)) static tutti_status_t fold_compressed(const interpreter_t *interpreter,
                                                                const op_t *op, size_t bytes)
{
    const compression_t *compression = &interpreter->program->compression;
    const tutti_compressed_fold_t work = {
        .inputs = interpreter->inputs.items,
        .input_count = op->count,
        .divisor = op->flags & OP_FINAL && compression->averages ? interpreter->program->ranks : 1,
        .bytes = bytes,
        .output = locate(interpreter, op->to),
        .uncompressed_input = op->flags & OP_UNCOMPRESSED_INPUT ? (int)op->from.offset : -1,
        .compresses_output = !(op->flags & OP_UNCOMPRESSED_OUTPUT),
        .compression = compression->format,
        .dtype = compression->dtype};

    return op->code == OP_FOLD
               ? interpreter->ec->fold_compressed(interpreter->ec_context, &work)
               : interpreter->device->ec->fold_compressed(interpreter->device->ec_context, &work);
}

__attribute__((always_inline)) static inline tutti_status_t
fold(const interpreter_t *interpreter, void *context, const op_t *op, size_t bytes)
{
    const location_t *locations = interpreter->program->inputs.items + op->first;
    bool forwards =
        __builtin_expect(op->flags & OP_FORWARD, 0) && interpreter->bases.items[op->from.base];

    if (__builtin_expect(bytes == 0, 0))
        return TUTTI_OK;
    for (int i = 0; i < op->count; i++)
        interpreter->inputs.items[i] = locate(interpreter, locations[i]);
    if (__builtin_expect(op->flags & OP_COMPRESSED, 0))
        return fold_compressed(interpreter, op, bytes);

    tutti_fold_t work = {.inputs = interpreter->inputs.items,
                         .input_count = op->count,
                         .divisor = op->flags & OP_FINAL ? interpreter->program->ranks : 1,
                         .bytes = bytes,
                         .output = locate(interpreter, op->to),
                         .second_output = forwards ? locate(interpreter, op->from) : NULL,
                         .hints = hints_of(interpreter, op)};
    return interpreter->kernel(context, &work);
}

static tutti_status_t queue_copy(const interpreter_t *interpreter, const op_t *op, size_t bytes)
{
    device_context_t *device = interpreter->device;
    tutti_residence_t to, from;

    if (bytes == 0)
        return TUTTI_OK;
    if (op->code == OP_DEVICE_COPY_EC) {
        device->unmarked = true;
        return copy(interpreter, device->ec->copy, device->ec_context, op, bytes);
    }
    TRY(find_residence(interpreter, op->to, &to));
    TRY(find_residence(interpreter, op->from, &from));
    return host_copy_any(device, locate(interpreter, op->to), to, locate(interpreter, op->from),
                         from, bytes);
}

static tutti_status_t queue_fold(const interpreter_t *interpreter, const op_t *op, size_t bytes)
{
    interpreter->device->unmarked |= bytes > 0;
    return fold(interpreter, interpreter->device->ec_context, op, bytes);
}

/* ---- Peers' buffers ---- */

static tutti_status_t take_target(interpreter_t *interpreter, const op_t *op)
{
    interpreter->bases.items[BASE_SLOT] = write_back_take_first(
        &interpreter->memory->write_back, readers_of(interpreter, op), op->count);
    return TUTTI_OK;
}

static tutti_status_t fence_if_held(interpreter_t *interpreter, const op_t *op)
{
    importer_t *importer = &interpreter->memory->importer;
    bool held = op->peer == ANY_PEER ? importer_mapped_peer(importer) >= 0
                                     : importer_find(importer, op->peer) != NULL;

    return held ? importer_fence(importer, &interpreter->awaited) : TUTTI_OK;
}

static tutti_status_t unpin(memory_manager_t *memory)
{
    ipc_cache_unpin(&memory->importer.cache);
    memory->write_back.start = NULL;
    return TUTTI_OK;
}

/* ---- The loop ---- */

/* `bytes` is what the operation covers in the current tile. One that has to wait is repeated. */
__attribute__((always_inline)) static inline tutti_status_t execute(interpreter_t *interpreter,
                                                                    const op_t **at, size_t bytes)
{
    const op_t *op = *at;

    switch ((opcode_t)op->code) {
    case OP_TILE: /* the number wraps before the first tile */
        return skip_unless(enter_tile(interpreter, interpreter->pass - (size_t)op->first), at);
    case OP_FIRST:
        return skip_unless(interpreter->pass == 0, at);
    case OP_LAST:
        return skip_unless(is_last_pass(interpreter), at);
    case OP_RESERVE:
        return reserve(interpreter, op, bytes);
    case OP_PUBLISH:
        return publish(interpreter, op);
    case OP_PEEK:
        return peek(interpreter, op, bytes);
    case OP_RELEASE:
        return release(interpreter, op);
    case OP_LEND:
        return reference_lend(interpreter, op, bytes);
    case OP_RECLAIM:
        return exporter_reclaim(&interpreter->memory->exporter, &interpreter->awaited);
    case OP_UNPIN:
        return unpin(interpreter->memory);
    case OP_SEND:
    case OP_RECV:
        return post(interpreter, op, bytes);
    case OP_AWAIT:
        return await(interpreter);
    case OP_MOVE:
    case OP_COPY_MC:
        return copy(interpreter, interpreter->mc->copy, interpreter->mc_context, op, bytes);
    case OP_COPY_EC:
        return copy(interpreter, interpreter->ec->copy, interpreter->ec_context, op, bytes);
    case OP_LOOPBACK:
        return copy_by_loopback(interpreter, op, bytes);
    case OP_FOLD:
        return fold(interpreter, interpreter->kernel_context, op, bytes);
    case OP_TARGET:
        return take_target(interpreter, op);
    case OP_STORE:
        return store(interpreter, op, bytes);
    case OP_DEVICE_COPY_MC:
    case OP_DEVICE_COPY_EC:
        return queue_copy(interpreter, op, bytes);
    case OP_DEVICE_FOLD:
        return queue_fold(interpreter, op, bytes);
    case OP_UPLOAD:
        return reference_upload(interpreter, op, bytes);
    case OP_RELEASE_LATER:
        return importer_release_later(&interpreter->memory->importer, op->peer);
    case OP_FENCE:
        return importer_fence(&interpreter->memory->importer, &interpreter->awaited);
    case OP_FENCE_IF_HELD:
        return fence_if_held(interpreter, op);
    case OP_SWITCH_BANKS:
        return banks_switch(&interpreter->memory->banks, &interpreter->awaited);
    case OP_STAGE:
        return stage(interpreter, op, bytes);
    case OP_SEND_STAGED:
    case OP_RECV_STAGED:
        return post_staged(interpreter, op, bytes);
    case OP_UNSTAGE:
        return banks_unstage(&interpreter->memory->banks, &interpreter->awaited);
    }
    __builtin_unreachable();
}

/* The operations of memory/ have said it themselves. */
static int awaited_by(const interpreter_t *interpreter, const op_t *op, int said)
{
    const route_t *route = &interpreter->routes[op->route];

    if (op->code == OP_PEEK || op->code == OP_RELEASE)
        return op->peer;
    if (op->code == OP_RESERVE)
        return route->tl->lending.creditor(route->context);
    if (op->code == OP_AWAIT)
        return interpreter->transfers.items[interpreter->completed].transfer.peer;
    return said;
}

/* After an operation has stopped. Other ranks may be waiting for what this one has lent, staged or
 * read. An error may be the echo of the failure of a peer whose buffer it reads. */
__attribute__((noinline)) static tutti_status_t
progress_memory(interpreter_t *interpreter, const op_t *op, tutti_status_t status)
{
    int peer = awaited_by(interpreter, op, interpreter->awaited), failed_peer;

    interpreter->awaited = -1;
    if (status == TUTTI_IN_PROGRESS) {
        status = memory_manager_progress(interpreter->memory, &failed_peer) ?: TUTTI_IN_PROGRESS;
        peer = status == TUTTI_IN_PROGRESS ? peer : failed_peer;
    }
    if (status < TUTTI_OK && status != TUTTI_ERR_MISMATCH &&
        (failed_peer = importer_failed_peer(&interpreter->memory->importer)) >= 0)
        peer = failed_peer;
    interpreter->stopped_for = peer;
    return status;
}

static inline tutti_status_t run_pass(interpreter_t *interpreter)
{
    const program_t *program = interpreter->program;
    const op_t *end = program->ops.items + program->ops.count;
    const op_t *op = interpreter->next, *polled = NULL;
    int polls = 0;

    while (op != end) {
        size_t bytes = op->bytes;

        if (__builtin_expect(interpreter->position > 0, 0)) {
            bytes = op_bytes_at(op, interpreter->position);
            if (bytes == 0 && (op->flags & OP_IF_ANY)) {
                op++;
                continue;
            }
        }

        tutti_status_t status = execute(interpreter, &op, bytes);
        if (__builtin_expect(status == TUTTI_OK, 1)) {
            op++;
            continue;
        }
        if (op != polled)
            polls = interpreter->polls;
        polled = op;
        if (__builtin_expect(interpreter->uses_memory, 0)) {
            status = progress_memory(interpreter, op, status);
            polls = MIN(polls, MOST_POLLS_OF_MEMORY);
        }
        if (status != TUTTI_IN_PROGRESS || polls-- == 0) {
            interpreter->next = op;
            return status;
        }
    }
    return TUTTI_OK;
}

tutti_status_t interpreter_advance(interpreter_t *interpreter)
{
    for (;;) {
        tutti_status_t status = run_pass(interpreter);

        if (status != TUTTI_OK || __builtin_expect(is_last_pass(interpreter), 1))
            return status;
        interpreter->pass++;
        interpreter->next = interpreter->program->ops.items;
        if (interpreter->program->depth == 1)
            enter_tile(interpreter, interpreter->pass);
    }
}

int interpreter_awaited(const interpreter_t *interpreter)
{
    return interpreter->uses_memory ? interpreter->stopped_for
                                    : awaited_by(interpreter, interpreter->next, -1);
}
