/* The sum of sparse tensors: every rank gathers all the entries, and adds them in one order. */
#include <ATen/core/LegacyTypeDispatch.h>

#include "backend.hpp"

namespace tutti
{

using c10d::ReduceOp;

/* What the ranks must agree on, in a fixed number of words. */
static int64_t form_of(const at::Tensor &tensor, const ReduceOp &op)
{
    size_t hash = c10::get_hash(tensor.sparse_dim(), static_cast<int>(tensor.scalar_type()),
                                static_cast<int>(op.op_));

    for (int64_t extent : tensor.sizes())
        hash = c10::hash_combine(hash, extent);
    return static_cast<int64_t>(hash);
}

/* PyTorch passes a real view of a complex tensor, and new entries would not show through that. */
static at::Tensor owner_of(const at::Tensor &tensor)
{
    bool is_real_view =
        tensor.is_view() && tensor._base().is_sparse() && tensor._base().is_complex();

    return is_real_view ? at::Tensor(tensor._base()) : tensor;
}

/* Room for every rank's rows, where this one has `own`. */
static at::Tensor room_for(const at::Tensor &own, const std::vector<int64_t> &rows)
{
    std::vector<int64_t> sizes = own.sizes().vec();

    sizes[0] = c10::sum_integers(rows);
    return at::empty(sizes, own.options());
}

/* `summaries` has each rank's number of rows, and its form. */
static std::vector<int64_t> rows_of(const at::Tensor &summaries, int rank, const at::Tensor &own)
{
    auto summary = summaries.accessor<int64_t, 2>();
    std::vector<int64_t> rows;

    for (int64_t peer = 0; peer < summaries.size(0); peer++) {
        TORCH_CHECK_VALUE(summary[peer][1] == summary[rank][1], "sparse all_reduce: rank ", peer,
                          " passed another size, dtype or op than rank ", rank, "'s ", own.sizes(),
                          " of ", own.scalar_type());
        rows.push_back(summary[peer][0]);
    }
    return rows;
}

/* Gathers the ranks' entries, and leaves their sum over `divisor` in `tensor`. */
static void add_sum(Work &work, const at::Tensor &tensor, const at::Tensor &own,
                    const std::vector<int64_t> &rows, int divisor)
{
    at::AutoDispatchBelowADInplaceOrView unrecorded;
    at::Tensor own_indices = own._indices().t(), own_values = own._values();
    at::Tensor indices = room_for(own_indices, rows), values = room_for(own_values, rows);

    add_allgather(work, indices.split_with_sizes(rows), own_indices);
    add_allgather(work, values.split_with_sizes(rows), own_values);
    work.epilogue = [tensor, indices, values, divisor] {
        at::AutoDispatchBelowADInplaceOrView unrecorded;
        at::Tensor sum =
            at::_sparse_coo_tensor_unsafe(indices.t(), values, tensor.sizes(), tensor.options())
                .coalesce();

        if (divisor > 1)
            sum._values().div_(divisor);
        tensor.copy_(sum);
    };
}

/* The tensor's entries depend on earlier calls, and the sizes of the buffers on the peers. So there
 * are two works, each of which looks at them only as it starts. */
Backend::Handle Backend::allreduce_sparse(Tensors &tensors, const c10d::AllreduceOptions &options)
{
    at::AutoDispatchBelowADInplaceOrView unrecorded;
    at::Tensor tensor = owner_of(only(tensors));
    const ReduceOp &op = options.reduceOp;
    bool average = op.op_ == ReduceOp::AVG && (tensor.is_floating_point() || tensor.is_complex());

    TORCH_CHECK_VALUE(tensor.is_sparse() && tensor.is_cpu(), "expected a sparse tensor on the CPU");
    TORCH_CHECK_VALUE(op.op_ == ReduceOp::SUM || average,
                      "sparse tensors take ReduceOp.SUM, or AVG if they hold floats");

    auto own = std::make_shared<at::Tensor>();
    at::Tensor summary = at::empty({2}, at::kLong), summaries = at::empty({size_, 2}, at::kLong);
    auto work = begin(c10d::OpType::_ALLREDUCE_SPARSE, "sparse_all_reduce", tensors, tensors,
                      options.timeout);
    auto sizes =
        begin(c10d::OpType::_ALLGATHER_BASE, "all_gather", summary, {summaries}, options.timeout);

    add_allgather(*sizes, summaries.unbind(), summary);
    sizes->prologue = [tensor, own, summary, form = form_of(tensor, op)] {
        at::AutoDispatchBelowADInplaceOrView unrecorded;

        *own = tensor.coalesce();
        std::ranges::copy(std::array{own->_nnz(), form}, summary.data_ptr<int64_t>());
    };
    launch(sizes, true);

    /* Now, since a thread may ask for the future while another runs the prologue. */
    work->packer.placement.admit(tensor.device());
    work->prologue = [&work = *work, sizes, tensor, own, summaries, divisor = average ? size_ : 1] {
        sizes->rethrow_failure();
        add_sum(work, tensor, *own, rows_of(summaries, work.rank(), *own), divisor);
    };
    return launch(std::move(work), is_async(options));
}

} // namespace tutti
