/* Keeps a group's collectives in order behind one whose calls depend on an earlier work's result.
 */
#pragma once

#include <deque>

#include "work.hpp"

namespace tutti
{

class Backlog : public std::enable_shared_from_this<Backlog>
{
  public:
    /* Defers the work until `awaited`, if any, has ended and all before it have started. False if
     * there is neither, and the caller is to launch it. */
    bool take(const Work::Pointer &work, const Work::Pointer &awaited);

  private:
    struct Entry {
        Work::Pointer work, gate;
    };

    void advance();

    std::mutex mutex_;
    std::deque<Entry> entries_;
    std::atomic<bool> idle_ = true; /* no entries */
};

} // namespace tutti
