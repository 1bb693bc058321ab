/* Tutti's results and datatypes in PyTorch's terms. */
#pragma once

#include <c10/core/ScalarType.h>
#include <c10/util/Exception.h>
#include <tutti.h>

#include <optional>

#include "releases.hpp"

namespace tutti
{

inline std::string describe(tutti_status_t status)
{
    return c10::str(tutti_last_error(), " (", tutti_status_name(status), ")");
}

/* A bad argument is a ValueError, and any other failure a DistBackendError. */
inline tutti_status_t check(tutti_status_t status, const std::string &remark = {})
{
    TORCH_CHECK_VALUE(status != TUTTI_ERR_INVALID, tutti_last_error());
    TORCH_CHECK_WITH(DistBackendError, status >= TUTTI_OK, describe(status), remark);
    return status;
}

/* While it lives, the calls that this thread starts are left out of TUTTI_STATS. */
class Uncounted
{
  public:
    Uncounted() = default;
    ~Uncounted()
    {
        tutti_stats_ignore(was_);
    }
    Uncounted(const Uncounted &) = delete;
    Uncounted &operator=(const Uncounted &) = delete;

  private:
    int was_ = tutti_stats_ignore(1);
};

inline std::optional<tutti_dtype_t> native_dtype(c10::ScalarType type)
{
    static constexpr std::pair<c10::ScalarType, tutti_dtype_t> dtypes[] = {
        {c10::kFloat, TUTTI_FLOAT32},
        {c10::kBFloat16, TUTTI_BFLOAT16},
        {c10::kHalf, TUTTI_FLOAT16},
        {c10::kDouble, TUTTI_FLOAT64},
        {c10::kLong, TUTTI_INT64},
        {c10::kInt, TUTTI_INT32},
        {c10::kShort, TUTTI_INT16},
        {c10::kChar, TUTTI_INT8},
        {c10::kUInt64, TUTTI_UINT64},
        {c10::kUInt32, TUTTI_UINT32},
        {c10::kUInt16, TUTTI_UINT16},
        {c10::kByte, TUTTI_UINT8},
        {c10::kBool, TUTTI_BOOL},
        {c10::kFloat8_e4m3fn, TUTTI_FLOAT8_E4M3},
        {c10::kFloat8_e5m2, TUTTI_FLOAT8_E5M2},
        {c10::kComplexFloat, TUTTI_COMPLEX64},
        {c10::kComplexDouble, TUTTI_COMPLEX128},
    };

    for (auto [theirs, ours] : dtypes)
        if (theirs == type)
            return ours;
    return std::nullopt;
}

/* What a datatype is moved as. Bytes would match any other, so one that Tutti lacks has a stand-in,
 * which is none that a program is likely to confuse it with. */
inline tutti_dtype_t moved_dtype(c10::ScalarType type)
{
    static constexpr std::pair<c10::ScalarType, tutti_dtype_t> stand_ins[] = {
        {c10::kFloat8_e4m3fnuz, TUTTI_BOOL},
        {c10::kFloat8_e5m2fnuz, TUTTI_FLOAT8_E4M3},
        {c10::kFloat8_e8m0fnu, TUTTI_FLOAT8_E5M2},
#if PYTORCH_SINCE(2, 8)
        {c10::kFloat4_e2m1fn_x2, TUTTI_BOOL},
#endif
        {c10::kComplexHalf, TUTTI_FLOAT16}, /* as PyTorch's own real view of it */
    };

    if (std::optional<tutti_dtype_t> native = native_dtype(type))
        return *native;
    for (auto [theirs, ours] : stand_ins)
        if (theirs == type)
            return ours;
    return TUTTI_UINT8;
}

} // namespace tutti
