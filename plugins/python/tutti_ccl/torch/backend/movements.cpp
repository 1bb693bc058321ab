/* The operations that only move data. */
#include "backend.hpp"

namespace tutti
{

using c10d::OpType;

static void *block_at(const Blocks &blocks, int rank)
{
    return static_cast<char *>(blocks.data) + blocks.offsets[rank] * tutti_dtype_size(blocks.dtype);
}

static void add_alltoallv(Work &work, Blocks src, Blocks dst)
{
    tutti_call_t call = call_of(TUTTI_ALLTOALLV);
    int rank = work.rank();

    /* Tutti knows whole calls that are in place, but not a rank's own block that is. */
    if (src.counts[rank] == dst.counts[rank] && block_at(src, rank) == block_at(dst, rank))
        src.counts[rank] = dst.counts[rank] = 0;
    call.src_counts = src.counts.data();
    call.src_offsets = src.offsets.data();
    call.dst_counts = dst.counts.data();
    call.dst_offsets = dst.offsets.data();
    work.add(call, src, dst);
}

Backend::Handle Backend::barrier(const c10d::BarrierOptions &options)
{
    auto work = begin(OpType::BARRIER, "barrier", {}, {}, options.timeout);

    /* Programs that name their GPU expect a barrier to cover its kernels, as NCCL's does. */
    if (std::optional<c10::Device> bound = getBoundDeviceId(); bound && is_gpu(*bound))
        await_current_stream(*bound);
    if (stream_) {
        auto copied_back = std::make_shared<c10::Event>(stream_->device_type());

        copied_back->record(*stream_);
        work->epilogue = [copied_back] { copied_back->synchronize(); };
    }
    work->add(call_of(TUTTI_BARRIER), {}, {});
    return launch(std::move(work), is_async(options));
}

Backend::Handle Backend::broadcast(Tensors &tensors, const c10d::BroadcastOptions &options)
{
    int root = checked_rank(options.rootRank);
    auto work = begin(OpType::BROADCAST, "broadcast", tensors, tensors, options.timeout);
    Buffer buffer =
        work->packer.buffer_of(only(tensors), root == rank_ ? Access::READ : Access::WRITE);

    work->add(call_of(TUTTI_BCAST, buffer.count, root), buffer, buffer);
    return launch(std::move(work), is_async(options));
}

/* ---- Gathering and scattering ---- */

void add_allgather(Work &work, const Tensors &outputs, const at::Tensor &input)
{
    Buffer src = work.packer.buffer_of(input, Access::READ);
    Blocks dst = work.packer.spread(outputs, Access::WRITE, src, work.rank());
    tutti_call_t call = call_of(TUTTI_ALLGATHER, src.count);

    call.dst_offsets = dst.offsets.data();
    if (!dst.is_even()) {
        call.collective = TUTTI_ALLGATHERV;
        call.dst_counts = dst.counts.data();
    }
    work.add(call, src, dst);
}

Backend::Handle Backend::allgather(Lists &outputs, Tensors &inputs,
                                   const c10d::AllgatherOptions &options)
{
    auto work = begin(OpType::ALLGATHER, "all_gather", inputs, only(outputs), options.timeout);

    check_list(outputs[0], only(inputs));
    add_allgather(*work, outputs[0], inputs[0]);
    return launch(std::move(work), is_async(options));
}

/* `outputs` has a list for each rank, of a tensor for each input. */
Backend::Handle Backend::allgather_coalesced(Lists &outputs, Tensors &inputs,
                                             const c10d::AllgatherOptions &options)
{
    Lists by_input(inputs.size());
    Tensors results;

    for (const Tensors &list : outputs) {
        TORCH_CHECK_VALUE(list.size() == inputs.size(), "each list needs a tensor for each input");
        for (size_t i = 0; i < list.size(); i++)
            by_input[i].push_back(results.emplace_back(list[i]));
    }

    auto work = begin(OpType::ALLGATHER_COALESCED, "all_gather", inputs, std::move(results),
                      options.timeout);
    for (size_t i = 0; i < inputs.size(); i++) {
        check_list(by_input[i], inputs[i]);
        add_allgather(*work, by_input[i], inputs[i]);
    }
    return launch(std::move(work), is_async(options));
}

Backend::Handle Backend::_allgather_base(at::Tensor &output, at::Tensor &input,
                                         const c10d::AllgatherOptions &options)
{
    Tensors outputs = {output}, inputs = {input};

    return allgather_into_tensor_coalesced(outputs, inputs, options);
}

Backend::Handle Backend::allgather_into_tensor_coalesced(Tensors &outputs, Tensors &inputs,
                                                         const c10d::AllgatherOptions &options)
{
    auto work = begin(OpType::_ALLGATHER_BASE, "all_gather", inputs, outputs, options.timeout);

    TORCH_CHECK_VALUE(inputs.size() == outputs.size(), "each input needs one output");
    for (size_t i = 0; i < inputs.size(); i++) {
        check_whole(outputs[i], inputs[i]);

        Buffer dst = work->packer.buffer_of(outputs[i], Access::WRITE);
        Buffer src = work->packer.buffer_of(inputs[i], Access::READ);
        work->add(call_of(TUTTI_ALLGATHER, src.count), src, dst);
    }
    return launch(std::move(work), is_async(options));
}

Backend::Handle Backend::gather(Lists &outputs, Tensors &inputs, const c10d::GatherOptions &options)
{
    const at::Tensor &input = only(inputs);
    int root = checked_rank(options.rootRank);
    Tensors list = root == rank_ ? only(outputs) : Tensors();
    auto work = begin(OpType::GATHER, "gather", inputs, list, options.timeout);
    Buffer src = work->packer.buffer_of(input, Access::READ);
    tutti_call_t call = call_of(TUTTI_GATHER, src.count, root);
    Blocks dst;

    if (root == rank_) {
        check_even_list(list, input);
        dst = work->packer.spread(list, Access::WRITE, src, rank_);
        call.dst_offsets = dst.offsets.data();
    }
    work->add(call, src, dst);
    return launch(std::move(work), is_async(options));
}

#if PYTORCH_SINCE(2, 14)
Backend::Handle Backend::gather_single(at::Tensor &output, at::Tensor &input,
                                       const c10d::GatherOptions &options)
{
    int root = checked_rank(options.rootRank);
    Tensors results = root == rank_ ? Tensors{output} : Tensors();
    auto work = begin(OpType::GATHER, "gather", input, results, options.timeout);
    Buffer dst;

    if (root == rank_) {
        check_whole(output, input);
        dst = work->packer.buffer_of(output, Access::WRITE);
    }

    Buffer src = work->packer.buffer_of(input, Access::READ);
    work->add(call_of(TUTTI_GATHER, src.count, root), src, dst);
    return launch(std::move(work), is_async(options));
}
#endif

Backend::Handle Backend::scatter(Tensors &outputs, Lists &inputs,
                                 const c10d::ScatterOptions &options)
{
    const at::Tensor &output = only(outputs);
    int root = checked_rank(options.rootRank);
    Tensors list = root == rank_ ? only(inputs) : Tensors();
    auto work = begin(OpType::SCATTER, "scatter", list, outputs, options.timeout);
    Buffer dst = work->packer.buffer_of(output, Access::WRITE);
    tutti_call_t call = call_of(TUTTI_SCATTER, dst.count, root);
    Blocks src;

    if (root == rank_) {
        check_even_list(list, output);
        src = work->packer.spread(list, Access::READ, dst, rank_);
        call.src_offsets = src.offsets.data();
    }
    work->add(call, src, dst);
    return launch(std::move(work), is_async(options));
}

/* ---- All to all ---- */

Backend::Handle Backend::alltoall(Tensors &outputs, Tensors &inputs,
                                  const c10d::AllToAllOptions &options)
{
    auto work = begin(OpType::ALLTOALL, "all_to_all", inputs, outputs, options.timeout);

    check_length(inputs);
    check_length(outputs);
    check_tensors(outputs, inputs[0]);

    Blocks dst = work->packer.spread(outputs, Access::WRITE);
    add_alltoallv(*work, work->packer.spread(inputs, Access::READ), dst);
    return launch(std::move(work), is_async(options));
}

/* Cuts the buffer of one tensor along its first dimension: evenly, if there are no splits. */
static Blocks split_rows(const Buffer &buffer, Backend::Splits splits, int size)
{
    const at::Tensor &tensor = buffer.tensors[0];
    TORCH_CHECK_VALUE(tensor.dim() > 0, "all_to_all_single cannot split a scalar");

    int64_t rows = tensor.size(0), left = rows;
    size_t row = rows > 0 ? buffer.count / rows : 0;
    Blocks blocks = {buffer, {}, {}};

    if (splits.empty()) {
        TORCH_CHECK_VALUE(rows % size == 0, rows, " rows do not divide among ", size, " ranks");
        splits.assign(size, rows / size);
    }
    for (int64_t split : splits) {
        if (split < 0 || split > left)
            break;
        blocks.counts.push_back(split * row);
        blocks.offsets.push_back((rows - left) * row);
        left -= split;
    }
    TORCH_CHECK_VALUE(std::ssize(splits) == size && std::ssize(blocks.counts) == size && left == 0,
                      "the split sizes ", at::IntArrayRef(splits), " do not deal ", rows,
                      " rows to ", size, " ranks");
    return blocks;
}

/* Always the v form: a rank without splits cannot know that the others have none. */
Backend::Handle Backend::alltoall_base(at::Tensor &output, at::Tensor &input, Splits &output_splits,
                                       Splits &input_splits, const c10d::AllToAllOptions &options)
{
    auto work = begin(OpType::ALLTOALL_BASE, "all_to_all", input, {output}, options.timeout);

    check_tensors(output, input);

    Blocks dst = split_rows(work->packer.buffer_of(output, Access::WRITE), output_splits, size_);
    Blocks src = split_rows(work->packer.buffer_of(input, Access::READ), input_splits, size_);
    add_alltoallv(*work, src, dst);
    return launch(std::move(work), is_async(options));
}

/* ---- Messages ---- */

Backend::Handle Backend::send(Tensors &tensors, int peer, int tag)
{
    auto work = begin(OpType::SEND, "send", tensors, tensors);
    Buffer buffer = work->packer.buffer_of(only(tensors), Access::READ);
    tutti_call_t call = call_of(TUTTI_SEND, buffer.count, checked_rank(peer));

    call.tag = tag;
    work->add(call, buffer, {});
    return launch(std::move(work), true);
}

/* A shorter message leaves the rest of the tensor as it was, so it is an update. */
Backend::Handle Backend::receive(OpType type, Tensors &tensors, int peer, int tag)
{
    auto work = begin(type, peer == TUTTI_ANY_PEER ? "recvAnySource" : "recv", tensors, tensors);
    Buffer buffer = work->packer.buffer_of(only(tensors), Access::UPDATE);
    tutti_call_t call = call_of(TUTTI_RECV, buffer.count, peer);

    call.tag = tag;
    work->add(call, {}, buffer);
    return launch(std::move(work), true);
}

Backend::Handle Backend::recv(Tensors &tensors, int peer, int tag)
{
    return receive(OpType::RECV, tensors, checked_rank(peer), tag);
}

Backend::Handle Backend::recvAnysource(Tensors &tensors, int tag)
{
    return receive(OpType::RECVANYSOURCE, tensors, TUTTI_ANY_PEER, tag);
}

} // namespace tutti
