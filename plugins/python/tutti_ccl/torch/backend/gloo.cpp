/* Failures in Gloo's words, and the barrier that Gloo alone has. */
#include "gloo.hpp"

#include <climits>
#include <cstring>

#include "backend.hpp"
#include "status.hpp"

namespace tutti
{

std::string gloo_timeout(std::chrono::milliseconds waited)
{
    return c10::str(". Timed out waiting ", waited.count(), "ms for the operation to complete");
}

/* The number that follows the first of these words in a text, or -1. */
static double number_after(const char *words, const char *text)
{
    const char *found = std::strstr(text, words);
    double number = -1;

    if (found)
        std::istringstream(found + std::strlen(words)) >> number;
    return number;
}

/* The timeout that ran out may be another rank's, or TUTTI_TIMEOUT. */
std::string gloo_failure(tutti_status_t status)
{
    std::chrono::duration<double> waited{number_after("timed out after ", tutti_last_error())};

    if (status == TUTTI_ERR_TIMEOUT)
        return gloo_timeout(std::chrono::round<std::chrono::milliseconds>(waited));
    return status == TUTTI_ERR_PEER_LOST || std::strstr(tutti_last_error(), "numbers of calls")
               ? ". Connection closed by peer"
               : "";
}

/* ---- monitored_barrier ---- */

/* Of the empty message by which a rank tells rank 0 that it has come. */
constexpr int ARRIVAL_TAG = INT_MAX;

/* Programs read the ranks from this text. A loss or a mismatch ends the wait before slower ranks
 * have come, so then only the rank that Tutti names is blamed. */
static std::string blame(const std::vector<Backend::Handle> &arrivals, bool timed_out,
                         bool all_ranks, const char *cause)
{
    int named = timed_out ? -1 : static_cast<int>(number_after(": rank ", cause));
    std::vector<int> absent;

    for (int rank = 1; rank <= std::ssize(arrivals); rank++)
        if (!arrivals[rank - 1]->isCompleted() || !arrivals[rank - 1]->isSuccess())
            absent.push_back(rank);
    if (named > 0 && named <= std::ssize(arrivals))
        absent = {named};
    if (absent.empty())
        return "Rank 0";
    return all_ranks ? "Ranks " + c10::Join(", ", absent) : c10::str("Rank ", absent[0]);
}

void Backend::monitor_arrivals(c10d::BarrierOptions options, bool all_ranks)
{
    auto limit = options.timeout > kNoTimeout ? options.timeout : limit_.load();
    Tensors nothing = {at::empty({0}, at::kByte)};
    std::vector<Handle> arrivals;

    TORCH_CHECK_WITH(DistBackendError,
                     !membership_.as_gloo || size_ == 1 || options.timeout.count(),
                     "Rank 0 timed out in monitoredBarrier after 0 ms.");
    try {
        for (int rank = 1; rank < size_; rank++) {
            Uncounted own_call;

            arrivals.push_back(recv(nothing, rank, ARRIVAL_TAG));
        }
        barrier(options)->wait();
        for (const Handle &arrival : arrivals)
            arrival->wait();
    } catch (const c10::DistBackendError &error) {
        const char *cause = error.what_without_backtrace();

        TORCH_CHECK_WITH(DistBackendError, false, "[Rank 0]: ",
                         blame(arrivals, getError() == c10d::ErrorType::TIMEOUT, all_ranks, cause),
                         " failed to pass monitoredBarrier in ", limit.count(), " ms: ", cause);
    }
}

/* On Gloo the timeout is rank 0's alone, and the others wait for as long as the group does. */
void Backend::monitoredBarrier(const c10d::BarrierOptions &options, bool all_ranks)
{
    Tensors nothing = {at::empty({0}, at::kByte)};

    if (rank_ == 0)
        return monitor_arrivals(options, all_ranks);
    try {
        Handle arrival = [&] {
            Uncounted own_call;

            return send(nothing, 0, ARRIVAL_TAG);
        }();

        barrier(membership_.as_gloo ? c10d::BarrierOptions() : options)->wait();
        arrival->wait();
    } catch (const c10::DistBackendError &error) {
        TORCH_CHECK_WITH(DistBackendError, false, "Rank ", rank_,
                         " successfully reached monitoredBarrier, but received errors while "
                         "waiting for send/recv from rank 0: ",
                         error.what_without_backtrace());
    }
}

} // namespace tutti
