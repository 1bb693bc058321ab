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
    std::vector<int> global_ranks;

    for (int rank : ranks) {
        checked_rank(rank);
        if (!membership_.global_ranks.empty())
            global_ranks.push_back(membership_.global_ranks[rank]);
    }
    if (own == ranks.end())
        return {};
    return derive(store, options, static_cast<int>(own - ranks.begin()),
                  static_cast<int>(ranks.size()), std::move(global_ranks));
}

c10::intrusive_ptr<c10d::Backend> Backend::merge(const c10::intrusive_ptr<c10d::Store> &store,
                                                 const c10::intrusive_ptr<Options> &options,
                                                 const int &rank, const int &size)
{
    return derive(store, options, rank, size, {});
}

c10::intrusive_ptr<c10d::Backend> Backend::derive(const c10::intrusive_ptr<c10d::Store> &store,
                                                  const c10::intrusive_ptr<Options> &options,
                                                  int rank, int size, std::vector<int> global_ranks)
{
    WithoutGil unlocked;
    Membership other = membership_;

    other.store = store;
    other.rank = rank;
    other.size = size;
    other.timeout = options ? options->timeout : limit_.load();
    if (options)
        other.name = options->group_name;
    other.global_ranks = std::move(global_ranks);
    other.description.clear();
#if PYTORCH_SINCE(2, 11)
    if (options)
        other.description = options->group_desc;
#endif

    auto made = join(other, [this, ends = ends_.load()] { return ends_ != ends; });
#if PYTORCH_SINCE(2, 14) /* before, they are the parent's */
    if (options)
        options->global_ranks_in_group.assign(other.global_ranks.begin(), other.global_ranks.end());
#endif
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
        int place = checked_rank(rank) - (size_ - shrunk.size);

        shrunk.rank -= rank < rank_;
        shrunk.size--;
        if (!shrunk.global_ranks.empty())
            shrunk.global_ranks.erase(shrunk.global_ranks.begin() + place);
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
