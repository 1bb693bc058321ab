/* What a program gets for GPU tensors on a stream-ordered group: works that lie on the group's
 * stream, with all their copies. As with NCCL, its future is complete at once, and a wait only
 * makes the current stream follow. The works inside it end, fail and settle as any others. */
#pragma once

#include <c10/core/Event.h>

#include "../work.hpp"

namespace tutti
{

class OrderedWork final : public c10d::Work
{
  public:
    OrderedWork(int rank, c10d::OpType type, c10::Stream stream);

    void add(tutti::Work::Pointer part);

    /* Puts the parts on the stream as one group, behind the streams that they were made on. */
    void enqueue();

    /* With a timeout, it first blocks until the parts have ended. */
    bool wait(std::chrono::milliseconds timeout) override;
    void synchronize() override;
    bool isCompleted() override;
    bool isSuccess() const override;
    std::exception_ptr exception() const override;

    int sourceRank() const override;
    Tensors result() override;
    c10::intrusive_ptr<c10::ivalue::Future> getFuture() override;
    c10::intrusive_ptr<c10::ivalue::Future> getFutureResult() override;
    uint64_t getSequencenumber() const override;
#if PYTORCH_SINCE(2, 14)
    std::chrono::milliseconds getTimeout() const override;
#endif
#if PYTORCH_SINCE(2, 16)
    bool hasFutureResult() const override
    {
        return true;
    }
#endif
#if HAS_COMPLETION_HOOKS
    uint64_t getCompletionKey() const override
    {
        return parts_.back()->getCompletionKey();
    }
#endif

  private:
    void promise();

    c10::Stream stream_;
    c10::Event end_;
    std::vector<tutti::Work::Pointer> parts_;
    std::vector<c10::Stream> followers_; /* that have waited for it before the end of its batch */
    Tensors results_;
    c10::intrusive_ptr<c10::ivalue::Future> future_;
};

} // namespace tutti
