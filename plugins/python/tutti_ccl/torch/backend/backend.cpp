/* A group's life, and what its operations have in common. */
#include "backend.hpp"

#include <ATen/record_function.h>

#include "completer.hpp"
#include "status.hpp"

namespace tutti
{

static const char *name_of(const Membership &membership)
{
    return membership.as_gloo ? "gloo" : "tutti";
}

Backend::Backend(const Membership &membership, tutti_team_t *team)
    : c10d::Backend(membership.rank, membership.size),
      shown_options(c10::make_intrusive<Options>(name_of(membership), membership.timeout)),
      membership_(membership), team_(team), closed_(!team), handle_(make_handle(membership)),
      limit_(membership.timeout)
{
    if (!team) {
        init();
        return;
    }
    try {
        Completer::get().adopt(team_, membership.as_gloo);
        if (membership.ordered_device >= 0)
            stream_ =
                take_stream({c10::kCUDA, static_cast<c10::DeviceIndex>(membership.ordered_device)});
        init();
        await_members();
    } catch (...) {
        tutti_team_abort(team_);
        Completer::get().close(team_);
        throw;
    }
}

/* The store's server is usually rank 0, which must not leave while others still read. This barrier
 * is made of messages, so that the program's own first collective is number 1. Each is the first
 * of its pair, so no receive of the program's can take it. */
void Backend::await_members()
try {
    Uncounted own_calls;

    for (int step = 1; step < size_; step *= 2) {
        auto work = begin(c10d::OpType::BARRIER, "barrier", {}, {});

        work->add(call_of(TUTTI_SEND, 0, (rank_ + step) % size_), {}, {});
        work->add(call_of(TUTTI_RECV, 0, (rank_ + size_ - step) % size_), {}, {});
        work->launch(false);
        work->rethrow_failure();
    }
} catch (const c10::DistBackendError &) { // NOLINT(bugprone-empty-catch)
    /* A rank that is through may have failed the group by now. The first call reports that. */
}

Backend::~Backend()
{
    hooks_->close();
    if (!closed_)
        Completer::get().close_and_report(team_);
}

const std::string Backend::getBackendName() const
{
    return name_of(membership_);
}

#if PYTORCH_SINCE(2, 9)
c10::intrusive_ptr<c10d::Backend::Options> Backend::getBackendOptions()
{
    return shown_options;
}
#endif

void Backend::setTimeout(std::chrono::milliseconds timeout)
{
    TORCH_CHECK_VALUE(timeout.count() > 0, "a timeout must be at least 1 ms");
    limit_ = shown_options->timeout = timeout;
    timeout_ = std::chrono::duration<double>(timeout).count();
}

#if PYTORCH_SINCE(2, 14)
void Backend::addEphemeralTimeout(const std::chrono::milliseconds &timeout)
{
    WithoutGil unlocked;
    std::scoped_lock lock(ephemerals_mutex_);

    ephemerals_.push_back({timeout, {}});
    has_ephemerals_ = true;
}
#endif

/* As on Gloo, works are not timed. */
void Backend::enableCollectivesTiming()
{
}

/* Every rank counts from 0. */
void Backend::setSequenceNumberForGroup()
{
}

uint64_t Backend::getSequenceNumberForGroup()
{
    return sequence_;
}

/* ---- Ends ---- */

/* It also ends another thread's wait in `shutdown`, or for a new group. Gloo's callers abort in
 * place of a destroy too, and their peers still get what has been sent. */
void Backend::abort()
{
    ends_++;
    hooks()->note_raised();
    if (!membership_.as_gloo)
        tutti_team_abort(team_);
    hooks()->note_failure(TUTTI_ERR_ABORTED);
    if (membership_.as_gloo) {
        closed_ = true;
        tutti_team_abandon(team_);
        Completer::get().close(team_);
    }
}

/* A group of Gloo's serves on until its last user lets go of it, as a DDP model may do late. */
void Backend::shutdown()
{
    Completer &completer = Completer::get();
    bool failing = program_is_failing();

    if (membership_.as_gloo && !failing)
        return;
    ends_++;
    closed_ = destroyed_ = true;
    hooks_->close();
    try {
        completer.linger(team_, failing, check_signals);
        if (failing)
            tutti_team_abandon(team_);
    } catch (...) {
        tutti_team_abort(team_);
        completer.close(team_);
        throw;
    }

    std::string unraised = hooks_->unraised_failure(), failure = completer.close(team_);
    hooks_->note_raised();
    if (!unraised.empty() || !failure.empty())
        raise_from_destroy(unraised.empty() ? failure : unraised);
}

/* ---- Hooks ---- */

std::shared_ptr<Hooks> Backend::hooks()
{
    std::scoped_lock lock(hooks_mutex_);

    return hooks_;
}

c10d::ErrorType Backend::getError()
{
    return hooks()->error();
}

#if PYTORCH_SINCE(2, 14)
void Backend::registerAbortHook(int64_t id, c10d::AbortHook hook)
{
    hooks_->add_abort_hook(id, std::move(hook));
}

void Backend::unregisterAbortHook(int64_t id)
{
    hooks_->remove_abort_hook(id);
}
#endif

#if PYTORCH_SINCE(2, 15)
bool Backend::supportsAbortHooks() const
{
    return true;
}
#endif

#if HAS_COMPLETION_HOOKS
bool Backend::supportsCompletionHooks() const
{
    return true;
}

void Backend::registerCompletionHook(int64_t id, c10d::CompletionHook hook)
{
    hooks_->add_completion_hook(id, std::move(hook));
}

void Backend::unregisterCompletionHook(int64_t id)
{
    hooks_->remove_completion_hook(id);
}
#endif

/* ---- Works ---- */

Work::Pointer Backend::begin(c10d::OpType type, const char *title, at::TensorList inputs,
                             Tensors results, std::chrono::milliseconds timeout)
{
    TORCH_CHECK_WITH(DistBackendError, !closed_,
                     team_ || destroyed_
                         ? "the group has been destroyed"
                         : "the group has not been initialized; reconfigure it first");

    bool profiled = at::hasCallbacks();
    std::string full_title = profiled ? c10::str(name_of(membership_), ":", title) : "";

    return c10::make_intrusive<Work>(Work::Origin{team_, backlog_, hooks_, rank_, timeout_, limit_,
                                                  timeout, membership_.as_gloo, stream_},
                                     type, profiled ? full_title.c_str() : nullptr, inputs,
                                     std::move(results));
}

/* No work is dropped under the lock: freeing a tensor may take the GIL. */
std::chrono::milliseconds Backend::ephemeral_timeout_of(const Work::Pointer &work)
{
    std::chrono::milliseconds sum{};
    std::list<Ephemeral> expired;
    std::scoped_lock lock(ephemerals_mutex_);

    while (!ephemerals_.empty() && ephemerals_.front().first &&
           ephemerals_.front().first->is_settled())
        expired.splice(expired.end(), ephemerals_, ephemerals_.begin());
    for (auto &[timeout, first] : ephemerals_) {
        sum += timeout;
        if (!first)
            first = work;
    }
    has_ephemerals_ = !ephemerals_.empty();
    return sum;
}

/* A future's callback often starts a collective and waits for its future, as PowerSGD's does. The
 * completer is the thread that would have to settle it, so it does that at once. */
Backend::Handle Backend::launch(Work::Pointer work, bool asynchronous)
{
    WithoutGil unlocked;
    bool collective = !work->is_message();

    work->sequence = collective ? ++sequence_ : sequence_.load();
    if (has_ephemerals_)
        work->lengthen(ephemeral_timeout_of(work));
    if (work->packer.placement.is_ordered())
        return enqueue(std::move(work), asynchronous);
    asynchronous = asynchronous && !(collective && Completer::is_calling());
    if (!collective || !backlog_->take(work))
        work->launch(asynchronous);
    else if (!asynchronous)
        work->wait(kNoTimeout);
    if (batch_)
        batch_->follow(work);
    return work;
}

/* Which collectives are deferred differs from rank to rank, so none may be overtaken. */
void Backend::await_deferred()
{
    WithoutGil unlocked;

    if (Work::Pointer last = backlog_->last_deferred())
        while (!last->drive(deadline_after(SLICE)))
            check_signals();
}

Backend::Handle Backend::enqueue(Work::Pointer work, bool asynchronous)
{
    auto ordered = batch_ ? ordered_batch_ : nullptr;

    if (!ordered && stream_)
        ordered = c10::make_intrusive<OrderedWork>(
            rank_, batch_ ? c10d::OpType::COALESCED : work->retrieveOpType(), *stream_);
    ordered->add(std::move(work));
    if (batch_)
        return ordered_batch_ = ordered;
    await_deferred();
    ordered->enqueue();
    if (!asynchronous)
        ordered->wait(kNoTimeout);
    return ordered;
}

/* It decides whether batch_isend_irecv makes a batch. */
bool Backend::supportsCoalescing() const
{
    return stream_.has_value();
}

/* Operations start when they are called, which cannot deadlock, and a batch only joins their ends.
 * Those on a stream would hold up the later ones, so they start together at the end. */
void Backend::startCoalescing()
{
    batch_ = begin(c10d::OpType::COALESCED, "coalesced", {}, {});
    ordered_batch_.reset();
}

Backend::Handle Backend::endCoalescing()
{
    Work::Pointer batch = std::move(batch_);
    c10::intrusive_ptr<OrderedWork> ordered = std::move(ordered_batch_);

    TORCH_CHECK(batch, "coalescing was never started");
    if (ordered) {
        await_deferred();
        ordered->enqueue();
    }
    batch->launch(!ordered);
    return ordered ? Handle(ordered) : Handle(batch);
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
