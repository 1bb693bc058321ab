# TUTTI_CUDA
# The CUDA toolkit, of which Tutti needs nvcc and cuda.h and links nothing. Gives --with-cuda[=DIR],
# NVCC, CUDA_CFLAGS, CUDA_CODES, HAVE_CUDA for C and for Automake, and a line in the summary.
AC_DEFUN([TUTTI_CUDA], [
AC_ARG_WITH([cuda], [AS_HELP_STRING([--without-cuda],
    [leave out mc/cuda and ec/cuda (default: detect); --with-cuda=DIR names the toolkit])])
AC_ARG_VAR([NVCC], [the CUDA compiler])
AC_ARG_VAR([NVCCFLAGS], [more flags for it, such as -ccbin])
AS_CASE([$with_cuda],
    [""|yes|no], [tutti_path="${CUDA_HOME:+$CUDA_HOME/bin:}$PATH:/usr/local/cuda/bin"],
    [tutti_path=$with_cuda/bin])
AS_IF([test "x$with_cuda" = xno], [tutti_found="no (--without-cuda)"], [
    AC_PATH_PROG([NVCC], [nvcc], [], [$tutti_path])
    AS_IF([test -z "$NVCC"], [tutti_found="no (needs nvcc)"], [_TUTTI_TRY_CUDA])])
AS_IF([test "x${with_cuda:-no}" != xno && test "$tutti_found" != yes],
      [AC_MSG_ERROR([CUDA: $tutti_found; --with-cuda=DIR can say where the toolkit is])])
AS_IF([test "$tutti_found" = yes],
      [AC_DEFINE([HAVE_CUDA], [1], [The CUDA toolkit is there.])], [CUDA_CFLAGS=])
AC_SUBST([CUDA_CFLAGS])
AC_SUBST([CUDA_CODES])
AM_CONDITIONAL([HAVE_CUDA], [test "$tutti_found" = yes])
TUTTI_SUMMARY([CUDA], [$tutti_found])
])

# Machine code runs on its whole generation, and the driver compiles the PTX for any other.
AC_DEFUN([_TUTTI_TRY_CUDA], [
tutti_toolkit=$(dirname "$(dirname "$(realpath "$(command -v "$NVCC")")")")
CUDA_CFLAGS=
for tutti_folder in "$tutti_toolkit/targets/$(uname -m)-linux/include" "$tutti_toolkit/include"; do
    AS_IF([test -f "$tutti_folder/cuda.h"], [CUDA_CFLAGS="-idirafter $tutti_folder"])
done
CUDA_CODES=compute_80
for tutti_code in $("$NVCC" --list-gpu-code 2>&AS_MESSAGE_LOG_FD); do
    AS_CASE([$tutti_code], [sm_80|sm_90|sm_100|sm_120], [CUDA_CODES=$CUDA_CODES,$tutti_code])
done
AC_MSG_CHECKING([whether nvcc and cuda.h work])
echo '__global__ void kernel(const __grid_constant__ int argument) {}' >conftest.cu
tutti_found="no (needs CUDA 11.8 or later, and a C++ compiler that nvcc accepts)"
tutti_flags=$CPPFLAGS
CPPFLAGS="$CPPFLAGS $CUDA_CFLAGS"
AS_IF(["$NVCC" $NVCCFLAGS -arch=compute_90 --ptx -o conftest.ptx conftest.cu >&AS_MESSAGE_LOG_FD 2>&1],
      [AC_COMPILE_IFELSE([AC_LANG_PROGRAM([#include <cuda.h>], [return CUDA_SUCCESS;])],
                         [tutti_found=yes], [tutti_found="no (needs cuda.h)"])])
CPPFLAGS=$tutti_flags
rm -f conftest.cu conftest.ptx
AC_MSG_RESULT([$tutti_found])
])
