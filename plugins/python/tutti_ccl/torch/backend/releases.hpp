/* What differs among PyTorch's releases. _build.py names the oldest. */
#pragma once

#include <torch/version.h>

#define PYTORCH_SINCE(major, minor)                                                                \
    (TORCH_VERSION_MAJOR * 100 + TORCH_VERSION_MINOR >= (major)*100 + (minor))

/* In that one release PyTorch's flight recorder learns from these that a work has ended. */
#define HAS_COMPLETION_HOOKS (PYTORCH_SINCE(2, 15) && !PYTORCH_SINCE(2, 16))

namespace tutti
{

/* Before 2.8 most options do not say, and PyTorch waits for a synchronous call's work itself. */
template <typename Options> bool is_async([[maybe_unused]] const Options &options)
{
#if PYTORCH_SINCE(2, 8)
    return options.asyncOp;
#else
    return true;
#endif
}

} // namespace tutti
