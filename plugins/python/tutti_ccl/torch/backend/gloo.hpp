/* The words by which Gloo's callers know its failures. */
#pragma once

#include <tutti.h>

#include <chrono>
#include <string>

namespace tutti
{

/* Each is to follow Tutti's own text. The second is for this thread's last error. */
std::string gloo_timeout(std::chrono::milliseconds waited);
std::string gloo_failure(tutti_status_t status);

} // namespace tutti
