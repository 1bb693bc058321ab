/* Keeps the process's running works alive, and settles those that nobody waits for, in the order in
 * which they end. Its threads sleep until then, and last as long as there is a team. */
#pragma once

#include <deque>
#include <thread>
#include <unordered_map>
#include <unordered_set>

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

    void adopt(tutti_team_t *team);

    /* Destroys a team once its sends and collectives have had time to end. Not in a forked child.
     */
    void close(tutti_team_t *team);
    void close_all();

    /* A work that it remembers is later submitted, to be settled here, or else forgotten. */
    void remember(Work &work);
    void submit(Work &work);
    void forget(Work &work);

  private:
    void serve(unsigned era);
    void hire();
    void dismiss(std::unique_lock<std::mutex> &lock);
    void linger(tutti_team_t *team);

    std::mutex mutex_;
    std::condition_variable called_, returned_;
    std::unordered_set<tutti_team_t *> teams_;
    std::unordered_map<Work *, Work::Pointer> running_;
    std::deque<Work::Pointer> ended_;

    std::vector<std::thread> threads_;
    size_t busy_ = 0;             /* threads that are settling a work */
    unsigned era_ = 0;            /* a thread of an earlier one leaves */
    Clock::time_point turn_ends_; /* until then, the next work waits for the one before */
};

} // namespace tutti
