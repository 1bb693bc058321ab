/* The completer's threads. No work is dropped under the lock: freeing a tensor may take the GIL. */
#include "completer.hpp"

#include <pthread.h>

#include <cstdio>

#include "status.hpp"

namespace tutti
{

using namespace std::chrono_literals;

/* A callback that blocks for longer may be waiting for a later work, which another thread takes. */
constexpr auto TURN = 1s;

/* How long a team that is closed waits for peers to take what it has started. */
constexpr auto LINGER = 10s;

/* PyTorch destroys its groups one by one. Closes that are no further apart make one series. */
constexpr auto SERIES_GAP = 1s;

static thread_local bool in_completer;

Completer &Completer::get()
{
    /* Never destroyed: in a child its lock may be held, and its threads do not exist. */
    static Completer *completer = [] {
        pthread_atfork(nullptr, nullptr, [] { completer = new Completer; });
        return new Completer;
    }();

    return *completer;
}

bool Completer::is_calling()
{
    return in_completer;
}

void Completer::start_thread()
{
    threads_.emplace_back(&Completer::serve, this, generation_);
    pthread_setname_np(threads_.back().native_handle(), "tutti-complete");
}

void Completer::serve(unsigned generation)
{
    std::unique_lock lock(mutex_);

    in_completer = true;
    while (generation == generation_) {
        if (ended_.empty()) {
            called_.wait(lock);
        } else if (auto until = turn_ends_; Clock::now() < until) {
            called_.wait_until(lock, until);
        } else {
            Work::Pointer work = std::move(ended_.front());
            auto turn = turn_ends_ = Clock::now() + TURN;

            ended_.pop_front();
            if (++busy_ >= threads_.size())
                start_thread();
            if (!ended_.empty())
                called_.notify_one();
            lock.unlock();
            work->settle();
            work.reset();
            lock.lock();
            busy_--;
            if (turn_ends_ == turn)
                turn_ends_ = {};
            returned_.notify_all();
        }
    }
}

/* Threads that are stuck in a callback, as the caller may be, leave when that returns. */
void Completer::stop_threads(std::unique_lock<std::mutex> &lock)
{
    auto is_idle = [&] {
        return teams_.empty() && ended_.empty() && busy_ == (in_completer ? 1 : 0);
    };

    while (open_ == 0 && !is_idle() &&
           returned_.wait_for(lock, 2 * TURN) != std::cv_status::timeout)
        continue;
    if (open_ > 0)
        return;

    bool joinable = is_idle() && !in_completer;
    std::vector<std::thread> leaving = std::exchange(threads_, {});

    generation_++;
    if (!ended_.empty() && !is_exiting())
        start_thread();
    lock.unlock();
    called_.notify_all();
    for (std::thread &thread : leaving)
        joinable ? thread.join() : thread.detach();
}

void Completer::adopt(tutti_team_t *team, bool as_gloo)
{
    std::scoped_lock lock(mutex_);

    teams_[team].open = true;
    teams_[team].as_gloo = as_gloo;
    open_++;
    if (threads_.empty())
        start_thread();
}

/* A receive that nobody waits for is of no use to anybody. A batch's parts count by themselves. */
static bool is_owed(Work &work)
{
    c10d::OpType type = work.retrieveOpType();

    if (work.is_promised)
        return true;
    return work.is_message() ? type == c10d::OpType::SEND : type != c10d::OpType::COALESCED;
}

/* A work that ran while earlier teams of the series lingered has had that much of its time. */
void Completer::linger(tutti_team_t *team, bool failing, void (*pause)())
{
    WithoutGil unlocked;
    std::vector<Work::Pointer> owed;
    std::unique_lock lock(mutex_);
    auto works = teams_.find(team);
    auto began = Clock::now();

    if (works == teams_.end() || !works->second.open)
        return;
    if (began - closed_at_ > SERIES_GAP)
        lingered_earlier_ = lingered_;

    auto before = lingered_;
    auto deadline = began + LINGER - (before - std::max(lingered_earlier_, works->second.lingered));
    bool patient = works->second.as_gloo && !failing;

    for (auto &[_, work] : works->second.running)
        if (is_owed(*work))
            owed.push_back(work);
    lock.unlock();
    for (const Work::Pointer &work : owed) {
        bool ended = false;
        auto until = [&] {
            if (work->is_promised && !failing)
                return Clock::time_point::max();
            if (!patient || work->is_message())
                return deadline;
            return work->is_awaited() ? Clock::time_point() : Clock::time_point::max();
        };

        while (!ended && Clock::now() < until()) {
            ended = work->drive(std::min(until(), deadline_after(SLICE)));
            ended ? work->deliver() : pause();
        }
    }
    lock.lock();
    lingered_ = std::max(lingered_, before + (Clock::now() - began));
}

std::string Completer::close(tutti_team_t *team)
{
    WithoutGil unlocked;
    std::unique_lock lock(mutex_);

    if (!teams_.contains(team))
        return {};
    lock.unlock();

    tutti_status_t status = tutti_team_destroy(team);
    std::string failure = status == TUTTI_OK || status == TUTTI_ERR_STATE ? "" : describe(status);

    lock.lock();
    closed_at_ = Clock::now();
    if (auto works = teams_.find(team); works != teams_.end() && works->second.open) {
        works->second.open = false;
        if (works->second.running.empty())
            teams_.erase(works);
        if (--open_ == 0)
            stop_threads(lock);
    }
    return failure;
}

void Completer::close_and_report(tutti_team_t *team, bool failing)
{
    try {
        linger(team, failing, peek_at_interrupt);
    } catch (const std::exception &) {
        tutti_team_abort(team);
    }
    if (failing)
        tutti_team_abandon(team);
    if (std::string failure = close(team); !failure.empty())
        static_cast<void>(std::fprintf(stderr, "tutti: %s\n", failure.c_str()));
}

void Completer::close_all(bool failing)
{
    std::deque<tutti_team_t *> teams;
    std::unique_lock lock(mutex_);

    /* The idle ones first: peers may be lingering for those. */
    for (auto &[team, works] : teams_)
        teams.insert(works.running.empty() ? teams.begin() : teams.end(), team);
    lock.unlock();
    for (tutti_team_t *team : teams)
        close_and_report(team, failing);
}

void Completer::remember(Work &work)
{
    std::scoped_lock lock(mutex_);
    TeamWorks &works = teams_[work.team];

    works.running.emplace(std::pair(work.turn, &work), Work::Pointer::reclaim_copy(&work));
    works.lingered = lingered_;
}

/* Forgets a work, under the lock. Null if it was not remembered. */
Work::Pointer Completer::remove(Work &work)
{
    auto works = teams_.find(work.team);

    if (works == teams_.end())
        return {};

    auto entry = works->second.running.extract({work.turn, &work});

    if (!works->second.open && works->second.running.empty())
        teams_.erase(works);
    return entry ? std::move(entry.mapped()) : Work::Pointer();
}

/* Collectives end in order, but two threads may run their callbacks in another. Under the lock. */
void Completer::submit_earlier(const Work &work)
{
    auto works = teams_.find(work.team);

    if (works == teams_.end() || work.turn == UINT64_MAX)
        return;
    for (auto &running = works->second.running;
         !running.empty() && running.begin()->first.first < work.turn;)
        ended_.push_back(std::move(running.extract(running.begin()).mapped()));
}

/* A work may have started just as its team, the last, was closed. */
void Completer::submit(Work &work)
{
    std::unique_lock lock(mutex_);

    submit_earlier(work);
    if (Work::Pointer ended = remove(work))
        ended_.push_back(std::move(ended));
    if (threads_.empty() && !is_exiting())
        start_thread();
    lock.unlock();
    called_.notify_one();
}

/* The caller has a reference of its own. */
void Completer::forget(Work &work)
{
    std::unique_lock lock(mutex_);

    remove(work);
    lock.unlock();
    returned_.notify_all();
}

} // namespace tutti
