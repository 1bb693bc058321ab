/* The groups that come of a group, or take its place. Their ranks meet anew, at the store, so that
 * ranks which are left out need take no part. */
#include <c10/util/hash.h>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>

#include <random>

#include "backend.hpp"
#include "completer.hpp"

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

/* ---- Reconfiguring ---- */

/* The rank comes first and has one width, so that a set of handles keeps the old order. */
std::string make_handle(const Membership &membership)
{
    std::random_device random;
    std::array<char, 40> text{};

    static_cast<void>(std::snprintf(text.data(), text.size(), "tutti:%06d:%08x%08x",
                                    membership.rank, random(), random()));
    return text.data();
}

/* A peer that is still in a call of the old team hears that this rank has left. */
void Backend::leave_team()
{
    std::shared_ptr<Hooks> next = hooks_->successor();
    tutti_team_t *team = team_.exchange(nullptr);

    closed_ = true;
    hooks_->close();
    Completer::get().close(team);
    backlog_ = std::make_shared<Backlog>();

    std::scoped_lock lock(hooks_mutex_);
    hooks_.swap(next);
}

void Backend::take_over(Backend &other)
{
    other.closed_ = true;
    membership_.rank = other.membership_.rank;
    membership_.size = other.membership_.size;
    membership_.global_ranks = other.membership_.global_ranks;
    membership_.of_any_job = true;
    stream_ = other.stream_;
    sequence_ = 0;
    team_ = other.team_.load();
    closed_ = false;
}

#if PYTORCH_SINCE(2, 14)
bool Backend::supportsReconfigure() const
{
    return true;
}

c10d::ReconfigureHandle Backend::get_reconfigure_handle() const
{
    return handle_;
}

static std::vector<std::string> in_rank_order(const c10d::ReconfigureOptions &options)
{
    auto handles = std::visit(
        [](const auto &given) { return std::vector(given.begin(), given.end()); }, options.handles);

    if (!std::holds_alternative<std::vector<std::string>>(options.handles))
        std::ranges::sort(handles);
    TORCH_CHECK(!handles.empty(), "a reconfigure needs at least one handle");
    TORCH_CHECK(std::set(handles.begin(), handles.end()).size() == handles.size(),
                "the handles of a reconfigure must be unique");
    for (const std::string &handle : handles)
        TORCH_CHECK(handle.starts_with("tutti:"), "\"", handle, "\" is no handle of Tutti's");
    return handles;
}

/* Ranks that were given unlike lists do not meet. A reconfigure that fails leaves no team. */
Backend::Handle Backend::reconfigure(const c10d::ReconfigureOptions &options)
{
    WithoutGil unlocked;
    auto is_ended = [this, ends = ends_.load()] { return ends_ != ends; };
    std::vector<std::string> handles = in_rank_order(options);
    auto own = std::ranges::find(handles, handle_);
    Membership next = membership_;

    TORCH_CHECK_WITH(DistBackendError, !destroyed_, "the group has been destroyed");
    TORCH_CHECK(own != handles.end(), "this rank's handle is not part of the new group");
    TORCH_CHECK(!uuids_.contains(options.uuid), "the uuid ", options.uuid,
                " was already used; each reconfigure needs a new one");
    next.rank = static_cast<int>(own - handles.begin());
    next.size = static_cast<int>(handles.size());
    next.timeout = options.timeout.value_or(limit_);
    next.global_ranks.clear();
    next.of_any_job = true;
    next.store = c10::make_intrusive<c10d::PrefixStore>(
        c10::str("reconfigure/", options.uuid, "/", c10::sha1(c10::Join(" ", handles)).str()),
        membership_.store);
    leave_team();

    auto made = join(next, is_ended);
    take_over(dynamic_cast<Backend &>(*made));
    if (is_ended()) { /* by a thread that found no team to end */
        tutti_team_abort(team_);
        leave_team();
        TORCH_CHECK_WITH(DistBackendError, false,
                         "the group was aborted or destroyed during its reconfigure");
    }
    rank_ = next.rank;
    size_ = next.size;
    uuids_.insert(options.uuid);
    if (next.timeout != limit_.load())
        setTimeout(limit_);

    Work::Pointer done = begin(c10d::OpType::UNKNOWN, "reconfigure", {}, {});
    done->launch(false);
    return done;
}
#endif

} // namespace tutti
