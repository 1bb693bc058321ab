/* Starts the driver, and binds mc/cuda to a device, a context and a stream of its own. */
#include "state.h"

#include <stdio.h>
#include <stdlib.h>

tutti_status_t cuda_count(void *context, int *devices)
{
    tutti_status_t status = cuda_load();

    (void)context;
    *devices = 0;
    if (status)
        return status;

    CUresult result = cuda_driver.cuInit(0);

    status = cuda_check("cuInit", result) ?: CUDA_CALL(cuDeviceGetCount, devices);
    if (result == CUDA_ERROR_NO_DEVICE || (!status && *devices == 0))
        return tutti_fail(TUTTI_ERR_UNSUPPORTED,
                          "the NVIDIA driver finds no device (CUDA_ERROR_NO_DEVICE); see "
                          "nvidia-smi and CUDA_VISIBLE_DEVICES");
    if (result == CUDA_ERROR_STUB_LIBRARY)
        return tutti_fail(TUTTI_ERR_UNSUPPORTED,
                          "the NVIDIA driver is absent: libcuda.so.1 is the toolkit's stub "
                          "(CUDA_ERROR_STUB_LIBRARY); take its folder off LD_LIBRARY_PATH");
    if (result == CUDA_ERROR_NOT_INITIALIZED)
        return tutti_fail(TUTTI_ERR_STATE, "%s; CUDA does not survive a fork, so start it after",
                          tutti_last_error());
    return status;
}

tutti_status_t cuda_locate(void *context, int ordinal, char address[TUTTI_PCI_ADDRESS_BYTES])
{
    static const CUdevice_attribute names[] = {CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID,
                                               CU_DEVICE_ATTRIBUTE_PCI_BUS_ID,
                                               CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID};
    int count, parts[3] = {0};
    CUdevice device = 0;
    tutti_status_t status = cuda_count(context, &count) ?: CUDA_CALL(cuDeviceGet, &device, ordinal);

    for (int i = 0; !status && i < 3; i++)
        status = CUDA_CALL(cuDeviceGetAttribute, &parts[i], names[i], device);
    snprintf(address, TUTTI_PCI_ADDRESS_BYTES, "%04x:%02x:%02x.0", parts[0], parts[1], parts[2]);
    return status;
}

static tutti_status_t check_ordinal(const cuda_t *cuda, int ordinal)
{
    if (ordinal >= 0 && ordinal < cuda->device_count)
        return TUTTI_OK;
    return tutti_fail(TUTTI_ERR_INVALID, "there is no CUDA device %d: this process sees 0 to %d",
                      ordinal, cuda->device_count - 1);
}

static tutti_status_t find_device(cuda_t *cuda, int ordinal)
{
    return check_ordinal(cuda, ordinal)
               ?: CUDA_CALL(cuDeviceGet, &cuda->devices[ordinal].device, ordinal);
}

static tutti_status_t retain_primary(cuda_t *cuda, int ordinal)
{
    CUcontext primary;

    if (cuda->devices[ordinal].primary)
        return TUTTI_OK;

    tutti_status_t status =
        CUDA_CALL(cuDevicePrimaryCtxRetain, &primary, cuda->devices[ordinal].device);

    if (!status)
        cuda->devices[ordinal].primary = primary;
    return status;
}

/* The stream is non-blocking: one that is not would wait for the legacy default stream. */
static tutti_status_t create_stream(cuda_t *cuda)
{
    CUdevice device;
    CUstream stream;
    tutti_status_t status = CUDA_CALL(cuCtxGetDevice, &device);

    if (!status && device != cuda->devices[cuda->ordinal].device)
        return tutti_fail(TUTTI_ERR_INVALID, "the CUDA context is of device %d, not of device %d",
                          (int)device, cuda->ordinal);
    status = status ?: CUDA_CALL(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    if (!status)
        cuda->stream = stream;
    return status;
}

static tutti_status_t bind(cuda_t *cuda, const tutti_device_t *device)
{
    tutti_status_t status = cuda_count(cuda, &cuda->device_count);

    if (status)
        return status;
    cuda->devices = calloc(cuda->device_count, sizeof *cuda->devices);
    if (!cuda->devices)
        return tutti_fail_errno(ENOMEM, "cannot allocate host memory");
    status = find_device(cuda, device->ordinal);
    if (!status && !device->context)
        status = retain_primary(cuda, device->ordinal);
    if (status)
        return status;
    cuda->ordinal = device->ordinal;
    cuda->context = device->context ?: cuda->devices[cuda->ordinal].primary;
    cuda->devices[cuda->ordinal].reached = true;
    return CUDA_WITHIN(cuda->context, create_stream(cuda));
}

tutti_status_t cuda_attach(void *context, tutti_device_t *device)
{
    cuda_t *cuda = context;

    if (cuda->devices)
        return tutti_fail(TUTTI_ERR_STATE, "mc/cuda is on device %d already", cuda->ordinal);

    tutti_status_t status = bind(cuda, device);

    if (status) {
        cuda_detach(cuda);
        return status;
    }
    device->context = cuda->context;
    device->device = (void *)(intptr_t)cuda->devices[cuda->ordinal].device;
    device->queue = cuda->stream;
    return TUTTI_OK;
}

/* Peer access stays on, since it belongs to the context, which others share. */
void cuda_detach(cuda_t *cuda)
{
    if (cuda->stream)
        CUDA_GIVE_BACK(cuda->context, cuStreamDestroy, cuda->stream);
    for (int i = 0; cuda->devices && i < cuda->device_count; i++)
        if (cuda->devices[i].primary)
            cuda_warn("cuDevicePrimaryCtxRelease",
                      cuda_driver.cuDevicePrimaryCtxRelease(cuda->devices[i].device));
    free(cuda->devices);
    cuda->devices = NULL;
    cuda->stream = NULL;
    cuda->context = NULL;
}

static tutti_status_t enable_peer(const cuda_t *cuda, int ordinal)
{
    CUresult result = cuda_driver.cuCtxEnablePeerAccess(cuda->devices[ordinal].primary, 0);

    if (result == CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED)
        return TUTTI_OK;

    tutti_status_t status = cuda_check("cuCtxEnablePeerAccess", result);

    if (result == CUDA_ERROR_PEER_ACCESS_UNSUPPORTED || result == CUDA_ERROR_TOO_MANY_PEERS)
        return tutti_fail(TUTTI_ERR_UNSUPPORTED, "CUDA device %d cannot reach device %d: %s",
                          cuda->ordinal, ordinal, tutti_last_error());
    return status;
}

tutti_status_t cuda_reach(void *context, int ordinal)
{
    cuda_t *cuda = context;
    tutti_status_t status = check_ordinal(cuda, ordinal);
    int possible = 0;

    if (status || cuda->devices[ordinal].reached)
        return status;
    status = find_device(cuda, ordinal)
                 ?: CUDA_CALL(cuDeviceCanAccessPeer, &possible, cuda->devices[cuda->ordinal].device,
                              cuda->devices[ordinal].device);
    if (status)
        return status;
    if (!possible)
        return tutti_fail(TUTTI_ERR_UNSUPPORTED,
                          "CUDA device %d cannot reach device %d: they have no peer access",
                          cuda->ordinal, ordinal);
    status =
        retain_primary(cuda, ordinal) ?: CUDA_WITHIN(cuda->context, enable_peer(cuda, ordinal));
    cuda->devices[ordinal].reached = !status;
    return status;
}
