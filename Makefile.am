# One Makefile for the whole tree. Each folder lists its own files in a fragment.
ACLOCAL_AMFLAGS = -I m4

# Components and the command see the installed headers alone; the runtime also sees its own.
PUBLIC_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/runtime/include
AM_CPPFLAGS = $(PUBLIC_CPPFLAGS)
RUNTIME_CPPFLAGS = $(PUBLIC_CPPFLAGS) -I$(srcdir)/runtime $(LIBCONFIG_CFLAGS) $(JANSSON_CFLAGS) \
	$(PMIX_CFLAGS)
# The -f flags, with -Bsymbolic-functions below, keep a small call clear of the PLT.
AM_CFLAGS = -std=gnu11 -pthread -Wall -Wextra -Wshadow -Wstrict-prototypes $(WERROR) $(SANITIZE) \
	-fno-plt -fno-semantic-interposition
# Programs in the build tree are real executables, with no libtool wrapper around them.
AM_LDFLAGS = -no-install
# The run path is for tools that follow a module's dependencies, such as ldd and auditwheel.
MODULE_LDFLAGS = -module -avoid-version -shared -export-symbols-regex '^tutti_module' \
	-Wl,-rpath,'$$ORIGIN/..'

include_HEADERS = runtime/include/tutti.h
pkginclude_HEADERS = \
	runtime/include/tutti/algorithm.h \
	runtime/include/tutti/cgroup.h \
	runtime/include/tutti/channel.h \
	runtime/include/tutti/check.h \
	runtime/include/tutti/cl.h \
	runtime/include/tutti/collectives.h \
	runtime/include/tutti/component.h \
	runtime/include/tutti/ec.h \
	runtime/include/tutti/explain.h \
	runtime/include/tutti/fork.h \
	runtime/include/tutti/guard.h \
	runtime/include/tutti/inspect.h \
	runtime/include/tutti/job_name.h \
	runtime/include/tutti/mc.h \
	runtime/include/tutti/net.h \
	runtime/include/tutti/plan.h \
	runtime/include/tutti/spelling.h \
	runtime/include/tutti/terms.h \
	runtime/include/tutti/tl.h

# The runtime's objects go into libtutti, which exports only its tutti_* names, and into the tests'
# copy of it. libruntime.la itself is never made: libtool would copy each object into it and out again.
EXTRA_LTLIBRARIES = libruntime.la
libruntime_la_SOURCES =
libruntime_la_CPPFLAGS = $(RUNTIME_CPPFLAGS)
libruntime_la_LIBADD = $(LIBCONFIG_LIBS) $(JANSSON_LIBS) -lltdl -lm

lib_LTLIBRARIES = libtutti.la
libtutti_la_SOURCES =
libtutti_la_LIBADD = $(libruntime_la_OBJECTS) $(libruntime_la_LIBADD)
libtutti_la_LDFLAGS = -version-info $(LIBRARY_VERSION) -Wl,-Bsymbolic-functions \
	-Wl,--version-script=$(srcdir)/runtime/libtutti.map
libtutti_la_DEPENDENCIES = $(libruntime_la_OBJECTS) runtime/libtutti.map

# ./tutti is tied to the build tree, so its objects are linked once more to be installed.
noinst_PROGRAMS = tutti
bin_PROGRAMS = bin/tutti
bin_tutti_SOURCES =
bin_tutti_LDADD = $(tutti_OBJECTS) $(tutti_LDADD)
bin_tutti_LDFLAGS = -Wl,-rpath,'$$ORIGIN/$(call relative,$(bindir),$(libdir))'
EXTRA_bin_tutti_DEPENDENCIES = tutti

moduledir = $(libdir)/tutti
module_LTLIBRARIES =
check_LTLIBRARIES =
check_PROGRAMS =
CLEANFILES =
EXTRA_DIST =

# Modules are found in tutti/ beside the library, which in the build tree lies in .libs/.
all-local: libtutti.la
	@test -L .libs/tutti || ln -s ../modules/.libs .libs/tutti
	@mkdir -p modules/.libs && ln -sfn '$(abs_srcdir)/plugins/python/site' modules/.libs/python

include runtime/runtime.mk
include components/components.mk
include components/cl/stock.mk
include contrib/cli/cli.mk
include contrib/examples/examples.mk
include contrib/gpu/gpu.mk
include contrib/measure/measure.mk
include contrib/package/package.mk
include plugins/mpi/mpi.mk
include plugins/nccl/nccl.mk
include plugins/python/python.mk
include tests/tests.mk

# A release holds what release-files lists. Of a folder in EXTRA_DIST, nothing else stays.
dist-hook:
	$(srcdir)/contrib/maintain/release-files >$(distdir)/build-aux/manifest
	for name in $(EXTRA_DIST); do \
		test ! -d $(distdir)/$$name || { chmod -R u+w $(distdir)/$$name && rm -r $(distdir)/$$name; }; \
	done
	tar -c -C $(srcdir) --verbatim-files-from -T - <$(distdir)/build-aux/manifest | \
		tar -x -C $(distdir) --no-same-owner --skip-old-files
