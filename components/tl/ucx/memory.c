/* Which memory UCX reaches, and its registration. */
#include "ucx.h"

/* UCX also lists CUDA's memory where it can only stage it, with copies that run on the device. */
unsigned memory_reached(const ucx_t *ucx)
{
    ucp_context_attr_t attributes = {.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES};

    if (!ucx->rdma || ucp_context_query(ucx->ucp, &attributes) != UCS_OK)
        return 0;
    return attributes.memory_types >> UCS_MEMORY_TYPE_CUDA & 1 ? 1U << TUTTI_MEMORY_CUDA : 0;
}

/* Transfers find the mapping in UCX's cache of registrations, and hold it there while they run. */
tutti_status_t memory_pin(void *context, void *buffer, size_t bytes, tutti_memory_t memory,
                          void **pin)
{
    ucx_t *ucx = context;
    ucp_mem_map_params_t params = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                      UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
        .address = buffer,
        .length = bytes,
        .memory_type = memory == TUTTI_MEMORY_CUDA ? UCS_MEMORY_TYPE_CUDA : UCS_MEMORY_TYPE_HOST,
    };
    ucp_mem_h mapping;

    inside_ucx = &ucx->shortage;

    ucs_status_t status = ucp_mem_map(ucx->ucp, &params, &mapping);

    inside_ucx = NULL;
    if (status != UCS_OK)
        return tutti_fail(TUTTI_ERR_SYSTEM, "UCX cannot register %zu bytes: %s; see ulimit -l",
                          bytes, ucs_status_string(status));
    *pin = mapping;
    return TUTTI_OK;
}

void memory_unpin(void *context, void *pin)
{
    ucx_t *ucx = context;

    inside_ucx = &ucx->shortage;
    ucp_mem_unmap(ucx->ucp, pin);
    inside_ucx = NULL;
}
