/* Decides which tensors need a copy, and makes it. */
#include "packing.hpp"

#include <ATen/EmptyTensor.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/empty.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <algorithm>

#include "status.hpp"

namespace tutti
{

/* Tutti's limit on a buffer, gaps included. */
constexpr uintptr_t LONGEST_SPAN = uintptr_t{1} << 44;

/* FSDP, for one, frees the storage under a tensor and leaves its sizes. */
static bool has_memory(const at::Tensor &tensor)
{
    return tensor.numel() == 0 ||
           (tensor.has_storage() &&
            tensor.storage().nbytes() >=
                at::detail::computeStorageNbytes(tensor.sizes(), tensor.strides(),
                                                 tensor.itemsize(), tensor.storage_offset()));
}

void check_tensors(at::TensorList tensors, const at::Tensor &like)
{
    for (const at::Tensor &tensor : tensors) {
        TORCH_CHECK_VALUE(tensor.is_cpu() || is_gpu(tensor.device()),
                          "tutti takes tensors on the CPU, on CUDA or on XPU, not on ",
                          tensor.device());
        TORCH_CHECK_VALUE(tensor.device() == like.device(),
                          "the tensors of a call must be on one device, not on ", like.device(),
                          " and ", tensor.device());
        TORCH_CHECK_VALUE(tensor.layout() == at::kStrided && !tensor.is_nested() &&
                              !tensor.is_quantized(),
                          "tutti takes dense tensors, and sparse COO ones in all_reduce alone");
        TORCH_CHECK_VALUE(tensor.scalar_type() == like.scalar_type(),
                          "the tensors of a call must have one dtype, not ", like.scalar_type(),
                          " and ", tensor.scalar_type());
        TORCH_CHECK_VALUE(has_memory(tensor), "the storage of a tensor of size ", tensor.sizes(),
                          " has been freed or shortened");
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

static Span span_of(const at::Tensor &tensor, Access access)
{
    auto start = reinterpret_cast<uintptr_t>(address(tensor, access));

    return {start, start + at::detail::computeStorageNbytes(tensor.sizes(), tensor.strides(),
                                                            tensor.itemsize())};
}

static Buffer buffer_at(void *data, size_t bytes, at::ScalarType type, at::TensorList tensors)
{
    tutti_dtype_t dtype = moved_dtype(type);

    return {data, bytes / tutti_dtype_size(dtype), dtype, tensors};
}

void Packer::admit(const at::Tensor &tensor, at::ScalarType type)
{
    placement.admit(tensor.device());
    if (!native_dtype(type))
        remark =
            c10::str("; this rank's ", type, " moves as ", tutti_dtype_name(moved_dtype(type)));
}

at::Tensor Packer::pack(at::TensorList tensors, Access access, at::ScalarType type)
{
    at::AutoDispatchBelowADInplaceOrView unrecorded;
    int64_t length = 0, offset = 0;

    for (const at::Tensor &tensor : tensors)
        length += tensor.numel();

    admit(tensors[0], type);

    at::Tensor whole = at::empty({length}, at::dtype(type).device(tensors[0].device()));
    for (const at::Tensor &tensor : tensors) {
        at::Tensor part = whole.narrow(0, offset, tensor.numel()).view(tensor.sizes());

        offset += tensor.numel();
        if (access != Access::WRITE)
            copies_.emplace_back(part, tensor.tensor_data());
        if (access != Access::READ) {
            TORCH_CHECK_VALUE(at::has_internal_overlap(tensor) != at::MemOverlap::Yes,
                              "an output's elements share memory, as after expand(); clone it");
            outputs.push_back(span_of(tensor, access));
            copies_back_.emplace_back(tensor.tensor_data(), part);
        }
    }
    held_.push_back(whole.storage());
    return whole;
}

Buffer Packer::buffer_of(const at::Tensor &tensor, Access access, bool reduced)
{
    check_tensors(tensor, tensor);

    at::ScalarType given = tensor.scalar_type(), type = reduced ? reducible_type(given) : given;

    admit(tensor, type);
    if (type == given && is_plain(tensor)) {
        Buffer buffer = buffer_at(address(tensor, access), tensor.nbytes(), type, tensor);

        held_.push_back(tensor.storage());
        if (access != Access::READ)
            outputs.push_back({buffer.start(), buffer.start() + tensor.nbytes()});
        return buffer;
    }

    at::Tensor whole = pack(tensor, access, type);
    return buffer_at(whole.data_ptr(), whole.nbytes(), type, tensor);
}

/* Of what `pack` has made of the tensors. */
static Blocks blocks_of(const at::Tensor &whole, at::TensorList tensors)
{
    Blocks blocks = {
        buffer_at(whole.data_ptr(), whole.nbytes(), whole.scalar_type(), tensors), {}, {}};
    size_t offset = 0;

    for (const at::Tensor &tensor : tensors) {
        blocks.counts.push_back(tensor.numel() * whole.itemsize() / tutti_dtype_size(blocks.dtype));
        blocks.offsets.push_back(offset);
        offset += blocks.counts.back();
    }
    return blocks;
}

bool Blocks::is_even() const
{
    return std::ranges::count(counts, counts[0]) == std::ssize(counts);
}

Blocks Packer::scale(at::TensorList tensors, const at::Tensor &factor)
{
    check_tensors(tensors, tensors[0]);

    at::Tensor whole = pack(tensors, Access::READ, reducible_type(tensors[0].scalar_type()));

    scalings_.emplace_back(whole, factor.tensor_data());
    return blocks_of(whole, tensors);
}

/* Gives the blocks offsets from the lowest of them. False if that cannot describe them. */
static bool locate(const std::vector<Buffer> &parts, Access access, Blocks &blocks)
{
    size_t element = tutti_dtype_size(blocks.dtype);
    std::vector<std::pair<uintptr_t, size_t>> order; /* address, rank */

    for (size_t rank = 0; rank < parts.size(); rank++)
        if (parts[rank].count > 0)
            order.emplace_back(parts[rank].start(), rank);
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

Blocks Packer::spread(at::TensorList tensors, Access access, const Buffer &own, int rank,
                      bool reduced)
{
    size_t earlier_copies = copies_.size(), earlier_copy_backs = copies_back_.size();
    std::vector<Buffer> parts;
    bool tangled = false;
    Blocks blocks;

    check_tensors(tensors, tensors[0]);

    at::ScalarType given = tensors[0].scalar_type(), type = reduced ? reducible_type(given) : given;

    /* On a GPU, a buffer must lie within one allocation. */
    if (!tensors[0].is_cpu())
        return blocks_of(pack(tensors, access, type), tensors);
    for (const at::Tensor &tensor : tensors) {
        Buffer part = buffer_of(tensor, access, reduced);
        bool in_place = std::ssize(parts) == rank && part.data == own.data;

        tangled |=
            !in_place && std::max(part.start(), own.start()) < std::min(part.end(), own.end());
        parts.push_back(part);
        blocks.counts.push_back(part.count);
    }
    blocks.dtype = parts[0].dtype;
    blocks.tensors = tensors;
    blocks.offsets.resize(tensors.size());
    if (!tangled && locate(parts, access, blocks))
        return blocks;

    copies_.resize(earlier_copies);
    copies_back_.resize(earlier_copy_backs);
    return blocks_of(pack(tensors, access, type), tensors);
}

void run_copies(const Copies &copies)
{
    at::AutoDispatchBelowADInplaceOrView unrecorded;

    for (const auto &[to, from] : copies)
        to.copy_(from);
}

void Packer::move_to_group_stream()
{
    placement.move_to_group_stream();

    auto record = [stream = placement.stream()](const c10::Storage &storage) {
        if (stream && storage.device() == stream->device())
            c10::impl::VirtualGuardImpl(stream->device_type())
                .recordDataPtrOnStream(storage.data_ptr(), *stream);
    };

    std::ranges::for_each(held_, record);
    for (const auto &[_, from] : copies_)
        record(from.storage());
    for (const auto &[to, _] : copies_back_)
        record(to.storage());
}

void Packer::copy_in_early(const std::function<bool(Span)> &is_pending)
{
    at::AutoDispatchBelowADInplaceOrView unrecorded;
    Copies later;

    for (auto &[to, from] : copies_) {
        if (is_pending(span_of(from, Access::READ)))
            later.emplace_back(to, from);
        else
            to.copy_(from);
    }
    copies_ = std::move(later);
    for (auto &[_, factor] : scalings_)
        if (!is_pending(span_of(factor, Access::READ)))
            factor = factor.clone();
    placement.follow_copies();
}

void Packer::copy_in()
{
    if (!copies_in())
        return;

    at::AutoDispatchBelowADInplaceOrView unrecorded;
    c10::OptionalStreamGuard callers(placement.stream());

    run_copies(copies_);
    for (auto &[buffer, factor] : scalings_) {
        if (at::isFloat8Type(buffer.scalar_type()))
            buffer.copy_(buffer.to(at::kFloat).mul_(factor.item()));
        else
            buffer.mul_(factor.item());
    }
    placement.follow_copies();
}

void Packer::copy_back()
{
    if (copies_back_.empty())
        return;

    std::optional<c10::Stream> stream = placement.side_stream();
    c10::OptionalStreamGuard aside(stream);

    run_copies(copies_back_);
    if (stream)
        await_work_on(*stream);
}

} // namespace tutti
