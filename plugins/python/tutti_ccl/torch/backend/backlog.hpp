/* Keeps a group's collectives in order where the team cannot: around the copies that are made here.
 *
 * An input is copied at the call, unless an earlier work has yet to write it. A work starts once
 * the one before it is delivered, if that one copies its results back or this one still has to copy
 * or scale its inputs. So every copy sees what the earlier calls left, and no collective ends
 * before the earlier ones are in their tensors. Works without copies never wait here for each
 * other. */
#pragma once

#include <deque>
#include <map>
#include <unordered_map>

#include "work.hpp"

namespace tutti
{

class Backlog
{
  public:
    /* True if it has deferred the collective. Otherwise the caller is to launch it. */
    bool take(const Work::Pointer &work);

    /* The collective that started last, unless that is delivered. All deferred ones wait for it. */
    Work::Pointer newest();

    /* The collective that will start last, if any is deferred. */
    Work::Pointer last_deferred();

    /* From Tutti's callback: a receive has its message, but has yet to copy it back. */
    void note_arrival(Work &receive);
    void deliver_arrivals();

    /* The work is delivered, so those behind it may start. */
    void advance(Work &work);

  private:
    struct Output {
        uintptr_t start;
        uint64_t turn; /* of the last work that writes any of it */
    };

    void note_outputs(const Work &work);
    bool is_pending(Span span);
    bool may_start(const Work &work) const;
    Work::Pointer promote(Work::Pointer work);

    std::mutex mutex_;
    std::deque<Work::Pointer> deferred_;
    uint64_t turns_ = 0;
    uint64_t delivered_ = 0;              /* the works before this turn are in their tensors */
    std::map<uintptr_t, Output> outputs_; /* disjoint, and by their ends */
    Work::Pointer newest_;
    bool newest_copies_back_ = false;

    std::mutex arrivals_mutex_; /* a callback may run under the other */
    std::unordered_map<Work *, Work::Pointer> arrivals_;
};

} // namespace tutti
