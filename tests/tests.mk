# The tests. One line in a folder's fragment adds a suite, built from the file of the same name:
#     SUITES += tests/unit/base
# It may call the runtime's internal functions. To see libtutti as a user does instead, add
#     tests_abi_exports_LDADD = $(WITH_LIBTUTTI)
# A program that a suite runs goes into check_PROGRAMS, with _LDADD = libtutti.la.
SUITES =
TESTS = $(SUITES)
check_PROGRAMS += $(SUITES)

TEST_CPPFLAGS = $(RUNTIME_CPPFLAGS) -I$(srcdir)/tests $(CMOCKA_CFLAGS) $(JANSSON_CFLAGS) \
	$(OPENSSL_CFLAGS) $(CUDA_CFLAGS) $(ZE_CFLAGS) \
	-DSOURCE_DIR='"$(abs_srcdir)"' -DBUILD_DIR='"$(abs_builddir)"' \
	-DBINDIR='"$(bindir)"' -DLIBDIR='"$(libdir)"'
tests/%.o tests/%.lo: AM_CPPFLAGS = $(TEST_CPPFLAGS)

WITH_RUNTIME = tests/harness/libharness.la tests/whole/libtutti.la
WITH_LIBTUTTI = tests/harness/libharness.la libtutti.la
LDADD = $(WITH_RUNTIME)

check_LTLIBRARIES += tests/harness/libharness.la
tests_harness_libharness_la_SOURCES = \
	tests/harness/build_directory.h \
	tests/harness/child.c \
	tests/harness/devices.c \
	tests/harness/devices.h \
	tests/harness/exercise.c \
	tests/harness/exercise.h \
	tests/harness/forcing.h \
	tests/harness/harness.h \
	tests/harness/hosts.c \
	tests/harness/hosts.h \
	tests/harness/internal.h \
	tests/harness/modes.h \
	tests/harness/ranks.c \
	tests/harness/resources.c \
	tests/harness/scratch.c \
	tests/harness/suite.c
tests_harness_libharness_la_LIBADD = $(CMOCKA_LIBS) $(JANSSON_LIBS)
if HAVE_CUDA
tests_harness_libharness_la_SOURCES += tests/harness/device_cuda.c tests/harness/device_cuda.h
endif
if HAVE_ZE
tests_harness_libharness_la_SOURCES += tests/harness/device_ze.c tests/harness/device_ze.h
endif

# libtutti with its internal symbols left visible. It has the real one's name, so modules bind to it
# and a suite holds one copy of the runtime. -rpath is what makes libtool build a shared library.
check_LTLIBRARIES += tests/whole/libtutti.la
tests_whole_libtutti_la_SOURCES =
tests_whole_libtutti_la_LIBADD = $(libtutti_la_LIBADD)
tests_whole_libtutti_la_LDFLAGS = -version-info $(LIBRARY_VERSION) -rpath /nowhere \
	-Wl,--version-script=tests/whole/libtutti.map
tests_whole_libtutti_la_DEPENDENCIES = $(libruntime_la_OBJECTS) tests/whole/libtutti.map
CLEANFILES += tests/whole/libtutti.map

tests/whole/libtutti.map: runtime/libtutti.map
	$(AM_V_GEN)$(MKDIR_P) $(@D)/.libs && ln -sfn ../../../modules/.libs $(@D)/.libs/tutti && \
		sed '/local:/d' $< >$@

# `make suites` builds the tests without running them, and contrib/test asks for their names.
.PHONY: suites list-suites lint-flags missing-cmocka
# `all` runs a make of its own, so nothing that it builds may be a prerequisite beside it.
suites: all
	@$(MAKE) $(AM_MAKEFLAGS) $(check_LTLIBRARIES) $(check_PROGRAMS)
list-suites:
	@printf '%s\n' $(SUITES)

# One set of flags under which clang-tidy can read every file.
lint-flags:
	@printf '%s\n' -std=gnu11 -I. $(TEST_CPPFLAGS) $$(pkg-config --cflags mpich)

if !HAVE_CMOCKA
$(tests_harness_libharness_la_OBJECTS): missing-cmocka
missing-cmocka:
	@echo 'The tests need CMocka: run contrib/install-deps --tests and configure again.' >&2; false
endif

MOCK_FLAGS = $(MODULE_LDFLAGS) -rpath /nowhere

include tests/abi/abi.mk
include tests/cli/cli.mk
include tests/conformance/conformance.mk
include tests/devices/devices.mk
include tests/faults/faults.mk
include tests/fuzz/fuzz.mk
include tests/life/life.mk
include tests/limits/limits.mk
include tests/mocks/mocks.mk
include tests/mpi/mpi.mk
include tests/nccl/nccl.mk
include tests/net/net.mk
include tests/plans/plans.mk
include tests/tcp/tcp.mk
include tests/unit/unit.mk
