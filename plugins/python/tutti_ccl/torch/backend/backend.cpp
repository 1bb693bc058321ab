/* A group's life, and what its operations have in common. */
#include "backend.hpp"

#include <torch/csrc/distributed/c10d/PrefixStore.hpp>

#include <set>

#include "completer.hpp"
#include "status.hpp"

namespace tutti
{

Backend::Backend(const Membership &membership, tutti_team_t *team)
    : c10d::Backend(membership.rank, membership.size), membership_(membership), team_(team)
{
    try {
        Completer::get().adopt(team_);
        init();
        /* The store's server is usually rank 0, which must not leave while others still read. */
        auto work = begin(c10d::OpType::BARRIER, "tutti:barrier", {}, {});

        work->add(call_of(TUTTI_BARRIER), {}, {});
        work->launch(false);
        work->rethrow_failure();
    } catch (...) {
        tutti_team_abort(team_);
        Completer::get().close(team_);
        throw;
    }
}

Backend::~Backend()
{
    if (!closed_)
        Completer::get().close_and_report(team_);
}

const std::string Backend::getBackendName() const
{
    return "tutti";
}

#if PYTORCH_SINCE(2, 9)
c10::intrusive_ptr<c10d::Backend::Options> Backend::getBackendOptions()
{
    return c10::make_intrusive<Options>(getBackendName(), membership_.timeout);
}

void Backend::setTimeout(std::chrono::milliseconds timeout)
{
    TORCH_CHECK_VALUE(timeout.count() > 0, "a timeout must be at least 1 ms");
    membership_.timeout = timeout;
    timeout_ = std::chrono::duration<double>(timeout).count();
}
#endif

/* Every rank counts from 0. */
void Backend::setSequenceNumberForGroup()
{
}

uint64_t Backend::getSequenceNumberForGroup()
{
    return sequence_;
}

/* ---- Ends ---- */

/* It also ends another thread's wait in `shutdown` or `shrink`. */
void Backend::abort()
{
    ends_++;
    tutti_team_abort(team_);
}

void Backend::shutdown()
{
    Completer &completer = Completer::get();

    ends_++;
    closed_ = true;
    try {
        completer.linger(team_, check_signals);
        if (program_is_failing())
            tutti_team_abandon(team_);
    } catch (...) {
        tutti_team_abort(team_);
        completer.close(team_);
        throw;
    }
    if (std::string mismatch = completer.close(team_); !mismatch.empty())
        raise_mismatch(mismatch);
}

#if PYTORCH_SINCE(2, 10)
constexpr int SHRINK_ABORT = 1; /* torch.distributed's flag */

bool Backend::supportsShrinking() const
{
    return true;
}

/* PyTorch may exclude a rank that is alive and takes no part, so the rest meet anew. */
c10::intrusive_ptr<c10d::Backend> Backend::shrink(const std::vector<int64_t> &excluded, int flags,
                                                  const c10::intrusive_ptr<Options> &options)
{
    WithoutGil unlocked;
    Membership shrunk = membership_;
    std::set<int64_t> gone(excluded.begin(), excluded.end());

    TORCH_CHECK_VALUE(!gone.contains(rank_), "rank ", rank_, " is excluded, and must not shrink");
    for (int64_t rank : gone) {
        shrunk.rank -= checked_rank(rank) < rank_;
        shrunk.size--;
    }
    shrunk.name += "/shrunk";
    shrunk.store = c10::make_intrusive<c10d::PrefixStore>("without " + c10::Join(",", gone),
                                                          membership_.store);
    if (options)
        shrunk.timeout = options->timeout;
    if (flags & SHRINK_ABORT)
        abort();
    return join_survivors(shrunk, [this, ends = ends_.load()] { return ends_ != ends; });
}
#endif

/* ---- Works ---- */

Work::Pointer Backend::begin(c10d::OpType type, const char *title, at::TensorList inputs,
                             Tensors results, std::chrono::milliseconds timeout)
{
    TORCH_CHECK_WITH(DistBackendError, !closed_, "group \"", membership_.name,
                     "\" has been destroyed");
    return c10::make_intrusive<Work>(Work::Origin{team_, backlog_, rank_, timeout_, timeout}, type,
                                     title, inputs, std::move(results));
}

/* A future's callback often starts a collective and waits for its future, as PowerSGD's does. The
 * completer is the thread that would have to settle it, so it does that at once. */
Backend::Handle Backend::launch(Work::Pointer work, bool asynchronous)
{
    WithoutGil unlocked;
    bool collective = !work->is_message();

    sequence_ += collective;
    asynchronous = asynchronous && !(collective && Completer::is_calling());
    if (!collective || !backlog_->take(work))
        work->launch(asynchronous);
    else if (!asynchronous)
        work->wait(kNoTimeout);
    if (batch_)
        batch_->follow(work);
    return work;
}

/* Operations start when they are called, which cannot deadlock. A batch only joins their ends. */
void Backend::startCoalescing()
{
    batch_ = begin(c10d::OpType::COALESCED, "tutti:coalesced", {}, {});
}

Backend::Handle Backend::endCoalescing()
{
    Work::Pointer batch = std::move(batch_);

    TORCH_CHECK(batch, "coalescing was never started");
    batch->launch(true);
    return batch;
}

/* ---- Arguments ---- */

int Backend::checked_rank(int64_t rank) const
{
    TORCH_CHECK_VALUE(rank >= 0 && rank < size_, "rank ", rank, " is not in a group of ", size_);
    return static_cast<int>(rank);
}

/* Extents of 1 change nothing of where an element lies. */
static at::DimVector squeezed(const at::Tensor &tensor)
{
    at::DimVector shape;

    std::ranges::remove_copy(tensor.sizes(), std::back_inserter(shape), 1);
    return shape;
}

static bool are_alike(const at::Tensor &one, const at::Tensor &other)
{
    return one.numel() == other.numel() && (one.numel() == 0 || squeezed(one) == squeezed(other));
}

void Backend::check_length(const Tensors &list) const
{
    TORCH_CHECK_VALUE(std::ssize(list) == size_, "the list has ", list.size(),
                      " tensors, and the group ", size_, " ranks");
}

void Backend::check_list(const Tensors &list, const at::Tensor &own) const
{
    check_length(list);
    check_tensors(list, own);
    TORCH_CHECK_VALUE(are_alike(list[rank_], own), "rank ", rank_, "'s tensor has size ",
                      own.sizes(), ", and its place in the list ", list[rank_].sizes());
}

void Backend::check_even_list(const Tensors &list, const at::Tensor &own) const
{
    check_list(list, own);
    for (const at::Tensor &tensor : list)
        TORCH_CHECK_VALUE(are_alike(tensor, own), "each tensor in the list must have size ",
                          own.sizes(), ", not ", tensor.sizes());
}

/* Whether the blocks are stacked or joined along the first dimension, or either side is flat. */
static bool lines_up(const at::DimVector &whole, const at::DimVector &block)
{
    if (whole.size() <= 1 || block.size() <= 1)
        return true;

    auto rest = at::IntArrayRef(whole).slice(1);
    return rest == at::IntArrayRef(block) || rest == at::IntArrayRef(block).slice(1);
}

void Backend::check_whole(const at::Tensor &whole, const at::Tensor &block) const
{
    check_tensors(whole, block);
    TORCH_CHECK_VALUE(whole.numel() == block.numel() * size_ &&
                          (whole.numel() == 0 || lines_up(squeezed(whole), squeezed(block))),
                      "a tensor of size ", whole.sizes(), " does not hold one of size ",
                      block.sizes(), " for each of ", size_, " ranks along its first dimension");
}

} // namespace tutti
