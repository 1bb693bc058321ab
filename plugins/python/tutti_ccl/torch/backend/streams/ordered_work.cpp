/* Enqueues works on their group's stream, and orders other streams behind them. */
#include "ordered_work.hpp"

#include <c10/core/StreamGuard.h>

namespace tutti
{

OrderedWork::OrderedWork(int rank, c10d::OpType type, c10::Stream stream)
    : c10d::Work(rank, type), stream_(stream), end_(stream.device_type()),
      future_(c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors(),
                                                       std::vector{stream.device()}))
{
}

void OrderedWork::add(tutti::Work::Pointer part)
{
    results_.insert(results_.end(), part->results().begin(), part->results().end());
    parts_.push_back(std::move(part));
}

void OrderedWork::enqueue()
{
    WithoutGil unlocked;
    c10::StreamGuard aside(stream_);
    std::vector<Copies> copies_back;

    for (const tutti::Work::Pointer &part : parts_) {
        part->packer.move_to_group_stream();
        part->packer.copy_in();
        copies_back.push_back(part->packer.take_copies_back());
    }
    tutti::Work::launch_together(parts_);
    for (const Copies &copies : copies_back)
        run_copies(copies);
    end_.record(stream_);
    future_->markCompleted(results_);
    for (c10::Stream follower : std::exchange(followers_, {}))
        end_.block(follower);
}

void OrderedWork::promise()
{
    for (const tutti::Work::Pointer &part : parts_)
        part->is_promised = true;
}

void OrderedWork::synchronize()
{
    promise();
    if (end_.was_marked_for_recording())
        end_.block(current_stream(stream_.device()));
    else
        followers_.push_back(current_stream(stream_.device()));
}

bool OrderedWork::wait(std::chrono::milliseconds timeout)
{
    synchronize();
    for (const tutti::Work::Pointer &part : parts_)
        if (end_.was_marked_for_recording() && (timeout > kNoTimeout || part->isCompleted()))
            part->wait(timeout);
    return true;
}

bool OrderedWork::isCompleted()
{
    return end_.was_marked_for_recording() &&
           std::ranges::all_of(parts_, &tutti::Work::isCompleted, &tutti::Work::Pointer::get) &&
           end_.query();
}

bool OrderedWork::isSuccess() const
{
    return !exception();
}

std::exception_ptr OrderedWork::exception() const
{
    for (const tutti::Work::Pointer &part : parts_)
        if (std::exception_ptr failure = part->exception())
            return failure;
    return nullptr;
}

/* Only the host's side of the receive knows. */
int OrderedWork::sourceRank() const
{
    TORCH_CHECK(end_.was_marked_for_recording(), "the recv starts only at the end of its batch");
    parts_.front()->wait(kNoTimeout);
    return parts_.front()->sourceRank();
}

Tensors OrderedWork::result()
{
    return results_;
}

c10::intrusive_ptr<c10::ivalue::Future> OrderedWork::getFuture()
{
    promise();
    return future_;
}

/* The parts end together. */
c10::intrusive_ptr<c10::ivalue::Future> OrderedWork::getFutureResult()
{
    return parts_.back()->getFutureResult();
}

uint64_t OrderedWork::getSequencenumber() const
{
    return parts_.back()->getSequencenumber();
}

#if PYTORCH_SINCE(2, 14)
std::chrono::milliseconds OrderedWork::getTimeout() const
{
    return parts_.back()->getTimeout();
}
#endif

} // namespace tutti
