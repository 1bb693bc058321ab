/* Orders calls on CUDA and XPU tensors. */
#include "placement.hpp"

#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <dlfcn.h>

#include <mutex>
#include <unordered_map>

#include "../gil.hpp"
#include "../releases.hpp"

namespace tutti
{

c10::Stream current_stream(c10::Device device)
{
    return c10::impl::VirtualGuardImpl(device.type()).getStream(device);
}

/* PyTorch deals the streams of a pool to all who ask, by turns. Programs seldom ask for high
 * priority, and one that is kept does not walk over theirs. */
c10::Stream take_stream(c10::Device device)
{
    return c10::impl::VirtualGuardImpl(device.type()).getStreamFromGlobalPool(device, true);
}

/* Older releases tell it only through their C interface, whose library a build for CPUs lacks. */
static void *current_cuda_stream(c10::Device device)
{
#if PYTORCH_SINCE(2, 13)
    return current_stream(device).native_handle();
#else
    static void *library = dlopen("libtorch_cuda.so", RTLD_LAZY | RTLD_NOLOAD);
    static auto ask = reinterpret_cast<int32_t (*)(int32_t, void **)>(
        dlsym(library, "aoti_torch_get_current_cuda_stream"));
    void *stream = nullptr;

    TORCH_CHECK(ask && ask(device.index(), &stream) == 0, "PyTorch names no stream of ", device);
    return stream;
#endif
}

void await_current_stream(c10::Device device)
{
    WithoutGil unlocked;

    current_stream(device).synchronize();
    stay_if_exiting();
}

void Placement::admit(c10::Device device)
{
    TORCH_CHECK_VALUE(!group_stream_ || !is_gpu(device) || device == group_stream_->device(),
                      "the group is ordered on the streams of ", group_stream_->device(),
                      ", and the tensor is on ", device,
                      "; give init_process_group a device_id, or set the device before it");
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
        c10::OptionalStreamGuard aside(group_stream_);

        call.memory = TUTTI_MEMORY_CUDA;
        call.stream = current_cuda_stream(*device_);
    } else {
        call.memory = TUTTI_MEMORY_ZE;
        await_current_stream(*device_);
    }
}

void Placement::move_to_group_stream()
{
    if (!stream_ || !group_stream_)
        return;

    c10::Event queued(stream_->device_type());

    queued.record(*stream_);
    queued.block(*group_stream_);
    stream_ = group_stream_;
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
    static std::mutex mutex;
    static auto &streams = *new std::unordered_map<c10::Device, c10::Stream>; /* outlives exit */

    if (!gpu())
        return std::nullopt;

    std::lock_guard lock(mutex);
    if (!streams.count(*device_))
        streams.emplace(*device_, take_stream(*device_));
    return streams.at(*device_);
}

void await_work_on(c10::Stream stream)
{
    c10::Event queued(stream.device_type());

    queued.record(stream);
    queued.synchronize();
}

} // namespace tutti
