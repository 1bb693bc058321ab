/* What nvcc builds into the fat binary. */
#include "../device/kernels.h"
