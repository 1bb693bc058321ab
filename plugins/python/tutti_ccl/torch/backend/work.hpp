/* One operation of PyTorch's: some requests, and what is left to do when they have ended.
 *
 * That rest, settling, falls to a thread that waits for the work or tests it, and otherwise to the
 * completer. It never runs in Tutti's callback, since a future's callbacks may block. */
#pragma once

#include <torch/csrc/distributed/c10d/Work.hpp>

#include "interpreter.hpp"
#include "staging.hpp"

namespace tutti
{

class Work final : public c10d::Work
{
  public:
    using Pointer = c10::intrusive_ptr<Work>;

    Work(tutti_team_t *team, int rank, double timeout, c10d::OpType type, const char *title,
         at::TensorList inputs, Tensors results);
    ~Work() override;

    /* Checks a call, and sends nothing yet. */
    void add(tutti_call_t call, const Buffer &src, const Buffer &dst);

    /* Makes this work, which has no calls, end when another has. */
    void follow(const Pointer &part);

    /* Starts all the calls, and unless `asynchronous`, sees them to their end. */
    void launch(bool asynchronous);

    /* Instead of a launch: it counts as running, but its calls start only with `resume`, which
     * follows the end of `gate`. */
    void defer(const Pointer &gate);
    void resume();

    /* Drives it, heeding no signal. False if the deadline came first. */
    bool drive(Clock::time_point deadline);

    /* Once its requests have ended. Only the first caller does anything. */
    void settle();

    int rank() const
    {
        return rank_;
    }
    bool is_settled() const
    {
        return settled_;
    }

    bool isCompleted() override;
    bool wait(std::chrono::milliseconds timeout) override;
    int sourceRank() const override;
    Tensors result() override;
    c10::intrusive_ptr<c10::ivalue::Future> getFuture() override;

    tutti_team_t *const team;
    Staging staging;
    std::function<void()> prologue; /* adds calls as it resumes, unless its gate has failed */
    std::function<void()> epilogue; /* runs after the write-back */

  private:
    class Hold;

    bool release();
    void release_in_passing();
    bool await_resumption(Clock::time_point deadline);
    void complete(c10::ivalue::Future &future);

    double timeout_;
    Tensors results_;
    c10::SmallVector<tutti_request_t *, 1> requests_;
    std::vector<Pointer> parts_;
    c10::intrusive_ptr<c10::ivalue::Future> future_; /* made on demand, under `mutex_` */
    Pointer gate_;                                   /* while it is deferred; under `mutex_` */
    std::exception_ptr refusal_;                     /* why it could not resume */

    /* One for each request or part that runs, and for each thread that attends to the work. Whoever
     * gives up the last has it settled, and taken off the completer's books. */
    std::atomic<size_t> holds_ = 1;
    std::atomic<bool> deferred_ = false, claimed_ = false, settled_ = false;
};

} // namespace tutti
