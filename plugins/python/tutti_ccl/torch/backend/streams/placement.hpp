/* Where a work's tensors are, and how it is ordered with the streams there. It needs no headers of
 * a GPU's, so it builds against any PyTorch. It has not yet run on a GPU.
 *
 * A work holds its storages until the device is done with them, so the caching allocator needs no
 * recordStream, except on a stream-ordered group. */
#pragma once

#include <c10/core/Stream.h>
#include <tutti.h>

#include <optional>

namespace tutti
{

inline bool is_gpu(c10::Device device)
{
    return device.is_cuda() || device.is_xpu();
}

c10::Stream current_stream(c10::Device device);

/* Of high priority, from PyTorch's pool. */
c10::Stream take_stream(c10::Device device);

/* Blocks until the calling thread's current stream on that GPU is idle. */
void await_current_stream(c10::Device device);

/* Blocks until what is on the stream now has run, whatever other threads add. */
void await_work_on(c10::Stream stream);

class Placement
{
  public:
    /* The stream is that of a stream-ordered group. */
    explicit Placement(std::optional<c10::Stream> group_stream) : group_stream_(group_stream)
    {
    }

    /* Throws if the work has a tensor on another device. */
    void admit(c10::Device device);

    /* Declares the memory, and orders the call after all that is on the current stream. */
    void prepare(tutti_call_t &call) const;

    bool is_ordered() const
    {
        return group_stream_ && gpu();
    }

    /* Of a work that is ordered: the group's stream follows its own, and takes that one's place. */
    void move_to_group_stream();

    /* On a GPU, the stream that was current when the work was made. */
    std::optional<c10::Stream> stream() const
    {
        return stream_;
    }

    /* Orders the calls, which have yet to start, after the copies that are now on that stream. */
    void follow_copies() const;

    /* The work's GPU, if it has one. */
    std::optional<c10::Device> gpu() const;

    /* On a GPU, a stream for the work's end, which does not queue behind the program's kernels. */
    std::optional<c10::Stream> side_stream() const;

  private:
    std::optional<c10::Device> device_;
    std::optional<c10::Stream> stream_, group_stream_;
};

} // namespace tutti
