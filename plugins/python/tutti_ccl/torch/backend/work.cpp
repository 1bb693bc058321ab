/* Starts requests, and reports their end. */
#include "work.hpp"

#include <c10/core/StreamGuard.h>

#include "backlog.hpp"
#include "completer.hpp"
#include "gloo.hpp"
#include "status.hpp"

namespace tutti
{

Work::Work(Origin origin, c10d::OpType type, const char *title, at::TensorList inputs,
           Tensors results)
    : c10d::Work(origin.rank, type, title, title ? std::optional(inputs.vec()) : std::nullopt),
      team(origin.team), packer(Placement(origin.group_stream)),
      backlog_(std::move(origin.backlog)), hooks_(std::move(origin.hooks)),
      as_gloo_(origin.as_gloo), timeout_(origin.timeout), limit_(origin.limit),
      own_timeout_(origin.own_timeout), results_(std::move(results)),
      site_(is_exiting() ? nullptr : find_call_site())
{
    if (own_timeout_ > kNoTimeout) {
        limit_ = own_timeout_;
        timeout_ = std::chrono::duration<double>(own_timeout_).count();
        own_deadline_ = deadline_after(own_timeout_);
    }
}

Work::~Work()
{
    for (tutti_request_t *request : requests_)
        tutti_request_free(request);
}

tutti_status_t Work::checked(tutti_status_t status)
{
    if (status >= TUTTI_OK)
        return status;
    if (status != TUTTI_ERR_INVALID && status != TUTTI_ERR_UNSUPPORTED)
        status_ = status;
    return check(status, (status == TUTTI_ERR_MISMATCH ? packer.remark : "") +
                             (as_gloo_ ? gloo_failure(status) : ""));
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
    call.callback = [](tutti_status_t status, void *work) {
        static_cast<Work *>(work)->note_end(status);
    };
    call.context = this;
    packer.placement.prepare(call);

    tutti_status_t status = tutti_request_create(team, &call, &request);
    if (status != TUTTI_OK) {
        WithoutGil unlocked;

        stay_if_exiting();
        try {
            checked(status);
        } catch (const c10::DistBackendError &) {
            if (status_ == TUTTI_OK)
                throw;
            refusal_ = std::current_exception(); /* the launch reports the group's failure */
            return;
        }
    }
    requests_.push_back(request);
    tutti_request_set_site(request, site_);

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

void Work::lengthen(std::chrono::milliseconds extra)
{
    limit_ += extra;
    lengthened_ = extra > kNoTimeout;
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

/* Tutti's callback. */
void Work::note_end(tutti_status_t status)
{
    if (status != TUTTI_OK && packer.placement.is_ordered())
        hooks_->note_late_failure(describe(status));
    if (is_message() && packer.copies_back())
        backlog_->note_arrival(*this);
    release_in_passing();
}

void Work::hold_own_timeout()
{
    if (has_own_timeout() && !requests_.empty())
        tutti_request_extend(requests_.back(), std::chrono::duration<double>(limit_).count());
}

/* False if nothing runs on. A call that fails here gets no callback, or has had it. */
bool Work::start(bool asynchronous)
{
    bool running = !parts_.empty();

    try {
        if (prologue && !refusal_)
            prologue();
        if (refusal_)
            std::rethrow_exception(refusal_);
        packer.copy_in();
        for (tutti_request_t *request : requests_) {
            running |= asynchronous || has_own_timeout();
            holds_++;

            tutti_status_t status =
                running ? tutti_request_start(request) : tutti_request_run(request, SLICE.count());
            holds_ -= running && status < TUTTI_OK;
            running |= checked(status) == TUTTI_IN_PROGRESS;
        }
        hold_own_timeout();
    } catch (const std::exception &) {
        refusal_ = std::current_exception();
    }
    started_ = true;
    return running && !refusal_;
}

void Work::launch(bool asynchronous)
{
    WithoutGil unlocked;

    finish_launch(start(asynchronous), asynchronous);
}

/* A group that fails to start has started none of its calls. */
void Work::launch_together(const std::vector<Pointer> &works)
{
    std::vector<tutti_request_t *> requests;

    for (const Pointer &work : works) {
        if (work->refusal_)
            work->launch(true); /* it throws */
        requests.insert(requests.end(), work->requests_.begin(), work->requests_.end());
        work->holds_ += work->requests_.size();
    }

    tutti_status_t status = tutti_request_start_all(requests.data(), requests.size());
    for (const Pointer &work : works) {
        try {
            work->checked(status);
            work->hold_own_timeout();
        } catch (const std::exception &) {
            work->refusal_ = std::current_exception();
        }
        work->started_ = true;
        work->finish_launch(!work->refusal_, true);
    }
}

void Work::finish_launch(bool running, bool asynchronous)
{
    if (!running || holds_ == 1) {
        /* If the team has failed, the calls that did start are about to end. */
        deliver();
        holds_ = 0;
        settle();
        stay_if_exiting();
        /* What a prologue finds comes from the wait, as it would had the work been deferred. On
         * Gloo so does a failure of the group. */
        if (refusal_ && !(asynchronous && (prologue || (as_gloo_ && status_ != TUTTI_OK))))
            rethrow_failure();
        return;
    }
    Completer::get().remember(*this);
    release_in_passing();
    if (!asynchronous)
        wait(kNoTimeout);
}

void Work::defer()
{
    Completer::get().remember(*this);
}

void Work::resume()
{
    start(true);
    release_in_passing();
}

void Work::fill_tensors()
{
    std::ranges::for_each(requests_, tutti_request_wait);
    if (refusal_)
        std::rethrow_exception(refusal_);
    for (tutti_request_t *request : requests_)
        checked(tutti_request_test(request));
    for (const Pointer &part : parts_) {
        part->deliver();
        status_ = part->status_.load();
        part->rethrow_failure();
    }
    if (!is_message())
        backlog_->deliver_arrivals();
    packer.copy_back();
    if (epilogue)
        epilogue();
}

void Work::deliver()
{
    std::unique_lock lock(delivery_mutex_);

    try {
        if (!std::exchange(delivered_, true))
            fill_tensors();
    } catch (const std::exception &) {
        failure_ = std::current_exception();
    }
    lock.unlock();
    backlog_->advance(*this);
}

void Work::rethrow_failure() const
{
    if (failure_ && status_ != TUTTI_OK)
        hooks_->note_raised();
    if (failure_)
        std::rethrow_exception(failure_);
}

/* Before any wait returns, so that PyTorch's flight recorder has it by then. */
void Work::report_result()
{
    using enum c10d::WorkResult;
    c10d::WorkResult outcome = !failure_                      ? SUCCESS
                               : status_ == TUTTI_ERR_TIMEOUT ? TIMEOUT
                                                              : COMM_ERROR;
    std::unique_lock lock(mutex_);
    auto future = result_future_;

    outcome_ = outcome;
    settler_ = std::this_thread::get_id();
    lock.unlock();
    if (future)
        future->markCompleted(static_cast<int64_t>(outcome));
#if HAS_COMPLETION_HOOKS
    if (!failure_)
        hooks_->note_completion(completion_key_);
#endif
}

/* The abort hooks run before the work is claimed, since one of them may ask about it. */
void Work::settle()
{
    if (claimed_)
        return;
    deliver();
    if (status_ != TUTTI_OK)
        hooks_->note_failure(status_);
    if (claimed_.exchange(true))
        return;
    finish(failure_);
    report_result();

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
    c10::OptionalStreamGuard aside(packer.placement.side_stream());

    if (exception_)
        future.setError(exception_);
    else
        future.markCompleted(results_);
}

int Work::sourceRank() const
{
    int peer = -1;

    TORCH_CHECK_VALUE(is_message(), "only a recv has a source");
    if (refusal_)
        std::rethrow_exception(refusal_);
    check(tutti_request_received(requests_[0], &peer, nullptr));
    return peer;
}

Tensors Work::result()
{
    TORCH_CHECK(isCompleted(), "the work has no result yet; wait for it first");
    wait(kNoTimeout);
    return results_;
}

c10::intrusive_ptr<c10::ivalue::Future> Work::getFuture()
{
    std::scoped_lock lock(mutex_);

    if (!future_) {
        std::vector<c10::Device> devices;

        if (std::optional<c10::Device> gpu = packer.placement.gpu())
            devices.push_back(*gpu);
        future_ = c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors(), devices);
        if (settled_)
            complete(*future_); /* it has no callbacks yet */
    }
    return future_;
}

c10::intrusive_ptr<c10::ivalue::Future> Work::getFutureResult()
{
    std::scoped_lock lock(mutex_);

    if (!result_future_) {
        result_future_ = c10::make_intrusive<c10::ivalue::Future>(c10::IntType::get());
        if (outcome_)
            result_future_->markCompleted(static_cast<int64_t>(*outcome_));
    }
    return result_future_;
}

} // namespace tutti
