/* Turns tensors into Tutti's buffers, and keeps them alive while an operation runs. A tensor is its
 * own buffer unless it is strided, or has a datatype in which Tutti cannot reduce. */
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/SmallVector.h>
#include <tutti.h>

#include <functional>
#include <vector>

#include "streams/placement.hpp"

namespace tutti
{

using Tensors = std::vector<at::Tensor>;

enum class Access { READ, WRITE, UPDATE };

/* From a tensor's first byte to the one past its last, gaps included. */
struct Span {
    uintptr_t start, end;
};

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

using Copies = std::vector<std::pair<at::Tensor, at::Tensor>>; /* to, from */

/* On the current stream. As with a tensor that Tutti fills itself, autograd is not told. */
void run_copies(const Copies &copies);

class Packer
{
  public:
    explicit Packer(Placement placement) : placement(placement)
    {
    }

    /* With `reduced`, in a datatype that Tutti can reduce. The buffer refers to `tensor`. */
    Buffer buffer_of(const at::Tensor &tensor, Access access, bool reduced = false);

    /* The tensors where they lie, each a block. `own` is the call's other buffer, which may be the
     * block of `rank`. */
    Blocks spread(at::TensorList tensors, Access access, const Buffer &own = {}, int rank = -1,
                  bool reduced = false);

    /* The tensors end to end, times the one element of `factor`. */
    Blocks scale(at::TensorList tensors, const at::Tensor &factor);

    /* Fills the buffers that are not tensors, and afterwards the tensors from those. */
    void copy_in();
    void copy_back();

    /* For a work that is ordered, whose memory the caching allocator must keep for that stream. */
    void move_to_group_stream();
    /* Instead of `copy_back`. */
    Copies take_copies_back()
    {
        return std::exchange(copies_back_, {});
    }

    /* Ahead of `copy_in`: reads the tensors that no earlier call has yet to write. */
    void copy_in_early(const std::function<bool(Span)> &is_pending);

    bool copies_in() const
    {
        return !copies_.empty() || !scalings_.empty();
    }
    bool copies_back() const
    {
        return !copies_back_.empty();
    }

    Placement placement;
    c10::SmallVector<Span, 1> outputs;
    std::string remark; /* names the stand-in for a datatype, if there is one */

  private:
    void admit(const at::Tensor &tensor, at::ScalarType type);
    at::Tensor pack(at::TensorList tensors, Access access, at::ScalarType type);

    /* Storages and aliases, since `tensor.data = other` lets go of the memory under a tensor. */
    c10::SmallVector<c10::Storage, 2> held_;
    Copies copies_, copies_back_;
    std::vector<std::pair<at::Tensor, at::Tensor>> scalings_; /* buffer, factor */
};

} // namespace tutti
