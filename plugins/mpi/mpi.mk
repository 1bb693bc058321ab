# The library that `tutti exec` preloads. It links neither an MPI nor libtutti.
lib_LTLIBRARIES += libtutti-mpi.la
libtutti_mpi_la_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden
libtutti_mpi_la_LDFLAGS = -module -avoid-version -shared -Wl,-z,nodelete
libtutti_mpi_la_SOURCES = \
	plugins/mpi/binding/abi.c \
	plugins/mpi/binding/abi.h \
	plugins/mpi/binding/library.c \
	plugins/mpi/binding/library.h \
	plugins/mpi/binding/runtime.c \
	plugins/mpi/binding/runtime.h \
	plugins/mpi/bootstrap.c \
	plugins/mpi/bootstrap.h \
	plugins/mpi/call.h \
	plugins/mpi/callers.c \
	plugins/mpi/callers.h \
	plugins/mpi/collectives/collective.c \
	plugins/mpi/collectives/collective.h \
	plugins/mpi/collectives/moves.c \
	plugins/mpi/collectives/reductions.c \
	plugins/mpi/collectives/repeats.h \
	plugins/mpi/collectives/sides.c \
	plugins/mpi/collectives/sides.h \
	plugins/mpi/communicators.c \
	plugins/mpi/communicators.h \
	plugins/mpi/datatypes.c \
	plugins/mpi/datatypes.h \
	plugins/mpi/entries.c \
	plugins/mpi/errors.c \
	plugins/mpi/errors.h \
	plugins/mpi/forward.c \
	plugins/mpi/forward.h \
	plugins/mpi/lifecycle.c \
	plugins/mpi/lifecycle.h \
	plugins/mpi/ops.c \
	plugins/mpi/ops.h \
	plugins/mpi/packing.c \
	plugins/mpi/packing.h \
	plugins/mpi/progress.c \
	plugins/mpi/progress.h \
	plugins/mpi/sites.c \
	plugins/mpi/sites.h \
	plugins/mpi/teams.c \
	plugins/mpi/teams.h
