/* Keeps the process's running works alive, and settles those that nobody waits for, in the order in
 * which they end. Its threads sleep until then, and last as long as there is a team. */
#pragma once

#include <deque>
#include <map>
#include <thread>
#include <unordered_map>

#include "work.hpp"

namespace tutti
{

class Completer
{
  public:
    /* A forked child has a new one. */
    static Completer &get();

    /* Whether the caller is one of its threads, and so in a future's callback. */
    static bool is_calling();

    void adopt(tutti_team_t *team, bool as_gloo);

    /* Gives the team's sends and collectives time to end, and calls `pause` now and then. Teams
     * that are closed one after another share that time. As on Gloo, a collective gets its whole
     * timeout unless the rank is `failing`, and none if a daemon thread waits for it. */
    void linger(tutti_team_t *team, bool failing, void (*pause)());

    /* Destroys the team, and returns the text of any error, as where its ranks end after unequal
     * calls. In a forked child these ignore the parent's teams. */
    std::string close(tutti_team_t *team);

    /* Both, for where nothing can be raised. A rank that is `failing` abandons the team. */
    void close_and_report(tutti_team_t *team, bool failing = false);
    void close_all(bool failing);

    /* A work that it remembers is later submitted, to be settled here, or else forgotten. */
    void remember(Work &work);
    void submit(Work &work);
    void forget(Work &work);

  private:
    struct TeamWorks {
        std::map<std::pair<uint64_t, Work *>, Work::Pointer> running; /* by turn */
        Clock::duration lingered{}; /* `lingered_` when its latest work began */
        bool open = false, as_gloo = false;
    };

    void serve(unsigned generation);
    void start_thread();
    void stop_threads(std::unique_lock<std::mutex> &lock);
    Work::Pointer remove(Work &work);
    void submit_earlier(const Work &work);

    std::mutex mutex_;
    std::condition_variable called_, returned_;
    std::unordered_map<tutti_team_t *, TeamWorks> teams_; /* those that are open or have works */
    size_t open_ = 0;
    std::deque<Work::Pointer> ended_;

    Clock::duration lingered_{};         /* by all teams together */
    Clock::duration lingered_earlier_{}; /* of that, before the present series of closes */
    Clock::time_point closed_at_;

    std::vector<std::thread> threads_;
    size_t busy_ = 0;             /* threads that are settling a work */
    unsigned generation_ = 0;     /* a thread of an earlier one leaves */
    Clock::time_point turn_ends_; /* until then, the next work waits for the one before */
};

} // namespace tutti
