/* Decides which tensors need a copy, and makes it. */
#include "staging.hpp"

#include <ATen/MemoryOverlap.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/empty.h>

#include <algorithm>
#include <numeric>

#include "status.hpp"

namespace tutti
{

/* Tutti's limit on a buffer, gaps included. */
constexpr uintptr_t LONGEST_SPAN = uintptr_t{1} << 44;

void check_tensors(at::TensorList tensors, const at::Tensor &like)
{
    for (const at::Tensor &tensor : tensors) {
        TORCH_CHECK_VALUE(tensor.is_cpu(), "tutti takes tensors on the CPU, not on ",
                          tensor.device());
        TORCH_CHECK_VALUE(tensor.layout() == at::kStrided && !tensor.is_nested() &&
                              !tensor.is_quantized(),
                          "tutti takes dense tensors, and sparse COO ones in all_reduce alone");
        TORCH_CHECK_VALUE(tensor.scalar_type() == like.scalar_type(),
                          "the tensors of a call must have one dtype, not ", like.scalar_type(),
                          " and ", tensor.scalar_type());
    }
}

static at::ScalarType reducible_type(at::ScalarType type)
{
    if (native_dtype(type))
        return type;
    TORCH_CHECK_VALUE(at::isComplexType(type) || at::isFloat8Type(type),
                      "tutti cannot reduce tensors of ", type);
    return at::isComplexType(type) ? at::kComplexFloat : at::kFloat;
}

static bool is_plain(const at::Tensor &tensor)
{
    return tensor.is_contiguous() && !tensor.is_conj() && !tensor.is_neg();
}

/* Asking for a pointer to write through ends the sharing of a copy-on-write tensor. */
static char *address(const at::Tensor &tensor, Access access)
{
    return static_cast<char *>(access == Access::READ ? const_cast<void *>(tensor.const_data_ptr())
                                                      : tensor.mutable_data_ptr());
}

static Buffer buffer_at(void *data, size_t bytes, at::ScalarType type, at::TensorList tensors)
{
    tutti_dtype_t dtype = native_dtype(type).value_or(TUTTI_UINT8);

    return {data, bytes / tutti_dtype_size(dtype), dtype, tensors};
}

at::Tensor Staging::pack(at::TensorList tensors, Access access, at::ScalarType type)
{
    at::AutoDispatchBelowADInplaceOrView unrecorded;
    int64_t length = 0, offset = 0;

    for (const at::Tensor &tensor : tensors)
        length += tensor.numel();

    at::Tensor whole = at::empty({length}, at::dtype(type));
    for (const at::Tensor &tensor : tensors) {
        at::Tensor part = whole.narrow(0, offset, tensor.numel()).view(tensor.sizes());

        offset += tensor.numel();
        if (access != Access::WRITE)
            part.copy_(tensor);
        if (access != Access::READ) {
            TORCH_CHECK_VALUE(at::has_internal_overlap(tensor) != at::MemOverlap::Yes,
                              "an output's elements share memory, as after expand(); clone it");
            write_backs_.emplace_back(tensor, part);
        }
    }
    held_.push_back(whole);
    return whole;
}

Buffer Staging::join(at::TensorList tensors, Access access, bool reduced)
{
    check_tensors(tensors, tensors[0]);

    at::ScalarType given = tensors[0].scalar_type(), type = reduced ? reducible_type(given) : given;
    char *start = address(tensors[0], access), *end = start;
    bool in_a_row = type == given;

    for (const at::Tensor &tensor : tensors) {
        in_a_row = in_a_row && is_plain(tensor) && address(tensor, access) == end;
        end += in_a_row ? tensor.nbytes() : 0;
    }
    if (in_a_row) {
        held_.append(tensors.begin(), tensors.end());
        return buffer_at(start, end - start, type, tensors);
    }

    at::Tensor whole = pack(tensors, access, type);
    return buffer_at(whole.data_ptr(), whole.nbytes(), type, tensors);
}

Buffer Staging::scale(at::TensorList tensors, const at::Scalar &factor)
{
    check_tensors(tensors, tensors[0]);

    at::AutoDispatchBelowADInplaceOrView unrecorded;
    at::ScalarType type = reducible_type(tensors[0].scalar_type());
    at::Tensor whole = pack(tensors, Access::READ, type);

    if (at::isFloat8Type(type))
        whole.copy_(whole.to(at::kFloat).mul_(factor));
    else
        whole.mul_(factor);
    return buffer_at(whole.data_ptr(), whole.nbytes(), type, tensors);
}

/* Gives the blocks offsets from the lowest of them. False if that cannot describe them. */
static bool locate(const std::vector<Buffer> &parts, Access access, Blocks &blocks)
{
    size_t element = tutti_dtype_size(blocks.dtype);
    std::vector<std::pair<uintptr_t, size_t>> order; /* address, rank */

    for (size_t rank = 0; rank < parts.size(); rank++)
        if (parts[rank].count > 0)
            order.emplace_back(reinterpret_cast<uintptr_t>(parts[rank].data), rank);
    std::ranges::sort(order);

    uintptr_t end = 0;
    for (auto [start, rank] : order) {
        uintptr_t offset = start - order[0].first;

        if (offset % element != 0 || (access != Access::READ && offset < end))
            return false;
        end = offset + parts[rank].count * element;
        if (end >= LONGEST_SPAN)
            return false;
        blocks.offsets[rank] = offset / element;
        blocks.data = parts[order[0].second].data;
    }
    return true;
}

Blocks Staging::spread(at::TensorList tensors, Access access)
{
    size_t earlier_write_backs = write_backs_.size();
    std::vector<Buffer> parts;
    Blocks blocks;

    check_tensors(tensors, tensors[0]);
    for (const at::Tensor &tensor : tensors) {
        parts.push_back(join(tensor, access));
        blocks.counts.push_back(parts.back().count);
    }
    blocks.dtype = parts[0].dtype;
    blocks.tensors = tensors;
    blocks.offsets.resize(tensors.size());
    if (!locate(parts, access, blocks)) {
        write_backs_.resize(earlier_write_backs);
        blocks.data = join(tensors, access).data;
        std::exclusive_scan(blocks.counts.begin(), blocks.counts.end(), blocks.offsets.begin(),
                            size_t{0});
    }
    return blocks;
}

void Staging::write_back()
{
    /* As with a tensor that Tutti fills itself, autograd is not told. */
    at::AutoDispatchBelowADInplaceOrView unrecorded;

    for (auto &[to, from] : write_backs_)
        to.copy_(from);
}

} // namespace tutti
