/* Runs a group's hooks. An abort hook may be Python's, so nobody waits for their lock with the GIL.
 */
#include "hooks.hpp"

#include "gil.hpp"

namespace tutti
{

void Hooks::add_abort_hook(int64_t id, std::function<void()> hook)
{
    WithoutGil unlocked;
    std::scoped_lock lock(mutex_);

    abort_hooks_.try_emplace(id, std::move(hook));
}

void Hooks::remove_abort_hook(int64_t id)
{
    WithoutGil unlocked;
    std::scoped_lock lock(mutex_);

    abort_hooks_.erase(id);
}

void Hooks::note_failure(tutti_status_t status)
{
    if (closed_ || is_exiting())
        return;

    WithoutGil unlocked;
    std::scoped_lock lock(mutex_);

    if (error_ != c10d::ErrorType::SUCCESS)
        return;
    error_ = status == TUTTI_ERR_TIMEOUT ? c10d::ErrorType::TIMEOUT : c10d::ErrorType::COMM_ERROR;
    for (auto &[id, hook] : std::map(abort_hooks_)) {
        try {
            hook();
        } catch (const std::exception &error) {
            LOG(ERROR) << "abort hook " << id << " has failed: " << error.what();
        }
    }
}

void Hooks::note_late_failure(std::string text)
{
    std::scoped_lock lock(late_mutex_);

    if (late_failure_.empty())
        late_failure_ = std::move(text);
}

std::string Hooks::unraised_failure()
{
    std::scoped_lock lock(late_mutex_);

    return raised_ ? "" : late_failure_;
}

std::shared_ptr<Hooks> Hooks::successor()
{
    WithoutGil unlocked;
    auto next = std::make_shared<Hooks>();
    std::scoped_lock lock(mutex_);

    next->abort_hooks_ = std::move(abort_hooks_);
    abort_hooks_.clear();
#if HAS_COMPLETION_HOOKS
    std::scoped_lock completion_lock(completion_mutex_);

    next->completion_hooks_ = completion_hooks_;
#endif
    return next;
}

void Hooks::close()
{
    closed_ = true;
}

#if HAS_COMPLETION_HOOKS
void Hooks::add_completion_hook(int64_t id, c10d::CompletionHook hook)
{
    std::scoped_lock lock(completion_mutex_);

    completion_hooks_.try_emplace(id, std::move(hook));
}

void Hooks::remove_completion_hook(int64_t id)
{
    std::scoped_lock lock(completion_mutex_);

    completion_hooks_.erase(id);
}

void Hooks::note_completion(uint64_t key)
{
    std::scoped_lock lock(completion_mutex_);

    for (auto &[_, hook] : completion_hooks_)
        hook({key, std::nullopt});
}
#endif

} // namespace tutti
