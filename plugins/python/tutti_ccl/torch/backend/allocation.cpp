/* Gives DDP's buckets memory that the ranks of a host share. */
#include <ATen/ops/empty.h>

#include "backend.hpp"

namespace tutti
{

/* A smaller allreduce gains nothing from it. */
constexpr size_t LEAST_SHARED_BYTES = 256 << 10;

/* PyTorch passes only the index, which a CPU tensor lacks. */
bool Backend::supportsTensorAlloc(c10::DeviceIndex device)
{
    return device < 0;
}

/* This must not communicate: one rank alone may copy or unpickle a DDP model. Where there is no
 * shared memory to be had, the tensor keeps its own, whose pages it has not touched. */
at::Tensor Backend::allocateTensor(long size, at::TensorOptions options)
{
    at::Tensor tensor = at::empty({size}, options);
    const at::Storage &storage = tensor.storage();
    void *memory = nullptr;

    if (storage.device().is_cpu() && !options.pinned_memory() &&
        storage.nbytes() >= LEAST_SHARED_BYTES &&
        tutti_mem_alloc_local(team_, storage.nbytes(), &memory) == TUTTI_OK)
        storage.set_data_ptr_noswap(
            {memory, memory, [](void *shared) { tutti_mem_free(nullptr, shared); }, at::kCPU});
    return tensor;
}

} // namespace tutti
