/* Packets and buffers, which are kept for reuse, and their registration with the provider. */
#include <stdlib.h>

#include "ofi.h"

#define SMALLEST_BUFFER ((size_t)128)
#define MOST_BUFFER_BYTES ((size_t)16 << 20)

static int register_memory(ofi_t *ofi, const void *memory, size_t bytes, uint64_t access,
                           struct fid_mr **registered)
{
    const provider_t *provider = &ofi->provider;
    struct fid_mr *region;
    int result = fi_mr_reg(provider->domain, memory, bytes, access, 0, ofi->next_region_key++, 0,
                           &region, NULL);

    if (result != 0)
        return result;
    if (provider->info->domain_attr->mr_mode & FI_MR_ENDPOINT) {
        result = fi_mr_bind(region, &provider->endpoint->fid, 0);
        if (result == 0)
            result = fi_mr_enable(region);
    }
    if (result == 0)
        *registered = region;
    else
        fi_close(&region->fid);
    return result;
}

tutti_status_t memory_pin(void *context, void *buffer, size_t bytes, tutti_memory_t memory,
                          void **pin)
{
    ofi_t *ofi = context;

    (void)memory;
    *pin = NULL;
    if (!ofi->registers)
        return TUTTI_OK;

    ofi_pin_t *made = malloc(sizeof *made);
    if (!made)
        return tutti_fail_errno(ENOMEM, "tl/ofi cannot pin a buffer");
    *made =
        (ofi_pin_t){.start = (uintptr_t)buffer, .end = (uintptr_t)buffer + bytes, .references = 1};

    int result = register_memory(ofi, buffer, bytes, FI_SEND | FI_RECV, &made->region);
    if (result != 0) {
        free(made);
        return tutti_fail(TUTTI_ERR_SYSTEM,
                          "libfabric cannot register %zu bytes: %s; see ulimit -l", bytes,
                          fi_strerror(-result));
    }
    LIST_INSERT_HEAD(&ofi->pins, made, link);
    *pin = made;
    return TUTTI_OK;
}

static void release_pin(ofi_pin_t *pin)
{
    if (--pin->references > 0)
        return;
    fi_close(&pin->region->fid);
    free(pin);
}

void memory_unpin(void *context, void *pin)
{
    (void)context;
    if (!pin)
        return;
    LIST_REMOVE((ofi_pin_t *)pin, link);
    release_pin(pin);
}

/* Memory that the caller has not pinned is registered for one transfer only: we cannot see it being
 * unmapped, but the provider's own cache of registrations can. */
int packet_register(ofi_t *ofi, ofi_packet_t *packet, const void *memory, size_t bytes)
{
    uint64_t access = packet->role == HEAD_OUT || packet->role == FRAGMENT_OUT ? FI_SEND : FI_RECV;

    if (!ofi->registers)
        return 0;
    for (ofi_pin_t *pin = LIST_FIRST(&ofi->pins); pin; pin = LIST_NEXT(pin, link)) {
        if (pin->start <= (uintptr_t)memory && (uintptr_t)memory + bytes <= pin->end) {
            pin->references++;
            packet->pin = pin;
            packet->region = pin->region;
            return 0;
        }
    }
    return register_memory(ofi, memory, bytes, access, &packet->region);
}

static void deregister(ofi_packet_t *packet)
{
    if (packet->pin)
        release_pin(packet->pin);
    else if (packet->region)
        fi_close(&packet->region->fid);
    packet->region = NULL;
    packet->pin = NULL;
}

static int make_packet(ofi_t *ofi, packet_role_t role, ofi_packet_t **made)
{
    bool carries = role == HEAD_IN || (role == HEAD_OUT && !ofi->gathers);
    size_t room = carries ? ofi->eager_bytes : 0;
    ofi_packet_t *packet = malloc(sizeof *packet + room);

    if (!packet)
        return -FI_ENOMEM;
    *packet = (ofi_packet_t){.role = role, .made_before = ofi->last_made};

    int result =
        carries ? packet_register(ofi, packet, &packet->header, sizeof(ofi_header_t) + room) : 0;
    if (result == 0)
        *made = ofi->last_made = packet;
    else
        free(packet);
    return result;
}

int packet_take(ofi_t *ofi, packet_role_t role, void *owner, ofi_packet_t **taken)
{
    int result = 0;

    if ((*taken = STAILQ_FIRST(&ofi->idle_packets[role])))
        STAILQ_REMOVE_HEAD(&ofi->idle_packets[role], link);
    else
        result = make_packet(ofi, role, taken);
    if (result == 0)
        (*taken)->owner = owner;
    return result;
}

void packet_return(ofi_t *ofi, ofi_packet_t *packet)
{
    if (packet->role == FRAGMENT_OUT || packet->role == FRAGMENT_IN)
        deregister(packet);
    STAILQ_INSERT_HEAD(&ofi->idle_packets[packet->role], packet, link);
}

/* Buffers come in powers of two. SIZE_CLASSES: too large to keep. */
static int class_of(size_t bytes)
{
    int class = 0;

    if (bytes > MOST_BUFFER_BYTES)
        return SIZE_CLASSES;
    while (SMALLEST_BUFFER << class < bytes)
        class ++;
    return class;
}

void *buffer_take(ofi_t *ofi, size_t bytes)
{
    int class = class_of(bytes);

    if (class == SIZE_CLASSES)
        return bytes < PTRDIFF_MAX ? malloc(bytes) : NULL;

    void **buffer = ofi->pool[class];
    if (!buffer)
        return malloc(SMALLEST_BUFFER << class);
    ofi->pool[class] = *buffer;
    ofi->pooled_bytes -= SMALLEST_BUFFER << class;
    return buffer;
}

void buffer_return(ofi_t *ofi, void *memory, size_t bytes)
{
    int class = class_of(bytes);

    if (class == SIZE_CLASSES || ofi->pooled_bytes >= MOST_BUFFER_BYTES) {
        free(memory);
        return;
    }
    *(void **)memory = ofi->pool[class];
    ofi->pool[class] = memory;
    ofi->pooled_bytes += SMALLEST_BUFFER << class;
}

/* Operations end before their regions do, except that a provider may refuse to close an endpoint
 * while regions are bound to it. No memory is freed until the endpoint has gone. */
void memory_release(ofi_t *ofi)
{
    provider_stop(&ofi->provider);
    for (ofi_packet_t *packet = ofi->last_made; packet; packet = packet->made_before)
        deregister(packet);
    provider_stop(&ofi->provider);

    receive_discard(ofi);
    for (ofi_packet_t *packet; (packet = ofi->last_made); free(packet))
        ofi->last_made = packet->made_before;
    for (int class = 0; class < SIZE_CLASSES; class ++)
        for (void **buffer; (buffer = ofi->pool[class]); free(buffer))
            ofi->pool[class] = *buffer;
}
