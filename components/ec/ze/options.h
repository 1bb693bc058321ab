/* What Intel's compiler must be told: by default it divides inexactly, and addresses 4 GiB. */
#pragma once

#define EXACT_DIVISION "-cl-fp32-correctly-rounded-divide-sqrt"
#define BUILD_OPTIONS EXACT_DIVISION " -ze-opt-greater-than-4GB-buffer-required"
