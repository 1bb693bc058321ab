AC_PREREQ([2.69])
AC_INIT([Tutti], [0.1.0], [], [tutti])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

dnl libtool's current:revision:age. current is the soname, and rises when a public struct changes.
AC_SUBST([LIBRARY_VERSION], [1:0:0])

AC_PROG_CC
AM_PROG_AR
LT_INIT([disable-static dlopen])

dnl A module is only ever loaded by libtutti, so it needs no absolute path to it. Without one
dnl there is nothing for libtool to relink at install time, and the installed tree can be moved.
hardcode_into_libs=no
hardcode_automatic=yes

dnl A short cut round libtool's start-up, for where it would only add -fPIC and a run path.
AS_IF([test "x$GCC$enable_shared$enable_static" = xyesyesno && test -x /bin/bash],
    [LIBTOOL='/bin/bash $(top_srcdir)/contrib/maintain/quick-libtool $(top_builddir)/libtool'])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make warnings errors])])
AS_IF([test "x$enable_werror" = xyes], [WERROR=-Werror], [WERROR=])
AC_SUBST([WERROR])

AC_ARG_ENABLE([sanitizer],
    [AS_HELP_STRING([--enable-sanitizer=KIND], [address (with undefined behaviour) or thread])],
    [], [enable_sanitizer=no])
AS_CASE([$enable_sanitizer],
    [no], [SANITIZE=],
    [address|yes],
    [SANITIZE="-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer"],
    [thread], [SANITIZE=-fsanitize=thread],
    [AC_MSG_ERROR([--enable-sanitizer takes address or thread, not "$enable_sanitizer"])])
AC_SUBST([SANITIZE])

AC_CHECK_LIB([ltdl], [lt_dlopenadvise], [:],
    [AC_MSG_ERROR([libltdl is missing; contrib/install-deps installs it])])
PKG_CHECK_MODULES([LIBCONFIG], [libconfig])
PKG_CHECK_MODULES([JANSSON], [jansson])
PKG_CHECK_MODULES([OPENSSL], [libssl >= 3.0 libcrypto >= 3.0])

AS_IF([test "x$prefix" = xNONE], [prefix=$ac_default_prefix])
TUTTI_SUMMARY([prefix], [$prefix])
TUTTI_SUMMARY([compiler], [$CC $CFLAGS $WERROR $SANITIZE])
TUTTI_SUMMARY([components], [tl/self tl/shm mc/cpu ec/cpu cl/basic, and the stock algorithms])
TUTTI_OPTIONAL([UCX], [ucx >= 1.13], [tl/ucx])
TUTTI_OPTIONAL([PMIX], [pmix], [PMIx])
AM_COND_IF([HAVE_PMIX], [AC_DEFINE([HAVE_PMIX], [1], [The headers of PMIx are there.])])
TUTTI_OPTIONAL([HWLOC], [hwloc >= 2.5], [host levels])
AC_SEARCH_LIBS([dlopen], [dl])
TUTTI_OPTIONAL([OFI], [libfabric >= 1.17], [tl/ofi])
TUTTI_CUDA
TUTTI_ZE
TUTTI_OPTIONAL([CMOCKA], [cmocka], [tests])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
AC_MSG_RESULT([
$PACKAGE_STRING$tutti_summary])
