/* Turns tensors into Tutti's buffers, and keeps them alive while an operation runs. A tensor is its
 * own buffer unless it is strided, or has a datatype in which Tutti cannot reduce. */
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/SmallVector.h>
#include <tutti.h>

#include <vector>

#include "placement.hpp"

namespace tutti
{

using Tensors = std::vector<at::Tensor>;

enum class Access { READ, WRITE, UPDATE };

/* A datatype that Tutti lacks travels as bytes. */
struct Buffer {
    void *data = nullptr;
    size_t count = 0;
    tutti_dtype_t dtype = TUTTI_UINT8;
    at::TensorList tensors; /* what it stands for; not owned */

    uintptr_t start() const
    {
        return reinterpret_cast<uintptr_t>(data);
    }
    uintptr_t end() const
    {
        return start() + count * tutti_dtype_size(dtype);
    }
};

/* A buffer with a count and an offset for each rank. */
struct Blocks : Buffer {
    std::vector<size_t> counts, offsets;

    bool is_even() const;
};

/* Throws unless all are dense tensors, of the datatype and on the device of `like`. */
void check_tensors(at::TensorList tensors, const at::Tensor &like);

class Staging
{
  public:
    /* With `reduced`, in a datatype that Tutti can reduce. The buffer refers to `tensor`. */
    Buffer lend(const at::Tensor &tensor, Access access, bool reduced = false);

    /* The tensors where they lie, each a block. `own` is the call's other buffer, which may be the
     * block of `rank`. */
    Blocks spread(at::TensorList tensors, Access access, const Buffer &own = {}, int rank = -1,
                  bool reduced = false);

    /* The tensors end to end, times a factor. */
    Blocks scale(at::TensorList tensors, const at::Scalar &factor);

    /* Fills the tensors that were not their own buffers. */
    void write_back();

    Placement placement;

  private:
    at::Tensor pack(at::TensorList tensors, Access access, at::ScalarType type);

    /* Storages and aliases, since `tensor.data = other` lets go of the memory under a tensor. */
    c10::SmallVector<c10::Storage, 2> held_;
    std::vector<std::pair<at::Tensor, at::Tensor>> write_backs_; /* to, from */
};

} // namespace tutti
