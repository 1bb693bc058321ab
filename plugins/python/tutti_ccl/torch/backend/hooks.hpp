/* What PyTorch has asked to be told of a group's works, and how the group has failed. */
#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <tutti.h>

#include <map>

#include "releases.hpp"

namespace tutti
{

class Hooks
{
  public:
    /* An id that is in use keeps its hook. */
    void add_abort_hook(int64_t id, std::function<void()> hook);
    void remove_abort_hook(int64_t id);

    /* The first call runs the abort hooks, and other threads' calls wait for that. */
    void note_failure(tutti_status_t status);

    /* A work on a stream may fail after its wait. The destroy then raises what nothing else has. */
    void note_late_failure(std::string text);
    void note_raised()
    {
        raised_ = true;
    }
    std::string unraised_failure();

    /* The calls that a destroy cancels are no failures. */
    void close();

    /* For the group's next team: the hooks that are registered, and no failure. */
    std::shared_ptr<Hooks> successor();

    c10d::ErrorType error() const
    {
        return error_;
    }

#if HAS_COMPLETION_HOOKS
    void add_completion_hook(int64_t id, c10d::CompletionHook hook);
    void remove_completion_hook(int64_t id);
    void note_completion(uint64_t key);
#endif

  private:
    std::recursive_mutex mutex_; /* a hook may call the group */
    std::map<int64_t, std::function<void()>> abort_hooks_;
    std::atomic<c10d::ErrorType> error_ = c10d::ErrorType::SUCCESS;
    std::atomic<bool> closed_ = false, raised_ = false;
    std::mutex late_mutex_;
    std::string late_failure_;

#if HAS_COMPLETION_HOOKS
    std::mutex completion_mutex_;
    std::map<int64_t, c10d::CompletionHook> completion_hooks_;
#endif
};

} // namespace tutti
