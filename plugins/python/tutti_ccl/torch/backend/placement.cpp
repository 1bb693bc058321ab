/* Orders calls on CUDA and XPU tensors. */
#include "placement.hpp"

#include <c10/core/impl/VirtualGuardImpl.h>

#include "gil.hpp"

namespace tutti
{

static c10::Stream current_stream(c10::Device device)
{
    return c10::impl::VirtualGuardImpl(device.type()).getStream(device);
}

void await_current_stream(c10::Device device)
{
    WithoutGil unlocked;

    current_stream(device).synchronize();
    stay_if_exiting();
}

void Placement::admit(c10::Device device)
{
    if (!device_ && is_gpu(device))
        stream_ = current_stream(device);
    if (!device_)
        device_ = device;
    TORCH_CHECK_VALUE(device_ == device, "the tensors of a call must be on one device, not on ",
                      *device_, " and ", device);
}

/* An XPU stream is a SYCL queue, and only SYCL knows what of Level Zero's is behind it. */
void Placement::prepare(tutti_call_t &call) const
{
    if (!gpu()) {
        call.memory = TUTTI_MEMORY_HOST;
    } else if (device_->is_cuda()) {
        call.memory = TUTTI_MEMORY_CUDA;
        call.stream = current_stream(*device_).native_handle();
    } else {
        call.memory = TUTTI_MEMORY_ZE;
        await_current_stream(*device_);
    }
}

/* On CUDA a call follows the stream as of its start. */
void Placement::follow_copies() const
{
    if (stream_ && stream_->device().is_xpu())
        stream_->synchronize();
}

std::optional<c10::Device> Placement::gpu() const
{
    return device_ && is_gpu(*device_) ? device_ : std::nullopt;
}

std::optional<c10::Stream> Placement::side_stream() const
{
    if (!gpu())
        return std::nullopt;
    return c10::impl::VirtualGuardImpl(device_->type()).getStreamFromGlobalPool(*device_);
}

} // namespace tutti
