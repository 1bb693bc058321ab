# The tests. One line in a folder's fragment adds a suite, built from the file of the same name:
#     SUITES += tests/unit/base
# It may call the runtime's internal functions. To see libtutti as a user does instead, add
#     tests_abi_exports_LDADD = $(WITH_LIBTUTTI)
# A program that a suite runs goes into check_PROGRAMS, with _LDADD = libtutti.la.
SUITES =
TESTS = $(SUITES)
check_PROGRAMS += $(SUITES)

TEST_CPPFLAGS = $(RUNTIME_CPPFLAGS) -I$(srcdir)/tests $(CMOCKA_CFLAGS) $(JANSSON_CFLAGS) \
	-DSOURCE_DIR='"$(abs_srcdir)"' -DBUILD_DIR='"$(abs_builddir)"'
tests/%.o tests/%.lo: AM_CPPFLAGS = $(TEST_CPPFLAGS)

WITH_RUNTIME = tests/harness/libharness.la libtutti-whole.la
WITH_LIBTUTTI = tests/harness/libharness.la libtutti.la
LDADD = $(WITH_RUNTIME)

check_LTLIBRARIES += tests/harness/libharness.la
tests_harness_libharness_la_SOURCES = \
	tests/harness/child.c \
	tests/harness/harness.h \
	tests/harness/internal.h \
	tests/harness/ranks.c \
	tests/harness/resources.c \
	tests/harness/scratch.c \
	tests/harness/suite.c
tests_harness_libharness_la_LIBADD = $(CMOCKA_LIBS) $(JANSSON_LIBS)

# The runtime with every symbol exported. It lies beside libtutti, so it finds the same modules,
# and comes first in a suite's search order, so they bind to it. -rpath makes it a shared library.
check_LTLIBRARIES += libtutti-whole.la
libtutti_whole_la_SOURCES =
libtutti_whole_la_LIBADD = libruntime.la
libtutti_whole_la_LDFLAGS = -avoid-version -rpath /nowhere

MOCK_FLAGS = $(MODULE_LDFLAGS) -rpath /nowhere

include tests/abi/abi.mk
include tests/conformance/conformance.mk
include tests/faults/faults.mk
include tests/mocks/mocks.mk
include tests/plans/plans.mk
include tests/unit/unit.mk
