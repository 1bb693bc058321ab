/* No work is dropped under the lock: freeing a tensor may take the GIL. */
#include "backlog.hpp"

namespace tutti
{

bool Backlog::take(const Work::Pointer &work, const Work::Pointer &awaited)
{
    if (!awaited && idle_)
        return false;

    WithoutGil unlocked;
    std::unique_lock lock(mutex_);

    if (!awaited && entries_.empty())
        return false;

    Work::Pointer gate = awaited ? awaited : entries_.back().gate;
    work->defer(gate);
    entries_.push_back({work, gate});
    idle_ = false;
    lock.unlock();
    if (awaited)
        awaited->getFuture()->addCallback(
            [self = shared_from_this()](c10::ivalue::Future &) { self->advance(); }, false);
    return true;
}

void Backlog::advance()
{
    std::vector<Entry> resumed;
    std::scoped_lock lock(mutex_);

    for (; !entries_.empty() && entries_.front().gate->is_settled(); entries_.pop_front())
        resumed.emplace_back(std::move(entries_.front())).work->resume();
    idle_ = entries_.empty();
}

} // namespace tutti
