libruntime_la_SOURCES += \
	runtime/base/abi.h \
	runtime/base/array.h \
	runtime/base/cgroup.c \
	runtime/base/clock.c \
	runtime/base/clock.h \
	runtime/base/copy.c \
	runtime/base/fd_table.c \
	runtime/base/fork.c \
	runtime/base/fork.h \
	runtime/base/guard.c \
	runtime/base/guard.h \
	runtime/base/hash.h \
	runtime/base/host.c \
	runtime/base/host.h \
	runtime/base/libraries.c \
	runtime/base/libraries.h \
	runtime/base/limits.c \
	runtime/base/limits.h \
	runtime/base/linkage.c \
	runtime/base/linkage.h \
	runtime/base/path.c \
	runtime/base/report.c \
	runtime/base/report.h \
	runtime/base/thread.c \
	runtime/base/thread.h \
	runtime/base/types.c \
	runtime/base/types.h
