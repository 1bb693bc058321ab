/* Starts requests, waits for them, and reports their end. */
#include "work.hpp"

#include <ATen/record_function.h>
#include <c10/core/StreamGuard.h>

#include "completer.hpp"
#include "status.hpp"

namespace tutti
{

/* How long a wait goes without a look at the signals. */
constexpr std::chrono::duration<double> SLICE{0.1};

/* While a thread attends to a work, its end wakes no other. */
class Work::Hold
{
  public:
    explicit Hold(Work &work) : work_(work)
    {
        size_t holds = work.holds_;

        while (holds > 0 && !work.holds_.compare_exchange_weak(holds, holds + 1))
            continue;
        held_ = holds > 0;
    }

    ~Hold()
    {
        if (!held_ || !work_.release())
            return;
        if (work_.settled_)
            Completer::get().forget(work_);
        else
            Completer::get().submit(work_);
    }

  private:
    Work &work_;
    bool held_;
};

Work::Work(tutti_team_t *team, int rank, double timeout, c10d::OpType type, const char *title,
           at::TensorList inputs, Tensors results)
    : c10d::Work(rank, type, at::hasCallbacks() ? title : nullptr,
                 at::hasCallbacks() ? std::optional(inputs.vec()) : std::nullopt),
      team(team), timeout_(timeout), results_(std::move(results))
{
}

Work::~Work()
{
    for (tutti_request_t *request : requests_)
        tutti_request_free(request);
}

static auto shapes_of(at::TensorList tensors)
{
    c10::SmallVector<tutti_extents_t, 8> shapes;

    for (const at::Tensor &tensor : tensors)
        shapes.push_back({tensor.sizes().size(), tensor.sizes().data()});
    return shapes;
}

void Work::add(tutti_call_t call, const Buffer &src, const Buffer &dst)
{
    const Buffer &either = src.tensors.empty() ? dst : src;
    tutti_request_t *request = nullptr;

    call.size = sizeof call;
    call.dtype = either.dtype;
    call.src = src.data;
    call.dst = dst.data;
    call.timeout = timeout_;
    call.callback = [](tutti_status_t, void *work) {
        static_cast<Work *>(work)->release_in_passing();
    };
    call.context = this;
    staging.placement.prepare(call);

    tutti_status_t status = tutti_request_create(team, &call, &request);
    if (status != TUTTI_OK) {
        WithoutGil unlocked;

        stay_if_exiting();
        check(status);
    }
    requests_.push_back(request);

    /* Shapes would not fit a count of bytes. Those that the recorder refuses go unrecorded. */
    if (!either.tensors.empty() && either.tensors[0].itemsize() == tutti_dtype_size(either.dtype)) {
        auto inputs = shapes_of(src.tensors), outputs = shapes_of(dst.tensors);

        tutti_request_set_shapes(request, inputs.data(), inputs.size(), outputs.data(),
                                 outputs.size());
    }
}

void Work::follow(const Pointer &part)
{
    holds_++;
    parts_.push_back(part);
    part->getFuture()->addCallback(
        [self = Pointer::reclaim_copy(this)](c10::ivalue::Future &) { self->release_in_passing(); },
        false);
}

bool Work::release()
{
    return --holds_ == 0;
}

void Work::release_in_passing()
{
    if (release())
        Completer::get().submit(*this);
}

void Work::launch(bool asynchronous)
{
    WithoutGil unlocked;
    bool running = !parts_.empty();

    for (tutti_request_t *request : requests_) {
        holds_++;

        tutti_status_t status = asynchronous || running ? tutti_request_start(request)
                                                        : tutti_request_run(request, SLICE.count());
        running |= asynchronous || status == TUTTI_IN_PROGRESS;
        try {
            check(status);
        } catch (...) {
            /* The team has failed, so the others are about to let go of their buffers. */
            std::ranges::for_each(requests_, tutti_request_wait);
            stay_if_exiting();
            throw;
        }
    }
    if (!running || holds_ == 1) {
        holds_ = 0;
        settle();
        return;
    }
    Completer::get().remember(*this);
    release_in_passing();
    if (!asynchronous)
        wait(kNoTimeout);
}

void Work::defer(const Pointer &gate)
{
    gate_ = gate;
    deferred_ = true;
    Completer::get().remember(*this);
}

void Work::resume()
{
    try {
        if (prologue) {
            gate_->wait(kNoTimeout); /* it has ended, but may have failed */
            prologue();
        }
        for (tutti_request_t *request : requests_) {
            holds_++;

            tutti_status_t status = tutti_request_start(request);
            holds_ -= status < TUTTI_OK; /* it gets no callback */
            check(status);
        }
    } catch (const std::exception &) {
        refusal_ = std::current_exception();
    }

    std::unique_lock lock(mutex_);
    Pointer gate = std::move(gate_);
    deferred_ = false;
    lock.unlock();
    cv_.notify_all();
    release_in_passing();
}

/* The waiter may be the completer, so it does not count on that to open the gate. */
bool Work::await_resumption(Clock::time_point deadline)
{
    std::unique_lock lock(mutex_);
    Pointer gate = gate_;

    lock.unlock();
    if (gate) {
        if (!gate->drive(deadline))
            return false;
        gate->settle();
    }
    lock.lock();
    return cv_.wait_until(lock, deadline, [&] { return !deferred_; });
}

bool Work::drive(Clock::time_point deadline)
{
    auto ends = [&](tutti_request_t *request) {
        std::chrono::duration<double> left = deadline - Clock::now();

        return tutti_request_wait_for(request, std::max(left.count(), 0.0)) != TUTTI_IN_PROGRESS;
    };
    auto part_ends = [&](const Pointer &part) { return part->drive(deadline); };

    return (!deferred_ || await_resumption(deadline)) && std::ranges::all_of(requests_, ends) &&
           std::ranges::all_of(parts_, part_ends);
}

void Work::settle()
{
    std::exception_ptr failure;

    if (claimed_.exchange(true))
        return;
    try {
        std::ranges::for_each(requests_, tutti_request_wait);
        if (refusal_)
            std::rethrow_exception(refusal_);
        for (tutti_request_t *request : requests_)
            check(tutti_request_test(request));
        for (const Pointer &part : parts_)
            part->wait(kNoTimeout);
        staging.write_back();
        if (epilogue)
            epilogue();
    } catch (const std::exception &) {
        failure = std::current_exception();
    }
    finish(failure);

    std::unique_lock lock(mutex_);
    auto future = future_;
    settled_ = true;
    lock.unlock();
    cv_.notify_all();
    if (future)
        complete(*future);
}

/* A future on a GPU takes the current device and stream for those that its value comes from. */
void Work::complete(c10::ivalue::Future &future)
{
    c10::OptionalStreamGuard aside(staging.placement.side_stream());

    if (exception_)
        future.setError(exception_);
    else
        future.markCompleted(results_);
}

bool Work::isCompleted()
{
    if (!settled_) {
        WithoutGil unlocked;
        Hold hold(*this);

        if (drive({}))
            settle();
        stay_if_exiting();
    }
    return settled_;
}

bool Work::wait(std::chrono::milliseconds timeout)
{
    if (!settled_) {
        WithoutGil unlocked;
        Hold hold(*this);
        auto deadline = timeout > kNoTimeout ? deadline_after(timeout) : Clock::time_point::max();

        while (!drive(std::min(deadline, deadline_after(SLICE)))) {
            stay_if_exiting();
            heed_signals();
            TORCH_CHECK_WITH(DistBackendError, Clock::now() < deadline, "the wait for ",
                             c10d::opTypeToString(opType_), " on rank ", rank_, " timed out after ",
                             timeout.count(), " ms; the operation goes on");
        }
        settle();
        stay_if_exiting();

        /* Another thread may be the one that settles it. */
        std::unique_lock lock(mutex_);
        cv_.wait(lock, [&] { return settled_.load(); });
    }

    std::unique_lock lock(mutex_);
    auto future = future_;
    lock.unlock();
    if (future)
        future->wait(); /* for its value, not for its callbacks */
    if (exception_)
        std::rethrow_exception(exception_);
    return true;
}

int Work::sourceRank() const
{
    int peer = -1;

    TORCH_CHECK_VALUE(c10d::isP2POp(opType_), "only a recv has a source");
    check(tutti_request_received(requests_[0], &peer, nullptr));
    return peer;
}

Tensors Work::result()
{
    TORCH_CHECK(isCompleted() || claimed_, "the work has no result yet; wait for it first");
    wait(kNoTimeout);
    return results_;
}

c10::intrusive_ptr<c10::ivalue::Future> Work::getFuture()
{
    std::scoped_lock lock(mutex_);

    if (!future_) {
        std::vector<c10::Device> devices;

        if (std::optional<c10::Device> gpu = staging.placement.gpu())
            devices.push_back(*gpu);
        future_ = c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors(), devices);
        if (settled_)
            complete(*future_); /* it has no callbacks yet */
    }
    return future_;
}

} // namespace tutti
