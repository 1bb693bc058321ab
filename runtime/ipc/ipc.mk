libruntime_la_SOURCES += \
	runtime/ipc/cache.c \
	runtime/ipc/cache.h \
	runtime/ipc/exports.c \
	runtime/ipc/exports.h \
	runtime/ipc/process.c \
	runtime/ipc/process.h
