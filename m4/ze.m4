# TUTTI_ZE
# Level Zero's headers, and the tools that turn OpenCL C into SPIR-V; nothing of it is linked. Gives
# --without-ze, ZE_CFLAGS, SPIRV_CLANG, LLVM_SPIRV, HAVE_ZE for C and for Automake, and a summary.
AC_DEFUN([TUTTI_ZE], [
AC_ARG_WITH([ze], [AS_HELP_STRING([--without-ze], [leave out mc/ze and ec/ze (default: detect)])])
AC_ARG_VAR([SPIRV_CLANG], [the clang that compiles the kernels of ec/ze])
AC_ARG_VAR([LLVM_SPIRV], [the llvm-spirv of the same version])
AS_IF([test "x$with_ze" = xno], [tutti_found="no (--without-ze)"],
      [PKG_CHECK_MODULES([ZE], [libze_loader >= 1.8], [_TUTTI_TRY_SPIRV],
                         [tutti_found="no (needs libze_loader >= 1.8 and its headers)"])])
AS_IF([test "x$with_ze" = xyes && test "$tutti_found" != yes],
      [AC_MSG_ERROR([Level Zero: $tutti_found])])
AS_IF([test "$tutti_found" = yes], [AC_DEFINE([HAVE_ZE], [1], [Level Zero is there.])])
AM_CONDITIONAL([HAVE_ZE], [test "$tutti_found" = yes])
TUTTI_SUMMARY([Level Zero], [$tutti_found])
])

AC_DEFUN([_TUTTI_TRY_SPIRV], [
AC_PATH_PROG([SPIRV_CLANG], [clang], [false])
tutti_version=$("$SPIRV_CLANG" -dumpversion | cut -d. -f1)
AC_PATH_PROGS([LLVM_SPIRV], [llvm-spirv-$tutti_version llvm-spirv], [false])
AC_MSG_CHECKING([whether clang and llvm-spirv make SPIR-V])
echo '__kernel void one(__global int *place) { *place = 1; }' >conftest.cl
AS_IF([{ "$SPIRV_CLANG" --target=spir64 -O0 -emit-llvm -c conftest.cl -o conftest.bc &&
         "$LLVM_SPIRV" conftest.bc -o conftest.spv; } >&AS_MESSAGE_LOG_FD 2>&1],
      [tutti_found=yes], [tutti_found="no (needs clang, and llvm-spirv of the same version)"])
rm -f conftest.cl conftest.bc conftest.spv
AC_MSG_RESULT([$tutti_found])
])
