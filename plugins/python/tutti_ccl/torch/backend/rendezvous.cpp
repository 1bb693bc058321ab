/* A store may hold what earlier groups of the same name have left, failed attempts too. So nobody
 * reads a fixed key: each rank draws a ticket that was never drawn before, and rank 0 answers every
 * ticket with an invitation, until all ranks have accepted it. */
#include "rendezvous.hpp"

#include <cstring>
#include <thread>

#include "interpreter.hpp"
#include "status.hpp"

namespace tutti
{

namespace
{

using Bytes = std::vector<uint8_t>;
using Keys = std::vector<std::string>;

struct Invitation {
    int64_t meeting, size;
    tutti_id_t id; /* for a large group */
};

class Meeting : Membership
{
  public:
    explicit Meeting(const Membership &membership) : Membership(membership)
    {
    }
    tutti_team_t *hold();

  private:
    template <typename Ready, typename Absent> void await(Ready ready, Absent absent);
    Keys keys_of_round() const;
    std::string absent_from(const Keys &keys) const;
    void invite();
    void accept();
    void allgather(const void *mine, void *all, size_t bytes);

    Clock::time_point deadline_ = deadline_after(timeout);
    Invitation invitation_ = {};
    int round_ = 0;
    std::exception_ptr failure_;
};

Bytes bytes_of(const void *data, size_t bytes)
{
    return {static_cast<const uint8_t *>(data), static_cast<const uint8_t *>(data) + bytes};
}

/* A store's own wait ignores Ctrl-C. Large groups look less often, to spare it. */
template <typename Ready, typename Absent> void Meeting::await(Ready ready, Absent absent)
{
    std::chrono::microseconds pause(100), longest(20000 + 100 * size);

    for (; !ready(); pause = std::min(pause * 5 / 4, longest)) {
        heed_signals();
        TORCH_CHECK_WITH(DistStoreError, Clock::now() < deadline_, "joining group \"", name,
                         "\" timed out on rank ", rank, " after ", timeout.count(),
                         " ms: ", absent(),
                         " did not come; all ranks must make their groups in one order");
        std::this_thread::sleep_for(pause);
    }
}

Keys Meeting::keys_of_round() const
{
    Keys keys;

    for (int peer = 0; peer < size; peer++)
        keys.push_back(c10::str("tutti/", invitation_.meeting, "/", round_, "/", peer));
    return keys;
}

std::string Meeting::absent_from(const Keys &keys) const
{
    constexpr size_t MOST_NAMED = 16;
    std::vector<int> absent;

    for (int peer = 0; peer < size && absent.size() < MOST_NAMED; peer++)
        if (!store->check({keys[peer]}))
            absent.push_back(peer);
    return c10::str(absent.size() == 1 ? "rank " : "ranks ", c10::Join(",", absent),
                    absent.size() == MOST_NAMED ? ",..." : "");
}

void Meeting::invite()
{
    invitation_.meeting = store->add("tutti/meetings", 1);
    invitation_.size = size;
    if (size > largest_store_team)
        check(tutti_id_create(&invitation_.id));

    Keys accepted = keys_of_round();
    int64_t answered = store->add("tutti/answered", 0);
    auto all_accepted = [&] {
        for (int64_t drawn = store->add("tutti/tickets", 0); answered < drawn;) {
            answered = store->add("tutti/answered", 1);
            store->set(c10::str("tutti/ticket/", answered),
                       bytes_of(&invitation_, sizeof invitation_));
        }
        return store->check(accepted);
    };

    store->set(accepted[0], "here");
    await(all_accepted, [&] { return absent_from(accepted); });
}

void Meeting::accept()
{
    std::string ticket = c10::str("tutti/ticket/", store->add("tutti/tickets", 1));

    await([&] { return store->check({ticket}); }, [] { return "rank 0"; });

    Bytes answer = store->get(ticket);
    TORCH_CHECK_WITH(DistStoreError, answer.size() == sizeof invitation_,
                     "rank 0 runs another version of Tutti than rank ", rank);
    std::memcpy(&invitation_, answer.data(), sizeof invitation_);
    TORCH_CHECK_VALUE(invitation_.size == size, "group \"", name, "\" has ", invitation_.size,
                      " ranks on rank 0, and ", size, " on rank ", rank);
    store->set(keys_of_round()[rank], "here");
}

void Meeting::allgather(const void *mine, void *all, size_t bytes)
{
    round_++;

    Keys keys = keys_of_round();
    auto *into = static_cast<uint8_t *>(all);

    store->set(keys[rank], bytes_of(mine, bytes));
    await([&] { return store->check(keys); }, [&] { return absent_from(keys); });
    for (const Bytes &theirs : store->multiGet(keys)) {
        TORCH_CHECK_WITH(DistStoreError, theirs.size() == bytes,
                         "the ranks run different versions of Tutti");
        into = std::ranges::copy(theirs, into).out;
    }
}

tutti_team_t *Meeting::hold()
{
    constexpr size_t LONGEST_NAME = 63;
    std::string short_name = name.substr(0, LONGEST_NAME);
    std::string setting = c10::str("timeout=", std::max<int64_t>(timeout.count(), 1), "ms");
    const char *settings[] = {setting.c_str(), "progress_thread=y", nullptr};
    tutti_config_t config = TUTTI_CONFIG_INIT;
    tutti_team_t *team = nullptr;
    auto through_store = [](const void *mine, void *all, size_t bytes, void *context) {
        auto *meeting = static_cast<Meeting *>(context);

        try {
            if (!meeting->failure_)
                meeting->allgather(mine, all, bytes);
        } catch (const std::exception &) {
            meeting->failure_ = std::current_exception();
        }
        return meeting->failure_ ? -1 : 0;
    };

    config.name = short_name.c_str();
    config.settings = settings;
    rank == 0 ? invite() : accept();

    tutti_status_t status =
        size > largest_store_team
            ? tutti_team_create(&config, &invitation_.id, rank, size, &team)
            : tutti_team_create_with(&config, through_store, this, rank, size, &team);
    if (failure_)
        std::rethrow_exception(failure_);
    check(status);
    return team;
}

} // namespace

tutti_team_t *rendezvous(const Membership &membership)
{
    return Meeting(membership).hold();
}

} // namespace tutti
