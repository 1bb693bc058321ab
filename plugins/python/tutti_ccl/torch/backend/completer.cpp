/* The completer's threads. No work is dropped under the lock: freeing a tensor may take the GIL. */
#include "completer.hpp"

#include <pthread.h>

namespace tutti
{

using namespace std::chrono_literals;

/* A callback that blocks for longer may be waiting for a later work, which another thread takes. */
constexpr auto TURN = 1s;

/* How long a team that is closed waits for peers to take what it has started. */
constexpr auto LINGER = 10s;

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

void Completer::hire()
{
    threads_.emplace_back(&Completer::serve, this, era_);
    pthread_setname_np(threads_.back().native_handle(), "tutti-complete");
}

void Completer::serve(unsigned era)
{
    std::unique_lock lock(mutex_);

    in_completer = true;
    while (era == era_) {
        if (ended_.empty()) {
            called_.wait(lock);
        } else if (auto until = turn_ends_; Clock::now() < until) {
            called_.wait_until(lock, until);
        } else {
            Work::Pointer work = std::move(ended_.front());
            auto turn = turn_ends_ = Clock::now() + TURN;

            ended_.pop_front();
            if (++busy_ >= threads_.size())
                hire();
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
void Completer::dismiss(std::unique_lock<std::mutex> &lock)
{
    bool idle = returned_.wait_for(lock, 2 * TURN, [&] {
        return running_.empty() && ended_.empty() && busy_ == (in_completer ? 1 : 0);
    });

    if (!teams_.empty())
        return;

    std::vector<std::thread> leaving = std::exchange(threads_, {});
    era_++;
    lock.unlock();
    called_.notify_all();
    for (std::thread &thread : leaving)
        idle && !in_completer ? thread.join() : thread.detach();
}

void Completer::adopt(tutti_team_t *team)
{
    std::scoped_lock lock(mutex_);

    teams_.insert(team);
    if (threads_.empty())
        hire();
}

/* A receive that nobody waits for is of no use to anybody. */
void Completer::linger(tutti_team_t *team)
{
    std::vector<Work::Pointer> owed;
    auto deadline = Clock::now() + LINGER;
    std::unique_lock lock(mutex_);

    for (auto &[_, work] : running_)
        if (work->team == team && work->retrieveOpType() != c10d::OpType::RECV &&
            work->retrieveOpType() != c10d::OpType::RECVANYSOURCE)
            owed.push_back(work);
    lock.unlock();
    for (const Work::Pointer &work : owed)
        work->drive(deadline);
}

void Completer::close(tutti_team_t *team)
{
    WithoutGil unlocked;
    std::unique_lock lock(mutex_);

    if (teams_.erase(team) == 0)
        return;
    lock.unlock();
    linger(team);
    tutti_team_destroy(team);
    lock.lock();
    if (teams_.empty())
        dismiss(lock);
}

void Completer::close_all()
{
    std::unique_lock lock(mutex_);
    auto teams = teams_;

    lock.unlock();
    for (tutti_team_t *team : teams)
        close(team);
}

void Completer::remember(Work &work)
{
    std::scoped_lock lock(mutex_);

    running_.emplace(&work, Work::Pointer::reclaim_copy(&work));
}

void Completer::submit(Work &work)
{
    std::unique_lock lock(mutex_);

    if (auto entry = running_.extract(&work))
        ended_.push_back(std::move(entry.mapped()));
    lock.unlock();
    called_.notify_one();
}

/* The caller has a reference of its own. */
void Completer::forget(Work &work)
{
    std::unique_lock lock(mutex_);
    auto entry = running_.extract(&work);

    lock.unlock();
    returned_.notify_all();
}

} // namespace tutti
