/* No work is dropped under a lock: freeing a tensor may take the GIL. */
#include "backlog.hpp"

namespace tutti
{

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

    if (newest_.get() != &work)
        return;
    newest_.reset();
    for (; !deferred_.empty() && may_start(*deferred_.front()); deferred_.pop_front()) {
        older.push_back(promote(deferred_.front()));
        newest_->resume();
    }
}

} // namespace tutti
