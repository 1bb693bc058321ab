/* One operation of PyTorch's: some requests, and what is left to do when they have ended.
 *
 * First it is delivered: its results are put in their tensors. Any thread that needs them does
 * that. Then it is settled, which completes its future. That falls to a thread that waits for the
 * work or tests it, and otherwise to the completer. Neither runs in Tutti's callback, which must
 * not block. */
#pragma once

#include <torch/csrc/distributed/c10d/Work.hpp>

#include <thread>

#include "gil.hpp"
#include "hooks.hpp"
#include "packing.hpp"

namespace tutti
{

class Backlog;

class Work final : public c10d::Work
{
  public:
    using Pointer = c10::intrusive_ptr<Work>;

    struct Origin {
        tutti_team_t *team;
        std::shared_ptr<Backlog> backlog;
        std::shared_ptr<Hooks> hooks;
        int rank;
        double timeout;                        /* in seconds; 0 leaves it to the team */
        std::chrono::milliseconds limit;       /* the group's timeout, as PyTorch knows it */
        std::chrono::milliseconds own_timeout; /* if positive, the operation was given it */
        bool as_gloo;
        std::optional<c10::Stream> group_stream; /* of a stream-ordered group */
    };

    /* ---- work.cpp ---- */

    /* The title is for the profiler, and null where none runs. */
    Work(Origin origin, c10d::OpType type, const char *title, at::TensorList inputs,
         Tensors results);
    ~Work() override;

    /* Checks a call, and sends nothing yet. */
    void add(tutti_call_t call, const Buffer &src, const Buffer &dst);

    /* Makes this work, which has no calls, end when another has. */
    void follow(const Pointer &part);

    /* Before the launch: adds to its timeout. */
    void lengthen(std::chrono::milliseconds extra);

    /* Starts all the calls, and unless `asynchronous`, sees them to their end. */
    void launch(bool asynchronous);

    /* Instead of their launches, for works whose inputs are ready: starts all calls as a group. */
    static void launch_together(const std::vector<Pointer> &works);

    /* Instead of a launch: it counts as running, but its calls start only with `resume`. */
    void defer();
    void resume();

    /* Each once its requests have ended, and each harmless when repeated. */
    void deliver();
    void settle();

    /* Once it is delivered. */
    void rethrow_failure() const;

    int rank() const
    {
        return rank_;
    }
    const Tensors &results() const
    {
        return results_;
    }
    bool is_settled() const
    {
        return settled_;
    }
    bool is_awaited() const
    {
        return waiters_ > 0;
    }
    bool is_message() const
    {
        return c10d::isP2POp(opType_);
    }

    /* Until it starts. A prologue may do either. */
    bool copies_in() const
    {
        return prologue || packer.copies_in();
    }
    bool copies_back() const
    {
        return prologue || packer.copies_back();
    }

    int sourceRank() const override;
    Tensors result() override;
    c10::intrusive_ptr<c10::ivalue::Future> getFuture() override;
    c10::intrusive_ptr<c10::ivalue::Future> getFutureResult() override;
#if PYTORCH_SINCE(2, 16)
    bool hasFutureResult() const override
    {
        return true;
    }
#endif
#if HAS_COMPLETION_HOOKS
    uint64_t getCompletionKey() const override
    {
        return completion_key_;
    }
#endif
    uint64_t getSequencenumber() const override
    {
        return sequence;
    }
#if PYTORCH_SINCE(2, 14)
    std::chrono::milliseconds getTimeout() const override
    {
        return limit_;
    }
#endif

    /* ---- waiting.cpp ---- */

    /* Drives it, checking no signal. False if the deadline came first. */
    bool drive(Clock::time_point deadline);

    bool isCompleted() override;
    bool wait(std::chrono::milliseconds timeout) override;

    tutti_team_t *const team;
    uint64_t turn = UINT64_MAX;            /* among the group's collectives, if it is one */
    uint64_t sequence = 0;                 /* the group's collectives so far, with this one */
    std::atomic<bool> is_promised = false; /* a stream follows it, so the program counts on it */
    Packer packer;
    std::function<void()> prologue; /* runs as it starts, and may add calls */
    std::function<void()> epilogue; /* runs after the copies back */

  private:
    class Hold;

    tutti_status_t checked(tutti_status_t status);
    bool start(bool asynchronous);
    void hold_own_timeout();
    void finish_launch(bool running, bool asynchronous);
    void note_end(tutti_status_t status);
    void fill_tensors();
    bool release();
    void release_in_passing();
    void report_result();
    void complete(c10::ivalue::Future &future);

    bool has_own_timeout() const
    {
        return own_timeout_ > kNoTimeout || lengthened_;
    }

    bool has_ended();
    bool drive_earlier(Clock::time_point deadline);
    void extend(Clock::time_point deadline);
    std::string diagnose();
    void await_end(std::chrono::milliseconds timeout);
    void see_settled();

    std::shared_ptr<Backlog> backlog_;
    std::shared_ptr<Hooks> hooks_;
    bool as_gloo_;
    double timeout_;
    std::chrono::milliseconds limit_, own_timeout_;
    bool lengthened_ = false;
    Clock::time_point own_deadline_; /* if it has that */
    Tensors results_;
    const tutti_site_t *site_; /* none during the exit, which frees other threads' frames */
    c10::SmallVector<tutti_request_t *, 1> requests_;
    std::vector<Pointer> parts_;
    std::exception_ptr refusal_;                    /* why it could not start */
    std::atomic<tutti_status_t> status_ = TUTTI_OK; /* of a call that the group's failure ended */

    /* Under `mutex_`. The futures are made on demand. */
    c10::intrusive_ptr<c10::ivalue::Future> future_, result_future_;
    std::optional<c10d::WorkResult> outcome_;
    std::thread::id settler_;
#if HAS_COMPLETION_HOOKS
    static inline std::atomic<uint64_t> completion_keys_ = 0;
    const uint64_t completion_key_ = ++completion_keys_;
#endif

    std::mutex delivery_mutex_;
    bool delivered_ = false;
    std::exception_ptr failure_;

    /* One for each request or part that runs, and for each thread that waits on the work. Whoever
     * gives up the last has it settled, and forgotten by the completer. */
    std::atomic<size_t> holds_ = 1;
    std::atomic<unsigned> waiters_ = 0;
    std::atomic<bool> started_ = false, claimed_ = false, settled_ = false;
    std::atomic<Clock::time_point> next_extension_{}; /* of a message that is polled */
};

/* How long a wait goes without a look at the signals. */
constexpr std::chrono::duration<double> SLICE{0.1};

} // namespace tutti
