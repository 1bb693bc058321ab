/* Waits for a work, within a timeout if there is one. */
#include <thread>

#include "backlog.hpp"
#include "completer.hpp"
#include "gloo.hpp"
#include "status.hpp"

namespace tutti
{

/* While a thread waits on a work, its end wakes no other. */
class Work::Hold
{
  public:
    explicit Hold(Work &work) : work_(work)
    {
        size_t holds = work.holds_;

        while (holds > 0 && !work.holds_.compare_exchange_weak(holds, holds + 1))
            continue;
        held_ = holds > 0;
        work.waiters_++;
    }

    ~Hold()
    {
        work_.waiters_--;
        if (!held_ || !work_.release())
            return;
        if (work_.settled_)
            Completer::get().forget(work_);
        else
            Completer::get().submit(work_);
    }

  private:
    Work &work_;
    bool held_;
};

static double seconds_until(Clock::time_point deadline)
{
    return std::max(std::chrono::duration<double>(deadline - Clock::now()).count(), 0.0);
}

/* The waiter may be the completer, so it does not count on that to deliver the works ahead. */
bool Work::drive_earlier(Clock::time_point deadline)
{
    while (!started_) {
        Pointer earlier = backlog_->newest();

        if (!earlier || !earlier->started_)
            std::this_thread::sleep_for(
                std::chrono::microseconds(50)); /* another thread starts it */
        else if (earlier.get() != this && earlier->drive(deadline))
            earlier->deliver();
        if (Clock::now() >= deadline)
            break;
    }
    return started_;
}

bool Work::drive(Clock::time_point deadline)
{
    auto ends = [&](tutti_request_t *request) {
        return tutti_request_wait_for(request, seconds_until(deadline)) != TUTTI_IN_PROGRESS;
    };
    auto part_ends = [&](const Pointer &part) { return part->drive(deadline); };

    return drive_earlier(deadline) && std::ranges::all_of(requests_, ends) &&
           std::ranges::all_of(parts_, part_ends);
}

/* Asking is not waiting, so a message must not time out for it. Its clock does run for a while
 * between extensions, since only a message that stalls finds out that its peer has left. */
bool Work::has_ended()
{
    constexpr std::chrono::duration<double> EXTENSION{0.6};

    if (is_message() && Clock::now() >= next_extension_.load()) {
        next_extension_ = deadline_after(EXTENSION / 2);
        extend(deadline_after(EXTENSION));
    }
    return parts_.empty() ? drive({})
                          : std::ranges::all_of(parts_, &Work::has_ended, &Pointer::get);
}

/* A team's collectives share a clock, so the newest stands for them all. */
void Work::extend(Clock::time_point deadline)
{
    for (const Pointer &part : parts_)
        part->extend(deadline);
    if (opType_ == c10d::OpType::COALESCED)
        return;

    Pointer newest = is_message() ? Pointer() : backlog_->newest();
    const Work &last = newest && newest->started_ ? *newest : *this;

    if (last.started_ && !last.requests_.empty())
        tutti_request_extend(last.requests_.back(), seconds_until(deadline));
}

/* Who keeps it waiting. Empty if nobody does any more. */
std::string Work::diagnose()
{
    Pointer earlier = started_ ? Pointer() : backlog_->newest();
    const Work &running = earlier ? *earlier : *this;

    if (!running.started_)
        return {};
    for (tutti_request_t *request : running.requests_)
        if (tutti_request_diagnose(request) == TUTTI_ERR_TIMEOUT)
            return tutti_last_error();
    for (const Pointer &part : parts_)
        if (std::string finding = part->diagnose(); !finding.empty())
            return finding;
    return {};
}

/* The team keeps an operation's own timeout, but only once that has started. */
void Work::await_end(std::chrono::milliseconds timeout)
{
    bool given = timeout > kNoTimeout;
    auto deadline = given ? deadline_after(timeout) : own_deadline_;

    for (bool first = true;; first = false) {
        bool bounded = given || (own_timeout_ > kNoTimeout && !started_);

        /* Which collective is the newest changes. */
        if (bounded && (first || (!is_message() && parts_.empty())))
            extend(deadline);
        if (drive(std::min(bounded ? deadline : Clock::time_point::max(), deadline_after(SLICE))))
            return;
        stay_if_exiting();
        check_signals();
        if (bounded && Clock::now() >= deadline && (given || !started_))
            break;
    }

    std::string finding = diagnose();
    bool ended = drive({});

    stay_if_exiting();
    TORCH_CHECK_WITH(DistBackendError, ended, "the wait for ", c10d::opTypeToString(opType_),
                     " on rank ", rank_, " timed out after ",
                     (given ? timeout : own_timeout_).count(), " ms, and the operation goes on",
                     finding.empty() ? "" : ": ", finding, " (TUTTI_ERR_TIMEOUT)",
                     as_gloo_ ? gloo_timeout(given ? timeout : own_timeout_) : "");
}

bool Work::isCompleted()
{
    if (settled_)
        return true;

    WithoutGil unlocked;
    Hold hold(*this);
    bool ended = has_ended();

    if (ended)
        see_settled();
    stay_if_exiting();
    return ended;
}

bool Work::wait(std::chrono::milliseconds timeout)
{
    if (!settled_) {
        WithoutGil unlocked;
        Hold hold(*this);

        await_end(timeout);
        see_settled();
    }

    std::unique_lock lock(mutex_);
    auto future = settled_ ? future_ : nullptr;
    lock.unlock();
    if (future)
        future->wait(); /* for its value, not for its callbacks */
    rethrow_failure();
    return true;
}

/* Another thread may be the one that settles it, or this one, which is then in a callback. */
void Work::see_settled()
{
    settle();
    stay_if_exiting();

    std::unique_lock lock(mutex_);
    cv_.wait(lock, [&] { return settled_ || settler_ == std::this_thread::get_id(); });
}

} // namespace tutti
