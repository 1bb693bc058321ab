/* No work is dropped under a lock: freeing a tensor may take the GIL. */
#include "backlog.hpp"

namespace tutti
{

/* A prologue adds only buffers of the work's own, and another thread may be running it. */
void Backlog::note_outputs(const Work &work)
{
    if (work.prologue)
        return;
    for (auto [start, end] : work.packer.outputs) {
        auto next = outputs_.upper_bound(start);

        for (; next != outputs_.end() && next->second.start < end; next = outputs_.erase(next)) {
            start = std::min(start, next->second.start);
            end = std::max(end, next->first);
        }
        if (start < end)
            outputs_.emplace_hint(next, end, Output{start, work.turn});
    }
}

bool Backlog::is_pending(Span span)
{
    for (auto next = outputs_.upper_bound(span.start);
         next != outputs_.end() && next->second.start < span.end; next = outputs_.erase(next))
        if (next->second.turn >= delivered_)
            return true;
    return false;
}

bool Backlog::may_start(const Work &work) const
{
    return !newest_ || !(newest_copies_back_ || work.copies_in());
}

/* Returns the one that was the newest. */
Work::Pointer Backlog::promote(Work::Pointer work)
{
    newest_copies_back_ = work->copies_back();
    return std::exchange(newest_, std::move(work));
}

bool Backlog::take(const Work::Pointer &work)
{
    Work::Pointer older;
    std::scoped_lock lock(mutex_);

    /* Only a work that has another behind it pays for a note. */
    if (const Work *last = deferred_.empty() ? newest_.get() : deferred_.back().get()) {
        note_outputs(*last);
        if (work->packer.copies_in())
            work->packer.copy_in_early([this](Span span) { return is_pending(span); });
    } else {
        outputs_.clear();
    }
    work->turn = turns_++;
    if (deferred_.empty() && may_start(*work)) {
        older = promote(work);
        return false;
    }
    work->defer();
    deferred_.push_back(work);
    return true;
}

Work::Pointer Backlog::newest()
{
    std::scoped_lock lock(mutex_);

    return newest_;
}

Work::Pointer Backlog::last_deferred()
{
    std::scoped_lock lock(mutex_);

    return deferred_.empty() ? Work::Pointer() : deferred_.back();
}

void Backlog::note_arrival(Work &receive)
{
    std::scoped_lock lock(arrivals_mutex_);

    arrivals_.emplace(&receive, Work::Pointer::reclaim_copy(&receive));
}

void Backlog::deliver_arrivals()
{
    std::vector<Work::Pointer> receives;
    std::unique_lock lock(arrivals_mutex_);

    for (auto &[_, receive] : arrivals_)
        receives.push_back(receive);
    lock.unlock();
    for (const Work::Pointer &receive : receives)
        receive->deliver();
}

/* The caller has a reference to the work. */
void Backlog::advance(Work &work)
{
    if (work.is_message()) {
        std::scoped_lock lock(arrivals_mutex_);

        arrivals_.erase(&work);
        return;
    }

    std::vector<Work::Pointer> older;
    std::scoped_lock lock(mutex_);

    if (work.turn != UINT64_MAX)
        delivered_ = std::max(delivered_, work.turn + 1);
    if (newest_.get() != &work)
        return;
    newest_.reset();
    for (; !deferred_.empty() && may_start(*deferred_.front()); deferred_.pop_front()) {
        older.push_back(promote(deferred_.front()));
        newest_->resume();
    }
}

} // namespace tutti
