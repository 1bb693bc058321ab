/* The groups that come of a group. Their ranks meet anew, at the store, so that ranks which are
 * left out need take no part. */
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>

#include <set>

#include "backend.hpp"

namespace tutti
{

#if PYTORCH_SINCE(2, 9)
bool Backend::supportsSplitting() const
{
    return true;
}

/* Null on a rank that is not among `ranks`. */
c10::intrusive_ptr<c10d::Backend> Backend::split(const c10::intrusive_ptr<c10d::Store> &store,
                                                 const std::vector<int> &ranks,
                                                 const c10::intrusive_ptr<Options> &options)
{
    auto own = std::ranges::find(ranks, rank_);

    for (int rank : ranks)
        checked_rank(rank);
    if (own == ranks.end())
        return {};
    return merge(store, options, static_cast<int>(own - ranks.begin()),
                 static_cast<int>(ranks.size()));
}

c10::intrusive_ptr<c10d::Backend> Backend::merge(const c10::intrusive_ptr<c10d::Store> &store,
                                                 const c10::intrusive_ptr<Options> &options,
                                                 const int &rank, const int &size)
{
    WithoutGil unlocked;
    Membership other = membership_;

    other.store = store;
    other.rank = rank;
    other.size = size;
    other.timeout = options ? options->timeout : limit_.load();
    if (options)
        other.name = options->group_name;

    auto made = join(other, [this, ends = ends_.load()] { return ends_ != ends; });
    if (options)
        dynamic_cast<Backend &>(*made).shown_options = options;
    return made;
}
#endif

#if PYTORCH_SINCE(2, 10)
constexpr int SHRINK_ABORT = 1; /* torch.distributed's flag */

bool Backend::supportsShrinking() const
{
    return true;
}

c10::intrusive_ptr<c10d::Backend> Backend::shrink(const std::vector<int64_t> &excluded, int flags,
                                                  const c10::intrusive_ptr<Options> &options)
{
    WithoutGil unlocked;
    Membership shrunk = membership_;
    std::set<int64_t> gone(excluded.begin(), excluded.end());

    TORCH_CHECK_VALUE(!gone.contains(rank_), "rank ", rank_, " is excluded, and must not shrink");
    for (int64_t rank : gone) {
        shrunk.rank -= checked_rank(rank) < rank_;
        shrunk.size--;
    }
    shrunk.name += "/shrunk";
    shrunk.store = c10::make_intrusive<c10d::PrefixStore>("without " + c10::Join(",", gone),
                                                          membership_.store);
    shrunk.timeout = options ? options->timeout : limit_.load();
    if (flags & SHRINK_ABORT)
        abort();
    return join(shrunk, [this, ends = ends_.load()] { return ends_ != ends; });
}
#endif

} // namespace tutti
