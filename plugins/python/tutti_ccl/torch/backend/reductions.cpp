/* The collectives that reduce. */
#include "backend.hpp"

namespace tutti
{

using c10d::OpType;
using c10d::ReduceOp;

static tutti_op_t op_of(const ReduceOp &op)
{
    static constexpr std::pair<ReduceOp::RedOpType, tutti_op_t> ops[] = {
        {ReduceOp::SUM, TUTTI_SUM}, {ReduceOp::AVG, TUTTI_AVG},   {ReduceOp::PRODUCT, TUTTI_PROD},
        {ReduceOp::MIN, TUTTI_MIN}, {ReduceOp::MAX, TUTTI_MAX},   {ReduceOp::BAND, TUTTI_BAND},
        {ReduceOp::BOR, TUTTI_BOR}, {ReduceOp::BXOR, TUTTI_BXOR}, {ReduceOp::PREMUL_SUM, TUTTI_SUM},
    };

    for (auto [theirs, ours] : ops)
        if (theirs == op.op_)
            return ours;
    TORCH_CHECK_VALUE(false, "tutti does not know ReduceOp ", static_cast<int>(op.op_));
}

static at::Tensor factor_of(const ReduceOp &op, const at::Tensor &tensor)
{
    const auto *given = dynamic_cast<const c10d::NCCLPreMulSumSupplement *>(op.supplement_.get());

    TORCH_CHECK_VALUE(given, "PREMUL_SUM needs a factor, as in ReduceOp.PREMUL_SUM(0.5)");
    TORCH_CHECK_VALUE(tensor.is_floating_point() || tensor.is_complex(),
                      "PREMUL_SUM takes floating-point tensors, not ", tensor.scalar_type());
    if (!given->tensor_factor.defined())
        return at::scalar_tensor(given->double_factor, at::kDouble);
    TORCH_CHECK_VALUE(given->tensor_factor.numel() == 1,
                      "PREMUL_SUM takes a factor of one element");
    return given->tensor_factor;
}

/* `output` is null on a rank that receives nothing. */
static void add_reduction(Work &work, tutti_call_t call, const ReduceOp &op,
                          const at::Tensor &input, const at::Tensor *output)
{
    Packer &packer = work.packer;
    bool scaled = op.op_ == ReduceOp::PREMUL_SUM;
    bool in_place = !scaled && output && input.is_same(*output);
    Buffer src = scaled ? packer.scale(input, factor_of(op, input))
                        : packer.buffer_of(input, in_place ? Access::UPDATE : Access::READ, true);
    Buffer dst = in_place ? src
                 : output ? packer.buffer_of(*output, Access::WRITE, true)
                          : Buffer{};

    call.op = op_of(op);
    call.count = output ? dst.count : src.count;
    work.add(call, src, dst);
}

Backend::Handle Backend::reduce_each(OpType type, Tensors &tensors,
                                     const c10d::AllreduceOptions &options)
{
    auto work = begin(type, "all_reduce", tensors, tensors, options.timeout);

    for (const at::Tensor &tensor : tensors)
        add_reduction(*work, call_of(TUTTI_ALLREDUCE), options.reduceOp, tensor, &tensor);
    return launch(std::move(work), is_async(options));
}

Backend::Handle Backend::allreduce(Tensors &tensors, const c10d::AllreduceOptions &options)
{
    return only(tensors).is_sparse() ? allreduce_sparse(tensors, options)
                                     : reduce_each(OpType::ALLREDUCE, tensors, options);
}

Backend::Handle Backend::allreduce_coalesced(Tensors &tensors,
                                             const c10d::AllreduceCoalescedOptions &options)
{
    return reduce_each(OpType::ALLREDUCE_COALESCED, tensors, options);
}

Backend::Handle Backend::reduce(Tensors &tensors, const c10d::ReduceOptions &options)
{
    const at::Tensor &tensor = only(tensors);
    int root = checked_rank(options.rootRank);
    auto work = begin(OpType::REDUCE, "reduce", tensors, tensors, options.timeout);

    add_reduction(*work, call_of(TUTTI_REDUCE, 0, root), options.reduceOp, tensor,
                  root == rank_ ? &tensor : nullptr);
    return launch(std::move(work), is_async(options));
}

Backend::Handle Backend::reduce_scatter(Tensors &outputs, Lists &inputs,
                                        const c10d::ReduceScatterOptions &options)
{
    const at::Tensor &output = only(outputs);
    const Tensors &blocks = only(inputs);
    auto work = begin(OpType::REDUCE_SCATTER, "reduce_scatter", blocks, outputs, options.timeout);
    const ReduceOp &op = options.reduceOp;

    check_list(blocks, output);

    Buffer dst = work->packer.buffer_of(output, Access::WRITE, true);
    Blocks src = op.op_ == ReduceOp::PREMUL_SUM
                     ? work->packer.scale(blocks, factor_of(op, output))
                     : work->packer.spread(blocks, Access::READ, dst, rank_, true);
    tutti_call_t call = call_of(TUTTI_REDUCE_SCATTER, dst.count);

    call.op = op_of(op);
    call.src_offsets = src.offsets.data();
    if (!src.is_even()) {
        call.collective = TUTTI_REDUCE_SCATTERV;
        call.src_counts = src.counts.data();
    }
    work->add(call, src, dst);
    return launch(std::move(work), is_async(options));
}

Backend::Handle Backend::_reduce_scatter_base(at::Tensor &output, at::Tensor &input,
                                              const c10d::ReduceScatterOptions &options)
{
    Tensors outputs = {output}, inputs = {input};

    return reduce_scatter_tensor_coalesced(outputs, inputs, options);
}

Backend::Handle Backend::reduce_scatter_tensor_coalesced(Tensors &outputs, Tensors &inputs,
                                                         const c10d::ReduceScatterOptions &options)
{
    auto work =
        begin(OpType::_REDUCE_SCATTER_BASE, "reduce_scatter", inputs, outputs, options.timeout);

    TORCH_CHECK_VALUE(inputs.size() == outputs.size(), "each input needs one output");
    for (size_t i = 0; i < inputs.size(); i++) {
        check_whole(inputs[i], outputs[i]);
        add_reduction(*work, call_of(TUTTI_REDUCE_SCATTER), options.reduceOp, inputs[i],
                      &outputs[i]);
    }
    return launch(std::move(work), is_async(options));
}

} // namespace tutti
