/* Gives a PyTorch that was built for CPUs one CUDA device, on the stand-in driver: streams, events,
 * and tensors that can be viewed and copied. Nothing can compute on them. */
#include <ATen/EmptyTensor.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/view_native.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <cuda.h>
#include <torch/library.h>

#include <atomic>
#include <bit>
#include <mutex>
#include <set>

namespace
{

constexpr c10::DeviceIndex INDEX = 0;
thread_local CUstream current; /* at first the default stream */

std::mutex mutex;
std::set<std::pair<void *, CUstream>> recorded; /* by recordDataPtrOnStream */

/* As the CUDA runtime does, this gives any thread the primary context. */
void enter()
{
    static CUcontext primary = [] {
        CUcontext context = nullptr;

        TORCH_CHECK(!cuInit(0) && !cuDevicePrimaryCtxRetain(&context, INDEX));
        return context;
    }();

    TORCH_CHECK(!cuCtxSetCurrent(primary));
}

#define CALL(name, ...)                                                                            \
    do {                                                                                           \
        enter();                                                                                   \
        CUresult result = name(__VA_ARGS__);                                                       \
        TORCH_CHECK(result == CUDA_SUCCESS, #name " gave ", static_cast<int>(result));             \
    } while (false)

CUstream handle_of(const c10::Stream &stream)
{
    return std::bit_cast<CUstream>(stream.id());
}

c10::Stream stream_of(CUstream handle)
{
    return c10::Stream(c10::Stream::UNSAFE, {c10::kCUDA, INDEX},
                       std::bit_cast<c10::StreamId>(handle));
}

struct Guard final : c10::impl::DeviceGuardImplInterface {
    c10::DeviceType type() const override
    {
        return c10::kCUDA;
    }
    c10::DeviceIndex deviceCount() const noexcept override
    {
        return 1;
    }
    c10::Device getDevice() const override
    {
        return {c10::kCUDA, INDEX};
    }
    c10::Device exchangeDevice(c10::Device) const override
    {
        return getDevice();
    }
    void setDevice(c10::Device) const override
    {
    }
    void uncheckedSetDevice(c10::Device) const noexcept override
    {
    }

    c10::Stream getStream(c10::Device) const override
    {
        return stream_of(current);
    }
    c10::Stream exchangeStream(c10::Stream stream) const override
    {
        return stream_of(std::exchange(current, handle_of(stream)));
    }
    c10::Stream getStreamFromGlobalPool(c10::Device, bool) const override
    {
        CUstream made = nullptr;

        CALL(cuStreamCreate, &made, CU_STREAM_NON_BLOCKING);
        return stream_of(made);
    }
    void *getStreamNativeHandle(const c10::Stream stream) const override
    {
        return handle_of(stream);
    }
    void synchronizeStream(const c10::Stream &stream) const override
    {
        CALL(cuStreamSynchronize, handle_of(stream));
    }
    void recordDataPtrOnStream(const c10::DataPtr &data, const c10::Stream &stream) const override
    {
        std::scoped_lock lock(mutex);

        recorded.emplace(data.get(), handle_of(stream));
    }

    void record(void **event, const c10::Stream &stream, c10::DeviceIndex,
                c10::EventFlag) const override
    {
        if (!*event)
            CALL(cuEventCreate, reinterpret_cast<CUevent *>(event), CU_EVENT_DISABLE_TIMING);
        CALL(cuEventRecord, static_cast<CUevent>(*event), handle_of(stream));
    }
    void block(void *event, const c10::Stream &stream) const override
    {
        CALL(cuStreamWaitEvent, handle_of(stream), static_cast<CUevent>(event), 0);
    }
    bool queryEvent(void *event) const override
    {
        return cuEventQuery(static_cast<CUevent>(event)) == CUDA_SUCCESS;
    }
    void synchronizeEvent(void *event) const override
    {
        CALL(cuEventSynchronize, static_cast<CUevent>(event));
    }
    void destroyEvent(void *event, c10::DeviceIndex) const noexcept override
    {
        if (event)
            cuEventDestroy(static_cast<CUevent>(event));
    }
};

C10_REGISTER_GUARD_IMPL(CUDA, Guard);

/* It frees nothing, so a test asks `stand_in_is_recorded` what a caching one would have kept. */
struct Allocator final : c10::Allocator {
    c10::DataPtr allocate(size_t bytes) override
    {
        CUdeviceptr address = 0;

        if (bytes > 0)
            CALL(cuMemAllocAsync, &address, bytes, current);
        return {std::bit_cast<void *>(address), {c10::kCUDA, INDEX}};
    }
    void copy_data(void *, const void *, size_t) const override
    {
        TORCH_CHECK(false, "the stand-in clones no storage");
    }
};

at::Tensor empty(at::IntArrayRef size, std::optional<at::ScalarType> type,
                 std::optional<at::Layout>, std::optional<at::Device>, std::optional<bool>,
                 std::optional<at::MemoryFormat> format)
{
    static Allocator allocator;

    return at::detail::empty_generic(size, &allocator, c10::DispatchKeySet(c10::DispatchKey::CUDA),
                                     type.value_or(at::kFloat), format);
}

/* Of one dimension and datatype, on the current stream. With the host, it blocks. */
at::Tensor &copy(at::Tensor &to, const at::Tensor &from, bool)
{
    TORCH_CHECK(to.dim() == 1 && to.sizes() == from.sizes() && to.dtype() == from.dtype());

    auto address = [](const at::Tensor &tensor, int64_t i) {
        return std::bit_cast<CUdeviceptr>(tensor.const_data_ptr()) +
               i * tensor.stride(0) * tensor.itemsize();
    };
    int64_t run = to.is_contiguous() && from.is_contiguous() ? to.numel() : 1;

    for (int64_t i = 0; i < to.numel(); i += run)
        CALL(cuMemcpyAsync, address(to, i), address(from, i), run * to.itemsize(), current);
    return to;
}

TORCH_LIBRARY_IMPL(aten, CUDA, library)
{
    library.impl("empty.memory_format", empty);
    library.impl("as_strided", at::native::as_strided_tensorimpl);
    library.impl("view", at::native::view);
    library.impl("copy_", copy);
}

} // namespace

/* Makes a new stream the thread's current one. */
extern "C" CUstream stand_in_use_new_stream()
{
    return current = handle_of(Guard().getStreamFromGlobalPool({c10::kCUDA, INDEX}, false));
}

/* For another stream than the current one. */
extern "C" bool stand_in_is_recorded(void *data)
{
    std::scoped_lock lock(mutex);

    return std::ranges::any_of(recorded, [&](const auto &entry) {
        return entry.first == data && entry.second != current;
    });
}
