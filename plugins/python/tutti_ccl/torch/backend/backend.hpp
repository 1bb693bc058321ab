/* The c10d backend: a process group's view of one team. */
#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>

#include <list>
#include <set>

#include "backlog.hpp"
#include "package.hpp"
#include "releases.hpp"
#include "streams/ordered_work.hpp"
#include "work.hpp"

namespace tutti
{

class Backend final : public c10d::Backend
{
  public:
    using Handle = c10::intrusive_ptr<c10d::Work>;
    using Lists = std::vector<Tensors>;
    using Splits = std::vector<int64_t>;

    /* ---- backend.cpp ---- */

    /* Takes over the team, which its members have just made. With none, it awaits a reconfigure. */
    Backend(const Membership &membership, tutti_team_t *team);
    ~Backend() override;

    const std::string getBackendName() const override;
#if PYTORCH_SINCE(2, 9)
    c10::intrusive_ptr<Options> getBackendOptions() override;
    void setTimeout(std::chrono::milliseconds timeout) override;
#else
    void setTimeout(std::chrono::milliseconds timeout);
#endif
#if PYTORCH_SINCE(2, 14)
    void addEphemeralTimeout(const std::chrono::milliseconds &timeout) override;
#endif
    void enableCollectivesTiming() override;
    void setSequenceNumberForGroup() override;
    uint64_t getSequenceNumberForGroup() override;

    tutti_team_t *team() const
    {
        return closed_ ? nullptr : team_.load();
    }

    void abort() override;
    void shutdown() override;

    c10d::ErrorType getError() override;
#if PYTORCH_SINCE(2, 14)
    void registerAbortHook(int64_t id, c10d::AbortHook hook) override;
    void unregisterAbortHook(int64_t id) override;
#endif
#if PYTORCH_SINCE(2, 15)
    bool supportsAbortHooks() const override;
#endif
#if HAS_COMPLETION_HOOKS
    bool supportsCompletionHooks() const override;
    void registerCompletionHook(int64_t id, c10d::CompletionHook hook) override;
    void unregisterCompletionHook(int64_t id) override;
#endif

    bool supportsCoalescing() const override;
    void startCoalescing() override;
    Handle endCoalescing() override;

    /* What callers see and annotate. The group's timeout is not read from here, since a split may
     * write its own into its parent's options. */
    c10::intrusive_ptr<Options> shown_options;

    /* ---- membership.cpp ---- */

#if PYTORCH_SINCE(2, 9)
    bool supportsSplitting() const override;
    c10::intrusive_ptr<c10d::Backend> split(const c10::intrusive_ptr<c10d::Store> &store,
                                            const std::vector<int> &ranks,
                                            const c10::intrusive_ptr<Options> &options) override;
    c10::intrusive_ptr<c10d::Backend> merge(const c10::intrusive_ptr<c10d::Store> &store,
                                            const c10::intrusive_ptr<Options> &options,
                                            const int &rank, const int &size) override;
#endif
#if PYTORCH_SINCE(2, 10)
    bool supportsShrinking() const override;
    c10::intrusive_ptr<c10d::Backend> shrink(const std::vector<int64_t> &excluded, int flags,
                                             const c10::intrusive_ptr<Options> &options) override;
#endif

#if PYTORCH_SINCE(2, 14)
    bool supportsReconfigure() const override;
    c10d::ReconfigureHandle get_reconfigure_handle() const override;
    Handle reconfigure(const c10d::ReconfigureOptions &options) override;
#endif

    /* ---- gloo.cpp ---- */

    void monitoredBarrier(const c10d::BarrierOptions &options, bool all_ranks) override;

    /* ---- allocation.cpp ---- */

    bool supportsTensorAlloc(c10::DeviceIndex device) override;
    at::Tensor allocateTensor(long size, at::TensorOptions options) override;

    /* ---- reductions.cpp ---- */

    Handle allreduce(Tensors &tensors, const c10d::AllreduceOptions &options) override;
    Handle allreduce_coalesced(Tensors &tensors,
                               const c10d::AllreduceCoalescedOptions &options) override;
    Handle reduce(Tensors &tensors, const c10d::ReduceOptions &options) override;
    Handle reduce_scatter(Tensors &outputs, Lists &inputs,
                          const c10d::ReduceScatterOptions &options) override;
    Handle _reduce_scatter_base(at::Tensor &output, at::Tensor &input,
                                const c10d::ReduceScatterOptions &options) override;
    Handle reduce_scatter_tensor_coalesced(Tensors &outputs, Tensors &inputs,
                                           const c10d::ReduceScatterOptions &options) override;

    /* ---- sparse.cpp ---- */

    Handle allreduce_sparse(Tensors &tensors, const c10d::AllreduceOptions &options) override;

    /* ---- movements.cpp ---- */

    Handle barrier(const c10d::BarrierOptions &options) override;
    Handle broadcast(Tensors &tensors, const c10d::BroadcastOptions &options) override;
    Handle allgather(Lists &outputs, Tensors &inputs,
                     const c10d::AllgatherOptions &options) override;
    Handle allgather_coalesced(Lists &outputs, Tensors &inputs,
                               const c10d::AllgatherOptions &options) override;
    Handle _allgather_base(at::Tensor &output, at::Tensor &input,
                           const c10d::AllgatherOptions &options) override;
    Handle allgather_into_tensor_coalesced(Tensors &outputs, Tensors &inputs,
                                           const c10d::AllgatherOptions &options) override;
    Handle gather(Lists &outputs, Tensors &inputs, const c10d::GatherOptions &options) override;
#if PYTORCH_SINCE(2, 14)
    Handle gather_single(at::Tensor &output, at::Tensor &input,
                         const c10d::GatherOptions &options) override;
#endif
    Handle scatter(Tensors &outputs, Lists &inputs, const c10d::ScatterOptions &options) override;
    Handle alltoall(Tensors &outputs, Tensors &inputs,
                    const c10d::AllToAllOptions &options) override;
    Handle alltoall_base(at::Tensor &output, at::Tensor &input, Splits &output_splits,
                         Splits &input_splits, const c10d::AllToAllOptions &options) override;
    Handle send(Tensors &tensors, int peer, int tag) override;
    Handle recv(Tensors &tensors, int peer, int tag) override;
    Handle recvAnysource(Tensors &tensors, int tag) override;

  private:
    Work::Pointer begin(c10d::OpType type, const char *title, at::TensorList inputs,
                        Tensors results, std::chrono::milliseconds timeout = c10d::kUnsetTimeout);
    Handle launch(Work::Pointer work, bool asynchronous);
    Handle enqueue(Work::Pointer work, bool asynchronous);
    void await_deferred();
    std::chrono::milliseconds ephemeral_timeout_of(const Work::Pointer &work);
    void await_members();
    std::shared_ptr<Hooks> hooks();
    void leave_team();
    void take_over(Backend &other);
    void monitor_arrivals(c10d::BarrierOptions options, bool all_ranks);

#if PYTORCH_SINCE(2, 9)
    c10::intrusive_ptr<c10d::Backend> derive(const c10::intrusive_ptr<c10d::Store> &store,
                                             const c10::intrusive_ptr<Options> &options, int rank,
                                             int size, std::vector<int> global_ranks);
#endif

    int checked_rank(int64_t rank) const;
    void check_length(const Tensors &list) const;
    void check_list(const Tensors &list, const at::Tensor &own) const;
    void check_even_list(const Tensors &list, const at::Tensor &own) const;
    void check_whole(const at::Tensor &whole, const at::Tensor &block) const;

    Handle reduce_each(c10d::OpType type, Tensors &tensors, const c10d::AllreduceOptions &options);
    Handle receive(c10d::OpType type, Tensors &tensors, int peer, int tag);

    /* It lasts until the first work that began after it has ended. */
    struct Ephemeral {
        std::chrono::milliseconds timeout;
        Work::Pointer first;
    };

    Membership membership_;
    std::atomic<tutti_team_t *> team_; /* safe to pass once the team is gone, or if it is null */
    std::atomic<bool> closed_ = false, destroyed_ = false;
    const std::string handle_;                      /* for a reconfigure */
    std::set<int64_t> uuids_;                       /* that those have used */
    std::atomic<unsigned> ends_ = 0;                /* calls of abort and shutdown */
    std::atomic<double> timeout_ = 0;               /* in seconds; 0 leaves it to the team */
    std::atomic<std::chrono::milliseconds> limit_;  /* the group's timeout, as PyTorch knows it */
    std::atomic<uint64_t> sequence_ = 0;            /* collectives so far */
    Work::Pointer batch_;                           /* between startCoalescing and endCoalescing */
    c10::intrusive_ptr<OrderedWork> ordered_batch_; /* its works that are ordered, if it has any */
    std::optional<c10::Stream> stream_;             /* of a stream-ordered group */
    std::shared_ptr<Backlog> backlog_ = std::make_shared<Backlog>();
    std::shared_ptr<Hooks> hooks_ = std::make_shared<Hooks>();
    std::mutex hooks_mutex_; /* for threads that watch or abort the group during a reconfigure */

    std::mutex ephemerals_mutex_;
    std::list<Ephemeral> ephemerals_;
    std::atomic<bool> has_ephemerals_ = false;
};

/* No other backend of any process has the same. */
std::string make_handle(const Membership &membership);

/* `outputs` has passed check_list. */
void add_allgather(Work &work, const Tensors &outputs, const at::Tensor &input);

/* c10d passes lists of one where a process once had several devices. */
template <typename Item> const Item &only(const std::vector<Item> &list)
{
    TORCH_CHECK_VALUE(list.size() == 1, "tutti takes one tensor or list here, not ", list.size());
    return list[0];
}

inline tutti_call_t call_of(tutti_collective_t collective, size_t count = 0, int root = 0)
{
    tutti_call_t call = {};

    call.collective = collective;
    call.count = count;
    call.root = root;
    return call;
}

} // namespace tutti
