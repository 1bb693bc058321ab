# TUTTI_OPTIONAL(NAME, PKG-CONFIG-MODULES, WHAT-NEEDS-IT)
# An outside library that Tutti can do without. Gives --with-name and --without-name, NAME_CFLAGS,
# NAME_LIBS, the Automake conditional HAVE_NAME, and a line in the summary.
AC_DEFUN([TUTTI_OPTIONAL], [
m4_pushdef([option], m4_tolower([$1]))
AC_ARG_WITH(option, [AS_HELP_STRING([--without-]option, [leave out $3 (default: detect)])])
AS_IF([test "x$with_[]option" = xno],
      [tutti_found="no (--without-option)"],
      [PKG_CHECK_MODULES([$1], [$2], [tutti_found=yes], [tutti_found="no (needs $2)"])])
AS_IF([test "x$with_[]option" = xyes && test "$tutti_found" != yes],
      [AC_MSG_ERROR([pkg-config does not find $2; PKG_CONFIG_PATH can say where it is])])
AM_CONDITIONAL([HAVE_$1], [test "$tutti_found" = yes])
TUTTI_SUMMARY([$3], [$tutti_found])
m4_popdef([option])
])

# TUTTI_SUMMARY(SUBJECT, TEXT)
# Adds a line to $tutti_summary, which configure prints last.
AC_DEFUN([TUTTI_SUMMARY], [tutti_summary="$tutti_summary
$(printf '  %-12s %s' "$1" "$2")"])
