/* Packets, and the pins that spare them a registration each. */
#include "packet.h"

#include <stdlib.h>

void packet_pool_init(packet_pool_t *pool, const ofi_endpoint_t *endpoint, size_t eager_bytes)
{
    *pool = (packet_pool_t){endpoint, eager_bytes,
                            .registers = endpoint->info->domain_attr->mr_mode & FI_MR_LOCAL};
    pool->gathers = !pool->registers && endpoint->info->tx_attr->iov_limit >= 2;
    for (packet_role_t role = 0; role < ROLES; role++)
        STAILQ_INIT(&pool->idle[role]);
}

tutti_status_t packet_pool_pin(packet_pool_t *pool, void *buffer, size_t bytes, void **pin)
{
    *pin = NULL;
    if (!pool->registers)
        return TUTTI_OK;

    ofi_pin_t *made = malloc(sizeof *made);
    if (!made)
        return tutti_fail_errno(ENOMEM, "tl/ofi cannot pin a buffer");
    *made =
        (ofi_pin_t){.start = (uintptr_t)buffer, .end = (uintptr_t)buffer + bytes, .references = 1};

    int result = endpoint_register(pool->endpoint, buffer, bytes, FI_SEND | FI_RECV, &made->region);
    if (result != 0) {
        free(made);
        return tutti_fail(TUTTI_ERR_SYSTEM,
                          "libfabric cannot register %zu bytes: %s; see ulimit -l", bytes,
                          fi_strerror(-result));
    }
    LIST_INSERT_HEAD(&pool->pins, made, link);
    *pin = made;
    return TUTTI_OK;
}

static void release_pin(ofi_pin_t *pin)
{
    if (--pin->references > 0)
        return;
    close_object(&pin->region->fid);
    free(pin);
}

void packet_pool_unpin(void *context, void *pin)
{
    (void)context;
    if (!pin)
        return;
    LIST_REMOVE((ofi_pin_t *)pin, link);
    release_pin(pin);
}

/* Memory that the caller has not pinned is registered for one transfer only: we cannot see it being
 * unmapped, but the provider's own cache of registrations can. */
int packet_register(packet_pool_t *pool, ofi_packet_t *packet, const void *memory, size_t bytes)
{
    uint64_t access = packet->role == HEAD_OUT || packet->role == FRAGMENT_OUT ? FI_SEND : FI_RECV;

    if (!pool->registers)
        return 0;
    for (ofi_pin_t *pin = LIST_FIRST(&pool->pins); pin; pin = LIST_NEXT(pin, link)) {
        if (pin->start <= (uintptr_t)memory && (uintptr_t)memory + bytes <= pin->end) {
            pin->references++;
            packet->pin = pin;
            packet->region = pin->region;
            return 0;
        }
    }
    return endpoint_register(pool->endpoint, memory, bytes, access, &packet->region);
}

static void deregister(ofi_packet_t *packet)
{
    if (packet->pin)
        release_pin(packet->pin);
    else if (packet->region)
        close_object(&packet->region->fid);
    packet->region = NULL;
    packet->pin = NULL;
}

static int make_packet(packet_pool_t *pool, packet_role_t role, ofi_packet_t **made)
{
    bool carries = role == HEAD_IN || (role == HEAD_OUT && !pool->gathers);
    size_t room = carries ? pool->eager_bytes : 0;
    ofi_packet_t *packet = malloc(sizeof *packet + room);

    if (!packet)
        return -FI_ENOMEM;
    *packet = (ofi_packet_t){.role = role, .made_before = pool->last_made};

    int result =
        carries ? packet_register(pool, packet, &packet->header, sizeof(ofi_header_t) + room) : 0;
    if (result == 0)
        *made = pool->last_made = packet;
    else
        free(packet);
    return result;
}

int packet_take(packet_pool_t *pool, packet_role_t role, void *owner, ofi_packet_t **taken)
{
    int result = 0;

    if ((*taken = STAILQ_FIRST(&pool->idle[role])))
        STAILQ_REMOVE_HEAD(&pool->idle[role], link);
    else
        result = make_packet(pool, role, taken);
    if (result == 0)
        (*taken)->owner = owner;
    return result;
}

void packet_return(packet_pool_t *pool, ofi_packet_t *packet)
{
    if (packet->role == FRAGMENT_OUT || packet->role == FRAGMENT_IN)
        deregister(packet);
    STAILQ_INSERT_HEAD(&pool->idle[packet->role], packet, link);
}

void packet_pool_deregister(packet_pool_t *pool)
{
    for (ofi_packet_t *packet = pool->last_made; packet; packet = packet->made_before)
        deregister(packet);
}

void packet_pool_free(packet_pool_t *pool)
{
    for (ofi_packet_t *packet; (packet = pool->last_made); free(packet))
        pool->last_made = packet->made_before;
}
